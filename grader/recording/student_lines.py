"""Find the student's own line in a stack."""

import sysconfig
from collections.abc import Sequence
from pathlib import Path
from traceback import FrameSummary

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


def own_frames(stack: Sequence[FrameSummary]) -> list[FrameSummary]:
    """The student's frames, outermost first, without the cell that called `check`."""
    in_tests = [frame.filename.endswith((VISIBLE_TESTS, HIDDEN_TESTS)) for frame in stack]
    start = in_tests.index(True) if any(in_tests) else 0
    return [
        frame
        for frame, in_test in zip(stack[start:], in_tests[start:], strict=True)
        if not in_test and not frame.filename.startswith(_LIBRARIES)
    ]


def own_line(stack: Sequence[FrameSummary]) -> str:
    """The text of the student's innermost line, or "" if their code is not involved."""
    return (frames[-1].line or "") if (frames := own_frames(stack)) else ""
