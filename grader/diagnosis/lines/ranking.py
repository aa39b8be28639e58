"""Weigh each line's clues, and put the likeliest line first.

The trace finds the first value that no right answer has. The fault is often a line or two
earlier, in a value that right answers have for another purpose, or in no value at all.
"""

import math
from collections.abc import Mapping

from grader.diagnosis.lines.clues import Clues
from grader.diagnosis.lines.pointer import MAX_POINTED, Pointer, Reason
from grader.recording.tracing.trace import Trace

# `python benchmarks/line_weights.py` fits these to the lessons' labelled answers.
WEIGHTS: dict[str, float] = {
    "is pointed at": 1.7,
    "begins a branch": -0.5,
    "has the first wrong value": 0.6,
    "feeds the line pointed at": 1.0,
    "leads to a good value": -0.6,
    "has run": 2.2,
    "is like a right line": -1.6,
    "is named in the diagnosis": 1.5,
    "is long": -2.9,
    "gives a second name": 1.9,
    "stores an argument": -1.9,
    "only returns": -0.5,
    "reads a shape": -0.7,
    "is a condition": 0.4,
    "heads a loop": -0.6,
    "reads an attribute, or starts empty": -2.1,
    "raises, or leaves a loop": -0.5,
    "like this test's faults": 1.0,
    "like this symptom's": 2.4,
    "like this exercise's": 1.3,
}
_WORTH_A_LOOK = 0.1
_WORTH_A_GUESS = 0.3  # below it, an arrow mostly leads away from the fault
_LIKELY = 0.4  # below it, most of the labelled answers' first lines are not faulty
_CLEARLY = 1.6  # a guess must be this much likelier than the trace's line
# These say what was seen to happen at a line, which no likeness outweighs.
_CERTAIN = (
    *(Reason.RAISES, Reason.RETURNS, Reason.PARAMETER, Reason.DISCARDS),
    *(Reason.CHANGES_INPUT, Reason.CHANGES_DTYPE, Reason.CUTS_GRADIENT),
)


def rank(
    pointer: Pointer | None,
    clues: Mapping[int, Clues],
    trace: Trace,
    weights: Mapping[str, float] = WEIGHTS,
) -> Pointer | None:
    """None if no line stands out. Otherwise the line that `pointer` has first is among them."""
    odds = {i: math.exp(sum(weights[k] * x for k, x in each.items())) for i, each in clues.items()}
    chances = {line: each / sum(odds.values()) for line, each in odds.items()}
    likely = [x for x in sorted(chances, key=lambda x: -chances[x]) if chances[x] >= _WORTH_A_LOOK]
    if not likely:
        return pointer if pointer and pointer.reason in _CERTAIN else None
    if pointer is None:
        if chances[likely[0]] < max(_WORTH_A_GUESS, 1.5 / len(chances)):
            return None
        reason = Reason.GUESS if chances[likely[0]] >= _LIKELY else Reason.UNSURE
        return Pointer(reason, _call_that_runs(likely[0], trace), likely[:MAX_POINTED])
    is_outweighed = chances[likely[0]] > _CLEARLY * chances.get(pointer.lines[0], 0)
    first = likely[0] if is_outweighed and pointer.reason not in _CERTAIN else pointer.lines[0]
    lines = list(dict.fromkeys([first, pointer.lines[0], *likely]))[:MAX_POINTED]
    reason = pointer.reason if first == pointer.lines[0] else Reason.GUESS
    is_in_call = first == pointer.lines[0] or first in trace.calls[pointer.call].lines_run
    call = pointer.call if is_in_call else _call_that_runs(first, trace)
    if reason in _CERTAIN or chances.get(first, 0) >= _LIKELY:
        return Pointer(reason, call, lines)
    return Pointer(Reason.UNSURE, call, lines) if chances[likely[0]] >= _WORTH_A_GUESS else None


def _call_that_runs(line: int, trace: Trace) -> int:
    return max((i for i, call in enumerate(trace.calls) if line in call.lines_run), default=0)
