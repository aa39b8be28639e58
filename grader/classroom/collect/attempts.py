"""Put one attempt into submitted/, and keep the one that it replaces."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from filecmp import cmp
from pathlib import Path

from grader.classroom.course.grading_records import GradingRecords
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.side_files import LMS_DETAILS, TIMESTAMP, time_handed_in
from grader.files import write_whole


class Placed(StrEnum):
    NEW = "new"
    REPLACED = "replaced an earlier attempt"
    UNCHANGED = "unchanged"
    OLDER = "older than the attempt in use"


class Attempts:
    """One student's attempts at one assignment. Earlier ones lie in attempts/STUDENT/NAME/N."""

    def __init__(self, setup: Setup, assignment: str, student: str) -> None:
        self._student = student
        self._current = setup.folder("submitted", assignment, student)
        self._kept = setup.course.root / "attempts" / student / assignment
        self._records = GradingRecords(setup.course.records / assignment)

    def place(self, incoming: Path, time: datetime | None = None) -> Placed:
        """File the folder `incoming` as an attempt, by moving it within the course's disk."""
        if time:
            (incoming / TIMESTAMP).write_text(f"{time:%Y-%m-%d %H:%M:%S.%f} UTC", encoding="ascii")
        time, time_in_use = time_handed_in(incoming), time_handed_in(self._current)
        if self._current.is_dir() and _same_work(incoming, self._current):
            # The same work counts from the earliest time that is known for it.
            if time and (time_in_use is None or time < time_in_use):
                write_whole(self._current / TIMESTAMP, (incoming / TIMESTAMP).read_bytes())
                self._outdate_marks()
            return Placed.UNCHANGED
        is_known = any(_same_work(incoming, kept) for kept in self._earlier())
        if (time < time_in_use) if time and time_in_use else is_known:
            if not is_known:
                self._keep(incoming)
            return Placed.OLDER
        is_first = not self._current.is_dir()
        self._outdate_marks()
        if not is_first:
            self._keep(self._current)
        self._current.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(incoming, self._current)
        return Placed.NEW if is_first else Placed.REPLACED

    def _earlier(self) -> Iterable[Path]:
        return self._kept.glob("[0-9]*") if self._current.is_dir() else ()

    def _keep(self, folder: Path) -> None:
        self._kept.mkdir(parents=True, exist_ok=True)
        numbers = [int(path.name) for path in self._kept.iterdir() if path.name.isdecimal()]
        shutil.move(folder, self._kept / str(max(numbers, default=0) + 1))

    def _outdate_marks(self) -> None:
        if record := self._records.read(self._student):
            self._records.write(replace(record, stamp=""))


def _same_work(one: Path, other: Path) -> bool:
    ours, theirs = (
        {p.relative_to(f) for p in f.rglob("*") if p.is_file()}
        - {Path(TIMESTAMP), Path(LMS_DETAILS)}
        for f in (one, other)
    )
    return ours == theirs and all(cmp(one / name, other / name, shallow=False) for name in ours)
