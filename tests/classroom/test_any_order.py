"""Any order of an instructor's steps gives the model's marks, the same in every output."""

import csv
import os
import re
from statistics import median

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from exchange_files import submit
from grader.classroom.plugins.export import SafeCsvExport
from grader.classroom.plugins.formgrader_api import FormgraderAPI
from marked_courses import DUE, LESSON, POINTS, work

# For a longer search: COURSES=200 pytest tests/classroom/test_any_order.py
COURSES = int(os.environ.get("COURSES", 3))
WRITTEN, TESTED = "why_scale", "attention_tests"


class Model:
    """One student. Days are those of March, and work comes at noon."""

    def __init__(self):
        self.attempts, self.manual, self.doubted = {}, {}, set()
        self.graded, self.extended = None, 0

    def counting(self):
        gradable = [day for day, kind in self.attempts.items() if kind != "pdf"]
        return self.attempts[max(gradable)] if gradable else None

    def grade(self):
        if self.counting() != self.graded:
            self.graded, self.doubted = self.counting(), set(self.manual)

    def total(self, due):
        tested = 0 if self.graded == "keys" else 3
        score = POINTS[self.graded] - tested + sum(({TESTED: tested} | self.manual).values())
        day = max(day for day, kind in self.attempts.items() if kind == self.graded)
        return round(score * (1 - max(day - max(due, self.extended), 0) / 10), 2)


students = st.sampled_from(["ada", "bo"])
days = st.integers(22, 29)
attempts = st.tuples(students, st.sampled_from(sorted(POINTS)), days)
ways = st.sampled_from(["command", "nbgrader"])


class Week(RuleBasedStateMachine):
    def __init__(self, course):
        super().__init__()
        self.course, self.due, self.models = course, DUE.day, {"ada": Model(), "bo": Model()}
        self.course.enrol("id\nada\nbo\n")

    @property
    def formgrader(self):
        setup = self.course.setup
        return FormgraderAPI(setup.folders, config=setup.config)

    def graded(self):
        return {student: model for student, model in self.models.items() if model.graded}

    @initialize(several=st.permutations([("ada", "keys", 26), ("ada", "right", 24)]))
    def first_attempts(self, several):
        """So that even the shortest run has late work, a choice of attempts and a mark."""
        for attempt in several:
            self.collect(attempt)
        self.grade("command")
        self.mark(0, WRITTEN, 1)

    @rule(student=students, shouts=st.booleans())
    def roster(self, student, shouts):
        self.course.enrol(f"id,name\n{student.upper() if shouts else student},{student} Lee\n")

    @rule(day=st.integers(23, 27), way=ways)
    def release(self, day, way):
        self.due = day
        if way == "command":
            self.course.attnlab("release", 1, "--due", f"2027-03-{day}")
            self.check_gradebook()
        else:
            with self.course.gradebook() as gradebook:
                gradebook.update_or_create_assignment(LESSON, duedate=DUE.replace(day=day))

    @rule(attempt=attempts)
    def collect(self, attempt):
        student, kind, day = attempt
        self.course.collect(student, self.models[student].attempts.setdefault(day, kind), day)

    @rule(several=st.lists(attempts, min_size=1, max_size=2), way=ways)
    def collect_from_the_exchange(self, several, way):
        for student, kind, day in several:
            if day not in self.models[student].attempts:
                self.models[student].attempts[day] = kind
                submit(self.course, student.upper(), dict([work(kind)]), f"2027-03-{day} 12:00")
        (self.course.root / "exchange" / "course" / "inbound").mkdir(parents=True, exist_ok=True)
        if way == "command":
            self.course.attnlab("collect", 1)
        else:
            assert self.formgrader.collect(LESSON)["success"]

    @rule(student=students, extra=st.integers(0, 3))
    def extend(self, student, extra):
        self.course.attnlab("extend", 1, student, "--days", extra)
        self.models[student].extended = self.due + extra if extra else 0
        self.check_gradebook()

    @rule(way=ways)
    def grade(self, way):
        for student, model in self.models.items():
            model.grade()
            if way == "nbgrader" and model.graded:
                assert self.formgrader.autograde(LESSON, student)["success"]
        if way == "command":
            said = self.course.attnlab("grade", 1, "--jobs", 1)
            assert self.named(said) == self.doubted()
            totals = dict(re.findall(r"(?m)^  (\w+):? ([\d.]+)$", said.replace("   ", "\n  ")))
            assert {student: float(x) for student, x in totals.items()} == self.totals()
        assert self.course.in_feedback() == self.totals()
        self.check_gradebook()

    @precondition(lambda self: self.graded())
    @rule(
        which=st.integers(0, 1),
        cell=st.sampled_from([WRITTEN, TESTED]),
        points=st.sampled_from([0, 0.5, 2, None]),
    )
    def mark(self, which, cell, points):
        """On the tested cell, that is an override. None takes it back."""
        student, model = list(self.graded().items())[which % len(self.graded())]
        self.course.mark(student, cell, points)
        model.manual = {c: x for c, x in (model.manual | {cell: points}).items() if x is not None}
        model.doubted.discard(cell)

    @rule(way=ways)
    def export(self, way):
        if way == "command":
            totals, said = self.course.export("--feedback")
            assert totals == self.course.in_feedback() == self.totals()
            assert self.named(said) == self.doubted()
            waiting = {s for s, model in self.graded().items() if model.graded != model.counting()}
            assert {*re.findall(r"(\w+): The marks are for an earlier", said)} == waiting
        else:
            assert self.nbgraders_sheet() == self.totals()
        self.check_gradebook()

    @rule()
    def look(self):
        report = self.course.report()
        assert f"a median of {round(median(self.totals().values()), 2):g} of 14" in report
        assert self.named(report) == self.doubted()
        rows = self.formgrader.get_notebook_submissions(LESSON, LESSON)
        assert {row["student"]: row["score"] for row in rows} == self.totals()

    def teardown(self):
        if self.graded():
            self.export("command")
            self.collect(("ada", "reworded", 30))
            self.grade("command")
            self.look()

    def totals(self):
        return {student: model.total(self.due) for student, model in self.graded().items()}

    def doubted(self):
        cells = [(s, cell) for s, model in self.models.items() for cell in model.doubted]
        return {(student, cell.removesuffix("_tests")) for student, cell in cells}

    def named(self, said):
        return {*re.findall(r"(ada|bo)[:)]? `?(\w+)`? keeps", said)}

    def check_gradebook(self):
        assert self.course.in_gradebook() == self.totals()

    def nbgraders_sheet(self):
        plugin = SafeCsvExport(to="nbgrader.csv", parent=self.formgrader)
        with self.course.gradebook() as gradebook:
            plugin.export(gradebook)
        with (self.course.root / "nbgrader.csv").open(encoding="utf-8") as sheet:
            rows = [row for row in csv.DictReader(sheet) if row["timestamp"]]
        return {row["student_id"]: float(row["score"]) for row in rows}


@pytest.mark.slow
def test_any_order_gives_the_models_marks(copy_course):
    options = settings(
        max_examples=COURSES,
        stateful_step_count=15,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(12)(lambda: Week(copy_course())), settings=options)
