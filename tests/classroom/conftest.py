import pytest

from courses import Classroom, Instructor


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
