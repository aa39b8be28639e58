"""Everything that a process needs in order to record one answer. It holds no right numbers."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from grader.lessons.lesson import Exercise
from grader.reading.program import Program
from grader.recording.recording import Recording

COURSE = "course"  # the owner of the references and the known mistakes


class Tracing(StrEnum):
    """What is known of an answer that is traced."""

    WRONG = "wrong"
    RIGHT = "right"


@dataclass(frozen=True)
class Job:
    exercise: Exercise
    program: Program
    suites: tuple[Path, ...]
    seed: int
    test_parts: tuple[Program, ...] = ()
    visible_seed: int | None = None  # if the visible tests have a seed of their own
    tests: tuple[str, ...] = ()  # the ids of those to run; all, if there are none
    tracing: Tracing | None = None
    # Whose code it is. Only jobs that name the same owner may share a process.
    owner: str = field(default="", repr=False, compare=False)

    def visible_only(self) -> "Job":
        """The same job, with nothing in it that is hidden."""
        seed = self.seed if self.visible_seed is None else self.visible_seed
        return replace(self, suites=self.suites[:1], seed=seed)


RunJob = Callable[[Job], Recording]


def owned_by_someone_new(run: RunJob) -> RunJob:
    """`run`, for the jobs of one student."""
    owner = uuid.uuid4().hex
    return lambda job: run(replace(job, owner=owner))
