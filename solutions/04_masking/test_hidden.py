"""Lesson 4's hidden tests: unseen inputs, and the edge cases that the exercises state."""

from itertools import product

import pytest
import torch
from test_visible import (
    OUTPUT,
    WEIGHTS,
    draw_extreme_float16,
    draw_ids,
    draw_layer,
    draw_mask,
    draw_padding,
    draw_qkv,
    explain_empty_rows,
)

VALUES = {
    "padding_mask": {"mask": "Your mask"},
    "causal_mask": {"mask": "Your mask"},
    "decoder_mask": {"mask": "Your mask"},
    "masked_attention": {
        "output": OUTPUT,
        "weights": WEIGHTS,
        "zeros": "The set of weights that are exactly 0",
        "log_weights": "The logarithm of the visible keys' weights",
    },
    "MaskedMultiHeadAttention": {"output": OUTPUT, "weights": WEIGHTS},
}
HALF = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def awkward_batches(sample):
    """Square, one token long, all padding, and long. The padding is 0."""
    (n,) = sample.sizes("n", low=3)
    for shape in ((n, n), (n, 1), (1, 1), (2, sample.integer(130, 160))):
        yield sample.ids(*shape, high=3)
    ids = sample.ids(n, n + 1, high=3)
    ids[0] = 0
    yield from (ids, 0 * ids, ids + 1)


def unusual_ids(sample):
    """Batches and their pad ids: negative, large, and next to a real id."""
    for pad_id in (-100, -1, 1, 50_000 + sample.integer(0, 999)):
        ids = draw_ids(sample, pad_id, "inside")
        ids[0, -1] = pad_id + 1
        yield ids, pad_id


def broadcastable(shape):
    """Every shape that broadcasts to `shape`, with at least one axis."""
    for first in range(len(shape)):
        yield from product(*((size, 1) for size in shape[first:]))


def masks_with_empty_rows(sample, batch, heads, queries, keys):
    """Empty for one sentence, for one head, for one query, for leading queries, and for all."""
    for shape in ((batch, 1, 1, keys), (heads, 1, keys), (queries, keys), (queries, 1)):
        mask = draw_mask(sample, *shape)
        mask[-1] = False
        yield mask
    yield draw_padding(sample, batch, keys).expand(-1, -1, queries, -1).tril(-1)
    yield torch.zeros(keys, dtype=torch.bool)


def test_padding_of_awkward_batches(padding_mask, sample, expect):
    """Square, short and long batches work, with no pads or nothing but pads.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    for ids in awkward_batches(sample):
        expect(mask=padding_mask(ids, 0))
    expect(mask=padding_mask(sample.ids(1, 4100, high=3), 0))


def test_padding_with_unusual_ids(padding_mask, sample, expect):
    """`pad_id` may be negative or large.

    Is a token padding in your mask exactly when its id equals `pad_id`?
    """
    for ids, pad_id in unusual_ids(sample):
        expect(mask=padding_mask(ids, pad_id))


def test_causal_of_long_sequences(causal_mask, sample, expect):
    """Long sequences work, and short ones after them.

    Is there a limit on the length, or is something kept from an earlier call?
    """
    for length in (sample.integer(260, 300), sample.integer(3, 40), 2):
        expect(mask=causal_mask(length))


def test_causal_with_any_spelling_of_the_device(causal_mask, sample, expect):
    """The device may be None or a `torch.device`."""
    for device in (None, torch.device("cpu")):
        expect(mask=causal_mask(sample.integer(2, 40), device))


def test_decoder_of_awkward_batches(decoder_mask, sample, expect):
    """Square, short and long batches work, with no pads or nothing but pads.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    for ids in awkward_batches(sample):
        expect(mask=decoder_mask(ids, 0))


def test_decoder_with_unusual_ids(decoder_mask, sample, expect):
    """`pad_id` may be negative or large.

    Is a token padding in your mask exactly when its id equals `pad_id`?
    """
    for ids, pad_id in unusual_ids(sample):
        expect(mask=decoder_mask(ids, pad_id))


