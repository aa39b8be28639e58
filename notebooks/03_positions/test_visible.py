"""Lesson 3's visible tests, which `check(...)` runs.

A test's first argument is your answer. `sample` draws inputs, and `expect` records what came back,
to be compared with a recording of the reference.
"""

import math

import torch

TOKEN_AXES = ("batch length d_model", "... length d_model")
VALUES = {
    "sinusoidal_table": {
        "table": ("Your table", "length d_model"),
        "rows": "The number of rows in your table",
        "last_rows": ("The end of your table (its last 4 rows)", "... d_model"),
    },
    "shift_matrix": {
        "matrix": ("Your matrix", "d_model d_model"),
        "matrix_for_0_and_1": (
            "The stack of your matrices for the offsets 0 and 1",
            "... d_model d_model",
        ),
    },
    "InputEmbedding": {
        "output": ("Your output", *TOKEN_AXES),
        "table_part": ("Your output with `tokens.weight` set to zero", *TOKEN_AXES),
        "token_part": ("The part of your output that comes from `tokens.weight`", *TOKEN_AXES),
        "in_evaluation": ("A slice of your output in evaluation mode", "... d_model"),
        "last_tokens": ("The end of your output (its last 4 positions)", "... d_model"),
    },
}


def tolerance_at(position):
    """An angle's rounding error grows with its size, so honest formulas drift apart."""
    return 1e-4 + 2e-6 * abs(position)


def near(a, b):
    return bool(((a - b).abs() < 1e-3).all())


def draw_width(sample, low=6):
    return sample.sizes("d_model", low=low, step=2)[0]


def look_at_first_row(row, expect):
    half = len(row) // 2
    expect.that(
        not near(row, torch.tensor([0.0] * half + [1.0] * half)),
        "Your row 0 has all its zeros first and then all its ones. Do the sines fill one half of "
        "the table, and the cosines the other? They should alternate, column by column.",
    )
    expect.that(
        not near(row, torch.tensor([1.0, 0.0] * half)),
        "Your row 0 reads 1, 0, 1, 0, …, and each pair should begin with its sine. Are the cosines "
        "in the even columns?",
    )
    expect.that(
        near(row, torch.tensor([0.0, 1.0] * half)),
        "At position 0 every angle is 0, so row 0 should read 0, 1, 0, 1, …, and yours doesn't. Do "
        "your positions count from 0, and does every column get its sine or cosine?",
    )


def look_at_pairs(table, expect):
    pairs = table.unflatten(1, (-1, 2))
    expect.that(
        near(pairs.norm(dim=-1), 1),
        "In some of your pairs sin² + cos² is not 1, so the two columns are not the sine and the "
        "cosine of one angle. Are columns 2i and 2i + 1 made from the same angles?",
    )
    expect.that(
        not near(pairs, pairs[:, :1]),
        "All your pairs hold the same wave. Does the exponent depend on the pair, and is it a true "
        "fraction?",
    )
    expect.that(
        not near(pairs[:, 1:], pairs[:1, 1:]),
        "After the first pair, your columns hardly change with the position. Are their frequencies "
        "rounded to integers, or is the exponent too large?",
    )
    expect.that(
        near(pairs[1, 0], torch.tensor([0.8415, 0.5403])),
        "Row 1 should begin with sin 1 and cos 1, and yours doesn't. The first pair has i = 0 and "
        "frequency 1, so its angle is the position itself, in radians.",
    )


def test_table(sinusoidal_table, sample, expect):
    """Each position gets a sine and a cosine at every frequency.

    If numbers: For `d_model = 4` the frequencies should be 1 and 0.01. Are yours?
    """
    d_model = draw_width(sample)
    (length,) = sample.sizes("length", low=5, step=2)
    table = sinusoidal_table(length, d_model)
    expect(table=table.float(), tolerance=2e-3)  # precision has a test of its own
    expect.that(
        table.is_floating_point(),
        "Your table's dtype can't hold a fraction. It should be float32.",
    )
    if table.shape == (length, d_model) and table.isfinite().all():
        expect.that(
            table.float().frac().any() or not table.any(),
            "Your table holds only whole numbers. Are the sines and cosines written into a tensor "
            "of integers, which cuts off every fraction?",
        )
        look_at_first_row(table[0].float(), expect)
        look_at_pairs(table.float(), expect)


