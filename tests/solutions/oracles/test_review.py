"""Lesson 15's references against torch's layers and `transformers`' Llama."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.llama import modeling_llama as llama

BATCH, LENGTH, D_MODEL, HEADS, D_FF = 2, 5, 12, 3, 20
REAL = torch.tensor([[1, 1, 0, 1, 0], [1, 0, 1, 1, 1]], dtype=torch.bool)
FUTURE = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
MASKINGS = pytest.mark.parametrize("causal", [False, True])
PADDINGS = pytest.mark.parametrize("real", [None, REAL], ids=["unpadded", "padded"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_equivalent(ours, theirs, leaves):
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    mix = torch.randn_like(ours)
    gradients = [torch.autograd.grad(output, leaves, mix) for output in (ours, theirs)]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


def as_torch_attention(layer, prefix=""):
    fused = torch.cat([layer.w_q.weight, layer.w_k.weight, layer.w_v.weight])
    return {f"{prefix}in_proj_weight": fused, f"{prefix}out_proj.weight": layer.w_o.weight}


@MASKINGS
@PADDINGS
def test_attention(reference, causal, real):
    ours = reference("WhiteboardAttention")(D_MODEL, HEADS, causal)
    theirs = nn.MultiheadAttention(D_MODEL, HEADS, bias=False, batch_first=True)
    x = torch.randn(BATCH, LENGTH, D_MODEL, requires_grad=True)
    masks = {
        "attn_mask": FUTURE if causal else None,
        "key_padding_mask": None if real is None else ~real,
    }
    wanted, _ = torch.func.functional_call(theirs, as_torch_attention(ours), (x, x, x), masks)
    assert_equivalent(ours(x, real), wanted, [x, *ours.parameters()])


@MASKINGS
@PADDINGS
def test_block(reference, causal, real):
    ours = reference("WhiteboardBlock")(D_MODEL, HEADS, D_FF, 0.0, causal)
    for parameter in ours.parameters():
        nn.init.normal_(parameter, std=0.4)
    theirs = nn.TransformerEncoderLayer(
        D_MODEL, HEADS, D_FF, 0.0, "gelu", batch_first=True, norm_first=True
    )
    weights = {name: torch.zeros_like(p) for name, p in theirs.named_parameters()}
    weights |= as_torch_attention(ours.attention, "self_attn.")
    parts = {"norm1": "attention_norm", "norm2": "feed_norm", "linear1": "up", "linear2": "down"}
    for their_name, our_name in parts.items():
        weights |= dict(ours.get_submodule(our_name).named_parameters(their_name))
    x = torch.randn(BATCH, LENGTH, D_MODEL, requires_grad=True)
    arguments = (x, FUTURE if causal else None, None if real is None else ~real)
    wanted = torch.func.functional_call(theirs, weights, arguments)
    assert_equivalent(ours(x, real), wanted, [x, *ours.parameters()])


@pytest.mark.parametrize("kv_heads", [1, 2, 6])
@pytest.mark.parametrize("new", [1, 3, LENGTH])
def test_cached_attention_is_the_end_of_llamas_whole_pass(reference, kv_heads, new):
    config = LlamaConfig(
        hidden_size=48, num_attention_heads=6, num_key_value_heads=kv_heads, rope_theta=50.0
    )
    q, k, v = (torch.randn(BATCH, n, LENGTH, 8, requires_grad=True) for n in (6, *[kv_heads] * 2))
    angles = llama.LlamaRotaryEmbedding(config)(q, torch.arange(LENGTH)[None])
    wanted, _ = llama.eager_attention_forward(
        llama.LlamaAttention(config, 0),
        *llama.apply_rotary_pos_emb(q, k, *angles),
        v,
        -1e9 * FUTURE[None, None],
        scaling=8**-0.5,
    )
    ours = reference("attend_with_cache")(q[:, :, -new:], k, v, 50.0)
    assert_equivalent(ours, wanted.transpose(1, 2)[:, :, -new:], [q, k, v])


@pytest.mark.parametrize(
    ("sizes", "known"),
    [
        ((10, 8, 4, 1, 20, 2, True), 1_400),
        ((49_152, 576, 9, 3, 1_536, 30, True), 134_515_008),
        ((32_000, 4_096, 32, 32, 11_008, 32, False), 6_738_415_616),
        ((128_256, 4_096, 32, 8, 14_336, 32, False), 8_030_261_248),
        ((128_256, 8_192, 64, 8, 28_672, 80, False), 70_553_706_496),
    ],
    ids=["the lesson's toy", "SmolLM2-135M", "Llama 2 7B", "Llama 3 8B", "Llama 3 70B"],
)
def test_parameter_count(reference, sizes, known):
    names = (
        *("vocab_size", "hidden_size", "num_attention_heads", "num_key_value_heads"),
        *("intermediate_size", "num_hidden_layers", "tie_word_embeddings"),
    )
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(**dict(zip(names, sizes, strict=True))))
    assert reference("llama_parameters")(*sizes) == model.num_parameters() == known
