"""Lesson 4: known wrong answers, unusual right ones, and what to say about each quiz option."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

LAYER = "MaskedMultiHeadAttention"
REAL = "(ids != pad_id)"
TRIANGLE = "torch.ones(length, length, dtype=torch.bool, device=device).tril()"
PADDING = "padding_mask(ids, pad_id)"
CAUSAL = "causal_mask(ids.shape[-1], ids.device)"
SCORES = "attention_scores(q, k)"
LOWEST = "torch.finfo(scores.dtype).min"
FILLED = "scores.masked_fill(~mask, lowest)"
WEIGHTS = f"{FILLED}.softmax(dim=-1) * mask"
ATTEND = "heads, weights = masked_attention(q, k, v, mask)"
JOINED = "merge_heads(heads)"
ADDED = "(scores + (~mask).to(scores.dtype) * lowest)"
BY_RESHAPE = {
    "q = split": "def split_heads(x, n):\n"
    "            return x.reshape(len(x), n, x.shape[1], -1)\n\n        q = split"
}
RESHAPED = (
    "You reshape straight to (batch, heads, length, d_head). A reshape keeps the numbers in order, "
    "so each head gets pieces of a few tokens, not its slice of every token."
)
INVERTED = (
    "You block the keys where the mask is True, and attend to the others. In this course True "
    "means may attend, while `masked_fill` replaces the entries where its condition is True."
)
TOO_LATE = (
    "The blocked keys go into the softmax with their real scores, and are zeroed only afterwards. "
    "By then they have taken their share, so the rows don't sum to 1. If you do fill the scores "
    "first, does the softmax get the filled tensor?"
)
NEAR_ZERO = (
    "Your blocked scores become 0, or very nearly, and 0 is an ordinary score: e⁰ is 1. "
    "Multiplying the scores by the mask does this, and so does a fill of `-1e-9`, which is tiny, "
    "not hugely negative."
)
UNSCALED = "Your weights are too sharp, because the scores reach the softmax without being scaled."
OVER_QUERIES = (
    "Your softmax runs down each column, over the queries. It is each query that should share out "
    "a weight of 1, among its visible keys."
)
EVEN_LEAK = (
    "A query with no visible key spreads its weight evenly over the blocked ones, and should get "
    "zeros. A softmax always sums to 1, so a row of equal fills comes out even."
)
ONES_ADDED = (
    "Your mask is added to the scores as ones and zeros, which blocks nothing: it only raises the "
    "visible keys' scores by 1."
)


def inlined(weights, scores="attention_scores(q, k)", lowest=LOWEST):
    """The layer's attention written out. `weights` is what it does when there is a mask."""
    return {
        ATTEND: f"""scores = {scores}
        lowest = {lowest}
        weights = scores.softmax(-1) if mask is None else {weights}
        heads = weights @ v"""
    }


def folded(spread_mask):
    """The layer's attention with the heads folded into the batch axis."""
    return f"""shape = (*q.shape[:-1], k.shape[-2])
        if mask is not None:
            mask = {spread_mask}.flatten(0, 1)
        heads, weights = masked_attention(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), mask)
        heads, weights = heads.view(q.shape), weights.view(shape)"""


STEPS = {
    "decoder_mask": {
        PADDING: "the padding mask",
        CAUSAL: "the causal mask",
        f"{PADDING} & {CAUSAL}": "the mask that obeys both rules",
    },
    "masked_attention": {
        SCORES: "the scaled scores",
        "weights": "the weights",
        "weights @ v": "the weighted average of the values",
    },
    LAYER: {
        "q": "each head's queries",
        "k": "each head's keys",
        "v": "each head's values",
        "weights": "each head's weights",
        JOINED: "the merged heads",
        f"self.w_o({JOINED})": "the output projection",
    },
}

