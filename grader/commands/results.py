"""The commands that get marks out of the gradebook."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grader.commands.shared import Encoding, assignment_name, open_setup, save
from grader.errors import LabError
from grader.workers.job_output import plain

if TYPE_CHECKING:
    from nbgrader.api import Gradebook

    from grader.classroom.course.nbgrader_setup import Setup
    from grader.classroom.results.class_results import ClassResults

Lessons = Annotated[
    list[str] | None, typer.Argument(metavar="[LESSON]...", help="Default: all that were graded.")
]


class Detail(StrEnum):
    LESSON = "lesson"
    EXERCISE = "exercise"


def export(
    lessons: Lessons = None,
    by: Annotated[Detail, typer.Option(help="What each column is for.")] = Detail.LESSON,
    into: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="Fill in a copy of your LMS's grade sheet.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The header of the column to fill.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: grades.csv, or SHEET-filled.csv.")
    ] = None,
    feedback: Annotated[
        bool, typer.Option("--feedback", help="Also write each lesson's feedback as a zip.")
    ] = False,
    encoding: Encoding = None,
) -> None:
    """Write the final marks, with manual marks and late penalties. Ungraded work stays empty."""
    from grader.classroom.course.roster import Roster
    from grader.classroom.lms.fill_in import fill_in
    from grader.classroom.lms.sheet import Sheet
    from grader.classroom.results.export import as_csv, feedback_zip

    out = out or (into.with_stem(f"{into.stem}-filled") if into else Path("grades.csv"))
    if into and out.resolve() == into.resolve():
        raise LabError("--into fills in a copy. Choose another name with --out.")
    if (column and not into) or (into and by is Detail.EXERCISE):
        raise LabError("--column goes with --into, and --by exercise does not.")
    setup = open_setup()
    with setup.gradebook() as gradebook:
        results, roster = _results(setup, gradebook, lessons), Roster(setup.course, gradebook)
        if into:
            filled = fill_in(Sheet.read(into, encoding), results, roster, column)
            save(out, filled.content)
            print(*map(plain, filled.notes), sep="\n")
        else:
            save(out, as_csv(results, roster, by is Detail.EXERCISE))
        print(f"Wrote {out}.")
        for name, each in results.items():
            if feedback:
                save(
                    path := out.with_name(f"feedback-{name}.zip"),
                    feedback_zip(setup, gradebook, name, each),
                )
                print(f"Wrote {path}.")
            _warn(name, each)


def report(
    lessons: Lessons = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("report.html"),
) -> None:
    """Write one page on how the class did, and which mistakes it made most."""
    from grader.classroom.course.roster import Roster
    from grader.classroom.results.report import report_page

    setup = open_setup()
    with setup.gradebook() as gradebook:
        results, roster = _results(setup, gradebook, lessons), Roster(setup.course, gradebook)
    page = report_page(setup.folders.course_id, results, setup.course.library, roster)
    save(out, page.encode(errors="replace"))
    print(f"Wrote {out}. It names students, so keep it to yourself.")


def _results(
    setup: "Setup", gradebook: "Gradebook", lessons: list[str] | None
) -> dict[str, "ClassResults"]:
    from grader.classroom.results.class_results import read_results

    names = {assignment_name(setup, lesson) for lesson in lessons or []}
    chosen = [a for a in gradebook.assignments if (a.name in names if names else a.num_submissions)]
    if len(chosen) < max(len(names), 1):
        missing = min(names - {each.name for each in chosen}, default="LESSON")
        raise LabError(f"There are no marks yet. First run: attnlab grade {missing}")
    chosen.sort(key=lambda assignment: assignment.name)
    return {each.name: read_results(setup, gradebook, each) for each in chosen}


def _warn(name: str, results: "ClassResults") -> None:
    if results.unmarked:
        print(
            f"{name}: {len(results.unmarked)} students have an answer still to be marked in "
            "Formgrader. For now it counts as 0."
        )
    for student, result in results.by_student.items():
        for note in result.concerns:
            print(" ".join(plain(f"{name}: {student}: {note}").split()))
