"""What can be shown about the GPU preset without a GPU."""

from dataclasses import replace

import pytest
import torch

from grader.lab import devices, speed, tasks
from grader.lab.checkpoint import trainable
from grader.lab.memory_meter import MemoryMeter
from grader.lab.presets import load_preset
from grader.lab.run import Run
from grader.recording.pretend_gpu import device_fault
from grader.recording.student_lines import OwnCode


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_a_step_reads_nothing_back(parts, cpu, precision):
    run = Run(parts, replace(load_preset("gpu"), batch_size=1), cpu, precision=precision)
    assert run.scaler.is_enabled() == (precision == torch.float16)
    assert not speed.host_reads(run.step)  # the first step also sets Adam up
    assert not speed.host_reads(run.step)


@pytest.mark.parametrize(
    "read", [lambda x: x.sum().item(), lambda x: bool(x.any()), lambda x: x[x > 0], torch.nonzero]
)
def test_a_read_would_be_noticed(read):
    assert speed.host_reads(lambda: read(torch.ones(3)))


def test_batches_and_the_model_need_no_values_and_no_cpu_tensor(parts, tiny):
    def batch(device):
        source, target = parts.make_batch(4, 3, tasks.N_SYMBOLS, device)
        return source, tasks.hide_held_out(source, target)

    assert device_fault(batch, ("cuda",), {}, OwnCode("make_batch")) is None
    assert tiny.model.build(parts.Transformer).to("meta")(*batch("meta")).is_meta


def test_the_gpu_preset_fits_a_t4_in_float16(parts, cpu):
    """From two small batches, since float16 is slow on a CPU. Memory grows with the rows."""
    preset, peaks = load_preset("gpu"), []
    for rows in (1, 2):
        with MemoryMeter() as meter:
            run = Run(parts, replace(preset, batch_size=rows), cpu, precision=torch.float16)
            run.step(), run.step()
        peaks.append(meter.peak_bytes)
    assert peaks[1] > peaks[0]
    assert peaks[1] * preset.batch_size / 2 < devices.MIN_FREE_GB * 1e9 < 15e9


def test_the_model_compiles_to_one_graph_and_trains_alike(parts, tiny, cpu):
    graphs, losses = [], []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    for compiled in (False, True):
        run = Run(parts, tiny, cpu, precision=torch.bfloat16)
        if compiled:
            run.compile(backend=backend, fullgraph=True)
        losses.append([run.step(), run.evaluate(4, seed=0), run.step(), run.step()])
    assert len(graphs) == 1
    torch.testing.assert_close(*losses)


def test_the_baseline_has_the_same_size_and_is_timed(parts, tiny, cpu):
    runs = {
        "ours": Run(parts, tiny, cpu),
        "torch": Run(speed.on_torch_transformer(parts), tiny, cpu),
    }
    assert (
        len({sum(p.numel() for p in trainable(run.model).values()) for run in runs.values()}) == 1
    )
    rates = speed.tokens_per_second(runs, rounds=2, steps=1, warmup=1)
    assert min(rates.values()) > 0
    assert [run.steps_done for run in runs.values()] == [3, 3]
