"""Each of Formgrader's buttons, through the call that its handler makes."""

import json
from datetime import datetime
from zipfile import ZipFile

import pytest
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.apps.api import NbGraderAPI
from nbgrader.exchange.default import ExchangeCollect, ExchangeReleaseAssignment
from nbgrader.utils import parse_utc

from exchange_files import submit
from grader.classroom.plugins.formgrader_api import FormgraderAPI
from notebook_edits import Draft, marks, solved

LESSON = "01_attention"
pytestmark = pytest.mark.filterwarnings("ignore:.*authentictor")  # a typo of nbgrader's

MISTAKEN = ("attention", "@ v", "@ k")


def formgrader(room, kind=FormgraderAPI, **steps):
    setup = room.setup
    setup.config.ExchangeFactory.update(steps)
    return kind(setup.folders, config=setup.config)


def succeeds(outcome):
    assert outcome["success"], outcome
    return outcome.get("log", "")


def refuses(outcome):
    assert not outcome["success"]
    assert "error" not in outcome, outcome["error"]  # a traceback
    return outcome["log"]


def mark(room, student, points, comment):
    with room.gradebook() as gradebook:
        gradebook.find_grade("why_scale", LESSON, LESSON, student).manual_score = points
        gradebook.find_comment("why_scale", LESSON, LESSON, student).manual_comment = comment


@pytest.fixture
def berlin(instructor):
    instructor.set(timezone="Europe/Berlin", late_percent_per_day=10)
    with instructor.setup.gradebook() as gradebook:
        gradebook.add_assignment(LESSON, duedate=datetime(2027, 3, 1, 22, 59))
    return instructor


@pytest.mark.slow
def test_collect_keeps_every_attempt_and_feedback_is_never_stale(berlin):
    first = submit(berlin, "ada", solved().replace(*MISTAKEN), "2027-03-01 10:00")
    succeeds(formgrader(berlin).collect(LESSON))
    succeeds(formgrader(berlin).autograde(LESSON, "ada"))
    mark(berlin, "ada", 1.5, "Why the *root*?")
    succeeds(formgrader(berlin, NbGraderAPI).release_feedback(LESSON))
    assert "<b>10.5</b> of 14" in first.read_text("utf-8")
    assert "Why the <em>root</em>?" in first.read_text("utf-8")

    second = submit(berlin, "ada", solved(), "2027-03-03 10:00")
    assert "replaced an earlier" in succeeds(formgrader(berlin, NbGraderAPI).collect(LESSON))
    (kept,) = (berlin.root / "attempts").rglob("*.ipynb")
    assert kept.read_bytes() == solved().replace(*MISTAKEN).content
    assert "ada: The marks are for an earlier attempt" in berlin.attnlab("export")
    assert not formgrader(berlin).get_submission(LESSON, "ada")["autograded"]
    assert f"attnlab grade {LESSON}" in refuses(formgrader(berlin).release_feedback(LESSON, "ada"))
    assert not second.exists()

    berlin.grade()
    assert "from an earlier attempt" in succeeds(formgrader(berlin).release_feedback(LESSON))
    assert "<b>10.8</b> of 14" in second.read_text("utf-8")


def test_collect_finds_the_notebook_before_a_last_attempt_that_has_none(berlin):
    submit(berlin, "ada", solved(), "2027-03-01 10:00")
    submit(berlin, "ada", {"x.pdf": b"%PDF"}, "2027-03-01 11:00")
    assert "x.pdf" in succeeds(formgrader(berlin).collect(LESSON))
    assert f"{LESSON}.ipynb" in berlin.submitted()["ada"]


