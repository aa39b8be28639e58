"""Put one attempt into submitted/, and keep the one that it replaces."""

import shutil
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


def place_attempt(
    setup: Setup, assignment: str, student: str, incoming: Path, time: datetime | None = None
) -> Placed:
    """Move the folder `incoming`, which is on the course's disk, into place as an attempt."""
    current = setup.folder("submitted", assignment, student)
    earlier = setup.course.root / "attempts" / student / assignment  # they are numbered from 1
    records, is_first = GradingRecords(setup.course.records / assignment), not current.is_dir()
    if time:
        (incoming / TIMESTAMP).write_text(f"{time:%Y-%m-%d %H:%M:%S.%f} UTC", encoding="ascii")
    time, time_in_use = time_handed_in(incoming), time_handed_in(current)
    if not is_first and _same_work(incoming, current):
        # The same work counts from the earliest time that is known for it.
        if time and (time_in_use is None or time < time_in_use):
            write_whole(current / TIMESTAMP, (incoming / TIMESTAMP).read_bytes())
            records.remove_stamp(student)
        return Placed.UNCHANGED
    is_known = not is_first and any(_same_work(incoming, each) for each in earlier.glob("[0-9]*"))
    if (time < time_in_use) if time and time_in_use else is_known:
        if not is_known:
            _keep(incoming, earlier)
        return Placed.OLDER
    records.remove_stamp(student)
    if not is_first:
        _keep(current, earlier)
    current.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(incoming, current)
    return Placed.NEW if is_first else Placed.REPLACED


def _keep(attempt: Path, earlier: Path) -> None:
    earlier.mkdir(parents=True, exist_ok=True)
    numbers = [int(path.name) for path in earlier.iterdir() if path.name.isdecimal()]
    shutil.move(attempt, earlier / str(max(numbers, default=0) + 1))


def _same_work(one: Path, other: Path) -> bool:
    ours, theirs = (
        {p.relative_to(f) for p in f.rglob("*") if p.is_file()}
        - {Path(TIMESTAMP), Path(LMS_DETAILS)}
        for f in (one, other)
    )
    return ours == theirs and all(cmp(one / name, other / name, shallow=False) for name in ours)
