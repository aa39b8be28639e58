from pathlib import Path

import pytest

from grader.reading.notebook import parse_notebook
from grader.student.written_answer import written_answer
from notebook_edits import Draft


def state(draft):
    return written_answer(parse_notebook(Path("lesson.ipynb"), draft.content).cells)


def test_every_lesson_is_handed_out_with_a_blank_one(library):
    assert {state(Draft(name, blank=True)) for name in library.lessons} == {"blank"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", "blank"),
        (" \n", "blank"),
        ("YOUR ANSWER HERE\n\n", "blank"),
        ("...", "blank"),
        ("YOUR ANSWER HERE\nThe softmax saturates.", "written"),
        ("梯度会消失。", "written"),
        ("![image.png](attachment:image.png)", "written"),
    ],
)
def test_what_is_in_its_cell(source, expected):
    assert state(Draft(blank=True).write("why_scale", source)) == expected


def test_it_is_found_where_grading_finds_it():
    assert state(Draft(blank=True).insert("why_scale", "It saturates.", "markdown")) == "written"
    assert state(Draft(blank=True).insert("why_scale", "x = 1")) == "blank"
    twice = Draft(blank=True).duplicate("why_scale").write("why_scale", "It saturates.")
    assert state(twice) == "written"


def test_a_notebook_without_its_cell_or_its_metadata():
    assert state(Draft(blank=True).delete("why_scale")) == "not found"
    assert state(Draft(blank=True).strip_metadata()) == "blank"
