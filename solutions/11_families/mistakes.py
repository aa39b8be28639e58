"""Lesson 11's known mistakes, unusual right answers and quiz notes.

A random answer has no numbers of its own, so its mistakes are symptoms, named by the tests' counts.
"""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

DRAW = "torch.rand(ids.shape, device=ids.device)"
SELECT = f"({DRAW} < rate)"
RANDOM = "torch.randint_like(ids, vocab_size)"
PADDING = "padding_mask(ids, self.pad_id)"
LABELS = "ids.masked_fill(~selected, -100)"
LOSS = "sequence_loss(model(corrupted), labels, pad_id=-100)"
EACH = 'F.cross_entropy(model(corrupted).mT, labels, reduction="none")'
CROSSED = "p.cumsum(dim=-1) - p >= top_p"
TOP_K = "removed[..., top_k:] = True"
UNSORTED = "removed.scatter(-1, order, removed)"
REMOVE = f"logits.masked_fill({UNSORTED}, -math.inf)"
ENCODED = f"self.encoder(self.embedding(ids), {PADDING})"
FILTERED = "filter_logits(logits.float(), temperature, top_k, top_p)"
MULTINOMIAL = "torch.multinomial(p.reshape(-1, p.shape[-1]), 1).reshape(p.shape[:-1])"

