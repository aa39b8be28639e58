"""One side rule costs half at most, no probe fails a right answer, and no state leaks in."""

from contextlib import ExitStack

import pytest
import torch

from grader.checking.catalogue import Variant
from grader.checking.keys import RecordedKey
from grader.recording.suites import run_job

SHIFTED = "exp = (x - x.amax(dim=dim, keepdim=True))"
SCRIPTED = """
@torch.jit.script
def softmax(x: torch.Tensor, dim: int = -1) -> torch.Tensor:
    exp = (x - x.amax(dim, keepdim=True)).exp()
    return {}
"""


@pytest.fixture(scope="module")
def credit(library):
    """Under the visible and hidden tests."""
    lesson = library.lesson("1")
    key = RecordedKey(library, lesson, 5, run_job)
    key.fingerprints = lambda exercise: []
    return lambda name, change: (
        key.judge(name, key.record(Variant("", name, change).program(library, lesson))).credit
    )


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("softmax", {SHIFTED: "x -= x.amax(dim=dim, keepdim=True)\n    exp = x"}),
        ("softmax", {SHIFTED: "x = x.double()\n    " + SHIFTED}),
        ("attention_scores", {"d_k = ": "q /= 2\n    k = k * 2\n    d_k = "}),
        ("attention_scores", {"math.sqrt(d_k)": "torch.tensor([d_k**0.5])"}),
        ("attention", {"weights @ v, weights": "(weights @ v).double(), weights.double()"}),
    ],
)
def test_right_values_that_break_a_side_rule_keep_half(credit, name, change):
    assert 0.5 <= credit(name, change) < 1


def test_wrong_values_and_a_built_in_earn_nothing(credit):
    assert (
        credit("softmax", {SHIFTED: "x -= x.amax(dim=dim, keepdim=True)\n    exp = x * 2 * x"})
        < 0.2
    )
    assert credit("softmax", "def softmax(x, dim=-1): return x.softmax(dim)") == 0
    assert credit("softmax", SCRIPTED.format("x.softmax(dim)")) == 0


def test_a_scripted_answer_passes(credit):
    assert credit("softmax", SCRIPTED.format("exp / exp.sum(dim, keepdim=True)")) == 1


@pytest.mark.parametrize(
    ("change", "value", "default"),
    [
        (torch.set_default_dtype, torch.float64, torch.float32),
        (torch.set_default_device, "meta", None),
        (torch.set_grad_enabled, False, True),
        (torch.set_anomaly_enabled, True, False),
        (torch.set_float32_matmul_precision, "medium", "highest"),
        (lambda on: torch.set_autocast_enabled("cpu", on), True, False),
    ],
)
def test_the_kernels_settings_do_not_reach_the_tests_and_are_kept(checked, change, value, default):
    def state():
        x = torch.ones(2, 2, requires_grad=True)
        y = x @ x
        return y.dtype, y.device, y.requires_grad, torch.is_anomaly_enabled()

    with ExitStack() as afterwards:
        afterwards.callback(change, default)
        change(value)
        before = state()
        assert checked("SelfAttention", {}).passed
        assert checked("sinusoidal_table", {}).passed
        assert state() == before
