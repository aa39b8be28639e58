"""Does lesson 16 reach BLEU 20 on its test set within 5 minutes? It runs the lesson's own cells.

With the `gpu` preset, on any device, it judges only the score. The other aims are for `cpu`.
"""

import argparse
import contextlib
import io
import os
import re
import runpy
import tempfile
import time
from pathlib import Path
from typing import Any

import sacrebleu

from grader.lab.translation import translation_preset
from grader.lessons.library import installed

LESSON = "16_translation"
CLAIMS = Path(__file__).resolve().with_name("claims") / "lesson_16.py"
CHOICE_OF_PRESET = '"gpu" if device.type == "cuda" else "cpu"'
LEAST_BLEU, MOST_SECONDS = 20, 300
# The cells from the text to the trained model, each by something that it alone holds.
STAGES = {"merges": "english_merges =", "encoding": "to_ids(train)", "training": "train_and_save("}


def run_lesson(
    seed: int, preset: str | None, folder: Path
) -> tuple[dict[str, Any], dict[str, float]]:
    """Its variables, and the wall seconds of each stage and of the other cells."""
    source = (installed().solutions / LESSON / f"{LESSON}.py").read_text(encoding="utf-8")
    source = re.sub(r"(?m)^SEED = 0$", f"SEED = {seed}", source)
    if preset:
        assert CHOICE_OF_PRESET in source
        source = source.replace(CHOICE_OF_PRESET, repr(preset))
    variables: dict[str, Any] = {"__name__": "__main__"}
    seconds = dict.fromkeys([*STAGES, "other cells"], 0.0)
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        for number, cell in enumerate(re.split(r"(?m)^(?=# %%)", source)):
            (path := folder / f"cell_{number}.py").write_text(cell, encoding="utf-8")
            start = time.perf_counter()
            exec(compile(cell, str(path), "exec"), variables)
            stage = next((name for name, mark in STAGES.items() if mark in cell), "other cells")
            seconds[stage] += time.perf_counter() - start
    return variables, seconds


def report(seed: int, lesson: dict[str, Any], seconds: dict[str, float]) -> bool:
    """Print one run's figures, and say whether it meets the aims and the text's claims."""
    total = sum(seconds[stage] for stage in STAGES)
    each = ", ".join(f"{name} {value:.0f} s" for name, value in seconds.items())
    print(f"seed {seed}, on {lesson['device']}: {total:.0f} s to a trained model ({each})")
    print("  validation loss:", *(f"{x:.2f}" for x in lesson["translator"].curves["validation"]))
    is_cpu_preset = lesson["preset"] == translation_preset("cpu")
    faults = [f"At most {MOST_SECONDS} s."] * (is_cpu_preset and total > MOST_SECONDS)
    greedy, beam = lesson["greedy"], lesson["beam"]
    for name, written in (("greedy", greedy), ("greedy", greedy[: len(beam)]), ("beam", beam)):
        references = lesson["references"][: len(written)]
        ours = lesson["corpus_bleu"](written, references)
        theirs = sacrebleu.corpus_bleu(written, [references]).score
        print(f"  {name}, {len(written)} sentences: BLEU {ours:.4f}, by sacreBLEU {theirs:.4f}")
        faults += [f"BLEU is at least {LEAST_BLEU}."] * (ours < LEAST_BLEU)
        faults += ["The two scores are equal."] * (abs(ours - theirs) > 1e-9)
    claims = runpy.run_path(str(CLAIMS))["claims"](lesson) if is_cpu_preset else {}
    for fault in faults + [claim for claim, holds in claims.items() if not holds]:
        print(f"  fails: {fault}")
    return not faults and all(claims.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--preset", choices=["cpu", "gpu"], help="default: the device's own")
    options = parser.parse_args()
    os.environ["MPLBACKEND"] = "agg"
    met = []
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            met.append(report(seed, *run_lesson(seed, options.preset, Path(folder))))
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
