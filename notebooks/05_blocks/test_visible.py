"""Lesson 5's visible tests, which `check(...)` runs.

A test's first argument is your answer. `sample` draws inputs, and `expect` records what came back,
to be compared with a recording of the reference.
"""

import pytest
import torch

NORM_FIRST = {"Post-LN": False, "Pre-LN": True}
BOTH_ORDERS = pytest.mark.parametrize("order", NORM_FIRST)

TOKENS = ("batch length d_model", "... d_model")
RESULT = {"output": ("Your result", *TOKENS)}
IN_EVALUATION = {"output_in_evaluation": ("Your result after `eval()`", *TOKENS)}
VALUES = {
    "LayerNorm": {
        **RESULT,
        **IN_EVALUATION,
        "second_output": ("The result of the module's second call", *TOKENS),
    },
    "FeedForward": {**RESULT, **IN_EVALUATION},
    "Residual": {
        **RESULT,
        **IN_EVALUATION,
        "output_of_tiny_input": ("Your result for a tiny `x`", *TOKENS),
    },
    "EncoderLayer": {
        **RESULT,
        "output_at_real_tokens": ("Your result at the tokens that are not padding", "... d_model"),
        "next_output": ("The result of the call after the one with a mask", *TOKENS),
        "edit_in_evaluation": ("What your block adds to the first sentence", "length d_model"),
    },
}


def draw_tokens(sample, leading="batch length"):
    return sample(*sample.sizes(leading, low=3), *sample.sizes("d_model", low=6))


def overwrite(module, weight):
    """Give a module this weight, and a bias of zero."""
    with torch.no_grad():
        module.weight[...] = weight
        module.bias[...] = 0


def differ(a, b):
    """Whether two results are further apart than rounding explains. NaN counts as apart."""
    return not (a - b).isfinite().all() or bool((a - b).abs().max() > 1e-3)


def moved(a, b):
    """Whether two comparable results disagree. NaN shows no disagreement."""
    return a.shape == b.shape and bool(((a - b).abs() > 1e-4 * (1 + b.abs())).any())


def expect_unmoved(expect, run, other, diagnosis):
    """`other` comes from changed inputs. If `run` is random, that change is not to blame."""
    output = run()
    expect.that(not moved(output, other) or moved(output, run()), diagnosis)


def expect_tokens_alone(module, x, sample, expect, diagnosis):
    others_changed = 3 * sample(*x.shape)
    others_changed[1, 1] = x[1, 1]
    after = module(others_changed)
    if after.shape == x.shape:
        expect_unmoved(expect, lambda: module(x)[1, 1], after[1, 1], diagnosis)


def draw_norm(LayerNorm, sample, leading="batch length", **settings):
    x = draw_tokens(sample, leading)
    return sample.fill(LayerNorm(x.shape[-1], **settings)), x


def test_norm_without_gain_and_bias(LayerNorm, sample, expect):
    """With a gain of 1 and a bias of 0, each token gets mean 0 and variance 1.

    If error: Each token has one mean and one variance. If they don't line up with `x`, have they
    lost their last axis, for want of `keepdim`?

    If NaN: What do you take the root of, and can it be negative?

    If numbers: For the token (1, 3, 5, 7), which row of the worked table is the first that your
    code disagrees with?
    """
    norm, x = draw_norm(LayerNorm, sample)
    overwrite(norm, weight=1)
    output = norm(x)
    expect(output=output)
    expect_tokens_alone(
        norm,
        x,
        sample,
        expect,
        "One token's output changes when only other tokens do. Do its mean and its variance both "
        "come from its own features, along the last axis and no other?",
    )
    expect.that(
        not (output.mean(-1).abs() > 1e-2).any(),
        "With `weight` at 1 and `bias` at 0, a token's outputs should average 0, and yours don't. "
        "Is each token's own mean subtracted, and is nothing but `bias` added afterwards?",
    )


def test_norm_with_gain_and_bias(LayerNorm, sample, expect):
    """Each feature has its own gain and its own bias.

    With a gain of 1 and a bias of 0, your result matched. Does `weight` multiply each feature of
    the normalised token, and is `bias` added after that?
    """
    norm, x = draw_norm(LayerNorm, sample)
    expect(output=norm(x))
    for name in ("weight", "bias"):
        before = norm(x).clone()
        with torch.no_grad():
            getattr(norm, name).add_(1)
        expect.that(
            differ(before, norm(x)),
            f"Adding 1 to `{name}` has no effect on your result. Does `forward` use it?",
        )


