"""Lesson 10's references against torch's layers and Hugging Face's Llama, with gradients."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

VOCAB, D_MODEL, HEADS, D_FF, LAYERS = 19, 16, 2, 24, 2
LLAMA_NAMES = {
    "tokens": "embed_tokens",
    "attention_norm": "input_layernorm",
    "feed_norm": "post_attention_layernorm",
    "attention": "self_attn",
    "feed_forward": "mlp",
    **{f"w_{role}": f"{role}_proj" for role in "qkvo"},
    **{name: f"{name}_proj" for name in ("gate", "up", "down")},
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same_with_gradients(ours, our_leaves, theirs, their_leaves):
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    mix = torch.randn_like(ours)
    assert_close(
        torch.autograd.grad(ours, our_leaves, mix),
        torch.autograd.grad(theirs, their_leaves, mix),
        rtol=1e-3,
        atol=1e-4,
    )


def rope_in_complex128(x, positions, base):
    half = x.shape[-1] // 2
    speeds = torch.tensor([base ** (-i / half) for i in range(half)], dtype=torch.float64)
    z = torch.complex(x[..., :half].double(), x[..., half:].double())
    z = z * torch.exp(1j * positions[:, None] * speeds)
    return torch.cat([z.real, z.imag], dim=-1)


@pytest.mark.parametrize("eps", [1e-6, 0.5])
def test_rms_norm_is_torchs(reference, eps):
    ours, theirs = reference("RMSNorm")(D_MODEL, eps), nn.RMSNorm(D_MODEL, eps)
    nn.init.normal_(ours.weight)
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(3, 5, D_MODEL, requires_grad=True)
    assert_same_with_gradients(ours(x), [x, ours.weight], theirs(x), [x, theirs.weight])


def test_rope_is_a_complex_product(reference):
    x, positions = torch.randn(2, 3, 5, 8, requires_grad=True), torch.tensor([4, 0, 9, 9, 50])
    exact = rope_in_complex128(x, positions, 500.0).float()
    assert_same_with_gradients(reference("rope")(x, positions, 500.0), [x], exact, [x])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_rope_stays_accurate_at_late_positions(reference, dtype):
    x, positions = torch.randn(64, 64).to(dtype), torch.arange(8128, 8192)
    result = reference("rope")(x, positions, 1e5)
    assert result.dtype == dtype
    exact = rope_in_complex128(x, positions, 1e5)
    assert_close(result.double(), exact, rtol=torch.finfo(dtype).eps, atol=3e-3)


def test_rope_gives_the_lessons_worked_example(reference):
    result = reference("rope")(torch.tensor([[1.0, 2, 3, 4]]), torch.tensor([2]), 100)
    assert_close(result, torch.tensor([[-3.14, 1.17, -0.34, 4.32]]), rtol=0, atol=5e-3)


def test_the_language_model_is_llama(reference):
    """This covers SwiGLU, RotaryAttention and Block too: every parameter's gradient is compared."""
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=VOCAB,
        hidden_size=D_MODEL,
        intermediate_size=D_FF,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        tie_word_embeddings=True,
    )
    theirs = transformers.LlamaForCausalLM(config)
    ours = reference("LanguageModel")(VOCAB, D_MODEL, HEADS, D_FF, LAYERS)
    twins = []
    for name, parameter in ours.named_parameters():
        nn.init.normal_(parameter, mean=parameter.ndim == 1, std=0.3)
        their_name = ".".join(LLAMA_NAMES.get(part, part) for part in name.split("."))
        twins.append(theirs.model.get_parameter(their_name))
        twins[-1].data.copy_(parameter)
    assert len(twins) == len(list(theirs.parameters()))
    ids = torch.randint(VOCAB, (3, 7))
    assert_same_with_gradients(ours(ids), list(ours.parameters()), theirs(ids).logits, twins)
