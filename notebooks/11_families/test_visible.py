"""Lesson 11's visible tests, which `check(...)` runs.

A test's first argument is your answer. `sample` draws inputs, and `expect` records what came back,
to be compared with a recording of the reference. Random results are never compared draw by draw:
the tests count them, and record the wanted share whenever the count is within its margin.
"""

import math

import torch
from torch import nn

VOCAB, MASK, SPECIAL = 50_000, 103, [0, 101, 102, 103]
DRAWS = 4_000

# What the messages call each recorded value, and its axes.
VALUES = {
    "mask_tokens": {
        "restored": "The start of your corrupted text, with the selected tokens put back,",
        "selected": ("The `selected` tensor that you return", "... length"),
        "fates": "The split of the selected tokens into [mask token, random, unchanged]",
        "share_selected": "The share of positions that are selected",
        "share_selected_by_default": "At the default rate, the share of selected positions",
        "random_tokens_seen": "The list of ids that turn up as random tokens",
        "their_shares": "The list of each id's share of the random tokens",
        "both_selected": "The share of rows with both tokens selected",
        "neither_selected": "The share of rows with neither token selected",
        "two_rows_running": "The share of pairs of rows that both have their first token selected",
    },
    "MaskedLanguageModel": {
        "logits": ("Your result", "batch length vocab_size"),
        "real_logits": ("The table of your logits at the real tokens", "tokens vocab_size"),
        "last_vector": ("The vector that `embedding` gives the last token", "d_model"),
    },
    "masked_lm_loss": {
        "loss": "Your loss",
        "row_losses": "Your loss, for three rows in turn,",
        "loss_of_nothing": "With nothing selected, your loss",
    },
    "corrupt_spans": {"source": "Your source", "target": "Your target"},
    "filter_logits": {
        "logits": ("Your result", "batch vocab_size"),
        "survives": ("The pattern of surviving tokens (True or 1 = kept)", "... vocab_size"),
        "surviving_logits": ("Your result, with 0 written for −∞,", "... vocab_size"),
        "survivors": "The number of tokens that survive",
    },
    "sample_token": {
        "tokens": "Your result",
        "greedy_tokens": "Your result at temperature 0",
        "share_of_each_token": "The list of each token's share of the draws",
    },
}


def margin(p, n):
    """By Bernstein's inequality, a share of n fair draws strays further with chance below 1e-12."""
    return 8 * math.sqrt(p * (1 - p) / n) + 20 / n


def about(events, p):
    """`p` if the share of True is within the margin of it, and otherwise that share."""
    share = events.sum().item() / max(events.numel(), 1)
    return p if events.numel() and abs(share - p) <= margin(p, events.numel()) else round(share, 3)


def shuffles(sample, rows, length):
    return torch.tensor([sample.rng.permutation(length).tolist() for _ in range(rows)])


def cycles(sample, rows, length):
    """Shuffles that move every entry. For a prime length, so does each when it is done twice."""
    order = shuffles(sample, rows, length)
    return order.scatter(1, order, order.roll(1, dims=1))


def draw_text(sample, *shape):
    return sample.ids(*shape or (40, 300), low=1_000, high=VOCAB)


def corrupt(mask_tokens, expect, ids, *settings, **rate):
    """Call it, and record what doesn't depend on luck: shapes, dtypes and the unselected tokens."""
    original = ids.clone()
    corrupted, selected = results = mask_tokens(ids, *settings or (MASK, VOCAB, SPECIAL), **rate)
    expect.that(
        corrupted.dtype != torch.bool,
        "Your first result is boolean. The corrupted ids come first, and `selected` second.",
    )
    expect.that(
        selected.dtype == torch.bool,
        "Your second result is not boolean. `selected` holds True or False for every position, not "
        "labels, indices or ones and zeros.",
    )
    expect.that(corrupted.shape == ids.shape, "Your corrupted ids don't have the shape of `ids`.")
    expect.that(selected.shape == ids.shape, "Your `selected` doesn't have the shape of `ids`.")
    restored = corrupted.where(~selected, original)
    expect(restored=restored.flatten()[:8].to(corrupted.dtype))
    expect.that(
        torch.equal(restored, original),
        "Some tokens are changed although `selected` is False there. Is every replacement confined "
        "to the selected positions, and is `selected` True at all of those?",
    )
    return results


def expect_fates(expect, ids, corrupted, selected, mask_id=MASK):
    masked, kept = (corrupted == mask_id)[selected], (corrupted == ids)[selected]
    shares = [about(masked, 0.8), about(~masked & ~kept, 0.1), about(kept, 0.1)]
    expect(fates=shares)
    is_mask, is_other = selected & (corrupted == mask_id), selected & (corrupted != mask_id)
    in_a_column, in_a_row = ((is_mask.any(axis) & is_other.any(axis)).any() for axis in (0, 1))
    expect.that(
        in_a_column == in_a_row,
        "The selected tokens of a whole row, or of a whole column, become the mask token together. "
        "Does each position of the batch draw its own fate?",
    )
    return shares


def test_masking_returns_two_tensors(mask_tokens, sample, expect):
    """It returns the corrupted ids and a boolean `selected`, and changes only selected tokens."""
    _, selected = corrupt(mask_tokens, expect, draw_text(sample, 15, 20), rate=0.6)
    expect.that(
        selected.any(),
        "Nothing is selected in 300 ordinary tokens at a rate of 0.6. Is it the tokens that are "
        "*not* in `special_ids` that may be selected?",
    )
    is_mixed = selected.any() and not selected.all()
    expect.that(
        not (is_mixed and ((selected == selected[0]).all() or (selected == selected[:, :1]).all())),
        "Whole rows or whole columns are selected together. Does each position of the batch have a "
        "draw of its own?",
    )


