"""What each lesson costs: the import, `check`, Run All and grading. Use an idle Linux machine."""

import argparse
import contextlib
import io
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from grader import check, start_lesson
from grader.checking.catalogue import Mistake, load_catalogue
from grader.lessons.lesson import CHECKPOINT, CHECKPOINT_FILE, Lesson
from grader.lessons.library import installed
from grader.scoring.scorer import Scorer
from grader.student.workspace import copy_lessons
from grader.workers.runner import Runner

REPEATS = 5
IMPORTS = """
import time
start = time.perf_counter()
import torch
middle = time.perf_counter()
from grader import check, earlier, ready, start_lesson
print(middle - start, time.perf_counter() - middle)
"""
# Lesson 14 has two more processes running at once.
PEAK_KB = """
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
print(getrusage(RUSAGE_SELF).ru_maxrss + 2 * getrusage(RUSAGE_CHILDREN).ru_maxrss)
"""


def time_imports() -> tuple[float, float]:
    runs = [subprocess.check_output([sys.executable, "-c", IMPORTS]) for _ in range(REPEATS)]
    torch_s, grader_s = zip(*(map(float, run.split()) for run in runs), strict=True)
    return statistics.median(torch_s), statistics.median(grader_s)


def time_check(answer: object, passes: bool = True) -> float:
    """The median of warm calls, rendering included."""
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            result = check(answer)
        result._repr_html_()
        seconds.append(time.perf_counter() - start)
        assert result.passed == passes, result.diagnosis
    return statistics.median(seconds[1:])


def time_checks(lesson: Lesson) -> dict[str, float]:
    library = installed()
    start_lesson(lesson.name)
    answers = {name: library.reference(lesson, name).load() for name in lesson.code_names}
    if CHECKPOINT in lesson.exercises:
        answers[CHECKPOINT] = library.solutions / lesson.name / CHECKPOINT_FILE
    return {name: time_check(answer) for name, answer in answers.items()}


def time_failing_checks(lesson: Lesson) -> dict[str, float]:
    """Of each exercise's first known mistake, with its trace."""
    library, first = installed(), dict[str, Mistake]()
    for mistake in load_catalogue(library, lesson).mistakes:
        if isinstance(mistake, Mistake) and mistake.exercise in lesson.code_names:
            first.setdefault(mistake.exercise, mistake)
    return {n: time_check(m.program(library, lesson).load(), False) for n, m in first.items()}


def time_run_all(folder: Path, lesson: Lesson) -> tuple[float, float]:
    """Seconds from starting the kernel, on the student's own earlier answers, and the peak GB."""
    notebook = nbformat.read(folder / lesson.notebook_name, 4)
    notebook.cells.append(new_code_cell(PEAK_KB))
    start = time.perf_counter()
    client = NotebookClient(notebook, resources={"metadata": {"path": str(folder)}})
    client.execute(stderr=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    peak_kb = int(notebook.cells.pop().outputs[0].text)
    nbformat.write(notebook, folder / lesson.notebook_name)
    return seconds, peak_kb / 2**20


def time_grading(scorer: Scorer, lesson: Lesson) -> float:
    """The worked notebook, once the key is recorded. One process works at a time."""
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        assert scorer.score(installed().worked_notebook(lesson)).passed
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", default=list(installed().lessons))
    parser.add_argument("--keep", type=Path, help="a new folder for the notebooks that were run")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    torch_s, grader_s = time_imports()
    print(f"import torch {torch_s:.2f} s; grader adds {grader_s:.2f} s ({grader_s / torch_s:.0%})")
    library = installed()
    with tempfile.TemporaryDirectory() as temporary, Runner() as runner:
        work, scorer = (options.keep or Path(temporary)).resolve(), Scorer(library, runner.run, "-")
        copy_lessons(library, work)
        for lesson in library.lessons.values():
            shutil.copy(library.worked_notebook(lesson), work / lesson.name)
        for lesson in map(library.lesson, options.lessons):
            with contextlib.chdir(work / lesson.name):
                checks, failing = time_checks(lesson), time_failing_checks(lesson)
            slowest = max(checks, key=checks.__getitem__)
            run_all, peak_gb = time_run_all(work / lesson.name, lesson)
            print(
                f"{lesson.name:20} Run All {run_all:5.1f} s ({run_all / torch_s:.1f} imports)"
                f" {peak_gb:.1f} GB   grading {time_grading(scorer, lesson):.2f} s"
                f"   slowest check {checks[slowest]:.2f} s ({slowest})"
                f"   failing {max(failing.values()):.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
