"""Lesson 10's visible tests, which `check(...)` runs.

A test's first argument is your answer. `sample` draws inputs, and `expect` records what came back,
to be compared with a recording of the reference.
"""

import copy

import pytest
import torch
from torch import nn

HALF = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
LONGEST_TRIED = 5000
STILL_RANDOM = (
    "Two calls on the same input give different results. Is there dropout, which Part II does "
    "without, or a part that is made in `forward` and not in `__init__`?"
)

# What a message calls each recorded value, and then its axes.
TOKENS = ("Your result", "batch length d_model", "... d_model")
VALUES = {
    "RMSNorm": {"output": TOKENS},
    "SwiGLU": {"output": TOKENS},
    "rope": {
        "output": ("Your result", "batch heads length d_head", "... length d_head", "... d_head"),
        "first_pair": ("Pair 0 of your result (channels 0 and d_head/2)", "batch heads length 2"),
        "angles": "The list of the angles, between −π and π, by which the pairs turn at position 1",
    },
    "RotaryAttention": {
        "output": TOKENS,
        "weights": (
            "Your result, which here should be the matrix of attention weights,",
            "queries keys",
        ),
        "first_token": ("Your result for each first token", "batch d_model"),
        "ending": ("The part of your result for the last tokens", "batch tokens d_model"),
    },
    "Block": {"output": TOKENS},
    "LanguageModel": {
        "logits": ("Your result", "batch length vocab_size"),
        "shape_of_logits": "The shape of your result",
        "first_logits": ("The part of your result for the ids below 20", "batch length ids"),
    },
}


def draw_tokens(sample, leading="batch length"):
    return sample(*sample.sizes(leading, low=3), *sample.sizes("d_model", low=6))


def overwrite(layer, weight):
    with torch.no_grad():
        layer.weight[...] = weight


def apart(a, b):
    """Whether two results are further apart than rounding explains. NaN is not."""
    return bool(((a - b).abs() > 1e-3).any())


def near(a, b):
    """Whether two results agree but for rounding. NaN does not."""
    return bool(((a - b).abs() <= 1e-3).all())


def differ(a, b):
    """Whether there is any difference at all, however small."""
    return not torch.equal(a, b)


def has_effect(layer, run):
    """Whether the result of `run()` depends on the layer's weight."""
    before, weight = run().clone(), layer.weight.detach().clone()
    overwrite(layer, 2 * weight + 0.5)
    after = run().clone()
    overwrite(layer, weight)
    return differ(before, after)


def draw_norm(RMSNorm, sample, leading="batch length", **settings):
    x = draw_tokens(sample, leading)
    return sample.fill(RMSNorm(x.shape[-1], **settings)), x


def test_norm_without_gain(RMSNorm, sample, expect):
    """With a gain of 1, each token is divided by its root mean square.

    If numbers: For the worked table's token (1, 3, 5, 7), is the number under your root 21?
    """
    norm, x = draw_norm(RMSNorm, sample)
    overwrite(norm, 1)
    output = norm(x)
    expect(output=output)
    if output.shape != x.shape:
        return
    others_changed = 3 * sample(*x.shape)
    others_changed[1, 1] = x[1, 1]
    expect.same(
        output[1, 1],
        norm(others_changed)[1, 1],
        "One token's output changes when only other tokens do. Does its size come from its own "
        "features, along the last axis and no other?",
    )
    expect.that(
        near(output, 0) or not near(output.mean(-1), 0),
        "Every token comes out with a mean of 0, as from LayerNorm. RMSNorm subtracts nothing.",
    )


def test_norm_with_gain(RMSNorm, sample, expect):
    """Each feature has its own gain.

    With a gain of 1 your result is right. Does `weight` multiply each token once, after it has been
    normalised?
    """
    norm, x = draw_norm(RMSNorm, sample)
    expect(output=norm(x))
    expect.that(
        has_effect(norm, lambda: norm(x)),
        "Changing `weight` has no effect on your result. Does `forward` use it?",
    )


def test_norm_when_new(RMSNorm, sample, expect):
    """A new module has a gain of 1."""
    _, x = draw_norm(RMSNorm, sample)
    new = RMSNorm(x.shape[-1])
    expect(output=new(x))
    expect.that(
        (new.weight == 1).all(),
        "`weight` does not start at 1 in every feature. A new norm should pass the normalised "
        "token on as it is.",
    )


