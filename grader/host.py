"""What is running the lesson."""

import importlib
import os
import sys
from contextlib import suppress
from pathlib import Path

_COLAB_HOME = Path("/content")
_DRIVE_MOUNTS = ("drive/MyDrive", "gdrive/MyDrive")  # the first is where Colab's Files pane puts it


def in_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def validating() -> bool:
    """Whether nbgrader is running this notebook. Its Validate allows 30 s a cell."""
    return "NBGRADER_EXECUTION" in os.environ


def under_validate() -> bool:
    """Whether nbgrader is running it for a student's Validate, and not to grade it."""
    return os.environ.get("NBGRADER_EXECUTION") == "validate"


def on_colab() -> bool:
    with suppress(ImportError):
        return bool(importlib.import_module("google.colab"))
    return False


def google_drive() -> Path | None:
    """The student's "My Drive", if it is mounted."""
    with suppress(OSError):  # the connection to it has dropped
        places = (home / mount for home in (Path.cwd(), _COLAB_HOME) for mount in _DRIVE_MOUNTS)
        return next(filter(Path.is_dir, places), None)
    return None