def test_norm_when_new(LayerNorm, sample, expect):
    """A new module has a gain of 1 and a bias of 0."""
    _, x = draw_norm(LayerNorm, sample)
    new = LayerNorm(x.shape[-1])
    expect(output=new(x))
    expect.that(
        (new.weight == 1).all(),
        "`weight` does not start at 1 in every feature. A new norm should pass the normalised "
        "token on as it is.",
    )
    expect.that(
        (new.bias == 0).all(),
        "`bias` does not start at 0 in every feature. A new norm should pass the normalised token "
        "on as it is.",
    )


def test_norm_with_other_axes(LayerNorm, sample, expect):
    """There may be any number of leading axes, or none.

    An input with three axes passed, and these have four, two and one. Does anything assume that
    there are exactly three?
    """
    norm, x = draw_norm(LayerNorm, sample, "groups batch length")
    expect(output=norm(x[:2, :2]))
    expect(output=norm(x[0, 0]))
    expect(output=norm(x[0, 0, 0]))


def test_norm_with_a_large_eps(LayerNorm, sample, expect):
    """The `eps` that is given is added to the variance.

    The default `eps` passed, and this one is about as large as the variance. Is it added once, as
    it is, under the root?
    """
    norm, x = draw_norm(LayerNorm, sample, eps=sample.uniform(0.3, 0.6))
    output = norm(x)
    expect(output=output)
    other = LayerNorm(x.shape[-1], eps=5.0)
    other.load_state_dict(norm.state_dict())
    expect.that(
        differ(output, other(x)),
        "The argument `eps` has no effect on your result. Is it left out of the formula, or does a "
        "fixed number stand in its place?",
    )


def test_norm_of_tiny_inputs(LayerNorm, sample, expect):
    """Tiny inputs are accurate with the default `eps`.

    Here the variance is smaller than the default `eps`. Is that default 1e-5, and is it the only
    thing that protects the division?
    """
    norm, x = draw_norm(LayerNorm, sample)
    expect(output=norm(x / 500))


def test_norm_far_from_zero(LayerNorm, sample, expect):
    """Inputs may be huge, or far from zero.

    These features lie near 2000, and then in the millions. Is the variance found as the difference
    of two huge numbers, or is something cut off?
    """
    norm, x = draw_norm(LayerNorm, sample)
    expect(output=norm(x + 2000), tolerance=5e-3)
    expect(output=norm(x * 1e6))


def test_norm_in_both_modes(LayerNorm, sample, expect):
    """Every call stands alone, in training and in evaluation.

    This module has been called once before. Does it keep anything between calls, or look at the
    mode?
    """
    norm, x = draw_norm(LayerNorm, sample)
    norm(3 * sample(*x.shape) + 1)
    expect(second_output=norm(x), output_in_evaluation=norm.eval()(x))


def test_norm_gradients(LayerNorm, sample, expect):
    """Gradients reach the input, the gain and the bias."""
    norm, x = draw_norm(LayerNorm, sample)
    output = norm(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, norm, x=x)


def test_norm_of_a_constant_token(LayerNorm, sample, expect):
    """A token whose features are all equal gives the bias, and finite gradients.

    This token's variance is 0, where a root has an infinite slope. Is `eps` added before any root
    is taken?
    """
    norm, x = draw_norm(LayerNorm, sample, "length")
    x[0], x[1] = 0, 2
    output = norm(x.requires_grad_())
    expect(output=output, tolerance=1e-3)
    expect.gradients(output, x=x)


def test_norm_dtype_and_device(LayerNorm, sample, expect):
    """The result keeps the input's dtype and device."""
    norm, x = draw_norm(LayerNorm, sample)
    expect(output=norm.double()(x.double()))
    expect(output=norm.half()(x.half()))
    expect.runs_on_gpu(norm.float(), x)


def test_norm_of_large_float16(LayerNorm, sample, expect):
    """In float16, features in the thousands work.

    If NaN: float16 ends at 65504, so the square of anything above 256 overflows. Are the squares
    taken in a wider dtype?

    In float16, the square of anything above 256 overflows, and a mean near 2000 is rounded to a
    whole number. Is `x` in a wider dtype before either is computed?
    """
    norm, x = draw_norm(LayerNorm, sample)
    expect(output=norm.half()((1000 * x).half()))
    expect(output=norm((2000 + 3 * x).half()))


