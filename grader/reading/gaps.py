"""Say what in a notebook the reader did not follow, where that may bear on an answer."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from grader.reading.history import History
from grader.reading.names import Use
from grader.reading.notebook import Cell
from grader.reading.statements import Statement

_DEFINED = re.compile(r"(?m)^[ \t]*+(?:(?:def|class)\s++(\w++)|(\w++)[ \t]*+=)")
_CHANGED = re.compile(r"(?m)^(\w++)[.\[]")
_BRINGS_CODE = re.compile(r"%(run|load|store|reset|paste|cpaste)\b|%%(writefile|file)\b")
_RUNS_TEXT = re.compile(r"\.(run_cell|run_cell_magic|ex|push|user_ns)\b")
_NAMESPACES = {"globals", "locals", "vars", "builtins", "__main__"}
_PATCHED = re.compile(r"""\.(\w++)[ \t]*+=(?!=)|setattr\([^,]{0,200}+,\s*+["'](\w++)""")


@dataclass(frozen=True)
class BrokenCell:
    """A cell with a syntax error. None of it runs, in a kernel or here."""

    cell: Cell
    error: SyntaxError

    @cached_property
    def names(self) -> set[str]:
        return defined_names(self.cell.source) | {self.cell.grade_id or ""}

    def sentence(self, name: str) -> str:
        return f"The cell that defines `{name}` has {self.fault}."

    @property
    def fault(self) -> str:
        error = self.error
        line = f" at line {error.lineno}: {quoted(error.text)}" if error.text else ""
        return f"a syntax error ({error.msg}){line}"


def defined_names(source: str) -> set[str]:
    """Those that a cell seems to define, whether or not it parses."""
    return {function or variable for function, variable in _DEFINED.findall(source)}


def quoted(code: str) -> str:
    line = code.strip().partition("\n")[0]
    return f"`{line[:100]}{'…' if len(line) > 100 else ''}`"


def gaps(
    history: History, broken: Collection[BrokenCell], name: str, used: Collection[str], source: str
) -> Iterator[str]:
    """Sentences about the answer `name`, whose code is `source` and looks up the names `used`."""
    for cell in broken:
        if names := sorted(n for n in cell.names if n in used):
            yield cell.sentence(name if name in names else names[0])
        elif name in _CHANGED.findall(cell.cell.source):
            yield f"A cell that uses `{name}` has {cell.fault}."
    for statement in history.statements:
        if _hides_its_names(statement, used) and statement.source not in source:
            yield f"Grading does not run {quoted(statement.source)}, nor see what it defines."
        elif statement.kind == "demonstration":
            made = statement.names(Use.BINDS)
            missed = {n for n in made if n in used and not history.bindings[n]}
            missed |= {name} & (made | statement.changes)
            if missed:
                yield f"`{min(missed)}` is set under `if ready(...)`, which grading does not run."
    for at, lacking in history.failures.items():
        failed = history.statements[at]
        if any(n in used for n in failed.binds | failed.changes):
            yield f"{quoted(failed.source)} was left out: grading finds no `{lacking}`."
    attributes = set(re.findall(r"\.(\w+)", source)) if history.library_patches else set()
    for patch in (history.statements[at].source for at in history.library_patches):
        is_used = any(attributes.intersection(found) for found in _PATCHED.findall(patch))
        if is_used and patch not in source:
            yield f"Grading does not run {quoted(patch)}, which changes a library."


def _hides_its_names(statement: Statement, used: Collection[str]) -> bool:
    if statement.kind == "magic":
        assigned = statement.source.partition("=")[0].strip()
        return bool(_BRINGS_CODE.match(statement.source)) or assigned in used
    calls = statement.names(Use.CALLS)
    if "get_ipython" in calls and _RUNS_TEXT.search(statement.source):
        return True
    if "globals" in calls and ".update(" in statement.source:
        return True
    return "exec" in calls or bool(_NAMESPACES & statement.changes)
