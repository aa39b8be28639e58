"""Marks as a CSV file, and feedback as a zip."""

import csv
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook

from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.roster import Roster
from grader.classroom.course.side_files import LmsDetails
from grader.classroom.grade.result_store import ResultStore
from grader.classroom.marking.escaping import as_harmless_field
from grader.classroom.results.class_results import ClassResults, StudentResult


def as_csv(lessons: Mapping[str, ClassResults], roster: Roster, by_exercise: bool) -> bytes:
    """A row for each student. What has not been graded or marked is empty."""
    header = ["student_id", "last_name", "first_name", "email"]
    for name, results in lessons.items():
        parts = [part.removesuffix("_tests") for part in results.maxima] + ["late_penalty"]
        header += [*(f"{name}/{part}" for part in parts if by_exercise), name]
    sheet = csv.writer(text := io.StringIO())
    sheet.writerow(map(as_harmless_field, header))
    for student, person in sorted(roster.people.items()):
        row = [
            as_harmless_field(x)
            for x in (student, person.last_name, person.first_name, person.email)
        ]
        for results in lessons.values():
            result = results.by_student.get(student, StudentResult())
            penalty = result.penalty if result.is_graded else None
            details = [*map(result.points.get, results.maxima), penalty] if by_exercise else []
            row += [
                "" if mark is None else f"{round(mark, 2):g}" for mark in [*details, result.total]
            ]
        sheet.writerow(row)
    # Excel needs the mark to read anything but ASCII, and some programs stumble over it.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def feedback_zip(setup: Setup, gradebook: Gradebook, name: str, results: ClassResults) -> bytes:
    """Every feedback page, with today's marks, under the name that the LMS takes back."""
    lesson = setup.course.library.lessons.get(name)
    store = ResultStore(setup, gradebook, lesson) if lesson else None
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for student in (s for s, result in results.by_student.items() if result.is_graded):
            notebook = setup.folder("autograded", name, student) / f"{name}.ipynb"
            if store and notebook.is_file():
                store.write_feedback(student, nbformat.read(notebook, 4))
            origin = LmsDetails.read(setup.folder("submitted", name, student))
            pages = sorted(setup.folder("feedback", name, student).glob("*.html"))
            for page in pages:
                place = Path(origin.feedback_name or f"{student}.html")
                if len(pages) > 1:
                    place = place.with_stem(f"{place.stem}_{page.stem}")
                archive.write(page, place)
    return content.getvalue()
