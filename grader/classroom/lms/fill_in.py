"""Put marks into a copy of the instructor's own grade sheet."""

import re
from collections.abc import Mapping

from grader.classroom.course.roster import Roster, simplified
from grader.classroom.lms.people import people
from grader.classroom.lms.sheet import Row, Sheet
from grader.classroom.results.class_results import ClassResults
from grader.errors import LabError

_NUMBER = r"\d+(?:[.,]\d+)?"
_CANVAS_SUFFIX = r"\s*\(\d+\)$"
_BLACKBOARD_SUFFIX = rf"\s*\[Total Pts: (?:up to )?({_NUMBER})[^\]]*\]\s*\|\d+$"
_WORDS_FOR_A_LESSON = "lesson|lab|hw|homework|assignment|week|notebook"


def fill_in(
    sheet: Sheet, lessons: Mapping[str, ClassResults], roster: Roster, header: str | None = None
) -> tuple[bytes, list[str]]:
    """The sheet with the marks in it, and notes. A student with no mark keeps what it has."""
    changes, notes = {}, []
    rows = [(row, roster.same_as(person)) for row, person in people(sheet)]
    columns = _columns(sheet, list(lessons), header)
    for name, results in lessons.items():
        if (column := columns.get(name)) is None:
            notes.append(f"{name}: the sheet has no column for it.")
            continue
        stated = _maximum(sheet, column, [row for row, _ in rows])
        scale = (_value(stated) or results.maximum) / results.maximum if results.maximum else 1
        uses_commas = "," in stated if re.search("[.,]", stated) else sheet.delimiter == ";"
        left = {student for student, result in results.by_student.items() if result.is_graded}
        count = len(left)
        for row, students in rows:
            result = results.by_student.get(min(students)) if len(students) == 1 else None
            if result and result.total is not None:
                mark = f"{round(result.total * scale, 2):g}"
                changes[row.line, column] = mark.replace(".", ",") if uses_commas else mark
                left -= students
        note = f'{name}: {count - len(left)} marks went into "{sheet.header[column]}"'
        note += f", scaled from {results.maximum:g} to its {stated} points" if scale != 1 else ""
        notes.append(f"{note}.")
        if left:
            notes.append(f"{name}: the sheet has no row for {', '.join(sorted(left))}.")
    return sheet.with_fields(changes), notes


def _columns(sheet: Sheet, lessons: list[str], header: str | None) -> dict[str, int]:
    headers = dict(enumerate(sheet.header.fields))
    if header or sheet.is_moodle:
        if len(lessons) > 1:
            raise LabError(f"One column takes one lesson. Name it, as in: export {lessons[-1]}")
        wanted = simplified(header or "")
        fitting = [i for i, text in headers.items() if wanted in (_title(text), simplified(text))]
        return {lessons[0]: _only(sheet, fitting if header else _moodles_grade(sheet), lessons[0])}
    fits = {name: [i for i, text in headers.items() if _is_for(name, text)] for name in lessons}
    assignments = [i for i, text in headers.items() if _title(text) != simplified(text)]
    if not any(fits.values()):
        is_the_only_choice = len(lessons) == len(assignments) == 1
        is_free = is_the_only_choice and not any(row[assignments[0]] for row, _ in people(sheet))
        return {lessons[0]: _only(sheet, assignments if is_free else [], lessons[0])}
    columns = {name: _only(sheet, found, name) for name, found in fits.items() if found}
    if len(set(columns.values())) < len(columns):
        raise LabError("Two lessons fit the same column. Export one at a time, with --column.")
    return columns


def _title(header: str) -> str:
    return simplified(re.sub(f"{_CANVAS_SUFFIX}|{_BLACKBOARD_SUFFIX}", "", header.strip()))


def _is_for(lesson: str, header: str) -> bool:
    """For 02_multi_head: that name, "Multi-head", "Lab 2" and the like."""
    title, (number, _, topic) = _title(header), simplified(lesson).partition(" ")
    if re.search(r"(score|points|grade)$", title):  # Canvas's own totals
        return False
    numbered = number.isdigit() and re.search(
        rf"\b({_WORDS_FOR_A_LESSON}) ?0*{int(number)}\b", title
    )
    return f" {simplified(lesson)} " in f" {title} " or bool(topic and title == topic or numbered)


def _moodles_grade(sheet: Sheet) -> list[int]:
    """In any language, it stands just before the maximum, which is the same in every row."""
    maximum = sheet.constant_column
    return sheet.columns("grade") or ([maximum - 1] if maximum else [])


def _only(sheet: Sheet, columns: list[int], lesson: str) -> int:
    if len(columns) != 1:
        headers = [sheet.header[c] for c in columns or range(len(sheet.header.fields))]
        raise LabError(
            f"{'Several columns' if columns else 'No column'} of {sheet.path} could be for "
            f"{lesson}. Choose one with --column: {'; '.join(headers)}"
        )
    return columns[0]


def _maximum(sheet: Sheet, column: int, rows: list[Row]) -> str:
    if found := re.search(_BLACKBOARD_SUFFIX, sheet.header[column]):
        return found[1]
    if sheet.is_moodle:
        return rows[0][column + 1] if rows and _value(rows[0][column + 1]) else ""
    maxima = (row for row in sheet.body[:5] if "points possible" in map(simplified, row.fields))
    return next((row[column] for row in maxima), "")


def _value(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2}[.,]000", text):
        raise LabError(f"The sheet's maximum, {text}, could be read in two ways. Remove its mark.")
    return float(text.replace(",", ".")) if re.fullmatch(_NUMBER, text) else 0.0
