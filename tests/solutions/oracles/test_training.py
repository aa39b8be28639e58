"""Lesson 8's references against torch's own pieces and plain Python."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F

from grader.lab.tasks import EOS, PAD, as_batch


def test_a_batch_is_what_plain_lists_give(reference):
    torch.manual_seed(0)
    source, target = reference("make_batch")(300, 7, 16)
    problems = [(row[0], row[1 : row.index(EOS)]) for row in source.tolist()]
    torch.testing.assert_close((source, target), as_batch(problems))


def test_the_rate_is_a_linear_ramp_and_then_an_inverse_root(reference):
    peak, warmup = 1 / math.sqrt(512 * 40), 40
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=peak)
    ramp = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
    rate = reference("warmup_rate")
    for step in range(1, warmup + 1):
        assert rate(step, 512, warmup) == pytest.approx(ramp.get_last_lr()[0])
        optimizer.step()
        ramp.step()
    assert [rate(n * n * warmup, 512, warmup) * n for n in (2, 3, 50)] == pytest.approx([peak] * 3)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("max_norm", [0.1, 100.0])
def test_steps_equal_gradient_descent_by_hand(reference, max_norm, scaled):
    torch.manual_seed(0)
    model = reference("Transformer")(21, 8, 2, 16, 1, 12)
    twin = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    scaler = torch.amp.GradScaler("cpu", enabled=scaled)
    for _ in range(3):
        source, target = reference("make_batch")(5, 6, 16)
        loss = reference("train_step")(
            model, optimizer, source, target, max_norm, torch.float32, scaler
        )
        wanted = F.cross_entropy(twin(source, target[:, :-1]).mT, target[:, 1:], ignore_index=PAD)
        gradients = torch.autograd.grad(wanted, list(twin.parameters()))
        shrink = min(1.0, max_norm / math.sqrt(sum(g.square().sum() for g in gradients)))
        for ours, theirs, gradient in zip(
            model.parameters(), twin.parameters(), gradients, strict=True
        ):
            theirs.detach().sub_(0.3 * shrink * gradient)
            torch.testing.assert_close(ours.grad, shrink * gradient)
            torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(loss, wanted.detach())


@pytest.mark.parametrize("width", [1, 2, 3, 5])
def test_exact_match_equals_comparing_stripped_strings(reference, width):
    torch.manual_seed(width)
    output, target = torch.randint(2, (200, width)), torch.randint(2, (200, 3))
    words = [["".join(map(str, row)).rstrip("1") for row in x.tolist()] for x in (output, target)]
    wanted = sum(a == b for a, b in zip(*words, strict=True)) / 200
    assert reference("exact_match")(output, target, pad_id=1) == pytest.approx(wanted)
