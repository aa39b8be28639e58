"""What our autograde preprocessors share."""

import atexit
from functools import cache
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import NbGraderPreprocessor

from grader.classroom.course.folder import Course
from grader.lessons.lesson import Lesson
from grader.workers.runner import Runner


class AutogradeStep(NbGraderPreprocessor):  # type: ignore[misc]
    """Changes a lesson's notebook, and leaves an instructor's own notebooks to nbgrader."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        self.names = resources["nbgrader"]
        self.folders: CourseDirectory = self.parent.parent.coursedir  # exporter, then converter
        self.course = Course.open(Path(self.folders.root))
        lesson = self.course.library.lessons.get(self.names["assignment"])
        if lesson is not None and lesson.name == self.names["notebook"]:
            self.on_lesson(nb, lesson, resources)
        else:
            self.on_other(nb, resources)
        return nb, resources

    def on_lesson(self, nb: NotebookNode, lesson: Lesson, resources: Any) -> None:
        raise NotImplementedError

    def on_other(self, nb: NotebookNode, resources: Any) -> None:
        pass

    def notebook_in(self, step: str, student: str = ".") -> Path:
        """This notebook's path in one of nbgrader's folders."""
        folder = self.folders.format_path(step, student, self.names["assignment"])
        return Path(folder, f"{self.names['notebook']}.ipynb")


@cache
def shared_runner(course: Course) -> Runner:
    """One runner for all notebooks: nbgrader remakes its preprocessors, and torch loads slowly."""
    runner = course.runner()
    atexit.register(runner.close)
    return runner
