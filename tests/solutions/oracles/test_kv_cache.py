"""Lesson 12's references against transformers' Llama, on random weights and on SmolLM2's."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from transformers.models.llama.modeling_llama import repeat_kv as llama_repeat_kv

from grader.errors import LabError
from grader.lab import smollm


@pytest.fixture(params=[1, 2, 6], ids=["MQA", "GQA", "MHA"])
def tiny(request, reference):
    """Our model and transformers', with the same random weights."""
    torch.manual_seed(0)
    config = {
        "vocab_size": 50,
        "hidden_size": 48,
        "num_attention_heads": 6,
        "num_key_value_heads": request.param,
        "intermediate_size": 40,
        "num_hidden_layers": 3,
        "rope_theta": 300.0,
        "rms_norm_eps": 0.01,
    }
    theirs = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**config, tie_word_embeddings=True, attn_implementation="eager")
    )
    with torch.no_grad():
        for weight in theirs.parameters():
            weight.normal_(mean=float(weight.ndim == 1), std=0.2)
    weights = dict(theirs.named_parameters())
    return smollm.from_llama(reference("CachedLanguageModel"), config, weights), theirs.eval()


def greedy(theirs, prompt, tokens, eos_id=None):
    theirs.generation_config.eos_token_id = eos_id
    ids = prompt[None]
    options = {"attention_mask": torch.ones_like(ids), "do_sample": False, "pad_token_id": 0}
    return theirs.generate(ids, max_new_tokens=tokens, **options)[0].tolist()


@pytest.mark.parametrize("n_repeats", [1, 3])
def test_repeat_kv_is_llamas(reference, n_repeats):
    torch.manual_seed(0)
    x = torch.randn(2, 4, 5, 6, requires_grad=True)
    results = [repeat(x, n_repeats) for repeat in (reference("repeat_kv"), llama_repeat_kv)]
    torch.testing.assert_close(*results)
    mix = torch.randn_like(results[0])
    torch.testing.assert_close(*(torch.autograd.grad(y, x, mix) for y in results))


def test_logits_and_gradients_are_llamas(tiny):
    ours, theirs = tiny
    ids, labels = torch.randint(50, (2, 2, 9))
    results = ours(ids), theirs(ids).logits
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    for logits in results:
        F.cross_entropy(logits.mT, labels).backward()
    torch.testing.assert_close(
        {name: weight.grad for name, weight in ours.named_parameters()},
        {smollm.rename(name): weight.grad for name, weight in theirs.named_parameters()},
        atol=1e-4,
        rtol=1e-4,
    )


@torch.no_grad()
def test_a_text_read_in_pieces_leaves_llamas_cache(reference, tiny):
    ours, theirs = tiny
    ids, cache = torch.randint(50, (2, 12)), ours.new_cache()
    logits = torch.cat([ours(piece, cache) for piece in ids.split([4, 1, 6, 1], dim=1)], dim=1)
    whole = theirs(ids, use_cache=True)
    torch.testing.assert_close(logits, whole.logits, atol=1e-4, rtol=1e-4)
    mine, llamas = (
        [x for layer in layers for x in (layer.keys, layer.values)]
        for layers in (cache, whole.past_key_values.layers)
    )
    torch.testing.assert_close(mine, llamas, atol=1e-4, rtol=1e-4)
    kv_heads = theirs.config.num_key_value_heads
    size = reference("kv_cache_bytes")(3, kv_heads, 8, 12, 2, torch.float32)
    assert size == sum(x.nbytes for x in llamas)
    assert size == sum(x.untyped_storage().nbytes() for x in mine)


def test_greedy_generation_is_llamas(reference, tiny):
    ours, theirs = tiny
    generate, prompt = reference("generate"), torch.randint(50, (5,))
    text = greedy(theirs, prompt, 16)
    assert generate(ours, prompt, 16).tolist() == text
    assert generate(ours, prompt, 16, text[10]).tolist() == greedy(theirs, prompt, 16, text[10])


@pytest.mark.parametrize("tokens", [0, 3])
def test_generated_ids_can_be_edited_and_trained_on(reference, tiny, tokens):
    ours, _ = tiny
    prompt = torch.tensor([4, 5])
    ids = reference("generate")(ours, prompt, tokens)
    ids[0] = 1
    ours(ids[None]).sum().backward()
    assert prompt.tolist() == [4, 5]


@pytest.mark.slow
def test_smollm2_gives_transformers_logits_and_tokens(reference):
    try:
        folder = smollm.download()
    except LabError as error:
        pytest.skip(str(error))
    ours = smollm.load_model(reference("CachedLanguageModel"), folder)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = torch.tensor(smollm.load_tokenizer(folder).encode("Once upon a time, there was a").ids)
    assert theirs.config.eos_token_id == smollm.EOS_ID
    text = reference("generate")(ours, prompt, 32)
    assert len(text) == len(prompt) + 32
    assert text.tolist() == greedy(theirs, prompt, 32)
    with torch.no_grad():
        expected, cache = theirs(text[None]).logits, ours.new_cache()
        pieces = [ours(piece[None], cache) for piece in text.tensor_split([8, 9, 10])]
        for logits in (ours(text[None]), torch.cat(pieces, dim=1)):
            torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)
