"""Lesson 11's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import math

import pytest
import torch
from test_visible import VALUES as VISIBLE
from test_visible import (
    VOCAB,
    Reader,
    about,
    corrupt,
    draw_gaps,
    draw_logits,
    draw_model,
    draw_odds,
    draw_spans,
    draw_text,
    expect_draws,
    expect_fates,
    expect_filtered,
    expect_rough_losses,
    expect_spans,
    shuffles,
)

HALF = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
VALUES = VISIBLE | {
    "mask_tokens": VISIBLE["mask_tokens"]
    | {
        "padding_selected": "The answer to whether any padding is selected",
        "in_two_rows": "The share of places that become the mask token in two rows running",
        "in_two_columns": "The share of neighbours that both become the mask token",
        "in_two_calls": "The share of positions that become the mask token in two calls running",
        "outcomes": "The set of values that `selected` takes over many calls",
    },
    "sample_token": VISIBLE["sample_token"]
    | {
        "share_alike": "The share of pairs of rows that draw a token of the same rank",
        "draws_the_least_likely": "The answer to whether the least likely tokens are ever drawn",
        "share_in_the_lower_half": "The share of draws from the less likely half of the tokens",
    },
}


def test_masking_a_padded_batch(mask_tokens, sample, expect):
    """Padding changes neither the rate nor the fates of the real tokens, and any id can be MASK.

    A quarter of each row is padding here, and `mask_id` is 0. Does either change what your code
    does with an ordinary position?
    """
    ids, pad_id = draw_text(sample, 80, 400), sample.integer(5, 900)
    ids[:, :100] = pad_id
    corrupted, selected = corrupt(mask_tokens, expect, ids, 0, VOCAB, (0, pad_id), rate=0.5)
    expect(padding_selected=selected[:, :100].any(), share_selected=about(selected[:, 100:], 0.5))
    expect_fates(expect, ids, corrupted, selected, mask_id=0)


def test_masking_nothing(mask_tokens, sample, expect):
    """A rate of 0 selects nothing, and nor does a text of special tokens. The rest is selected.

    Does your code select some smallest number of tokens, or replace a rate of 0 with a default?
    """
    ids = draw_text(sample, 4, 12)
    expect(selected=corrupt(mask_tokens, expect, ids, rate=0.0)[1])
    special = [7, *ids[0].tolist()]
    expect(selected=corrupt(mask_tokens, expect, ids[:1], 7, VOCAB, special, rate=1.0)[1])
    expect(selected=corrupt(mask_tokens, expect, ids.T, 7, VOCAB, special, rate=1.0)[1])


def test_masking_fates_are_independent(mask_tokens, sample, expect):
    """Every position draws its own fate, afresh in each call.

    Do rows, columns or calls share the draws that decide between the three fates?
    """
    ids = draw_text(sample, 80, 100)
    first, second = (corrupt(mask_tokens, expect, ids, 5, VOCAB, [5], rate=1.0)[0] for _ in "ab")
    masked = first == 5
    expect(in_two_rows=about(masked[::2] & masked[1::2], 0.64))
    expect(in_two_columns=about(masked[:, ::2] & masked[:, 1::2], 0.64))
    expect(in_two_calls=about(masked & (second == 5), 0.64))


def test_masking_one_token(mask_tokens, sample, expect):
    """A text of one token is sometimes selected, and sometimes not.

    Is the number of selected tokens fixed in advance?
    """
    ids = draw_text(sample, 1, 1)
    corrupt(mask_tokens, expect, ids, rate=0.5)
    outcomes = {bool(mask_tokens(ids, 5, VOCAB, [5], 0.5)[1]) for _ in range(45)}
    expect(outcomes=sorted(outcomes))


def test_model_is_reusable(MaskedLanguageModel, sample, expect):
    """One model takes any batch and any length up to `max_len`, in training and in evaluation.

    Is anything kept from one call to the next, or an axis of size 1 dropped?
    """
    model, ids = draw_model(MaskedLanguageModel, sample)
    longest = torch.cat([ids, ids[:, :2]], dim=1)
    sample.named(length=longest.shape[1])
    expect(logits=model(longest))
    expect(logits=model.eval()(ids[:1, :2]))
    longest[0, 1] = 0
    expect(real_logits=model(longest)[longest != 0])


def test_model_with_padding_anywhere(MaskedLanguageModel, sample, expect):
    """Padding may stand anywhere, and may have a high id.

    Are just the tokens that equal `pad_id` hidden, as keys, in every layer?
    """
    model, ids = draw_model(MaskedLanguageModel, sample, n_layers=2, pad_id=7)
    ids = ids[: sample.named(batch=3), : sample.named(length=3)].clamp(max=6)
    ids[0, 0] = ids[1, 1] = ids[2] = 7
    ids[:2, 2] = torch.tensor([0, 8])
    expect(real_logits=model(ids)[ids != 7])


def test_model_in_half_precision(MaskedLanguageModel, sample, expect):
    """It works in float16, with padding."""
    model, ids = draw_model(MaskedLanguageModel, sample)
    ids[0, -2:] = 0
    expect(real_logits=model.half()(ids)[ids != 0], tolerance=5e-2)


def test_loss_of_awkward_shapes(masked_lm_loss, sample, expect):
    """One row or one position works, and so do equal sizes.

    Is an axis of size 1 dropped, or an axis recognised by its size?
    """
    (n,) = sample.sizes("n", low=4)
    model = Reader(sample(n, n), sample(n, n))
    for shape in ((1, 1), (n, 1), (1, n), (n, n)):
        selected = sample(*shape) > 0
        selected[0, 0] = True
        ids, corrupted = sample.ids(*shape, high=n), sample.ids(*shape, high=n)
        expect(loss=masked_lm_loss(model, ids, corrupted, selected))


def test_loss_of_a_larger_vocabulary(masked_lm_loss, sample, expect):
    """Every id of a larger vocabulary counts, even when no selected token was changed.

    Does your code treat any id as special, or go by anything but `selected`?
    """
    model = Reader(sample(110, 110), sample(55, 110))
    ids = shuffles(sample, 1, 110).reshape(55, 2).T
    for selected in (ids % 2 == 0, ids % 2 == 1, ids == 0):
        expect(loss=masked_lm_loss(model, ids, ids, selected))


def test_loss_gradients_of_uneven_rows(masked_lm_loss, sample, expect):
    """Gradients are right when rows have different numbers of selected tokens, or none."""
    model, ids, corrupted, selected = draw_gaps(sample)
    selected[0], selected[-1] = False, True
    loss = masked_lm_loss(model, ids, corrupted, selected)
    expect(loss=loss)
    expect.gradients(loss, model)


@HALF
def test_loss_in_half_precision(masked_lm_loss, sample, expect, dtype):
    """It works in {dtype}, even with nothing selected."""
    model, ids, corrupted, selected = draw_gaps(sample)
    expect_rough_losses(masked_lm_loss, expect, model.to(dtype), ids, corrupted, selected)
    expect(loss=masked_lm_loss(model, ids, ids, torch.zeros_like(selected)))


def test_spans_of_short_texts(corrupt_spans, sample, expect):
    """Every pattern of one, two or three tokens works.

    What does your code do with a text of one token, or with spans that touch both ends?
    """
    for pattern in ("x", ".", "x.", ".x", "xx", "x.x", ".x.", "xx.", ".xx"):
        ids, selected = draw_spans(sample, pattern)
        source, target = corrupt_spans(ids, selected, [91, 92])
        expect(source=source, target=target)


def test_spans_of_a_long_text(corrupt_spans, sample, expect):
    """A long text with many spans works, with exactly as many sentinels as it needs.

    Is there a limit on the number of spans, or is a sentinel read before there is a span for it?
    """
    pattern = "".join("x" * sample.integer(1, 5) + "." * sample.integer(1, 4) for _ in range(20))
    selected = torch.tensor([mark == "x" for mark in pattern])
    ids = sample.ids(len(pattern), high=4)
    expect_spans(corrupt_spans, expect, ids, selected, (shuffles(sample, 1, 20)[0] + 50).tolist())


def test_spans_with_unusual_ids(corrupt_spans, sample, expect):
    """Sentinels may be lower than the tokens, or occur among them, and BOS may equal EOS.

    Only `selected` says where the spans are. Does any id have a meaning of its own in your code?
    """
    ids, selected = draw_spans(sample, "..xx..x.")
    ids[[1, 3]], ids[4] = 5, 0
    expect_spans(corrupt_spans, expect, ids, selected, [5, 0, 3], bos_id=0, eos_id=0)


def test_filter_of_a_larger_vocabulary(filter_logits, sample, expect):
    """Hundreds of tokens may survive, and by default all do.

    Does your code have a limit besides those that the arguments set?
    """
    ranks = shuffles(sample, 2, 300)
    logits = torch.where(ranks < 200, 1.0, -9.0) - 1e-4 * ranks
    totals = logits[0].double().softmax(0).sort(descending=True).values.cumsum(0)
    count = sample.integer(110, 190)
    expect_filtered(expect, filter_logits(logits, top_p=totals[count : count + 2].mean().item()))
    expect_filtered(expect, filter_logits(logits, top_k=count))
    expect_filtered(expect, filter_logits(logits))


def test_filter_of_awkward_shapes(filter_logits, sample, expect):
    """Square inputs, axes of size 1 and a vocabulary of one token work.

    Is an axis of size 1 dropped, or an axis recognised by its size?
    """
    logits, p = draw_logits(sample, (0, 1, 2, 0, 1, 2, 1))
    for shaped in (logits, logits[:, None], logits[None, None, :2], logits.T.contiguous().T):
        expect_filtered(expect, filter_logits(shaped, 1.0, 4, p))
    expect_filtered(expect, filter_logits(logits[:, :1], 2.0, 3, p))


def test_filter_of_few_finite_logits(filter_logits, sample, expect):
    """A row may have fewer finite logits than `top_k`, and a logit may be exactly 0.

    Does a token at −∞ stay there, even when it is among the k largest?
    """
    logits, p = draw_logits(sample)
    best = logits.topk(2).values
    logits = (logits - best[:, :1]).where(logits >= best[:, 1:], -math.inf)
    for controls in ({"top_k": 4}, {"top_k": 4, "top_p": p}, {"temperature": 2.0}):
        expect_filtered(expect, filter_logits(logits, **controls))


def test_filter_at_extreme_temperatures(filter_logits, sample, expect):
    """Very low and very high temperatures work.

    Is the temperature clipped, or is anything added to it?
    """
    logits, p = draw_logits(sample)
    expect_filtered(expect, filter_logits(logits, 1e-4, top_k=3))
    expect_filtered(expect, filter_logits(logits, 1e-4, top_p=p))
    expect_filtered(expect, filter_logits(logits, 500.0, top_p=0.5))


@HALF
def test_filter_in_half_precision(filter_logits, sample, expect, dtype):
    """It works in {dtype}."""
    logits, _ = draw_logits(sample)
    expect_filtered(expect, filter_logits((logits / 2).to(dtype), 0.5, top_p=0.72))
    expect_filtered(expect, filter_logits(logits.to(dtype), top_k=2))


def test_sampling_of_different_rows(sample_token, sample, expect):
    """Each row follows its own logits, independently, whatever the leading axes.

    Does one row use another's probabilities, or another's random number?
    """
    p, logits = draw_odds(sample)
    tokens = sample_token(torch.stack([logits, logits.flip(-1)], dim=1))
    expect_draws(expect, tokens[:, 0], p)
    expect_draws(expect, tokens[:, 1], p.flip(0))
    expect(share_alike=about(tokens[:, 0] == 4 - tokens[:, 1], round(p.square().sum().item(), 3)))


def test_sampling_of_extreme_logits(sample_token, sample, expect):
    """Logits may be large, very negative or −∞.

    Only the differences between logits should matter. Does an `exp` overflow?
    """
    p, logits = draw_odds(sample)
    logits[::2] += 500
    logits[1::2] -= 500
    logits[:, p.argmax()] = -math.inf
    expect_draws(expect, sample_token(logits), p * (p < 0.5))


def test_sampling_at_a_low_temperature(sample_token, sample, expect):
    """A low temperature is still random, and a filter that leaves one token is not.

    Does your code treat a temperature just above 0 as 0, or assume that several tokens survive?
    """
    p, logits = draw_odds(sample)
    expect_draws(expect, sample_token(logits / 1e4, 1e-4), p)
    rows, _ = draw_logits(sample)
    expect(tokens=sample_token(rows, 5.0, top_k=1))
    expect(tokens=sample_token(rows, top_k=50, top_p=0.01))


def test_sampling_reaches_the_tail(sample_token, sample, expect):
    """By default no token is left out, however large the vocabulary.

    Are `top_k` and `top_p` off unless the caller sets them?
    """
    ranks = shuffles(sample, 1, 100)[0]
    tokens = sample_token((-1e-4 * ranks).repeat(1_000, 1))
    expect(draws_the_least_likely=(ranks[tokens] >= 96).any())
    expect(share_in_the_lower_half=about(ranks[tokens] >= 50, 0.499))
    expect(tokens=sample_token(-1.0 * ranks, 0.0))


@HALF
def test_sampling_in_half_precision(sample_token, sample, expect, dtype):
    """It works in {dtype}, with all three controls."""
    p, logits = draw_odds(sample)
    expect_draws(expect, sample_token((logits / 2).to(dtype), 0.5, 4, 0.88), p * (p > 0.1))
