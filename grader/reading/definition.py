"""Pick out a definition with its helpers as they stood there, whatever was done to them later.

This is all that the first release read, so no notebook gets less than it got from that.
"""

from bisect import bisect_left
from collections.abc import Collection

from grader.reading.given_names import BUILT_IN_NAMES
from grader.reading.history import MAX_LINKED_NAMES, History
from grader.reading.names import Use
from grader.reading.needed import in_running_order
from grader.reading.statements import Statement


class DefinitionCode:
    """What `name` needs, if its cell ends just before the statement at `end`."""

    def __init__(
        self,
        history: History,
        name: str,
        end: int,
        parts: Collection[str],
        own_parts: Collection[str],
    ) -> None:
        self.parts: set[str] = set()  # those in use
        self.names: set[str] = {name}  # all that were looked up
        self._history = history
        self._statements = history.statements
        self._name = name
        self._end = end
        self._supplied = {part for part in parts if part not in own_parts}
        self._known: dict[str, tuple[list[int], list[int]]] = {}

    def source(self, roots: Collection[int]) -> str:
        first: dict[int, set[int]] = {}
        pending = list(roots)
        while pending:
            if (at := pending.pop()) not in first:
                now, later = self._statements[at].needs_now, self._statements[at].needs_later
                first[at] = {maker for name in now for maker in self._makers(name, at, at)} - {at}
                pending += first[at]
                pending += (maker for name in later for maker in self._makers(name, self._end, at))
        return "\n\n".join(self._statements[at].source for at in in_running_order(first))

    def _makers(self, name: str, at: int, reader: int) -> list[int]:
        """What gives `name` the value that it has at `at`, or first has after it, for `reader`."""
        self.names.add(name)
        if name in self._supplied:
            self.parts.add(name)
        if name in self._supplied or name == self._name:
            return []
        bindings, changes = self._bindings_and_changes(name)
        count = bisect_left(bindings, at)
        if not count and name in BUILT_IN_NAMES:
            return []
        if not count and bindings[:1] == [reader]:
            bindings = bindings[1:2]  # as for `a += 1` in a cell that was moved up
        if not bindings:
            return self._history.events["*"][:MAX_LINKED_NAMES]
        binding = bindings[max(count - 1, 0)]
        made = self._statements[binding]
        if made.kind == "import":  # `import a.b` and `import a.c` both bind `a`
            others = bindings[max(count - MAX_LINKED_NAMES, 0) : count]
            dotted = f"import {name}."
            return [binding, *(b for b in others if self._statements[b].source.startswith(dotted))]
        # The last change needs the one before it, and so on.
        end = at if count else self._history.end_of_cell(binding)
        last = bisect_left(changes, end)
        return [binding, *(change for change in changes[last - 1 : last] if binding < change < end)]

    def _bindings_and_changes(self, name: str) -> tuple[list[int], list[int]]:
        if name not in self._known:
            kinds = {at: self._statements[at].kind for at in self._history.bindings[name]}
            bindings = [at for at, kind in kinds.items() if kind != "deletion"]
            finished = [at for at in bindings if kinds[at] != "stub"]
            events = (at for at in self._history.events[name] if at not in kinds)
            changes = [at for at in events if plainly_changes(self._statements[at], name)]
            self._known[name] = finished or bindings, changes
        return self._known[name]


def plainly_changes(statement: Statement, name: str) -> bool:
    return statement.kind == "other" and name in statement.names(Use.CHANGES)
