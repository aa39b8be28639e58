"""Submissions a second: `attnlab grade` against stock nbgrader, on the same class. Linux only.

python benchmarks/grading.py [--students 200] [--stock 20] [--scale 2000]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from nbgrader.api import Gradebook

from grader.classroom.course.folder import init_course
from grader.lessons.library import installed
from made_up_class import write_class

LESSON = "02_multi_head"
AUTOGRADED_POINTS = 12


@dataclass(frozen=True)
class Run:
    size: int
    seconds: float
    peak_mb: float  # of the command's own process
    full_marks: set[str]
    finish_times: list[float]

    @property
    def rate(self) -> float:
        return self.size / self.seconds


def make_course(root: Path, size: int, stock: bool = False) -> None:
    library = installed()
    init_course(library, root)
    command = ["nbgrader", "generate_assignment", LESSON]
    subprocess.run(command, cwd=root, check=True, capture_output=True)
    if stock:
        config = root / "nbgrader_config.py"
        config.write_text(f"get_config().CourseDirectory.course_id = {root.name!r}\n")
    lesson = library.lesson(LESSON)
    write_class(
        library, lesson, root / "release" / LESSON / lesson.notebook_name, root / "submitted", size
    )


def timed(size: int, cores: set[int], stock: bool = False) -> Run:
    """In a new course, so nothing is cached. The clock includes the command's start-up."""
    command = ["nbgrader", "autograde", LESSON] if stock else ["attnlab", "grade", LESSON]
    with tempfile.TemporaryDirectory() as folder:
        make_course(root := Path(folder, "course"), size, stock)
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(
            command,
            cwd=root,
            env=os.environ | {"OMP_NUM_THREADS": str(len(cores))},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        ) as process:
            while process.poll() is None:
                found = re.search(
                    r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
                )
                peak = int(found[1]) if found else peak
                time.sleep(0.1)
        seconds = time.perf_counter() - start
        with Gradebook(f"sqlite:///{root}/gradebook.db", root.name) as gradebook:
            scores = {s.student_id: s.score for s in gradebook.assignment_submissions(LESSON)}
        if process.returncode or len(scores) != size:
            sys.exit(f"{command[0]} graded {len(scores)} of {size}.")
        finished = sorted(path.stat().st_mtime for path in root.glob("autograded/*/*/*.ipynb"))
    full = {student for student, score in scores.items() if score == AUTOGRADED_POINTS}
    return Run(size, seconds, peak / 1024, full, finished)


def compare(students: int, sample: int, cores: set[int]) -> None:
    stock, ours = timed(sample, cores, stock=True), timed(students, cores)
    shared = {student for student in ours.full_marks if int(student[1:]) < sample}
    if shared != stock.full_marks or not 0 < len(shared) < sample:
        sys.exit(f"They disagree on who gets full marks: {sorted(shared ^ stock.full_marks)}")
    print(f"On {len(cores)} of the cores:")
    for name, run in (("stock nbgrader", stock), ("attnlab grade", ours)):
        print(f"  {name}: {run.size} in {run.seconds:.1f} s, {run.rate:.3f} a second")
    print(
        f"  ratio {ours.rate / stock.rate:.1f}; the same {len(shared)} of {sample} get full marks"
    )


def scale(size: int, cores: set[int]) -> None:
    run = timed(size, cores)
    marks = [*run.finish_times[:: size // 4][:4], run.finish_times[-1]]
    quarters = [f"{1000 * (b - a) / (size // 4):.0f}" for a, b in pairwise(marks)]
    print(f"{size} students in {run.seconds:.0f} s; ms each, by quarter: {', '.join(quarters)}")
    print(f"  the coordinator's peak memory: {run.peak_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=200)
    parser.add_argument("--stock", type=int, default=20, help="how many of them stock is timed on")
    parser.add_argument("--scale", type=int, default=2000, help="0 leaves the large class out")
    options = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    cores = sorted(os.sched_getaffinity(0))[:2]
    for count in range(len(cores), 0, -1):
        compare(options.students, options.stock, set(cores[:count]))
    if options.scale:
        scale(options.scale, set(cores))


if __name__ == "__main__":
    main()
