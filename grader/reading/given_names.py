"""The names that an answer may use without defining or importing them."""

import builtins
from typing import Any, Self

PRELUDE = """\
import math

import torch
import torch.nn.functional as F
from einops import einsum, rearrange, reduce, repeat
from torch import Tensor, nn
"""
PRELUDE_NAMES = {"math", "torch", "F", "einsum", "rearrange", "reduce", "repeat", "Tensor", "nn"}


class _IdleShell:
    """Accepts whatever is asked of IPython's shell, and does nothing."""

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        pass


def _display(*values: object, **options: Any) -> None:
    for value in values:
        print(repr(value))


# What IPython adds to the built-ins.
IPYTHON_NAMES: dict[str, Any] = {
    "display": _display,
    "get_ipython": _IdleShell,
    "__IPYTHON__": True,
}
BUILT_IN_NAMES = {*dir(builtins), *IPYTHON_NAMES}
