"""Choose from a test's hints. One that names a cause is shown only with its symptom."""

from grader.diagnosis.finding import Basis, Finding

SYMPTOMS = {
    "If error:": (Basis.ERROR,),
    "If shape:": (Basis.SHAPE,),
    "If NaN:": (Basis.NOT_FINITE,),
    "If numbers:": (Basis.PATTERN, Basis.EXAMPLE),
}
_TYPES = ("wrong type", "wrong dtype")  # they rank as a wrong shape does
_NEEDS_NONE = (Basis.CONTRACT, Basis.CHANGED_INPUT, Basis.CLAIM, Basis.SIDE_EFFECT)


def hint_for(finding: Finding, hints: str, is_first_test: bool) -> str:
    """`hints` has a paragraph a line. One that opens with none of SYMPTOMS is the general one."""
    general = ""
    for paragraph in hints.splitlines():
        opening = next((words for words in SYMPTOMS if paragraph.startswith(words)), None)
        if opening is None:
            general = paragraph
        elif finding.basis in SYMPTOMS[opening] and finding.kind not in _TYPES:
            return paragraph.removeprefix(opening).strip()
    # It speaks of what the test adds to those before it.
    fails_at_once = is_first_test and finding.basis is Basis.ERROR
    return "" if fails_at_once or finding.basis in _NEEDS_NONE else general