def draw_network(FeedForward, sample, leading="batch length"):
    x = draw_tokens(sample, leading)
    (d_ff,) = sample.sizes("d_ff", low=13)
    return sample.fill(FeedForward(x.shape[-1], d_ff)), x


def test_network_activation(FeedForward, sample, expect):
    """When both layers copy their input, what is left is the ReLU.

    If numbers: Here `up` and `down` just copy, so positive numbers should come through unchanged
    and negative ones as 0. Is there another activation, or a step that the formula doesn't have?
    """
    network, x = draw_network(FeedForward, sample)
    for linear in (network.up, network.down):
        overwrite(linear, weight=torch.eye(*linear.weight.shape))
    output = network(x)
    expect(output=output)
    expect.same(
        output,
        network(x),
        "Two calls on the same input give different results, though nothing in the formula is "
        "random. Is there a dropout, or a layer that is made inside `forward`?",
    )
    expect_tokens_alone(
        network,
        x,
        sample,
        expect,
        "One token's output changes when only other tokens do. The FFN treats each token alone.",
    )


def test_network_output(FeedForward, sample, expect):
    """The ReLU acts on the hidden units, between the two layers.

    With layers that only copy, your result matched. Does the ReLU act once, between `up` and
    `down`, and does each layer use its bias?
    """
    network, x = draw_network(FeedForward, sample)
    expect(output=network(x))


def test_network_with_other_axes(FeedForward, sample, expect):
    """There may be any number of leading axes, or none.

    An input with three axes passed, and these have four, two and one. Does anything assume that
    there are exactly three?
    """
    network, x = draw_network(FeedForward, sample, "groups batch length")
    expect(output=network(x[:2, :2]))
    expect(output=network(x[0, 0]))
    expect(output=network(x[0, 0, 0]))


def test_network_of_large_inputs(FeedForward, sample, expect):
    """Large inputs work, and evaluation is the same as training.

    A ReLU has no upper limit, and the formula is the same in both modes. Is anything capped, or
    done in one mode only?
    """
    network, x = draw_network(FeedForward, sample, "length")
    expect(output=network(1000 * x), output_in_evaluation=network.eval()(x))


def test_network_gradients(FeedForward, sample, expect):
    """Gradients reach the input and both layers."""
    network, x = draw_network(FeedForward, sample, "length")
    output = network(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, network, x=x)


def test_network_dtype_and_device(FeedForward, sample, expect):
    """The result keeps the input's dtype and device."""
    network, x = draw_network(FeedForward, sample, "length")
    expect(output=network.half()(x.half()))
    expect.runs_on_gpu(network.float(), x)


RANDOM_IN_EVALUATION = (
    "After `eval()`, two calls on the same input give different results. Is dropout still on? "
    "`F.dropout` doesn't follow the `training` flag by itself, and nor does a module that is made "
    "inside `forward`."
)


class Sublayer:
    """A stand-in for attention or the FFN, which remembers what it was given."""

    def __init__(self, sample, d_model):
        self.matrix = sample(d_model, d_model) / d_model**0.5
        self.inputs = []

    def __call__(self, h):
        self.inputs.append(h.detach().clone())
        return (h @ self.matrix.to(h)).tanh()


def draw_residual(Residual, sample, order, dropout=0.0, leading="batch length"):
    x = 2 * draw_tokens(sample, leading) + 1
    d_model = x.shape[-1]
    residual = sample.fill(Residual(d_model, dropout=dropout, norm_first=NORM_FIRST[order]))
    return residual, x, Sublayer(sample, d_model)


def draw_both_residuals(Residual, sample, dropout=0.0, leading="batch length"):
    residual, x, sublayer = draw_residual(Residual, sample, "Post-LN", dropout, leading)
    yield residual, x, sublayer
    yield sample.fill(Residual(x.shape[-1], dropout=dropout, norm_first=True)), x, sublayer


