"""Whose a downloaded file is, going by its name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath

from grader.classroom.course.roster import Roster
from grader.errors import LabError

_MOODLE = re.compile(r"((.+?)_(\d+)_assignsubmission_([a-z]+))(?:_(.*))?", re.DOTALL)
_BLACKBOARD = re.compile(r"(.+?)_attempt_(\d{4}(?:-\d\d){5})(?:_(.+)|\.txt)", re.DOTALL)
_CANVAS_IDS = re.compile(r"(?=_(\d+)_(\d+)_(.+))", re.DOTALL)
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Origin:
    student: str
    inside: tuple[str, ...]  # its place in the student's folder; empty for Blackboard's receipt
    lms: str = ""
    local_time: datetime | None = None
    is_late: bool = False  # says Canvas, which gives no time
    assignment: str = ""  # as Blackboard calls it
    feedback_name: str = ""  # under which the LMS takes a file back


def origin_of(parts: Sequence[str], roster: Roster, lesson: str) -> Origin:
    """Whose the file at `parts` is. Raises LabError with the reason if that can't be told."""
    for index, part in enumerate(parts):
        below = tuple(parts[index + 1 :])
        if found := _MOODLE.fullmatch(part):
            return _from_moodle(found, below, roster)
        if found := _BLACKBOARD.fullmatch(part):
            return _from_blackboard(found, below, roster)
    for index, part in enumerate(parts[:-1]):
        if len(students := roster.with_id(part) or roster.with_name(part)) == 1:
            below = tuple(parts[index + 1 :])
            return Origin(min(students), below[1:] if below[0] == lesson and below[1:] else below)
    return _from_canvas(parts[-1], roster) or _by_a_mention(parts, roster, lesson)


def _from_moodle(found: re.Match[str], below: tuple[str, ...], roster: Roster) -> Origin:
    prefix, name, number, kind, file = found.groups()
    named, numbered = roster.with_name(name), roster.with_participant(number)
    advice = "Give this assignment's grading worksheet to `attnlab roster`, and collect again."
    student = _only(named & numbered or named or numbered, name, advice)
    inside = (*filter(None, [file]), *below) or (kind,)
    feedback = f"{prefix.removesuffix(kind)}file_/feedback.html"
    return Origin(student, inside, "Moodle", feedback_name=feedback)


def _from_blackboard(found: re.Match[str], below: tuple[str, ...], roster: Roster) -> Origin:
    # Both the assignment's name and the username may hold underscores.
    words = found[1].split("_")
    starts = (n for n in range(1, len(words)) if roster.with_id("_".join(words[n:])))
    start = next(starts, len(words) - 1)
    student = _only(roster.with_id(username := "_".join(words[start:])), username)
    try:
        time = datetime.strptime(found[2], "%Y-%m-%d-%H-%M-%S")
    except ValueError:
        raise LabError(f"{found[2]} is no time") from None
    inside = (*filter(None, [found[3]]), *below)
    return Origin(student, inside, "Blackboard", time, assignment="_".join(words[:start]))


def _from_canvas(name: str, roster: Roster) -> Origin | None:
    places = list(_CANVAS_IDS.finditer(name))
    for found in places:
        if len(students := roster.with_canvas_id(found[1])) == 1:
            before = name[: found.start()]
            feedback = f"{before}_{found[1]}_{found[2]}_feedback.html"
            is_late = before.upper().endswith("_LATE")
            return Origin(min(students), (found[3],), "Canvas", None, is_late, "", feedback)
    # A namesake on the roster must not get the work of someone who is not on it.
    if places and any(person.canvas_id for person in roster.people.values()):
        raise LabError(f"nobody on the roster has the Canvas id {places[0][1]}")
    return None


def _by_a_mention(parts: Sequence[str], roster: Roster, lesson: str) -> Origin:
    for index in reversed(range(len(parts))):
        text = PurePosixPath(parts[index]).stem if index == len(parts) - 1 else parts[index]
        text = re.sub(rf"(?i){re.escape(lesson)}|\(\d+\)", " ", text)
        if students := set(_mentioned(text, roster)):
            return Origin(_only(students, text.strip()), tuple(parts[index + 1 :] or parts[-1:]))
    raise LabError("its name mentions nobody on the roster")


def _mentioned(text: str, roster: Roster) -> Iterator[str]:
    """The longest runs of words that are a student's id or name."""
    words, start = list(_WORD.finditer(text))[:30], 0
    if students := roster.with_id(text.strip()):
        yield from students
        return
    while start < len(words):
        for end in range(len(words), start, -1):
            run = text[words[start].start() : words[end - 1].end()]
            if students := roster.with_id(run) or roster.with_name(run):
                yield from students
                break
        start = end


def _only(students: set[str], name: str, advice: str = "") -> str:
    if not students:
        raise LabError(f"{name} is not on the roster")
    if len(students) > 1:
        raise LabError(f"it could be from {' or '.join(sorted(students))}. {advice}".rstrip(". "))
    return min(students)
