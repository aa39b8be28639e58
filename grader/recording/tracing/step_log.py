"""The steps of a trace so far, and which of them made each tensor."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grader.recording.tracing.source import CannotFollow
from grader.recording.tracing.summary import summarise
from grader.recording.tracing.trace import MAX_STEPS, NO_LINE, Step, StepKind, Trace

MAX_ELEMENTS = 4_000_000  # in all the tensors that it sees
MAX_ITEMS = 200  # of a Python list
MAX_SHOWN = 30  # characters


@dataclass
class _Made:
    tensor: Tensor  # kept, so that its id stays its own
    step: int | Step  # a Step is not in the trace yet, and may never need to be
    place: object = None  # the expression that made it
    writes: int = 0  # how many its memory had had


class StepLog:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.call = 0
        self.layers: dict[int, tuple[object, int]] = {}  # by id: each module, and its step
        self._made: dict[int, _Made] = {}
        self._writes: dict[int, list[int]] = {}  # the steps that wrote into each block of memory
        self._elements = 0

    def add(self, step: Step) -> int:
        if len(self.trace.steps) >= MAX_STEPS:
            raise CannotFollow
        step.parents = sorted(set(step.parents))
        self.trace.steps.append(step)
        return len(self.trace.steps) - 1

    def made(self, tensor: Tensor, step: Step, place: object, hidden: bool = False) -> None:
        """A `hidden` tensor, made inside a layer, becomes a step only if it is used outside."""
        if isinstance(tensor, torch.nn.Parameter):  # the test sets it afterwards
            step, hidden = Step(StepKind.INPUT, self.call, NO_LINE), False
        self._elements += tensor.numel()
        if self._elements > MAX_ELEMENTS:
            raise CannotFollow
        known = step if hidden else self.add(_described(step, tensor))
        writes = len(self._writes.get(memory_of(tensor), ()))
        self._made[id(tensor)] = _Made(tensor, known, place, writes)

    def written(self, tensor: Tensor) -> None:
        """Other views of its memory have changed with it."""
        writes = self._writes.setdefault(memory_of(tensor), [])
        writes.append(self.step_of(tensor))
        self._made[id(tensor)].writes = len(writes)

    def step_of(self, tensor: Tensor) -> int:
        if id(tensor) not in self._made:
            self.made(tensor, Step(StepKind.INPUT, self.call, NO_LINE), None)
        made = self._made[id(tensor)]
        if isinstance(made.step, Step):
            made.step = self.add(_described(made.step, tensor))
        writes = self._writes.get(memory_of(tensor), [])
        if len(writes) > made.writes and not isinstance(tensor, torch.nn.Parameter):
            last = self.trace.steps[writes[-1]]
            parents = [made.step, *writes[made.writes :]]
            step = Step(StepKind.WRITTEN, self.call, last.line, parents)
            made.step, made.writes = self.add(_described(step, tensor)), len(writes)
        return made.step

    def parents_from(self, tensor: Tensor, place: object) -> tuple[list[int], bool]:
        """The steps behind a tensor that `place` uses, and whether chance has a part in it."""
        made = self._made.get(id(tensor))
        if made and isinstance(made.step, Step) and made.place == place:
            return made.step.parents, made.step.kind is StepKind.RANDOM
        return [self.step_of(tensor)], False

    def add_value(self, value: object, step: Step) -> int:
        """A step for a Python value."""
        step.kind = StepKind.OTHER
        step.parents += [self.step_of(tensor) for tensor in tensors_in(value)]
        if (numbers := _numbers(value)) is not None:
            step.kind, step.summary = StepKind.NUMBER, summarise(numbers)
            step.dtype = "float" if numbers.dtype.kind == "f" else "int"
            step.shown = as_shown(value)
        return self.add(step)


def as_shown(value: object) -> str:
    """A number, or as many whole entries of a list of numbers as fit beside a line."""
    if not isinstance(value, list | tuple):
        return f"{value:.5g}" if isinstance(value, float) else str(value)
    entries = textwrap.shorten(", ".join(map(as_shown, value)), MAX_SHOWN, placeholder=" …")
    return f"[{entries}]" if isinstance(value, list) else f"({entries}{',' * (len(value) == 1)})"


def tensors_in(value: object, depth: int = 3) -> Iterator[Tensor]:
    if type(value) in (Tensor, torch.nn.Parameter):
        yield value  # type: ignore[misc]
    elif depth and isinstance(value, list | tuple | dict) and len(value) <= MAX_ITEMS:
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item, depth - 1)


def memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _numbers(value: object) -> np.ndarray | None:
    items: Any = value if isinstance(value, list | tuple) else [value]
    are_numbers = all(type(x) in (int, float, bool) and abs(x) < 2**62 for x in items[:MAX_ITEMS])
    return np.array(value) if are_numbers and 0 < len(items) <= MAX_ITEMS else None


def _described(step: Step, tensor: Tensor) -> Step:
    step = replace(
        step, shown=str(tuple(tensor.shape)), dtype=str(tensor.dtype), size=tensor.numel()
    )
    if isinstance(tensor, torch.nn.Parameter):
        return step
    plain = torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
    array = plain.to("cpu", torch.float64).numpy()
    step.summary = summarise(array) if step.kind is not StepKind.RANDOM else step.summary
    step.has_nan = bool(np.isnan(array).any() or (array == np.inf).any())
    step.is_uniform = bool(array.size > 1 and array.min() == array.max())
    return step
