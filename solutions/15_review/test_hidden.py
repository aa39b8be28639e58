"""Lesson 15's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import torch
from test_visible import (
    BORROWED,
    EARLIER_ATTENTION,
    EITHER_GELU,
    VALUES,  # noqa: F401 (the grader reads it)
    at_real,
    counted,
    draw_attention,
    draw_block,
    draw_config,
    draw_real,
    draw_step,
    expect_dropout,
    global_names,
)


def test_attention_of_awkward_shapes(WhiteboardAttention, sample, expect):
    """One sentence, one channel for each head, and equal sizes all work.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    n = sample.integer(3, 7)
    for batch, d_head in ((1, n), (n, 1), (n, n)):
        layer = sample.fill(WhiteboardAttention(n * d_head, n, True))
        expect.that(not global_names(layer) & EARLIER_ATTENTION, BORROWED)
        x = sample(batch, n, n * d_head)
        real = draw_real(x)
        expect(at_real_tokens=at_real(layer(x, real), real))


def test_attention_is_reusable(WhiteboardAttention, sample, expect):
    """One module takes any length, with and without padding, in training and in evaluation.

    Is a mask kept from one call to the next, or made for a fixed length?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect, heads=1)
    real = draw_real(x)
    expect(at_real_tokens=at_real(layer(x, real), real))
    expect(output=layer(x))
    expect(last_tokens=layer.eval()(sample(1, 1030, x.shape[-1]))[:, -3:])
    expect(output=layer(x[:, :2]))


def test_attention_of_an_empty_sentence(WhiteboardAttention, sample, expect):
    """A sentence that is all padding gives zeros and finite gradients, causal or not.

    What does your softmax make of a row in which everything is hidden?
    """
    for causal in (False, True):
        layer, x = draw_attention(WhiteboardAttention, sample, expect, heads=2, causal=causal)
        real = torch.ones(x.shape[:2], dtype=torch.bool)
        real[1] = False
        output = layer(x.requires_grad_(), real)
        expect(output=output)
        expect.gradients(output, layer, x=x)


def test_attention_of_zero_vectors(WhiteboardAttention, sample, expect):
    """A real token whose vector is zero is a token like any other.

    Only `real` and `causal` say what is hidden. Is a score of 0, or a vector of zeros, taken for
    hidden too?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    x[:, 2] = 0
    expect(output=layer(x))


def test_attention_in_bfloat16(WhiteboardAttention, sample, expect):
    """It works in bfloat16."""
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    x = sample(2, sample.named(length=30), x.shape[-1])
    expect(output=layer.bfloat16()(x.bfloat16()), tolerance=0.08)


def test_attention_with_nothing_to_see_in_float16(WhiteboardAttention, sample, expect):
    """In float16 too, a token that can see nothing gets zeros.

    Float16 ends at 65,504, and a very small constant rounds to zero in it. Do your constants fit?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    real = draw_real(x, starts_real=False)
    output = layer.half()((x / 2).half(), real)
    expect(blind_tokens=output[0, :2], at_real_tokens=at_real(output, real))


def test_block_is_reusable(WhiteboardBlock, sample, expect):
    """One block takes any batch and length, and large inputs.

    Is an axis dropped when its size is 1, or is anything kept from one call to the next?
    """
    block, x = draw_block(WhiteboardBlock, sample, heads=1, causal=False)
    for tokens in (x[:1], x[:, :1], 100 * x + 30):
        expect(output=block(tokens), tolerance=EITHER_GELU)


def test_block_of_leading_padding(WhiteboardBlock, sample, expect):
    """A sentence may start with padding, causal or not.

    Does the attention get both `causal` and `real`, just as they are?
    """
    for causal in (False, True):
        block, x = draw_block(WhiteboardBlock, sample, causal=causal)
        real = draw_real(x, starts_real=False)
        output = block(x, real)
        expect(at_real_tokens=at_real(output, real), tolerance=EITHER_GELU)
        expect.that(output.isfinite().all(), "The outputs at padded positions are not finite.")


def test_block_with_another_rate(WhiteboardBlock, sample, expect):
    """Both sublayers follow the given dropout rate."""
    for sublayer in ("attention", "feed-forward network"):
        expect_dropout(WhiteboardBlock, sample, expect, sample.uniform(0.6, 0.7), sublayer)


def test_block_in_half_precision(WhiteboardBlock, sample, expect):
    """It works in float16."""
    block, x = draw_block(WhiteboardBlock, sample)
    expect(output=block.half()(x.half()), tolerance=3e-2)


def test_cache_of_every_split(attend_with_cache, sample, expect):
    """Any number of the tokens may be new.

    Are the queries always taken to be the last tokens, whether they are one, two or all but one?
    """
    q, k, v = draw_step(sample, "all", grouped=False)
    for start in (1, -2, -1):
        expect(output=attend_with_cache(q[:, :, start:], k, v))


def test_cache_with_one_kv_head(attend_with_cache, sample, expect):
    """All the query heads may share one KV head.

    Is an axis dropped when its size is 1, or is the size of a group assumed?
    """
    q, k, v = draw_step(sample)
    expect(output=attend_with_cache(q[:1], k[:1, :1], v[:1, :1]))


def test_cache_of_a_first_token(attend_with_cache, sample, expect):
    """A sequence of one token works, with grouped heads.

    The token sees itself alone. Does each query head return the value of its own KV head?
    """
    q, k, v = draw_step(sample, 1)
    expect(output=attend_with_cache(q, k[:, :, :1], v[:, :, :1]))


def test_cache_of_a_long_past(attend_with_cache, sample, expect):
    """A long cache works, in bfloat16 too.

    Past 256, bfloat16 can't hold every whole number. Are positions kept in it, or is there a
    longest length?
    """
    length = sample.integer(4200, 4300)
    q, k, v = sample(1, 2, 3, 8), sample(1, 1, length, 8), sample(1, 1, length, 8)
    expect(output=attend_with_cache(q, k, v, 100_000.0), tolerance=2e-3)
    expect(output=attend_with_cache(q.bfloat16(), k.bfloat16(), v.bfloat16()), tolerance=0.1)


def test_count_with_any_groups(llama_parameters, sample, expect):
    """Any number of KV heads works, down to one, with either kind of head.

    Does the width of a head come from `n_heads`, and does any division round too early?
    """
    sizes = draw_config(sample)
    for n_kv_heads, tied in ((1, True), (sizes["n_heads"] // 2, False)):
        expect(count=counted(llama_parameters, expect, sizes, n_kv_heads=n_kv_heads, tied=tied))


def test_count_of_missing_parts(llama_parameters, sample, expect):
    """`vocab_size`, `d_ff` and `n_layers` may each be 0.

    Do only the parts of that size vanish?
    """
    sizes = draw_config(sample)
    for name in ("vocab_size", "d_ff", "n_layers"):
        expect(count=counted(llama_parameters, expect, sizes, **{name: 0}))


def test_count_of_a_huge_model(llama_parameters, sample, expect):
    """Hundreds of billions of parameters are counted exactly.

    Python's integers neither round nor overflow. Does your count pass through another type?
    """
    heads = 24 * sample.integer(5, 9)
    sizes = draw_config(sample, d_model=126 * heads, n_heads=heads, n_kv_heads=8, n_layers=127)
    expect(count=counted(llama_parameters, expect, sizes, d_ff=sample.integer(50_000, 60_000)))
