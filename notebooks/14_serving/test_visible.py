"""Lesson 14's visible tests, which `check(...)` runs.

A test's first argument is your answer. `sample` draws inputs, and `expect` records what came back,
to be compared with a recording of the reference. No test starts a process: stand-ins play the other
ranks, and the scheduler's model.
"""

from collections import Counter
from contextlib import suppress
from itertools import pairwise

import torch
from torch.overrides import TorchFunctionMode

from grader.lab.traffic import Request

TOKENS = ("length d_model", "batch length d_model", "... d_model")
ON_A_RANK = {
    "partial_sum": ("The tensor that you hand to `all_reduce`", *TOKENS),
    "output": ("Your result", *TOKENS),
}
VALUES = {
    "shard_ffn": {
        "gate": ("Your shard of `gate`", "units d_model"),
        "up": ("Your shard of `up`", "units d_model"),
        "down": ("Your shard of `down`", "d_model units"),
    },
    "parallel_ffn": ON_A_RANK,
    "shard_attention": {
        "w_q": ("Your shard of `w_q`", "channels d_model"),
        "w_k": ("Your shard of `w_k`", "channels d_model"),
        "w_v": ("Your shard of `w_v`", "channels d_model"),
        "w_o": ("Your shard of `w_o`", "d_model channels"),
    },
    "parallel_attention": ON_A_RANK,
    "packed_step": {"logits": ("Your result", "requests vocab_size")},
    "serve": {
        "first_steps": "The list of each request's first step in your schedule (-1 = never)",
        "steps": "The number of steps in your schedule",
        "output_lengths": "The list of your outputs' lengths",
        "token_sums": "The list of the sums of each output's token ids",
    },
}

VIEW = (
    "A shard holds on to more memory than its own numbers need. Is it a view of the whole weight? "
    "Slicing and `chunk` copy nothing, and `contiguous` copies only if it must."
)


def own_their_memory(shards):
    return all(s.untyped_storage().nbytes() <= s.numel() * s.element_size() for s in shards)


def draw_ffn(sample, d_model, d_ff):
    gate, up = sample(2, d_ff, d_model) / d_model**0.5
    return gate.clone(), up.clone(), sample(d_model, d_ff) / d_ff**0.5


def ffn_to_cut(sample, world_size):
    (d_model,) = sample.sizes("d_model", low=36, step=12)
    units = sample.named(units=sample.integer(5, 8))
    return draw_ffn(sample, d_model, sample.named(d_ff=units * world_size))


def cut_ffn(shard_ffn, expect, weights, rank, world_size):
    shards = shard_ffn(*weights, rank, world_size)
    expect(gate=shards[0], up=shards[1], down=shards[2])
    return shards


def test_shard_ffn_for_the_first_of_two(shard_ffn, sample, expect):
    """Rank 0 of 2 gets the first half of the hidden units.

    Each weight keeps its layout. In each of the three, which axis counts the hidden units?
    """
    cut_ffn(shard_ffn, expect, ffn_to_cut(sample, 2), 0, 2)


def test_shard_ffn_for_the_second_of_two(shard_ffn, sample, expect):
    """Rank 1 of 2 gets the second half.

    The test of rank 0 passed. In all three weights, does rank 1's run start where rank 0's ends,
    and is it as long?
    """
    cut_ffn(shard_ffn, expect, ffn_to_cut(sample, 2), 1, 2)


def test_shard_ffn_for_more_ranks(shard_ffn, sample, expect):
    """There may be more than two ranks.

    The tests with two ranks passed. Does a run's length follow `world_size`, and its start `rank`?
    """
    weights = ffn_to_cut(sample, 4)
    for rank in (2, 3):
        cut_ffn(shard_ffn, expect, weights, rank, 4)


def test_shard_ffn_frees_memory(shard_ffn, sample, expect):
    """A shard holds only its own numbers."""
    shards = cut_ffn(shard_ffn, expect, ffn_to_cut(sample, 3), 1, 3)
    expect.that(own_their_memory(shards), VIEW)


def test_shard_ffn_dtype_and_device(shard_ffn, sample, expect):
    """The shards keep the weights' dtype and device."""
    weights = ffn_to_cut(sample, 2)
    cut_ffn(shard_ffn, expect, [w.half() for w in weights], 1, 2)
    expect.runs_on_gpu(shard_ffn, *weights, 1, 2)


