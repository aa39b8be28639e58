# %% [markdown]
# # Lesson 11: Three families
#
# The 2017 Transformer has an encoder and a decoder. BERT kept only the encoder, GPT kept only the
# decoder, and T5 kept both. **Why is nearly every chat model now a decoder, and what did it give up?**
#
# By the end of this lesson you will have written what BERT and T5 learn from, and the sampler that
# lets a model write something new each time. Then you will train all three families side by side,
# and see where each one fails.
#
# Allow about two hours. The training takes about half a minute on a CPU.

# %%
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from einops import einsum, rearrange, reduce, repeat
from torch import Tensor, nn

from grader import check, earlier, ready, start_lesson
from grader.host import validating
from grader.lab import animal_noises, devices, plots
from grader.lab.animal_noises import BOS, MASK, PAD, SENTINELS, SPECIAL_IDS, VOCAB_SIZE, spell

start_lesson("11_families")
InputEmbedding = earlier("InputEmbedding")
padding_mask = earlier("padding_mask")
Encoder = earlier("Encoder")
Transformer = earlier("Transformer")
shift_targets = earlier("shift_targets")
sequence_loss = earlier("sequence_loss")
LanguageModel = earlier("LanguageModel")

# %% [markdown]
# ## 1. Who may look at whom
#
# Text with labels is scarce, and plain text is not. So large models are first **pre-trained**: we
# hide part of a text, and the model has to predict it. The rule for what is hidden and predicted is
# called the **objective**.
#
# Our text comes from a language of 1,000 sentences, which has one rule: each animal makes its own
# noise. That makes it easy to mark what a model writes. We keep 200 sentences back for testing.

# %%
train_set, test_set = animal_noises.sentences()
for row in train_set[:3]:
    print(f"{spell(row):45} {row.tolist()}")
sentence = animal_noises.to_ids("dogs bark , cats miaow and cows moo")

# %% [markdown]
# The three families are built from the same parts. What sets them apart is the mask. Suppose that a
# model is given *dogs bark ,* and that the text goes on with *cats miaow*. Blue means "may attend".

# %%
shown = spell(sentence[:5]).split()
query, key = torch.arange(5)[:, None], torch.arange(5)
views = {
    "Encoder-only": torch.ones(5, 5),
    "Decoder-only": key <= query,
    "Encoder-decoder": (key < 3) | (key <= query),
}
for ax, (family, view) in zip(plots.panels(3, 3.5, 3.2), views.items(), strict=True):
    plots.heatmap(ax, view.long(), family, rows=shown, columns=shown, ylabel="query", xlabel="key")
ax.axhline(2.5, color="C1")
ax.axvline(2.5, color="C1")
plots.show()

# %% [markdown]
# On the right, the orange lines separate three attentions that you know: the encoder's at the top
# left, cross-attention below it, and the decoder's own at the bottom right.
#
# The mask decides which objectives make sense. Predicting the next token is a real task only for a
# model that can't see it. An encoder sees everything, so we have to take something out of its input.
#
# | Family | Example | Objective | Reads | Predicts |
# |---|---|---|---|---|
# | decoder-only | GPT, Llama | next token | BOS dogs bark , cats | dogs bark , cats miaow |
# | encoder-only | BERT | masked tokens | dogs bark , MASK miaow | cats |
# | encoder-decoder | T5 | missing spans | dogs bark , `<X>` | `<X>` cats miaow |
#
# You built the first row in lesson 10. Now for the other two.
#
# ## 2. BERT's fill-in-the-gap
#
# BERT **selects** 15% of the tokens at random, and is marked on those alone. The obvious plan is to
# replace each with a special token, MASK. But the text that BERT is later used on has no MASK in
# it, and a model that has only ever been asked about MASK has had no direct reason to describe a
# real word well. So a selected token meets one of three fates (Devlin et al., 2018):
#
# | Share of the selected | Fate | The model reads | It must predict | So it learns that |
# |---|---|---|---|---|
# | 80% | becomes MASK | **MASK** miaow | cats | the context can fill a gap |
# | 10% | becomes a random token | **roar** miaow | cats | any word may be wrong |
# | 10% | stays as it is | **cats** miaow | cats | a word that it is asked about may be right |
#
# Of 1,000 tokens, about 150 are selected. Of those, 120 become MASK, 15 become random and 15 stay.
# Note the last 15: they are **selected but unchanged**. You can't tell from the corrupted text which
# positions were selected, so that has to be handed on separately.
#
# ### A tool: many coin tosses at once
#
# `torch.rand` draws evenly between 0 and 1, so a draw is below $p$ with probability $p$.
# `torch.randint` draws whole numbers, and `torch.isin` asks which entries are in a set.

# %%
print((torch.rand(10_000) < 0.3).float().mean())
dice = torch.randint(1, 7, (8,))  # the upper end is left out
print(dice, torch.isin(dice, torch.tensor([1, 6])))

