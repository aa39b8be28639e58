"""A torch in which a private API has moved."""

import re

import pytest
import torch

from grader import content, torch_internals
from grader.authoring.suite_flaws import flaws_in_recording
from grader.checking.keys import PUBLIC_SEED, RecordedKey, ShippedKey
from grader.lab.speed import host_reads
from grader.recording.suites import run_job


@pytest.fixture
def moved(monkeypatch):
    monkeypatch.setattr(torch_internals, "_find", lambda name: None)


def test_no_other_module_uses_one():
    private = re.compile(r"(from|import) torch[\w.]*\._|torch\._\w+\.|dist\._|gloo\._")
    users = [p.name for p in content.PACKAGE.rglob("*.py") if private.search(p.read_text("utf-8"))]
    assert users == ["torch_internals.py"]


@pytest.mark.parametrize(("lesson", "name"), [("4", "causal_mask"), ("13", "tiled_attention")])
def test_a_right_answer_still_passes_and_the_build_is_refused(library, moved, lesson, name):
    lesson = library.lesson(lesson)
    key = RecordedKey(library, lesson, PUBLIC_SEED, run_job, hidden=False)
    recording = key.expected(name)
    assert any(test.cannot_tell for test in recording.values())
    assert ShippedKey(lesson).judge(name, recording).passed
    assert "a probe can't tell" in next(flaws_in_recording(recording))


def test_counting_reads_says_that_it_cannot_tell(moved):
    with pytest.warns(torch_internals.CannotTell):
        assert "can't tell" in str(host_reads(lambda: torch.ones(1).item()))
    assert torch_internals.gloo_options("127.0.0.1", 1) is None
