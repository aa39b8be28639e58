"""Lesson 15: known wrong answers, unusual right ones, and what to say about each quiz option."""

from itertools import combinations

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

ATTENTION, BLOCK = "WhiteboardAttention", "WhiteboardBlock"
CACHE, COUNT = "attend_with_cache", "llama_parameters"

SPLIT = 'rearrange(w(x), "b n (h d) -> b h n d", h=self.n_heads)'
MERGE = 'rearrange(weights @ v, "b h n d -> b n (h d)")'
RESHAPE_IN = "w(x).reshape(len(x), self.n_heads, x.shape[1], -1)"
RESHAPE_OUT = "(weights @ v).reshape(x.shape)"
WEIGHTS = "scores.masked_fill(~visible, lowest).softmax(dim=-1) * visible"
LOWEST = "torch.finfo(scores.dtype).min"
ATTEND = "self.attention(self.attention_norm(x), real)"
NETWORK = "self.down(F.gelu(self.up(self.feed_norm(h))))"
FIRST_SUM = f"x + self.dropout({ATTEND})"
SECOND_SUM = f"h + self.dropout({NETWORK})"
MASK = "attn_mask=visible"
FUSED = f"F.scaled_dot_product_attention(q, k, v, {MASK})"
QUERY_ROPE = "rope(q, query_positions, base)"
GROUP_KEYS = "base).repeat_interleave(group, dim=1)"
GROUP_VALUES = "v.repeat_interleave(group, dim=1)"
TILED_KEYS = {GROUP_KEYS: "base).repeat(1, group, 1, 1)"}
TILED_VALUES = {GROUP_VALUES: "v.repeat(1, group, 1, 1)"}
SCALED = "q @ k.mT / math.sqrt(q.shape[-1])"
INVERTED = (
    "Your mask is inverted: it hides the keys that a query may see, and leaves the later ones. "
    "`masked_fill` fills where it is given True."
)

STEPS = {
    ATTENTION: {
        SPLIT: "the projections, split into heads",
        SCALED: "the scaled scores",
        WEIGHTS: "the attention weights",
        "weights @ v": "what the heads have fetched",
        MERGE: "the merged heads",
    },
    BLOCK: {
        "self.attention_norm(x)": "the normalised input",
        ATTEND: "the attention's output",
        FIRST_SUM: "the sum after the first sublayer",
        "self.feed_norm(h)": "the second sublayer's normalised input",
        "F.gelu(self.up(self.feed_norm(h)))": "the hidden units after their activation",
        NETWORK: "the feed-forward network's output",
    },
    CACHE: {
        QUERY_ROPE: "the rotated queries",
        "rope(k, key_positions, base)": "the rotated keys",
        GROUP_VALUES: "the values for each query head",
        "visible": "the mask of the visible keys",
    },
    COUNT: {
        "projections": "the parameters of a block's four projections",
        "swiglu": "the parameters of a block's feed-forward network",
        "block": "the parameters of one block",
        "embedding_and_head": "the parameters of the embedding and the head",
    },
}

# The draft's three faults: how to put each into the reference, and what the code then does.
PLANTED = {
    "mask": (
        {MASK: "is_causal=True"},
        "Your mask lines the first query up with the first key, as the draft's does, so new "
        "tokens see only the oldest keys. The right-hand panel of `examine` shows it. Which "
        "should they see?",
    ),
    "positions": (
        {QUERY_ROPE: "rope(q, key_positions[: q.shape[2]], base)"},
        "Your queries are rotated as if they began the sequence, at position 0, however many "
        "tokens came before them.",
    ),
    "groups": (
        TILED_KEYS | TILED_VALUES,
        "Your query heads take the KV heads in turn (0, 1, 0, 1), where neighbours should share "
        "one (0, 0, 1, 1).",
    ),
}


def partly_repaired(left: tuple[str, ...]) -> Mistake:
    change = {old: new for fault in left for old, new in PLANTED[fault][0].items()}
    diagnosis = PLANTED[left[0]][1]  # the first test to fail shows only this one
    return Mistake(f"draft-still-wrong-in-{'-and-'.join(left)}", CACHE, change, diagnosis)


