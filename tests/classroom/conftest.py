import pytest

from courses import Classroom, Instructor
from marked_courses import MarkedCourse, remember_scores, write_original


@pytest.fixture(scope="session")
def room(runner, tmp_path_factory):
    """Shared by the tests that only add students of their own."""
    return Classroom(tmp_path_factory.mktemp("course"), runner)


@pytest.fixture
def new_room(runner, tmp_path):
    return Classroom(tmp_path / "course", runner)


@pytest.fixture
def instructor(runner, tmp_path, attnlab_in):
    room = Instructor(tmp_path / "course", runner)
    room.set(timezone="Asia/Shanghai")
    attnlab_in(room.root)
    return room


@pytest.fixture(scope="session")
def original_course(runner, tmp_path_factory):
    write_original(root := tmp_path_factory.mktemp("original") / "course", runner)
    return root, {}


@pytest.fixture
def copy_course(original_course, runner, tmp_path_factory, attnlab_in, monkeypatch):
    """Goes to a new course with lesson 1, which is due on 25 March at 10% a day."""
    original, scores = original_course
    remember_scores(monkeypatch, scores)

    def copy():
        course = MarkedCourse(original, tmp_path_factory.mktemp("copy") / "course", runner)
        attnlab_in(course.root)
        return course

    return copy


@pytest.fixture
def marked(copy_course):
    (course := copy_course()).enrol("id,name\nada,Ada Lovelace\nbo,Bo Chen\n")
    return course
