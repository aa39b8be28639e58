"""When each student handed in, from a sheet, for the downloads whose names don't say."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from grader.classroom.course.clock import Clock
from grader.classroom.course.roster import Roster
from grader.classroom.lms.people import people
from grader.classroom.lms.sheet import Sheet
from grader.classroom.lms.written_times import written_time
from grader.errors import LabError
from grader.workers.job_output import plain

_HEADERS = ("last modified submission", "submitted", "submitted at", "timestamp", "time")


def read_times(
    sheet: Sheet,
    roster: Roster,
    clock: Clock,
    header: str | None = None,
    tell: Callable[[str], None] = print,
) -> dict[str, datetime]:
    """By student, in UTC. `tell` gets a line for each row that is left out."""
    column = sheet.named(header) if header else sheet.column(*_HEADERS)
    column = sheet.moodle.time if column is None and sheet.moodle else column
    if column is None:
        raise LabError(
            f'{sheet.path} needs a column "Submitted" or "Last modified (submission)". If yours is '
            "called something else, pass --time-column HEADER."
        )
    listed, rows, times = people(sheet), defaultdict(list), defaultdict(set)
    for row, person, student in listed.on(roster):
        if row[column] in ("", "-"):
            continue
        try:
            if student is None:
                raise LabError(f"{person.id} is not on the roster")
            written = written_time(row[column])
            times[student].add(clock.to_utc(written) if written else clock.parse(row[column]))
            rows[student].append(row)
        except LabError as error:
            listed.leave_out(row, str(error).rstrip("."))
    for student in (each for each in rows if len(times[each]) > 1):
        for row in rows[student]:
            listed.leave_out(row, f"the sheet gives {student} more than one time")
    known = {student: min(found) for student, found in times.items() if len(found) == 1}
    notes = [plain(note) for note in listed.left_out]
    if notes and not known:
        raise LabError("\n".join([f"No time in {sheet.path} can be used.", *notes[:20]]))
    for note in notes:
        tell(note)
    return known
