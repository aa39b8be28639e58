"""The course's time zone. nbgrader stores every time in UTC, without saying so."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from grader.errors import LabError

_LAST_YEAR = 2999


class Clock:
    def __init__(self, zone: str | None) -> None:
        """Without a zone, it is this machine's."""
        try:
            self._zone = ZoneInfo(zone) if zone else None
        except (KeyError, ValueError, OSError):
            raise LabError(f"{zone!r} is no time zone. They look like Asia/Shanghai.") from None

    def parse(self, text: str) -> datetime:
        """The UTC time that a user's text means. A day alone means its last minute."""
        text = text.strip().removesuffix(" UTC") + ("Z" if text.strip().endswith(" UTC") else "")
        try:
            time = datetime.fromisoformat(text if ":" in text else f"{text} 23:59")
            if not 1970 < time.year <= _LAST_YEAR:
                raise ValueError
        except ValueError:
            raise LabError(f'{text!r} is not a time of the form "2027-03-01 23:59".') from None
        if self.to_utc(time) != self.to_utc(time.replace(fold=1)):
            raise LabError(f"The clocks change at {text}. Add its offset, as in {text}+01:00.")
        return self.to_utc(time)

    def to_utc(self, time: datetime) -> datetime:
        aware = time if time.tzinfo else time.replace(tzinfo=self._zone)
        return aware.astimezone(UTC).replace(tzinfo=None)

    def days_after(self, utc: datetime, days: float) -> datetime:
        """The same time of day, `days` later. If the clocks change just then, the later reading."""
        if not days:
            return utc
        time = self._local(utc).replace(tzinfo=None) + timedelta(days=days)
        return max(self.to_utc(time), self.to_utc(time.replace(fold=1)))

    def days_begun(self, since: datetime, until: datetime) -> int:
        """How many days have begun, of which one may have 23 hours or 25. Seconds don't count."""
        if until.year > _LAST_YEAR:  # a damaged time, past which no day could be added
            return (until - since).days
        days = max((until - since).days - 1, 0)
        while until >= self.days_after(since, days) + timedelta(minutes=1):
            days += 1
        return days

    def show(self, utc: datetime) -> str:
        return f"{self._local(utc):%a %Y-%m-%d %H:%M %Z}"

    def _local(self, utc: datetime) -> datetime:
        return utc.replace(tzinfo=UTC).astimezone(self._zone)
