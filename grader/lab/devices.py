"""Choose a device and a precision, and time work on it honestly."""

import importlib.util
import os
import re
import shutil
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch

from grader.errors import LabError
from grader.lab.float64_on_mps import narrow_float64
from grader.threads import fit_threads

CHOICE = "ATTNLAB_DEVICE"
MIN_FREE_GB = 1.5  # lesson 12's model takes 0.54, and the libraries need room to work in

_FIRST_WITH_BFLOAT16 = (8, 0)  # Ampere. Older cards only emulate it, slowly.
_FIRST_WITH_TRITON = (7, 0)
_TOO_OLD = " This build of torch has no code for that card. pytorch.org lists other builds."
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Pick:
    device: torch.device
    description: str
    passed_over: tuple[str, ...] = ()  # a sentence for each GPU, with the reason

    @property
    def precision(self) -> str:
        return str(pick_precision(self.device)).removeprefix("torch.")


def pick_device() -> torch.device:
    """The one that ATTNLAB_DEVICE names, or else a GPU that works, or else the CPU. Says which."""
    pick = find_device()
    fit_threads()
    if pick.device.type == "mps":
        narrow_float64()
    print(*pick.passed_over, f"Device: {pick.description}.", sep="\n", end=" ")
    print(f"Training computes in {pick.precision}.")
    return pick.device


def find_device() -> Pick:
    """Raises LabError if the one that was asked for can't be used."""
    with warnings.catch_warnings(action="ignore"):  # torch's own, about cards that we report on
        if choice := os.environ.get(CHOICE, "").strip():
            return _chosen(choice)
        passed_over: list[str] = []
        for device in _gpus():
            if fault := _trial_fault(device) or _memory_fault(device):
                passed_over.append(f"Passing over {_describe(device)}: {fault}")
            else:
                return Pick(device, _describe(device), tuple(passed_over))
    reason = "no GPU can be used" if passed_over else "no GPU was found"
    return Pick(_CPU, f"cpu ({reason})", tuple(passed_over))


def _chosen(choice: str) -> Pick:
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", choice.lower()):
        raise LabError(f"{CHOICE} is {choice!r}. Set it to cpu, mps, cuda or cuda:N, or unset it.")
    device = torch.device(choice.lower())
    if fault := _trial_fault(device):
        raise LabError(f"{CHOICE} asks for {device}, but {fault} Choose another, or unset it.")
    return Pick(device, f"{_describe(device)}, as {CHOICE} asks")


def _gpus() -> list[torch.device]:
    names = []
    if torch.cuda.is_available():
        names += ["cuda", *(f"cuda:{index}" for index in range(1, torch.cuda.device_count()))]
    return [torch.device(name) for name in names + ["mps"] * torch.backends.mps.is_available()]


def _trial_fault(device: torch.device) -> str | None:
    """A card can be "available" though this build of torch has no kernels for it."""
    try:
        x = torch.ones(8, 8, device=device)
        (x @ x).softmax(dim=-1).sum().item()
    except Exception as error:  # the kind depends on the driver and on the build
        advice = _TOO_OLD if "no kernel image" in str(error) else ""
        return f"it could not run a trial operation ({first_line(error)}).{advice}"
    return None


def _memory_fault(device: torch.device) -> str | None:
    if device.type != "cuda":
        return None
    free = (torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)) / 1e9
    if free >= MIN_FREE_GB:
        return None
    return (
        f"it has {free:.2f} GB of memory free, and the lessons want {MIN_FREE_GB:g}. Other "
        "notebooks may be holding the rest: shut down their kernels."
    )


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        with suppress(Exception):  # if its driver is broken
            return f"{device} ({torch.cuda.get_device_name(device)})"
    return "mps (Apple GPU)" if device.type == "mps" else str(device)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:200]


def is_out_of_memory(error: BaseException) -> bool:
    """MPS and cuBLAS say so with a plain RuntimeError."""
    says_so = re.search("out of memory|ALLOC_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError) or bool(says_so)


def pick_precision(device: torch.device) -> torch.dtype:
    if device.type != "cuda":
        return torch.float32
    has_bfloat16 = torch.cuda.get_device_capability(device) >= _FIRST_WITH_BFLOAT16
    return torch.bfloat16 if has_bfloat16 else torch.float16


def worth_compiling(device: torch.device) -> bool:
    """Says what a CUDA machine lacks for it. On a CPU it takes longer than a toy run saves."""
    if device.type != "cuda":
        return False
    if obstacle := compile_obstacle(device):
        print(f"Nothing will be compiled: {obstacle}")
    return obstacle is None


def compile_obstacle(device: torch.device) -> str | None:
    """Why `torch.compile` can't work on this CUDA device, if that can be told without trying."""
    if importlib.util.find_spec("triton") is None:
        return "on a GPU, `torch.compile` needs the package Triton, which is not installed."
    if torch.cuda.get_device_capability(device) < _FIRST_WITH_TRITON:
        return "this GPU is too old for Triton, which `torch.compile` uses."
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "`torch.compile` needs a C compiler, gcc or clang, and none was found."
    return None


def synchronize(device: torch.device) -> None:
    """Wait until the device has finished all the work that is queued on it."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    elif device.type == "mps":
        torch.mps.synchronize()


def seconds_per_call(
    work: Callable[[], object], device: torch.device, calls: int, warmup: int = 0
) -> float:
    for _ in range(warmup):
        work()
    synchronize(device)
    start = time.perf_counter()
    for _ in range(calls):
        work()
    synchronize(device)
    return (time.perf_counter() - start) / calls
