"""Lesson 1's visible tests, which `check(...)` runs.

A test's first argument is your answer. `sample` draws inputs, and `expect` records what came back,
to be compared with a recording of the reference.
"""

import torch

OUTPUT = "The output (your first result)"
WEIGHTS = "The table of weights (your second result)"
VALUES = {
    "softmax": {
        "weights": (
            "Your result",
            "rows keys",
            "batch rows keys",
            "batch heads rows keys",
            "... keys",
        ),
        "along_dim": "Your result",
        "row_sums": ("The sum of each row of your result", "rows"),
    },
    "attention_scores": {
        "scores": (
            "Your result",
            "batch queries keys",
            "batch heads queries keys",
            "... queries keys",
        ),
    },
    "attention": {
        "output": (OUTPUT, "batch heads queries d_v", "... queries d_v"),
        "weights": (WEIGHTS, "batch heads queries keys", "... queries keys"),
    },
    "SelfAttention": {
        "output": (OUTPUT, "batch length d_model", "... length d_model"),
        "weights": (WEIGHTS, "batch length length", "... length length"),
        "first_output": ("The output for the first sentence", "length d_model"),
    },
}
RANDOM = (
    "Two calls on the same input give different results. There should be no dropout here, and "
    "nothing else that is random. Is a layer made afresh in each call?"
)


def test_softmax_of_a_vector(softmax, sample, expect):
    """A vector of scores becomes weights."""
    (keys,) = sample.sizes("keys", low=4)
    expect(weights=softmax(sample(keys)))


def test_softmax_of_rows(softmax, sample, expect):
    """Each row of a matrix is normalised on its own.

    A vector works. Does each row of a matrix meet its own maximum and its own total?
    """
    rows, keys = sample.sizes("rows keys", low=3)
    expect(weights=softmax(sample(keys, keys)))
    expect(weights=softmax(sample(rows, keys)))


def test_softmax_with_more_axes(softmax, sample, expect):
    """With three or four axes, the default is still the last one.

    If shape: A matrix works. Is an axis of size 1 dropped, or is an axis counted from the front?

    A matrix works. Does a step assume that there are exactly two axes?
    """
    batch, heads, rows, keys = sample.sizes("batch heads rows keys")
    expect(weights=softmax(sample(batch, rows, keys)))
    expect(weights=softmax(sample(batch, heads, rows, keys)))
    expect(weights=softmax(sample(1, rows, 1, keys)))


def test_softmax_along_dim(softmax, sample, expect):
    """`dim` chooses the axis.

    If shape: The last axis works. If you move the axis `dim`, does it go back to where it was?

    The last axis works. Does every step follow `dim`?
    """
    x = sample(*sample.sizes("batch rows keys"))
    for dim in (0, 1, -2):
        expect(along_dim=softmax(x, dim=dim))


def test_softmax_of_large_scores(softmax, sample, expect):
    """Scores in the hundreds don't overflow.

    If NaN: Ordinary scores work, but `exp` overflows above about 88 in float32. Do you shift the
    scores before every exponential?

    If numbers: Ordinary scores work, and only the differences between scores matter. Are large
    scores cut off, which changes those differences?
    """
    x = sample(*sample.sizes("rows keys", low=3))
    expect(weights=softmax(x + 300), tolerance=1e-3)


def test_softmax_of_distant_rows(softmax, sample, expect):
    """One row may be very negative while another is very positive.

    If NaN: A row that is far below zero underflows to 0/0, and one far above zero overflows. Where
    does each row's largest score end up after your shift?

    Here one row is near −300 and another near 300. Does each get a shift of its own, along `dim`?
    """
    x = sample(*sample.sizes("rows keys", low=3))
    x[0] -= 300
    x[1] += 300
    expect(weights=softmax(x), tolerance=1e-3)
    expect(along_dim=softmax(x.T, dim=0), tolerance=1e-3)


def test_softmax_of_spread_scores(softmax, sample, expect):
    """Scores within a row may lie far apart, or be −∞.

    If NaN: Here one score is 2,000 below the rest of its row, and then another is −∞. After your
    shift, can a score still be infinite, or large enough for `exp` to overflow?
    """
    x = sample(*sample.sizes("rows keys", low=4))
    x[:, 0] -= 2000
    expect(weights=softmax(x))
    x[:, 1] = -torch.inf
    expect(weights=softmax(x))


