"""Under Validate, an exercise whose cell failed gets a stand-in that says why.

Validate shows only the cells of checks, where such an exercise would be a bare NameError.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

from grader.reading.answers import AnswerReader
from grader.reading.notebook import Cell
from grader.student.earlier import Missing


class StandIns:
    """Keeps a `Missing` under each exercise's name in `scope`, until a cell defines it."""

    def __init__(self, own: Collection[str], earlier: Iterable[str], scope: dict[str, Any]) -> None:
        """An earlier lesson's exercise gets one only if the cell that fetches it fails."""
        self._scope = scope
        self._awaited = [name for name in (*own, *earlier) if name not in scope]
        for name in own:
            scope.setdefault(name, Missing(f"No cell above this check has defined `{name}`."))

    def after_cell(self, source: str, error: BaseException | None) -> None:
        for name in self._awaited:
            # A `return` that has slipped out of its function is refused after the `def` has run.
            is_lost = isinstance(error, SyntaxError) or self._is_undefined(name)
            if error and is_lost and _tries_to_define(source, name):
                self._scope[name] = Missing(_reason(name, source, error))
        self._awaited = list(filter(self._is_undefined, self._awaited))

    def _is_undefined(self, name: str) -> bool:
        return name not in self._scope or isinstance(self._scope[name], Missing)


def _tries_to_define(source: str, name: str) -> bool:
    """Any first word will do, since the fault may be in `def` itself."""
    return bool(re.search(rf"(?m)^((\w+|\s*def|\s*class)\s+{name}\b|\s*{name}\s*=)", source))


def _reason(name: str, source: str, error: BaseException) -> str:
    # For an open bracket, IPython says "incomplete input" and points at the cell's last line.
    as_graded = AnswerReader([Cell(source, grade_id=name)]).syntax_error(name)
    if as_graded and isinstance(error, SyntaxError):
        return as_graded
    return f"The cell that defines `{name}` {_what_happened(error)}"


def _what_happened(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        text = (error.text or "").strip()
        place = f" at line {error.lineno}" * bool(error.lineno) + f": `{text}`" * bool(text)
        return f"has a syntax error ({error.msg}){place}."
    if isinstance(error, KeyboardInterrupt):
        return "ran past Validate's time limit."
    return f"stopped with an error ({type(error).__name__}: {str(error)[:200]})."
