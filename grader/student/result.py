"""What `check` returns."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.diagnosis.display import as_html, as_text
from grader.diagnosis.verdict import Verdict
from grader.host import in_kernel, under_validate, validating
from grader.lessons.lesson import Lesson
from grader.reading.notebook import Cell, read_notebook
from grader.student.validate import report


@dataclass(frozen=True)
class CheckResult:
    """Displays as HTML. Its `repr` is the float that nbgrader's Validate reads."""

    verdict: Verdict
    points: float

    @property
    def passed(self) -> bool:
        return self.verdict.passed

    @property
    def diagnosis(self) -> str | None:
        return self.verdict.diagnosis

    def __bool__(self) -> bool:
        return self.passed

    def __float__(self) -> float:
        return self.points

    def __repr__(self) -> str:
        return repr(self.points)

    def __str__(self) -> str:
        return as_text(self.verdict)

    def _repr_html_(self) -> str:
        return as_html(self.verdict)


def present(verdict: Verdict, lesson: Lesson | None) -> CheckResult:
    """Make `check`'s result, and print it wherever its HTML would not be seen."""
    saved = _saved_cells(lesson) if lesson and validating() else ()
    result = CheckResult(verdict, _cell_points(verdict, saved) if verdict.passed else 0.0)
    if under_validate():
        report(verdict, lesson, saved)
    elif validating() and not verdict.passed:
        print(result, file=sys.stderr)  # which fails the cell
    elif not in_kernel():
        print(result)
    return result


def _saved_cells(lesson: Lesson) -> Sequence[Cell]:
    path = Path(lesson.notebook_name)
    return read_notebook(path).cells if path.is_file() else ()


def _cell_points(verdict: Verdict, saved: Sequence[Cell]) -> float:
    """An instructor may have changed the points, and Validate accepts only that exact number."""
    for cell in saved:
        if cell.grade_id == verdict.exercise.test_cell and cell.points is not None:
            return cell.points
    return float(verdict.exercise.points)
