"""Lesson 15's visible tests, which `check(...)` runs.

A test's first argument is your answer. `sample` draws inputs, and `expect` records what came back,
to be compared with a recording of the reference.
"""

import dis
import numbers

import torch
from torch import nn

EITHER_GELU = 2e-3  # a tolerance that admits the exact form and the tanh form
EARLIER_ATTENTION = {"attention", "attention_scores", "masked_attention", "tiled_attention"}

TOKENS, HEADS = "batch length d_model", "batch heads new d_head"
ON_TOKENS = {
    "output": ("Your result", TOKENS),
    "at_real_tokens": ("Your result, with the padded positions set to 0,", TOKENS),
}
VALUES = {
    "WhiteboardAttention": ON_TOKENS
    | {
        "output_by_default": ("Your result when `causal` is not given", TOKENS),
        "blind_tokens": ("Your result for the tokens that can see nothing", "tokens d_model"),
        "first_tokens": ("Your result for the first few tokens", TOKENS),
    },
    "WhiteboardBlock": ON_TOKENS,
    "attend_with_cache": {
        "output": ("Your result", HEADS),
        "output_of_one_token": ("Your result for a single new token", HEADS),
    },
    "llama_parameters": {
        "count": "Your count",
        "added_by_one_token": "The growth of your count when `vocab_size` grows by 1",
        "added_by_one_unit": "The growth of your count when `d_ff` grows by 1",
        "added_by_one_block": "The growth of your count when `n_layers` grows by 1",
        "untied": "Your count with `tied=False`",
        "by_default": "Your count when `tied` is not given",
    },
}

BORROWED = (
    "Your class uses a global name that is also that of an earlier lesson's attention exercise. "
    "Those are off limits here. If it is a helper of your own, make it a method."
)
RANDOM = (
    "Two calls on the same input give different results. Nothing here is random, and nothing "
    "should be kept from one call to the next."
)
SEES_FUTURE = (
    "A later token changes an earlier token's output, although the attention is causal. Which "
    "scores do you hide, and are they out of the softmax's total?"
)
BLIND_TO_FUTURE = (
    "With `causal=False`, the last token has no effect on the first token's output. Does that "
    "argument reach the place where the future is hidden?"
)
SEES_PADDING = (
    "What the padded positions hold changes the outputs at real tokens. Can a padded key get "
    "weight, or does a reshape mix up the tokens?"
)


def global_names(module):
    methods = [m.__code__ for m in vars(type(module)).values() if hasattr(m, "__code__")]
    suspects = [code for code in methods if EARLIER_ATTENTION.intersection(code.co_names)]
    steps = [step for code in suspects for step in dis.get_instructions(code)]
    return {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}


def draw_sizes(sample, heads=None):
    """The input, and the number of heads."""
    batch, heads = sample.named(batch=2), sample.named(heads=heads or 3)
    d_head = sample.named(d_head=sample.integer(5, 8))
    (length,) = sample.sizes("length", low=5)
    return sample(batch, length, sample.named(d_model=heads * d_head)), heads


def draw_attention(Attention, sample, expect, heads=None, causal=True):
    x, heads = draw_sizes(sample, heads)
    layer = sample.fill(Attention(x.shape[-1], heads, causal=causal))
    expect.that(not global_names(layer) & EARLIER_ATTENTION, BORROWED)
    return layer, x


def draw_real(x, starts_real=True):
    """Sentence i has padding at token i + 1, and the first one also ends with some."""
    real = torch.ones(x.shape[:2], dtype=torch.bool)
    for row in range(len(x)):
        real[row, 1 + row % (x.shape[1] - 1)] = False
    real[0, -1] = False
    real[0, :2] &= starts_real
    return real


def at_real(output, real):
    """The output with zeros at the padding, where it is not checked."""
    fits = output.ndim == 3 and output.shape[:2] == real.shape
    return output.masked_fill(~real[..., None], 0) if fits else output


def with_last_changed(x):
    return torch.cat([x[:, :-1], 1 - x[:, -1:]], dim=1)


def silence(*layers):
    for layer in layers:
        nn.init.zeros_(layer.weight)


