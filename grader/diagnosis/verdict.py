"""The judgement on one exercise."""

from dataclasses import dataclass
from enum import StrEnum

from grader.diagnosis.finding import Finding
from grader.lessons.lesson import Exercise
from grader.recording.recording import Array


class VerdictKind(StrEnum):
    """Whether the exercise passed and, if not, what the diagnosis rests on."""

    PASSED = "passed"
    NOT_STARTED = "not started"
    WAITING = "waiting"  # for an earlier exercise
    KNOWN = "known mistake"
    PROPERTY = "property"
    ERROR = "error"
    EXAMPLE = "example"


@dataclass(frozen=True)
class TestOutcome:
    title: str
    passed: bool
    detail: str = ""
    hidden: bool = False
    kind: str = ""  # of the finding that `detail` tells
    choice: str = ""  # the option that was chosen, in a quiz


@dataclass(frozen=True)
class Picture:
    """One matrix out of a wrong value, and the right one."""

    label: str
    got: Array
    expected: Array
    wrong: Array


class LineMark(StrEnum):
    NONE = " "
    GOOD = "✓"
    FIRST = "→"
    SUSPECT = "?"


@dataclass(frozen=True)
class ListedLine:
    text: str
    beside: str = ""  # the shape or number that it gives
    mark: LineMark = LineMark.NONE


@dataclass(frozen=True)
class Listing:
    """The student's code around the lines that are pointed at."""

    call: str  # in which it was followed
    lines: tuple[ListedLine, ...]
    explanation: str  # of the marks


@dataclass(frozen=True)
class Verdict:
    exercise: Exercise
    kind: VerdictKind
    credit: float = 0.0  # from 0 to 1
    explanation: str | None = None
    results: tuple[TestOutcome, ...] = ()
    picture: Picture | None = None
    printed: str = ""
    remark: str = ""
    mistake: str = ""  # the catalogue's diagnosis, for a known mistake
    lead: tuple[str, Finding] | None = None  # the visible test that the diagnosis is about
    lines: tuple[str, ...] = ()  # the student's that are pointed at, first suspect first
    listing: Listing | None = None

    @property
    def diagnosis(self) -> str | None:
        """For where no headline says what kind of verdict it is."""
        is_blank = self.kind is VerdictKind.NOT_STARTED
        return f"{self.kind}: {self.explanation}" if is_blank else self.explanation

    @property
    def passed(self) -> bool:
        return self.kind is VerdictKind.PASSED

    @property
    def points(self) -> float:
        return self.points_out_of(self.exercise.points)

    def points_out_of(self, maximum: float) -> float:
        return float(maximum if self.passed else min(round(self.credit * maximum, 2), maximum))


def not_started(exercise: Exercise, reason: str) -> Verdict:
    return Verdict(exercise, VerdictKind.NOT_STARTED, explanation=reason)


def waiting(exercise: Exercise, part: str) -> Verdict:
    explanation = (
        f"`{exercise.name}` uses your `{part}`, which does not pass its own check yet. "
        "Get that to pass, then check this one again."
    )
    return Verdict(exercise, VerdictKind.WAITING, explanation=explanation)
