"""Tell the code of the exercise under test from the tests, the libraries and earlier exercises."""

import sysconfig
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from linecache import getline
from pathlib import Path
from types import FrameType

import torch

from grader.lessons.lesson import HIDDEN_TESTS, VISIBLE_TESTS
from grader.reading.program import PART_FILENAME

_LIBRARIES = (
    PART_FILENAME,
    "<frozen",
    "<string>",
    str(Path(__file__).parent.parent),
    str(Path(torch.__file__).parent.parent),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
)
_RECORDER = str(Path(__file__).with_name("plugin.py"))

Place = tuple[FrameType, int]  # a frame and its line


@dataclass(frozen=True)
class OwnCode:
    """The exercise and its helpers. In a kernel, its `parts` are the student's code as well."""

    exercise: str
    parts: Collection[str] = ()

    def places(self, stack: Sequence[Place]) -> Iterator[Place]:
        """Those of a stack, outermost first, that are in it. The cell that called `check` isn't."""
        in_test = not any(frame.f_code.co_filename == _RECORDER for frame, _ in stack)
        in_part = False
        for frame, line in stack:
            filename, name = frame.f_code.co_filename, frame.f_code.co_qualname.split(".")[0]
            if filename == _RECORDER:
                in_test = True
            elif in_test and not is_library(filename):
                # A part may call back into the exercise. Any other function is its caller's helper.
                in_part = name != self.exercise and (in_part or name in self.parts)
                if not in_part:
                    yield frame, line

    def line(self, stack: Sequence[Place]) -> str:
        """The text of its innermost line in a stack, or "" if it is not involved."""
        places = list(self.places(stack))
        return getline(places[-1][0].f_code.co_filename, places[-1][1]).strip() if places else ""


def is_library(filename: str) -> bool:
    return filename.startswith(_LIBRARIES) or filename.endswith((VISIBLE_TESTS, HIDDEN_TESTS))


def stack_of(frame: FrameType | None) -> list[Place]:
    """Outermost first."""
    stack = []
    while frame is not None:
        stack.append((frame, frame.f_lineno))
        frame = frame.f_back
    return stack[::-1]
