"""Find the steps of a trace at which a wrong result went wrong.

A step is **good** if a right answer computes its value too. The **suspects** lead to the wrong
result, are not good, and lead to nothing good: a right detour rejoins a good value.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from grader.diagnosis.right_steps import (
    Matcher,
    RightSteps,
    after_chance,
    form_of,
    is_one_number,
    plain_name,
)
from grader.recording.tracing.trace import NO_LINE, Step, StepKind, Trace

_NO_EVIDENCE = (StepKind.INPUT, StepKind.OTHER)
_MOVES = (StepKind.REARRANGED, StepKind.WRITTEN)
_SMALL = 24  # a smaller integer is some right answer's by chance


class Comparison:
    """One trace, held against the right answers' steps in the same test."""

    def __init__(self, trace: Trace, right: RightSteps, tolerance: float) -> None:
        """`tolerance` is for a single entry. A summary averages many, so it gets less."""
        self.trace, self.right, self.matcher = trace, right, Matcher(right, 0.3 * tolerance)
        self._steps = trace.steps
        self._uncertain = after_chance(trace) if right.is_random else set()

    @cached_property
    def good(self) -> set[int]:
        return {
            index
            for index, step in enumerate(self._steps)
            if step.kind is StepKind.INPUT or self.matcher.has_value(step)
        }

    @cached_property
    def _assignments(self) -> Counter[tuple[int, str]]:
        return Counter((step.call, name) for step in self._steps for name in step.names)

    def is_misnamed(self, index: int) -> bool:
        """Whether right answers have a variable of its name, and always another number in it."""
        step = self._steps[index]
        if not (is_one_number(step) and step.summary and step.names):
            return False
        if self._assignments[step.call, step.names[0]] > 1:  # it varies, here as there
            return False
        name, size = plain_name(step.names[0]), step.summary[0]
        named = self.right.named_numbers
        theirs = [x for each in named[step.call : step.call + 1] for x in each.get(name, ())]
        theirs = theirs or [x for each in named for x in each.get(name, ())]
        near = [
            x
            for x in theirs
            if math.isclose(x, size, rel_tol=1e-4) or math.isclose(x * size, 1, rel_tol=1e-4)
        ]
        return len(name) > 1 and bool(theirs) and not near

    def wrong_results(self, call: int) -> list[int]:
        """Those of a call that are known to be unlike the reference's."""
        if call >= len(self.right.results):
            return []
        ours, theirs = self.trace.calls[call].results, self.right.results[call]
        if len(ours) != len(theirs):
            return ours
        return [
            index
            for index, (form, summary) in zip(ours, theirs, strict=True)
            if not self._is_same(self._steps[index], form, summary)
        ]

    def suspects(self, results: Iterable[int]) -> list[int]:
        """In the order in which they were made."""
        found, waiting = set[int](), list(results)
        while waiting:
            if (index := waiting.pop()) not in found and (
                index not in self.good
                or index in self._uncertain
                or self._steps[index].is_uniform
                or self.is_misnamed(index)
            ):
                found.add(index)
                waiting += self._steps[index].parents
        unknown = found - self.good - self._cleared
        wrong = (index for index in found if index in unknown or self.is_misnamed(index))
        return sorted(filter(self._can_be_blamed, wrong))

    def repeats_before(self, index: int) -> list[int]:
        """The good values that a step is given, and which an earlier line had already computed."""
        steps, found, waiting = self._steps, [], list(self._steps[index].parents)
        while waiting:
            step = steps[at := waiting.pop()]
            if step.kind is StepKind.REARRANGED or (
                step.line == steps[index].line and step.summary
            ):
                waiting += step.parents
            elif step.names and self.is_vouched_for(at) and not self.is_setting(at):
                earlier = [s for s in steps[:at] if s.call == step.call and s.summary]
                twins = [
                    s.summary
                    for s in earlier
                    if s.line not in (step.line, NO_LINE) and s.shown == step.shown
                ]
                found += [at] * bool(self.matcher.near(step, twins).all(1).any())
        return found

    def is_vouched_for(self, index: int) -> bool:
        """Whether it is good, and could hardly be so by chance."""
        return index in self.good and bool(self._vouches_for(index))

    def is_setting(self, index: int) -> bool:
        """Whether it is a number, a mask or the like: one of many that right answers have."""
        return self._levels[index] < 3

    def is_moved(self, index: int) -> bool:
        """Whether it only holds its numbers in other places than a right answer does."""
        return self._steps[index].kind in _MOVES or self.matcher.has_numbers(self._steps[index])

    def _is_in_constructor(self, step: Step) -> bool:
        calls = self.trace.calls[step.call : step.call + 1]
        return not any(call.results for call in calls)

    def _is_same(self, step: Step, form: str, summary: list[float]) -> bool:
        if form and form_of(step) != form:
            return False
        return not summary or bool(self.matcher.near(step, [summary]).all())

    def _can_be_blamed(self, index: int) -> bool:
        step = self._steps[index]
        is_comparable = bool(step.summary) and (
            index not in self._uncertain or step.kind is StepKind.RANDOM
        )
        if step.kind is StepKind.LAYER:  # one of a kind that they don't use may well be right
            return step.shown in self.right.layers
        if step.kind in (StepKind.REARRANGED, StepKind.RANDOM) and self._is_in_constructor(step):
            return False  # it copies or fills parameters, which the test then sets
        if step.is_uniform and self._levels[index] < 3:  # a blank, to be filled in
            return False
        return is_comparable and step.line != NO_LINE and step.kind not in _NO_EVIDENCE

    @cached_property
    def _cleared(self) -> set[int]:
        """The steps that lead to a good value which could hardly have come about by chance."""
        # By what each can vouch for: a right token, for one, may come from wrong logits.
        reach: dict[int, int] = {}
        for index in reversed(range(len(self._steps))):
            step = self._steps[index]
            level = max(reach.get(index, 0), self._vouches_for(index))
            for parent in step.parents if level else ():
                reach[parent] = max(reach.get(parent, 0), level)
        return {index for index, level in reach.items() if level >= self._levels[index]}

    def _vouches_for(self, index: int) -> int:
        step = self._steps[index]
        if (
            step.kind in (*_NO_EVIDENCE, StepKind.LAYER, StepKind.RANDOM)
            or not step.summary
            or step.is_uniform
        ):
            return 0
        is_small_integer = step.summary[0] <= _SMALL and step.summary[0].is_integer()
        if abs(step.summary[1]) in (0, 1) and is_small_integer:
            return 0
        if index in self.good:
            return 0 if self.is_misnamed(index) else self._levels[index]
        # The right numbers, in a layout of its own, out of two tensors: those were lined up right.
        tensors = [p for p in step.parents if self._levels[p] == 3]
        is_product = step.kind is StepKind.COMPUTED and len(tensors) > 1
        return self._levels[index] if is_product and self.matcher.has_numbers(step) else 0

    @cached_property
    def _levels(self) -> list[int]:
        """Python's numbers; other tensors; those that come from float inputs; and layers."""
        levels: list[int] = []
        for step in self._steps:
            is_fed = step.kind is StepKind.INPUT or any(levels[p] >= 3 for p in step.parents)
            if step.kind is StepKind.LAYER:
                levels.append(4)  # much of what a wrong layer computes is right
            elif step.dtype.startswith("torch."):
                levels.append(3 if "float" in step.dtype and is_fed else 2)
            else:
                levels.append(1)
        return levels
