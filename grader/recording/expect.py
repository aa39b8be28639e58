"""The `expect` fixture. It only records: the judge compares, in another place."""

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grader.recording.calls import CallLog
from grader.recording.pretend_gpu import device_fault
from grader.recording.recording import TOLERANCE, RecordedTest, Value, ValueName
from grader.recording.sample import stream
from grader.recording.student_lines import OwnCode

MAX_ELEMENTS = 1_000_000
MAX_TOLERANCE = 0.5
_HALF_TOLERANCES = {"torch.float16": 1e-2, "torch.bfloat16": 5e-2}


# For each name under which a value is recorded: what messages call it, and then its axes' names.
Descriptions = Mapping[str, str | tuple[str, ...]]


class Expect:
    def __init__(
        self, recorded: RecordedTest, log: CallLog, descriptions: Descriptions, own: OwnCode
    ) -> None:
        self._test = recorded
        self._log = log
        self._descriptions = descriptions
        self._own = own

    def __call__(self, *, tolerance: float | None = None, **values: object) -> None:
        """Each value must equal the reference's in kind, shape and, within tolerance, numbers."""
        if not values:
            self._test.flaw = "`expect` is given no value"
        for name, result in values.items():
            value = self._record(ValueName(name), result, tolerance)
            description = self._descriptions.get(name) or self._log.name_of(result)
            value.subject, *layouts = [description] if isinstance(description, str) else description
            value.axes = _axes(layouts, value.shape, self._test.sizes)
            value.calls = [] if self._test.hidden else self._log.sources_of(result)

    def that(self, holds: object, diagnosis: str) -> None:
        """A property that must hold. `diagnosis` is fixed text, true of any code that breaks it."""
        if callable(holds) or isinstance(holds, Iterator | tuple | str):
            self._test.flaw = f"`expect.that` is given a {type(holds).__name__}: always true"
        claims = self._test.claims
        claims[diagnosis] = claims.get(diagnosis, True) and bool(holds)

    def same(self, a: Tensor, b: Tensor, diagnosis: str, tolerance: float = TOLERANCE) -> None:
        """Two of the answer's own results must agree."""
        self._check_tolerance(tolerance)
        if a is b:
            self._test.flaw = "`expect.same` is given one tensor twice"
        # That fails the test too, but `diagnosis` may not be why.
        incomparable = a.shape != b.shape or bool(a.isnan().any() or b.isnan().any())
        self._test.incomparable |= incomparable
        agree = incomparable or torch.allclose(a.double(), b.double(), tolerance, tolerance)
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
        if self._test.trace is not None:  # the tracer reads tensors as no GPU would allow
            return
        if found := device_fault(function, args, kwargs, self._own):
            test = self._test
            test.device_fault, test.device_line = found.fault, found.line
            test.device_origin = found.origin

    def _record(
        self, name: ValueName, result: object, tolerance: float | None, scale: float | None = None
    ) -> Value:
        self._check_tolerance(tolerance or 0.0)
        value = _to_value(result)
        value.tolerance = tolerance or _HALF_TOLERANCES.get(value.kind, TOLERANCE)
        value.scale = scale
        values = self._test.values
        while str(name) in values:
            name = replace(name, repeat=name.repeat + 1)
        values[str(name)] = value
        return value

    def _check_tolerance(self, tolerance: float) -> None:
        if not tolerance <= MAX_TOLERANCE:
            self._test.flaw = f"a tolerance of {tolerance:g} lets almost anything pass"


def _axes(layouts: Sequence[str], shape: list[int], sizes: Mapping[str, int]) -> list[str]:
    """From the first layout, such as "... queries keys", that fits the shape and the sizes."""
    for layout in layouts:
        names = layout.split()
        if names[0] == "...":
            names = [""] * (len(shape) - len(names) + 1) + names[1:]
        names = [name if name.isidentifier() else "" for name in names]
        if len(names) == len(shape) and all(
            sizes.get(name, size) == size for name, size in zip(names, shape, strict=True)
        ):
            return names
    return []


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
