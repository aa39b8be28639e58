"""What an answer did in each test, and the safetensors file that holds it."""

import json
import zlib
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from grader.errors import LabError
from grader.files import require_known_format
from grader.recording.tracing.trace import Trace

FORMAT = 2
MAX_INDEX_BYTES = 16 * 2**20
TOLERANCE = 1e-4  # of a value, unless its dtype or its test says otherwise
Array = NDArray[Any]

# What a module's parameter may be, in place of having a shape. SHARED is followed by a name.
FROZEN, UNREGISTERED, SHARED = "frozen", "unregistered", "shared with "
_GRADIENT = "gradient of "
_REQUIRED = ("title", "values", "stop")


@dataclass
class Value:
    kind: str  # a dtype such as "torch.float32", "number", "list", or another type's name
    shape: list[int]
    array: Array | None  # None for what holds no numbers, or far too many
    tolerance: float = 0.0
    scale: float | None = None  # the size that tolerance is relative to, if not the value's own
    subject: str = ""  # what a message calls it
    axes: list[str] = field(default_factory=list)  # their names, or "" where the test gives none
    calls: list[str] = field(default_factory=list)  # the one that gave it, or one for each entry


class Stop(StrEnum):
    """Why a test ended early."""

    STUB = "stub"
    OFF_LIMITS = "off limits"
    NOT_CALLABLE = "not callable"
    NOT_A_MODULE = "not a module"
    NO_METHOD = "no method"
    SIGNATURE = "signature"
    RETURNS_NONE = "returns None"
    NOT_A_TENSOR = "not a tensor"
    NOT_A_TUPLE = "not a tuple"
    BAD_INPUT = "bad input"  # such as a checkpoint that can't be used
    ERROR = "error"
    UNUSABLE_RESULT = "unusable result"  # an error in the test's own lines


class BrokenContract(BaseException):
    """Ends a test. Not an Exception, so that the answer's own `except` can't swallow it."""

    def __init__(self, stop: Stop, **details: object) -> None:
        self.stop = stop
        self.details = {name: str(fact) for name, fact in details.items()}


class DeviceFault(StrEnum):
    """Why a call would fail on a GPU."""

    MIXED = "mixed devices"
    NUMPY = "NumPy on a GPU"
    RESULT_ON_CPU = "result on the CPU"


@dataclass(frozen=True)
class ValueName:
    """A value's key in a recorded test: "x", "x (2)" for its repeat, or "gradient of x"."""

    label: str
    is_gradient: bool = False
    repeat: int = 0

    def __str__(self) -> str:
        number = f" ({self.repeat + 1})" if self.repeat else ""
        return _GRADIENT * self.is_gradient + self.label + number

    @classmethod
    def read(cls, key: str) -> Self:
        name, _, number = key.removesuffix(")").partition(" (")
        return cls(name.removeprefix(_GRADIENT), name.startswith(_GRADIENT), int(number or 1) - 1)


@dataclass
class RecordedTest:
    """What an answer did in one test."""

    title: str
    hint: str = ""  # a paragraph a line; see `diagnosis/hints.py`
    hidden: bool = False
    drawn: bool = False  # whether its inputs depend on the seed
    sizes: dict[str, int] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    claims: dict[str, bool] = field(default_factory=dict)  # by the diagnosis if false
    parameters: list[dict[str, str]] = field(default_factory=list)  # for each filled module
    constructions: list[str] = field(default_factory=list)  # the call that made each of those
    call: str = ""  # the latest call of the answer's constructor
    incomparable: bool = False  # two results that should agree differ in shape, or hold NaN
    flaw: str = ""  # in the test itself: a comparison that can't fail
    changed_input: str = ""
    device_fault: DeviceFault | None = None
    device_line: str = ""  # the student's, at that fault
    device_origin: str = ""  # the line that made the tensor on the CPU
    cannot_tell: bool = False  # says one of its probes
    stop: Stop | None = None
    details: dict[str, str] = field(default_factory=dict)  # of the stop
    printed: str = ""
    trace: Trace | None = None


Recording = dict[str, RecordedTest]


def pack(recordings: dict[str, Recording], extra: Any = None) -> bytes:
    arrays: dict[str, Array] = {}

    def store(array: Array) -> str:
        arrays[key := str(len(arrays))] = np.array(array, order="C")
        return key

    recorded_tests = {
        name: {test: _stored(t) for test, t in r.items()} for name, r in recordings.items()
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
        require_known_format(index, FORMAT, "it")
        recordings = {
            name: {test: _recorded_test(fields, arrays) for test, fields in recorded_tests.items()}
            for name, recorded_tests in index["recordings"].items()
        }
        return recordings, index["extra"]
    except LabError as error:
        raise ValueError(error) from None
    except (safetensors.SafetensorError, zlib.error, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a recording: {error}") from None


def _stored(test: RecordedTest) -> dict[str, Any]:
    """Without its empty fields."""
    fields = vars(test) | {"values": {name: vars(value) for name, value in test.values.items()}}
    fields["trace"] = test.trace and test.trace.as_json()
    return {name: value for name, value in fields.items() if value or name in _REQUIRED}


def _recorded_test(fields: dict[str, Any], arrays: dict[str, Array]) -> RecordedTest:
    values = {
        name: Value(**value | {"array": arrays.get(value["array"])})
        for name, value in fields["values"].items()
    }
    fields.pop("reason", None)  # earlier releases wrote it, and for a reference it is empty
    stop, fault = fields["stop"], fields.get("device_fault")
    fields |= {"stop": stop and Stop(stop), "device_fault": DeviceFault(fault) if fault else None}
    trace = Trace.from_json(fields["trace"]) if "trace" in fields else None
    return replace(RecordedTest(**fields), values=values, trace=trace)
