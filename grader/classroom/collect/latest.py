"""Which of a student's attempts is the latest, going by the record alone."""

from collections.abc import Sequence

from grader.classroom.course.attempt_record import Attempt, times_of


def latest(attempts: Sequence[Attempt]) -> tuple[str, list[str]]:
    """The latest work, and any other that might be later for all that the record says."""
    times = times_of(attempts)
    timed = {work: time for work, time in times.items() if time}
    uploads = {each.work: each.upload for each in sorted(attempts, key=lambda each: each.upload)}
    if len(timed) < len(times) and all(uploads.values()):
        return max(uploads, key=uploads.__getitem__), []
    untimed = [each for each in attempts if each.time is None]
    if untimed and (last := untimed[-1]).work not in timed:
        # It was handed in before it was collected, which is all that is known.
        since = [x for x in attempts if x.time and last.collected < x.time <= x.collected]
        if not since:
            return last.work, [work for work in times if work != last.work]
    *others, last_work = sorted(timed, key=timed.__getitem__)
    return last_work, [work for work in others if timed[work] == timed[last_work]]
