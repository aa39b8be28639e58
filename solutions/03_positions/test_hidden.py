"""Lesson 3's hidden tests: unseen inputs, and the edge cases that the exercises state."""

import pytest
import torch
from test_visible import draw_layer, draw_width, look_at_dropout, set_tokens, tolerance_at

VALUES = {
    "sinusoidal_table": {
        "table": "Your table",
        "shape": "The shape of your table",
        "rows": "A selection of your table's rows",
        "last_rows": "The end of your table",
        "slowest_sines": "The slow end of your table",
    },
    "shift_matrix": {"matrix": "Your matrix"},
    "InputEmbedding": {
        "output": "Your output",
        "table_part": "Your output with `tokens.weight` set to zero",
        "in_evaluation": "A slice of your output in evaluation mode",
        "last_tokens": "The end of your output",
    },
}


def test_table_of_awkward_sizes(sinusoidal_table, sample, expect):
    """The length may equal the width or the number of pairs, and that number may be odd.

    Is an axis recognised by its size, or must `d_model` be a multiple of 4 in your code?
    """
    pairs = 2 * sample.integer(1, 6) + 1
    for length, d_model in ((2 * pairs, 2 * pairs), (pairs, 2 * pairs), (2, 2 * pairs + 2)):
        expect(table=sinusoidal_table(length, d_model).float(), tolerance=5e-3)


def test_table_at_full_width(sinusoidal_table, sample, expect):
    """Hundreds of channels work, and the slowest waves are accurate too.

    If numbers: Are small frequencies rounded, cut off or padded with a constant?
    """
    length, d_model = sample.integer(20, 40), 2 * sample.integer(256, 300)
    table = sinusoidal_table(length, d_model).float()
    expect(last_rows=table[-2:], tolerance=tolerance_at(length))
    expect(slowest_sines=table[:, -8::2], tolerance=1e-3)


def test_table_has_no_longest_length(sinusoidal_table, sample, expect):
    """More than ten thousand positions work.

    Is there a limit on the length, or a small error that grows with the position?
    """
    length = sample.integer(10_100, 11_000)
    table = sinusoidal_table(length, 6).float()
    expect(shape=list(table.shape), rows=table[::499], tolerance=tolerance_at(length))
    expect(last_rows=table[-3:], tolerance=tolerance_at(length))


def test_shift_at_several_widths(shift_matrix, sample, expect):
    """Any even width works, and one call doesn't affect the next.

    Is a size fixed in your code, or is something kept from an earlier call?
    """
    offset, pairs = sample.integer(2, 30), 2 * sample.integer(1, 5) + 1
    for d_model in (2 * pairs, 4, 2 * sample.integer(33, 40)):
        expect(matrix=shift_matrix(offset, d_model).float(), tolerance=2 * tolerance_at(offset))


def test_shift_by_awkward_offsets(shift_matrix, sample, expect):
    """The offset may be −1, or as large as the width in either direction.

    The offset counts positions. Does your code compare it with the number of channels, or use it as
    an index?
    """
    d_model = draw_width(sample)
    for offset in (-1, d_model, -d_model, 3 * d_model + 1):
        expect(matrix=shift_matrix(offset, d_model).float(), tolerance=tolerance_at(offset))


def test_shift_has_no_largest_offset(shift_matrix, sample, expect):
    """Offsets beyond five thousand work, in both directions.

    Is there a limit on the offset, or a small error that grows with it?
    """
    offset, d_model = sample.integer(5100, 6000), draw_width(sample)
    for each in (offset, -offset):
        expect(matrix=shift_matrix(each, d_model).float(), tolerance=2 * tolerance_at(offset))


def test_embedding_of_awkward_shapes(InputEmbedding, sample, expect):
    """Sizes may be equal, the batch may exceed `max_len`, and ids may repeat.

    Is an axis recognised by its size, or is one id treated specially?
    """
    n = draw_width(sample, low=4)
    layer = set_tokens(InputEmbedding(n, n, n), sample(n, n)).eval()
    for shape in ((n,), (n, n), (n, n), (n + 2, 2), (1, 1), (1,)):
        expect(output=layer(sample.ids(*shape, high=n)))
    expect(output=layer(torch.tensor([[0, 0, 1], [n - 1, 0, n - 1]])))


def test_embedding_of_long_sentences(InputEmbedding, sample, expect):
    """`max_len` may be in the thousands, and the ids in the tens of thousands.

    Is a size fixed in your code, or are the ids converted to a narrower dtype?
    """
    length, vocab_size = sample.integer(5100, 5500), 49_152
    layer = InputEmbedding(vocab_size, 4, length).eval()
    layer.tokens.weight.data[-100:] = sample(100, 4) / 3
    output = layer(sample.ids(1, length, low=vocab_size - 100, high=vocab_size))
    expect(last_tokens=output[:, -4:], tolerance=tolerance_at(length))


def test_embedding_trains_only_its_tokens(InputEmbedding, sample, expect):
    """Training steps change the tokens and leave the positions alone.

    Does each call read the current weights, or is something that was computed from them kept?
    """
    layer, ids = draw_layer(InputEmbedding, sample, dropout=0.0)
    ids[0, 0] = 0  # the id that is most often taken for padding
    optimizer = torch.optim.SGD(sample.fill(layer).train().parameters(), lr=0.3)
    for _ in range(2):
        output = layer(ids)
        expect(output=output)
        optimizer.zero_grad()
        output.square().mean().backward()
        optimizer.step()
    expect(output=layer(ids), table_part=set_tokens(layer, 0)(ids))


def test_embedding_with_heavy_dropout(InputEmbedding, sample, expect):
    """A high dropout rate works, and the mode can be switched back and forth.

    Does each call look at the module's current mode?
    """
    rate, d_model = sample.uniform(0.6, 0.8), draw_width(sample, low=20)
    layer = set_tokens(InputEmbedding(9, d_model, 24, dropout=rate), sample(9, d_model) / 3)
    ids = sample.ids(16, 20, high=9)
    look_at_dropout(layer, ids, rate, expect)
    expect(output=layer.eval()(ids[:2, :3]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
def test_embedding_after_conversion(InputEmbedding, sample, expect, dtype):
    """A module that has been used can be converted to {dtype}.

    Does the output follow the module's dtype, without the angles being rounded to it?
    """
    length, d_model = sample.integer(280, 320), draw_width(sample)
    layer = set_tokens(InputEmbedding(9, d_model, length), sample(9, d_model) / 3).eval()
    ids = sample.ids(2, length, high=9)
    layer(ids)
    tolerance = tolerance_at(length) if dtype is torch.float64 else None
    expect(last_tokens=layer.to(dtype)(ids)[:, -4:], tolerance=tolerance)
