"""What a machine's conditions cost: checking without `fork`, and training beside other work.

Run it on an idle machine: python benchmarks/platforms.py [LESSON...]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from grader.lessons.library import installed
from grader.machine import usable_cores

MAX_CHECK_RATIO, MAX_BUSY_RATIO = 2.0, 4.0


def seconds_to_run(*arguments: object, environment: dict[str, str]) -> float:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def check_ratio(name: str, rounds: int) -> float:
    """`attnlab check` on the worked notebook, taking turns with `import torch`."""
    library = installed()
    notebook = library.worked_notebook(library.lesson(name))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text("import os; del os.fork")
        settings = os.environ | ({"PYTHONPATH": folder} if hasattr(os, "fork") else {})
        pairs = [
            (
                seconds_to_run("-m", "grader", "check", notebook, environment=settings),
                seconds_to_run("-c", "import torch", environment=settings),
            )
            for _ in range(rounds)
        ]
    checking, importing = map(statistics.median, zip(*pairs, strict=True))
    ratio = checking / importing
    print(f"{notebook.stem}: {checking:.1f} s, against {importing:.1f} s: {ratio:.2f} times")
    return ratio


def busy_ratio(others: int) -> float:
    """The other processes start in the middle of the run, and the first slow steps count."""
    import torch

    from grader.lab.devices import seconds_per_call
    from grader.lab.presets import load_preset
    from grader.lab.run import Parts, Run

    run = Run(Parts.reference(), load_preset("cpu"), torch.device("cpu"))
    idle = seconds_per_call(run.step, run.device, calls=200, warmup=50)
    with ExitStack() as stack:
        for _ in range(others):
            other = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", "while True: pass"])
            )
            stack.callback(other.kill)
        busy = seconds_per_call(run.step, run.device, calls=200)
    print(f"A step: {1000 * busy:.0f} ms beside {others} busy processes,", end=" ")
    print(f"against {1000 * idle:.0f} ms: {busy / idle:.2f} times")
    return busy / idle


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", default=list(installed().lessons))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checks = [check_ratio(name, options.rounds) for name in options.lessons]
    busy = busy_ratio(usable_cores())
    return 0 if max(checks) <= MAX_CHECK_RATIO and busy <= MAX_BUSY_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
