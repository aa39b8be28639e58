# %% [markdown]
# # Lesson 14: Serving
#
# A model of 70 billion parameters, at 2 bytes each, takes 140 GB. Your GPU holds 80. And a thousand
# people want an answer from it, now. **How do you run a model that fits on no device, for users who
# won't take turns?**
#
# You will do it in two moves. First you cut one model across several devices, and run your own on
# two real processes. Then you share one model among many requests, and write the scheduler that
# decides who runs when. Neither move changes what the model computes. You need no GPU.
#
# Allow about 120 minutes. The end of section 4 is a good place for a break.

# %%
import math
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from einops import einsum, rearrange, reduce, repeat
from torch import Tensor, nn

from grader import check, earlier, ready, start_lesson
from grader.host import validating
from grader.lab import plots
from grader.lab.devices import pick_device, seconds_per_call
from grader.lab.ranks import run_on_ranks
from grader.lab.traffic import Request, measure, random_requests, spans

start_lesson("14_serving")
split_heads = earlier("split_heads")
merge_heads = earlier("merge_heads")
causal_mask = earlier("causal_mask")
masked_attention = earlier("masked_attention")
rope = earlier("rope")
repeat_kv = earlier("repeat_kv")
CachedLanguageModel = earlier("CachedLanguageModel")
generate = earlier("generate")

# %% [markdown]
# We work on a small copy of your model from lesson 12. Its weights are random, so it writes
# nonsense. That is enough: today we only ask whether it writes the *same* nonsense, however we run it.

# %%
SEED = 0


def new_model(vocab_size: int = 200, d_model: int = 32, d_ff: int = 96) -> Any:
    torch.manual_seed(SEED)
    model = CachedLanguageModel(vocab_size, d_model, n_heads=4, n_kv_heads=2, d_ff=d_ff, n_layers=2)
    nn.init.normal_(model.tokens.weight, std=0.02)  # with large ones, it only repeats its input
    return model.eval().requires_grad_(False)


# %% [markdown]
# ## 1. Two ways to cut a matrix
#
# The obvious way to share out a model is by layers: the first half on one device, the second half
# on another. This is **pipeline parallelism**. The model now fits, but a token is no quicker, since
# the second device has to wait for the first.
#
# **Tensor parallelism** cuts every layer instead, so that all the devices work on the same token at
# the same time. Each device is driven by a process of its own. The processes are numbered from 0,
# and that number, or the process itself, is called a **rank**. How many there are is the **world
# size**. A rank's piece of a matrix is its **shard**.
#
# Let's share this product between two ranks:
#
# $$xW = \begin{pmatrix} 1 & 2 \end{pmatrix} \begin{pmatrix} 1 & 3 \\ -2 & 1 \end{pmatrix} = \begin{pmatrix} -3 & 5 \end{pmatrix}$$
#
# | Cut $W$ by | A rank needs | Rank 0 computes | Rank 1 computes | To get $xW$ |
# |---|---|---|---|---|
# | **columns** | all of $x$ | 1·1 + 2·(−2) = −3 | 1·3 + 2·1 = 5 | put them side by side |
# | **rows** | its own part of $x$ | 1·(1, 3) = (1, 3) | 2·(−2, 1) = (−4, 2) | add them |
#
# A **column-parallel** layer gives each rank some of the outputs, *finished*. A **row-parallel**
# layer gives each rank all of the outputs, *unfinished*: they are partial sums.
#
# $$x \begin{pmatrix} W_0 & W_1 \end{pmatrix} = \begin{pmatrix} xW_0 & xW_1 \end{pmatrix} \qquad\qquad \begin{pmatrix} x_0 & x_1 \end{pmatrix} \begin{pmatrix} W_0 \\ W_1 \end{pmatrix} = x_0 W_0 + x_1 W_1$$
#
# To finish a partial sum, the ranks must talk. In an **all-reduce**, each hands in a tensor of the
# same shape, and each gets back the sum of them all. Nobody can go on until everybody has handed
# theirs in. So we want as few all-reduces as we can get away with.
#
# One trap: the names come from the formula $xW$, but `nn.Linear` stores the transpose of $W$. Think
# "column-parallel cuts the **outputs**, row-parallel cuts the **inputs**", and read the shape.

# %%
linear = nn.Linear(3, 8, bias=False)  # 3 inputs, 8 outputs
print(linear.weight.shape)
print(F.linear(torch.ones(5, 3), linear.weight).shape)  # the layer, as a function of its weight

# %% [markdown]
# ## 2. Splitting the feed-forward network
#
# A feed-forward network is a matrix, an activation and another matrix. Which cut should come first?
# Apply a ReLU to our example. The right result is ReLU(−3, 5) = (0, 5).
#
# - **Columns.** Rank 0 gets ReLU(−3) = 0, and rank 1 gets ReLU(5) = 5. Right, and nobody had to talk.
# - **Rows.** ReLU(1, 3) + ReLU(−4, 2) = (1, 5). Wrong: an activation needs finished numbers, so the
#   ranks would have to stop for an all-reduce first.
#
# So columns come first. Each rank then holds its own part of the hidden vector, and that is exactly
# what a row-parallel layer needs. The two cuts fit together, and the whole network takes **one**
# all-reduce, at the very end. This is the scheme of Megatron-LM (Shoeybi et al., 2019).
#
# ```mermaid
# flowchart LR
#     x([x, on every rank]) --> a0["rank 0: the first half<br>of the hidden units"]
#     x --> a1["rank 1: the second half<br>of the hidden units"]
#     a0 --> b0[its share of down]
#     a1 --> b1[its share of down]
#     b0 -- partial sum --> total{{all-reduce}}
#     b1 -- partial sum --> total
#     total --> y([y, on every rank])
# ```
#
# Your SwiGLU has two matrices on the way in, and multiplies their results unit by unit. That needs
# no talk either, provided that a rank holds the *same* hidden units of both. Summing over the ranks $r$:
#
# $$y = \sum_r \big(\operatorname{SiLU}(x W_{\text{gate},r}) \odot x W_{\text{up},r}\big)\, W_{\text{down},r}$$
#
# ### A tool: views and copies
#
# The point of a shard is to need less memory. But a slice is only a *view*: it keeps the whole
# tensor's storage alive. So do the pieces from `chunk`, `split` and `narrow`.

