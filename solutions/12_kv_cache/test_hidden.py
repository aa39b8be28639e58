"""Lesson 12's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import pytest
import torch
from test_visible import (
    LENGTH,
    REMEMBERS,
    REPROJECTS,
    Reader,
    Shelf,
    append_all,
    chosen,
    count_tokens,
    draw_attention,
    draw_head_sizes,
    draw_heads,
    draw_model,
    draw_pieces,
    draw_prompt,
    draw_ranking,
    draw_sizes,
    feed,
    named_from_tokens,
    write,
)
from test_visible import VALUES as VISIBLE

HALF = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
VALUES = VISIBLE | {
    "kv_cache_bytes": VISIBLE["kv_cache_bytes"] | {"last_digits": "The end of your result"},
    "CachedLanguageModel": VISIBLE["CachedLanguageModel"]
    | {
        "values": ("The tensor of values in a layer's cache", "batch kv_heads length d_head"),
        "shape_held": "The shape of the keys in a layer's cache",
    },
}


def test_cache_of_awkward_shapes(KVCache, sample, expect):
    """Axes of size 1, equal sizes, zeros and repeated tokens work.

    Is an axis of size 1 dropped or an axis recognised by its size, or does it matter what a token
    holds?
    """
    n = sample.integer(2, 5)
    for shape in ((1, 1, 1, n), (n, n, n, n), (n, 1, 1, 1)):
        cache, k, v = KVCache(), sample(*shape), sample(*shape)
        keys, values = append_all(cache, [(k, v), (k, v), (0 * k, 0 * v)])
        expect(keys=keys, values=values, length=cache.length)


def test_cache_of_a_long_text(KVCache, sample, expect):
    """The length has no limit.

    Does your cache have a largest size, or grow by less than one call can bring?
    """
    cache, lengths = KVCache(), [1, sample.integer(8200, 9000), *[1] * 20, 9000]
    keys, values = append_all(cache, [(sample(1, 1, n, 2), sample(1, 1, n, 2)) for n in lengths])
    expect(keys=keys, values=values)
    expect.that(cache.length == sum(lengths), LENGTH)


def test_cache_leaves_old_results_alone(KVCache, sample, expect):
    """What `append` returned stays as it was, in bfloat16 and float64 too.

    Does the cache keep the dtype that it is given, and never overwrite a token?
    """
    for dtype in (torch.bfloat16, torch.float64):
        cache = KVCache()
        results = [cache.append(k, v) for k, v in draw_pieces(sample, [1, 2, 1], dtype)]
        for keys, values in results:
            expect(keys=keys, values=values, tolerance=1e-6)
        expect(kept_keys=cache.keys, kept_values=cache.values, tolerance=1e-6)


def test_bytes_of_a_huge_cache(kv_cache_bytes, sample, expect):
    """A cache of terabytes is counted to the byte.

    Python's integers don't round or overflow. Does your code use floats or tensors?
    """
    sizes = (sample.integer(81, 99), 63, 127, sample.integer(10**6, 2 * 10**6), 257)
    size = kv_cache_bytes(*sizes, torch.float16)
    expect(size=size, last_digits=size % 1000)


def test_bytes_of_every_dtype(kv_cache_bytes, sample, expect):
    """Any dtype works, and the arguments may be given by name.

    Does your code ask the dtype for its size, and keep the names in the signature?
    """
    names = ("n_layers", "n_kv_heads", "d_head", "length", "batch")
    sizes = dict(zip(names, draw_sizes(sample), strict=True))
    for dtype in (torch.float16, torch.float64, torch.uint8, torch.float8_e4m3fn):
        expect(size=kv_cache_bytes(**sizes, dtype=dtype))


def test_bytes_of_an_empty_cache(kv_cache_bytes, sample, expect):
    """An empty cache takes nothing, and one token takes its share.

    Is anything added, or rounded up?
    """
    sizes = draw_sizes(sample, 3)
    for length in (0, 1):
        expect(size=kv_cache_bytes(*sizes, length))


def test_repeat_of_awkward_shapes(repeat_kv, sample, expect):
    """Axes of size 1 and equal sizes work.

    Is an axis of size 1 dropped, or an axis recognised by its size?
    """
    n = sample.integer(2, 5)
    for shape in ((1, n, 1, 2), (n, n, n, n), (1, 1, 1, 1), (2, n, 3, 1)):
        expect(output=repeat_kv(sample(*shape), n))


def test_repeat_of_a_transposed_input(repeat_kv, sample, expect):
    """It works on heads that have just been split, and with many copies.

    After a transpose, the elements do not lie in order in memory. Does your code assume that they
    do?
    """
    x = sample(*sample.sizes("batch length kv_heads d_head"))
    expect(output=repeat_kv(x.transpose(1, 2), n_repeats=sample.integer(9, 17)))


def test_repeat_in_other_dtypes(repeat_kv, sample, expect):
    """The copies are exact, in bfloat16 and float64 too."""
    x, n_repeats = draw_heads(sample)
    for dtype in (torch.bfloat16, torch.float64):
        expect(output=repeat_kv(x.to(dtype), n_repeats), tolerance=1e-6)


@pytest.mark.parametrize("kv_heads", [1, 2, 3, 6])
def test_attention_cut_anywhere(GroupedQueryAttention, sample, expect, kv_heads):
    """With 6 query heads and n_kv_heads = {kv_heads}, a batch may be cut anywhere.

    Does your code assume anything about how long a piece is, compared with the cache?
    """
    sizes = draw_head_sizes(sample, kv_heads, d_head=10)
    layer = sample.fill(GroupedQueryAttention(*sizes, sample.uniform(20, 500)))
    x, cache = sample(2, 12, sizes[0]), Shelf()
    for output in feed(layer, x, [1, 1, 2, 7, 1], cache):
        expect(output=output)
    expect(bytes_held=cache.bytes)


def test_attention_of_equal_sizes(GroupedQueryAttention, sample, expect):
    """One head works, and so do equal sizes.

    Is an axis of size 1 dropped, or an axis recognised by its size?
    """
    for d_model, heads, kv_heads in ((6, 1, 1), (16, 4, 2), (16, 4, 4)):
        layer = GroupedQueryAttention(d_model=d_model, n_heads=heads, n_kv_heads=kv_heads)
        x = sample(4, 8, d_model)
        expect(output=sample.fill(layer)(x[:, :4]))
        expect(output=feed(layer, x, [4, 4])[1])


def test_attention_late_in_a_text(GroupedQueryAttention, sample, expect):
    """A step late in a long text sees all of it, and projects only itself.

    Is there a table or a mask of a fixed size, or a limit on the keys?
    """
    layer, past = sample.fill(GroupedQueryAttention(8, 2, 1)), sample.integer(515, 530)
    x, cache = sample(1, past + 3, 8), Shelf()
    feed(layer, x[:, :past], [past], cache)
    counts = count_tokens(layer.w_q, layer.w_k, layer.w_v, layer.w_o)
    expect(output=feed(layer, x[:, past:], [3], cache)[0], tolerance=2e-3)
    expect.that(max(counts, default=3) <= 3, REPROJECTS)


def test_attention_in_either_mode(GroupedQueryAttention, sample, expect):
    """Evaluation mode changes nothing, and a call with no cache starts at position 0.

    Does the mask or the cache depend on the mode, or on whether gradients are tracked?
    """
    layer, x = draw_attention(GroupedQueryAttention, sample, 5, batch=2)
    first, cache = layer(x), Shelf()
    expect(output=first)
    expect(output=[layer(piece, cache=cache) for piece in x.split(3, 1)][1])
    expect(output=feed(layer.eval(), x, [3, 2])[1])
    expect.same(first, layer(x, None), REMEMBERS)


def test_attention_of_large_inputs(GroupedQueryAttention, sample, expect):
    """Large scores don't overflow, and don't get past the mask.

    Does a blocked key get no weight at all, however large the scores are?
    """
    layer, x = draw_attention(GroupedQueryAttention, sample, 7, batch=9)
    for output in feed(layer.double(), 12 * x.double(), [4, 3]):
        expect(output=output, tolerance=5e-3)


@HALF
def test_attention_in_half_precision(GroupedQueryAttention, sample, expect, dtype):
    """It works in {dtype}, and the cache stays in {dtype}.

    Are the result and all that you append in the dtype of `x`?
    """
    (layer, x), cache = draw_attention(GroupedQueryAttention, sample, 7), Shelf()
    output = feed(layer.to(dtype), (x / 2).to(dtype), [4, 3], cache)[1]
    expect(output=output, bytes_held=cache.bytes)


def test_attention_late_in_half_precision(GroupedQueryAttention, sample, expect):
    """Late positions stay exact in bfloat16.

    bfloat16 can't hold every whole number above 256. In which dtype are your positions?
    """
    layer, past = sample.fill(GroupedQueryAttention(8, 2, 1)).bfloat16(), sample.integer(270, 290)
    x, cache = 0.8 * sample(12, 6, 8, dtype=torch.bfloat16), Shelf()
    cache.append(*x.new_zeros(2, 12, 1, past, 4))  # so that the few new tokens decide the output
    expect(output=feed(layer, x, [6], cache)[0], tolerance=0.1)


def test_model_cut_anywhere(CachedLanguageModel, sample, expect):
    """A deep model reads a batch in any pieces, and each cache holds its own layer's KV heads.

    Does entry i of the list belong to layer i, and do `rope_base` and `eps` reach every layer?
    """
    options = {"rope_base": sample.uniform(20, 500), "eps": sample.uniform(0.01, 0.1)}
    model, ids = draw_model(CachedLanguageModel, sample, 9, n_layers=3, batch=2, **options)
    cache = model.eval().new_cache()
    for logits in feed(model, ids, [1, 7, 1], cache):
        expect(logits=logits, tolerance=5e-4)
    for each in cache:
        expect(values=each.values, shape_held=each.keys.shape, tolerance=5e-4)


def test_model_of_every_id(CachedLanguageModel, sample, expect):
    """Every id is an ordinary token, 0 included, and a text may be long.

    Does your model treat an id as padding, or limit the length?
    """
    model = CachedLanguageModel(5, 8, 2, 1, 6, 1)
    sample.fill(named_from_tokens(model))
    ids = sample.ids(1, sample.integer(270, 300), high=5)
    ids[0, :2] = 0
    logits = model(ids)
    expect(logits=logits, tolerance=2e-3)
    expect.gradients(logits[:, :4], named_from_tokens(model))


def test_model_of_tiny_embeddings(CachedLanguageModel, sample, expect):
    """The default `eps` is 1e-6.

    Are your default values those of the signature that you were given?
    """
    model, ids = draw_model(CachedLanguageModel, sample, 4, n_layers=1)
    with torch.no_grad():
        model.tokens.weight *= 0.005
    expect(logits=model(ids, cache=None))


def test_model_in_half_precision(CachedLanguageModel, sample, expect):
    """It works in float16."""
    model, ids = draw_model(CachedLanguageModel, sample, 4, n_layers=1)
    expect(logits=feed(model.half(), ids, [2, 2], model.new_cache())[1], tolerance=5e-2)


def test_generate_a_long_text(generate, sample, expect):
    """A long prompt is read in full, and a long answer is written in full.

    This prompt has 4,200 tokens. Is anything cropped?
    """
    model, prompt = Reader(sample), draw_prompt(sample, 4_200)
    expect(output=write(generate, expect, model, prompt, max_new_tokens=40))


def test_generate_with_eos_near_the_limit(generate, sample, expect):
    """EOS may come at the limit, or too late.

    Does the limit count EOS like any other new token, with none added that the model did not write?
    """
    prompt = draw_prompt(sample, 2)
    model = Reader(sample, {5: 1})
    for limit in (3, 4, 5):
        expect(output=write(generate, expect, model, prompt, limit, 1))


def test_generate_stops_reading_at_eos(generate, sample, expect):
    """After EOS, the model is left in peace."""
    model, prompt = Reader(sample, {4: 2, 6: 2}), draw_prompt(sample, 3)
    expect(output=generate(model, prompt, 30, eos_id=2))
    expect.that(
        sum(model.fed) <= 5,
        "The model is fed more tokens than there are up to EOS. Does the loop go on after it, or "
        "are tokens read twice?",
    )


def test_generate_without_filters(generate, sample, expect):
    """By default nothing is filtered, and at temperature 0 the filters change nothing.

    Is temperature 0 greedy in your code, whatever `top_k` and `top_p` say?
    """
    expect(output=generate(Reader(sample), draw_prompt(sample), 6, None, 0.0, 5, 0.9))
    model, order = draw_ranking(sample, [-0.001 * rank for rank in range(39)])
    expect.that(
        len(chosen(generate, model, order, expect, temperature=1.0)) > 10,
        "With no `top_k` or `top_p`, every token should have its chance, but at most 10 different "
        "ones turn up when 32 are asked for.",
    )
