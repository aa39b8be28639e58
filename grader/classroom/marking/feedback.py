"""One student's feedback page, from their autograded notebook and the gradebook."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup
from nbconvert.exporters import HTMLExporter
from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task

from grader.authoring.source import grade_id
from grader.classroom.course.folder import Course
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.grade.instructor_cells import is_test
from grader.classroom.marking.gradebook import LessonGradebook, Marks
from grader.classroom.marking.pages import render
from grader.errors import LabError
from grader.lessons.lesson import QUIZ, Lesson


@dataclass
class _Part:
    id: str
    title: str
    points: float | None = None
    maximum: float | None = None
    verdict: str = ""
    remark: str = ""
    comment: str = ""
    answer: str = ""


def feedback_page(notebook: NotebookNode, lesson: Lesson, marks: Marks) -> str:
    exercises = {exercise.test_cell: name for name, exercise in lesson.exercises.items()}
    parts: dict[str, _Part] = {}
    for cell in notebook.cells:
        if not (is_grade(cell) or is_solution(cell) or is_task(cell)):
            continue
        own_name = str(grade_id(cell))
        name = exercises.get(own_name, own_name)
        part = parts.setdefault(name, _Part(name, _title(name, cell)))
        part.comment = marks.comments.get(own_name, part.comment)
        part.answer = cell.source if is_solution(cell) else part.answer
        if own_name in marks.points:
            part.points, part.maximum = marks.points[own_name], cell.metadata.nbgrader.points
        if own_name in exercises:
            part.verdict = Markup("").join(Markup(o.data["text/html"]) for o in cell.outputs)
        elif is_test(cell) and part.points != part.maximum:  # its code and errors may be hidden
            part.remark = "Your code did not pass this test of your instructor's."
    return render(
        "feedback.html",
        lesson=lesson,
        marks=marks,
        parts=list(parts.values()),
        maximum=sum(part.maximum or 0 for part in parts.values()),
        unmarked=sum(part.maximum or 0 for part in parts.values() if part.points is None),
        notes=notebook.metadata.get("attention_lab", {}).get("notes", []),
    )


def _title(name: str, cell: NotebookNode) -> str:
    if cell.cell_type == "markdown" and is_solution(cell):
        return f"Written answer: {name.replace('_', ' ')}"
    return "Quiz" if name == QUIZ else name


class FeedbackExporter(HTMLExporter):
    """For `nbgrader generate_feedback`. Other notebooks than lessons get nbgrader's page."""

    def from_notebook_node(  # type: ignore[override]
        self, nb: NotebookNode, resources: Any = None, **kw: Any
    ) -> tuple[str, dict[str, Any]]:
        names, folders = resources["nbgrader"], self.parent.coursedir  # type: ignore[union-attr]
        course = Course.open(Path(folders.root))
        lesson = course.library.lessons.get(names["assignment"])
        if lesson is None or lesson.name != names["notebook"]:
            return super().from_notebook_node(nb, resources, **kw)
        setup = Setup(course, self.config, folders)
        with setup.gradebook() as gradebook:
            marks = LessonGradebook(gradebook, lesson.name, setup).read(names["student"])
        if marks is None:
            raise LabError(f"The gradebook has no marks for {names['student']}. Grade again.")
        return feedback_page(nb, lesson, marks), {**resources, "output_extension": ".html"}