def test_masking_fates(mask_tokens, sample, expect):
    """Of the selected tokens, 80% become the mask token, 10% become random and 10% stay.

    Each selected position meets exactly one of the three fates. What is the chance of each in your
    code, allowing for a later step that overwrites an earlier one?
    """
    ids = draw_text(sample)
    corrupted, selected = corrupt(mask_tokens, expect, ids, rate=1.0)
    masked, random, kept = expect_fates(expect, ids, corrupted, selected)
    expect.that(
        selected.any(),
        "At a rate of 1 nothing is selected. Is `rate` the chance of being selected in your code, "
        "or of being left alone?",
    )
    expect.that(
        masked < 0.995,
        "Practically every position that you report as selected holds the mask token. A fifth of "
        "them should not: those get a random token or stay as they are, and still count as "
        "selected.",
    )
    expect.that(
        masked > 0.005,
        "Hardly any selected token, if any, becomes `mask_id`. Is that argument used, and is the "
        "result of the replacement kept?",
    )
    expect.that(
        kept > 0.005,
        "Hardly any selected token, if any, stays as it was. An unchanged token can be selected "
        "too. Is that fate missing, or is your `selected` True only where a token has changed?",
    )
    expect.that(
        random > 0.005,
        "Hardly any selected token, if any, ends up as a random token. Does that step take effect, "
        "or is the mask token written over its results?",
    )
    expect.that(
        not (0.01 < random < 0.03 and masked == 0.8),
        "Only about 2% of the selected tokens end up random, where 10% should. Does your 10% "
        "chance take effect only in the fifth that doesn't become the mask token?",
    )


def test_masking_rate(mask_tokens, sample, expect):
    """`rate` is the share of positions that are selected, and its default is 0.15.

    At a rate of 1, the fates came out in the right shares. Is each position selected by a draw that
    is even between 0 and 1, and is the default rate 0.15?
    """
    ids, rate = draw_text(sample), round(sample.uniform(0.6, 0.75), 2)
    _, selected = corrupt(mask_tokens, expect, ids, rate=rate)
    expect(share_selected=about(selected, rate))
    expect.that(
        about(selected, 0.15) != 0.15,
        "About 15% of the tokens are selected, though `rate` is far higher. Is that argument used?",
    )
    expect(share_selected_by_default=about(corrupt(mask_tokens, expect, ids)[1], 0.15))


def test_masking_fates_at_a_low_rate(mask_tokens, sample, expect):
    """The three shares don't depend on the rate.

    At a rate of 1 the shares were right, and here it is 0.3. Does a position's fate depend on the
    draw that selected it?
    """
    ids = draw_text(sample, 60, 400)
    expect_fates(expect, ids, *corrupt(mask_tokens, expect, ids, rate=0.3))


def test_masking_spares_special_tokens(mask_tokens, sample, expect):
    """Exactly the tokens in `special_ids` are spared.

    The rate is 1 here, so a position should be selected unless its id is in `special_ids`. Does
    your code treat any other id, or any place in the row, as special?
    """
    special = [sample.integer(3, 6), sample.integer(6, 9), 11]
    ids = shuffles(sample, 40, 11)
    corrupted, selected = corrupt(mask_tokens, expect, ids, 11, 12, special, rate=1.0)
    expect(selected=selected)
    expect.that(
        not selected[(ids == special[0]) | (ids == special[1])].any(),
        "A token whose id is in `special_ids` is selected. Every id of that list must be spared, "
        "wherever it stands, and `selected` must be False there.",
    )


def test_masking_draws_random_tokens(mask_tokens, sample, expect):
    """Random tokens come evenly from the whole vocabulary.

    Here the text is one id, repeated, and the test counts the other ids that turn up, apart from
    `mask_id`. Does each position get a random token of its own, drawn from all the ids below
    `vocab_size`?
    """
    vocab_size, word, mask_id = sample.integer(7, 10), sample.integer(3, 6), 2
    ids = torch.full((40, 300), word)
    corrupted, _ = corrupt(mask_tokens, expect, ids, mask_id, vocab_size, [mask_id], rate=1.0)
    others = [token for token in range(vocab_size) if token not in (word, mask_id)]
    drawn = corrupted[(corrupted != word) & (corrupted != mask_id)]
    expect.that(
        ((drawn >= 0) & (drawn < vocab_size)).all(),
        "Some of your corrupted ids are outside the vocabulary, which runs from 0 to `vocab_size - "
        "1`. What are the limits of your random tokens, and is your mask token `mask_id`?",
    )
    expect(random_tokens_seen=drawn.unique().tolist()[:20])
    expect(their_shares=[about(drawn == token, 1 / len(others)) for token in others])


def test_masking_is_independent(mask_tokens, sample, expect):
    """Every position is selected independently, even in short rows.

    These rows have two tokens, and the rate is 0.5. Does each position have a draw of its own, with
    no fixed number for a row?
    """
    _, selected = corrupt(mask_tokens, expect, draw_text(sample, 3_000, 2), rate=0.5)
    expect(both_selected=about(selected.all(dim=1), 0.25))
    expect(neither_selected=about(~selected.any(dim=1), 0.25))
    expect(two_rows_running=about(selected[::2, 0] & selected[1::2, 0], 0.25))


