"""The calls and values beside a diagnosis are ones that the student could reproduce."""

import pytest

from grader.diagnosis.display import as_html, as_text
from grader.diagnosis.lines.listing import list_calls
from grader.diagnosis.lines.pointer import Pointer, Reason
from grader.diagnosis.lines.ranking import rank
from grader.recording.tracing.step_log import as_shown
from grader.recording.tracing.trace import Trace, TracedCall


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (2**61, "2305843009213693952"),
        ([1, 2], "[1, 2]"),
        ((3,), "(3,)"),
        ([1 / 3, True], "[0.33333, True]"),
        (list(range(1000, 1040)), "[1000, 1001, 1002, 1003, …]"),
    ],
)
def test_a_long_value_is_cut_between_its_entries(value, shown):
    assert as_shown(value) == shown


@pytest.mark.parametrize(
    "empty", ["torch.empty(x.shape)", "torch.empty_like(x)", "x.new_empty(x.shape)"]
)
def test_what_was_left_in_memory_does_not_move_the_arrow(checked, empty):
    source = f"""
        def softmax(x, dim=-1):
            torch.use_deterministic_algorithms(True)  # which fills empty tensors with NaN
            weights = {empty}
            powers = (x - x.amax(dim, keepdim=True)).exp()
            weights[...] = powers / (1 + powers.sum(dim, keepdim=True))
            return weights
    """
    with_zeros = source.replace("empty(", "zeros(").replace("empty_like", "zeros_like")
    told, expected = (as_text(checked("softmax", each)) for each in (source, with_zeros))
    assert "→" in told
    assert told == expected.replace("zeros(", "empty(").replace("zeros_like", "empty_like")


def test_a_guess_is_shown_in_a_call_that_runs_it():
    calls = [TracedCall("allocate", lines_run=[0]), TracedCall("release", lines_run=[1])]
    clues = {0: {}, 1: {"usual": 1.0}}
    found = rank(Pointer(Reason.FIRST_WRONG, 0, [0]), clues, Trace(calls=calls), {"usual": 3.0})
    assert (found.lines[0], found.call) == (1, 1)


def test_without_a_line_the_failing_call_is_given(checked, monkeypatch):
    monkeypatch.setattr("grader.checking.examine.rank", lambda *_: None)
    verdict = checked("plan_step", "def plan_step(pool, running, waiting):\n    return [], []")
    for shown in (as_text(verdict), as_html(verdict)):
        assert "A failing test calls" in shown
        assert "plan_step(pool=StandInPool(block_size=4," in shown


@pytest.mark.parametrize(
    ("calls", "explanation", "listed"),
    [
        (["P(n=1)", "P(n=1).get()"], "", "`P(n=1)`, then `.get()`"),
        (["P(n=1)", "P(n=2)", "P(n=1).get()"], "", "`P(n=1)`, then `P(n=2)`, then `P(n=1).get()`"),
        (["f(x=1)"], "The call was `f(x=1)`.", None),
        (["f(x=1)"] * 40, "", None),
    ],
)
def test_calls_are_listed_once_and_only_if_few(calls, explanation, listed):
    said = list_calls(Trace(calls=list(map(TracedCall, calls))), explanation)
    assert said == (f"A failing test calls {listed}." if listed else "")
