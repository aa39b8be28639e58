"""Whether a notebook's written answer is there. Only a person can say whether it is right."""

from collections.abc import Sequence
from enum import StrEnum

from grader.reading.notebook import Cell

PLACEHOLDER = "YOUR ANSWER HERE"


class WrittenAnswer(StrEnum):
    WRITTEN = "written"
    BLANK = "blank"
    NOT_FOUND = "not found"  # the notebook has lost its metadata, or the question was taken out


def written_answer(cells: Sequence[Cell]) -> WrittenAnswer:
    if blank_cells(cells):
        return WrittenAnswer.BLANK
    return WrittenAnswer.WRITTEN if any(map(_is_for_answer, cells)) else WrittenAnswer.NOT_FOUND


def blank_cells(cells: Sequence[Cell]) -> list[Cell]:
    """The unanswered ones. As in grading, a copy of the cell counts, or a new one just below."""
    answered = {
        cell.grade_id
        for cell, below in zip(cells, [*cells[1:], Cell("")], strict=False)
        if _is_for_answer(cell) and (_has_content(cell) or _is_added_text(below))
    }
    return [cell for cell in cells if _is_for_answer(cell) and cell.grade_id not in answered]


def _is_for_answer(cell: Cell) -> bool:
    has_points = cell.grade_id is not None and cell.points is not None
    return cell.kind != "code" and (has_points or cell.source.strip() == PLACEHOLDER)


def _has_content(cell: Cell) -> bool:
    return any(map(str.isalnum, cell.source.replace(PLACEHOLDER, "")))


def _is_added_text(cell: Cell) -> bool:
    is_the_lessons = cell.grade_id or cell.source.startswith("## ")  # its next section
    return cell.kind != "code" and not is_the_lessons and _has_content(cell)
