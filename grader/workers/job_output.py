"""Read what student code's process sent back. Anything out of form counts as no result."""

import json
import re
from dataclasses import fields, replace
from typing import Any

from grader.recording.recording import RecordedTest, Recording, Value, unpack

MAX_TEXT = 4_000
MAX_OUTPUTS_A_CELL = 20
MAX_PICTURE_BYTES = 2**21
MAX_SCRIPT_RESULT_BYTES = 2**23

Output = dict[str, Any]  # as in a notebook file

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")


def plain(text: str) -> str:
    """`text`, cut short and made harmless to a terminal or an encoder."""
    return _UNPRINTABLE.sub("\ufffd", text[:MAX_TEXT])


def is_picture(data: object) -> bool:
    return (
        isinstance(data, str) and len(data) <= MAX_PICTURE_BYTES and bool(_BASE64.fullmatch(data))
    )


def read_recording(content: bytes) -> Recording | None:
    try:
        return {
            test: _recorded_test(recorded)
            for test, recorded in unpack(content)[0]["answer"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def _recorded_test(recorded: RecordedTest) -> RecordedTest:
    texts: dict[str, Any] = {
        field.name: plain(getattr(recorded, field.name))
        for field in fields(RecordedTest)
        if field.type is str
    }
    return replace(
        recorded,
        **texts,
        stop=recorded.stop or None,
        constructions=[plain(call) for call in recorded.constructions],
        details={name: plain(text) for name, text in recorded.details.items()},
        values={name: _value(value) for name, value in recorded.values.items()},
        claims={claim: holds is True for claim, holds in recorded.claims.items()},
        parameters=[{plain(k): plain(v) for k, v in each.items()} for each in recorded.parameters],
    )


def _value(value: Value) -> Value:
    shape = [int(size) for size in value.shape[:64]]
    array = value.array
    if array is not None and (array.dtype.kind not in "biuf" or list(array.shape) != shape):
        raise ValueError("the array is not what its description says")
    calls = [plain(call) for call in value.calls]
    described = {"subject": plain(value.subject), "axes": [plain(name) for name in value.axes]}
    return replace(value, kind=plain(value.kind), shape=shape, calls=calls, **described)


def read_outputs(content: bytes, cells: int) -> list[list[Output]] | None:
    try:
        results = json.loads(content[:MAX_SCRIPT_RESULT_BYTES])
        outputs = [[_output(*each) for each in cell[:MAX_OUTPUTS_A_CELL]] for cell in results]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return outputs if len(outputs) == cells else None


def error_output(text: str) -> Output:
    name, _, message = text.partition(": ")
    return {"output_type": "error", "ename": name, "evalue": message, "traceback": [text]}


def value_output(data: dict[str, str]) -> Output:
    return {"output_type": "execute_result", "execution_count": None, "data": data, "metadata": {}}


def picture_output(data: str, kind: str = "image/png") -> Output:
    return {"output_type": "display_data", "data": {kind: data}, "metadata": {}}


def _output(kind: str, text: str) -> Output:
    if kind == "picture" and is_picture(text):
        return picture_output(text)
    if kind == "error":
        return error_output(plain(text))
    if kind == "value":
        return value_output({"text/plain": plain(text) or " "})
    name = "stderr" if kind == "stderr" else "stdout"
    return {"output_type": "stream", "name": name, "text": plain(text)}
