"""The class: its students, and every id and name by which a file or a sheet may know one."""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from nbgrader.api import Gradebook, Student

from grader.classroom.course.folder import Course
from grader.classroom.grade.submission_grader import MAX_ID_LENGTH
from grader.classroom.lms.people import Person, people
from grader.classroom.lms.sheet import Sheet, simplified
from grader.errors import LabError
from grader.files import read_versioned, write_whole

FORMAT = 1
ALIASES = "roster.json"  # what nbgrader's gradebook has no column for


class Roster:
    def __init__(self, course: Course, gradebook: Gradebook) -> None:
        self._path, self._gradebook = course.root / ALIASES, gradebook
        aliases = self._aliases()
        self.people = {s.id: _person(s, aliases.get(s.id, {})) for s in gradebook.students}
        self._index()

    def with_id(self, text: str) -> set[str]:
        """Their own id counts before any other that a sheet gave them."""
        return {text} & self.people.keys() or self._look_up(text.casefold(), "id", "email", "other")

    def with_canvas_id(self, text: str) -> set[str]:
        return self._look_up(text, "canvas") or self.with_id(text)

    def with_name(self, text: str) -> set[str]:
        return self._look_up(_squeezed(text), "name")

    def with_participant(self, number: str) -> set[str]:
        return self._look_up(number, "participant")

    def same_as(self, person: Person) -> set[str]:
        """Whom a row of a sheet means."""
        # Another's student number can equal this one's id by chance, so the name must agree.
        namesakes = self.with_name(person.name) if person.name else self.people.keys()
        return (
            self._look_up(person.canvas_id, "canvas")
            or {person.id} & self.people.keys()
            or self._look_up(person.id.casefold(), "id")
            or self._look_up(person.email.casefold(), "email")
            or self._look_up(person.id.casefold(), "other").intersection(namesakes)
        )

    def read(self, sheet: Sheet) -> tuple[list[str], list[str]]:
        """Add a sheet's students, all or none. Returns the new ids and the known ones."""
        lines: dict[str, tuple[int, Person]] = {}
        for row, person in people(sheet):
            where = f"{sheet.path}, line {row.line}"
            if len(known := self.same_as(person)) > 1:
                raise LabError(f"{where} could be any of {', '.join(sorted(known))}.")
            person = _merged(self.people[min(known)], person) if known else person
            if problem := _fault(person):
                raise LabError(f"{where}: {problem}")
            line, twin = lines.setdefault(person.id.casefold(), (row.line, person))
            if twin != person:
                raise LabError(f"{where} gives the id {person.id} again, after line {line}.")
        if not lines:
            raise LabError(f"{sheet.path} has a header, and no students.")
        listed = [person for _, person in lines.values()]
        new = [person.id for person in listed if person.id not in self.people]
        self.add(listed)
        return new, [person.id for person in listed if person.id not in new]

    def add(self, listed: list[Person]) -> None:
        for p in listed:
            names = {"first_name": p.first_name, "last_name": p.last_name, "email": p.email}
            columns = {key: value or None for key, value in names.items()}
            self._gradebook.db.merge(Student(id=p.id, lms_user_id=p.canvas_id or None, **columns))
            self.people[p.id] = p
        aliases = {
            p.id: {"ids": p.other_ids, "participants": p.participants} for p in self.people.values()
        }
        write_whole(self._path, json.dumps({"format": FORMAT, "students": aliases}).encode())
        self._gradebook.db.commit()
        self._index()

    def _aliases(self) -> dict[str, Any]:
        try:
            stored = read_versioned(self._path, FORMAT)
            return dict(stored["students"])
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, KeyError, TypeError):
            raise LabError(
                f"{self._path} is damaged. Remove it, and read the roster again."
            ) from None

    def _index(self) -> None:
        self._known: dict[tuple[str, str], set[str]] = defaultdict(set)
        for p in self.people.values():
            keys = {
                "id": [p.id.casefold()],
                "email": [p.email.casefold()],
                "canvas": [p.canvas_id],
                "other": [each.casefold() for each in (*p.other_ids, p.id.split("@")[0])],
                "name": [_squeezed(p.name), _squeezed(f"{p.last_name} {p.first_name}")],
                "participant": list(p.participants),
            }
            for kind, texts in keys.items():
                for text in filter(None, texts):
                    self._known[kind, text].add(p.id)

    def _look_up(self, text: str, *kinds: str) -> set[str]:
        return set(next(filter(None, (self._known.get((kind, text)) for kind in kinds)), ()))


def _person(student: Student, aliases: dict[str, list[str]]) -> Person:
    return Person(
        student.id,
        student.first_name or "",
        student.last_name or "",
        student.email or "",
        student.lms_user_id or "",
        tuple(aliases.get("ids", ())),
        tuple(aliases.get("participants", ())),
    )


def _is_usable_id(text: str) -> bool:
    """It becomes a folder's name."""
    has_a_path = "/" in text or "\\" in text or text.startswith(".")
    return (
        0 < len(text.encode(errors="replace")) <= MAX_ID_LENGTH
        and text.isprintable()
        and not has_a_path
    )


def _fault(person: Person) -> str:
    if not _is_usable_id(person.id):
        return f"{person.id[:60]!r} can't be an id, since it can't be a folder's name."
    texts = (person.first_name, person.last_name, person.email, person.canvas_id)
    is_sound = all(len(text) <= MAX_ID_LENGTH and "\0" not in text for text in texts)
    return (
        "" if is_sound else f"a name or an email is not text of at most {MAX_ID_LENGTH} characters."
    )


def _merged(old: Person, new: Person) -> Person:
    """A student keeps the id under which their work is stored."""
    named = new if new.name else old
    return replace(
        named,
        id=old.id,
        email=new.email or old.email,
        canvas_id=new.canvas_id or old.canvas_id,
        other_ids=tuple(sorted({*old.other_ids, new.id, *new.other_ids} - {old.id})),
        participants=tuple(sorted({*old.participants, *new.participants})),
    )


def _squeezed(name: str) -> str:
    return simplified(name).replace(" ", "")
