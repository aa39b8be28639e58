"""Is this checkout as fast as an earlier commit? They take turns at `check` and at a class.

Run it on an idle machine: python benchmarks/against_commit.py 29c40cd [--students 60] [--rounds 3]
"""

import argparse
import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from grader import content
from grader.lessons.library import installed
from made_up_class import write_class

LESSON = "02_multi_head"
NOISE = 1.05
# Only through the supported interface, which both have.
CHECKS = """
import contextlib, io, json, pathlib, runpy, sys, time
from grader import check, start_lesson
answers, seconds = runpy.run_path("my_answers.py"), 0.0
for path in sorted(pathlib.Path(sys.argv[1]).glob("0[1-7]*/lesson.json")):
    start_lesson(path.parent.name)
    for name in (exercise["name"] for exercise in json.loads(path.read_bytes())["exercises"]):
        for _ in range(2 * (name in answers)):
            start = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()):
                assert check(answers[name]).passed
            seconds += time.perf_counter() - start
print(seconds)
"""


def run(checkout: Path, folder: Path, *arguments: object) -> tuple[float, str]:
    """Python, with that checkout's code. Returns the seconds that it took, and what it printed."""
    start, settings = time.perf_counter(), os.environ | {"PYTHONPATH": str(checkout)}
    settings["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), settings["PATH"]])
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
    return time.perf_counter() - start, done.stdout.decode()


def prepare(checkout: Path, folder: Path, students: int) -> None:
    folder.mkdir()
    run(checkout, folder, "-m", "grader", "bundle", checkout / "solutions")
    run(checkout, folder, "-m", "grader", "init", "course")
    run(checkout, course := folder / "course", "-m", "grader", "release", LESSON)
    released = course / "release" / LESSON / f"{LESSON}.ipynb"
    write_class(installed(), installed().lesson(LESSON), released, course / "submitted", students)


def measure(checkout: Path, folder: Path) -> dict[str, float]:
    notebook = checkout / "solutions" / LESSON / f"{LESSON}.ipynb"
    shutil.rmtree(folder / "course" / "grading")  # so that nothing is remembered
    return {
        "check(...)": float(run(checkout, folder, "-c", CHECKS, checkout / "notebooks")[1]),
        "attnlab check": run(checkout, folder, "-m", "grader", "check", notebook)[0],
        "attnlab grade": run(checkout, folder / "course", "-m", "grader", "grade", LESSON)[0],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--students", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    archive = subprocess.check_output(["git", "archive", options.commit], cwd=content.ROOT)
    with (
        tempfile.TemporaryDirectory() as temporary,
        tarfile.open(fileobj=io.BytesIO(archive)) as tar,
    ):
        tar.extractall(earlier := Path(temporary, "earlier"), filter="data")
        sides = {earlier: Path(temporary, "then"), content.ROOT: Path(temporary, "now")}
        for checkout, folder in sides.items():
            prepare(checkout, folder, options.students)
        rounds = [[measure(*side) for side in sides.items()] for _ in range(options.rounds)]
    ratios = []
    for what in rounds[0][0]:
        then, now = (statistics.median(each[side][what] for each in rounds) for side in (0, 1))
        ratios.append(now / then)
        print(f"{what:14} {then:5.1f} s then, {now:5.1f} s now: {ratios[-1]:.2f} times")
    return 0 if max(ratios) <= NOISE else 1


if __name__ == "__main__":
    sys.exit(main())
