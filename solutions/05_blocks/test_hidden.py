"""Lesson 5's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import pytest
import torch
from test_visible import (
    BOTH_ORDERS,
    NORM_FIRST,
    differ,
    draw_block,
    draw_both_residuals,
    draw_network,
    draw_norm,
    draw_residual,
    silence,
)

HALF = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def awkward_shapes(n):
    return (n, n, n), (n, n), (1, 1, n), (n, 1, n), (1, 3, n), (2, 1, 3, 1, n)


def test_norm_of_awkward_shapes(LayerNorm, sample, expect):
    """Equal sizes and axes of size 1 work, and so does a single feature.

    Is an axis of size 1 dropped, or an axis recognised by its size?
    """
    (n,) = sample.sizes("n", low=4)
    norm = sample.fill(LayerNorm(n))
    for shape in awkward_shapes(n):
        expect(output=norm(30 * sample(*shape)))  # large, so that `eps` never matters
    expect(output=norm(30 * sample(n, 3, 2).permute(2, 1, 0)))
    expect(output=sample.fill(LayerNorm(1))(sample(n, 1)), tolerance=5e-3)


def test_norm_of_mixed_scales(LayerNorm, sample, expect):
    """Tiny, ordinary and huge tokens may share a batch, and one feature may dwarf the rest.

    Does each token have statistics of its own, with nothing cut off?
    """
    d_model = sample.integer(300, 400)
    norm, x = sample.fill(LayerNorm(d_model)), sample(5, d_model)
    x[0, 0] = 500
    expect(output=norm(x * torch.tensor([1, 1e-5, 3e-3, 1, 1e9])[:, None]))


def test_norms_keep_their_own_eps(LayerNorm, sample, expect):
    """Each module has its own `eps` and its own parameters, and `eps` may be very small.

    Three modules are made before any is called. Does each keep its own `eps`, just as it was given?
    """
    (d_model,) = sample.sizes("d_model", low=6)
    norms = {eps: sample.fill(LayerNorm(d_model, eps)) for eps in (1e-12, 1e-3, 2.0)}
    for eps, norm in norms.items():
        expect(output=norm(eps**0.5 * sample(3, d_model)))


def test_norm_learns_from_its_start(LayerNorm, sample, expect):
    """After a step of training, the module uses its new gain and bias.

    Does `forward` read the parameters themselves, or a copy that was made earlier?
    """
    norm, x = draw_norm(LayerNorm, sample)
    (norm(x) * sample(*x.shape)).sum().backward()
    with torch.no_grad():
        for parameter in norm.parameters():
            parameter -= 0.1 * parameter.grad
    expect(output=norm(x))


@HALF
def test_norm_in_half_precision(LayerNorm, sample, expect, dtype):
    """It works in {dtype}, on tiny, offset and large inputs.

    Half precision holds few digits. Are the mean and the variance computed in a wider dtype?
    """
    norm, x = sample.fill(LayerNorm(4)), sample(3, 9, 4)  # few features, so a wrong count shows
    for tokens in (x, x / 500, x + 3, x + 40, 300 * x):
        expect(output=norm.to(dtype)(tokens.to(dtype)))
    wide = sample.fill(LayerNorm(4100)).to(dtype)  # here even the sum of the features overflows
    expect(output=wide((20 + 5 * sample(4100)).to(dtype))[-16:])


def test_network_of_awkward_shapes(FeedForward, sample, expect):
    """Equal sizes and axes of size 1 work, and `d_ff` may be any size.

    Is an axis of size 1 dropped, or one size worked out from another?
    """
    (n,) = sample.sizes("n", low=4)
    for d_ff in (n - 1, n, 4 * n + 1):
        network = sample.fill(FeedForward(n, d_ff))
        for shape in awkward_shapes(n):
            expect(output=network(sample(*shape)))


def test_network_at_every_scale(FeedForward, sample, expect):
    """A wide network is accurate on zero, tiny and huge tokens.

    Is anything cut off, rescaled or skipped?
    """
    d_model = sample.integer(40, 70)
    network = sample.fill(FeedForward(d_model, sample.integer(130, 200)))
    expect(output=network(torch.tensor([0, 1e-3, 1, 1, 1])[:, None] * sample(5, d_model)))
    expect(output=network(1e5 * sample(2, 3, d_model)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
def test_network_in_other_dtypes(FeedForward, sample, expect, dtype):
    """It works in {dtype}."""
    network, x = draw_network(FeedForward, sample)
    expect(output=network.to(dtype)(x.to(dtype)))


@BOTH_ORDERS
def test_residual_of_awkward_shapes(Residual, sample, expect, order):
    """{order} takes equal sizes, axes of size 1, and a module as its sublayer.

    Is an axis of size 1 dropped, or the sublayer treated differently when it is a module?
    """
    (n,) = sample.sizes("n", low=4)
    residual = sample.fill(Residual(n, 0.0, NORM_FIRST[order]))
    linear = sample.fill(torch.nn.Linear(n, n))
    for shape in awkward_shapes(n):
        expect(output=residual(sample(*shape), linear))


@BOTH_ORDERS
def test_residual_around_a_mixing_sublayer(Residual, sample, expect, order):
    """In {order}, the sublayer may mix tokens, and the stream may be large.

    Is the sublayer given all the tokens at once, in their own shape?
    """
    residual, x, _ = draw_residual(Residual, sample, order)
    for scale in (1, 1000):
        expect(output=residual(scale * x, lambda h: h.cumsum(dim=1).flip(0)))


@BOTH_ORDERS
def test_residual_learns_through_dropout(Residual, sample, expect, order):
    """In {order}, gradients reach the entries of the edit that were kept, and no others."""
    rate = sample.uniform(0.6, 0.8)
    residual, x, sublayer = draw_residual(Residual, sample, order, rate)
    expect(output=residual.eval()(x, sublayer))
    x = sample(sample.named(batch=30), sample.named(length=20), x.shape[-1])
    edit = sample(*x.shape).requires_grad_()
    output = residual.train()(x, lambda h: edit.clone())
    (gradient,) = torch.autograd.grad((output * sample(*x.shape)).sum(), edit)
    expect.that(
        abs((gradient == 0).float().mean() - rate) < 0.06,
        "In training, the share of the edit's entries that get no gradient should be `dropout`, "
        "and it is not. Is that the rate, and can autograd see the dropout?",
    )


@HALF
def test_residual_in_half_precision(Residual, sample, expect, dtype):
    """It works in {dtype}."""
    for residual, x, sublayer in draw_both_residuals(Residual, sample):
        expect(output=residual.to(dtype)(x.to(dtype), sublayer))


@BOTH_ORDERS
def test_block_of_awkward_shapes(EncoderLayer, sample, expect, order):
    """In {order}, one sentence, one token, equal sizes and long sentences all work.

    Is an axis dropped or recognised by its size, or something kept from the last call?
    """
    (n,) = sample.sizes("n", low=4)
    block = sample.fill(EncoderLayer(n, n, n, 0.0, NORM_FIRST[order]))
    for batch, length in ((1, 3), (3, 1), (1, 1), (n, n), (2, 70)):
        expect(output=block(sample(batch, length, n)), tolerance=1e-3)


@BOTH_ORDERS
def test_block_with_any_mask(EncoderLayer, sample, expect, order):
    """In {order}, each sentence and head may have its own mask, and a query may see nothing.

    Does the mask reach the attention just as it was given?
    """
    batch, heads, length, d_ff = sample.sizes("batch heads length d_ff", low=3)
    block = sample.fill(EncoderLayer(3 * heads, heads, d_ff, 0.0, NORM_FIRST[order]))
    for mask_heads in (1, heads):
        mask = sample(batch, mask_heads, length, length) > -0.3
        mask[0, :, 1] = False
        expect(output=block(sample(batch, length, 3 * heads), mask))


def test_block_gradients_under_a_mask(EncoderLayer, sample, expect):
    """In Pre-LN and under a mask, gradients reach the input and every parameter."""
    block, x = draw_block(EncoderLayer, sample, "Pre-LN")
    mask = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
    output = block(x.requires_grad_(), mask)
    expect(output=output)
    expect.gradients(output, block, x=x)
    expect.runs_on_gpu(block, x, mask)


def test_post_ln_block_drops_only_edits(EncoderLayer, sample, expect):
    """In training, Post-LN drops from both edits and from nothing else."""
    block, x = draw_block(EncoderLayer, sample, dropout=0.5)
    for silent in ("attention", "FFN"):
        silence(sample.fill(block), silent)
        expect(output=block.eval()(x))
        expect.that(
            differ(block.train()(x), block(x)),
            "With one sublayer silenced, two calls in training give the same result. Does "
            "`dropout` reach both connections, in Post-LN too?",
        )
    silence(block, "attention")
    expect.same(
        block.train()(x),
        block.eval()(x),
        "With both sublayers returning zeros, your result is different in training and in "
        "evaluation. Is anything dropped besides the two edits?",
    )


@HALF
def test_block_in_half_precision(EncoderLayer, sample, expect, dtype):
    """It works in {dtype}, with a mask."""
    block, x = draw_block(EncoderLayer, sample)
    mask = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
    mask[-2] = False
    output = block.to(dtype)((x / 2).to(dtype), mask)
    expect(output=output[0, -2:], tolerance=2e-2 if dtype is torch.float16 else 8e-2)
