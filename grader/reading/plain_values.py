"""Work out a small value, such as a quiz's dictionary, without running a student's code."""

import ast
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from grader.reading.cell_syntax import PARSING

MAX_ITEMS = 1_000  # in one value, nested ones and characters included
MAX_STEPS = 100_000

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (dict, enumerate, int, len, list, range, str, tuple, zip)
}
_METHODS: dict[type, set[str]] = {
    dict: {"clear", "copy", "get", "items", "keys", "pop", "setdefault", "update", "values"},
    list: {"append", "copy", "extend"},
    str: {"lower", "split", "strip", "upper"},
}


def plain_value(source: str, name: str) -> tuple[object, list[str]]:
    """What `source` leaves in `name`, and the statements that were too much to work out."""
    with PARSING:
        tree = ast.parse(source)
    evaluator, skipped, lines = _Evaluator(), [], source.split("\n")
    for statement in tree.body:
        try:
            evaluator.run([statement])
        except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
            skipped.append(lines[statement.lineno - 1])
    try:
        return _small(evaluator.names.get(name)), skipped
    except ValueError:
        return None, skipped


class _Evaluator:
    """Knows literals, dictionaries, lists, loops and a few built-ins, and raises at all else."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        self._steps = 0

    def run(self, block: Iterable[ast.stmt]) -> None:
        for statement in block:
            self._count(1)
            match statement:
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._assign(target, result)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._value(value))
                case ast.AugAssign(target, ast.BitOr(), value):
                    dict.update(self._value(target), self._value(value))
                case ast.Delete([ast.Subscript(owner, key)]):
                    del self._value(owner)[self._value(key)]
                case ast.Expr(ast.Call(ast.Name("print" | "display"))) | ast.Pass():
                    pass
                case ast.Expr(value):
                    self._value(value)
                case ast.If(test, body, otherwise):
                    self.run(body if self._value(test) else otherwise)
                case ast.For(target, items, body, []):
                    for item in list(self._value(items)):
                        self._assign(target, item)
                        self.run(body)
                case ast.Try(body, _, otherwise, last):
                    self.run([*body, *otherwise, *last])
                case _:
                    raise ValueError(statement)

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ValueError("too many steps")

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.names[name] = value
            case ast.Subscript(owner, key):
                self._value(owner)[self._value(key)] = value
            case ast.Tuple(targets) | ast.List(targets):
                for each, item in zip(targets, value, strict=True):
                    self._assign(each, item)
            case _:
                raise ValueError(target)

    def _value(self, node: ast.expr) -> Any:
        self._count(1)
        value = self._unchecked(node)
        if not isinstance(value, dict | list | tuple | str | int | float | None):
            value = list(islice(value, MAX_ITEMS + 1))  # a range, a zip, or a view of a dictionary
        self._count(_size(value))
        return _small(value)

    def _unchecked(self, node: ast.expr) -> Any:
        value = self._value
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self.names[name]
            case ast.Tuple(items) | ast.List(items):
                return (tuple if isinstance(node, ast.Tuple) else list)(map(value, items))
            case ast.Dict(keys, values):
                entries = zip(keys, map(value, values), strict=True)
                pairs = ({value(key): item} if key else dict(item) for key, item in entries)
                return {key: item for pair in pairs for key, item in pair.items()}
            case ast.Subscript(owner, key):
                return value(owner)[value(key)]
            case ast.BinOp(left, ast.BitOr(), right):
                return value(left) | value(right)
            case ast.BinOp(left, ast.Add(), right):
                return value(left) + value(right)
            case ast.DictComp(key, item, [ast.comprehension(target, items, [])]):
                return {value(key): value(item) for _ in self._each(target, items)}
            case ast.Call(function, arguments, keywords):
                named = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                return self._function(function)(*map(value, arguments), **named)
        raise ValueError(node)

    def _each(self, target: ast.expr, items: ast.expr) -> Iterator[None]:
        for item in list(self._value(items)):
            self._assign(target, item)
            yield

    def _function(self, node: ast.expr) -> Callable[..., Any]:
        if isinstance(node, ast.Name):
            return _FUNCTIONS[node.id]
        if isinstance(node, ast.Attribute):
            owner = self._value(node.value)
            if node.attr in _METHODS[type(owner)]:
                return getattr(owner, node.attr)
        raise ValueError(node)


def _small(value: Any) -> Any:
    if _size(value) > MAX_ITEMS:
        raise ValueError("too large")
    return value


def _size(value: object) -> int:
    """Counted only a little past the limit, since a value may hold itself."""
    size, pending = 1, [value]
    while pending and size <= MAX_ITEMS:
        if isinstance(item := pending.pop(), dict | list | tuple | str):
            size += len(item)
            pending += () if isinstance(item, str) else item
            pending += item.values() if isinstance(item, dict) else ()
        elif isinstance(item, int):
            size += item.bit_length() // 8
    return size