def test_masking_draws_anew(mask_tokens, sample, expect):
    """Two calls give different results."""
    ids = draw_text(sample, 10, 30)
    first, second = (corrupt(mask_tokens, expect, ids, rate=0.5)[1] for _ in range(2))
    expect.that(
        not torch.equal(first, second) or first.all() or not first.any(),
        "Two calls select the very same positions, so a model would meet the same gaps every time. "
        "Is a seed set, or a draw kept?",
    )


def test_masking_shapes_and_device(mask_tokens, sample, expect):
    """`ids` may have any number of axes, and `special_ids` may be empty.

    Here `ids` has three axes and then one, and `special_ids` is an empty list and then an empty
    tuple. Does your code assume two axes, or a list with something in it?
    """
    ids = draw_text(sample, *sample.sizes("groups batch length"))
    for text, special in ((ids, []), (ids[0, 0], ())):
        expect(selected=corrupt(mask_tokens, expect, text, MASK, VOCAB, special, rate=1.0)[1])
    expect.runs_on_gpu(mask_tokens, ids[0], MASK, VOCAB, SPECIAL, 0.9)


def draw_model(MaskedLanguageModel, sample, n_layers=1, **pad_id):
    batch, length, n_heads = sample.sizes("batch length heads", low=3)
    d_model = sample.named(d_model=4 * n_heads)
    vocab_size, d_ff = sample.sizes("vocab_size d_ff", low=9)
    model = MaskedLanguageModel(vocab_size, d_model, n_heads, d_ff, n_layers, length + 2, **pad_id)
    return sample.fill(model), sample.ids(batch, length, low=3, high=vocab_size)


def test_model_of_one_token(MaskedLanguageModel, sample, expect):
    """One token goes through the embedding, the encoder and the head.

    If numbers: With one token, attention has only one key to choose from. Is the result just that
    of the embedding, the Pre-LN encoder and the head, with nothing added?
    """
    model, ids = draw_model(MaskedLanguageModel, sample)
    sample.named(length=1)
    logits = model(ids[:, :1])
    expect(logits=logits)
    expect.same(
        logits,
        model(ids[:, :1]),
        "Two calls on the same input give different results. There is no dropout here. Did "
        "another argument land in the place of a part's `dropout`?",
    )


def test_model_looks_both_ways(MaskedLanguageModel, sample, expect):
    """Every token sees the tokens on both sides of it.

    A row of one token worked, and these rows have several, with no padding. Does the encoder have
    `n_heads` heads, and a mask that broadcasts to (batch, heads, queries, keys)?
    """
    model, ids = draw_model(MaskedLanguageModel, sample)
    ids[:, 0] = ids[:, -1] = 3
    logits = model(ids)
    expect(logits=logits)
    new_first, new_last = ids.clone(), ids.clone()
    new_first[:, 0] = new_last[:, -1] = 4
    looks_back = not torch.equal(logits[:, -1], model(new_first)[:, -1])
    looks_ahead = not torch.equal(logits[:, 0], model(new_last)[:, 0])
    expect.that(
        looks_ahead or not looks_back,
        "Changing the first token changes the last one's logits, but not the other way round. An "
        "encoder must see both sides of a gap. Is there a causal mask?",
    )
    expect.that(
        looks_ahead or looks_back,
        "The first and last tokens have no effect on each other. Is the encoder skipped, or does "
        "its mask hide real tokens (True means may attend)? Or has a `True` meant for `norm_first` "
        "landed in the place of `dropout`?",
    )


def test_model_hides_padding(MaskedLanguageModel, sample, expect):
    """Padding is hidden from the real tokens, and by default its id is 0.

    It worked without padding. Does the mask hide the padded *keys*, row by row?
    """
    model, ids = draw_model(MaskedLanguageModel, sample)
    ids[0, -2:] = ids[1, -1] = 0
    logits = model(ids)
    expect(real_logits=logits[ids != 0])
    expect.same(
        logits[0, :-2],
        model(ids[:1, :-2])[0],
        "A row's real tokens get other logits in a padded batch than they do alone. Does the "
        "encoder get a mask that hides the padded keys, with `pad_id` 0 by default?",
    )


def test_model_with_another_pad_id(MaskedLanguageModel, sample, expect):
    """`pad_id` says which token is padding.

    It worked with a `pad_id` of 0, and here that is 2. Is a token hidden when it equals `pad_id`,
    and in no other case?
    """
    model, ids = draw_model(MaskedLanguageModel, sample, pad_id=2)
    ids[0, 0] = ids[1, 1] = 2
    ids[2, :2] = torch.tensor([0, 1])
    expect(real_logits=model(ids)[ids != 2])


def test_model_of_a_long_text(MaskedLanguageModel, sample, expect):
    """The embedding has room for `max_len` tokens.

    Short texts worked, and this one has 4,200 tokens. Does `max_len` reach the embedding?
    """
    vocab_size, length = sample.named(vocab_size=9), sample.named(length=4_200)
    model = MaskedLanguageModel(vocab_size, sample.named(d_model=4), 2, 6, 1, length)
    ids = sample.ids(1, length, low=3, high=vocab_size)
    expect(logits=sample.fill(model)(ids[:, :2]))
    expect(last_vector=model.embedding(ids)[0, -1], tolerance=2e-3)


