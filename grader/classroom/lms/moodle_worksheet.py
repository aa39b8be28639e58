"""Where things stand in Moodle's grading worksheet, whatever language its headers are in.

The order is fixed (mod/assign/gradingtable.php): the participant, the name and the email unless
they are hidden, the status, perhaps a group and a marker, the grade, and its maximum or scale.
"""

import re
from collections import Counter
from dataclasses import dataclass

from grader.classroom.course.roster import is_email, simplified
from grader.classroom.lms.rows import Row

_PARTICIPANT = re.compile(r"(?:[^\d@]{3,}|[^\x00-\x7f]{2})(\d+)")
_MAXIMUM = re.compile(r"[1-9]\d*([.,]\d+)?")  # Excel saves 20.00 as 20
_TIME = re.compile(r"-|.*\d:\d\d.*")


@dataclass(frozen=True)
class Worksheet:
    name: int | None
    email: int | None
    grade: int | None
    maximum: int | None  # a number, or a scale with a word on each line
    time: int | None


def participant(row: Row) -> str:
    """The number in "Participant 123"."""
    found = _PARTICIPANT.fullmatch(row[0])
    return found[1] if found else ""


def as_worksheet(header: Row, body: list[Row]) -> Worksheet | None:
    names = {simplified(text): index for index, text in enumerate(header.fields)}
    rows = [row for row in body if participant(row)]
    is_english = names.get("identifier") == 0 and {"full name", "maximum grade"} & names.keys()
    if not is_english and (participant(header) or len(rows) * 2 <= len(body)):
        return None
    values = [[row[column] for row in rows] for column in range(len(header.fields))]
    email = next(
        (c for c, each in enumerate(values) if 1 < c < 7 and any(map(is_email, each))), None
    )
    if is_english:
        maximum = names.get("maximum grade", names.get("scale"))
        return Worksheet(names.get("full name"), email, names.get("grade"), maximum, None)
    # After the maximum come "Grade can be changed" and the times.
    maxima = [c for c in range(3, len(values) - 2) if _is_a_maximum(values[c])]
    later = range(maxima[-1] + 2, len(values)) if maxima else ()
    time = next((c for c in later if _are_times(values[c])), None)
    if time is None or not all(header.fields[:time]):
        return None
    has_names = email is not None or (maxima[-1] > 3 and len({*values[1]}) * 2 > len(rows))
    return Worksheet(1 if has_names else None, email, maxima[-1] - 1, maxima[-1], time)


def _are_times(values: list[str]) -> bool:
    return sum(bool(_TIME.fullmatch(value)) for value in values) * 2 > len(values)


def _is_a_maximum(values: list[str]) -> bool:
    ((value, count),) = Counter(values).most_common(1)
    return count * 2 > len(values) and bool(_MAXIMUM.fullmatch(value) or "\n" in value)