def test_residual_post_ln(Residual, sample, expect):
    """Post-LN normalises the sum of the input and the sublayer's edit.

    If numbers: With `norm_first=False`, is the edit added to `x` at full size, and does the norm
    act once, on the whole sum?
    """
    residual, x, sublayer = draw_residual(Residual, sample, "Post-LN")
    output = residual(x, sublayer)
    expect(output=output)
    expect.that(
        sublayer.inputs,
        "With `norm_first=False`, your code never calls the sublayer that it is given.",
    )
    expect.that(
        differ(output, residual(x, torch.zeros_like)),
        "With `dropout=0.0`, what the sublayer returns has no effect on your result. Is its edit "
        "added? And is `dropout` taken as the chance of being dropped, not of being kept?",
    )
    expect.same(
        output,
        residual(x, sublayer),
        "With `dropout=0.0`, two calls on the same input give different results. Does the rate "
        "come from the argument, and is it the chance of dropping an entry?",
    )
    for received in sublayer.inputs:
        expect.same(
            received,
            x,
            "With `norm_first=False`, the sublayer should be given `x` as it came in, and yours is "
            "given something else. In Post-LN nothing happens before the sublayer. Is the flag "
            "used, and the right way round?",
        )


def test_residual_pre_ln(Residual, sample, expect):
    """Pre-LN normalises the sublayer's input, and leaves the skip path alone.

    Post-LN passed. With `norm_first=True`, is the sublayer's edit added to `x` once, at full size,
    with nothing after the addition?
    """
    residual, x, sublayer = draw_residual(Residual, sample, "Pre-LN")
    expect(output=residual(x, sublayer))
    for received in sublayer.inputs:
        expect.same(
            received,
            residual.norm(x),
            "With `norm_first=True`, the sublayer should be given what `norm` makes of `x`, and "
            "yours is given something else. Is the flag used, and what is the norm applied to?",
        )
    expect.same(
        residual(x, torch.zeros_like),
        x,
        "With `norm_first=True` and a sublayer that returns zeros, `x` should come out unchanged, "
        "and it doesn't. In Pre-LN the skip path carries the original `x` straight to the output.",
    )


def test_residual_defaults(Residual, sample, expect):
    """The default is Post-LN, with no dropout and the norm's own `eps`.

    If error: This test gives the constructor only `d_model`. Do the other arguments have their
    defaults?

    This test gives the constructor only `d_model`, and tries an input so tiny that `eps` matters.
    Are the defaults those of the exercise, and does the norm keep its own `eps`?
    """
    x = draw_tokens(sample)
    residual, sublayer = sample.fill(Residual(x.shape[-1])), Sublayer(sample, x.shape[-1])
    expect(output=residual(x, sublayer), output_of_tiny_input=residual(x / 500, sublayer))


@BOTH_ORDERS
def test_residual_in_evaluation(Residual, sample, expect, order):
    """In evaluation, {order} drops nothing.

    It passed with `dropout=0.0`, and after `eval()` the rate should have no effect. Does it scale
    the edit, or reach the norm as its `eps`?
    """
    residual, x, sublayer = draw_residual(Residual, sample, order, sample.uniform(0.2, 0.4))
    output = residual.eval()(x, sublayer)
    expect(output=output)
    expect.same(
        output,
        residual(x, sublayer),
        RANDOM_IN_EVALUATION,
    )


def expect_dropped_at_rate(kept, rate, expect):
    """`kept` says which entries of a (batch, length, d_model) edit survived."""
    expect.that(
        abs(1 - kept.float().mean() - rate) < 0.06,
        "In training, the share of the edit's entries that are dropped is not `dropout`. Is that "
        "argument taken as the chance of being dropped, not of being kept?",
    )
    expect.that(
        all((kept == kept.roll(1, axis)).float().mean() < 0.9 for axis in range(3)),
        "In training, neighbouring entries of the edit are nearly always dropped or kept together. "
        "Does each entry get a draw of its own?",
    )


