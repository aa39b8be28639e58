"""Lesson 5's references against torch's own layers, in values and in gradients."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

BATCH, LENGTH, D_MODEL, HEADS, D_FF = 3, 5, 8, 2, 12
BOTH_ORDERS = pytest.mark.parametrize("norm_first", [False, True])
# Our parameters, and the one of nn.TransformerEncoderLayer that holds them end to end.
ENCODER_NAMES = {
    "self_attn.in_proj_{}": [f"self_attention.w_{role}.{{}}" for role in "qkv"],
    "self_attn.out_proj.{}": ["self_attention.w_o.{}"],
    "linear1.{}": ["feed_forward.up.{}"],
    "linear2.{}": ["feed_forward.down.{}"],
    "norm1.{}": ["self_residual.norm.{}"],
    "norm2.{}": ["feed_residual.norm.{}"],
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_equivalent(ours, theirs, names, x, run_ours=None, run_theirs=None):
    """With the same random weights, the outputs and all the gradients agree."""

    def as_theirs(tensors):
        return {
            their_name.format(kind): torch.cat([tensors[name.format(kind)] for name in our_names])
            for their_name, our_names in names.items()
            for kind in ("weight", "bias")
        }

    for parameter in ours.parameters():
        nn.init.normal_(parameter, std=0.5)
    theirs.load_state_dict(as_theirs(ours.state_dict()))
    mix = torch.randn_like(x)
    results = []
    for run in (run_ours or ours, run_theirs or theirs):
        leaf = x.clone().requires_grad_()
        output = run(leaf)
        output.backward(mix)
        results.append((output, leaf.grad))
    assert_close(*results, rtol=1e-4, atol=1e-4)
    assert_close(
        as_theirs({name: p.grad for name, p in ours.named_parameters()}),
        {name: p.grad for name, p in theirs.named_parameters()},
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("shape", [(D_MODEL,), (BATCH, LENGTH, D_MODEL)])
@pytest.mark.parametrize("scale", [0, 1e-3, 1, 1e4])
@pytest.mark.parametrize("settings", [{}, {"eps": 0.5}])
def test_layer_norm(reference, shape, scale, settings):
    ours, theirs = reference("LayerNorm")(D_MODEL, **settings), nn.LayerNorm(D_MODEL, **settings)
    assert_close(ours.state_dict(), theirs.state_dict())
    assert_equivalent(ours, theirs, {"{}": ["{}"]}, scale * torch.randn(shape))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_layer_norm_of_large_half_precision_inputs(reference, dtype):
    x = (1000 * torch.randn(LENGTH, D_MODEL)).to(dtype)
    assert_close(reference("LayerNorm")(D_MODEL).to(dtype)(x), nn.LayerNorm(D_MODEL).to(dtype)(x))


def test_feed_forward(reference):
    theirs = nn.Sequential(nn.Linear(D_MODEL, D_FF), nn.ReLU(), nn.Linear(D_FF, D_MODEL))
    names = {"0.{}": ["up.{}"], "2.{}": ["down.{}"]}
    x = torch.randn(BATCH, LENGTH, D_MODEL)
    assert_equivalent(reference("FeedForward")(D_MODEL, D_FF), theirs, names, x)


@BOTH_ORDERS
def test_residual_in_training(reference, norm_first):
    ours, norm = reference("Residual")(D_MODEL, 0.3, norm_first), nn.LayerNorm(D_MODEL)
    x = torch.randn(BATCH, LENGTH, D_MODEL)
    torch.manual_seed(1)
    kept = nn.functional.dropout(torch.ones_like(x), 0.3)

    def run_ours(x):
        torch.manual_seed(1)
        return ours(x, torch.sin)

    def run_theirs(x):
        return x + kept * norm(x).sin() if norm_first else norm(x + kept * x.sin())

    assert_equivalent(ours, norm, {"{}": ["norm.{}"]}, x, run_ours, run_theirs)


@BOTH_ORDERS
@pytest.mark.parametrize("masking", ["none", "padding", "causal"])
def test_encoder_layer(reference, norm_first, masking):
    ours = reference("EncoderLayer")(D_MODEL, HEADS, D_FF, 0.3, norm_first).eval()
    theirs = nn.TransformerEncoderLayer(
        D_MODEL, HEADS, D_FF, 0.3, batch_first=True, norm_first=norm_first
    ).eval()
    real = torch.arange(LENGTH) < torch.tensor([[5], [3], [1]])
    causal = torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril()
    mask, their_masks = {
        "none": (None, {}),
        "padding": (real[:, None, None], {"src_key_padding_mask": ~real}),
        "causal": (causal, {"src_mask": ~causal}),
    }[masking]
    assert_equivalent(
        ours,
        theirs,
        ENCODER_NAMES,
        torch.randn(BATCH, LENGTH, D_MODEL),
        lambda x: ours(x, mask),
        lambda x: theirs(x, **their_masks),
    )
