"""What the tracer saw. It holds summaries of values, never the values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

MAX_STEPS = 2_500
MAX_LINES = 400
NO_LINE = -1

# Four numbers that stand for a tensor; see `summary.py`. Empty for a value that has none.
Summary = list[float]


class StepKind(StrEnum):
    INPUT = "input"  # from outside the answer: an argument or a parameter
    COMPUTED = "computed"
    REARRANGED = "rearranged"  # by a reshape, a slice, a join or a cast
    WRITTEN = "written"  # a tensor, after an assignment to a part of it
    RANDOM = "random"  # summarised by how many numbers are drawn, and from what range
    NUMBER = "number"  # in a Python variable, or a list of them
    LAYER = "layer"  # made with these arguments
    OTHER = "other"  # any other Python value


@dataclass
class Step:
    kind: StepKind
    call: int  # the index of the call to the answer
    line: int  # an index into the trace's lines, or NO_LINE
    parents: list[int] = field(default_factory=list)  # the earlier steps that it is made from
    summary: Summary = field(default_factory=list)
    shown: str = ""  # its shape, or its value
    dtype: str = ""
    expression: str = ""  # the source that computed it
    operation: str = ""  # one name for all the ways to write it
    names: list[str] = field(default_factory=list)  # that it was assigned to
    size: int = 1  # in elements
    is_uniform: bool = False  # a tensor with one number throughout
    has_nan: bool = False  # or +∞
    changes_input: bool = False
    cuts_gradient: bool = False
    is_discarded: bool = False  # the statement does nothing with it


@dataclass
class SourceLine:
    text: str  # with its indentation
    block: int  # which top-level function or class it is in


@dataclass
class TracedCall:
    text: str
    results: list[int] = field(default_factory=list)  # steps; if it raised, what the line read
    raised: bool = False
    last_line: int = NO_LINE  # where it returned or raised
    loop_line: int = NO_LINE  # the header of the last outermost loop that it ran
    lines_run: list[int] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)  # sizes, and parts of its arithmetic


@dataclass
class Trace:
    lines: list[SourceLine] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    calls: list[TracedCall] = field(default_factory=list)  # those that ended within the budget

    def behind(self, steps: Iterable[int]) -> set[int]:
        """These steps, and all that they are made from."""
        found = set(steps)
        for index in reversed(range(len(self.steps))):
            if index in found:
                found.update(self.steps[index].parents)
        return found

    def as_json(self) -> dict[str, Any]:
        return {name: list(map(vars, getattr(self, name))) for name in _PARTS}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        parts = {name: [kind(**each) for each in fields[name]] for name, kind in _PARTS.items()}
        return cls(**parts)


_PARTS: dict[str, Any] = {"lines": SourceLine, "steps": Step, "calls": TracedCall}
