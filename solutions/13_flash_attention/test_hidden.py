"""Lesson 13's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import math

import pytest
import torch
from test_visible import (
    BYTES,
    EXACT,
    FLOPS,
    VALUES,  # noqa: F401 (the grader reads it)
    attended,
    averaged,
    draw_layer,
    draw_product,
    draw_qkv,
    draw_scores,
    named,
    with_large_sums,
)

PLACES = ("first", "second", "third")
HALF = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def draw_large_layer(sample):
    n_heads = sample.integer(20, 40)
    return 3, sample.integer(9000, 40_000), 128 * n_heads, n_heads, sample.integer(9000, 15_000)


@pytest.mark.parametrize("place", PLACES)
def test_flops_at_the_extremes(layer_flops, sample, expect, place):
    """The {place} number holds for a huge layer, and for one token and one head.

    Is anything rounded or cut off, or is some size a special case?
    """
    part = FLOPS[PLACES.index(place)]
    for sizes in (draw_large_layer(sample), (1, 1, sample.integer(3, 30), 1, 2)):
        expect(**{part: named(expect, FLOPS, layer_flops(*sizes))[part]}, tolerance=EXACT)


@pytest.mark.parametrize("place", PLACES[:2])
def test_bytes_at_the_extremes(activation_bytes, sample, expect, place):
    """The {place} number holds for a huge layer, and for one token and one head.

    Is anything rounded or cut off, or is some size a special case?
    """
    part = BYTES[PLACES.index(place)]
    _, _, d_model, _, d_ff = draw_layer(sample)
    for sizes in ((*draw_large_layer(sample), 2), (1, 1, d_model, 1, d_ff, sample.integer(3, 9))):
        expect(**{part: named(expect, BYTES, activation_bytes(*sizes))[part]}, tolerance=EXACT)


def test_intensity_of_thin_products(matmul_intensity, sample, expect):
    """Any of the three sizes may be 1.

    An intensity may be below 1. Do all three matrices count, however small?
    """
    a, b, _ = draw_product(sample)
    for sizes in ((1, a, b), (a, 1, b), (a, b, 1)):
        expect(intensity=matmul_intensity(*sizes, 2))


def test_intensity_of_huge_products(matmul_intensity, sample, expect):
    """Huge products work, with numbers of any width.

    The intensity belongs to the product. Does a limit come into your result, or a fixed number of
    bytes?
    """
    sizes = [301 * size for size in draw_product(sample)]
    for width in (1, 2, 8):
        expect(intensity=matmul_intensity(*sizes, width))


def test_online_of_awkward_shapes(online_softmax, sample, expect):
    """One query, one feature or one key to a block works, and so do equal sizes.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    expect(output=averaged(online_softmax, expect, *draw_scores(sample)))
    n = sample.integer(3, 6)
    for lead, queries, keys, d_v in ((2, 1, 4, 3), (1, 3, 1, 2), (2, 3, 4, 1), (n, n, n, n)):
        blocks = [(sample(lead, queries, keys), sample(lead, keys, d_v)) for _ in range(3)]
        expect(output=online_softmax(blocks))


def test_online_of_wandering_maxima(online_softmax, sample, expect):
    """Each query's maximum may rise and fall in its own way, and small values stay accurate.

    Does every query get its own factor in every block, and is the total used with nothing added to
    it?
    """
    scores, values = draw_scores(sample, "batch")
    output = averaged(online_softmax, expect, 6 * scores, values / 1e6, 10, iter)
    expect(output=output, tolerance=3e-5)


def test_online_of_huge_scores(online_softmax, sample, expect):
    """Scores in the thousands work, of either sign and with gradients.

    Even in float64, `exp` overflows above about 709. Can anything that you give it be positive?
    """
    scores, values = draw_scores(sample)
    scores[0, :20] += 2000
    scores[1] -= 2000
    scores[2, 40:] += 2000
    output = averaged(online_softmax, expect, scores.requires_grad_(), values.requires_grad_())
    expect(output=output, tolerance=5e-3)
    expect.gradients(output, scores=scores, values=values, tolerance=2e-2)


