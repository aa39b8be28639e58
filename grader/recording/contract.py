"""Wrap an answer so that every call is held to the exercise's contract."""

import inspect
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from grader.lessons.lesson import Exercise, Signature
from grader.recording.recording import RecordedTest, Stop

MAX_SHOWN_ELEMENTS = 16


class BrokenContract(BaseException):
    """Ends a test. Not an Exception, so that the answer's own `except` can't swallow it."""

    def __init__(self, stop: Stop, **details: object) -> None:
        self.stop = stop
        self.details = {name: str(fact) for name, fact in details.items()}


class ContractWatcher:
    def __init__(self, exercise: Exercise, parts: Collection[str], recorded: RecordedTest) -> None:
        self._exercise = exercise
        self._parts = parts
        self._test = recorded

    def wrap(self, answer: Any) -> Any:
        name, calls = self._exercise.name, self._exercise.calls
        if not calls:
            return answer
        if not callable(answer):
            raise BrokenContract(Stop.NOT_CALLABLE, name=name, got=_kind(answer))
        if name in calls:
            return self._watched(answer, calls[name])
        return lambda *args, **kwargs: self._construct(answer, args, kwargs)

    def _construct(self, answer: Any, args: Any, kwargs: Any) -> Any:
        name, calls = self._exercise.name, self._exercise.calls
        instance = self._watched(answer, calls["__init__"])(*args, **kwargs)
        if "forward" in calls and not isinstance(instance, nn.Module):
            raise BrokenContract(Stop.NOT_A_MODULE, name=name)
        for method, call in calls.items():
            if method.startswith("_"):
                continue
            if getattr(type(instance), method, nn.Module.forward) is nn.Module.forward:
                raise BrokenContract(Stop.NO_METHOD, name=name, method=method)
            setattr(instance, method, self._watched(getattr(instance, method), call))
        return instance

    def _watched(self, function: Callable[..., Any], call: Signature) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            arguments = _bind(function, call, args, kwargs)
            inputs = {name: x for name, x in arguments.items() if isinstance(x, Tensor)}
            originals = {name: x.detach().clone() for name, x in inputs.items()}
            if not self._test.call and call.returns != "None":
                shown = ", ".join(f"{name}={_show(x)}" for name, x in arguments.items())
                self._test.call = f"{call.signature.split('(')[0]}({shown})"
            off_limits = self._exercise.off_limits
            with _OffLimits(off_limits, self._parts) if off_limits else nullcontext():
                result = function(*args, **kwargs)
            for name, original in originals.items():
                if not _unchanged(inputs[name], original):
                    self._test.changed_input = name
            _check_result(result, call)
            return result

        watched.__self__ = getattr(function, "__self__", None)  # type: ignore[attr-defined]
        return watched


class _OffLimits(TorchFunctionMode):
    def __init__(self, names: Collection[str], parts: Collection[str]) -> None:
        self._names = names
        self._parts = parts

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # torch.softmax, torch._softmax, torch.special.softmax and aten's softmax.int are one.
        name = getattr(func, "__name__", "").split(".")[0].strip("_").removeprefix("special_")
        if name in self._names and not self._inside_a_part(sys._getframe()):
            raise BrokenContract(Stop.OFF_LIMITS, name=name)
        return func(*args, **(kwargs or {}))

    def _inside_a_part(self, frame: FrameType | None) -> bool:
        while frame is not None:
            is_notebook_code = frame.f_globals.get("__name__", "__main__") == "__main__"
            if is_notebook_code and frame.f_code.co_qualname.split(".")[0] in self._parts:
                return True
            frame = frame.f_back
        return False


def _bind(function: Callable[..., Any], call: Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in
        return {}
    try:
        return signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        got = ", ".join(signature.parameters)
        raise BrokenContract(
            Stop.SIGNATURE, wanted=call.signature, got=got, message=error
        ) from None


def _check_result(result: object, call: Signature) -> None:
    name, returns = call.signature.split("(")[0], call.returns
    if result is None and "None" not in returns:
        raise BrokenContract(Stop.RETURNS_NONE, name=name)
    if returns == "Tensor" and not isinstance(result, Tensor):
        raise BrokenContract(Stop.NOT_A_TENSOR, name=name, got=_kind(result))
    if returns.startswith("tuple[Tensor") and set(returns[6:-1].split(", ")) == {"Tensor"}:
        count = returns.count("Tensor")
        items = result if isinstance(result, tuple | list) else ()
        if [isinstance(item, Tensor) for item in items] != [True] * count:
            raise BrokenContract(Stop.NOT_A_TUPLE, name=name, count=count, got=_kind(result))


def _kind(value: object) -> str:
    if isinstance(value, tuple):
        return f"a tuple ({', '.join(map(_kind, value[:4]))})"
    if isinstance(value, np.ndarray):
        return "a NumPy array"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _unchanged(tensor: Tensor, original: Tensor) -> bool:
    same_kind = tensor.shape == original.shape and tensor.dtype == original.dtype
    return same_kind and torch.equal(tensor.detach().nan_to_num(), original.nan_to_num())


def _show(value: object) -> str:
    if isinstance(value, Tensor):
        if value.numel() > MAX_SHOWN_ELEMENTS:
            return f"<shape {tuple(value.shape)}>"
        is_float = value.is_floating_point()
        return str((value.double().round(decimals=3) if is_float else value).tolist())
    if isinstance(value, float):
        return f"{value:.4g}"
    return repr(value) if isinstance(value, int | str | None) else "…"
