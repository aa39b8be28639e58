"""Lesson 1: known wrong answers, unusual right ones, and what to say about each quiz option."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

SHIFTED = "(x - x.amax(dim=dim, keepdim=True))"
TOTAL = "exp.sum(dim=dim, keepdim=True)"
NORMALISED = f"exp / {TOTAL}"
SCORES = "q @ k.transpose(-2, -1) / math.sqrt(d_k)"
WEIGHTS = "softmax(attention_scores(q, k), dim=-1)"
ATTEND = "attention(self.w_q(x), self.w_k(x), self.w_v(x))"
NO_KEEPDIM = (
    "On a square matrix, a row's maximum or total is applied down a column, and not along that "
    "row. Shapes line up from the right. Does every reduction keep its axis, with `keepdim=True`?"
)
NO_EXPONENTIAL = (
    "Your weights are scores divided by their total, with no exponential taken. A score can be "
    "negative, and it is the exponential that makes every weight positive."
)
UNSCALED = "Your weights are too sharp, because the scores reach the softmax without being scaled."
SCALED_TWICE = (
    "Your weights are too flat: the dot products end up divided by d_k, not by its root. Are they "
    "scaled twice? `attention_scores` scales them already."
)
OVER_QUERIES = (
    "Your weights sum to 1 down each column, over the queries. It is each query that should share "
    "out a weight of 1, among the keys."
)
NO_SOFTMAX = (
    "You use the scores as weights. They can be negative and don't sum to 1, so the output is not "
    "an average of the values."
)


def attend_with(weights):
    """Replace the module's call of `attention` with weights that are worked out on the spot."""
    return {
        f"return {ATTEND}": f"""q, k, v = self.w_q(x), self.w_k(x), self.w_v(x)
        weights = {weights}
        return weights @ v, weights"""
    }


STEPS = {
    "softmax": {
        "x - x.amax(dim=dim, keepdim=True)": "the shifted scores",
        "exp": "the exponentials of the shifted scores",
        TOTAL: "the totals of the exponentials",
        NORMALISED: "the weights",
    },
    "attention_scores": {
        "q @ k.transpose(-2, -1)": "the dot products",
        SCORES: "the scaled scores",
    },
    "attention": {
        "attention_scores(q, k)": "the scaled scores",
        "weights": "the weights",
        "weights @ v": "the weighted average of the values",
    },
    "SelfAttention": {
        "self.w_q(x)": "the queries",
        "self.w_k(x)": "the keys",
        "self.w_v(x)": "the values",
    },
}

