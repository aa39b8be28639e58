"""Lesson 14's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import torch
from test_visible import (
    VALUES,  # noqa: F401 (the grader reads it)
    VIEW,
    Server,
    attention_to_cut,
    cut_attention,
    cut_ffn,
    draw_attention,
    draw_attention_call,
    draw_chunks,
    draw_ffn,
    draw_ffn_call,
    draw_model,
    filled_caches,
    one_step,
    own_their_memory,
    run_attention,
    run_ffn,
    run_server,
    shares_the_work,
    take_step,
    with_eos_in_the_prompt,
)


def test_ffn_shards_of_every_rank(shard_ffn, sample, expect):
    """Every rank of a larger world gets its own run.

    Does a run's length follow `world_size`, and its start `rank`?
    """
    world_size = sample.integer(5, 9)
    weights = draw_ffn(sample, sample.integer(3, 8), 3 * world_size)
    for rank in range(world_size):
        cut_ffn(shard_ffn, expect, weights, rank, world_size)


def test_ffn_shards_of_awkward_shapes(shard_ffn, sample, expect):
    """Square weights work, and so do one rank and one unit a rank.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    n = sample.integer(3, 7)
    for d_model, d_ff, rank, world_size in ((2 * n, 2 * n, 1, 2), (2, n, 0, 1), (2, n, n - 1, n)):
        cut_ffn(shard_ffn, expect, draw_ffn(sample, d_model, d_ff), rank, world_size)


def test_ffn_shards_of_parameters(shard_ffn, sample, expect):
    """The weights may be a layer's own parameters, in bfloat16."""
    weights = [torch.nn.Parameter(w.bfloat16()) for w in draw_ffn(sample, 5, 12)]
    cut_ffn(shard_ffn, expect, weights, sample.integer(0, 3), 3)


def test_ffn_rank_with_awkward_shapes(parallel_ffn, sample, expect):
    """One hidden unit, one token, equal sizes and many axes work.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    a, b = sample.integer(2, 4), sample.integer(4, 7)
    for *lead, d_model, units in ((a, b, 1), (1, 1, a, b), (a, a, a, a), (2, a, 1, 3, b, a)):
        x = sample(*lead, d_model)
        run_ffn(parallel_ffn, sample, expect, x, draw_ffn(sample, d_model, units))


def test_ffn_rank_at_every_scale(parallel_ffn, sample, expect):
    """Tiny and large inputs stay accurate.

    Is anything clipped or normalised, or can an exponential overflow?
    """
    x, weights = sample(6, 8), draw_ffn(sample, 8, sample.integer(20, 30))
    for scale in (1e-3, 1.0, 200.0):
        run_ffn(parallel_ffn, sample, expect, scale * x, weights, 1e-3)


def test_ffn_rank_in_other_dtypes(parallel_ffn, sample, expect):
    """It works in bfloat16 and float64."""
    x, weights = draw_ffn_call(sample, "batch length")
    for dtype, tolerance in ((torch.bfloat16, 0.2), (torch.float64, None)):
        run_ffn(
            parallel_ffn, sample, expect, x.to(dtype), [w.to(dtype) for w in weights], tolerance
        )


def test_attention_shards_of_every_rank(shard_attention, sample, expect):
    """Every rank gets its heads, whenever the world size divides the number of KV heads.

    Do the runs of query heads and of KV heads each have a length of their own?
    """
    weights, d_head = attention_to_cut(sample, 12, 6)
    for world_size in (1, 3, 6):
        for rank in range(world_size):
            cut_attention(shard_attention, expect, weights, d_head, rank, world_size)


def test_attention_shards_with_copied_heads(shard_attention, sample, expect):
    """KV heads are copied to the ranks that need them, down to a single one for all.

    A rank may have several query heads. Which KV head do they use?
    """
    for heads, kv_heads, world_size in ((12, 3, 6), (8, 2, 4), (6, 1, 3)):
        weights, d_head = attention_to_cut(sample, heads, kv_heads)
        for rank in range(world_size):
            cut_attention(shard_attention, expect, weights, d_head, rank, world_size)


def test_attention_shards_of_wide_heads(shard_attention, sample, expect):
    """Wide heads work, and the weights may be a layer's own parameters, in bfloat16.

    Does the number of channels in a run of heads follow `d_head`?
    """
    d_head = sample.integer(9, 14)
    weights = draw_attention(sample, 4 * d_head, 4, 2, d_head)
    parameters = [torch.nn.Parameter(w.bfloat16()) for w in weights]
    cut_attention(shard_attention, expect, parameters, d_head, 1, 2)


def test_a_copied_head_frees_memory(shard_attention, sample, expect):
    """A copied KV head holds only its own numbers."""
    shards = cut_attention(shard_attention, expect, *attention_to_cut(sample, 4, 2), 3, 4)
    expect.that(own_their_memory(shards), VIEW)


def test_attention_rank_in_any_world(parallel_attention, sample, expect):
    """The rank may hold all of the heads, or a small share of them.

    Are the heads counted from the shards alone?
    """
    for d_model, heads, kv_heads, d_head in ((24, 6, 2, 4), (24, 6, 3, 2), (40, 2, 1, 4)):
        weights = draw_attention(sample, d_model, heads, kv_heads, d_head)
        run_attention(parallel_attention, sample, expect, sample(2, 5, d_model), weights, d_head)


def test_attention_rank_with_awkward_shapes(parallel_attention, sample, expect):
    """Equal sizes work, and so does a batch of single tokens.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    weights = draw_attention(sample, 32, 4, 4, 4)
    for length in (4, 1):
        run_attention(parallel_attention, sample, expect, sample(4, length, 32), weights, 4)


