"""The command that describes this installation, for a student to paste into a question."""

import importlib.metadata
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import typer

from grader import content, machine
from grader.errors import LabError
from grader.lessons.library import installed
from grader.plurals import counted
from grader.version import full_version
from grader.workers.packed_job import StartMethod
from grader.workers.runner import Runner

MIN_MEMORY_GB = 2  # the hungriest lesson takes 1.3
_SHOWN = ("torch", "numpy", "pytest", "ipython", "jupyterlab", "nbgrader")
_INSTALL = 'In the folder of the project or the kit, run: python -m pip install ".[model]"'


@dataclass(frozen=True)
class Line:
    topic: str
    fact: str
    advice: str = ""
    is_fault: bool = False  # otherwise the lessons work as it is


def doctor() -> None:
    """Print versions, the device, threads and the sandbox, and what to do about any fault."""
    has_a_fault = False
    for line in _describe_installation():
        has_a_fault |= line.is_fault
        text = f"{line.topic:<14} {line.fact}"
        text += f"\n{'FAULT' if line.is_fault else 'note':>14} {line.advice}" if line.advice else ""
        # It is going to be posted, and a home folder names its owner.
        print(text.replace(home, "~") if len(home := str(Path.home())) > 3 else text, flush=True)
    print("\nMend each FAULT, and run this again." if has_a_fault else "\nNo fault was found.")
    raise typer.Exit(1 if has_a_fault else 0)


def _describe_installation() -> Iterator[Line]:
    """One part that fails does not hide the others."""
    parts: dict[str, Callable[[], Iterator[Line]]] = {
        "Attention Lab": _installation,
        "Packages": _packages,
        "Kernel": _kernel,
        "Machine": _machine,
        "Device": _device,
        "Threads": _threads,
        "Sandbox": _sandbox,
        "Real model": _real_model,
    }
    for topic, part in parts.items():
        try:
            yield from part()
        except LabError as error:
            yield Line(topic, "not usable", str(error), is_fault=True)
        except (ImportError, OSError) as error:
            yield Line(topic, f"could not be examined: {error!r}", _INSTALL, is_fault=True)


def _installation() -> Iterator[Line]:
    library = installed()
    solved = sum(map(library.has_solutions, library.lessons.values()))
    lessons = f"{counted(len(library.lessons), 'lesson')}, {solved} with solutions"
    yield Line("Attention Lab", f"{full_version()}, {lessons}, in {content.ROOT}")
    yield Line("Python", f"{platform.python_version()}, {sys.executable}")
    yield Line("System", platform.platform())


def _packages() -> Iterator[Line]:
    from packaging.requirements import Requirement

    needs = [Requirement(text) for text in importlib.metadata.requires("attention-lab") or []]
    yield Line("Packages", ", ".join(f"{name} {_version(name) or 'absent'}" for name in _SHOWN))
    for need in (need for need in needs if need.marker is None):
        found = _version(need.name)
        if not (found and need.specifier.contains(found, prereleases=True)):
            fact = f"{need} is needed, and {f'{found} is' if found else 'it is not'} installed"
            yield Line("Packages", fact, _INSTALL, is_fault=True)


def _version(package: str) -> str | None:
    return next((d.version for d in importlib.metadata.distributions(name=package)), None)


def _kernel() -> Iterator[Line]:
    from jupyter_client.kernelspec import NoSuchKernel, get_kernel_spec

    register = f'Run: "{sys.executable}" -m ipykernel install --user'
    try:
        program = get_kernel_spec("python3").argv[0]
    except NoSuchKernel:
        yield Line("Kernel", "Jupyter has none named python3", register, is_fault=True)
        return
    # Jupyter takes a bare `python` to mean the one that it runs on.
    if Path(program).parent in (Path(), Path(sys.executable).parent):
        yield Line("Kernel", "python3 is this Python")
    else:
        advice = f"If a lesson can't import `grader`, that is why. {register}"
        yield Line("Kernel", f"python3 is another Python, {program}", advice)


def _machine() -> Iterator[Line]:
    memory = machine.usable_memory() / 1e9
    cores = counted(os.cpu_count() or 1, "core")
    fact = f"{machine.usable_cores()} of {cores} and {memory:.1f} GB of free memory"
    advice = f"The later lessons want {MIN_MEMORY_GB} GB. Shut down other notebooks' kernels."
    yield Line("Machine", fact, advice if memory < MIN_MEMORY_GB else "")


def _device() -> Iterator[Line]:
    import torch

    from grader.lab import devices

    pick = devices.find_device()
    advice = " ".join(pick.passed_over)
    if shutil.which("nvidia-smi") and not torch.cuda.is_available():
        build = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
        advice = (
            f"NVIDIA's tools are installed, but torch sees no GPU. This torch {build}. "
            "pytorch.org lists the builds, and `nvidia-smi` shows the CUDA that your driver takes."
        )
    yield Line("Device", f"{pick.description}, training in {pick.precision}", advice)
    if pick.device.type == "cuda" and (obstacle := devices.compile_obstacle(pick.device)):
        yield Line("Compiling", "not possible", f"Lesson 8 leaves one timing out: {obstacle}")


def _threads() -> Iterator[Line]:
    import torch

    from grader.threads import fit_threads

    default = torch.get_num_threads()
    fit_threads()
    fact = f"{torch.get_num_threads()} at the present load; torch alone would take {default}"
    yield Line("Threads", f"{fact}. Workers for grading: {machine.usable_workers()}")


def _sandbox() -> Iterator[Line]:
    with Runner() as runner:
        runner.probe()
    is_forking = runner.pool.start_method is StartMethod.FORK
    start = "a fork for each exercise" if is_forking else "a new Python for each notebook"
    if not runner.gaps:
        yield Line("Sandbox", f"complete; {start}")
        return
    advice = (
        "That is fine for your own work. To grade other people's, use Linux 5.13 or later: here "
        f"their code could {', and '.join(sorted(runner.gaps))}."
    )
    yield Line("Sandbox", f"NOT ISOLATED; {start}", advice)


def _real_model() -> Iterator[Line]:
    from grader.lab import smollm

    try:
        is_here = smollm.downloaded() is not None
    except LabError as error:
        yield Line("Real model", "can't be loaded", str(error))
    else:
        source = "the mirror in HF_ENDPOINT" if os.environ.get("HF_ENDPOINT") else "huggingface.co"
        yield Line("Real model", "downloaded" if is_here else f"lesson 12 fetches it from {source}")
