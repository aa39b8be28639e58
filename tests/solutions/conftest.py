import pytest

from grader import content
from grader.lessons.library import lesson_names


@pytest.fixture(params=lesson_names(content.ROOT))
def lesson(request, library):
    return library.lesson(request.param)
