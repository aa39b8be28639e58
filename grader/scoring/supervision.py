"""Wait for one job, and stop it at a limit or when the grader has gone."""

import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, Protocol

import psutil

from grader.scoring.desk import Desk
from grader.scoring.parcel import End
from grader.scoring.sandbox.watchdog import TICK_S, Watchdog


class RunningJob(Protocol):
    pid: int

    def wait(self, timeout: float | None = None) -> int:
        """Its exit code. Raises subprocess.TimeoutExpired if it is still running."""

    def kill(self) -> None: ...


def supervise(job: RunningJob, desk: Desk, request: dict[str, Any]) -> End:
    watchdog = Watchdog(job.pid, desk.scratch, request["time_limit"])
    while True:
        with suppress(subprocess.TimeoutExpired):
            code = job.wait(TICK_S)
            killed = sys.platform != "win32" and code == -signal.SIGKILL
            return End.KILLED if killed else End.EXITED if 0 <= code < 256 else End.CRASHED
        end = watchdog.tick(desk.step(request["steps"]))
        if end or _has_gone(request["grader"]):
            job.kill()
            job.wait()
            return end or End.KILLED


def kill_with_descendants(pid: int) -> None:
    """In a Windows venv, the process that we start only launches the real Python."""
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
