import subprocess
import sys

import pytest
import torch

from notebook_edits import Draft

WORKED, BLANK = Draft(), Draft(blank=True)
SOFTMAX = WORKED.cell("softmax")["source"]


def check(kernel, source, name="softmax"):
    return kernel.run(f"{source}\ncheck({name})")


def test_a_right_answer_is_worth_its_cells_points(open_lesson, capsys):
    result = check(open_lesson("1"), SOFTMAX)
    assert repr(result) == "2.0"
    assert "tests pass" in result._repr_html_()
    assert capsys.readouterr().out.startswith("softmax: all ")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (BLANK.cell("softmax")["source"], "not started"),
        ("def softmax(x, dim=-1):\n    pass", "returned None"),
        ("def softmax(x):\n    return x", "The signature must be `softmax(x, dim=-1)`"),
        ("def softmax(x, dim=-1):\n    return x.numpy()", "gave a NumPy array"),
        ("def softmax(x, dim=-1):\n    return y", "at your line `return y` (NameError"),
        ("def softmax(x, dim=-1):\n    raise SystemExit", "SystemExit"),
        ("def softmax(x, dim=-1):\n    return softmax(x)", "RecursionError"),
        ("def softmax(x, dim=-1):\n    return x.cuda()", "asks for a GPU by name"),
        ("alias = torch.special.softmax\nsoftmax = lambda x, dim=-1: alias(x, dim)", "off limits"),
        ("def softmax(x, dim=-1):\n    return nn.LogSoftmax(dim)(x).exp()", "off limits"),
        ("softmax = F.softmax", "off limits"),
        ("softmax = 3", "can't be called"),
    ],
)
def test_a_bad_answer_gets_its_cause(open_lesson, source, words):
    if "cuda" in source and torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    result = check(open_lesson("1"), source)
    assert repr(result) == "0.0"
    assert words in " ".join(str(result).split())


def test_something_that_is_no_exercise(open_lesson):
    assert "no exercise of 01_attention" in open_lesson("1").run("check('softmax')").diagnosis


def test_prints_and_warnings_go_into_the_report(open_lesson, capsys):
    noisy = "import sys, warnings; print('hi', file=sys.stderr); warnings.warn('w'); exp = "
    result = check(open_lesson("1"), SOFTMAX.replace("exp = ", noisy))
    assert result.passed
    assert "<pre>hi" in result._repr_html_()
    assert capsys.readouterr().err == ""


def test_an_interrupt_gets_through_and_check_works_afterwards(open_lesson):
    kernel = open_lesson("1")
    with pytest.raises(KeyboardInterrupt):
        check(kernel, "def softmax(x, dim=-1):\n    raise KeyboardInterrupt")
    assert check(kernel, SOFTMAX).passed


def test_the_notebooks_random_state_is_left_alone(open_lesson):
    kernel, state = open_lesson("1"), torch.get_rng_state()
    source = "\n".join(WORKED.cell(name)["source"] for name in WORKED.lesson.code_names)
    assert check(kernel, source, "SelfAttention").passed
    assert torch.equal(torch.get_rng_state(), state)


def test_a_faulty_part_is_blamed_and_not_its_user(open_lesson, capsys):
    kernel = open_lesson("1")
    source = "\n".join(WORKED.cell(name)["source"] for name in WORKED.lesson.code_names)
    result = check(kernel, source.replace(" / math.sqrt(d_k)", ""), "attention")
    assert "uses your `attention_scores`, which does not pass" in result.diagnosis
    assert not kernel.run("ready(softmax, attention_scores)")
    assert "waits for `attention_scores`" in capsys.readouterr().out
    assert check(kernel, WORKED.cell("attention_scores")["source"], "attention").passed


def test_the_quiz_is_marked_only_where_the_solutions_are(open_lesson):
    guess = "quiz = {1: ' C ', '2': '(a)', 3: 'b', 4: 'a'}"
    marked = check(open_lesson("1"), guess, "quiz")
    assert [result.passed for result in marked.verdict.results] == [True, True, True, False]
    kit = open_lesson("1", solutions=False)
    assert check(kit, guess, "quiz").passed
    assert "Question 4: Answer with" in check(kit, guess.replace("'a'}", "'?'}"), "quiz").diagnosis


def test_a_damaged_recording_is_named(open_lesson, tmp_path):
    kernel = open_lesson("1")
    (tmp_path / "01_attention" / "recordings.safetensors").write_bytes(b"oops")
    assert "Fetch the lesson again" in check(kernel, SOFTMAX).diagnosis


@pytest.mark.slow
def test_the_students_side_needs_neither_jupyter_nor_nbgrader():
    code = (
        "import sys, pkgutil, importlib, grader.checking, grader.student, grader.lab\n"
        "for package in (grader.checking, grader.student, grader.lab):\n"
        "    for module in pkgutil.iter_modules(package.__path__, package.__name__ + '.'):\n"
        "        importlib.import_module(module.name)\n"
        "heavy = {'nbformat', 'nbgrader', 'IPython', 'grader.scoring', 'grader.authoring'}\n"
        "print(sorted(heavy & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.slow
def test_finding_the_tests_lets_no_other_threads_warning_through(library, tmp_path):
    """On Colab's versions, the kernel's own thread warns whenever it sends output."""
    code = """
import sys, threading, time, warnings
from pathlib import Path
from grader.recording.suites import collect
def kernel():
    while True:
        warnings.warn_explicit("utcnow", DeprecationWarning, "session.py", 1)
        time.sleep(0.001)
threading.Thread(target=kernel, daemon=True).start()
for name in ("softmax", "attention_scores", "attention", "SelfAttention"):
    collect([Path(sys.argv[1])], name)
"""
    command = [sys.executable, "-c", code, library.lesson("1").folder / "test_visible.py"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
