"""Let a training step, or a save, come to its end when the student presses ■."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupts:
    """The first is only noted. The next raises KeyboardInterrupt, unless they are `held`."""

    def __init__(self) -> None:
        self.noted = False
        self._is_held = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # which alone gets them
            yield
            return
        previous = signal.signal(signal.SIGINT, self._note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False

    def _note(self, *_: object) -> None:
        if self.noted and not self._is_held:
            raise KeyboardInterrupt
        self.noted = True
