"""From what a student handed in to its score."""

import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from grader.checking.job import Run, owned_by_someone_new
from grader.checking.keys import Key, ShippedKey
from grader.checking.lessons import Lesson
from grader.checking.library import Library
from grader.checking.notebook import read_notebook
from grader.errors import GraderFault, LabError
from grader.scoring.hand_in import HandIn, open_hand_in
from grader.scoring.repairs import repairs
from grader.scoring.score import Score
from grader.scoring.secret_key import SecretKey
from grader.scoring.submission import Submission


class Scorer:
    """Any number of threads may share one."""

    def __init__(
        self, library: Library, run: Run, secret: str | None, cache_folder: Path | None = None
    ) -> None:
        """With a secret it runs the visible and hidden tests; without, the visible as shipped."""
        self._library = library
        self._run = run
        self._secret = secret
        self._cache_folder = cache_folder
        self._keys: dict[str, Key] = {}
        self._making_a_key = threading.Lock()
        self._original = cache(read_notebook)

    def score(self, path: Path) -> Score:
        """A file that can't be graded gets a status that says why. It never gets a zero."""
        lesson = None
        try:
            hand_in = open_hand_in(path, self._library)
            lesson = hand_in.lesson
            return self.grade(path, hand_in)
        except Exception as error:  # one strange file must not stop the others
            return not_graded(path, lesson, error)

    def grade(
        self, path: Path, hand_in: HandIn, points: Mapping[str, float] | None = None
    ) -> Score:
        """`points` is by test cell. Without it they are as the library's notebook has them."""
        notebook, lesson = hand_in.notebook, hand_in.lesson
        # A kit lacks the notebooks that came later, through the exchange.
        set_as = lesson.folder / lesson.notebook_name
        original = self._original(set_as).cells if set_as.is_file() else ()
        if points is None and original:
            points = {c.grade_id: c.points for c in original if c.grade_id and c.points is not None}
        run = owned_by_someone_new(self._run)
        work = Submission(notebook, self._library, self.key(lesson), run, hand_in.checkpoint)
        work.grade(points)
        has_no_model = notebook.path.suffix == ".py" or not original
        mended = [
            *hand_in.notes,
            *(() if has_no_model else repairs(notebook.cells, original, lesson)),
        ]
        return Score(
            path,
            lesson,
            verdicts=work.verdicts,
            notes=mended + work.notes,
            repairs=mended,
            concerns=list(dict.fromkeys(work.concerns)),
        )

    def key(self, lesson: Lesson) -> Key:
        with self._making_a_key:
            if lesson.name not in self._keys:
                self._keys[lesson.name] = self._new_key(lesson)
        return self._keys[lesson.name]

    def _new_key(self, lesson: Lesson) -> Key:
        if self._secret is None:
            return ShippedKey(lesson)
        return SecretKey(self._library, lesson, self._secret, self._run, self._cache_folder)


def not_graded(path: Path, lesson: Lesson | None, error: Exception) -> Score:
    is_foreseen = isinstance(error, LabError)
    cause = str(error) if is_foreseen else f"the grader failed on it with {error!r}."
    is_ours = isinstance(error, GraderFault) or not is_foreseen
    return Score(path, lesson, f"not graded: {cause}", is_graders_fault=is_ours)
