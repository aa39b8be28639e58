"""Run a notebook's function on several real processes, joined by `torch.distributed`.

The processes find each other through a file in a private folder, and talk over gloo on the
loopback address alone. Run as a module, this file is one of them.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from grader.errors import LabError
from grader.lab.shipping import pack
from grader.torch_internals import gloo_options

AllReduce = Callable[[Tensor], Tensor]

LOOPBACK = "127.0.0.1"
START_SECONDS = 120.0  # to import torch and meet the others, on a slow machine
MAX_PRINTED = 2_000


def run_on_ranks(
    work: Callable[..., Any], *arguments: Any, world_size: int = 2, timeout: float = 30.0
) -> list[Any]:
    """What `work(rank, world_size, all_reduce, *arguments)` returns in each process, by rank.

    Each process gets its own copy of the arguments. If one fails, or works for more than `timeout`
    seconds, this raises a LabError that says where. No process outlives the call.
    """
    if world_size < 1:
        raise LabError(f"`world_size` must be at least 1, and is {world_size}.")
    if not (dist.is_available() and dist.is_gloo_available()):
        raise LabError("This build of torch can't join processes: it has no gloo backend.")
    job = pack((work, arguments))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="attnlab-ranks-")))
        (folder / "job").write_bytes(job)
        processes = []
        for rank in range(world_size):
            processes.append(_start(folder, rank, world_size, timeout))
            stack.callback(_stop, processes[-1])
        try:
            return _collect(folder, processes, START_SECONDS + timeout)
        finally:
            for rank in range(world_size):
                for line in _printed(folder, rank).splitlines():
                    print(f"[rank {rank}] {line}")


def _start(folder: Path, rank: int, world_size: int, timeout: float) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-u", "-m", __name__, *map(str, (folder, rank, world_size, timeout))]
    path = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)
    settings = {"PYTHONPATH": path, "PYTHONIOENCODING": "utf-8", "OMP_NUM_THREADS": "1"}
    with (folder / f"{rank}.log").open("wb") as log:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=os.environ | settings
        )


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()


def _collect(folder: Path, processes: list[subprocess.Popen[bytes]], seconds: float) -> list[Any]:
    deadline = time.monotonic() + seconds
    results = [folder / f"{rank}.result" for rank in range(len(processes))]
    while not all(path.exists() for path in results):
        # A death comes first: it makes the others fail too.
        for rank, process in enumerate(processes):
            if process.poll() is not None:
                raise LabError(f"Rank {rank} ended early, with exit code {process.returncode}.")
        if failures := sorted(folder.glob("*.failure")):
            raise LabError(failures[0].read_text("utf-8"))
        if time.monotonic() > deadline:
            raise LabError(f"The processes gave no answer in {seconds:g} s, and were stopped.")
        time.sleep(0.05)
    return [pickle.loads(path.read_bytes()) for path in results]


def _printed(folder: Path, rank: int) -> str:
    with (folder / f"{rank}.log").open("rb") as log:
        log.seek(max(log.seek(0, os.SEEK_END) - MAX_PRINTED, 0))
        return log.read().decode("utf-8", "replace")


def _be_a_rank(folder: Path, rank: int, world_size: int, timeout: float) -> None:
    def report(kind: str, content: bytes) -> None:
        draft = folder / f"{rank}.{threading.get_ident()}.draft"  # never read half written
        draft.write_bytes(content)
        draft.replace(folder / f"{rank}.{kind}")

    def overdue() -> None:
        stack = traceback.extract_stack(sys._current_frames()[main_thread])
        text = (
            f"Rank {rank} had not finished after {timeout:g} s. If it waits in `all_reduce`, "
            f"another rank has not made the same call. It was here:\n{_own_lines(stack)}"
        )
        report("failure", text.encode())

    main_thread = threading.get_ident()
    lifeline = threading.Thread(target=_end_with_the_parent)
    lifeline.start()
    alarm = threading.Timer(timeout, overdue)
    try:
        all_reduce = _join(folder, rank, world_size, START_SECONDS + timeout)
        work, arguments = pickle.loads((folder / "job").read_bytes())
        alarm.start()
        report("result", pack(work(rank, world_size, all_reduce, *arguments)))
    except BaseException as error:
        where = _own_lines(traceback.extract_tb(error.__traceback__))
        text = f"Rank {rank} failed:\n{where}{type(error).__name__}: {error}"
        report("failure", text.encode())
    alarm.cancel()
    lifeline.join()  # leaving now would break the others' connections, and hide the real fault


def _end_with_the_parent() -> None:
    """The pipe closes however the parent ends, even when a kernel is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _join(folder: Path, rank: int, world_size: int, seconds: float) -> AllReduce:
    # `init_process_group` would listen on the address of the host's name, open to the network.
    if (options := gloo_options(LOOPBACK, seconds)) is None:
        raise LabError("This version of torch can't be told to keep to this machine.")
    gloo: Any = dist.ProcessGroupGloo
    with chdir(folder):  # on Windows, the store can't open a path that is not ASCII
        store = dist.FileStore("store", world_size)  # type: ignore[attr-defined]
        group = gloo(store, rank, world_size, options)

    def all_reduce(tensor: Tensor) -> Tensor:
        total = tensor.detach().clone(memory_format=torch.contiguous_format)
        group.allreduce([total]).wait()
        return total

    return all_reduce


def _own_lines(stack: traceback.StackSummary) -> str:
    """Without the frames of this file, of torch and of Python's own start-up."""
    plumbing = (__file__, str(Path(torch.__file__).parent) + os.sep, "<frozen ")
    return "".join(traceback.format_list([f for f in stack if not f.filename.startswith(plumbing)]))


if __name__ == "__main__":
    _be_a_rank(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
