"""Run notebook cells with IPython but without a kernel, which would need sockets."""

import base64
import json
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from grader.recording.clean_state import CappedText
from grader.workers.job_output import MAX_PICTURE_BYTES, MAX_SCRIPT_RESULT_BYTES, MAX_TEXT
from grader.workers.packed_job import Script

_MAX_PICTURES_A_CELL = 10


class _SilentDisplayHook(DisplayHook):
    """A cell's value is taken from its result, and not printed."""

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, *_: Any, **__: Any) -> None:
        pass


class Shell(InteractiveShell):
    def __init__(self) -> None:
        config = Config({"HistoryManager": {"enabled": False}})
        super().__init__(config=config, displayhook_class=_SilentDisplayHook, separate_out2="")
        os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
        os.environ["NBGRADER_EXECUTION"] = "autograde"
        sys.path.append("")  # for modules that come with the assignment
        self._room_for_pictures = MAX_SCRIPT_RESULT_BYTES // 2

    def enable_gui(self, gui: Any = None) -> None:
        """`%matplotlib inline` calls this. There is no event loop to set up."""

    def showtraceback(self, *_: Any, **__: Any) -> None:
        """An error is taken from its cell's result."""

    def run_script(self, script: Script, begin_step: Callable[[], object]) -> bytes:
        self.user_ns.update({part.name: part.load(as_part=True) for part in script.parts})
        results = []
        for source in script.cells:
            begin_step()
            results.append(self._outputs(source))
        return json.dumps(results).encode()

    def _outputs(self, source: str) -> list[tuple[str, str]]:
        stdout, stderr = CappedText(), CappedText()
        # To nbgrader, anything on stderr fails a test, and a warning shouldn't.
        with (
            capture_output(stdout=False, stderr=False) as shown,
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            warnings.catch_warnings(action="ignore"),
        ):
            result = self.run_cell(source, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        streams = {"stdout": stdout.getvalue(), "stderr": stderr.getvalue()}
        outputs = [(name, text) for name, text in streams.items() if text]
        outputs += [("picture", data) for data in self._pictures(shown.outputs)]
        if error is not None:
            outputs.append(("error", f"{type(error).__name__}: {error}"[:MAX_TEXT]))
        elif result.result is not None:
            outputs.append(("value", repr(result.result)[:MAX_TEXT]))
        return outputs

    def _pictures(self, shown: list[Any]) -> list[str]:
        kept = []
        for png in [each.data["image/png"] for each in shown if "image/png" in each.data]:
            data = base64.b64encode(png).decode() if isinstance(png, bytes) else png
            if len(data) <= min(self._room_for_pictures, MAX_PICTURE_BYTES):
                self._room_for_pictures -= len(data)
                kept.append(data)
        return kept[:_MAX_PICTURES_A_CELL]
