"""The commands that get marks out of the gradebook."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from grader.commands.shared import Encoding, open_setup, save
from grader.errors import LabError
from grader.workers.job_output import plain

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
    from grader.classroom.results.class_results import read_results
    from grader.classroom.results.export import as_csv, feedback_zip

    out = out or (into.with_stem(f"{into.stem}-filled") if into else Path("grades.csv"))
    if into and out.resolve() == into.resolve():
        raise LabError("--into fills in a copy. Choose another name with --out.")
    if (column and not into) or (into and by is Detail.EXERCISE):
        raise LabError("--column goes with --into, and --by exercise does not.")
    setup = open_setup()
    with setup.gradebook() as gradebook:
        results, roster = read_results(setup, gradebook, lessons), Roster(setup.course, gradebook)
        if into:
            content, notes = fill_in(Sheet.read(into, encoding), results, roster, column)
            save(out, content)
            print(*map(plain, notes), sep="\n")
        else:
            save(out, as_csv(results, roster, by is Detail.EXERCISE))
        print(f"Wrote {out}.")
        for name, each in results.items():
            if feedback:
                path = out.with_name(f"feedback-{name}.zip")
                save(path, feedback_zip(setup, gradebook, name, each))
                print(f"Wrote {path}.")
            if each.unmarked:
                print(
                    f"{name}: {len(each.unmarked)} students have an answer still to be marked in "
                    "Formgrader. For now it counts as 0."
                )
            for student, result in each.by_student.items():
                for note in result.concerns:
                    print(" ".join(plain(f"{name}: {student}: {note}").split()))


def report(
    lessons: Lessons = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("report.html"),
) -> None:
    """Write one page on how the class did, and which mistakes it made most."""
    from grader.classroom.course.roster import Roster
    from grader.classroom.results.class_results import read_results
    from grader.classroom.results.report import report_page

    setup = open_setup()
    with setup.gradebook() as gradebook:
        results, roster = read_results(setup, gradebook, lessons), Roster(setup.course, gradebook)
    page = report_page(setup.folders.course_id, results, setup.course, roster)
    save(out, page.encode(errors="replace"))
    print(f"Wrote {out}. It names students, so keep it to yourself.")
