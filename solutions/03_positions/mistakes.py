"""Lesson 3: known wrong answers, unusual right ones, and what to say about each quiz option."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

EVENS = "torch.arange(0, d_model, 2)"
FREQUENCIES = f"10000 ** (-{EVENS} / d_model)"
WAVES = "[angles.sin(), angles.cos()]"
INTERLEAVED = f"torch.stack({WAVES}, dim=-1).flatten(-2)"
BLOCK = "[cos, sin, -sin, cos]"
TABLE = "sinusoidal_table(max_len, d_model)"
BUFFER = f'self.register_buffer("table", {TABLE}, persistent=False)'
FACTOR = "math.sqrt(self.tokens.embedding_dim)"
ROWS = "self.table[: ids.shape[-1]]"
RESULT = f"self.dropout(x + {ROWS})"

STEPS = {
    "sinusoidal_table": {
        "frequencies": "the frequencies",
        "angles": "the grid of angles",
        "angles.sin()": "the sines",
        "angles.cos()": "the cosines",
        INTERLEAVED: "the table of alternating sines and cosines",
    },
    "shift_matrix": {
        FREQUENCIES: "the frequencies",
        "angles": "each pair's angle",
        "angles.sin()": "the sines of those angles",
        "angles.cos()": "the cosines of those angles",
        "torch.block_diag(*blocks)": "the matrix of rotations",
    },
    "InputEmbedding": {
        "self.tokens(ids)": "the tokens' rows",
        "x": "the tokens' rows times √d_model",
        f"x + {ROWS}": "the sum of tokens and positions",
    },
}

MISTAKES = [
    Mistake(
        "pe-exponent-per-column",
        "sinusoidal_table",
        {
            EVENS: "torch.arange(d_model)",
            WAVES: "[angles[:, 0::2].sin(), angles[:, 1::2].cos()]",
        },
        "Each of your columns has a frequency of its own, so a cosine is slower than the sine "
        "beside it. The two columns of a pair are one clock hand, and share an angle.",
    ),
    Mistake(
        "pe-exponent-halved",
        "sinusoidal_table",
        {EVENS: "torch.arange(d_model // 2)"},
        "Your exponent is half of what it should be, so the frequencies fall only towards 1/100. "
        "The formula has 2i, where i counts the pairs, and its base is 10000.",
    ),
    Mistake(
        "pe-exponent-doubled",
        "sinusoidal_table",
        {f"-{EVENS}": f"-2 * {EVENS}"},
        "Your exponent is twice what it should be, so the frequencies fall too fast. Does your "
        "counter run over the even columns? Then it is already 2i.",
    ),
    Mistake(
        "pe-frequency-inverted",
        "sinusoidal_table",
        {f"-{EVENS}": EVENS},
        "Your later pairs turn faster, where they should turn more slowly: the position ends up "
        "multiplied by the power of 10000. What is the exponent's sign, and do you multiply or "
        "divide?",
    ),
    Mistake(
        "pe-wrong-logarithm",
        "sinusoidal_table",
        {FREQUENCIES: f"torch.exp(-{EVENS} / d_model * math.log10(10000))"},
        "Your frequencies have the base e⁴, about 55, in place of 10000. Do you take a logarithm "
        "to base 10? `exp` undoes only the natural one.",
    ),
    Mistake(
        "pe-exponent-reaches-one",
        "sinusoidal_table",
        {f"-{EVENS} / d_model": "-torch.linspace(0, 1, d_model // 2)"},
        "Your exponent runs all the way from 0 to 1, so your last frequency is exactly 1/10000. "
        "In the formula it stops one step short of 1.",
    ),
    Mistake(
        "pe-base-1000",
        "sinusoidal_table",
        {"10000": "1000"},
        "Your frequencies are those of the base 1000. Count the zeros in the formula.",
    ),
    Mistake(
        "pe-exponent-over-length",
        "sinusoidal_table",
        {"/ d_model": "/ length"},
        "Your exponent is divided by the length, so a position's vector changes with the size of "
        "the table. The frequencies should depend only on the pair and the width.",
    ),
    Mistake(
        "pe-sines-then-cosines",
        "sinusoidal_table",
        {INTERLEAVED: f"torch.cat({WAVES}, dim=-1)"},
        "Your waves are right, but all the sines come first and all the cosines after them. Some "
        "libraries do that. Here they alternate, so that each sine has its cosine beside it.",
    ),
    Mistake(
        "pe-cosine-first",
        "sinusoidal_table",
        {WAVES: "[angles.cos(), angles.sin()]"},
        "Your cosines are in the even columns and your sines in the odd ones. Columns count from "
        "0, and each pair begins with its sine.",
    ),
    Mistake(
        "pe-positions-from-one",
        "sinusoidal_table",
        {"torch.arange(length)": "torch.arange(1, length + 1)"},
        "Your first row is that of position 1, so every row is one place ahead. Positions count "
        "from 0.",
    ),
    Symptom(
        "pe-exponent-floored",
        "sinusoidal_table",
        {FREQUENCIES: f"1 / 10000 ** ({EVENS} // d_model)"},
        "same wave",
    ),
    Symptom(
        "pe-written-into-integers",
        "sinusoidal_table",
        """
        def sinusoidal_table(length, d_model):
            table = torch.full((length, d_model), 0)
            periods = 10000 ** (torch.arange(0, d_model, 2) / d_model)
            angles = torch.arange(length)[:, None] / periods
            table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
            return table.float()
        """,
        "a tensor of integers",
    ),
    Symptom(
        "pe-cosine-of-the-sine",
        "sinusoidal_table",
        {"angles.cos()": "angles.sin().cos()"},
        "the same angles",
    ),
    Symptom(
        "pe-frequencies-in-half",
        "sinusoidal_table",
        {"* frequencies": "* frequencies.half().float()"},
        "precision",
    ),
    Symptom("pe-float64", "sinusoidal_table", {".flatten(-2)": ".flatten(-2).double()"}, "dtype"),
    Symptom(
        "pe-batch-axis", "sinusoidal_table", {".flatten(-2)": ".flatten(-2)[None]"}, "of size 1"
    ),
    Mistake(
        "shift-wrong-way",
        "shift_matrix",
        {BLOCK: "[cos, -sin, sin, cos]"},
        "Your matrix moves a row back by the offset, where it should move it forward: it is the "
        "transpose of the right one. A pair is (sine, cosine), and the matrix stands on its left. "
        "Which of the two rules for adding angles has the minus sign?",
    ),
    Mistake(
        "shift-no-minus",
        "shift_matrix",
        {BLOCK: "[cos, sin, sin, cos]"},
        "Your blocks give the right new sine but the wrong new cosine, because a minus sign is "
        "missing. Look again at the rule for the cosine of a sum.",
    ),
    Mistake(
        "shift-sin-cos-swapped",
        "shift_matrix",
        {BLOCK: "[sin, cos, -cos, sin]"},
        "Sines and cosines have changed places in your blocks. An offset of 0 should change "
        "nothing, so which of the two belongs on the diagonal?",
    ),
    Mistake(
        "shift-one-angle",
        "shift_matrix",
        {FREQUENCIES: "torch.ones(d_model // 2)"},
        "You turn every pair by the same angle, the offset itself. That suits only the first "
        "pair: a slower hand turns less in the same number of positions.",
    ),
    Mistake(
        "shift-ignores-offset",
        "shift_matrix",
        {"offset * ": ""},
        "Your matrix always moves by one position, whatever `offset` says.",
    ),
    Mistake(
        "shift-exponent-halved",
        "shift_matrix",
        {EVENS: "torch.arange(d_model // 2)"},
        "Your frequencies are not the paper's: their exponent is half of what it should be. The "
        "formula has 2i, where i counts the pairs.",
    ),
    Mistake(
        "shift-exponent-doubled",
        "shift_matrix",
        {f"-{EVENS}": f"-2 * {EVENS}"},
        "Your frequencies are not the paper's: their exponent is twice what it should be. Does "
        "your counter run over the even columns? Then it is already 2i.",
    ),
    Mistake(
        "shift-frequency-inverted",
        "shift_matrix",
        {f"-{EVENS}": EVENS},
        "You turn the later pairs further, where they should turn less: the offset ends up "
        "multiplied by the power of 10000. What is the exponent's sign, and do you multiply or "
        "divide?",
    ),
    Mistake(
        "shift-one-short",
        "shift_matrix",
        {"offset * ": "(offset - 1) * "},
        "Your matrix moves a row forward by one position too few. If you read its entries from a "
        "table, remember that a table of n rows ends at position n − 1.",
    ),
    Mistake(
        "shift-loses-sign",
        "shift_matrix",
        {"offset * ": "abs(offset) * "},
        "A negative offset gives the same matrix as a positive one, so you move forward where you "
        "should move back. When an angle changes sign, what happens to its sine and its cosine?",
    ),
    Symptom(
        "shift-pairs-across-halves",
        "shift_matrix",
        {
            "torch.block_diag(*blocks)": "torch.cat([torch.cat([cos.diag(), sin.diag()], 1), "
            "torch.cat([-sin.diag(), cos.diag()], 1)])"
        },
        "mixes different pairs",
    ),
    Symptom(
        "shift-wrong-way-and-wrong-exponent",
        "shift_matrix",
        {BLOCK: "[cos, -sin, sin, cos]", EVENS: "torch.arange(d_model // 2)"},
        "moves its pair back",
    ),
    Symptom(
        "shift-skips-the-last-pair",
        "shift_matrix",
        {"(*blocks)": "(*blocks[:-1], torch.eye(2))"},
        "don't turn at all",
    ),
    Symptom("pe-never-added", "InputEmbedding", {f" + {ROWS}": ""}, "Is the table added"),
    Mistake(
        "pe-indexed-by-batch",
        "InputEmbedding",
        {ROWS: "self.table[: ids.shape[0], None]"},
        "The table's rows run along your batch axis: every token of sentence 0 gets position 0, "
        "every token of sentence 1 gets position 1, and so on. Here the batch comes first, and "
        "the length is the last axis of `ids`.",
    ),
    Mistake(
        "pe-last-rows",
        "InputEmbedding",
        {ROWS: "self.table[-ids.shape[-1] :]"},
        "You add the last rows of the table. Every sentence should start at position 0.",
    ),
    Symptom("pe-indexed-by-id", "InputEmbedding", {ROWS: "self.table[ids]"}, "not on the id"),
    Symptom("pe-not-sliced", "InputEmbedding", {ROWS: "self.table"}, "don't broadcast"),
    Symptom("pe-length-from-axis-1", "InputEmbedding", {"shape[-1]": "shape[1]"}, "last axis"),
    Symptom(
        "pe-table-shortened",
        "InputEmbedding",
        {f"return {RESULT}": f"self.table = {ROWS}\n        return self.dropout(x + self.table)"},
        "shorten or overwrite",
    ),
    Symptom(
        "pe-trainable",
        "InputEmbedding",
        {BUFFER: f"self.table = nn.Parameter({TABLE})"},
        "would train `table`",
    ),
    Symptom("pe-not-buffer", "InputEmbedding", {BUFFER: f"self.table = {TABLE}"}, "and buffers"),
    Symptom(
        "pe-left-on-the-cpu",
        "InputEmbedding",
        {ROWS: "sinusoidal_table(*x.shape[-2:]).to(x.dtype)"},
        "would fail on a GPU",
    ),
    Symptom(
        "pe-fixed-number-of-rows",
        "InputEmbedding",
        {TABLE: "sinusoidal_table(5000, d_model)"},
        "come from `max_len`",
    ),
    Symptom(
        "pe-with-a-batch-axis", "InputEmbedding", {ROWS: f"{ROWS}[None]"}, "without a batch axis"
    ),
    Mistake(
        "pe-input-added-twice",
        "InputEmbedding",
        {"(x + ": "(x + x + "},
        "Your tokens are twice as large as they should be, as if added in twice. Do you add them "
        "to something that already holds the sum of tokens and positions?",
    ),
    Mistake(
        "embed-scale-wrong",
        "InputEmbedding",
        {f" * {FACTOR}": ""},
        "Your tokens reach the sum at the size of `tokens.weight`, without the factor √d_model. "
        "It belongs in `forward`, so that it applies whatever the weights are.",
    ),
    Mistake(
        "embed-scale-divided",
        "InputEmbedding",
        {f"* {FACTOR}": f"/ {FACTOR}"},
        "You divide the tokens by √d_model. Attention divides its scores to shrink them, but this "
        "factor is there to make small weights larger.",
    ),
    Mistake(
        "embed-scale-no-root",
        "InputEmbedding",
        {FACTOR: "self.tokens.embedding_dim"},
        "Your tokens are multiplied by d_model itself, not by its root, so they drown the table.",
    ),
    Mistake(
        "embed-scale-after-sum",
        "InputEmbedding",
        {ROWS: f"{ROWS} * {FACTOR}"},
        "Your positions come out multiplied by √d_model. That factor is meant to change the "
        "balance between the two terms, so it must apply to the tokens alone.",
    ),
    Symptom(
        "embed-padding-idx",
        "InputEmbedding",
        {"(vocab_size, d_model)": "(vocab_size, d_model, padding_idx=0)"},
        "`padding_idx`",
    ),
    Symptom(
        "embed-dropout-missing", "InputEmbedding", {RESULT: f"x + {ROWS}"}, "nothing is dropped"
    ),
    Symptom(
        "embed-dropout-before-sum",
        "InputEmbedding",
        {RESULT: f"self.dropout(x) + {ROWS}"},
        "dropout come last",
    ),
    Symptom(
        "embed-dropout-in-eval",
        "InputEmbedding",
        {RESULT: f"F.dropout(x + {ROWS}, self.dropout.p)"},
        "Is your dropout still on",
    ),
    Symptom(
        "embed-dropout-fixed-rate",
        "InputEmbedding",
        {"nn.Dropout(dropout)": "nn.Dropout(0.1)"},
        "whatever `dropout` says",
    ),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "table-by-exp-log-and-strides",
        "sinusoidal_table",
        """
        def sinusoidal_table(length, d_model):
            rates = torch.exp(torch.arange(0, d_model, 2) * (-math.log(10000.0) / d_model))
            table = torch.empty(length, d_model)
            table[:, 0::2] = torch.sin(torch.outer(torch.arange(length), rates))
            table[:, 1::2] = torch.cos(torch.outer(torch.arange(length), rates))
            return table
        """,
    ),
    RightAnswer(
        "table-by-loops",
        "sinusoidal_table",
        """
        def sinusoidal_table(length, d_model):
            def entry(p, c):
                return (math.cos if c % 2 else math.sin)(p / 10000 ** ((c - c % 2) / d_model))

            return torch.tensor([[entry(p, c) for c in range(d_model)] for p in range(length)])
        """,
    ),
    RightAnswer(
        "table-by-numpy",
        "sinusoidal_table",
        """
        import numpy as np

        def sinusoidal_table(length, d_model):
            column = np.arange(d_model)
            angles = np.arange(length)[:, None] / np.power(1e4, column // 2 * 2 / d_model)
            return torch.from_numpy(np.where(column % 2, np.cos(angles), np.sin(angles))).float()
        """,
    ),
    RightAnswer(
        "table-by-phase-shift",
        "sinusoidal_table",
        {INTERLEAVED: "(angles[..., None] + torch.tensor([0, math.pi / 2])).sin().flatten(1)"},
    ),
    RightAnswer(
        "table-by-dividing",
        "sinusoidal_table",
        """
        def sinusoidal_table(length, d_model):
            positions = torch.arange(length, dtype=torch.float32).unsqueeze(1)
            pairs = torch.arange(d_model // 2)
            doubled = 2 * pairs
            exponents = doubled / d_model
            divisors = torch.pow(10000.0, exponents)
            angles = positions / divisors
            table = torch.zeros(length, d_model)
            table[:, 0::2] = torch.sin(angles)
            table[:, 1::2] = torch.cos(angles)
            return table
        """,
    ),
    RightAnswer(
        "table-with-an-angle-for-each-column",
        "sinusoidal_table",
        """
        def sinusoidal_table(length, d_model):
            columns = torch.arange(d_model)
            pairs = columns // 2
            exponents = 2 * pairs / d_model
            divisors = 10000**exponents
            rates = 1 / divisors
            angles = torch.arange(length)[:, None] * rates
            return torch.where(columns % 2 == 0, angles.sin(), angles.cos())
        """,
    ),
    RightAnswer(
        "shift-from-a-row-of-the-table",
        "shift_matrix",
        """
        def shift_matrix(offset, d_model):
            row = sinusoidal_table(abs(offset) + 1, d_model)[-1]
            matrix = torch.zeros(d_model, d_model)
            for c in range(0, d_model, 2):
                matrix[c, c] = matrix[c + 1, c + 1] = row[c + 1]
                matrix[c, c + 1], matrix[c + 1, c] = row[c], -row[c]
            return matrix if offset >= 0 else matrix.T
        """,
    ),
    RightAnswer(
        "shift-as-a-power-of-one-step",
        "shift_matrix",
        {"offset * ": "", "(*blocks)": "(*blocks).matrix_power(offset)"},
    ),
    RightAnswer(
        "shift-block-by-block",
        "shift_matrix",
        """
        def shift_matrix(offset, d_model):
            blocks = []
            for pair in range(d_model // 2):
                exponent = 2 * pair / d_model
                divisor = 10000**exponent
                frequency = 1 / divisor
                angle = offset * frequency
                sin, cos = math.sin(angle), math.cos(angle)
                blocks.append(torch.tensor([[cos, sin], [-sin, cos]]))
            return torch.block_diag(*blocks)
        """,
    ),
    RightAnswer(
        "shift-by-exp-log-and-indices",
        "shift_matrix",
        """
        def shift_matrix(offset, d_model):
            even = torch.arange(0, d_model, 2)
            odd = even + 1
            step = -math.log(10000.0) / d_model
            frequencies = torch.exp(even * step)
            angles = offset * frequencies
            matrix = torch.zeros(d_model, d_model)
            matrix[even, even] = matrix[odd, odd] = angles.cos()
            matrix[even, odd] = angles.sin()
            matrix[odd, even] = -angles.sin()
            return matrix
        """,
    ),
    RightAnswer(
        "shift-by-dividing",
        "shift_matrix",
        {f"* {FREQUENCIES}": "/ 10000 ** (2 * torch.arange(d_model // 2) / d_model)"},
    ),
    RightAnswer(
        "embedding-with-a-saved-buffer-and-default-start",
        "InputEmbedding",
        """
        class InputEmbedding(nn.Module):
            def __init__(self, vocab_size, d_model, max_len, dropout=0.0):
                super().__init__()
                self.register_buffer("pe", sinusoidal_table(max_len, d_model))
                self.tokens = nn.Embedding(vocab_size, d_model)
                self.scale, self.rate = d_model**0.5, dropout

            def forward(self, ids):
                x = self.tokens.weight[ids] * self.scale
                x += self.pe[: x.size(-2)]
                return F.dropout(x, self.rate, self.training, inplace=True)
        """,
    ),
    RightAnswer(
        "embedding-with-a-frozen-embedding",
        "InputEmbedding",
        {
            BUFFER: f"self.places = nn.Embedding.from_pretrained({TABLE})",
            ROWS: "self.places(torch.arange(ids.shape[-1], device=ids.device))",
        },
    ),
    RightAnswer(
        "embedding-with-a-frozen-parameter",
        "InputEmbedding",
        {BUFFER: f"self.table = nn.Parameter({TABLE}, requires_grad=False)"},
    ),
    RightAnswer(
        "embedding-with-a-table-per-call",
        "InputEmbedding",
        {BUFFER: "", ROWS: "sinusoidal_table(*x.shape[-2:]).to(x)"},
    ),
    RightAnswer(
        "embedding-that-moves-a-plain-table",
        "InputEmbedding",
        {BUFFER: f"self.table = {TABLE}", ROWS: f"{ROWS}.to(x.device, x.dtype)"},
    ),
    RightAnswer(
        "embedding-with-a-table-of-its-own",
        "InputEmbedding",
        """
        class InputEmbedding(nn.Module):
            def __init__(self, vocab_size, d_model, max_len, dropout=0.0):
                super().__init__()
                self.tokens = nn.Embedding(vocab_size, d_model)
                self.scale, self.dropout = math.sqrt(d_model), nn.Dropout(dropout)
                positions = torch.arange(max_len).unsqueeze(1)
                rates = torch.exp(torch.arange(0, d_model, 2) * -(math.log(10000.0) / d_model))
                table = torch.zeros(max_len, d_model)
                table[:, 0::2] = torch.sin(positions * rates)
                table[:, 1::2] = torch.cos(positions * rates)
                self.register_buffer("table", table)

            def forward(self, ids):
                scaled = self.tokens(ids) * self.scale
                rows = self.table[: ids.size(-1)].expand_as(scaled)
                return self.dropout(scaled + rows)
        """,
    ),
]

QUIZ_NOTES = {
    1: {
        "a": "Each layer only reorders its outputs, and an average forgets their order.",
        "b": "Training changes the weights. Did section 1's argument depend on the weights?",
        "c": "What does the second layer receive, if the first one's outputs are just reordered?",
    },
    2: {
        "a": "These are in the same ratio. Does a ratio appear in the formula for one pair?",
        "b": "Sharing a row is not enough. Look at the formula for one pair's share.",
        "c": "These have the same sum. Does a sum appear in the formula for one pair?",
        "d": "They are 3 apart too, and the dot product ignores both place and direction.",
    },
    3: {
        "a": "The matrices are multiplied, but follow one row through them, one at a time.",
        "b": "Two places back and then five forward is three forward: the angles add.",
        "c": "One of the two offsets is negative. Which way does it move a row?",
        "d": "Turn a clock hand, and then turn it again. Could one turn have done the same?",
    },
    4: {
        "a": "That is the size of the table of positions. Does an optimiser change it?",
        "b": "Each of the 100 tokens has 16 numbers, and the table of positions is fixed.",
        "c": "That would be the count with learned positions.",
        "d": "A token has the same row wherever it stands.",
    },
}
