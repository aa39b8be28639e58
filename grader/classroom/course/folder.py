"""A course folder: nbgrader's default layout, with the private parts beside it."""

import json
import re
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from grader.classroom.course.settings import read_options
from grader.errors import LabError
from grader.files import read_versioned, write_whole
from grader.lessons.library import Library
from grader.scoring.secret import new_secret
from grader.workers.packed_job import RunPackedJob
from grader.workers.runner import TIME_LIMIT_S, Runner

FORMAT = 1
SETTINGS = "attention_lab.json"

_COURSE_CONFIG = """\
from pathlib import Path

from grader.classroom.configuration import configure

c = get_config()  # noqa: F821
here = Path(__file__).resolve().parent

c.CourseDirectory.course_id = {course_id!r}
c.CourseDirectory.root = str(here)
c.Exchange.root = {exchange}
{database}configure(c)
"""

_STUDENT_CONFIG = """\
c = get_config()  # noqa: F821

c.CourseDirectory.course_id = {course_id!r}
c.Exchange.root = {exchange!r}
"""


@dataclass(frozen=True)
class Course:
    root: Path
    secret: str
    time_limit: float = TIME_LIMIT_S
    require_isolation: bool = False
    run_in_kernel: tuple[str, ...] = ()  # an instructor's own assignments that need no sandbox
    timezone: str | None = None
    grace_minutes: int = 0
    late_percent_per_day: float | None = None
    # By assignment and student, in UTC.
    extensions: dict[str, dict[str, str]] = field(default_factory=dict, hash=False)

    def change(self, **options: object) -> Self:
        """Store these settings, and return the course with them."""
        path = self.root / SETTINGS
        if options:
            settings = json.loads(path.read_bytes()) | options
            text = json.dumps(settings, indent=1, ensure_ascii=False) + "\n"
            write_whole(path, text.encode(), mode=path.stat().st_mode)
        return self.open(self.root)

    @property
    def records(self) -> Path:
        """The folder of grading records and keys. Without it, everything is graded again."""
        return self.root / "grading"

    def runner(self, elsewhere: RunPackedJob | None = None) -> Runner:
        return Runner(
            self.time_limit,
            private=[self.root],
            require_isolation=self.require_isolation,
            elsewhere=elsewhere,
        )

    @cached_property
    def library(self) -> Library:
        # Everything in source/ is released, so the hidden tests and the secret lie outside it.
        return Library(self.root / "source", self.root / "solutions")

    @classmethod
    def find(cls) -> Self:
        """The course that the working folder is in."""
        if (root := course_root()) is None:
            raise LabError("Run this inside a course folder. `attnlab init DIR` makes one.")
        return cls.open(root)

    @classmethod
    def open(cls, root: Path) -> Self:
        path = root / SETTINGS
        try:
            settings = read_versioned(path, FORMAT)
            return cls(root.resolve(), str(settings["secret"]), **read_options(settings))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LabError(f"Cannot read the course's settings in {path} ({error}).") from None


def course_root() -> Path | None:
    """The course folder that the working folder is in, if any."""
    folders = (Path.cwd(), *Path.cwd().parents)
    return next((folder for folder in folders if (folder / SETTINGS).is_file()), None)


def init_course(
    library: Library, root: Path, exchange: Path | None = None, database: str | None = None
) -> list[str]:
    """Make the course, or add the lessons that it lacks, and return those. Replaces nothing."""
    lessons = [lesson for lesson in library.lessons.values() if library.has_solutions(lesson)]
    if not lessons:
        raise LabError("This installation has no solutions/, so it can't make a course.")
    root = root.resolve()
    if (root / "nbgrader_config.py").exists() and not (root / SETTINGS).exists():
        raise LabError(f"{root} is another nbgrader course. Choose a new folder.")
    if database and (root / SETTINGS).exists():
        raise LabError(f"{root} is a course already. Set its db_url in nbgrader_config.py.")
    try:
        _write_settings(root, exchange, database)
        added = [lesson for lesson in lessons if not (root / "solutions" / lesson.name).exists()]
        for lesson in added:
            source = root / "source" / lesson.name
            source.mkdir(parents=True, exist_ok=True)
            for name in lesson.files:
                is_notebook = name == lesson.notebook_name
                original = library.worked_notebook(lesson) if is_notebook else lesson.folder / name
                _write_new(source / name, original.read_bytes())
            litter = shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints")
            private = root / "solutions" / lesson.name
            shutil.copytree(library.solutions / lesson.name, private, ignore=litter)
    except OSError as error:
        raise LabError(f"Cannot make a course in {root}: {error.strerror}.") from None
    return [lesson.name for lesson in added]


def _write_settings(root: Path, exchange: Path | None, database: str | None) -> None:
    shared = exchange.resolve() if exchange else root / "exchange"
    for folder in (root / "student", shared):
        folder.mkdir(parents=True, exist_ok=True)
    # nbgrader puts the id into file names and patterns.
    course_id = re.sub(r"[^\w-]+", "-", root.name).strip("-") or "course"
    exchange_code = repr(str(shared)) if exchange else 'str(here / "exchange")'
    database_code = f"c.CourseDirectory.db_url = {database!r}\n" if database else ""
    files = {
        SETTINGS: json.dumps({"format": FORMAT, "secret": new_secret()}, indent=1) + "\n",
        "nbgrader_config.py": _COURSE_CONFIG.format(
            course_id=course_id, exchange=exchange_code, database=database_code
        ),
        "student/nbgrader_config.py": _STUDENT_CONFIG.format(
            course_id=course_id, exchange=str(shared)
        ),
    }
    for name, text in files.items():
        _write_new(root / name, text.encode())
    (root / SETTINGS).chmod(0o600)
    if database:  # its URL may hold a password
        (root / "nbgrader_config.py").chmod(0o600)
    (root / "solutions").mkdir(mode=0o700, exist_ok=True)


def _write_new(path: Path, content: bytes) -> None:
    if not path.exists():
        path.write_bytes(content)
