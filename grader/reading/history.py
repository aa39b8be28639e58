"""For each name in a notebook, the statements that bind it or change its object, in order.

A statement is known by its position in the notebook's list of statements.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate

from grader.reading.given_names import BUILT_IN_NAMES, PRELUDE_NAMES
from grader.reading.names import Use
from grader.reading.statements import Statement

MAX_LINKED_NAMES = 20  # that are followed for one object, or for one function's changes

_GIVEN = BUILT_IN_NAMES | PRELUDE_NAMES | {"*"}
_MAY_SKIP_A_NAME = re.compile(r"\b(if|and|or|for|while|try|with|match)\b")


class History:
    def __init__(self, statements: Sequence[Statement], exercises: Collection[str]) -> None:
        """To call one of the `exercises` is to try it out, and counts as changing nothing."""
        self.statements = statements
        self.events: defaultdict[str, list[int]] = defaultdict(list)  # of both kinds below
        self.bindings: defaultdict[str, list[int]] = defaultdict(list)
        self._changes: defaultdict[str, list[int]] = defaultdict(list)
        self._replacements: defaultdict[str, list[int]] = defaultdict(list)
        self.library_patches: list[int] = []  # such as `torch.ones = None`; they are never run
        self.failures: dict[int, str] = {}  # statements left out, each with a name that it lacks
        self._origins: dict[str, set[str]] = {}  # the older names of each name's object
        live = {at: s for at, s in enumerate(statements) if s.kind != "demonstration"}
        self._ever_bound = {name for s in live.values() for name in s.names(Use.BINDS)}
        self._changers = {n for s in live.values() for n in s.names(Use.DEFINES_CHANGER)}
        self._effects = _effects_of_calls(live.values(), exercises)
        for at, statement in live.items():
            self._add(at, statement)
        # Between two positions of one era, a function would find the same globals.
        read_later = {name for s in live.values() for name in s.needs_later} | {"*"}
        varying = (name for name in read_later if len(self.events[name]) > 1 or name in _GIVEN)
        turns = {at for name in varying for at in self.events[name]}
        self.eras = [0, *accumulate(at in turns for at in range(len(statements)))]

    def last_event(self, name: str, before: int) -> int | None:
        return _last(self.events[name], before)

    def end_of_cell(self, at: int) -> int:
        return bisect_right(self.statements, self.statements[at].cell, key=lambda s: s.cell)

    def replaces(self, at: int, name: str) -> bool:
        """Whether what `name` meant before this statement no longer matters after it."""
        return _last(self._replacements[name], at + 1) == at

    def last_change(self, name: str, at: int, before: int) -> int | None:
        """The last statement to change the object that `name` meant at `at`."""
        if not (changes := self._changes.get(name)):
            return None
        replacements = self._replacements[name]
        if (index := bisect_left(replacements, at)) < len(replacements):
            before = min(before, replacements[index])
        return _last(changes, before)

    def _add(self, at: int, statement: Statement) -> None:
        binds = statement.names(Use.BINDS)
        if statement.kind == "import":
            self._add_import(at, *binds)
            return
        if lacking := self._lacking(statement):
            self.failures[at] = lacking
            return
        self._add_origins(statement)
        changed = self._changed_by(statement)
        if libraries := {name for name in changed - binds if self._is_library(name)}:
            self.library_patches.append(at)
        for name in binds | (changed - libraries):
            self.events[name].append(at)
            if name in changed:
                self._changes[name].append(at)
            if name in binds and statement.kind != "earlier":
                self.bindings[name].append(at)
        for name in statement.names(Use.REPLACES) - (changed & statement.needs_now):
            self._replacements[name].append(at)

    def _lacking(self, statement: Statement) -> str | None:
        """A name for want of which it must fail, leaving an older meaning in place."""
        lacking = statement.needs_now - self._ever_bound - _GIVEN
        if not lacking or statement.kind != "other" or "*" in self._ever_bound:
            return None
        affected = statement.binds | statement.changes
        older = [self.statements[at].kind for name in affected for at in self.events[name][-1:]]
        is_certain = not _MAY_SKIP_A_NAME.search(statement.source)
        has_older = 0 < len(older) == len(affected) and "stub" not in older
        return min(lacking) if is_certain and has_older else None

    def _add_import(self, at: int, name: str) -> None:
        source = self.statements[at].source
        last = self.statements[self.events[name][-1]].source if self.events[name] else ""
        if source == last and name != "*" and not self.events["*"]:
            return
        self.events[name].append(at)
        self.bindings[name].append(at)
        self._origins.pop(name, None)
        # `import a.b` and `import a.c` both bind `a`.
        adds_on = all(f"{s}.".startswith(f"import {name}.") for s in (source, last))
        if name != "*" and not adds_on:
            self._replacements[name].append(at)

    def _add_origins(self, statement: Statement) -> None:
        shared = statement.names(Use.SHARES)
        origins = {*shared, *(origin for n in shared for origin in self._origins.get(n, ()))}
        for name in statement.names(Use.BINDS):
            if 0 < len(origins) <= MAX_LINKED_NAMES:
                self._origins[name] = origins
            else:
                self._origins.pop(name, None)

    def _changed_by(self, statement: Statement) -> set[str]:
        changed = set(statement.changes)
        for function in statement.names(Use.CALLS):
            changed.update(self._effects.get(function, ()))
        for function, argument in (pair.split(" ") for pair in statement.names(Use.PASSES)):
            if function in self._changers:
                changed.add(argument)
        for owner, method in (pair.split(" ") for pair in statement.names(Use.CALLS_METHOD)):
            if method in self._changers:
                changed.add(owner)
        return changed.union(*(self._origins.get(name, ()) for name in changed))

    def _is_library(self, name: str) -> bool:
        if events := self.events[name]:
            return self.statements[events[-1]].kind == "import"
        return name in PRELUDE_NAMES


def _effects_of_calls(
    statements: Collection[Statement], exercises: Collection[str]
) -> dict[str, set[str]]:
    """The globals that a call of each name may change, also through the functions that it calls."""
    imported = PRELUDE_NAMES.union(*(s.binds for s in statements if s.kind == "import"))
    pending = [
        (function, changed)
        for s in statements
        for changed in sorted(s.names(Use.CHANGES_LATER) - imported)[:MAX_LINKED_NAMES]
        for function in sorted(s.binds)[:MAX_LINKED_NAMES]
    ]
    callers: defaultdict[str, list[str]] = defaultdict(list)
    for statement in statements if pending else ():
        functions = sorted(statement.binds)[:MAX_LINKED_NAMES]
        for called in statement.needs_later | statement.names(Use.SHARES):
            callers[called] += functions
    effects: defaultdict[str, set[str]] = defaultdict(set)
    while pending:
        function, changed = pending.pop()
        known = effects[function]
        if function not in exercises and changed not in known and len(known) < MAX_LINKED_NAMES:
            known.add(changed)
            pending += [(caller, changed) for caller in callers[function]]
    return effects


def _last(positions: Sequence[int], before: int) -> int | None:
    index = bisect_left(positions, before)
    return positions[index - 1] if index else None
