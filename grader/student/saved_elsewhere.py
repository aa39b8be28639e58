"""Where a student's earlier lessons are when the course's folders are not there, as on Colab."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from grader import content
from grader.checking.earlier_work import BUNDLE
from grader.errors import LabError
from grader.host import google_drive, on_colab
from grader.lessons.lesson import Lesson
from grader.lessons.library import installed
from grader.reading.notebook import read_notebook

MAX_OPENED = 50  # of the notebooks whose names say nothing; each is a download from Drive
_COLABS_FOLDER = "Colab Notebooks"  # where it saves, in every language


def saved_elsewhere(lesson: Lesson) -> Iterator[Path]:
    """Uploads and Drive's files, newest first, and then the answers that the notebook carries."""
    carried, drive = content.ROOT / content.CARRIED, google_drive()
    if not (drive or carried.is_dir() or on_colab()):
        return
    # For a copy, Colab adds to the name at either end, in the student's language.
    name = f"*{lesson.name}*.ipynb*"
    named = _newest_first(Path.cwd().glob(name))
    if drive:
        patterns = (name, f"*/{name}", f"*/{lesson.name}/{name}")
        named += _newest_first(path for pattern in patterns for path in drive.glob(pattern))
    yield from named
    yield from (p for p in (carried / lesson.notebook_name, carried / BUNDLE) if p.is_file())
    others = _newest_first(Path.cwd().glob("*.ipynb"))
    others += _newest_first(drive.glob(f"{_COLABS_FOLDER}/*.ipynb")) if drive else []
    for path in [path for path in others if path not in named][:MAX_OPENED]:
        if _lesson_in(path, path.stat().st_mtime_ns) == lesson.name:
            yield path


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    with suppress(OSError):  # the connection to Drive has dropped
        return sorted(filter(Path.is_file, paths), key=lambda path: -path.stat().st_mtime)
    return []


@lru_cache(maxsize=4 * MAX_OPENED)
def _lesson_in(path: Path, _saved_at: int) -> str | None:
    with suppress(LabError):
        return installed().identify(read_notebook(path)).name
    return None
