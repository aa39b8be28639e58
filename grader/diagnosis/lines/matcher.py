"""Look a step's value up among those of the right answers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from grader.diagnosis.lines.right_steps import RightSteps, is_one_number, summary_with_kind
from grader.recording.recording import Array
from grader.recording.tracing.trace import Step, Summary

_EXACT = 3e-6  # what is left of an integer in a rounded summary


class Matcher:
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
        return bool(self.near(replace(step, summary=summary_with_kind(step)), values).all(1).any())

    def has_numbers(self, step: Step) -> bool:
        """A right answer has these numbers, in any places."""
        return bool(self.near(step, self._known(step.call)[0])[:, :3].all(1).any())

    def uses_of(self, step: Step) -> set[str]:
        """The operations to which right answers give these numbers."""
        if not step.summary:
            return set()
        same = self.near(replace(step, summary=summary_with_kind(step)), self._right.values)
        is_mask = abs(step.summary[0] - step.summary[1]) < 1e-9  # its places are all that it has
        compared = 4 if is_mask or "float" not in step.dtype else 3
        found = np.flatnonzero(same[:, :compared].all(1))
        return {name for index in found for name in self._right.uses[index]}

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