def test_model_of_two_layers(MaskedLanguageModel, sample, expect):
    """There are `n_layers` layers, and gradients reach all three parts."""
    model, ids = draw_model(MaskedLanguageModel, sample, n_layers=2)
    logits = model(ids)
    expect(logits=logits)
    parts = {"embedding": model.embedding, "encoder": model.encoder.norm, "head": model.head}
    expect.gradients(logits, **{name: next(part.parameters()) for name, part in parts.items()})
    expect.runs_on_gpu(model, ids)


class Reader(nn.Module):
    """A stand-in model. Its logits depend on a token, on its position and on its whole row."""

    def __init__(self, table, places):
        super().__init__()
        self.table, self.places = nn.Parameter(table), nn.Parameter(places)

    def forward(self, ids):
        x = self.table[ids]
        return x + x.mean(dim=1, keepdim=True) + self.places[: ids.shape[1]]


def draw_gaps(sample, everywhere=False):
    """A model, a text, the text with its last id as the mask token, and where that stands."""
    batch, length = sample.sizes("batch length", low=4)
    (vocab_size,) = sample.sizes("vocab_size", low=12)
    model = Reader(2 * sample(vocab_size, vocab_size), sample(length, vocab_size))
    ids = sample.ids(batch, length, low=3, high=vocab_size - 1)
    places = shuffles(sample, batch, length)
    selected = places < (length if everywhere else 2)
    return model, ids, ids.where(~selected, vocab_size - 1), selected


def expect_rough_losses(masked_lm_loss, expect, model, *text):
    """For three rows in turn: in half precision, one wrong loss could be near enough by chance."""
    losses = [masked_lm_loss(model, *(each[row, None] for each in text)) for row in range(3)]
    expect(row_losses=torch.stack(losses), tolerance=1.5e-2)


def test_loss_of_all_positions(masked_lm_loss, sample, expect):
    """With everything selected, the loss is the mean of −ln p(original token).

    If numbers: Each position is marked against its own entry of `ids`. Do the logits become
    log-probabilities exactly once, along the vocabulary's axis?
    """
    model, ids, corrupted, selected = draw_gaps(sample, everywhere=True)
    read = []
    model.register_forward_pre_hook(lambda _, args: read.extend(args))
    loss = masked_lm_loss(model, ids, corrupted, selected)
    expect(loss=loss)
    expect.that(
        (loss != 0).any(),
        "Every position is selected here, yet your loss is 0. Does True in `selected` mean that a "
        "position counts, in your code?",
    )
    expect.that(
        not any(torch.equal(text, ids) for text in read),
        "You give the model the original text, so it can read every answer from its input.",
    )


def test_loss_of_selected_positions(masked_lm_loss, sample, expect):
    """Only the selected positions count, in the sum and in the divisor.

    It worked with everything selected. The model still has to read whole rows. Do the other
    positions add anything to your sum, or to your divisor?
    """
    model, ids, corrupted, selected = draw_gaps(sample)
    expect(loss=masked_lm_loss(model, ids, corrupted, selected))
    expect(loss=masked_lm_loss(model, ids[:1], corrupted[:1], selected[:1]))


def test_loss_of_all_three_fates(masked_lm_loss, sample, expect):
    """A selected token counts even if it was left as it was, or replaced by a random one.

    It worked when every selected token was the mask token. Does anything but `selected` decide
    which positions count?
    """
    model, ids, corrupted, selected = draw_gaps(sample)
    corrupted[0], corrupted[1] = ids[0], ids[1] - selected[1].long()
    expect(loss=masked_lm_loss(model, ids, corrupted, selected))


def test_loss_of_unequal_rows(masked_lm_loss, sample, expect):
    """Every selected token counts equally, whichever row it is in.

    It worked when all rows had equally many selected tokens. Here they differ, and then one has
    none. Is your mean taken once, over the whole batch?
    """
    model, ids, corrupted, selected = draw_gaps(sample)
    selected[0] = True
    expect(loss=masked_lm_loss(model, ids, corrupted, selected))
    selected[1] = False
    expect(loss=masked_lm_loss(model, ids, corrupted, selected))


def test_loss_of_low_ids(masked_lm_loss, sample, expect):
    """The ids 0, 1 and 2 are tokens like any other.

    Higher ids worked. Does your code use 0, 1 or 2 to mean “ignore this position”?
    """
    model, ids, corrupted, selected = draw_gaps(sample)
    ids[:3] = torch.arange(3)[:, None]
    expect(loss=masked_lm_loss(model, ids, corrupted, selected))


def test_loss_of_nothing(masked_lm_loss, sample, expect):
    """With one token selected the loss is that token's, and with none it is 0.

    If NaN: A mean over no tokens is 0/0. Can your code reach that?

    Several selected tokens worked. What does your code divide by when there is one, and when there
    is none?
    """
    model, ids, corrupted, selected = draw_gaps(sample)
    nothing = torch.zeros_like(selected)
    one = selected & (selected.flatten().cumsum(0) == 3).view_as(selected)
    single = masked_lm_loss(model, ids, corrupted, one)
    loss = masked_lm_loss(model, ids, ids, nothing)
    expect(loss=single, loss_of_nothing=loss)
    expect.that(
        loss.requires_grad or not single.requires_grad,
        "With nothing selected, your loss is cut off from the model, so `backward()` would raise "
        "an error. Is that zero computed from the logits?",
    )
    if loss.requires_grad:
        loss.backward()
    expect.that(
        model.table.grad is None or model.table.grad.isfinite().all(),
        "With nothing selected, the gradient holds NaN or infinity. Is 0/0 computed, and replaced "
        "only afterwards?",
    )


