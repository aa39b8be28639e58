"""The files beside a student's work in submitted/ that say when and how it came."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from nbgrader.utils import parse_utc

from grader.files import read_versioned, write_whole

FORMAT = 1
LMS_DETAILS = ".origin.json"
TIMESTAMP = "timestamp.txt"
# The exchange puts these beside a submission, and delivers feedback by them.
EXCHANGE_FILES = (TIMESTAMP, "submission_secret.txt")
_MAX_EXCHANGE_FILE = 1_000


def exchange_file(path: Path) -> bytes:
    """The file's content. Empty if it is absent, or can't be one that the exchange wrote."""
    is_sound = path.is_file() and not path.is_symlink()
    return path.read_bytes() if is_sound and path.stat().st_size < _MAX_EXCHANGE_FILE else b""


def time_handed_in(folder: Path) -> datetime | None:
    """The UTC time in the folder's timestamp.txt. None if there is none to be read."""
    text = exchange_file(folder / TIMESTAMP).decode("utf-8-sig", "replace").strip()
    with suppress(ValueError, OverflowError):
        return parse_utc(text) if text else None
    return None


@dataclass(frozen=True)
class LmsDetails:
    """What the LMS's name for a submission said."""

    feedback_name: str = ""
    is_late: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self:
        with suppress(OSError, ValueError, KeyError, TypeError):
            fields = read_versioned(folder / LMS_DETAILS, FORMAT)
            name = str(fields["feedback_name"])
            if not {"..", ""} & {*name.replace("\\", "/").split("/")}:
                return cls(name, bool(fields["is_late"]))
        return cls()

    def write(self, folder: Path) -> None:
        write_whole(folder / LMS_DETAILS, json.dumps({"format": FORMAT, **asdict(self)}).encode())