def as_a_rank(sample, expect, x, call, tolerance=None):
    """Records `call(all_reduce)`. The other ranks' partial sums are made up."""
    others = sample(*x.shape, dtype=x.dtype)
    handed_in, totals = [], []

    def all_reduce(partial):
        handed_in.append(partial.clone())
        totals.append(partial + others if partial.shape == x.shape else 2 * partial)
        return totals[-1].clone()

    output = call(all_reduce)
    expect.that(
        handed_in,
        "You never call `all_reduce`, so the other ranks' shares can't be in your result.",
    )
    expect.that(
        len(handed_in) <= 1,
        "You call `all_reduce` more than once. Until the last matrix, a rank's numbers are "
        "finished, and they belong to other units or heads than the next rank's.",
    )
    expect.that(
        all(partial.shape == x.shape for partial in handed_in),
        "What you hand to `all_reduce` does not have the shape of `x`. Only the last matrix gives "
        "partial sums: one for each of the `d_model` channels of each token.",
    )
    if handed_in and handed_in[0].shape == x.shape:
        expect(partial_sum=handed_in[0], tolerance=tolerance)
    expect(output=output, tolerance=tolerance)
    expect.that(
        len(totals) != 1
        or totals[0].shape != output.shape
        or torch.allclose(output.float(), totals[0].float(), 1e-2, 1e-2, equal_nan=True),
        "Your result is not what `all_reduce` returned. It leaves its argument alone and gives "
        "back the total, which is the layer's output, with nothing left to add, divide or apply.",
    )
    return output


def run_ffn(parallel_ffn, sample, expect, x, weights, tolerance=None):
    return as_a_rank(sample, expect, x, lambda add: parallel_ffn(x, *weights, add), tolerance)


def draw_ffn_call(sample, leading):
    *lead, d_model, units = sample.sizes(f"{leading} d_model units")
    return sample(*lead, d_model), draw_ffn(sample, d_model, units)


def test_parallel_ffn_of_a_sentence(parallel_ffn, sample, expect):
    """The rank hands in its partial sum, and returns the total.

    If numbers: With an `all_reduce` that adds nothing, this is lesson 10's SwiGLU. Does yours agree
    with it?
    """
    run_ffn(parallel_ffn, sample, expect, *draw_ffn_call(sample, "length"))


def test_parallel_ffn_with_square_shards(parallel_ffn, sample, expect):
    """A shard may be square.

    The weights are always stored as (outputs, inputs). Does your code choose by their sizes which
    way round to use them?
    """
    length, width = sample.sizes("length d_model", low=3)
    run_ffn(parallel_ffn, sample, expect, sample(length, width), draw_ffn(sample, width, width))


def test_parallel_ffn_with_any_axes(parallel_ffn, sample, expect):
    """There may be any leading axes, or none.

    The tests with a matrix of tokens passed. Does anything assume that `x` has two axes?
    """
    x, weights = draw_ffn_call(sample, "batch length")
    for tokens in (x, x[0, 0]):
        run_ffn(parallel_ffn, sample, expect, tokens, weights)


def test_parallel_ffn_gradients(parallel_ffn, sample, expect):
    """Gradients reach the input and the shards."""
    x, weights = draw_ffn_call(sample, "length")
    x, gate, up, down = (t.requires_grad_() for t in (x, *weights))
    output = run_ffn(parallel_ffn, sample, expect, x, weights)
    expect.gradients(output, x=x, gate=gate, up=up, down=down)


def test_parallel_ffn_dtype_and_device(parallel_ffn, sample, expect):
    """The result keeps the input's dtype and device."""
    x, weights = draw_ffn_call(sample, "batch length")
    run_ffn(parallel_ffn, sample, expect, x.half(), [w.half() for w in weights], 3e-2)
    expect.runs_on_gpu(parallel_ffn, x, *weights, torch.clone)


def draw_attention(sample, d_model, heads, kv_heads, d_head):
    w_q, w_k, w_v = (
        sample(n * d_head, d_model) / d_model**0.5 for n in (heads, kv_heads, kv_heads)
    )
    return [w_q, w_k, w_v, sample(d_model, heads * d_head) / (heads * d_head) ** 0.5]


def attention_to_cut(sample, heads, kv_heads):
    d_head = sample.named(d_head=sample.integer(2, 4))
    d_model = sample.named(d_model=heads * d_head)
    return draw_attention(sample, d_model, heads, kv_heads, d_head), d_head


def cut_attention(shard_attention, expect, weights, d_head, rank, world_size):
    shards = shard_attention(*weights, d_head, rank, world_size)
    expect(w_q=shards[0], w_k=shards[1], w_v=shards[2], w_o=shards[3])
    return shards


def test_shard_attention_for_the_first_of_two(shard_attention, sample, expect):
    """Rank 0 of 2 gets the first half of the heads.

    Three of the weights write the heads' channels, and `w_o` reads them. In each, which axis holds
    those channels?
    """
    cut_attention(shard_attention, expect, *attention_to_cut(sample, 4, 4), 0, 2)


def test_shard_attention_for_later_ranks(shard_attention, sample, expect):
    """Each later rank gets the next run of heads.

    The test of rank 0 of 2 passed. Here there are 3 ranks. In all four weights, does a rank's run
    start where the last rank's ends?
    """
    weights, d_head = attention_to_cut(sample, 6, 6)
    for rank in (1, 2):
        cut_attention(shard_attention, expect, weights, d_head, rank, 3)


