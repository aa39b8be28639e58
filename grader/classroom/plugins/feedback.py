"""Let `nbgrader generate_feedback`, and Formgrader's button, write our page."""

from typing import Any

from nbconvert.exporters import HTMLExporter
from nbformat import NotebookNode

from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.marking.feedback import FeedbackPages
from grader.classroom.marking.standing import Standings
from grader.errors import LabError


class FeedbackExporter(HTMLExporter):
    def from_notebook_node(  # type: ignore[override]
        self, nb: NotebookNode, resources: Any = None, **kw: Any
    ) -> tuple[str, dict[str, Any]]:
        names, setup = resources["nbgrader"], Setup.from_nbgrader(self.parent)
        with setup.gradebook() as gradebook:
            standings = Standings(setup, gradebook, names["assignment"])
            if not (standing := standings.of(names["student"])).is_graded:
                raise LabError(f"The gradebook has no marks for {names['student']}. Grade again.")
            pages = FeedbackPages(setup.course, names["assignment"], standings.book)
            page = pages.page(names["notebook"], nb, standing)
        return page, {**resources, "output_extension": ".html"}