@BOTH_ORDERS
def test_residual_in_training(Residual, sample, expect, order):
    """In training, {order} drops entries of the edit, and nothing else."""
    rate, d_model = sample.uniform(0.2, 0.35), sample.named(d_model=5)
    residual = sample.fill(Residual(d_model, rate, NORM_FIRST[order]))
    token, edit = sample(d_model), 1 + sample(d_model).abs()

    # Every way to drop five entries, and the output that each would give.
    choices = torch.cartesian_prod(*[torch.tensor([False, True])] * d_model)
    residual.eval()
    possible = residual(token.repeat(len(choices), 1), lambda h: choices * edit / (1 - rate))
    expect(output_in_evaluation=possible)

    x, sublayer = token.repeat(20, 30, 1), Sublayer(sample, d_model)
    undropped = residual(x, torch.zeros_like)
    expect.same(residual(x, sublayer), residual(x, sublayer), RANDOM_IN_EVALUATION)
    residual.train()
    residual(x, sublayer)
    expect.same(
        sublayer.inputs[0],
        sublayer.inputs[-1],
        "The sublayer's input is different in training and in evaluation. Does dropout act before "
        "the sublayer? It belongs on the edit that the sublayer returns.",
    )
    expect.same(
        residual(x, torch.zeros_like),
        undropped,
        "With a sublayer that returns zeros, your result is different in training and in "
        "evaluation. Does dropout reach `x` on the skip path? Only the edit is dropped, before it "
        "is added.",
    )
    output, again = (residual(x, lambda h: edit.repeat(20, 30, 1)) for _ in range(2))
    expect.that(
        differ(output, output[0, 0]) or differ(output, again),
        f"In training, with a `dropout` above 0, your {order} gives equal tokens equal results on "
        "every call, so nothing is dropped at random. Does the rate reach the dropout, and does "
        "this branch use the dropout's result?",
    )
    distance, choice = (output[..., None, :] - possible).abs().amax(-1).min(-1)
    expect.that(
        distance.max() < 1e-3,
        "In training, each entry of the edit should be either dropped, or divided by 1 − "
        "`dropout`, and your result fits neither. Is dropout applied exactly once, at the given "
        "rate, and are the survivors scaled up?",
    )
    expect_dropped_at_rate(choices[choice], rate, expect)
    expect.that(
        differ(output, again),
        "In training, two calls give the same result. Does dropout draw afresh each time?",
    )


@BOTH_ORDERS
def test_residual_leaves_the_edit_alone(Residual, sample, expect, order):
    """In {order}, the tensor that the sublayer returns is not changed, even in training."""
    residual, x, _ = draw_residual(Residual, sample, order, dropout=0.5)
    edit = sample(*x.shape)
    returned = edit.clone()
    expect(output=residual.eval()(x, lambda _: returned))
    residual.train()(x, lambda _: returned)
    expect.same(
        returned,
        edit,
        "You change the sublayer's result in place, though the sublayer or autograd may still need "
        "it. Is there a `+=`, or an `inplace=True`?",
    )


def test_residual_is_reusable(Residual, sample, expect):
    """Each call may bring another sublayer, and any leading axes.

    Here one module gets three sublayers in turn, with two, one and four axes, and the last returns
    the very tensor that it is given. Is anything kept between calls, or assumed about the shape?
    """
    for residual, x, sublayer in draw_both_residuals(Residual, sample, leading="length"):
        expect(output=residual(x, sublayer))
        expect(output=residual(x[0], torch.sin))
        expect(output=residual(x[None, None], lambda h: h))


@BOTH_ORDERS
def test_residual_gradients(Residual, sample, expect, order):
    """In {order}, gradients flow along the skip path and through the sublayer."""
    residual, x, sublayer = draw_residual(Residual, sample, order, leading="length")
    sublayer.matrix.requires_grad_()
    output = residual(x.requires_grad_(), sublayer)
    expect(output=output)
    expect.gradients(output, residual, x=x, sublayer=sublayer.matrix)


def test_residual_dtype_and_device(Residual, sample, expect):
    """The result keeps the input's dtype and device, with dropout too."""
    for residual, x, _ in draw_both_residuals(Residual, sample, 0.25, leading="length"):
        expect(output=residual.half().eval()(x.half(), torch.sin))
        expect.that(
            residual.train()(x.half(), torch.sin).dtype == torch.float16,
            "In training, a float16 input gives a result of another dtype. Is there a new tensor, "
            "such as a dropout mask? It is float32 unless you say otherwise.",
        )
    expect.runs_on_gpu(residual.float(), x, torch.sin)


STILL_RANDOM = (
    "With `dropout=0.0`, two calls on the same input give different results. Does the rate come "
    "from the argument, and is every part made once, in `__init__`?"
)