def test_table_of_one_pair(sinusoidal_table, sample, expect):
    """With `d_model = 2` there is one pair, of frequency 1.

    Wider tables work. Does a step need at least two pairs?
    """
    (length,) = sample.sizes("length", low=4)
    expect(table=sinusoidal_table(length, sample.named(d_model=2)).float())


def test_table_of_several_sizes(sinusoidal_table, sample, expect):
    """A table may be wide or long, and one call doesn't affect the next.

    One table works. Is a size fixed in your code, or is something kept from an earlier call?
    """
    length, d_model = sample.integer(3, 7), 2 * sample.integer(20, 40)
    for shape in ((length, d_model), (length, 4), (d_model, 4)):
        expect(table=sinusoidal_table(*shape).float(), tolerance=1e-2)


def test_table_of_one_position(sinusoidal_table, sample, expect):
    """A table of one position still has two axes.

    Longer tables work. Does something drop an axis of size 1, or need a second row?
    """
    expect(table=sinusoidal_table(1, draw_width(sample)).float())


def test_table_at_late_positions(sinusoidal_table, sample, expect):
    """Positions in the thousands are accurate.

    If numbers: Short tables work, but a small error in a frequency is multiplied by the position.
    Is a constant rounded, or is a step done in low precision?

    Short tables work. Is there a limit on the length?
    """
    length, d_model = sample.integer(5100, 5400), draw_width(sample, low=8)
    table = sinusoidal_table(length, d_model).float()
    expect(rows=len(table), last_rows=table[-4:], tolerance=tolerance_at(length) / 2)


def test_table_dtype(sinusoidal_table, sample, expect):
    """The table is a float32 constant."""
    (length,) = sample.sizes("length", low=5, step=2)
    table = sinusoidal_table(length, draw_width(sample))
    expect(table=table, tolerance=2e-3)
    expect.that(not table.requires_grad, "Your table requires a gradient. It should be a constant.")


def look_at_blocks(matrix, offset, expect):
    pair = torch.arange(len(matrix)) // 2
    expect.that(
        near(matrix[pair[:, None] != pair], 0),
        "Your matrix is not zero outside the 2 × 2 blocks on its diagonal, so it mixes different "
        "pairs. Pair i lives in rows and columns 2i and 2i + 1, and needs no others.",
    )
    a, b, c, d = (matrix[row::2, column::2].diagonal() for row in (0, 1) for column in (0, 1))
    expect.that(
        bool((a.abs() + b.abs() + c.abs() + d.abs()).all()),
        "Some of the 2 × 2 blocks on your diagonal are all zero, and every pair needs its own. How "
        "far does your index run, and where is each block written?",
    )
    expect.that(
        near(a, d) and near(b, -c) and near(a.hypot(b), 1),
        "Some of your 2 × 2 blocks are not rotations. Do a block's four entries use one angle, and "
        "have the signs of the two rules for adding angles?",
    )
    expect.that(
        not near(matrix[:2, 1], torch.tensor([math.sin(-offset), math.cos(-offset)])),
        "Your first block moves its pair back by the offset, where it should move it forward. A "
        "pair is (sine, cosine), and the matrix stands on its left. Which of the two rules for "
        "adding angles has the minus sign?",
    )
    expect.that(
        not ((a == 1) & (b == 0)).any(),
        "Some of your 2 × 2 blocks are exactly the identity, so those pairs don't turn at all. Is "
        "every pair reached, and is no frequency rounded to 0?",
    )


