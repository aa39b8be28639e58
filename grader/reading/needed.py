"""Pick out the statements that give a name its meaning at one point of a notebook."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from grader.errors import LabError
from grader.reading.given_names import BUILT_IN_NAMES, PRELUDE_NAMES
from grader.reading.history import History
from grader.reading.names import Use

MAX_LOOKUPS = 100_000  # of names, for one meaning of an answer

_ITSELF = ""  # in place of a name: the statement's own needs
_Step = tuple[int, str]  # a statement's position, and the name for which it is needed


class NeededCode:
    """What `name` needs, when it is called just before the statement at `end`."""

    def __init__(
        self,
        history: History,
        name: str,
        end: int,
        parts: Collection[str],
        own_parts: Collection[str],
    ) -> None:
        """The `parts` are supplied from outside, but for `own_parts`, which are read here."""
        self.parts: set[str] = set()  # those in use
        self.names: set[str] = {name}  # all that were looked up
        self._history = history
        self._statements = history.statements
        self._name = name
        self._end = end
        self._parts = parts
        self._own_parts = own_parts
        self._lookups = 0
        self._first: defaultdict[int, set[int]] = defaultdict(set)  # what must run before each

    def source(self, roots: Collection[int]) -> str:
        """The statements at `roots` with all that they need, in an order in which they run."""
        self._gather([(at, self._name) for at in roots])
        if any("jit" in self._statements[at].source for at in self._first):
            # TorchScript reads annotations. Nothing else evaluates them.
            annotated = [(at, self._statements[at].names(Use.ANNOTATES)) for at in self._first]
            self._gather([s for at, names in annotated for s in self._before(at, names)])
        statements = (self._statements[at] for at in in_running_order(self._first))
        return "\n\n".join(statement.source for statement in statements)

    def _gather(self, roots: list[_Step]) -> None:
        eras = self._history.eras
        pending = [(root, self._end) for root in roots]
        seen: set[tuple[_Step, int]] = set()
        while pending:
            step, called_at = pending.pop()
            if (step, eras[called_at]) in seen:
                continue
            seen.add((step, eras[called_at]))
            at, name = step
            if name:
                pending += [(earlier, called_at) for earlier in self._older(at, name)]
                if not self._runs(at) or ((at, _ITSELF), eras[called_at]) in seen:
                    continue
                seen.add(((at, _ITSELF), eras[called_at]))
            pending += [(needed, called_at) for needed in self._needs(at, called_at)]
            if Use.CALLS in self._statements[at].uses:  # and finds the globals as they are then
                pending.append(((at, _ITSELF), at))

    def _count(self) -> None:
        self._lookups += 1
        if self._lookups > MAX_LOOKUPS:
            raise LabError(f"Reading `{self._name}` takes more than {MAX_LOOKUPS:,} look-ups.")

    def _runs(self, at: int) -> bool:
        return self._statements[at].kind != "earlier"

    def _older(self, at: int, name: str) -> list[_Step]:
        """What `name` meant before, if the statement may leave that or only changes it."""
        self._count()
        if self._statements[at].kind == "earlier" and name in self._parts:
            self.parts.add(name)
        if self._history.replaces(at, name):
            return []
        if (last := self._history.last_event(name, at)) is None:
            self.parts.update({name} if name in self._parts else ())
            return []
        self._order(at, last)
        return [(last, name)]

    def _needs(self, at: int, called_at: int) -> Iterator[_Step]:
        statement, eras = self._statements[at], self._history.eras
        self._first.setdefault(at, set())
        yield from self._before(at, statement.needs_now)
        is_last_call = eras[called_at] == eras[self._end]
        for name in statement.needs_later:
            if name != self._name or not is_last_call:
                may_follow = is_last_call or len(self._history.events[name]) == 1
                yield from self._look_up(name, called_at, may_follow)

    def _before(self, at: int, names: Collection[str]) -> Iterator[_Step]:
        for name in names:
            is_its_own = name in self._statements[at].binds
            for step in self._look_up(name, at, may_follow=not is_its_own):
                self._order(at, step[0])
                yield step
            yield from self._changes_after(at, name)

    def _changes_after(self, at: int, name: str) -> list[_Step]:
        """A statement may keep the object: a class keeps its base, and sees it patched."""
        change = self._history.last_change(name, at, self._end)
        is_read_here = change is not None and change > at and not self._is_supplied(name)
        return [(change, name)] if change and is_read_here and name != self._name else []

    def _order(self, at: int, first: int) -> None:
        if self._runs(first) and self._runs(at):
            self._first[at].add(first)

    def _is_supplied(self, name: str) -> bool:
        """An earlier lesson's part has no binding here, and is looked up for its patches."""
        is_bound = bool(self._history.bindings[name])
        return name in self._parts and name not in self._own_parts and is_bound

    def _look_up(self, name: str, at: int, may_follow: bool) -> list[_Step]:
        """With `may_follow`, a name that is only made further down is taken from there."""
        self._count()
        self.names.add(name)
        last, bindings = self._history.last_event(name, at), self._history.bindings[name]
        if bindings and at <= bindings[0] and name not in self._parts:
            last = None  # a change above the name's first binding has nothing to work on
        if name in self._parts and (last is None or self._is_supplied(name)):
            self.parts.add(name)
            if self._is_supplied(name) or not bindings:
                return []
        steps = [] if last is None else [(last, name)]
        if last is None and may_follow and name not in BUILT_IN_NAMES:
            steps = self._made_further_down(name)
        return steps + self._star_imports(name, at, last)

    def _made_further_down(self, name: str) -> list[_Step]:
        if not (bindings := self._history.bindings[name]):
            star = self._history.last_event("*", len(self._statements))
            return [] if star is None or name in PRELUDE_NAMES else [(star, "*")]
        made = bindings[0]
        if name in PRELUDE_NAMES and self._statements[made].kind == "other":
            return []
        changed = self._history.last_change(name, made + 1, self._history.end_of_cell(made))
        return [(max(changed or made, made), name)]

    def _star_imports(self, name: str, at: int, last: int | None) -> list[_Step]:
        """They may bind anything, but are not run on the chance that they replace a `def`."""
        star = self._history.last_event("*", at)
        if star is None or name in PRELUDE_NAMES:
            return []
        is_open = last is None or (last < star and self._statements[last].kind != "definition")
        return [(star, "*")] if is_open else []


def in_running_order(first: dict[int, set[int]]) -> list[int]:
    """Notebook order, except that what a statement needs at once moves ahead of it."""
    ordered: dict[int, None] = {}
    entered: set[int] = set()
    stack = sorted(first, reverse=True)
    while stack:
        at = stack[-1]
        if at in entered:
            ordered[stack.pop()] = None
        else:
            entered.add(at)
            stack += sorted(first[at] - entered, reverse=True)
    return list(ordered)
