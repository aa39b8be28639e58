import time
from pathlib import Path

import pytest

from grader.student import validate
from grader.student.time_limit import run_limited
from grader.student.undefined import StandIns
from grader.student.workspace import copy_lessons
from notebook_edits import Draft, solved
from processes import run_command

WORKED = Draft()
ANSWERS = "\n".join(WORKED.cell(name)["source"] for name in WORKED.lesson.exercises)
ENDLESS = "def softmax(x, dim=-1):\n    while True:\n        pass"


@pytest.fixture
def kernel(open_lesson, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "validate")
    monkeypatch.setattr(validate, "_stopped", set())
    kernel = open_lesson("1")
    kernel.run(f"{ANSWERS}\nNone")
    return kernel


@pytest.fixture
def quoted(capsys):
    """What Validate would show, which must fit a phone, as one line."""

    def read():
        text = capsys.readouterr().err
        assert max(map(len, text.split("\n"))) <= validate.WIDTH
        return " ".join(text.split())

    return read


def test_no_demonstration_runs(kernel, monkeypatch):
    assert kernel.run("ready(softmax)") is False
    monkeypatch.delenv("NBGRADER_EXECUTION")
    assert kernel.run("ready(softmax)") is True


@pytest.mark.parametrize("source", ["", " \n", "YOUR ANSWER HERE\n"])
def test_a_blank_that_nbgrader_misses_is_reported_once(kernel, quoted, source):
    solved().write("why_scale", source).save(Path())
    kernel.run("check(softmax)")
    assert quoted() == ""
    kernel.run("check(quiz)")
    assert quoted().startswith("quiz: all 4 questions right written answer: blank")


@pytest.mark.parametrize("source", ["It saturates.", "YOUR ANSWER HERE"])
def test_nothing_is_added_to_an_answer_or_to_nbgraders_own_report(kernel, quoted, source):
    solved().write("why_scale", source).save(Path())
    assert repr(kernel.run("check(quiz)")) == "2.0"
    assert quoted() == ""


def test_a_blank_written_answer_costs_the_quiz_nothing_in_grading(kernel, quoted, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    solved().write("why_scale", "").save(Path())
    assert repr(kernel.run("check(quiz)")) == "2.0"
    assert quoted() == ""


def test_a_kits_quiz_must_be_answered_and_is_said_to_be_unmarked(open_lesson, monkeypatch, capfd):
    monkeypatch.setenv("NBGRADER_EXECUTION", "validate")
    kernel = open_lesson("1", solutions=False)
    kernel.run("check({1: 'a', 2: 'a', 3: 'a', 4: '?'})")
    assert "Question 4" in capfd.readouterr().err
    kernel.run("check({1: 'a', 2: 'a', 3: 'a', 4: 'a'})")
    assert capfd.readouterr() == (
        "Validate does not mark your quiz choices or your written answer.\n",
        "",
    )


def test_a_diagnosis_fits_a_phone(kernel, quoted):
    kernel.run("def softmax(x, dim=-1):\n    print('x' * 200)\n    return x * 2\ncheck(softmax)")
    assert quoted().startswith("softmax: ")


def test_an_endless_loop_is_run_once(kernel, quoted, monkeypatch):
    kernel.run("check(softmax)")  # so that the limit falls in the loop, and not in an import
    monkeypatch.setattr(validate, "TIME_LIMIT_S", 0.3)
    kernel.run(f"{ENDLESS}\ncheck(softmax)")
    assert quoted().endswith("seconds. Look for a loop that never ends, or a huge tensor.")
    monkeypatch.setattr(validate, "TIME_LIMIT_S", 10)
    kernel.run("check(SelfAttention)")
    assert quoted().startswith("SelfAttention: waiting `SelfAttention` uses your `softmax`")
    assert kernel.run("check(attention_scores)").passed


def test_nbgraders_own_interrupt_gives_no_traceback(kernel, quoted):
    kernel.run("def softmax(x, dim=-1):\n    raise KeyboardInterrupt\ncheck(softmax)")
    assert quoted().endswith("If the machine is busy, validate again later.")


def test_waiting_for_the_processor_does_not_count():
    assert run_limited(lambda: time.sleep(0.5) or "done", 0.25) == "done"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def softmax(x):\n  return (x\n# end", "never closed) at line 2: `return (x`"),
        ("df softmax(x):\n  return x", "syntax error (invalid syntax) at line 1: `df softmax(x):`"),
        ("import nowhere\ndef softmax(x): ...", "stopped with an error (ModuleNotFoundError: "),
        ("def softmx(x): ...", "No cell above this check has defined `softmax`."),
        ("softmax(1", "No cell above this check has defined `softmax`."),
    ],
)
def test_an_undefined_exercise_says_why(kernel, quoted, source, reason):
    del kernel["softmax"]
    stand_ins = StandIns(["softmax"], [], kernel)
    try:
        exec(source, kernel)
    except Exception as error:
        stand_ins.after_cell(source, error)
    kernel.run("check(softmax)")
    assert reason in quoted()
    kernel.run("check(attention)")
    assert quoted().startswith("attention: waiting `attention` uses your `softmax`")


def test_a_broken_copy_replaces_no_answer():
    scope = {}
    stand_ins = StandIns(["softmax"], [], scope)
    scope["softmax"] = abs
    stand_ins.after_cell("softmax = abs", None)
    stand_ins.after_cell("def softmax(", SyntaxError("'(' was never closed"))
    assert scope == {"softmax": abs}


def test_an_earlier_exercise_whose_cell_was_stopped(open_lesson, quoted, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "validate")
    kernel, worked = open_lesson("2"), Draft("2")
    stand_ins = StandIns([], ["softmax", "attention"], kernel)
    stand_ins.after_cell('attention = earlier("attention")', KeyboardInterrupt())
    assert "softmax" not in kernel
    answers = "\n".join(worked.cell(name)["source"] for name in worked.lesson.code_names)
    kernel.run(f"{answers}\ncheck(MultiHeadAttention)")
    assert quoted().endswith(
        "waiting The cell that defines `attention` ran past Validate's time limit."
    )


@pytest.mark.slow
def test_under_nbgrader_itself(library, tmp_path):
    copy_lessons(library, tmp_path)
    draft = solved().write("why_scale", "")
    draft.write("softmax", f"import grader\ngrader.student.validate.TIME_LIMIT_S = 1\n{ENDLESS}")
    draft.replace("attention_scores", "    return ", "return ")
    path = draft.save(tmp_path / "01_attention")
    # Validate gives a cell 30 seconds, which a busy machine may need to import torch.
    done = run_command(["nbgrader", "validate", "--Execute.timeout=300", path], tmp_path)
    said = " ".join(done.stdout.split())
    assert said.count("Look for a loop that never ends") == 1
    assert "`attention_scores` has a syntax error ('return' outside function)" in said
    assert "written answer: blank" in said
    assert "Validate does not mark your written answer." in said
    assert "Traceback" not in said