MISTAKES = [
    Mistake(
        "padding-mask-marks-the-pads",
        "padding_mask",
        {"!=": "=="},
        "Your mask is True at the pads and False at the real tokens. In this course True means "
        "may attend.",
    ),
    Mistake(
        "padding-mask-assumes-id-0",
        "padding_mask",
        {"!= pad_id": "!= 0"},
        "You always treat id 0 as the padding, whatever `pad_id` says.",
    ),
    Mistake(
        "padding-mask-by-greater-than",
        "padding_mask",
        {"!=": ">"},
        "You block every id below `pad_id` too. Only an id that equals it is padding.",
    ),
    Mistake(
        "padding-mask-from-lengths",
        "padding_mask",
        {REAL: f"({REAL}.sum(1, True) > torch.ones_like(ids).cumsum(1) - 1)"},
        "Your mask has as many True entries as the sentence has real tokens, but they always come "
        "first. Pads may stand anywhere, so each token must be judged by its own id.",
    ),
    Symptom("padding-mask-along-rows", "padding_mask", {"None, :]": ":, None]"}, "are its keys"),
    Symptom("padding-mask-of-floats", "padding_mask", {REAL: f"{REAL}.float()"}, "torch.bool"),
    Mistake(
        "causal-excludes-self",
        "causal_mask",
        {"tril()": "tril(-1)"},
        "You block the diagonal too, so no token can see itself and the first sees nothing. A "
        "position predicts the next token, so its own is no secret.",
    ),
    Mistake(
        "causal-peeks-one",
        "causal_mask",
        {"tril()": "tril(1)"},
        "You allow one diagonal too many. Each query can see the next token, which is the very "
        "one that it has to predict.",
    ),
    Mistake(
        "causal-transposed",
        "causal_mask",
        {"tril()": "triu()"},
        "You keep the upper triangle, so each query sees itself and the future, and none of the "
        "past. Rows are queries, and columns are keys.",
    ),
    Mistake(
        "causal-marks-the-future",
        "causal_mask",
        {"tril()": "triu(1)"},
        "Your mask is True exactly where a query must not look. That is the convention of "
        "`nn.MultiheadAttention`; in this course True means may attend.",
    ),
    Symptom("causal-ignores-device", "causal_mask", {", device=device": ""}, "on the CPU"),
    Mistake(
        "decoder-mask-without-the-triangle",
        "decoder_mask",
        {f" & {CAUSAL}": ".expand(-1, -1, ids.shape[-1], -1)"},
        "You hide the padding but not the future: every query can see the tokens after it.",
    ),
    Mistake(
        "masks-combined-with-or",
        "decoder_mask",
        {" & ": " | "},
        "A key is visible in your mask if either rule allows it, so every real token in the future "
        "can be seen. Both rules must allow it. (On booleans, `+` also means or.)",
    ),
    Mistake(
        "decoder-ignores-target-pad",
        "decoder_mask",
        {f"{PADDING} & {CAUSAL}": f"{CAUSAL}.expand(len(ids), 1, -1, -1)"},
        "You hide the future but not the padding. A real token would notice as soon as a pad "
        "stood to its left.",
    ),
    Mistake(
        "pad-mask-on-queries",
        "decoder_mask",
        {PADDING: f"{PADDING}.mT"},
        "You blank the pads' rows instead of their columns. That stops a pad from looking, but "
        "the tokens after it can still look at the pad.",
    ),
    Mistake(
        "decoder-blocks-pad-queries-too",
        "decoder_mask",
        {PADDING: f"{PADDING} & {PADDING}.mT"},
        "You blank the pads' rows as well as their columns. Padding is hidden as a key only: a "
        "pad still sees the real tokens before it.",
    ),
    Mistake(
        "decoder-triangle-before-the-rows",
        "decoder_mask",
        {f" & {CAUSAL}": ".tril().expand(-1, -1, ids.shape[-1], -1)"},
        "Every query sees key 0 at most. Do you cut the triangle from the padding mask while that "
        "has a single row?",
    ),
    Mistake(
        "decoder-assumes-id-0",
        "decoder_mask",
        {PADDING: "padding_mask(ids, 0)"},
        "You always treat id 0 as the padding, whatever `pad_id` says.",
    ),
    Mistake(
        "decoder-padding-inverted",
        "decoder_mask",
        {PADDING: f"~{PADDING}"},
        "Your mask lets a query see the pads, and hides the real tokens. In this course True means "
        "may attend.",
    ),
    Mistake(
        "decoder-mask-inverted",
        "decoder_mask",
        {f"{PADDING} & {CAUSAL}": f"~({PADDING} & {CAUSAL})"},
        "Your mask is True exactly where a query must not look. That is the convention of "
        "`nn.MultiheadAttention`; in this course True means may attend.",
    ),
    Symptom(
        "mask-min-plus-min",
        "decoder_mask",
        {
            f"return {PADDING} & {CAUSAL}": "lowest = torch.finfo(torch.float32).min\n"
            f"    return ~{PADDING} * lowest + ~{CAUSAL} * lowest"
        },
        "torch.bool",
    ),
    Symptom("decoder-triangle-on-the-cpu", "decoder_mask", {", ids.device": ""}, "fail on a GPU"),
    Mistake(
        "mask-fill-discarded",
        "masked_attention",
        {f"weights = {WEIGHTS}": f"{FILLED}\n        weights = scores.softmax(dim=-1)"},
        "The mask has no effect on your weights. If you call `masked_fill`, remember that it "
        "returns a new tensor and leaves the old one as it was.",
    ),
    Mistake(
        "mask-fill-near-zero",
        "masked_attention",
        {LOWEST: "-1e-9", " * mask": ""},
        NEAR_ZERO,
    ),
    Symptom("mask-fill-fp16-overflow", "masked_attention", {LOWEST: "-1e9"}, "ends at 65504"),
    Symptom("mask-fill-positive-inf", "masked_attention", {LOWEST: "math.inf"}, "sign of your"),
    Symptom("mask-fill-not-low-enough", "masked_attention", {LOWEST: "-1e4"}, "A fixed fill"),
    Mistake(
        "mask-polarity",
        "masked_attention",
        {WEIGHTS: "scores.masked_fill(mask, lowest).softmax(dim=-1)"},
        INVERTED,
    ),
    Mistake(
        "mask-after-softmax",
        "masked_attention",
        {FILLED: "scores"},
        TOO_LATE,
    ),
    Symptom(
        "mask-after-softmax-renormalised",
        "masked_attention",
        {WEIGHTS: "F.normalize(scores.softmax(dim=-1) * mask, p=1, dim=-1)"},
        "before any maximum",
    ),
    Symptom(
        "mask-zero-times-inf",
        "masked_attention",
        {FILLED: "(scores + ~mask * -math.inf)"},
        "0 × ∞",
    ),
    Symptom("empty-row-nan", "masked_attention", {LOWEST: "-math.inf"}, "gets NaN weights"),
    Mistake(
        "empty-row-uniform-leak",
        "masked_attention",
        {" * mask": ""},
        EVEN_LEAK,
    ),
    Symptom(
        "empty-row-nan-gradient",
        "masked_attention",
        {WEIGHTS: "(scores + mask.to(scores.dtype).log()).softmax(dim=-1).nan_to_num()"},
        "holds NaN",
    ),
    Symptom("mask-none-not-handled", "masked_attention", {"mask is None": "False"}, "is None"),
    Mistake(
        "masked-attention-unscaled",
        "masked_attention",
        {SCORES: "q @ k.mT"},
        UNSCALED,
    ),
    Mistake(
        "masked-attention-divides-by-d_k",
        "masked_attention",
        {SCORES: "q @ k.mT / q.shape[-1]"},
        "Your weights are too flat: the dot products end up divided by d_k, not by its root. If "
        "you use `attention_scores`, it has already scaled them.",
    ),
    Mistake(
        "masked-softmax-over-queries",
        "masked_attention",
        {"scores.softmax(dim=-1)": "scores.softmax(-2)", "softmax(dim=-1) *": "softmax(-2) *"},
        OVER_QUERIES,
    ),
    Mistake(
        "masked-weights-times-keys",
        "masked_attention",
        {"weights @ v": "weights @ k"},
        "Your weights are right, but you average the keys with them, not the values.",
    ),
    Mistake(
        "mask-added-as-ones",
        "masked_attention",
        {WEIGHTS: "(scores + mask).softmax(dim=-1)"},
        ONES_ADDED,
    ),
    Mistake(
        "masked-attention-scaled-by-keys",
        "masked_attention",
        {SCORES: "q @ k.mT / k.shape[-2] ** 0.5"},
        "You scale by the root of the number of keys. d_k is the number of features in each.",
    ),
    Mistake(
        "masked-attention-scaled-by-values",
        "masked_attention",
        {SCORES: "q @ k.mT / v.shape[-1] ** 0.5"},
        "You scale by the width of the values. The size of a score comes from the width of the "
        "vectors that are multiplied to make it.",
    ),
    Mistake(
        "masked-softmax-axis-1",
        "masked_attention",
        {"scores.softmax(dim=-1)": "scores.softmax(1)", "softmax(dim=-1) *": "softmax(1) *"},
        "Your softmax runs along axis 1. That is the keys' axis only when there is no batch axis.",
    ),
    Symptom(
        "empty-row-cleared-too-late",
        "masked_attention",
        {" * mask": "", "v, weights": "v, weights if mask is None else weights * mask"},
        "meet the values",
    ),
    Symptom(
        "mask-by-adding-the-lowest-number",
        "masked_attention",
        {FILLED: ADDED},
        "Does your fill replace the score",
    ),
    Symptom(
        "masked-weights-detached",
        "masked_attention",
        {"v, weights": "v, weights.detach()"},
        "carry no gradient",
    ),
    Mistake(
        "layer-drops-the-mask",
        LAYER,
        {"v, mask)": "v)"},
        "Your layer takes a mask, but it has no effect on the weights. Does it reach the attention "
        "inside?",
    ),
    Mistake(
        "mask-tiled-over-heads",
        LAYER,
        {ATTEND: folded("mask.expand(shape).transpose(0, 1)")},
        "Heads get the masks of other sentences. Do you fold the batch and the heads into one "
        "axis? Then the mask's copies must come in the same order as the scores. Broadcasting "
        "needs no copies at all.",
    ),
    Symptom(
        "layer-takes-three-axes-for-a-batch",
        LAYER,
        {
            ATTEND: "if mask is not None and mask.ndim == 3:\n"
            f"            mask = mask.unsqueeze(1)\n        {ATTEND}"
        },
        "first of three axes",
    ),
    Mistake(
        "empty-row-zeroed-after-w_o",
        LAYER,
        {f"self.w_o({JOINED})": f"self.w_o({JOINED}) * weights.any(-1).any(1)[..., None]"},
        "You zero the final output of a query with no visible key. It is the heads that are zero, "
        "before `w_o`, so that layer's bias should remain.",
    ),
    Mistake(
        "masked-layer-scaled-by-d_model",
        LAYER,
        {"masked_attention(q,": "masked_attention(q / self.n_heads**0.5,"},
        "Your scores are divided by √d_model. Each head's dot products run over d_head features "
        "only, so your weights are too flat.",
    ),
    Mistake(
        "masked-layer-splits-by-reshape",
        LAYER,
        BY_RESHAPE,
        RESHAPED,
    ),
    Mistake(
        "masked-layer-merges-by-reshape",
        LAYER,
        {JOINED: "heads.reshape(query.shape)"},
        "Your weights are right, but you flatten the heads while their axis is still in front of "
        "the tokens', so different tokens get mixed.",
    ),
    Mistake(
        "masked-layer-skips-w_o",
        LAYER,
        {f"self.w_o({JOINED})": JOINED},
        "You return the joined heads as they are: `w_o` is never applied.",
    ),
    Symptom(
        "masked-layer-values-through-w_k",
        LAYER,
        {"self.w_v(value)": "self.w_k(value)"},
        "`w_v` has no effect",
    ),
    Mistake(
        "masked-layer-swaps-key-and-value",
        LAYER,
        {"self.w_k(key)": "self.w_k(value)", "self.w_v(value)": "self.w_v(key)"},
        "`key` and `value` have changed places: you score the queries against `value`, and "
        "average `key`.",
    ),
    Mistake(
        "masked-layer-sums-the-heads",
        LAYER,
        {JOINED: "heads.sum(1).repeat(1, 1, self.n_heads)"},
        "Your weights are right, but you add the heads' outputs together. They should be joined "
        "side by side, each in its own channels.",
    ),
    Symptom(
        "masked-layer-keys-take-query-length",
        LAYER,
        {"self.w_k(key)": "self.w_k(key).view(query.shape)"},
        "in place of the other",
    ),
    Mistake(
        "masked-layer-splits-and-merges-by-reshape",
        LAYER,
        BY_RESHAPE | {JOINED: "heads.reshape(query.shape)"},
        RESHAPED,
    ),
    Mistake("masked-layer-unscaled", LAYER, inlined(WEIGHTS, scores="q @ k.mT"), UNSCALED),
    Mistake(
        "masked-layer-scaled-twice",
        LAYER,
        {"masked_attention(q,": "masked_attention(q / q.shape[-1] ** 0.5,"},
        "Your weights are too flat: the dot products end up divided by d_head, not by its root. If "
        "you call `masked_attention`, it scales them already.",
    ),
    Mistake(
        "masked-layer-softmax-over-queries",
        LAYER,
        {
            ATTEND: """turned = None if mask is None else torch.atleast_2d(mask).mT
        weights = masked_attention(k, q, q, turned)[1].mT
        heads = weights @ v"""
        },
        OVER_QUERIES,
    ),
    Mistake(
        "masked-layer-weights-averaged",
        LAYER,
        {")), weights": ")), weights.mean(1)"},
        "You return the average of the heads' weights, as torch does by default. This exercise "
        "asks for every head's own, with an axis for the heads.",
    ),
    Mistake(
        "masked-layer-inverts-the-mask",
        LAYER,
        {"v, mask)": "v, None if mask is None else ~mask)"},
        "You block the keys where the mask is True, and attend to the others. In this course True "
        "means may attend, and `masked_attention` takes the mask as it is.",
    ),
    Mistake(
        "masked-layer-fills-where-true",
        LAYER,
        inlined("scores.masked_fill(mask, lowest).softmax(-1)"),
        INVERTED,
    ),
    Mistake(
        "masked-layer-adds-the-mask", LAYER, inlined("(scores + mask).softmax(-1)"), ONES_ADDED
    ),
    Mistake("masked-layer-masks-too-late", LAYER, inlined("scores.softmax(-1) * mask"), TOO_LATE),
    Mistake(
        "masked-layer-fills-with-zero", LAYER, inlined("(scores * mask).softmax(-1)"), NEAR_ZERO
    ),
    Mistake("masked-layer-empty-row-leak", LAYER, inlined(f"{FILLED}.softmax(-1)"), EVEN_LEAK),
    Mistake(
        "masked-layer-first-heads-mask",
        LAYER,
        {
            ATTEND: f"""if mask is not None:
            mask = mask.expand(*q.shape[:-1], k.shape[-2])[:, :1]
        {ATTEND}"""
        },
        "Every head gets the mask of head 0. Each head may have a mask of its own.",
    ),
    Symptom(
        "masked-layer-weights-left-folded",
        LAYER,
        {")), weights": ")), weights.flatten(0, 1)"},
        "heads × batch",
    ),
    Symptom(
        "masked-layer-float-mask",
        LAYER,
        {"v, mask)": "v, None if mask is None else mask.float())"},
        "need boolean tensors",
    ),
    Symptom(
        "masked-layer-empty-row-nan",
        LAYER,
        inlined(WEIGHTS, lowest="-math.inf"),
        "gets NaN weights",
    ),
    Symptom(
        "masked-layer-nan-gradient",
        LAYER,
        inlined("(scores + mask.to(q.dtype).log()).softmax(-1).nan_to_num()"),
        "holds NaN",
    ),
    Symptom(
        "masked-layer-fill-not-low-enough",
        LAYER,
        inlined(WEIGHTS, lowest="-1e4"),
        "lower than every real one",
    ),
    Symptom(
        "masked-layer-subtracts-a-fixed-amount",
        LAYER,
        inlined(f"{ADDED}.softmax(-1) * mask", lowest="-1e4"),
        "Is a blocked score replaced",
    ),
    Symptom(
        "masked-layer-adds-the-lowest-number",
        LAYER,
        inlined(f"{ADDED}.softmax(-1) * mask"),
        "Does your fill replace the score",
    ),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "padding-by-einops",
        "padding_mask",
        {f"{REAL}[:, None, None, :]": 'rearrange(~ids.eq(pad_id), "b k -> b 1 1 k")'},
    ),
    RightAnswer(
        "causal-by-negated-triu",
        "causal_mask",
        {TRIANGLE: "~torch.ones(length, length).triu(1).bool().to(device)"},
    ),
    RightAnswer(
        "causal-by-comparing-positions",
        "causal_mask",
        """
        def causal_mask(length, device=None):
            positions = torch.arange(length, device=device)
            return positions[:, None] >= positions
        """,
    ),
    RightAnswer(
        "causal-row-by-row",
        "causal_mask",
        """
        def causal_mask(length, device=None):
            mask = torch.zeros(length, length, dtype=torch.bool, device=device)
            for query in range(length):
                mask[query, : query + 1] = True
            return mask
        """,
    ),
    RightAnswer(
        "causal-by-slicing-a-table",
        "causal_mask",
        """
        TABLE = torch.ones(512, 512).tril().bool()

        def causal_mask(length, device=None):
            table = TABLE if length <= len(TABLE) else torch.ones(length, length).tril().bool()
            return table[:length, :length].to(device)
        """,
    ),
    RightAnswer(
        "decoder-by-cutting-the-padding-mask",
        "decoder_mask",
        {f" & {CAUSAL}": ".expand(-1, -1, ids.shape[-1], -1).tril()"},
    ),
    RightAnswer(
        "decoder-from-what-is-blocked",
        "decoder_mask",
        """
        def decoder_mask(ids, pad_id):
            length = ids.size(1)
            pads = (ids == pad_id).unsqueeze(1).unsqueeze(2)
            future = torch.ones(length, length, device=ids.device).triu(1).bool()
            blocked = pads | future
            return ~blocked
        """,
    ),
    RightAnswer(
        "decoder-in-small-steps",
        "decoder_mask",
        """
        def decoder_mask(ids, pad_id):
            batch, length = ids.shape
            real = (ids != pad_id).view(batch, 1, 1, length).expand(batch, 1, length, length)
            triangle = torch.tril(torch.ones(length, length, device=ids.device)).bool()
            return torch.logical_and(real, triangle.expand(batch, 1, length, length))
        """,
    ),
    RightAnswer(
        "mask-by-minus-infinity-then-nan-to-num",
        "masked_attention",
        {LOWEST: "-math.inf", " * mask": ".nan_to_num()"},
    ),
    RightAnswer(
        "mask-by-where",
        "masked_attention",
        {WEIGHTS: "torch.where(mask, torch.where(mask, scores, -math.inf).softmax(-1), 0.0)"},
    ),
    RightAnswer(
        "mask-by-adding-and-clamping", "masked_attention", {FILLED: f"{ADDED}.clamp(min=lowest)"}
    ),
    RightAnswer(
        "mask-in-small-steps",
        "masked_attention",
        """
        def masked_attention(q, k, v, mask=None):
            dots = torch.matmul(q, k.transpose(-2, -1))
            scores = dots / math.sqrt(q.size(-1))
            if mask is not None:
                blocked = mask == 0
                scores = scores.masked_fill(blocked, float("-inf"))
            weights = F.softmax(scores, dim=-1)
            if mask is not None:
                empty = blocked.all(dim=-1, keepdim=True)
                weights = weights.masked_fill(empty, 0.0)
            return torch.matmul(weights, v), weights
        """,
    ),
    RightAnswer(
        "mask-with-scaled-queries", "masked_attention", {SCORES: "(q * q.shape[-1] ** -0.5) @ k.mT"}
    ),
    RightAnswer(
        "mask-by-opening-empty-rows",
        "masked_attention",
        """
        def masked_attention(q, k, v, mask=None):
            scores = einsum(q.float(), k.float(), "... i d, ... j d -> ... i j") / k.size(-1) ** 0.5
            if mask is None:
                mask = torch.ones_like(scores, dtype=torch.bool)
            alive = mask.any(-1, keepdim=True)
            weights = F.softmax(scores + torch.where(mask | ~alive, 0.0, -math.inf), -1) * alive
            return (weights @ v.float()).to(v.dtype), weights.to(v.dtype)
        """,
    ),
    RightAnswer(
        "mask-inside-a-softmax-of-ones-own",
        "masked_attention",
        {
            f"weights = {WEIGHTS}": f"""filled = {FILLED}
        exp = (filled - filled.amax(-1, keepdim=True).detach()).exp() * mask
        total = exp.sum(-1, keepdim=True)
        weights = exp / total.masked_fill(total == 0, 1)"""
        },
    ),
    RightAnswer(
        "masked-heads-folded-into-the-batch", LAYER, {ATTEND: folded("mask.expand(shape)")}
    ),
    RightAnswer(
        "masked-heads-one-by-one",
        LAYER,
        {
            ATTEND: """if mask is not None:
            mask = mask.expand(*q.shape[:-1], k.shape[-2])
        each = [
            masked_attention(q[:, h], k[:, h], v[:, h], None if mask is None else mask[:, h])
            for h in range(self.n_heads)
        ]
        heads, weights = (torch.stack(results, dim=1) for results in zip(*each))"""
        },
    ),
    RightAnswer(
        "masked-heads-with-a-finite-fill",
        LAYER,
        inlined(WEIGHTS, scores="(q * q.shape[-1] ** -0.5) @ k.mT"),
    ),
    RightAnswer(
        "masked-heads-in-small-steps",
        LAYER,
        """
        class MaskedMultiHeadAttention(nn.Module):
            def __init__(self, d_model, n_heads):
                super().__init__()
                self.n_heads, self.d_head = n_heads, d_model // n_heads
                self.w_q, self.w_k, self.w_v, self.w_o = (
                    nn.Linear(d_model, d_model) for _ in range(4)
                )

            def split(self, x):
                cut = x.view(len(x), -1, self.n_heads, self.d_head)
                return cut.transpose(1, 2)

            def forward(self, query, key, value, mask=None):
                q = self.split(self.w_q(query))
                k = self.split(self.w_k(key))
                v = self.split(self.w_v(value))
                dots = q @ k.transpose(-2, -1)
                scores = dots / math.sqrt(self.d_head)
                if mask is not None:
                    scores = scores.masked_fill(mask == 0, float("-inf"))
                weights = F.softmax(scores, dim=-1)
                if mask is not None:
                    weights = weights.masked_fill(~mask, 0.0)
                heads = weights @ v
                by_token = heads.transpose(1, 2).contiguous()
                return self.w_o(by_token.view(query.shape)), weights
        """,
    ),
]