def test_shard_attention_with_groups(shard_attention, sample, expect):
    """With fewer KV heads than query heads, a rank gets the ones that it uses.

    Here there are 8 query heads, 4 KV heads and 2 ranks. Which KV heads do rank 1's query heads
    use?
    """
    cut_attention(shard_attention, expect, *attention_to_cut(sample, 8, 4), 1, 2)


def test_shard_attention_with_more_ranks_than_kv_heads(shard_attention, sample, expect):
    """With more ranks than KV heads, each KV head goes to several ranks.

    Here 6 ranks share 6 query heads and 2 KV heads. Which KV head does each rank's query head use,
    and does the rank get all of it?
    """
    weights, d_head = attention_to_cut(sample, 6, 2)
    for rank in (1, 2, 3, 4):
        cut_attention(shard_attention, expect, weights, d_head, rank, 6)


def test_shard_attention_as_in_the_table(shard_attention, sample, expect):
    """A rank with a copied KV head may have several query heads.

    Here 4 ranks share 8 query heads and 2 KV heads, as in the text's table. Which KV head do you
    give to each rank?
    """
    weights, d_head = attention_to_cut(sample, 8, 2)
    for rank in (1, 2):
        cut_attention(shard_attention, expect, weights, d_head, rank, 4)


def test_shard_attention_frees_memory(shard_attention, sample, expect):
    """A shard holds only its own numbers, whether or not its KV head is copied."""
    weights, d_head = attention_to_cut(sample, 4, 2)
    for world_size in (2, 4):
        shards = cut_attention(shard_attention, expect, weights, d_head, 1, world_size)
        expect.that(own_their_memory(shards), VIEW)


def test_shard_attention_dtype_and_device(shard_attention, sample, expect):
    """The shards keep the weights' dtype and device."""
    weights, d_head = attention_to_cut(sample, 4, 2)
    cut_attention(shard_attention, expect, [w.half() for w in weights], d_head, 1, 2)
    expect.runs_on_gpu(shard_attention, *weights, d_head, 1, 2)


def draw_attention_call(sample, heads, kv_heads, batch=1, length=None):
    """One rank of two. `heads` and `kv_heads` count its own."""
    d_head = sample.named(d_head=2 * sample.integer(3, 5))
    d_model = sample.named(d_model=2 * heads * d_head)
    length = length or sample.sizes("length", low=3, step=2)[0]
    weights = draw_attention(sample, d_model, heads, kv_heads, d_head)
    return sample(batch, length, d_model), weights, d_head


def run_attention(parallel_attention, sample, expect, x, weights, d_head, tolerance=None, **base):
    def call(all_reduce):
        return parallel_attention(x, *weights, d_head, all_reduce, **base)

    return as_a_rank(sample, expect, x, call, tolerance)


def test_parallel_attention_of_one_token(parallel_attention, sample, expect):
    """With one token and one head, the rank hands in that token's value, sent through `w_o`.

    If error: The rank has one of the layer's two heads, so its projections are narrower than `x`.
    Do your sizes come from the shards?

    If NaN: A softmax over nothing but −∞ gives NaN. Can your mask hide a token from itself?

    If numbers: A lone token gives itself a weight of 1, so only `w_v` and `w_o` matter here. Does
    its value reach `w_o` unchanged?
    """
    run_attention(parallel_attention, sample, expect, *draw_attention_call(sample, 1, 1, length=1))


def test_parallel_attention_is_causal(parallel_attention, sample, expect):
    """When all scores are equal, each token averages the values up to its own.

    Here `w_q` and `w_k` are zero, so the scores play no part. Does each token give equal weights to
    itself and the earlier ones, and are the values used as `w_v` makes them?
    """
    x, (w_q, w_k, w_v, w_o), d_head = draw_attention_call(sample, 1, 1)
    run_attention(parallel_attention, sample, expect, x, [0 * w_q, 0 * w_k, w_v, w_o], d_head)


def test_parallel_attention_scores(parallel_attention, sample, expect):
    """The scores compare rotated queries with rotated keys.

    The test with all scores 0 passed. Are queries and keys each rotated once by position, and are
    their products divided by √d_head?
    """
    run_attention(parallel_attention, sample, expect, *draw_attention_call(sample, 1, 1))


def test_parallel_attention_with_several_heads(parallel_attention, sample, expect):
    """A rank may have several heads.

    The tests with one head passed. Is each head split off, rotated and scaled on its own, and then
    put back in its place?
    """
    run_attention(parallel_attention, sample, expect, *draw_attention_call(sample, 2, 2))