def test_shift_forward(shift_matrix, sample, expect):
    """A positive offset turns each pair by its own angle.

    If numbers: A block's angle should be the offset times that pair's frequency in the table. Are
    your frequencies the table's, 1 and 0.01 for `d_model = 4`?
    """
    d_model = draw_width(sample)
    (offset,) = sample.sizes("offset", low=7)  # more than one lap of the fastest pair
    matrix = shift_matrix(offset, d_model).float()
    expect(matrix=matrix)
    if matrix.shape == (d_model, d_model) and matrix.isfinite().all():
        look_at_blocks(matrix, offset, expect)


def test_shift_of_one_pair(shift_matrix, sample, expect):
    """With `d_model = 2` the matrix is a single rotation.

    Wider matrices work. Does a step need at least two pairs?
    """
    offset = sample.integer(2, 20)
    expect(matrix=shift_matrix(offset, 2).float(), tolerance=tolerance_at(offset))


def test_shift_back(shift_matrix, sample, expect):
    """A negative offset moves back.

    Positive offsets work. Does a negative one keep its sign, and is it ever used as a length, an
    index or a number of repeats?
    """
    expect(matrix=shift_matrix(-sample.integer(2, 10), draw_width(sample)).float())


def test_shift_by_zero_and_one(shift_matrix, sample, expect):
    """An offset of 0 changes nothing, and an offset of 1 is one step.

    Other offsets work. Is 0 or 1 treated specially, or is something kept from an earlier call?
    """
    d_model = draw_width(sample)
    matrices = torch.stack([shift_matrix(offset, d_model).float() for offset in (0, 1)])
    expect(matrix_for_0_and_1=matrices)
    expect.same(
        matrices[0],
        torch.eye(d_model),
        "An offset of 0 should leave every row as it is, but your matrix for it is not the "
        "identity. Is every angle 0 there?",
    )


def test_shift_far(shift_matrix, sample, expect):
    """An offset in the thousands is accurate.

    If numbers: Small offsets work, but a small error in a frequency is multiplied by the offset. Is
    a constant rounded, or is a step done in low precision?

    Small offsets work. Is there a limit on the offset?
    """
    offset = sample.integer(2100, 2400)
    expect(matrix=shift_matrix(offset, draw_width(sample)).float(), tolerance=tolerance_at(offset))


def test_shift_dtype(shift_matrix, sample, expect):
    """The matrix is float32."""
    expect(matrix=shift_matrix(sample.integer(2, 10), draw_width(sample)))


def set_tokens(layer, weight):
    with torch.no_grad():
        layer.tokens.weight.copy_(weight)
    return layer


def draw_layer(InputEmbedding, sample, leading="batch", **options):
    """A module in evaluation mode, with known weights, and ids for it."""
    d_model = draw_width(sample)
    shape = sample.sizes(f"{leading} length")
    vocab_size, max_len = sample.sizes("vocab_size max_len", low=14)
    layer = InputEmbedding(vocab_size, d_model, max_len, **options).eval()
    set_tokens(layer, sample(vocab_size, d_model) / 3)
    return layer, sample.ids(*shape, high=vocab_size)


def test_embedding_positions(InputEmbedding, sample, expect):
    """With `tokens.weight` set to zero, every sentence gets the first rows of the table.

    If numbers: Only the positions are left in this test. Does each sentence get the table's rows
    from 0 on, just as they are?
    """
    d_model = draw_width(sample)
    batch, length = sample.sizes("batch length", low=3)
    (vocab_size,) = sample.sizes("vocab_size", low=13, step=2)
    (max_len,) = sample.sizes("max_len", low=21, step=2)
    layer = set_tokens(sample.fill(InputEmbedding(vocab_size, d_model, max_len)), 0).eval()
    ids = sample.ids(batch, length, high=vocab_size)
    output = layer(ids).clone()
    expect(table_part=output)
    expect.same(
        output,
        layer(ids),
        "In evaluation mode, two calls on the same ids give different results. Is something random "
        "still on, such as dropout, or does `forward` change something that is stored?",
    )
    if output.shape == (batch, length, d_model) and output.isfinite().all():
        expect.that(
            bool(output.any()),
            "With `tokens.weight` set to zero your output is all zeros, where the table's rows "
            "should be left. Is the table added, and does that sum reach the value that you "
            "return?",
        )
        expect.that(
            not near(output, output[:, :1]),
            "With `tokens.weight` set to zero, all the tokens of a sentence get the same vector. "
            "Do the table's rows run along the last axis of `ids`?",
        )
        expect.that(
            near(output, output[:1]),
            "With `tokens.weight` set to zero, the sentences of a batch still differ. A position's "
            "row should depend only on the place in the sentence, not on the id or the sentence.",
        )


