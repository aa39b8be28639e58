"""A real Dask cluster on loopback, and a real PostgreSQL server."""

import json
import os
import shutil
import signal
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress

import pytest
from distributed import Client
from sqlalchemy import create_engine, make_url, text

from courses import Classroom, wait_for
from grader.errors import GraderFault, LabError
from grader.workers.cluster import Cluster
from notebook_edits import Draft, solved
from processes import run_command

pytestmark = pytest.mark.slow


POSTGRES = "ATTNLAB_TEST_POSTGRES"


def fill(room, count):
    kinds = [solved(), solved().replace("attention", "@ v", "@ k"), Draft(blank=True)]
    for number in range(count):
        room.hand_in(f"s{number}", kinds[number % 3])


@contextmanager
def running(command, folder):
    """In a folder of its own, which is also its TMPDIR."""
    folder.mkdir()
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_cluster_that_loses_a_worker(new_room, runner, tmp_path):
    room = new_room
    fill(room, 12)
    shutil.copytree(room.root, tmp_path / "twin")
    contact = tmp_path / "scheduler.json"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        command = ["dask", "scheduler", "--port", "0", "--scheduler-file", contact, *quiet]
        stack.enter_context(running(command, tmp_path / "scheduler"))
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        command = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *quiet]
        doomed, _ = (stack.enter_context(running(command, tmp_path / name)) for name in "ab")
        with Client(address) as client:
            client.wait_for_workers(2, timeout=300)
        command = ["attnlab", "grade", "1", "--scheduler", address]
        with subprocess.Popen(command, cwd=room.root, stdout=subprocess.PIPE, text=True) as run:
            wait_for(lambda: run.poll() is not None or any(room.root.glob("autograded/*")))
            wait_for(lambda: run.poll() is not None or any(tmp_path.glob("a/attnlab-*/scratch")))
            assert run.poll() is None
            doomed.kill()  # in the middle of a job
            summary = run.communicate()[0]
    assert (run.returncode, "12 graded, 0 not graded" in summary) == (0, True)
    (twin := Classroom(tmp_path / "twin", runner)).grade()
    assert room.marks() == twin.marks()


def test_a_bad_scheduler_address_is_named():
    with pytest.raises(LabError, match="Cannot reach a Dask scheduler at nonsense://x"):
        Cluster("nonsense://x")


@pytest.fixture
def database():
    if POSTGRES not in os.environ:
        pytest.skip(f"no PostgreSQL server: set {POSTGRES} to one's URL, as .ci/run does")
    name = f"attnlab_{uuid.uuid4().hex}"
    engine = create_engine(os.environ[POSTGRES], isolation_level="AUTOCOMMIT")
    with engine.connect() as server:
        server.execute(text(f"CREATE DATABASE {name}"))
        yield make_url(os.environ[POSTGRES]).set(database=name).render_as_string(False)
        server.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


def test_postgresql_holds_the_same_gradebook(database, new_room, runner, tmp_path):
    room = Classroom(tmp_path / "large", runner, database=database)
    for each in (room, new_room):
        fill(each, 3)
        each.hand_in("王 O'Neil; --", solved().write("why_scale", "\0"))
        each.hand_in("x" * 200, solved())
        each.grade()
        with each.gradebook() as gradebook:
            gradebook.find_grade("why_scale", each.name, each.name, "s1").manual_score = 2
        each.hand_in("s1", solved())
    new_room.grade()
    run_command(["nbgrader", "autograde", room.name, "--student=s1"], room.root).check_returncode()
    assert room.marks() == new_room.marks()
    assert len(room.marks()) == 4
    assert "<b>14</b> of 14" in room.feedback("s1")
    assert not (room.root / "gradebook.db").exists()


def test_a_database_that_is_down_is_named(runner, tmp_path):
    room = Classroom(tmp_path, runner, database=f"postgresql+psycopg:///x?host={tmp_path}")
    with pytest.raises(GraderFault, match="The gradebook failed"):
        room.grade_one("ada", solved())