def test_parallel_attention_with_groups(parallel_attention, sample, expect):
    """Neighbouring query heads may share a KV head.

    Here the rank has 4 query heads and 2 KV heads. Do query heads 0 and 1 use the first KV head,
    for both keys and values?
    """
    run_attention(parallel_attention, sample, expect, *draw_attention_call(sample, 4, 2))


def test_parallel_attention_of_a_batch(parallel_attention, sample, expect):
    """The rows of a batch don't affect each other, and one KV head may serve three query heads.

    The tests with one row passed. Here there are 2 rows, 3 query heads and 1 KV head. Is a size
    assumed, or read from the wrong axis?
    """
    run_attention(parallel_attention, sample, expect, *draw_attention_call(sample, 3, 1, batch=2))


def test_parallel_attention_rope_base(parallel_attention, sample, expect):
    """`rope_base` sets the frequencies.

    The tests with the default base passed. Does `rope_base` reach the rotation of both the queries
    and the keys?
    """
    call = draw_attention_call(sample, 2, 1)
    run_attention(parallel_attention, sample, expect, *call, rope_base=sample.uniform(5, 20))


def test_parallel_attention_gradients(parallel_attention, sample, expect):
    """Gradients reach the input and the shards."""
    x, weights, d_head = draw_attention_call(sample, 1, 1)
    x, w_q, w_k, w_v, w_o = (t.requires_grad_() for t in (x, *weights))
    output = run_attention(parallel_attention, sample, expect, x, weights, d_head)
    expect.gradients(output, x=x, w_q=w_q, w_k=w_k, w_v=w_v, w_o=w_o)


def test_parallel_attention_dtype_and_device(parallel_attention, sample, expect):
    """The result keeps the input's dtype and device."""
    x, weights, d_head = draw_attention_call(sample, 2, 1)
    halves = [w.half() for w in weights]
    run_attention(parallel_attention, sample, expect, x.half(), halves, d_head, 3e-2)
    expect.runs_on_gpu(parallel_attention, x, *weights, d_head, torch.clone)


