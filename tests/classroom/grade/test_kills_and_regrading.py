"""Kills, second runs and regrading."""

import os
import shutil
import signal
import subprocess
from datetime import datetime

import psutil
import pytest

from courses import Classroom, snapshot, wait_for
from grader.classroom.course.folder import Course
from grader.errors import GraderFault, LabError
from notebook_edits import Draft, solved
from processes import run_command

# Kills the real command just before its Nth step of storing: a file's renaming, or a commit.
KILLED_AT = """
import itertools, os, pathlib, signal, sys
from sqlalchemy.orm import Session
steps, fatal = itertools.count(), int(sys.argv.pop(1))
def mortal(function):
    def step(self, *args):
        if "keys" not in str(self) and next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(self, *args)
    return step
pathlib.Path.replace, Session.commit = mortal(pathlib.Path.replace), mortal(Session.commit)
"""


def wrong():
    return solved().replace("attention", "@ v", "@ k")


def stored(room):
    files = snapshot(room.root / "autograded") | snapshot(room.root / "feedback")
    return room.marks(), files


@pytest.mark.slow
def test_a_kill_at_each_step_of_storing_changes_nothing(new_room, runner, tmp_path):
    """A resubmission is the hard case: there is an old result to be confused with."""
    new_room.set(time_limit=runner.time_limit)
    new_room.grade_one("ada", wrong())
    with new_room.gradebook() as gradebook:
        gradebook.find_grade("why_scale", new_room.name, new_room.name, "ada").manual_score = 1
    new_room.hand_in("ada", solved().write("why_scale", "Second thoughts."))
    submitted = snapshot(new_room.root / "submitted")
    shutil.copytree(new_room.root, tmp_path / "before")
    new_room.grade()
    unbroken = stored(new_room)
    for step in range(1, 6):  # step 0 is nbgrader's own, as it opens the gradebook
        shutil.copytree(tmp_path / "before", root := tmp_path / str(step))
        command = ["attnlab", step, "grade", "1", "--jobs", "1"]
        assert run_command(command, root, first=KILLED_AT).returncode == -signal.SIGKILL
        (room := Classroom(root, runner)).grade()
        assert stored(room) == unbroken
        assert snapshot(root / "submitted") == submitted


@pytest.mark.slow
def test_a_killed_run_leaves_no_process_and_no_lock(new_room, runner, tmp_path):
    room = new_room
    for number in range(6):
        room.hand_in(f"s{number}", wrong() if number % 2 else solved())
    endless = "def softmax(x, dim=-1):\n    open('begun', 'w')\n    while True: pass"
    room.hand_in("s3", solved().write("softmax", endless))
    shutil.copytree(room.root, tmp_path / "twin")
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    command = ["attnlab", "grade", "1", "--time-limit", "600", "--jobs", "1"]
    with subprocess.Popen(command, cwd=room.root, env=environment) as run:
        try:
            wait_for(lambda: any(scratch.glob("*/scratch/begun")))
            with pytest.raises(LabError, match="already running"):
                room.grade()
            family = psutil.Process(run.pid).children(recursive=True)
        finally:
            run.kill()
    wait_for(lambda: all(not p.is_running() or p.status() == "zombie" for p in family))
    assert list(scratch.glob("attnlab-*")) == []
    assert 0 < len(room.marks()) < 6
    room.grade()
    (twin := Classroom(tmp_path / "twin", runner)).grade()
    assert stored(room) == stored(twin)


@pytest.mark.slow
def test_regrading_runs_only_what_changed_and_keeps_manual_work(new_room):
    room, name = new_room, new_room.name
    room.hand_in("ada", wrong())
    room.hand_in("bob", solved())
    room.grade()
    with room.gradebook() as gradebook:
        for student in ("ada", "bob"):
            grade = gradebook.find_grade("why_scale", name, name, student)
            grade.manual_score, grade.needs_manual_grade = 1.5, False
            gradebook.find_comment("why_scale", name, name, student).manual_comment = "Nearly."
    room.hand_in("ada", solved().write("why_scale", "Second thoughts."))
    summary = room.grade()
    assert {e.student: e.is_unchanged for e in summary.rows} == {"ada": False, "bob": True}
    assert "Changed scores:\n  ada: 9 -> 12\n" in "\n".join(summary.lines())
    written = {student: marks["why_scale"] for student, marks in room.marks().items()}
    assert written == {"ada": (None, 1.5, True), "bob": (None, 1.5, False)}

    with (room.root / "solutions" / name / "test_hidden.py").open("a") as suite:
        suite.write("\ndef test_new(softmax, sample, expect):\n    expect(y=softmax(sample(3)))\n")
    assert not any(entry.is_unchanged for entry in room.grade().rows)
    assert room.marks()["bob"]["why_scale"] == (None, 1.5, False)
    assert "Nearly." in room.feedback("bob")
    assert all(entry.is_unchanged for entry in room.grade().rows)
    assert not any(entry.is_unchanged for entry in room.grade(force=True).rows)

    entry = room.grade_one("bob", {"bob.pdf": b"%PDF"})
    assert "earlier attempt" in entry.concerns[0]
    assert room.marks()["bob"]["softmax_tests"] == (2, None, False)


def test_broken_tests_stop_the_run_before_any_mark(new_room):
    (new_room.root / "solutions" / new_room.name / "test_hidden.py").write_text("def (")
    with pytest.raises(GraderFault, match="Nobody was graded(.|\n)*SyntaxError"):
        new_room.grade_one("ada", solved())
    assert new_room.marks() == {}


def test_nbgraders_late_penalty_applies(new_room):
    room = new_room
    with (room.root / "nbgrader_config.py").open("a") as config:
        config.write("c.LateSubmissionPlugin.penalty_method = 'zero'\n")
    room.setup.generate(room.name)
    with room.gradebook() as gradebook:
        gradebook.find_assignment(room.name).duedate = datetime(2027, 3, 1)
    work = {"a.ipynb": solved().content, "timestamp.txt": b"2027-03-02 10:00:00.0 UTC"}
    room.grade_one("ada", work)
    with room.gradebook() as gradebook:
        assert gradebook.find_submission(room.name, "ada").late_submission_penalty == 12
    assert "Handed in late" in room.feedback("ada")


@pytest.mark.slow
def test_formgraders_buttons(new_room, monkeypatch):
    from nbgrader.apps import NbGraderAPI

    room = new_room
    room.hand_in("ada", {"copy (1).ipynb": wrong().content})
    room.hand_in("bob", Draft(blank=True))
    monkeypatch.chdir(room.root)
    api = NbGraderAPI(config=room.setup.config)
    assert api.generate_assignment(room.name)["success"]
    assert api.autograde(room.name, "ada")["success"]
    assert api.get_autograded_students(room.name) == {"ada"}
    assert api.get_submission(room.name, "ada")["score"] == 9
    assert api.generate_feedback(room.name, "ada")["success"]
    assert "you average the keys" in room.feedback("ada")


@pytest.mark.parametrize("setting", [{"require_isolaton": True}, {"time_limit": "10"}])
def test_a_misspelt_setting_is_refused(new_room, setting):
    new_room.set(**setting)
    with pytest.raises(LabError, match="is not understood"):
        Course.open(new_room.root)
