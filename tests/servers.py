"""A JupyterLab of a test's own, on loopback."""

import json
import os
import secrets
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError

import psutil
import pytest

from courses import wait_for

PATIENCE_S = 300  # for any one step, on a very busy machine
PRIVATE_FOLDERS = (
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
)


@contextmanager
def jupyterlab(command, folder):
    """Yields its address, with `{}` where a page's path goes. Its log shows if the test fails."""
    with tempfile.TemporaryDirectory() as home:
        private = {name: Path(home, name) for name in PRIVATE_FOLDERS}
        notices = private["JUPYTERLAB_SETTINGS_DIR"] / "@jupyterlab" / "apputils-extension"
        notices.mkdir(parents=True)
        quiet = {"fetchNews": "false", "checkForUpdates": False}
        (notices / "notification.jupyterlab-settings").write_text(json.dumps(quiet))
        token = secrets.token_hex()
        options = [
            "--no-browser",
            "--ip=127.0.0.1",
            "--port=0",
            "--LabApp.extension_manager=readonly",
        ]
        server = subprocess.Popen(
            [*command, *options],
            cwd=folder,
            env=os.environ | {"JUPYTER_TOKEN": token} | {k: str(v) for k, v in private.items()},
            stdin=subprocess.DEVNULL,
        )
        try:
            yield f"{_address(server, private['JUPYTER_RUNTIME_DIR'])}{{}}?token={token}"
        finally:
            _stop(server)


def files_listed_by(command, folder):
    """The names that its file browser shows."""
    direct, names = urllib.request.build_opener(urllib.request.ProxyHandler({})), []

    def is_serving():
        with suppress(URLError, ConnectionError):
            listing = json.load(direct.open(address.format("api/contents")))
            names.extend(entry["name"] for entry in listing["content"])
            return True
        return False

    with jupyterlab(command, folder) as address:
        wait_for(is_serving)
    return sorted(names)


def _address(server, runtime):
    """The server picks a free port, and writes it down."""
    deadline = time.monotonic() + PATIENCE_S
    while server.poll() is None and time.monotonic() < deadline:
        for path in runtime.glob("jpserver-*.json"):
            with suppress(ValueError):  # half written
                return json.loads(path.read_bytes())["url"]
        time.sleep(0.1)
    pytest.fail("JupyterLab did not start")


def _stop(server):
    """A server shuts its own kernels down, unless it is stuck."""
    if server.poll() is not None:
        return
    kernels = psutil.Process(server.pid).children(recursive=True)
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(60)
    for process in (server, *kernels):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()
