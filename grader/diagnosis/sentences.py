"""The sentence for each kind of finding. `wording.py` fills in its facts.

Every sentence may also use the test's `title`. One about a recorded value follows what the test
calls that value. Each states only what was compared; a possible cause is put as a question.
"""

from grader.recording.recording import DeviceFault, Stop

_IN_PLACE = (
    "in place, so the caller's tensor is different afterwards. Look for `+=`, `-=` and the like, "
    "assignment to a slice, or a method that ends in `_`."
)
_ON_A_GPU = "This works on the CPU but would fail on a GPU:"
_NEW_TENSORS = "A new tensor is on the CPU unless you give it a device, and `.to(device)`"
_MOVES = f"{_NEW_TENSORS} moves only a module's parameters and buffers."
_UNREGISTERED = (
    "so it is not registered as a parameter: `.parameters()` leaves it out, and an optimiser "
    "would never train it."
)
_SCALED = "it is what the right scores give when scaled by {factor:factor}."

SENTENCES: dict[str, str] = {
    # The test ended early.
    Stop.STUB: "`{name}` still raises NotImplementedError.",
    Stop.OFF_LIMITS: "Your code calls torch's built-in `{name}`, which is off limits here: it "
    "does the very job that this exercise asks you to write, so the answer earns nothing.",
    Stop.NOT_CALLABLE: "`{name}` is {got}, and can't be called.",
    Stop.NOT_A_MODULE: "`{name}` must be a subclass of `nn.Module`.",
    Stop.NO_METHOD: "`{name}` has no method `{method}`. Check its spelling and its indentation.",
    Stop.SIGNATURE: "The signature must be `{wanted}`, and yours takes `({got})`, so the call "
    "fails: {message}.",
    Stop.RETURNS_NONE: "`{name}` returned None. Does every path end in a `return`?",
    Stop.NOT_A_TENSOR: "`{name}` should return one tensor, and gave {got}.",
    Stop.NOT_A_TUPLE: "`{name}` should return a tuple of {count} tensors, and gave {got}.",
    Stop.BAD_INPUT: "{message}",
    Stop.ERROR: "Your code raised an error{line:at} ({error:error}).{message:meaning}",
    Stop.UNUSABLE_RESULT: "The test ran into an error while using your answer ({error:error})."
    "{message:meaning}",
    "incomplete": "The test did not get the results that it needs.",
    "incomparable": "Two of your results should agree in the test “{title}” They have different "
    "shapes, or one holds NaN.",
    # A promise is broken.
    "claim": "{diagnosis}",
    "changed input": f"Your code changes its input `{{name}}` {_IN_PLACE}",
    DeviceFault.MIXED: f"{_ON_A_GPU} a tensor that was made on the CPU meets one that is on the "
    f"GPU{{line:at}}.{{origin:origin}} {_MOVES}",
    DeviceFault.NUMPY: f"{_ON_A_GPU} NumPy cannot read a tensor that is on a GPU{{line:at}}. "
    f"{_MOVES}",
    DeviceFault.RESULT_ON_CPU: "With a GPU in use, your result would be on the CPU.{origin:origin} "
    f"{_NEW_TENSORS} returns a copy: it doesn't move the original.",
    # A module's parameters.
    "other parameters": "The exercise asks for {missing:names}, which your module lacks; it has "
    "{extra:names} instead. The tests set weights by name, so use the exercise's names and kinds "
    "of layer.",
    "missing bias": "Your module has no parameter {missing:names}. The exercise's text says which "
    "layers have a bias.",
    "missing parameter": "Your module has no parameter {missing:names}. Everything that is "
    "learned must be made in `__init__` and stored on `self`.",
    "extra parameter": "Your module would train {extra:names}, which the exercise does not list.",
    "shared parameter": "`{name}` and `{other}` are one and the same parameter, and each needs "
    "its own.",
    "not shared": "`{name}` should be the very same parameter as `{other}`.",
    "parameter's shape": "Your parameter `{name}` has shape {got}, and should have {wanted}.",
    "frozen": "`{name}` has `requires_grad=False`, so it would never be learned.",
    "plain tensor": f"`{{name}}` is a plain tensor, {_UNREGISTERED}",
    "plain container": f"`{{name}}` is a plain Python container or tensor, {_UNREGISTERED}",
    # Gradients.
    "no gradient": "No gradient reaches `{leaf}`, so nothing there could be learned. Is it left "
    "unused, or cut off from the result by `.detach()`, `.data`, `.item()`, `torch.tensor(...)` or "
    "`no_grad`?",
    "gradient not finite": "The gradient of `{leaf}` holds NaN or infinity. Does a step have an "
    "infinite slope, or is a NaN computed and then replaced?",
    "wrong gradient": "The gradient of `{leaf}` is wrong. Is part of the computation hidden from "
    "autograd, for example by `.detach()`, `.data`, `.item()` or `no_grad`?",
    # A value's type and shape.
    "wrong type": "should be {wanted}, and {got:type}.",
    "only the dtype": "has the right numbers, but its dtype should be {wanted}, and {got:type}.",
    "wrong dtype": "has the wrong dtype: it should be {wanted}, and {got:type}.",
    "wrong list": "is {got:numbers}, and should be {wanted:numbers}.",
    "wrong shape": "has shape {got:shape}, and should have {wanted:axes}.",
    "another result": "It holds what {other:object} should: are your results in the right order?",
    "order of axes": "Those are the right sizes, in another order.",
    "products": "{got:products}",
    "too short": "What it has is right, and it is {count} too short at the {end} of {axis:axis}.",
    "too long": "It would be right, but it is {count} too long at the {end} of {axis:axis}.",
    "axes of size 1": "Only the axes of size 1 differ, but they decide how it broadcasts.",
    # A value's numbers.
    "NaN": "holds NaN in the test “{title}”",
    "infinity": "holds infinity in the test “{title}”",
    "inverted": "is the exact opposite of the right one: True and False have changed places.",
    "constant": "is {constant:.4g} everywhere, and should not be.",
    "transposed": "is the right one transposed: {one:axis} and {other:axis} are swapped.",
    "wrong sign": "has the right size and the wrong sign.",
    "factor": "is the right one times a constant factor of {factor:factor}.",
    "offset": "is the right one plus a constant, {offset:.4g}.",
    "sums along another axis": "should sum to 1 along {last:axis}, and sums to 1 along "
    "{other:axis} instead.",
    "logarithms": "holds the logarithms of the right numbers.",
    "wrong sums": "should sum to 1 along {last:axis}, and sums to {sums:span}.",
    "negative": "Some entries are negative.",
    "weight on blocked": "gives weight to positions that should get exactly none.",
    "no weight on allowed": "gives no weight at all to positions that should get some.",
    "reversed": f"is reversed: {_SCALED}",
    "too sharp": f"is too sharp: {_SCALED}",
    "too flat": f"is too flat: {_SCALED}",
    "one too early": "is off by one along {axis:axis}: each entry belongs one place later.",
    "one too late": "is off by one along {axis:axis}: each entry belongs one place earlier.",
    "wrong order": "holds the right numbers in the wrong order along {axis:axis}.",
    "wrong places": "holds the right numbers in the wrong places. Is a reshape, which keeps the "
    "order of the elements, used where an axis has to move?",
    "each scaled": "is right except that each {axis:slice} is multiplied by a factor of its own.",
    "each shifted": "is right except that each {axis:slice} is shifted by a constant of its own.",
    "too much True": "is True wherever it should be, but also in places that should be False.",
    "too much False": "is False wherever it should be, but also in places that should be True.",
    "wrong numbers": "is {got:numbers}, and should be {wanted:numbers}.",
    "one of many wrong": "has the right shape, but {count} of its {size} numbers are wrong. "
    "At {index} it is {got:numbers}, and should be {wanted:numbers}.",
    "one of many calls": "is wrong for {count} of {size} calls. For the first of them it is "
    "{got:numbers}, and should be {wanted:numbers}.",
    "ratio": "The ratio is {factor:factor}.",
    "right only at": "It is right only at index {indices:indices} of {axis:axis}.",
    "wrong only at": "It is wrong only at index {indices:indices} of {axis:axis}.",
    "nearly right": "It is within 1% on average. Is a small constant different, or precision lost?",
    # In a hidden test, where nothing of the answer's is quoted.
    "hidden off limits": "Your code calls a built-in that is off limits in the test “{title}”",
    "hidden error": "Your code fails to run in the test “{title}”",
    "hidden parameters": "Your module's parameters are not the ones that the exercise lists.",
    "hidden changed input": f"Your code changes an input {_IN_PLACE}",
    "hidden device": "This works on the CPU, but on a GPU it would mix devices.",
    "hidden shape": "has the wrong shape in the test “{title}”",
    "hidden value": "is wrong in the test “{title}”",
}

