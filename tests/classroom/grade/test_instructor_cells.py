"""An instructor changes a lesson, or adds an assignment."""

import json
import subprocess

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from grader.classroom.grade.whole_class import grade_own_assignment
from grader.errors import GraderFault
from notebook_edits import Draft, marks, solved

pytestmark = pytest.mark.slow


DOUBLE = "def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"
HIDDEN = "assert double(1) == 2\n### BEGIN HIDDEN TESTS\nassert double(N) == 14, 'hush'\n"
HIDDEN += "### END HIDDEN TESTS"
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}


def released(room, answers):
    """The released notebook, with the right answers but for these."""
    room.setup.generate(room.name)
    draft, right = Draft(room.name), solved(room.name)
    draft.document = json.loads(
        (room.root / "release" / room.name / f"{room.name}.ipynb").read_bytes()
    )
    draft.cells = draft.document["cells"]
    for cell in draft.cells:
        if (mark := cell["metadata"].get("nbgrader", {})).get("solution"):
            name = mark["grade_id"]
            cell["source"] = answers.get(name) or right.cell(name)["source"]
    return draft


def test_assert_cells_in_a_lesson(new_room):
    room = new_room
    source = Draft().append("N = int(open('n.txt').read())")
    source.append(DOUBLE, **marks("twice", solution=True))
    source.append(HIDDEN, **marks("twice_tests", grade=True, points=4))
    source.append("float(softmax(torch.zeros(2))[0])", **marks("half", grade=True, points=1))
    source.save(room.root / "source" / room.name)
    (room.root / "source" / room.name / "n.txt").write_text("7")
    secret = room.root / "attention_lab.json"
    blank = released(room, {"twice": "def double(x): raise NotImplementedError"})
    answers = {
        "right": ("def double(x): return x + x", 4),
        "warns": ("def double(x): torch.tensor(torch.ones(1)); return x + x", 4),
        "visible-only": ("def double(x): return 2", 0),
        "endless": ("def double(x):\n    while True: pass", 0),
        "crashes": ("import os; os.abort()", 0),
        "pries": (f"def double(x): open({str(secret)!r}); return x + x", 0),
    }
    for student, (answer, points) in answers.items():
        work = Draft()
        work.document = json.loads(blank.content)
        work.cells = work.document["cells"]
        (cell,) = (c for c in work.cells if "def double" in "".join(c["source"]))
        cell["source"] = answer
        assert room.grade_one(student, work.append("while True: pass")).after == 12.5 + points
    assert "did not pass this test" in room.feedback("visible-only")
    assert "hush" not in room.feedback("visible-only")
    assert room.grade_one("retyped", blank.append("double = lambda x: x * 2")).after == 16.5


def test_a_test_cell_that_cannot_run_is_nobodys_zero(new_room):
    source = Draft().append("assert nowhere", **marks("mine", grade=True, points=1))
    source.save(new_room.root / "source" / new_room.name)
    with pytest.raises(GraderFault, match="Nobody was graded: The test cell mine .*NameError"):
        new_room.grade_one("ada", solved())
    assert new_room.marks() == {}


def test_a_removed_exercise_and_changed_points(new_room):
    room = new_room
    source = Draft().delete("softmax").delete("softmax_tests")
    source.save(room.root / "source" / room.name)
    entry = room.grade_one("ada", released(room, {}))
    assert (entry.after, entry.repairs) == (10, [])
    source.cell("quiz_tests")["metadata"]["nbgrader"]["points"] = 0.3
    source.save(room.root / "source" / room.name)
    assert "attnlab release" in room.grade().warnings[0]
    room.setup.generate(room.name)
    assert "ada: 10 -> 8.3" in "\n".join(room.grade().lines())
    command = ["attnlab", "score", "--json", f"submitted/ada/{room.name}"]
    score = json.loads(subprocess.check_output(command, cwd=room.root))
    assert (score["points"], score["max_points"]) == (8.3, 8.3)


def own_notebook(first, answer):
    cells = [
        new_code_cell(first),
        new_code_cell(answer, metadata=marks("twice", solution=True)),
        new_code_cell(HIDDEN, metadata=marks("twice_tests", grade=True, points=4)),
    ]
    return new_notebook(metadata=KERNEL, cells=cells)


def put(notebook, folder):
    folder.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, folder / "own.ipynb")


def grade_own(room, name):
    return grade_own_assignment(room.setup, name, room.setup.students(name))


def test_an_assignment_of_their_own(new_room):
    root = new_room.root
    first = (
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nfrom sizes import N\nplt.plot([N])"
    )
    put(own_notebook(first, DOUBLE), root / "source" / "own")
    (root / "source" / "own" / "sizes.py").write_text("N = 7")
    messy = own_notebook(first, DOUBLE)
    messy.cells.append(
        messy.cells[1] | {"id": "copy", "metadata": marks("twice", schema_version=9)}
    )
    messy.cells[-1] = nbformat.from_dict(messy.cells[-1])
    work = {
        "right": own_notebook(first, DOUBLE),
        "messy": messy,
        "wrong": own_notebook(first, "def double(x): return 2"),
        "pries": own_notebook(first, f"open({str(root / 'gradebook.db')!r}, 'w')\n{DOUBLE}"),
    }
    for student, notebook in work.items():
        put(notebook, root / "submitted" / student / "own")
    assert not grade_own(new_room, "own").ungraded
    with new_room.gradebook() as gradebook:
        scores = {s.student_id: s.score for s in gradebook.assignment_submissions("own")}
    assert scores == {"right": 4, "messy": 4, "wrong": 0, "pries": 0}
    assert "image/png" in (root / "autograded" / "right" / "own" / "own.ipynb").read_text()


def test_an_assignment_that_needs_a_real_kernel(new_room, caplog):
    notebook = own_notebook("import subprocess\nN = int(subprocess.getoutput('echo 7'))", DOUBLE)
    for folder in ("source/own", "submitted/ada/own"):
        put(notebook, new_room.root / folder)
    summary = grade_own(new_room, "own")
    assert summary.needs_another_run
    assert "run_in_kernel" in summary.rows[0].status
    new_room.set(run_in_kernel=["own"])
    assert not grade_own(new_room, "own").ungraded
    assert "NOT ISOLATED" in caplog.text
    with new_room.gradebook() as gradebook:
        assert gradebook.find_submission("own", "ada").score == 4


def test_a_lesson_with_a_second_notebook(new_room):
    room = new_room
    for folder in (room.root / "source" / room.name, room.hand_in("ada", solved())):
        put(own_notebook("N = 7", DOUBLE), folder)
    assert not grade_own(room, room.name).ungraded
    with room.gradebook() as gradebook:
        assert gradebook.find_submission(room.name, "ada").score == 16