def test_loss_of_large_logits(masked_lm_loss, sample, expect):
    """Logits may lie hundreds apart.

    Ordinary logits worked. Here some probabilities round to 0. Does your code take the logarithm of
    a probability, or add to one or clip it?
    """
    model, *text = draw_gaps(sample)
    model.table.data *= 100
    expect(loss=masked_lm_loss(model, *text))


def test_loss_gradients(masked_lm_loss, sample, expect):
    """Gradients reach the model, and its mode is left alone."""
    model, *text = draw_gaps(sample)
    loss = masked_lm_loss(model, *text)
    expect(loss=loss)
    expect.gradients(loss, model)
    stayed_in_training = model.training
    masked_lm_loss(model.eval(), *text)
    expect.that(
        stayed_in_training and not model.training,
        "The model is in another mode after your call than before it. `train()` and `eval()` are "
        "the caller's choice.",
    )


def test_loss_dtype_and_device(masked_lm_loss, sample, expect):
    """The loss keeps the logits' dtype and device."""
    model, *text = draw_gaps(sample)
    expect_rough_losses(masked_lm_loss, expect, model.half(), *text)
    expect.runs_on_gpu(masked_lm_loss, model.float(), *text)


def draw_spans(sample, pattern):
    """A text of different tokens, selected where `pattern` has an x."""
    ids = 10 + shuffles(sample, 1, 80)[0, : len(pattern)]
    return ids, torch.tensor([mark == "x" for mark in pattern])


def expect_spans(corrupt_spans, expect, ids, selected, sentinel_ids=(91, 92, 93, 94), **special):
    source, target = corrupt_spans(ids, selected, list(sentinel_ids), **special)
    expect(source=source.tolist(), target=target.tolist())
    return source, target


def test_spans_of_one_token(corrupt_spans, sample, expect):
    """One selected token moves to the target, and a sentinel takes its place.

    The source has no BOS or EOS. The target is BOS, the first sentinel, the missing token and EOS.
    Where do yours depart from that?
    """
    expect_spans(corrupt_spans, expect, *draw_spans(sample, "..x.."))


def test_spans_of_several_tokens(corrupt_spans, sample, expect):
    """A run of selected tokens gets one sentinel.

    A span of one token worked, and this one has three. Does its sentinel stand just once in the
    source, and once in the target, before all three?
    """
    expect_spans(corrupt_spans, expect, *draw_spans(sample, "..xxx."))


def test_spans_are_numbered(corrupt_spans, sample, expect):
    """Each span gets the next sentinel.

    One span worked, and this text has three. Does each get the next sentinel, in the source and the
    target alike?
    """
    expect_spans(corrupt_spans, expect, *draw_spans(sample, ".xx.x..xx."))


def test_spans_at_the_end(corrupt_spans, sample, expect):
    """A span may end the text.

    Spans in the middle worked. What does your code do with a span that no unselected token follows?
    """
    expect_spans(corrupt_spans, expect, *draw_spans(sample, ".x..xx"))


def test_spans_at_the_start(corrupt_spans, sample, expect):
    """A span may start the text, even when another ends it.

    Spans in the middle and at the end worked. What does your code take to be the token before the
    first?
    """
    expect_spans(corrupt_spans, expect, *draw_spans(sample, "xx..x."))
    expect_spans(corrupt_spans, expect, *draw_spans(sample, "x..xx"))


def test_spans_of_all_or_nothing(corrupt_spans, sample, expect):
    """Nothing may be selected, or everything.

    With nothing selected, the target is just BOS and EOS. With everything selected, the source is
    one sentinel. Does your code assume that there is a span, or a token outside one?
    """
    for pattern in ("....", "xxx", "x"):
        expect_spans(corrupt_spans, expect, *draw_spans(sample, pattern))


def test_spans_with_other_sentinels(corrupt_spans, sample, expect):
    """The sentinels are taken from the list, which stays as it was.

    Here `sentinel_ids` is [99, 95, 97], with none to spare. Is each sentinel looked up in it, and
    only once there is a span for it?
    """
    sentinel_ids = [99, 95, 97]
    source, target = corrupt_spans(*draw_spans(sample, ".x.xx.x."), sentinel_ids)
    expect(source=source.tolist(), target=target.tolist())
    expect.that(
        sentinel_ids == [99, 95, 97],
        "You change the caller's `sentinel_ids`, so the next text would get different sentinels. "
        "Is there a `pop`?",
    )


def test_spans_with_other_special_ids(corrupt_spans, sample, expect):
    """`bos_id` and `eos_id` are arguments.

    The defaults worked. Do the two ends of your target come from `bos_id` and `eos_id`, even when
    one is 0?
    """
    expect_spans(corrupt_spans, expect, *draw_spans(sample, ".xx."), bos_id=7, eos_id=0)


def test_spans_of_repeated_tokens(corrupt_spans, sample, expect):
    """Tokens may repeat, and any id may occur.

    Texts of different tokens worked. This one has equal neighbours, and the ids 0, 1 and 2. Does
    your code go by anything but position and `selected`?
    """
    ids, selected = draw_spans(sample, "...xxx...")
    ids[[1, 3, 4]], ids[[2, 5]], ids[6:8] = ids[0].item(), 0, torch.tensor([1, 2])
    expect_spans(corrupt_spans, expect, ids, selected)


