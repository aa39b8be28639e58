"""Copies of this process, which start in milliseconds with torch already loaded."""

import os
import select
import signal
import subprocess
import time
import traceback
from collections.abc import Callable
from typing import TextIO


class Fork:
    """Runs `work` in a copy that has none of this process's open files. Used like a Popen."""

    def __init__(self, work: Callable[[], object], keep: tuple[int, ...] = ()) -> None:
        self._ended, held = os.pipe()
        self.returncode: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _close_all_but(sorted([2, held, *keep]))
                work()
            except BrokenPipeError:  # whoever asked has gone
                pass
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(held)

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            deadline = time.monotonic() + (timeout or 0)
            select.select([self._ended], [], [], timeout)
            # An answer can close the pipe and live on.
            while not (ended := os.waitpid(self.pid, os.WNOHANG if timeout else 0))[0]:
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired("fork", timeout or 0)
                time.sleep(0.0005)
            os.close(self._ended)
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode

    def kill(self) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal.SIGKILL)


class ForkServer:
    """A fork that stays, and answers each line with a line."""

    def __init__(self, serve: Callable[[TextIO, TextIO], None]) -> None:
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        self._fork = Fork(
            lambda: serve(os.fdopen(its_input), os.fdopen(its_output, "w", 1)),
            keep=(its_input, its_output),
        )
        os.close(its_input)
        os.close(its_output)
        self._questions, self._answers = os.fdopen(our_output, "w", 1), os.fdopen(our_input)

    def ask(self, line: str) -> str:
        """Send a line, and return the reply. An empty one means that the fork has died."""
        self._questions.write(line)
        return self._answers.readline()

    def close(self) -> None:
        self._questions.close()
        self._answers.close()
        self._fork.wait()


def _close_all_but(kept: list[int]) -> None:
    for low, high in zip(kept, [*kept[1:], 1024], strict=True):
        os.closerange(low + 1, high)
