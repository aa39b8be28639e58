"""For `nbgrader export`: its own columns, but quoted, and with no zero for ungraded work."""

import csv
from pathlib import Path

from nbgrader.api import Assignment, Gradebook, Student, SubmittedAssignment
from nbgrader.plugins import CsvExportPlugin

from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.marking import late_penalty
from grader.classroom.marking.escaping import as_harmless_field

_COLUMNS = (
    *("assignment", "duedate", "timestamp", "student_id", "last_name", "first_name", "email"),
    *("raw_score", "late_submission_penalty", "score", "max_score"),
)


class SafeCsvExport(CsvExportPlugin):  # type: ignore[misc]
    def export(self, gradebook: Gradebook) -> None:
        self._setup = Setup.from_nbgrader(self.parent)
        assignments, students = ({*map(str, each)} for each in (self.assignment, self.student))
        chosen = [s for s in gradebook.students if s.id in students or not students]
        self.log.info("Exporting grades to %s", destination := Path(self.to or "grades.csv"))
        with destination.open("w", encoding="utf-8", newline="") as file:
            sheet = csv.writer(file, lineterminator="\n")
            sheet.writerow(_COLUMNS)
            for assignment in gradebook.assignments:
                if assignment.name in assignments or not assignments:
                    work = {each.student_id: each for each in assignment.submissions}
                    rows = (self._row(assignment, each, work.get(each.id)) for each in chosen)
                    sheet.writerows(map(as_harmless_field, row) for row in rows)

    def _row(
        self, assignment: Assignment, student: Student, work: SubmittedAssignment | None
    ) -> list[object]:
        scores: tuple[float | None, ...] = (0.0, 0.0, 0.0)  # for nothing handed in
        submitted = self._setup.folder("submitted", assignment.name, student.id)
        autograded = self._setup.folder("autograded", assignment.name, student.id)
        if submitted.is_dir() and not (work and autograded.is_dir()):
            scores = (None, None, None)
        elif work:
            penalty = late_penalty.penalty(self._setup.course, work, work.score)
            penalty = work.late_submission_penalty if penalty is None else penalty
            exact = (work.score, penalty, max(work.score - penalty, 0.0))
            scores = tuple(round(score, 6) for score in exact)
        when = (assignment.duedate, work.timestamp if work else None)
        who = (student.id, student.last_name, student.first_name, student.email)
        return [assignment.name, *when, *who, *scores, assignment.max_score]
