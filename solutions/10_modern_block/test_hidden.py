"""Lesson 10's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import pytest
import torch
from test_visible import (
    HALF,
    StandIn,
    draw_block,
    draw_heads,
    draw_model,
    draw_network,
    draw_norm,
    named_from_tokens,
)
from test_visible import VALUES as VISIBLE_VALUES

VALUES = VISIBLE_VALUES | {
    "Block": {"output": "Your result", "edit": "What your block adds to its input"},
    "LanguageModel": {
        "logits": "Your result",
        "ending": "The part of your result for the last tokens",
    },
}


def awkward_shapes(n):
    return (n, n, n), (1, 1, n), (n, 1, n), (1, 3, n)


def take_a_step(module, output, sample):
    (output * sample(*output.shape)).mean().backward()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter -= 0.1 * parameter.grad


def test_norm_of_awkward_shapes(RMSNorm, sample, expect):
    """Equal sizes and axes of size 1 work, and so does a single feature.

    Is an axis dropped, or recognised, by its size?
    """
    (n,) = sample.sizes("n", low=4)
    norm = sample.fill(RMSNorm(n))
    for shape in awkward_shapes(n):
        expect(output=norm(sample(*shape)))
    expect(output=norm(sample(n, 3, 2).permute(2, 1, 0)))
    single = sample(n, 1)
    expect(output=sample.fill(RMSNorm(1))(single + single.sign()))  # near 0, `eps` would matter


def test_norm_of_mixed_scales(RMSNorm, sample, expect):
    """Zero, tiny, offset and huge tokens may share a batch, and one feature may dwarf the rest.

    Is anything cut off, or shared between tokens?
    """
    d_model = sample.integer(300, 400)
    norm, x = sample.fill(RMSNorm(d_model)), sample(5, d_model)
    x[0, 0] = 500
    x[1] += 100
    expect(output=norm(x * torch.tensor([1, 1, 0, 1e-4, 1e12])[:, None]))


def test_norms_keep_their_own_eps(RMSNorm, sample, expect):
    """Each module has its own `eps` and its own gain, and `eps` may be very small.

    Is everything that a module needs made in its `__init__` and stored on `self`?
    """
    (d_model,) = sample.sizes("d_model", low=6)
    norms = {eps: sample.fill(RMSNorm(d_model, eps)) for eps in (1e-12, 1e-5, 2.0)}
    for eps, norm in norms.items():
        expect(output=norm(eps**0.5 * sample(3, d_model)))


def test_norm_learns(RMSNorm, sample, expect):
    """After a step of training, the module uses its new gain.

    Does `forward` read the parameter itself, or a copy that was made earlier?
    """
    norm, x = draw_norm(RMSNorm, sample)
    take_a_step(norm, norm(x), sample)
    expect(output=norm(x))


@HALF
def test_norm_in_half_precision(RMSNorm, sample, expect, dtype):
    """It works in {dtype}, on tiny and large inputs.

    Half precision holds few digits. Are the squares and their mean taken in a wider dtype?
    """
    norm, x = draw_norm(RMSNorm, sample)
    for tokens in (x, x / 3000, 5000 * x):
        expect(output=norm.to(dtype)(tokens.to(dtype)))


def test_network_of_awkward_shapes(SwiGLU, sample, expect):
    """Equal sizes and axes of size 1 work, and `d_ff` may be any size.

    Is an axis dropped, or one size worked out from another?
    """
    (n,) = sample.sizes("n", low=4)
    for d_ff in (n - 1, n, 4 * n + 1):
        network = sample.fill(SwiGLU(n, d_ff))
        for shape in awkward_shapes(n):
            expect(output=network(sample(*shape)), tolerance=1e-3)


def test_network_at_every_scale(SwiGLU, sample, expect):
    """A wide network is accurate on tiny and huge tokens.

    Is anything cut off, rescaled or skipped?
    """
    d_model = sample.integer(40, 70)
    network = sample.fill(SwiGLU(d_model, sample.integer(130, 200)))
    for scale in (1e-3, 1, 1e4):
        expect(output=network(scale * sample(2, 3, d_model)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
def test_network_in_other_dtypes(SwiGLU, sample, expect, dtype):
    """It works in {dtype}."""
    network, x = draw_network(SwiGLU, sample)
    expect(output=network.to(dtype)(x.to(dtype)), tolerance=0.1 if dtype.itemsize == 2 else None)


def test_rope_of_awkward_shapes(rope, sample, expect):
    """Equal sizes and axes of size 1 work, and `x` needn't be contiguous.

    Is an axis dropped, or recognised, by its size?
    """
    (n,) = sample.sizes("n", low=4, step=2)
    for shape in (*awkward_shapes(n), (2, n // 2, n // 2, n), (1, n)):
        expect(output=rope(sample(*shape), sample.ids(shape[-2], high=30)))
    expect(output=rope(sample(n, 3, 2).permute(2, 1, 0), torch.arange(3)))


def test_rope_of_real_heads(rope, sample, expect):
    """Wide heads and large bases work, one after another.

    The frequencies depend on both d_head and `base`. Are any kept from another call?
    """
    positions = sample.ids(4, high=300)
    for d_head, base in ((64, 100_000), (64, 5e5), (128, 5e5), (6, 1e6)):
        expect(output=rope(sample(2, 4, d_head), positions, base), tolerance=1e-3)


def test_rope_at_repeated_positions(rope, sample, expect):
    """Positions may repeat and run backwards, and vectors may be tiny or huge.

    Does each row depend only on its own vector and position, with nothing cut off or rescaled?
    """
    x, positions = draw_heads(sample)
    expect(output=rope(1e-6 * x[0], positions.flip(0)))
    expect(output=rope(1e8 * x[0], torch.full_like(positions, sample.integer(1, 30))))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_rope_very_late(rope, sample, expect, dtype):
    """In {dtype}, positions beyond the range of float16 work.

    Is there a last position, or a step at which a position or an angle is not in float32?
    """
    x, positions = draw_heads(sample)
    late = 3 * positions + sample.integer(66_000, 72_000)
    expect(output=rope(x[:1, :2].to(dtype), late), tolerance=6e-2)


def test_rope_in_float64(rope, sample, expect):
    """A float64 input gives a float64 result, with gradients."""
    x, positions = draw_heads(sample)
    x = x[0].double().requires_grad_()
    output = rope(x, positions + 2, 50.0)
    expect(output=output)
    expect.gradients(output, x=x)


def test_attention_of_awkward_shapes(RotaryAttention, sample, expect):
    """Equal sizes, axes of size 1 and heads of two channels all work.

    Is an axis dropped, or recognised, by its size?
    """
    for heads, d_head in ((4, 4), (3, 2), (2, 8)):
        attention = sample.fill(RotaryAttention(heads * d_head, heads))
        for batch, length in ((heads, heads), (1, 1), (1, 5)):
            expect(output=attention(sample(batch, length, heads * d_head)))


def test_attention_looks_far_back(RotaryAttention, sample, expect):
    """The last tokens of a long input still see all that came before.

    This input has over 512 tokens. Is there a longest input, or a limit to how far back a token may
    look?
    """
    attention = sample.fill(RotaryAttention(4, 1, 1e5)).requires_grad_(False)
    output = attention(sample(1, sample.integer(520, 550), 4))
    expect(first_token=output[:, 0], ending=output[:, -8:], tolerance=5e-3)


def test_attentions_keep_their_own_base(RotaryAttention, sample, expect):
    """Each module has its own base and its own number of heads.

    Is everything that a module needs made in its `__init__` and stored on `self`?
    """
    modules = [sample.fill(RotaryAttention(12, *each)) for each in ((2, 30), (3, 5e5), (2, 2.5))]
    for attention in modules:
        expect(output=attention(sample(2, 7, 12)))


def test_block_of_awkward_shapes(Block, sample, expect):
    """One sentence, one token and equal sizes all work.

    Is an axis dropped, or recognised, by its size?
    """
    (n,) = sample.sizes("n", low=4)
    block = sample.fill(Block(StandIn(n), n, n))
    for shape in awkward_shapes(n):
        expect(output=block(sample(*shape)))


def test_block_with_a_large_stream(Block, sample, expect):
    """The stream may be large, and a tensor may be among the further arguments.

    Is the stream rescaled or cut off, or are the further arguments looked into?
    """
    block, x = draw_block(Block, sample)
    extra = sample(3, 2)
    expect(edit=block(100 * x, extra) - 100 * x, tolerance=2e-3)
    _, received = block.attention.calls[-1]
    expect.that(
        len(received) == 1 and received[0] is extra,
        "A tensor among the further arguments does not reach the attention as it came.",
    )


def test_block_keeps_the_given_attention(Block, sample, expect):
    """The block holds the very module that it was given, with its weights as they were."""
    (d_model,) = sample.sizes("d_model", low=6)
    attention = sample.fill(StandIn(d_model))
    weight = attention.weight.detach().clone()
    block = Block(attention, d_model, 5, 0.5)
    expect.that(
        block.attention is attention and torch.equal(attention.weight, weight),
        "`attention` is not the very module that the block was given, with its weights as they "
        "were. Is it copied, or given a new start?",
    )
    expect(output=sample.fill(block)(sample(2, 3, d_model)))


def test_block_in_bfloat16(Block, sample, expect):
    """It works in bfloat16."""
    block, x = draw_block(Block, sample)
    expect(output=block.bfloat16()(x.bfloat16()), tolerance=0.15)


def test_model_of_awkward_shapes(LanguageModel, sample, expect):
    """One sentence, one token and equal sizes all work, one call after another.

    Is an axis dropped, or recognised, by its size? Is anything kept from the last call?
    """
    (n,) = sample.sizes("n", low=4, step=2)
    model = LanguageModel(n, n, 1, n, 1)
    sample.fill(named_from_tokens(model))
    for shape in ((1, 3), (3, 1), (1, 1), (n, n)):
        expect(logits=model(sample.ids(*shape, high=n)), tolerance=1e-3)


class RunningMean(StandIn):
    """Reads every earlier token, as attention does, at a cost that long inputs can afford."""

    def forward(self, x, *others):
        return x.cumsum(dim=-2) @ self.weight / torch.arange(1, x.shape[-2] + 1)[:, None]


def test_model_on_a_long_input(LanguageModel, sample, expect):
    """A long input is read in full.

    This input has over 8,192 tokens. Is there a longest input?
    """
    model = LanguageModel(7, 4, 1, 5, 1)
    sample.fill(named_from_tokens(model))
    model.layers[0].attention = sample.fill(RunningMean(4))
    logits = model(sample.ids(1, sample.integer(8200, 8300), high=7))
    expect(ending=logits[:, -8:], tolerance=1e-3)


def test_deep_model_with_low_ids(LanguageModel, sample, expect):
    """A deep model works, and the ids 0, 1 and 2 are tokens like any other.

    Is an id treated as padding? Does the number of blocks come from `n_layers`?
    """
    model, ids = draw_model(LanguageModel, sample, n_layers=4)
    expect(logits=model(ids % 3), tolerance=1e-3)


def test_model_stays_tied(LanguageModel, sample, expect):
    """After a step of training, the embedding and the head have both changed.

    Do both read the one table, and pass their gradients to it?
    """
    model, ids = draw_model(LanguageModel, sample)
    take_a_step(model, model(ids), sample)
    expect(logits=model(ids), tolerance=1e-3)
