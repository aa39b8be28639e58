import textwrap
from functools import cache

import pytest

from grader.checking.catalogue import Variant
from grader.checking.examine import examine
from grader.checking.keys import ShippedKey
from grader.recording.suites import run_job


@pytest.fixture(scope="session")
def checked(library):
    """The verdict of the visible tests on a whole answer, or on a changed reference."""
    key_for = cache(lambda name: ShippedKey(library.lesson(name)))

    def verdict(name, change, run=run_job):
        lesson = next(each for each in library.lessons.values() if name in each.code_names)
        change = textwrap.dedent(change) if isinstance(change, str) else change
        program = Variant("answer", name, change).program(library, lesson)
        homes, key = library.parts_before(lesson), key_for(lesson.name)
        parts = tuple(library.reference(homes[n], n) for n in lesson.exercises[name].test_parts)
        return examine(key, key.job(program, parts), run)

    return verdict
