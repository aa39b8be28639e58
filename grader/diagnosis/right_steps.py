"""Summaries of the values that right answers compute in one test. They ship; the code doesn't."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np

from grader.recording.recording import Array
from grader.recording.tracing.trace import Step, StepKind, Summary, Trace

_EXACT = 3e-6  # what is left of an integer in a rounded summary


@dataclass(frozen=True)
class RightSteps:
    values: list[Summary] = field(default_factory=list)
    calls: list[list[int]] = field(default_factory=list)  # in which each of them is made
    numbers: list[list[float]] = field(default_factory=list)  # for each call
    named_numbers: list[dict[str, list[float]]] = field(default_factory=list)  # by variable
    layers: list[str] = field(default_factory=list)  # the kinds that are made
    # For each of the reference's calls: its results, as a shape and a dtype, and a summary.
    results: list[list[tuple[str, Summary]]] = field(default_factory=list)
    milestones: list[tuple[str, int, Summary]] = field(default_factory=list)  # words, and the call
    is_random: bool = False
    detaches: bool = False  # a result

    @classmethod
    def gather(cls, reference: Trace, others: Sequence[Trace], words: Mapping[str, str]) -> Self:
        """`words` names some of the reference's expressions and variables, in order."""
        traces = (reference, *others)
        steps = [step for trace in traces for step in _certain(trace)]
        numbers = [set[float]() for _ in reference.calls]
        named: list[dict[str, set[float]]] = [{} for _ in reference.calls]
        for trace in traces:
            for each, call in zip(numbers, trace.calls, strict=False):
                each.update(abs(n) for n in call.numbers if np.isfinite(float(n)))
        for step in steps:
            if is_one_number(step) and step.call < len(numbers):
                numbers[step.call].add(step.summary[0])
                for name in step.names:
                    named[step.call].setdefault(plain_name(name), set()).add(step.summary[0])
        values = [
            (_rounded(summary), step.call)
            for step in steps
            if not is_one_number(step) and step.call < len(numbers)
            for summary in (_marked(step), *_opposite(step))
        ]
        random = after_chance(reference)
        returned = [index for call in reference.calls for index in call.results]
        results = [
            [
                (form_of(step := reference.steps[i]), [] if i in random else _rounded(step.summary))
                for i in call.results
            ]
            for call in reference.calls
        ]
        return cls(
            *_distinct(values),
            [sorted({*_rounded(each)}) for each in numbers],
            [{name: sorted({*_rounded(x)}) for name, x in sorted(each.items())} for each in named],
            sorted({step.shown for step in steps if step.kind is StepKind.LAYER}),
            results,
            [
                (name, step.call, _rounded(step.summary))
                for text, name in words.items()
                for step in _named(text, reference)
            ],
            any(index in random for index in returned),
            any(reference.steps[index].cuts_gradient for index in reference.behind(returned)),
        )


class Matcher:
    """Compares a trace's steps with them."""

    def __init__(self, right: RightSteps, tolerance: float) -> None:
        self._right, self._tolerance = right, tolerance
        self._known = cache(self._known_in)

    def has_value(self, step: Step) -> bool:
        """A right answer has these numbers in these places, whatever the order of its axes."""
        values, numbers = self._known(step.call)
        if not step.summary:
            return False
        if is_one_number(step) or step.shown == "()":
            # To divide by a number is to multiply by its inverse.
            size, room = step.summary[0], min(self._room(step), 1e-4)
            if any((np.abs(numbers - x) <= room * x).any() for x in (size, 1 / (size or np.inf))):
                return True
        return bool(self.near(replace(step, summary=_marked(step)), values).all(1).any())

    def has_numbers(self, step: Step) -> bool:
        """A right answer has these numbers, in any places."""
        return bool(self.near(step, self._known(step.call)[0])[:, :3].all(1).any())

    def near(self, step: Step, summaries: Array | Sequence[Summary]) -> Array:
        """For each of `summaries`, and each of its four numbers."""
        theirs = np.asarray(summaries, float).reshape(-1, 4)
        if not step.summary:
            return np.zeros(theirs.shape, bool)
        room = self._room(step) * np.array([step.summary[0], 1, 2, 4])
        return np.asarray(np.abs(theirs - step.summary) <= room)

    def _known_in(self, call: int) -> tuple[Array, Array]:
        """What one answer works out in its constructor, another may work out in a later call."""
        right = self._right
        constructors = {index for index, results in enumerate(right.results) if not results}
        calls = set(range(len(right.results)))
        calls = calls if call in constructors else calls & (constructors | {call})
        values = [x for x, made in zip(right.values, right.calls, strict=True) if calls & {*made}]
        numbers = [number for index in calls for number in right.numbers[index]]
        return np.array(values).reshape(-1, 4), np.array(numbers)

    def _room(self, step: Step) -> float:
        return self._tolerance if "float" in step.dtype else _EXACT