def test_norm_with_other_axes(RMSNorm, sample, expect):
    """There may be any number of leading axes, or none, and the mode makes no difference.

    Three axes work. Does your code assume three, or depend on the mode or on an earlier call?
    """
    norm, x = draw_norm(RMSNorm, sample, "groups batch length")
    expect(output=norm(x[:2, :2]))
    expect(output=norm(x[0, 0]))
    expect(output=norm.eval()(x[0, 0, 0]))


def test_norm_with_a_large_eps(RMSNorm, sample, expect):
    """The `eps` that is given is added to the mean square.

    The default `eps` is too small to matter for ordinary inputs, and this one is not. Is it added
    once, as it is, to the mean square under the root?
    """
    norm, x = draw_norm(RMSNorm, sample, eps=sample.uniform(0.3, 0.6))
    output = norm(x)
    expect(output=output)
    other = RMSNorm(x.shape[-1], eps=5.0)
    other.load_state_dict(norm.state_dict())
    expect.that(
        differ(output, other(x)),
        "The argument `eps` has no effect on your result. Is it left out of the formula, or does "
        "a fixed number stand in its place?",
    )


def test_norm_of_tiny_and_huge_inputs(RMSNorm, sample, expect):
    """Tiny and huge inputs are accurate with the default `eps`.

    A large `eps` works. Is the default still 1e-6, is it the only thing that protects the division,
    and is nothing cut off?
    """
    norm, x = draw_norm(RMSNorm, sample)
    expect(output=norm(x / 1000))
    expect(output=norm(x * 1e6))


def test_norm_gradients(RMSNorm, sample, expect):
    """Gradients reach the input and the gain, even for a token of zeros.

    If NaN: One token here is all zeros, and a root has an infinite slope at zero. Is `eps` already
    under every root that you take?
    """
    norm, x = draw_norm(RMSNorm, sample, eps=0.1)
    x[0, 0] = 0
    output = norm(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, norm, x=x)


def test_norm_dtype_and_device(RMSNorm, sample, expect):
    """The result keeps the input's dtype and device."""
    norm, x = draw_norm(RMSNorm, sample)
    expect(output=norm.half()(x.half()))
    expect.runs_on_gpu(norm.float(), x)


def test_norm_of_large_float16_inputs(RMSNorm, sample, expect):
    """In float16, features may be in the thousands.

    Small features work in float16. It ends at 65,504, so the square of 256 is already ∞. Are the
    features in a wider dtype at the moment when they are squared?
    """
    norm, x = draw_norm(RMSNorm, sample)
    expect(output=norm.half()((2000 * x).half()))


def draw_network(SwiGLU, sample, leading="batch length"):
    x = draw_tokens(sample, leading)
    return sample.fill(SwiGLU(x.shape[-1], *sample.sizes("d_ff", low=7))), x


def test_network_values(SwiGLU, sample, expect):
    """The bent gate multiplies the second projection, and `down` maps the product back."""
    network, x = draw_network(SwiGLU, sample)
    output = network(x)
    expect(output=output)
    expect.same(output, network(x), STILL_RANDOM)
    for name in ("gate", "up", "down"):
        expect.that(
            has_effect(getattr(network, name), lambda: network(x)),
            f"Changing the weight of `{name}` has no effect. Does `forward` use that layer?",
        )
    overwrite(network.up, -network.up.weight)
    flipped = network(x)
    overwrite(network.up, 0)
    expect.that(
        not apart(network(x), 0),
        "When `up` gives zeros your output should be zero, and it is not. The two branches are "
        "multiplied, and the skip connection belongs to the block. Is something added?",
    )
    expect.same(
        flipped,
        -output,
        "Flipping the sign of `up` should just flip the sign of the output, and it doesn't. Is "
        "anything bent besides the gate?",
    )


def test_network_with_other_axes(SwiGLU, sample, expect):
    """There may be any number of leading axes, or none, and the mode makes no difference.

    Three axes work. Does your code assume three, or depend on the mode or on an earlier call?
    """
    network, x = draw_network(SwiGLU, sample, "groups batch length")
    expect(output=network(x[:2, :2]))
    expect(output=network(x[0, 0]))
    expect(output=network.eval()(x[0, 0, 0]))


def test_network_gradients(SwiGLU, sample, expect):
    """Gradients reach the input and all three layers."""
    network, x = draw_network(SwiGLU, sample)
    output = network(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, network, x=x)


