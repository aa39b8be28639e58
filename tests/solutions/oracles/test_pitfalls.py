"""Lesson 9's references against torch's own parts, and against closed forms."""

import math

import pytest
import torch
from torch import nn


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    mix = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, mix) for out in (ours, theirs)))


def draw_vectors(*lengths):
    return [torch.randn(3, n, 8, dtype=torch.float64, requires_grad=True) for n in lengths]


def test_influence_gives_the_lessons_worked_example(reference):
    def running_total(ids):
        return ids.cumsum(dim=1)[..., None].float()

    influence, ids = reference("influence"), torch.tensor([[1, 2, 3]])
    assert influence(running_total, ids, 9, 1).tolist() == [[8, 0, 0], [8, 7, 0], [8, 7, 6]]
    two_rows = torch.tensor([[1, 2, 3], [9, 9, 8]])
    assert influence(running_total, two_rows, 9, 0).tolist() == [[21, 0], [0, 1]]


def test_the_stacks_are_torchs_on_each_sequence_alone(reference):
    torch.manual_seed(0)
    stacks = reference("Stacks")(8, 2, 16, 2).double()
    with pytest.warns(UserWarning, match="batch_first"):
        theirs = nn.Transformer(8, 2, 2, 2, 16, dropout=0.0).double()
    theirs.load_state_dict(stacks.core.state_dict())
    x, y = draw_vectors(5, 4)
    alone = torch.stack([theirs(*row) for row in zip(x, y, strict=True)])
    assert_same_with_gradients(stacks(x, y), alone, (x, y))


def test_connect_is_a_pass_for_each_prefix_of_an_unpadded_source(reference):
    torch.manual_seed(0)
    stacks = reference("Stacks")(8, 2, 16, 1).double()  # one layer needs no mask at its last token
    x, y = draw_vectors(5, 4)
    lengths = [5, 2, 3]
    padding = torch.arange(5) >= torch.tensor(lengths)[:, None]
    rows = [
        torch.stack([stacks(x[row, :length], y[row, : i + 1])[-1] for i in range(4)])
        for row, length in enumerate(lengths)
    ]
    ours = reference("connect")(stacks, x, y, padding)
    assert_same_with_gradients(ours, torch.stack(rows), (x, y))


def test_a_response_is_its_own_teacher_forced_prediction(reference):
    torch.manual_seed(0)
    model = reference("Transformer")(11, 8, 2, 16, 2, max_len=6).eval()
    source = torch.randint(3, 11, (4, 5))
    answer = reference("respond")(model, source, 6)
    decoder_input = torch.cat([torch.ones_like(answer[:, :1]), answer[:, :-1]], dim=1)
    assert torch.equal(model(source, decoder_input).argmax(dim=-1), answer)


@pytest.mark.parametrize(("steps", "turn"), [(20, 5), (9, 8), (6, 2)])
def test_the_pace_is_two_of_torchs_linear_schedules(reference, steps, turn):
    schedulers = torch.optim.lr_scheduler
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1.0)
    up = schedulers.LinearLR(optimizer, 1 / turn, 1.0, turn - 1)
    down = schedulers.LinearLR(optimizer, 1.0, 0.0, steps - turn)
    schedule = schedulers.SequentialLR(optimizer, [up, down], [turn])
    pace = reference("pace")
    for done in range(steps + 1):
        assert pace(done, steps, turn) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()


def test_prepare_follows_the_papers_formula(reference):
    torch.manual_seed(0)
    x = torch.randn(3, 5, 8, requires_grad=True)
    table = [
        [wave(p / 10000 ** (i / 8)) for i in range(0, 8, 2) for wave in (math.sin, math.cos)]
        for p in range(5)
    ]
    assert_same_with_gradients(reference("prepare")(x), 8**0.5 * x + torch.tensor(table), (x,))