def after_chance(trace: Trace) -> set[int]:
    """The steps that depend on a random draw, and so differ from one right answer to the next."""
    found: set[int] = set()
    for index, step in enumerate(trace.steps):
        if step.kind is StepKind.RANDOM or found.intersection(step.parents):
            found.add(index)
    return found


def _certain(trace: Trace) -> list[Step]:
    random, calls = after_chance(trace), len(trace.calls)
    return [
        step
        for index, step in enumerate(trace.steps)
        if step.summary and step.call < calls
        if index not in random or step.kind is StepKind.RANDOM
    ]


def is_one_number(step: Step) -> bool:
    return step.kind is StepKind.NUMBER and step.shown[:1] not in "[("


def plain_name(name: str) -> str:
    return name.removeprefix("self.").lower()


def form_of(step: Step) -> str:
    return step.shown + step.dtype if step.dtype.startswith("torch.") else ""


def _named(text: str, trace: Trace) -> list[Step]:
    steps = _certain(trace)
    if text.isidentifier():
        assigned = [step for step in steps if text in step.names]
        last_line = {step.call: step.line for step in assigned}
        return [step for step in assigned if step.line == last_line[step.call]]
    # A method's call that is spread over several lines is placed at the last of them.
    text = " ".join(text.split())
    ends = [step.expression for step in steps if step.expression and text.endswith(step.expression)]
    made = [step for step in steps if ends and step.expression == max(ends, key=len)]
    on_the_way = {id(trace.steps[parent]) for step in made for parent in step.parents}
    return [step for step in made if id(step) not in on_the_way]


def _opposite(step: Step) -> list[Summary]:
    """The numbers of a mask's opposite, in no place: some ways to block need that one."""
    share = 1 - step.summary[0] ** 2
    if step.dtype != "torch.bool" or share < 1e-9:
        return []
    curve = share * np.sin(2.3 / share**0.5 + 0.7) + (1 - share) * np.sin(0.7)
    return [_rounded([share**0.5, share**0.5, curve, 99.0])]


def _marked(step: Step) -> Summary:
    """A mask is not the same as its ones and zeros: one blocks, and the other is added."""
    is_float = step.dtype.startswith(("torch.float", "torch.bfloat"))
    is_ones_and_zeros = abs(step.summary[0] - step.summary[1]) < 1e-9 and not step.is_uniform
    return [*step.summary[:3], step.summary[3] + 50 * (is_float and is_ones_and_zeros)]


def _distinct(values: Iterable[tuple[Summary, int]]) -> tuple[list[Summary], list[list[int]]]:
    """Those that differ by more than rounding, and for each the calls in which it is made."""
    kept: list[tuple[Summary, set[int]]] = []
    for summary, call in sorted(values):
        room = (1e-6 * summary[0], 2e-6, 2e-6, 4e-6)
        for other, calls in kept[-4:]:
            if all(abs(a - b) <= r for a, b, r in zip(summary, other, room, strict=True)):
                calls.add(call)
                break
        else:
            kept.append((summary, {call}))
    return [summary for summary, _ in kept], [sorted(calls) for _, calls in kept]


def _rounded(numbers: Iterable[float]) -> list[float]:
    return [float(f"{x:.7g}") if abs(x) > 1e-30 else 0.0 for x in numbers]
