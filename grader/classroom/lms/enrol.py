"""Add the students in a sheet to the roster."""

from dataclasses import replace

from grader.classroom.course.roster import MAX_ID_LENGTH, Person, Roster
from grader.classroom.lms.people import people
from grader.classroom.lms.sheet import Sheet
from grader.errors import LabError


def enrol(sheet: Sheet, roster: Roster) -> tuple[list[str], list[str]]:
    """Add a sheet's students, all or none. Returns the new ids and the known ones."""
    lines: dict[str, tuple[int, Person]] = {}
    for row, person in people(sheet):
        where = f"{sheet.path}, line {row.line}"
        if len(known := roster.same_as(person)) > 1:
            raise LabError(f"{where} could be any of {', '.join(sorted(known))}.")
        person = _merged(roster.people[min(known)], person) if known else person
        _require_storable(person, where)
        line, twin = lines.setdefault(person.id.casefold(), (row.line, person))
        if twin != person:
            raise LabError(f"{where} gives the id {person.id} again, after line {line}.")
    if not lines:
        raise LabError(f"{sheet.path} has a header, and no students.")
    listed = [person for _, person in lines.values()]
    new = [person.id for person in listed if person.id not in roster.people]
    roster.add(listed)
    return new, [person.id for person in listed if person.id not in new]


def _require_storable(person: Person, where: str) -> None:
    name = person.id
    fits = 0 < len(name.encode(errors="replace")) <= MAX_ID_LENGTH
    if not (fits and name.isprintable()) or "/" in name or "\\" in name or name.startswith("."):
        raise LabError(f"{where}: {name[:60]!r} can't be an id, since it can't be a folder's name.")
    texts = (person.first_name, person.last_name, person.email, person.canvas_id)
    if any(len(text) > MAX_ID_LENGTH or "\0" in text for text in texts):
        raise LabError(
            f"{where}: a name or an email is not text of at most {MAX_ID_LENGTH} characters."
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
