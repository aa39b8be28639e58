"""A time as an LMS writes it for people, such as "Dienstag, 1. Dezember 2026, 10:15"."""

import re
from datetime import datetime
from functools import cache

from babel.dates import get_day_names, get_month_names

from grader.classroom.course.roster import simplified

LANGUAGES = (
    *("en", "de", "fr", "es", "it", "pt", "nl", "ca", "sv", "da", "nb", "fi", "pl", "cs", "hr"),
    *("hu", "ro", "el", "tr", "ru", "uk", "id"),
)
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_EAST_ASIAN_DAY = re.compile(r"(\d{4})\s*[年년]\s*(\d\d?)\s*[月월]\s*(\d\d?)\s*[日일]")
_EAST_ASIAN_WEEKDAY = re.compile(r"星期\w|[周週]\w|\w曜日|\w요일")
_HALVES = {"am": 0, "上午": 0, "午前": 0, "오전": 0, "pm": 12, "下午": 12, "午後": 12, "오후": 12}
_LINKING_WORDS = {"de", "del", "d", "den", "at", "à", "às", "kl", "klo", "uhr", "г", "р", "r"}


def written_time(text: str) -> datetime | None:
    """None unless every word is understood, and they can mean only one time."""
    if not (clock := _CLOCK.search(text)):
        return None
    rest = re.sub(r"(?i)\b([ap])\.\s?m\b", r"\1m", _CLOCK.sub(" ", text, count=1))
    day = _EAST_ASIAN_DAY.search(rest)
    words = simplified(_EAST_ASIAN_WEEKDAY.sub(" ", _EAST_ASIAN_DAY.sub(" ", rest))).split()
    hour, minute, second = (int(each or 0) for each in clock.groups())
    if half := next((word for word in words if word in _HALVES), None):
        hour = hour % 12 + _HALVES[half]
    words = [word for word in words if word != half and word not in _LINKING_WORDS]
    if day:
        days = set() if words else {(int(day[1]), int(day[2]), int(day[3]))}
    else:
        days = {found for language in LANGUAGES if (found := _day(words, language))}
    try:
        ((year, month, date),) = days
        return datetime(year, month, date, hour, minute, second) if 1970 < year < 3000 else None
    except ValueError:
        return None


def _day(words: list[str], language: str) -> tuple[int, int, int] | None:
    months, weekdays = _names(language)
    numbers = sorted(int(word) for word in words if word.isdecimal())
    named = {months[word] for word in words if word in months}
    if len(numbers) != 2 or len(named) != 1:
        return None
    is_understood = all(w.isdecimal() or w in months or w in weekdays for w in words)
    return (numbers[1], min(named), numbers[0]) if is_understood else None


@cache
def _names(language: str) -> tuple[dict[str, int], set[str]]:
    months, weekdays = {}, set()
    for width in ("wide", "abbreviated"):
        for context in ("format", "stand-alone"):
            for number, name in get_month_names(width, context, language).items():
                months[simplified(name).split()[-1]] = number  # Catalan's are "de març"
            weekdays |= {
                *simplified(" ".join(get_day_names(width, context, language).values())).split()
            }
    return months, weekdays
