"""Run each job in a fork of a worker that has loaded torch once.

For each set of suites the worker keeps a fork that has collected them, and that forks again for
every job. So a job on the visible tests has never had the hidden ones in its memory.
"""

import gc
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TextIO

import einops
import torch

from grader.workers.confined_process import ConfinedProcess, collect_suites, settle_torch
from grader.workers.packed_job import StartMethod
from grader.workers.sandbox.readable import readable
from grader.workers.supervision import supervise
from grader.workers.worker_folder import WorkerFolder

MAX_KEPT_SUITES = 4
TRIAL_S = 20.0
_TRIAL_PASSED = 42
_LOADS_SYMPY = rb"optim\b|\.backward\(\w|nn\.Transformer"


def warm_up_and_try() -> bool:
    """Whether a fork of this process can do a job's work.

    Where torch sees any accelerator, autograd starts threads, and then refuses to run in a fork.
    """
    settle_torch()
    _compute()

    def trial() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        _compute()
        os._exit(_TRIAL_PASSED)

    try:
        fork = _Fork(trial)
    except OSError:
        return False
    try:
        return fork.wait(TRIAL_S) == _TRIAL_PASSED
    except subprocess.TimeoutExpired:
        fork.kill()
        fork.wait()
        return False


def serve_by_forking(folder: WorkerFolder) -> None:
    print(StartMethod.FORK, flush=True)
    kept: dict[str, _ForkServer] = {}
    for line in sys.stdin:
        request = json.loads(line)
        key = repr((request["suites"], request["private"], request["is_script"]))
        serve_them = partial(_serve_suites, folder, request)
        kept[key] = kept.pop(key) if key in kept else _ForkServer(serve_them)
        if len(kept) > MAX_KEPT_SUITES:
            kept.pop(next(iter(kept))).close()
        if not (end := kept[key].ask(line)):
            return
        print(end, end="", flush=True)


def _compute() -> None:
    """These set themselves up on first use, which every fork would otherwise pay for."""
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.float64):
        x = torch.nn.Linear(4, 4, dtype=dtype)(torch.ones(2, 3, 4, dtype=dtype))
        (x @ einops.rearrange(x, "b i j -> b j i")).softmax(dim=-1).sum().backward()


def _preload_for(suites: dict[str, bytes], is_script: bool) -> None:
    """A second's work, which also slows every fork, so only for the jobs that need it."""
    if is_script:
        import grader.workers.shell  # noqa: F401
    if is_script or re.search(_LOADS_SYMPY, b"".join(suites.values())):
        weight = torch.zeros(1, requires_grad=True)
        weight.backward(torch.ones(1))
        torch.optim.SGD([weight], lr=1.0).step()


def _serve_suites(
    folder: WorkerFolder, first: dict[str, Any], requests: TextIO, replies: TextIO
) -> None:
    _preload_for(folder.suites(), first["is_script"])
    collected = collect_suites(folder)
    grants = readable([folder.path.parent, *first["private"]])

    def run_job() -> NoReturn:
        try:
            ConfinedProcess(folder, grants).run(collected)
        finally:
            os._exit(0)

    gc.freeze()  # or each fork's first collection would copy every page
    for line in requests:
        print(supervise(_Fork(run_job), folder, json.loads(line)), file=replies)


class _Fork:
    """Runs `work` in a copy that has none of this process's open files. Used like a Popen."""

    def __init__(self, work: Callable[[], object], keep: tuple[int, ...] = ()) -> None:
        self._ended, held = os.pipe()
        self.returncode: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _close_all_but(sorted([2, held, *keep]))
                work()
            except BrokenPipeError:  # whoever asked has gone
                pass
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(held)

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            deadline = time.monotonic() + (timeout or 0)
            select.select([self._ended], [], [], timeout)
            # An answer can close the pipe and live on.
            while not (ended := os.waitpid(self.pid, os.WNOHANG if timeout else 0))[0]:
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired("fork", timeout or 0)
                time.sleep(0.0005)
            os.close(self._ended)
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode

    def kill(self) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal.SIGKILL)


class _ForkServer:
    """A fork that stays, and answers each line with a line."""

    def __init__(self, serve: Callable[[TextIO, TextIO], None]) -> None:
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        self._fork = _Fork(
            lambda: serve(os.fdopen(its_input), os.fdopen(its_output, "w", 1)),
            keep=(its_input, its_output),
        )
        os.close(its_input)
        os.close(its_output)
        self._questions, self._answers = os.fdopen(our_output, "w", 1), os.fdopen(our_input)

    def ask(self, line: str) -> str:
        """Send a line, and return the reply. An empty one means that the fork has died."""
        self._questions.write(line)
        return self._answers.readline()

    def close(self) -> None:
        self._questions.close()
        self._answers.close()
        self._fork.wait()


def _close_all_but(kept: list[int]) -> None:
    for low, high in zip(kept, [*kept[1:], 1024], strict=True):
        os.closerange(low + 1, high)
