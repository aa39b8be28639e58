"""Marks as a CSV file or a workbook, and feedback as a zip."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from nbgrader.api import Gradebook

from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.roster import Roster
from grader.classroom.course.side_files import LmsDetails
from grader.classroom.grade.result_store import ResultStore
from grader.classroom.marking.escaping import as_harmless_field
from grader.classroom.results.canvas_feedback import for_canvas, is_for_canvas
from grader.classroom.results.class_results import ClassResults, StudentResult


def as_csv(lessons: Mapping[str, ClassResults], roster: Roster, by_exercise: bool) -> bytes:
    sheet = csv.writer(text := io.StringIO())
    for row in _table(lessons, roster, by_exercise):
        sheet.writerow(f"{x:g}" if isinstance(x, float) else as_harmless_field(x) for x in row)
    # Excel needs the mark to read anything but ASCII, and some programs stumble over it.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def as_workbook(lessons: Mapping[str, ClassResults], roster: Roster, by_exercise: bool) -> bytes:
    from openpyxl import Workbook  # it loads slowly
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    tab = (book := Workbook()).worksheets[0]
    tab.title, tab.freeze_panes = "Marks", "B2"
    for line, row in enumerate(_table(lessons, roster, by_exercise), 1):
        for column, value in enumerate(row, 1):
            if isinstance(value, str) and value:
                # Text that starts with "=" would otherwise be stored as a formula.
                tab.cell(line, column, ILLEGAL_CHARACTERS_RE.sub(" ", value)).data_type = "s"
            elif isinstance(value, float):
                tab.cell(line, column, value)
    book.save(content := io.BytesIO())
    return content.getvalue()


def _table(
    lessons: Mapping[str, ClassResults], roster: Roster, by_exercise: bool
) -> Iterator[list[str | float]]:
    """A header, and a row for each student. What has not been graded or marked is empty."""
    row: list[str | float] = ["student_id", "last_name", "first_name", "email"]
    for name, results in lessons.items():
        parts = [part.removesuffix("_tests") for part in results.maxima] + ["late_penalty"]
        row += [*(f"{name}/{part}" for part in parts if by_exercise), name]
    yield row
    for student, person in sorted(roster.people.items()):
        row = [student, person.last_name, person.first_name, person.email]
        for results in lessons.values():
            result = results.by_student.get(student, StudentResult())
            penalty = result.penalty if result.is_graded else None
            details = [*map(result.points.get, results.maxima), penalty] if by_exercise else []
            row += ["" if x is None else round(float(x), 2) for x in [*details, result.total]]
        yield row


def feedback_zip(
    setup: Setup,
    gradebook: Gradebook,
    name: str,
    results: ClassResults,
    tell: Callable[[str], None] = print,
) -> bytes:
    """Every feedback page, with today's marks, under the name that the LMS takes back."""
    store = ResultStore(setup, gradebook, name)
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for student in (s for s, result in results.by_student.items() if result.is_graded):
            store.rewrite_feedback(results.by_student[student])
            origin = LmsDetails.read(setup.folder("submitted", name, student))
            pages = sorted(setup.folder("feedback", name, student).glob("*.html"))
            place_for_all = origin.feedback_name or f"{student}.html"
            if pages and is_for_canvas(origin.feedback_name):
                submitted = setup.folder("submitted", name, student)
                if file := for_canvas(origin.feedback_name, submitted, pages):
                    archive.writestr(*file)
                    continue
                place_for_all = f"{student}.html"
                tell(
                    f"{name}: {student}: Canvas would give the feedback the name of an upload that "
                    f"can't hold it. Attach {place_for_all}, from the zip, in SpeedGrader."
                )
            for page in pages:
                place = Path(place_for_all)
                if len(pages) > 1:
                    place = place.with_stem(f"{place.stem}_{page.stem}")
                archive.write(page, place)
    return content.getvalue()
