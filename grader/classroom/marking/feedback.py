"""One student's feedback page, from their autograded notebook and the gradebook."""

from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task

from grader.authoring.cells import grade_id, is_test
from grader.classroom.marking.escaping import as_typed
from grader.classroom.marking.gradebook import Marks
from grader.classroom.marking.markdown import markdown_html
from grader.classroom.marking.pages import render
from grader.classroom.marking.quiz_questions import quiz_questions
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
    is_written: bool = False
    questions: list[dict[str, Any]] = field(default_factory=list)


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
        if is_solution(cell):
            part.is_written, part.answer = cell.cell_type == "markdown", _answer(cell)
        if own_name in marks.points:
            part.points, part.maximum = marks.points[own_name], cell.metadata.nbgrader.points
        if own_name in exercises:
            part.verdict = Markup("").join(Markup(o.data["text/html"]) for o in cell.outputs)
        elif is_test(cell) and part.points != part.maximum:  # its code and errors may be hidden
            part.remark = "Your code did not pass this test of your instructor's."
    if QUIZ in parts and QUIZ in lesson.exercises:
        parts[QUIZ].questions = _marked_questions(notebook)
    return render(
        "feedback.html",
        lesson=lesson,
        marks=marks,
        parts=list(parts.values()),
        maximum=sum(part.maximum or 0 for part in parts.values()),
        unmarked=sum(part.maximum or 0 for part in parts.values() if part.points is None),
        notes=notebook.metadata.get("attention_lab", {}).get("notes", []),
    )


def _answer(cell: NotebookNode) -> Markup:
    if cell.cell_type == "markdown":
        return markdown_html(as_typed(cell.source), cell.get("attachments"))
    return Markup("<pre>{}</pre>").format(cell.source)


def _marked_questions(notebook: NotebookNode) -> list[dict[str, Any]]:
    """Empty if the quiz was not answered, or was graded by a release that kept no choices."""
    questions = quiz_questions(notebook.cells)
    marked = notebook.metadata.get("attention_lab", {}).get("quiz", [])
    return [{**each, "question": questions.get(each["title"])} for each in marked]


def _title(name: str, cell: NotebookNode) -> str:
    if cell.cell_type == "markdown" and is_solution(cell):
        return f"Written answer: {name.replace('_', ' ')}"
    return "Quiz" if name == QUIZ else name
