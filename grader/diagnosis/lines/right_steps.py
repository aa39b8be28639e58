"""Summaries of the values that right answers compute in one test. They ship; the code doesn't."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from grader.recording.tracing.trace import Step, StepKind, Summary, Trace

_NOWHERE = 99.0  # as the last number of a summary: these numbers, in no known places


@dataclass(frozen=True)
class RightSteps:
    values: list[Summary] = field(default_factory=list)
    calls: list[list[int]] = field(default_factory=list)  # in which each of them is made
    uses: list[list[str]] = field(default_factory=list)  # the operations that it is given to
    numbers: list[list[float]] = field(default_factory=list)  # for each call
    named_numbers: list[dict[str, list[float]]] = field(default_factory=list)  # by variable
    layers: list[str] = field(default_factory=list)  # the kinds that are made
    # For each of the reference's calls: its results, as a shape and a dtype, and a summary.
    results: list[list[tuple[str, Summary]]] = field(default_factory=list)
    milestones: list[tuple[str, int, Summary]] = field(default_factory=list)  # words, and the call
    is_random: bool = False
    detaches: bool = False  # the reference cuts a gradient on the way to a result

    @classmethod
    def gather(cls, reference: Trace, others: Sequence[Trace], words: Mapping[str, str]) -> Self:
        """`words` names some of the reference's expressions and variables, in order."""
        traces, count = (reference, *others), len(reference.calls)
        steps = [step for trace in traces for step in _certain(trace) if step.call < count]
        random = after_chance(reference)
        returned = [index for call in reference.calls for index in call.results]

        def result(index: int) -> tuple[str, Summary]:
            step = reference.steps[index]
            return form_of(step), [] if index in random else _rounded(step.summary)

        return cls(
            *_values(traces, steps),
            *_numbers(traces, steps),
            layers=sorted({step.shown for step in steps if step.kind is StepKind.LAYER}),
            results=[list(map(result, call.results)) for call in reference.calls],
            milestones=[
                (name, step.call, _rounded(step.summary))
                for text, name in words.items()
                for step in _named(text, reference)
            ],
            is_random=not random.isdisjoint(returned),
            detaches=any(reference.steps[i].cuts_gradient for i in reference.behind(returned)),
        )


def _numbers(
    traces: Sequence[Trace], steps: Sequence[Step]
) -> tuple[list[list[float]], list[dict[str, list[float]]]]:
    numbers = [set[float]() for _ in traces[0].calls]
    named: list[dict[str, set[float]]] = [{} for _ in numbers]
    for trace in traces:
        for each, call in zip(numbers, trace.calls, strict=False):
            each.update(abs(n) for n in call.numbers if np.isfinite(float(n)))
    for step in filter(is_one_number, steps):
        numbers[step.call].add(step.summary[0])
        for name in step.names:
            named[step.call].setdefault(plain_name(name), set()).add(step.summary[0])
    return (
        [sorted({*_rounded(each)}) for each in numbers],
        [{name: sorted({*_rounded(x)}) for name, x in sorted(each.items())} for each in named],
    )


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


def _uses(trace: Trace) -> dict[int, set[str]]:
    """By each step's id: the operations that are given it, as it is or rearranged."""
    uses = {id(step): set[str]() for step in trace.steps}
    for step in reversed(trace.steps):
        names = uses[id(step)] if step.kind is StepKind.REARRANGED else {step.operation} - {""}
        for parent in step.parents:
            uses[id(trace.steps[parent])] |= names
    return uses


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
    return [_rounded([share**0.5, share**0.5, curve, _NOWHERE])]


def summary_with_kind(step: Step) -> Summary:
    """A mask is not the same as its ones and zeros: one blocks, and the other is added."""
    is_float = step.dtype.startswith(("torch.float", "torch.bfloat"))
    is_ones_and_zeros = abs(step.summary[0] - step.summary[1]) < 1e-9 and not step.is_uniform
    return [*step.summary[:3], step.summary[3] + 50 * (is_float and is_ones_and_zeros)]


def _values(
    traces: Sequence[Trace], steps: Sequence[Step]
) -> tuple[list[Summary], list[list[int]], list[list[str]]]:
    """Those that differ by more than rounding, each with all of its calls and its uses."""
    used = {key: names for trace in traces for key, names in _uses(trace).items()}
    tensors = [step for step in steps if not is_one_number(step)]
    values = [(_rounded(summary_with_kind(s)), s.call, sorted(used[id(s)])) for s in tensors]
    values += [(summary, step.call, []) for step in tensors for summary in _opposite(step)]
    kept: list[tuple[Summary, set[int], set[str]]] = []
    for summary, call, uses in sorted(values):
        room = (1e-6 * summary[0], 2e-6, 2e-6, 4e-6)
        for other, calls, all_uses in kept[-4:]:
            if all(abs(a - b) <= r for a, b, r in zip(summary, other, room, strict=True)):
                calls.add(call)
                all_uses.update(uses)
                break
        else:
            kept.append((summary, {call}, set(uses)))
    return [k[0] for k in kept], [sorted(k[1]) for k in kept], [sorted(k[2]) for k in kept]


def _rounded(numbers: Iterable[float]) -> list[float]:
    return [float(f"{x:.7g}") if abs(x) > 1e-30 else 0.0 for x in numbers]
