"""The folder through which one worker gets its jobs and returns their results."""

import json
import pickle
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from grader.workers.packed_job import Ending, JobResult, PackedJob
from grader.workers.sandbox.limits import MAX_FILE_MB


class WorkerFolder:
    """Where a job and its result lie: files, so that no long-lived process holds student work."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch = path / "scratch"  # the only place where an answer may write
        self.job_file, self.suites_file = path / "job", path / "suites"
        self.result, self.gaps_file = path / "result", path / "gaps"
        self.steps = path / "steps"  # grows by a byte as each step begins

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
        self.suites_file.write_bytes(pickle.dumps(dict(packed.suites)))
        self.job_file.write_bytes(pickle.dumps(replace(packed, suites={}, files={})))

    def suites(self) -> dict[str, bytes]:
        return pickle.loads(self.suites_file.read_bytes())

    def packed_job(self) -> PackedJob:
        return pickle.loads(self.job_file.read_bytes())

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
