"""Manual marks, overrides and comments that were given to another attempt.

Each stays, and is named until someone changes it or presses Resolve beside it in Formgrader.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from grader.classroom.course.attempt_record import AttemptRecord
from grader.classroom.course.grading_records import GradingRecord
from grader.classroom.marking.gradebook import Entry

# For each graded cell: its manual score, its extra credit, and comments by their cell.
EarlierMarks = dict[str, dict[str, Any]]


def given_so_far(entry: Entry, cells: Sequence[str], rewritten: Collection[str]) -> EarlierMarks:
    """What another attempt puts in doubt: every manual mark, and comments on changed answers."""
    given, comments = {}, entry.manual_comments()
    graded = [cell for cell in cells if cell in entry.grades]
    beside: dict[str, list[str]] = {cell: [] for cell in graded}
    for place, cell in enumerate(cells):
        if cell in comments and cell in rewritten and graded:
            # Only a graded cell has a Resolve button, so a comment goes with the next one.
            beside[next((c for c in cells[place:] if c in beside), graded[-1])].append(cell)
    for cell in graded:
        marks = _marks(entry, cell, beside[cell])
        if marks["score"] is not None or marks["extra"] or marks["comments"]:
            given[cell] = marks
    return given


def not_looked_at(
    entry: Entry, record: GradingRecord | None, attempts: AttemptRecord
) -> EarlierMarks:
    flagged = {cell: grade for cell, grade in entry.grades.items() if grade.needs_manual_grade}
    known = {}
    if not (record and record.work) and attempts.others():
        # An older record lists none, but grading a resubmission flagged the overrides.
        overridden = [c for c, g in flagged.items() if None not in (g.auto_score, g.manual_score)]
        known = {cell: _marks(entry, cell, ()) for cell in overridden}
    return known | {
        cell: marks
        for cell, marks in (record.earlier_marks if record else {}).items()
        if cell in flagged and marks == _marks(entry, cell, marks["comments"])
    }


def concerns(entry: Entry, record: GradingRecord | None, attempts: AttemptRecord) -> Iterator[str]:
    for cell, marks in sorted(not_looked_at(entry, record, attempts).items()):
        given, automatic = [], entry.grades[cell].auto_score
        if marks["score"] is not None:
            kind = "mark" if automatic is None else "override"
            given.append(f"the {kind} of {marks['score']:g}")
        given += [f"the extra credit of {marks['extra']:g}"] if marks["extra"] else []
        given += ["the comment"] if marks["comments"] else []
        is_overridden = None not in (automatic, marks["score"])
        yield (
            f"`{cell.removesuffix('_tests')}` keeps {' and '.join(given)} from an earlier attempt"
            + (f", though this one earns {automatic:g}" if is_overridden else "")
            + ". In Formgrader, change it or press Resolve."
        )


def _marks(entry: Entry, cell: str, commented: Collection[str]) -> dict[str, Any]:
    grade, comments = entry.grades[cell], entry.manual_comments()
    return {
        "score": grade.manual_score,
        "extra": grade.extra_credit or 0,
        "comments": {each: comments.get(each) for each in commented},
    }
