"""What `check` returns."""

import sys
from dataclasses import dataclass
from pathlib import Path

from grader.diagnosis.display import as_html, as_text
from grader.diagnosis.verdict import Verdict
from grader.host import in_kernel, validating
from grader.lessons.lesson import Lesson
from grader.reading.notebook import read_notebook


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
    in_nbgrader = validating()
    points = _cell_points(verdict, lesson) if in_nbgrader and lesson else verdict.exercise.points
    result = CheckResult(verdict, float(points) if verdict.passed else 0.0)
    if in_nbgrader and not verdict.passed:
        print(result, file=sys.stderr)  # the only output that Validate quotes
    elif not in_kernel():
        print(result)
    return result


def _cell_points(verdict: Verdict, lesson: Lesson) -> float:
    """An instructor may have changed the points, and Validate accepts only that exact number."""
    path = Path(lesson.notebook_name)
    for cell in read_notebook(path).cells if path.is_file() else ():
        if cell.grade_id == verdict.exercise.test_cell and cell.points is not None:
            return cell.points
    return verdict.exercise.points
