"""Lesson 14's references against uncut layers, lone requests and a schedule in closed form."""

import random

import pytest
import torch
from torch.testing import assert_close
from transformers import LlamaConfig
from transformers.models.llama import modeling_llama as llama

from grader.lab.traffic import Request, random_requests, spans


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def model(reference):
    model = reference("CachedLanguageModel")(30, 16, 4, 2, 24, 2)
    torch.nn.init.normal_(model.tokens.weight, std=0.02)
    return model.double()


def configuration(kv_heads=8):
    sizes = {"hidden_size": 32, "intermediate_size": 24, "num_attention_heads": 8}
    return LlamaConfig(**sizes, num_key_value_heads=kv_heads, attn_implementation="eager")


def assert_same_with_gradients(ours, theirs, leaves):
    mix = torch.randn_like(theirs)
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours, leaves, mix), torch.autograd.grad(theirs, leaves, mix))


@pytest.mark.parametrize("world_size", [1, 2, 3, 8])
def test_the_ranks_add_up_to_llamas_ffn(reference, world_size):
    shard, run = reference("shard_ffn"), reference("parallel_ffn")
    layer, x = llama.LlamaMLP(configuration()), torch.randn(2, 5, 32, requires_grad=True)
    weights = [layer.gate_proj.weight, layer.up_proj.weight, layer.down_proj.weight]
    ours = sum(run(x, *shard(*weights, r, world_size), torch.clone) for r in range(world_size))
    assert_same_with_gradients(ours, layer(x), [x, *weights])


@pytest.mark.parametrize("kv_heads", [1, 2, 8])
@pytest.mark.parametrize("world_size", [1, 2, 4, 8])
def test_the_ranks_add_up_to_llamas_attention(reference, world_size, kv_heads):
    shard, run = reference("shard_attention"), reference("parallel_attention")
    config, x = configuration(kv_heads), torch.randn(2, 5, 32, requires_grad=True)
    layer = llama.LlamaAttention(config, layer_idx=0)
    weights = [getattr(layer, f"{name}_proj").weight for name in "qkvo"]
    angles = llama.LlamaRotaryEmbedding(config)(x, torch.arange(5)[None])
    theirs, _ = layer(x, angles, torch.full((1, 1, 5, 5), -torch.inf).triu(1))
    ours = sum(
        run(x, *shard(*weights, 4, r, world_size), 4, torch.clone) for r in range(world_size)
    )
    assert_same_with_gradients(ours, theirs, [x, *weights])


def test_packed_steps_equal_uncached_passes(reference, model):
    step = reference("packed_step")
    texts, caches = torch.randint(30, (3, 9)), [model.new_cache() for _ in range(3)]
    read = [0, 0, 0]
    for ends in ([4, 1, 2], [5, 6, 3], [9, 7, 4]):
        logits = step(model, [t[a:b] for t, a, b in zip(texts, read, ends, strict=True)], caches)
        alone = [model(text[None, :end])[0, -1] for text, end in zip(texts, ends, strict=True)]
        assert_close(logits, torch.stack(alone))
        assert not logits.requires_grad
        read = ends


@pytest.mark.parametrize("n_slots", [1, 3, 20])
def test_served_requests_equal_lone_ones(reference, model, n_slots):
    generate, requests = reference("generate"), random_requests(8, 0.5, 30, seed=n_slots)
    longest = max(requests, key=lambda request: request.max_new_tokens)
    eos_id = generate(model, longest.prompt, 3)[-1].item()
    outputs, _ = reference("serve")(model, requests, n_slots, reference("packed_step"), eos_id)
    alone = [generate(model, r.prompt, r.max_new_tokens, eos_id) for r in requests]
    assert [x.tolist() for x in outputs] == [x.tolist() for x in alone]


def test_the_schedule_is_that_of_a_queue_with_several_counters(reference, model):
    """Each request in turn takes the slot that comes free first."""
    serve, rng = reference("serve"), random.Random(0)
    for _ in range(50):
        arrivals = sorted(rng.choices(range(25), k=10))
        requests = [Request(at, torch.tensor([1]), rng.randint(1, 6)) for at in arrivals]
        free_from, wanted = [0] * rng.randint(1, 4), []
        for request in requests:
            start = max(free_from[0], request.arrival)
            wanted.append(range(start, start + request.max_new_tokens))
            free_from = sorted([*free_from[1:], wanted[-1].stop])
        _, schedule = serve(model, requests, len(free_from), lambda m, x, c: torch.eye(len(x)))
        assert spans(schedule) == wanted
        assert len(schedule) == free_from[-1]