def test_network_of_large_inputs(SwiGLU, sample, expect):
    """Large inputs give the right result, and finite gradients.

    If NaN: Ordinary inputs work. Do you take an exponential of your own? It overflows for a gate
    that is far from zero, and torch's `sigmoid` and `silu` don't.

    If numbers: Ordinary inputs work. Is anything cut off?
    """
    network, x = draw_network(SwiGLU, sample)
    x = (200 * x).requires_grad_()
    output = network(x)
    expect(output=output)
    expect.gradients(output, x=x)


def test_network_dtype_and_device(SwiGLU, sample, expect):
    """The result keeps the input's dtype and device."""
    network, x = draw_network(SwiGLU, sample)
    expect(output=network.half()(x.half()), tolerance=2e-2)
    expect.runs_on_gpu(network.float(), x)


def draw_heads(sample, d_head=None):
    """Vectors of shape (batch, heads, length, d_head), and the positions 0, 1, 2, ..."""
    d_head = sample.named(d_head=d_head or 2 * sample.integer(4, 7))
    sample.named(pairs=d_head // 2)
    batch, heads = sample.named(batch=4 if d_head == 2 else 2), sample.named(heads=3)
    (length,) = sample.sizes("length", low=5)
    return sample(batch, heads, length, d_head), torch.arange(length)


def pair_lengths(x):
    return x.unflatten(-1, (2, -1)).norm(dim=-2)


def test_rope_of_one_pair(rope, sample, expect):
    """With two channels, a vector turns anticlockwise by its position, in radians.

    If numbers: There is only pair 0 here, whose frequency is 1. At position 1, does (1, 0) become
    (0.54, 0.84), and (0, 1) become (−0.84, 0.54)?
    """
    x, positions = draw_heads(sample, d_head=2)
    output = rope(x, positions)
    expect(output=output)
    if output.shape != x.shape:
        return
    expect.same(
        pair_lengths(output),
        pair_lengths(x),
        "Your result changes the length of a pair, which a rotation never does. Does each new "
        "channel mix the two old ones, one times the cosine and one times the sine, with exactly "
        "one minus sign among the four terms?",
    )
    expect.same(
        output[..., 0, :],
        x[..., 0, :],
        "At position 0 the angle is 0, so a vector should come back as it is, and yours doesn't. "
        "What are your cosine and your sine there, and which channel does each multiply?",
    )


def test_rope_pairs_the_halves(rope, sample, expect):
    """Channel i and channel i + d_head/2 make a pair.

    A single pair works. Among several, pair 0 is the first channel of each half, and its frequency
    is still 1. What does your code give for section 3's worked example?
    """
    x, positions = draw_heads(sample)
    half = x.shape[-1] // 2
    output = rope(x, positions)
    expect(first_pair=output[..., ::half])
    alone = torch.zeros_like(x)
    alone[..., ::half] = x[..., ::half]
    expect.that(
        not apart(rope(alone, positions)[alone == 0], 0),
        "What starts in channels 0 and d_head/2 should stay in those two, and yours reaches other "
        "channels. Is the first half paired with the second, and does each result go back where "
        "it came from?",
    )
    expect.same(
        pair_lengths(output),
        pair_lengths(x),
        "With several pairs, a pair changes its length. Channels i and i + d_head/2 must turn "
        "together by one angle. Are the angles laid out in the same way as the channels?",
    )


def test_rope_frequencies(rope, sample, expect):
    """Each pair turns more slowly than the one before.

    Pair 0 is right. With d_head = 8 and the default base, the four frequencies should be 1, 0.1,
    0.01 and 0.001. Is your exponent 2i / d_head, where i counts pairs?
    """
    x, positions = draw_heads(sample, d_head=8)
    arrows = torch.zeros_like(x)
    arrows[..., :4] = 1  # every pair is (1, 0)
    turned = rope(arrows, positions)[0, 0, 1]
    expect(angles=turned[4:].atan2(turned[:4]).tolist())
    expect(output=rope(x, positions))


def test_rope_at_given_positions(rope, sample, expect):
    """Positions may start anywhere, and come in any order.

    The positions 0, 1, 2, ... work. Does each row's angle come from its own entry of `positions`,
    on this call?
    """
    x, positions = draw_heads(sample)
    output = rope(x, positions + sample.integer(5, 20))
    expect(output=output)
    expect.that(
        differ(output, rope(x, positions)),
        "Adding a number to every position has no effect on your result. Do the angles come from "
        "the values in `positions` on this call, and not from the rows' indices?",
    )
    expect(output=rope(x[:1], sample.ids(len(positions), high=40)))


def test_rope_with_another_base(rope, sample, expect):
    """The frequencies follow `base`.

    The default base works. Is 10000 written into your formula, or kept from an earlier call?
    """
    x, positions = draw_heads(sample)
    usual = rope(x, positions)
    output = rope(x, positions, base=sample.uniform(20, 200))
    expect(output=output)
    expect.that(
        differ(output, usual),
        "The argument `base` has no effect on your result. Does a fixed number stand in its "
        "place, or are the frequencies kept from an earlier call?",
    )


def test_rope_with_other_axes(rope, sample, expect):
    """There may be any number of leading axes, or none, and a single token.

    Four axes work. Do you count axes from the left, or drop one because its size is 1?
    """
    x, positions = sample(2, 3, 5, 8), torch.arange(5)
    expect(output=rope(x[0], positions))
    expect(output=rope(x[0, 0], positions))
    expect(output=rope(x[None, :1, :2], positions))
    expect(output=rope(x[:1, :, -1:], positions[-1:]))


def test_rope_of_split_heads(rope, sample, expect):
    """The input may have been transposed, as heads are when they are split.

    If error: These shapes work when the entries lie in order in memory. Here they don't. Do you use
    `view` where `reshape` is needed?
    """
    x, positions = draw_heads(sample)
    expect(output=rope(x.transpose(1, 2).contiguous().transpose(1, 2), positions))


def test_rope_at_late_positions(rope, sample, expect):
    """Positions in the thousands work.

    If numbers: Early positions work. Do the angles keep all the digits of float32, with no limit on
    the position?

    Early positions work. Is there a table of a fixed size?
    """
    x, positions = draw_heads(sample)
    expect(output=rope(x[:1], positions + sample.integer(9000, 12000)), tolerance=1e-2)


def test_rope_gradients(rope, sample, expect):
    """Gradients reach the input."""
    x, positions = draw_heads(sample)
    output = rope(x.requires_grad_(), positions)
    expect(output=output)
    expect.gradients(output, x=x)


def test_rope_dtype_and_device(rope, sample, expect):
    """The result keeps the input's dtype and device.

    It works in float32 on the CPU. A half-precision tensor times a float32 one is float32, and a
    new tensor is on the CPU. Does your result follow `x` all the same?
    """
    x, positions = draw_heads(sample)
    expect(output=rope(x[:1].half(), positions))
    expect.runs_on_gpu(rope, x, positions)


@HALF
def test_rope_late_in_half_precision(rope, sample, expect, dtype):
    """In {dtype}, late positions are still accurate.

    Late positions work in float32, and 16 bits can't hold them. Do the positions, the frequencies
    and the angles all stay in float32, whatever the dtype of `x`?
    """
    x, positions = draw_heads(sample)
    expect(output=rope(x[:1].to(dtype), positions + sample.integer(4200, 6000)))


def draw_attention(RotaryAttention, sample, heads=None, **settings):
    d_head = sample.named(d_head=2 * sample.integer(2, 4))
    heads = heads or sample.named(heads=sample.integer(2, 4))
    d_model = sample.named(d_model=heads * d_head)
    (batch,), (length,) = sample.sizes("batch"), sample.sizes("length", low=4)
    attention = sample.fill(RotaryAttention(d_model, heads, **settings))
    return attention, sample(batch, length, d_model)


def test_attention_with_equal_scores(RotaryAttention, sample, expect):
    """When all scores are 0, each token gets the average of the values up to its own.

    If numbers: The weights of `w_q` and `w_k` are zero here, so the first token's result should be
    its own vector after `w_v` and `w_o`, and the second's the average of two such vectors. Are
    they?
    """
    attention, x = draw_attention(RotaryAttention, sample)
    overwrite(attention.w_q, 0)
    overwrite(attention.w_k, 0)
    output = attention(x)
    expect(output=output)
    if output.shape != x.shape:
        return
    expect.same(output, attention(x), STILL_RANDOM)
    for name in ("w_v", "w_o"):
        expect.that(
            has_effect(getattr(attention, name), lambda: attention(x)),
            f"Changing `{name}` has no effect here. Do the values pass through it?",
        )
    changed = x.clone()
    changed[:, -1] += 1
    expect.same(
        output[:, :-1],
        attention(changed)[:, :-1],
        "Changing the last token changes the output of earlier ones, so they can see the future. "
        "Does a causal mask reach the attention, with True for may attend, and do splitting and "
        "merging the heads keep the tokens apart?",
    )
    expect.that(
        differ(output[:, -1], attention(changed)[:, -1]),
        "Changing the last token has no effect on its own output. Does the mask let each token "
        "see itself?",
    )
    repeated = attention(x[:, :1].repeat(1, x.shape[1], 1))
    expect.same(
        repeated[:, -1],
        repeated[:, 0],
        "A sentence of one repeated token should give the same output everywhere, since it "
        "averages equal values, and yours doesn't. Is the input or are the values rotated? Does "
        "each query's row of weights sum to 1?",
    )
    overwrite(attention.w_v, 0)
    expect.that(
        not apart(attention(x), 0),
        "When all values are zero the output should be zero, and yours is not. Do you add the "
        "input to it? The skip connection belongs to the block.",
    )


def test_attention_depends_on_offsets(RotaryAttention, sample, expect):
    """When all tokens have the same query and the same key, a score depends on the offset alone.

    With scores of 0 and several heads, your result is right. Here there is one head, and the scores
    matter. What happens to a query and a key between their projections and the softmax?
    """
    n = sample.named(d_head=2 * sample.integer(3, 6))
    attention = sample.fill(RotaryAttention(n, 1))
    # With one-hot tokens and these layers, the output is the matrix of attention weights.
    overwrite(attention.w_q, 0.5 + 0.3 * sample(n, 1))
    overwrite(attention.w_k, 1 + 0.3 * sample(n, 1))
    overwrite(attention.w_v, torch.eye(n))
    overwrite(attention.w_o, torch.eye(n))
    weights = attention(torch.eye(n).repeat(2, 1, 1))[0]
    expect(weights=weights)
    if weights.shape != (n, n) or not (near(weights.sum(-1), 1) and near(weights.triu(1), 0)):
        return  # the fault is not in the scores
    expect.that(
        not near(weights[-1], 1 / n),
        "With one head, the last token gives equal keys equal weights, wherever they stand. Does "
        "what `rope` returns reach the attention? And do the tokens lie along the second-to-last "
        "axis of what you give it, rather than the heads?",
    )
    one_back = weights.diagonal(-1) / weights.diagonal()[1:]
    expect.same(
        one_back[1:],
        one_back[:-1],
        "The same query and key, one place apart, get different scores in different places. Are "
        "both rotated, after their projections, with the same positions and the same base? Only "
        "then do the rotations cancel.",
        tolerance=1e-3,
    )
    for name in ("w_q", "w_k"):
        expect.that(
            has_effect(getattr(attention, name), lambda: attention(torch.eye(n)[None])),
            f"Changing `{name}` has no effect. Are the scores made without it?",
        )


def test_attention_with_one_head(RotaryAttention, sample, expect):
    """With one head, each token has its own query, key and value.

    It works when all tokens have the same query and key. Is each made from its own token, as it
    came in, and is each sentence kept apart from the others?
    """
    attention, x = draw_attention(RotaryAttention, sample, heads=1)
    expect(output=attention(x))


def test_attention_with_several_heads(RotaryAttention, sample, expect):
    """Each head is rotated and scored on its own.

    One head works. With several, d_head and d_model differ. Which of the two do your rotation and
    your scale go by?
    """
    attention, x = draw_attention(RotaryAttention, sample)
    expect(output=attention(x))


def test_attention_with_another_base(RotaryAttention, sample, expect):
    """The rotation follows `rope_base`.

    The default base works. Does `rope_base` reach both the rotation of the queries and that of the
    keys?
    """
    attention, x = draw_attention(RotaryAttention, sample, rope_base=sample.uniform(3, 9))
    expect(output=attention(x))


def test_attention_is_reusable(RotaryAttention, sample, expect):
    """Each call may have another length, down to one token, in training or in evaluation.

    Here one module is called four times, with other shapes. Is anything kept from one call to the
    next, or an axis dropped because its size is 1?
    """
    attention, x = draw_attention(RotaryAttention, sample)
    expect(output=attention(x[:, :3]))
    expect(output=attention(x))
    expect(output=attention.eval()(x[:1]))
    expect(output=attention(x[:, :1]))


def test_attention_gradients(RotaryAttention, sample, expect):
    """Gradients reach the input and all four layers."""
    attention, x = draw_attention(RotaryAttention, sample)
    output = attention(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, attention, x=x)


def test_attention_dtype_and_device(RotaryAttention, sample, expect):
    """The result keeps the input's dtype and device."""
    attention, x = draw_attention(RotaryAttention, sample)
    expect(output=attention.half()(x.half()), tolerance=2e-2)
    expect.runs_on_gpu(attention.float(), x)


def test_attention_with_large_scores(RotaryAttention, sample, expect):
    """The future stays hidden even when scores are very large.

    Ordinary inputs work. Here the scores run to about a million. Does your mask block a pair
    outright, or only lower its score?
    """
    attention, x = draw_attention(RotaryAttention, sample)
    expect(first_token=attention(1000 * x)[:, 0])


def test_attention_late_in_bfloat16(RotaryAttention, sample, expect):
    """In bfloat16, late tokens keep their own positions.

    If numbers: This input has nearly 300 tokens, and bfloat16 can't count beyond 256. Are your
    positions integers, whatever the dtype of `x`?
    """
    attention = sample.fill(RotaryAttention(2, 1))
    with torch.no_grad():
        for layer, gain in zip("qkvo", (2, 2, 1, 1), strict=True):
            getattr(attention, f"w_{layer}").weight.copy_(gain * torch.eye(2))
    # Only the last tokens have values, and their weights depend on their exact offsets.
    x = torch.zeros(1, sample.integer(280, 300), 2)
    turns = 6.3 * torch.tensor(sample.rng.uniform(size=16))
    x[0, -16:] = 1.5 * torch.stack([turns.cos(), turns.sin()], dim=-1)
    expect(ending=attention.bfloat16()(x.bfloat16())[:, -16:], tolerance=0.1)


def longest_table(module):
    """The longest axis of any tensor that the module or one of its parts holds."""
    held = [*module.buffers(), *(x for part in module.modules() for x in vars(part).values())]
    return max((n for x in held if isinstance(x, torch.Tensor) for n in x.shape), default=0)


def test_attention_on_a_long_input(RotaryAttention, sample, expect):
    """There is no longest input, and a token sees all that came before.

    Short inputs work. Is there a mask or a table of a fixed size, or a limit to how far back a
    token may look?
    """
    attention = sample.fill(RotaryAttention(4, 1, 1e5)).requires_grad_(False)
    rows = longest_table(attention)
    output = attention(sample(1, sample.integer(130, 150), 4))
    expect(first_token=output[:, 0], ending=output[:, -8:], tolerance=5e-3)
    if 130 <= rows <= LONGEST_TRIED:  # a very long input is slow, so it needs a reason
        attention(sample(1, rows + 1, 4))


class StandIn(nn.Module):
    """Plays the attention: it mixes tokens, and notes the arguments of each call."""

    def __init__(self, d_model):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(d_model, d_model))
        self.calls = []

    def forward(self, x, *others):
        self.calls.append((x, others))
        return torch.tanh(x.cumsum(dim=-2) @ self.weight / 2)