MISTAKES = [
    Symptom("mlm-selects-specials", "mask_tokens", {" & ~special": ""}, "must be spared"),
    Symptom(
        "mlm-conditional-rate",
        "mask_tokens",
        {"(fate >= 0.9)": f"(fate >= 0.8) & ({DRAW} < 0.1)"},
        "Only about 2%",
    ),
    Symptom(
        "mlm-random-overwritten",
        "mask_tokens",
        {
            "fate >= 0.9": "fate < 0.1",
            "return corrupted,": "return corrupted.masked_fill(selected & (fate < 0.8), mask_id),",
        },
        "written over its results",
    ),
    Symptom(
        "mlm-labels-aliased", "mask_tokens", {"ids.masked_fill(": "ids.masked_fill_("}, "in place"
    ),
    Symptom(
        "mlm-one-draw-for-both",
        "mask_tokens",
        {SELECT: f"((fate := {DRAW}) < rate)", f"    fate = {DRAW}\n": ""},
        "the draw that selected it",
    ),
    Symptom(
        "mlm-selected-means-changed",
        "mask_tokens",
        {"return corrupted, selected": "return corrupted, corrupted != ids"},
        "An unchanged token can be selected too",
    ),
    Symptom(
        "mlm-corrupts-unselected",
        "mask_tokens",
        {"selected & (fate >= 0.9)": "fate >= 0.9"},
        "confined to the selected positions",
    ),
    Symptom(
        "mlm-one-random-token",
        "mask_tokens",
        {RANDOM: "torch.randint(vocab_size, ())"},
        "a random token of its own",
    ),
    Symptom(
        "mlm-one-fate-a-column",
        "mask_tokens",
        {f"fate = {DRAW}": "fate = torch.rand(ids.shape[-1], device=ids.device)"},
        "draw its own fate",
    ),
    Symptom(
        "mlm-specials-must-be-a-list",
        "mask_tokens",
        {"new_tensor(special_ids)": "new_tensor(special_ids + [mask_id])"},
        "an empty tuple",
    ),
    Symptom(
        "mlm-flattened",
        "mask_tokens",
        {"return corrupted,": "return corrupted.flatten(),"},
        "don't have the shape of `ids`",
    ),
    Symptom(
        "mlm-draws-on-the-cpu",
        "mask_tokens",
        {f"fate = {DRAW}": "fate = torch.rand(ids.shape)"},
        "would fail on a GPU",
    ),
    Mistake(
        "mlm-causal",
        "MaskedLanguageModel",
        {PADDING: "decoder_mask(ids, self.pad_id)"},
        "Your encoder has a causal mask, so no token sees the ones after it. “Masked” refers to "
        "the MASK token in the input: to fill a gap, the model needs both sides of it.",
    ),
    Symptom("mlm-sees-padding", "MaskedLanguageModel", {PADDING: "None"}, "hides the padded keys"),
    Symptom(
        "mlm-hides-padded-queries",
        "MaskedLanguageModel",
        {PADDING: f"{PADDING}.mT"},
        "hides the padded keys",
    ),
    Mistake(
        "mlm-mask-inverted",
        "MaskedLanguageModel",
        {PADDING: f"~{PADDING}"},
        "Your mask hides the real tokens and shows the padding. In our masks, True means may "
        "attend.",
    ),
    Symptom(
        "mlm-mask-of-floats", "MaskedLanguageModel", {PADDING: f"{PADDING}.float()"}, "boolean"
    ),
    Symptom(
        "mlm-fixed-max-len",
        "MaskedLanguageModel",
        {"d_model, max_len)": "d_model, 512)"},
        "Does `max_len` reach",
    ),
    Mistake(
        "mlm-embedding-scaled-twice",
        "MaskedLanguageModel",
        {"self.embedding(ids)": "self.embedding(ids) * math.sqrt(self.head.in_features)"},
        "You multiply the embedding's output by √d_model. `InputEmbedding` has scaled its tokens "
        "already.",
    ),
    Mistake(
        "mlm-pad-id-ignored",
        "MaskedLanguageModel",
        {"self.pad_id = pad_id": "self.pad_id = 0"},
        "You always hide token 0, whatever `pad_id` is.",
    ),
    Mistake(
        "mlm-post-ln",
        "MaskedLanguageModel",
        {", norm_first=True": ""},
        "Your encoder is Post-LN, which is `Encoder`'s default. This exercise asks for Pre-LN.",
    ),
    Mistake(
        "mlm-returns-probabilities",
        "MaskedLanguageModel",
        {f"{PADDING}))": f"{PADDING})).softmax(-1)"},
        "You return probabilities. The loss and the sampler expect logits, and do the softmax "
        "themselves.",
    ),
    Mistake(
        "mlm-returns-log-probabilities",
        "MaskedLanguageModel",
        {f"{PADDING}))": f"{PADDING})).log_softmax(-1)"},
        "You return log-probabilities. The exercise asks for logits, just as the head gives them.",
    ),
    Mistake(
        "mlm-loss-everywhere",
        "masked_lm_loss",
        {LABELS: "ids"},
        "Your loss averages over every position. Where nothing was selected the answer is in the "
        "input, so the model is mostly paid for copying.",
    ),
    Mistake(
        "mlm-loss-only-mask-token",
        "masked_lm_loss",
        {"~selected": "~selected | (corrupted != corrupted.max())"},
        "Only the positions that show the mask token count in your loss. A selected token counts "
        "too if it became a random one, or stayed as it was.",
    ),
    Mistake(
        "mlm-loss-only-changed",
        "masked_lm_loss",
        {"~selected": "corrupted == ids"},
        "Your loss counts the positions where the text was changed. A tenth of the selected tokens "
        "stay as they were, and they count too.",
    ),
    Mistake(
        "mlm-token-zero-dropped",
        "masked_lm_loss",
        {LABELS: "ids * selected", "pad_id=-100": "pad_id=0"},
        "A selected token with id 0 drops out of your loss. Here 0 is a real token, so it can't "
        "also mean “ignore this position”.",
    ),
    Mistake(
        "mlm-labels-corrupted",
        "masked_lm_loss",
        {"ids.masked_fill": "corrupted.masked_fill"},
        "Your labels come from the corrupted text, so the model would learn to predict MASK. It "
        "should be marked against what was there before.",
    ),
    Symptom(
        "mlm-reads-the-original",
        "masked_lm_loss",
        {"model(corrupted)": "model(ids)"},
        "read every answer",
    ),
    Mistake(
        "mlm-loss-shifted",
        "masked_lm_loss",
        {"model(corrupted), labels": "model(corrupted)[:, :-1], labels[:, 1:]"},
        "You mark each position against the next token, as for a decoder. In a masked language "
        "model, a position predicts its own token.",
    ),
    Mistake(
        "mlm-loss-of-probabilities",
        "masked_lm_loss",
        {"model(corrupted)": "model(corrupted).softmax(-1)"},
        "The softmax is applied twice. A cross-entropy takes logits, and normalises them itself.",
    ),
    Mistake(
        "mlm-loss-divides-by-all",
        "masked_lm_loss",
        {LOSS: f"{EACH}.mean()"},
        "You add up the right losses, but divide by the number of all positions. The mean is over "
        "the selected ones.",
    ),
    Mistake(
        "mlm-loss-summed",
        "masked_lm_loss",
        {LOSS: f"{EACH}.sum()"},
        "Your loss is the sum over the selected positions, so it grows with their number. It "
        "should be their mean.",
    ),
    Mistake(
        "mlm-loss-mean-of-rows",
        "masked_lm_loss",
        {LOSS: f"({EACH}.sum(1) / selected.sum(1).clamp(min=1)).mean()"},
        "You take a mean for each row first, so a token counts for more in a row with few "
        "selected. Every selected token should count equally.",
    ),
    Mistake(
        "mlm-loss-wrong-sign",
        "masked_lm_loss",
        {LOSS: f"-{LOSS}"},
        "Your loss has the wrong sign. The logarithm of a probability is negative, and a loss "
        "should fall as that probability rises.",
    ),
    Mistake(
        "mlm-loss-softmax-over-positions",
        "masked_lm_loss",
        {LOSS: "F.nll_loss(model(corrupted).log_softmax(1).mT, labels).nan_to_num()"},
        "Your softmax runs along the positions of a row. The probabilities of one position should "
        "sum to 1 over the vocabulary.",
    ),
    Symptom(
        "mlm-loss-of-the-unselected",
        "masked_lm_loss",
        {"~selected": "selected"},
        "yet your loss is 0",
    ),
    Symptom(
        "mlm-loss-constant-when-empty",
        "masked_lm_loss",
        {LOSS: f"{LOSS} if selected.any() else model(corrupted).new_zeros(())"},
        "cut off from the model",
    ),
    Symptom(
        "mlm-loss-nan-when-empty",
        "masked_lm_loss",
        {LOSS: "F.cross_entropy(model(corrupted).mT, labels)"},
        "0/0",
    ),
    Mistake(
        "spans-sentinel-per-token",
        "corrupt_spans",
        {"hidden and not in_span": "hidden"},
        "Every selected token gets a sentinel of its own, which gives away how many are missing. "
        "Selected neighbours form one span, and share one.",
    ),
    Mistake(
        "spans-one-sentinel",
        "corrupt_spans",
        {"next(sentinels)": "sentinel_ids[0]"},
        "Every span gets the first sentinel. Each needs its own, so that the decoder can say which "
        "gap it is filling.",
    ),
    Mistake(
        "spans-target-without-sentinels",
        "corrupt_spans",
        {"            target.append(sentinel)\n": ""},
        "Your source is right, but your target has no sentinels, so nothing shows where one span "
        "ends and the next begins.",
    ),
    Mistake(
        "spans-wrap-round",
        "corrupt_spans",
        {"in_span = False": "in_span = bool(selected[-1])"},
        "When the text both starts and ends with a span, the first gets no sentinel. Does index "
        "−1, or `roll`, make the last token the one before the first?",
    ),
    Mistake(
        "spans-sentinels-counted-up",
        "corrupt_spans",
        {"iter(sentinel_ids)": "iter(range(sentinel_ids[0], 10**6))"},
        "You count upwards from the first sentinel. The ids in `sentinel_ids` need not be "
        "consecutive.",
    ),
    Mistake(
        "spans-sentinels-counted-down",
        "corrupt_spans",
        {"iter(sentinel_ids)": "iter(range(sentinel_ids[0], -99, -1))"},
        "You count downwards from the first sentinel. Each span's sentinel is an entry of "
        "`sentinel_ids`, whatever numbers that holds.",
    ),
    Mistake(
        "spans-first-sentinel-skipped",
        "corrupt_spans",
        {"iter(sentinel_ids)": "iter(sentinel_ids[1:])"},
        "Your first span gets the second sentinel. Is a count raised before it is used?",
    ),
    Mistake(
        "spans-no-bos",
        "corrupt_spans",
        {"[], [bos_id]": "[], []"},
        "Your target doesn't start with BOS, which the decoder needs as its first input.",
    ),
    Mistake(
        "spans-no-eos",
        "corrupt_spans",
        {"[*target, eos_id]": "target"},
        "Your target doesn't end with EOS, so the decoder would never learn where the last span "
        "stops.",
    ),
    Mistake(
        "top-p-drops-crossing",
        "filter_logits",
        {CROSSED: "(p.cumsum(dim=-1) > top_p) & (ranked < ranked[..., :1])"},
        "You remove the token that takes the total past p, so the survivors add up to less than p. "
        "That token is still needed to reach it.",
    ),
    Mistake(
        "top-p-drops-crossing-and-first",
        "filter_logits",
        {CROSSED: "p.cumsum(dim=-1) > top_p"},
        "You remove the token that takes the total past p, so the survivors add up to less than p. "
        "That token is still needed to reach it.",
    ),
    Symptom(
        "top-p-keeps-nothing",
        "filter_logits",
        {CROSSED: f"({CROSSED}) | (p[..., :1] > top_p)"},
        "must always survive",
    ),
    Mistake(
        "top-p-not-unsorted",
        "filter_logits",
        {UNSORTED: "removed.gather(-1, order)"},
        "The right number of tokens survive, but the wrong ones: it is as if the sort were applied "
        "a second time instead of being undone. Do you gather with the sort's indices?",
    ),
    Mistake(
        "filter-left-sorted",
        "filter_logits",
        {f"logits.masked_fill({UNSORTED}": "logits.gather(-1, order).masked_fill(removed"},
        "Your result is still in sorted order, so a position no longer says which token it is.",
    ),
    Mistake(
        "temperature-after-filter",
        "filter_logits",
        {"logits.float().sort": "(logits.float() * temperature).sort"},
        "Top-p chooses its tokens from the probabilities at temperature 1. The temperature comes "
        "first, and changes how many tokens it takes to reach p.",
    ),
    Mistake(
        "temperature-multiplied",
        "filter_logits",
        {"logits / temperature": "logits * temperature"},
        "You multiply the logits by the temperature, so a high one sharpens the probabilities. It "
        "should flatten them.",
    ),
    Mistake(
        "top-k-off-by-one",
        "filter_logits",
        {"top_k:]": "top_k + 1 :]"},
        "Top-k keeps k + 1 tokens. Counting from 0, which rank does the k-th largest have?",
    ),
    Mistake(
        "top-p-not-renormalised",
        "filter_logits",
        {"ranked.masked_fill(removed, -math.inf).softmax": "ranked.softmax"},
        "Top-p adds up the probabilities from before top-k, so it keeps too many tokens. After "
        "top-k, the survivors share the whole probability.",
    ),
    Mistake(
        "top-p-softmax-over-rows",
        "filter_logits",
        {"softmax(dim=-1)": "softmax(dim=0)"},
        "Top-p adds up numbers that are normalised down the first axis. Each row's probabilities "
        "should sum to 1 over the vocabulary, which is the last axis.",
    ),
    Symptom(
        "top-p-total-in-half-precision",
        "filter_logits",
        {"logits.float()": "logits", " and top_p < 1": ""},
        "In which dtype is your running total",
    ),
    Symptom(
        "top-p-total-in-half-precision-below-one",
        "filter_logits",
        {"logits.float()": "logits"},
        "In which dtype is your running total",
    ),
    Symptom(
        "top-k-threshold-without-its-axis",
        "filter_logits",
        {TOP_K: "removed = ranked < ranked[..., min(top_k, ranked.shape[-1]) - 1]"},
        "its own k-th largest",
    ),
    Symptom(
        "top-k-ranks-probabilities",
        "filter_logits",
        {TOP_K: "removed = (p := ranked.softmax(-1)) < p[..., :top_k][..., -1:]"},
        "rank probabilities",
    ),
    Symptom(
        "filter-multiplies-by-infinity",
        "filter_logits",
        {REMOVE: f"logits - {UNSORTED} * math.inf if removed.any() else logits"},
        "multiplied by 0",
    ),
    Symptom(
        "filter-fills-with-zero",
        "filter_logits",
        {f"{UNSORTED}, -math.inf": f"{UNSORTED}, 0"},
        "holds no −∞",
    ),
    Symptom(
        "temperature-on-probabilities",
        "sample_token",
        {"float(), temperature,": "float(), 1,", "softmax(dim=-1)": "softmax(-1) / temperature"},
        "it cancels",
    ),
    Symptom(
        "temperature-zero",
        "sample_token",
        {"temperature == 0": "False"},
        "Temperature 0 is a case of its own",
    ),
    Symptom(
        "temperature-applied-twice",
        "sample_token",
        {"logits.float()": "logits.float() / temperature"},
        "applied twice",
    ),
    Symptom(
        "sampling-always-greedy",
        "sample_token",
        {MULTINOMIAL: "p.argmax(dim=-1)"},
        "a random draw of its own",
    ),
    Symptom(
        "sampling-with-uniform-noise",
        "sample_token",
        {MULTINOMIAL: "(p / torch.rand_like(p)).argmax(-1)"},
        "does the noise have the right distribution",
    ),
    Symptom(
        "sampling-softmax-over-rows",
        "sample_token",
        {"softmax(dim=-1)": "softmax(dim=0)"},
        "along the last axis",
    ),
    Symptom(
        "sampling-keeps-an-axis",
        "sample_token",
        {".reshape(p.shape[:-1])": ""},
        "axis of size 1 left over",
    ),
    Symptom(
        "sampling-ignores-top-p",
        "sample_token",
        {"top_k, top_p)": "top_k)"},
        "should have removed",
    ),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "masking-by-half-of-the-rest",
        "mask_tokens",
        """
        def mask_tokens(ids, mask_id, vocab_size, special_ids, rate=0.15):
            def toss(p):
                return torch.bernoulli(torch.full(ids.shape, p, device=ids.device)).bool()

            selected, out = toss(float(rate)), ids.clone()
            for special in special_ids:
                selected &= ids != special
            masked = selected & toss(0.8)
            swapped = selected & ~masked & toss(0.5)
            out[masked] = mask_id
            out[swapped] = torch.randint(vocab_size, (int(swapped.sum()),), device=ids.device)
            return out, selected
        """,
    ),
    RightAnswer(
        "masking-by-one-draw",
        "mask_tokens",
        {SELECT: f"((draw := {DRAW}) < rate)", f"fate = {DRAW}": "fate = draw / rate"},
    ),
    RightAnswer(
        "masking-token-by-token-without-specials",
        "mask_tokens",
        """
        import random

        def mask_tokens(ids, mask_id, vocab_size, special_ids, rate=0.15):
            ordinary = sorted(set(range(vocab_size)) - set(special_ids))
            out, selected = ids.flatten().tolist(), []
            for i, token in enumerate(out):
                selected.append(token not in special_ids and random.random() < rate)
                if selected[-1]:
                    out[i] = random.choices([mask_id, random.choice(ordinary), token], [8, 1, 1])[0]
            return ids.new_tensor(out).view_as(ids), ids.new_tensor(selected).view_as(ids).bool()
        """,
    ),
    RightAnswer(
        "masked-model-with-zeros-at-padding",
        "MaskedLanguageModel",
        {f"{PADDING}))": "(ids != self.pad_id)[:, None, None])) * (ids != self.pad_id)[..., None]"},
    ),
    RightAnswer(
        "masked-loss-by-flattening",
        "masked_lm_loss",
        """
        def masked_lm_loss(model, ids, corrupted, selected):
            logits = model(corrupted)
            labels = ids.clone()
            labels[~selected] = -100
            flat_logits = logits.reshape(-1, logits.size(-1))
            flat_labels = labels.reshape(-1)
            each = F.cross_entropy(flat_logits, flat_labels, reduction="none")
            total = each.sum()
            count = selected.sum()
            return total / count.clamp(min=1)
        """,
    ),
    RightAnswer(
        "masked-loss-by-log-probabilities",
        "masked_lm_loss",
        """
        def masked_lm_loss(model, ids, corrupted, selected):
            logits = model(corrupted)
            log_probs = F.log_softmax(logits, dim=-1)
            picked = log_probs.gather(-1, ids.unsqueeze(-1)).squeeze(-1)
            surprise = -picked
            counted = surprise[selected]
            return counted.sum() / max(len(counted), 1)
        """,
    ),
    RightAnswer(
        "masked-loss-by-indexing",
        "masked_lm_loss",
        """
        def masked_lm_loss(model, ids, corrupted, selected):
            logits = model(corrupted)[selected]
            return F.cross_entropy(logits, ids[selected]) if len(logits) else logits.sum()
        """,
    ),
    RightAnswer(
        "masked-loss-by-weights",
        "masked_lm_loss",
        """
        def masked_lm_loss(model, ids, corrupted, selected):
            logits = model(corrupted)
            each = logits.logsumexp(-1) - logits.gather(-1, ids[..., None])[..., 0]
            return (each * selected).sum() / max(selected.sum().item(), 1)
        """,
    ),
    RightAnswer(
        "spans-without-a-loop",
        "corrupt_spans",
        """
        def corrupt_spans(ids, selected, sentinel_ids, bos_id=1, eos_id=2):
            starts = selected & ~F.pad(selected, (1, 0))[:-1]
            marks = ids.new_tensor([0, *sentinel_ids])[starts.cumsum(0)]
            pairs = torch.stack([marks, ids], dim=1)
            source = pairs[torch.stack([starts, ~selected], dim=1)]
            body = pairs[torch.stack([starts, selected], dim=1)]
            return source, F.pad(F.pad(body, (1, 0), value=bos_id), (0, 1), value=eos_id)
        """,
    ),
    RightAnswer(
        "spans-by-their-bounds",
        "corrupt_spans",
        """
        def corrupt_spans(ids, selected, sentinel_ids, bos_id=1, eos_id=2):
            edges = F.pad(selected.long(), (1, 1)).diff()
            starts = (edges == 1).nonzero().flatten().tolist()
            ends = (edges == -1).nonzero().flatten().tolist()
            source, target, done = [], [ids.new_tensor([bos_id])], 0
            for number, (start, end) in enumerate(zip(starts, ends)):
                sentinel = ids.new_tensor([sentinel_ids[number]])
                source += [ids[done:start], sentinel]
                target += [sentinel, ids[start:end]]
                done = end
            return torch.cat([*source, ids[done:]]), torch.cat([*target, ids.new_tensor([eos_id])])
        """,
    ),
    RightAnswer(
        "filter-as-in-transformers",
        "filter_logits",
        """
        def filter_logits(logits, temperature=1.0, top_k=None, top_p=None):
            scores = logits / temperature
            if top_k is not None:
                best, _ = torch.topk(scores, min(top_k, scores.size(-1)))
                too_low = scores < best[..., -1, None]
                scores = scores.masked_fill(too_low, -math.inf)
            if top_p is not None:
                rising, indices = torch.sort(scores, descending=False)
                probs = rising.softmax(dim=-1)
                totals = probs.cumsum(dim=-1)
                sorted_remove = totals <= 1 - top_p
                sorted_remove[..., -1:] = False
                remove = sorted_remove.scatter(-1, indices, sorted_remove)
                scores = scores.masked_fill(remove, -math.inf)
            return scores
        """,
    ),
    RightAnswer(
        "filter-by-what-is-kept",
        "filter_logits",
        """
        def filter_logits(logits, temperature=1.0, top_k=None, top_p=None):
            scaled = logits / temperature
            if top_k is not None:
                values, indices = scaled.topk(min(top_k, scaled.shape[-1]))
                scaled = torch.full_like(scaled, -math.inf).scatter(-1, indices, values)
            if top_p is not None:
                probs = scaled.float().softmax(-1)
                sorted_probs, order = probs.sort(descending=True)
                totals = sorted_probs.cumsum(-1)
                before = totals - sorted_probs
                sorted_keep = before < top_p
                keep = torch.zeros_like(sorted_keep).scatter(-1, order, sorted_keep)
                scaled = torch.where(keep, scaled, -math.inf)
            return scaled
        """,
    ),
    RightAnswer(
        "filter-by-thresholds-and-a-shifted-mask",
        "filter_logits",
        """
        def filter_logits(logits, temperature=1.0, top_k=None, top_p=None):
            x = logits / temperature
            if top_k is not None:
                x[x < x.topk(min(top_k, x.shape[-1])).values[..., -1:]] = -torch.inf
            if top_p is not None:
                values, indices = x.sort(descending=True)
                over = (values.float().softmax(-1).cumsum(-1) > top_p).roll(1, -1)
                over[..., 0] = False
                x = torch.where(over.gather(-1, indices.argsort()), -torch.inf, x)
            return x
        """,
    ),
    RightAnswer(
        "filter-by-ascending-totals",
        "filter_logits",
        {CROSSED: "p.flip(-1).cumsum(-1).flip(-1) <= 1 - top_p"},
    ),
    RightAnswer(
        "sampling-by-gumbel-max",
        "sample_token",
        {MULTINOMIAL: "(p.log() - (-torch.rand_like(p).log()).log()).argmax(-1)"},
    ),
    RightAnswer(
        "sampling-by-inverse-cdf",
        "sample_token",
        {MULTINOMIAL: "(p.cumsum(-1)[..., :-1] < torch.rand_like(p[..., :1])).sum(-1)"},
    ),
    RightAnswer(
        "sampling-with-temperature-on-log-probabilities",
        "sample_token",
        {
            "logits.float()": "logits.float().log_softmax(-1)",
            MULTINOMIAL: "torch.distributions.Categorical(p).sample()",
        },
    ),
]