def test_attention_rank_on_long_and_large_inputs(parallel_attention, sample, expect):
    """Long sequences and large scores work.

    Does every earlier token take part, and can your softmax overflow?
    """
    x, weights, d_head = draw_attention_call(sample, 2, 1, length=sample.integer(130, 150))
    run_attention(parallel_attention, sample, expect, x, weights, d_head, 1e-3, rope_base=1e5)
    run_attention(parallel_attention, sample, expect, 10 * x[:, :9], weights, d_head, 5e-3)


def test_attention_rank_in_bfloat16(parallel_attention, sample, expect):
    """It works in bfloat16."""
    x, weights, d_head = draw_attention_call(sample, 2, 2, length=12)
    weights = [w.bfloat16() for w in weights]
    run_attention(parallel_attention, sample, expect, x.bfloat16(), weights, d_head, 0.1)


def test_steps_in_a_row(packed_step, CachedLanguageModel, sample, expect):
    """The caches of one step serve the next, as requests come, go and change places.

    Is anything kept between calls, apart from what is in the caches that you are given?
    """
    model = draw_model(CachedLanguageModel, sample, 2)
    a, b, c = filled_caches(model, sample, [0, 0, 0])
    for caches, lengths in (([a, b], [3, 2]), ([b, c, a], [1, 4, 1]), ([c, a], [1, 1])):
        take_step(packed_step, expect, model, draw_chunks(sample, lengths), caches)


def test_a_step_with_equal_sizes(packed_step, CachedLanguageModel, sample, expect):
    """There may be as many requests as blocks and as tokens in a chunk, and chunks may be alike.

    Is a request known by its place in the lists alone, and is its cache indexed by depth?
    """
    model = draw_model(CachedLanguageModel, sample, 3)
    ids = torch.tensor([sample.integer(1, 41), 0, 0])
    caches = filled_caches(model, sample, [0, 2, 0])
    take_step(packed_step, expect, model, [ids, ids, ids.flip(0)], caches)


def test_a_crowded_step(packed_step, CachedLanguageModel, sample, expect):
    """Many requests of any lengths share the norms and the head."""
    lengths = sample.rng.permutation([1, 1, 2, 3, 4, 6, 9]).tolist()
    work = one_step(packed_step, CachedLanguageModel, sample, expect, [0] * 7, lengths, n_layers=1)
    shares_the_work(expect, work, lengths)


def test_a_step_in_half_precision(packed_step, CachedLanguageModel, sample, expect):
    """It works in float16, and after a cache of thousands of tokens."""
    model = draw_model(CachedLanguageModel, sample, 1).half()
    caches = filled_caches(model, sample, [0, 0])
    caches[1][0].append(*sample(2, 1, 2, 100, 4).half().repeat(1, 1, 1, 42, 1))
    take_step(packed_step, expect, model, draw_chunks(sample, [3, 1]), caches, 3e-2)


def random_traffic(sample, count, last_arrival):
    arrivals = sorted(sample.integer(0, last_arrival + 1) for _ in range(count))
    return arrivals, [sample.integer(1, 7) for _ in range(count)]


def test_serving_a_crowd(serve, sample, expect):
    """A long queue is served in order, on several slots.

    Are the four rules followed in order, at every step?
    """
    run_server(serve, expect, Server(sample, *random_traffic(sample, 14, 8)), sample.integer(3, 6))


def test_serving_on_one_slot(serve, sample, expect):
    """With one slot, requests run one after another, with no step lost between them.

    Is a slot free from the step after its request's last?
    """
    run_server(serve, expect, Server(sample, *random_traffic(sample, 5, 3)), 1)


def test_serving_single_tokens(serve, sample, expect):
    """Several requests may be admitted, and finish, in the same step.

    Can several neighbouring requests all finish in their first step?
    """
    run_server(serve, expect, Server(sample, [0] * 7 + [1], [1, 1, 1, 2, 1, 1, 2, 1]), 3)


def test_serving_sparse_traffic(serve, sample, expect):
    """Long quiet spells pass, and then a burst arrives.

    Does every step get its entry in the schedule, however long nobody runs?
    """
    late = sample.integer(110, 140)
    run_server(serve, expect, Server(sample, [1, 4, late, late, late], [3, 1, 2, 4, 2]), 2)


def test_serving_with_eos_anywhere(serve, sample, expect):
    """EOS may come first, last, too late or not at all, and may be in a prompt.

    Can anything but a request's own latest token, or its limit, end it?
    """
    arrivals, eos_at = [0, 0, 0, 1, 1, 2, 5], {0: 1, 1: 1, 2: 4, 3: 5, 5: 2}
    server = Server(sample, arrivals, [5, 1, 4, 3, 4, 6, 2], sample.integer(1, 99), eos_at)
    run_server(serve, expect, with_eos_in_the_prompt(server, 4), 3)


def test_serving_twice(serve, sample, expect):
    """A second call starts afresh, and with no `eos_id` no token is special.

    Is anything kept between calls, or is some id taken for EOS when none is given?
    """
    for n_slots in (2, 9):
        server = Server(sample, [0, 0, 1], [5, sample.integer(2, 5), 2])
        server.scripts[0][:3] = [2, 1, 0]
        run_server(serve, expect, server, n_slots)
