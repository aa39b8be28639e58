"""Call the answer, and follow it for as long as the budget lasts."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from grader.recording.student_lines import OwnCode
from grader.recording.tracing.python_steps import PythonSteps
from grader.recording.tracing.step_log import StepLog, memory_of, tensors_in
from grader.recording.tracing.tensor_steps import TensorSteps
from grader.recording.tracing.trace import Trace, TracedCall

MAX_EVENTS = 30_000  # operations and lines
MAX_CALLS = 120


class Tracer(TorchFunctionMode):
    """For one test. Where it can't follow, it stops, and the answer goes on."""

    def __init__(self, own: OwnCode, is_right: bool) -> None:
        self.trace = Trace()
        self._log = StepLog(self.trace)
        self._python = PythonSteps(self._log, own, is_right)
        self._tensors = TensorSteps(self._log, self._python)
        self._thread = threading.get_ident()
        self._events = 0
        self._has_stopped = self._is_noting = False

    def run_traced(self, function: Callable[..., Any], args: Any, kwargs: Any, text: str) -> Any:
        self._has_stopped |= len(self.trace.calls) >= MAX_CALLS
        if self._has_stopped or threading.get_ident() != self._thread:
            return function(*args, **kwargs)
        call = self._python.call = TracedCall(text)
        self._log.call = len(self.trace.calls)
        self._note(self._take_inputs, [*args, *kwargs.values()])
        debugger, raised = sys.gettrace(), True
        sys.settrace(self._on_call)
        try:
            with self:
                result = function(*args, **kwargs)
            raised = False
            return result
        finally:
            sys.settrace(debugger)
            call.raised, call.lines_run = raised, list(dict.fromkeys(call.lines_run))
            call.numbers = list(dict.fromkeys(call.numbers))
            self._has_stopped |= not call.lines_run  # it is compiled, or built in
            if not self._has_stopped:
                self.trace.calls.append(call)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        is_fact = name in ("size", "dim", "__len__") or (
            name == "__get__" and func.__self__.__name__ not in ("T", "mT", "data", "real", "imag")
        )
        if is_fact or self._is_noting:
            return func(*args, **kwargs)
        operation = self._note(self._tensors.before, sys._getframe(1), name, args, kwargs)
        result = (_fixed_dropout if func is F.dropout else func)(*args, **kwargs)
        if name.startswith(("empty", "new_empty")):  # or what was left there would decide the line
            result.detach().zero_()
        if operation:
            self._note(self._tensors.after, operation, name, args, result)
        return result

    def _take_inputs(self, arguments: list[object]) -> None:
        tensors = list(tensors_in(arguments))
        self._tensors.inputs = {memory_of(tensor) for tensor in tensors}
        for tensor in tensors:
            self._log.step_of(tensor)
            self._python.call.numbers += tensor.shape

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if self._is_noting or not self._python.may_matter(frame):
            return None
        return self._on_event if self._note(self._python.enter, frame) else None

    def _on_event(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "line":
            self._python.call.raised = False  # the answer has caught it
            self._note(self._python.line, frame)
        elif event == "return":
            self._note(self._python.leave, frame, value)
        elif event == "exception":
            self._note(self._python.raised, frame, value[1])
        return None if self._has_stopped else self._on_event

    def _note(self, action: Callable[..., Any], *facts: object) -> Any:
        self._events += 1
        self._has_stopped |= self._events > MAX_EVENTS
        if self._has_stopped:
            sys.settrace(None)
            return None
        self._is_noting = True
        try:
            return action(*facts)
        except Exception:  # CannotFollow, or a value that is unlike any that we foresaw
            self._has_stopped = True
            return None
        finally:
            self._is_noting = False


def _fixed_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """The same draw for every answer, so that what follows it can be compared."""
    if not (training and 0 < p < 1):
        return F.dropout(x, p, training, inplace)
    kept = x.new_tensor(np.random.RandomState(0).random_sample(x.shape) >= p) / (1 - p)
    return x.mul_(kept) if inplace else x * kept
