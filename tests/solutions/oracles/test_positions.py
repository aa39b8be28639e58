"""Lesson 3's references against the paper's formula, entry by entry in float64."""

import math

import pytest
import torch
from torch.testing import assert_close


def paper_row(position, d_model):
    row = []
    for i in range(d_model // 2):
        angle = position / 10000 ** (2 * i / d_model)
        row += [math.sin(angle), math.cos(angle)]
    return torch.tensor(row, dtype=torch.float64)


def assert_accurate(got, wanted, position):
    """float32 rounds an angle in proportion to its size."""
    assert_close(got.double(), wanted, rtol=0, atol=1e-6 + 2e-7 * abs(position))


@pytest.mark.parametrize(("length", "d_model"), [(1, 2), (7, 6), (50, 512), (5000, 64)])
def test_the_table_is_the_papers(reference, length, d_model):
    table = reference("sinusoidal_table")(length, d_model)
    assert (table.shape, table.dtype) == ((length, d_model), torch.float32)
    for position in {*range(0, length, 1 + length // 50), length - 1}:
        assert_accurate(table[position], paper_row(position, d_model), position)


@pytest.mark.parametrize("offset", [0, 1, -1, 7, -30, 4000, -4000])
@pytest.mark.parametrize("d_model", [2, 6, 64])
def test_one_matrix_shifts_every_position(reference, offset, d_model):
    matrix = reference("shift_matrix")(offset, d_model)
    assert matrix.dtype == torch.float32
    for position in (0, 1, 31, 4500):
        moved = matrix.double() @ paper_row(position, d_model)
        assert_accurate(moved, paper_row(position + offset, d_model), offset)


def test_the_embedding_in_values_and_gradients(reference):
    torch.manual_seed(0)
    vocab_size, d_model = 5, 12
    layer = reference("InputEmbedding")(vocab_size, d_model, max_len=9, dropout=0.5).eval()
    ids, upstream = torch.randint(vocab_size, (3, 7)), torch.randn(3, 7, d_model)
    output = layer(ids)
    output.backward(upstream)

    weight = layer.tokens.weight.detach().double()
    gradient = torch.zeros_like(weight)
    for sentence, tokens in enumerate(ids.tolist()):
        for position, token in enumerate(tokens):
            wanted = math.sqrt(d_model) * weight[token] + paper_row(position, d_model)
            assert_accurate(output[sentence, position], wanted, position)
            gradient[token] += math.sqrt(d_model) * upstream[sentence, position]
    assert_close(layer.tokens.weight.grad, gradient.float())
    assert [name for name, _ in layer.named_parameters()] == ["tokens.weight"]


def test_the_embedding_drops_entries_of_the_sum(reference):
    layer = reference("InputEmbedding")(5, 12, max_len=9, dropout=0.3)
    ids = torch.arange(5).repeat(3, 1)
    clean = layer.eval()(ids)
    torch.manual_seed(0)
    wanted = torch.nn.functional.dropout(clean, 0.3)
    torch.manual_seed(0)
    assert_close(layer.train()(ids), wanted)


def test_the_tokens_start_at_unit_size_once_scaled(reference):
    torch.manual_seed(0)
    weight = reference("InputEmbedding")(200, 256, max_len=1).tokens.weight
    assert weight.std().item() * math.sqrt(256) == pytest.approx(1, abs=0.02)
