"""Lesson 13's references against torch's FLOP counter, its autograd and its own attention."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from grader.lab.memory_meter import MemoryMeter

LAYERS = [(1, 7, 12, 3, 20), (3, 5, 16, 2, 44), (2, 9, 8, 1, 10)]
aten = torch.ops.aten


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def build(reference, batch, length, d_model, n_heads, d_ff):
    layer = reference("Block")(reference("RotaryAttention")(d_model, n_heads), d_model, d_ff)
    return layer, torch.randn(batch, length, d_model, requires_grad=True)


def leaves(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def assert_same_with_gradients(ours, theirs, inputs):
    assert_close(ours, theirs)
    mix = torch.randn_like(ours)
    assert_close(*(torch.autograd.grad(y, inputs, mix) for y in (ours, theirs)))


class Factors(TorchDispatchMode):
    """The memory of every factor of a matrix product, by its address."""

    def __init__(self):
        super().__init__()
        self.storages = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func in (aten.mm.default, aten.bmm.default):
            self.storages |= {x.untyped_storage().data_ptr(): x.untyped_storage() for x in args}
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("sizes", LAYERS)
def test_flops_equal_torchs_count(reference, sizes):
    layer, x = build(reference, *sizes)
    with FlopCounterMode(display=False) as whole:
        layer(x)
    with FlopCounterMode(display=False) as feed:
        layer.feed_forward(x)
    projections, attention, feed_forward = reference("layer_flops")(*sizes)
    assert projections + attention + feed_forward == whole.get_total_flops()
    assert attention == whole.get_flop_counts()["Global"][aten.bmm]
    assert feed_forward == feed.get_total_flops()


@pytest.mark.parametrize("sizes", LAYERS)
def test_activations_are_the_factors_of_a_real_layer(reference, sizes):
    layer, x = build(reference, *sizes)
    with Factors() as factors:
        layer(x)
    for parameter in layer.parameters():
        factors.storages.pop(parameter.data_ptr(), None)
    batch, length, _, n_heads, _ = sizes
    weights, others = reference("activation_bytes")(*sizes, 4)
    assert weights == torch.empty(batch, n_heads, length, length).nbytes
    assert weights + others == sum(storage.nbytes() for storage in factors.storages.values())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_intensity_of_a_real_product(reference, dtype):
    a, b = torch.ones(5, 7, dtype=dtype), torch.ones(7, 11, dtype=dtype)
    with FlopCounterMode(display=False) as counter:
        product = a @ b
    wanted = counter.get_total_flops() / (a.nbytes + b.nbytes + product.nbytes)
    assert reference("matmul_intensity")(5, 7, 11, dtype.itemsize) == pytest.approx(wanted)


@pytest.mark.parametrize("width", [1, 4, 11])
def test_online_softmax_equals_masked_attention(reference, width):
    scores, values = leaves((2, 3, 5, 11), (2, 3, 11, 6))
    visible = torch.rand(5, 11) < 0.7
    visible[0, :8] = visible[1] = visible[2, 4:] = False
    masked = scores.masked_fill(~visible, -torch.inf)
    blocks = zip(masked.split(width, -1), values.split(width, -2), strict=True)
    zeros = torch.zeros(2, 3, 11, 6)
    bias = scores.masked_fill(~visible, -torch.inf)
    theirs = F.scaled_dot_product_attention(zeros[..., :5, :], zeros, values, bias)
    assert_same_with_gradients(reference("online_softmax")(blocks), theirs, (scores, values))


@pytest.mark.parametrize("block_size", [1, 3, 5, 10, 64])
@pytest.mark.parametrize(("keys", "causal"), [(10, True), (10, False), (4, False), (17, False)])
def test_tiled_attention_equals_torchs(reference, block_size, keys, causal):
    qkv = leaves((2, 3, 10, 6), (2, 3, keys, 6), (2, 3, keys, 4))
    ours = reference("tiled_attention")(*qkv, block_size, causal)
    assert_same_with_gradients(ours, F.scaled_dot_product_attention(*qkv, is_causal=causal), qkv)


def test_causal_tiling_skips_nearly_half_and_makes_nothing_larger_than_a_tile(reference):
    tiled_attention, x = reference("tiled_attention"), torch.randn(128, 2)
    flops = []
    for causal in (False, True):
        with FlopCounterMode(display=False) as counter, MemoryMeter() as meter:
            tiled_attention(x, x, x, 16, causal)
        flops.append(counter.get_total_flops())
        assert meter.largest == 16 * 16
    assert flops[1] / flops[0] == 36 / 64
