"""When each student handed in, from a sheet, for the downloads whose names don't say."""

from contextlib import suppress
from datetime import datetime

from grader.classroom.course.clock import Clock
from grader.classroom.course.roster import Roster
from grader.classroom.lms.people import people
from grader.classroom.lms.sheet import Sheet
from grader.errors import LabError

_HEADERS = ("last modified submission", "submitted", "submitted at", "timestamp", "time")
_MOODLE_FORMS = ("%A, %d %B %Y, %I:%M %p", "%A, %B %d, %Y, %I:%M %p", "%A, %d %B %Y, %H:%M")


def read_times(sheet: Sheet, roster: Roster, clock: Clock) -> dict[str, datetime]:
    if (column := sheet.column(*_HEADERS)) is None:
        raise LabError(f'{sheet.path} needs a column "Submitted" or "Last modified (submission)".')
    times = {}
    for row, person in people(sheet):
        if row[column] not in ("", "-") and len(students := roster.same_as(person)) == 1:
            try:
                times[min(students)] = _time(row[column], clock)
            except LabError as error:
                raise LabError(f"{sheet.path}, line {row.line}: {error}") from None
    return times


def _time(text: str, clock: Clock) -> datetime:
    for form in _MOODLE_FORMS:
        with suppress(ValueError):
            return clock.to_utc(datetime.strptime(text, form))
    return clock.parse(text)
