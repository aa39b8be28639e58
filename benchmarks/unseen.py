"""Score answers that were written without sight of the tests or the catalogue.

    python benchmarks/unseen.py [--lessons 1 2] [--verbose] [--folder FOLDER]

Each file in the folder lists a lesson's answers, with the faulty lines that their writer named.
Whether a diagnosis is true takes a reader: `--verbose` prints each one beside the fault.
"""

import argparse
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from grader.checking.examine import examine
from grader.checking.keys import Key, ShippedKey
from grader.diagnosis.display import as_text
from grader.diagnosis.verdict import Verdict, VerdictKind
from grader.lessons.library import installed
from grader.reading.answers import AnswerReader
from grader.reading.notebook import read_notebook
from grader.scoring.secret import GradingKey
from grader.workers.runner import Aborted, Runner


def verdict_on(answer: dict[str, Any], key: Key, runner: Runner) -> Verdict:
    library, lesson = installed(), key.lesson
    exercise = lesson.exercises[answer["exercise"]]
    # In the place of the reference, in the worked notebook.
    cells = [
        replace(cell, source=answer["source"]) if cell.grade_id == exercise.name else cell
        for cell in read_notebook(library.worked_notebook(lesson)).cells
    ]
    read = AnswerReader(cells).answer(exercise.name, library.parts_before(lesson, exercise.name))
    assert read is not None, answer["id"]
    program = library.on_references(lesson, read)
    homes = library.parts_before(lesson)
    test_parts = tuple(library.reference(homes[name], name) for name in exercise.test_parts)
    try:
        return examine(key, key.job(program, test_parts), runner.run)
    except Aborted as error:
        return Verdict(exercise, VerdictKind.ERROR, explanation=str(error))


def is_faulty(line: str, answer: dict[str, Any]) -> bool:
    return any(line in faulty for faulty in answer["lines"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_suffix(""))
    parser.add_argument("--lessons", nargs="*", type=int)
    parser.add_argument("--secret", default="unseen", help="Empty: only the visible tests.")
    parser.add_argument("--verbose", action="store_true")
    options, counts = parser.parse_args(), Counter[str]()
    with Runner() as runner:
        for path in sorted(options.folder.glob("*.toml")):
            if options.lessons and int(path.stem) not in options.lessons:
                continue
            lesson = installed().lesson(path.stem)
            keys: dict[str, Key] = {"check": ShippedKey(lesson)}
            if options.secret:
                keys["grading"] = GradingKey(installed(), lesson, options.secret, runner.run)
            for answer in tomllib.loads(path.read_text(encoding="utf-8"))["answer"]:
                verdicts = {name: verdict_on(answer, key, runner) for name, key in keys.items()}
                told = next((v for v in verdicts.values() if not v.passed), verdicts["check"])
                lines, kind = told.lines, "right" if answer["right"] else "wrong"
                facts = {f"{kind} answers": True}
                facts |= {f"{kind}, and fail {name}": not v.passed for name, v in verdicts.items()}
                if not answer["right"]:
                    facts["wrong, and get a line"] = bool(lines)
                    facts["wrong, first line faulty"] = bool(lines) and is_faulty(lines[0], answer)
                    facts["wrong, some line faulty"] = any(is_faulty(x, answer) for x in lines)
                counts.update(facts)
                if options.verbose and not (answer["right"] and told.passed):
                    print(f"==== {path.stem} {answer['id']}: {answer.get('fault', 'none')}")
                    print(f"faulty: {answer.get('lines')}\npointed at: {list(lines)}")
                    print([name for name, holds in facts.items() if holds])
                    print(as_text(told), flush=True)
    for name, count in counts.items():
        print(f"{count:4d}  {name}")


if __name__ == "__main__":
    main()
