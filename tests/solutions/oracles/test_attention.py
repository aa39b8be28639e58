"""The references of lessons 1 and 2 against torch's own, in values and gradients."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

LEADING = pytest.mark.parametrize("leading", [(), (2,), (3, 2)], ids=str)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def draw(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_agree(ours, theirs, leaves):
    """The same values, and the same gradients of a random mix of them."""
    assert_close(ours, theirs)
    mix = torch.randn_like(theirs)
    options = {"retain_graph": True, "materialize_grads": True}
    assert_close(
        torch.autograd.grad(ours, leaves, mix, **options),
        torch.autograd.grad(theirs, leaves, mix, **options),
    )


def torchs_weights(q, k):
    """Averaging the rows of an identity matrix makes torch's attention return its weights."""
    identity = torch.eye(k.shape[-2], dtype=k.dtype).expand(*k.shape[:-1], -1)
    return F.scaled_dot_product_attention(q, k, identity)


def torchs_layer(layer, n_heads, w_o, inputs):
    """`nn.MultiheadAttention`, run on the layer's own parameters so that they get its gradients."""
    projections = (layer.w_q, layer.w_k, layer.w_v)
    parameters = {
        "in_proj_weight": torch.cat([linear.weight for linear in projections]),
        "in_proj_bias": torch.cat([linear.bias for linear in projections]),
        "out_proj.weight": w_o.weight,
        "out_proj.bias": w_o.bias,
    }
    module = nn.MultiheadAttention(w_o.in_features, n_heads, batch_first=True)
    options = {"average_attn_weights": False}
    return torch.func.functional_call(module, parameters, inputs, options, strict=True)


@pytest.mark.parametrize("dim", range(-3, 3))
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_softmax(reference, dim, scale):
    x = draw(3, 4, 5)
    assert_agree(reference("softmax")(scale * x, dim), torch.softmax(scale * x, dim), [x])


def test_softmax_of_distant_rows_and_blocked_scores(reference):
    x = draw(3, 4)
    scores = x + torch.tensor([[-5e3], [0], [5e3]]) + torch.tensor([0, -torch.inf, 0, 0])
    assert_agree(reference("softmax")(scores), torch.softmax(scores, -1), [x])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_softmax_in_lower_precision(reference, dtype):
    x = (torch.randn(4, 7) + 100).to(dtype)
    assert_close(reference("softmax")(x), torch.softmax(x, -1), rtol=0, atol=torch.finfo(dtype).eps)


def test_attention_scores_pair_by_pair(reference):
    q, k = draw(3, 16), draw(5, 16)
    expected = torch.stack([torch.stack([query.dot(key) / 4 for key in k]) for query in q])
    assert_agree(reference("attention_scores")(q, k), expected, [q, k])


@LEADING
def test_attention(reference, leading):
    q, k, v = draw(*leading, 4, 6), draw(*leading, 5, 6), draw(*leading, 5, 7)
    output, weights = reference("attention")(q, k, v)
    assert_agree(output, F.scaled_dot_product_attention(q, k, v), [q, k, v])
    assert_agree(weights, torchs_weights(q, k), [q, k])


def test_self_attention_is_one_head_without_an_output_projection(reference):
    layer, x = reference("SelfAttention")(6).double(), draw(2, 5, 6)
    identity = nn.Linear(6, 6).double()
    nn.init.eye_(identity.weight)
    nn.init.zeros_(identity.bias)
    output, weights = layer(x)
    expected_output, expected_weights = torchs_layer(layer, 1, identity, (x, x, x))
    assert_agree(output, expected_output, [x, *layer.parameters()])
    assert_agree(weights, expected_weights[:, 0], [x, *layer.parameters()])


@LEADING
@pytest.mark.parametrize("n_heads", [1, 3, 12])
def test_split_heads_takes_slices(reference, leading, n_heads):
    x = draw(*leading, 5, 12)
    assert_agree(reference("split_heads")(x, n_heads), torch.stack(x.chunk(n_heads, -1), -3), [x])


@LEADING
def test_merge_heads_concatenates(reference, leading):
    x = draw(*leading, 4, 5, 6)
    assert_agree(reference("merge_heads")(x), torch.cat(x.unbind(-3), -1), [x])


@pytest.mark.parametrize("leading", [(), (2,)], ids=str)
@pytest.mark.parametrize(("d_model", "n_heads"), [(12, 1), (12, 3), (12, 12), (512, 8)])
def test_multi_head_attention(reference, leading, d_model, n_heads):
    layer = reference("MultiHeadAttention")(d_model, n_heads).double()
    inputs = tuple(draw(*leading, length, d_model) for length in (5, 7, 7))
    expected = torchs_layer(layer, n_heads, layer.w_o, inputs)
    for ours, theirs in zip(layer(*inputs), expected, strict=True):
        assert_agree(ours, theirs, [*inputs, *layer.parameters()])


@pytest.mark.parametrize("n_heads", [1, 8, 64])
def test_heads_add_no_parameters(reference, n_heads):
    layers = reference("MultiHeadAttention")(512, n_heads), nn.MultiheadAttention(512, n_heads)
    assert [sum(p.numel() for p in layer.parameters()) for layer in layers] == [1_050_624] * 2