def draw_block(EncoderLayer, sample, order="Post-LN", dropout=0.0):
    heads, d_head = sample.sizes("heads", low=2)[0], sample.integer(3, 5)
    d_model = sample.named(d_model=heads * d_head)
    batch, length, d_ff = sample.sizes("batch length d_ff", low=3)
    block = EncoderLayer(d_model, heads, d_ff, dropout=dropout, norm_first=NORM_FIRST[order])
    return sample.fill(block), 1.5 * sample(batch, length, d_model) + 0.5


def silence(block, sublayer):
    """Make one sublayer return zeros."""
    last = block.self_attention.w_o if sublayer == "attention" else block.feed_forward.down
    overwrite(last, weight=0)


def test_block_connections(EncoderLayer, sample, expect):
    """With both sublayers silenced, what is left is the two connections."""
    block, x = draw_block(EncoderLayer, sample)
    silence(block, "attention")
    silence(block, "FFN")
    output = block(x)
    expect(output=output)
    expect.same(output, block(x), STILL_RANDOM)
    expect.same(
        output,
        block.feed_residual.norm(block.self_residual.norm(x)),
        "With `norm_first=False` and both sublayers returning zeros, `x` should just pass through "
        "the norm of `self_residual` and then that of `feed_residual`, and it doesn't. Do both get "
        "`norm_first`, and is all the adding and normalising left to them, one after the other?",
    )


def test_block_feed_forward(EncoderLayer, sample, expect):
    """With attention silenced, the FFN runs inside its own connection.

    With both sublayers silenced, your result matched. Does the FFN run once, on what
    `feed_residual` hands it, and is its output that connection's whole edit?
    """
    block, x = draw_block(EncoderLayer, sample)
    silence(block, "attention")
    output = block(x)
    expect(output=output)
    expect.same(output, block(x), STILL_RANDOM)


def test_block_attention(EncoderLayer, sample, expect):
    """With the FFN silenced, every token attends to its whole sentence.

    The FFN's half passed. Does the attention have `n_heads` heads, and is its output, as it is, the
    edit that `self_residual` receives?
    """
    block, x = draw_block(EncoderLayer, sample)
    silence(block, "FFN")
    output = block(x)
    expect(output=output)
    expect.same(output, block(x), STILL_RANDOM)
    other = x.clone()
    other[0, -1] = sample(x.shape[-1])
    changed = block(other)
    expect_unmoved(
        expect,
        lambda: block(x)[1:],
        changed[1:],
        "Changing one sentence changes the output of another. Does the attention get its input "
        "with the batch axis first?",
    )
    expect.that(
        not torch.equal(output[0, :-1], changed[0, :-1]),
        "With no mask, changing a sentence's last token has no effect on the tokens before it. "
        "Does the attention's work reach the output, and does the block make no mask of its own?",
    )


def test_block_post_ln(EncoderLayer, sample, expect):
    """Attention comes first, and the FFN works on its result.

    Each sublayer passed while the other was silenced. Does the FFN's half start from the result of
    the attention's half?
    """
    block, x = draw_block(EncoderLayer, sample)
    expect(output=block(x))


def test_block_pre_ln(EncoderLayer, sample, expect):
    """With `norm_first`, both sublayers read normalised tokens.

    Post-LN passed. In Pre-LN, a connection hands its sublayer a normalised tensor. Do the queries,
    the keys, the values and the FFN all use what they are handed?
    """
    block, x = draw_block(EncoderLayer, sample, "Pre-LN")
    expect(output=block(x))
    silence(block, "attention")
    silence(block, "FFN")
    expect.same(
        block(x),
        x,
        "With `norm_first=True` and both sublayers returning zeros, `x` should come out unchanged, "
        "and it doesn't. Does `norm_first` reach both connections, and is all the adding and "
        "normalising left to them?",
    )


def test_block_defaults(EncoderLayer, sample, expect):
    """The default is Post-LN with no dropout, and the sizes come from the arguments.

    This test leaves out `dropout` and `norm_first`, and tries one head and two. Are the defaults
    those of the exercise, and does every size come from an argument?
    """
    batch, length, d_ff = sample.sizes("batch length d_ff", low=3)
    d_model = sample.named(d_model=2 * sample.integer(4, 7))
    for heads in (1, 2):
        block = sample.fill(EncoderLayer(d_model, heads, d_ff))
        expect(output=block(sample(batch, length, d_model)))