def draw_block(Block, sample, **settings):
    x = 1.5 * draw_tokens(sample) + 0.5
    d_model, (d_ff,) = x.shape[-1], sample.sizes("d_ff", low=7)
    return sample.fill(Block(StandIn(d_model), d_model, d_ff, **settings)), x


def test_block_skip_paths(Block, sample, expect):
    """With both sublayers silenced, the input comes out unchanged."""
    block, x = draw_block(Block, sample)
    overwrite(block.attention, 0)
    overwrite(block.feed_forward.down, 0)
    output = block(x)
    expect(output=output)
    expect.same(
        output,
        x,
        "When both sublayers return zeros, `x` should come out unchanged, and it doesn't. Can you "
        "get from `x` to the output through nothing but sums, and by just one path?",
    )


def test_block_attention(Block, sample, expect):
    """The attention reads the normalised input, and its result is added to the input.

    With both sublayers silent, your result is right. The attention returns one tensor, not a pair.
    Does all of it reach the output, as it is?
    """
    block, x = draw_block(Block, sample)
    overwrite(block.feed_forward.down, 0)
    output = block(x)
    expect(output=output)
    calls = list(block.attention.calls)
    expect.that(
        len(calls) == 1,
        "Your block does not call the given attention exactly once. A cache remembers every call.",
    )
    expect.same(output, block(x), STILL_RANDOM)
    if not calls:
        return
    expect.same(
        calls[0][0],
        block.attention_norm(x),
        "The attention should be given the block's input after `attention_norm`, and it gets "
        "something else. Does a norm come before it, and which of the two?",
    )


