"""A build refuses a test that never runs, and a comparison that can't fail."""

import textwrap
from dataclasses import replace

import pytest

from grader.authoring.suite_flaws import flaws_in_recording, flaws_in_source
from grader.diagnosis.judge import judge
from grader.reading.program import Program
from grader.recording.job import Job
from grader.recording.suites import run_job

SOUND = "def test_a(softmax, sample, expect):\n    expect(y=softmax(sample(3)))\n"
HEAD = "def test_b(softmax, sample, expect):\n    y = softmax(sample(3))\n    "


@pytest.fixture
def suites_with(tmp_path, library):
    lesson = library.lesson("1")
    lesson = replace(lesson, exercises={"softmax": lesson.exercises["softmax"]})

    def write(hidden):
        suites = [tmp_path / "test_visible.py", tmp_path / "test_hidden.py"]
        suites[0].write_text(SOUND)
        suites[1].write_text("import pytest\n" + textwrap.dedent(hidden))
        return lesson, suites

    return write


def record(lesson, suites, result="x.exp()"):
    program = Program("softmax", f"def softmax(x, dim=-1): return {result}")
    return run_job(Job(lesson.exercises["softmax"], program, tuple(suites), 0))


@pytest.mark.parametrize(
    ("hidden", "words"),
    [
        (SOUND.replace("softmax", "sofmax"), "`sofmax`, names no exercise"),
        ("class TestIt:\n" + textwrap.indent(SOUND.replace("(s", "(self, s", 1), "    "), "plain"),
        (SOUND + SOUND, "defined twice"),
        (SOUND.replace("test_a", "tset_a"), "never called"),
        (SOUND + textwrap.indent(SOUND.replace("test_a", "test_b"), "    "), "top-level"),
        ("async " + SOUND, "`async`"),
        (SOUND.replace("expect)", "expect, sampel)"), "`sampel`, which is no fixture"),
        ('@pytest.mark.parametrize("n", [])\n' + SOUND.replace("expect)", "expect, n)"), "no case"),
        (HEAD + "assert y is not None", "no `assert`"),
        (HEAD + "expect.that(True, 'x')", "can't fail"),
        (HEAD + "expect.that((y == y).all(), 'x')", "compared with itself"),
        (HEAD + "expect.same(y, y, 'x')", "one tensor twice"),
        (HEAD + "expect.that((v > 0 for v in y), 'x')", "generator: always true"),
        (HEAD + "expect.that(y.isfinite().all, 'x')", "always true"),
        (HEAD + "expect(y=y, tolerance=10)", "tolerance of 10"),
        (HEAD + "expect()", "no value"),
        (HEAD + "pass", "records nothing"),
        (SOUND.replace("softmax(sample(3))", "sample(3)"), "never calls the answer"),
    ],
    ids=lambda value: value if len(value) < 32 else "",
)
def test_a_flaw_is_named(suites_with, hidden, words):
    lesson, suites = suites_with(hidden)
    flaws = [*flaws_in_source(lesson, suites)] or [*flaws_in_recording(record(lesson, suites))]
    assert words in "\n".join(flaws)


def test_a_sound_test_has_none(suites_with):
    lesson, suites = suites_with(SOUND)
    assert [*flaws_in_source(lesson, suites), *flaws_in_recording(record(lesson, suites))] == []


@pytest.mark.parametrize("result", ["x.exp() * torch.nan", "x.exp()[: len(x) - int(dim == 0)]"])
def test_same_fails_on_nan_and_on_other_shapes_without_giving_its_cause(suites_with, result):
    lesson, suites = suites_with(HEAD + "expect.same(y, softmax(y.log(), 0), 'The cause.')")
    got, expected = record(lesson, suites, result), record(lesson, suites)
    outcome = judge(lesson.exercises["softmax"], got, expected, list).results[-1]
    assert not outcome.passed
    assert "The cause." not in outcome.detail
