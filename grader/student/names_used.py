"""Which of a notebook's global names a live answer refers to."""

import dis
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial, partialmethod
from types import CodeType
from typing import Any


def names_used(answer: Any, scope: Mapping[str, Any]) -> set[str]:
    """The names in `scope` that `answer` uses, directly or through what it wraps or calls."""
    used: set[str] = set()
    seen: dict[int, Any] = {}
    pending = [answer]
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        pending += _held_by(value)
        if inspect.isfunction(value) and value.__globals__ is scope:
            names = {name for name in _names_in(value.__code__) if name in scope}
            used |= names
            pending += [scope[name] for name in names]
    held = {name for name, value in scope.items() if callable(value) and id(value) in seen}
    return used | {name for name in held if scope[name] is not answer}


def _held_by(value: Any) -> Iterator[Any]:
    """The functions and classes that it may call without naming them."""
    if isinstance(value, partial | partialmethod):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, property):
        yield value.fget
    elif inspect.isclass(value):
        if value.__module__ == "__main__":
            yield from (*vars(value).values(), *value.__bases__)
    elif inspect.isfunction(value):
        yield from (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not filled yet
                yield cell.cell_contents
    elif callable(value):
        yield type(value)
    if inspect.isroutine(value):
        yield getattr(value, "__wrapped__", None)


def _names_in(code: CodeType) -> Iterator[str]:
    # Not `co_names`, which also has attributes: `torch.softmax` is no use of `softmax`.
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