# %% [markdown]
# ### Exercise: `mask_tokens` (20 minutes)
#
# Return the corrupted ids, and a boolean tensor that is True at the selected positions. Both have
# the shape and device of `ids`, which may have any number of axes.
#
# - A token whose id is in `special_ids`, such as padding, is never selected. There may be none.
# - Every other position is selected with probability `rate`, from 0 to 1, independently of the
#   rest. So a short row may have nothing selected.
# - Each selected position draws its own fate. A random token is drawn evenly from the ids below
#   `vocab_size`, afresh for each position. You may leave the special ids out of that draw, but you
#   need not.
# - Positions that are not selected stay as they are, and so does the caller's `ids`.
# - Every call draws anew, so don't set a seed.
#
# The check counts what happens to thousands of tokens. Its margins are so wide that a right answer
# fails by bad luck less than once in a billion runs.
#
# <details><summary>Hint: I get 2% random tokens instead of 10%</summary>
#
# A tenth of the fifth that is left over is a fiftieth. All three shares are shares of the *selected*
# tokens.
# </details>
#
# <details><summary>Hint: every selected token becomes MASK</summary>
#
# If a position was selected because its draw was below 0.15, how likely is that same draw to be
# below 0.8?
# </details>
#
# <details><summary>Hint: <code>torch.rand_like(ids)</code> raises an error</summary>
#
# It copies the dtype of `ids`, and there are no integers between 0 and 1. Give `torch.rand` a shape
# and a device.
# </details>


# %% nbgrader={"grade_id": "mask_tokens", "solution": true}
def mask_tokens(
    ids: Tensor, mask_id: int, vocab_size: int, special_ids: Sequence[int], rate: float = 0.15
) -> tuple[Tensor, Tensor]:
    """BERT's corruption of a text.

    ids: (..., length) token ids
    returns: corrupted (..., length) token ids, and selected (..., length) boolean
    """
    ### BEGIN SOLUTION
    special = torch.isin(ids, ids.new_tensor(special_ids))
    selected = (torch.rand(ids.shape, device=ids.device) < rate) & ~special
    fate = torch.rand(ids.shape, device=ids.device)
    corrupted = ids.masked_fill(selected & (fate < 0.8), mask_id)
    corrupted = torch.where(selected & (fate >= 0.9), torch.randint_like(ids, vocab_size), corrupted)
    return corrupted, selected
    ### END SOLUTION


# %% nbgrader={"grade_id": "mask_tokens_tests", "grade": true, "points": 2}
check(mask_tokens)

# %% [markdown]
# Here is one sentence, corrupted eight times. The selected positions are blue. We raise the rate to
# 40% so that there is more to see.

# %%
if ready(mask_tokens):
    torch.manual_seed(0)
    damaged, chosen = mask_tokens(sentence.repeat(8, 1), MASK, VOCAB_SIZE, SPECIAL_IDS, rate=0.4)
    (ax,) = plots.panels(width=6.5, height=3)
    words = spell(sentence).split()
    plots.heatmap(ax, 0.4 * chosen, "What BERT reads", rows=[], columns=words, limit=1)
    for label, word in zip(ax.texts, spell(damaged.flatten()).split(), strict=True):
        label.set(text=word, fontsize=9)
    ax.set(xlabel="the original word")
    plots.show()

# %% [markdown]
# ## 3. An encoder-only model
#
# The model is the left half of lesson 6's Transformer, with a head on top that turns each
# position's vector into logits over the vocabulary. It is called a **masked language model**.
#
# That name is a trap. "Masked" refers to the MASK token in the *input*, not to an attention mask.
# To fill the gap in *MASK miaow*, the model has to look to the right, so there is no causal mask.
# Padding is still hidden. MASK is not: it is a token like any other.
#
# ### Exercise: `MaskedLanguageModel` (10 minutes)
#
# Build it from your earlier parts, under these names. There is no dropout, and no weights are shared.
#
# | Name | What |
# |---|---|
# | `embedding` | an `InputEmbedding(vocab_size, d_model, max_len)` |
# | `encoder` | an `Encoder(d_model, n_heads, d_ff, n_layers, ...)`, with `norm_first=True` |
# | `head` | a linear layer from `d_model` to `vocab_size`, with no bias |
#
# `forward` returns logits. Every token sees every token of its row, except those that equal
# `pad_id`, wherever they are. The logits at padded positions are not checked.
#
# (BERT itself is Post-LN, learns its positions and has a larger head. None of that matters here.)
#
# <details><summary>Hint: my logits change when I add padding</summary>
#
# The encoder sees only vectors, and can't tell which of them were padding. Its second argument is a
# mask, and you wrote the one that it needs in lesson 4.
# </details>


