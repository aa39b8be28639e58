"""A new interpreter that runs one owner's jobs, for as long as they leave it as they found it."""

import builtins
import json
import math
import os
import sys
import threading
import traceback
from types import ModuleType
from typing import NoReturn

import einops
import torch

from grader.torch_internals import put_off_loading_the_compiler
from grader.workers.confined_process import ConfinedProcess, collect_suites, settle_torch
from grader.workers.sandbox.landlock import READ
from grader.workers.sandbox.readable import readable
from grader.workers.worker_folder import WorkerFolder

_SHARED = (builtins, math, einops, torch, torch.nn, torch.nn.functional)
_SHARED_CLASSES = (torch.Tensor, torch.nn.Module)
_REPLACED_BY_TORCH = {"manual_seed"}  # when it loads its compiler


def serve_one_owner(folder: WorkerFolder) -> NoReturn:
    """Writes its process id, and then a line after each job. It exits if it is unfit for more."""
    # An answer's standard streams lead nowhere, so these are copies.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", 0)
    replies.write(b"%d\n" % os.getpid())
    settle_torch()
    put_off_loading_the_compiler()
    later_jobs = [(str(path), READ) for path in (folder.job_file, folder.suites_file)]
    process, collected = None, {}
    try:
        for request in map(json.loads, requests):
            if process is None:
                grants = readable([folder.path.parent, *request["private"]])
                process = ConfinedProcess(folder, [*grants, *later_jobs])
            if request["suites"] not in collected:
                collected[request["suites"]] = collect_suites(folder)
            before = _shared_state()
            process.run(collected[request["suites"]])
            if _shared_state() != before:
                break
            os.chdir(folder.path)  # whatever stays in the scratch folder is taken for a stray
            replies.write(b"done\n")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # without waiting for an answer's threads


def _shared_state() -> list[object]:
    """What one answer might change, to the cost of the next."""
    names = [
        {
            name: id(value)
            for name, value in vars(owner).items()
            if not isinstance(value, ModuleType) and name not in _REPLACED_BY_TORCH
            if owner in _SHARED_CLASSES or not name.startswith("_")
        }
        for owner in (*_SHARED, *_SHARED_CLASSES)
    ]
    modes = [torch.is_autocast_enabled("cpu"), torch.is_inference_mode_enabled()]
    modes += [torch.are_deterministic_algorithms_enabled(), torch.is_anomaly_enabled()]
    defaults = [torch.get_default_dtype(), torch.get_default_device(), torch.get_num_threads()]
    return [names, modes, defaults, threading.active_count(), sys.getrecursionlimit()]
