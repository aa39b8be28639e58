"""Turn each of torch's operations into steps, at the student's line that led to it."""

import re
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from torch import Tensor, nn

from grader.recording.tracing.python_steps import PythonSteps
from grader.recording.tracing.step_log import StepLog, memory_of, tensors_in
from grader.recording.tracing.summary import summarise
from grader.recording.tracing.trace import Step, StepKind

_REARRANGING = {
    *("view", "reshape", "view_as", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("transpose", "t", "permute", "movedim", "moveaxis", "swapaxes", "__get__", "contiguous"),
    *("expand", "expand_as", "broadcast_to", "repeat", "repeat_interleave", "tile"),
    *("__getitem__", "select", "narrow", "chunk", "split", "tensor_split", "unbind"),
    *("cat", "concat", "stack", "clone", "detach"),
    *("to", "type", "type_as", "float", "double", "half", "long", "bool"),
}
_RANDOM = ("rand", "multinomial", "bernoulli", "normal", "uniform", "exponential")
# These read only the shape, dtype and device of their second tensor, or of every one.
_READ_THE_FIRST = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
_READ_NONE = ("new_", "zeros_like", "ones_like", "full_like", "empty_like")
_SAME_AS = {"truediv": "div", "einsum": "matmul", "bmm": "matmul", "mm": "matmul"}
_SAME_AS |= {"where": "masked_fill", "amax": "max", "logical_and": "and", "linear": "layer"}
_READ_OUT = {"item", "tolist", "__int__", "__float__", "__bool__", "__index__", "numpy"}


@dataclass(frozen=True)
class Operation:
    step: Step  # for each tensor that it gives
    place: object  # the student's expression that led to it
    read: list[Tensor]
    inside_a_layer: bool
    statement_read: list[int]


class TensorSteps:
    def __init__(self, log: StepLog, python: PythonSteps) -> None:
        self.inputs: set[int] = set()  # the memory of the present call's arguments
        self._log, self._python = log, python

    def before(self, frame: FrameType, name: str, args: Any, kwargs: Any) -> Operation | None:
        """Call it first, since an operation may overwrite what it reads."""
        layers, inside_a_layer = [], False
        own: FrameType | None = frame
        while own is not None and own not in self._python.functions:
            if own.f_code.co_varnames[:1] == ("self",):
                owner = own.f_locals.get("self")
                inside_a_layer |= isinstance(owner, nn.Module)
                layers += [self._log.layers[id(owner)][1]] if id(owner) in self._log.layers else []
            own = own.f_back
        if own is None:
            return None
        source, function = self._python.source, self._python.functions[own]
        read = list(tensors_in([*args, *kwargs.values()]))
        if name in _READ_OUT:
            function.read += map(self._log.step_of, read)
            return None
        read = [] if name.startswith(_READ_NONE) else read[:1] if name in _READ_THE_FIRST else read
        span, expression = source.expression(own)
        place = (own, own.f_lasti)
        behind = [self._log.parents_from(tensor, place) for tensor in read]
        parents = [step for steps, _ in behind for step in steps]
        parents += layers + self._python.named(own, span)
        is_random = name.startswith(_RANDOM) or any(chance for _, chance in behind)
        kind = (
            StepKind.REARRANGED
            if name in _REARRANGING and not inside_a_layer
            else StepKind.COMPUTED
        )
        step = Step(StepKind.RANDOM if is_random else kind, self._log.call, source.line(own))
        step.parents, step.expression = list(set(parents)), expression
        step.operation = "layer" if inside_a_layer else _plain(name)
        step.is_discarded = function.statement.discards(span) and f".{name}(" in expression
        if not inside_a_layer:
            numbers = [x for x in (*args, *kwargs.values()) if type(x) in (int, float)]
            self._python.call.numbers += numbers
        return Operation(step, place, read, inside_a_layer, function.read)

    def after(self, operation: Operation, name: str, args: Any, result: object) -> None:
        step, target = operation.step, args[0] if args else None
        is_write = name == "__setitem__"
        is_in_place = is_write or (result is target and _changes_in_place(name))
        for tensor in tensors_in(target if is_write else result):
            if tensor is target and not is_in_place:
                continue
            made = replace(step, names=[], kind=StepKind.WRITTEN if is_write else step.kind)
            if name.startswith(_RANDOM):
                bounds = [x for x in args if type(x) is int] if name.startswith("randint") else []
                extent = bounds[-1] - sum(bounds[:-1]) if bounds else 0
                made.summary = summarise([tensor.numel(), extent, 1.0])
            made.is_discarded &= not is_in_place
            made.changes_input = is_in_place and memory_of(tensor) in self.inputs
            made.cuts_gradient = (
                tensor.is_floating_point()
                and not operation.inside_a_layer
                and not tensor.requires_grad
                and any(each.requires_grad for each in operation.read)
            )
            self._log.made(tensor, made, operation.place, operation.inside_a_layer)
            if not operation.inside_a_layer:
                operation.statement_read.append(self._log.step_of(tensor))
                self._python.call.numbers += tensor.shape
                if is_in_place:
                    self._log.written(tensor)


def _plain(name: str) -> str:
    name = re.sub(r"^__[ri]?(?=add|sub|mul|truediv|div|pow|matmul|and|or)", "", name).strip("_")
    return _SAME_AS.get(name, name)


def _changes_in_place(name: str) -> bool:
    is_method = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
    return is_method or name.startswith("__i") or name in ("relu", "silu")