# %%
whole = torch.zeros(1000, 1000)
pieces = {"slice": whole[:10], "contiguous": whole[:10].contiguous(), "clone": whole[:10].clone()}
for how, piece in pieces.items():
    print(f"{how:10} holds on to {piece.untyped_storage().nbytes():>9,} bytes")

# %% [markdown]
# ### Exercise: `shard_ffn` (10 minutes)
#
# Return one rank's shards of a SwiGLU's three weights. They come, and go back, in `nn.Linear`'s layout.
#
# - The hidden units are dealt out in equal runs, in order: rank 0 gets the first run, rank 1 the
#   next, and so on. `world_size` divides `d_ff`, and may be 1.
# - A shard holds on to no more memory than its own numbers need.
# - Keep the dtype and device. Gradients through a shard are not tested.
#
# <details><summary>Hint: which axis do I cut?</summary>
#
# Find `d_ff` in each of the three shapes. Every rank reads and writes all `d_model` channels.
# </details>


# %% nbgrader={"grade_id": "shard_ffn", "solution": true}
def shard_ffn(
    gate: Tensor, up: Tensor, down: Tensor, rank: int, world_size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights of this rank's hidden units.

    gate, up: (d_ff, d_model)
    down: (d_model, d_ff)
    returns: the shards of gate, up and down, each with d_ff / world_size hidden units
    """
    ### BEGIN SOLUTION
    width = len(gate) // world_size
    mine = slice(rank * width, (rank + 1) * width)
    return gate[mine].clone(), up[mine].clone(), down[:, mine].clone()
    ### END SOLUTION


# %% nbgrader={"grade_id": "shard_ffn_tests", "grade": true, "points": 1}
check(shard_ffn)

# %% [markdown]
# ### Exercise: `parallel_ffn` (5 minutes)
#
# Now write what **one** rank does. Every rank runs this same function, with the same `x` and its own
# shards. It need not know which rank it is. Return the output of the *whole* network.
#
# You are given `all_reduce` as a function. Call it **exactly once**, on a tensor of `x`'s shape. It
# returns the sum over all ranks, and leaves its argument alone. In the tests it is a stand-in that
# plays the other ranks. In section 4 it will be the real thing.
#
# `x` may have any leading axes, or none. There is no norm and no residual here: those are the block's.
#
# <details><summary>Hint: where is the loop over the ranks?</summary>
#
# There is none. The other ranks are running your function too, elsewhere. The $\sum_r$ of the
# formula is what `all_reduce` does.
# </details>


# %% nbgrader={"grade_id": "parallel_ffn", "solution": true}
def parallel_ffn(
    x: Tensor, gate: Tensor, up: Tensor, down: Tensor, all_reduce: Callable[[Tensor], Tensor]
) -> Tensor:
    """The whole SwiGLU's output, on a rank that holds only some of its hidden units.

    x: (..., d_model)
    gate, up: (units, d_model)
    down: (d_model, units)
    returns: (..., d_model)
    """
    ### BEGIN SOLUTION
    hidden = F.silu(F.linear(x, gate)) * F.linear(x, up)
    return all_reduce(F.linear(hidden, down))
    ### END SOLUTION


# %% nbgrader={"grade_id": "parallel_ffn_tests", "grade": true, "points": 1}
check(parallel_ffn)

# %% [markdown]
# Let's play both ranks, one after the other. An "all-reduce" that adds nothing lets us see what
# each of them would hand in.

# %%
if ready(CachedLanguageModel, shard_ffn, parallel_ffn):
    ffn = new_model(d_model=8).layers[0].feed_forward
    x = torch.randn(4, 8)
    halves = [shard_ffn(ffn.gate.weight, ffn.up.weight, ffn.down.weight, r, 2) for r in (0, 1)]
    first, second = (parallel_ffn(x, *half, lambda partial: partial) for half in halves)
    shown = {"Rank 0": first, "Rank 1": second, "Their sum": first + second, "Uncut": ffn(x)}
    limit = max(y.abs().max().item() for y in shown.values())
    for ax, (title, y) in zip(plots.panels(4, 2.8, 2.2), shown.items(), strict=True):
        plots.heatmap(ax, y, title, xlabel="channel", ylabel="token", limit=limit, numbers=False)
    plots.show()
    ffn_error = (first + second - ffn(x)).abs().max().item()
    print(f"largest difference between the sum and the uncut network: {ffn_error:.0e}")

# %% [markdown]
# Each rank has something to say about every channel of every token, and neither is right alone.
# Their sum is the uncut network's output, up to rounding.
#
# ## 3. Splitting attention by heads
#
# Attention comes ready cut. Its heads never look at each other until `w_o` mixes them. So give each
# rank some of the heads: `w_q`, `w_k` and `w_v` are column-parallel, `w_o` is row-parallel, and
# again there is one all-reduce, at the end.
#
# A cut must fall *between* heads. Half a head would give half of each dot product, and the softmax,
# like the ReLU, needs finished numbers.
#
# With grouped queries there is one more rule: a rank needs the KV heads that its query heads use.
# Take 8 query heads and 2 KV heads. As in lesson 12, query heads 0 to 3 use KV head 0, and query
# heads 4 to 7 use KV head 1.
#
# | World size | | Rank 0 | Rank 1 | Rank 2 | Rank 3 |
# |---|---|---|---|---|---|
# | 2 | query heads | 0, 1, 2, 3 | 4, 5, 6, 7 | | |
# | | KV heads | 0 | 1 | | |
# | 4 | query heads | 0, 1 | 2, 3 | 4, 5 | 6, 7 |
# | | KV heads | 0 | 0 | 1 | 1 |
#
# With four ranks there are not enough KV heads to go round, so each is *copied* to the two ranks
# that need it.
#
# ### Exercise: `shard_attention` (15 minutes)
#
# Return one rank's shards of the four weights, in `nn.Linear`'s layout. A head is a run of `d_head`
# channels, so the shapes tell you how many heads there are.
#
# - The query heads are dealt out in equal runs, in order. `world_size` divides their number.
# - A rank gets each KV head that its query heads use, once, in order, and no other. Either
#   `world_size` divides the number of KV heads, or it is a multiple of it.
# - As before, a shard holds on to no more memory than it needs, and keeps the dtype and device.
#
# <details><summary>Hint: it works until there are more ranks than KV heads</summary>
#
# Take the rank's first query head. Which KV head does that one use? And what is the fewest KV heads
# that a rank can have?
# </details>


# %% nbgrader={"grade_id": "shard_attention", "solution": true}
def shard_attention(
    w_q: Tensor, w_k: Tensor, w_v: Tensor, w_o: Tensor, d_head: int, rank: int, world_size: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The weights of this rank's heads.

    w_q: (heads * d_head, d_model)
    w_k, w_v: (kv_heads * d_head, d_model)
    w_o: (d_model, heads * d_head)
    returns: the shards of w_q, w_k, w_v and w_o
    """
    ### BEGIN SOLUTION
    kv_shards = min(world_size, len(w_k) // d_head)
    kv_index = rank // (world_size // kv_shards)
    return (
        w_q.chunk(world_size)[rank].clone(),
        w_k.chunk(kv_shards)[kv_index].clone(),
        w_v.chunk(kv_shards)[kv_index].clone(),
        w_o.chunk(world_size, dim=1)[rank].clone(),
    )
    ### END SOLUTION


# %% nbgrader={"grade_id": "shard_attention_tests", "grade": true, "points": 1}
check(shard_attention)

# %% [markdown]
# ### Predict, then run
#
# A rank caches keys and values only for its own KV heads, so the cache is shared out along with the
# weights. Take a layer with 64 query heads and 8 KV heads. **You go from 8 ranks to 32. Does each
# rank's cache shrink to a quarter, shrink to a half, or stay as it is?**

# %%
if ready(shard_ffn, shard_attention):
    gate, w_q, w_k = torch.zeros(448, 128), torch.zeros(128, 128), torch.zeros(16, 128)  # d_head 2
    worlds = [1, 2, 4, 8, 16, 32, 64]
    held: dict[str, list[float]] = {"FFN weights": [], "attention weights": [], "KV cache": []}
    for world in worlds:
        own = shard_attention(w_q, w_k, w_k, w_q, 2, 0, world)
        held["FFN weights"].append(len(shard_ffn(gate, gate, gate.T, 0, world)[0]) / len(gate))
        held["attention weights"].append((len(own[0]) + len(own[1])) / (len(w_q) + len(w_k)))
        held["KV cache"].append(len(own[1]) / len(w_k))
    (ax,) = plots.panels(width=5.5)
    plots.lines(ax, worlds, held, "The share that one rank holds", xscale="log", yscale="log")
    ax.set_xticks(worlds, map(str, worlds))
    ax.set_yticks([1 / world for world in worlds], [f"1/{world}" for world in worlds])
    ax.set(xlabel="world size")
    ax.minorticks_off()
    plots.show()

# %% [markdown]
# Up to 8 ranks, everything halves when the ranks double. After that each rank has one KV head, and
# its cache shrinks no further: the extra ranks hold copies.
#
# ### Exercise: `parallel_attention` (15 minutes)
#
# Write what one rank does, and return the output of the whole layer. The layer is lesson 12's
# `GroupedQueryAttention`, without a cache: it is causal, and queries and keys are rotated by `rope`
# with `rope_base`, from position 0.
#
# - The rank may have any number of query heads and KV heads. The second divides the first.
# - Call `all_reduce` exactly once, on a tensor of `x`'s shape.
#
# Your `split_heads`, `merge_heads`, `rope`, `repeat_kv`, `causal_mask` and `masked_attention` are all
# loaded. Nothing is off limits.
#
# <details><summary>Hint: how many heads do I have?</summary>
#
# Not `d_model // d_head`, which counts the whole layer's. `x` is as wide as ever, but the rank's
# projections of it are narrower, and the keys may be narrower than the queries.
# </details>


# %% nbgrader={"grade_id": "parallel_attention", "solution": true}
def parallel_attention(
    x: Tensor,
    w_q: Tensor,
    w_k: Tensor,
    w_v: Tensor,
    w_o: Tensor,
    d_head: int,
    all_reduce: Callable[[Tensor], Tensor],
    rope_base: float = 10000.0,
) -> Tensor:
    """The whole attention layer's output, on a rank that holds only some of its heads.

    x: (batch, length, d_model)
    w_q, w_k, w_v, w_o: this rank's shards, as `shard_attention` returns them
    returns: (batch, length, d_model)
    """
    ### BEGIN SOLUTION
    q, k, v = (split_heads(F.linear(x, w), len(w) // d_head) for w in (w_q, w_k, w_v))
    positions = torch.arange(x.shape[1], device=x.device)
    q, k = rope(q, positions, rope_base), rope(k, positions, rope_base)
    group = len(w_q) // len(w_k)
    mask = causal_mask(len(positions), x.device)
    heads, _ = masked_attention(q, repeat_kv(k, group), repeat_kv(v, group), mask)
    return all_reduce(F.linear(merge_heads(heads), w_o))
    ### END SOLUTION


# %% nbgrader={"grade_id": "parallel_attention_tests", "grade": true, "points": 2}
check(parallel_attention)

# %% [markdown]
# ## 4. Two real processes
#
# So far we have only pretended. `run_on_ranks` starts two new Python processes on this computer,
# and sends them your functions, along with any helpers that those use. It joins them
# with `torch.distributed`, through the CPU backend, gloo. On NVIDIA GPUs the backend would be NCCL,
# and your functions would be the same. (Torch's own `all_reduce` overwrites its argument with the
# sum. Ours hands it a copy, and returns that.)
#
# Each process runs `one_rank`. It swaps every attention layer and feed-forward network of your model
# for a shard, and then calls the model as usual. The embedding and the norms stay whole on both
# ranks. (A real server would never load the uncut weights. Each rank would read its own from disk.)


# %%
def weights_of(module: Any, names: str) -> list[Tensor]:
    return [getattr(module, name).weight for name in names.split()]


class Sharded(nn.Module):
    """Takes a sublayer's place: it calls `function(x, *shards, *rest)`."""

    def __init__(self, function: Any, shards: tuple[Tensor, ...], *rest: Any) -> None:
        super().__init__()
        self.function, self.shards, self.rest = function, nn.ParameterList(shards), rest

    def forward(self, x: Tensor, cache: None = None) -> Tensor:
        return self.function(x, *self.shards, *self.rest)


@torch.no_grad()
def one_rank(rank: int, world_size: int, all_reduce: Any, model: Any, ids: Tensor) -> Any:
    sent = []

    def counted(partial: Tensor) -> Tensor:
        sent.append(tuple(partial.shape))
        return all_reduce(partial)

    d_head = 8
    for block in model.layers:
        w_q, w_k, w_v, w_o = weights_of(block.attention, "w_q w_k w_v w_o")
        gate, up, down = weights_of(block.feed_forward, "gate up down")
        heads = shard_attention(w_q, w_k, w_v, w_o, d_head, rank, world_size)
        units = shard_ffn(gate, up, down, rank, world_size)
        block.attention = Sharded(parallel_attention, heads, d_head, counted)
        block.feed_forward = Sharded(parallel_ffn, units, counted)
    size = sum(p.numel() for p in model.layers.parameters())
    return {"process": os.getpid(), "size": size, "sent": sent, "logits": model(ids)}


# %% [markdown]
# This takes 5 to 20 seconds, nearly all of it spent importing torch. Expect both ranks to give the
# uncut model's logits, with differences below 1e-5.

# %%
parallel_parts = shard_ffn, parallel_ffn, shard_attention, parallel_attention
if ready(CachedLanguageModel, *parallel_parts) and not validating():
    uncut, ids = new_model(), torch.randint(200, (1, 10))
    uncut_size = sum(p.numel() for p in uncut.layers.parameters())
    print(f"uncut:  process {os.getpid()}, {uncut_size:,} parameters in its blocks")
    reports = run_on_ranks(one_rank, uncut, ids, world_size=2)
    for rank, report in enumerate(reports):
        difference = (report["logits"] - uncut(ids)).abs().max()
        print(f"rank {rank}: process {report['process']}, {report['size']:,} parameters in its blocks")
        print(f"        all-reduces: {report['sent']}")
        print(f"        largest difference in a logit: {difference:.0e}")

# %% [markdown]
# Each process holds about half of the blocks' parameters, and both end with the whole answer. What
# difference there is comes from adding the same numbers in another order.
#
# Now count the price. Two blocks took four all-reduces, each of `d_model` numbers for every token. A
# model of 80 blocks stops 160 times **for every token that it writes**. More ranks make each rank's
# arithmetic smaller, but the stops are just as many, and the tensors just as large. So tensor
# parallelism is mostly kept within one machine, whose GPUs have fast links to each other, and
# pipeline parallelism is used between machines (Narayanan et al., 2021).
#
# ## 5. Many requests in one step
#
# The model fits. Now for the thousand users.
#
# To write one token, a device reads every weight from memory, and uses it for a single
# multiplication and addition. That is the low arithmetic intensity of lesson 13: most of the time
# goes on fetching. If 16 requests take their step together, each weight is fetched once and used 16
# times.
#
# But real requests don't line up. Here are three, at one moment. We call the tokens that a
# request brings to a step its **chunk**.
#
# | Request | Is | Tokens in its cache | Tokens in its chunk |
# |---|---|---|---|
# | A | decoding | 40 | 1 |
# | B | new, so this is its prefill | 0 | 5 |
# | C | decoding | 7 | 1 |
#
# Padding the chunks to a rectangle would take 15 places for 7 tokens, and the caches would need
# padding too. So ask which parts of the model care whose token is whose. The embedding, the norms,
# the feed-forward network and the head all treat each token on its own. **Only attention looks at
# other tokens.**
#
# So lay the chunks end to end, with no padding, as one *packed* tensor of 7 rows:
#
# | row | 0 | 1 | 2 | 3 | 4 | 5 | 6 |
# |---|---|---|---|---|---|---|---|
# | request | A | B | B | B | B | B | C |
# | position in its request | 40 | 0 | 1 | 2 | 3 | 4 | 7 |
# | predicts the request's next token | yes | | | | | yes | yes |
#
# Take it apart for attention alone, and put it together again straight afterwards. This is the
# **selective batching** of Orca (Yu et al., 2022). Here is one block:
#
# ```mermaid
# flowchart LR
#     x([7 rows]) --> n1[norm]
#     n1 -- 1 row --> a[attention, on A's cache]
#     n1 -- 5 rows --> b[attention, on B's cache]
#     n1 -- 1 row --> c[attention, on C's cache]
#     a & b & c --> join[end to end] --> add1(("+"))
#     x --> add1
#     add1 --> n2[norm] --> f[feed-forward] --> add2(("+")) --> y([7 rows])
#     add1 --> add2
# ```
#
# Orca packs attention's four projections as well. We leave them inside your attention layer, so that
# you can use it as it is. It already takes its positions and its mask from the cache.
#
# ### A tool: pieces of unequal size

# %%
packed = torch.tensor([10, 20, 21, 22, 23, 24, 30])
print(packed.split([1, 5, 1]))  # a list of sizes; `torch.cat` undoes it

# %% [markdown]
# ### Exercise: `packed_step` (25 minutes)
#
# Run one step of a `CachedLanguageModel` for several requests. Request `i` brings `chunks[i]`, of one
# token or more, and `caches[i]`, which came from `model.new_cache()` and may be empty or not. Return
# the logits of each request's **next** token. The logits, and the caches afterwards, must be what
# the model would give if it were called for each request alone.
#
# - Each norm and each feed-forward network runs **once**, for all the requests, and sees no padding.
# - The head runs once too, and only on the rows whose logits you return.
# - The caches grow. Leave the chunks, and the two lists, as they were.
#
# So you can't call the model or a whole block. These are the parts that you need:
#
# | Part | Is |
# |---|---|
# | `model.tokens` | the embedding; its weight is also the head's |
# | `model.layers` | the blocks, each with `attention_norm`, `attention`, `feed_norm` and `feed_forward` |
# | `block.attention(x, cache)` | takes `x` as `(1, length, d_model)`, and one `KVCache`, which it extends |
# | `caches[i][depth]` | request `i`'s `KVCache` for block number `depth` |
# | `model.norm` | the closing norm |
#
# <details><summary>Hint: attention complains about its axes</summary>
#
# It expects a batch axis, even for one request. `piece[None]` adds one, and `[0]` takes it off again.
# </details>
#
# <details><summary>Hint: it is right until a chunk has several tokens</summary>
#
# Row `i` of the packed tensor is not request `i`. Which of the example's 7 rows predict a next token?
# </details>


# %% nbgrader={"grade_id": "packed_step", "solution": true}
@torch.no_grad()
def packed_step(model: Any, chunks: list[Tensor], caches: list[Any]) -> Tensor:
    """The logits that follow each request's chunk. Extends the caches.

    chunks: for each request, (length,) token ids; the lengths may differ
    caches: for each request, a list with one KVCache for each block
    returns: (requests, vocab_size)
    """
    ### BEGIN SOLUTION
    lengths = [len(chunk) for chunk in chunks]
    x = model.tokens(torch.cat(chunks))
    for depth, block in enumerate(model.layers):
        pieces = zip(block.attention_norm(x).split(lengths), caches, strict=True)
        attended = [block.attention(piece[None], cache[depth])[0] for piece, cache in pieces]
        x = x + torch.cat(attended)
        x = x + block.feed_forward(block.feed_norm(x))
    last = torch.stack([piece[-1] for piece in x.split(lengths)])
    return F.linear(model.norm(last), model.tokens.weight)
    ### END SOLUTION


# %% nbgrader={"grade_id": "packed_step_tests", "grade": true, "points": 2}
check(packed_step)

# %% [markdown]
# What does packing buy? We time a step in which every request brings one token, on a model that is
# wide enough for its weights to matter. This takes a few seconds. From here on we use a GPU,
# if you have one.

# %%
device = pick_device()
if ready(CachedLanguageModel, packed_step) and not validating():
    wide = new_model(vocab_size=16_000, d_model=512, d_ff=2048).to(device)
    token, counts = torch.tensor([7], device=device), [1, 2, 4, 8, 16, 32]

    def one_by_one() -> object:
        return [wide(token[None], wide.new_cache()) for _ in range(count)]

    def together() -> object:
        return packed_step(wide, [token] * count, [wide.new_cache() for _ in range(count)])

    speeds: dict[str, list[float]] = {"one by one": [], "packed": []}
    for count in counts:
        for way, work in zip(speeds, (one_by_one, together), strict=True):
            speeds[way].append(count / min(seconds_per_call(work, device, 1) for _ in range(4)))
    (ax,) = plots.panels(width=5.5)
    plots.lines(ax, counts, speeds, "Tokens a second", xlabel="requests in the step", ylim=(0, None))
    plots.show()

# %% [markdown]
# The heights depend on your machine, so look at the shapes. One by one, each request pays for all
# the weights again, and more requests bring no more tokens a second. Packed, they share that cost,
# though on a CPU it may take 8 requests to show.
#
# The gain has a limit, since attention still runs for each request. Real servers replace that Python
# loop with one kernel, but even they must read every request's cache: **requests share the weights,
# and not their caches**.
#
# ## 6. Continuous batching
#
# Caches take memory, so only so many requests can run at once. Say that the server has that many
# **slots**. Who gets them?
#
# **Static batching** takes a batch of requests, runs it until all have finished, and then takes the
# next. But replies differ in length, and nobody knows beforehand when a model will say EOS. A short
# reply's slot stands empty until the longest is done, however many requests are waiting.
#
# **Continuous batching** decides afresh at every step. A request leaves as soon as it has finished,
# and the next one takes its slot. Orca calls this *iteration-level scheduling*. It needs a step that
# can mix a newcomer's prefill with the others' decoding, and you have just written one.
#
# Here are five requests and two slots. Each step gives each running request one token.
#
# | Request | 0 | 1 | 2 | 3 | 4 |
# |---|---|---|---|---|---|
# | arrives at step | 0 | 0 | 1 | 1 | 7 |
# | writes this many tokens | 2 | 5 | 2 | 1 | 1 |
#
# | Who runs at step | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 |
# |---|---|---|---|---|---|---|---|---|
# | static | [0, 1] | [0, 1] | [1] | [1] | [1] | [2, 3] | [2] | [4] |
# | continuous | [0, 1] | [0, 1] | [1, 2] | [1, 2] | [1, 3] | [] | [] | [4] |
#
# We call such a row a **schedule**. Here is our policy in full. At each step $t = 0, 1, 2, \dots$:
#
# 1. **Admit.** While a slot is free and a request with `arrival` ≤ $t$ is waiting, admit the one that
#    comes first in the list. It gets a new cache.
# 2. **Run.** Make one packed step for all the running requests. A newcomer's chunk is its whole
#    prompt. Anyone else's is the token that it wrote last. If nobody is running, don't call the
#    model, but the step still passes.
# 3. **Write.** Each running request gets its most likely token. So a newcomer gets its first token
#    in the step that admits it.
# 4. **Retire.** A request has finished if it has just written `eos_id`, or has now written its
#    `max_new_tokens`. Its slot is free from step $t + 1$.
#
# The schedule ends with the step in which the last request finishes.

# %%
example = [
    Request(arrival, prompt=torch.tensor([5, 6, 7], device=device), max_new_tokens=limit)
    for arrival, limit in [(0, 2), (0, 5), (1, 2), (1, 1), (7, 1)]
]
print(example[2])

# %% [markdown]
# ### Exercise: `serve` (30 minutes)
#
# Serve the requests by that policy, with `n_slots` slots. Return two lists:
#
# - `outputs`: for each request, **in the order of `requests`**, its prompt followed by its new
#   tokens, as one int64 tensor on the prompt's device. An EOS that it wrote is kept. This is what
#   your `generate` returns.
# - `schedule`: for each step, a list of the indices of the requests that ran, in any order. A step in
#   which nobody ran has an empty list.
#
# `requests` is sorted by arrival, and may be empty. Leave it as it was. Prompt lengths, limits and
# `n_slots` are all at least 1. `eos_id` may be any id, 0 included, or None for no EOS. An EOS inside
# a prompt ends nothing.
#
# `step` is your `packed_step`, but the tests pass a stand-in, which notes who runs. So use only
# `step(model, chunks, caches)` and `model.new_cache()`. There are no ties between logits.
#
# <details><summary>Hint: I don't know where to start</summary>
#
# Decide what you need to remember: who is still waiting and, for each running request, its cache,
# its next chunk and its tokens so far. Then write the four rules in order, inside one loop.
# </details>
#
# <details><summary>Hint: tokens go to the wrong request</summary>
#
# Row 0 of the logits belongs to the first chunk that you passed, which is seldom request 0. And
# removing items from a list while you loop over it skips some of them.
# </details>
#
# <details><summary>Hint: all the steps of my schedule look alike</summary>
#
# If you append the same list at every step and go on changing it, you change all the steps.
# </details>


# %% nbgrader={"grade_id": "serve", "solution": true}
def serve(
    model: Any,
    requests: list[Request],
    n_slots: int,
    step: Callable[..., Tensor],
    eos_id: int | None = None,
) -> tuple[list[Tensor], list[list[int]]]:
    """Greedy decoding of all the requests, by continuous batching.

    requests: each has `arrival`, `prompt` (length,) and `max_new_tokens`
    returns: outputs, each (length + new tokens,), and the schedule
    """
    ### BEGIN SOLUTION
    outputs = [request.prompt for request in requests]
    unread = list(outputs)
    waiting = list(range(len(requests)))
    caches: dict[int, Any] = {}  # of the running requests
    schedule: list[list[int]] = []
    while waiting or caches:
        now = len(schedule)
        while waiting and len(caches) < n_slots and requests[waiting[0]].arrival <= now:
            caches[waiting.pop(0)] = model.new_cache()
        batch = list(caches)
        schedule.append(batch)
        if not batch:
            continue
        logits = step(model, [unread[i] for i in batch], [caches[i] for i in batch])
        for i, token in zip(batch, logits.argmax(dim=-1, keepdim=True), strict=True):
            outputs[i], unread[i] = torch.cat([outputs[i], token]), token
            written = len(outputs[i]) - len(requests[i].prompt)
            if token.item() == eos_id or written == requests[i].max_new_tokens:
                del caches[i]
    return outputs, schedule
    ### END SOLUTION


# %% nbgrader={"grade_id": "serve_tests", "grade": true, "points": 3}
check(serve)

# %% [markdown]
# First the example from the table. Then the promise that matters most to a user: whoever else is on
# the server, you get the tokens that you would get alone. We serve 24 requests on 4 slots, and
# compare each reply with your `generate`.

# %%
if ready(CachedLanguageModel, generate, packed_step, serve):
    model = new_model().to(device)
    print("the example:", serve(model, example, 2, packed_step)[1])
    requests = random_requests(24, rate=0.5, vocab_size=200, seed=SEED, device=device)
    replies, continuous = serve(model, requests, 4, packed_step)
    alone = [generate(model, request.prompt, request.max_new_tokens) for request in requests]
    print(f"{sum(map(torch.equal, replies, alone))} of {len(requests)} replies are the same as alone")
    print("the first:", replies[0].tolist())

# %% [markdown]
# (A packed product may round differently from a lone one. Where two logits all but tie, that can
# change a token, most easily in half precision.)
#
# Static batching needs no new scheduler. We hand yours one batch at a time, and let nobody else in
# until it returns. We measure four things, with time counted in steps:
#
# | Measure | Is |
# |---|---|
# | steps | how long it takes to serve everyone; fewer steps mean more **throughput** |
# | occupancy | the share of the slots that are in use, on average |
# | wait | from a request's arrival to its admission, on average; it decides the *time to first token* |
# | latency | from a request's arrival to the end of its last step, on average |


# %%
def static_schedule(model: Any, requests: list[Request], n_slots: int) -> list[list[int]]:
    steps: list[list[int]] = []
    done = 0
    while done < len(requests):
        arrived = [r for r in requests[done : done + n_slots] if r.arrival <= len(steps)]
        group = [Request(0, r.prompt, r.max_new_tokens) for r in arrived]
        ran = serve(model, group, n_slots, packed_step)[1] if group else [[]]
        steps += [[done + i for i in running] for running in ran]
        done += len(group)
    return steps


if ready(CachedLanguageModel, generate, packed_step, serve):
    schedules = {"static": static_schedule(model, requests, 4), "continuous": continuous}
    results = {way: measure(requests, steps, 4) for way, steps in schedules.items()}
    for ax, (way, steps) in zip(plots.panels(2, 5, 3.8), schedules.items(), strict=True):
        rows, runs = range(len(requests)), spans(steps)
        arrivals, starts = [r.arrival for r in requests], [run.start for run in runs]
        waits = [start - arrival for start, arrival in zip(starts, arrivals, strict=True)]
        ax.barh(rows, waits, left=arrivals, color="lightgrey", label="waiting")
        ax.barh(rows, [len(run) for run in runs], left=starts, label="running")
        ax.set(title=f"{way.capitalize()} batching", xlabel="step", ylabel="request")
        ax.set(xlim=(0, results["static"]["steps"]), ylim=(len(requests), -1))
        ax.legend(loc="upper right")
        form = "{steps:3} steps, occupancy {occupancy:.0%}, wait {wait:4.1f}, latency {latency:4.1f}"
        print(f"{way:>10}:", form.format(**results[way]))
    plots.show()

# %% [markdown]
# The blue bars are the same length on both sides: no request runs any faster. What shrinks is the
# grey. On the left, each long reply holds up everyone behind it, while the slots beside it are empty.
#
# ### Predict, then run
#
# Our replies are 10 tokens long on average, and 4 slots write at most 4 tokens a step. **At what rate
# of arrivals must even a perfect scheduler fall behind? And does static batching get that far?** This
# takes 10 to 20 seconds.

# %%
if ready(CachedLanguageModel, generate, packed_step, serve) and not validating():
    rates = [0.05, 0.1, 0.2, 0.3, 0.4, 0.6]
    sweep: dict[str, list[dict[str, float]]] = {"static": [], "continuous": []}
    for rate in rates:
        crowd = random_requests(60, rate, vocab_size=200, seed=SEED, device=device)
        sweep["static"].append(measure(crowd, static_schedule(model, crowd, 4), 4))
        sweep["continuous"].append(measure(crowd, serve(model, crowd, 4, packed_step)[1], 4))
    for ax, (name, top) in zip(plots.panels(2), [("occupancy", 1), ("latency", None)], strict=True):
        curves = {way: [result[name] for result in found] for way, found in sweep.items()}
        plots.lines(ax, rates, curves, name.capitalize(), xlabel="arrivals a step", ylim=(0, top))
        ax.axvline(0.4, color="grey", linestyle=":")
    ax.set(ylabel="steps")
    plots.show()

# %% [markdown]
# The limit is 4 / 10 = 0.4 requests a step, the dotted line. On a quiet server both policies
# keep up, though static batching already makes some newcomers wait beside an empty slot. As the server
# gets busier, static batching levels off with under half of its slots in use, so it falls behind at
# under half the limit. Continuous batching goes on until the slots are nearly full. Past the line its
# queue grows too: a scheduler can stop waste, but it can't add slots.
#
# Counting in steps hides one thing: steps are not equally long. A fuller step takes somewhat longer,
# and one that holds a long prompt makes every running request wait for that prefill. So servers cut
# long prompts into several chunks (Agrawal et al., 2023), which your `packed_step` could already take.
#
# ## 7. Which bottleneck?
#
# You have now built four things that are all said to "make inference faster". They cure different
# troubles, which is why a real server uses them together. Find the bottleneck first.
#
# | | The bottleneck | How it is removed | What it does not do | Same outputs? |
# |---|---|---|---|---|
# | **FlashAttention** (lesson 13) | writing and reading the $n \times n$ scores, for a long prompt | works in tiles, and never stores them all | make the arithmetic less than quadratic, or shrink the cache | yes |
# | **GQA** (lesson 12) | the KV cache: the memory that it fills, and reading it at every step | keeps fewer KV heads | reduce the number of scores | no: the model must be trained for it |
# | **Tensor parallelism** | one device's memory, and the time that it takes to read all the weights | gives each device a shard of every layer | reduce the total work; it adds two all-reduces a block | yes |
# | **Continuous batching** | slots that stand empty while requests wait | refills them at every step | speed up a request that is alone | yes |
#
# They also help each other. A smaller cache, or a cache that is spread over more devices, makes room
# for more slots. Continuous batching keeps those slots full. And full slots spread the cost of
# reading the weights over more tokens.
#
# ## 8. Check your understanding
#
# **1.** You give `down` a bias. Each of 4 ranks keeps the whole bias, and adds it to its partial sum
# before the all-reduce. What does the output hold?
#
# - **a)** The bias once, as it should.
# - **b)** Only a quarter of the bias.
# - **c)** The bias four times.
#
# **2.** A new model has an RMSNorm over all the hidden units of its feed-forward network, just before
# `down`. What is the least that the ranks must now exchange, on top of what they did before?
#
# - **a)** Nothing, as each can normalise its own units.
# - **b)** One number for each token.
# - **c)** The whole hidden vector of each token.
# - **d)** Their shards of the norm's weight.
#
# **3.** There are 4 slots and 40 requests. In which case are static and continuous batching certain to
# give the same schedule?
#
# - **a)** All arrive together, and all replies are equally long.
# - **b)** All arrive together, and all prompts are equally long.
# - **c)** They arrive one step apart, and all replies are 10 tokens long.
#
# **4.** A server's requests are so long that nearly all of a step goes on reading their caches. It has
# memory to spare and a long queue, so you double the slots. What happens to its tokens a second?
#
# - **a)** They hardly change.
# - **b)** They nearly double.
# - **c)** They fall by nearly half.

# %% nbgrader={"grade_id": "quiz", "solution": true}
quiz = {
    1: "c",
    2: "b",
    3: "a",
    4: "a",
}

# %% nbgrader={"grade_id": "quiz_tests", "grade": true, "points": 2}
check(quiz)

# %% [markdown]
# ### In your own words
#
# A chat service runs on one GPU. Prompts are short, and replies run from ten tokens to a thousand.
# Once a reply starts it flows quickly, but users wait a long time for it to start, and on average
# only 40% of the slots are in use. One colleague proposes FlashAttention, and another tensor
# parallelism on two GPUs. In four or five sentences, say what you think is wrong, what you would do,
# and why neither proposal goes to the cause.

# %% [markdown] nbgrader={"grade_id": "which_bottleneck", "solution": true, "grade": true, "points": 2}
# Requests wait while slots are empty, which points to static batching: short replies finish early,
# and their slots stay idle until the longest reply of the batch ends. I would use continuous
# batching, which gives a free slot to a waiting request at the very next step. FlashAttention saves
# the memory traffic of a large score matrix, and with short prompts there is none to speak of. Tensor
# parallelism helps when the model doesn't fit or a step is too slow. It might shorten every step,
# at the price of a second GPU and the all-reduces, but 60% of the slots would still be empty.
#
# **Marking scheme.** 1 point: slots idle until the batch's longest reply ends, and continuous batching
# refills them at every step. 1 point: says what each proposal does address (the score matrix of long
# prompts; one device's memory or step time), and that neither fills a slot.

# %% [markdown]
# ## Interview questions that you can now answer
#
# - How is a feed-forward network split across devices, and why do columns come before rows?
# - How is attention split, and what happens when there are more devices than KV heads?
# - How much do the devices exchange for each token? Why does that keep them in one machine?
# - Why does batching make decoding cheaper, and which part of the model gains least?
# - What does continuous batching change: throughput, the time to first token, or the time between tokens?
# - Which bottleneck does each of FlashAttention, GQA, tensor parallelism and continuous batching remove?
#
# ## Read on
#
# - Shoeybi et al., [Megatron-LM: Training Multi-Billion Parameter Language Models Using Model
#   Parallelism](https://arxiv.org/abs/1909.08053) (2019). Training takes two more all-reduces for each
#   block, in the backward pass.
# - Narayanan et al., [Efficient Large-Scale Language Model Training on GPU Clusters Using
#   Megatron-LM](https://arxiv.org/abs/2104.04473) (2021): how to combine the kinds of parallelism.
# - Yu et al., [Orca: A Distributed Serving System for Transformer-Based Generative
#   Models](https://www.usenix.org/conference/osdi22/presentation/yu) (2022).
# - Kwon et al., [Efficient Memory Management for Large Language Model Serving with
#   PagedAttention](https://arxiv.org/abs/2309.06180) (2023), the paper behind vLLM. It stores caches in
#   small blocks, so that less memory is wasted and more requests fit.
# - Agrawal et al., [SARATHI: Efficient LLM Inference by Piggybacking Decodes with Chunked
#   Prefills](https://arxiv.org/abs/2308.16369) (2023).
#
# **Save this notebook.** You have now built everything from one softmax to a server. Lesson 15 asks
# how much of it you can do from a blank cell.
