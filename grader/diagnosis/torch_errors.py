"""What an error's message means, for a student who meets it for the first time."""

import re

# Where the line matters too: what the message has, what the line has, and the meaning.
_MEANINGS_AT_A_LINE = (
    (r"\^|xor", r"\^", "In Python, `^` is exclusive or. A power is written `**`."),
    (
        r"(min|max|minimum|maximum)\(\).*(float|int)",
        r"torch\.(min|max)",
        "`torch.min` and `torch.max` take tensors. For numbers, use Python's `min` and `max`.",
    ),
    (
        r"mat1 and mat2 shapes",
        r"@ *[\w.]+\.weight\b(?!\.)",
        "A linear layer's `weight` is stored as (outputs, inputs), and applied transposed.",
    ),
    (
        r"must match the (existing )?size",
        r"^(?!.*keepdim).*\.(sum|mean|a?max|a?min|var|std|norm|logsumexp|any|all)\(.*(dim|-1)",
        "Two shapes don't broadcast: lined up from the right, their sizes must be equal or 1. A "
        "reduction drops its axis unless it is given `keepdim=True`.",
    ),
)
_MEANINGS = {
    r"bitwise_(and|or|not).* not implemented for|~ \(operator.invert\) is only": (
        "`&`, `|` and `~` need boolean tensors, and one here holds floats."
    ),
    r"only supports boolean masks|expected (condition|mask) .*(bool|Bool)": (
        "That mask must be boolean, and this one is not."
    ),
    r"Expected attn_mask dtype to be": "A mask of integers is neither boolean nor added to scores.",
    r"index out of range in self": "An id lies outside the embedding's table.",
    r"Integers to negative integer powers": "An integer tensor can't hold the fraction.",
    r"can't be cast to the desired output type": (
        "An operation in place keeps the tensor's dtype, and that one can't hold the result."
    ),
    r"mat1 and mat2 shapes|Expected size for first two dimensions of batch2": (
        "A matrix product needs the left factor's last axis to equal the right factor's "
        "second-to-last, and a linear layer needs its input width on the last axis."
    ),
    r"must match the (existing )?size|doesn't match the broadcast shape|does not broadcast": (
        "Two shapes don't broadcast: lined up from the right, their sizes must be equal or 1."
    ),
    r"is invalid for input of size|Shape mismatch|don't multiply up to": (
        "The sizes that you reshape to don't multiply to the number of elements. Is each of them "
        "read from the tensor that is being reshaped?"
    ),
    r"view size is not compatible": (
        "`view` needs the elements to lie in order in memory, and after a transpose or a slice "
        "they may not."
    ),
    r"values to unpack|must be a 3D tensor|must be a matrix|expects a tensor with <= 2|"
    r"number of (dims|dimensions|subscripts)|Wrong shape: expected|Dimension out of range": (
        "The code assumes a number of axes, or of returned values, that it doesn't get here."
    ),
    r"torch\.return_types": "With `dim`, this torch function returns a pair: values and indices.",
    r"not tuple|'tuple' object|'tuple' and|and 'tuple'|got \(tuple": (
        "A tuple is used as if it were a tensor. Does one of the calls return more than one thing?"
    ),
    r"before Module.__init__|no attribute '_(modules|parameters|backward_hooks)'": (
        "`nn.Module` must set itself up before anything is stored on it."
    ),
    r"expected (scalar type|m1 and m2)|same dtype|dtype.*(mismatch|match)": (
        "Two tensors of different dtypes meet. A new tensor is float32 unless you say otherwise."
    ),
    r"(must be|expected).* ints?\b.*float|'float' object cannot be interpreted": (
        "An integer is needed here, and a float was given. `/` always gives a float; `//` doesn't."
    ),
    r"Expected target size": "torch's losses take axis 1 for the classes, whatever it holds.",
    r"'Tensor' object is not callable": (
        "A tensor is called as if it were a function. Is a result passed, or stored, in place of "
        "the function or layer that makes it?"
    ),
    r"must be Tensor, not (?!None)[A-Z]|'Linear' (object|and)": (
        "An object stands where a tensor is needed. Is a layer passed on without being called?"
    ),
    r"\[Module(List|Dict)\] is missing": "A list of modules only holds them. Call each in turn.",
    r"allocate memory": "The code asks for more memory than there is.",
    r"without overflow": "That constant doesn't fit this dtype. float16, for one, ends at 65504.",
    r"in-?place operation": (
        "A tensor is changed in place, though it is the caller's, or autograd still needs it."
    ),
    r"Can't call numpy\(\) on Tensor that requires grad": "Gradients can't flow through NumPy.",
    r"Boolean value of Tensor": (
        "`if`, `and`, `or` and `not` need one truth value, and don't work element by element."
    ),
    r"must be Tensor, not (int|float)": "That torch function takes a tensor, not a Python number.",
    r"compiled with CUDA|NVIDIA driver|No CUDA GPUs": (
        "The code asks for a GPU by name. Take the device from the inputs instead."
    ),
    r"Permission denied|Operation not permitted": (
        "When it is graded, an answer has no network, no other programs and none of your files."
    ),
    r"name '\w+' is not defined": (
        "Check its spelling, that the cell which makes it has run, and whether it needs `self.`."
    ),
}


def meaning_of(message: str, line: str) -> str:
    """`line` is the student's, at which it was raised."""
    for in_message, in_line, text in _MEANINGS_AT_A_LINE:
        if re.search(in_message, message) and re.search(in_line, line):
            return text
    return next((text for key, text in _MEANINGS.items() if re.search(key, message)), "")
