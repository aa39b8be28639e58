"""What nbgrader's metadata says about a cell."""

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution


def grade_id(cell: NotebookNode) -> str | None:
    return cell.metadata.get("nbgrader", {}).get("grade_id")


def is_test(cell: NotebookNode) -> bool:
    return cell.get("cell_type") == "code" and is_grade(cell) and not is_solution(cell)
