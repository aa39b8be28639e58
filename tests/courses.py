"""A course folder, driven in this process."""

import html
import json
import re
import shutil
import time
from contextlib import contextmanager

from nbgrader.api import Gradebook
from typer.testing import CliRunner

from grader.classroom.course.folder import Course, init_course
from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.grade.whole_class import grade_class
from grader.cli import app
from grader.lessons.library import installed


def attnlab(*arguments):
    """Runs the command in this process, and returns what it printed. A LabError is raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


class Classroom:
    def __init__(self, root, runner=None, lesson="1", database=None):
        init_course(installed(), root, database=database)
        self.root, self.runner = root, runner
        self.name = installed().lesson(lesson).name

    @property
    def setup(self):
        return Setup.load(Course.open(self.root))

    def hand_in(self, student, work):
        """`work` is a draft, or the content of each file by its name."""
        folder = self.root / "submitted" / student / self.name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        files = work if isinstance(work, dict) else {f"{self.name}.ipynb": work.content}
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def grade(self, *students, **options):
        setup = self.setup
        lesson = setup.course.library.lesson(self.name)
        students = students or setup.students(self.name)
        return grade_class(setup, lesson, students, self.runner, 1, **options)

    def grade_one(self, student, work):
        self.hand_in(student, work)
        (entry,) = self.grade(student).rows
        return entry

    @contextmanager
    def gradebook(self):
        folders = self.setup.folders
        with Gradebook(folders.db_url, folders.course_id) as gradebook:
            yield gradebook
            gradebook.db.commit()

    def marks(self):
        """All that the gradebook says about each student, read through nbgrader."""
        with self.gradebook() as gradebook:
            return {
                submission.student_id: {
                    grade.name: (grade.auto_score, grade.manual_score, grade.needs_manual_grade)
                    for grade in submission.notebooks[0].grades
                }
                for submission in gradebook.assignment_submissions(self.name)
            }

    def autograded(self, student):
        return self.root / "autograded" / student / self.name / f"{self.name}.ipynb"

    def feedback(self, student):
        path = self.root / "feedback" / student / self.name / f"{self.name}.html"
        return path.read_text("utf-8")

    def set(self, **settings):
        path = self.root / "attention_lab.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | settings))


class Instructor(Classroom):
    """An instructor at the command line, inside their course."""

    attnlab = staticmethod(attnlab)

    def write(self, name, content):
        (path := self.root / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return path

    def enrol(self, sheet):
        return self.attnlab("roster", self.write("roster.csv", sheet))

    def submitted(self):
        folders = (self.root / "submitted").glob(f"*/{self.name}")
        return {
            folder.parent.name: sorted(
                str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file()
            )
            for folder in folders
        }


def visible_text(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def wait_for(condition):
    """The limit only turns a hang into a failure."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
