import pytest
from typer.testing import CliRunner

from courses import Classroom
from grader.classroom.course.folder import Course
from grader.cli import app


class Instructor(Classroom):
    """An instructor at the command line, inside their course."""

    def attnlab(self, *arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return result.stdout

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


@pytest.fixture
def instructor(runner, tmp_path, monkeypatch):
    room = Instructor(tmp_path / "course", runner)
    room.set(timezone="Asia/Shanghai")
    monkeypatch.chdir(room.root)
    # The commands share the session's worker, in place of loading torch again.
    monkeypatch.setattr(Course, "runner", lambda *_: runner)
    monkeypatch.setattr(runner, "close", lambda: None)
    return room
