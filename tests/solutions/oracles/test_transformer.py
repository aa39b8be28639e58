"""Lesson 6's references against `nn.Transformer`."""

import pytest
import torch
from torch.testing import assert_close

from grader.lab.torch_weights import copy_weights, torch_transformer, with_our_names

VOCAB_SIZE, MAX_LEN, PAD_ID = 13, 8, 3
SIZES = (12, 3, 20, 2)  # d_model, n_heads, d_ff, n_layers
STYLES = pytest.mark.parametrize("norm_first", [False, True], ids=["post-ln", "pre-ln"])


@pytest.fixture
def twins(reference, norm_first):
    torch.manual_seed(0)
    theirs = torch_transformer(*SIZES, norm_first)
    ours = reference("Transformer")(VOCAB_SIZE, *SIZES, MAX_LEN, 0.0, norm_first, PAD_ID)
    copy_weights(theirs, ours)
    return ours, theirs


def gradients(output, module):
    mix = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    names, parameters = zip(*module.named_parameters(), strict=True)
    found = torch.autograd.grad((output * mix).sum(), parameters, retain_graph=True)
    return dict(zip(names, found, strict=True))


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


@STYLES
def test_the_model_with_padding_in_values_and_gradients(twins):
    ours, theirs = twins
    source, target = (torch.randint(PAD_ID + 1, VOCAB_SIZE, (2, n)) for n in (7, 5))
    source[:, 0] = target[:, 0] = 0  # an ordinary token
    source[0, 4:] = source[1, 2] = target[0, 2] = target[1, 3:] = PAD_ID
    expected = ours.head(
        theirs(
            ours.source_embedding(source),
            ours.target_embedding(target),
            tgt_mask=torch.ones(5, 5, dtype=torch.bool).triu(1),
            src_key_padding_mask=source == PAD_ID,
            tgt_key_padding_mask=target == PAD_ID,
            memory_key_padding_mask=source == PAD_ID,
        )
    )
    logits = ours(source, target)
    assert_close(logits, expected)

    expected_gradients = with_our_names(gradients(expected, theirs))
    for part in ("source_embedding", "target_embedding", "head"):
        found = gradients(expected, ours.get_submodule(part))
        expected_gradients |= {f"{part}.{name}": gradient for name, gradient in found.items()}
    assert_close(gradients(logits, ours), expected_gradients, rtol=1e-4, atol=1e-4)


@STYLES
@pytest.mark.parametrize("masked", [False, True], ids=["no masks", "random masks"])
def test_the_stacks_in_values_and_gradients(twins, masked):
    ours, theirs = twins
    inputs = [torch.randn(2, n, SIZES[0], requires_grad=True) for n in (7, 5)]
    masks = [torch.rand(shape) < 0.6 for shape in ((7, 7), (5, 5), (5, 7))]
    for mask in masks:
        mask[:, 0] = True  # torch is no oracle for a query with no key
    allowed = masks if masked else [None] * 3
    blocked = [~mask for mask in masks] if masked else [None] * 3
    output = ours.decoder(inputs[1], ours.encoder(inputs[0], allowed[0]), *allowed[1:])
    expected = theirs(*inputs, *blocked)
    assert_close(output, expected)
    mix = torch.randn_like(output)
    got, wanted = (torch.autograd.grad(y, inputs, mix) for y in (output, expected))
    assert_close(got, wanted, rtol=1e-4, atol=1e-4)


def test_the_base_model_has_44_140_544_parameters(reference):
    with torch.device("meta"):
        theirs = torch.nn.Transformer(512, 8, 6, 6, 2048, batch_first=True)
        stacks = [reference(name)(512, 8, 2048, 6) for name in ("Encoder", "Decoder")]
    count = reference("count_parameters")(0, 512, 2048, 6)
    assert size(theirs) == sum(map(size, stacks)) == count == 44_140_544


@pytest.mark.parametrize("sizes", [(10, 4, 8, 1), (31, 6, 5, 3), (1, 2, 1, 2)])
def test_the_formula_counts_the_real_model(reference, sizes):
    vocab_size, d_model, d_ff, n_layers = sizes
    model = reference("Transformer")(vocab_size, d_model, 2, d_ff, n_layers, MAX_LEN)
    assert reference("count_parameters")(*sizes) == size(model)


@pytest.mark.parametrize(
    ("sizes", "complaint"),
    [((12, 3, 20, 1), "Only one"), ((12, 3, 20, 3), "Only one"), ((12, 3, 21, 2), "shape")],
)
def test_weights_of_another_size_are_refused(reference, sizes, complaint):
    ours = reference("Transformer")(VOCAB_SIZE, *SIZES, MAX_LEN)
    with pytest.raises(ValueError, match=complaint):
        copy_weights(torch_transformer(*sizes), ours)