QUIZ_NOTES = {
    1: {
        "a": "That is what a working mask would give. Has this code changed any score?",
        "b": "Nothing here touches the weights after the softmax, and a softmax sums to 1.",
        "c": "The three scores are still equal, so the blocked key gets a full share.",
        "d": "The scores are zero, but the weights come from their exponentials.",
    },
    2: {
        "a": "Which side of a token does the causal mask already hide?",
        "b": "The causal mask hides some pads by accident. Which ones?",
        "c": "Section 1 tried a zero vector. It still took a share of the weight.",
        "d": "Pads on the left are in its past, which the causal mask leaves open.",
    },
    3: {
        "a": "Line the two shapes up from the right. Which axes of the scores does the mask meet?",
        "b": "Shapes line up from the right, so the mask is read as (queries, keys).",
        "c": "Broadcasting doesn't know what an axis means. From which end does it line shapes up?",
        "d": "Missing axes are added in front, with size 1. The causal mask relies on that.",
    },
    4: {
        "a": "That is what it should be. But can the weights of a softmax all be 0?",
        "b": "All the filled scores are equal, so the weights are even, and the blocked keys leak.",
        "c": "That happens with −∞. What is a finite score once the row's maximum is subtracted?",
        "d": "The real scores have been replaced, so the softmax never sees them.",
    },
}
