"""One notebook's result."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from grader.diagnosis.verdict import Verdict
from grader.lessons.lesson import Lesson

GRADED = "graded"


@dataclass(frozen=True)
class Score:
    file: Path
    lesson: Lesson | None = None
    status: str = GRADED  # or why not
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)  # the notes on what was put right
    concerns: list[str] = field(default_factory=list)  # for an instructor to look at
    is_graders_fault: bool = False

    @property
    def points(self) -> float | None:
        total = round(sum(verdict.points for verdict in self.verdicts.values()), 2)
        return total if self.status == GRADED else None

    @property
    def max_points(self) -> float | None:
        if self.lesson is None:
            return None
        graded = [verdict.exercise for verdict in self.verdicts.values()]
        return round(sum(e.points for e in graded or self.lesson.exercises.values()), 6)

    @property
    def passed(self) -> bool:
        return self.status == GRADED and all(v.passed for v in self.verdicts.values())

    def as_dict(self) -> dict[str, Any]:
        return {
            "file": str(self.file),
            "lesson": self.lesson.name if self.lesson else None,
            "status": self.status,
            "points": self.points,
            "max_points": self.max_points,
            "notes": self.notes,
            "exercises": {
                name: {
                    "points": verdict.points,
                    "max_points": verdict.exercise.points,
                    "diagnosis": verdict.diagnosis,
                    "failed": [result.title for result in verdict.results if not result.passed],
                    "lines": list(verdict.lines),
                }
                for name, verdict in self.verdicts.items()
            },
        }
