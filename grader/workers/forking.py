"""Run each job in a fork of a worker that has loaded torch once.

For each set of suites the worker keeps a fork that has collected them, and that forks again for
every job. So a job on the visible tests has never had the hidden ones in its memory.
"""

import gc
import json
import os
import re
import subprocess
import sys
from functools import partial
from typing import Any, NoReturn, TextIO

import einops
import torch

from grader.workers.confined_process import CollectedSuites, ConfinedProcess, settle_torch
from grader.workers.forked_process import Fork, ForkServer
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
        fork = Fork(trial)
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
    kept: dict[str, ForkServer] = {}
    for line in sys.stdin:
        request = json.loads(line)
        key = repr((request["suites"], request["private"], request["is_script"]))
        serve_them = partial(_serve_suites, folder, request)
        kept[key] = kept.pop(key) if key in kept else ForkServer(serve_them)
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
    collected = CollectedSuites.prepare(folder)
    grants = readable([folder.path.parent, *first["private"]])

    def run_job() -> NoReturn:
        try:
            ConfinedProcess(folder, grants).run(collected)
        finally:
            os._exit(0)

    gc.freeze()  # or each fork's first collection would copy every page
    for line in requests:
        print(supervise(Fork(run_job), folder, json.loads(line)), file=replies)
