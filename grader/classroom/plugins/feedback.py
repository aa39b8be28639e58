"""Let `nbgrader generate_feedback` write our page for a lesson."""

from typing import Any

from nbconvert.exporters import HTMLExporter
from nbformat import NotebookNode

from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.marking.feedback import feedback_page
from grader.classroom.marking.standing import Standings
from grader.errors import LabError


class FeedbackExporter(HTMLExporter):
    """For `nbgrader generate_feedback`. Other notebooks than lessons get nbgrader's page."""

    def from_notebook_node(  # type: ignore[override]
        self, nb: NotebookNode, resources: Any = None, **kw: Any
    ) -> tuple[str, dict[str, Any]]:
        names, setup = resources["nbgrader"], Setup.from_nbgrader(self.parent)
        lesson = setup.course.library.lessons.get(names["assignment"])
        if lesson is None or lesson.name != names["notebook"]:
            return super().from_notebook_node(nb, resources, **kw)
        with setup.gradebook() as gradebook:
            marks = Standings(setup, gradebook, lesson.name).of(names["student"])
        if not marks.is_graded:
            raise LabError(f"The gradebook has no marks for {names['student']}. Grade again.")
        return feedback_page(nb, lesson, marks), {**resources, "output_extension": ".html"}
