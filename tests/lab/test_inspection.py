import pytest
import torch
from torch import nn

from grader.lab import inspection, tasks
from grader.lab.checkpoint import load_checkpoint
from grader.lab.presets import load_preset
from grader.lessons.lesson import CHECKPOINT_FILE


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_the_reference_is_fit_to_train(parts, cpu, name):
    assert inspection.fit_to_train(parts.Transformer, load_preset(name).model, cpu)


def without_positions(model):
    model.source_embedding = model.source_embedding.tokens


def with_a_spare_parameter(model):
    model.spare = nn.Parameter(torch.ones(1))


def peeking(model):
    model.decoder.register_forward_hook(lambda module, args, x: x + x.mean(dim=1, keepdim=True))


def seeing_padding(model):
    model.encoder.register_forward_pre_hook(lambda module, args: args[:1])


def mixing_rows(model):
    model.decoder.register_forward_hook(lambda module, args, x: x + x.mean(dim=0))


def deaf(model):
    model.encoder.register_forward_hook(lambda module, args, x: 0 * x)


def overconfident(model):
    nn.init.normal_(model.head.weight, std=3)


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (without_positions, "order"),
        (with_a_spare_parameter, "gradient"),
        (peeking, "future"),
        (seeing_padding, "Padding"),
        (mixing_rows, "rows"),
        (deaf, "reads the source"),
        (overconfident, "first loss"),
    ],
)
def test_a_broken_model_fails_on_the_right_line(parts, spoil, says):
    torch.manual_seed(0)
    model = load_preset("cpu").model.build(parts.Transformer)
    spoil(model)
    assert says in next(claim for claim, ok in inspection.examine_model(model).items() if not ok)


@pytest.mark.parametrize("task", [tasks.COPY, tasks.REVERSE])
def test_the_trained_model_looks_along_a_diagonal(library, parts, task):
    path = library.solutions / "08_training" / CHECKPOINT_FILE
    model = load_checkpoint(path, parts.Transformer).model
    source, target = tasks.example(task, "backfile")
    weights = inspection.cross_attention(model, source, target[:, :-1])
    looked_at = weights[-1, 0].mean(dim=0).argmax(dim=-1)
    assert source[0, looked_at[:8]].tolist() == target[0, 1:9].tolist()
    assert "forward" not in vars(model.decoder.layers[0].cross_attention)
