"""nbgrader's ClearSolutions, for the two answer cells that must still run when blank."""

import re
from typing import Any

from nbformat import NotebookNode
from nbgrader.preprocessors import ClearSolutions

from grader.authoring.cells import grade_id
from grader.lessons.lesson import CHECKPOINT, QUIZ


class ClearAnswers(ClearSolutions):  # type: ignore[misc]
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        self._is_lesson = "attention_lab" in nb.metadata
        return super().preprocess(nb, resources)

    def preprocess_cell(
        self, cell: NotebookNode, resources: Any, cell_index: int
    ) -> tuple[NotebookNode, Any]:
        if self._is_lesson and grade_id(cell) == QUIZ:
            cell.source = re.sub(r"""(\d+\s*:\s*)["'][a-z]["']""", r'\1"?"', cell.source)
        elif not (self._is_lesson and grade_id(cell) == CHECKPOINT):  # its answer is a file
            return super().preprocess_cell(cell, resources, cell_index)
        return cell, resources
