"""Where a name has several meanings, and what the reader does not follow."""

import pytest

from grader.reading.answers import AnswerReader, Place
from grader.reading.notebook import Cell
from grader.reading.plain_values import plain_value
from grader.reading.program import Program


def reader(*sources):
    return AnswerReader([Cell(source) for source in sources])


def results(*sources):
    return {a.place: Program("f", a.source).load()() for a in reader(*sources).meanings("f")}


def test_each_place_has_its_meaning():
    cells = ["A = 1", "def f(): return A", "A = 2", "check(f)", "A = 3"]
    assert results(*cells) == {Place.DEFINITION: 1, Place.CHECK: 2, Place.END: 3}


def test_an_untouched_answer_has_one_meaning():
    cells = ["import math", "def f(): return math.floor(1.5)", "check(f)", "import math\nx = f()"]
    assert results(*cells) == {Place.END: 1}


def test_a_deleted_answer_keeps_the_meaning_at_its_check():
    assert results("def f(): return 1", "check(f)", "del f") == {Place.CHECK: 1}


def test_a_tangle_past_the_limit_leaves_the_definition_and_a_note(monkeypatch):
    monkeypatch.setattr("grader.reading.needed.MAX_LOOKUPS", 50)
    notebook = reader("a = 1\ndef g(): return a\n" + "a = g()\n" * 50, "def f(): return 1", "f = g")
    meanings = notebook.meanings("f")
    assert [answer.place for answer in meanings] == [Place.DEFINITION]
    assert "could not be read" in notebook.gaps("f", meanings)[0]


def test_an_earlier_lessons_part_may_be_patched_wrapped_or_renamed():
    def result(*sources, own=()):
        answer = reader("g = earlier('g')", *sources).meanings("f", ["g"], own)[0]
        assert answer.needs == ("g",)
        return Program("f", answer.source, (Program("g", "def g(): return 1"),)).load()()

    assert result("g.extra = 2", "def f(): return g() + g.extra") == 3
    assert result("mine = earlier('g')", "def f(): return mine()") == 1
    assert result("old = g\ndef g(): return old() + 1", "def f(): return g()", own=["g"]) == 2


def test_the_source_is_the_students_own_text():
    source = "T = {'a':   (1,\n  2)}\n\ndef f():\n    return T  # mine"
    assert reader(f"print('é'); {source}").answer("f").source == source


@pytest.mark.parametrize("as_part", [False, True])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_finds_the_source_and_what_its_annotations_need(as_part):
    code = "@torch.jit.script\ndef f(x: Optional[int] = None) -> int:\n    return 1"
    assert Program("f", reader("from typing import Optional", code).answer("f").source).load(
        as_part
    )()


GAPS = {
    "exec('def f(): return 2')": "does not run `exec(",
    "globals()['f'] = len": "does not run `globals()",
    "%run mine.py": "does not run `%run mine.py`",
    "B = !cat file": "does not run `B = !cat file`",
    "torch.ones = None": "changes a library",
    "if ready(f):\n    B = 1": "`B` is set under `if ready(...)`",
    "def g(:": "The cell that defines `g` has a syntax error",
    "f.extra = (": "A cell that uses `f` has a syntax error",
    "f = mistyped": "`f = mistyped` was left out",
}


@pytest.mark.parametrize("cell", GAPS)
def test_what_is_not_followed_is_named(cell):
    notebook = reader("def g(): pass\ndef f(): return torch.ones(B), g()", cell)
    [gap] = notebook.gaps("f", notebook.meanings("f"))
    assert GAPS[cell] in gap


def test_what_has_no_bearing_is_not_named():
    notebook = reader("def f(): return 1", "%pwd", "x = (", "torch.ones = 1", "if ready(f): x = 1")
    assert notebook.gaps("f", notebook.meanings("f")) == []


@pytest.mark.parametrize(
    "source",
    [
        "quiz = {1: 'a', 2: 'c'}\nquiz[2] = 'b'",
        "quiz = {}\nquiz.update({1: 'a'})\nquiz |= {2: 'b'}",
        "quiz = dict(zip(range(1, 3), 'ab'))",
        "a, b = 'ab'\nmine = {1: a}\nquiz = {**mine, 2: b}",
        "quiz = {i + 1: c for i, c in enumerate('a b'.split())}",
        "quiz = {3: 'c'}\nfor n, c in [(1, 'A'), (2, 'B')]: quiz[n] = c.lower()\ndel quiz[3]",
    ],
)
def test_a_quiz_is_worked_out(source):
    assert plain_value(source, "quiz") == ({1: "a", 2: "b"}, [])


@pytest.mark.parametrize(
    "line",
    [
        "quiz[1] = input()",
        "quiz[1] = quiz.__class__",
        "quiz[1] = list(range(10000000000))",
        "quiz[1] = dict(zip(range(10000000000), 'a'), **{'b': ...})",
        "for i in range(900): quiz[1] = [j for j in range(900)]",
    ],
)
def test_more_than_a_plain_value_is_left_out(line):
    assert plain_value(f"quiz = {{1: 'a'}}\n{line}", "quiz") == ({1: "a"}, [line])


def test_a_value_that_holds_itself_or_keeps_doubling_is_refused():
    assert plain_value("quiz = {}\nquiz[1] = quiz", "quiz")[0] is None
    assert plain_value("a = 1\n" + "a = (a, a)\n" * 99 + "quiz = {a: 1}", "quiz")[1]