MISTAKES = [
    Mistake(
        "whiteboard-unscaled",
        ATTENTION,
        {" / math.sqrt(q.shape[-1])": ""},
        "Your scores reach the softmax as plain dot products, so the weights are too sharp. "
        "Lesson 1 shows how their size grows with the width.",
    ),
    Mistake(
        "whiteboard-scaled-by-d-model",
        ATTENTION,
        {"q.shape[-1]": "x.shape[-1]"},
        "You scale by the root of d_model. A dot product runs over one head's channels only.",
    ),
    Mistake(
        "whiteboard-scaled-without-root",
        ATTENTION,
        {"math.sqrt(q.shape[-1])": "q.shape[-1]"},
        "Your dot products end up divided by a head's width. That is their variance, not their "
        "typical size. Is the root missing, or are they scaled twice?",
    ),
    Mistake(
        "whiteboard-scale-multiplied",
        ATTENTION,
        {"/ math": "* math"},
        "You multiply by the root of a head's width, so the scores grow with it even faster than "
        "with no scale.",
    ),
    Mistake(
        "whiteboard-scaled-by-length",
        ATTENTION,
        {"q.shape[-1]": "q.shape[-2]"},
        "You scale by the root of the number of tokens. The size of a dot product comes from the "
        "number of channels in a head.",
    ),
    Mistake(
        "whiteboard-scale-rounded-down",
        ATTENTION,
        {"math.sqrt(q.shape[-1])": "int(math.sqrt(q.shape[-1]))"},
        "Your divisor is the root of a head's width, rounded down to a whole number. It need not "
        "be one.",
    ),
    Mistake(
        "whiteboard-roles-swapped",
        ATTENTION,
        {"q @ k.mT": "k @ q.mT"},
        "Your scores are transposed: `w_k` makes the rows and `w_q` the columns. A row should "
        "belong to the token that asks.",
    ),
    Mistake(
        "whiteboard-softmax-over-queries",
        ATTENTION,
        {"dim=-1": "dim=-2"},
        "Your weights sum to 1 over the queries. Each query should share out 1 among its keys.",
    ),
    Mistake(
        "whiteboard-softmax-over-heads",
        ATTENTION,
        {"dim=-1": "dim=1"},
        "Your softmax runs over the heads. Each query should share out 1 among its keys.",
    ),
    Mistake(
        "whiteboard-split-by-reshape",
        ATTENTION,
        {SPLIT: RESHAPE_IN},
        "You reshape straight to (batch, heads, length, d_head). That keeps the numbers in order, "
        "so a head gets pieces of a few tokens, not its own channels of every token.",
    ),
    Mistake(
        "whiteboard-merge-by-reshape",
        ATTENTION,
        {MERGE: RESHAPE_OUT},
        "You flatten the heads while their axis is still in front of the tokens', so each output "
        "row is made of pieces of several tokens.",
    ),
    Mistake(
        "whiteboard-both-by-reshape",
        ATTENTION,
        {SPLIT: RESHAPE_IN, MERGE: RESHAPE_OUT},
        "You split and merge the heads by reshaping alone. A reshape moves no axis, so the rows "
        "that attend to each other are not tokens.",
    ),
    Mistake(
        "whiteboard-heads-interleaved",
        ATTENTION,
        {"b n (h d) ->": "b n (d h) ->", "-> b n (h d)": "-> b n (d h)"},
        "You deal the channels out to the heads in turn. Each head should own a contiguous slice.",
    ),
    Mistake(
        "whiteboard-no-output-projection",
        ATTENTION,
        {f"self.w_o({MERGE})": MERGE},
        "You return the merged heads as they are. `w_o` is never applied.",
    ),
    Mistake(
        "whiteboard-mask-after-softmax",
        ATTENTION,
        {WEIGHTS: "scores.softmax(dim=-1) * visible"},
        "Hidden keys are still in the softmax's total, and get their zeros only afterwards. So "
        "they leak, and the weights that are left sum to less than 1.",
    ),
    Mistake(
        "whiteboard-mask-fills-zero",
        ATTENTION,
        {WEIGHTS: "(scores * visible).softmax(dim=-1)"},
        "Hidden keys get a score of 0. That is an ordinary score, so they still get weight.",
    ),
    Mistake(
        "whiteboard-mask-added-as-numbers",
        ATTENTION,
        {WEIGHTS: "(scores + visible).softmax(dim=-1)"},
        "Visible scores are only raised by 1 against the hidden ones, which hides nothing. Is a "
        "mask of ones and zeros added to the scores?",
    ),
    Mistake(
        "whiteboard-mask-inverted",
        ATTENTION,
        {WEIGHTS: "scores.masked_fill(visible, lowest).softmax(dim=-1)"},
        INVERTED,
    ),
    Mistake(
        "whiteboard-triangle-inverted",
        ATTENTION,
        {"visible.tril()": "~visible.tril()"},
        INVERTED,
    ),
    Mistake(
        "whiteboard-hidden-from-itself",
        ATTENTION,
        {".tril()": ".tril(-1)"},
        "A token sees the ones before it, but not itself. The diagonal should be visible.",
    ),
    Mistake(
        "whiteboard-sees-only-the-future",
        ATTENTION,
        {".tril()": ".triu()"},
        "Your triangle is the wrong way up: a token sees itself and the tokens after it.",
    ),
    Mistake(
        "whiteboard-peeks-one-ahead",
        ATTENTION,
        {".tril()": ".tril(1)"},
        "Each token also sees the next one, which is the very token that it would have to predict.",
    ),
    Symptom("whiteboard-always-causal", ATTENTION, {"if self.causal": "if True"}, "`causal=False`"),
    Mistake(
        "whiteboard-padding-unused-on-keys",
        ATTENTION,
        {"real[:, None, None, :]": "real[:, None, :, None]"},
        "Real tokens still attend to the padding. Does `real` have no effect, or is it laid along "
        "the queries' axis, where it hides no key?",
    ),
    Mistake(
        "whiteboard-padding-inverted",
        ATTENTION,
        {"& real[": "& ~real["},
        "You hide the real tokens and attend to the padding. In `real`, True marks a key to keep.",
    ),
    Mistake(
        "whiteboard-padding-unused-when-causal",
        ATTENTION,
        {"if real is": "elif real is"},
        "In causal attention, real tokens still attend to the padding. Does one mask take the "
        "other's place? A key is visible only if both allow it.",
    ),
    Mistake(
        "whiteboard-empty-row-averages",
        ATTENTION,
        {" * visible": ""},
        "A token that can see nothing gets the mean of all the values, hidden ones included. When "
        "every score has the same fill, the softmax still shares out a weight of 1.",
    ),
    Symptom(
        "whiteboard-empty-row-nan",
        ATTENTION,
        {LOWEST: "-math.inf", " * visible": ""},
        "no visible key",
    ),
    Symptom("whiteboard-fill-too-large", ATTENTION, {LOWEST: "-1e9"}, "float16"),
    Symptom("whiteboard-fill-too-small", ATTENTION, {LOWEST: "-1e4"}, "below the number"),
    Symptom(
        "whiteboard-padding-only-lowered",
        ATTENTION,
        {
            "visible = visible & real": "scores = scores - 1e4 * (~real[:, None, None]).to(x)\n"
            "            seen = visible & real",
            "* visible": "* (visible if real is None else seen.any(-1, keepdim=True))",
            LOWEST: "-math.inf",
        },
        "only lowered",
    ),
    Symptom(
        "whiteboard-added-fill-is-infinite-in-half",
        ATTENTION,
        {"scores.masked_fill(~visible, lowest)": "(scores + (-1e9 * ~visible).to(x.dtype))"},
        "rounds to infinity",
    ),
    Symptom(
        "whiteboard-mask-of-a-fixed-length",
        ATTENTION,
        {
            "super().__init__()": "super().__init__()\n"
            '        self.register_buffer("past", torch.ones(2048, 2048, dtype=torch.bool).tril())',
            "visible.tril()": "self.past[: x.shape[1], : x.shape[1]]",
        },
        "fixed length",
    ),
    Symptom("whiteboard-mask-on-the-cpu", ATTENTION, {", device=x.device": ""}, "on a GPU"),
    Symptom(
        "whiteboard-borrows-lesson-4",
        ATTENTION,
        {WEIGHTS: "masked_attention(q, k, v, visible)[1]"},
        "off limits",
    ),
    Mistake(
        "whiteboard-block-post-ln",
        BLOCK,
        {
            FIRST_SUM: "self.attention_norm(x + self.dropout(self.attention(x, real)))",
            SECOND_SUM: "self.feed_norm(h + self.dropout(self.down(F.gelu(self.up(h)))))",
        },
        "This is Post-LN: each sum goes through a norm. In Pre-LN only a sublayer's input does.",
    ),
    Mistake(
        "whiteboard-block-skips-from-normed",
        BLOCK,
        {"h = x +": "h = self.attention_norm(x) +", "return h +": "return self.feed_norm(h) +"},
        "Each skip connection carries the normalised tensor. Does a norm's result overwrite its "
        "input? The skip should carry what came before the norm.",
    ),
    Mistake(
        "whiteboard-block-first-skip-from-normed",
        BLOCK,
        {"h = x +": "h = self.attention_norm(x) +"},
        "The first skip connection carries the normalised tensor. Does the norm's result "
        "overwrite its input? The skip should carry what came before the norm.",
    ),
    Mistake(
        "whiteboard-block-second-skip-from-normed",
        BLOCK,
        {"return h +": "return self.feed_norm(h) +"},
        "The second skip connection carries the normalised tensor. Does the norm's result "
        "overwrite its input? The skip should carry what came before the norm.",
    ),
    Mistake(
        "whiteboard-block-no-activation",
        BLOCK,
        {"F.gelu": ""},
        "Nothing stands between `up` and `down`, so together they are one linear layer.",
    ),
    Mistake(
        "whiteboard-block-second-skip-from-input",
        BLOCK,
        {"return h +": "return x +"},
        "Your second skip connection starts from the block's input, so the attention's result "
        "reaches the output only through the feed-forward network.",
    ),
    Mistake(
        "whiteboard-block-in-parallel",
        BLOCK,
        {"self.feed_norm(h)": "self.feed_norm(x)"},
        "Your feed-forward network reads the block's input, so it never sees what attention has "
        "fetched.",
    ),
    Mistake(
        "whiteboard-block-loses-attention",
        BLOCK,
        {"return h +": "return x +", "self.feed_norm(h)": "self.feed_norm(x)"},
        "The attention's result never reaches the output. The feed-forward network and its skip "
        "connection both start from the block's input.",
    ),
    Mistake(
        "whiteboard-block-one-norm-twice",
        BLOCK,
        {"self.feed_norm(h)": "self.attention_norm(h)"},
        "Both sublayers read through `attention_norm`, and `feed_norm` is never used.",
    ),
    Mistake(
        "whiteboard-block-relu",
        BLOCK,
        {"F.gelu": "F.relu"},
        "Your activation is ReLU, as in the paper. This block's contract asks for GELU.",
    ),
    Mistake(
        "whiteboard-block-ignores-real",
        BLOCK,
        {"(x), real)": "(x))"},
        "Your result is what the block gives without `real`, so real tokens attend to the "
        "padding. Does it reach the attention?",
    ),
    Symptom("whiteboard-block-ignores-causal", BLOCK, {"n_heads, causal)": "n_heads)"}, "`causal"),
    Symptom(
        "whiteboard-block-drops-in-eval",
        BLOCK,
        {"nn.Dropout(dropout)": "lambda edit: F.dropout(edit, dropout)"},
        "after `eval()`",
    ),
    Symptom(
        "whiteboard-block-drops-the-sum",
        BLOCK,
        {SECOND_SUM: f"self.dropout(h + {NETWORK})"},
        "the skip path",
    ),
    Symptom("whiteboard-block-one-dropout", BLOCK, {SECOND_SUM: f"h + {NETWORK}"}, "no dropout"),
    *(partly_repaired(left) for count in (1, 2, 3) for left in combinations(PLANTED, count)),
    Mistake(
        "repair-masks-only-whole-prompts",
        CACHE,
        {MASK: "is_causal=q.shape[2] == k.shape[2]"},
        "With a cache you apply no mask. That suits one new token, but when there are several, "
        "the earlier ones see the later ones.",
    ),
    Mistake(
        "repair-drops-the-mask",
        CACHE,
        {f", {MASK}": ""},
        "Nothing is hidden, so a token sees the ones after it. The draft's mask was in the wrong "
        "place, but a mask is needed.",
    ),
    Mistake(
        "repair-float-mask",
        CACHE,
        {MASK: "attn_mask=visible.to(q.dtype)"},
        "Visible scores are only raised by 1 against the hidden ones, which hides nothing. Does "
        "your mask hold ones and zeros as numbers? Torch adds such a mask to the scores.",
    ),
    Mistake(
        "repair-mask-inverted",
        CACHE,
        {MASK: "attn_mask=~visible"},
        "Your mask is inverted: a token sees only the ones after it. In `attn_mask`, True means "
        "may attend.",
    ),
    Mistake(
        "repair-hides-own-token",
        CACHE,
        {"<= query": "< query"},
        "A query sees the tokens before its own, but not its own. The keys already include the "
        "new tokens.",
    ),
    Mistake(
        "repair-unscaled",
        CACHE,
        {MASK: f"{MASK}, scale=1.0"},
        "Your weights are too sharp: they are what plain dot products give, with no scale.",
    ),
    Mistake(
        "repair-scaled-twice",
        CACHE,
        {MASK: f"{MASK}, scale=1 / q.shape[-1]"},
        "Your weights are too flat: the dot products end up divided by d_head, and not by its "
        "root. Is the root missing, or are they scaled twice? Torch's attention already scales "
        "them.",
    ),
    Mistake(
        "repair-softmax-over-queries",
        CACHE,
        {FUSED: "attention_scores(q, k).masked_fill(~visible, -math.inf).softmax(-2) @ v"},
        "Your weights sum to 1 over the queries. Each query should share out 1 among its keys.",
    ),
    Mistake(
        "repair-rotates-values",
        CACHE,
        {GROUP_VALUES: f"rope({GROUP_VALUES}, key_positions, base)"},
        "You rotate the values too. Positions should change only the scores.",
    ),
    Mistake(
        "repair-default-base",
        CACHE,
        {"    group =": "    base = 10000.0\n    group ="},
        "You rotate with the default base, whatever `base` is. Does it reach `rope`?",
    ),
    Symptom(
        "repair-positions-in-the-inputs-dtype",
        CACHE,
        {"device=k.device)": "device=k.device).to(k.dtype).long()"},
        "Past 256",
    ),
    Mistake(
        "repair-queries-after-the-keys",
        CACHE,
        {QUERY_ROPE: "rope(q, query_positions + q.shape[2], base)"},
        "Your queries are rotated as if they came after all the keys. The keys already include "
        "the new tokens.",
    ),
    Mistake(
        "repair-regroups-only-keys",
        CACHE,
        TILED_VALUES,
        "Your keys are grouped rightly, but the values are still dealt out in turn. So a query "
        "head scores one KV head's keys and averages another's values.",
    ),
    Mistake(
        "count-two-ffn-matrices",
        COUNT,
        {"3 * d_model * d_ff": "2 * d_model * d_ff"},
        "You count two matrices in each feed-forward network, as in 2017. SwiGLU also has a gate.",
    ),
    Mistake(
        "count-ignores-kv-heads",
        COUNT,
        {"n_kv_heads * (d_model // n_heads)": "d_model"},
        "Your count is that of four square projections, however few the KV heads are. Those that "
        "make the keys and values need channels only for the KV heads, each as wide as a query "
        "head.",
    ),
    Mistake(
        "count-narrows-w_o",
        COUNT,
        {"2 * d_model * d_model + 2 *": "d_model * d_model + 3 *"},
        "You narrow three of the four projections. Every query head has its own queries, and its "
        "own output for `w_o` to read.",
    ),
    Mistake(
        "count-llama-no-closing-norm",
        COUNT,
        {"block + d_model": "block"},
        "You are short by d_model, at any depth. What stands between the last block and the head?",
    ),
    Mistake(
        "count-rms-norms-with-bias",
        COUNT,
        {"swiglu + 2 *": "swiglu + 4 *", "block + d_model": "block + 2 * d_model"},
        "You count two vectors for each norm, as for a LayerNorm. An RMSNorm has no bias.",
    ),
    Mistake(
        "count-never-tied",
        COUNT,
        {"(1 if tied else 2)": "2"},
        "You count the head's matrix even when it is tied. It is then the embedding's own matrix.",
    ),
    Mistake(
        "count-always-tied",
        COUNT,
        {"(1 if tied else 2)": "1"},
        "With `tied=False` your count stays the same, but the head then has a matrix of its own.",
    ),
    Mistake(
        "count-tied-backwards",
        COUNT,
        {"1 if tied else 2": "2 if tied else 1"},
        "You count the head's matrix when it is tied, and not when it is untied. A tied head uses "
        "the embedding's own matrix.",
    ),
    Mistake(
        "count-one-norm-a-block",
        COUNT,
        {"swiglu + 2 *": "swiglu +"},
        "Each block is short by d_model. How many norms does a block have?",
    ),
    Mistake(
        "count-blocks-without-norms",
        COUNT,
        {"swiglu + 2 * d_model": "swiglu"},
        "Each block is short by twice d_model. Does an RMSNorm learn anything?",
    ),
    Mistake(
        "count-three-projections",
        COUNT,
        {"2 * d_model * d_model": "d_model * d_model"},
        "Each block is short by one square matrix. Is `w_o` counted?",
    ),
    Mistake(
        "count-squared-by-xor",
        COUNT,
        {"2 * d_model * d_model": "(2 * d_model^2)"},
        "Your count is what `^` gives in place of a power. In Python `^` combines bits, and a "
        "power is `**`.",
    ),
    Symptom("count-llama-as-float", COUNT, {"//": "/"}, "not an `int`"),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "whiteboard-head-by-head",
        ATTENTION,
        """
        class WhiteboardAttention(nn.Module):
            def __init__(self, d_model, n_heads, causal=True):
                super().__init__()
                self.width, self.causal = d_model // n_heads, causal
                for name in ("w_q", "w_k", "w_v", "w_o"):
                    setattr(self, name, nn.Linear(d_model, d_model, bias=False))

            def attention(self, q, k, v, hidden):
                scores = torch.einsum("bid,bjd->bij", q * self.width**-0.5, k)
                weights = scores.masked_fill(hidden, -math.inf).softmax(-1)
                return weights.masked_fill(hidden, 0) @ v

            def forward(self, x, real=None):
                at = torch.arange(x.size(1), device=x.device)
                hidden = (at > at[:, None]) & self.causal
                if real is not None:
                    hidden = hidden | ~real.unsqueeze(1)
                slices = [w(x).split(self.width, -1) for w in (self.w_q, self.w_k, self.w_v)]
                heads = []
                for q, k, v in zip(*slices):
                    heads.append(self.attention(q, k, v, hidden))
                return self.w_o(torch.cat(heads, -1))
        """,
    ),
    RightAnswer(
        "whiteboard-as-in-nanogpt",
        ATTENTION,
        """
        class WhiteboardAttention(nn.Module):
            def __init__(self, d_model, n_heads, causal=True):
                super().__init__()
                self.n_heads, self.causal = n_heads, causal
                for name in ("w_q", "w_k", "w_v", "w_o"):
                    setattr(self, name, nn.Linear(d_model, d_model, bias=False))

            def forward(self, x, real=None):
                batch, length, d_model = x.shape
                d_head = d_model // self.n_heads
                q = self.w_q(x).view(batch, length, self.n_heads, d_head).transpose(1, 2)
                k = self.w_k(x).view(batch, length, self.n_heads, d_head).transpose(1, 2)
                v = self.w_v(x).view(batch, length, self.n_heads, d_head).transpose(1, 2)
                scale = 1.0 / math.sqrt(d_head)
                scores = (q @ k.transpose(-2, -1)) * scale
                if self.causal:
                    triangle = torch.tril(torch.ones(length, length, device=x.device))
                    scores = scores.masked_fill(triangle == 0, -math.inf)
                if real is not None:
                    padding = ~real
                    scores = scores.masked_fill(padding.view(batch, 1, 1, length), -math.inf)
                blind = scores.isinf().all(dim=-1, keepdim=True)
                weights = F.softmax(scores.masked_fill(blind, 0), dim=-1).masked_fill(blind, 0)
                merged = (weights @ v).transpose(1, 2).contiguous().view(batch, length, d_model)
                return self.w_o(merged)
        """,
    ),
    RightAnswer(
        "whiteboard-scaled-queries-and-a-bias",
        ATTENTION,
        {
            SCALED: "(q * q.shape[-1] ** -0.5) @ k.mT",
            WEIGHTS: "(scores + torch.zeros_like(scores).masked_fill(~visible, lowest))\n"
            "        weights = weights.softmax(dim=-1) * visible.any(dim=-1, keepdim=True)",
        },
    ),
    RightAnswer(
        "whiteboard-stores-a-mask-for-short-inputs",
        ATTENTION,
        {
            "super().__init__()": "super().__init__()\n"
            '        self.register_buffer("past", torch.ones(64, 64, dtype=torch.bool).tril())',
            "visible.tril()": "visible.tril() if (n := x.shape[1]) > 64 else self.past[:n, :n]",
        },
    ),
    RightAnswer(
        "whiteboard-nan-to-num",
        ATTENTION,
        {WEIGHTS: "torch.where(visible, scores, -math.inf).softmax(-1).nan_to_num()"},
    ),
    RightAnswer(
        "whiteboard-zeroes-padded-queries",
        ATTENTION,
        {"real[:, None, None, :]": "real[:, None, None, :] & real[:, None, :, None]"},
    ),
    RightAnswer(
        "whiteboard-additive-mask-in-float32",
        ATTENTION,
        {WEIGHTS: "((scores.float() - 1e30 * ~visible).softmax(-1) * visible).to(x.dtype)"},
    ),
    RightAnswer("whiteboard-block-tanh-gelu", BLOCK, {"F.gelu": 'nn.GELU(approximate="tanh")'}),
    RightAnswer(
        "whiteboard-block-functional-dropout",
        BLOCK,
        {"nn.Dropout(dropout)": "lambda edit: F.dropout(edit, dropout, self.training)"},
    ),
    RightAnswer(
        "whiteboard-block-gelu-written-out",
        BLOCK,
        {"F.gelu": "(lambda u: 0.5 * u * (1 + torch.erf(u / math.sqrt(2))))"},
    ),
    RightAnswer(
        "repair-with-fused-groups",
        CACHE,
        """
        def attend_with_cache(q, k, v, base=10000.0):
            new, length = q.size(2), k.size(2)
            q = rope(q, torch.arange(length - new, length, device=q.device), base)
            k = rope(k, torch.arange(length, device=q.device), base)
            mask = torch.ones(new, length, dtype=torch.bool, device=q.device).tril(length - new)
            return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
        """,
    ),
    RightAnswer(
        "repair-written-out",
        CACHE,
        """
        def attend_with_cache(q, k, v, base=10000.0):
            n_new, n_all = q.size(2), k.size(2)
            past, copies = n_all - n_new, q.size(1) // k.size(1)
            offsets = torch.arange(n_new, device=q.device)
            queries = rope(q, offsets + past, base)
            repeated = k.repeat_interleave(copies, dim=1)
            keys = rope(repeated, torch.arange(n_all, device=q.device), base)
            values = v.repeat_interleave(copies, dim=1)
            products = queries @ keys.transpose(-2, -1)
            scores = products / math.sqrt(q.size(-1))
            future = torch.ones(n_new, n_all, dtype=torch.bool, device=q.device).triu(past + 1)
            weights = scores.masked_fill(future, -math.inf).softmax(dim=-1)
            return weights @ values
        """,
    ),
    RightAnswer(
        "repair-with-an-additive-mask",
        CACHE,
        {MASK: "q.new_zeros(visible.shape).masked_fill(~visible, -math.inf)"},
    ),
    RightAnswer(
        "repair-by-padding-the-queries",
        CACHE,
        """
        def attend_with_cache(q, k, v, base=10000.0):
            past, at = k.size(2) - q.size(2), torch.arange(k.size(2), device=q.device)
            q, k = rope(F.pad(q, (0, 0, past, 0)), at, base), rope(k, at, base)
            copies = q.size(1) // k.size(1)
            k, v = (repeat(x, "b h n d -> b (h c) n d", c=copies) for x in (k, v))
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)[:, :, past:]
        """,
    ),
    RightAnswer("repair-with-lesson-4", CACHE, {FUSED: "masked_attention(q, k, v, visible)[0]"}),
    RightAnswer(
        "count-from-a-list-of-shapes",
        COUNT,
        """
        def llama_parameters(vocab_size, d_model, n_heads, n_kv_heads, d_ff, n_layers, tied=True):
            narrow = d_model * n_kv_heads / n_heads
            rows = [d_model, narrow, narrow, d_model, d_ff, d_ff, d_ff, 1, 1] * n_layers
            rows += [vocab_size, 1] + [vocab_size] * (not tied)
            return round(d_model * sum(rows))
        """,
    ),
    RightAnswer(
        "count-matrix-by-matrix",
        COUNT,
        """
        def llama_parameters(vocab_size, d_model, n_heads, n_kv_heads, d_ff, n_layers, tied=True):
            d_head = d_model // n_heads
            w_q = w_o = d_model * n_heads * d_head
            w_k = w_v = d_model * n_kv_heads * d_head
            q_and_o, k_and_v = w_q + w_o, w_k + w_v
            attention = q_and_o + k_and_v
            gate = up = down = d_model * d_ff
            gate_and_up = gate + up
            feed_forward = gate_and_up + down
            norms = 2 * d_model
            block = attention + feed_forward + norms
            blocks = n_layers * block
            embedding = vocab_size * d_model
            head = 0 if tied else embedding
            without_head = embedding + blocks + d_model
            return without_head + head
        """,
    ),
    RightAnswer(
        "count-by-a-running-total",
        COUNT,
        """
        def llama_parameters(vocab_size, d_model, n_heads, n_kv_heads, d_ff, n_layers, tied=True):
            group = n_heads // n_kv_heads
            d_kv = d_model // group
            total = vocab_size * d_model
            for _ in range(n_layers):
                total += d_model * (2 * d_model + 2 * d_kv)
                total += 3 * d_model * d_ff
                total += 2 * d_model
            total += d_model
            if not tied:
                total += vocab_size * d_model
            return total
        """,
    ),
    RightAnswer(
        "count-kind-by-kind",
        COUNT,
        """
        def llama_parameters(vocab_size, d_model, n_heads, n_kv_heads, d_ff, n_layers, tied=True):
            qkv_heads = n_heads + 2 * n_kv_heads
            qkv = d_model * qkv_heads * (d_model // n_heads)
            attention = n_layers * (qkv + d_model**2)
            feed_forward = n_layers * 3 * d_model * d_ff
            n_norms = 2 * n_layers + 1
            norms = n_norms * d_model
            tables = 1 if tied else 2
            return tables * vocab_size * d_model + attention + feed_forward + norms
        """,
    ),
]

