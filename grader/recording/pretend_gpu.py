"""Would it run on a GPU? Follow CUDA's rules about devices while computing on the CPU.

Unlike fake or meta tensors, these hold real values, so a decoding loop can run to its end.
"""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from grader.recording.recording import DeviceFault
from grader.recording.student_lines import OwnCode, stack_of
from grader.torch_internals import CannotTell, is_inside_vmap, watch_operations

_GPU = torch.device("cuda", 0)
_MARK, _ORIGIN = "_on_pretend_gpu", "_made_at_line"
# These read another tensor's shape or values across devices, and stay where the first one is.
_FOLLOW_FIRST = {
    *("__setitem__", "copy_", "expand_as", "fill_", "index_put", "index_put_"),
    *("new_tensor", "reshape_as", "tensor_split", "view_as"),
}
_CANNOT_FOLLOW = {"get_device", "untyped_storage", "storage", "pin_memory"}


@dataclass(frozen=True)
class Misplaced:
    fault: DeviceFault
    line: str = ""  # the student's, where CUDA would raise
    origin: str = ""  # the one that made the tensor on the CPU


def device_fault(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], own: OwnCode
) -> Misplaced | None:
    """What would go wrong on a GPU. If there is no telling, it warns so."""
    for value in (function, *args, *kwargs.values()):
        owner = getattr(value, "__self__", value)
        moved = [*owner.parameters(), *owner.buffers()] if isinstance(owner, nn.Module) else value
        for tensor in _tensors(moved):
            setattr(tensor, _MARK, True)
    mode = _PretendGpu(own)
    try:
        with mode:
            result = function(*args, **kwargs)
    except Exception as error:
        if not mode.fault:
            warnings.warn(f"Can't tell if it runs on a GPU: {error!r}", CannotTell, stacklevel=2)
        return mode.fault
    if not mode.fault and (left := [t for t in _tensors(result) if t.ndim and not _on_gpu(t)]):
        mode.fault = Misplaced(DeviceFault.RESULT_ON_CPU, origin=_origin(left))
    if mode.fault and (mode.met_torchscript or _uses_torchscript(inspect.unwrap(function))):
        warnings.warn("Can't tell if TorchScript runs on a GPU.", CannotTell, stacklevel=2)
        return None
    return mode.fault


def _uses_torchscript(function: object) -> bool:
    """Its operations never come by a mode, so their results lose the mark."""
    if inspect.isfunction(function):
        return _names_torchscript(function.__code__, function.__globals__)
    return isinstance(function, torch.jit.ScriptFunction)


def _names_torchscript(code: CodeType, scope: dict[str, Any]) -> bool:
    return any(isinstance(scope.get(name), torch.jit.ScriptFunction) for name in code.co_names)


class _PretendGpu(TorchFunctionMode):
    def __init__(self, own: OwnCode) -> None:
        self.fault: Misplaced | None = None
        self.met_torchscript = False
        self._own = own

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "__get__" and _on_gpu(args[0]):
            facts = {"device": _GPU, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in facts:
                return facts[attribute]
        if name in _CANNOT_FOLLOW or (name == "type" and len(args) == 1 and not kwargs):
            raise CannotTell
        if any(map(is_inside_vmap, _tensors(args))):  # vmap drops the marks
            raise CannotTell
        if name in ("cuda", "cpu"):
            return _placed(args[0], name == "cuda", args[0])
        result, operands = _run_on_the_cpu(func, name, args, kwargs)
        target = self._destination(name, args, kwargs, operands)
        if isinstance(result, Tensor) and args and name in ("to", "as_tensor", "type", "type_as"):
            return _placed(result, target, args[0])
        if target and name != "__setitem__":
            for tensor in _tensors(result):
                setattr(tensor, _MARK, True)
        elif made := list(_tensors(result)):
            line = _origin(list(_tensors(args))) or self._own.line(stack_of(sys._getframe()))
            for tensor in made:
                setattr(tensor, _ORIGIN, line)
        return result

    def _destination(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[Tensor]
    ) -> bool:
        """Whether the result is on the GPU. Notes a fault where CUDA would raise."""
        named = [kwargs.get("device"), *(args[1:] if name == "to" else ())]
        if isinstance(kwargs.get("device"), int):
            return True
        for device in named:
            if isinstance(device, str | torch.device):
                return torch.device(device).type == "cuda"
        if name == "type" and not isinstance(kwargs.get("dtype", args[-1]), torch.dtype):
            return False  # such as torch.LongTensor, which is the CPU's
        if name in ("to", "type_as"):
            return _on_gpu(tensors[-1])
        if name in ("tensor", "as_tensor"):
            return _on_gpu(args[0]) if args else False
        if name in _FOLLOW_FIRST or (name == "__getitem__" and _on_gpu(args[0])):
            return _on_gpu(args[0])
        if not any(map(_on_gpu, tensors)):
            return False
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            self._note(DeviceFault.NUMPY, [])
        elif any(tensor.ndim and not _on_gpu(tensor) for tensor in tensors):
            self._note(DeviceFault.MIXED, tensors)
        return True

    def _note(self, fault: DeviceFault, tensors: list[Tensor]) -> None:
        stack = stack_of(sys._getframe())
        self.fault = self.fault or Misplaced(fault, self._own.line(stack), _origin(tensors))
        self.met_torchscript |= any(
            _names_torchscript(frame.f_code, frame.f_globals)
            for frame, _ in self._own.places(stack)
        )


def _run_on_the_cpu(
    func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, list[Tensor]]:
    """The result, and the tensors that went into it as tensors.

    One that stands for a plain number, as in `arange(lengths.max())`, is read back from any device.
    """
    tensors = list(_tensors([args, kwargs]))
    if name == "to":
        args = tuple("cpu" if isinstance(a, str | torch.device) else a for a in args)
    if kwargs.get("device") is not None:
        kwargs = kwargs | {"device": "cpu"}
    settled = [t for i, t in enumerate(tensors) if t.ndim or (i == 0 and hasattr(Tensor, name))]
    if any(map(_on_gpu, settled)) or not any(map(_on_gpu, tensors)):
        return func(*args, **kwargs), tensors
    read: set[int] = set()

    def note(operation: Any, given: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if operation.overloadpacket.__name__ in ("item", "_local_scalar_dense"):
            read.add(id(given[0]))
        return operation(*given, **options)

    with watch_operations(note) as is_watching:
        result = func(*args, **kwargs)
    if not is_watching:
        raise CannotTell
    return result, [tensor for tensor in tensors if id(tensor) not in read]


def _origin(tensors: list[Tensor]) -> str:
    return next(filter(None, (getattr(t, _ORIGIN, "") for t in tensors if not _on_gpu(t))), "")


def _placed(result: Tensor, on_gpu: bool, original: object) -> Tensor:
    if result is original and _on_gpu(result) != on_gpu:
        result = result.clone()
    setattr(result, _MARK, on_gpu)
    return result


def _on_gpu(value: object) -> bool:
    return getattr(value, _MARK, False)


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        # A subclass, such as `causal_lower_right`'s, places itself.
        if type(value) in (Tensor, nn.Parameter):
            yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
