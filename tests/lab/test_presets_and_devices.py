from dataclasses import replace

import pytest
import torch
from torch import nn

from grader.errors import LabError
from grader.lab import devices
from grader.lab.presets import PRESETS, load_preset


def test_the_presets_cover_their_lengths():
    assert [load_preset(name).max_length for name in ("cpu", "gpu")] == [10, 64]


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(LabError, match="cpu, gpu"):
        load_preset("tpu")


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("steps =", "stepz =", "stepz"),
        ("batch_size = 64", "batch_size = 0", "`batch_size` must be"),
        ("max_length = 10", "max_length = 31", "from 1 to 30"),
        ("n_heads = 4", "n_heads = 5", "multiple of `n_heads`"),
        ("rate_scale = 1.0", "rate_scale = nan", "positive number"),
        ("[cpu]", "[cpu", "Cannot read"),
    ],
)
def test_a_bad_preset_names_its_fault(tmp_path, old, new, says):
    path = tmp_path / "presets.toml"
    path.write_text(PRESETS.read_text().replace(old, new))
    with pytest.raises(LabError, match=says):
        load_preset("cpu", path)


def test_the_rate_fades_but_every_step_counts(tiny):
    preset = replace(tiny, steps=10, cooldown=0.4, rate_scale=2.0)
    assert [preset.rate_factor(step) for step in range(6, 11)] == [2, 2, 1.5, 1, 0.5]
    assert replace(preset, cooldown=0).rate_factor(10) == 2


def test_a_model_starts_at_one_scale_however_it_was_initialised(parts):
    def loud(*args, **kwargs):
        model = parts.Transformer(*args, **kwargs)
        for parameter in (model.source_embedding.tokens.weight, model.head.weight):
            nn.init.normal_(parameter)
        return model

    config = load_preset("cpu").model
    model = config.build(loud)
    spread = model.source_embedding.tokens.weight.std().item()
    assert spread == pytest.approx(config.d_model**-0.5, rel=0.15)
    assert model.head.weight.abs().max() <= config.d_model**-0.5


@pytest.mark.parametrize(
    ("capability", "mps", "kind", "precision"),
    [
        ((9, 0), True, "cuda", "bfloat16"),
        ((7, 5), False, "cuda", "float16"),
        (None, True, "mps", "float32"),
        (None, False, "cpu", "float32"),
    ],
)
def test_the_best_device_is_picked_and_named(monkeypatch, capsys, capability, mps, kind, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "a card")
    monkeypatch.setattr(devices, "_trial_fault", lambda device: None)
    monkeypatch.setattr(devices, "_memory_fault", lambda device: None)
    monkeypatch.setattr(devices, "narrow_float64", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert devices.pick_device().type == kind
    printed = capsys.readouterr().out
    assert f"Device: {kind}" in printed
    assert f"in {precision}." in printed


def test_timing_waits_for_the_device_at_both_ends(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: events.append("wait"))
    devices.seconds_per_call(lambda: events.append("work"), torch.device("cuda"), 2, warmup=1)
    assert events == ["work", "wait", "work", "work", "wait"]
