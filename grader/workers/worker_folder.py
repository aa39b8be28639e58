"""The folder through which one worker gets its jobs and returns their results."""

import json
import pickle
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from grader.workers.packed_job import Ending, JobResult, PackedJob
from grader.workers.sandbox.limits import MAX_FILE_MB

JOB, SUITES = "job", "suites"


@dataclass(frozen=True)
class WorkerFolder:
    """Files, not pipes, so that no student's work passes through a long-lived process."""

    path: Path

    @property
    def scratch(self) -> Path:
        return self.path / "scratch"

    @property
    def result(self) -> Path:
        return self.path / "result"

    @property
    def steps(self) -> Path:
        """Grows by a byte as each step begins."""
        return self.path / "steps"

    @property
    def gaps_file(self) -> Path:
        return self.path / "gaps"

    def gaps(self) -> tuple[str, ...]:
        """What the sandbox could not forbid."""
        return tuple(json.loads(self.gaps_file.read_bytes() or b"[]"))

    def put(self, packed: PackedJob) -> None:
        self.scratch.mkdir(exist_ok=True)
        for name, content in packed.files.items():
            (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name).write_bytes(content)
        for path in (self.result, self.steps):
            path.write_bytes(b"")
        self.gaps_file.touch()
        # Pickles only ever travel towards student code.
        (self.path / SUITES).write_bytes(pickle.dumps(dict(packed.suites)))
        (self.path / JOB).write_bytes(pickle.dumps(replace(packed, suites={}, files={})))

    def suites(self) -> dict[str, bytes]:
        return pickle.loads((self.path / SUITES).read_bytes())

    def packed_job(self) -> PackedJob:
        return pickle.loads((self.path / JOB).read_bytes())

    def step(self, of: int) -> int:
        return min(self.steps.stat().st_size, of)

    def take(self, packed: PackedJob, end: Ending) -> JobResult:
        with self.result.open("rb") as file:
            result = file.read(MAX_FILE_MB * 2**20)
        return JobResult(end, self.step(packed.steps), result, self.gaps())

    def clear(self) -> bool:
        """Whether the scratch folder could be emptied. Windows keeps a file that is still open."""
        with suppress(OSError):  # the folder itself stays: a confined process may use no other
            for path in self.scratch.iterdir():
                remove(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            return not any(self.scratch.iterdir())
        return False


def remove(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and sys.platform != "win32":  # an answer made it too deep, or unreadable
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, str(folder)], stderr=subprocess.DEVNULL, check=False)
