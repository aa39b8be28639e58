"""Find each answer in a notebook's cells, with the code that it needs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice

from grader.errors import LabError
from grader.reading.definition import DefinitionCode, plainly_changes
from grader.reading.gaps import BrokenCell, defined_names, gaps
from grader.reading.given_names import PRELUDE
from grader.reading.history import History
from grader.reading.names import Use
from grader.reading.needed import NeededCode
from grader.reading.notebook import Cell
from grader.reading.statements import Statement, read_statements

__all__ = ["PRELUDE", "Answer", "AnswerReader", "Place"]

MAX_GAPS = 3  # that are named for one answer


class Place(Enum):
    """Where in the notebook a name's meaning was taken."""

    END = auto()
    CHECK = auto()
    DEFINITION = auto()  # its last finished one, whatever was done to it afterwards


@dataclass(frozen=True)
class Answer:
    name: str
    source: str  # the statements that make it, with the imports, helpers and constants in use
    needs: tuple[str, ...] = ()  # earlier exercises, which are supplied from outside
    cell: int | None = field(default=None, compare=False)  # of its last statement
    finished: bool = field(default=True, compare=False)
    place: Place = field(default=Place.END, compare=False)
    may_be_scratch: bool = field(default=False, compare=False)  # as `name = compute(x)` may
    uses: frozenset[str] = field(default=frozenset(), compare=False, repr=False)


