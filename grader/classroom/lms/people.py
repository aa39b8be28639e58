"""Who each row of a sheet is about."""

import re

from grader.classroom.course.roster import Person, simplified
from grader.classroom.lms.sheet import EMAILS, FIRST_NAMES, IDS, LAST_NAMES, NAMES, Row, Sheet
from grader.errors import LabError

_CANVAS_EXTRAS = {"points possible", "student test"}
_SHORTENED_BY_EXCEL = re.compile(r"\d[.,]\d+E\+\d+")


def people(sheet: Sheet) -> list[tuple[Row, Person]]:
    is_moodle = sheet.is_moodle
    is_canvas = len(sheet.columns("student", "id")) == 2 or sheet.columns("sis login id")
    # Moodle's first column holds for one assignment only.
    id_columns = [column for column in sheet.columns(*IDS) if column or not is_moodle]
    email_column, number_column = sheet.column(*EMAILS), sheet.column("id number")
    canvas_column = sheet.column("id") if is_canvas else None
    first_column, last_column = sheet.column(*FIRST_NAMES), sheet.column(*LAST_NAMES)
    name_column = 1 if is_moodle else sheet.column(*NAMES)
    found = []
    for row in sheet.body:
        if row.fields == sheet.header.fields or _CANVAS_EXTRAS & {*map(simplified, row.fields[:8])}:
            continue
        first, last = row[first_column], row[last_column]
        first, last = (first, last) if first or last else _split(row[name_column])
        email = sheet.email(row) if is_moodle else row[email_column]
        number = sheet.participant(row) if is_moodle else ""
        ids = list(filter(None, [*(row[c] for c in id_columns), email, row[number_column]]))
        ids = ids or ([row[name_column] or row[0]] if is_moodle else [])
        where = f"{sheet.path}, line {row.line}"
        if not ids and (first or last):
            raise LabError(f"{where}: {f'{first} {last}'.strip()} has no id.")
        if not ids:
            continue
        if _SHORTENED_BY_EXCEL.fullmatch(ids[0]):
            raise LabError(
                f"{where}: Excel has shortened an id to {ids[0]}. Download the sheet again, or "
                "format that column as text."
            )
        numbers = (number,) if number else ()
        person = Person(ids[0], first, last, email, row[canvas_column], tuple(ids[1:]), numbers)
        found.append((row, person))
    return found


def _split(name: str) -> tuple[str, str]:
    if "," in name:
        last, _, first = name.partition(",")
    else:
        first, _, last = " ".join(name.split()).rpartition(" ")
    return first.strip(), last.strip()