# %% nbgrader={"grade_id": "MaskedLanguageModel", "solution": true}
class MaskedLanguageModel(nn.Module):
    """An encoder that predicts, at each position, the token that belongs there."""

    def __init__(
        self,
        vocab_size: int,
        d_model: int,
        n_heads: int,
        d_ff: int,
        n_layers: int,
        max_len: int,
        pad_id: int = 0,
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.pad_id = pad_id
        self.embedding = InputEmbedding(vocab_size, d_model, max_len)
        self.encoder = Encoder(d_model, n_heads, d_ff, n_layers, norm_first=True)
        self.head = nn.Linear(d_model, vocab_size, bias=False)
        ### END SOLUTION

    def forward(self, ids: Tensor) -> Tensor:
        """ids: (batch, length), with length at most max_len
        returns: logits (batch, length, vocab_size)
        """
        ### BEGIN SOLUTION
        return self.head(self.encoder(self.embedding(ids), padding_mask(ids, self.pad_id)))
        ### END SOLUTION


# %% nbgrader={"grade_id": "MaskedLanguageModel_tests", "grade": true, "points": 1}
check(MaskedLanguageModel)

# %% [markdown]
# ## 4. The masked-LM loss
#
# The model reads the corrupted text, and is marked against the original. Say that three of five
# positions were selected:
#
# | original | dogs | bark | , | cats | miaow |
# |---|---|---|---|---|---|
# | the model reads | dogs | **MASK** | **,** | **roar** | miaow |
# | selected | no | yes | yes | yes | no |
# | its probability for the original | 0.99 | 0.5 | 1 | 0.25 | 0.99 |
# | $-\ln p$ | ignored | 0.69 | 0 | 1.39 | ignored |
#
# The loss is $(0.69 + 0 + 1.39) / 3 = 0.69$. With $S$ as the set of selected positions in the whole
# batch, $x$ as the original and $\tilde x$ as the corrupted text:
#
# $$\mathcal{L} = -\frac{1}{|S|} \sum_{i \in S} \ln p(x_i \mid \tilde x)$$
#
# There is **no shift**: position $i$ predicts token $i$. And the other positions don't count,
# because there the answer is in the input, and the model would be paid for copying.
#
# ### Exercise: `masked_lm_loss` (10 minutes)
#
# Run the model, and return $\mathcal{L}$ as a tensor with no axes and the logits' dtype.
#
# - `model` is anything that takes ids `(batch, length)` and returns logits. Leave its mode alone.
# - `selected` alone says which positions count. Any id may be a real token, 0 included.
# - Every selected token counts equally, whichever row it is in.
# - If nothing is selected, the loss is 0. `backward()` must still work, and give no NaN.
# - The logits are finite, but may be large or far apart.
#
# Nothing is off limits, and your `sequence_loss(logits, labels, pad_id)` is at hand.
#
# <details><summary>Hint: how can <code>sequence_loss</code> help?</summary>
#
# It ignores every label that equals `pad_id`, and `pad_id` need not be in the vocabulary. Libraries
# such as `transformers` use −100 for this.
# </details>


# %% nbgrader={"grade_id": "masked_lm_loss", "solution": true}
def masked_lm_loss(model: nn.Module, ids: Tensor, corrupted: Tensor, selected: Tensor) -> Tensor:
    """The model's mean cross-entropy at the selected positions, or 0 if there are none.

    ids: (batch, length) the original token ids
    corrupted, selected: (batch, length), as `mask_tokens` returns them
    returns: ()
    """
    ### BEGIN SOLUTION
    labels = ids.masked_fill(~selected, -100)
    return sequence_loss(model(corrupted), labels, pad_id=-100)
    ### END SOLUTION


# %% nbgrader={"grade_id": "masked_lm_loss_tests", "grade": true, "points": 2}
check(masked_lm_loss)

# %% [markdown]
# ## 5. T5's missing spans
#
# BERT's gaps give something away: two MASKs mean exactly two tokens. T5 has a decoder, so it can
# write an answer of any length. It cuts out whole **spans**, runs of selected tokens, and leaves one
# marker in place of each. The markers are called **sentinels**, and each span of a text gets a
# different one. The target lists the sentinels, each followed by what it stands for:
#
# | | |
# |---|---|
# | text, with the selected tokens in bold | dogs **bark** , **cats miaow and** cows moo |
# | source, for the encoder | dogs `<X>` , `<Y>` cows moo |
# | target, for the decoder | BOS `<X>` bark `<Y>` cats miaow and EOS |
#
# From here on it is lesson 7: a source, a target and teacher forcing. The target holds only what is
# missing, so on a long text it is short and cheap. T5 selects 15% of the tokens, in spans with a
# mean length of 3 (Raffel et al., 2019). Its paper closes the target with one more sentinel. We use
# EOS for that.
#
# ### Exercise: `corrupt_spans` (15 minutes)
#
# Return the source and the target for **one** text, which has at least one token and no batch axis.
# Both are int64 tensors on the device of `ids`. You are told which tokens are selected, so nothing
# here is random, and a Python loop is fine.
#
# - Selected tokens that stand next to each other form one span. It may be at either end of the text.
# - The first span gets `sentinel_ids[0]`, the second `sentinel_ids[1]`, and so on. There are enough
#   of them, but they need not be consecutive numbers. Leave that list as it is.
# - The target starts with `bos_id` and ends with `eos_id`, even if nothing is selected. The source
#   gets neither.
# - Any id may occur in the text, any number of times.
#
# <details><summary>Hint: I get a sentinel for every selected token</summary>
#
# A span begins where a token is selected and the one before it is not. What does that mean for the
# very first token? In Python, index −1 is the *last* one.
# </details>


# %% nbgrader={"grade_id": "corrupt_spans", "solution": true}
def corrupt_spans(
    ids: Tensor, selected: Tensor, sentinel_ids: Sequence[int], bos_id: int = 1, eos_id: int = 2
) -> tuple[Tensor, Tensor]:
    """T5's source and target for one text.

    ids: (length,) token ids
    selected: (length,) boolean
    returns: source (length - selected tokens + spans,) and target (selected tokens + spans + 2,)
    """
    ### BEGIN SOLUTION
    source, target = [], [bos_id]
    sentinels = iter(sentinel_ids)
    in_span = False
    for token, hidden in zip(ids.tolist(), selected.tolist(), strict=True):
        if hidden and not in_span:
            sentinel = next(sentinels)
            source.append(sentinel)
            target.append(sentinel)
        (target if hidden else source).append(token)
        in_span = hidden
    return ids.new_tensor(source), ids.new_tensor([*target, eos_id])
    ### END SOLUTION


# %% nbgrader={"grade_id": "corrupt_spans_tests", "grade": true, "points": 2}
check(corrupt_spans)

# %%
if ready(corrupt_spans):
    torch.manual_seed(0)
    for spans in animal_noises.random_spans(5):
        question, answer = corrupt_spans(sentence, spans, SENTINELS)
        print(f"{spell(question):38} →  {spell(answer)}")

# %% [markdown]
# ## 6. Choosing what to write
#
# Before the families compete, they need a way to write. Lesson 7 searched for the most likely text.
# That suits translation, where there is roughly one right answer. Ask for a story, and the most
# likely text is bland and repeats itself (Holtzman et al., 2019). So we **sample**: we draw each
# token at random, with the probability that the model gives it.
#
# That has a danger of its own. A real vocabulary has tens of thousands of unsuitable tokens. Each is
# unlikely, but together they are not, and once one is drawn the model has to carry on from it. Three
# controls deal with this tail. We try each on the same five probabilities:
#
# | | dogs | cats | cows | owls | moo |
# |---|---|---|---|---|---|
# | the model's probabilities | 0.50 | 0.25 | 0.15 | 0.07 | 0.03 |
# | their running total | 0.50 | 0.75 | 0.90 | 0.97 | 1 |
# | temperature 0.5 | 0.73 | 0.18 | 0.07 | 0.01 | 0.003 |
# | top-k with $k = 2$ | 0.67 | 0.33 | 0 | 0 | 0 |
# | top-p with $p = 0.8$ | 0.56 | 0.28 | 0.17 | 0 | 0 |
#
# - **Temperature** divides the logits $z$ by a number $T$, so that the probabilities are
#   $\operatorname{softmax}(z / T)$. Below 1 it sharpens them, and above 1 it flattens them. It
#   removes nothing, and never changes their order.
# - **Top-k** keeps the $k$ most likely tokens.
# - **Top-p**, or *nucleus sampling*, keeps the fewest most likely tokens whose probabilities add up
#   to at least $p$. Two tokens give only 0.75, so the third is needed: **the token that takes the
#   total past $p$ stays**.
#
# To remove a token, set its logit to −∞, as you did for masks. The softmax then shares its
# probability among the survivors.
#
# When the controls are combined, the order matters. Ours is temperature, top-k, top-p, and **each
# works on the probabilities that the one before leaves**. With $k = 3$ and $p = 0.8$, top-k leaves
# 0.56, 0.28 and 0.17. Now the first two already make 0.83, so only they survive.
#
# ### A tool: there and back again
#
# `sort` returns the sorted values, and the index that each came from. `cumsum` gives running totals.
# `scatter` is the opposite of `gather`: it *sends* each entry to the index that you give for it.

# %%
ages = torch.tensor([30, 10, 40, 20])
oldest_first, came_from = ages.sort(dim=-1, descending=True)
print(oldest_first, came_from, oldest_first.cumsum(dim=-1))
medals = torch.tensor([1, 2, 3, 4])  # in sorted order
print(torch.zeros_like(medals).scatter(-1, came_from, medals))  # in the original order

# %% [markdown]
# ### Exercise: `filter_logits` (25 minutes)
#
# Return a tensor of the same shape, dtype and order as `logits`. Each surviving token holds exactly
# its logit divided by `temperature`, and gradients reach it. Each removed token holds −∞.
#
# - The vocabulary is the last axis. There may be any leading axes, or none, and each row is filtered
#   by itself.
# - `temperature` is above 0. You may assume that the divided logits fit the dtype.
# - `top_k` is any positive integer, even one larger than the vocabulary. `top_p` is above 0 and at
#   most 1. `None` switches either off. The most likely token always survives.
# - Logits may be large, and some in a row may be −∞ already.
# - They may be in half precision, which is too coarse for a running total over a real vocabulary of
#   49,152 tokens. The right number of them must still survive.
# - Ties between finite logits are not tested, and nor is a running total that falls exactly on $p$
#   before the last token.
#
# <details><summary>Hint: top-p keeps one token too few, or none</summary>
#
# Whether a token is needed depends on the total of the tokens *before* it.
# </details>
#
# <details><summary>Hint: the right number of tokens survive, but the wrong ones</summary>
#
# You decided in sorted order, and the result must be in the vocabulary's order. Gathering with the
# sort's indices does not undo the sort. Try it on the ages above.
# </details>


# %% nbgrader={"grade_id": "filter_logits", "solution": true}
def filter_logits(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """The logits after temperature, top-k and top-p, with removed tokens at −∞.

    logits: (..., vocab_size)
    returns: (..., vocab_size)
    """
    ### BEGIN SOLUTION
    logits = logits / temperature
    ranked, order = logits.float().sort(dim=-1, descending=True)
    removed = torch.zeros_like(ranked, dtype=torch.bool)
    if top_k is not None:
        removed[..., top_k:] = True
    if top_p is not None and top_p < 1:  # rounding can take a total to 1 before the last token
        p = ranked.masked_fill(removed, -math.inf).softmax(dim=-1)
        removed = removed | (p.cumsum(dim=-1) - p >= top_p)
    return logits.masked_fill(removed.scatter(-1, order, removed), -math.inf)
    ### END SOLUTION


# %% nbgrader={"grade_id": "filter_logits_tests", "grade": true, "points": 2}
check(filter_logits)

# %% [markdown]
# Why have top-p as well as top-k? Take one moment when the model is sure of the next token, and one
# when many would do.

# %%
if ready(filter_logits):
    ranks = torch.arange(1, 13)
    for ax, (mood, slope) in zip(plots.panels(2), (("sure", 2.5), ("unsure", 0.15)), strict=True):
        scores = -slope * ranks
        ax.bar(ranks, scores.softmax(dim=-1), color="C0")
        for rule, k, p, colour in (("top-k 4", 4, None, "C1"), ("top-p 0.9", None, 0.9, "C2")):
            count = int(filter_logits(scores, top_k=k, top_p=p).isfinite().sum())
            ax.axvline(count + 0.5, color=colour, label=f"{rule} keeps {count}")
        ax.set(title=f"The model is {mood}", xlabel="token, by rank", ylabel="probability")
        ax.set_ylim(0, 1)
        ax.legend(frameon=True, framealpha=1)
    plots.show()

# %% [markdown]
# A fixed $k$ lets poor tokens in on the left, and shuts good ones out on the right. Top-p adapts.
#
# ## 7. Drawing a token
#
# `torch.multinomial(weights, 1)` draws one index from each row, in proportion to its weights. It
# wants probabilities, not logits, and it takes only a vector or a matrix.
#
# As $T$ falls towards 0, all the probability moves to the largest logit. We can't divide by 0, but
# by convention **temperature 0 means greedy decoding**.
#
# ### Exercise: `sample_token` (10 minutes)
#
# Draw one token for each row, from the softmax of the filtered logits. Return int64 ids on the
# logits' device, without the vocabulary axis. So one vector of logits gives a tensor with no axes.
#
# - There may be any leading axes. Rows are drawn independently, and every call draws anew.
# - At a `temperature` of exactly 0, return the most likely token, whatever `top_k` and `top_p` are.
# - Otherwise the arguments are as for `filter_logits`. The logits may be in half precision.
#
# Any way of drawing with the right probabilities passes.
#
# <details><summary>Hint: "prob_dist must be 1 or 2 dim"</summary>
#
# Fold all the leading axes into one for the draw, and give the result their shape afterwards.
# </details>


# %% nbgrader={"grade_id": "sample_token", "solution": true}
def sample_token(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """One random token for each row of logits. At temperature 0, the most likely one.

    logits: (..., vocab_size)
    returns: token ids (...)
    """
    ### BEGIN SOLUTION
    if temperature == 0:
        return logits.argmax(dim=-1)
    p = filter_logits(logits.float(), temperature, top_k, top_p).softmax(dim=-1)
    return torch.multinomial(p.reshape(-1, p.shape[-1]), 1).reshape(p.shape[:-1])
    ### END SOLUTION


# %% nbgrader={"grade_id": "sample_token_tests", "grade": true, "points": 1}
check(sample_token)

# %% [markdown]
# ## 8. The contest
#
# Each family gets the same sentences, the same number of steps and about the same number of
# parameters. Each is trained on its own objective. Our sentences are short, so for the
# encoder-decoder we cut out far more than T5's 15%: a span of up to five tokens, and one token more.

# %%
ENCODER, DECODER, BOTH = "encoder-only", "decoder-only", "encoder-decoder"
device = devices.pick_device()


def prepend(tokens: list[int], rows: Tensor) -> Tensor:
    return torch.cat([rows.new_tensor(tokens).expand(len(rows), -1), rows], dim=1)


def objective(family: str, model: nn.Module, batch: Tensor) -> Tensor:
    if family == ENCODER:
        batch = batch.to(device)
        return masked_lm_loss(model, batch, *mask_tokens(batch, MASK, VOCAB_SIZE, SPECIAL_IDS))
    if family == DECODER:
        seen, wanted = shift_targets(prepend([BOS], batch.to(device)))
        return sequence_loss(model(seen), wanted, PAD)
    gaps = animal_noises.random_spans(len(batch))
    pairs = [corrupt_spans(row, gap, SENTINELS) for row, gap in zip(batch, gaps, strict=True)]
    sources, targets = (
        nn.utils.rnn.pad_sequence(list(rows), batch_first=True).to(device)
        for rows in zip(*pairs, strict=True)
    )
    seen, wanted = shift_targets(targets)
    return sequence_loss(model(sources, seen), wanted, PAD)


# %% [markdown]
# The next cell takes about half a minute on a CPU. Expect all three losses to fall and then level
# off above 0, since an animal can't be guessed without its noise.

# %%
SEED = 0
STEPS = 600
models: dict[str, Any] = {}
parts = (Transformer, LanguageModel, MaskedLanguageModel, shift_targets, sequence_loss)
if ready(*parts, mask_tokens, masked_lm_loss, corrupt_spans) and not validating():
    torch.manual_seed(SEED)
    models = {  # the vocabulary, d_model, n_heads, d_ff and n_layers
        ENCODER: MaskedLanguageModel(VOCAB_SIZE, 48, 4, 96, 2, max_len=16),
        DECODER: LanguageModel(VOCAB_SIZE, 48, 4, 72, 2),
        BOTH: Transformer(VOCAB_SIZE, 48, 4, 36, 1, max_len=16, norm_first=True),
    }
    curves: dict[str, Tensor] = {}
    for family, model in models.items():
        print(f"{family:16} {sum(w.numel() for w in model.parameters()):,} parameters")
        optimizer = torch.optim.Adam(model.to(device).parameters(), lr=0.005)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, STEPS)
        history = []
        for _ in range(STEPS):
            error = objective(family, model, train_set[torch.randint(len(train_set), (48,))])
            optimizer.zero_grad()
            error.backward()
            optimizer.step()
            schedule.step()
            history.append(error.detach())
        curves[family] = torch.stack(history).reshape(-1, 20).mean(dim=1)
        model.eval().requires_grad_(False)
    (ax,) = plots.panels(width=5.5)
    plots.lines(ax, range(20, STEPS + 1, 20), curves, "Training loss", xlabel="step", ylim=(0, None))
    plots.show()


def trained() -> bool:
    if not models:
        print("This cell waits for the three trained models.")
    return bool(models)


# %% [markdown]
# Don't rank the models by these curves. They answer different questions, and some questions are
# easier. The decoder must guess three animals in eight tokens, so a perfect one scores
# $3 \ln 10 / 8 = 0.86$, and ours is there. To compare the models, we set all three the same two
# tasks, on the sentences that we kept back.
#
# ### Understanding: which word is missing?
#
# In *dogs bark , cats \_\_\_ and cows moo*, the clue is on the left of the gap. In *dogs bark ,
# \_\_\_ miaow and cows moo*, it is on the right. Each model gets one pass, and is asked in the form
# that it knows. A blind guess among ten animals is right 10% of the time.

# %%
exam = test_set.to(device)


def fill_gap(family: str, place: int) -> Tensor:
    model, gapped = models[family], exam.clone()
    if family == DECODER:  # the position before the gap predicts it, and sees nothing after it
        return model(prepend([BOS], exam[:, :place]))[:, -1].argmax(dim=-1)
    gapped[:, place] = MASK if family == ENCODER else SENTINELS[0]
    if family == ENCODER:
        return model(gapped)[:, place].argmax(dim=-1)
    return model(gapped, prepend([BOS, SENTINELS[0]], exam[:, :0]))[:, -1].argmax(dim=-1)


if trained():
    reading: dict[str, dict[str, float]] = {}
    for ax, (side, place) in zip(plots.panels(2), (("left", 4), ("right", 3)), strict=True):
        hits = {family: fill_gap(family, place) == exam[:, place] for family in models}
        reading[side] = {family: hit.float().mean().item() for family, hit in hits.items()}
        plots.bars(ax, reading[side], f"The clue is on the {side}", ylabel="share right", ylim=(0, 1.1))
    plots.show()

# %% [markdown]
# With the clue on the right, the decoder can only guess. (It may even score below 10%, because it
# favours the sentences that it was trained on, and these are the others.) More training would not
# help, and nor would more parameters: its vector at a position never depends on what comes later.
# The same holds for any task that reads a label off each word's vector, such as finding names.
#
# ### Generating: finish the sentence
#
# Now each model gets the first three tokens, such as *dogs bark ,* and must write the other five
# with your `sample_token`. Any two animals will do, if they make the right noises. The two models
# with a decoder write one token at a time. The encoder gets five MASKs, and fills them in one pass,
# as it does in training.
#
# ### Predict, then run
#
# The encoder has just shown that it knows every animal's noise, in both directions. **What share of
# its sentences will be correct: nearly all, about half, or almost none?** Decide before you run the
# cell.

# %%
prompts = exam[:, :3]
blanks = F.pad(prompts, (0, 5), value=MASK)


def finish(family: str, **controls: Any) -> Tensor:
    model, written = models[family], prompts[:, :0]
    if family == ENCODER:
        return torch.cat([prompts, sample_token(model(blanks)[:, 3:], **controls)], dim=1)
    for _ in range(5):
        if family == DECODER:
            scores = model(prepend([BOS], torch.cat([prompts, written], dim=1)))
        else:
            question = F.pad(prompts, (0, 1), value=SENTINELS[0])
            scores = model(question, prepend([BOS, SENTINELS[0]], written))
        written = torch.cat([written, sample_token(scores[:, -1:], **controls)], dim=1)
    return torch.cat([prompts, written], dim=1)


if trained() and ready(filter_logits, sample_token):
    torch.manual_seed(SEED)
    texts = {family: finish(family) for family in models}
    for family, rows in texts.items():
        print(family, *map(spell, rows[:3]), sep="\n    ")
    writing = {family: animal_noises.share_correct(rows) for family, rows in texts.items()}
    (ax,) = plots.panels(width=5)
    plots.bars(ax, writing, "Finished sentences", ylabel="share correct", ylim=(0, 1.1))
    plots.show()

# %% [markdown]
# The encoder mostly puts animals and noises in the right slots. But it draws them **independently**.
# When it chooses the noise, the animal is still a MASK, so each pair matches one time in ten, and
# both pairs one time in a hundred. A decoder chooses the animal first, and then reads its own choice.
#
# ### A second chance
#
# Both failures have a way round, at a price. The decoder can try each of the ten animals in the
# gap, and keep the one that makes the *whole sentence* most likely. The encoder can fill its gaps
# one at a time, and look again after each.

# %%
if trained() and ready(filter_logits, sample_token):
    surprise = []
    for animal in animal_noises.ANIMALS:
        attempt = exam.clone()
        attempt[:, 3] = animal
        seen, wanted = shift_targets(prepend([BOS], attempt))
        surprise.append(F.cross_entropy(models[DECODER](seen).mT, wanted, reduction="none").sum(1))
    best = exam.new_tensor(animal_noises.ANIMALS)[torch.stack(surprise).argmin(dim=0)]
    by_trying = (best == exam[:, 3]).float().mean().item()
    print(f"decoder-only, clue on the right, 10 passes: {by_trying:.0%} right")

    torch.manual_seed(SEED)
    draft = blanks.clone()
    for place in range(3, 8):
        draft[:, place] = sample_token(models[ENCODER](draft)[:, place])
    one_by_one = animal_noises.share_correct(draft)
    print(f"encoder-only, finishing a sentence, 5 passes: {one_by_one:.0%} correct")

# %% [markdown]
# So both models knew the rule. They differ in which questions are *cheap* to ask. The decoder needed
# a pass for every candidate, which is hopeless for a gap of several words from a real vocabulary.
# The encoder had to be told the length in advance, and to read everything again for each token.
#
# Be careful with what a toy can show. Our decoder has lesson 10's newer blocks, the language has one
# rule, and each model was asked only in the form that it was trained on. Real ones are usually
# **fine-tuned**, trained further on the task itself. The two failures carry over, because they
# follow from the mask and from independent draws. Small differences between the other bars don't.
#
# ### The controls at work
#
# Let's turn up the decoder's temperature. There are 100 correct ways to finish a sentence. How many
# of our 200 tries are correct, and how many different endings, right or wrong, turn up?

# %%
if trained() and ready(filter_logits, sample_token):
    torch.manual_seed(SEED)
    heats = [0, 0.5, 1, 1.5, 2, 2.5, 3, 4]
    correct: dict[str, list[float]] = {}
    variety: dict[str, list[float]] = {}
    for rule, top_p in (("no filter", None), ("top-p 0.8", 0.8)):
        tries = [finish(DECODER, temperature=heat, top_p=top_p).cpu() for heat in heats]
        correct[rule] = [animal_noises.share_correct(rows) for rows in tries]
        variety[rule] = [len(rows[:, 3:].unique(dim=0)) for rows in tries]
    left, right = plots.panels(2)
    plots.lines(left, heats, correct, "Share correct", xlabel="temperature", ylim=(0, 1.05))
    plots.lines(right, heats, variety, "Different endings", xlabel="temperature", ylim=(0, 205))
    plots.show()

# %% [markdown]
# At temperature 0 the model is right but dull, with the same few endings again and again. At 4 it is
# varied and mostly wrong. Top-p cuts off the tail, and so keeps the text correct at temperatures
# where plain sampling has begun to fail. It can't save a distribution that is too flat.
#
# ## 9. Why decoder-only spread
#
# The encoder-decoder did well at both tasks. So why isn't it the usual choice? The main reasons are
# practical.
#
# **Every token is a training example.** A decoder is marked at every position, but BERT and T5 on
# only 15% of the text, although they have to read the rest too. Of 1,000 tokens, a decoder learns to
# predict all 1,000, and the other two about 150.
#
# **Every task has the same form.** A question and its answer, a few examples and one more, a long
# conversation: all are text to be continued, which is the very thing that was trained. There is no
# new head to fit, and no need to decide where the source ends and the target begins. GPT-3 showed
# that a large decoder can take up a task from a few examples in its prompt (Brown et al., 2020).
#
# **The past never changes.** Add a token to the text, and see what happens at the earlier positions:

# %%
if trained():
    moved = {
        family: (models[family](exam[:, :5])[:, :4] - models[family](exam[:, :4])).abs().max().item()
        for family in (ENCODER, DECODER)
    }
    for family, change in moved.items():
        print(f"{family}: the earlier logits move by up to {change:.3f}")

# %% [markdown]
# An encoder has to read everything again whenever its input grows, as it does at each turn of a
# conversation. A decoder can keep its work, and lesson 12 is about doing so.
#
# ### Why that doesn't make it better at everything
#
# None of the three reasons says that a causal mask understands text better. It only ever takes
# information away. Two studies have compared the families at a real scale:
#
# - Wang et al. (2022) trained models of over 5 billion parameters. Straight after pre-training,
#   the decoder-only model did best on new tasks. After fine-tuning on many tasks, the best were
#   models that see their input in both directions and were pre-trained to fill gaps.
# - Weller et al. (2025) trained encoders and decoders of the same sizes, with the same recipe. The
#   encoders were better at classifying and retrieving text, and the decoders at generating it.
#
# | You need | A natural choice | Because |
# |---|---|---|
# | a label for each word or text, or a vector to search by | encoder-only | one pass, with context from both sides |
# | to turn one fixed input into a text, as in translation or transcription | encoder-decoder | the input is read once, in both directions |
# | open-ended text, a conversation, or one model for many tasks | decoder-only | everything is a continuation, and its work can be kept |
#
# ## 10. Check your understanding
#
# **1.** You train your `MaskedLanguageModel` on uncorrupted text, with each position's *next* token
# as its label. What happens?
#
# - **a)** The loss falls to nearly 0, yet it can't continue a text.
# - **b)** The loss stays near ln V, since it has no causal mask to guide it.
# - **c)** It learns to continue a text as well as a decoder, only more slowly.
#
# **2.** `mask_tokens` gets 10,000 ordinary tokens from a large vocabulary, at the default rate. About
# how many tokens look different afterwards, and how many count in the loss?
#
# - **a)** 1,350 look different, and 1,500 count.
# - **b)** 1,500 look different, and 1,500 count.
# - **c)** 1,350 look different, and 1,350 count.
# - **d)** 1,200 look different, and 10,000 count.
#
# **3.** You raise the temperature from 1 to 2. What can happen to the set of tokens that survive
# top-k alone, and to the set that survive top-p alone?
#
# - **a)** Both sets can grow.
# - **b)** Top-k's set stays the same, and top-p's can shrink.
# - **c)** Top-k's set stays the same, and top-p's can grow.
# - **d)** Both sets stay the same, since the order does.
#
# **4.** You want to classify whole reviews from one output vector of a decoder-only model. Which
# position should you take it from?
#
# - **a)** The first, since every later position attends to it.
# - **b)** The last one that is not padding.
# - **c)** Any, since attention mixes all of them.

# %% nbgrader={"grade_id": "quiz", "solution": true}
quiz = {
    1: "a",
    2: "a",
    3: "c",
    4: "b",
}

# %% nbgrader={"grade_id": "quiz_tests", "grade": true, "points": 2}
check(quiz)

# %% [markdown]
# ### In your own words
#
# Your team must find every place name in ten million documents. A colleague says: "Decoder-only
# models won, so they are the more advanced design. Let's put a label on each token's vector from one
# of those." In four or five sentences, say why decoder-only models really spread, and what you would
# use here and why.

# %% [markdown] nbgrader={"grade_id": "why_decoder_only", "solution": true, "grade": true, "points": 2}
# Decoder-only models spread because they learn from every token of plain text, because any task can
# be put as text to continue, and because earlier positions never change, so that generating can reuse
# its work. None of that helps here, where nothing is generated. Under a causal mask a token's vector
# knows only what came before it, so in "Paris Hilton said" the label for "Paris" can't use the word
# that settles it. I would fine-tune an encoder, which labels every token in one pass, with context
# from both sides.
#
# **Marking scheme.** 1 point: at least two of the reasons (a loss at every token, one form for all
# tasks, reusable work). 1 point: an encoder, because the causal mask hides the context to the right
# of the token that is being labelled.

# %% [markdown]
# ## Interview questions that you can now answer
#
# - How do encoder-only, decoder-only and encoder-decoder models differ, in mask and in objective?
# - Why does BERT not replace every selected token with MASK? Which positions count in its loss?
# - What is span corruption, and what are sentinels for?
# - Why is BERT poor at generating text?
# - What do temperature, top-k and top-p do, and why does their order matter?
# - Why are most large models decoder-only? When would you choose something else?
#
# ## Read on
#
# - Devlin et al., [BERT: Pre-training of Deep Bidirectional Transformers for Language
#   Understanding](https://arxiv.org/abs/1810.04805) (2018).
# - Raffel et al., [Exploring the Limits of Transfer Learning with a Unified Text-to-Text
#   Transformer](https://arxiv.org/abs/1910.10683) (2019), the T5 paper.
# - Brown et al., [Language Models are Few-Shot Learners](https://arxiv.org/abs/2005.14165) (2020).
# - Holtzman et al., [The Curious Case of Neural Text
#   Degeneration](https://arxiv.org/abs/1904.09751) (2019), which introduced top-p.
# - Wang et al., [What Language Model Architecture and Pretraining Objective Work Best for Zero-Shot
#   Generalization?](https://arxiv.org/abs/2204.05832) (2022).
# - Weller et al., [Seq vs Seq: An Open Suite of Paired Encoders and
#   Decoders](https://arxiv.org/abs/2507.11412) (2025).
#
# **Save this notebook.** In lesson 12 your decoder stops repeating its work, and your `sample_token`
# writes with the weights of a real model.
