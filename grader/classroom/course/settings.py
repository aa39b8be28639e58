"""The optional settings in a course's attention_lab.json."""

import json
from datetime import datetime
from typing import Any

_KNOWN = (
    "time_limit, in seconds; require_isolation, true or false; run_in_kernel, a list; timezone; "
    "grace_minutes; late_percent_per_day; and extensions"
)


def read_options(settings: dict[str, Any]) -> dict[str, Any]:
    """The options, checked. An unknown one raises ValueError, so that no typo is ignored."""
    options = {key: value for key, value in settings.items() if key not in ("format", "secret")}
    for key, value in options.items():
        if not _is_sound(key, value):
            raise ValueError(f"{key}: {json.dumps(value)} is not understood. There are {_KNOWN}")
    return options | {"run_in_kernel": tuple(map(str, options.get("run_in_kernel", ())))}


def _is_sound(key: str, value: object) -> bool:
    match key, value:
        case _, bool():
            return key == "require_isolation"
        case "time_limit", int(number) | float(number):
            return 0 < number < 1e6
        case "late_percent_per_day", int(number) | float(number):
            return 0 <= number <= 100
        case "grace_minutes", int(minutes):
            return minutes >= 0
        case ("run_in_kernel", list()) | ("timezone", str()):
            return True
        case "extensions", dict(lessons) if all(isinstance(x, dict) for x in lessons.values()):
            times = [datetime.fromisoformat(x) for each in lessons.values() for x in each.values()]
            return not any(time.tzinfo for time in times)
    return False