class Work(TorchFunctionMode):
    """Notes how many rows each norm, each feed-forward network and the head are given."""

    PRODUCTS = {"linear", "matmul", "__matmul__", "mm", "bmm", "mv", "einsum", "tensordot", "inner"}

    def __init__(self, model):
        self.vocab_size = len(model.tokens.weight)
        self.head, self.norms, self.feeds = [], {}, {}
        self.hooks, self.misused = [self.watch(model.norm, self.norms)], False
        for layer in model.layers:
            self.hooks += [
                self.watch(n, self.norms) for n in (layer.attention_norm, layer.feed_norm)
            ]
            self.hooks.append(self.watch(layer.feed_forward, self.feeds))
            self.hooks.append(layer.attention.register_forward_pre_hook(self.inspect))

    def inspect(self, attention, args):
        self.misused |= any(isinstance(a, list) or getattr(a, "ndim", 3) != 3 for a in args)

    def watch(self, module, notes):
        rows = notes[module] = []
        return module.register_forward_hook(lambda _, __, y: rows.append(y.shape[:-1].numel()))

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in self.PRODUCTS and self.vocab_size in result.shape:
            self.head.append(result.numel() // self.vocab_size)
        return result

    def __exit__(self, *error):
        for hook in self.hooks:
            hook.remove()
        return super().__exit__(*error)


def draw_model(CachedLanguageModel, sample, n_layers):
    vocab_size = sample.named(vocab_size=sample.integer(41, 48))
    return sample.fill(
        CachedLanguageModel(vocab_size, sample.named(d_model=16), 4, 2, 24, n_layers)
    )


def draw_chunks(sample, lengths):
    return [sample.ids(length, high=41) for length in lengths]


def filled_caches(model, sample, lengths):
    caches = [model.new_cache() for _ in lengths]
    with torch.no_grad():
        for ids, cache in zip(draw_chunks(sample, lengths), caches, strict=True):
            if len(ids):
                model(ids[None], cache)
    return caches


def take_step(packed_step, expect, model, chunks, caches, tolerance=None):
    wanted = [
        [c.length + len(ids) for c in cache] for ids, cache in zip(chunks, caches, strict=True)
    ]
    work, logits = Work(model), None
    try:
        with work:
            logits = packed_step(model, list(chunks), list(caches))
    finally:
        expect.that(
            logits is not None or not work.misused,
            "You give `block.attention` a list, or a tensor that doesn't have three axes. It "
            "takes (1, length, d_model), and one `KVCache`: that of this request and this depth.",
        )
    expect(logits=logits, tolerance=tolerance)
    expect.that(
        [[c.length for c in cache] for cache in caches] == wanted,
        "Afterwards a cache holds the wrong number of tokens. Each request has a `KVCache` for "
        "each block, and each of those should grow by that request's chunk, once, with no padding.",
    )
    if len(chunks) > 1:
        expect.that(
            all(len(rows) <= 1 for rows in work.feeds.values()),
            "A feed-forward network runs several times in one step, and reads its weights each "
            "time. Only attention needs the requests apart.",
        )
        expect.that(
            all(sum(rows) <= sum(map(len, chunks)) for rows in work.feeds.values()),
            "A feed-forward network is given more rows than there are new tokens. Are the chunks "
            "padded, or is a row there twice?",
        )
    return work


def one_step(packed_step, CachedLanguageModel, sample, expect, pasts, lengths, n_layers=2):
    model = draw_model(CachedLanguageModel, sample, n_layers)
    caches = filled_caches(model, sample, pasts)
    return take_step(packed_step, expect, model, draw_chunks(sample, lengths), caches)


def test_packed_step_of_one_token(packed_step, CachedLanguageModel, sample, expect):
    """One request with one token goes through one block and the head.

    If numbers: With one request, nothing is packed. Where do your steps part from those of lesson
    12's model?
    """
    one_step(packed_step, CachedLanguageModel, sample, expect, [0], [1], n_layers=1)


def test_packed_step_of_a_prompt(packed_step, CachedLanguageModel, sample, expect):
    """A prompt gives the logits that follow its last token.

    The test with one token passed. Does attention get the whole chunk as one sequence, and which
    row do you return?
    """
    one_step(packed_step, CachedLanguageModel, sample, expect, [0], [5], n_layers=1)


def test_packed_step_with_two_blocks(packed_step, CachedLanguageModel, sample, expect):
    """A request continues from its cache, through two blocks.

    The tests with one block and an empty cache passed. Does each block read the last one's output,
    and use the request's `KVCache` for its own depth?
    """
    one_step(packed_step, CachedLanguageModel, sample, expect, [4], [1])


def test_packed_step_of_several_tokens(packed_step, CachedLanguageModel, sample, expect):
    """Three requests decode together, each from its own cache.

    The tests with one request passed. Does each attend only within its own cache, and do its
    results go back into its own row?
    """
    one_step(packed_step, CachedLanguageModel, sample, expect, [4, 2, 3], [1, 1, 1])


def test_packed_step_of_several_prompts(packed_step, CachedLanguageModel, sample, expect):
    """Prompts of different lengths are packed together.

    Here the chunks have 2, 5 and 3 tokens. At which rows of the packed tensor does each begin and
    end?
    """
    one_step(packed_step, CachedLanguageModel, sample, expect, [0, 0, 0], [2, 5, 3])


def test_packed_step_of_a_mixture(packed_step, CachedLanguageModel, sample, expect):
    """Prefill and decoding share a step, and a chunk of several tokens may follow a cache.

    Here a chunk of 3 tokens follows a cache of 2. Is every token of every chunk read, whatever its
    cache holds?
    """
    one_step(packed_step, CachedLanguageModel, sample, expect, [3, 0, 2], [1, 4, 3])


def shares_the_work(expect, work, lengths):
    expect.that(
        all(len(rows) <= 1 and sum(rows) <= sum(lengths) for rows in work.norms.values()),
        "A norm runs more than once in a step, or on more rows than there are new tokens. Each "
        "sublayer has a norm of its own, and one call of it on the packed rows serves every "
        "request.",
    )
    expect.that(
        len(work.head) <= 1,
        "The head runs more than once in a step, and reads its weights each time. Is it inside a "
        "loop?",
    )
    expect.that(
        sum(work.head) <= len(lengths),
        "The head runs on more rows than there are requests. Does it compute logits that you then "
        "throw away?",
    )


def test_packed_step_shares_the_work(packed_step, CachedLanguageModel, sample, expect):
    """The norms and the head run once, and the head only on the rows that are needed."""
    work = one_step(packed_step, CachedLanguageModel, sample, expect, [0, 0], [3, 2], n_layers=1)
    shares_the_work(expect, work, [3, 2])


def test_packed_step_dtype_and_device(packed_step, CachedLanguageModel, sample, expect):
    """The logits have the model's dtype and device, and the two lists stay as they were."""
    model = draw_model(CachedLanguageModel, sample, 1).double()
    chunks, caches = draw_chunks(sample, [2, 3]), filled_caches(model, sample, [0, 0])
    before = [ids.tolist() for ids in chunks], list(caches)
    expect(logits=packed_step(model, chunks, caches))
    expect.that(
        ([ids.tolist() for ids in chunks], caches) == before,
        "Your code changes the list of chunks or the list of caches, which are the caller's.",
    )
    expect.runs_on_gpu(packed_step, model, chunks, filled_caches(model, sample, [0, 0]))


class Halt(BaseException):
    """Ends a call of `serve` that has gone wrong."""


class Server:
    """Plays the model and `step`. Each request has a script of tokens to say, all its own."""

    FAULTS = {
        "endless": "Your loop was still going long after the last request should have finished, "
        "so the test stopped it. Does the time move on when nobody is running, and "
        "does every request leave the queue, and later its slot?",
        "model": "Your code calls the model, or reads its parts. Here it is a stand-in with only "
        "`new_cache()`. Do you call `packed_step` in place of the `step` that you are "
        "given?",
        "empty": "You call `step` when nobody is running. Such a step passes without the model.",
        "lists": "A call of `step` is not given what it needs: the model, a list of chunks, and "
        "an equally long list of caches, each of them from `model.new_cache()`.",
        "ids": "A chunk is empty, or is not an integer tensor with one axis. It needs that axis "
        "even if it holds a single token.",
        "shared": "A cache that one request has used is passed with another's chunk. Each needs a "
        "new cache of its own, and the two lists must be in the same order.",
        "lost": "A request that has already run is given an empty cache, so its past is lost. It "
        "is admitted once, and keeps that cache until it finishes.",
        "prompt": "A chunk that comes with a new cache is not a request's whole prompt.",
        "again": "A running request's cache comes with a chunk of several tokens. It already "
        "holds all but the token that the request wrote last, so any earlier ones would "
        "be read twice.",
        "token": "A running request's cache comes with another token than the one that its last "
        "logits ranked highest. Row i of the logits belongs to the i-th chunk of that "
        "call.",
    }

    def __init__(self, sample, arrivals, limits, eos_id=None, eos_at=None):
        """`eos_at[i]` is how many tokens request i writes, if its last one is EOS."""
        server, self.fault = self, None
        self.patience = 20_000 + 50 * max(arrivals, default=0)

        class Watched(Request):
            def __getattribute__(self, name):
                server.tick()
                return super().__getattribute__(name)

        self.arrivals, self.limits, self.eos_id = arrivals, limits, eos_id
        self.prompts, self.scripts, self.requests, self.lengths = [], [], [], list(limits)
        self.vocab_size = 100 + 20 * len(limits)
        for i, limit in enumerate(limits):
            own = (100 + 20 * i + sample.rng.permutation(20)).tolist()
            self.prompts.append(own[: sample.integer(2, 6)])
            self.scripts.append(own[6:])
            if i in (eos_at or {}):
                self.scripts[i][eos_at[i] - 1] = eos_id or 0
                self.lengths[i] = limit if eos_id is None else min(limit, eos_at[i])
            self.requests.append(Watched(arrivals[i], torch.tensor(self.prompts[i]), limit))
        self.said, self.calls = [[] for _ in limits], []

    def require(self, holds, fault):
        if not holds:
            self.fault = self.fault or fault
            raise Halt

    def tick(self):
        self.patience -= 1
        self.require(self.patience > 0, "endless")

    def __getattr__(self, name):
        self.require(name not in ("tokens", "layers", "norm", "forward"), "model")
        raise AttributeError(f"the stand-in model has `new_cache`, and no `{name}`")

    def __call__(self, *args, **kwargs):
        self.require(False, "model")

    def new_cache(self):
        return [{"owner": None}]

    def step(self, model, chunks, caches):
        self.patience -= 50
        self.tick()
        self.require(all(isinstance(x, list | tuple) for x in (chunks, caches)), "lists")
        self.require(model is self and len(chunks) == len(caches), "lists")
        self.require(chunks, "empty")
        self.calls.append([self.read(*pair) for pair in zip(chunks, caches, strict=True)])
        ids = torch.cat([self.requests[0].prompt, *chunks])  # all must be on one device
        logits = -torch.arange(1.0, self.vocab_size + 1).repeat(len(chunks), 1)
        for row, i in enumerate(self.calls[-1]):
            logits[row, self.said[i][-1]] = -0.9 + row / 100
        return logits.to(ids.device)

    def read(self, chunk, cache):
        self.require(isinstance(cache, list) and cache and isinstance(cache[0], dict), "lists")
        is_ids = isinstance(chunk, torch.Tensor) and chunk.dtype in (torch.int64, torch.int32)
        self.require(is_ids and chunk.ndim == 1 and len(chunk), "ids")
        ids, i = chunk.tolist(), cache[0]["owner"]
        source = next((j for j, prompt in enumerate(self.prompts) if ids[0] == prompt[0]), None)
        if i is None:
            is_prompt = ids in self.prompts
            self.require(is_prompt or not any(ids[-1] in said for said in self.said), "lost")
            self.require(is_prompt, "prompt")
            self.require(not self.said[source], "lost")
            i = cache[0]["owner"] = source
        else:
            self.require(source in (None, i), "shared")
            self.require(len(ids) == 1, "again")
            self.require(ids[0] == self.said[i][-1], "token")
        script = self.scripts[i]
        self.said[i].append(script[min(len(self.said[i]), len(script) - 1)])
        return i


def run_server(serve, expect, server, n_slots, requests=None):
    """Records the schedule and the tokens, and holds them to each rule of the policy."""
    result = None
    requests = list(server.requests) if requests is None else requests
    eos = {} if server.eos_id is None else {"eos_id": server.eos_id}
    with suppress(Halt):
        result = serve(server, requests, n_slots, server.step, **eos)
    for fault, diagnosis in Server.FAULTS.items():
        expect.that(server.fault != fault, diagnosis)
    if server.fault or not well_formed(expect, result, len(server.limits)):
        return
    outputs, schedule = result[0], [sorted(map(int, running)) for running in result[1]]
    runs = [[t for t, ran in enumerate(schedule) if i in ran] for i in range(len(server.limits))]
    expect(first_steps=[steps[0] if steps else -1 for steps in runs], steps=len(schedule))
    expect(output_lengths=list(map(len, outputs)), token_sums=[int(x.sum()) for x in outputs])
    check_the_calls(expect, server, schedule, n_slots)
    check_the_policy(expect, server, schedule, runs, n_slots)
    check_the_outputs(expect, server, outputs)


def well_formed(expect, result, count):
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    fits = (
        is_pair
        and all(isinstance(part, list | tuple) for part in result)
        and all(isinstance(x, torch.Tensor) and x.ndim == 1 for x in result[0])
        and all(x.dtype == torch.int64 for x in result[0])
        and all(isinstance(ran, list | tuple | set) for ran in result[1])
        and all(hasattr(i, "__index__") for ran in result[1] for i in ran)
    )
    expect.that(
        fits,
        "Your result does not have the form that is asked for: a list with an int64 tensor of one "
        "axis for each request, and then a list with a list of indices for each step.",
    )
    complete = not fits or len(result[0]) == count
    expect.that(
        complete,
        "There is not exactly one output for each request. Does your loop go on until every "
        "request has arrived, run and finished?",
    )
    return fits and complete


def check_the_calls(expect, server, schedule, n_slots):
    busy, calls = [ran for ran in schedule if ran], [sorted(call) for call in server.calls]
    same_work = Counter(sum(busy, [])) == Counter(sum(calls, []))
    expect.that(
        not same_work or len(calls) <= len(busy),
        "You call `step` more than once in a step. All the running requests, newcomers too, should "
        "share one call.",
    )
    expect.that(
        busy == calls,
        "Your schedule is not a record of whom you passed to `step`. Does it hold their indices "
        "in `requests`, noted before anyone retires, in a list that you don't change afterwards?",
    )
    expect.that(
        all(len(call) <= n_slots for call in calls),
        "More requests run at once than there are slots.",
    )
    expect.that(
        all(server.said),
        "A request never runs. Does your loop go on while anyone is running, waiting or yet to "
        "arrive? Can a request leave the queue without being admitted?",
    )
    for said, limit, length in zip(server.said, server.limits, server.lengths, strict=True):
        expect.that(
            len(said) <= limit,
            "A request runs for more steps than its own `max_new_tokens`. Does the token from its "
            "prefill count, and can several requests leave in the same step?",
        )
        expect.that(
            not length < len(said) <= limit,
            "A request goes on running after it has written `eos_id`. Any id may be EOS, even 0, "
            "and even as the first new token.",
        )
        expect.that(
            not 0 < len(said) < length,
            "A request stops before it has written `eos_id` or reached its limit. Do only its own "
            "new tokens count, and does your loop go on while anyone is running?",
        )


def check_the_policy(expect, server, schedule, runs, n_slots):
    timed = [(a, steps) for a, steps in zip(server.arrivals, runs, strict=True) if steps]
    expect.that(
        all(steps[0] >= arrival for arrival, steps in timed),
        "In your schedule, a request runs before its `arrival`. It has to wait for that step, and "
        "a step in which nobody runs still gets its own empty list.",
    )
    expect.that(
        all(steps[-1] - steps[0] + 1 == len(steps) for _, steps in timed),
        "A request misses a step between its first and its last. Once admitted, it runs in every "
        "step until it finishes, also when others are being admitted.",
    )
    expect.that(
        all(a[0] <= b[0] for (_, a), (_, b) in pairwise(timed)),
        "A request is admitted ahead of one that comes before it in the list.",
    )
    expect.that(
        all(
            len(ran) >= n_slots for arrival, steps in timed for ran in schedule[arrival : steps[0]]
        ),
        "In your schedule, a slot stays empty while a request is waiting. Are all the free slots "
        "filled at the start of every step? A request may run in the very step of its `arrival`.",
    )
    expect.that(
        not schedule or schedule[-1],
        "Your schedule goes on after the step in which the last request finishes.",
    )


def check_the_outputs(expect, server, outputs):
    got = [output.tolist() for output in outputs]
    wanted = [prompt + said for prompt, said in zip(server.prompts, server.said, strict=True)]
    expect.that(
        got == wanted or sorted(got) != sorted(wanted),
        "The outputs are not in the order of `requests`. Are they collected as the requests "
        "finish?",
    )
    expect.that(
        got == wanted,
        "An output is not its request's prompt followed by every token "
        "that was most likely for it, the last one and any EOS included.",
    )


def test_serve_one_token(serve, sample, expect):
    """A lone request with a limit of 1 runs for one step, and gets its most likely token."""
    run_server(serve, expect, Server(sample, [0], [1]), 2)


def test_serve_one_request(serve, sample, expect):
    """After its prefill, a request brings one token a step, until it reaches its limit.

    The test with a single step passed. What do you keep for the next step?
    """
    run_server(serve, expect, Server(sample, [0], [sample.integer(7, 10)]), 2)


def test_serve_several_together(serve, sample, expect):
    """Requests that arrive together share their steps, and finish together.

    The tests with one request passed. How are the rows of the logits matched to requests, and can
    several join or leave in the same step?
    """
    run_server(serve, expect, Server(sample, [0, 0, 0], [sample.integer(3, 6)] * 3), 3)


def test_serve_unequal_replies(serve, sample, expect):
    """Each request leaves when it has finished, and the others go on.

    Once a request has left, the rows of the logits are no longer numbered like the requests. Does
    your code mix up the two numbers?
    """
    run_server(serve, expect, Server(sample, [0, 0, 0], [4, 2, sample.integer(5, 8)]), 4)


def test_serve_a_queue(serve, sample, expect):
    """A waiting request takes a slot as soon as one is free.

    The tests with a slot for everyone passed. What happens when a request has to wait, and when its
    turn comes?
    """
    limits = [2, sample.integer(7, 10), 4, 1, 3, 2]
    run_server(serve, expect, Server(sample, [0] * 6, limits), 2)


def test_serve_late_arrivals(serve, sample, expect):
    """A request joins the running ones at the step of its arrival.

    The tests in which everyone arrives at step 0 passed. How do you keep the time?
    """
    limits = [sample.integer(7, 10), 3, 2, 4]
    run_server(serve, expect, Server(sample, [0, 2, 2, 3], limits), 3)


def test_serve_quiet_spells(serve, sample, expect):
    """Time passes when nobody is running.

    Here the server is idle at first, and again later. What does your loop do in a step in which
    nobody runs?
    """
    late = sample.integer(7, 10)
    run_server(serve, expect, Server(sample, [2, late, late + 1], [2, 3, 1]), 2)


def test_serve_for_a_long_time(serve, sample, expect):
    """A request may arrive after thousands of steps.

    Is there a limit on the number of steps?
    """
    run_server(serve, expect, Server(sample, [0, sample.integer(4100, 4200)], [2, 3]), 2)


def test_serve_until_eos(serve, sample, expect):
    """EOS ends a request, and frees its slot.

    Here requests end by EOS: at once, before their limit, and exactly at it. Does each leave just
    once?
    """
    server = Server(sample, [0] * 4, [6, 7, 2, 3], sample.integer(3, 99), {0: 3, 2: 2, 3: 1})
    run_server(serve, expect, server, 2)


def with_eos_in_the_prompt(server, i):
    server.prompts[i][-1] = server.requests[i].prompt[-1] = server.eos_id
    return server


def test_serve_with_eos_zero(serve, sample, expect):
    """EOS may be 0, and may be in a prompt. With no `eos_id`, 0 is a token like any other.

    In Python 0 is false, but it is not None. How do you tell whether there is an `eos_id`, and
    where do you look for it?
    """
    server = Server(sample, [0, 0], [5, 4], 0, {0: 3})
    run_server(serve, expect, with_eos_in_the_prompt(server, 1), 2)
    run_server(serve, expect, Server(sample, [0], [4], None, {0: 2}), 2)


def test_serve_leaves_the_requests_alone(serve, sample, expect):
    """The list of requests stays as it was, and may be empty.

    With no requests, both results are empty lists. Does your code assume that there is at least
    one?
    """
    server = Server(sample, [0, 0, 1], [2, 3, 2])
    requests = list(server.requests)
    run_server(serve, expect, server, 2, requests)
    expect.that(
        requests == server.requests and [r.prompt.tolist() for r in requests] == server.prompts,
        "Your code changes `requests`, which is the caller's list, or a prompt in it. Is that "
        "list also your queue?",
    )
    run_server(serve, expect, Server(sample, [], []), 2)


def test_serve_on_a_gpu(serve, sample, expect):
    """The chunks and the outputs are on the prompts' device."""
    run_server(serve, expect, Server(sample, [0, 1], [3, 2]), 2)
    server = Server(sample, [0, 1], [3, 2])

    def call(prompts):
        with suppress(Halt):
            return serve(server, list(server.requests), 2, server.step)[0]

    expect.runs_on_gpu(call, [request.prompt for request in server.requests])
