"""Which of a notebook's global names a live answer refers to."""

import dis
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any


def names_used(answer: Any, scope: Mapping[str, Any]) -> set[str]:
    """The names in `scope` that `answer` uses, directly or through other functions there."""
    used: set[str] = set()
    pending = [answer]
    while pending:
        for name in _names_in(pending.pop(), scope):
            if name in scope and name not in used:
                used.add(name)
                pending.append(scope[name])
    return used


def _names_in(value: Any, scope: Mapping[str, Any]) -> Iterator[str]:
    for member in vars(value).values() if inspect.isclass(value) else [value]:
        function = inspect.unwrap(member) if inspect.isroutine(member) else None
        if inspect.isfunction(function) and function.__globals__ is scope:
            yield from _names_in_code(function.__code__)


def _names_in_code(code: CodeType) -> Iterator[str]:
    # Not `co_names`, which also has attributes: `torch.softmax` is no use of `softmax`.
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in_code(constant)
