"""Lesson 9's hidden tests: unseen inputs, and the edge cases that the exercises state."""

from test_visible import VALUES as VISIBLE_VALUES
from test_visible import (
    GivenStacks,
    draw_padding,
    draw_probe,
    draw_stacks,
    draw_vectors,
    draw_writer,
    no_padding,
    record_pace,
)

from grader.lab.clinic import tidy
from grader.lab.tasks import PAD

VALUES = VISIBLE_VALUES | {
    "influence": {
        "matrix": "Your result",
        "rows": "Your result along axis 0",
        "positions": "Your result along axis 1",
    },
    "Stacks": {
        "output": "Your result",
        "masked": "Your result with masks",
        "plain": "Your result without masks, after a call with them,",
    },
}


def test_influence_of_square_ids(influence, sample, expect):
    """There may be as many rows as positions.

    Does anything but `axis` decide which axis is probed?
    """
    function, ids, token = draw_probe(sample, rows=4, columns=4)
    expect(rows=influence(function, ids, token, 0), positions=influence(function, ids, token, 1))


def test_influence_of_one_row(influence, sample, expect):
    """A batch may have one row.

    Is an axis dropped when its size is 1?
    """
    function, ids, token = draw_probe(sample, rows=1)
    expect(rows=influence(function, ids, token, 0), positions=influence(function, ids, token, 1))


def test_influence_of_faint_changes(influence, sample, expect):
    """Tiny changes are reported as they are, and `token` may be 0.

    Is anything rounded or cut off, or is the id 0 treated as special?
    """
    function, ids, _ = draw_probe(sample)
    expect(matrix=influence(lambda trial: 1e-7 * function(trial), ids + 1, 0, 1))
    expect(matrix=influence(lambda trial: -1e-7 * function(trial), ids + 1, 0, 1))


def test_stacks_of_awkward_shapes(Stacks, sample, expect):
    """The batch may be as large as the lengths, and any of them may be 1.

    Is the first axis taken for the batch, whatever the sizes are?
    """
    stacks = sample.fill(Stacks(12, 2, 13, 1))
    for batch, source_length, target_length in ((3, 3, 3), (1, 4, 4), (2, 3, 1)):
        inputs = (sample(batch, length, 12) for length in (source_length, target_length))
        expect(output=stacks(*inputs))


def test_stacks_with_every_mask(Stacks, sample, expect):
    """Any of torch's masks may be passed, and none is remembered.

    Does `core` get exactly the `**masks` of each call?
    """
    stacks, x, y = draw_stacks(Stacks, sample)
    masks = {
        "src_key_padding_mask": draw_padding(sample, x),
        "tgt_key_padding_mask": draw_padding(sample, y),
        "memory_mask": sample(y.shape[1], x.shape[1]),
    }
    expect(masked=stacks.eval()(x, y, **masks), plain=stacks(x, y))


def test_stacks_learn_in_float64(Stacks, sample, expect):
    """It works in another dtype, and gradients reach the parameters."""
    stacks, x, y = draw_stacks(Stacks, sample, n_heads=1)
    output = stacks.double().eval()(x.double(), y.double())
    expect(output=output)
    expect.gradients(output, stacks)


def test_connect_as_the_prefix_grows(connect, sample, expect):
    """The target may have any length, from 1 up, and it changes between calls.

    Is the mask made for each call, from that call's `y`?
    """
    stacks, x = sample.fill(GivenStacks(12, 2, 13, 1)), sample(3, 5, 12)
    for length in (1, 2, 35):
        expect(output=connect(stacks, x, sample(3, length, 12), no_padding(x)))


def test_connect_with_scattered_padding(connect, sample, expect):
    """Padding is hidden wherever it is in the source, and hides nothing of the target.

    Does `padding` reach the encoder and cross-attention as it is, and nothing else?
    """
    stacks, x, y = draw_stacks(GivenStacks, sample, same_lengths=True)
    expect(output=connect(stacks, x, y, draw_padding(sample, x).roll(1, dims=1)))


def test_respond_briefly_and_at_length(respond, sample, expect):
    """`n_tokens` may be 1, or much longer than the source.

    Does the number of steps come from `n_tokens` alone, and does each call start afresh?
    """
    model, source = draw_writer(sample, 2)
    for n_tokens in (1, 17):
        expect(answer=respond(model, source, n_tokens))


def test_respond_to_padded_sources(respond, sample, expect):
    """Sources may be padded, and a row may end with its first token.

    Does one row's EOS, or its padding, affect the others?
    """
    model, source = draw_writer(sample, 3, ends=[1, 9, 3])
    source[1, 3:] = PAD
    expect(ended=tidy(respond(model, source, 5)))


def test_pace_in_a_long_run(pace, sample, expect):
    """A run may be long, with a late turn.

    Does a fixed number stand in for `turn` or `steps`?
    """
    turn = sample.integer(900, 1000)
    record_pace(pace, expect, turn + sample.integer(15, 90), turn, stride=5)


def test_pace_in_a_short_run(pace, sample, expect):
    """A run may be only a few updates long, with its turn anywhere."""
    steps = sample.integer(4, 9)
    for turn in range(1, steps + 1):
        record_pace(pace, expect, steps, turn)
    record_pace(pace, expect, sample.integer(20, 90), 2)


def test_prepare_awkward_shapes(prepare, sample, expect):
    """The batch may be as large as the length, and either may be 1.

    Do the positions run along axis 1, whatever the sizes are?
    """
    for shape in ((4, 4, 4), (1, 5, 6), (3, 1, 2)):
        expect(output=prepare(sample(*shape)))


def test_prepare_in_other_dtypes(prepare, sample, expect):
    """It works in bfloat16 and float64.

    Is the result converted to the input's dtype, whatever that is?
    """
    x = draw_vectors(sample)
    expect(output=prepare(x.bfloat16()))
    expect(output=prepare(x.double()))
