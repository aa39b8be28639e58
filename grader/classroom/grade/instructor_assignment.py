"""Grade an assignment that is not one lesson's notebook, through nbgrader's own loop."""

import logging

from nbgrader.converters import Autograde, GenerateFeedback, NbGraderException

from grader.classroom.course.nbgrader_setup import Setup


def grade_with_nbgrader(setup: Setup, name: str, students: str = "*") -> bool:
    """Grade everyone again, since nbgrader can't tell half a result. Returns whether all were."""
    log = logging.getLogger("attnlab")
    logging.basicConfig(format="%(message)s")
    all_graded = True
    with setup.lock():
        with setup.gradebook() as gradebook:
            is_known = name in [assignment.name for assignment in gradebook.assignments]
        if not (is_known and setup.folder("release", name).is_dir()):
            setup.generate(name)
        for converter in (Autograde, GenerateFeedback):
            folders = setup.converter_folders(name, students)
            try:
                converter(coursedir=folders, config=setup.config, force=True, log=log).start()
            except NbGraderException:
                all_graded = False
    return all_graded