@pytest.mark.slow
def test_every_table_shows_the_total_after_the_penalty(berlin):
    for student, time in {"ada": "2027-03-03 10:00", "bob": "2027-03-01 10:00"}.items():
        submit(berlin, student, solved(), time)
    berlin.attnlab("collect", 1)
    berlin.grade()
    mark(berlin, "ada", 2, "")

    def figures():
        api = formgrader(berlin)
        rows = [
            api.get_submissions(LESSON)[0],
            api.get_student_submissions("ada")[0],
            api.get_student_notebook_submissions("ada", LESSON)[0],
            *(x for x in api.get_notebook_submissions(LESSON, LESSON) if x["student"] == "ada"),
            api.get_students()[0],
            api.get_student("ada"),
        ]
        averages = (api.get_assignment(LESSON), *api.get_notebooks(LESSON))
        return {x["score"] for x in rows} | {
            round(2 * x["average_score"] - 12, 2) for x in averages
        }

    assert figures() == {11.2}
    assert [row["display_timestamp"] for row in formgrader(berlin).get_submissions(LESSON)] == [
        "Wed 2027-03-03 11:00 CET, 2 days late: 2.8 off 14 points",
        "Mon 2027-03-01 11:00 CET",
    ]
    berlin.attnlab("extend", 1, "ada", "--days", 1)
    assert figures() == {12.6}


def test_a_due_date_is_in_the_courses_zone_in_either_season(berlin):
    row = formgrader(berlin).get_assignment(LESSON)
    assert row["display_duedate"] == "Mon 2027-03-01 23:59 CET"
    zone = row["duedate_timezone"]
    assert formgrader(berlin).get_assignment("02_multi_head")["duedate_timezone"] == zone
    # Save joins the two fields with a space.
    assert parse_utc(f"{row['duedate_notimezone']} {zone}") == datetime(2027, 3, 1, 22, 59)
    assert parse_utc(f"2027-07-01T23:59 {zone}") == datetime(2027, 7, 1, 21, 59)


@pytest.mark.slow
def test_a_solution_in_a_scratch_cell_does_not_reach_the_exchange(berlin):
    outbound, source = berlin.root / "exchange/course/outbound", berlin.root / "source" / LESSON
    scratch = "weights = softmax(attention_scores(q, k), dim=-1)"
    Draft().append(scratch).save(source)
    assert "holds a line of solution" in refuses(formgrader(berlin).generate_assignment(LESSON))
    succeeds(formgrader(berlin, NbGraderAPI).generate_assignment(LESSON))  # as nbgrader's command
    assert "holds a line of solution" in refuses(formgrader(berlin).release_assignment(LESSON))
    assert not (outbound / LESSON).exists()
    Draft().save(source)
    assert "due Mon 2027-03-01 23:59" in succeeds(formgrader(berlin).release_assignment(LESSON))
    assert "BEGIN SOLUTION" not in (outbound / LESSON / f"{LESSON}.ipynb").read_text("utf-8")


@pytest.mark.slow
def test_autograde_takes_an_assignment_of_ones_own_in_a_zip(berlin):
    cells = [
        new_code_cell("x = 1", metadata=marks("a", solution=True)),
        new_code_cell("assert x == 1", metadata=marks("t", grade=True, points=4)),
    ]
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    content = json.dumps(new_notebook(cells=cells, metadata={"kernelspec": kernel}))
    berlin.name = "own"
    (berlin.root / "source" / "own").mkdir()
    berlin.write("source/own/own.ipynb", content)
    with ZipFile(berlin.hand_in("ada", {}) / "work.zip", "w") as archive:
        archive.writestr("own.ipynb", content)
    api = formgrader(berlin)
    # As in a running server, whose settings differ from their copy, and so are applied again.
    api.config.CourseDirectory.ignore.append("*.log")
    succeeds(api.autograde("own", "ada"))
    assert api.get_submission("own", "ada")["score"] == 4


def test_with_another_exchange_a_button_names_the_command(berlin):
    api = formgrader(berlin, collect=ExchangeCollect, release_assignment=ExchangeReleaseAssignment)
    assert f"attnlab collect {LESSON}" in refuses(api.collect(LESSON))
    assert f"attnlab release {LESSON}" in refuses(api.release_assignment(LESSON))
