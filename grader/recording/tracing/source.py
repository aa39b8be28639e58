"""The statements of the student's source, and the lines of it that a trace can show."""

import ast
import linecache
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType, FrameType
from typing import Any

from grader.recording.tracing.trace import MAX_LINES, NO_LINE, SourceLine

Span = tuple[tuple[int, int], tuple[int, int]]  # (line, column) of its start and its end
_BODIES = ("body", "orelse", "finalbody", "handlers", "cases")


class CannotFollow(Exception):
    """The code has no source, or is past the budget."""


@dataclass(frozen=True, eq=False)
class Statement:
    """A simple statement, or the header of a compound one."""

    node: ast.AST
    top: ast.stmt  # the top-level function or class around it
    line: int
    loop: int  # the line of the outermost loop that it is in or is, or 0

    @cached_property
    def nodes(self) -> list[ast.AST]:
        fields = (value for name, value in ast.iter_fields(self.node) if name not in _BODIES)
        own = [x for value in fields for x in (value if isinstance(value, list) else [value])]
        return [node for x in own if isinstance(x, ast.AST) for node in ast.walk(x)]

    @cached_property
    def names(self) -> list[tuple[str, Span]]:
        """Each variable and `self.attribute` that it reads."""
        is_update = isinstance(self.node, ast.AugAssign)
        read = [n for n in self.nodes if is_update or isinstance(getattr(n, "ctx", 0), ast.Load)]
        return [(name, _span(node)) for node in read if (name := _name(node))]

    @cached_property
    def assigned(self) -> list[str]:
        """The names that it binds, and those of the lists that it may change."""
        changed: list[ast.AST] = []
        is_declaration = isinstance(self.node, ast.AnnAssign) and self.node.value is None
        for node in () if is_declaration else self.nodes:
            match node:
                case ast.Subscript(target, _, ast.Store() | ast.Del()):
                    changed.append(target)
                case ast.Call(ast.Attribute(target, "append" | "extend" | "insert" | "remove")):
                    changed += ast.walk(target)
                case ast.Call(ast.Attribute(_, "register_buffer"), [ast.Constant(str(name)), *_]):
                    changed.append(ast.Attribute(ast.Name("self"), name))
                case ast.Name(_, ast.Store()) | ast.Attribute(_, _, ast.Store()):
                    changed.append(node)
        return list(dict.fromkeys(filter(None, map(_name, changed))))

    @cached_property
    def arithmetic(self) -> list[CodeType]:
        """Its subexpressions that hold only names, numbers and operators."""
        plain = (
            ast.BinOp,
            ast.UnaryOp,
            ast.Name,
            ast.Constant,
            ast.operator,
            ast.unaryop,
            ast.Load,
        )
        return [
            compile(ast.Expression(node), "<string>", "eval")
            for node in self.nodes
            if isinstance(node, ast.BinOp) and all(isinstance(n, plain) for n in ast.walk(node))
        ]

    @cached_property
    def reads_a_shape(self) -> bool:
        return any(isinstance(n, ast.Attribute) and n.attr in ("shape", "size") for n in self.nodes)

    def discards(self, span: Span) -> bool:
        return isinstance(self.node, ast.Expr) and _span(self.node.value) == span


class Source:
    def __init__(self, lines: list[SourceLine]) -> None:
        """Each top-level function or class that runs is added to `lines`."""
        self._lines = lines
        self._indices: dict[tuple[str, int], int] = {}
        self._files: dict[str, tuple[list[str], dict[int, Statement]]] = {}
        self._blocks: list[ast.stmt] = []
        self._positions: dict[CodeType, list[tuple[int | None, ...]]] = {}

    def statement(self, frame: FrameType) -> Statement:
        filename = frame.f_code.co_filename
        if filename not in self._files:
            text = linecache.getlines(filename)
            self._files[filename] = text, _statements("".join(text))
        text, statements = self._files[filename]
        if (statement := statements.get(frame.f_lineno)) is None:
            raise CannotFollow
        if statement.top not in self._blocks:
            self._add(filename, text, statement.top)
        return statement

    def line(self, frame: FrameType, number: int = 0) -> int:
        """The index of the frame's present line, or of another in its file."""
        return self._indices.get((frame.f_code.co_filename, number or frame.f_lineno), NO_LINE)

    def expression(self, frame: FrameType) -> tuple[Span, str]:
        """What the frame is evaluating."""
        if (code := frame.f_code) not in self._positions:
            self._positions[code] = list(code.co_positions())
        first, last, start, end = self._positions[code][frame.f_lasti // 2]
        if first is None or last is None or start is None or end is None:
            return ((0, 0), (0, 0)), ""
        rows = [row.encode() for row in self._files[frame.f_code.co_filename][0][first - 1 : last]]
        rows[-1] = rows[-1][:end]
        text = b"".join(rows)[start:].decode(errors="replace")
        return ((first, start), (last, end)), " ".join(text.split())

    def _add(self, filename: str, text: list[str], top: ast.stmt) -> None:
        self._blocks.append(top)
        strings = [n for n in ast.walk(top) if isinstance(n, ast.Expr)]
        docstrings = {
            number
            for node in strings
            if isinstance(node.value, ast.Constant)
            for number in range(node.lineno, (node.end_lineno or 0) + 1)
        }
        for number in range(top.lineno, (top.end_lineno or 0) + 1):
            row = text[number - 1].rstrip()
            if number not in docstrings and row and not row.lstrip().startswith("#"):
                self._indices[filename, number] = len(self._lines)
                self._lines.append(SourceLine(row, len(self._blocks)))
        if len(self._lines) > MAX_LINES:
            raise CannotFollow


@lru_cache(maxsize=16)
def _statements(text: str) -> dict[int, Statement]:
    """By each line that they cover."""
    found: dict[int, Statement] = {}

    def add(node: ast.AST, top: ast.stmt, loop: int) -> None:
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            loop = loop or (node.lineno if isinstance(node, ast.For | ast.While) else 0)
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            lines = range(first, (node.end_lineno or 0) + 1)
            found.update(dict.fromkeys(lines, Statement(node, top, node.lineno, loop)))
        for name in _BODIES:
            for inner in getattr(node, name, ()):
                add(inner, top, loop)

    try:
        for top in ast.parse(text).body:
            add(top, top, 0)
    except SyntaxError:
        raise CannotFollow from None
    return found


def _name(node: ast.AST) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name("self"), name):
            return f"self.{name}"
    return ""


def _span(node: Any) -> Span:
    return (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
