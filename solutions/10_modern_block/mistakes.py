"""Lesson 10: known wrong answers, unusual right ones, and what to say about each quiz option."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

MEAN_SQUARE = "wide.square().mean(dim=-1, keepdim=True)"
DIVIDE = f"* torch.rsqrt({MEAN_SQUARE} + self.eps)"
GATED = "F.silu(self.gate(x)) * self.up(x)"
EXPONENT = "torch.arange(0, d_head, 2, device=x.device) / -d_head"
HALVES = "a, b = x.chunk(2, dim=-1)"
TURNED = "torch.cat([a * cos - b * sin, a * sin + b * cos], dim=-1)"
INTERLEAVED = "torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2)"
Q, K, V = (f"split_heads(self.w_{role}(x), self.n_heads)" for role in "qkv")
ROTATION = "positions, self.rope_base"
ATTEND = "heads, _ = masked_attention(q, k, v, causal_mask(length, x.device))"
ATTENTION_EDIT = "self.attention(self.attention_norm(x), *attention_args)"
FEED_EDIT = "self.feed_forward(self.feed_norm(x))"
TABLE = "self.tokens = nn.Embedding(vocab_size, d_model)"
CLOSING_NORM = "self.norm = RMSNorm(d_model)"
NEW_HEAD = "self.head = nn.Linear(d_model, vocab_size, bias=False)"
LOGITS = "F.linear(self.norm(x), self.tokens.weight)"
NEXT_LINE = "\n        "
MASK = "causal_mask(length, x.device)"
SCORES = "q @ k.mT / math.sqrt(q.shape[-1])"
NEW_MASK = "torch.ones(length, length, device=x.device)"

NOT_ROTATED = (
    "Your result is what attention gives with no rotation at all. Does what `rope` returns reach "
    "the attention? Or do your positions run along the heads' axis? `rope` takes the second-to- "
    "last axis for the tokens, and a head whose queries and keys all turn by one angle keeps its "
    "scores."
)


def with_head(tie):
    return {
        CLOSING_NORM: NEXT_LINE.join([CLOSING_NORM, NEW_HEAD, tie]),
        LOGITS: "self.head(self.norm(x))",
    }


def by_hand(scores=SCORES, hidden=f"~{MASK}", fill="-math.inf", axis=-1):
    """`RotaryAttention`, with the attention written out."""
    steps = [
        f"scores = {scores}",
        f"masked = scores.masked_fill({hidden}, {fill})",
        f"weights = masked.softmax(dim={axis})",
        "heads = weights @ v",
    ]
    return {ATTEND: NEXT_LINE.join(steps)}


MISTAKES = [
    Mistake(
        "rms-eps-outside",
        "RMSNorm",
        {DIVIDE: f"/ ({MEAN_SQUARE}.sqrt() + self.eps)"},
        "You add `eps` after the root. It belongs under the root, with the mean square. The "
        "difference shows only when the input is tiny or `eps` is large.",
    ),
    Mistake(
        "rms-sum-not-mean",
        "RMSNorm",
        {".mean(": ".sum("},
        "You divide by the token's length, the root of the sum of its squares. RMSNorm averages "
        "the squares, so that a typical feature has size 1 however many there are.",
    ),
    Mistake(
        "rms-divides-by-std",
        "RMSNorm",
        {MEAN_SQUARE: "wide.var(dim=-1, keepdim=True, correction=0)"},
        "You divide by the standard deviation, which measures the features' distance from their "
        "mean. The root mean square measures their distance from zero.",
    ),
    Mistake(
        "rms-no-root",
        "RMSNorm",
        {DIVIDE: f"/ ({MEAN_SQUARE} + self.eps)"},
        "You divide by the mean square itself, without its root. A token that is ten times as "
        "large then comes out ten times as small.",
    ),
    Symptom(
        "rms-subtracts-the-mean",
        "RMSNorm",
        {"x.float()": "x.float() - x.float().mean(dim=-1, keepdim=True)"},
        "subtracts nothing",
    ),
    Symptom("rms-fp16-square", "RMSNorm", {"x.float()": "x"}, "in a wider dtype"),
    Symptom("rms-eps-hard-coded", "RMSNorm", {"+ self.eps": "+ 1e-6"}, "`eps` has no effect"),
    Mistake(
        "swiglu-branches-swapped",
        "SwiGLU",
        {GATED: "self.gate(x) * F.silu(self.up(x))"},
        "Your SiLU bends the output of `up`, and leaves that of `gate` straight. That would train "
        "as well, but a real model's weights need the two roles as they are named.",
    ),
    Mistake(
        "swiglu-sigmoid-gate",
        "SwiGLU",
        {"F.silu": "torch.sigmoid"},
        "Your gate is a bare sigmoid, which never exceeds 1. That is the original GLU. SiLU also "
        "multiplies by its own input.",
    ),
    Mistake(
        "swiglu-bends-the-product",
        "SwiGLU",
        {GATED: "F.silu(self.gate(x) * self.up(x))"},
        "Your SiLU acts on the product of the two branches. Only the gate is bent, before they "
        "are multiplied.",
    ),
    Symptom(
        "swiglu-no-gate",
        "SwiGLU",
        {"self.gate = nn.Linear(d_model, d_ff, bias=False)": "", GATED: "F.silu(self.up(x))"},
        "no parameter `gate.weight`",
    ),
    Symptom("swiglu-adds-the-branches", "SwiGLU", {") * self": ") + self"}, "are multiplied"),
    Symptom(
        "swiglu-has-a-bias", "SwiGLU", {"d_model, bias=False": "d_model"}, "would train `down.bias`"
    ),
    Mistake(
        "rope-direction-flipped",
        "rope",
        {TURNED: "torch.cat([a * cos + b * sin, b * cos - a * sin], dim=-1)"},
        "You turn each pair clockwise, by the negative angle. Scores still depend only on offsets, "
        "but a real model's weights expect the other direction. Which term has the minus sign?",
    ),
    Mistake(
        "rope-pairs-neighbours",
        "rope",
        {HALVES: "a, b = x[..., 0::2], x[..., 1::2]", TURNED: INTERLEAVED},
        "You pair neighbouring channels, 2i and 2i + 1, as the RoPE paper does. That is a sound "
        "rotation, but the weights of lesson 12 pair channel i with channel i + d_head/2.",
    ),
    Mistake(
        "rope-mixed-layouts",
        "rope",
        {
            "angles.cos(), angles.sin()": "(f(angles).repeat_interleave(2, -1) "
            "for f in (torch.cos, torch.sin))",
            TURNED: "(x * cos + torch.cat([-b, a], dim=-1) * sin)",
        },
        "Your channels are paired by halves, but your angles are laid out for neighbours, each "
        "twice in a row. So the two channels of a pair get different angles, which is no rotation.",
    ),
    Mistake(
        "rope-results-interleaved",
        "rope",
        {TURNED: INTERLEAVED},
        "You turn the right pairs by the right angles, and then interleave the two halves. Each "
        "result should go back to the channel that it came from.",
    ),
    Mistake(
        "rope-on-head-axis",
        "rope",
        {"positions[:, None]": "torch.arange(x.shape[-3], device=x.device)[:, None, None]"},
        "Your angle grows from head to head, and is the same for all of a head's tokens. The "
        "tokens lie along the second-to-last axis, and `positions` says where each one stands.",
    ),
    Mistake(
        "rope-frequency-inverted",
        "rope",
        {"/ -d_head": "/ d_head"},
        "Your later pairs turn faster than the first, by the factor by which they should be "
        "slower. A frequency is one over a power of the base.",
    ),
    Mistake(
        "rope-exponent-halved",
        "rope",
        {"0, d_head, 2,": "d_head // 2,"},
        "Your exponent is i / d_head, half of what it should be, so the slow pairs turn too fast. "
        "There are only d_head/2 pairs, and their exponents should run from 0 to nearly 1.",
    ),
    Mistake(
        "rope-exponent-doubled",
        "rope",
        {"/ -d_head": "* 2 / -d_head"},
        "Your exponent is twice what it should be, so the later pairs turn too slowly. If your "
        "index already steps by 2, it is 2i and not i.",
    ),
    Mistake(
        "rope-reuses-the-new-half",
        "rope",
        {"a * sin + b * cos": "(a * cos - b * sin) * sin + b * cos"},
        "Your second half is computed from the first half after that has been turned. Both new "
        "channels must come from the old pair. Have you overwritten a variable?",
    ),
    Symptom(
        "rope-ignores-positions",
        "rope",
        {"positions[:, None]": "torch.arange(x.shape[-2], device=x.device)[:, None]"},
        "not from the rows' indices",
    ),
    Symptom("rope-base-hard-coded", "rope", {"base **": "10000 **"}, "`base` has no effect"),
    Symptom(
        "rope-angles-in-half-precision",
        "rope",
        {"* frequencies": "* frequencies.to(x.dtype)"},
        "all stay in float32",
    ),
    Symptom("rope-stays-float32", "rope", {".to(x.dtype)": ""}, "its dtype"),
    Symptom("rope-frequencies-on-cpu", "rope", {", device=x.device": ""}, "fail on a GPU"),
    Mistake(
        "rope-before-head-split",
        "RotaryAttention",
        {
            f"rope({split}, {ROTATION})": split.replace("self.w", "rope(self.w").replace(
                "(x)", f"(x), {ROTATION})"
            )
            for split in (Q, K)
        },
        "You rotate across the whole of d_model and split into heads afterwards. The two channels "
        "of a pair then land in different heads. Each head must be rotated on its own.",
    ),
    Mistake(
        "rope-on-values",
        "RotaryAttention",
        {V: f"rope({V}, {ROTATION})"},
        "You rotate the values too. They never meet another rotated vector in a dot product, so "
        "their rotation doesn't cancel, and the output depends on absolute positions.",
    ),
    Mistake(
        "rope-on-queries-only",
        "RotaryAttention",
        {f"rope({K}, {ROTATION})": K},
        "You rotate the queries but not the keys. A score can depend on the offset only if both "
        "are turned by their own positions.",
    ),
    Mistake(
        "rope-base-not-passed-on",
        "RotaryAttention",
        {"= rope_base": "= 10000.0"},
        "Your attention rotates with the base 10000, whatever `rope_base` says. Does that "
        "argument reach `rope`?",
    ),
    Symptom(
        "rotary-attention-not-causal",
        "RotaryAttention",
        {", causal_mask(length, x.device)": ""},
        "can see the future",
    ),
    Symptom(
        "rotary-attention-returns-weights",
        "RotaryAttention",
        {"merge_heads(heads))": "merge_heads(heads)), _"},
        "should return one tensor",
    ),
    Mistake(
        "prenorm-skip-from-normed",
        "Block",
        {
            f"x + {ATTENTION_EDIT}": f"self.attention_norm(x) + {ATTENTION_EDIT}",
            f"x + {FEED_EDIT}": f"self.feed_norm(x) + {FEED_EDIT}",
        },
        "Your skip paths carry the normalised tensor. Only the sublayer should see that: its edit "
        "is added to the stream as it was before the norm. Have you overwritten `x`?",
    ),
    Mistake(
        "prenorm-built-as-post-norm",
        "Block",
        {
            f"x + {ATTENTION_EDIT}": "self.attention_norm(x + self.attention(x, *attention_args))",
            f"x + {FEED_EDIT}": "self.feed_norm(x + self.feed_forward(x))",
        },
        "You normalise after each sum, as the 2017 paper does. In a Pre-Norm block, the norm sits "
        "on the sublayer's branch, and the stream passes by untouched.",
    ),
    Mistake(
        "prenorm-sublayers-in-parallel",
        "Block",
        {f"x = x + {ATTENTION_EDIT}": f"h = x + {ATTENTION_EDIT}", "return x +": "return h +"},
        "Your feed-forward network reads the block's original input, so it never sees what the "
        "attention gathered. It should read the first sum.",
    ),
    Mistake(
        "prenorm-second-skip-from-the-input",
        "Block",
        {
            f"x = x + {ATTENTION_EDIT}": f"h = x + {ATTENTION_EDIT}",
            FEED_EDIT: "self.feed_forward(self.feed_norm(h))",
        },
        "Your second skip path starts from the block's input. The feed-forward network reads the "
        "attention's edit, but that edit is then lost from the stream. Compare with the drawing.",
    ),
    Mistake(
        "prenorm-takes-the-first-sentence",
        "Block",
        {ATTENTION_EDIT: f"{ATTENTION_EDIT}[0]"},
        "The first sentence's edit is added to every sentence. Do you take item 0 of the "
        "attention's result? This attention returns one tensor, and not a pair.",
    ),
    Symptom(
        "prenorm-drops-the-arguments",
        "Block",
        {"(x), *attention_args)": "(x))"},
        "exactly the further arguments",
    ),
    Symptom(
        "prenorm-eps-reaches-one-norm",
        "Block",
        {"feed_norm = RMSNorm(d_model, eps)": "feed_norm = RMSNorm(d_model)"},
        "reach both norms",
    ),
    Symptom(
        "tie-by-copy",
        "LanguageModel",
        with_head("self.head.weight.data.copy_(self.tokens.weight)"),
        "the head is not tied",
    ),
    Symptom(
        "tie-by-a-second-parameter",
        "LanguageModel",
        with_head("self.head.weight = nn.Parameter(self.tokens.weight)"),
        "the head is not tied",
    ),
    Symptom(
        "tied-head-detached",
        "LanguageModel",
        {LOGITS: "self.norm(x) @ self.tokens.weight.data.T"},
        "gradient of `tokens.weight`",
    ),
    Symptom(
        "tied-table-starts-large",
        "LanguageModel",
        {"nn.init.normal_(self.tokens.weight, std=0.02)": ""},
        "standard deviation 0.02",
    ),
    Mistake(
        "language-model-scales-embeddings",
        "LanguageModel",
        {"self.tokens(ids)": "self.tokens(ids) * math.sqrt(self.tokens.embedding_dim)"},
        "You multiply the embeddings by √d_model, as in lesson 3. That balanced them against the "
        "position table, and this model has none.",
    ),
    Mistake(
        "language-model-norm-after-every-block",
        "LanguageModel",
        {"self.norm(x)": "x", "x = layer(x)": "x = self.norm(layer(x))"},
        "You apply the closing norm after every block. It belongs after the last one alone: "
        "between blocks, the stream is never normalised. Is it inside your loop?",
    ),
    Symptom(
        "language-model-without-closing-norm",
        "LanguageModel",
        {"self.norm(x)": "x"},
        "Is the closing norm applied",
    ),
    Symptom(
        "language-model-shares-one-attention",
        "LanguageModel",
        {
            TABLE: f"{TABLE}{NEXT_LINE}attention = RotaryAttention(d_model, n_heads)",
            "Block(RotaryAttention(d_model, n_heads),": "Block(attention,",
        },
        "one and the same",
    ),
    Symptom("rms-no-keepdim", "RMSNorm", {", keepdim=True": ""}, "`keepdim=True`"),
    Symptom("rms-across-tokens", "RMSNorm", {"dim=-1": "dim=0"}, "when only other tokens do"),
    Mistake(
        "rms-gain-before-the-norm",
        "RMSNorm",
        {"x.float()": "x.float() * self.weight", "normed * self.weight": "normed"},
        "Your gain is applied before the token is normalised, so it changes the size that you "
        "divide by. It belongs after.",
    ),
    Mistake(
        "swiglu-gelu-gate",
        "SwiGLU",
        {"F.silu": "F.gelu"},
        "Your gate is bent by GELU, which makes this GEGLU. SwiGLU's bend is SiLU.",
    ),
    Mistake(
        "swiglu-relu-gate",
        "SwiGLU",
        {"F.silu": "F.relu"},
        "Your gate is bent by ReLU, as in lesson 5. SwiGLU's bend is the smooth SiLU.",
    ),
    Symptom(
        "rope-views-a-transposed-input",
        "rope",
        {HALVES: "a, b = x.view(-1, d_head).view(x.shape).chunk(2, dim=-1)"},
        "`reshape`",
    ),
    Mistake(
        "rotary-never-rotates",
        "RotaryAttention",
        {f"rope({each}, {ROTATION})": each for each in (Q, K)},
        NOT_ROTATED,
    ),
    Mistake(
        "rotary-positions-along-the-heads",
        "RotaryAttention",
        {
            "arange(length,": "arange(self.n_heads,",
            **{
                f"{each}, {ROTATION})": f"{each}.transpose(1, 2), {ROTATION}).transpose(1, 2)"
                for each in (Q, K)
            },
        },
        NOT_ROTATED,
    ),
    Mistake(
        "rotary-keys-at-the-default-base",
        "RotaryAttention",
        {f"{K}, {ROTATION}": f"{K}, positions"},
        "Your queries are rotated with `rope_base`, and your keys with the base 10000. The "
        "rotations cancel only if both have the same base.",
    ),
    Mistake(
        "rotary-scaled-by-d-model",
        "RotaryAttention",
        by_hand("q @ k.mT / math.sqrt(x.shape[-1])"),
        "Your scores are divided by √d_model. Each is a sum over the channels of one head, so the "
        "scale is √d_head.",
    ),
    Mistake(
        "rotary-unscaled",
        "RotaryAttention",
        by_hand("q @ k.mT"),
        "Your scores are not scaled, so the softmax is too sharp. As in lesson 1, they are "
        "divided by the root of a query's width.",
    ),
    Mistake(
        "rotary-scale-without-the-root",
        "RotaryAttention",
        by_hand("q @ k.mT / q.shape[-1]"),
        "Your scores are divided by d_head, and not by its root. Is the root missing, or do you "
        "scale before `masked_attention`, which scales too?",
    ),
    Mistake(
        "rotary-softmax-over-queries",
        "RotaryAttention",
        by_hand(axis=-2),
        "Your softmax runs over the queries. Each query's weights should sum to 1 over the keys.",
    ),
    Mistake(
        "rotary-mask-inverted",
        "RotaryAttention",
        {MASK: f"~{MASK}"},
        "Each token sees only the tokens after it. Is your mask inverted? In this course True "
        "means may attend.",
    ),
    Mistake(
        "rotary-mask-transposed",
        "RotaryAttention",
        {MASK: f"{MASK}.T"},
        "Each token sees itself and the tokens after it, and none before. Is your mask "
        "transposed? A row belongs to a query.",
    ),
    Mistake(
        "rotary-mask-of-floats-added",
        "RotaryAttention",
        {ATTEND: f"heads = F.scaled_dot_product_attention(q, k, v, {MASK}.to(x.dtype))"},
        "Your mask adds 1 to the scores of the past, relative to the future, and blocks nothing. "
        "Torch adds a float mask to the scores, so ones and zeros are not enough.",
    ),
    Symptom(
        "rotary-mask-of-floats", "RotaryAttention", {MASK: f"{NEW_MASK}.tril()"}, "boolean tensors"
    ),
    Symptom(
        "rotary-mask-not-low-enough",
        "RotaryAttention",
        by_hand(fill="-1e4"),
        "only lower its score",
    ),
    Mistake(
        "rotary-split-by-reshape",
        "RotaryAttention",
        {
            each: f"self.w_{role}(x).reshape(len(x), self.n_heads, length, -1)"
            for role, each in zip("qkv", (Q, K, V), strict=True)
        },
        "Your heads are split as by a reshape alone, which keeps the numbers in their old order. "
        "A head then holds pieces of other tokens. The heads' axis has to move in front of the "
        "length.",
    ),
    Mistake(
        "rotary-merge-by-reshape",
        "RotaryAttention",
        {"merge_heads(heads)": "heads.reshape(x.shape)"},
        "Your heads are merged as by a reshape alone, which keeps the numbers in their old order. "
        "A token then gets pieces of other tokens. The heads' axis has to move back behind the "
        "length first.",
    ),
    Symptom(
        "rotary-positions-in-the-inputs-dtype",
        "RotaryAttention",
        {"arange(length,": "arange(length, dtype=x.dtype,"},
        "can't count beyond 256",
    ),
    Symptom(
        "rotary-mask-of-2048-rows",
        "RotaryAttention",
        {
            "= rope_base": f"= rope_base{NEXT_LINE}self.register_buffer('mask', causal_mask(2048))",
            MASK: "self.mask[:length, :length]",
        },
        "of a fixed size",
    ),
    Mistake(
        "prenorm-feed-forward-first",
        "Block",
        {
            f"x = x + {ATTENTION_EDIT}": f"x = x + {FEED_EDIT}",
            f"return x + {FEED_EDIT}": f"return x + {ATTENTION_EDIT}",
        },
        "Your feed-forward network runs before the attention. It comes second, so that it can "
        "work on what the attention gathered.",
    ),
    Mistake(
        "language-model-blocks-not-chained",
        "LanguageModel",
        {"x = layer(x)": "x = layer(self.tokens(ids))"},
        "Your logits are what the last block alone makes of the embeddings. Each block should "
        "work on the result of the one before.",
    ),
    Mistake(
        "language-model-second-skip-path",
        "LanguageModel",
        {"x = layer(x)": "x = x + layer(x)"},
        "You add each block's result to its input. A block has its own skip paths, so its result "
        "replaces the stream.",
    ),
    Symptom(
        "language-model-returns-probabilities",
        "LanguageModel",
        {LOGITS: f"{LOGITS}.softmax(-1)"},
        "a softmax at the end",
    ),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "rms-by-vector-length",
        "RMSNorm",
        {MEAN_SQUARE: "wide.norm(dim=-1, keepdim=True) ** 2 / x.shape[-1]"},
    ),
    RightAnswer(
        "rms-gain-after-the-downcast",
        "RMSNorm",
        {"(normed * self.weight).to(x.dtype)": "self.weight * normed.type_as(x)"},
    ),
    RightAnswer(
        "swiglu-by-sigmoid",
        "SwiGLU",
        {"F.silu(self.gate(x))": "self.gate(x) * self.gate(x).sigmoid()"},
    ),
    RightAnswer(
        "swiglu-in-one-fused-product",
        "SwiGLU",
        {
            f"return self.down({GATED})": "both = torch.cat([self.gate.weight, self.up.weight])"
            f"{NEXT_LINE}gate, up = F.linear(x, both).chunk(2, -1)"
            f"{NEXT_LINE}return self.down(up * F.silu(gate))"
        },
    ),
    RightAnswer(
        "rope-by-complex-numbers",
        "rope",
        {
            f"return {TURNED}": "z = torch.complex(a.float(), b.float()) * torch.exp(1j * angles)"
            "\n    return torch.cat([z.real, z.imag], dim=-1)"
        },
    ),
    RightAnswer(
        "rope-by-matrices-in-float64",
        "rope",
        """
        def rope(x, positions, base=10000.0):
            half = x.shape[-1] // 2
            matrices = x.new_zeros(len(positions), 2 * half, 2 * half, dtype=torch.float64)
            for i in range(half):
                angle, j = positions.double() / base ** (i / half), i + half
                matrices[:, i, i] = matrices[:, j, j] = angle.cos()
                matrices[:, i, j], matrices[:, j, i] = -angle.sin(), angle.sin()
            return torch.einsum("pij,...pj->...pi", matrices, x.double()).to(x.dtype)
        """,
    ),
    RightAnswer(
        "rope-by-swapping-halves-in-the-inputs-dtype",
        "rope",
        """
        def rope(x, positions, base=10000.0):
            half = x.size(-1) // 2
            speeds = torch.exp(-math.log(base) * torch.arange(half).to(x.device) / half)
            angles = torch.outer(positions.float(), speeds).repeat(1, 2)
            swapped = torch.cat([-x[..., half:], x[..., :half]], -1)
            return x * angles.cos().to(x.dtype) + swapped * angles.sin().to(x.dtype)
        """,
    ),
    RightAnswer(
        "rotary-attention-on-torchs-kernel",
        "RotaryAttention",
        {ATTEND: "heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)"},
    ),
    RightAnswer(
        "rotary-attention-counting-from-one",
        "RotaryAttention",
        {"arange(length,": "arange(1, length + 1,"},
    ),
    RightAnswer(
        "prenorm-on-torchs-norm",
        "Block",
        {f"{name} = RMSNorm": f"{name} = nn.RMSNorm" for name in ("attention_norm", "feed_norm")},
    ),
    RightAnswer(
        "tied-through-a-linear-layer",
        "LanguageModel",
        with_head("self.head.weight = self.tokens.weight"),
    ),
    RightAnswer(
        "tied-to-a-head-that-is-made-first",
        "LanguageModel",
        {
            TABLE: NEXT_LINE.join([NEW_HEAD, TABLE, "self.tokens.weight = self.head.weight"]),
            LOGITS: "self.head(self.norm(x))",
        },
    ),
    RightAnswer(
        "tied-by-a-second-name",
        "LanguageModel",
        {
            TABLE: f"{TABLE}{NEXT_LINE}self.table = self.tokens.weight",
            LOGITS: 'einsum(self.norm(x), self.table, "b t d, v d -> b t v")',
        },
    ),
    RightAnswer(
        "rms-by-dividing-in-steps",
        "RMSNorm",
        {
            f"normed = wide {DIVIDE}": """squares = wide * wide
        total = squares.sum(dim=-1, keepdim=True)
        mean_square = total / x.size(-1)
        rms = torch.sqrt(mean_square + self.eps)
        normed = wide / rms"""
        },
    ),
    RightAnswer(
        "rms-gain-before-dividing",
        "RMSNorm",
        {
            f"normed = wide {DIVIDE}": f"rms = ({MEAN_SQUARE} + self.eps).sqrt()",
            "normed * self.weight": "self.weight * wide / rms",
        },
    ),
    RightAnswer(
        "rope-as-on-hugging-face",
        "rope",
        """
        def rope(x, positions, base=10000.0):
            dim = x.shape[-1]
            half = dim // 2
            exponents = torch.arange(0, dim, 2, device=x.device).float() / dim
            powers = base**exponents
            inv_freq = 1.0 / powers
            freqs = torch.outer(positions.float(), inv_freq)
            emb = torch.cat((freqs, freqs), dim=-1)
            x1, x2 = x[..., :half], x[..., half:]
            rotated = torch.cat((-x2, x1), dim=-1)
            return (x * emb.cos() + rotated * emb.sin()).to(x.dtype)
        """,
    ),
    RightAnswer(
        "rope-by-pair-numbers-into-a-new-tensor",
        "rope",
        """
        def rope(x, positions, base=10000.0):
            d_head = x.shape[-1]
            half = d_head // 2
            i = torch.arange(half, device=x.device)
            omega = base ** (-2 * i / d_head)
            theta = positions.unsqueeze(1) * omega.unsqueeze(0)
            a, b = x[..., :half], x[..., half:]
            result = torch.zeros_like(x)
            result[..., :half] = a * theta.cos() - b * theta.sin()
            result[..., half:] = a * theta.sin() + b * theta.cos()
            return result
        """,
    ),
    RightAnswer(
        "rotary-attention-as-in-nanogpt",
        "RotaryAttention",
        {
            **by_hand("q @ k.mT * (1.0 / math.sqrt(d_head))", f"{NEW_MASK}.tril() == 0"),
            "length = x.shape[-2]": """batch, length, d_model = x.shape
        d_head = d_model // self.n_heads
        shape = (batch, length, self.n_heads, d_head)""",
            Q: "self.w_q(x).view(shape).transpose(1, 2)",
            K: "self.w_k(x).view(shape).transpose(1, 2)",
            V: "self.w_v(x).view(shape).transpose(1, 2)",
            "merge_heads(heads)": "heads.transpose(1, 2).contiguous().view(x.shape)",
        },
    ),
    RightAnswer(
        "rotary-attention-scaled-first-with-an-additive-mask",
        "RotaryAttention",
        {
            ATTEND: f"""scaled = q * q.shape[-1] ** -0.5
        future = {NEW_MASK}.triu(1).bool()
        penalty = x.new_zeros(length, length).masked_fill(future, -math.inf)
        scores = scaled @ k.mT
        heads = (scores + penalty).softmax(dim=-1) @ v"""
        },
    ),
    RightAnswer(
        "rotary-attention-head-by-head",
        "RotaryAttention",
        {
            ATTEND: f"""mask = {MASK}
        each = []
        for i in range(self.n_heads):
            each.append(masked_attention(q[:, i], k[:, i], v[:, i], mask)[0])""",
            "merge_heads(heads)": "torch.cat(each, dim=-1)",
        },
    ),
    RightAnswer(
        "rotary-attention-with-a-mask-that-grows",
        "RotaryAttention",
        {
            "= rope_base": f"= rope_base{NEXT_LINE}self.register_buffer('mask', causal_mask(256))",
            MASK: f"self.mask[:length, :length] if length <= 256 else {MASK}",
        },
    ),
]

STEPS = {
    "RMSNorm": {
        "wide.square()": "the squares",
        MEAN_SQUARE: "the mean square",
        f"{MEAN_SQUARE} + self.eps": "the mean square with eps added",
        "normed": "the normalised token",
    },
    "SwiGLU": {
        "self.gate(x)": "the gate",
        "F.silu(self.gate(x))": "the bent gate",
        GATED: "the product of the two branches",
    },
    "rope": {
        "frequencies": "the frequencies",
        "positions[:, None] * frequencies": "the angles",
        "angles.cos()": "the cosines",
        "angles.sin()": "the sines",
        TURNED: "the turned vectors",
    },
    "RotaryAttention": {
        Q: "the queries split into heads",
        "q": "the rotated queries",
        "k": "the rotated keys",
        "v": "the values split into heads",
        "heads": "the heads' results",
        "merge_heads(heads)": "the merged heads",
    },
    "Block": {
        "self.attention_norm(x)": "the attention's input",
        ATTENTION_EDIT: "the attention's edit",
        f"x + {ATTENTION_EDIT}": "the first sum",
        "self.feed_norm(x)": "the feed-forward network's input",
        FEED_EDIT: "the feed-forward network's edit",
    },
    "LanguageModel": {
        "self.tokens(ids)": "the embeddings",
        "layer(x)": "each block's result",
        "self.norm(x)": "the final vectors after the closing norm",
    },
}

QUIZ_NOTES = {
    1: {
        "a": "One of the two begins by subtracting something. What becomes of the 10 there?",
        "b": "Work out the first step of LayerNorm for (11, 13, 15, 17).",
        "c": "LayerNorm removes the 10 with the mean. RMSNorm sees a new direction.",
        "d": "Both ignore a token's scale. Is adding 10 a change of scale?",
    },
    2: {
        "a": "The key is still four places before the query, and nothing else matters.",
        "b": "The distance is the same. Is the picture in section 3 symmetric about its diagonal?",
        "c": "This keeps the ratio of the positions. What happens to the angle between the arrows?",
        "d": "Each arrow turns by its own position. Compare the angle between them in both cases.",
    },
    3: {
        "a": "That is true of an embedding that has one job. Where else is this table used?",
        "b": "Cross-entropy involves the label's logit. Does it involve only that one?",
        "c": "The norm acts on the stream, and leaves the parameters alone.",
        "d": "As part of the head, the row is in every softmax, and always as a wrong answer.",
    },
    4: {
        "a": "`rope` has no parameters, and returns the shape that it was given.",
        "b": "They do, but does each channel turn with the same partner and at the same speed?",
        "c": "The first token sees only itself. Later ones get wrong scores, with no warning.",
        "d": "Which keys can the first token see, and what weight do they get?",
    },
}
