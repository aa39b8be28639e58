"""Wait for one job, and stop it at a limit or when the grader has gone."""

import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, Protocol

import psutil

from grader.workers.packed_job import Ending
from grader.workers.sandbox.watchdog import TICK_S, Watchdog
from grader.workers.worker_folder import WorkerFolder


class RunningJob(Protocol):
    pid: int

    def wait(self, timeout: float | None = None) -> int:
        """Its exit code. Raises subprocess.TimeoutExpired if it is still running."""

    def kill(self) -> None: ...


def supervise(job: RunningJob, folder: WorkerFolder, request: dict[str, Any]) -> Ending:
    watchdog = Watchdog(job.pid, folder.scratch, request["time_limit"])
    while True:
        with suppress(subprocess.TimeoutExpired):
            code = job.wait(TICK_S)
            killed = sys.platform != "win32" and code == -signal.SIGKILL
            return Ending.KILLED if killed else Ending.EXITED if 0 <= code < 256 else Ending.CRASHED
        end = watchdog.tick(folder.step(request["steps"]))
        if end or _has_gone(request["grader"]):
            job.kill()
            job.wait()
            return end or Ending.KILLED


def kill_with_descendants(pid: int) -> None:
    """End a process and all that it started: a Windows venv's `python` launches the real one."""
    with suppress(psutil.Error):
        family = [*(root := psutil.Process(pid)).children(recursive=True), root]
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        if sys.platform == "win32":  # until they have ended, their files can't be removed
            psutil.wait_procs(family, timeout=5)


def _has_gone(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return sys.platform != "win32" and process.status() == psutil.STATUS_ZOMBIE
    return True
