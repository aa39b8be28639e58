"""Lesson 11's references against torch, `transformers` and brute force."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def warped(logits, temperature, top_k, top_p):
    logits = TemperatureLogitsWarper(temperature)(None, logits)
    if top_k is not None:
        logits = TopKLogitsWarper(top_k)(None, logits)
    return logits if top_p is None else TopPLogitsWarper(top_p)(None, logits)


def assert_same_with_gradients(ours, theirs, leaves):
    torch.testing.assert_close(ours, theirs)
    mix = torch.randn(ours.shape)
    gradients = [torch.autograd.grad(x, leaves, mix) for x in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("top_k", [None, 1, 7, 99])
@pytest.mark.parametrize("top_p", [None, 0.01, 0.6, 0.95, 1.0])
def test_filtering_is_that_of_transformers(reference, temperature, top_k, top_p):
    logits = (2 * torch.randn(8, 30)).requires_grad_()
    ours = reference("filter_logits")(logits, temperature, top_k, top_p)
    assert_same_with_gradients(ours, warped(logits, temperature, top_k, top_p), [logits])


def test_sampling_follows_the_filtered_softmax(reference):
    logits = torch.randn(1, 12)
    tokens = reference("sample_token")(logits.expand(50_000, -1), 0.8, 8, 0.9)
    wanted = warped(logits, 0.8, 8, 0.9).softmax(-1)[0]
    shares = tokens.bincount(minlength=12) / len(tokens)
    assert torch.equal(shares > 0, wanted > 0)
    torch.testing.assert_close(shares, wanted, rtol=0, atol=0.01)


def test_masking_has_berts_shares(reference):
    ids = torch.randint(5, 30_000, (400, 1000))
    ids[:, ::2] = 0
    corrupted, selected = reference("mask_tokens")(ids, 4, 30_000, [0, 4])
    assert not selected[:, ::2].any()
    assert torch.equal(corrupted[~selected], ids[~selected])
    events = selected[:, 1::2], (corrupted == 4)[selected], (corrupted == ids)[selected]
    shares = [event.float().mean().item() for event in events]
    assert shares == pytest.approx([0.15, 0.8, 0.1], abs=0.008)


def test_the_masked_model_is_torchs_encoder(reference):
    model = reference("MaskedLanguageModel")(11, 8, 2, 16, 2, max_len=6, pad_id=3)
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True, norm_first=True)
    encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8), enable_nested_tensor=False)
    for ours, theirs in zip(model.encoder.layers, encoder.layers, strict=True):
        attention = ours.self_attention
        for kind in ("weight", "bias"):
            stacked = [getattr(w, kind) for w in (attention.w_q, attention.w_k, attention.w_v)]
            getattr(theirs.self_attn, f"in_proj_{kind}").data = torch.cat(stacked).detach()
        theirs.self_attn.out_proj.load_state_dict(attention.w_o.state_dict())
        theirs.linear1, theirs.linear2 = ours.feed_forward.up, ours.feed_forward.down
    ids = torch.tensor([[5, 0, 7, 9, 3, 3], [3, 1, 2, 4, 6, 8]])
    wanted = model.head(encoder(model.embedding(ids), src_key_padding_mask=ids == 3))
    leaves = [model.embedding.tokens.weight, model.head.weight]
    assert_same_with_gradients(model(ids), wanted, leaves)


def test_the_masked_loss_is_cross_entropy_at_the_selected_positions(reference):
    model = nn.Embedding(9, 9)
    ids, corrupted = torch.randint(9, (2, 4, 12))
    selected = torch.rand(4, 12) < 0.4
    ours = reference("masked_lm_loss")(model, ids, corrupted, selected)
    wanted = F.cross_entropy(model(corrupted)[selected], ids[selected])
    assert_same_with_gradients(ours, wanted, [model.weight])


def test_every_pattern_of_spans_matches_a_grouping(reference):
    corrupt_spans, sentinels = reference("corrupt_spans"), [99, 95, 97, 96]
    for pattern in itertools.product([False, True], repeat=7):
        source, target, unused = [], [], list(sentinels)
        for hidden, run in itertools.groupby(range(7), key=pattern.__getitem__):
            tokens = list(run)
            source += unused[:1] if hidden else tokens
            target += [unused.pop(0), *tokens] if hidden else []
        ours = corrupt_spans(torch.arange(7), torch.tensor(pattern), sentinels, 50, 60)
        assert [x.tolist() for x in ours] == [source, [50, *target, 60]]
