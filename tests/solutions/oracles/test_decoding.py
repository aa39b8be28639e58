"""Lesson 7's references against torch's cross-entropy, and against exhaustive search."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from grader.lab.scripted import Scripted

PAD, BOS, EOS = 0, 1, 2
VOCAB = 5


@pytest.fixture
def transformer(reference):
    def make(seed):
        torch.manual_seed(seed)
        model = reference("Transformer")(VOCAB, 8, 2, 16, 2, max_len=8, dropout=0.3)
        with torch.no_grad():
            model.head.weight *= 3
        return model

    return make


@pytest.mark.parametrize("smoothing", [0.0, 0.1, 1.0])
@pytest.mark.parametrize("pad_id", [0, 4, -100])
@pytest.mark.parametrize("shape", [(6,), (3, 6), (2, 3, 6)])
def test_the_loss_is_torchs_cross_entropy(reference, shape, pad_id, smoothing):
    torch.manual_seed(0)
    logits = (5 * torch.randn(*shape, 7)).requires_grad_()
    labels = torch.randint(7, shape)
    labels[..., 0], labels[..., -2] = 1, pad_id
    ours = reference("sequence_loss")(logits, labels, pad_id, smoothing)
    theirs = F.cross_entropy(
        logits.flatten(0, -2), labels.flatten(), ignore_index=pad_id, label_smoothing=smoothing
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)))


def test_padding_alone_gives_zero_loss_and_zero_gradient(reference):
    logits = torch.ones(2, 3, 7, requires_grad=True)
    loss = reference("sequence_loss")(logits, torch.zeros(2, 3, dtype=torch.long), PAD, 0.1)
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()


def test_teacher_forcing_equals_a_pass_for_each_prefix(reference, transformer):
    model = transformer(0).eval()
    source, target = (
        torch.tensor([[3, 4, 3], [4, 0, 0]]),
        torch.tensor([[1, 4, 3, 2], [1, 3, 2, 0]]),
    )
    decoder_input, labels = reference("shift_targets")(target)
    ours = reference("sequence_loss")(model(source, decoder_input), labels, PAD)
    steps = [
        F.cross_entropy(model(source[row, None], target[row, None, :t])[0, -1], target[row, t])
        for row, t in itertools.product(range(2), range(1, 4))
        if target[row, t] != PAD
    ]
    theirs = torch.stack(steps).mean()
    torch.testing.assert_close(ours, theirs)
    parameters = list(model.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(x, parameters) for x in (ours, theirs)))


@pytest.mark.parametrize("length_penalty", [0.0, 0.6, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_beam_that_keeps_everything_is_exhaustive(reference, transformer, seed, length_penalty):
    model, source, steps = transformer(seed), torch.tensor([3, 4, 0]), 4
    tokens, score = reference("beam_search")(model, source, VOCAB**steps, steps, length_penalty)

    rows = torch.tensor([(BOS, *ids) for ids in itertools.product(range(VOCAB), repeat=steps)])
    logits = model.eval()(source.expand(len(rows), -1), rows[:, :-1])
    totals = -F.cross_entropy(logits.mT, rows[:, 1:], reduction="none").cumsum(dim=1)
    scores = {}
    for row, total in zip(rows.tolist(), totals.tolist(), strict=True):
        n = row.index(EOS) if EOS in row else steps
        scores[tuple(row[: n + 1])] = total[n - 1] / n**length_penalty
    best = max(scores, key=scores.get)
    assert tuple(tokens.tolist()) == best
    assert score == pytest.approx(scores[best], abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_greedy_rows_are_argmax_chains_and_beams_of_one(reference, transformer, seed):
    model = transformer(seed)
    source = torch.tensor([[3, 4, 3], [4, 0, 0], [4, 4, 0], [3, 0, 0]])
    output = reference("greedy_decode")(model, source, 6)
    assert model.training
    favourites = model.eval()(source, output[:, :-1]).argmax(dim=-1)
    lengths = []
    for ids, row, favourite in zip(source, output.tolist(), favourites.tolist(), strict=True):
        n = row.index(EOS) if EOS in row else 6
        assert row == [BOS, *favourite[:n], *[PAD] * (len(row) - n - 1)]
        assert reference("beam_search")(model, ids, 1, 6, 0.6)[0].tolist() == row[: n + 1]
        lengths.append(n)
    assert output.shape[1] == 1 + max(lengths)


def test_a_scripted_model_is_causal_and_ignores_source_padding():
    model = Scripted(lambda source, prefix: [len(source), sum(prefix)])
    logits = model(torch.tensor([[5, 6], [5, PAD]]), torch.tensor([[1, 3], [1, 4]]))
    assert logits.tolist() == [[[2, 1], [2, 4]], [[1, 1], [1, 5]]]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"target": torch.tensor([1])}, "batch, length"),
        ({"target": torch.ones(2, 1)}, "integer token ids"),
        ({"target": [[1], [1]]}, "as a tensor"),
        ({"target": torch.tensor([[1]] * 3)}, "has 3 rows"),
        ({"memory": torch.tensor([[5], [6]])}, "what `encode` returns"),
        ({"source": torch.tensor([[6], [5]])}, "encoded from"),
    ],
)
def test_a_scripted_model_explains_a_wrong_call(change, complaint):
    model, source = Scripted(lambda source, prefix: [0.0]), torch.tensor([[5], [6]])
    call = {"target": torch.tensor([[1], [1]]), "memory": model.encode(source), "source": source}
    with pytest.raises((TypeError, ValueError), match=complaint):
        model.decode(**call | change)