def test_block_feed_forward(Block, sample, expect):
    """With the attention silenced, the SwiGLU's result is added to the input.

    With the feed-forward network silent, your result is right. Does `feed_forward` run once, on the
    result of `feed_norm`, and does its own result reach the output as it is?
    """
    block, x = draw_block(Block, sample)
    overwrite(block.attention, 0)
    output = block(x)
    expect(output=output)
    expect.same(output, block(x), STILL_RANDOM)
    expect.that(
        has_effect(block.feed_norm, lambda: block(x)),
        "Changing the gain of `feed_norm` has no effect. Does the feed-forward network read that "
        "norm's result, and does its own result reach the output?",
    )


def test_block_values(Block, sample, expect):
    """Attention comes first, and the SwiGLU works on the sum.

    Each sublayer works when the other is silent. Do the second norm and the second skip path both
    start from the first sum?
    """
    block, x = draw_block(Block, sample)
    expect(output=block(x))


def test_block_passes_arguments_on(Block, sample, expect):
    """Further arguments go to the attention, just as they came.

    It works without them. They may be anything, even None. Do they go to the attention alone, one
    by one?
    """
    block, x = draw_block(Block, sample)
    cache = []
    for given in ((cache,), (None, cache, 7), ()):
        expect(output=block(x[:2], *given))
        _, received = block.attention.calls[-1]
        expect.that(
            [id(each) for each in received] == [id(each) for each in given],
            "After its input, the attention does not get exactly the further arguments that the "
            "block got. It should get all of them, one by one and not as a tuple, and no others.",
        )


