"""Lesson 2's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import pytest
import torch
from test_visible import OUTPUT, WEIGHTS, draw_heads, draw_layer, draw_tokens, draw_two_sequences

VALUES = {
    "split_heads": {"heads": "Your result"},
    "merge_heads": {"merged": "Your result"},
    "MultiHeadAttention": {"output": OUTPUT, "weights": WEIGHTS},
}
HALF = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def awkward_sizes(sample):
    """Four sizes at a time: each is 1 in turn, and then all are equal."""
    a, b, c = sample.sizes("a b c")
    return (1, a, b, c), (a, 1, b, c), (a, b, 1, c), (a, b, c, 1), (1, 1, 1, 1), (a, a, a, a)


def test_split_awkward_shapes(split_heads, sample, expect):
    """Any axis may have size 1, and sizes may be equal.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    for batch, heads, length, d_head in awkward_sizes(sample):
        expect(heads=split_heads(sample(batch, length, heads * d_head), heads))


def test_split_wide_tokens(split_heads, sample, expect):
    """Many heads, wide heads and long sentences work.

    Is a size fixed in your code, or is something cut off?
    """
    heads, d_head, length = (
        sample.integer(9, 17),
        sample.integer(65, 80),
        sample.integer(4100, 4200),
    )
    expect(heads=split_heads(sample(1, 2, heads * d_head), heads))
    expect(heads=split_heads(sample(1, length, 2), 2)[..., -4:, :])


def test_split_a_transposed_tensor(split_heads, sample, expect):
    """It makes no difference how the input lies in memory.

    If error: Here the input has been transposed, so it is not contiguous. Does a `view` refuse it?
    """
    x, n_heads = draw_tokens(sample)
    expect(heads=split_heads(x.transpose(0, 1), n_heads))


def test_split_keeps_every_number(split_heads, sample, expect):
    """Tiny and huge numbers come through unchanged, in float64 and bfloat16 too.

    Splitting only moves numbers. Does a step convert them to another dtype?
    """
    x, n_heads = draw_tokens(sample)
    expect(heads=split_heads(1e-60 * x.double(), n_heads) * 1e60)
    expect(heads=split_heads(1e8 * x.bfloat16(), n_heads))


def test_merge_awkward_shapes(merge_heads, sample, expect):
    """Any axis may have size 1, and sizes may be equal.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    for shape in awkward_sizes(sample):
        expect(merged=merge_heads(sample(*shape)))


def test_merge_wide_heads(merge_heads, sample, expect):
    """Many heads, wide heads and long sentences work.

    Is a size fixed in your code, or is something cut off?
    """
    heads, d_head, length = (
        sample.integer(9, 17),
        sample.integer(65, 80),
        sample.integer(4100, 4200),
    )
    expect(merged=merge_heads(sample(1, heads, 2, d_head)))
    expect(merged=merge_heads(sample(1, 2, length, 1))[..., -4:, :])


def test_merge_a_transposed_tensor(merge_heads, sample, expect):
    """It makes no difference how the input lies in memory.

    If error: Here the input has been transposed, so it is not contiguous. Does a `view` refuse it?
    """
    x = draw_heads(sample)
    for a, b in ((0, 1), (1, 2), (2, 3)):
        expect(merged=merge_heads(x.transpose(a, b)))


def test_merge_keeps_every_number(merge_heads, sample, expect):
    """Tiny and huge numbers come through unchanged, in float64 and bfloat16 too.

    Merging only moves numbers. Does a step convert them to another dtype?
    """
    x = draw_heads(sample)
    expect(merged=merge_heads(1e-60 * x.double()) * 1e60)
    expect(merged=merge_heads(1e8 * x.bfloat16()))


def test_layer_of_awkward_shapes(MultiHeadAttention, sample, expect):
    """Any axis may have size 1, and sizes may be equal.

    Is an axis dropped when its size is 1, or recognised by its size?
    """
    for batch, heads, length, d_head in awkward_sizes(sample):
        layer = sample.fill(MultiHeadAttention(heads * d_head, heads))
        x = sample(batch, length, heads * d_head)
        output, weights = layer(x, x, x)
        expect(weights=weights, output=output)


def test_layer_with_any_two_lengths(MultiHeadAttention, sample, expect):
    """There may be one query or one key, and either may outnumber the other.

    Is one length used in place of the other, or is an axis of size 1 dropped?
    """
    layer, x = draw_layer(MultiHeadAttention, sample)
    batch, length, d_model = x.shape
    for queries, keys in ((1, length), (length, 1), (length, 2 * length), (2 * length, length)):
        memory = sample(batch, keys, d_model)
        output, weights = layer(sample(batch, queries, d_model), memory, memory)
        expect(weights=weights, output=output)


def test_layer_with_shared_inputs(MultiHeadAttention, sample, expect):
    """Any two of the three inputs may be the same tensor.

    When two inputs are the same tensor, does your code assume something of the third?
    """
    layer, x = draw_layer(MultiHeadAttention, sample)
    y = sample(*x.shape)
    for inputs in ((x, x, y), (x, y, x), (y, x, x)):
        expect(output=layer(*inputs)[0])


def test_layers_are_independent(MultiHeadAttention, sample, expect):
    """Layers with different numbers of heads can exist side by side.

    Does each layer keep its own number of heads, on `self`?
    """
    x = sample(*sample.sizes("batch length"), 12)
    layers = [sample.fill(MultiHeadAttention(12, heads)) for heads in (2, 3, 12)]
    for layer in layers:
        output, weights = layer(x, x, x)
        expect(weights=weights, output=output)


def test_wide_layer_on_long_sequences(MultiHeadAttention, sample, expect):
    """A wide layer and long sequences work, and a zero vector is a token like any other.

    Does every key take part, however many there are and whatever they hold?
    """
    wide, long = (sample.integer(7, 11), 11, 5), (2, 1, sample.integer(4100, 4200))
    for heads, d_head, keys in (wide, long):
        layer = sample.fill(MultiHeadAttention(heads * d_head, heads))
        query, key, value = (sample(1, length, heads * d_head) for length in (2, keys, keys))
        query[:, 0] = key[:, 0] = value[:, 1] = 0
        output, weights = layer(query, key, value)
        expect(weights=weights[..., -5:], output=output)


def test_layer_learns_across_sequences(MultiHeadAttention, sample, expect):
    """Gradients are right when the queries and the keys come from different sequences."""
    layer, inputs = draw_two_sequences(MultiHeadAttention, sample)
    query, key, value = (x.requires_grad_() for x in inputs)
    output, _ = layer(query, key, value)
    expect(output=output)
    expect.gradients(output, layer, query=query, key=key, value=value)


@HALF
def test_layer_in_half_precision(MultiHeadAttention, sample, expect, dtype):
    """It works in {dtype}."""
    layer, x = draw_layer(MultiHeadAttention, sample)
    expect(output=layer(x, x, x)[0])  # or the wide tolerance below could let a wrong scale pass
    x = (x / 2).to(dtype)
    output, weights = layer.to(dtype)(x, x, x)
    expect(weights=weights, output=output)
