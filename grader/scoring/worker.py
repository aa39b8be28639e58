"""The process that runs parcels: `python -m grader.scoring.worker DESK`.

It answers each request on its standard input with how the job ended. Where a trial shows that it
is safe, each job is a fork of this process. Otherwise the jobs run in new interpreters.
"""

import errno
import gc
import os
import sys
from pathlib import Path

from grader.scoring.desk import Desk, remove
from grader.scoring.spawning import AS_INTERPRETER, serve_by_spawning


def serve() -> None:
    # torch is imported late: a worker that only supervises interpreters has no need of it.
    desk = Desk(Path(sys.argv[1]))
    if sys.argv[2:] == [AS_INTERPRETER]:
        gc.set_threshold(100_000)  # or a fifth of loading torch goes to looking for garbage
        from grader.scoring.interpreter import serve_one_owner

        serve_one_owner(desk)
    try:
        if hasattr(os, "fork"):
            from grader.scoring import forking

            if forking.warm_up_and_try():
                return forking.serve_by_forking(desk)
        serve_by_spawning(desk)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' broken pipe
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the grader has gone, so flush to nowhere
    finally:
        remove(desk.folder)


if __name__ == "__main__":
    serve()
