"""Find each answer in a notebook's cells, with the code that it needs."""

import builtins
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from grader.errors import LabError
from grader.reading.notebook import Cell
from grader.reading.statements import Statement, read_statements

MAX_NEEDED_STATEMENTS = 200

# What every answer may use without importing it.
PRELUDE = """\
import math

import torch
import torch.nn.functional as F
from einops import einsum, rearrange, reduce, repeat
from torch import Tensor, nn
"""


@dataclass(frozen=True)
class Answer:
    name: str
    source: str  # the definition, after the imports, helpers and constants that it needs
    needs: tuple[str, ...] = ()  # earlier exercises, which are supplied from outside
    cell: int | None = None
    finished: bool = True


class AnswerReader:
    """Finds answers in cells. It runs none of them."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = cells
        self._statements: list[Statement] = []
        self._unparsed: list[tuple[Cell, SyntaxError]] = []
        for number, cell in enumerate(cells):
            # An answer cell still counts after a stray key press has made it Markdown.
            if cell.kind == "code" or _seems_to_define(cell, cell.grade_id):
                try:
                    self._statements += read_statements(cell.source, number)
                except SyntaxError as error:
                    self._unparsed.append((cell, error))

    def syntax_error(self, name: str) -> str | None:
        """What is wrong with the last cell that tries to define `name` and does not parse."""
        for cell, error in reversed(self._unparsed):
            if cell.grade_id == name or _seems_to_define(cell, name):
                line = f" at line {error.lineno}: `{error.text.strip()}`" if error.text else ""
                return f"The cell that defines `{name}` has a syntax error ({error.msg}){line}."
        return None

    def is_finished(self, name: str) -> bool:
        return any(name in s.binds and s.kind != "stub" for s in self._statements)

    def answer(self, name: str, parts: Collection[str] = ()) -> Answer | None:
        """The last real definition of `name`. The names in `parts` are listed, not included."""
        found = [s for s in self._statements if name in s.binds]
        if not found:
            return None
        definition = max(found, key=lambda s: (self._precedence(name, s), s))
        after = [s for s in self._statements if s.cell == definition.cell and s > definition]
        roots = [definition, *(s for s in after if name in s.updates)]
        first, needs = self._gather(name, roots, parts)
        source = "\n\n".join(statement.source for statement in _in_running_order(first))
        return Answer(
            name, source, tuple(sorted(needs)), definition.cell, definition.kind != "stub"
        )

    def _precedence(self, name: str, statement: Statement) -> int:
        """Neither a fresh copy of the stub nor a scratch `name = ...` replaces an answer."""
        if statement.kind == "definition":
            return 4
        if statement.kind == "stub":
            return 1
        in_its_own_cell = self._cells[statement.cell].grade_id == name
        if statement.kind == "import" or name in statement.needs_now:
            return 2 if in_its_own_cell else 0
        return 3 if in_its_own_cell else 2

    def _gather(
        self, name: str, roots: list[Statement], parts: Collection[str]
    ) -> tuple[dict[Statement, list[Statement]], set[str]]:
        """Each needed statement with those that must run before it, and the parts in use."""
        end_of_cell = max(s for s in self._statements if s.cell == roots[0].cell)
        first: dict[Statement, list[Statement]] = {}
        needs: set[str] = set()
        pending = list(roots)
        while pending:
            statement = pending.pop()
            if statement in first:
                continue
            if len(first) == MAX_NEEDED_STATEMENTS:
                raise LabError(f"`{name}` needs more than {MAX_NEEDED_STATEMENTS} statements.")
            needs |= {n for n in statement.needs_now | statement.needs_later if n in parts}
            supplied = {name, *parts}
            first[statement] = [
                maker
                for needed in sorted(statement.needs_now - supplied)
                for maker in self._makers(needed, statement, inclusive=False)
            ]
            pending += first[statement]
            for needed in statement.needs_later - supplied:
                pending += self._makers(needed, end_of_cell, inclusive=True)
        return first, needs

    def _makers(self, name: str, at: Statement, inclusive: bool) -> list[Statement]:
        """The statements that give `name` the value that it has at `at`, or first has after it."""
        others = [s for s in self._statements if inclusive or s is not at]
        bindings = [s for s in others if name in s.binds]
        bindings = [s for s in bindings if s.kind != "stub"] or bindings
        before = [s for s in bindings if s <= at]
        if not before and hasattr(builtins, name):
            return []
        if not bindings:
            return [s for s in others if "*" in s.binds]
        binding = before[-1] if before else bindings[0]
        if binding.kind == "import":  # `import a.b` and `import a.c` both bind `a`
            return [binding, *(s for s in before if s.source.startswith(f"import {name}."))]
        changes = [s for s in others if s > binding and name in s.updates - s.binds]
        return [binding, *(s for s in changes if (s <= at if before else s.cell == binding.cell))]


def _seems_to_define(cell: Cell, name: str | None) -> bool:
    escaped = re.escape(name or "")
    pattern = rf"(?m)^[ \t]*((def|class)\s+{escaped}\b|{escaped}\s*=)"
    return bool(name and re.search(pattern, cell.source))


def _in_running_order(first: dict[Statement, list[Statement]]) -> list[Statement]:
    """Notebook order, except that what a statement needs at once moves ahead of it."""
    ordered: dict[Statement, None] = {}
    entered: set[Statement] = set()
    stack = sorted(first, reverse=True)
    while stack:
        statement = stack[-1]
        if statement in entered:
            ordered[stack.pop()] = None
        else:
            entered.add(statement)
            stack += sorted(set(first[statement]) - entered, reverse=True)
    return list(ordered)