def test_online_of_scattered_masks(online_softmax, sample, expect):
    """Each query of a batch may have its own masked blocks.

    Does a block that is masked for one query still count for the others, and is a masked key's
    weight exactly 0?
    """
    scores, values = draw_scores(sample, "batch")
    hidden = sample.ids(*scores.shape[:-1], 4, high=2).bool().repeat_interleave(15, -1)
    hidden[..., 50], hidden[..., 7], values[:, 7] = False, True, 1e9
    expect(output=averaged(online_softmax, expect, scores.masked_fill(hidden, -math.inf), values))


@HALF
def test_online_in_half_precision(online_softmax, sample, expect, dtype):
    """It works in {dtype}, with a mask.

    Which dtype do you compute in, and does every constant fit it?
    """
    scores, values = draw_scores(sample)
    trend = torch.arange(60) / 10
    scores[0] -= trend
    scores[3] += trend
    scores[0, 30:] = scores[1, :20] = scores[2] = -math.inf
    output = averaged(online_softmax, expect, scores.to(dtype), (values + trend[:, None]).to(dtype))
    expect(output=output)


def test_tiled_of_awkward_shapes(tiled_attention, sample, expect):
    """One query, one key or one token works, and so do equal sizes.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    q, k, v = draw_qkv(sample)
    expect(output=attended(tiled_attention, expect, q[:51], k[:51], v[:51]))
    expect(output=attended(tiled_attention, expect, q[:1], k, v))
    expect(output=attended(tiled_attention, expect, q[:3], k[:1], v[:1]))
    expect(output=attended(tiled_attention, expect, q[:1], k[:1], v[:1], causal=True))
    expect(output=attended(tiled_attention, expect, *(sample(4, 4, 4) for _ in "qkv"), 4))


def test_tiled_with_other_sizes(tiled_attention, sample, expect):
    """Other block sizes and widths work, and so do thousands of keys or queries.

    Does the scale follow the keys' width, do the tiles follow `block_size`, and is any length
    allowed?
    """
    block_size, d_k = sample.integer(37, 44), sample.integer(5, 8)
    q, k, v = sample(111, d_k), sample(110, d_k), sample(110, 4)
    expect(output=attended(tiled_attention, expect, q, k, v, block_size))
    many = sample(4200, d_k)
    expect(output=tiled_attention(q[:3], many, sample(4200, 1), 2100))
    expect(last_rows=tiled_attention(many, k[:3], v[:3], 2100)[-40:])


def test_tiled_causal_gradients(tiled_attention, sample, expect):
    """Gradients are right and finite under the causal mask."""
    q, k, v = (x.requires_grad_() for x in draw_qkv(sample, "batch", square=True))
    output = attended(tiled_attention, expect, q, k, v, causal=True)
    expect(output=output)
    expect.gradients(output, q=q, k=k, v=v)


def test_tiled_ignores_the_future(tiled_attention, sample, expect):
    """A later key has no effect, however high it scores.

    Is a blocked score out of the way before the maximum is taken, however high it was?
    """
    q, k, v = draw_qkv(sample, square=True)
    q[:, 0] = q[:, 0].abs() + 1
    k[25, 0] = 1e5
    expect(output=attended(tiled_attention, expect, q, k, v, causal=True))


def test_tiled_of_large_sums(tiled_attention, sample, expect):
    """In float16, the sums may pass 65,504 under the mask, and bfloat16 works too.

    The average fits into float16, but the weighted sum on the way there does not. Which dtype do
    you multiply and add in?
    """
    q, k, v = (x[:40] for x in with_large_sums(*draw_qkv(sample)))
    expect(output=attended(tiled_attention, expect, q.half(), k.half(), v.half(), causal=True))
    expect(output=attended(tiled_attention, expect, q[:5].bfloat16(), k.bfloat16(), v.bfloat16()))
