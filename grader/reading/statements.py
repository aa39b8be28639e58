"""A cell's top-level statements, each with the names that it makes and the names that it needs."""

import ast
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from grader.reading.cell_syntax import PARSING, parse_cell

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_COMPREHENSIONS = {"listcomp", "setcomp", "dictcomp", "genexpr"}
_MAX_CACHED = 10_000  # characters in a cell


@dataclass(frozen=True, order=True)
class Statement:
    cell: int
    index: int
    source: str
    kind: str  # "import", "definition", "stub" or "other"
    binds: frozenset[str]
    updates: frozenset[str]  # changed in place, as in `table[0] = 1`
    needs_now: frozenset[str]  # read when the statement runs
    needs_later: frozenset[str]  # read when a function that it defines is called


def read_statements(source: str, cell: int) -> list[Statement]:
    """The statements of a cell that an answer could need. Raises SyntaxError."""
    with PARSING:
        statements = (_parsed if len(source) <= _MAX_CACHED else _parsed.__wrapped__)(source)
    return [replace(statement, cell=cell) for statement in statements]


@lru_cache(maxsize=512)  # most of a notebook's cells are the same for the whole class
def _parsed(source: str) -> list[Statement]:
    tree, lines = parse_cell(source)
    try:
        nodes = [part for node in tree.body if not _is_the_lessons(node) for part in _split(node)]
        return [_statement(node, lines, index) for index, node in enumerate(nodes)]
    except RecursionError:
        raise SyntaxError("the cell is nested too deeply") from None


def _is_the_lessons(node: ast.stmt) -> bool:
    """`if ready(...):` is a demonstration, and `earlier(...)` is supplied from outside."""
    match node:
        case ast.If(test=test):
            return any(isinstance(part, ast.Name) and part.id == "ready" for part in ast.walk(test))
        case ast.Assign(targets=[ast.Name(name)], value=ast.Call(ast.Name("earlier"), [part])):
            return isinstance(part, ast.Constant) and part.value == name
        case ast.ImportFrom(module="__future__"):
            return True
    return False


def _split(node: ast.stmt) -> list[ast.stmt]:
    """One import for each name, so that an unused one that is not installed does no harm."""
    if isinstance(node, ast.Import):
        return [ast.Import([name]) for name in node.names]
    if isinstance(node, ast.ImportFrom):
        return [ast.ImportFrom(node.module, [name], node.level) for name in node.names]
    return [node]


def _statement(node: ast.stmt, lines: list[str], index: int) -> Statement:
    if isinstance(node, _DEFINITIONS):
        first = min(part.lineno for part in [node, *node.decorator_list])
        source = "\n".join(lines[first - 1 : node.end_lineno])
        kind = "stub" if _is_unfinished(node) else "definition"
    else:
        source = ast.unparse(node)
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        kind = "import" if is_import else "stub" if _is_blank_quiz(node) else "other"
    with warnings.catch_warnings(action="ignore"):
        table = symtable.symtable(f"from __future__ import annotations\n{source}", "cell", "exec")
    binds = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        binds.add("*")
    updates = set() if isinstance(node, _DEFINITIONS) else set(_updated_names(node))
    reads = list(_global_reads(table, now=True))
    return Statement(
        0,
        index,
        source,
        kind,
        frozenset(binds - {"annotations"}),
        frozenset(updates),
        frozenset({name for name, now in reads if now} | updates),
        frozenset(name for name, now in reads if not now),
    )


def _global_reads(table: symtable.SymbolTable, now: bool) -> Iterator[tuple[str, bool]]:
    for symbol in table.get_symbols():
        if symbol.is_declared_global() or (symbol.is_referenced() and symbol.is_global()):
            yield symbol.get_name(), now
    for child in table.get_children():
        runs_at_once = isinstance(child, symtable.Class) or child.get_name() in _COMPREHENSIONS
        yield from _global_reads(child, now and runs_at_once)


def _updated_names(node: ast.stmt) -> Iterator[str]:
    for part in ast.walk(node):
        target: ast.expr
        match part:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                target = part
            case ast.AugAssign():
                target = part.target
            case ast.Expr(ast.Call(ast.Attribute(owner, method))) if _changes_owner(method):
                target = owner
            case _:
                continue
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id


def _changes_owner(method: str) -> bool:
    return method in {"add", "append", "extend", "insert", "update"} or method.endswith("_")


def _is_blank_quiz(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Dict(values=[_, *_] as choices)):
            return all(isinstance(c, ast.Constant) and c.value == "?" for c in choices)
    return False


def _is_unfinished(definition: ast.stmt) -> bool:
    """Whether one of its functions reaches `raise NotImplementedError` with no return before."""
    for function in ast.walk(definition):
        if not isinstance(function, _FUNCTIONS):
            continue
        for step in function.body:
            if any(isinstance(part, ast.Return) for part in ast.walk(step)):
                break
            if isinstance(step, ast.Raise) and "NotImplementedError" in ast.unparse(step):
                return True
    return False
