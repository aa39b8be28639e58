"""Keep a test and the notebook around it from disturbing each other."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import torch

from grader.recording.recording import RecordedTest
from grader.torch_internals import CannotTell

MAX_PRINTED = 2_000

# Each of torch's global settings: how to read it, how to set it, and what a new process has.
_SETTINGS: tuple[tuple[Callable[[], Any], Callable[[Any], object], object], ...] = (
    (torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    (lambda: _default_device(), torch.set_default_device, None),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms, False),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled, False),
    (partial(torch.is_autocast_enabled, "cpu"), partial(torch.set_autocast_enabled, "cpu"), False),
    (
        lambda: torch.backends.mkldnn.matmul.fp32_precision,  # type: ignore[attr-defined]
        lambda name: setattr(torch.backends.mkldnn.matmul, "fp32_precision", name),  # type: ignore[attr-defined]
        "none",
    ),
)  # fmt: skip


class CappedText(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(MAX_PRINTED - self.tell(), 0)])
        return len(text)


@contextmanager
def clean_state(recorded: RecordedTest) -> Iterator[None]:
    """Inside it, torch is as in a new process. What is printed goes into `recorded`."""
    printed = CappedText()
    with (
        _default_settings(),
        redirect_stdout(printed),
        redirect_stderr(printed),
        warnings.catch_warnings(action="ignore", record=True) as doubts,
        np.errstate(all="ignore"),
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        warnings.simplefilter("always", CannotTell)
        torch.default_generator.manual_seed(0)
        try:
            yield
        finally:
            recorded.printed = printed.getvalue()
            recorded.cannot_tell = any(each.category is CannotTell for each in doubts or ())


@contextmanager
def _default_settings() -> Iterator[None]:
    def put(read: Callable[[], Any], write: Callable[[Any], object], value: object) -> None:
        if read() != value:  # some are slow to set
            write(value)

    with ExitStack() as afterwards:
        for read, write, default in _SETTINGS:
            afterwards.callback(put, read, write, read())
            put(read, write, default)
        yield


def _default_device() -> torch.device | None:
    device = torch.get_default_device()
    return None if device.type == "cpu" else device
