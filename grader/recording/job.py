"""Everything that a process needs in order to record one answer. It holds no right numbers."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from grader.lessons.lesson import Exercise
from grader.reading.program import Program
from grader.recording.recording import Recording

COURSE = "course"  # the owner of the references and the known mistakes


@dataclass(frozen=True)
class Job:
    exercise: Exercise
    program: Program
    suites: tuple[Path, ...]
    seed: int
    test_parts: tuple[Program, ...] = ()
    visible_seed: int | None = None  # if the visible tests have a seed of their own
    owner: str = ""  # whose code it is. Only jobs that name the same one may share a process.

    def visible_only(self) -> "Job":
        """The same job, with nothing in it that is hidden."""
        seed = self.seed if self.visible_seed is None else self.visible_seed
        return replace(self, suites=self.suites[:1], seed=seed)


RunJob = Callable[[Job], Recording]


def owned_by_someone_new(run: RunJob) -> RunJob:
    """`run`, for the jobs of one student."""
    owner = uuid.uuid4().hex
    return lambda job: run(replace(job, owner=owner))


def run_here(job: Job) -> Recording:
    """Run the job in this process."""
    # Imported on first use: torch takes seconds to load, and most commands never need it.
    from grader.recording.suites import run_job

    return run_job(job)