# Under the listing of a student's code. The first group is by `pointer.Reason`.
_RIGHT = "the checker's right answers"
LISTING_SENTENCES: dict[str, str] = {
    "first wrong": "Start at →: the checker can't match its value with any right answer's.",
    "other number": f"Start at →: in {_RIGHT}, a variable of that name holds another number.",
    "used early": f"Start at →: {_RIGHT} have this value too, but not for the use that you put it "
    "to. Is a step missing, or is it the wrong value for the job?",
    "layer": f"Start at →: {_RIGHT} make that layer with other arguments.",
    "parameter": "→ is the line that sets that attribute.",
    "raises": "→ is the line at which it stops.",
    "returns": "→ is the last line that ran.",
    "discards": "Start at →: it makes a new tensor, and nothing keeps it.",
    "changes input": "→ writes into the memory of an argument.",
    "changes dtype": "→ is where the result's dtype comes in.",
    "cuts gradient": "At →, a tensor that carries gradients gives one that doesn't.",
    "nan": "→ is the first line that gives NaN or +∞.",
    "loop": "Does the loop at → take the right number of steps?",
    "branch": "Start at →: it runs in this test, and not in the one before, which passes.",
    "wrong result": "→ makes the result. Does it use the right values, and is a step missing?",
    "guess": "Start at →: it is the checker's best guess, from your values and from the mistakes "
    "that it knows.",
    "unsure": "The checker could not trace this to one line, so → is only a guess. Go by the "
    "message above.",
    "other suspects": "If the line at → is as you meant it, try those with a question mark.",
    "good": "✓ marks a value that a right answer computes too.",
    "matches": "In this call, one of your values matches this step of the lesson: {}.",
    "missing": "The checker doesn't find this step among your values: {}.",
    "misplaced": "One of your values has the numbers of this step, in other places: {}.",
    "calls": "A failing test calls {}.",
}