def test_spans_dtype_and_device(corrupt_spans, sample, expect):
    """Both results are int64 tensors on the text's device."""
    ids, selected = draw_spans(sample, ".xx.x.")
    source, target = corrupt_spans(ids, selected, [91, 92])
    expect(source=source, target=target)
    expect.that(
        source.dtype == target.dtype == torch.int64,
        "Your source or your target is not int64. Is it made by `torch.Tensor(...)` with a capital "
        "T, or joined to a float tensor?",
    )
    expect.runs_on_gpu(corrupt_spans, ids, selected, [91, 92])


# For a p from 0.70 to 0.74, top-p keeps 2, 3 and 5 tokens of these, and no total is close to p.
CHANCES = torch.tensor(
    [
        [0.62, 0.20, 0.09, 0.045, 0.025, 0.012, 0.008],
        [0.34, 0.25, 0.18, 0.10, 0.07, 0.04, 0.02],
        [0.20, 0.18, 0.155, 0.135, 0.12, 0.11, 0.10],
    ]
)


def draw_logits(sample, rows=(0, 1, 2, 0, 1, 2), shuffled=True):
    """Logits for these rows of CHANCES, each with an offset of its own, and a p to go with them."""
    logits = CHANCES[list(rows)].log() + 2 + 0.5 * sample(len(rows), 1).clamp(-2, 2)
    sample.named(vocab_size=7)
    if shuffled:
        logits = logits.gather(1, cycles(sample, len(rows), 7))
    return logits, round(sample.uniform(0.70, 0.74), 3)


def expect_filtered(expect, result):
    survives = result != -math.inf
    expect.that(
        not result.isnan().any(),
        "Your result holds NaN. Is an infinity multiplied by 0, or taken from another?",
    )
    expect(survives=survives, surviving_logits=result.where(survives, 0))
    return survives


def test_filter_temperature(filter_logits, sample, expect):
    """The logits are divided by the temperature, and by default nothing else happens.

    With `top_k` and `top_p` at None, the result should be the divided logits, in their own order.
    Does anything else happen to them?
    """
    logits = 2 * sample(*sample.sizes("batch vocab_size", low=4))
    for temperature in (sample.uniform(0.3, 0.7), sample.uniform(1.5, 3)):
        expect(logits=filter_logits(logits, temperature))
    expect(logits=filter_logits(logits))


def test_filter_top_k_of_one_row(filter_logits, sample, expect):
    """Top-k keeps the k largest logits, where they are.

    The temperature alone worked. Do exactly the k largest logits keep their places and their
    values, and all the others become −∞?
    """
    logits, _ = draw_logits(sample, [1])
    survives = [expect_filtered(expect, filter_logits(logits, top_k=k)) for k in (3, 1, 5)]
    counts = [int(each.sum()) for each in survives]
    expect.that(
        counts != [7, 7, 7],
        "Your result holds no −∞, although `top_k` should have removed some tokens. Does it have "
        "no effect, or is another value written in their place, such as 0 or −1e9?",
    )
    expect.that(counts != [2, 0, 4], "Top-k keeps k − 1 tokens. The k-th largest survives too.")
    expect.that(counts != [4, 6, 2], "You remove k tokens, where k should survive.")
    expect.that(
        not torch.equal(survives[0], logits <= logits.kthvalue(3).values),
        "The k smallest logits survive, not the largest. Is a sort ascending, as it is by default?",
    )


def test_filter_top_k_of_a_batch(filter_logits, sample, expect):
    """Each row has its own k best.

    One row worked. Is each row cut at its own k-th largest logit?
    """
    expect_filtered(expect, filter_logits(draw_logits(sample)[0], top_k=sample.integer(2, 5)))


def test_filter_top_k_of_any_size(filter_logits, sample, expect):
    """`top_k` may be as large as the vocabulary, or larger.

    Smaller values of k worked. What does your code do when k reaches the size of the vocabulary, or
    passes it?
    """
    logits, _ = draw_logits(sample)
    for k in (6, 7, 50):
        expect_filtered(expect, filter_logits(logits, top_k=k))


def test_filter_top_p_in_order(filter_logits, sample, expect):
    """Top-p keeps the fewest tokens that reach p.

    This row is already sorted. Is your running total one of *probabilities*, and does the token
    that takes it past p survive?
    """
    for row in (1, 2):
        logits, p = draw_logits(sample, [row], shuffled=False)
        expect_filtered(expect, filter_logits(logits, top_p=p))


def test_filter_top_p_out_of_order(filter_logits, sample, expect):
    """Top-p finds its tokens wherever they stand.

    A sorted row worked, and this one is shuffled. Do the totals run in sorted order, and does each
    decision then go back to its own token?
    """
    for row in (1, 2):
        logits, p = draw_logits(sample, [row])
        expect_filtered(expect, filter_logits(logits, top_p=p))


def test_filter_top_p_of_a_batch(filter_logits, sample, expect):
    """Each row keeps as many tokens as it needs.

    One row worked. These rows need different numbers of tokens, in different places. Is each
    decided by itself?
    """
    logits, p = draw_logits(sample)
    expect_filtered(expect, filter_logits(logits, top_p=p))


