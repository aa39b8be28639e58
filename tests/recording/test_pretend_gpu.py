"""The pretend GPU's verdicts, with torch's own FakeTensorMode as the oracle."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

from grader.recording import pretend_gpu
from grader.recording.recording import DeviceFault
from grader.recording.student_lines import OwnCode
from grader.torch_internals import CannotTell

device_fault = partial(pretend_gpu.device_fault, own=OwnCode("answer"))
WORKS = [
    lambda x: x + torch.ones(3, device=x.device),
    lambda x: x + torch.ones(3).to(x.device),
    lambda x: x + torch.ones(3).to(x),
    lambda x: x + torch.ones(3).to(device=x.device, dtype=x.dtype),
    lambda x: x + torch.ones(3).type_as(x),
    lambda x: x + torch.ones_like(x) + x.new_zeros(3),
    lambda x: x / torch.tensor(3.0).sqrt(),
    lambda x: x[torch.arange(2)],
    lambda x: x.type(torch.float16) + x,
    lambda x: torch.where(x > 0, x, torch.tensor(0.0)),
    lambda x: x - x.max(-1, keepdim=True).values,
    lambda x: rearrange(x, "a b -> b a").T.float().to(torch.float16) + x,
    lambda x: torch.cat(x.chunk(3, -1), 0) + x.sum(),
]
FAILS = [
    lambda x: x + torch.ones(3),
    lambda x: x / torch.tensor([3.0]),
    lambda x: torch.ones(3) * x.sum(),
    lambda x: torch.arange(3) < x.max(),
    lambda x: x.masked_fill(torch.eye(3).bool(), 0),
    lambda x: torch.cat([x, torch.ones(1, 3)]),
    lambda x: x + torch.ones(3).to(x.dtype),
    lambda x: F.linear(x, torch.ones(3, 3)),
    lambda x: x + torch.ones(3, device="cpu"),
]


def fails_when_fake(function):
    with FakeTensorMode():
        try:
            function(torch.empty(3, 3, device="meta"))
        except RuntimeError as error:
            assert "device" in str(error).lower()
            return True
    return False


@pytest.mark.parametrize("function", WORKS + FAILS)
def test_it_agrees_with_fake_tensors(function):
    fault = device_fault(function, (torch.ones(3, 3),), {})
    assert bool(fault) == fails_when_fake(function) == (function in FAILS)


# Fake tensors have no values to read. By torch's signatures, each `n` here stands for a number.
@pytest.mark.parametrize(
    "make",
    [
        lambda n: torch.arange(n),
        lambda n: torch.arange(0, n, 1),
        lambda n: torch.zeros(n),
        lambda n: torch.ones((n,)),
        lambda n: torch.eye(n)[0],
        lambda n: torch.full((3,), n),
        lambda n: torch.randint(n, (3,)),
        lambda n: torch.full_like(torch.ones(3), n),
        lambda n: torch.ones(1).repeat(n),
        lambda n: torch.ones(3).fill_(n),
        lambda n: torch.ones(3, 3).triu(n)[0],
        lambda n: torch.ones(4, 3)[n],
        lambda n: torch.ones(3, 4)[torch.arange(3), n],
    ],
)
def test_a_size_that_is_read_from_the_gpu_leaves_a_new_tensor_on_the_cpu(make):
    def fault_of(finish):
        found = device_fault(lambda x: finish(make(x.max()), x), (torch.arange(1, 4),), {})
        return found and found.fault

    assert fault_of(lambda made, x: (made + torch.ones(3)).to(x.device)) is None
    assert fault_of(lambda made, x: made + x) is DeviceFault.MIXED
    assert fault_of(lambda made, x: made) is DeviceFault.RESULT_ON_CPU


@pytest.mark.parametrize("kind", [torch.LongTensor, torch.FloatTensor, "torch.LongTensor"])
def test_a_cast_to_a_cpu_tensor_type_leaves_the_gpu(kind):
    x = torch.ones(3)
    assert device_fault(lambda x: x.type(kind) + x, (x,), {}).fault is DeviceFault.MIXED
    assert device_fault(lambda x: x.type(kind).to(x.device) + x, (x,), {}) is None


def test_numpy_may_be_told_to_copy():
    def copied(x):
        return x.new_tensor(x.numpy(force=True))

    assert device_fault(copied, (torch.ones(3),), {}) is None


def test_it_sees_past_a_branch_on_values():
    def late(x):
        return x + torch.ones(3) if x.sum() > 0 else x

    assert device_fault(late, (torch.ones(3),), {}).line.startswith("return x + torch.ones(3) if")


def test_a_result_on_the_cpu_and_numpy_are_faults():
    assert device_fault(torch.ones, (3,), {}).fault is DeviceFault.RESULT_ON_CPU
    assert device_fault(torch.ones, (3,), {"device": "cuda"}) is None
    assert device_fault(lambda x: x.numpy(), (torch.ones(3),), {}).fault is DeviceFault.NUMPY


@pytest.mark.parametrize("is_buffer", [True, False])
def test_only_parameters_and_buffers_move_with_a_module(is_buffer):
    layer = nn.Linear(3, 3)
    (layer.register_buffer if is_buffer else layer.__setattr__)("table", torch.ones(3))
    layer.register_forward_hook(lambda module, _, output: output + module.table)
    assert (device_fault(layer, (torch.ones(3),), {}) is None) == is_buffer


@pytest.mark.filterwarnings("ignore::grader.torch_internals.CannotTell")
def test_tensors_that_pass_through_other_machinery_are_no_fault():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

    def in_a_device_block(x):
        with x.device:
            return torch.ones(3)

    for step in (torch.vmap(torch.sin), Double.apply, copy.deepcopy, in_a_device_block):
        assert device_fault(lambda x, f: x + f(x), (torch.ones(3), step), {}) is None


def test_any_other_exception_is_no_verdict():
    with pytest.warns(CannotTell):
        assert device_fault(lambda x: 1 / 0, (torch.ones(3),), {}) is None
