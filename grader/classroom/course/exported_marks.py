"""The marks that `export --into` has written, which a later export may therefore replace."""

import json

from grader.classroom.course.folder import Course
from grader.errors import LabError
from grader.files import read_versioned, write_whole

FORMAT = 1
EXPORTED = "exported.json"

Written = dict[str, list[str]]  # every mark that each student has been given in one column


class ExportedMarks:
    def __init__(self, course: Course) -> None:
        self._path = course.root / EXPORTED
        try:
            self._assignments = dict(read_versioned(self._path, FORMAT)["assignments"])
        except FileNotFoundError:
            self._assignments = {}
        except (OSError, ValueError, KeyError, TypeError):
            raise LabError(f"{self._path} is damaged. Remove it, and export again.") from None

    def column(self, assignment: str, title: str) -> Written:
        """What is added to it is kept by `save`."""
        return self._assignments.setdefault(assignment, {}).setdefault(title, {})

    def save(self) -> None:
        stored = {"format": FORMAT, "assignments": self._assignments}
        write_whole(self._path, json.dumps(stored).encode())
