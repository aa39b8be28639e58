"""In nbgrader's own loop, rebuild each submission from the released notebook."""

from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.preprocessors import ClearOutput

from grader.classroom.grade.rebuild import rebuild
from grader.classroom.plugins.step import AutogradeStep
from grader.lessons.lesson import Lesson
from grader.reading.notebook import read_notebook


class RebuildSubmission(AutogradeStep):
    def on_lesson(self, nb: NotebookNode, lesson: Lesson, resources: Any) -> None:
        self.on_other(nb, resources)

    def on_other(self, nb: NotebookNode, resources: Any) -> None:
        released = self.notebook_in(self.folders.release_directory)
        submitted = self.notebook_in(self.folders.submitted_directory, self.names["student"])
        if released.is_file():
            nb.update(rebuild(nbformat.read(released, 4), read_notebook(submitted).cells))
        else:
            ClearOutput(parent=self.parent).preprocess(nb, resources)
