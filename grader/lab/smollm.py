"""Fetch SmolLM2-135M, and put a Llama checkpoint into lesson 12's `CachedLanguageModel`."""

import importlib.util
import json
import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from grader.errors import LabError

NAME = "HuggingFaceTB/SmolLM2-135M"
EOS_ID = 0
PATIENCE = 10.0  # seconds for the hub to answer at all
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_PACKAGES = ("huggingface_hub", "tokenizers")

# Each argument of the constructor, and what config.json calls it.
_ARGUMENTS = {
    "vocab_size": "vocab_size",
    "d_model": "hidden_size",
    "n_heads": "num_attention_heads",
    "n_kv_heads": "num_key_value_heads",
    "d_ff": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "rope_base": "rope_theta",
    "eps": "rms_norm_eps",
}
_RENAMED = {
    "embed_tokens": "tokens",
    "input_layernorm": "attention_norm",
    "self_attn": "attention",
    "q_proj": "w_q",
    "k_proj": "w_k",
    "v_proj": "w_v",
    "o_proj": "w_o",
    "post_attention_layernorm": "feed_norm",
    "mlp": "feed_forward",
    "gate_proj": "gate",
    "up_proj": "up",
    "down_proj": "down",
}


def fetch() -> Path | None:
    """The folder that holds the model. If it can't be had, this says why and returns None."""
    try:
        return download()
    except LabError as error:
        print(error)
        return None


def downloaded() -> Path | None:
    """The folder that holds the model, if all of it is here. It asks no network."""
    if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
        raise LabError(
            f'The real model needs {" and ".join(missing)}. Run `pip install ".[model]"` in the '
            "project's folder, and try again. Nothing that is graded needs it."
        )
    if os.environ.get("HF_ENDPOINT"):  # a mirror can't serve the hub's Xet protocol
        os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
    import huggingface_hub as hub

    cached = [hub.try_to_load_from_cache(NAME, file) for file in _FILES]
    paths = [Path(path) for path in cached if isinstance(path, str)]
    return paths[0].parent if len(paths) == len(_FILES) else None


def download() -> Path:
    """The folder that holds the model. Once the files are there, the network is left alone."""
    if folder := downloaded():
        return folder
    import huggingface_hub as hub

    try:
        with _quiet():
            _require_answer(lambda: hub.get_hf_file_metadata(hub.hf_hub_url(NAME, _FILES[0])))
            print(f"Downloading {NAME} (270 MB). It is kept for next time.")
            paths = [Path(hub.hf_hub_download(NAME, file)) for file in _FILES]
    except Exception as error:  # the HTTP library, and so its errors, change with the hub's version
        raise LabError(
            f"The real model could not be downloaded ({type(error).__name__}). It needs a "
            "connection to huggingface.co, once, and 270 MB of disk. Run this cell again when you "
            "have both. Where that site is blocked, set HF_ENDPOINT to a mirror's address, and "
            "HF_HUB_DISABLE_XET=1, before you start Jupyter. Nothing that is graded needs it."
        ) from error
    return paths[0].parent


def load_model(model_class: Callable[..., nn.Module], folder: Path) -> Any:
    """The checkpoint in `folder` as a `model_class`, in float32 and in evaluation mode."""
    config = json.loads((folder / "config.json").read_text("utf-8"))
    return from_llama(
        model_class, config, safetensors.torch.load_file(folder / "model.safetensors")
    )


def load_tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def from_llama(
    model_class: Callable[..., nn.Module], config: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> Any:
    """`config` and `weights` are in Hugging Face's Llama format, with a tied head."""
    model = model_class(*(config[key] for key in _ARGUMENTS.values()))
    ours = {rename(name): weight for name, weight in weights.items()}
    parameters = dict(model.named_parameters())
    shapes = [{name: x.shape for name, x in side.items()} for side in (ours, parameters)]
    if unmatched := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise LabError(f"The checkpoint and the model disagree about `{unmatched[0]}`.")
    with torch.no_grad():  # not load_state_dict, which would also ask for an answer's own buffers
        for name, parameter in parameters.items():
            parameter.copy_(ours[name])
    return model.eval()


def rename(name: str) -> str:
    """The course's name for a parameter of a Llama checkpoint."""
    return ".".join(_RENAMED.get(part, part) for part in name.removeprefix("model.").split("."))


def _require_answer(request: Callable[[], object]) -> None:
    """Offline, the hub's own retries and a stalled name look-up can take minutes."""
    answer: Future[object] = Future()

    def attempt() -> None:
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()  # an executor's would hold up the exit
    answer.result(PATIENCE)


@contextmanager
def _quiet() -> Iterator[None]:
    """The hub writes progress bars and advice to stderr, which a notebook shows as an alarm."""
    utils = importlib.import_module("huggingface_hub.utils")  # it declares no exports for mypy
    logger = logging.getLogger("huggingface_hub")
    level, had_bars = logger.level, not utils.are_progress_bars_disabled()
    with warnings.catch_warnings(action="ignore"):
        logger.setLevel(logging.ERROR)
        utils.disable_progress_bars()
        try:
            yield
        finally:
            logger.setLevel(level)
            if had_bars:
                utils.enable_progress_bars()
