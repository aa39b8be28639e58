"""A student's own copy of the lessons."""

from collections.abc import Iterable
from pathlib import Path

from grader import content
from grader.errors import LabError
from grader.files import write_whole
from grader.lessons.lesson import Lesson
from grader.lessons.library import Library


def usual_folder() -> Path:
    """Where the lessons go: `work`, or in a new kit the `work` of an earlier kit beside it."""
    if Path(content.KIT).is_file() and not Path("work").exists():
        earlier = [kit.with_name("work") for kit in Path("..").glob(f"*/{content.KIT}")]
        if found := [folder for folder in earlier if folder.is_dir()]:
            return max(found, key=lambda folder: folder.stat().st_mtime)
    return Path("work")


def nearest_lessons(library: Library) -> Path:
    """The folder that holds the student's lessons, seen from the working folder."""
    if usual_folder().is_dir():
        return usual_folder()
    return Path("..") if Path.cwd().name in library.lessons else Path()


def copy_lessons(library: Library, folder: Path) -> list[str]:
    """Copy whatever `folder` lacks, and return the lessons that got a file. Replaces nothing."""
    copied = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for lesson in library.lessons.values():
            files = {folder / path: data for path, data in _files(lesson)}
            for path in (missing := [path for path in files if not path.exists()]):
                write_whole(path, files[path], alone=False)
            copied += [lesson.name] if missing else []
    except OSError as error:
        raise LabError(f"Cannot copy the lessons to {folder}: {error.strerror}.") from None
    return copied


def _files(lesson: Lesson) -> Iterable[tuple[str, bytes]]:
    """In a kit, a lesson still to come has no notebook, and one may have an instructor's files."""
    is_here = (lesson.folder / lesson.notebook_name).is_file()
    return content.files_in(lesson.folder, lesson.name) if is_here else ()
