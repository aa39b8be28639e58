"""Bring an earlier lesson's exercise into this notebook."""

from dataclasses import dataclass
from typing import Any, NoReturn

from grader.errors import LabError
from grader.student.session import Session, current_session


@dataclass(frozen=True)
class Missing:
    """Stands in for an exercise that has to be finished first, or whose cell does not parse."""

    reason: str

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise LabError(self.reason)


def earlier(name: str) -> Any:
    """Your saved answer to an earlier lesson's exercise or, failing that, the reference."""
    answer, origin = find_earlier(current_session(), name)
    print(origin)
    return answer


def find_earlier(session: Session, name: str) -> tuple[Any, str]:
    homes = session.library.parts_before(session.lesson)
    if name not in homes:
        raise LabError(f"`{name}` is not an exercise of a lesson before {session.lesson.name}.")
    part = session.earlier_work.part(homes[name], name)
    return part.program.load(as_part=True) if part.program else Missing(part.origin), part.origin
