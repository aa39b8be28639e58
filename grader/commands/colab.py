"""The command that writes a lesson's notebook for Colab."""

from pathlib import Path
from typing import Annotated

import typer

from grader.checking.earlier_work import EarlierWork
from grader.classroom.course.folder import course_root
from grader.colab.carried import earlier_answers, instructors_files, what_a_lesson_needs
from grader.colab.notebook import colab_notebook, is_untouched, require_address
from grader.commands.shared import LessonName, Yes, named_lessons, open_setup, save
from grader.errors import LabError
from grader.lessons.lesson import Lesson
from grader.lessons.library import installed
from grader.lessons.order import course_order
from grader.student.session import run_here
from grader.student.workspace import nearest_lessons


def colab(
    lesson: LessonName,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: LESSON-colab.ipynb.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fetch the kit that is posted there.")
    ] = None,
    reveal: Annotated[
        list[str] | None,
        typer.Option(metavar="LESSON", help="In a course: carry these references, as in 1,2."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Write one notebook that runs on Colab: yours, or in a course the released one."""
    if url is not None:
        require_address(url := url.strip())
    url, in_a_course = url or "", course_root() is not None
    if reveal and (url or not in_a_course):
        raise LabError("--reveal is for a course. With --url, pass it to `attnlab kit` instead.")
    made = _released(lesson, url, reveal, yes) if in_a_course else _students_own(lesson, url)
    chosen, content, remarks = made
    out = out or Path(f"{chosen.name}-colab.ipynb")
    if out.exists() and not is_untouched(out):
        raise LabError(f"{out} exists, and may hold your work. Move it, or pass --out.")
    save(out, content)
    print(f"Wrote {out} ({len(content) // 1000:,} kB).", *remarks, sep="\n")
    print("On Colab: File > Upload notebook, then Runtime > Run all.")


def _students_own(name: str, url: str) -> tuple[Lesson, bytes, list[str]]:
    library = installed()
    lesson, lessons = library.lesson(name), nearest_lessons(library).resolve()
    work = EarlierWork(library, lessons, run_here)
    own = next((path for path in work.places(lesson) if path.suffix == ".ipynb"), None)
    notebook = own or lesson.folder / lesson.notebook_name
    if not notebook.is_file():
        raise LabError(f"{lesson.name} has not been handed out yet: it is not in {lessons}.")
    before = [
        each
        for each in library.lessons.values()
        if each.name < lesson.name and course_order(each.name) < course_order(lesson.name)
    ]
    answers = {each.name: found for each in before if (found := earlier_answers(each, work))}
    files = {path: data for found in answers.values() for path, data in found.items()}
    if not url:
        revealed = [each for each in before if library.has_solutions(each)]
        files |= what_a_lesson_needs(library, lesson, {lesson.name: notebook.parent}, revealed)
        files |= instructors_files(lesson, lesson.folder)
    remarks = [
        f"It is your saved {own}." if own else f"It is a blank one: none of yours is in {lessons}."
    ]
    if before:
        remarks.append(f"It carries your answers from: {', '.join(answers) or 'no lesson'}.")
    return lesson, colab_notebook(notebook, lesson, files, url), remarks


def _released(
    name: str, url: str, reveal: list[str] | None, yes: bool
) -> tuple[Lesson, bytes, list[str]]:
    from grader.classroom.release.kit import released_folder, released_lessons, require_revealable
    from grader.classroom.release.open_extensions import check_reveal

    setup = open_setup()
    library = setup.course.library
    lesson, revealed = library.lesson(name), named_lessons(library, reveal)
    require_revealable(revealed, lesson.name, "this one")
    warnings = check_reveal(setup, revealed, yes)
    released = [each for each in released_lessons(setup) if each.name <= lesson.name]
    folders = {each.name: released_folder(setup, each) for each in released}
    if lesson.name not in folders:
        raise LabError(f"{lesson.name} has not been released. First run: attnlab release {name}")
    if url:
        files, remark = {}, f"It fetches the kit from {url}, which must need no login."
    else:
        files = what_a_lesson_needs(library, lesson, folders, revealed)
        files |= instructors_files(lesson, folders[lesson.name])
        names = ", ".join(each.name for each in revealed)
        remark = f"It reveals the references of {names}." if names else "It holds no solution."
    notebook = folders[lesson.name] / lesson.notebook_name
    return lesson, colab_notebook(notebook, lesson, files, url), [remark, *warnings]
