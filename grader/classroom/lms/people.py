"""Who each row of a sheet is about."""

import re

from grader.classroom.course.roster import Person, simplified
from grader.classroom.lms.sheet import EMAILS, FIRST_NAMES, IDS, LAST_NAMES, NAMES, Row, Sheet
from grader.errors import LabError

_CANVAS_EXTRAS = {"points possible", "student test"}
_SHORTENED_BY_EXCEL = re.compile(r"\d[.,]\d+E\+\d+")


def people(sheet: Sheet) -> list[tuple[Row, Person]]:
    read = _Columns(sheet).person
    rows = [row for row in sheet.body if row.fields != sheet.header.fields]
    rows = [row for row in rows if not _CANVAS_EXTRAS & {*map(simplified, row.fields[:8])}]
    found = [(row, read(row)) for row in rows]
    return [(row, person) for row, person in found if person]


class _Columns:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._is_moodle = sheet, sheet.is_moodle
        is_canvas = len(sheet.columns("student", "id")) == 2 or sheet.columns("sis login id")
        # Moodle's first column holds for one assignment only.
        self._ids = [column for column in sheet.columns(*IDS) if column or not self._is_moodle]
        self._email, self._number = sheet.column(*EMAILS), sheet.column("id number")
        self._canvas_id = sheet.column("id") if is_canvas else None
        self._first, self._last = sheet.column(*FIRST_NAMES), sheet.column(*LAST_NAMES)
        self._name = 1 if self._is_moodle else sheet.column(*NAMES)

    def person(self, row: Row) -> Person | None:
        first, last = row[self._first], row[self._last]
        first, last = (first, last) if first or last else _split(row[self._name])
        email = self._sheet.email(row) if self._is_moodle else row[self._email]
        number = self._sheet.participant(row) if self._is_moodle else ""
        ids = list(filter(None, [*(row[c] for c in self._ids), email, row[self._number]]))
        ids = ids or ([row[self._name] or row[0]] if self._is_moodle else [])
        where = f"{self._sheet.path}, line {row.line}"
        if not ids and (first or last):
            raise LabError(f"{where}: {f'{first} {last}'.strip()} has no id.")
        if not ids:
            return None
        if _SHORTENED_BY_EXCEL.fullmatch(ids[0]):
            raise LabError(
                f"{where}: Excel has shortened an id to {ids[0]}. Download the sheet again, or "
                "format that column as text."
            )
        numbers = (number,) if number else ()
        return Person(ids[0], first, last, email, row[self._canvas_id], tuple(ids[1:]), numbers)


def _split(name: str) -> tuple[str, str]:
    if "," in name:
        last, _, first = name.partition(",")
    else:
        first, _, last = " ".join(name.split()).rpartition(" ")
    return first.strip(), last.strip()