def test_filter_top_p_at_its_ends(filter_logits, sample, expect):
    """A tiny `top_p` keeps one token, and a `top_p` of 1 keeps them all.

    A middling p worked. What does your code keep when the first token reaches p by itself, and when
    only all of them together do?
    """
    logits, p = draw_logits(sample)
    few, some, _ = (expect_filtered(expect, filter_logits(logits, top_p=x)) for x in (0.01, p, 1.0))
    expect.that(
        few.any() or some.sum(dim=-1).tolist() != [2, 3, 5] * 2,
        "With a tiny `top_p` you remove every token. The most likely one must always survive.",
    )


def test_filter_temperature_first(filter_logits, sample, expect):
    """The filters work on the logits after the temperature.

    Each control worked alone. Are the logits divided by the temperature once, before either filter
    sees them?
    """
    logits, p = draw_logits(sample)
    for temperature in (0.4, 3.0):
        expect_filtered(expect, filter_logits(temperature * logits, temperature, top_p=p))
    expect_filtered(expect, filter_logits(logits, 0.5, top_k=3))


def test_filter_top_k_then_top_p(filter_logits, sample, expect):
    """Top-p works on what top-k leaves.

    Each filter worked alone. When both are given, does top-p see probabilities that sum to 1 over
    the survivors of top-k?
    """
    logits, p = draw_logits(sample)
    expect_filtered(expect, filter_logits(logits, top_k=4, top_p=p))
    expect_filtered(expect, filter_logits(logits, top_k=2, top_p=0.99))


def test_filter_with_any_axes(filter_logits, sample, expect):
    """There may be no leading axis, or several.

    A matrix worked. Does your code count axes from the front, or assume two of them?
    """
    logits, p = draw_logits(sample)
    for shaped in (logits[2], logits.reshape(2, 3, 7)):
        expect_filtered(expect, filter_logits(shaped, top_k=4))
        expect_filtered(expect, filter_logits(shaped, top_p=p))


def test_filter_of_extreme_logits(filter_logits, sample, expect):
    """Logits may be large, all negative, or −∞ already.

    These logits are near 300 or −300, and one in each row is −∞. Only their differences should
    matter. Does their sign or size decide anything, or does an `exp` overflow?
    """
    logits, p = draw_logits(sample)
    logits = torch.cat([logits, torch.full((6, 1), -math.inf)], dim=1)
    sample.named(vocab_size=8)
    logits[:3] += 300
    logits[3:] -= 300
    expect_filtered(expect, filter_logits(logits, top_p=p))
    expect_filtered(expect, filter_logits(logits, top_k=3))


def test_filter_of_distant_logits(filter_logits, sample, expect):
    """Logits may lie far apart, and one may be exactly 0.

    Here the largest logit is 0, and all the other probabilities round to 0. Does top-k rank
    probabilities in place of logits, or does 0 stand for “removed”?
    """
    logits, _ = draw_logits(sample)
    expect_filtered(expect, filter_logits(1e3 * (logits - logits.amax(1, keepdim=True)), top_k=3))


def test_filter_gradients_dtype_and_device(filter_logits, sample, expect):
    """Gradients reach the survivors, and the result keeps the input's dtype and device."""
    logits, p = draw_logits(sample)
    expect_filtered(expect, filter_logits(logits.half(), 1.0, 4, p))
    leaf = (2 * logits).requires_grad_()
    result = filter_logits(leaf, 2.0, 4, p)
    expect.gradients(result.where(result > -math.inf, 0), logits=leaf)
    expect.runs_on_gpu(filter_logits, logits, 1.0, 4, p)


def test_filter_of_a_real_vocabulary(filter_logits, sample, expect):
    """Top-p works on 49,152 logits in bfloat16.

    If numbers: `top_p` is 1 here, and then 0.996. Just below 1, bfloat16 moves in steps of 0.004,
    more than any one of these probabilities. In which dtype is your running total?

    Small vocabularies worked, in float32 and float16. Does your code depend on the size or on the
    dtype?
    """
    size = sample.named(vocab_size=49_152)
    bell_curve = torch.special.ndtri((torch.arange(size) + 0.5) / size)
    logits = (1.5 * bell_curve).bfloat16().roll(int(sample.uniform(0, size)))
    for p in (1.0, 0.996):  # the tolerance allows for ties, and for rounding in float32
        count = (filter_logits(logits, top_p=p) != -math.inf).sum()
        expect(survivors=float(count), tolerance=6e-3)


def draw_odds(sample):
    """Five probabilities in a random order, and DRAWS equal rows of logits for them."""
    p = torch.tensor([0.55, 0.25, 0.12, 0.06, 0.02])[cycles(sample, 1, 5)[0]]
    return p, (p.log() + sample.uniform(0.8, 1.2)).repeat(DRAWS, 1)


def expect_draws(expect, tokens, weights, lookalikes=()):
    """The tokens must follow the weights. Each lookalike is other weights, and what they mean."""
    counts = (tokens.reshape(-1, 1) == torch.arange(len(weights))).sum(dim=0)
    n = max(tokens.numel(), 1)
    shares = (counts / n).tolist()

    def follows(candidate):
        wanted = (candidate / candidate.sum()).tolist()
        pairs = zip(shares, wanted, strict=True)
        return n >= DRAWS and all(abs(a - p) <= margin(p, n) for a, p in pairs)

    right = follows(weights)
    recorded = (weights / weights.sum()).tolist() if right else shares
    expect(share_of_each_token=[round(share, 3) for share in recorded])
    for candidate, meaning in lookalikes:
        expect.that(right or not follows(candidate), meaning)
    expect.that(
        counts[weights == 0].sum() <= 2,  # rounding can cost an honest method a rare draw
        "You draw tokens that should have no chance: their logits are −∞, or the filters should "
        "have removed them. Do `temperature`, `top_k` and `top_p` all reach `filter_logits`, and "
        "is the id that you return a place in its result?",
    )
    return right


