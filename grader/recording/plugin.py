"""The pytest plugin that collects a lesson's tests, and the recorder that runs them."""

import inspect
import io
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

import pytest
import torch

from grader.lessons.lesson import HIDDEN_TESTS, Exercise
from grader.recording.contract import ContractWatcher
from grader.recording.exceptions import explain
from grader.recording.expect import Expect
from grader.recording.recording import RecordedTest, Recording
from grader.recording.sample import Sample

MAX_PRINTED = 2_000


@dataclass(frozen=True)
class CollectedTest:
    id: str
    function: Callable[..., object]
    arguments: list[str]  # the first is the exercise's name
    cases: Mapping[str, object]  # from `parametrize`
    title: str
    hint: str
    hidden: bool


class Collector:
    """Keeps pytest from running the tests: it would format every student's error."""

    def __init__(self, exercise: str | None) -> None:
        self.tests: list[CollectedTest] = []
        self.problems: list[str] = []  # with the tests themselves
        self._exercise = exercise

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str, obj: object) -> list[pytest.Item] | None:
        if inspect.isfunction(obj) and self._exercise in (None, *obj.__code__.co_varnames[:1]):
            return None  # pytest collects it as usual
        return []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.problems.append(str(report.longrepr))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Function) -> bool:
        hidden = item.path.name == HIDDEN_TESTS
        cases = item.callspec.params if hasattr(item, "callspec") else {}
        title, _, hint = inspect.cleandoc(item.function.__doc__ or item.name).partition("\n\n")
        name = f"{'hidden' if hidden else 'visible'}::{item.name}"
        arguments = list(inspect.signature(item.function).parameters)
        title, hint = _line(title, cases), _line(hint, cases)
        self.tests.append(CollectedTest(name, item.function, arguments, cases, title, hint, hidden))
        return True


class Recorder:
    """Supplies a test's fixtures, and keeps what it records."""

    def __init__(
        self,
        exercise: Exercise,
        load: Callable[[], Any],
        test_parts: Mapping[str, Any],
        parts: Collection[str],
        seed: int,
    ) -> None:
        self.recording: Recording = {}
        self.seed = seed
        self._exercise = exercise
        self._load = load
        self._test_parts = test_parts
        self._parts = parts

    def run(self, test: CollectedTest) -> None:
        recorded = RecordedTest(
            test.title, test.hint, test.hidden, drawn="sample" in test.arguments
        )
        self.recording[test.id] = recorded
        fixtures = {"sample": Sample(self.seed, test.id, recorded), "expect": Expect(recorded)}
        arguments = {**self._test_parts, **fixtures, **test.cases}
        try:
            with _contained(recorded):
                answer = ContractWatcher(self._exercise, self._parts, recorded).wrap(self._load())
                test.function(answer, **{name: arguments[name] for name in test.arguments[1:]})
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            recorded.stop, recorded.reason = explain(error, self._exercise.name)


class CappedText(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(MAX_PRINTED - self.tell(), 0)])
        return len(text)


@contextmanager
def _contained(recorded: RecordedTest) -> Iterator[None]:
    """Keep a test and the notebook around it from disturbing each other."""
    printed = CappedText()
    with (
        redirect_stdout(printed),
        redirect_stderr(printed),
        warnings.catch_warnings(action="ignore"),
        torch.random.fork_rng(devices=[]),
        torch.enable_grad(),
    ):
        torch.default_generator.manual_seed(0)
        try:
            yield
        finally:
            recorded.printed = printed.getvalue()


def _line(text: str, cases: Mapping[str, object]) -> str:
    for name, case in cases.items():
        text = text.replace(f"{{{name}}}", str(case).removeprefix("torch."))
    return " ".join(text.split())
