"""A lesson's manifest: its exercises, their points and their contracts."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from grader.errors import LabError
from grader.files import read_versioned

FORMAT = 2
MANIFEST = "lesson.json"
RECORDINGS = "recordings.safetensors"
VISIBLE_TESTS = "test_visible.py"
HIDDEN_TESTS = "test_hidden.py"
CHECKPOINT_FILE = "checkpoint.safetensors"

# The two autograded exercises that are not code.
QUIZ = "quiz"
CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class Signature:
    """How a function, or a method of a module, is called."""

    signature: str
    returns: str  # its annotation


@dataclass(frozen=True)
class Exercise:
    name: str
    points: float
    section: str  # the heading to reread
    calls: dict[str, Signature]  # by its own name for a function, by each method's for a class
    off_limits: list[str]  # names of torch functions
    test_parts: list[str]  # earlier lessons' exercises that its tests ask for
    fixed_sizes: bool = False  # it takes tensors, so their values alone keep its results secret

    @property
    def test_cell(self) -> str:
        return f"{self.name}_tests"


@dataclass(frozen=True)
class Lesson:
    name: str
    title: str
    exercises: dict[str, Exercise]
    questions: dict[str, str]  # each quiz question's number and its option letters
    folder: Path  # what a student gets

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        try:
            manifest = read_versioned(path, FORMAT)
            exercises = {
                entry["name"]: Exercise(
                    **entry
                    | {"calls": {key: Signature(**call) for key, call in entry["calls"].items()}}
                )
                for entry in manifest["exercises"]
            }
            return cls(
                manifest["name"], manifest["title"], exercises, manifest["questions"], folder
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LabError(f"{path} is damaged ({error}). Fetch the lesson again.") from None

    def manifest(self) -> str:
        exercises = [asdict(exercise) for exercise in self.exercises.values()]
        fields = {"format": FORMAT, "name": self.name, "title": self.title}
        fields |= {"exercises": exercises, "questions": self.questions}
        return json.dumps(fields, indent=1, ensure_ascii=False) + "\n"

    @property
    def code_names(self) -> list[str]:
        return [name for name in self.exercises if name not in (QUIZ, CHECKPOINT)]

    @property
    def notebook_name(self) -> str:
        return f"{self.name}.ipynb"

    @property
    def files(self) -> list[str]:
        """What a student gets."""
        return [self.notebook_name, VISIBLE_TESTS, RECORDINGS, MANIFEST]
