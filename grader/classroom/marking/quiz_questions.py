"""A quiz's questions and options, as its notebook words them."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from nbformat import NotebookNode

from grader.authoring.cells import grade_id
from grader.classroom.marking.escaping import ADDED
from grader.lessons.lesson import QUIZ

_QUESTION = re.compile(r"(?m)^\*\*(\d+)\.\*\*")
_OPTION = re.compile(r"(?m)^- \*\*([a-z])\)\*\*")


@dataclass(frozen=True)
class Question:
    text: str  # in Markdown, as its options are
    options: dict[str, str]  # by letter


def quiz_questions(cells: Sequence[NotebookNode]) -> dict[str, Question]:
    """By the title that a verdict gives each: "Question 1"."""
    cells = [cell for cell in cells if ADDED not in cell.metadata]
    ids = [grade_id(cell) for cell in cells]
    above = cells[: ids.index(QUIZ)] if QUIZ in ids else []
    source = next((cell.source for cell in reversed(above) if _QUESTION.search(cell.source)), "")
    _, *pieces = _QUESTION.split(source)
    numbered = zip(pieces[::2], pieces[1::2], strict=True)
    return {f"Question {number}": _question(text) for number, text in numbered}


def _question(source: str) -> Question:
    text, *pieces = _OPTION.split(source)
    options = (textwrap.dedent(f" {option}").strip() for option in pieces[1::2])
    return Question(text.strip(), dict(zip(pieces[::2], options, strict=True)))
