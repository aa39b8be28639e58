"""Follow the answer's statements: its variables, its loops and the layers that it makes."""

import ast
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from torch import Tensor, nn

from grader.recording.student_lines import OwnCode, is_library, stack_of
from grader.recording.tracing.source import Source, Span, Statement
from grader.recording.tracing.step_log import StepLog, as_shown, tensors_in
from grader.recording.tracing.summary import summarise
from grader.recording.tracing.trace import Step, StepKind, TracedCall

_EVERYWHERE: Span = ((0, 0), (10**9, 0))


@dataclass
class _Function:
    """One running call of a function of the student's."""

    statement: Statement
    variables: dict[str, int] = field(default_factory=dict)  # their steps, if not tensors
    read: list[int] = field(default_factory=list)  # the steps that the statement has used
    total: object = None  # the target of a `+=`, beforehand
    is_running: bool = False  # whether the statement has begun


class PythonSteps:
    def __init__(self, log: StepLog, own: OwnCode, is_right: bool) -> None:
        """Of an answer that `is_right`, the parts of its arithmetic are kept too."""
        self.source = Source(log.trace.lines)
        self.call = TracedCall("")
        self.functions: dict[FrameType, _Function] = {}
        self._log, self._own, self._is_right = log, own, is_right
        self._attributes: dict[str, int] = {}

    def may_matter(self, frame: FrameType) -> bool:
        return frame.f_code.co_name == "__init__" or not is_library(frame.f_code.co_filename)

    def enter(self, frame: FrameType) -> bool:
        """Whether the frame is the student's."""
        if frame in self.functions:  # a generator goes on
            return True
        places = () if is_library(frame.f_code.co_filename) else self._own.places(stack_of(frame))
        if any(each is frame for each, _ in places):
            self._begin(frame)
        elif frame.f_code.co_name == "__init__" and frame.f_back in self.functions:
            self._layer(frame, frame.f_back)
        return frame in self.functions

    def line(self, frame: FrameType) -> None:
        function, statement = self.functions[frame], self.source.statement(frame)
        if statement is function.statement and function.is_running:
            return
        self._finish(frame)
        function.statement, function.is_running = statement, True
        function.read = self.named(frame)
        self.call.lines_run.append(self.source.line(frame))
        if statement.loop and not self._callers(frame):
            self.call.loop_line = self.source.line(frame, statement.loop)
        if isinstance(statement.node, ast.AugAssign) and statement.assigned:
            function.total = _value_of(statement.assigned[0], frame)
        if self._is_right:
            numbers = {k: x for k, x in frame.f_locals.items() if type(x) in (int, float)}
            for code in statement.arithmetic:
                with suppress(Exception):
                    self.call.numbers.append(float(eval(code, {}, numbers)))

    def leave(self, frame: FrameType, result: object) -> None:
        function, callers = self.functions[frame], self._callers(frame)
        self._finish(frame)
        if not self.call.raised:
            self.call.last_line = self.source.line(frame)
        is_whole = result is not None and not isinstance(result, Tensor)
        if callers and is_whole:
            step = self._log.add_value(result, self._step(frame, function.read))
            self.functions[callers[0]].read.append(step)
        elif not callers and not self.call.raised:
            items = result if isinstance(result, tuple) else [] if result is None else [result]
            self.call.results = [self._result(frame, item) for item in items[:8]]

    def raised(self, frame: FrameType, error: BaseException) -> None:
        if not self.call.raised and not isinstance(error, StopIteration | GeneratorExit):
            self.call.raised, self.call.last_line = True, self.source.line(frame)
            self.call.results = self._read_by(frame)
            self.functions[frame].is_running = False

    def named(self, frame: FrameType, span: Span = _EVERYWHERE) -> list[int]:
        """The steps of the Python values that a part of the present statement names."""
        functions = [self.functions[each] for each in (frame, *self._callers(frame))]
        scopes = [*(function.variables for function in functions), self._attributes]
        steps = (
            next((scope[name] for scope in scopes if name in scope), None)
            for name, (start, end) in functions[0].statement.names
            if span[0] <= start and end <= span[1]
        )
        return [step for step in steps if step is not None]

    def _begin(self, frame: FrameType) -> None:
        function = self.functions[frame] = _Function(self.source.statement(frame))
        callers = self._callers(frame)
        code = frame.f_code
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            value: Any = frame.f_locals.get(name)
            if type(value) in (int, float) and not callers:
                self.call.numbers.append(value)
            elif type(value) in (int, float) and not code.co_name.startswith("<"):
                span, _ = self.source.expression(callers[0])
                step = self._step(callers[0], self.named(callers[0], span))
                function.variables[name] = self._log.add_value(value, step)

    def _layer(self, frame: FrameType, caller: FrameType) -> None:
        arguments = dict(frame.f_locals)
        layer = arguments.pop("self", None)
        if not isinstance(layer, nn.Module) or layer is caller.f_locals.get("self"):
            return
        names = frame.f_code.co_varnames[1 : frame.f_code.co_argcount]
        settings = [float(x) for x in map(arguments.get, names) if isinstance(x, int | float)]
        step = self._step(caller, self.named(caller, self.source.expression(caller)[0]))
        step.line = self.source.line(caller)
        step.shown = ("nn." if type(layer).__module__.startswith("torch") else "") + type(
            layer
        ).__name__
        digest = zlib.crc32(repr((step.shown, settings)).encode())
        step.kind, step.summary = StepKind.LAYER, summarise([digest % 2**16, digest >> 16, 9e4])
        step.parents += [
            self._log.layers[id(x)][1] for x in arguments.values() if id(x) in self._log.layers
        ]
        self._log.layers[id(layer)] = layer, self._log.add(step)

    def _finish(self, frame: FrameType) -> None:
        """Note what the statement that has just run assigned."""
        function = self.functions[frame]
        was_running, function.is_running = function.is_running, False
        if not was_running or frame.f_code.co_name.startswith("<"):  # a lambda or a comprehension
            return
        for name in function.statement.assigned:
            value = _value_of(name, frame)
            scope = self._attributes if name.startswith("self.") else function.variables
            if tensors := list(tensors_in(value, depth=0)):
                scope.pop(name, None)
                step = self._log.step_of(tensors[0])
                if name.startswith("self."):  # it may be a parameter, made by no line
                    step = self._log.add_value(value, self._step(frame, []))
            else:
                step = scope[name] = self._assigned(frame, value)
            self._log.trace.steps[step].names.append(name)

    def _assigned(self, frame: FrameType, value: Any) -> int:
        function = self.functions[frame]
        step, node = self._step(frame, function.read), function.statement.node
        is_sum = isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add)
        if is_sum and type(value) is type(function.total) is int:
            # Running totals differ with the order of the terms, so it is the term that counts.
            total = function.variables.get(function.statement.assigned[0])
            read = [each for each in function.read if each != total]
            term = self._log.add_value(value - function.total, self._step(frame, read))
            step.parents.append(term)
            step.kind, step.shown = StepKind.OTHER, as_shown(value)
            return self._log.add(step)
        index = self._log.add_value(value, step)
        is_shape = isinstance(value, list | tuple) and function.statement.reads_a_shape
        if isinstance(node, ast.For) or isinstance(value, tuple) or is_shape:  # not worked out here
            step.kind = StepKind.OTHER
        return index

    def _result(self, frame: FrameType, item: object) -> int:
        if tensors := list(tensors_in(item, depth=0)):
            return self._log.step_of(tensors[0])
        function = self.functions[frame]
        for name, _ in function.statement.names:
            if name in function.variables and frame.f_locals.get(name) is item:
                return function.variables[name]
        return self._log.add_value(item, self._step(frame, function.read))

    def _read_by(self, frame: FrameType) -> list[int]:
        function = self.functions[frame]
        values = [_value_of(name, frame) for name, _ in function.statement.names]
        return [*function.read, *map(self._log.step_of, tensors_in(values))]

    def _step(self, frame: FrameType, parents: list[int]) -> Step:
        statement = self.functions[frame].statement
        line = self.source.line(frame, statement.line)
        return Step(StepKind.OTHER, self._log.call, line, parents=list(parents))

    def _callers(self, frame: FrameType) -> list[FrameType]:
        """The student's frames around this one, innermost first."""
        callers, outer = [], frame.f_back
        while outer is not None and outer.f_code.co_name != "run_traced":
            if outer in self.functions:
                callers.append(outer)
            outer = outer.f_back
        return callers


def _value_of(name: str, frame: FrameType) -> object:
    if not name.startswith("self."):
        return frame.f_locals.get(name)
    owner, attribute = frame.f_locals.get("self"), name.removeprefix("self.")
    is_property = isinstance(getattr(type(owner), attribute, None), property)
    return None if is_property else getattr(owner, attribute, None)
