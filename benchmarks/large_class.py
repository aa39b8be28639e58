"""CPU time and memory of `collect`, `export` and `report`, as a class grows. Linux only.

python benchmarks/large_class.py [--students 500 2000]
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from grader.classroom.course.attempt_record import work_digest
from grader.classroom.course.folder import Course, init_course
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.grade.assignment import Assignment
from grader.classroom.grade.result_store import ResultStore
from grader.classroom.grade.submission_grader import SubmissionGrader
from grader.lessons.library import installed
from made_up_class import MIX, write_class

LESSON = "02_multi_head"


def attnlab(root: Path, *arguments: str) -> tuple[float, float]:
    """The command's CPU seconds, start-up included, and its peak memory in MB."""
    command = [sys.executable, "-m", "grader", *arguments]
    process = subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"attnlab {' '.join(arguments)} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write_downloads(setup: Setup, size: int) -> None:
    """Blackboard's, with every third student late. In the second, everybody has resubmitted."""
    root, library = setup.course.root, setup.course.library
    lesson = library.lesson(LESSON)
    released = setup.folder("release", LESSON) / lesson.notebook_name
    write_class(library, lesson, released, root / "work", size)
    paths = sorted(root.glob("work/*/*/*.ipynb"))
    for download, hour in (("first.zip", 10), ("second.zip", 11)):
        with zipfile.ZipFile(root / download, "w", zipfile.ZIP_DEFLATED) as archive:
            for number, path in enumerate(paths):
                time = f"2027-03-0{1 if number % 3 else 3}-{hour}-00-00"
                name = f"Lab_{path.parents[1].name}_attempt_{time}_{path.name}"
                archive.writestr(name, path.read_bytes() + b"\n" * hour)
    rows = [f"{path.parents[1].name},Student {number}," for number, path in enumerate(paths)]
    (root / "sheet.csv").write_text("\n".join(["id,name,Lab 2", *rows]))
    shutil.rmtree(root / "work")


def store_results(setup: Setup) -> None:
    """Grading is measured elsewhere, so 20 are graded, and the others get copies of theirs."""
    students = setup.students(LESSON)
    with setup.lock(), setup.gradebook() as gradebook, setup.course.runner() as runner:
        assignment = Assignment.load(setup, gradebook, setup.course.library.lesson(LESSON))
        grader = SubmissionGrader(setup, assignment, runner)
        results = [grader.grade(student, force=True) for student in students[: len(MIX)]]
        store = ResultStore(setup, gradebook, LESSON)
        for number, student in enumerate(students):
            graded = results[number % len(results)]
            work = work_digest(setup.folder("submitted", LESSON, student))
            store.store(replace(graded, record=replace(graded.record, student=student, work=work)))


def measure(root: Path, size: int) -> dict[str, tuple[float, float]]:
    init_course(installed(), root)
    setup = Setup.load(Course.open(root).change(timezone="UTC", late_percent_per_day=10))
    attnlab(root, "release", LESSON, "--due", "2027-03-01")
    write_downloads(setup, size)
    attnlab(root, "roster", "sheet.csv")
    figures = {"collect": attnlab(root, "collect", LESSON, "first.zip")}
    store_results(setup)
    for command in ("export", "export --into sheet.csv --out-of 14", "export --feedback", "report"):
        figures[command] = attnlab(root, *command.split())
    with (root / "grades.csv").open() as sheet:
        if (count := sum(bool(row[LESSON]) for row in csv.DictReader(sheet))) != size:
            sys.exit(f"The sheet has marks for {count} of {size}.")
    figures["collect, when all resubmit"] = attnlab(root, "collect", LESSON, "second.zip")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, nargs="+", default=[500, 2000])
    for size in parser.parse_args().students:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(Path(folder, "course"), size)
        print(f"{size} students:", flush=True)
        for command, (seconds, megabytes) in figures.items():
            print(f"  {command}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
