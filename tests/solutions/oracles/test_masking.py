"""Lesson 4's references against torch's own attention, and against the definitions."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

BATCH, HEADS, QUERIES, KEYS, D_HEAD = 2, 3, 4, 5, 6
D_MODEL = HEADS * D_HEAD
SCORES = (BATCH, HEADS, QUERIES, KEYS)
MASK_SHAPES = [shape for first in range(5) for shape in product(*((n, 1) for n in SCORES[first:]))]
DTYPES = [torch.float16, torch.bfloat16, torch.float32]
# Pads of id 7: none, on the right, on the left, inside, and everywhere.
IDS = torch.tensor([[0, 1, 8, 3], [4, 0, 7, 7], [7, 7, 5, 6], [3, 7, 9, 2], [7, 7, 7, 7]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaves(*shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def draw_qkv(dtype=torch.float64):
    lead = (BATCH, HEADS)
    return leaves((*lead, QUERIES, D_HEAD), (*lead, KEYS, D_HEAD), (*lead, KEYS, 7), dtype=dtype)


def assert_same_with_gradients(ours, theirs, inputs):
    assert_close(ours, theirs)
    mix = torch.randn_like(ours)
    assert_close(torch.autograd.grad(ours, inputs, mix), torch.autograd.grad(theirs, inputs, mix))


def as_torch_layer(layer):
    """`nn.MultiheadAttention` as a function of `layer`'s own parameters."""
    projections = (layer.w_q, layer.w_k, layer.w_v)
    parameters = {
        "in_proj_weight": torch.cat([w.weight for w in projections]),
        "in_proj_bias": torch.cat([w.bias for w in projections]),
        "out_proj.weight": layer.w_o.weight,
        "out_proj.bias": layer.w_o.bias,
    }
    theirs = nn.MultiheadAttention(D_MODEL, HEADS, batch_first=True)
    return lambda *inputs, **masks: torch.func.functional_call(
        theirs, parameters, inputs, {**masks, "average_attn_weights": False}
    )


@pytest.fixture
def layer(reference):
    return reference("MaskedMultiHeadAttention")(D_MODEL, HEADS).double()


def test_the_masks_follow_their_definitions(reference):
    rows, places = IDS.tolist(), range(IDS.shape[1])
    padding = [[[[token != 7 for token in row]]] for row in rows]
    decoder = [[[[j <= i and row[j] != 7 for j in places] for i in places]] for row in rows]
    assert_close(reference("padding_mask")(IDS, 7), torch.tensor(padding))
    assert_close(reference("decoder_mask")(IDS, 7), torch.tensor(decoder))


@pytest.mark.parametrize("length", [1, 2, 9])
def test_the_causal_mask_is_torchs(reference, length):
    mask = reference("causal_mask")(length)
    assert_close(mask, nn.Transformer.generate_square_subsequent_mask(length) == 0)
    q, k, v = leaves(*[(BATCH, HEADS, length, D_HEAD)] * 3)
    ours, _ = reference("masked_attention")(q, k, v, mask)
    theirs = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert_same_with_gradients(ours, theirs, (q, k, v))


@pytest.mark.parametrize("shape", [None, *MASK_SHAPES], ids=str)
def test_attention_equals_torchs_for_every_mask_shape(reference, shape):
    """Torch's functional form also gives zeros for an empty row."""
    q, k, v = draw_qkv()
    mask = None if shape is None else torch.rand(shape) < 0.5
    full = None if mask is None else mask.expand(SCORES)
    output, weights = reference("masked_attention")(q, k, v, mask)
    identity = torch.eye(KEYS, dtype=q.dtype).expand(BATCH, HEADS, -1, -1)
    assert_close(weights, F.scaled_dot_product_attention(q, k, identity, full))
    assert_same_with_gradients(output, F.scaled_dot_product_attention(q, k, v, full), (q, k, v))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_empty_row_is_zero_and_so_is_its_gradient(reference, dtype):
    q, k, v = draw_qkv(dtype)
    mask = torch.ones(QUERIES, KEYS, dtype=torch.bool).tril(-1)
    output, weights = reference("masked_attention")(q, k, v, mask)
    output.sum().backward()
    assert output.dtype == weights.dtype == dtype
    assert not any(x[..., 0, :].any() for x in (output, weights, q.grad))
    assert all(x.grad.isfinite().all() for x in (q, k, v))
    exact = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), mask)
    assert_close(output.double(), exact, rtol=0, atol=8 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_scores_near_the_ends_of_the_dtype(reference, dtype):
    huge = 0.99 * torch.finfo(dtype).max
    k = torch.tensor([[-huge], [-huge], [huge], [0]], dtype=dtype)
    mask = torch.tensor([[1, 1, 0, 0], [1, 0, 1, 1], [0, 0, 0, 0]]).bool()
    _, weights = reference("masked_attention")(torch.ones(3, 1, dtype=dtype), k, k, mask)
    assert weights.tolist() == [[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]


def test_the_layer_equals_torchs_with_the_masks_inverted(reference, layer):
    ids = IDS[[0, 1, 3]]  # torch's layer is no oracle for an empty row
    (x,) = leaves((*ids.shape, D_MODEL))
    output, weights = layer(x, x, x, reference("decoder_mask")(ids, 7))
    future = ~reference("causal_mask")(ids.shape[1])
    theirs = as_torch_layer(layer)(x, x, x, key_padding_mask=ids == 7, attn_mask=future)
    assert_close(weights, theirs[1])
    assert_same_with_gradients(output, theirs[0], (x, *layer.parameters()))


@pytest.mark.parametrize("shape", MASK_SHAPES, ids=str)
def test_the_layer_equals_torchs_for_every_mask_shape(layer, shape):
    inputs = leaves(*((BATCH, length, D_MODEL) for length in (QUERIES, KEYS, KEYS)))
    noise = torch.rand(shape)
    mask = (noise < 0.5) | (noise == noise.amax(-1, keepdim=True))
    output, weights = layer(*inputs, mask)
    theirs = as_torch_layer(layer)(*inputs, attn_mask=~mask.expand(SCORES).flatten(0, 1))
    assert_close(weights, theirs[1])
    assert_same_with_gradients(output, theirs[0], (*inputs, *layer.parameters()))


def test_an_empty_row_leaves_the_layer_as_the_bias(reference, layer):
    (x,) = leaves((*IDS.shape, D_MODEL))
    output, _ = layer(x, x, x, reference("decoder_mask")(IDS, 7))
    output.sum().backward()
    assert_close(output[2, :2], layer.w_o.bias.expand(2, -1))
    assert_close(output[4], layer.w_o.bias.expand(4, -1))
    assert all(leaf.grad.isfinite().all() for leaf in (x, *layer.parameters()))


def test_the_references_never_read_a_tensors_values(reference, layer):
    """A meta tensor has no values, so whatever would make a GPU synchronise raises here."""
    x = torch.empty(*IDS.shape, D_MODEL, dtype=torch.float64, device="meta")
    output, weights = layer.to("meta")(x, x, x, reference("decoder_mask")(IDS.to("meta"), 7))
    assert output.is_meta
    assert weights.is_meta
