"""What an answer did in each test, and the safetensors file that holds it."""

import json
import zlib
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

FORMAT = 1
MAX_INDEX_BYTES = 16 * 2**20
Array = NDArray[Any]


@dataclass
class Value:
    kind: str  # a dtype such as "torch.float32", "number", "list", or another type's name
    shape: list[int]
    array: Array | None  # None for what holds no numbers, or far too many
    tolerance: float = 0.0
    scale: float | None = None  # the size that tolerance is relative to, if not the value's own


class Stop(StrEnum):
    """Why a test ended early."""

    STUB = "stub"
    OFF_LIMITS = "off limits"
    CONTRACT = "contract"  # a wrong signature or kind of result, or a file that can't be used
    ERROR = "error"


@dataclass
class RecordedTest:
    """One test."""

    title: str
    hint: str = ""  # what to reconsider, when the tests before this one pass
    hidden: bool = False
    drawn: bool = False  # whether its inputs depend on the seed
    sizes: dict[str, int] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    claims: dict[str, bool] = field(default_factory=dict)  # by the diagnosis if false
    parameters: list[dict[str, str]] = field(default_factory=list)  # for each filled module
    call: str = ""  # the first call, with its inputs where they are small
    changed_input: str = ""
    device_fault: str = ""
    stop: Stop | None = None
    reason: str = ""  # for the stop
    printed: str = ""


Recording = dict[str, RecordedTest]


def pack(recordings: dict[str, Recording], extra: Any = None) -> bytes:
    arrays: dict[str, Array] = {}

    def store(array: Array) -> str:
        arrays[key := str(len(arrays))] = np.array(array, order="C")
        return key

    recorded_tests = {
        name: {test: asdict(t) for test, t in r.items()} for name, r in recordings.items()
    }
    index = json.dumps(
        {"format": FORMAT, "recordings": recorded_tests, "extra": extra}, default=store
    )
    arrays["index"] = np.frombuffer(zlib.compress(index.encode()), np.uint8)
    return safetensors.numpy.save(arrays)


def unpack(content: bytes) -> tuple[dict[str, Recording], Any]:
    """The reverse of `pack`. Raises ValueError for anything else."""
    try:
        arrays = safetensors.numpy.load(content)
        index = json.loads(
            zlib.decompressobj().decompress(arrays["index"].tobytes(), MAX_INDEX_BYTES)
        )
        if index["format"] > FORMAT:
            raise ValueError("it comes from a newer Attention Lab")
        recordings = {
            name: {test: _recorded_test(fields, arrays) for test, fields in recorded_tests.items()}
            for name, recorded_tests in index["recordings"].items()
        }
        return recordings, index["extra"]
    except (safetensors.SafetensorError, zlib.error, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a recording: {error}") from None


def _recorded_test(fields: dict[str, Any], arrays: dict[str, Array]) -> RecordedTest:
    values = {
        name: Value(**value | {"array": arrays.get(value["array"])})
        for name, value in fields["values"].items()
    }
    return replace(
        RecordedTest(**fields), values=values, stop=fields["stop"] and Stop(fields["stop"])
    )
