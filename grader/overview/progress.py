"""Which exercises pass their visible tests, in the notebooks that a student has saved."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from grader.diagnosis.verdict import VerdictKind
from grader.errors import LabError
from grader.files import write_whole
from grader.lessons.lesson import CHECKPOINT_FILE, RECORDINGS, Lesson
from grader.lessons.library import Library
from grader.reading.answers import AnswerReader
from grader.reading.notebook import read_notebook
from grader.scoring.score import GRADED
from grader.scoring.scorer import Scorer
from grader.version import source_digest

_CACHE = ".progress.json"  # only saves time, and may be removed


@dataclass(frozen=True)
class LessonProgress:
    lesson: Lesson
    passed: tuple[str, ...] = ()
    remark: str = ""  # in place of a count
    is_here: bool = True

    @property
    def left(self) -> list[str]:
        return [name for name in self.lesson.exercises if name not in self.passed]


def progress_by_lesson(
    library: Library, folder: Path, scorer: Scorer | None
) -> list[LessonProgress]:
    """Without a scorer nothing is run, and work that has changed is only said to be started."""
    cache: dict[str, list[str]] = {}
    with suppress(OSError, ValueError, TypeError):
        cache = dict(json.loads((folder / _CACHE).read_bytes()))
    kept: dict[str, list[str]] = {}
    found = [_progress(lesson, folder, scorer, cache, kept) for lesson in library.lessons.values()]
    if scorer and kept != cache:
        with suppress(OSError):
            write_whole(folder / _CACHE, json.dumps(kept).encode())
    return found


def _progress(
    lesson: Lesson,
    folder: Path,
    scorer: Scorer | None,
    cache: dict[str, list[str]],
    kept: dict[str, list[str]],
) -> LessonProgress:
    path = folder / lesson.name / lesson.notebook_name
    if not path.is_file():
        return LessonProgress(lesson, remark="not handed out yet", is_here=False)
    try:
        cells = read_notebook(path).cells
    except LabError as error:
        return LessonProgress(lesson, remark=str(error))
    reader = AnswerReader(cells)
    if not any(map(reader.is_finished, [*lesson.code_names, "quiz"])):
        return LessonProgress(lesson, remark="not started")
    digest = hashlib.sha256(repr((source_digest(), [cell.source for cell in cells])).encode())
    for other in (path.with_name(CHECKPOINT_FILE), lesson.folder / RECORDINGS):
        digest.update(other.read_bytes() if other.is_file() else b"")
    if (key := digest.hexdigest()) in cache:
        kept[key] = cache[key]
        return LessonProgress(lesson, tuple(cache[key]))
    if scorer is None:
        return LessonProgress(lesson, remark="started")
    if (score := scorer.score(path)).status != GRADED:
        return LessonProgress(lesson, remark=score.status)
    passed = [name for name, verdict in score.verdicts.items() if verdict.passed]
    if not any(verdict.kind is VerdictKind.WAITING for verdict in score.verdicts.values()):
        kept[key] = passed
    return LessonProgress(lesson, tuple(passed))
