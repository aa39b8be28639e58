"""Apple's GPUs have no float64, and an answer that computes in it is right everywhere else."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}
_NUMPY_NARROWER = {"float64": np.float32, "complex128": np.complex64}


class Float32Instead(TorchFunctionMode):
    """Repeats in float32 a call that MPS has refused, and says so the first time."""

    _has_said_so = False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        try:
            return func(*args, **kwargs)
        except (TypeError, RuntimeError) as error:
            if "MPS" not in str(error) or not any(s in str(error) for s in ("float64", "Double")):
                raise
        narrowed = {name: _narrowed(value) for name, value in kwargs.items()}
        result = (Tensor.float if func is Tensor.double else func)(
            *map(_narrowed, args), **narrowed
        )
        if not self._has_said_so:
            self._has_said_so = True
            print("Your code asks for float64, which an Apple GPU lacks. There it gets float32.")
        return result


@cache
def narrow_float64() -> None:
    """From now on. Whatever runs on the CPU, such as `check`, still gets float64."""
    Float32Instead().__enter__()


def _narrowed(value: Any) -> Any:
    if value is float:  # as a dtype, it means float64
        return torch.float32
    if isinstance(value, torch.dtype):
        return _NARROWER.get(value, value)
    if isinstance(value, Tensor):
        return value.to(_narrowed(value.dtype))
    if isinstance(value, np.ndarray | np.generic) and value.dtype.name in _NUMPY_NARROWER:
        return value.astype(_NUMPY_NARROWER[value.dtype.name])
    return value