STEPS = {
    "MaskedLanguageModel": {
        "self.embedding(ids)": "the embedded tokens",
        PADDING: "the padding mask",
        ENCODED: "the encoder's output",
        f"self.head({ENCODED})": "the logits",
    },
    "masked_lm_loss": {
        "model(corrupted)": "the logits for the corrupted text",
        LOSS: "the mean loss of the selected tokens",
    },
    "corrupt_spans": {
        "ids.new_tensor(source)": "the source",
        "ids.new_tensor([*target, eos_id])": "the target",
    },
    "filter_logits": {
        "logits / temperature": "the logits after the temperature",
        "p": "the sorted probabilities",
        "p.cumsum(dim=-1)": "the running totals",
        REMOVE: "the filtered logits",
    },
    "sample_token": {FILTERED: "the filtered logits", "p": "the probabilities"},
}

QUIZ_NOTES = {
    1: {
        "a": "It learns to copy from one place to the right. When it writes, that place is empty.",
        "b": "A mask only takes information away. What can each position see without one?",
        "c": "Where is each position's label during training, and where is it when writing?",
    },
    2: {
        "a": "1,200 become MASK and 150 become random. Another 150 stay, and still count.",
        "b": "Does every selected token change?",
        "c": "Does the loss go by what changed, or by what was selected?",
        "d": "MASK is not the only change. And what would the model learn at the other positions?",
    },
    3: {
        "a": "Top-k goes by rank. Does dividing by a positive number change any ranks?",
        "b": "Does a higher temperature give the leading tokens more of the total, or less?",
        "c": "The ranks are unchanged, but flatter probabilities take more tokens to reach p.",
        "d": "The order stays, but one of the two filters also looks at the probabilities' sizes.",
    },
    4: {
        "a": "Being looked at tells a position nothing. What can the first one itself see?",
        "b": "Under a causal mask, it is the only real position that has seen the whole review.",
        "c": "That is so in an encoder. Look again at the middle picture of section 1.",
    },
}
