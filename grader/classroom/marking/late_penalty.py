"""What handing in late costs."""

import math
from datetime import datetime

from nbgrader.api import SubmittedAssignment

from grader.classroom.course.folder import Course

_MINUTES_A_DAY = 24 * 60


def days_late(course: Course, work: SubmittedAssignment) -> int:
    """Each day that has begun since the deadline, once the grace period is over."""
    if work.timestamp is None or work.assignment.duedate is None:
        return 0
    extension = course.extensions.get(work.name, {}).get(work.student_id)
    due = max(work.duedate, datetime.fromisoformat(extension)) if extension else work.duedate
    minutes = (work.timestamp - due).total_seconds() // 60  # 23:59 lasts until 23:59:59
    return math.ceil(minutes / _MINUTES_A_DAY) if minutes > course.grace_minutes else 0


def penalty(course: Course, work: SubmittedAssignment, score: float) -> float | None:
    """The points that `score` loses, or None if the course leaves that to nbgrader's plugin."""
    if course.late_percent_per_day is None:
        return None
    return round(score * min(days_late(course, work) * course.late_percent_per_day / 100, 1), 2)
