"""Run jobs on a Dask cluster. Its workers need this package, and no shared disk."""

import atexit
import time
from contextlib import suppress

from grader.errors import GraderFault, LabError
from grader.version import source_digest
from grader.workers.packed_job import JobResult, PackedJob
from grader.workers.pool import Pool

WAIT_FOR_WORKERS_S = 60

_POOL = Pool()  # has workers only inside a Dask worker
atexit.register(_POOL.close)


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise LabError(
                'A scheduler needs Dask. In the project\'s folder: pip install ".[cluster]"'
            ) from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise LabError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._last_seen_a_worker = time.monotonic()

    @property
    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def execute(self, packed: PackedJob) -> JobResult:
        """Run a job on the cluster. If its worker is lost, the scheduler gives it to another."""
        try:
            future = self._client.submit(_execute, packed, source_digest(), pure=False)
            while time.monotonic() - self._last_seen_a_worker < WAIT_FOR_WORKERS_S or self.threads:
                with suppress(TimeoutError):
                    result: JobResult = future.result(timeout=5)
                    self._last_seen_a_worker = time.monotonic()
                    return result
                if self.threads:
                    self._last_seen_a_worker = time.monotonic()
        except LabError:
            raise
        except Exception as error:
            raise GraderFault(f"The cluster failed with {error!r}.") from None
        raise GraderFault(f"The cluster has had no worker for {WAIT_FOR_WORKERS_S} seconds.")

    def close(self) -> None:
        self._client.close()


def _execute(packed: PackedJob, digest: str) -> JobResult:
    if digest != source_digest():
        raise GraderFault("A worker of the cluster has another version of Attention Lab.")
    return _POOL.execute(packed)
