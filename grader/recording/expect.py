"""The `expect` fixture. It only records: the judge compares, in another place."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grader.recording.pretend_gpu import device_fault
from grader.recording.recording import RecordedTest, Value, ValueName
from grader.recording.sample import stream

MAX_ELEMENTS = 1_000_000
TOLERANCE = 1e-4
_HALF_TOLERANCES = {"torch.float16": 1e-2, "torch.bfloat16": 5e-2}


class Expect:
    def __init__(self, recorded: RecordedTest) -> None:
        self._test = recorded

    def __call__(self, *, tolerance: float | None = None, **values: object) -> None:
        """Each value must equal the reference's in kind, shape and, within tolerance, numbers."""
        for name, value in values.items():
            self._record(ValueName(name), value, tolerance)

    def that(self, holds: object, diagnosis: str) -> None:
        """A property that must hold. `diagnosis` is fixed text, true of any code that breaks it."""
        claims = self._test.claims
        claims[diagnosis] = claims.get(diagnosis, True) and bool(holds)

    def same(self, a: Tensor, b: Tensor, diagnosis: str, tolerance: float = TOLERANCE) -> None:
        """Two of the answer's own results must agree."""
        comparable = a.shape == b.shape and bool(a.isfinite().all())
        agree = not comparable or torch.allclose(a.double(), b.double(), tolerance, tolerance)
        self.that(agree, diagnosis)

    def gradients(
        self,
        output: Tensor,
        module: nn.Module | None = None,
        *,
        tolerance: float = 1e-3,
        **inputs: Tensor,
    ) -> None:
        """The gradients of a fixed mix of `output`, for `inputs` and the module's parameters."""
        parameters = sorted(module.named_parameters()) if module is not None else []
        leaves = inputs | {name: p for name, p in parameters if p.requires_grad}
        gradients: tuple[Tensor | None, ...] = (None,) * len(leaves)
        if output.requires_grad:
            mix = torch.tensor(stream("mix").standard_normal(output.shape), dtype=output.dtype)
            gradients = torch.autograd.grad(
                (output * mix).sum(), [*leaves.values()], allow_unused=True
            )
        # One scale for all: a gradient that is zero but for rounding has no scale of its own.
        sizes = [g.double().square().mean().sqrt().item() for g in gradients if g is not None]
        for name, gradient in zip(leaves, gradients, strict=True):
            self._record(ValueName(name, True), gradient, tolerance, max(sizes, default=None))

    def runs_on_gpu(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        """With its tensor and module arguments on a GPU, the call must keep to that device.

        Pass `device="cuda"` to a function that is told its device. Make this a test's last line.
        """
        if fault := device_fault(function, args, kwargs):
            self._test.device_fault, self._test.device_line = fault

    def _record(
        self, name: ValueName, result: object, tolerance: float | None, scale: float | None = None
    ) -> None:
        value = _to_value(result)
        value.tolerance = tolerance or _HALF_TOLERANCES.get(value.kind, TOLERANCE)
        value.scale = scale
        values = self._test.values
        while str(name) in values:
            name = replace(name, repeat=name.repeat + 1)
        values[str(name)] = value


def _to_value(result: object) -> Value:
    if isinstance(result, Tensor):
        value = Value(str(result.dtype), list(result.shape), None)
        if result.numel() <= MAX_ELEMENTS and not result.is_complex():
            tensor = result.detach().cpu().clone()
            value.array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        return value
    if isinstance(result, numbers.Number | np.bool_ | list | tuple):
        try:
            array = np.array(result)
        except (ValueError, TypeError, RuntimeError):
            array = np.array(None)
        if array.dtype.kind in "bif" and array.size <= MAX_ELEMENTS:
            return Value("list" if array.ndim else "number", list(array.shape), array)
    return Value("None" if result is None else f"a {type(result).__name__}", [], None)