def test_block_eps(Block, sample, expect):
    """Both norms use the given `eps`, which is 1e-6 by default.

    It works when `eps` is negligible. Does the argument reach both norms, and is its default still
    1e-6?
    """
    block, x = draw_block(Block, sample, eps=sample.uniform(1, 2))
    expect(output=block(x))
    usual = sample.fill(Block(StandIn(x.shape[-1]), x.shape[-1], 5))
    expect(output=usual(x / 1000))


def test_block_gradients(Block, sample, expect):
    """Gradients reach the input and every parameter."""
    block, x = draw_block(Block, sample)
    output = block(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, block, x=x)


def test_block_dtype_and_device(Block, sample, expect):
    """The result keeps the input's dtype and device, in evaluation too."""
    block, x = draw_block(Block, sample)
    expect(output=block.eval().half()(x.half()), tolerance=3e-2)
    expect.runs_on_gpu(block.float(), x)


def named_from_tokens(model):
    """The same model, listed so that a tied table goes by the name `tokens.weight`."""
    table = getattr(getattr(model, "tokens", None), "weight", None)
    view = copy.copy(model)
    view._modules = dict(sorted(model._modules.items(), key=lambda item: item[0] != "tokens"))
    view._parameters = {name: p for name, p in model._parameters.items() if p is not table}
    return view