def test_softmax_sums_exactly(softmax, sample, expect):
    """Each row sums to 1, to five digits.

    If numbers: This test is stricter than those before it. After the shift the total can't be zero,
    so nothing needs to be added to it. Is something added, cut off or rounded?
    """
    weights = softmax(3 * sample(*sample.sizes("rows keys", low=4)))
    expect(row_sums=weights.sum(-1), tolerance=3e-6)
    expect(weights=weights)


def test_softmax_gradient(softmax, sample, expect):
    """Gradients flow back to the scores."""
    x = sample(*sample.sizes("rows keys", low=3)).requires_grad_()
    weights = softmax(x)
    expect(weights=weights)
    expect.gradients(weights, x=x)


def test_softmax_dtype_and_device(softmax, sample, expect):
    """The result keeps the input's dtype and device."""
    shape = sample.sizes("rows keys", low=3)
    expect(weights=softmax(sample(*shape, dtype=torch.float16)))
    expect(weights=softmax(sample(*shape, dtype=torch.float64)))
    expect.runs_on_gpu(softmax, sample(*shape))


def test_scores_of_one_sentence(attention_scores, sample, expect):
    """Every query is scored against every key."""
    queries, keys = sample.sizes("queries keys", low=5)
    (d_k,) = sample.sizes("d_k", low=10)  # 10 to 13, none of them a square
    expect(scores=attention_scores(sample(queries, d_k), sample(keys, d_k)))


def test_scores_of_a_batch(attention_scores, sample, expect):
    """Each sentence of a batch is scored on its own.

    One sentence works. With a batch axis in front, the tokens and features are no longer axes 0 and
    1, but they are still the last two. Is an axis counted from the front, or are all the axes
    reversed?
    """
    batch, queries, keys, d_k = sample.sizes("batch queries keys d_k")
    expect(scores=attention_scores(sample(batch, queries, d_k), sample(batch, keys, d_k)))


def test_scores_with_more_axes(attention_scores, sample, expect):
    """There may be several leading axes, and axes of size 1.

    One batch axis works. Does a step assume at most three axes, or drop an axis of size 1?
    """
    *lead, queries, keys, d_k = sample.sizes("batch heads queries keys d_k")
    expect(scores=attention_scores(sample(*lead, queries, d_k), sample(*lead, keys, d_k)))
    expect(scores=attention_scores(sample(1, 1, d_k), sample(1, keys, d_k)))


def test_scores_of_equal_lengths(attention_scores, sample, expect):
    """With as many queries as keys, rows are still queries and columns are keys."""
    (length,) = sample.sizes("length", low=3)
    (d_k,) = sample.sizes("d_k", low=30)
    expect(scores=attention_scores(sample(length, d_k), sample(length, d_k)))


def test_scores_gradients(attention_scores, sample, expect):
    """Gradients reach the queries and the keys."""
    queries, keys, d_k = sample.sizes("queries keys d_k")
    q, k = sample(queries, d_k).requires_grad_(), sample(keys, d_k).requires_grad_()
    scores = attention_scores(q, k)
    expect(scores=scores)
    expect.gradients(scores, q=q, k=k)


def test_scores_dtype_and_device(attention_scores, sample, expect):
    """The result keeps the inputs' dtype and device."""
    queries, keys, d_k = sample.sizes("queries keys d_k")
    q, k = sample(queries, d_k), sample(keys, d_k)
    expect(scores=attention_scores(q.half(), k.half()))
    expect.runs_on_gpu(attention_scores, q, k)


def draw_qkv(sample, leading=""):
    *lead, queries, keys, d_k, d_v = sample.sizes(f"{leading} queries keys d_k d_v", low=3)
    return sample(*lead, queries, d_k), sample(*lead, keys, d_k), sample(*lead, keys, d_v)


def test_attention_in_one_sentence(attention, sample, expect):
    """Each query gets its weights, and the weighted average of the values."""
    length, width = sample.sizes("length d_k", low=3)
    q, k, v = sample(length, width), sample(length, width), sample(length, width)
    output, weights = attention(q, k, v)
    expect(weights=weights, output=output)
    for _ in range(3):
        expect.same(output, attention(q, k, v)[0], RANDOM)


