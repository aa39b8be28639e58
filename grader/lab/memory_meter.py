"""Measure the tensors that a piece of code makes, on any device."""

import weakref
from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor

from grader.torch_internals import watch_operations

# torch.tensor(...) fills its result unseen, and then passes it through this operation.
_LIFT_FRESH = torch.ops.aten.lift_fresh.default


class MemoryMeter:
    """Watches the tensors that are made inside `with MemoryMeter() as meter:`.

    A view of a tensor takes no new memory, so it isn't counted. Neither is the scratch space that
    one of torch's kernels uses inside itself. What autograd saves counts for as long as it is kept.

    largest: the numbers in the largest single tensor
    peak_numbers, peak_bytes: the most that was held at any one time
    """

    def __init__(self) -> None:
        self.largest = self.peak_numbers = self.peak_bytes = 0
        self._numbers = self._bytes = 0

    def __enter__(self) -> Self:
        self._watching = watch_operations(self._count)
        self._watching.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._watching.__exit__(*error)

    def _count(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if func.is_view and func is not _LIFT_FRESH:
            return result
        given = () if func is _LIFT_FRESH else (*args, *kwargs.values())
        known = [tensor.untyped_storage() for tensor in _tensors(given)]
        for tensor in _tensors((result,)):
            storage = tensor.untyped_storage()
            if not any(storage is other for other in known):
                known.append(storage)
                size = storage.nbytes()
                numbers = size // tensor.element_size()
                self.largest = max(self.largest, numbers)
                self._hold(numbers, size)
                weakref.finalize(storage, self._hold, -numbers, -size)
        return result

    def _hold(self, numbers: int, size: int) -> None:
        self._numbers += numbers
        self._bytes += size
        self.peak_numbers = max(self.peak_numbers, self._numbers)
        self.peak_bytes = max(self.peak_bytes, self._bytes)


def _tensors(values: tuple[Any, ...] | list[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor) and value.layout is torch.strided:
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)
