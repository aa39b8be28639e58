"""Lesson 13: known wrong answers, unusual right ones, and what to say about each quiz option."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

START = "torch.tensor(torch.finfo(torch.float32).min)"
BLOCK_PEAK = "scores.float().amax(dim=-1, keepdim=True)"
NEW_PEAK = f"torch.maximum(peak, {BLOCK_PEAK})"
SAFE_TOTAL = "total.masked_fill(total == 0, 1)"
SCORES = "attention_scores(queries, k[..., keys, :])"
KEY_RANGE = "top + 1 if causal else k.shape[-2]"
TRIANGLE = "causal_mask(scores.shape[-1], q.device)"
ROWS = "    rows = ["
BLOCK_TOTAL = "exp.sum(dim=-1, keepdim=True)"
BLOCK_MIX = "exp @ values.to(exp.dtype)"
QUOTIENT = "2 * rows * inner * columns / (bytes_per_number * moved)"
ROW = "online_softmax(row_of_tiles(top))"
PRODUCTS = "queries @ k[..., keys, :].mT"
MASKED = f"scores.masked_fill(~{TRIANGLE}, -math.inf)"
POSITIONS = "torch.arange(q.shape[-2], device=q.device)"
XOR = (
    "Your count is what `^` gives in place of a power. In Python `^` combines bits, and "
    "a power is `**`."
)

STEPS = {
    "layer_flops": {
        "projections": "the FLOPs of the projections",
        "in_heads": "the FLOPs of attention",
        "feed_forward": "the FLOPs of the feed-forward network",
    },
    "activation_bytes": {
        "weights": "the number of attention weights",
        "others": "the count of all the other numbers that are kept",
    },
    "online_softmax": {
        NEW_PEAK: "the maximum so far",
        "(peak - new_peak).exp()": "the factor for the old sums",
        "(scores - new_peak).exp()": "a block's exponentials",
        f"factor * total + {BLOCK_TOTAL}": "the running total",
        f"factor * mixed + {BLOCK_MIX}": "the running weighted sum",
    },
    "tiled_attention": {
        SCORES: "the scaled scores of a tile",
        ROW: "the output of a block of queries",
    },
}

MISTAKES = [
    Mistake(
        "flops-counts-multiply-adds",
        "layer_flops",
        {
            "(2 * tokens * d_model * d_model)": "tokens * d_model**2",
            "in_heads = 2 *": "in_heads =",
            "3 * (2 *": "3 * (",
        },
        "All three counts are half of what they should be. A multiplication and the addition that "
        "follows it are two FLOPs.",
    ),
    Mistake(
        "flops-three-projections",
        "layer_flops",
        {"projections = 4": "projections = 3"},
        "Your first number is that of three projections, and there are four. Is the one after the "
        "heads are merged counted?",
    ),
    Mistake(
        "flops-half-of-attention",
        "layer_flops",
        {"in_heads = 2 * ": "in_heads = "},
        "Your attention count is half of what it should be. There are two products, each takes 2 "
        "FLOPs for a term, and the causal mask saves nothing here.",
    ),
    Mistake(
        "flops-full-width-heads",
        "layer_flops",
        {"length * d_head": "length * d_model"},
        "Your attention count is `n_heads` times too large. A head doesn't work on all `d_model` "
        "features.",
    ),
    Mistake(
        "flops-of-one-head",
        "layer_flops",
        {"batch * n_heads": "batch"},
        "Your attention count is that of a single head. Every head does both products.",
    ),
    Mistake(
        "flops-two-layer-ffn",
        "layer_flops",
        {"feed_forward = 3": "feed_forward = 2"},
        "Your third number is that of two linear layers, as in lesson 5's feed-forward network. "
        "SwiGLU has more.",
    ),
    Mistake(
        "flops-attention-across-batch",
        "layer_flops",
        {"in_heads = 2 * batch": "in_heads = 2 * batch * batch"},
        "Your attention count grows with the square of the batch, as if tokens attended to other "
        "sequences too.",
    ),
    Mistake(
        "flops-attention-of-one-sequence",
        "layer_flops",
        {"in_heads = 2 * batch": "in_heads = 2"},
        "Your attention count is that of one sequence, whatever `batch` is.",
    ),
    Mistake(
        "flops-of-one-sequence",
        "layer_flops",
        {"in_heads = 2 * batch": "in_heads = 2", "= batch * length": "= length"},
        "All three counts are those of one sequence, whatever `batch` is.",
    ),
    Mistake(
        "flops-squared-by-xor",
        "layer_flops",
        {"4 * (2 * tokens * d_model * d_model)": "8 * tokens * d_model^2"},
        XOR,
    ),
    Mistake(
        "flops-squared-by-xor-in-brackets",
        "layer_flops",
        {"d_model * d_model": "(d_model^2)"},
        XOR,
    ),
    Mistake(
        "activations-squared-by-xor",
        "activation_bytes",
        {"length * length": "length^2"},
        XOR,
    ),
    Mistake(
        "activations-one-table",
        "activation_bytes",
        {"batch * n_heads": "batch"},
        "Your first number is that of one table of weights for each sequence. Each head has a "
        "table of its own.",
    ),
    Mistake(
        "activations-scores-and-weights",
        "activation_bytes",
        {"weights = batch": "weights = 2 * batch"},
        "Your first number is twice what it should be. Only one table in each head is a factor of "
        "a product, and each of its entries takes `bytes_per_number` bytes.",
    ),
    Mistake(
        "activations-shared-inputs-repeated",
        "activation_bytes",
        {"6 * d_model": "9 * d_model"},
        "You count three tensors of width `d_model` too many. Is an input that several layers "
        "share counted for each of them?",
    ),
    Mistake(
        "activations-attention-input-repeated",
        "activation_bytes",
        {"6 * d_model": "8 * d_model"},
        "You count two tensors of width `d_model` too many. Is the input that `w_q`, `w_k` and "
        "`w_v` share counted once?",
    ),
    Mistake(
        "activations-one-tensor-too-many",
        "activation_bytes",
        {"6 * d_model": "7 * d_model"},
        "You count one tensor of width `d_model` too many. Is an input that two layers share "
        "counted twice, or an output that goes into no product?",
    ),
    Mistake(
        "activations-one-tensor-too-few",
        "activation_bytes",
        {"6 * d_model": "5 * d_model"},
        "You count one tensor of width `d_model` too few. What goes into each of the nine "
        "products?",
    ),
    Mistake(
        "activations-without-qkv",
        "activation_bytes",
        {"6 * d_model": "3 * d_model"},
        "You count three tensors of width `d_model` too few. The two products inside attention "
        "have factors too: are those counted?",
    ),
    Mistake(
        "activations-counts-outputs",
        "activation_bytes",
        {"+ d_ff": "+ 2 * d_ff"},
        "You count two tensors of width `d_ff`. A matrix product keeps what goes into it, and the "
        "outputs of `gate` and `up` are combined before they reach one.",
    ),
    Mistake(
        "activations-in-numbers",
        "activation_bytes",
        {"bytes_per_number * weights, bytes_per_number * others": "weights, others"},
        "You return how many numbers are kept. The exercise asks for bytes.",
    ),
    Mistake(
        "intensity-result-not-written",
        "matmul_intensity",
        {" + rows * columns": ""},
        "Your intensity is what the traffic of the two factors alone gives. The result has to be "
        "written too.",
    ),
    Mistake(
        "intensity-inverted",
        "matmul_intensity",
        {QUOTIENT: f"1 / ({QUOTIENT})"},
        "You return bytes per FLOP. The intensity is the other way up.",
    ),
    Mistake(
        "intensity-per-number",
        "matmul_intensity",
        {"(bytes_per_number * moved)": "moved"},
        "Your intensity is in FLOPs for each number moved. Traffic is measured in bytes.",
    ),
    Mistake(
        "intensity-times-bytes",
        "matmul_intensity",
        {"(bytes_per_number * moved)": "moved * bytes_per_number"},
        "Your intensity is multiplied by `bytes_per_number`, though wider numbers mean more "
        "traffic. Python reads `a / b * c` as `(a / b) * c`: are brackets missing?",
    ),
    Mistake(
        "intensity-counts-multiply-adds",
        "matmul_intensity",
        {"return 2 * ": "return "},
        "Your intensity is half of what it should be. Each term of the product takes two FLOPs, "
        "and each matrix is moved only once.",
    ),
    Mistake(
        "flash-output-not-rescaled",
        "online_softmax",
        {"factor * mixed": "mixed"},
        "When the maximum rises you shrink the old total, but not the old weighted sum, so the "
        "early values count for too much. Both were measured from the old maximum.",
    ),
    Mistake(
        "flash-sum-not-rescaled",
        "online_softmax",
        {"factor * total": "total"},
        "When the maximum rises you shrink the old weighted sum, but not the old total, so the "
        "output comes out too small. Both were measured from the old maximum.",
    ),
    Mistake(
        "flash-nothing-rescaled",
        "online_softmax",
        {"(peak - new_peak).exp()": "1"},
        "The old sums stay as they are when the maximum rises, so early blocks count for too "
        "much. Is the factor unused, or always 1 because the old maximum is overwritten too soon?",
    ),
    Mistake(
        "flash-rescale-inverted",
        "online_softmax",
        {"(peak - new_peak).exp()": "(new_peak - peak).exp() if total.ndim else 0"},
        "Your factor is upside down: the old sums grow when the maximum rises. Measured from a "
        "higher maximum, the old terms should be smaller.",
    ),
    Mistake(
        "flash-rescales-new-block-too",
        "online_softmax",
        {
            "(peak - new_peak).exp()": "(peak - new_peak).exp() if total.ndim else 1",
            f"total + {BLOCK_TOTAL}": f"(total + {BLOCK_TOTAL})",
            f"mixed + {BLOCK_MIX}": f"(mixed + {BLOCK_MIX})",
        },
        "When the maximum rises, your result is what comes out if the factor shrinks the new "
        "block along with the old sums. The new terms are already measured from the new maximum.",
    ),
    Mistake(
        "flash-block-shifted-by-own-max",
        "online_softmax",
        {"(scores - new_peak)": f"(scores - {BLOCK_PEAK})"},
        "Each block's terms are measured from that block's own maximum, and added to sums that are "
        "measured from the maximum so far. A block of low scores then counts for too much.",
    ),
    Mistake(
        "flash-blocks-averaged-equally",
        "online_softmax",
        """
        def online_softmax(blocks):
            outputs = [scores.softmax(-1) @ values for scores, values in blocks]
            return sum(outputs) / len(outputs)
        """,
        "You take a softmax within each block, and give every block the same share. A block with "
        "higher scores, or more keys, should get more.",
    ),
    Mistake(
        "flash-never-divides",
        "online_softmax",
        {f" / {SAFE_TOTAL}": ""},
        "You return the weighted sum itself. Its weights don't yet sum to 1.",
    ),
    Mistake(
        "flash-scores-scaled-again",
        "online_softmax",
        {"in blocks:": "in ((s / v.shape[-1] ** 0.5, v) for s, v in blocks):"},
        "Your result is what the scores give when they are divided by √d_v, so the weights are "
        "too flat. The scores that you are given are already scaled.",
    ),
    Mistake(
        "flash-only-the-last-block",
        "online_softmax",
        {
            "factor * total + ": "",
            "factor * mixed + ": "",
            NEW_PEAK: f"{BLOCK_PEAK}.clamp(min=-1e30)",
        },
        "Your result is the average over the last block alone. Are the old sums overwritten, or "
        "multiplied by 0?",
    ),
    Mistake(
        "flash-only-the-first-block",
        "online_softmax",
        {"peak = new_peak": "break"},
        "Your result is the average over the first block alone. Is the `return` inside the loop?",
    ),
    Mistake(
        "flash-peek-uses-up-a-block",
        "online_softmax",
        {"    for scores": "    next(iter(blocks))\n    for scores"},
        "When `blocks` is a generator, its first block is left out. Do you read one before the "
        "loop, to learn the shapes? What has been read from a generator is gone.",
    ),
    Mistake(
        "flash-stand-in-maximum-kept",
        "online_softmax",
        {START: "torch.tensor(-math.inf)", NEW_PEAK: f"{NEW_PEAK}.nan_to_num(neginf=0)"},
        "A query gets zeros when its first block is wholly masked and its later scores lie far "
        "below zero. Measured from 0, such scores all underflow. Is a stand-in for a maximum of "
        "−∞, such as 0, kept as the maximum so far?",
    ),
    Mistake(
        "flash-empty-row-averages",
        "online_softmax",
        {"in blocks:": "in ((s.float().clamp(min=-1e30), v) for s, v in blocks):"},
        "A query with no finite score gets the mean of all the values, and should get zeros. Is "
        "−∞ replaced by a finite number? Equal scores share out a weight of 1, however low they "
        "are.",
    ),
    Symptom(
        "flash-stand-in-maximum-too-high",
        "online_softmax",
        {BLOCK_PEAK: f"{BLOCK_PEAK}.nan_to_num(neginf=-1e4)"},
        "What does a masked block leave behind",
    ),
    Symptom(
        "flash-no-shift",
        "online_softmax",
        {NEW_PEAK: "torch.zeros_like(scores[..., :1].float())"},
        "overflows above about 88",
    ),
    Symptom(
        "flash-one-max-for-all-queries",
        "online_softmax",
        {BLOCK_PEAK: "scores.float().amax(dim=(-2, -1), keepdim=True)"},
        "its own maximum",
    ),
    Symptom(
        "flash-max-without-keepdim",
        "online_softmax",
        {BLOCK_PEAK: "scores.float().amax(dim=-1)"},
        "keepdim",
    ),
    Symptom(
        "flash-total-without-keepdim",
        "online_softmax",
        {BLOCK_TOTAL: "exp.sum(dim=-1)"},
        "keepdim",
    ),
    Symptom("flash-max-is-a-pair", "online_softmax", {"amax": "max"}, "values and indices"),
    Symptom(
        "flash-empty-block-nan",
        "online_softmax",
        {START: "torch.tensor(-math.inf)"},
        "−∞ minus −∞ is NaN",
    ),
    Symptom("flash-empty-row-nan", "online_softmax", {SAFE_TOTAL: "total"}, "0/0 is NaN"),
    Symptom(
        "flash-nan-replaced-afterwards",
        "online_softmax",
        {f"{SAFE_TOTAL})": "total).nan_to_num()"},
        "computed and then replaced",
    ),
    Symptom(
        "flash-max-starts-at-zero",
        "online_softmax",
        {START: "torch.tensor(0.0)"},
        "start below every possible score",
    ),
    Symptom(
        "flash-max-not-running", "online_softmax", {NEW_PEAK: BLOCK_PEAK}, "highest score so far"
    ),
    Symptom(
        "flash-sums-in-half",
        "online_softmax",
        {BLOCK_MIX: "exp.to(values.dtype) @ values"},
        "Which dtype",
    ),
    Symptom(
        "flash-joins-the-blocks",
        "online_softmax",
        {"in blocks:": "in [map(torch.cat, zip(*blocks), (-1, -2))]:"},
        "as large as all the scores",
    ),
    Symptom(
        "flash-lists-the-blocks",
        "online_softmax",
        {"in blocks:": "in list(blocks):"},
        "collect the blocks",
    ),
    Symptom(
        "flash-materialises-scores",
        "tiled_attention",
        {
            SCORES: "table[..., top : top + block_size, keys]",
            ROWS: f"    table = attention_scores(q, k)\n{ROWS}",
        },
        "more than 2 strips",
    ),
    Symptom(
        "flash-materialises-mask",
        "tiled_attention",
        {TRIANGLE: "causal_mask(q.shape[-2], q.device)[keys, keys]"},
        "or a mask",
    ),
    Symptom(
        "flash-lists-all-tiles",
        "tiled_attention",
        {
            ROW: "list(row_of_tiles(top))",
            "torch.cat(rows,": "torch.cat([online_softmax(r) for r in rows],",
        },
        "more than 12 strips",
    ),
    Mistake(
        "flash-ragged-tail",
        "tiled_attention",
        {"else k.shape[-2]": "else max(k.shape[-2] // block_size, 1) * block_size"},
        "The keys of the last, short block are left out. Is the number of blocks rounded down?",
    ),
    Mistake(
        "flash-tiles-unscaled",
        "tiled_attention",
        {SCORES: PRODUCTS},
        "Your output is what plain dot products give, with no scale, so the weights are too "
        "sharp. Are a tile's scores divided by √d_k before the softmax?",
    ),
    Mistake(
        "flash-tiles-scaled-without-root",
        "tiled_attention",
        {SCORES: f"{PRODUCTS} / q.shape[-1]"},
        "Your weights are too flat: the dot products end up divided by d_k, and not by its root. "
        "Is the root missing, or are the scores scaled twice? `attention_scores` already scales "
        "them.",
    ),
    Mistake(
        "flash-tiles-scale-multiplied",
        "tiled_attention",
        {SCORES: f"{PRODUCTS} * q.shape[-1] ** 0.5"},
        "Your dot products end up multiplied by √d_k, so the scores grow with the width even "
        "faster than with no scale.",
    ),
    Mistake(
        "flash-tiles-scaled-by-values",
        "tiled_attention",
        {SCORES: f"{PRODUCTS} / v.shape[-1] ** 0.5"},
        "You scale by the root of d_v, the width of the values. The size of a score comes from "
        "the width of the vectors that are multiplied to make it.",
    ),
    Mistake(
        "flash-tiles-scaled-by-block-size",
        "tiled_attention",
        {SCORES: f"{PRODUCTS} / block_size**0.5"},
        "You scale by the root of `block_size`. d_k is the number of features in each query and "
        "key.",
    ),
    Mistake(
        "flash-softmax-in-each-tile",
        "tiled_attention",
        {ROW: "sum(s.softmax(-1) @ x for s, x in row_of_tiles(top))"},
        "Each tile gets a softmax of its own, and the results are added up. A query's weights "
        "should sum to 1 over its whole row of tiles.",
    ),
    Mistake(
        "flash-softmax-over-queries",
        "tiled_attention",
        {ROW: "sum(s.softmax(-2) @ x for s, x in row_of_tiles(top))"},
        "Your weights sum to 1 down each column of a tile, over the queries. It is each query "
        "that should share out a weight of 1, among all its keys.",
    ),
    Mistake(
        "flash-keys-counted-by-queries",
        "tiled_attention",
        {"else k.shape[-2]": "else min(q.shape[-2], k.shape[-2])"},
        "When there are more keys than queries, the keys in the further blocks are ignored. Does "
        "your loop over the keys stop at the number of queries?",
    ),
    Mistake(
        "flash-diagonal-unmasked",
        "tiled_attention",
        {"causal and left == top": "False"},
        "The tiles above the diagonal are left out, but those on it are not masked, so a query "
        "sees later keys of its own block.",
    ),
    Mistake(
        "flash-triangle-inverted",
        "tiled_attention",
        {f"~{TRIANGLE}": TRIANGLE},
        "In the tiles on the diagonal, you block the keys that a query may see, and keep the "
        "later ones. In `causal_mask`, True means may attend, and `masked_fill` fills where it is "
        "given True.",
    ),
    Mistake(
        "flash-whole-mask-inverted",
        "tiled_attention",
        {
            KEY_RANGE: "k.shape[-2]",
            "causal and left == top": "causal",
            f"~{TRIANGLE}": f"{POSITIONS}[keys] <= {POSITIONS}[top : top + block_size, None]",
        },
        "Your mask is inverted: a query sees only the keys after it. `masked_fill` fills where it "
        "is given True.",
    ),
    Mistake(
        "flash-triangle-upside-down",
        "tiled_attention",
        {TRIANGLE: f"{TRIANGLE}.T"},
        "In the tiles on the diagonal, your triangle is the wrong way up: a query sees its own "
        "key and those after it.",
    ),
    Mistake(
        "flash-own-key-hidden",
        "tiled_attention",
        {TRIANGLE: f"{TRIANGLE}.tril(-1)"},
        "A query sees the keys before it, but not its own. Query i should see the keys 0 to i.",
    ),
    Mistake(
        "flash-mask-added-as-numbers",
        "tiled_attention",
        {MASKED: f"scores + {TRIANGLE}"},
        "In the tiles on the diagonal, visible scores are only raised by 1 against the blocked "
        "ones, which hides nothing. Is a mask of ones and zeros added to the scores?",
    ),
    Mistake(
        "flash-mask-fills-zero",
        "tiled_attention",
        {"-math.inf": "0"},
        "In the tiles on the diagonal, blocked keys get a score of 0. That is an ordinary score, "
        "so they still get weight.",
    ),
    Symptom(
        "flash-fill-not-low-enough",
        "tiled_attention",
        {"-math.inf": "-1e4"},
        "below every visible one",
    ),
    Symptom(
        "flash-fill-too-large-for-float16",
        "tiled_attention",
        {"-math.inf": "-1e9"},
        "float16",
    ),
    Symptom(
        "flash-positions-in-the-inputs-dtype",
        "tiled_attention",
        {f"~{TRIANGLE}": f"(at := {POSITIONS}[keys].to(q.dtype)) > at[:, None]"},
        "Past 256",
    ),
    Symptom(
        "flash-tile-sums-in-half",
        "tiled_attention",
        """
        def tiled_attention(q, k, v, block_size, causal=False):
            rows = []
            for top in range(0, q.shape[-2], block_size):
                scores = attention_scores(q[..., top : top + block_size, :], k)
                if causal:
                    scores = scores + torch.full_like(scores, -math.inf).triu(top + 1)
                exp = (scores - scores.amax(-1, keepdim=True)).exp()
                rows.append(exp @ v / exp.sum(-1, keepdim=True))
            return torch.cat(rows, -2)
        """,
        "Which dtype",
    ),
    Mistake(
        "flash-future-tiles-unmasked",
        "tiled_attention",
        {KEY_RANGE: "k.shape[-2]"},
        "You mask the tiles on the diagonal, but those above it are used in full, so a query sees "
        "every later block.",
    ),
    Mistake(
        "flash-triangle-in-every-tile",
        "tiled_attention",
        {
            "causal and left == top": "causal",
            TRIANGLE: "torch.ones_like(scores, dtype=torch.bool).tril()",
        },
        "Every tile that you use gets the same triangle, which hides keys of earlier blocks. Below "
        "the diagonal, all of a tile's keys come before all of its queries.",
    ),
    Mistake(
        "flash-mask-by-tile-positions",
        "tiled_attention",
        {
            KEY_RANGE: "k.shape[-2]",
            "causal and left == top": "causal",
            TRIANGLE: "torch.ones_like(scores, dtype=torch.bool).tril()",
        },
        "All tiles get the same triangle, even those in the future. Does your mask compare "
        "positions within a tile, or in the whole sequence?",
    ),
    Mistake(
        "flash-causal-ignored",
        "tiled_attention",
        {ROWS: f"    causal = False\n{ROWS}"},
        "With `causal=True` your output is that of attention with no mask. Is `causal` used, and "
        "is the masked tile the one that you pass on?",
    ),
]

# Where the shift does not cancel, a detached maximum gives other gradients, so other fingerprints.
MISTAKES += [
    Mistake(
        f"{mistake.id}-detached",
        mistake.exercise,
        {"scores.float().amax": "scores.detach().float().amax", **mistake.change},
        mistake.diagnosis,
    )
    for mistake in MISTAKES
    if mistake.id.endswith("-rescaled")
]

RIGHT_ANSWERS = [
    RightAnswer(
        "flops-per-token",
        "layer_flops",
        """
        def layer_flops(batch, length, d_model, n_heads, d_ff):
            return [2 * batch * length * d_model * n for n in (4 * d_model, 2 * length, 3 * d_ff)]
        """,
    ),
    RightAnswer(
        "flops-product-by-product",
        "layer_flops",
        """
        def layer_flops(batch, length, d_model, n_heads, d_ff):
            d_head = d_model // n_heads
            one_projection = 2 * length * d_model * d_model
            qkv = 3 * one_projection
            projections = qkv + one_projection
            scores = 2 * length * d_head * length
            one_head = scores + scores
            attention = n_heads * one_head
            one_layer = 2 * length * d_model * d_ff
            gate_and_up = 2 * one_layer
            feed_forward = gate_and_up + one_layer
            return batch * projections, batch * attention, batch * feed_forward
        """,
    ),
    RightAnswer(
        "flops-from-weights",
        "layer_flops",
        """
        def layer_flops(batch, length, d_model, n_heads, d_ff):
            tokens = batch * length
            square, oblong = d_model * d_model, d_model * d_ff
            projection_weights, feed_weights = 4 * square, 3 * oblong
            projections_a_token, feed_a_token = 2 * projection_weights, 2 * feed_weights
            pairs = length * length
            heads = batch * n_heads
            entries = heads * pairs
            one_product = 2 * entries * (d_model // n_heads)
            return tokens * projections_a_token, 2 * one_product, tokens * feed_a_token
        """,
    ),
    RightAnswer(
        "flops-of-the-whole-batch",
        "layer_flops",
        """
        def layer_flops(batch, length, d_model, n_heads, d_ff):
            one_projection = 2 * batch * length * d_model**2
            qkv = 3 * one_projection
            scores = 2 * batch * length**2 * d_model
            down = 2 * batch * length * d_model * d_ff
            gate_and_up = 2 * down
            return qkv + one_projection, scores + scores, gate_and_up + down
        """,
    ),
    RightAnswer(
        "activations-tensor-by-tensor",
        "activation_bytes",
        {"6 * d_model + d_ff": "3 * d_model + 3 * n_heads * (d_model / n_heads) + d_ff"},
    ),
    RightAnswer(
        "activations-with-subtotals",
        "activation_bytes",
        """
        def activation_bytes(batch, length, d_model, n_heads, d_ff, bytes_per_number=2):
            tokens, table = batch * length, length * length
            tables = n_heads * table
            stream, hidden = tokens * d_model, tokens * d_ff
            qkv = 3 * stream
            in_attention = stream + qkv + stream
            in_feed_forward = stream + hidden
            weights = batch * tables
            others = in_attention + in_feed_forward
            return weights * bytes_per_number, others * bytes_per_number
        """,
    ),
    RightAnswer(
        "activations-in-bytes-throughout",
        "activation_bytes",
        """
        def activation_bytes(batch, length, d_model, n_heads, d_ff, bytes_per_number=2):
            table = length * length * bytes_per_number
            stream = batch * length * d_model * bytes_per_number
            hidden = batch * length * d_ff * bytes_per_number
            norms, qkv = 2 * stream, 3 * stream
            narrow = norms + qkv + stream
            return batch * n_heads * table, narrow + hidden
        """,
    ),
    RightAnswer(
        "activations-per-token",
        "activation_bytes",
        """
        def activation_bytes(batch, length, d_model, n_heads, d_ff, bytes_per_number=2):
            weights, narrow = n_heads * length, 6 * d_model
            others = narrow + d_ff
            scale = batch * length * bytes_per_number
            return scale * weights, scale * others
        """,
    ),
    RightAnswer(
        "intensity-by-reciprocals",
        "matmul_intensity",
        {QUOTIENT: "2 / bytes_per_number / (1 / rows + 1 / inner + 1 / columns)"},
    ),
    RightAnswer(
        "intensity-matrix-by-matrix",
        "matmul_intensity",
        """
        def matmul_intensity(rows, inner, columns, bytes_per_number=2):
            left, right, result = rows * inner, inner * columns, rows * columns
            terms = result * inner
            flops = 2 * terms
            read = left + right
            bytes_read, bytes_written = read * bytes_per_number, result * bytes_per_number
            traffic = bytes_read + bytes_written
            return flops / traffic
        """,
    ),
    RightAnswer(
        "intensity-in-bytes-throughout",
        "matmul_intensity",
        """
        def matmul_intensity(rows, inner, columns, bytes_per_number=2):
            left = rows * inner * bytes_per_number
            right = inner * columns * bytes_per_number
            result = rows * columns * bytes_per_number
            return 2 * rows * inner * columns / (left + right + result)
        """,
    ),
    RightAnswer(
        "online-with-a-guarded-shift",
        "online_softmax",
        {
            START: "torch.tensor(-math.inf)",
            "factor = ": "shift = torch.where(new_peak.isinf(), 0, new_peak)\n        factor = ",
            "(peak - new_peak)": "(peak - shift)",
            "(scores - new_peak)": "(scores - shift)",
            BLOCK_PEAK: f"{BLOCK_PEAK}.detach()",
            SAFE_TOTAL: "total.clamp(min=1e-20)",
        },
    ),
    RightAnswer(
        "online-normalised-after-each-block",
        "online_softmax",
        """
        def online_softmax(blocks):
            m = None
            for s, v in blocks:
                s = s.double()
                if m is None:
                    m = s.new_full(s.shape[:-1], -1e30)
                    total, out = torch.zeros_like(m), s.new_zeros(*m.shape, v.shape[-1])
                m_new = torch.max(m, s.max(-1).values)
                p, old = torch.exp(s - m_new[..., None]), total * torch.exp(m - m_new)
                m, total = m_new, old + p.sum(-1)
                out = (old[..., None] * out + p @ v.double()) / total.clamp(min=1e-9)[..., None]
            return out.to(v.dtype)
        """,
    ),
    RightAnswer(
        "online-merged-by-logsumexp",
        "online_softmax",
        """
        def online_softmax(blocks):
            sizes, outputs = [], []
            for scores, values in blocks:
                finite = scores.float().clamp(min=-1e30)
                sizes.append(finite.logsumexp(-1, keepdim=True))
                outputs.append((finite.softmax(-1) * scores.isfinite()) @ values.float())
            return (torch.stack(sizes).softmax(0) * torch.stack(outputs)).sum(0).to(values.dtype)
        """,
    ),
    RightAnswer(
        "online-as-in-the-paper",
        "online_softmax",
        """
        def online_softmax(blocks):
            m, total, mixed = torch.tensor(-1e30), 0.0, 0.0
            for scores, values in blocks:
                block_max = scores.float().max(dim=-1, keepdim=True).values.clamp(min=-1e30)
                shifted = scores.float() - block_max
                p = torch.exp(shifted)
                block_total = p.sum(dim=-1, keepdim=True)
                block_mix = p @ values.float()
                new_max = torch.maximum(m, block_max)
                alpha = torch.exp(m - new_max)
                beta = torch.exp(block_max - new_max)
                total = alpha * total + beta * block_total
                mixed = alpha * mixed + beta * block_mix
                m = new_max
            has_keys = total > 0
            safe_total = torch.where(has_keys, total, torch.ones_like(total))
            return (mixed / safe_total).to(values.dtype)
        """,
    ),
    RightAnswer(
        "tiled-over-keys-only-and-backwards",
        "tiled_attention",
        """
        def tiled_attention(q, k, v, block_size, causal=False):
            def blocks():
                for start in reversed(range(0, k.shape[-2], block_size)):
                    index = torch.arange(k.shape[-2], device=q.device)[start : start + block_size]
                    products = einsum(q, k[..., index, :], "... i d, ... j d -> ... i j")
                    scores = products / q.shape[-1] ** 0.5
                    if causal:
                        future = index > torch.arange(q.shape[-2], device=q.device)[:, None]
                        scores = torch.where(future, -math.inf, scores)
                    yield scores, v[..., index, :]

            return online_softmax(blocks())
        """,
    ),
    RightAnswer(
        "tiled-over-queries-only",
        "tiled_attention",
        """
        def tiled_attention(q, k, v, block_size, causal=False):
            output = v.new_empty(*q.shape[:-1], v.shape[-1])
            for top in range(0, q.shape[-2], block_size):
                scores = attention_scores(q[..., top : top + block_size, :], k)
                if causal:
                    scores = scores + torch.full_like(scores, -math.inf).triu(top + 1)
                output[..., top : top + block_size, :] = scores.softmax(-1) @ v
            return output
        """,
    ),
    RightAnswer(
        "tiled-by-positions-with-scaled-queries",
        "tiled_attention",
        """
        def tiled_attention(q, k, v, block_size, causal=False):
            scale = 1 / math.sqrt(q.shape[-1])

            def tiles(top):
                queries = q[..., top : top + block_size, :] * scale
                rows = top + torch.arange(queries.shape[-2], device=q.device)
                for left in range(0, k.shape[-2], block_size):
                    keys = k[..., left : left + block_size, :]
                    scores = queries @ keys.transpose(-2, -1)
                    if causal:
                        columns = left + torch.arange(keys.shape[-2], device=q.device)
                        visible = columns[None, :] <= rows[:, None]
                        blocked = ~visible
                        bias = torch.zeros_like(scores).masked_fill(blocked, -math.inf)
                        scores = scores + bias
                    yield scores, v[..., left : left + block_size, :]

            tops = range(0, q.shape[-2], block_size)
            return torch.cat([online_softmax(tiles(top)) for top in tops], dim=-2)
        """,
    ),
    RightAnswer(
        "tiled-with-padding-and-its-own-loop",
        "tiled_attention",
        """
        def tiled_attention(q, k, v, block_size, causal=False):
            queries, keys, dtype = q.shape[-2], k.shape[-2], q.dtype
            q, k, v = (F.pad(x.float(), (0, 0, 0, -x.shape[-2] % block_size)) for x in (q, k, v))
            rows = torch.arange(q.shape[-2], device=q.device)[:, None]
            m, total, out = torch.full_like(q[..., :1], -math.inf), 0, 0
            for start in range(0, keys, block_size):
                columns = start + torch.arange(block_size, device=q.device)
                visible = (columns < keys) & ((columns <= rows) | (not causal))
                products = q @ k[..., start : start + block_size, :].mT
                scaled = products / math.sqrt(q.shape[-1])
                masked = scaled.masked_fill(~visible, -math.inf)
                m_new = torch.maximum(m, masked.amax(-1, keepdim=True))
                shifted = masked - m_new
                p, c = shifted.exp(), (m - m_new).exp()
                total = c * total + p.sum(-1, keepdim=True)
                m, out = m_new, c * out + p @ v[..., start : start + block_size, :]
            return (out / total)[..., :queries, :].to(dtype)
        """,
    ),
]

QUIZ_NOTES = {
    1: {
        "a": "There are twice as many heads, but how wide is each of them now?",
        "b": "Twice the heads at half the width do the same work, and each still has a full table.",
        "c": "Does the size of a head's table depend on its width? Does the cost of a score?",
        "d": "Look at your `activation_bytes`: how many tables of weights are there?",
    },
    2: {
        "a": "Find a linear layer with one token on the roofline. Which limit does it touch?",
        "b": "More room lets a larger model fit. It doesn't hurry one that fits already.",
        "c": "Each weight is fetched to be used once, so the time goes on fetching.",
    },
    3: {
        "a": "Then every earlier block was measured from a maximum that turned out too low.",
        "b": "The maximum then never rises, so every factor would have been 1.",
        "c": "Small scores need no shift, but this code still shifts them, by changing amounts.",
        "d": "The factor depends on the scores, not on how many there are. When does it equal 1?",
    },
    4: {
        "a": "Every pair of tokens is still scored, but only a few vectors a token are kept.",
        "b": "It is exact, so every query must still meet every key that it may see.",
        "c": "Which does tiling avoid: computing the scores, or keeping them?",
        "d": "That is plain attention. What does a fused kernel keep once a tile is done?",
    },
}