def test_attention_with_every_mask_shape(masked_attention, sample, expect):
    """Every shape that broadcasts to the scores works as a mask.

    Shapes line up from the right, and any axis may have size 1, even the keys'. Does your code
    assume more of the mask than that?
    """
    for leading in ("batch heads", "batch"):
        qkv, shape = draw_qkv(sample, leading)
        for mask_shape in broadcastable(shape):
            output, weights = masked_attention(*qkv, draw_mask(sample, *mask_shape))
            expect(weights=weights, output=output)


def test_attention_of_awkward_shapes(masked_attention, sample, expect):
    """One query, one key or one feature works, and so do equal sizes and five axes.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    a, b, c = sample.sizes("a b c")
    for *lead, queries, keys, d in (
        (a, 1, b, c),
        (a, b, 1, c),
        (1, a, b, 1),
        (a, a, a, a, a),
        (2, a, b, c, c, 2),
    ):
        qkv = sample(*lead, queries, d), sample(*lead, keys, d), sample(*lead, keys, d)
        for mask in (draw_mask(sample, queries, keys), draw_mask(sample, lead[-1], 1, keys), None):
            output, weights = masked_attention(*qkv, mask)
            expect(weights=weights, output=output)


def test_attention_of_tiny_weights(masked_attention, sample, expect):
    """In a long sequence, small weights are accurate and blocked ones are exactly 0.

    Is something added to the weights, or is a visible key cut off when its weight is small?
    """
    keys, d_k = sample.integer(130, 160), sample.integer(65, 100)
    mask = draw_mask(sample, 3, keys)
    output, weights = masked_attention(5 * sample(3, d_k), sample(keys, d_k), sample(keys, 4), mask)
    expect(output=output, zeros=weights == 0)
    expect(log_weights=weights[mask].log())
    keys = sample.integer(4100, 4200)
    mask = torch.arange(keys) >= keys - 9
    expect(output=masked_attention(sample(2, 1), sample(keys, 1), sample(keys, 1), mask)[0])


def test_attention_of_large_scores_without_a_mask(masked_attention, sample, expect):
    """Scores in the hundreds work, of either sign, with a mask or without.

    Does the softmax give each query a shift of its own, with a mask and without?
    """
    (q, k, v), shape = draw_qkv(sample)
    k[:, 0], q[0, 0], q[1, 0] = 25, 25, -25
    for mask in (None, draw_mask(sample, *shape)):
        output, weights = masked_attention(q, k, v, mask)
        expect(weights=weights, output=output, tolerance=2e-3)


def test_attention_with_every_kind_of_empty_row(masked_attention, sample, expect):
    """A whole sentence, a whole head or everything may be blocked.

    Does your way of finding the empty rows work for any mask that broadcasts?
    """
    qkv, shape = draw_qkv(sample, "batch heads")
    q, k, v = (x.requires_grad_() for x in qkv)
    total = 0
    for mask in masks_with_empty_rows(sample, *shape):
        output, weights = masked_attention(q, k, v, mask)
        expect(weights=weights, output=output)
        explain_empty_rows(expect, weights, mask)
        total = total + output
    expect.gradients(total, q=q, k=k, v=v)


def test_attention_gradients_by_other_paths(masked_attention, sample, expect):
    """Gradients flow through the weights and without a mask, and float64 stays float64."""
    qkv, shape = draw_qkv(sample, "batch")
    q, k, v = (x.double().requires_grad_() for x in qkv)
    output, weights = masked_attention(q, k, v, draw_mask(sample, *shape))
    expect(weights=weights, output=output)
    expect.gradients(weights, q=q, k=k)
    output, weights = masked_attention(q, k, v)
    expect(weights=weights, output=output)
    expect.gradients(output, q=q, k=k, v=v)
    expect.runs_on_gpu(masked_attention, *(x.detach() for x in (q, k, v)))


@HALF
def test_attention_in_half_precision(masked_attention, sample, expect, dtype):
    """It works in {dtype}, with or without an empty row.

    In float16, −10⁹ is too large and 10⁻⁹ rounds to 0. Does every constant fit the dtype?
    """
    (q, k, v), shape = draw_qkv(sample, "batch")
    mask = draw_mask(sample, *shape)
    mask[0, 1] = False
    # The wide tolerance below could let a wrong scale pass.
    expect(output=masked_attention(q, k, v, mask)[0])
    for given in (mask, None):
        output, weights = masked_attention((q / 2).to(dtype), k.to(dtype), v.to(dtype), given)
        expect(weights=weights, output=output, tolerance=5e-2)


def test_attention_of_extreme_scores_in_float16(masked_attention, sample, expect):
    """In float16, a visible score may be −20,000 and a blocked one +20,000.

    Is a blocked score replaced, and by something lower than every real one?
    """
    q, k, v, mask = draw_extreme_float16(sample)
    for blocked_key in (200, -200):
        k[0, 0] = blocked_key
        output, weights = masked_attention(q, k, v, mask)
        expect(weights=weights, output=output)


def test_layer_with_every_mask_shape(MaskedMultiHeadAttention, sample, expect):
    """Every shape that broadcasts to the scores works as a mask.

    Shapes line up from the right, and any axis may have size 1, even the keys'. Does your code
    assume more of the mask than that?
    """
    layer, inputs, shape = draw_layer(MaskedMultiHeadAttention, sample)
    for mask_shape in broadcastable(shape):
        output, weights = layer(*inputs, draw_mask(sample, *mask_shape))
        expect(weights=weights, output=output)


def test_layer_of_awkward_shapes(MaskedMultiHeadAttention, sample, expect):
    """One head, one sentence, one query or one key works, and so do equal sizes.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    a, b, c = sample.sizes("a b c")
    for batch, heads, queries, keys, d_head in (
        (a, 1, b, c, a),
        (1, a, 1, b, c),
        (a, b, c, 1, 1),
        (a, a, a, a, a),
    ):
        d_model = heads * d_head
        layer = sample.fill(MaskedMultiHeadAttention(d_model=d_model, n_heads=heads))
        inputs = [sample(batch, length, d_model) for length in (queries, keys, keys)]
        for shape in ((batch, 1, 1, keys), (queries, keys), (heads, queries, keys)):
            output, weights = layer(*inputs, draw_mask(sample, *shape))
            expect(weights=weights, output=output)