QUIZ_NOTES = {
    1: {
        "a": "The last token sees everything either way. But the earlier tokens change, and a "
        "second block would read them.",
        "b": "Every head uses the same mask. Whose outputs change, and who reads those?",
        "c": "RoPE changes scores, and hides nothing. Whose outputs change, and who reads those?",
        "d": "Its own row of the mask is the same. What about the tokens that it attends to?",
    },
    2: {
        "a": "Both runs would pair the heads in the same wrong way, and agree.",
        "b": "That finds a leak from the future. A wrong head still looks only backwards.",
        "c": "With a single KV head, is there a wrong one to choose?",
        "d": "It needs an outside reference, and more than one KV head but fewer than query heads.",
    },
    3: {
        "a": "A matrix has two sides. How many of them have doubled?",
        "b": "A block has 4 times the parameters and twice the cache, and there are half as many.",
        "c": "The cache holds vectors, not matrices, and each layer has its own.",
        "d": "That is what happens to one block. How many are there now?",
    },
    4: {
        "a": "The cost of training depends on the number of tokens too.",
        "b": "Once training is over, does its number of tokens affect what a step costs?",
        "c": "Training goes with parameters times tokens, and writing with parameters alone.",
        "d": "How often does a token meet each weight? And training depends on the tokens too.",
    },
}