class AnswerReader:
    """Finds answers in cells. It runs none of them."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = cells
        self._statements: list[Statement] = []
        self._broken: list[BrokenCell] = []
        for number, cell in enumerate(cells):
            # An answer cell still counts after a stray key press has made it Markdown.
            if cell.kind == "code" or (
                cell.grade_id and cell.grade_id in defined_names(cell.source)
            ):
                try:
                    self._statements += read_statements(cell.source, number)
                except SyntaxError as error:
                    self._broken.append(BrokenCell(cell, error))
        self._checks: defaultdict[str, list[int]] = defaultdict(list)
        for at, statement in enumerate(self._statements):
            for pair in statement.names(Use.PASSES):
                if pair.startswith("check ") and statement.kind != "demonstration":
                    self._checks[pair.removeprefix("check ")].append(at)
        exercises = {*self._checks, *(cell.grade_id or "" for cell in cells)}
        self._history = History(self._statements, exercises)

    def meanings(
        self, name: str, parts: Collection[str] = (), own_parts: Collection[str] = ()
    ) -> list[Answer]:
        """What `name` means at the end, at its checks and at its definition, without repeats.

        The `parts` are listed and not included, but for `own_parts`. A stub is given only if
        there is nothing else. Raises LabError if no meaning can be read within the limits.
        """
        found: list[Answer] = []
        refusal = None
        for place, end, roots in self._places(name):
            if place is Place.CHECK and found and self._is_settled(found[0], end):
                continue
            try:
                found.append(self._read(name, parts, own_parts, place, end, roots))
            except LabError as error:
                refusal = error
        if refusal and not any(answer.finished for answer in found):
            raise refusal
        return list(dict.fromkeys([answer for answer in found if answer.finished] or found[:1]))

    def answer(self, name: str, parts: Collection[str] = ()) -> Answer | None:
        """The likeliest of its meanings, for where they can't be tested."""
        return min(self.meanings(name, parts), key=lambda a: a.may_be_scratch, default=None)

    def definition(self, name: str, parts: Collection[str] = ()) -> Answer | None:
        """Its last finished definition, with the helpers as they stood there."""
        places = (each for each in self._places(name) if each[0] is Place.DEFINITION)
        return next((self._read(name, parts, (), *each) for each in places), None)

    def is_finished(self, name: str) -> bool:
        """Whether it is more than a stub."""
        kinds = {self._statements[at].kind for at in self._history.events[name]}
        return bool(self._history.bindings[name] and kinds - {"stub", "deletion", "earlier"})

    def syntax_error(self, name: str) -> str | None:
        """What is wrong with the last cell that tries to define `name` and does not parse."""
        return next((c.sentence(name) for c in reversed(self._broken) if name in c.names), None)

    def gaps(self, name: str, meanings: Collection[Answer]) -> list[str]:
        """Sentences on what was not followed, and could have made `name` mean something else."""
        used = {name}.union(*(answer.uses for answer in meanings))
        source = "\n".join(answer.source for answer in meanings)
        found = list(islice(gaps(self._history, self._broken, name, used, source), MAX_GAPS))
        if meanings and all(answer.place is Place.DEFINITION for answer in meanings):
            found.append(f"What `{name}` means at the end of the notebook could not be read.")
        return found

    def shows_a_pass(self, name: str) -> bool:
        """Whether the output that was saved with its last check is that of a pass."""
        checks = [self._statements[at] for at in self._checks[name]]
        return any(
            self._cells[check.cell].shows_points
            and self._cells[check.cell].source.rstrip().endswith(f"check({name})")
            for check in checks[-1:]
        )

    def _places(self, name: str) -> Iterator[tuple[Place, int, list[int]]]:
        """Each with the position at which the answer is called, and the statements that make it."""
        if not (bindings := self._history.bindings[name]):
            return
        ends = {len(self._statements): Place.END} | dict.fromkeys(
            self._its_checks(name), Place.CHECK
        )
        for end, place in ends.items():
            last = self._last_but_for_stubs(name, end)
            if (
                last is not None
                and last >= bindings[0]
                and self._statements[last].kind != "deletion"
            ):
                yield place, end, [last]
        made = max(bindings, key=lambda at: (self._precedence(name, at), at))
        if self._statements[made].kind != "deletion":
            end = self._history.end_of_cell(made)
            after = (at for at in self._history.events[name] if made < at < end)
            changes = [at for at in after if plainly_changes(self._statements[at], name)]
            yield Place.DEFINITION, end, [made, *changes]

    def _is_settled(self, answer: Answer, at: int) -> bool:
        """Whether nothing that it uses is bound or changed from `at` on."""
        events = self._history.events
        return all(events[name][-1] < at for name in answer.uses | {"*"} if events[name])

    def _its_checks(self, name: str) -> list[int]:
        """The last one, and the lesson's own or else the first."""
        checks, cells = self._checks[name], self._cells
        own = [at for at in checks if cells[self._statements[at].cell].grade_id == f"{name}_tests"]
        return [*checks[-1:], *(own or checks)[:1]]

    def _last_but_for_stubs(self, name: str, end: int) -> int | None:
        """A fresh copy of the stub does not replace an answer."""
        events = [at for at in self._history.events[name] if at < end]
        real = [at for at in events if self._statements[at].kind != "stub"]
        return max(real or events, default=None)

    def _precedence(self, name: str, at: int) -> int:
        """Neither a fresh copy of the stub nor a scratch `name = ...` is its definition."""
        statement = self._statements[at]
        if statement.kind in ("definition", "stub", "deletion"):
            return {"definition": 4, "stub": 1, "deletion": -1}[statement.kind]
        in_its_own_cell = self._cells[statement.cell].grade_id == name
        if statement.kind == "import" or name in statement.needs_now:
            return 2 if in_its_own_cell else 0
        return 3 if in_its_own_cell else 2

    def _read(
        self,
        name: str,
        parts: Collection[str],
        own_parts: Collection[str],
        place: Place,
        end: int,
        roots: list[int],
    ) -> Answer:
        kind = DefinitionCode if place is Place.DEFINITION else NeededCode
        needed = kind(self._history, name, end, {*parts} - {name}, own_parts)
        source, last = needed.source(roots), self._statements[roots[-1]]
        return Answer(
            name,
            source,
            tuple(sorted(needed.parts)),
            last.cell,
            finished=last.kind != "stub",
            place=place,
            may_be_scratch=self._may_be_scratch(name, last),
            uses=frozenset(needed.names),
        )

    def _may_be_scratch(self, name: str, last: Statement) -> bool:
        """Whether it puts what may be no function at all in the place of a `def` or `class`."""
        if name not in last.binds or last.kind == "definition" or not self._is_defined(name):
            return False
        held = {*last.names(Use.SHARES), *(p.partition(" ")[2] for p in last.names(Use.PASSES))}
        makes_one = any(word in last.source for word in ("lambda", f"def {name}", f"class {name}"))
        return not makes_one and not any(map(self._is_defined, held))

    def _is_defined(self, name: str) -> bool:
        return any(self._statements[at].kind == "definition" for at in self._history.bindings[name])
