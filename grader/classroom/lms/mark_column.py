"""Which column of a grade sheet is an assignment's."""

import re
from collections.abc import Mapping

from grader.classroom.course.roster import simplified
from grader.classroom.lms.sheet import Sheet
from grader.errors import LabError

WORDS_FOR_A_LESSON = "lesson|lab|hw|homework|assignment|week|notebook"

# What each LMS puts after an assignment's title.
CANVAS_SUFFIX = re.compile(r"\s*\(\d+\)$")
BLACKBOARD_SUFFIX = re.compile(r"\s*(?:\[([^\[\]]*)\])?\s*\|\d+$")
BRIGHTSPACE_SUFFIX = re.compile(
    r"(?i) (?:Points Grade|Weighted Grade|Text Grade|(?:Scheme|Grade) Symbol)(?: <([^<>]*)>)?$"
)
MOODLE_SUFFIX = re.compile(r" \((?:Real|Percentage|Letter)\)$")
_SUFFIXES = (CANVAS_SUFFIX, BLACKBOARD_SUFFIX, BRIGHTSPACE_SUFFIX, MOODLE_SUFFIX)


def mark_columns(sheet: Sheet, titles: Mapping[str, str], header: str | None) -> dict[str, int]:
    """The column of each assignment that has one. `titles` holds each one's title, by its name."""
    headers, first = dict(enumerate(sheet.header.fields)), next(iter(titles))
    if header or sheet.moodle:
        if len(titles) > 1:
            raise LabError(f"One column takes one lesson. Name it, as in: export {[*titles][-1]}")
        if header:
            wanted = simplified(header)
            fitting = sheet.columns(wanted) or [
                i for i in headers if title(headers[i]) == title(header)
            ]
        else:
            fitting = [i for i in headers if sheet.moodle and i == sheet.moodle.grade]
        return {first: _only(sheet, fitting, first)}
    fits = {
        name: [i for i, text in headers.items() if is_for(name, titles[name], title(text))]
        for name in titles
    }
    if not any(fits.values()):
        _only(sheet, [], first)
    columns = {name: _only(sheet, found, name) for name, found in fits.items() if found}
    if len(set(columns.values())) < len(columns):
        raise LabError("Two lessons fit the same column. Export one at a time, with --column.")
    return columns


def title(header: str) -> str:
    """A column's header, simplified, and without what the LMS added."""
    found = next(filter(None, (suffix.search(header.strip()) for suffix in _SUFFIXES)), None)
    text = header.strip()[: found.start()] if found else header
    return simplified(text.removeprefix("Assignment: "))  # as Moodle's gradebook has it


def is_for(name: str, lesson_title: str, text: str) -> bool:
    """For 02_multi_head: that name, "multi head", "lab 2" or "lab 2 multi head", and no more.

    A word more can make it another assignment, as in "week 2 reading quiz".
    """
    name = simplified(name)
    number, _, topic = name.partition(" ")
    if text == name or not number.isdecimal():
        return text == name
    numbered = rf"\b({WORDS_FOR_A_LESSON}) ?0*{int(number)}\b|\b{re.escape(name)}\b"
    rest, count = re.subn(rf"{numbered}|^0*{int(number)} (?=\D)", " ", text)
    subject = simplified(lesson_title.partition(":")[2] or lesson_title)
    own_words = {*topic.split(), *subject.split(), "notebook", "lab"}
    is_its_title = bool(text) and text in (topic, subject)
    return is_its_title or (count > 0 and {*rest.split()} <= own_words)


def _only(sheet: Sheet, columns: list[int], lesson: str) -> int:
    if len(columns) != 1:
        headers = [sheet.header[c] for c in columns or range(len(sheet.header.fields))]
        raise LabError(
            f"{'Several columns' if columns else 'No column'} of {sheet.path} "
            f"{'could be' if columns else 'is clearly'} for {lesson}. Choose one with --column: "
            + "; ".join(filter(None, headers))
        )
    return columns[0]