def draw_sizes(sample):
    """(vocab_size, d_model, n_heads, d_ff), and ids that include 0 but not the last token."""
    heads = sample.named(heads=sample.integer(2, 4))
    d_model = sample.named(d_model=4 * heads)
    (batch,), (length, d_ff) = sample.sizes("batch"), sample.sizes("length d_ff", low=4)
    (vocab_size,) = sample.sizes("vocab_size", low=13)
    ids = sample.ids(batch, length, high=vocab_size - 1)
    ids[0, 1] = 0
    return (vocab_size, d_model, heads, d_ff), ids


def draw_model(LanguageModel, sample, n_layers=2):
    sizes, ids = draw_sizes(sample)
    model = LanguageModel(*sizes, n_layers)
    sample.fill(named_from_tokens(model))
    return model, ids


def test_model_has_one_table(LanguageModel, sample, expect):
    """Every position gets a logit for every token, and there is only one table.

    If numbers: The shape should be (batch, length, vocab_size).
    """
    sizes, ids = draw_sizes(sample)
    model = LanguageModel(*sizes, 2)
    expect(shape_of_logits=list(model(ids).shape))
    tables = [p for p in model.parameters() if sorted(p.shape) == [sizes[1], sizes[0]]]
    expect.that(
        len(tables) <= 1,
        "Your model has a second table, so the head is not tied. Even if it starts from the same "
        "numbers, it is a parameter of its own and gets its own gradient. The head must use the "
        "very parameter that `tokens` holds.",
    )