def test_attention_with_unequal_sizes(attention, sample, expect):
    """Queries and keys may differ in number, and values may have their own width.

    Equal sizes work. Is one size used in place of another?
    """
    output, weights = attention(*draw_qkv(sample))
    expect(weights=weights, output=output)


def test_attention_in_batches(attention, sample, expect):
    """There may be leading axes, and sentences don't affect each other.

    One sentence works. Is an axis counted from the front, or dropped when its size is 1?
    """
    q, k, v = draw_qkv(sample, "batch heads")
    output, weights = attention(q, k, v)
    expect(weights=weights, output=output)
    alone, _ = attention(q[0], k[0], v[0])
    expect(output=alone)
    expect.same(output[0], alone, "A sentence's output changes when it is put into a batch.")
    expect(output=attention(q[:1, :1, :1], k[:1, :1], v[:1, :1])[0])


def test_attention_of_large_scores(attention, sample, expect):
    """Large scores don't overflow.

    If NaN: Ordinary scores work. Does the softmax that you use here shift each row by an amount of
    its own, as in section 2?

    If numbers: Ordinary scores work, and these are large. Are they cut off or rounded on the way?
    """
    q, k, v = draw_qkv(sample)
    q[:, 0] = k[:, 0] = 25
    q[0, 0] = -25
    output, weights = attention(q, k, v)
    expect(weights=weights, output=output, tolerance=2e-3)


def test_attention_gradients(attention, sample, expect):
    """Gradients reach the queries, the keys and the values."""
    q, k, v = (x.requires_grad_() for x in draw_qkv(sample))
    output, _ = attention(q, k, v)
    expect(output=output)
    expect.gradients(output, q=q, k=k, v=v)


def test_attention_dtype_and_device(attention, sample, expect):
    """The results keep the inputs' dtype and device."""
    q, k, v = draw_qkv(sample)
    output, weights = attention(q.half(), k.half(), v.half())
    expect(weights=weights, output=output)
    expect.runs_on_gpu(attention, q, k, v)


def draw_layer(SelfAttention, sample, leading="batch"):
    *lead, length, d_model = sample.sizes(f"{leading} length d_model", low=3)
    return sample.fill(SelfAttention(d_model)), sample(*lead, length, d_model)


def test_self_attention_weights(SelfAttention, sample, expect):
    """The weights compare projected queries with projected keys."""
    layer, x = draw_layer(SelfAttention, sample)
    output, weights = layer(x)
    expect(weights=weights)
    expect.same(output, layer(x)[0], RANDOM)


def test_self_attention_output(SelfAttention, sample, expect):
    """The output averages the projected values.

    If numbers: The weights passed the test before this one. What do they average, and is anything
    done to that average afterwards?
    """
    layer, x = draw_layer(SelfAttention, sample)
    expect(output=layer(x)[0])


def test_self_attention_without_a_batch(SelfAttention, sample, expect):
    """There may be no batch axis, or several.

    One batch axis works. Does a step assume that there are exactly three axes?
    """
    layer, x = draw_layer(SelfAttention, sample, leading="")
    for tokens in (x, x[None, None]):
        output, weights = layer(tokens)
        expect(weights=weights, output=output)


def test_self_attention_of_large_scores(SelfAttention, sample, expect):
    """Large scores don't overflow.

    If NaN: Ordinary scores work. Does the softmax that you use here shift each row by an amount of
    its own, as in section 2?

    If numbers: Ordinary scores work, and these are large. Are they cut off or rounded on the way?
    """
    layer, x = draw_layer(SelfAttention, sample)
    x[1:, 0] *= 100  # the first sentence stays ordinary
    x[:, 1] = -x[:, 0]  # if a query scores one of these two very low, it scores the other very high
    output, _ = layer(x)
    expect(output=output, tolerance=5e-3)
    expect(first_output=output[0])


def test_self_attention_learns(SelfAttention, sample, expect):
    """Gradients reach all three projections, and the input."""
    layer, x = draw_layer(SelfAttention, sample)
    output, _ = layer(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, layer, x=x)


def test_self_attention_dtype_and_device(SelfAttention, sample, expect):
    """The module works in another dtype, and on another device."""
    layer, x = draw_layer(SelfAttention, sample)
    output, weights = layer.double()(x.double())
    expect(weights=weights, output=output)
    expect.runs_on_gpu(layer, x.double())
