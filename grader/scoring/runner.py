"""Run each job in a fresh, confined process, so that one answer's fault costs only itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from grader.checking.job import Job
from grader.checking.recording import Recording
from grader.errors import GraderFault, LabError
from grader.scoring.parcel import End, Execute, Outcome, Parcel, Script
from grader.scoring.pool import WORKER, Pool
from grader.scoring.sandbox import limits
from grader.scoring.untrusted import Output, read_outputs, read_recording

TIME_LIMIT_S = 30.0

_CAUSES = {
    End.EXITED: "Your code's process exited before the tests were done.",
    End.CRASHED: "Your code's process crashed before the tests were done.",
    End.KILLED: "Your code's process crashed, or ran out of memory, before the tests were done.",
    End.TIME: "Your code ran past the time limit of {:g} seconds. Look for a loop that never "
    "ends, or a huge tensor.",
    End.MEMORY: f"Your code used more than {limits.MAX_MEMORY_GB} GB of memory.",
    End.THREADS: f"Your code started more than {limits.MAX_THREADS} threads.",
    End.DISK: f"Your code wrote more than {limits.MAX_SCRATCH_MB} MB, or more than "
    f"{limits.MAX_SCRATCH_FILES:,} files.",
}


class Aborted(LabError):
    """The answer's process left no result."""

    step = 1


class Runner:
    """Any number of threads may share one. Each gets a worker of its own."""

    def __init__(
        self,
        time_limit: float = TIME_LIMIT_S,
        *,
        private: Sequence[Path] = (),
        require_isolation: bool = False,
        elsewhere: Execute | None = None,
    ) -> None:
        """`private` folders stay unreadable even inside Python's own."""
        self.time_limit = time_limit
        self.gaps: set[str] = set()  # what the code that has run so far was free to do
        self.pool = Pool(WORKER)
        self._execute = elsewhere or self.pool.execute
        self._private = tuple(str(path.resolve()) for path in private)
        self._require_isolation = require_isolation

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, job: Job) -> Recording:
        suites = {path.name: path.read_bytes() for path in job.suites}
        outcome = self._outcome(Parcel(replace(job, suites=()), self.time_limit, suites))
        if (recording := read_recording(outcome.result)) is None:
            raise self._aborted(outcome, self.time_limit)
        return recording

    def run_script(
        self, script: Script, files: Mapping[str, bytes], time_limit: float
    ) -> list[list[Output]]:
        """Each cell's outputs. If one ends the process, `Aborted.step` counts up to it from 1."""
        outcome = self._outcome(Parcel(script, time_limit, files=files))
        if (outputs := read_outputs(outcome.result, len(script.cells))) is None:
            raise self._aborted(outcome, time_limit)
        return outputs

    def probe(self) -> None:
        """Learn the `gaps` before any answer runs. Raises GraderFault if none could run."""
        self._outcome(Parcel(None, self.time_limit))

    def close(self) -> None:
        self.pool.close()

    @property
    def warning(self) -> str:
        """Empty if all that has run was isolated."""
        freedoms = ", and ".join(sorted(self.gaps))
        return freedoms and (
            f"NOT ISOLATED: on this system student code can {freedoms}. The limits on time and "
            "memory still held. Linux 5.13 or later, with Landlock, isolates it."
        )

    def _outcome(self, parcel: Parcel) -> Outcome:
        parcel = replace(parcel, private=self._private, require_isolation=self._require_isolation)
        outcome = self._execute(parcel)
        if outcome.end in (End.KILLED, End.STARVED):  # the machine's doing, unless it repeats
            outcome = self._execute(parcel)
        self.gaps.update(outcome.gaps)
        if outcome.end is End.STARVED:
            raise GraderFault("The machine is too busy to run the tests. Try again later.")
        if not outcome.step:
            reason = outcome.result.decode(errors="replace")[-2000:]
            raise GraderFault(
                reason or f"The process that runs answers ended before it began ({outcome.end})."
            )
        return outcome

    def _aborted(self, outcome: Outcome, time_limit: float) -> Aborted:
        error = Aborted(_CAUSES[outcome.end].format(time_limit))
        error.step = outcome.step
        return error
