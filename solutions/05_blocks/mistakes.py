"""Lesson 5: known wrong answers, unusual right ones, and what to say about each quiz option."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

MEAN = "wide.mean(dim=-1, keepdim=True)"
VARIANCE = "(centred * centred).mean(dim=-1, keepdim=True)"
DIVIDE = "* torch.rsqrt(variance + self.eps)"
AFFINE = "normed * self.weight + self.bias"
NETWORK = "self.down(F.relu(self.up(x)))"
PRE = "x + self.dropout(sublayer(self.norm(x)))"
POST = "self.norm(x + self.dropout(sublayer(x)))"
DROPOUT = "nn.Dropout(dropout)"
ATTEND = "self.self_attention(h, h, h, mask)[0]"
FIRST_HALF = f"self.self_residual(x, lambda h: {ATTEND})"
SECOND_HALF = "self.feed_residual(x, self.feed_forward)"
FEED_RESIDUAL = "self.feed_residual = Residual(d_model, dropout, norm_first)"

MISTAKES = [
    Mistake(
        "ln-unbiased-variance",
        "LayerNorm",
        {VARIANCE: "wide.var(dim=-1, keepdim=True)"},
        "Your variance divides by d_model − 1, as torch's `var` and `std` do by default. "
        "LayerNorm's variance is a plain mean over the features.",
    ),
    Mistake(
        "ln-std-plus-eps",
        "LayerNorm",
        {DIVIDE: "/ (wide.std(dim=-1, keepdim=True) + self.eps)"},
        "Two things differ from the formula. Your standard deviation divides by d_model − 1, as "
        "torch's `std` does by default. And `eps` is added after the root, not under it.",
    ),
    Mistake(
        "ln-eps-outside",
        "LayerNorm",
        {DIVIDE: "/ (variance.sqrt() + self.eps)"},
        "You add `eps` to the standard deviation, after the root. It belongs with the variance. "
        "The difference shows only when the variance is small or `eps` is large.",
    ),
    Mistake(
        "ln-no-eps",
        "LayerNorm",
        {"variance + self.eps": "variance"},
        "Your numbers are those of dividing by the bare standard deviation: the `eps` that is "
        "given has no effect. It is there so that a token whose features are all equal doesn't "
        "give 0/0.",
    ),
    Symptom("ln-eps-hard-coded", "LayerNorm", {"+ self.eps": "+ 1e-5"}, "`eps` has no effect"),
    Mistake(
        "ln-across-tokens",
        "LayerNorm",
        {
            MEAN: "wide.mean(dim=(-2, -1), keepdim=True)",
            VARIANCE: "centred.square().mean(dim=(-2, -1), keepdim=True)",
        },
        "You take one mean and one variance for a whole sentence, so its tokens affect each other, "
        "padding and later words included. Each token is normalised alone.",
    ),
    Mistake(
        "ln-no-root",
        "LayerNorm",
        {DIVIDE: "/ (variance + self.eps)"},
        "You divide by the variance itself. A token that is ten times as large has a hundred times "
        "the variance, so its size does not cancel.",
    ),
    Mistake(
        "ln-sum-of-squares",
        "LayerNorm",
        {"centred).mean(": "centred).sum("},
        "You add the squares up where the variance averages them, so each token gets length 1 "
        "instead of variance 1.",
    ),
    Mistake(
        "ln-variance-not-centred",
        "LayerNorm",
        {"(centred * centred)": "(wide * wide)"},
        "Your variance averages the squares of the features themselves. It should measure how far "
        "they lie from their mean.",
    ),
    Mistake(
        "ln-bias-before-gain",
        "LayerNorm",
        {AFFINE: "(normed + self.bias) * self.weight"},
        "You add the bias before you multiply by the gain, so the bias is scaled too.",
    ),
    Mistake(
        "ln-gain-and-bias-unused",
        "LayerNorm",
        {AFFINE: "normed"},
        "Your result is the normalised token itself: `weight` and `bias` have no effect on it.",
    ),
    Symptom("ln-gain-starts-random", "LayerNorm", {"ones": "randn"}, "does not start at 1"),
    Symptom("ln-bias-starts-at-one", "LayerNorm", {"zeros": "ones"}, "does not start at 0"),
    Symptom(
        "ln-gain-not-a-parameter",
        "LayerNorm",
        {"nn.Parameter(torch.ones(d_model))": "torch.ones(d_model)"},
        "not registered",
    ),
    Symptom(
        "ln-one-pass-variance",
        "LayerNorm",
        {VARIANCE: f"wide.square().mean(dim=-1, keepdim=True) - {MEAN} ** 2"},
        "difference of two huge numbers",
    ),
    Symptom("ln-fp16-square", "LayerNorm", {"x.float()": "x"}, "wider dtype"),
    Symptom("ln-stays-float32", "LayerNorm", {".to(x.dtype)": ""}, "its dtype"),
    Symptom("ln-mean-detached", "LayerNorm", {MEAN: f"{MEAN}.detach()"}, "gradient of `x`"),
    Symptom(
        "ln-built-in",
        "LayerNorm",
        {f"centred {DIVIDE}": "F.rms_norm(centred, x.shape[-1:], eps=self.eps)"},
        "off limits",
    ),
    Mistake(
        "ffn-no-activation",
        "FeedForward",
        {NETWORK: "self.down(self.up(x))"},
        "No ReLU acts between your two layers, so together they are just one linear map.",
    ),
    Mistake(
        "ffn-relu-after-down",
        "FeedForward",
        {NETWORK: "F.relu(self.down(self.up(x)))"},
        "Your ReLU comes after both layers. They merge into one linear map, and the output can "
        "never be negative. It is the hidden units that need the bend.",
    ),
    Mistake(
        "ffn-relu-twice",
        "FeedForward",
        {NETWORK: f"F.relu({NETWORK})"},
        "A second ReLU acts on your output, so the network could only ever raise a feature and "
        "never lower it. Only the hidden units are bent.",
    ),
    Mistake(
        "ffn-gelu-for-relu",
        "FeedForward",
        {"F.relu": "F.gelu"},
        "Your activation is GELU. Many later models use it, but this network is the paper's.",
    ),
    Mistake(
        "ffn-adds-input",
        "FeedForward",
        {NETWORK: f"x + {NETWORK}"},
        "You add the input to the output. That is the job of `Residual`, so a block would add it "
        "twice.",
    ),
    Mistake(
        "norm-order-swapped",
        "Residual",
        {"if self.norm_first": "if not self.norm_first"},
        "Your two orders have changed places: `norm_first=False` gives Pre-LN, and True gives "
        "Post-LN. The name says whether the norm comes before the sublayer.",
    ),
    Mistake(
        "residual-ignores-norm-first",
        "Residual",
        {"= norm_first": "= False"},
        "You compute Post-LN even when `norm_first` is True. Is the flag stored, and then used?",
    ),
    Mistake(
        "preln-residual-from-normed",
        "Residual",
        {PRE: f"self.norm(x) + {PRE.removeprefix('x + ')}"},
        "In Pre-LN, your skip path carries the normalised tensor. Only the sublayer should see "
        "that: its edit is added to `x` as it came in. Have you overwritten `x`?",
    ),
    Mistake(
        "postln-norms-the-edit",
        "Residual",
        {POST: "x + self.norm(self.dropout(sublayer(x)))"},
        "In Post-LN, you normalise the sublayer's edit and add `x` afterwards. The norm should see "
        "the whole sum.",
    ),
    Mistake(
        "residual-has-no-skip",
        "Residual",
        {PRE: PRE.removeprefix("x + "), POST: POST.replace("x + ", "")},
        "The sublayer's output replaces `x`, instead of being added to it. There is no skip path.",
    ),
    Symptom(
        "dropout-in-eval",
        "Residual",
        {DROPOUT: "lambda edit: F.dropout(edit, dropout)"},
        "Is dropout still on?",
    ),
    Symptom(
        "residual-dropout-on-the-sum",
        "Residual",
        {POST: "self.norm(self.dropout(x + sublayer(x)))"},
        "reach `x` on the skip path",
    ),
    Symptom(
        "residual-dropout-before-sublayer",
        "Residual",
        {PRE: "x + sublayer(self.dropout(self.norm(x)))"},
        "act before the sublayer",
    ),
    Symptom(
        "residual-dropout-missing",
        "Residual",
        {PRE: "x + sublayer(self.norm(x))"},
        "your Pre-LN gives equal tokens equal results",
    ),
    Symptom(
        "residual-dropout-not-rescaled",
        "Residual",
        {DROPOUT: "lambda e: e * (torch.rand_like(e) >= dropout) if self.training else e"},
        "survivors scaled up",
    ),
    Symptom(
        "residual-adds-in-place",
        "Residual",
        {f"return {POST}": "x += self.dropout(sublayer(x))\n        return self.norm(x)"},
        "changes its input `x`",
    ),
    Mistake(
        "preln-only-query-normed",
        "EncoderLayer",
        {"(h, h, h,": "(h, x, x,"},
        "In Pre-LN, only your queries come from the normalised tokens. The keys and values come "
        "from the block's raw input. All three should use what the connection hands over.",
    ),
    Mistake(
        "block-attends-to-raw-input",
        "EncoderLayer",
        {"(h, h, h,": "(x, x, x,"},
        "Your attention reads the block's raw input, and ignores the tensor that the connection "
        "hands it. In Post-LN the two are equal, but in Pre-LN the norm is bypassed.",
    ),
    Mistake(
        "norm-shared",
        "EncoderLayer",
        {SECOND_HALF: "self.self_residual(x, self.feed_forward)"},
        "Both sublayers go through the norm of `self_residual`, so they share one gain and bias, "
        "and the norm of `feed_residual` is never used.",
    ),
    Symptom(
        "block-connections-are-one-object",
        "EncoderLayer",
        {FEED_RESIDUAL: "self.feed_residual = self.self_residual"},
        "one and the same",
    ),
    Mistake(
        "block-feed-forward-first",
        "EncoderLayer",
        {
            f"x = {FIRST_HALF}": f"x = {SECOND_HALF}",
            f"return {SECOND_HALF}": f"return {FIRST_HALF}",
        },
        "Your FFN runs before the attention. A token should gather information first, and then "
        "compute with it.",
    ),
    Mistake(
        "block-attention-discarded",
        "EncoderLayer",
        {f"x = {FIRST_HALF}": FIRST_HALF},
        "The FFN's connection is given the block's original input, so nothing from the attention's "
        "half reaches the output.",
    ),
    Mistake(
        "block-drops-the-mask",
        "EncoderLayer",
        {"h, mask)": "h)"},
        "Your block accepts a mask but attends as if it had none, so hidden tokens are seen. The "
        "attention can only obey a mask that is passed to it.",
    ),
    Symptom("block-edit-is-a-pair", "EncoderLayer", {"mask)[0]": "mask)"}, "A tuple is used"),
    Symptom(
        "block-norm-first-reaches-one",
        "EncoderLayer",
        {FEED_RESIDUAL: "self.feed_residual = Residual(d_model, dropout)"},
        "`norm_first` reach both",
    ),
    Symptom(
        "block-drops-twice",
        "EncoderLayer",
        {ATTEND: f"self.self_residual.dropout({ATTEND})"},
        "a second dropout",
    ),
    Symptom(
        "residual-dropout-in-place",
        "Residual",
        {"nn.Dropout(dropout)": "nn.Dropout(dropout, inplace=True)"},
        "the sublayer's result in place",
    ),
    Symptom(
        "ln-mean-without-keepdim",
        "LayerNorm",
        {f"centred = wide - {MEAN}": "mean = wide.mean(dim=-1)\n        centred = wide - mean"},
        "`keepdim`",
    ),
    Symptom(
        "ln-centres-in-float16",
        "LayerNorm",
        {f"wide - {MEAN}": "(x - x.mean(dim=-1, keepdim=True)).float()"},
        "wider dtype",
    ),
    Mistake(
        "ln-along-the-length",
        "LayerNorm",
        {
            MEAN: "wide.mean(dim=1, keepdim=True)",
            VARIANCE: "centred.square().mean(dim=1, keepdim=True)",
        },
        "You take each mean and variance along axis 1, which in a batch runs over a sentence's "
        "tokens. A token's own features lie along the last axis.",
    ),
    Mistake(
        "ln-mean-not-subtracted",
        "LayerNorm",
        {"normed = centred": "normed = wide"},
        "You divide the features themselves by the standard deviation. It is their distances from "
        "the token's mean that are divided.",
    ),
    Mistake(
        "block-inverts-the-mask",
        "EncoderLayer",
        {"h, mask)": "h, None if mask is None else ~mask)"},
        "Your block attends to the keys where the mask is False, and hides the others. In this "
        "course True means may attend, for the block and for the attention alike.",
    ),
    Symptom(
        "block-mask-of-floats",
        "EncoderLayer",
        {"h, mask)": "h, None if mask is None else mask.float())"},
        "boolean",
    ),
    Mistake(
        "block-adds-its-own-skips",
        "EncoderLayer",
        {f"x = {FIRST_HALF}": f"x = x + {FIRST_HALF}", SECOND_HALF: f"x + {SECOND_HALF}"},
        "You add each connection's input to its result. A `Residual` has already added it, so the "
        "skip path is taken twice.",
    ),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "ln-by-sums-step-by-step",
        "LayerNorm",
        """
        class LayerNorm(nn.Module):
            def __init__(self, d_model, eps=1e-5):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(d_model))
                self.bias = nn.Parameter(torch.zeros(d_model))
                self.eps = eps

            def forward(self, x):
                h = x.to(torch.float32)
                total = h.sum(dim=-1)
                mean = total / h.shape[-1]
                distance = h - mean.unsqueeze(-1)
                squares = distance**2
                sum_of_squares = squares.sum(dim=-1)
                variance = sum_of_squares / h.shape[-1]
                std = torch.sqrt(variance + self.eps)
                weighted = self.weight * distance
                scaled = weighted / std.unsqueeze(-1)
                return (scaled + self.bias).to(x.dtype)
        """,
    ),
    RightAnswer(
        "ln-by-squaring-the-std",
        "LayerNorm",
        {VARIANCE: "wide.std(dim=-1, keepdim=True, correction=0) ** 2"},
    ),
    RightAnswer(
        "block-with-a-default-mask",
        "EncoderLayer",
        {
            f"x = {FIRST_HALF}": f"""if mask is None:
            mask = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device)
        x = {FIRST_HALF}"""
        },
    ),
    RightAnswer(
        "ln-by-var-mean",
        "LayerNorm",
        """
        class LayerNorm(nn.Module):
            def __init__(self, d_model, eps=1e-5):
                super().__init__()
                self.bias = nn.Parameter(torch.empty(d_model))
                self.weight = nn.Parameter(torch.empty(d_model))
                nn.init.zeros_(self.bias)
                nn.init.ones_(self.weight)
                self.epsilon = eps

            def forward(self, x):
                var, mean = torch.var_mean(x.float(), -1, correction=0, keepdim=True)
                unit = (x.float() - mean) * (var + self.epsilon).rsqrt()
                return self.weight * unit.type_as(x) + self.bias
        """,
    ),
    RightAnswer(
        "ln-in-float64-with-sqrt",
        "LayerNorm",
        {"x.float()": "x.double()", DIVIDE: "/ torch.sqrt(variance + self.eps)"},
    ),
    RightAnswer(
        "ln-by-vector-length",
        "LayerNorm",
        {VARIANCE: "centred.norm(dim=-1, keepdim=True) ** 2 / x.shape[-1]"},
    ),
    RightAnswer(
        "ln-as-one-scale-and-shift",
        "LayerNorm",
        {f"centred {DIVIDE}": f"wide {DIVIDE} - {MEAN} {DIVIDE}"},
    ),
    RightAnswer(
        "ffn-by-einsum-and-clamp",
        "FeedForward",
        {
            f"return {NETWORK}": """hidden = einsum(x, self.up.weight, "... d, f d -> ... f")
        return (hidden + self.up.bias).clamp(min=0) @ self.down.weight.T + self.down.bias"""
        },
    ),
    RightAnswer("ffn-with-in-place-relu", "FeedForward", {"F.relu": "nn.ReLU(inplace=True)"}),
    RightAnswer(
        "residual-on-torchs-norm-and-functional-dropout",
        "Residual",
        """
        class Residual(nn.Module):
            def __init__(self, d_model, dropout=0.0, norm_first=False):
                super().__init__()
                self.norm, self.p, self.pre = nn.LayerNorm(d_model), dropout, norm_first

            def forward(self, x, sublayer):
                edit = sublayer(self.norm(x) if self.pre else x)
                total = F.dropout(edit, self.p, self.training) + x
                return total if self.pre else self.norm(total)
        """,
    ),
    RightAnswer(
        "residual-with-handwritten-dropout",
        "Residual",
        {
            DROPOUT: "lambda e: "
            "e * (torch.rand_like(e) >= dropout) / (1 - dropout) if self.training else e"
        },
    ),
    RightAnswer(
        "block-with-an-inner-function",
        "EncoderLayer",
        {
            f"x = {FIRST_HALF}": """def attend(tokens):
            output, _ = self.self_attention(query=tokens, key=tokens, value=tokens, mask=mask)
            return output

        x = self.self_residual(x, sublayer=attend)"""
        },
    ),
    RightAnswer(
        "block-wired-by-hand",
        "EncoderLayer",
        {
            f"x = {FIRST_HALF}": """first = self.self_residual
        h = first.norm(x) if first.norm_first else x
        x = x + first.dropout(self.self_attention(h, h, h, mask)[0])
        x = x if first.norm_first else first.norm(x)"""
        },
    ),
]

STEPS = {
    "LayerNorm": {
        MEAN: "each token's mean",
        "centred": "the distances from the mean",
        "variance": "the variance",
        "normed": "the normalised token",
    },
    "FeedForward": {
        "self.up(x)": "the hidden units",
        "F.relu(self.up(x))": "the hidden units after the bend",
    },
    "Residual": {
        "self.norm(x)": "the normalised input",
        "sublayer(self.norm(x))": "the sublayer's edit",
        "sublayer(x)": "the sublayer's edit",
        "x + self.dropout(sublayer(x))": "the sum of the input and the edit",
    },
    "EncoderLayer": {
        FIRST_HALF: "the result of the attention's connection",
        SECOND_HALF: "the result of the feed-forward network's connection",
    },
}

QUIZ_NOTES = {
    1: {
        "a": "That is one for each sentence. Would its words then be independent of each other?",
        "b": "That is one for each feature, which is what BatchNorm does.",
        "c": "There is one for each token, and there are 8 × 20 tokens.",
        "d": "That would average along each sentence. Which axis does your code reduce?",
    },
    2: {
        "a": "Everything else treats each token alone, which is why only attention needs a mask.",
        "b": "The FFN mixes features. Does its formula mention a second token?",
        "c": "Look again at the heat maps in section 1. Which rows moved?",
    },
    3: {
        "a": "Put zero in place of the sublayer's output in both formulas, and see what is left.",
        "b": "In one of the two diagrams, the skip arrow is followed by something.",
        "c": "Pre-LN's norm is on the sublayer's branch. Post-LN's is on the stream itself.",
        "d": "In one of the two diagrams, the skip arrow leads straight to the output.",
    },
    4: {
        "a": "The hidden units are not kept, but the weights that make them are. Look at `up`.",
        "b": "That would be so if the FFN held a third of the parameters. Look at the bars again.",
        "c": "The FFN goes from 8d² to 16d² and attention stays at 4d², so 12d² becomes 20d².",
        "d": "Not every part of the block depends on d_ff.",
    },
}
