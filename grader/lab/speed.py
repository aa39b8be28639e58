"""How fast a run trains, beside torch's own Transformer, and what makes a GPU wait."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from grader.lab.devices import first_line, is_out_of_memory, seconds_per_call
from grader.lab.run import Parts, Run
from grader.lab.tasks import PAD
from grader.torch_internals import watch_operations

# The host needs the values: to hand them to Python, or to know the shape of the result.
_READS = {"_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select", "_unique2"}
_INDEXING = {"index", "index_put", "index_put_"}


class TorchTransformer(nn.Module):
    """`nn.Transformer` with embeddings and a head: the baseline for speed."""

    def __init__(
        self,
        vocab_size: int,
        d_model: int,
        n_heads: int,
        d_ff: int,
        n_layers: int,
        max_len: int,
        norm_first: bool,
    ) -> None:
        super().__init__()
        self.pad_id = PAD
        self.source_tokens = nn.Embedding(vocab_size, d_model)
        self.target_tokens = nn.Embedding(vocab_size, d_model)
        self.positions = nn.Buffer(torch.randn(max_len, d_model))  # any table takes the same time
        sizes = (d_model, n_heads, d_ff)
        options: dict[str, Any] = {"dropout": 0.0, "batch_first": True, "norm_first": norm_first}
        encoder = nn.TransformerEncoder(  # its default setting warns under Pre-LN
            nn.TransformerEncoderLayer(*sizes, **options),
            n_layers,
            nn.LayerNorm(d_model),
            enable_nested_tensor=False,
        )
        self.core = nn.Transformer(
            d_model, n_heads, n_layers, n_layers, d_ff, custom_encoder=encoder, **options
        )
        self.head = nn.Linear(d_model, vocab_size)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        length, padding = target.shape[1], source == PAD
        hidden = self.core(
            self._embed(self.source_tokens, source),
            self._embed(self.target_tokens, target),
            tgt_mask=torch.ones(length, length, dtype=torch.bool, device=target.device).triu(1),
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
            tgt_is_causal=True,
        )
        return self.head(hidden)

    def _embed(self, tokens: nn.Embedding, ids: Tensor) -> Tensor:
        return tokens(ids) * math.sqrt(tokens.embedding_dim) + self.positions[: ids.shape[1]]


def on_torch_transformer(parts: Parts) -> Parts:
    return replace(parts, Transformer=TorchTransformer)


def tokens_per_second(
    runs: Mapping[str, Run], rounds: int = 5, steps: int = 20, warmup: int = 5
) -> dict[str, float]:
    """The runs take turns, so that they meet the same conditions, and each gets its median.

    One that can't be compiled here, or does not fit the GPU, is left out, with the reason.
    """
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for turn in range(rounds):
        for name, run in [(name, runs[name]) for name in rates]:
            try:
                seconds = seconds_per_call(run.step, run.device, steps, 0 if turn else warmup)
                rates[name].append(run.preset.tokens_per_step / seconds)
            except Exception as error:
                if is_out_of_memory(error):
                    print(f"Leaving out '{name}': the device has too little free memory.")
                elif run.is_compiled:
                    cause = first_line(getattr(error, "inner_exception", error))
                    print(f"Leaving out '{name}': compiling failed ({cause}).")
                else:
                    raise
                del rates[name]
    return {name: statistics.median(measured) for name, measured in rates.items()}


def host_reads(work: Callable[[], object]) -> Counter[str]:
    """The operations in `work` that would make Python wait for a GPU. It works on a CPU too.

    It sees `.item()`, `if tensor:` and selection by a mask, but not `.tolist()` or `.cpu()`.
    """
    reads: Counter[str] = Counter()

    def count(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        if name in _READS:
            reads["a value is read back"] += 1
        elif name in _INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1]):
            reads["a mask is used as an index"] += 1
        return func(*args, **kwargs)

    with watch_operations(count) as is_watching:
        work()
    return reads if is_watching else Counter(["can't tell, with this version of torch"])