MISTAKES = [
    Symptom("softmax-no-max-shift", "softmax", {SHIFTED: "x"}, "Do you shift the scores"),
    Symptom("softmax-global-max", "softmax", {SHIFTED: "(x - x.max())"}, "underflows to 0/0"),
    Symptom("softmax-shifts-by-mean", "softmax", {"amax": "mean"}, "large enough for `exp`"),
    Symptom("softmax-max-is-a-pair", "softmax", {"amax": "max"}, "values and indices"),
    Mistake("softmax-no-keepdim", "softmax", {TOTAL: "exp.sum(dim=dim)"}, NO_KEEPDIM),
    Mistake("softmax-max-without-keepdim", "softmax", {SHIFTED: "(x - x.amax(dim))"}, NO_KEEPDIM),
    Mistake(
        "softmax-never-keepdim",
        "softmax",
        {SHIFTED: "(x - x.amax(dim))", TOTAL: "exp.sum(dim)"},
        NO_KEEPDIM,
    ),
    Mistake(
        "softmax-unshifted-without-keepdim",
        "softmax",
        {SHIFTED: "x", TOTAL: "exp.sum(dim)"},
        NO_KEEPDIM,
    ),
    Mistake("softmax-no-exponential", "softmax", {f"{SHIFTED}.exp()": "x"}, NO_EXPONENTIAL),
    Mistake("softmax-shift-without-exponential", "softmax", {".exp()": ""}, NO_EXPONENTIAL),
    Symptom(
        "softmax-shifts-by-magnitude", "softmax", {"x.amax": "x.abs().amax"}, "underflows to 0/0"
    ),
    Symptom("softmax-squeezes", "softmax", {NORMALISED: f"({NORMALISED}).squeeze()"}, "of size 1"),
    Symptom(
        "softmax-in-place",
        "softmax",
        {f"exp = {SHIFTED}": "x -= x.amax(dim=dim, keepdim=True)\n    exp = x"},
        "changes its input `x`",
    ),
    Symptom("softmax-stays-float32", "softmax", {".exp()": ".float().exp()"}, "its dtype"),
    Symptom("softmax-detached-total", "softmax", {TOTAL: f"{TOTAL}.detach()"}, "gradient of `x`"),
    Symptom("softmax-built-in", "softmax", {NORMALISED: "x.softmax(dim)"}, "off limits"),
    Symptom("softmax-adds-epsilon", "softmax", {TOTAL: f"({TOTAL} + 1e-4)"}, "nothing needs to be"),
    Symptom("softmax-no-return", "softmax", {"return exp": "exp"}, "returned None"),
    Symptom("softmax-fixed-axis-1", "softmax", {"exp = ": "dim = 1\n    exp = "}, "number of axes"),
    Mistake(
        "softmax-fixed-axis",
        "softmax",
        {"exp = ": "dim = min(1, x.ndim - 1)\n    exp = "},
        "Your softmax always works along axis 1. That is the last axis of a matrix, but not of a "
        "tensor with more axes, and it ignores what `dim` asks for.",
    ),
    Mistake(
        "softmax-ignores-dim",
        "softmax",
        {"exp = ": "dim = -1\n    exp = "},
        "Your softmax always works along the last axis, whatever `dim` says.",
    ),
    Mistake(
        "softmax-global-sum",
        "softmax",
        {TOTAL: "exp.sum()"},
        "You divide by the total of the whole tensor, so all the rows together sum to 1. Each row "
        "should share out a weight of 1 by itself.",
    ),
    Mistake(
        "softmax-over-everything",
        "softmax",
        {SHIFTED: "(x - x.max())", TOTAL: "exp.sum()"},
        "You treat the whole tensor as one long row, so all its entries together sum to 1. Each "
        "row should share out a weight of 1 by itself.",
    ),
    Mistake(
        "softmax-not-normalised",
        "softmax",
        {NORMALISED: "exp"},
        "You return the exponentials themselves. They are positive, but they don't yet sum to 1.",
    ),
    Mistake(
        "softmax-divides-by-mean",
        "softmax",
        {"exp.sum(": "exp.mean("},
        "Your weights average 1, where they should add up to 1. What do you divide by?",
    ),
    Mistake(
        "softmax-shifts-numerator-only",
        "softmax",
        {TOTAL: "x.exp().sum(dim=dim, keepdim=True)"},
        "The scores are shifted above the fraction bar, but not below it. A shift cancels only if "
        "both see the same scores.",
    ),
    Mistake(
        "softmax-divides-by-scores",
        "softmax",
        {TOTAL: "x.sum(dim=dim, keepdim=True)"},
        "You divide by the total of the scores. For weights that sum to 1, the total must be of "
        "the same things that you are dividing.",
    ),
    Mistake(
        "softmax-sign-flipped",
        "softmax",
        {SHIFTED: "(x.amax(dim=dim, keepdim=True) - x)"},
        "The lowest score gets the most weight, so the scores have changed sign on the way. Is a "
        "subtraction the wrong way round?",
    ),
    Mistake(
        "softmax-divides-by-max",
        "softmax",
        {"x - x.amax": "x / x.amax"},
        "You divide the scores by their maximum. That changes the differences between them, and so "
        "the weights. Only a shift leaves a softmax as it was.",
    ),
    Mistake(
        "scale-missing",
        "attention_scores",
        {" / math.sqrt(d_k)": ""},
        "These are the plain dot products, with no scale. Their size grows with the width of the "
        "vectors, which saturates the softmax.",
    ),
    Mistake(
        "scale-no-sqrt",
        "attention_scores",
        {"math.sqrt(d_k)": "d_k"},
        "Your dot products end up divided by d_k itself. That is their variance, not their typical "
        "size, so your scores shrink as the vectors get wider.",
    ),
    Mistake(
        "scale-multiplied",
        "attention_scores",
        {"/ math": "* math"},
        "Your dot products end up multiplied by √d_k, so the scores grow with the width even "
        "faster than with no scale.",
    ),
    Mistake(
        "scale-by-queries",
        "attention_scores",
        {"q.shape[-1]": "q.shape[-2]"},
        "You scale by the root of the number of queries. d_k is the number of features in each.",
    ),
    Mistake(
        "scale-by-keys",
        "attention_scores",
        {"q.shape[-1]": "k.shape[-2]"},
        "You scale by the root of the number of keys. d_k is the number of features in each. If "
        "you read it after a transpose, the axes have moved.",
    ),
    Mistake(
        "scale-by-axis-1",
        "attention_scores",
        {"q.shape[-1]": "q.shape[1]"},
        "You read d_k from axis 1. That is the feature axis only when there is no batch axis.",
    ),
    Mistake(
        "scale-rounded-down",
        "attention_scores",
        {"math.sqrt(d_k)": "int(math.sqrt(d_k))"},
        "Your divisor is √d_k rounded down to a whole number. It need not be one.",
    ),
    Mistake(
        "scale-power-precedence",
        "attention_scores",
        {"math.sqrt(d_k)": "d_k ** 1 / 2"},
        "Your dot products end up divided by 2·d_k. Did you write `d ** 1/2`? Python reads that as "
        "`(d ** 1) / 2`.",
    ),
    Mistake(
        "scores-transposed",
        "attention_scores",
        {"q @ k.": "k @ q."},
        "Your scores have a row for each key and a column for each query: the wrong way round.",
    ),
    Mistake(
        "scores-reshape-for-transpose",
        "attention_scores",
        {"k.transpose(-2, -1)": "k.reshape(*k.shape[:-2], d_k, -1)"},
        "You reshape the keys where a transpose is needed. The shape comes out right, but a "
        "reshape keeps the numbers in order, so features of different keys get mixed.",
    ),
    Mistake(
        "scores-already-softmaxed",
        "attention_scores",
        {SCORES: f"({SCORES}).softmax(-1)"},
        "You return weights. This exercise stops one step earlier, at the scores.",
    ),
    Symptom("scores-dot-T", "attention_scores", {".transpose(-2, -1)": ".T"}, "the last two"),
    Symptom("scale-by-caret", "attention_scores", {"math.sqrt(d_k)": "d_k ^ 0.5"}, "`**`"),
    Symptom("scores-squeezed", "attention_scores", {SCORES: f"({SCORES}).squeeze()"}, "of size 1"),
    Symptom(
        "scores-no-transpose", "attention_scores", {".transpose(-2, -1)": ""}, "matrix product"
    ),
    Symptom(
        "scale-on-the-cpu",
        "attention_scores",
        {"math.sqrt(d_k)": "torch.tensor([d_k], dtype=q.dtype).sqrt()"},
        "would fail on a GPU",
    ),
    Mistake(
        "softmax-over-queries",
        "attention",
        {"dim=-1": "dim=-2"},
        OVER_QUERIES,
    ),
    Mistake(
        "attention-softmax-axis-1",
        "attention",
        {"dim=-1": "dim=1"},
        "Your softmax runs along axis 1. That is the keys' axis only when there is no batch axis.",
    ),
    Mistake(
        "attention-unscaled",
        "attention",
        {"attention_scores(q, k)": "q @ k.mT"},
        UNSCALED,
    ),
    Mistake(
        "attention-scaled-twice",
        "attention",
        {"attention_scores(q, k)": "attention_scores(q, k) / q.shape[-1] ** 0.5"},
        SCALED_TWICE,
    ),
    Mistake(
        "attention-scaled-by-values",
        "attention",
        {"attention_scores(q, k)": "q @ k.mT / v.shape[-1] ** 0.5"},
        "You scale by the width of the values. The size of a score comes from the width of the "
        "vectors that are multiplied to make it.",
    ),
    Mistake(
        "attention-scaled-after-softmax",
        "attention",
        {WEIGHTS: "softmax(q @ k.mT) / q.shape[-1] ** 0.5"},
        "You scale after the softmax. By then it has already saturated, and now the weights don't "
        "sum to 1 either.",
    ),
    Mistake(
        "attention-no-softmax",
        "attention",
        {WEIGHTS: "attention_scores(q, k)"},
        NO_SOFTMAX,
    ),
    Mistake(
        "attention-softmax-twice",
        "attention",
        {WEIGHTS: f"softmax({WEIGHTS})"},
        "The softmax is applied twice. The second one sees only numbers between 0 and 1, so the "
        "weights come out nearly even.",
    ),
    Mistake(
        "attention-roles-swapped",
        "attention",
        {"attention_scores(q, k)": "attention_scores(k, q)"},
        "Queries and keys have changed places: your rows are keys that look at the queries.",
    ),
    Mistake(
        "weights-times-keys",
        "attention",
        {"weights @ v": "weights @ k"},
        "Your weights are right, but you average the keys with them. A key is only for being found "
        "by; it is not what a token hands over.",
    ),
    Mistake(
        "weights-transposed-for-output",
        "attention",
        {"weights @ v": "weights.mT @ v"},
        "Your weights are right, but the output uses their columns. A query's weights are its row.",
    ),
    Mistake(
        "attention-returns-scores",
        "attention",
        {"v, weights": "v, attention_scores(q, k)"},
        "Your output is right, but your second result holds the scores from before the softmax.",
    ),
    Mistake(
        "attention-mixes-with-scores",
        "attention",
        {"weights @ v": "attention_scores(q, k) @ v"},
        "You return the right weights, but you mix the values with the raw scores.",
    ),
    Mistake(
        "attention-results-swapped",
        "attention",
        {"weights @ v, weights": "weights, weights @ v"},
        "Both results are right, but in the wrong order. The output comes first.",
    ),
    Mistake(
        "attention-scaled-by-keys",
        "attention",
        {"attention_scores(q, k)": "q @ k.mT / k.shape[-2] ** 0.5"},
        "You scale by the root of the number of keys. d_k is the number of features in each.",
    ),
    Mistake(
        "attention-scale-multiplied",
        "attention",
        {"attention_scores(q, k)": "q @ k.mT * q.shape[-1] ** 0.5"},
        "Your weights are too sharp: the dot products end up multiplied by √d_k, not divided by "
        "it.",
    ),
    Mistake(
        "attention-sums-the-values",
        "attention",
        {"weights @ v": 'torch.einsum("...qk,...vd->...qd", weights, v)'},
        "Your weights are right, but every query's output is the plain sum of the values. If you "
        "use `einsum`, does the keys' axis have the same name in both inputs?",
    ),
    Symptom(
        "attention-wrong-axis-and-returns-scores",
        "attention",
        {"dim=-1": "dim=0", "v, weights": "v, attention_scores(q, k)"},
        "should sum to 1",
    ),
    Symptom(
        "attention-one-shift-for-all",
        "attention",
        {
            f"weights = {WEIGHTS}": """scores = attention_scores(q, k)
    exp = (scores - scores.max()).exp()
    weights = exp / exp.sum(-1, keepdim=True)"""
        },
        "an amount of its own",
    ),
    Symptom(
        "dropout-on-scores",
        "attention",
        {"attention_scores(q, k)": "F.dropout(attention_scores(q, k))"},
        "no dropout",
    ),
    Symptom(
        "dropout-after-values", "attention", {"weights @ v": "F.dropout(weights @ v)"}, "no dropout"
    ),
    Symptom("attention-output-only", "attention", {"v, weights": "v"}, "a tuple of 2 tensors"),
    Symptom(
        "attention-weights-detached",
        "attention",
        {"weights @ v": "weights.detach() @ v"},
        "No gradient reaches `q`",
    ),
    Mistake(
        "projection-reused",
        "SelfAttention",
        {"self.w_v(x)": "self.w_k(x)"},
        "Your values go through the keys' projection, and `w_v` has no effect.",
    ),
    Mistake(
        "keys-through-w_q",
        "SelfAttention",
        {"self.w_k(x)": "self.w_q(x)"},
        "Your keys go through the queries' projection, so the scores are symmetric again and `w_k` "
        "has no effect.",
    ),
    Mistake(
        "projections-swapped",
        "SelfAttention",
        {"self.w_q(x), self.w_k(x)": "self.w_k(x), self.w_q(x)"},
        "Your rows hold the results of `w_k`, scored against those of `w_q`: queries and keys have "
        "changed places. Which comes first, in the call or in the product?",
    ),
    Mistake(
        "values-not-projected",
        "SelfAttention",
        {"self.w_v(x)": "x"},
        "Your weights are right, but they average the tokens as they came in: `w_v` has no effect.",
    ),
    Mistake(
        "values-projected-from-keys",
        "SelfAttention",
        {"self.w_v(x)": "self.w_v(self.w_k(x))"},
        "Your values are made from the keys, so they go through two projections. Each of the "
        "three starts from the same input.",
    ),
    Mistake(
        "nothing-projected",
        "SelfAttention",
        {ATTEND: "attention(x, x, x)"},
        "The tokens go into attention unprojected, so your layers have no effect on the weights.",
    ),
    Mistake(
        "projections-without-bias",
        "SelfAttention",
        {ATTEND: "attention(*(x @ w.weight.T for w in (self.w_q, self.w_k, self.w_v)))"},
        "Your numbers are those of each layer's weight matrix without its bias. Calling the layer "
        "applies both.",
    ),
    Mistake(
        "projections-not-transposed",
        "SelfAttention",
        {ATTEND: "attention(*(x @ w.weight + w.bias for w in (self.w_q, self.w_k, self.w_v)))"},
        "You multiply by each layer's `weight` without a transpose. It is stored as (outputs, "
        "inputs), and calling the layer applies it the right way round.",
    ),
    Mistake(
        "projections-not-transposed-and-without-bias",
        "SelfAttention",
        {ATTEND: "attention(*(x @ w.weight for w in (self.w_q, self.w_k, self.w_v)))"},
        "You multiply by each layer's `weight` without a transpose, and leave out its bias. "
        "Calling the layer takes care of both.",
    ),
    Mistake("self-attention-unscaled", "SelfAttention", attend_with("softmax(q @ k.mT)"), UNSCALED),
    Mistake(
        "self-attention-scaled-twice",
        "SelfAttention",
        attend_with("softmax(q @ k.mT / q.shape[-1])"),
        SCALED_TWICE,
    ),
    Mistake(
        "self-attention-scaled-by-length",
        "SelfAttention",
        attend_with("softmax(q @ k.mT / q.shape[-2] ** 0.5)"),
        "You scale by the root of the number of tokens. d_k is the number of features in each.",
    ),
    Mistake(
        "self-attention-over-queries",
        "SelfAttention",
        attend_with("softmax(attention_scores(q, k), dim=-2)"),
        OVER_QUERIES,
    ),
    Mistake(
        "self-attention-no-softmax",
        "SelfAttention",
        attend_with("attention_scores(q, k)"),
        NO_SOFTMAX,
    ),
    Symptom(
        "self-attention-unshifted-softmax",
        "SelfAttention",
        attend_with("F.normalize(attention_scores(q, k).exp(), p=1, dim=-1)"),
        "shift each row",
    ),
    Symptom(
        "projections-not-called",
        "SelfAttention",
        {ATTEND: "attention(self.w_q, self.w_k, self.w_v)"},
        "at your line `return attention(self.w_q,",
    ),
    Mistake(
        "self-attention-adds-input",
        "SelfAttention",
        {f"return {ATTEND}": f"output, weights = {ATTEND}\n        return x + output, weights"},
        "You add the input to the output. A Transformer does that, but outside this module, in "
        "lesson 5.",
    ),
    Symptom(
        "projections-are-one-layer",
        "SelfAttention",
        {"w_k = nn.Linear(d_model, d_model)": "w_k = self.w_q"},
        "one and the same",
    ),
    Symptom(
        "projection-misnamed",
        "SelfAttention",
        {"self.w_q =": "self.query =", "self.w_q(x)": "self.query(x)"},
        "use the exercise's names",
    ),
    Symptom(
        "projection-has-no-bias",
        "SelfAttention",
        {"w_v = nn.Linear(d_model, d_model": "w_v = nn.Linear(d_model, d_model, bias=False"},
        "no parameter `w_v.bias`",
    ),
    Symptom("module-not-set-up", "SelfAttention", {"super().__init__()": ""}, "set itself up"),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "softmax-by-logsumexp",
        "softmax",
        """
        def softmax(x, dim=-1):
            return (x - x.logsumexp(dim, keepdim=True)).exp()
        """,
    ),
    RightAnswer("softmax-in-base-2", "softmax", {".exp()": ".mul(math.log2(math.e)).exp2()"}),
    RightAnswer(
        "softmax-in-float32-with-detached-max",
        "softmax",
        """
        def softmax(x, dim=-1):
            wide = x.float()
            exp = torch.exp(wide - wide.max(dim, keepdim=True).values.detach())
            return (exp / exp.sum(dim).unsqueeze(dim)).type_as(x)
        """,
    ),
    RightAnswer(
        "softmax-row-by-row",
        "softmax",
        """
        def one_row(row):
            exp = math.e ** (row - row.max().item())
            return exp / exp.sum()

        def softmax(x, dim=-1):
            moved = x.movedim(dim, -1)
            rows = [one_row(row) for row in moved.reshape(-1, moved.shape[-1])]
            return torch.stack(rows).reshape(moved.shape).movedim(-1, dim)
        """,
    ),
    RightAnswer(
        "softmax-in-steps-without-keepdim",
        "softmax",
        """
        def softmax(x, dim=-1):
            largest = x.max(dim).values
            shifted = x - largest.unsqueeze(dim)
            exponentials = torch.exp(shifted)
            total = exponentials.sum(dim)
            share = 1 / total.unsqueeze(dim)
            return exponentials * share
        """,
    ),
    RightAnswer(
        "scores-by-einsum",
        "attention_scores",
        {"q @ k.transpose(-2, -1)": 'einsum(q, k, "... i d, ... j d -> ... i j")'},
    ),
    RightAnswer(
        "scores-by-fourth-roots",
        "attention_scores",
        {SCORES: "(q / d_k**0.25) @ (k / d_k**0.25).mT"},
    ),
    RightAnswer(
        "scores-by-broadcasting",
        "attention_scores",
        {SCORES: "(q[..., None, :] * k[..., None, :, :]).sum(-1) / torch.tensor(d_k).sqrt()"},
    ),
    RightAnswer(
        "scores-with-scaled-queries",
        "attention_scores",
        """
        def attention_scores(q, k):
            scale = 1 / math.sqrt(q.size(-1))
            scaled = q * scale
            return torch.matmul(scaled, k.transpose(-1, -2))
        """,
    ),
    RightAnswer("scores-with-scaled-keys", "attention_scores", {SCORES: "q @ (k * d_k**-0.5).mT"}),
    RightAnswer("scores-keys-first", "attention_scores", {SCORES: "(k @ q.mT / d_k**0.5).mT"}),
    RightAnswer(
        "attention-on-its-own",
        "attention",
        {WEIGHTS: "F.softmax((q * k.size(-1) ** -0.5) @ k.swapaxes(-1, -2), -1)"},
    ),
    RightAnswer(
        "attention-in-small-steps",
        "attention",
        """
        def attention(q, k, v):
            dots = torch.matmul(q, k.transpose(-2, -1))
            scores = dots / math.sqrt(q.size(-1))
            shifted = scores - scores.amax(-1, keepdim=True)
            exponentials = shifted.exp()
            weights = exponentials / exponentials.sum(-1, keepdim=True)
            terms = weights[..., None] * v[..., None, :, :]
            return terms.sum(-2), weights
        """,
    ),
    RightAnswer(
        "self-attention-with-fused-projections",
        "SelfAttention",
        {
            f"return {ATTEND}": """layers = (self.w_q, self.w_k, self.w_v)
        weight, bias = torch.cat([w.weight for w in layers]), torch.cat([w.bias for w in layers])
        return attention(*F.linear(x, weight, bias).chunk(3, dim=-1))"""
        },
    ),
    RightAnswer(
        "self-attention-in-small-steps",
        "SelfAttention",
        {
            f"return {ATTEND}": """layers = (self.w_q, self.w_k, self.w_v)
        q, k, v = (x @ layer.weight.T + layer.bias for layer in layers)
        dots = q @ k.transpose(-2, -1)
        scores = dots * k.size(-1) ** -0.5
        weights = F.softmax(scores, dim=-1)
        return weights @ v, weights"""
        },
    ),
    RightAnswer(
        "self-attention-with-scaled-queries",
        "SelfAttention",
        attend_with("softmax((q / math.sqrt(q.size(-1))) @ k.mT)"),
    ),
]

QUIZ_NOTES = {
    1: {
        "a": "Multiplying the keys would do that. Write out q · (k + c) for two different keys.",
        "b": "Shrinking the keys would do that. Write out q · (k + c) for two different keys.",
        "c": "All of that query's scores move by the same amount, and only differences matter.",
    },
    2: {
        "a": "There is one row for each query, and it is as wide as a value.",
        "b": "The 7 values are averaged away. Who receives an output?",
        "c": "That is the shape of the weights, before they meet the values.",
        "d": "The 16 features are used up in the dot products. What is being averaged?",
    },
    3: {
        "a": "Its scores are zero, but its weights must still sum to 1.",
        "b": "All its scores are equal, so all its weights are too.",
        "c": "Nothing is divided by zero. What is the exponential of a score of 0?",
    },
    4: {
        "a": "Look at the sizes in your `__init__`: is the length among them?",
        "b": "The scores are computed afresh for each input. They are not parameters.",
        "c": "There are more queries, and each of them also meets more keys.",
        "d": "The same projections serve every token, and every pair of tokens gets a score.",
    },
}
