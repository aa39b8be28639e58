"""The pytest plugin that collects a lesson's tests, and the recorder that runs them."""

import inspect
import io
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

import pytest
import torch

from grader.errors import LabError
from grader.lessons.lesson import HIDDEN_TESTS, Exercise
from grader.recording.contract import BrokenContract, ContractWatcher
from grader.recording.expect import Expect
from grader.recording.recording import RecordedTest, Recording, Stop
from grader.recording.sample import Sample
from grader.recording.student_lines import own_frames, own_line
from grader.torch_internals import CannotTell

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
            recorded.stop, recorded.details = _why_it_stopped(error, self._exercise.name)


def _why_it_stopped(error: BaseException, exercise: str) -> tuple[Stop, dict[str, str]]:
    if isinstance(error, BrokenContract):
        return error.stop, error.details
    if isinstance(error, LabError):
        return Stop.BAD_INPUT, {"message": str(error)}
    stack = traceback.extract_tb(error.__traceback__)
    frames = own_frames(stack)
    if isinstance(error, NotImplementedError) and frames and frames[-1] is stack[-1]:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if (function := frame.f_code.co_qualname).split(".")[0] == exercise:
            return Stop.STUB, {"name": function}
    details = {"error": type(error).__name__, "message": " ".join(str(error).split())}
    return Stop.ERROR if frames else Stop.UNUSABLE_RESULT, details | {"line": own_line(stack)}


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
        warnings.catch_warnings(action="ignore", record=True) as doubts,
        torch.random.fork_rng(devices=[]),
        torch.enable_grad(),
    ):
        warnings.simplefilter("always", CannotTell)
        torch.default_generator.manual_seed(0)
        try:
            yield
        finally:
            recorded.printed = printed.getvalue()
            recorded.cannot_tell = any(each.category is CannotTell for each in doubts or ())


def _line(text: str, cases: Mapping[str, object]) -> str:
    for name, case in cases.items():
        text = text.replace(f"{{{name}}}", str(case).removeprefix("torch."))
    return " ".join(text.split())