@BOTH_ORDERS
def test_block_hides_padding(EncoderLayer, sample, expect, order):
    """In {order}, a padding mask hides keys.

    It passed without a mask. Does the mask reach the attention just as it was given, and is it used
    nowhere else?
    """
    block, x = draw_block(EncoderLayer, sample, order)
    real = torch.ones(x.shape[:2], dtype=torch.bool)
    real[0, -1] = real[1, 0] = real[2, 2:] = False
    mask = real[:, None, None]
    output = block(x, mask)
    expect.that(
        output.shape == x.shape,
        "With a mask, your output does not have the input's shape. Is the mask given more axes? It "
        "already broadcasts to (batch, heads, queries, keys).",
    )
    output = output[real]
    expect(output_at_real_tokens=output)
    expect_unmoved(
        expect,
        lambda: block(x, mask)[real],
        block(torch.where(real[..., None], x, sample(*x.shape)), mask)[real],
        "Tokens that the mask hides still affect the others. Does the mask reach the attention "
        "just as it was given? True means may attend.",
    )


def test_block_with_a_causal_mask(EncoderLayer, sample, expect):
    """A mask may differ from query to query, and holds for one call only.

    A padding mask passed. This one has shape (length, length), and the next call has none. Is a
    mask passed on as it is, and forgotten after its call?
    """
    block, x = draw_block(EncoderLayer, sample)
    positions = torch.arange(x.shape[1])
    expect(output=block(x, mask=positions[:, None] >= positions), next_output=block(x))


def test_block_with_a_mask_for_each_head(EncoderLayer, sample, expect):
    """A mask with three axes is (heads, length, length).

    Masks with two and four axes passed. Shapes line up from the right, so the first of three axes
    is the heads'. Is the mask reshaped on its way?
    """
    batch, heads, length, d_ff = sample.sizes("batch heads length d_ff", low=3)
    d_model = sample.named(d_model=4 * heads)
    block = sample.fill(EncoderLayer(d_model, heads, d_ff))
    expect(output=block(sample(batch, length, d_model), sample(heads, length, length) > -0.3))


def test_block_in_evaluation(EncoderLayer, sample, expect):
    """In evaluation, nothing is dropped.

    It passed with `dropout=0.0`, and after `eval()` the rate should have no effect. Does each
    argument reach the connections in the right place?
    """
    block, x = draw_block(EncoderLayer, sample, dropout=sample.uniform(0.2, 0.4))
    output = block.eval()(x)
    expect(output=output)
    expect.same(
        output,
        block(x),
        "After `eval()`, two calls on the same input give different results. Does the block have a "
        "dropout of its own? The two connections do all the dropping.",
    )


@pytest.mark.parametrize("sublayer", ["attention", "FFN"])
def test_block_in_training(EncoderLayer, sample, expect, sublayer):
    """In training, the edit of the {sublayer} goes through dropout once."""
    rate = sample.uniform(0.2, 0.35)
    block, x = draw_block(EncoderLayer, sample, "Pre-LN", rate)
    silence(block, "FFN" if sublayer == "attention" else "attention")
    x = sample(sample.named(batch=40), sample.named(length=11), x.shape[-1])
    whole = block.eval()(x) - x
    expect(edit_in_evaluation=whole[0])
    edit = block.train()(x) - x
    expect.that(
        differ(edit, whole),
        f"With only the {sublayer} at work, your result is the same in training as in evaluation, "
        "so nothing is dropped. Does `dropout` reach both connections?",
    )
    kept = (edit - whole / (1 - rate)).abs() < 1e-3
    expect.that(
        (kept | (edit.abs() < 1e-3)).all(),
        "In training, each entry of what a Pre-LN block adds to `x` should be either dropped, or "
        "divided by 1 − `dropout`, and yours are not. Is there another rate, or a second dropout? "
        "The two connections do all the dropping.",
    )
    expect_dropped_at_rate(kept, rate, expect)


def test_block_gradients(EncoderLayer, sample, expect):
    """Gradients reach the input and every parameter."""
    block, x = draw_block(EncoderLayer, sample)
    output = block(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, block, x=x)


def test_block_dtype_and_device(EncoderLayer, sample, expect):
    """The result keeps the input's dtype and device."""
    block, x = draw_block(EncoderLayer, sample, "Pre-LN")
    expect(output=block.half()(x.half()), tolerance=3e-2)
    expect.runs_on_gpu(block.float(), x)