def test_embedding_tokens(InputEmbedding, sample, expect):
    """Each token contributes its row of `tokens.weight`, times √d_model.

    If numbers: That part should be each token's row times √d_model. Is the factor applied in
    `forward`, and is nothing else done to the row?
    """
    layer, ids = draw_layer(InputEmbedding, sample)
    before = layer.tokens.weight.clone()
    output = layer(ids).clone()
    expect.that(
        torch.equal(layer.tokens.weight, before),
        "Calling your module changes `tokens.weight`. `forward` should only read the weights, and "
        "compute a new tensor from them.",
    )
    expect(token_part=output - set_tokens(layer, 0)(ids))


def test_embedding_of_several_lengths(InputEmbedding, sample, expect):
    """One module takes any length from 1 to `max_len`, in any order.

    One call works. Here one module gets the lengths 3, `max_len`, 1 and 4 in turn. Does a call
    shorten or overwrite what is stored, or drop an axis of size 1?
    """
    d_model = draw_width(sample)
    vocab_size, max_len = sample.sizes("vocab_size max_len", low=7)
    layer = set_tokens(InputEmbedding(vocab_size, d_model, max_len), sample(vocab_size, d_model))
    for shape in ((2, 3), (2, max_len), (2, 1), (1, 4)):
        expect(output=layer.eval()(sample.ids(*shape, high=vocab_size)))


def test_embedding_of_a_long_sentence(InputEmbedding, sample, expect):
    """`max_len` may be in the thousands.

    Short sentences work. Does the number of rows in your table come from `max_len`?
    """
    length = sample.integer(5100, 5500)
    layer = set_tokens(InputEmbedding(9, 2, length), sample(9, 2)).eval()
    output = layer(sample.ids(1, length, high=9))
    expect(last_tokens=output[:, -4:], tolerance=tolerance_at(length))


def test_embedding_with_other_axes(InputEmbedding, sample, expect):
    """There may be no batch axis, or several.

    One batch axis works. Do you read the length from the last axis of `ids`, and does the table
    broadcast without a batch axis of its own?
    """
    layer, ids = draw_layer(InputEmbedding, sample, leading="")
    expect(output=layer(ids))
    expect(output=layer(torch.stack([ids, ids.flip(0)])[None]))


def test_embedding_learns(InputEmbedding, sample, expect):
    """Gradients reach every token's row, and nothing else is trained."""
    layer, _ = draw_layer(InputEmbedding, sample)
    every_id = torch.arange(len(layer.tokens.weight))
    output = sample.fill(layer)(torch.stack([every_id, every_id.flip(0)], dim=1))
    expect(output=output)
    expect.that(
        layer.tokens.padding_idx is None,
        "`tokens` has a `padding_idx`, so that id's row gets no gradient and is never learned. "
        "Here every id is an ordinary token.",
    )
    expect.gradients(output, layer)


def test_embedding_without_dropout(InputEmbedding, sample, expect):
    """By default nothing is dropped, even in training mode."""
    layer, ids = draw_layer(InputEmbedding, sample)
    output = layer(ids)
    expect(output=output)
    expect.same(
        output,
        layer.train()(ids),
        "With no `dropout` argument, your output in training mode differs from that in evaluation "
        "mode. The rate should be whatever `dropout` says: it is the share to drop, and its "
        "default is 0.",
    )


