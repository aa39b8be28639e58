"""What a column takes: points out of some maximum, or the words of a scale."""

import math
import re
import unicodedata
from dataclasses import dataclass

from grader.classroom.course.roster import simplified
from grader.classroom.lms import mark_column
from grader.classroom.lms.csv_file import CsvFile
from grader.classroom.lms.rows import Row
from grader.classroom.lms.sheet import Sheet
from grader.classroom.marking.escaping import as_harmless_field
from grader.errors import LabError

_BLACKBOARD_POINTS = re.compile(r"(?i)Total Pts: (?:up to )?([\d.,]+)(?: Score)?")
_BRIGHTSPACE_POINTS = re.compile(r"(?i)Points Grade <Numeric MaxPoints:([\d.,]+)[ >]")
_WORDS_IN_A_HEADER = re.compile(
    r"Symbol( <.*>)?$|<(PassFail|SelectBox|Text)|\(Letter\)$| (Letter|Text|Complete/Incomplete)\]"
)


@dataclass(frozen=True)
class Points:
    ours: float  # the assignment's maximum
    theirs: float
    description: str
    decimal_mark: str | None  # None in a workbook, which takes numbers

    def mark(self, total: float) -> str | float:
        value = round(total * self.theirs / self.ours if self.ours else total, 2)
        return f"{value:.10g}".replace(".", self.decimal_mark) if self.decimal_mark else value


@dataclass(frozen=True)
class Words:
    ours: float
    lowest_percent: dict[str, float]

    @property
    def description(self) -> str:
        return ", ".join(f'"{word}" from {x:g}%' for word, x in self.lowest_percent.items())

    def mark(self, total: float) -> str | float:
        percent = round(100 * total / self.ours, 6) if self.ours else 100
        return max((x, word) for word, x in self.lowest_percent.items() if x <= percent)[1]


def number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", text) else None


def scale_of(
    sheet: Sheet,
    column: int,
    students: list[Row],
    ours: float,
    out_of: float | None,
    words: str | None,
) -> Points | Words:
    """From what the sheet states, or else from the user's --out-of or --scale."""
    where = f'"{sheet.header[column]}" in {sheet.path}'
    stated = _stated_maximum(sheet, column, students)
    theirs = None if re.fullmatch(r"[1-9]\d{0,2}[.,]000", stated or "") else number(stated or "")
    is_in_worksheet = bool(sheet.moodle and stated and re.search(r"\n|^\D+$", stated))
    allowed = [word.strip() for word in (stated or "").splitlines() if is_in_worksheet]
    is_a_total = sheet.is_canvas and not mark_column.CANVAS_SUFFIX.search(sheet.header[column])
    if is_a_total and stated and not theirs:
        raise LabError(f"{where} takes no marks: Canvas says {stated}.")
    if words:
        return Words(ours, _lowest_percents(words, allowed))
    if allowed or (_WORDS_IN_A_HEADER.search(sheet.header[column]) and not out_of):
        example = allowed or ["Fail", "Pass"]
        steps = ",".join(f"{word}={100 * n // len(example)}" for n, word in enumerate(example))
        raise LabError(
            f"{where} takes words, not points. Say from which percentage each is given, as in "
            f'--scale "{steps}".'
        )
    if out_of is not None and not 0 < out_of < math.inf:
        raise LabError("--out-of takes a number above 0.")
    if theirs and out_of and theirs != out_of:
        raise LabError(f"{where} is out of {stated}, not {out_of:g}. Leave --out-of out.")
    if stated is not None and not (theirs or out_of):
        raise LabError(
            f"The maximum of {where} "
            + (f"is given as {stated}, which can't be used" if stated else "is not in the sheet")
            + ". Look it up, and pass it as --out-of POINTS."
        )
    maximum = theirs or out_of or ours
    if maximum != ours:
        description = f"scaled from {ours:g} to its {stated if theirs else f'{maximum:g}'} points"
    else:
        description = f"out of {ours:g}" + ("" if theirs or out_of else " (it states no maximum)")
    return Points(ours, maximum, description, _decimal_mark(sheet, stated if theirs else ""))


def _stated_maximum(sheet: Sheet, column: int, students: list[Row]) -> str | None:
    """Empty if the column has one that can't be read. None if nothing suggests that it has one."""
    header = sheet.header[column]
    if sheet.moodle:
        is_the_grade = column == sheet.moodle.grade
        values = {row[sheet.moodle.maximum] for row in students if is_the_grade} - {""}
        return values.pop() if len(values) == 1 else ""
    if found := mark_column.BLACKBOARD_SUFFIX.search(header):
        points = _BLACKBOARD_POINTS.fullmatch(found[1] or "")
        return points[1] if points else ""
    if found := _BRIGHTSPACE_POINTS.search(header):
        return found[1]
    if sheet.points_possible:
        return sheet.points_possible[column]
    is_from_an_lms = sheet.is_canvas or sheet.is_brightspace
    return "" if is_from_an_lms or _hints_at_a_maximum(sheet, column, students) else None


def _hints_at_a_maximum(sheet: Sheet, column: int, students: list[Row]) -> bool:
    """The instructor's own sheet may have one anywhere: "Lab 1 /10", or a row or column of them."""
    header = unicodedata.normalize("NFKC", sheet.header[column])
    bare = re.sub(rf"(?i)({mark_column.WORDS_FOR_A_LESSON})[ _#-]*\d+|^\d+[ _]", "", header)
    lines = {row.line for row in students}
    others = [r for r in sheet.file.rows if r.line not in lines and number(r[column])]
    labels = [*sheet.header.fields, *(text for row in others for text in row.fields)]
    return bool(
        mark_column.BRIGHTSPACE_SUFFIX.search(header)
        or re.search(r"(?i)[%(\[<]|percent|\W\d", bare)
        or (others and others[0].line < min(lines))
        or any(re.match(r"max(imum)?\b|out of|points possible", simplified(x)) for x in labels)
    )


def _decimal_mark(sheet: Sheet, stated: str | None) -> str | None:
    if not isinstance(sheet.file, CsvFile):
        return None
    found = re.search("[.,]", stated or "")
    return found[0] if found else "," if sheet.file.delimiter == ";" else "."


def _lowest_percents(text: str, allowed: list[str]) -> dict[str, float]:
    steps = {}
    for step in text.split(","):
        word, _, percent = (part.strip() for part in step.rpartition("="))
        lowest = number(percent.removesuffix("%"))
        if not word or lowest is None or lowest > 100:
            raise LabError(f'--scale can\'t read "{step}". It looks like "Fail=0,Pass=50".')
        if as_harmless_field(word) != word and word.strip("+-"):
            raise LabError(
                f'A spreadsheet would run "{word}" as a formula, so it can\'t be a mark.'
            )
        if allowed and word not in allowed:
            raise LabError(f'"{word}" is not on the sheet\'s scale: {", ".join(allowed)}.')
        steps[word] = lowest
    if 0 not in steps.values() or len({*steps.values()}) <= text.count(","):
        raise LabError("--scale needs a word for 0, and each word and percentage only once.")
    return steps
