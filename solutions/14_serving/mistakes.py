"""Lesson 14's known mistakes, unusual right answers, and notes on the quiz."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

RUN = "slice(rank * width, (rank + 1) * width)"
SHARDS = "gate[mine].clone(), up[mine].clone(), down[:, mine].clone()"
HIDDEN = "F.silu(F.linear(x, gate)) * F.linear(x, up)"
REDUCED = "all_reduce(F.linear(hidden, down))"
KV_SHARDS = "min(world_size, len(w_k) // d_head)"
KV_INDEX = "rank // (world_size // kv_shards)"
ROTATED = "rope(q, positions, rope_base), rope(k, positions, rope_base)"
REPEATED = "repeat_kv(k, group), repeat_kv(v, group)"
ATTENDED = f"heads, _ = masked_attention(q, {REPEATED}, mask)"
LAST = "torch.stack([piece[-1] for piece in x.split(lengths)])"
HEAD = "F.linear(model.norm(last), model.tokens.weight)"
LENGTHS = "lengths = [len(chunk) for chunk in chunks]"
ADMIT = "while waiting and len(caches) < n_slots"
EOS = "token.item() == eos_id"
SPLIT = "split_heads(F.linear(x, w), len(w) // d_head)"
RESHAPE_IN = "F.linear(x, w).reshape(len(x), -1, x.shape[1], d_head)"
RESHAPE_OUT = "heads.reshape(*x.shape[:2], -1)"
QUERIES = "masked_attention(q,"  # which divides by √d_head

STEPS = {
    "shard_ffn": {
        "width": "the number of hidden units for each rank",
        "gate[mine].clone()": "the gate's shard",
        "up[mine].clone()": "the second weight's shard",
        "down[:, mine].clone()": "the last weight's shard",
    },
    "parallel_ffn": {
        "F.linear(x, gate)": "the gate's branch",
        "F.silu(F.linear(x, gate))": "the gate after its activation",
        HIDDEN: "the rank's hidden units",
        "F.linear(hidden, down)": "the partial sum",
    },
    "shard_attention": {
        "w_q.chunk(world_size)[rank].clone()": "the shard for the queries",
        "w_k.chunk(kv_shards)[kv_index].clone()": "the shard for the keys",
        "w_v.chunk(kv_shards)[kv_index].clone()": "the shard for the values",
        "w_o.chunk(world_size, dim=1)[rank].clone()": "the shard of the output projection",
    },
    "parallel_attention": {
        SPLIT: "the projections, split into heads",
        "rope(q, positions, rope_base)": "the rotated queries",
        "rope(k, positions, rope_base)": "the rotated keys",
        "heads": "the heads' outputs",
        "merge_heads(heads)": "the merged heads",
        "F.linear(merge_heads(heads), w_o)": "the partial sum",
    },
    "packed_step": {
        "model.tokens(torch.cat(chunks))": "the packed embeddings",
        "block.attention_norm(x)": "the normalised rows that attention reads",
        "x + torch.cat(attended)": "the stream after attention",
        "x + block.feed_forward(block.feed_norm(x))": "the stream after the feed-forward network",
        "model.norm(last)": "the rows that the head reads",
    },
    "serve": {"logits": "a step's logits", "token": "a request's most likely token"},
}

MISTAKES = [
    Mistake(
        "shard-rank-ignored",
        "shard_ffn",
        {RUN: "slice(width)"},
        "Every rank gets the first run of hidden units, so the others are on no rank at all. Where "
        "a run starts should depend on `rank`.",
    ),
    Mistake(
        "shard-starts-at-rank",
        "shard_ffn",
        {RUN: "slice(rank, rank + width)"},
        "Your run starts at unit number `rank`, so the ranks overlap. Each rank before this one "
        "has taken a whole run, not one unit.",
    ),
    Mistake(
        "shard-dealt-in-turn",
        "shard_ffn",
        {RUN: "slice(rank, None, world_size)"},
        "You deal the hidden units out in turn, like cards. The exercise asks for one unbroken run "
        "for each rank.",
    ),
    Mistake(
        "shard-wrong-axes",
        "shard_ffn",
        {
            "len(gate)": "len(down)",
            SHARDS: "gate[:, mine].clone(), up[:, mine].clone(), down[mine].clone()",
        },
        "You cut `d_model`, and leave the hidden units whole. `nn.Linear` stores the transpose of "
        "the formula's W, so W's columns are the stored rows.",
    ),
    Mistake(
        "shard-down-by-outputs",
        "shard_ffn",
        {"down[:, mine]": "down.chunk(world_size)[rank]"},
        "You cut `down` by its outputs. But a rank has only some of the hidden units, and those "
        "are `down`'s inputs.",
    ),
    Symptom(
        "shard-is-a-view", "shard_ffn", {SHARDS: SHARDS.replace("clone", "contiguous")}, "view"
    ),
    Mistake(
        "parallel-ffn-branches-swapped",
        "parallel_ffn",
        {HIDDEN: "F.silu(F.linear(x, up)) * F.linear(x, gate)"},
        "Your SiLU acts on the branch from `up`. It belongs on the gate's.",
    ),
    Mistake(
        "parallel-ffn-relu",
        "parallel_ffn",
        {"F.silu": "F.relu"},
        "You gate with a ReLU, as in the small example. The network that is being split is a "
        "SwiGLU.",
    ),
    Mistake(
        "parallel-ffn-gelu",
        "parallel_ffn",
        {"F.silu": "F.gelu"},
        "You gate with a GELU. A SwiGLU has a SiLU.",
    ),
    Mistake(
        "parallel-ffn-sigmoid",
        "parallel_ffn",
        {"F.silu": "torch.sigmoid"},
        "You gate with a sigmoid alone. A SiLU is its input times the sigmoid of that input.",
    ),
    Mistake(
        "parallel-ffn-no-activation",
        "parallel_ffn",
        {"F.silu": ""},
        "The two branches are multiplied as they are, with no SiLU on the gate's.",
    ),
    Mistake(
        "parallel-ffn-branches-added",
        "parallel_ffn",
        {") * F": ") + F"},
        "You add the two branches. A gate multiplies the other branch, unit by unit.",
    ),
    Symptom(
        "parallel-ffn-no-transpose",
        "parallel_ffn",
        {"F.linear(x, gate)": "x @ gate"},
        "matrix product",
    ),
    Mistake(
        "parallel-ffn-activates-product",
        "parallel_ffn",
        {HIDDEN: "F.silu(F.linear(x, gate) * F.linear(x, up))"},
        "Your SiLU acts on the product of the two branches. It should act on the gate's alone.",
    ),
    Symptom(
        "all-reduce-missing", "parallel_ffn", {REDUCED: "F.linear(hidden, down)"}, "never call"
    ),
    Symptom(
        "all-reduce-result-dropped",
        "parallel_ffn",
        {f"return {REDUCED}": "y = F.linear(hidden, down)\n    all_reduce(y)\n    return y"},
        "not what `all_reduce` returned",
    ),
    Symptom(
        "all-reduce-on-hidden-units",
        "parallel_ffn",
        {REDUCED: "F.linear(all_reduce(hidden), down)"},
        "Only the last matrix",
    ),
    Symptom(
        "all-reduce-averaged", "parallel_ffn", {REDUCED: f"{REDUCED} / 2"}, "add, divide or apply"
    ),
    Mistake(
        "kv-head-cut-in-pieces",
        "shard_attention",
        {KV_SHARDS: "world_size"},
        "With more ranks than KV heads, you cut a KV head into pieces. A dot product needs all "
        "`d_head` channels, so a head has to be copied whole.",
    ),
    Mistake(
        "kv-heads-dealt-in-turn",
        "shard_attention",
        {KV_INDEX: "rank % kv_shards"},
        "With more ranks than KV heads, you hand the KV heads out in turn. But neighbouring query "
        "heads share a KV head, so neighbouring ranks must too.",
    ),
    Mistake(
        "kv-head-from-rank-as-a-query-head",
        "shard_attention",
        {KV_INDEX: "rank if kv_shards == world_size else rank // (len(w_q) // len(w_k))"},
        "With more ranks than KV heads, a rank gets the KV head that query head number `rank` "
        "uses. But a rank may have several query heads. Which is its first?",
    ),
    Mistake(
        "kv-head-once-for-each-query-head",
        "shard_attention",
        """
        def shard_attention(w_q, w_k, w_v, w_o, d_head, rank, world_size):
            group = len(w_q) // len(w_k)
            w_k, w_v = (repeat(w, "(h d) m -> (h g d) m", d=d_head, g=group) for w in (w_k, w_v))
            cuts = (w_q, 0), (w_k, 0), (w_v, 0), (w_o, 1)
            return [w.chunk(world_size, axis)[rank].clone() for w, axis in cuts]
        """,
        "A rank gets a KV head once for each query head that uses it. It should get each only "
        "once.",
    ),
    Symptom(
        "copied-kv-head-is-a-view",
        "shard_attention",
        """
        def shard_attention(w_q, w_k, w_v, w_o, d_head, rank, world_size):
            kv_heads = len(w_k) // d_head
            if world_size > kv_heads:
                k, v = (w.split(d_head)[rank * kv_heads // world_size] for w in (w_k, w_v))
            else:
                k, v = (w.chunk(world_size)[rank].clone() for w in (w_k, w_v))
            return w_q.chunk(world_size)[rank].clone(), k, v, w_o.chunk(world_size, 1)[rank].clone()
        """,
        "view",
    ),
    Mistake(
        "kv-heads-all-copied",
        "shard_attention",
        {KV_SHARDS: "1"},
        "Every rank gets all of `w_k` and `w_v`. It should get only the KV heads that its own "
        "query heads use.",
    ),
    Mistake(
        "kv-heads-one-too-many",
        "shard_attention",
        """
        def shard_attention(w_q, w_k, w_v, w_o, d_head, rank, world_size):
            width, group = len(w_q) // world_size, len(w_q) // len(w_k)
            start, end = rank * width, (rank + 1) * width
            kv = slice(start // d_head // group * d_head, (end // d_head // group + 1) * d_head)
            return [w.clone() for w in (w_q[start:end], w_k[kv], w_v[kv], w_o[:, start:end])]
        """,
        "A rank can get one KV head too many: the one that the next rank's first query head uses. "
        "Which query head is the last of this rank's own?",
    ),
    Mistake(
        "shard-w_o-by-outputs",
        "shard_attention",
        {"world_size, dim=1": "world_size"},
        "You cut `w_o` by its outputs. But a rank has only some of the heads, and those are "
        "`w_o`'s inputs.",
    ),
    Mistake(
        "parallel-attention-unmasked",
        "parallel_attention",
        {", mask)": ")"},
        "Your result is that of attention with no mask: tokens attend to later ones too. The "
        "layer is causal.",
    ),
    Mistake(
        "parallel-attention-mask-inverted",
        "parallel_attention",
        {", mask)": ", ~mask)"},
        "Your mask is inverted: a token sees only the ones after it. In this course True means "
        "may attend.",
    ),
    Mistake(
        "parallel-attention-mask-upside-down",
        "parallel_attention",
        {", mask)": ", mask.T)"},
        "Your triangle is the wrong way up: a token sees itself and the tokens after it.",
    ),
    Mistake(
        "parallel-attention-float-mask",
        "parallel_attention",
        {ATTENDED: f"heads = F.scaled_dot_product_attention(q, {REPEATED}, mask.to(q.dtype))"},
        "Visible scores are only raised by 1 against the blocked ones, which hides nothing. Does "
        "your mask hold ones and zeros as numbers? Torch adds such a mask to the scores.",
    ),
    Mistake(
        "parallel-attention-softmax-over-queries",
        "parallel_attention",
        {
            ATTENDED: "scores = q @ repeat_kv(k, group).mT / d_head**0.5\n"
            "    heads = scores.masked_fill(~mask, -math.inf).softmax(-2) @ repeat_kv(v, group)"
        },
        "Your weights sum to 1 over the queries. Each query should share out 1 among its keys.",
    ),
    Mistake(
        "parallel-attention-unscaled",
        "parallel_attention",
        {QUERIES: "masked_attention(q * d_head**0.5,"},
        "Your weights are too sharp: they are what plain dot products give, with no scale.",
    ),
    Mistake(
        "parallel-attention-scaled-twice",
        "parallel_attention",
        {QUERIES: "masked_attention(q / d_head**0.5,"},
        "Your weights are too flat: the dot products end up divided by `d_head`, and not by its "
        "root. Is the root missing, or are they scaled twice? `masked_attention` already scales "
        "them.",
    ),
    Mistake(
        "parallel-attention-scaled-by-d-model",
        "parallel_attention",
        {QUERIES: "masked_attention(q * (d_head / x.shape[-1]) ** 0.5,"},
        "You scale by the root of d_model. A dot product runs over one head's channels only.",
    ),
    Mistake(
        "parallel-attention-split-by-reshape",
        "parallel_attention",
        {SPLIT: RESHAPE_IN},
        "You reshape straight to (batch, heads, length, d_head). That keeps the numbers in order, "
        "so a head gets pieces of a few tokens, not its own channels of every token.",
    ),
    Mistake(
        "parallel-attention-merge-by-reshape",
        "parallel_attention",
        {"merge_heads(heads)": RESHAPE_OUT},
        "You flatten the heads while their axis is still in front of the tokens', so each output "
        "row is made of pieces of several tokens.",
    ),
    Mistake(
        "parallel-attention-both-by-reshape",
        "parallel_attention",
        {SPLIT: RESHAPE_IN, "merge_heads(heads)": RESHAPE_OUT},
        "You split and merge the heads by reshaping alone. A reshape moves no axis, so the rows "
        "that attend to each other are not tokens.",
    ),
    Mistake(
        "parallel-attention-keys-unrotated",
        "parallel_attention",
        {"rope(k, positions, rope_base)": "k"},
        "Your queries are rotated, and your keys are not. A score depends on the distance between "
        "two tokens only if both are.",
    ),
    Mistake(
        "parallel-attention-rotates-before-splitting",
        "parallel_attention",
        {
            ROTATED: "(split_heads(rope(merge_heads(t), positions, rope_base), t.shape[1]) "
            "for t in (q, k))"
        },
        "You rotate all of the rank's channels as one vector, so channels of different heads are "
        "paired. Each head is rotated on its own.",
    ),
    Mistake(
        "parallel-attention-unrotated",
        "parallel_attention",
        {ROTATED: "q, k"},
        "Your scores are those of unrotated queries and keys, so the layer knows no positions. Is "
        "`rope` called, and is its result kept?",
    ),
    Mistake(
        "parallel-attention-rotates-values",
        "parallel_attention",
        {"repeat_kv(v,": "repeat_kv(rope(v, positions, rope_base),"},
        "You rotate the values too. Positions should change only the scores.",
    ),
    Mistake(
        "parallel-attention-default-base",
        "parallel_attention",
        {ROTATED: "rope(q, positions), rope(k, positions)"},
        "You rotate with the default base, whatever `rope_base` is. Does it reach `rope`?",
    ),
    Mistake(
        "parallel-attention-tiles-kv",
        "parallel_attention",
        {REPEATED: "k.repeat(1, group, 1, 1), v.repeat(1, group, 1, 1)"},
        "Your query heads take the KV heads in turn: 0, 1, 0, 1. Neighbours should share one.",
    ),
    Mistake(
        "parallel-attention-counts-all-heads",
        "parallel_attention",
        {"len(w) // d_head": "x.shape[-1] // d_head", "len(w_q) // len(w_k)": "1"},
        "You split the rank's projections into as many heads as the whole layer has, so each is "
        "narrower than `d_head`. Do you count the heads from `x`, or from the shard?",
    ),
    Mistake(
        "packed-no-closing-norm",
        "packed_step",
        {"model.norm(last)": "last"},
        "The stream reaches the head without the model's closing norm.",
    ),
    Mistake(
        "packed-attention-residual-missing",
        "packed_step",
        {"x + torch.cat(attended)": "torch.cat(attended)"},
        "Attention's output replaces the stream. The block adds it to the stream, and now that you "
        "don't call the block, that is your job.",
    ),
    Mistake(
        "packed-attention-norm-missing",
        "packed_step",
        {"block.attention_norm(x)": "x"},
        "Attention reads the stream as it is. `block.attention` has no norm inside it.",
    ),
    Mistake(
        "packed-feed-residual-missing",
        "packed_step",
        {"x + block.feed_forward": "block.feed_forward"},
        "The feed-forward network's output replaces the stream. The block adds it to the stream.",
    ),
    Mistake(
        "packed-feed-norm-missing",
        "packed_step",
        {"block.feed_norm(x)": "x"},
        "The feed-forward network reads the stream as it is. `block.feed_forward` has no norm "
        "inside it.",
    ),
    Mistake(
        "packed-embedding-scaled",
        "packed_step",
        {"torch.cat(chunks))": "torch.cat(chunks)) * model.tokens.embedding_dim**0.5"},
        "You multiply the embeddings by √d_model, as the 2017 paper does. This model leaves them "
        "as they are.",
    ),
    Mistake(
        "packed-skips-from-normed",
        "packed_step",
        {"x + torch.cat(attended)": "block.attention_norm(x) + torch.cat(attended)"},
        "Attention's output is added to the normalised stream. Does a norm's result overwrite its "
        "input? The skip connection should carry what came before the norm.",
    ),
    Mistake(
        "packed-first-row",
        "packed_step",
        {"piece[-1]": "piece[0]"},
        "You return the logits of each chunk's first token. The next token follows its last.",
    ),
    Mistake(
        "packed-rows-not-accumulated",
        "packed_step",
        {LAST: "x[[n - 1 for n in lengths]]"},
        "You find a request's last row from its own length alone. In the packed tensor, all the "
        "earlier chunks come before it.",
    ),
    Mistake(
        "packed-cache-unused",
        "packed_step",
        {"piece[None], cache[depth]": "piece[None], None"},
        "Attention runs without the request's cache, so it sees no past and stores nothing.",
    ),
    Mistake(
        "packed-requests-see-each-other",
        "packed_step",
        {
            "torch.cat(attended)": "attended",
            "[block.attention(piece[None], cache[depth])[0] for piece, cache in pieces]": (
                "block.attention(block.attention_norm(x)[None], caches[0][depth])[0]"
            ),
        },
        "Attention runs on all the packed rows as one sequence, on the first request's cache, so "
        "requests read each other's tokens. This is the one part that needs them apart.",
    ),
    Mistake(
        "next-token-from-pad",
        "packed_step",
        {LENGTHS: f"chunks = list(nn.utils.rnn.pad_sequence(chunks, True))\n    {LENGTHS}"},
        "You pad the short chunks on the right and read the last column, so their logits follow a "
        "pad, and the pads enter their caches. Packing needs no padding.",
    ),
    Mistake(
        "left-pad-positions",
        "packed_step",
        {
            LENGTHS: "longest = max(map(len, chunks))\n"
            f"    chunks = [F.pad(c, (longest - len(c), 0)) for c in chunks]\n    {LENGTHS}"
        },
        "You pad the short chunks on the left. Attention takes those pads for tokens: they use up "
        "positions, are attended to, and stay in the cache. Packing needs no padding.",
    ),
    Symptom(
        "packed-one-request-at-a-time",
        "packed_step",
        """
        def packed_step(model, chunks, caches):
            return torch.stack([model(c[None], cache)[0, -1] for c, cache in zip(chunks, caches)])
        """,
        "runs several times",
    ),
    Symptom(
        "packed-head-on-every-row",
        "packed_step",
        {
            f"last = {LAST}": f"last = x\n    x = {HEAD}",
            f"return {HEAD}": f"return {LAST}",
        },
        "throw away",
    ),
    Mistake(
        "serve-static-batches",
        "serve",
        {
            "now = len(schedule)": "now, drained = len(schedule), not caches",
            ADMIT: f"{ADMIT} and drained",
        },
        "You admit requests only when every slot is free. That is static batching: a slot should "
        "be refilled even while the others are busy.",
    ),
    Mistake(
        "serve-admits-one-a-step",
        "serve",
        {ADMIT: ADMIT.replace("while", "if")},
        "You admit at most one request in a step, though more are waiting and more slots are free.",
    ),
    Mistake(
        "serve-skips-idle-steps",
        "serve",
        {"return outputs, schedule": "return outputs, [ran for ran in schedule if ran]"},
        "Your schedule leaves out the steps in which nobody runs, so later requests seem to run "
        "before they arrive. Such a step gets an empty list.",
    ),
    Symptom(
        "serve-one-slot-too-many", "serve", {"< n_slots": "<= n_slots"}, "than there are slots"
    ),
    Symptom("serve-admits-a-step-late", "serve", {"<= now": "< now"}, "very step of its `arrival`"),
    Symptom(
        "serve-stops-with-the-queue",
        "serve",
        {"while waiting or caches": "while waiting"},
        "while anyone is running",
    ),
    Symptom(
        "serve-resends-everything",
        "serve",
        {"[unread[i] for": "[outputs[i] for"},
        "read twice",
    ),
    Symptom(
        "serve-shares-a-cache",
        "serve",
        {
            "= model.new_cache()": "= cache",
            "unread = list": "cache = model.new_cache()\n    unread = list",
        },
        "new cache of its own",
    ),
    Symptom("serve-eos-zero-ignored", "serve", {EOS: f"(eos_id and {EOS})"}, "even 0"),
    Symptom(
        "serve-gives-up-after-1000-steps",
        "serve",
        {"while waiting or caches": "while (waiting or caches) and len(schedule) < 1000"},
        "never runs",
    ),
    Symptom(
        "serve-one-token-too-few",
        "serve",
        {"== requests[i].max_new_tokens": ">= requests[i].max_new_tokens - 1"},
        "stops before",
    ),
    Symptom(
        "serve-clock-stops-when-idle",
        "serve",
        {
            "        schedule.append(batch)\n": "",
            "continue\n": "continue\n        schedule.append(batch)\n",
        },
        "the test stopped it",
    ),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "shard-by-index-select",
        "shard_ffn",
        """
        def shard_ffn(gate, up, down, rank, world_size):
            units = torch.arange(len(up), device=up.device).view(world_size, -1)[rank]
            cuts = (gate, 0), (up, 0), (down, 1)
            return [w.detach().index_select(axis, units) for w, axis in cuts]
        """,
    ),
    RightAnswer(
        "shard-from-start-to-end",
        "shard_ffn",
        """
        def shard_ffn(gate, up, down, rank, world_size):
            d_ff, d_model = gate.shape
            units = d_ff // world_size
            start = rank * units
            end = start + units
            return gate[start:end].clone(), up[start:end].clone(), down.T[start:end].clone().T
        """,
    ),
    RightAnswer(
        "shard-by-chunks",
        "shard_ffn",
        """
        def shard_ffn(gate, up, down, rank, world_size):
            gates, ups = gate.chunk(world_size), up.chunk(world_size)
            downs = down.chunk(world_size, dim=1)
            return gates[rank].clone(), ups[rank].clone(), downs[rank].clone()
        """,
    ),
    RightAnswer(
        "parallel-ffn-fused",
        "parallel_ffn",
        """
        def parallel_ffn(x, gate, up, down, all_reduce):
            a, b = (x @ torch.cat([gate, up]).T).chunk(2, dim=-1)
            return all_reduce(einsum(a * a.sigmoid() * b, down, "... f, d f -> ... d"))
        """,
    ),
    RightAnswer(
        "parallel-ffn-in-float32",
        "parallel_ffn",
        """
        def parallel_ffn(x, gate, up, down, all_reduce):
            wide, gate, up, down = (t.float() for t in (x, gate, up, down))
            return all_reduce(((F.silu(wide @ gate.T) * (wide @ up.T)) @ down.T).to(x.dtype))
        """,
    ),
    RightAnswer(
        "shard-by-lists-of-heads",
        "shard_attention",
        """
        def channels(heads, d_head):
            return [head * d_head + i for head in heads for i in range(d_head)]

        def shard_attention(w_q, w_k, w_v, w_o, d_head, rank, world_size):
            each = len(w_q) // d_head // world_size
            heads = range(rank * each, (rank + 1) * each)
            kv = channels(sorted({head // (len(w_q) // len(w_k)) for head in heads}), d_head)
            return w_q[channels(heads, d_head)], w_k[kv], w_v[kv], w_o[:, channels(heads, d_head)]
        """,
    ),
    RightAnswer(
        "shard-by-counting-heads",
        "shard_attention",
        """
        def shard_attention(w_q, w_k, w_v, w_o, d_head, rank, world_size):
            heads, kv_heads = len(w_q) // d_head, len(w_k) // d_head
            group, own = heads // kv_heads, heads // world_size
            first = rank * own
            after = first + own
            last = after - 1
            first_kv, last_kv = first // group, last // group
            after_kv = last_kv + 1
            start, end = first * d_head, after * d_head
            kv_start, kv_end = first_kv * d_head, after_kv * d_head
            shards = w_q[start:end], w_k[kv_start:kv_end], w_v[kv_start:kv_end], w_o[:, start:end]
            return tuple(shard.clone() for shard in shards)
        """,
    ),
    RightAnswer(
        "shard-by-copying-heads-first",
        "shard_attention",
        """
        def shard_attention(w_q, w_k, w_v, w_o, d_head, rank, world_size):
            kv_heads = len(w_k) // d_head
            copies = max(world_size // kv_heads, 1)
            own_kv = max(kv_heads // world_size, 1)
            width, kv_width = len(w_q) // world_size, own_kv * d_head
            shards = []
            for w in (w_k, w_v):
                by_head = w.view(kv_heads, d_head, -1)
                copied = by_head.repeat_interleave(copies, dim=0)
                shards.append(copied.flatten(0, 1).split(kv_width)[rank].clone())
            return w_q.split(width)[rank].clone(), *shards, w_o.split(width, 1)[rank].clone()
        """,
    ),
    RightAnswer(
        "parallel-attention-by-torch",
        "parallel_attention",
        {ATTENDED: "heads = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)"},
    ),
    RightAnswer(
        "parallel-attention-head-by-head",
        "parallel_attention",
        """
        def parallel_attention(x, w_q, w_k, w_v, w_o, d_head, all_reduce, rope_base=10000.0):
            at = torch.arange(x.shape[1], device=x.device)
            total = torch.zeros_like(x)
            for h, (query, out) in enumerate(zip(w_q.split(d_head), w_o.split(d_head, 1))):
                key, value = (w.split(d_head)[h * len(w_k) // len(w_q)] for w in (w_k, w_v))
                scores = rope(x @ query.T, at, rope_base) @ rope(x @ key.T, at, rope_base).mT
                scores = scores.masked_fill(at > at[:, None], -math.inf) / d_head**0.5
                total = total + scores.softmax(-1) @ (x @ value.T) @ out.T
            return all_reduce(total)
        """,
    ),
    RightAnswer(
        "parallel-attention-written-out",
        "parallel_attention",
        """
        def parallel_attention(x, w_q, w_k, w_v, w_o, d_head, all_reduce, rope_base=10000.0):
            batch, length, _ = x.shape
            heads, kv_heads = len(w_q) // d_head, len(w_k) // d_head
            q = (x @ w_q.T).view(batch, length, heads, d_head).transpose(1, 2)
            k = (x @ w_k.T).view(batch, length, kv_heads, d_head).transpose(1, 2)
            v = (x @ w_v.T).view(batch, length, kv_heads, d_head).transpose(1, 2)
            k = k.repeat_interleave(heads // kv_heads, dim=1)
            v = v.repeat_interleave(heads // kv_heads, dim=1)
            positions = torch.arange(length, device=x.device)
            q, k = rope(q, positions, rope_base), rope(k, positions, rope_base)
            products = q @ k.transpose(-2, -1)
            scores = products * (1.0 / math.sqrt(d_head))
            triangle = torch.tril(torch.ones(length, length, device=x.device))
            masked = scores.masked_fill(triangle == 0, -math.inf)
            weights = F.softmax(masked, dim=-1)
            merged = (weights @ v).transpose(1, 2).contiguous().view(batch, length, -1)
            return all_reduce(merged @ w_o.T)
        """,
    ),
    RightAnswer(
        "parallel-attention-with-an-additive-mask",
        "parallel_attention",
        {
            ATTENDED: "bias = x.new_full(mask.shape, -math.inf).triu(1)\n"
            "    scores = (q * d_head**-0.5) @ repeat_kv(k, group).mT\n"
            "    heads = (scores + bias).softmax(-1) @ repeat_kv(v, group)"
        },
    ),
    RightAnswer(
        "packed-with-a-batch-axis",
        "packed_step",
        """
        @torch.inference_mode()
        def packed_step(model, chunks, caches):
            ends = torch.tensor([len(c) for c in chunks]).cumsum(0)
            edges = [0, *ends.tolist()]
            x = model.tokens.weight[torch.cat(chunks)][None]
            for block, *own in zip(model.layers, *caches):
                normed = block.attention_norm(x)
                for start, end, cache in zip(edges, edges[1:], own):
                    x[:, start:end] += block.attention(normed[:, start:end], cache)
                x += block.feed_forward(block.feed_norm(x))
            return model.norm(x)[0, ends - 1] @ model.tokens.weight.T
        """,
    ),
    RightAnswer(
        "packed-by-offsets",
        "packed_step",
        """
        @torch.no_grad()
        def packed_step(model, chunks, caches):
            x = torch.cat([model.tokens(chunk) for chunk in chunks])
            for depth, block in enumerate(model.layers):
                normed, edit = block.attention_norm(x), torch.zeros_like(x)
                start, last_rows = 0, []
                for chunk, cache in zip(chunks, caches):
                    end = start + len(chunk)
                    edit[start:end] = block.attention(normed[None, start:end], cache[depth])[0]
                    last_rows.append(end - 1)
                    start = end
                x = x + edit
                x = x + block.feed_forward(block.feed_norm(x))
            return model.norm(x[last_rows]) @ model.tokens.weight.T
        """,
    ),
    RightAnswer(
        "packed-projections-too",
        "packed_step",
        """
        def attend(layer, x, lengths, caches):
            packed = (w(x).split(lengths) for w in (layer.w_q, layer.w_k, layer.w_v))
            rows, d_head = [], x.shape[-1] // layer.n_heads
            for q, k, v, cache in zip(*packed, caches):
                seen = torch.arange(cache.length + len(q), device=x.device)
                new = seen[cache.length :]
                q, k, v = (split_heads(t[None], t.shape[-1] // d_head) for t in (q, k, v))
                k, v = cache.append(rope(k, new, layer.rope_base), v)
                q, mask = rope(q, new, layer.rope_base), seen <= new[:, None]
                heads = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
                rows.append(merge_heads(heads)[0])
            return layer.w_o(torch.cat(rows))

        def packed_step(model, chunks, caches):
            lengths = list(map(len, chunks))
            x = model.tokens(torch.cat(chunks))
            for block, *own in zip(model.layers, *caches):
                x = x + attend(block.attention, block.attention_norm(x), lengths, own)
                x = x + block.feed_forward(block.feed_norm(x))
            last = model.norm(torch.cat([rows[-1:] for rows in x.split(lengths)]))
            return einsum(last, model.tokens.weight, "r d, v d -> r v")
        """,
    ),
    RightAnswer(
        "serve-with-fixed-slots",
        "serve",
        """
        from collections import deque

        class Job:
            def __init__(self, index, request, cache):
                self.index, self.request, self.cache, self.new = index, request, cache, []

            def chunk(self):
                prompt = self.request.prompt
                return prompt.new_tensor(self.new[-1:]) if self.new else prompt

        def serve(model, requests, n_slots, step, eos_id=None):
            queue, slots, done, schedule = deque(enumerate(requests)), [None] * n_slots, {}, []
            while len(done) < len(requests):
                if not any(slots):
                    schedule += [[] for _ in range(queue[0][1].arrival - len(schedule))]
                for s in reversed(range(n_slots)):
                    if slots[s] is None and queue and queue[0][1].arrival <= len(schedule):
                        slots[s] = Job(*queue.popleft(), model.new_cache())
                jobs = [job for job in slots if job]
                logits = step(model, [job.chunk() for job in jobs], [job.cache for job in jobs])
                schedule.append([job.index for job in jobs])
                for job, row in zip(jobs, logits):
                    job.new.append(int(row.softmax(-1).argmax()))
                    if eos_id in job.new or len(job.new) >= job.request.max_new_tokens:
                        prompt = job.request.prompt
                        done[job.index] = torch.tensor(prompt.tolist() + job.new).to(prompt.device)
                        slots[slots.index(job)] = None
            return [done[i] for i in sorted(done)], schedule
        """,
    ),
    RightAnswer(
        "serve-with-a-clock-and-counts",
        "serve",
        """
        def serve(model, requests, n_slots, step, eos_id=None):
            new = [[] for _ in requests]
            running, caches, schedule = [], {}, []
            admitted = t = 0
            while admitted < len(requests) or running:
                free = n_slots - len(running)
                for request in requests[admitted : admitted + free]:
                    if request.arrival <= t:
                        running.append(admitted)
                        caches[admitted] = model.new_cache()
                        admitted += 1
                schedule.append(list(running))
                if running:
                    chunks = [new[i][-1] if new[i] else requests[i].prompt for i in running]
                    logits = step(model, chunks, [caches[i] for i in running])
                    tokens = logits.argmax(dim=-1)
                    for row, i in enumerate(list(running)):
                        new[i].append(tokens[row].unsqueeze(0))
                        left = requests[i].max_new_tokens - len(new[i])
                        if left == 0 or int(tokens[row]) == eos_id:
                            running.remove(i)
                t += 1
            return [torch.cat([r.prompt, *tokens]) for r, tokens in zip(requests, new)], schedule
        """,
    ),
]

QUIZ_NOTES = {
    1: {
        "a": "Write out what each rank hands in, and then what the all-reduce does with all four.",
        "b": "Nothing is divided: an all-reduce does not take a mean here.",
        "c": "Each partial sum holds it once, and four are added. Add it after the all-reduce.",
    },
    2: {
        "a": "Each would then divide by a different number. Is that still the same model?",
        "b": "Each rank sums its own squares, and an all-reduce of those gives the divisor.",
        "c": "That works, but is not the least. What must the norm know of the other units?",
        "d": "Each entry of that weight multiplies one unit, so it can stay on that unit's rank.",
    },
    3: {
        "a": "Every batch starts full and ends all at once, so no slot is ever free early.",
        "b": "A prompt takes one step, however long it is. What decides when a slot becomes free?",
        "c": "Follow the second request. What does each policy do with it at step 1?",
    },
    4: {
        "a": "Twice the requests means twice the caches to read, so each step takes twice as long.",
        "b": "That is so while a step's time goes on the weights. Which reading do requests share?",
        "c": "A step does get slower. But how many tokens does it now give?",
    },
}
