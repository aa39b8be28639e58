"""Lesson 6's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import pytest
import torch
from test_visible import (
    PLAIN,
    PRE_LN,
    counted,
    draw,
    draw_mask,
    draw_model,
    draw_sizes,
    expect_dropout,
    fill,
)

STYLES = pytest.mark.parametrize("style", ["Post-LN", "Pre-LN"])
OPTIONS = {"Post-LN": PLAIN, "Pre-LN": PRE_LN}
DEPTHS = {"Post-LN": 4, "Pre-LN": 3}
VALUES = {
    "Encoder": {"real_output": "Your result at the real tokens"},
    "Transformer": {
        "real_logits": "The result of `forward` at the real tokens",
        "last": "An embedding's vector at its last position",
        "last_logits": "The result of `forward` at the last position",
    },
}


def expect_any_shape(expect, sample, module, d_model, reads_memory):
    n = sample.integer(3, 6)
    for batch, length, source_length in ((1, n + 2, 1), (n, 1, n + 3), (n, n, n)):
        x, memory = sample(batch, length, d_model), sample(batch, source_length, d_model)
        expect(output=module(x, memory) if reads_memory else module(x))


@STYLES
def test_layer_with_every_kind_of_mask(DecoderLayer, sample, expect, style):
    """In {style}, masks may have any shape that broadcasts, and may leave a query no key.

    Does each mask go to its attention just as it is, and only for that call?
    """
    layer, x, memory = draw(DecoderLayer, sample, options=OPTIONS[style])
    target_mask, source_mask = draw_mask(sample, x, x), draw_mask(sample, x, memory)
    target_mask[0, :, 1] = source_mask[1] = False
    expect(output=layer(x, memory, target_mask, source_mask))
    expect(output=layer(x, memory, target_mask[1, 0], source_mask[0, 0]))
    expect(output=layer(x, memory))


def test_layer_of_awkward_shapes(DecoderLayer, sample, expect):
    """One layer takes any batch size and any lengths, 1 included.

    Is an axis of size 1 dropped, or something kept from one call to the next?
    """
    layer, x, _ = draw(DecoderLayer, sample)
    expect_any_shape(expect, sample, layer, x.shape[-1], True)


def test_layer_of_other_sizes(DecoderLayer, sample, expect):
    """It works with one head and with many, and with the options given by position.

    Does every size come from the constructor's arguments, and are those in the exercise's order?
    """
    for heads in (1, sample.integer(5, 8)):
        d_model = 6 * heads
        layer = fill(DecoderLayer(d_model, heads, 5, 0.5, True), sample, quick=True).eval()
        expect(output=layer(sample(2, 3, d_model), sample(2, 4, d_model)))


def test_layer_in_half_precision(DecoderLayer, sample, expect):
    """It works in float16."""
    layer, x, memory = draw(DecoderLayer, sample, options=PRE_LN)
    masks = draw_mask(sample, x, x), draw_mask(sample, x, memory)
    expect(output=layer.half()(x.half(), memory.half(), *masks), tolerance=0.1)


@STYLES
def test_deep_encoder(Encoder, sample, expect, style):
    """A deep {style} stack with a padding mask has the right values and gradients.

    Does every layer run once and get the mask, however many there are?
    """
    encoder, x, _ = draw(Encoder, sample, DEPTHS[style], options=OPTIONS[style])
    mask = draw_mask(sample, x[:, :1], x)
    output = encoder(x.requires_grad_(), mask)[mask[:, 0, 0]]
    expect(real_output=output, tolerance=1e-3)
    expect.gradients(output, x=x, tolerance=5e-3)


def test_encoder_of_awkward_shapes(Encoder, sample, expect):
    """One stack takes any batch size and any length, 1 included.

    Is an axis of size 1 dropped, or something kept from one call to the next?
    """
    encoder, x, _ = draw(Encoder, sample, 1)
    encoder(x, draw_mask(sample, x, x))
    expect_any_shape(expect, sample, encoder, x.shape[-1], False)


def test_encoder_at_another_rate(Encoder, sample, expect):
    """A high dropout rate reaches a later layer, with the options given by position.

    Does `dropout` come before `norm_first` in the signature, and does every layer get both?
    """
    (sizes, batch), rate = draw_sizes(sample), sample.uniform(0.55, 0.65)
    encoder = fill(Encoder(*sizes, 2, rate, True), sample, quick=True).eval()
    expect(output=encoder(sample(batch, 4, sizes[0])))
    expect_dropout(expect, encoder, ["layers.1.self_attention"], rate)


@STYLES
def test_deep_decoder(Decoder, sample, expect, style):
    """A deep {style} stack with both masks has the right values and gradients.

    Does every layer run once and get the memory and both masks, however many there are?
    """
    decoder, x, memory = draw(Decoder, sample, DEPTHS[style], options=OPTIONS[style])
    masks = draw_mask(sample, x, x), draw_mask(sample, x[:, :1], memory)
    output = decoder(x.requires_grad_(), memory.requires_grad_(), *masks)
    expect(output=output, tolerance=1e-3)
    expect.gradients(output, x=x, memory=memory, tolerance=5e-3)


def test_decoder_of_awkward_shapes(Decoder, sample, expect):
    """One stack takes any batch size and any lengths, 1 included.

    Is an axis of size 1 dropped, or something kept from one call to the next?
    """
    decoder, x, memory = draw(Decoder, sample, 1)
    decoder(x, memory, draw_mask(sample, x, x), draw_mask(sample, x, memory))
    expect_any_shape(expect, sample, decoder, x.shape[-1], True)


def test_decoder_at_another_rate(Decoder, sample, expect):
    """A high dropout rate reaches a later layer, with the options given by position.

    Does `dropout` come before `norm_first` in the signature, and does every layer get both?
    """
    (sizes, batch), rate = draw_sizes(sample), sample.uniform(0.55, 0.65)
    decoder = fill(Decoder(*sizes, 2, rate, True), sample, quick=True).eval()
    memory = sample(batch, 5, sizes[0])
    expect(output=decoder(sample(batch, 4, sizes[0]), memory))
    expect_dropout(expect, decoder, ["layers.1.cross_attention"], rate, memory)


@STYLES
def test_deep_model_with_left_padding(Transformer, sample, expect, style):
    """A deep {style} model is right when rows begin with padding, and so are its gradients.

    Is padding found by `pad_id` alone, wherever it is in a row?
    """
    pad_id = sample.integer(1, 6)
    model, source, target, _ = draw_model(
        Transformer, sample, DEPTHS[style] - 1, False, OPTIONS[style], pad_id
    )
    source[0, :2] = source[1, -1] = target[1, :2] = target[0, -1] = pad_id
    names = ("source_embedding.tokens.weight", "target_embedding.tokens.weight")
    tables = {name: model.get_parameter(name).requires_grad_() for name in names}
    logits = model(source, target)[target != pad_id]
    expect(real_logits=logits, tolerance=1e-3)
    expect.gradients(logits, **tables, tolerance=5e-3)


def test_model_with_special_ids(Transformer, sample, expect):
    """BOS, EOS and the highest id are tokens like any other.

    Is only `pad_id` hidden, and is the target used as it comes?
    """
    model, source, target, _ = draw_model(Transformer, sample, equal=False)
    source[:, 0] = target[:, 0] = 1
    source[:, 1] = target[:, 1] = 2
    source[:, 2] = target[:, 2] = len(model.head.bias) - 1
    expect(logits=model(source, target))


def test_model_remembers_nothing(Transformer, sample, expect):
    """`decode` may follow the encoding of another batch, with a target that grows.

    Does each call make its masks from its own arguments?
    """
    model, source, target, _ = draw_model(Transformer, sample, equal=False)
    source[0, -2:] = 0
    memory = model.encode(source)
    model.encode(source.flip(0))
    for length in (1, target.shape[1]):
        expect(logits=model.decode(target[:, :length], memory, source))


def test_model_of_awkward_shapes(Transformer, sample, expect):
    """A batch of one and lengths of 1 work, and so does a source that is all padding.

    Is an axis of size 1 dropped, or a row of padding treated specially?
    """
    model, source, target, _ = draw_model(Transformer, sample, equal=False)
    expect(logits=model(source[:1, :1], target[:1, :1]))
    source[0] = 0
    expect(logits=model(source, target))


def test_model_with_many_positions(Transformer, sample, expect):
    """Both embeddings take `max_len` positions, with the options given by position.

    Does `max_len` reach both embeddings, and is anything else made for a fixed length?
    """
    sizes, _ = draw_sizes(sample, d_head=2)
    max_len = sample.integer(5001, 5100)
    model = fill(Transformer(9, *sizes, 1, max_len, 0.5, True, 4), sample, quick=True).eval()
    ids = sample.ids(1, max_len, low=5, high=9)
    for embedding in (model.source_embedding, model.target_embedding):
        expect(last=embedding(ids)[:, -1], tolerance=1e-2)
    ids[0, 1] = 4
    expect(logits=model(ids[:, :5], ids[:, 2:6]))
    # The masks must be made at this length too. Attention at this length would be slow.
    model.encoder.forward = model.decoder.forward = lambda x, *_, **__: x
    expect(last_logits=model(ids[:, :2060], ids[:, :2050])[:, -1], tolerance=1e-2)


def test_model_in_half_precision(Transformer, sample, expect):
    """It works in float16, with padding."""
    model, source, target, _ = draw_model(Transformer, sample, equal=False, options=PRE_LN)
    source[0, 2:] = source[1, :-2] = 0  # so much padding that a leak outweighs the rounding
    expect(logits=model.to(torch.float16)(source, target), tolerance=0.02)


def test_count_of_small_models(count_parameters, sample, expect):
    """One layer works, and so does a feed-forward network that is narrower than the model.

    Is `d_ff` a size of its own, with nothing rounded?
    """
    d_model = 2 * sample.integer(3, 9)
    for sizes in ((1, d_model, 1, 1), (sample.integer(3, 9), d_model, d_model - 1, 2)):
        expect(count=counted(count_parameters, expect, *sizes))


def test_count_of_a_huge_model(count_parameters, sample, expect):
    """The count is exact for trillions of parameters.

    Python's integers neither round nor overflow. Does the count ever leave them?
    """
    d_model, d_ff = 2 * sample.integer(15_000, 20_000), sample.integer(100_000, 150_000)
    sizes = sample.integer(200_000, 300_000), d_model, d_ff, sample.integer(100, 130)
    expect(count=counted(count_parameters, expect, *sizes))


def draw_with_head_masks(Module, sample, *n_layers):
    """A module, a target and a memory, and a mask of three axes for each of the two."""
    batch, heads, target, source = sample.sizes("batch heads target_length source_length")
    module = fill(Module(4 * heads, heads, 5, *n_layers), sample, quick=True)
    x, memory = sample(batch, target, 4 * heads), sample(batch, source, 4 * heads)
    return module, x, memory, sample(heads, target, target) > 0, sample(heads, target, source) > 0


def test_layer_with_masks_for_each_head(DecoderLayer, sample, expect):
    """A mask with three axes has one table for each head.

    Shapes line up from the right. Is a mask reshaped on its way?
    """
    layer, *inputs = draw_with_head_masks(DecoderLayer, sample)
    expect(output=layer(*inputs))


def test_encoder_with_a_mask_for_each_head(Encoder, sample, expect):
    """A mask with three axes has one table for each head.

    Shapes line up from the right. Is a mask reshaped on its way?
    """
    encoder, x, _, mask, _ = draw_with_head_masks(Encoder, sample, 1)
    expect(output=encoder(x, mask))


def test_decoder_with_masks_for_each_head(Decoder, sample, expect):
    """A mask with three axes has one table for each head.

    Shapes line up from the right. Is a mask reshaped on its way?
    """
    decoder, *inputs = draw_with_head_masks(Decoder, sample, 1)
    expect(output=decoder(*inputs))