def expect_padding_hidden(module, x, expect, tolerance=None):
    real = draw_real(x)
    output = at_real(module(x, real), real)
    expect(at_real_tokens=output, tolerance=tolerance)
    other = torch.where(real[..., None], x, 1 - x)
    expect.same(output, at_real(module(other, real), real), SEES_PADDING)


def test_attention_of_one_token(WhiteboardAttention, sample, expect):
    """With one head, a lone token fetches its own value.

    If NaN: A softmax over nothing but −∞ gives NaN, and so does 0 times ∞. Can your mask lead to
    either?

    If numbers: A lone token gives itself a weight of 1, whatever its score, so only `w_v` and `w_o`
    matter here. Does its value reach `w_o` unchanged?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect, heads=1)
    x = x[:, : sample.named(length=1)]
    output = layer(x)
    expect(output=output)
    expect.same(output, layer(x), RANDOM)


def test_attention_of_equal_scores(WhiteboardAttention, sample, expect):
    """With one head and all scores 0, a token averages its own value and the earlier ones.

    If NaN: Here `w_q` and `w_k` are zero, so every score is 0. Is a score of 0 taken for a hidden
    one, or is 0 multiplied by ∞?

    Here `w_q` and `w_k` are zero. Does each token give equal weights to itself and the earlier
    ones, and do those sum to 1?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect, heads=1)
    silence(layer.w_q, layer.w_k)
    output = layer(x)
    expect(output=output)
    expect.same(output[:, :-1], layer(with_last_changed(x))[:, :-1], SEES_FUTURE)


def test_attention_with_one_head(WhiteboardAttention, sample, expect):
    """One head weighs the keys by their scaled scores.

    The test with all scores 0 passed. What are your scores made of, and what happens to them before
    the softmax?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect, heads=1)
    output = layer(x)
    expect(output=output)
    expect.same(output[:, :-1], layer(with_last_changed(x))[:, :-1], SEES_FUTURE)


def test_attention_keeps_heads_in_place(WhiteboardAttention, sample, expect):
    """With several heads and all scores 0, every channel returns to its own token and place.

    The tests with one head passed, and here the scores play no part. A reshape alone moves no axis.
    Does your merge undo your split exactly?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    silence(layer.w_q, layer.w_k)
    expect(output=layer(x))


def test_attention_with_several_heads(WhiteboardAttention, sample, expect):
    """Each head scores with its own slice of the channels.

    The test of several heads with all scores 0 passed. Does each head score with its own slice of
    the channels, and which width sets the scale?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    expect(output=layer(x))


def test_attention_follows_causal(WhiteboardAttention, sample, expect):
    """With `causal=False` every token sees every token, and the default is causal.

    The tests with `causal=True` passed. Is that the default, and does the other case differ only in
    its mask?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect, causal=False)
    output = layer(x)
    expect(output=output)
    expect.that(not output[:, 0].equal(layer(with_last_changed(x))[:, 0]), BLIND_TO_FUTURE)
    expect(output_by_default=sample.fill(WhiteboardAttention(x.shape[-1], 3))(x))


def test_attention_hides_padding(WhiteboardAttention, sample, expect):
    """No token attends to padding.

    The tests without `real` passed. It is (batch, length), and True marks the keys to keep. Which
    axes of the scores do its two axes meet?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect, causal=False)
    expect_padding_hidden(layer, x, expect)


def test_attention_joins_its_masks(WhiteboardAttention, sample, expect):
    """Causal attention hides the padding and the future together.

    The tests of each mask alone passed. Is a key visible only if both allow it?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    expect_padding_hidden(layer, x, expect)


def test_attention_with_nothing_to_see(WhiteboardAttention, sample, expect):
    """A token that can see nothing gets zeros, and gradients stay finite.

    Here some tokens have no visible key. What does your softmax make of a row in which everything
    is hidden?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    real = draw_real(x, starts_real=False)
    output = layer(x.requires_grad_(), real)
    expect(blind_tokens=output[0, :2], at_real_tokens=at_real(output, real))
    expect.gradients(at_real(output, real), x=x)
    not_causal = sample.fill(WhiteboardAttention(x.shape[-1], 3, False))
    expect(blind_tokens=not_causal(x, torch.zeros_like(real))[0])


def with_opposite_keys(layer):
    """Each token's score with itself is then far below zero, if the token is large."""
    with torch.no_grad():
        layer.w_k.weight.copy_(-layer.w_q.weight)
    return layer


