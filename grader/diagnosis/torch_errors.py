"""What an error's message means, for a student who meets it for the first time."""

import re

_MEANINGS = {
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
        "`view` needs the elements to lie in order in memory, and after a transpose they don't."
    ),
    r"values to unpack|must be a 3D tensor|must be a matrix|expects a tensor with <= 2|"
    r"number of (dims|dimensions|subscripts)|Wrong shape: expected|Dimension out of range": (
        "The code assumes a number of axes, or of returned values, that it doesn't get here."
    ),
    r"torch\.return_types": "With `dim`, this torch function returns a pair: values and indices.",
    r"not tuple|'tuple' object|'tuple' and|and 'tuple'|got \(tuple": (
        "A tuple is used as if it were a tensor. One of the calls returns more than one thing."
    ),
    r"before Module.__init__|no attribute '_(modules|parameters|backward_hooks)'": (
        "`nn.Module` must set itself up before anything is stored on it."
    ),
    r"expected (scalar type|m1 and m2)|same dtype|dtype.*(mismatch|match)": (
        "Two tensors of different dtypes meet. A new tensor is float32 unless you say otherwise."
    ),
    r"(must be|expected).* ints?\b.*float|'float' object cannot be interpreted": (
        "A size must be an integer, and `/` always gives a float."
    ),
    r"Expected target size": "torch's losses expect the classes on axis 1, not on the last axis.",
    r"'Tensor' object is not callable": (
        "A result is passed, or stored, where the function or layer that makes it is needed."
    ),
    r"must be Tensor, not [A-Z]": "A layer is made and passed on as it is, without being called.",
    r"\[Module(List|Dict)\] is missing": "A list of modules only holds them. Call each in turn.",
    r"allocate memory": "The code asks for gigabytes, though every input here is small.",
    r"without overflow": "That constant is too large for this dtype: float16 ends at 65504.",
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


def meaning_of(message: str) -> str:
    return next((text for key, text in _MEANINGS.items() if re.search(key, message)), "")
