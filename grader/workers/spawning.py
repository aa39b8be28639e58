"""Run jobs in new interpreters, where forking is impossible or unsafe.

Loading torch takes seconds, so one owner's jobs share an interpreter. Two owners never do, and a
job on the visible tests never runs where the hidden ones have been.
"""

import json
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil

from grader.recording.job import COURSE
from grader.workers.packed_job import StartMethod
from grader.workers.supervision import kill_with_descendants, supervise
from grader.workers.worker_folder import WorkerFolder

AS_INTERPRETER = "--interpreter"


def serve_by_spawning(folder: WorkerFolder) -> None:
    unused = [_Interpreter()]  # it loads torch while the grader reads the first notebook
    kept: dict[tuple[str, bool], _Interpreter] = {}
    try:
        print(StartMethod.SPAWN, flush=True)
        for request in map(json.loads, sys.stdin):
            key = owner, _ = request["owner"], request["has_hidden_tests"]
            if owner != COURSE:  # whose jobs come in between a student's
                for finished in [each for each in kept if each[0] not in (owner, COURSE)]:
                    kept.pop(finished).close()
            if key not in kept:
                kept[key] = unused.pop() if unused else _Interpreter()
            kept[key].begin(request)
            end = supervise(kept[key], folder, request)
            if not (owner and kept[key].is_reusable):
                kept.pop(key).close()
            elif not folder.gaps():  # without a sandbox, that would protect nothing
                kept[key].suspend()
            print(end, flush=True)
    finally:
        for interpreter in [*unused, *kept.values()]:
            interpreter.close()


class _Interpreter:
    """The worker's handle on one. To `supervise`, a job that is done has exited with 0."""

    def __init__(self) -> None:
        # Not `orig_argv[0]`, which in a venv can be the base Python, without our packages.
        command = [sys.executable, *sys.orig_argv[1:], AS_INTERPRETER]
        pipe = subprocess.PIPE
        self._launched = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0)
        self._reader = ThreadPoolExecutor(1)  # on Windows, a pipe can't be read with a timeout
        self._reply = self._next_line()
        self.is_reusable = self._is_suspended = False
        self.pid = 0

    def begin(self, request: dict[str, Any]) -> None:
        assert self._launched.stdin
        self.pid = self.pid or int(self._reply.result() or self._launched.pid)
        self.is_reusable = False
        with suppress(OSError, psutil.Error):  # if it has died, `wait` says how
            if self._is_suspended:
                psutil.Process(self.pid).resume()
            self._launched.stdin.write(f"{json.dumps(request)}\n".encode())
        self._reply = self._next_line()

    def wait(self, timeout: float | None = None) -> int:
        with suppress(TimeoutError):
            if self._launched.poll() is None and self._reply.result(timeout):
                self.is_reusable = True
                return 0
        return self._launched.wait(timeout if self._reply.done() else 0)

    def suspend(self) -> None:
        """Halt it until its next job, so that no thread of an answer's can watch the others."""
        self._is_suspended = True
        with suppress(psutil.Error):
            psutil.Process(self.pid).suspend()

    def kill(self) -> None:
        if self._launched.poll() is None:
            kill_with_descendants(self._launched.pid)
        self._launched.wait()

    def close(self) -> None:
        assert self._launched.stdin
        self.kill()
        self._launched.stdin.close()
        self._reader.shutdown(wait=False)

    def _next_line(self) -> Future[bytes]:
        assert self._launched.stdout
        return self._reader.submit(self._launched.stdout.readline, 100)
