"""One student's feedback page, from their autograded notebook and the gradebook."""

from dataclasses import dataclass

from markupsafe import Markup
from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task

from grader.authoring.cells import grade_id, is_test
from grader.classroom.marking.pages import render
from grader.classroom.marking.standing import Standing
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


def feedback_page(notebook: NotebookNode, lesson: Lesson, marks: Standing) -> str:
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