def draw_certain(sample, *shape):
    """Logits in which one token of each row has all the probability. Most tokens never do."""
    return 80.0 * torch.eye(9)[shuffles(sample, 1, 9)[0, sample.ids(*shape, high=2)]]


def test_sampling_a_certain_token(sample_token, sample, expect):
    """Each row gives one token id.

    If shape: The result is one integer id for each row. Is an axis of size 1 left over from the
    draw, or is something other than the id returned?

    If numbers: One token of each row has all the probability here. Do the softmax and the draw run
    along the last axis?
    """
    expect(tokens=sample_token(draw_certain(sample, *sample.sizes("batch", low=5))))


def test_sampling_frequencies(sample_token, sample, expect):
    """Tokens are drawn with the probabilities that the softmax gives them.

    If numbers: The test counts the draws from 4,000 equal rows, whose shares should be the softmax
    of the logits. Are those the weights that you draw with? Or, if you take the largest entry after
    mixing in noise, does the noise have the right distribution for that?

    Unlike in the test before, these logits differ only a little, and most are negative. Does your
    code use them as if they were weights?
    """
    p, logits = draw_odds(sample)
    tokens = sample_token(logits)
    expect.that(
        tokens.unique().numel() > 1 or tokens.numel() < DRAWS,
        "Thousands of rows with the same logits all get the same token, at a temperature of 1. "
        "Does each row have a random draw of its own?",
    )
    twice = (
        "Your draws are too even: they are about what a softmax of the probabilities would give. "
        "Is the softmax taken twice?"
    )
    expect_draws(expect, tokens, p, [(p.exp(), twice)])


def test_sampling_temperature(sample_token, sample, expect):
    """The temperature sharpens or flattens the draws.

    The default temperature worked. Are the logits divided by the temperature exactly once, before
    the softmax?
    """
    p, logits = draw_odds(sample)
    if not expect_draws(expect, sample_token(logits, 1.0), p):
        return  # the temperature is not the cause
    for t in (0.5, 2.0):
        ignored = (
            "Your draws are about the same as at a temperature of 1. Is the temperature unused, or "
            "does it divide the probabilities, where it cancels when they are normalised again?"
        )
        lookalikes = [
            (p, ignored),
            (p**t, "Your temperature works backwards, as if the logits were multiplied by it."),
            (
                p ** (1 / t**2),
                "Your draws are as if the temperature were applied twice. Is it applied both by "
                "`filter_logits` and by your own code?",
            ),
        ]
        expect_draws(expect, sample_token(logits, t), p ** (1 / t), lookalikes)


def test_sampling_with_filters(sample_token, sample, expect):
    """Only survivors of top-k and top-p are drawn, in their own proportions.

    It worked without filters. Do you draw from the softmax of the filtered logits, and return the
    token's index in the whole vocabulary?
    """
    p, logits = draw_odds(sample)
    expect_draws(expect, sample_token(logits, top_k=3), p * (p > 0.1))
    expect_draws(expect, sample_token(logits, top_p=0.7), p * (p > 0.2))


def test_sampling_with_everything(sample_token, sample, expect):
    """The three controls work together.

    Each control worked alone. Do they apply in the order of `filter_logits`: temperature, top-k and
    then top-p?
    """
    p, logits = draw_odds(sample)
    expect_draws(expect, sample_token(logits / 4, 0.25, 3, 0.83), p * (p > 0.2))
    expect_draws(expect, sample_token(3 * logits, 3.0, 4, 0.88), p * (p > 0.1))


def test_sampling_at_temperature_zero(sample_token, sample, expect):
    """Temperature 0 gives each row's most likely token.

    Temperature 0 is a case of its own, and the result has the usual shape. Is anything divided by
    it, or by a tiny number in its place?
    """
    logits, p = draw_logits(sample)
    expect(tokens=sample_token(logits, 0.0))
    expect(tokens=sample_token(logits, 0, top_k=3, top_p=p))
    expect(tokens=sample_token(1e-12 * logits, 0.0))


def test_sampling_with_any_axes(sample_token, sample, expect):
    """There may be no leading axis, or several, and they may have size 1.

    A matrix worked. The result should have the logits' shape without its last axis. Does your code
    assume two axes, or drop others of size 1?
    """
    batch, length = sample.sizes("batch length")
    for shape in ((batch, length), (), (1,), (batch, 1)):
        logits = draw_certain(sample, *shape)
        expect(tokens=sample_token(logits), greedy_tokens=sample_token(logits, 0.0))


def test_sampling_draws_anew(sample_token, sample, expect):
    """Two calls give different draws, on the logits' device."""
    logits = draw_certain(sample, 6)
    expect(tokens=sample_token(logits.half()))
    even = torch.zeros(60, 4)
    expect.that(
        not torch.equal(sample_token(even), sample_token(even)),
        "Two calls draw the very same tokens from 60 rows of equal logits. Is the draw random, "
        "with no seed set?",
    )
    expect.runs_on_gpu(sample_token, logits, 0.8, 3, 0.9)
