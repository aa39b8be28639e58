"""What the last grading of each submission found, and what it was based on."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from grader.files import read_versioned, write_whole
from grader.scoring.score import GRADED

FORMAT = 2  # 1 has no `work` and no `earlier_marks`


@dataclass(frozen=True)
class GradingRecord:
    student: str
    status: str = GRADED  # or why not
    stamp: str = ""  # of the work and the tests; empty until the result is stored whole
    notebook: str = ""  # a digest of those in autograded/
    exercises: dict[str, dict[str, Any]] = field(default_factory=dict)
    repairs: list[str] = field(default_factory=list)
    concerns: list[str] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)  # a digest of each, by grade_id
    checkpoint: str = ""  # its digest
    work: str = ""  # a digest of the attempt that the marks are for
    earlier_marks: dict[str, dict[str, Any]] = field(default_factory=dict)  # given to another


@dataclass(frozen=True)
class GradingRecords:
    folder: Path

    def read(self, student: str) -> GradingRecord | None:
        """A student's record, or None if it is missing or damaged: grading makes a new one."""
        path = self.folder / f"{student}.json"
        with suppress(OSError, ValueError, KeyError, TypeError):
            fields = read_versioned(path, FORMAT)
            return GradingRecord(**fields["receipt"])
        return None

    def write(self, record: GradingRecord) -> None:
        content = json.dumps({"format": FORMAT, "receipt": asdict(record)})
        write_whole(self.folder / f"{record.student}.json", content.encode())