def test_layer_as_self_attention(MaskedMultiHeadAttention, sample, expect):
    """One tensor may be all three inputs, at any length, and a zero vector is an ordinary token.

    Does anything but the mask decide what is blocked, such as what the inputs hold or which tensors
    they are?
    """
    layer, (x, _, _), _ = draw_layer(MaskedMultiHeadAttention, sample)
    for length in (x.shape[1], sample.integer(70, 90)):
        x = sample(2, length, x.shape[-1])
        x[0, 1] = 0
        for mask in (None, draw_mask(sample, length, length), draw_padding(sample, 2, length)):
            expect(output=layer(x, x, x, mask)[0])


def test_layer_with_every_kind_of_empty_row(MaskedMultiHeadAttention, sample, expect):
    """A whole sentence, a whole head or everything may be blocked, with finite gradients.

    Is an empty row zero in its own head, before `w_o`, while the other heads carry on?
    """
    layer, inputs, shape = draw_layer(MaskedMultiHeadAttention, sample)
    total = 0
    for mask in masks_with_empty_rows(sample, *shape):
        output, weights = layer(*inputs, mask)
        expect(weights=weights, output=output)
        explain_empty_rows(expect, weights, mask)
        total = total + output
    expect.gradients(total, layer)


def test_layer_of_extreme_scores(MaskedMultiHeadAttention, sample, expect):
    """A query's only visible key gets all its weight, even among scores of ±10¹².

    Is a blocked score replaced, and by something lower than every real one?
    """
    layer, (query, key, value), shape = draw_layer(MaskedMultiHeadAttention, sample)
    mask = torch.arange(shape[-1]) == sample.ids(*shape[:-1], 1, high=shape[-1])[:, :1]
    output, weights = layer(1e6 * query, 1e6 * key, value, mask)
    expect(weights=weights, output=output)


@HALF
def test_layer_in_half_precision(MaskedMultiHeadAttention, sample, expect, dtype):
    """It works in {dtype}, even with an empty row.

    In float16, −10⁹ is too large and 10⁻⁹ rounds to 0. Does every constant fit the dtype?
    """
    layer, inputs, (batch, _, queries, keys) = draw_layer(MaskedMultiHeadAttention, sample)
    mask = draw_mask(sample, batch, 1, queries, keys)
    mask[0, 0, 1] = False
    output, weights = layer.to(dtype)(*((x / 2).to(dtype) for x in inputs), mask)
    expect(weights=weights, output=output, tolerance=5e-2)