def test_attention_of_huge_scores(WhiteboardAttention, sample, expect):
    """Huge scores neither overflow nor get past the mask.

    If NaN: In float32, `exp` overflows above about 88, and underflows to 0 far below zero. Is each
    row shifted by its highest visible score?

    If numbers: Here scores reach the millions, of either sign. Can a visible score lie below the
    number that a hidden key gets?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    expect(output=with_opposite_keys(layer)(1000 * x), tolerance=1e-2)


def test_attention_of_huge_scores_and_padding(WhiteboardAttention, sample, expect):
    """Padding stays hidden when the scores are huge.

    The test of huge scores without padding passed. Here a pad's score is millions above the others.
    Is a padded key's score replaced, or only lowered by a fixed amount?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    real = draw_real(x)
    x[0, 1] = -3 * x[0, 2]  # a pad, which the next token would like best by far
    output = with_opposite_keys(layer)(1000 * x, real)
    expect(at_real_tokens=at_real(output, real), tolerance=1e-2)


def test_attention_has_no_longest_length(WhiteboardAttention, sample, expect):
    """One module takes a short sequence, and then one longer than any table that it holds.

    Is a mask made for a fixed length, or kept from an earlier call?
    """
    layer = sample.fill(WhiteboardAttention(3, 1))
    expect.that(not global_names(layer) & EARLIER_ATTENTION, BORROWED)
    x = sample(1, 9, 3)
    expect(output=layer(x[:, :5]))
    held = [*layer.buffers(), *vars(layer).values(), *vars(type(layer)).values()]
    sizes = [size for t in held if isinstance(t, torch.Tensor) for size in t.shape if size <= 5000]
    with torch.no_grad():
        output = layer(x.repeat(1, max(sizes, default=0) // 9 + 1, 1))
    expect(first_tokens=output[:, :9])


def test_attention_gradients(WhiteboardAttention, sample, expect):
    """Gradients reach the input and all four layers."""
    layer, x = draw_attention(WhiteboardAttention, sample, expect, heads=2)
    output = layer(x.requires_grad_())
    expect(output=output)
    expect.gradients(output, layer, x=x)


def test_attention_dtype_and_device(WhiteboardAttention, sample, expect):
    """The result keeps the input's dtype and device, also when a token can see nothing.

    If error: The earlier tests passed in float32, and this one is in float16. Does every constant
    fit its tensor's dtype, and do the factors of each product share one?

    If NaN: The earlier tests passed in float32. In float16, a huge constant rounds to infinity and
    a tiny one to 0. What happens then to a row in which everything is hidden?
    """
    layer, x = draw_attention(WhiteboardAttention, sample, expect)
    real = draw_real(x, starts_real=False)
    output = layer.half()((x / 2).half(), real)
    expect(at_real_tokens=at_real(output, real), blind_tokens=output[0, :2])
    expect.runs_on_gpu(layer.float(), x, real)


def draw_block(Block, sample, heads=None, **settings):
    x, heads = draw_sizes(sample, heads)
    d_ff = sample.named(d_ff=x.shape[-1] + sample.integer(3, 9))
    return sample.fill(Block(x.shape[-1], heads, d_ff, **settings)), x


def test_block_skip_path(WhiteboardBlock, sample, expect):
    """When both sublayers return zeros, the input comes through untouched.

    If numbers: Here `w_o` and `down` are zero, so only the skip path is left. Does it run from the
    input to the output, once, with no norm on it?
    """
    block, x = draw_block(WhiteboardBlock, sample)
    silence(block.attention.w_o, block.down)
    expect(output=block.eval()(x))


def test_block_attention_half(WhiteboardBlock, sample, expect):
    """The first sublayer adds attention over the normalised input.

    Here `down` is zero. What is the attention given, and with which arguments is it built?
    """
    block, x = draw_block(WhiteboardBlock, sample)
    silence(block.down)
    expect(output=block.eval()(x))


def test_block_feed_half(WhiteboardBlock, sample, expect):
    """The second sublayer adds the feed-forward network's result.

    Here `w_o` is zero. Which norm does the feed-forward network read through, and where does which
    activation stand?
    """
    block, x = draw_block(WhiteboardBlock, sample)
    silence(block.attention.w_o)
    expect(output=block.eval()(x), tolerance=EITHER_GELU)


def test_block_as_a_whole(WhiteboardBlock, sample, expect):
    """The two sublayers work one after the other, and by default nothing is dropped.

    The tests of each half alone passed. Does the second read the first one's sum, and add to that
    same sum?
    """
    block, x = draw_block(WhiteboardBlock, sample)
    output = block(x)
    expect(output=output, tolerance=EITHER_GELU)
    expect.same(
        output,
        block(x),
        "Two calls on the same input give different results, although "
        "no `dropout` was asked for. Is its default 0?",
    )


def test_block_follows_causal(WhiteboardBlock, sample, expect):
    """`causal` reaches the attention."""
    block, x = draw_block(WhiteboardBlock, sample, causal=False)
    output = block(x)
    expect(output=output, tolerance=EITHER_GELU)
    pairs = [(part(x)[:, 0], part(with_last_changed(x))[:, 0]) for part in (block, block.attention)]
    expect.that(not all(before.equal(after) for before, after in pairs), BLIND_TO_FUTURE)


def test_block_hides_padding(WhiteboardBlock, sample, expect):
    """`real` reaches the attention.

    The tests without `real` passed. Does the attention get it just as it is?
    """
    expect_padding_hidden(*draw_block(WhiteboardBlock, sample), expect, EITHER_GELU)


def test_block_in_evaluation(WhiteboardBlock, sample, expect):
    """In evaluation, dropout does nothing.

    The tests with no dropout passed. Is anything dropped or rescaled in evaluation?
    """
    block, x = draw_block(WhiteboardBlock, sample, dropout=0.5)
    output = block.eval()(x)
    expect(output=output, tolerance=EITHER_GELU)
    expect.same(
        output,
        block(x),
        "Two calls on the same input give different results after `eval()`. Is dropout still on?",
    )


def expect_dropout(Block, sample, expect, p, sublayer):
    """With the other sublayer silent, the output less the input is this one's edit."""
    block, x = draw_block(Block, sample, dropout=p)
    silence(block.down if sublayer == "attention" else block.attention.w_o)
    expect(output=block.eval()(x), tolerance=EITHER_GELU)
    x = sample(30, *x.shape[1:])
    full = block(x) - x
    edit = block.train()(x) - x
    kept = edit.abs() > 1e-6
    silence(block.down, block.attention.w_o)
    if not block.eval()(x).allclose(x, atol=1e-5):
        return  # the skip path is wrong, so `edit` says nothing about dropout
    expect.that(
        not torch.allclose(edit, full, atol=1e-5),
        f"In training, the {sublayer} adds just what it adds in evaluation, as with no dropout.",
    )
    expect.same(
        edit,
        kept * full / (1 - p),
        f"In training, each entry of the {sublayer}'s output should be added either not at all, or "
        "divided by 1 − `dropout`. Yours is not. Does dropout act somewhere else (on a "
        "sublayer's input, its hidden units or the skip path), or with another rate or scale?",
        tolerance=1e-3,
    )
    expect.that(
        abs(1 - kept.float().mean() - p) < 0.08,
        f"The share of the {sublayer}'s output that is dropped is not `dropout`.",
    )


def test_block_in_training(WhiteboardBlock, sample, expect):
    """In training, dropout acts on each sublayer's output and nowhere else."""
    for sublayer in ("attention", "feed-forward network"):
        expect_dropout(WhiteboardBlock, sample, expect, 0.25, sublayer)


def test_block_of_tiny_inputs(WhiteboardBlock, sample, expect):
    """Tiny inputs work.

    If numbers: With tiny inputs, a norm's `eps` matters. Do both norms have torch's default?
    """
    block, x = draw_block(WhiteboardBlock, sample)
    expect(output=block(x / 1000), tolerance=EITHER_GELU)
    silence(block.attention.w_o)
    expect(output=block(x / 1000), tolerance=EITHER_GELU)


def test_block_gradients_and_device(WhiteboardBlock, sample, expect):
    """Gradients reach the input and every parameter, and the device is kept."""
    block, x = draw_block(WhiteboardBlock, sample, heads=2)
    output = block(x.requires_grad_())
    expect(output=output, tolerance=EITHER_GELU)
    expect.gradients(output, block, x=x, tolerance=1e-2)
    expect.runs_on_gpu(block, x, draw_real(x))


def draw_step(sample, new=None, grouped=True):
    """`q, k, v`. `new` is a number, "all", or None for a few."""
    batch, d_head = sample.named(batch=2), sample.named(d_head=8)
    kv_heads = sample.named(kv_heads=3)
    heads = sample.named(heads=6 if grouped else kv_heads)
    length = sample.named(length=sample.integer(9, 12))
    new = sample.named(new=length if new == "all" else new or sample.integer(4, 6))
    return sample(batch, heads, new, d_head), *sample(2, batch, kv_heads, length, d_head)


def test_cache_whole_prompt(attend_with_cache, sample, expect):
    """A whole prompt works, with one KV head for each query head.

    The draft passes this test. What does your code do differently when there are as many queries as
    keys?
    """
    expect(output=attend_with_cache(*draw_step(sample, "all", grouped=False)))


def test_cache_visible_keys(attend_with_cache, sample, expect):
    """New tokens see the whole cache, and each other only backwards.

    Here the queries are zero, so each output is the mean of the visible values. With fewer queries
    than keys, which keys does your first query see, and which your last?
    """
    q, k, v = draw_step(sample, grouped=False)
    expect(output=attend_with_cache(0 * q, k, v))
    expect(output_of_one_token=attend_with_cache(0 * q[:, :, :1], k, v))


def test_cache_positions(attend_with_cache, sample, expect):
    """New tokens get the outputs that they would get as part of the whole prompt.

    The test of which keys are visible passed. At which positions do you rotate the queries, and at
    which the keys, when there are fewer queries than keys?
    """
    expect(output=attend_with_cache(*draw_step(sample, grouped=False)))


def test_cache_groups(attend_with_cache, sample, expect):
    """Neighbouring query heads share a KV head.

    The tests with equal numbers of heads passed. With 6 query heads and 3 KV heads, which KV head
    does each query head get its keys from, and which its values?
    """
    expect(output=attend_with_cache(*draw_step(sample, "all")))


def test_cache_one_new_token(attend_with_cache, sample, expect):
    """One new token works, with grouped heads.

    The tests with several new tokens passed. Does a single one still stand at the last position,
    and keep its axis?
    """
    expect(output=attend_with_cache(*draw_step(sample, 1)))


def test_cache_base(attend_with_cache, sample, expect):
    """`base` is used.

    The tests with the default base passed. Does `base` reach both rotations?
    """
    expect(output=attend_with_cache(*draw_step(sample, "all"), base=sample.uniform(20, 60)))


def test_cache_gradients(attend_with_cache, sample, expect):
    """Gradients reach the queries, the keys and the values."""
    q, k, v = (x.clone().requires_grad_() for x in draw_step(sample, grouped=False))
    output = attend_with_cache(q, k, v)
    expect(output=output)
    expect.gradients(output, q=q, k=k, v=v)


def test_cache_dtype_and_device(attend_with_cache, sample, expect):
    """The result keeps the inputs' dtype and device.

    If error: The earlier tests passed in float32, and this one is in float16. Does every constant
    fit its tensor's dtype, and do the factors of each product share one?
    """
    q, k, v = draw_step(sample)
    expect(output=attend_with_cache((q / 2).half(), k.half(), v.half()))
    expect.runs_on_gpu(attend_with_cache, q, k, v)


def test_cache_in_bfloat16(attend_with_cache, sample, expect):
    """In bfloat16, positions stay exact after a cache of 1,000 tokens.

    If numbers: Past 256, bfloat16 can't hold every whole number. Are positions kept in it?

    If error: Is anything made for a fixed length, or in a fixed dtype?
    """
    q, (k, v) = sample(1, 2, 3, 8), sample(2, 1, 1, 1003, 8)
    v[:, :, -1] *= 1000  # so that it shows which queries see the last token
    expect(output=attend_with_cache(q.bfloat16(), k.bfloat16(), v.bfloat16()), tolerance=0.1)


def draw_config(sample, **changes):
    """The sizes of a model with one KV head for each query head."""
    heads = sample.named(n_heads=6 * sample.integer(1, 3))
    sizes = {
        "vocab_size": sample.integer(301, 400),
        "d_model": heads * 2 * sample.integer(4, 6),
        "n_heads": heads,
        "n_kv_heads": heads,
        "d_ff": 2 * sample.integer(65, 90) + 1,
        "n_layers": sample.integer(3, 6),
    }
    return sizes | changes


def counted(llama_parameters, expect, sizes, **changes):
    """The count. Making a parameter stops the call, before any memory is filled."""
    claim = "Your function makes a parameter. Making a layer or a model is off limits here."

    def refuse(*_):
        expect.that(False, claim)
        raise RuntimeError("a parameter was made")

    expect.that(True, claim)
    with nn.modules.module.register_module_parameter_registration_hook(refuse):
        return llama_parameters(**sizes | changes)


def growth(llama_parameters, expect, sizes, name):
    larger = counted(llama_parameters, expect, sizes, **{name: sizes[name] + 1})
    return larger - counted(llama_parameters, expect, sizes)


def test_count_per_token(llama_parameters, sample, expect):
    """With a tied head, one more token in the vocabulary adds the right number.

    A tied head owns nothing, not even a bias. What does one more token in the vocabulary add?
    """
    sizes = draw_config(sample, tied=True)
    expect(added_by_one_token=growth(llama_parameters, expect, sizes, "vocab_size"))


def test_count_per_hidden_unit(llama_parameters, sample, expect):
    """One more hidden unit in the feed-forward networks adds the right number.

    Every block has a SwiGLU network. How many matrices is that, and are there biases?
    """
    expect(added_by_one_unit=growth(llama_parameters, expect, draw_config(sample), "d_ff"))


def test_count_per_block(llama_parameters, sample, expect):
    """With one KV head for each query head, one more block adds the right number.

    The test of one more hidden unit passed. Which projections and norms belong to a block, and how
    many numbers does each learn?
    """
    expect(added_by_one_block=growth(llama_parameters, expect, draw_config(sample), "n_layers"))


def test_count_without_groups(llama_parameters, sample, expect):
    """The total is right, with one KV head for each query head.

    The tests of one more token and one more block passed. Which parameters grow with neither?
    """
    expect(count=counted(llama_parameters, expect, draw_config(sample, tied=True)))


def test_count_with_groups(llama_parameters, sample, expect):
    """Fewer KV heads give the right total.

    The test with equal numbers of heads passed. Which projections get narrower with fewer KV heads,
    and how wide is each of those heads?
    """
    sizes = draw_config(sample, tied=True)
    for n_kv_heads in (2, 3):
        expect(count=counted(llama_parameters, expect, sizes, n_kv_heads=n_kv_heads))


def test_count_follows_tied(llama_parameters, sample, expect):
    """An untied head has a matrix of its own, and the default is tied.

    The totals with `tied=True` passed. Is that the default, and what does an untied head add?
    """
    sizes = draw_config(sample)
    expect(untied=counted(llama_parameters, expect, sizes, tied=False))
    expect(by_default=counted(llama_parameters, expect, sizes))


def test_count_of_smollm2(llama_parameters, expect):
    """SmolLM2-135M has 134,515,008 parameters, and the count is an `int`."""
    sizes = {"vocab_size": 49_152, "d_model": 576, "d_ff": 1_536, "n_layers": 30}
    count = counted(llama_parameters, expect, sizes, n_heads=9, n_kv_heads=3)
    expect(count=count)
    expect.that(
        isinstance(count, numbers.Integral),
        "Your count is not an `int`. Is there a `/` or a decimal point anywhere? Either makes a "
        "float.",
    )
