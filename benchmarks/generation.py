"""Lesson 12's references against transformers: cached greedy generation with SmolLM2-135M.

Run it on an idle machine: python benchmarks/generation.py [--rounds 7] [--threads 2]
On a busy one, compare CPU time: python benchmarks/generation.py --threads 1 --cpu-time
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from grader.lab import smollm
from grader.lessons.library import installed

MAX_RATIO = 1.0
PROMPT = "Once upon a time, there was a"
WARMUP_TOKENS = 4
OURS, THEIRS = "handwritten", "transformers"

Writer = Callable[[int], Tensor]  # from a number of new tokens to all the ids


def handwritten(folder: Path, prompt: Tensor) -> Writer:
    library = installed()
    model_class, generate = (
        library.reference(library.lesson("12"), name).load()
        for name in ("CachedLanguageModel", "generate")
    )
    model = smollm.load_model(model_class, folder)
    return lambda tokens: generate(model, prompt, tokens)


def from_transformers(folder: Path, prompt: Tensor) -> Writer:
    """With its defaults, a growing cache and torch's fused attention. EOS stops neither writer."""
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    ids = prompt[None]
    options = {"attention_mask": torch.ones_like(ids), "do_sample": False, "use_cache": True}
    return lambda tokens: model.generate(ids, max_new_tokens=tokens, **options)[0]


def race(
    writers: Mapping[str, Writer], tokens: int, rounds: int, clock: Callable[[], float]
) -> tuple[dict[str, list[float]], list[list[int]]]:
    """Each writer's times, and every text. They take turns, and take turns to go first."""
    seconds: dict[str, list[float]] = {name: [] for name in writers}
    texts = []
    for write in writers.values():
        write(WARMUP_TOKENS)
    for turn in range(rounds):
        for name in sorted(writers, reverse=turn % 2 == 1):
            start = clock()
            ids = writers[name](tokens)
            seconds[name].append(clock() - start)
            texts.append(ids.tolist())
    return seconds, texts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="in place of the wall clock")
    options = parser.parse_args()
    if min(options.tokens, options.rounds, options.threads) < 1:
        parser.error("--tokens, --rounds and --threads must be at least 1")
    if (folder := smollm.fetch()) is None:
        return 1
    torch.set_num_threads(options.threads)
    transformers.logging.disable_progress_bar()
    print(
        f"torch {torch.__version__}, transformers {transformers.__version__}, float32, "
        f"CPU threads: {options.threads}, {'CPU' if options.cpu_time else 'wall-clock'} time"
    )
    prompt = torch.tensor(smollm.load_tokenizer(folder).encode(PROMPT).ids)
    writers = {OURS: handwritten(folder, prompt), THEIRS: from_transformers(folder, prompt)}
    clock = time.process_time if options.cpu_time else time.perf_counter
    seconds, texts = race(writers, options.tokens, options.rounds, clock)
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"{name}: {median:.2f} s, {options.tokens / median:.1f} tokens a second")
    agree = all(text == texts[0] and len(text) == len(prompt) + options.tokens for text in texts)
    print(f"Both write the same {options.tokens} tokens." if agree else "The tokens differ.")
    ratios = [ours / theirs for ours, theirs in zip(seconds[OURS], seconds[THEIRS], strict=True)]
    ratio = statistics.median(ratios)
    print(
        f"Generation takes {ratio:.2f} times as long as transformers' (aim: at most {MAX_RATIO}; "
        f"{options.rounds} rounds, from {min(ratios):.2f} to {max(ratios):.2f})."
    )
    return 0 if agree and ratio <= MAX_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