def test_embedding_in_evaluation(InputEmbedding, sample, expect):
    """In evaluation mode dropout does nothing.

    It works with no dropout. Does the rate make any difference in evaluation mode?
    """
    layer, ids = draw_layer(InputEmbedding, sample, dropout=0.4)
    output = layer(ids)
    expect(output=output)
    expect.same(
        output,
        layer(ids),
        "After `.eval()`, two calls on the same ids give different results. Is your dropout still "
        "on? The mode reaches only the layers that are stored on `self`, and `F.dropout` has to be "
        "told it.",
    )


def look_at_dropout(layer, ids, rate, expect):
    # Position 0 is left out, since half of its row of the table is zero anyway.
    clean = layer.eval()(ids)[:, 1:]
    expect(in_evaluation=clean[0, :2])
    if not (clean.isfinite().all() and clean.any()):
        return  # there is nothing to compare the training mode with
    noisy, again = layer.train()(ids)[:, 1:], layer(ids)[:, 1:]
    expect.that(noisy.isfinite().all(), "In training mode, your output holds NaN or infinity.")
    kept = noisy != 0
    factor = (noisy / clean)[kept].nanmedian()
    is_scaled_copy = torch.allclose(noisy[kept], factor * clean[kept], 1e-3, 1e-3)
    expect.that(
        not (is_scaled_copy and torch.equal(kept, clean != 0)),
        "In training mode, with a dropout rate above 0, nothing is dropped. Is dropout given that "
        "rate, is it applied, and is its result the one that you return?",
    )
    expect.that(
        is_scaled_copy,
        "In training mode, each entry should be either zero or a scaled copy of its value in "
        "evaluation mode, and some of yours are neither. Does dropout come last, after the table "
        "has been added, and in training mode only?",
    )
    expect.that(
        all(kept.diff(dim=axis).float().mean() > 0.02 for axis in range(kept.ndim)),
        "In training mode, your zeros fall in the same places for neighbouring tokens, channels or "
        "sentences. Each entry should be dropped independently of the others.",
    )
    expect.that(
        abs(1 - kept.float().mean() - rate) < 0.04,
        "The share of entries that you drop is not the rate `dropout`. Is that rate the one in "
        "use, and is dropout applied once?",
    )
    expect.that(
        abs(factor * (1 - rate) - 1) < 1e-2,
        "The entries that survive your dropout have the wrong size. They should grow just enough "
        "to keep the average as it is in evaluation mode.",
    )
    expect.that(
        not torch.equal(kept, again != 0),
        "Your dropout removes the same entries on every call. It should choose afresh each time.",
    )


def test_embedding_in_training(InputEmbedding, sample, expect):
    """In training mode, dropout acts on the sum."""
    rate, d_model = sample.uniform(0.2, 0.4), draw_width(sample, low=20)
    layer = set_tokens(InputEmbedding(9, d_model, 24, rate), sample(9, d_model) / 3)
    look_at_dropout(layer, sample.ids(16, 20, high=9), rate, expect)


def test_embedding_in_half_precision(InputEmbedding, sample, expect):
    """After `.half()` the output is float16, and late positions are still accurate.

    If numbers: float16 holds only about three digits, too few for a late position's angle or for
    its frequency. Is anything but the finished sines and cosines rounded to it?
    """
    length, d_model = sample.integer(900, 1000), draw_width(sample, low=18)
    layer = set_tokens(InputEmbedding(9, d_model, length), sample(9, d_model) / 6).eval().half()
    output = layer(sample.ids(2, length, high=9))
    expect(last_tokens=output[:, -4:])
    expect.that(
        output.dtype == torch.float16,
        "After `.half()`, your output is not float16. `.half()` and `.to(device)` reach only "
        "parameters and buffers, and a sum takes the wider dtype of its terms. Is one term a plain "
        "attribute, or a tensor made in `forward`?",
    )


def test_embedding_on_a_gpu(InputEmbedding, sample, expect):
    """The module works on another device."""
    layer, ids = draw_layer(InputEmbedding, sample)
    expect(output=layer(ids))
    expect.runs_on_gpu(layer, ids)
