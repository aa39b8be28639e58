"""Run `attnlab` or `nbgrader` in a process of its own, without the seconds that its imports take.

Each is a fork of a server that has imported both. tests/classroom/release starts the real programs.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["grader.cli", "grader.classroom.configuration", "nbgrader.apps.nbgraderapp"]
)


def run_command(command, cwd, first=""):
    """As `subprocess.run` with captured text. `first` is Python code to run before the command."""
    command = list(map(str, command))
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _FORKS.Process(target=_be, args=(command, cwd, dict(os.environ), logs, first))
        process.start()
        process.join()
        printed = [log.read_text("utf-8") for log in logs]
    return subprocess.CompletedProcess(command, process.exitcode, *printed)


def _be(command, cwd, environment, logs, first):
    for descriptor, log in enumerate(logs, start=1):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    exec(first, {})
    (program,) = entry_points(group="console_scripts", name=command[0])
    try:
        sys.exit(program.load()())
    finally:
        atexit._run_exitfuncs()