def test_model_without_its_blocks(LanguageModel, sample, expect):
    """With the blocks silenced, a token's normalised row is compared with every row.

    If numbers: The blocks add nothing here. Does your model do anything besides the look-up, the
    closing norm and a plain dot product with each row, in that order?
    """
    model, ids = draw_model(LanguageModel, sample)
    for block in model.layers:
        overwrite(block.attention.w_o, 0)
        overwrite(block.feed_forward.down, 0)
    logits = model(ids)
    expect(logits=logits)
    expect.same(logits, model(ids), STILL_RANDOM)
    expect.that(
        not (near(logits.sum(-1), 1) or near(logits.exp().sum(-1), 1)),
        "At every position, your result sums to 1, or its exponentials do. Is there a softmax at "
        "the end? The model should return raw logits, and leave that to the loss.",
    )
    expect.that(
        has_effect(model.norm, lambda: model(ids)),
        "Changing the gain of `norm` has no effect. Is the closing norm applied? Nothing else "
        "normalises the stream of a Pre-Norm stack.",
    )
    expect.same(
        logits.flip(1),
        model(ids.flip(1)),
        "Even with the blocks silenced, a token's logits depend on where it stands. Are positions "
        "added to the embeddings? In this model they enter only inside the attention.",
    )
    with torch.no_grad():
        model.tokens.weight[-1] += 1
    expect.that(
        differ(logits, model(ids)),
        "Changing a token's row of the table does not change that token's logit. Does your head "
        "read the parameter itself on every call, or a copy?",
    )


def test_model_with_one_block(LanguageModel, sample, expect):
    """The embeddings go through the block as they are, and then through the closing norm.

    With the blocks silenced, your result is right. The closing norm then hides any scaling of the
    stream. Does the block get the embeddings as they are, and does its attention get `n_heads` and
    the default base?
    """
    model, ids = draw_model(LanguageModel, sample, n_layers=1)
    expect(logits=model(ids))


def test_model_with_several_blocks(LanguageModel, sample, expect):
    """Each block works on the result of the one before.

    One block works. With several, does each run once, in order, with the closing norm only after
    the last?
    """
    model, ids = draw_model(LanguageModel, sample, n_layers=3)
    expect(logits=model(ids))


def test_model_when_new(LanguageModel, sample, expect):
    """A new model has a small table, and blocks that differ from each other."""
    model = LanguageModel(sample.integer(150, 200), 8, 2, 6, 2)
    table, (first, second) = model.tokens.weight, model.layers
    expect.that(
        0.016 < table.std() < 0.024 and table.mean().abs() < 0.004,
        "The table does not start with mean 0 and standard deviation 0.02. What is the last thing "
        "that sets it? `nn.Embedding` starts at 1, and when a linear layer is tied to it, only "
        "one of the two weights survives.",
    )
    expect.that(
        differ(first.attention.w_q.weight, second.attention.w_q.weight)
        and differ(first.feed_forward.up.weight, second.feed_forward.up.weight),
        "A layer starts from the same numbers in two blocks. Is each block built afresh with its "
        "attention, or is one copied?",
    )
    expect.that(
        all((norm.weight == 1).all() for norm in (model.norm, first.feed_norm)),
        "A new model has a norm whose gain is not 1. Only the table needs a new start.",
    )
    sample.fill(named_from_tokens(model))
    expect(first_logits=model(sample.ids(2, 2, high=150))[..., :20])


def test_model_with_a_tiny_table(LanguageModel, sample, expect):
    """Every norm has the default `eps` of 1e-6.

    An ordinary table works, and `eps` matters only for a tiny one. torch's own `nn.RMSNorm` has a
    different default. Does some norm have another value?
    """
    model, ids = draw_model(LanguageModel, sample, n_layers=1)
    overwrite(model.tokens, model.tokens.weight / 300)
    expect(logits=model(ids), tolerance=1e-3)
    overwrite(model.layers[0].attention.w_o, 0)
    overwrite(model.layers[0].feed_forward.down, 0)
    expect(logits=model(ids))


def test_model_gradients(LanguageModel, sample, expect):
    """The table learns both as the embedding and as the head, and every other parameter learns."""
    model, ids = draw_model(LanguageModel, sample, n_layers=1)
    logits = model(ids)
    expect(logits=logits)
    expect.that(
        getattr(model.tokens, "padding_idx", None) is None,
        "Your embedding has a `padding_idx`, so looking that id up teaches its row nothing. In "
        "this model no id is special.",
    )
    expect.gradients(logits, named_from_tokens(model))


def test_model_dtype_and_device(LanguageModel, sample, expect):
    """The logits have the model's dtype and device, in evaluation too."""
    model, ids = draw_model(LanguageModel, sample, n_layers=1)
    expect(logits=model.eval().half()(ids), tolerance=5e-2)
    expect.runs_on_gpu(model.float(), ids)
