"""What the map found when it last ran each lesson's tests. The file may be removed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from grader.errors import LabError
from grader.files import read_versioned, write_whole

FILE = ".progress.json"
FORMAT = 1


@dataclass(frozen=True)
class LastCheck:
    digest: str = ""  # of what was tested, or "" if the result rests on other lessons too
    passed: tuple[str, ...] = ()


def read_last_checks(folder: Path) -> dict[str, LastCheck]:
    """By lesson. A file that can't be used counts as no check."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError, LabError):
        lessons = dict(read_versioned(folder / FILE, FORMAT)["lessons"])
        return {name: LastCheck(e["digest"], tuple(e["passed"])) for name, e in lessons.items()}
    return {}


def write_last_checks(folder: Path, checks: Mapping[str, LastCheck]) -> None:
    lessons = {name: asdict(check) for name, check in checks.items()}
    with suppress(OSError):  # the map can be shown without it
        write_whole(folder / FILE, json.dumps({"format": FORMAT, "lessons": lessons}).encode())
