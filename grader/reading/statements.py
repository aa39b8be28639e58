"""A cell's top-level statements, each with its text and what it does with names."""

import ast
import symtable
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from grader.reading.cell_syntax import PARSING, parse_cell
from grader.reading.names import Use, uses_of_names

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_BLOCKS = (ast.If, ast.For, ast.While, ast.With, ast.Try)
_MAX_CACHED = 10_000  # characters in a cell
_NONE: frozenset[str] = frozenset()


class Statement(NamedTuple):
    cell: int
    source: str  # as it was typed, but for an import, a `del` or a call of `earlier`
    # "import", "definition", "stub", "deletion", "earlier" for `x = earlier("x")`,
    # "demonstration" for `if ready(...):`, "magic" or "other"
    kind: str
    uses: Mapping[Use, frozenset[str]]

    def names(self, use: Use) -> frozenset[str]:
        return self.uses.get(use, _NONE)

    @property
    def binds(self) -> frozenset[str]:
        return _NONE if self.kind in ("earlier", "demonstration") else self.names(Use.BINDS)

    @property
    def changes(self) -> frozenset[str]:
        return self.names(Use.CHANGES) | self.names(Use.CHANGES_BY_CALL)

    @property
    def needs_now(self) -> frozenset[str]:
        return self.names(Use.READS)

    @property
    def needs_later(self) -> frozenset[str]:
        return self.names(Use.READS_LATER)


def read_statements(source: str, cell: int) -> list[Statement]:
    """Raises SyntaxError."""
    with PARSING:
        statements = (_parsed if len(source) <= _MAX_CACHED else _parsed.__wrapped__)(source)
    return [Statement(cell, *statement[1:]) for statement in statements]


@lru_cache(maxsize=512)  # most of a notebook's cells are the same for the whole class
def _parsed(source: str) -> list[Statement]:
    with warnings.catch_warnings(action="ignore"):
        cell = parse_cell(source)
        text = _Text(cell.text.encode().split(b"\n"))
        try:
            statements = [each for node in cell.tree.body for each in _statements(node, text)]
        except RecursionError:
            raise SyntaxError("the cell is nested too deeply") from None
    return statements + [Statement(0, magic, "magic", {}) for magic in cell.magics]


@dataclass(frozen=True)
class _Text:
    lines: list[bytes]  # a tree counts its columns in bytes

    def of(self, node: ast.stmt) -> str:
        first = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
        lines = self.lines[first - 1 : node.end_lineno]
        if not hasattr(node, "body"):  # it may share a line with others
            start = node.col_offset if len(lines) == 1 else 0
            lines[-1] = lines[-1][start : node.end_col_offset]
            lines[0] = lines[0][node.col_offset - start :]
        return b"\n".join(lines).decode()


def _statements(node: ast.stmt, text: _Text) -> Iterator[Statement]:
    """An import is split by name, so that an unused one that is not installed does no harm."""
    match node:
        case ast.ImportFrom(module="__future__") | ast.Pass():
            pass
        case ast.ImportFrom(names=[ast.alias("*")]):
            # Nothing shows whether an answer needs it, so it may be missing.
            guarded = f"try:\n    {ast.unparse(node)}\nexcept ImportError:\n    pass"
            yield _statement(node, guarded, "import")
        case ast.ImportFrom(module, names, level):
            parts = (ast.ImportFrom(module, [name], level) for name in names)
            yield from (_statement(part, ast.unparse(part), "import") for part in parts)
        case ast.Import(names):
            modules = (ast.Import([name]) for name in names)
            yield from (_statement(part, ast.unparse(part), "import") for part in modules)
        case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
            for name in map(ast.unparse, targets):  # without running what made it
                bound = dict.fromkeys([Use.BINDS, Use.REPLACES], frozenset([name]))
                yield Statement(0, f"{name} = None\ndel {name}", "deletion", bound)
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("earlier"), [ast.Constant(str(part))])):
            source = f"{name} = {part if part.isidentifier() else None}"
            yield _statement(ast.parse(source).body[0], source, "earlier" if name == part else "")
        case ast.If(test) if any(getattr(part, "id", "") == "ready" for part in ast.walk(test)):
            yield _statement(node, text.of(node), "demonstration")
        case _ if isinstance(node, _BLOCKS) and "check(" in text.of(node):
            checks = _take_out_checks(node, text)
            yield from (_statement(node, text.of(node)), *checks)
        case _:
            yield _statement(node, text.of(node))


def _statement(node: ast.stmt, source: str, kind: str = "") -> Statement:
    if isinstance(node, _DEFINITIONS):
        kind = "stub" if "NotImplementedError" in source and _is_unfinished(node) else "definition"
        symtable.symtable(source, "cell", "exec")  # finds more errors, such as `def f(x, x)`
    kind = kind or ("stub" if _is_blank_quiz(node) else "other")
    return Statement(0, source, kind, uses_of_names(node))


def _take_out_checks(block: ast.stmt, text: _Text) -> list[Statement]:
    """So that an answer which shares a block with its `check` is loaded without it."""
    checks = []
    for node in ast.walk(block):
        match node:
            case ast.Expr(ast.Call(ast.Name("check"), [ast.Name()])):
                line, source = text.lines[node.lineno - 1], text.of(node)
                if len(line) < 200 and line.strip() == source.encode():
                    checks.append(_statement(node, source))
                    text.lines[node.lineno - 1] = line[: node.col_offset] + b"pass"
                    node.value = ast.Constant(None)
    return checks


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
