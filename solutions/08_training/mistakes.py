"""Lesson 8's known wrong answers, unusual right ones, and quiz notes."""

from grader.checking.catalogue import Mistake, RightAnswer, Symptom

TASK = "torch.randint(COPY, REVERSE + 1, (batch_size, 1), device=device)"
LENGTHS = "torch.randint(1, max_length + 1, (batch_size, 1), device=device)"
MIRRORED = "symbols.gather(1, (lengths - 1 - places).clamp(min=0))"
RATE = "d_model**-0.5 * min(step**-0.5, step * warmup**-1.5)"
LOSS = "sequence_loss(logits.float(), labels, PAD)"
ZERO = "    optimizer.zero_grad()\n"
BACKWARD = "    scaler.scale(loss).backward()\n"
UNSCALE = "    scaler.unscale_(optimizer)\n"
CLIP = "    nn.utils.clip_grad_norm_(model.parameters(), max_norm)\n"
STEP = "    scaler.step(optimizer)\n"
ROWS = "(output == target).all(dim=1)"

NOT_CLIPPED = (
    "The update uses the whole gradient, however long it is. Clipping has an effect only after the "
    "backward pass has made the gradients, and before the optimiser's step uses them."
)

MISTAKES = [
    Symptom("batch-copy-only", "make_batch", {"REVERSE + 1": "REVERSE"}, "not hold both tasks"),
    Symptom(
        "batch-never-full-length",
        "make_batch",
        {"(1, max_length + 1,": "(1, max(max_length, 2),"},
        "no row has `max_length`",
    ),
    Symptom("batch-empty-rows", "make_batch", {"randint(1, max": "randint(0, max"}, "no symbols"),
    Symptom(
        "batch-one-length",
        "make_batch",
        {LENGTHS: "torch.randint(1, max_length + 1, (1, 1), device=device).expand(batch_size, 1)"},
        "the same length",
    ),
    Symptom(
        "batch-symbols-from-zero", "make_batch", {"FIRST_SYMBOL + torch": "torch"}, "FIRST_SYMBOL"
    ),
    Symptom(
        "batch-n-symbols-as-bound",
        "make_batch",
        {"FIRST_SYMBOL + torch.randint(": "torch.randint(FIRST_SYMBOL, "},
        "never occur",
    ),
    Symptom(
        "batch-flips-the-padding",
        "make_batch",
        {MIRRORED: "torch.where(places < lengths, symbols, PAD)[:, :-1].flip(1)[:, places - 1]"},
        "padding before its EOS",
    ),
    Symptom(
        "batch-mirror-off-by-one",
        "make_batch",
        {"lengths - 1 - places": "lengths - places"},
        "from last to first",
    ),
    Symptom(
        "batch-tasks-swapped", "make_batch", {"task == REVERSE": "task == COPY"}, "reversed targets"
    ),
    Symptom(
        "batch-without-eos", "make_batch", {"lengths, EOS, PAD": "lengths, PAD, PAD"}, "no EOS"
    ),
    Symptom(
        "batch-seeded-inside",
        "make_batch",
        {"    task = ": "    torch.manual_seed(0)\n    task = "},
        "the same batch",
    ),
    Symptom(
        "batch-positions-on-the-cpu",
        "make_batch",
        {"arange(max_length + 1, device=device)": "arange(max_length + 1)"},
        "would fail on a GPU",
    ),
    Symptom(
        "noam-step-zero", "warmup_rate", {"return": "step -= 1\n    return"}, "a negative power"
    ),
    Mistake(
        "noam-first-step-repeated",
        "warmup_rate",
        {"return": "step = max(step - 1, 1)\n    return"},
        "Steps 1 and 2 get the same rate, and from then on you are one step behind. `step` is "
        "already counted from 1.",
    ),
    Mistake(
        "warmup-starts-at-zero",
        "warmup_rate",
        {"step * warmup": "(step - 1) * warmup"},
        "Your warm-up is one step behind, so the first update has a rate of 0 and is wasted. Steps "
        "are counted from 1 here.",
    ),
    Mistake(
        "noam-step-shifted",
        "warmup_rate",
        {"return": "step += 1\n    return"},
        "Your schedule is one step ahead. `step` is already counted from 1, so it needs no shift.",
    ),
    Mistake(
        "noam-max-for-min",
        "warmup_rate",
        {"min(": "max("},
        "You take the larger of the two terms, so the rate starts high, dips, and then grows for "
        "ever.",
    ),
    Mistake(
        "noam-without-width",
        "warmup_rate",
        {"d_model**-0.5 * ": ""},
        "The shape of your schedule is right, but `d_model` plays no part in it.",
    ),
    Mistake(
        "noam-width-sign",
        "warmup_rate",
        {"d_model**-0.5": "d_model**0.5"},
        "Your rate grows with the root of `d_model`. A wider model should get a lower rate.",
    ),
    Mistake(
        "noam-warmup-exponent",
        "warmup_rate",
        {"warmup**-1.5": "warmup**-0.5"},
        "Your rising term is `warmup` times too large, so the warm-up is over almost at once. The "
        "two terms should meet at `step == warmup`.",
    ),
    Mistake(
        "noam-flat-after-peak",
        "warmup_rate",
        {"min(step**-0.5": "min(warmup**-0.5"},
        "Your rate stays at its peak after the warm-up. It should fall as the steps go on.",
    ),
    Mistake(
        "noam-warmup-hard-coded",
        "warmup_rate",
        {"warmup**": "4000**"},
        "You warm up for the paper's 4,000 steps, whatever `warmup` says.",
    ),
    Mistake(
        "no-zero-grad",
        "train_step",
        {ZERO: ""},
        "Each update also repeats the gradients of all the earlier batches. A backward pass adds "
        "to what is already there. Is that cleared between steps?",
    ),
    Mistake("clip-after-step", "train_step", {CLIP + STEP: STEP + CLIP}, NOT_CLIPPED),
    Mistake(
        "clip-before-backward",
        "train_step",
        {BACKWARD + UNSCALE + CLIP: CLIP + BACKWARD + UNSCALE},
        NOT_CLIPPED,
    ),
    Mistake(
        "clip-by-value",
        "train_step",
        {"clip_grad_norm_": "clip_grad_value_"},
        "You cut each entry of the gradient off at `max_norm`, which changes its direction. It is "
        "the length of the whole gradient that should be limited.",
    ),
    Mistake(
        "clip-each-parameter",
        "train_step",
        {CLIP: "    for p in model.parameters():\n        nn.utils.clip_grad_norm_(p, max_norm)\n"},
        "You clip each parameter's gradient on its own, which changes the balance between them. "
        "They should be measured and shrunk together, as one vector.",
    ),
    Mistake(
        "clip-limit-hard-coded",
        "train_step",
        {"parameters(), max_norm)": "parameters(), 1.0)"},
        "You clip to a length of 1, whatever `max_norm` says.",
    ),
    Mistake(
        "clip-scaled-gradients",
        "train_step",
        {UNSCALE: ""},
        "You clip the gradients while they are still multiplied by the scaler's scale. When it is "
        "divided out afterwards, the update is far too small.",
    ),
    Mistake(
        "step-returns-scaled-loss",
        "train_step",
        {"return loss": "return (loss * scale)", ZERO: f"{ZERO}    scale = scaler.get_scale()\n"},
        "You return the loss multiplied by the scaler's scale. Only the backward pass should see "
        "that version.",
    ),
    Mistake(
        "step-target-not-shifted",
        "train_step",
        {"shift_targets(target)": "target, target"},
        "The target serves as both the decoder's input and the labels, so the model is asked for "
        "the token that it has just been given.",
    ),
    Mistake(
        "step-loss-counts-padding",
        "train_step",
        {LOSS: "F.cross_entropy(logits.float().mT, labels)"},
        "Your loss includes the positions whose label is `PAD`.",
    ),
    Mistake(
        "step-softmax-before-loss",
        "train_step",
        {"logits.float()": "logits.float().softmax(-1)"},
        "You hand probabilities to a loss that expects logits, so the softmax is applied twice.",
    ),
    Mistake(
        "step-smooths-labels",
        "train_step",
        {"labels, PAD)": "labels, PAD, 0.1)"},
        "Your loss has the paper's label smoothing of 0.1. This exercise asks for none.",
    ),
    Symptom("stuck-in-eval", "train_step", {"    model.train()\n": ""}, "evaluation mode"),
    Symptom(
        "step-clears-before-update",
        "train_step",
        {ZERO: "", STEP: ZERO + STEP},
        "No parameter changes",
    ),
    Symptom("step-loss-attached", "train_step", {"loss.detach()": "loss"}, "still attached"),
    Symptom("step-loss-item", "train_step", {"loss.detach()": "loss.item()"}, "one tensor"),
    Symptom(
        "autocast-for-cuda-only", "train_step", {"source.device.type": '"cuda"'}, "runs in float32"
    ),
    Symptom("autocast-for-cpu-only", "train_step", {"source.device.type": '"cpu"'}, "for the CPU"),
    Symptom("step-loss-in-16-bits", "train_step", {"logits.float()": "logits"}, "not float32"),
    Symptom(
        "scaler-bypassed-at-step",
        "train_step",
        {"scaler.step(optimizer)": "optimizer.step()"},
        "NaN",
    ),
    Symptom(
        "step-loss-converted-too-late",
        "train_step",
        {LOSS: "sequence_loss(logits, labels, PAD).float()"},
        "no more digits than 16 bits",
    ),
    Symptom(
        "batch-lengths-by-rounding",
        "make_batch",
        {
            "torch.randint(1, max_length + 1, (batch_size, 1), device=device)": (
                "(1.5 + (max_length - 1) * torch.rand(batch_size, 1, device=device)).long()"
            )
        },
        "not equally likely",
    ),
    Symptom(
        "scaler-never-updated", "train_step", {"    scaler.update()\n": ""}, "Is the scaler updated"
    ),
    Mistake(
        "match-counts-tokens",
        "exact_match",
        {ROWS: "(output == target)"},
        "You return the share of tokens that are right. A row with one wrong token should count "
        "for nothing.",
    ),
    Mistake(
        "match-along-the-batch",
        "exact_match",
        {"all(dim=1)": "all(dim=0)"},
        "You count the columns in which every row is right. It is rows that are right or wrong.",
    ),
    Mistake(
        "match-as-a-count",
        "exact_match",
        {".mean()": ".sum()"},
        "You return the number of right rows, where their share is wanted.",
    ),
    Mistake(
        "match-cuts-to-the-narrower",
        "exact_match",
        {"max(": "min("},
        "The columns that only the wider tensor has play no part in your result. A row that runs "
        "on too long, or is cut short, then passes as right.",
    ),
    Mistake(
        "match-ignores-target-padding",
        "exact_match",
        {ROWS: "((output == target) | (target == pad_id)).all(dim=1)"},
        "A row passes as right whatever it holds where its target has padding. It must have "
        "padding there too.",
    ),
    Mistake(
        "match-pads-with-zero",
        "exact_match",
        {", value=pad_id": ""},
        "When the widths differ, you take 0 for the padding, whatever `pad_id` says.",
    ),
    Mistake(
        "match-strips-every-pad",
        "exact_match",
        """
        def exact_match(output, target, pad_id=0):
            pairs = list(zip(output, target))
            return sum(a[a != pad_id].equal(b[b != pad_id]) for a, b in pairs) / len(pairs)
        """,
        "A row with padding in the middle passes as right, if its other tokens are those of its "
        "target. Only padding on the right may be set aside. Do you remove it wherever it stands?",
    ),
    Mistake(
        "match-skips-the-first-column",
        "exact_match",
        {ROWS: "(output == target)[:, 1:].all(dim=1)"},
        "A row passes as right whatever it holds in column 0. Every place counts, BOS included.",
    ),
    Mistake(
        "match-as-a-percentage",
        "exact_match",
        {".item()": ".item() * 100"},
        "Your result is a percentage, where a share from 0 to 1 is wanted.",
    ),
    Mistake(
        "noam-peak-without-warmup",
        "warmup_rate",
        {RATE: f"{RATE} * warmup**0.5"},
        "Your rates are √warmup times too large, so the peak is the same for every `warmup`. A "
        "longer warm-up should end at a lower peak.",
    ),
    Mistake(
        "noam-falls-without-the-root",
        "warmup_rate",
        {"min(step**-0.5": "min(warmup**0.5 / step"},
        "After the peak your rate falls as 1/step. It should fall more slowly, as 1/√step.",
    ),
    Symptom("noam-torchs-min", "warmup_rate", {"min(": "torch.min("}, "`min`"),
    Symptom("noam-caret-for-power", "warmup_rate", {"d_model**-0.5": "(d_model ^ -0.5)"}, "`**`"),
    Symptom(
        "batch-one-tensor-twice",
        "make_batch",
        {"return source, target": "return target, target"},
        "equal in every place",
    ),
    Symptom(
        "batch-tasks-alternate",
        "make_batch",
        {TASK: "COPY + torch.arange(batch_size, device=device)[:, None] % 2"},
        "neighbouring rows",
    ),
    Symptom(
        "batch-as-wide-as-its-longest-row",
        "make_batch",
        {"source, target": "tuple(x[:, : lengths.max() + 2] for x in (source, target))"},
        "from the longest row",
    ),
    Symptom(
        "batch-squeezed",
        "make_batch",
        {"return source, target": "return source.squeeze(), target.squeeze()"},
        "when its size is 1",
    ),
    Symptom(
        "batch-of-floats", "make_batch", {"return source,": "return source.float(),"}, "not int64"
    ),
]

RIGHT_ANSWERS = [
    RightAnswer(
        "batch-row-by-row",
        "make_batch",
        """
        import random

        def make_batch(batch_size, max_length, n_symbols, device=None):
            sources, targets = [], []
            for _ in range(batch_size):
                task, n = random.choice([3, 4]), random.randint(1, max_length)
                symbols = random.choices(range(5, 5 + n_symbols), k=n)
                tail = [2] + [0] * (max_length - n)
                sources.append([task] + symbols + tail)
                targets.append([1] + (symbols if task == 3 else symbols[::-1]) + tail)
            return torch.tensor(sources, device=device), torch.tensor(targets, device=device)
        """,
    ),
    RightAnswer(
        "batch-by-slices-then-moved",
        "make_batch",
        """
        def make_batch(batch_size, max_length, n_symbols, device=None):
            source, target = torch.zeros(2, batch_size, max_length + 2, dtype=torch.long)
            for i in range(batch_size):
                n = torch.randint(max_length, ()).item() + 1
                symbols, reverse = torch.randint(5, 5 + n_symbols, (n,)), torch.rand(()) < 0.5
                source[i, 0], target[i, 0] = 3 + reverse, 1
                source[i, 1 : n + 1] = symbols
                target[i, 1 : n + 1] = symbols.flip(0) if reverse else symbols
                source[i, n + 1] = target[i, n + 1] = 2
            return source.to(device), target.to(device)
        """,
    ),
    RightAnswer(
        "batch-mirrored-by-remainder",
        "make_batch",
        {
            ".clamp(min=0)": " % lengths",
            TASK: "COPY + (torch.rand(batch_size, 1, device=device) < 0.5).long()",
        },
    ),
    RightAnswer(
        "rate-relative-to-its-peak",
        "warmup_rate",
        {RATE: "min(step / warmup, math.sqrt(warmup / step)) / math.sqrt(d_model * warmup)"},
    ),
    RightAnswer(
        "rate-in-two-branches",
        "warmup_rate",
        {RATE: "(step / warmup**1.5 if step < warmup else 1 / step**0.5) / d_model**0.5"},
    ),
    RightAnswer("step-clears-afterwards", "train_step", {ZERO: "", STEP: STEP + ZERO}),
    RightAnswer(
        "step-clears-to-zeros", "train_step", {ZERO: "    model.zero_grad(set_to_none=False)\n"}
    ),
    RightAnswer(
        "step-with-torchs-loss-inside-autocast",
        "train_step",
        {f"loss = {LOSS}": "    loss = F.cross_entropy(logits.mT, labels, ignore_index=PAD)"},
    ),
    RightAnswer(
        "step-clips-by-hand",
        "train_step",
        {
            CLIP: """    gradients = [p.grad for p in model.parameters()]
    length = torch.cat([g.flatten() for g in gradients]).norm()
    for g in gradients:
        g *= (max_norm / length).clamp(max=1)
""",
            "model(source, decoder_input)": (
                "model.decode(decoder_input, model.encode(source), source)"
            ),
        },
    ),
    RightAnswer(
        "match-by-lists",
        "exact_match",
        """
        def trimmed(row, pad_id):
            while row and row[-1] == pad_id:
                row = row[:-1]
            return row

        def exact_match(output, target, pad_id=0):
            pairs = list(zip(output.tolist(), target.tolist()))
            return sum(trimmed(a, pad_id) == trimmed(b, pad_id) for a, b in pairs) / len(pairs)
        """,
    ),
    RightAnswer(
        "match-by-overlap-and-rest",
        "exact_match",
        """
        def exact_match(output, target, pad_id=0):
            n = min(output.size(1), target.size(1))
            rest = torch.cat([output[:, n:], target[:, n:]], dim=1)
            wrong = (output[:, :n] != target[:, :n]).any(1) | (rest != pad_id).any(1)
            return 1 - wrong.sum().item() / len(wrong)
        """,
    ),
    RightAnswer(
        "batch-at-full-width-in-steps",
        "make_batch",
        """
        def make_batch(batch_size, max_length, n_symbols, device=None):
            width = max_length + 2
            columns = torch.arange(width, device=device).expand(batch_size, width)
            lengths = torch.randint(1, max_length + 1, (batch_size, 1), device=device)
            tasks = torch.randint(3, 5, (batch_size, 1), device=device)
            symbols = torch.randint(5, 5 + n_symbols, (batch_size, width), device=device)
            is_symbol = (columns >= 1) & (columns <= lengths)
            source = torch.zeros(batch_size, width, dtype=torch.long, device=device)
            source = torch.where(is_symbol, symbols, source).scatter(1, lengths + 1, 2)
            index = torch.where(is_symbol & (tasks == 4), lengths + 1 - columns, columns)
            target = source.gather(1, index)
            source[:, :1], target[:, 0] = tasks, 1
            return source, target
        """,
    ),
    RightAnswer(
        "rate-term-by-term",
        "warmup_rate",
        """
        def warmup_rate(step, d_model, warmup):
            root_of_width = math.sqrt(d_model)
            factor = 1 / root_of_width
            root_of_step = math.sqrt(step)
            falling = 1 / root_of_step
            power = warmup**1.5
            slope = 1 / power
            rising = step * slope
            smaller = min(falling, rising)
            return factor * smaller
        """,
    ),
    RightAnswer(
        "rate-from-its-peak-in-steps",
        "warmup_rate",
        """
        def warmup_rate(step, d_model, warmup):
            peak = (d_model * warmup) ** -0.5
            progress = step / warmup
            decay = progress**-0.5
            share = progress if step <= warmup else decay
            return peak * share
        """,
    ),
    RightAnswer(
        "step-with-slices-and-a-flat-loss",
        "train_step",
        {
            "shift_targets(target)": "target[:, :-1].contiguous(), target[:, 1:].contiguous()",
            f"loss = {LOSS}": """flat_logits = logits.reshape(-1, logits.size(-1)).float()
    flat_labels = labels.view(-1)
    loss = F.cross_entropy(flat_logits, flat_labels, ignore_index=PAD)""",
        },
    ),
    RightAnswer(
        "match-by-joining-padding-and-counting",
        "exact_match",
        """
        def exact_match(output, target, pad_id=0):
            batch = output.shape[0]
            difference = output.shape[1] - target.shape[1]
            padding = output.new_full((batch, abs(difference)), pad_id)
            if difference > 0:
                target = torch.cat([target, padding], dim=1)
            else:
                output = torch.cat([output, padding], dim=1)
            matches = output == target
            matches_per_row = matches.sum(dim=1)
            is_right = matches_per_row == target.shape[1]
            n_right = is_right.sum().item()
            return n_right / batch
        """,
    ),
    RightAnswer(
        "match-by-counting-errors",
        "exact_match",
        {ROWS: "((output != target).sum(dim=1) == 0)"},
    ),
]

STEPS = {
    "train_step": {
        "decoder_input": "the decoder's input",
        "model(source, decoder_input)": "the logits",
        LOSS: "the loss",
        "scaler.scale(loss)": "the scaled loss",
    },
    "exact_match": {
        "output == target": "the comparison at every place",
        ROWS: "the verdict on each row",
    },
}

QUIZ_NOTES = {
    1: {
        "a": "That is what happens to the peak. Which term is the smaller at step 10,000?",
        "b": "The fall is not counted from the peak. Look at what each term depends on.",
        "c": "That is what happens to the rising term. Is it the one in use at step 10,000?",
        "d": "Both warm-ups are over by then, and the falling term does not depend on `warmup`.",
    },
    2: {
        "a": "That cuts each entry off on its own, and changes the gradient's direction.",
        "b": "The gradient's length is 10, so both entries are halved and its direction is kept.",
        "c": "That gradient has length 1. What was the limit?",
        "d": "Measure the two together, as one vector. Is it within the limit?",
    },
    3: {
        "a": "float16 has more digits than bfloat16, and scaling a number adds none.",
        "b": "Autocast leaves the stored parameters in float32, in either format.",
        "c": "Scaling lifts them into float16's range. bfloat16 already has the range of float32.",
    },
    4: {
        "a": "It timed only the queueing. Reading the loss waits for the work to be done.",
        "b": "Four bytes travel far faster than that. What must happen before they can be sent?",
        "c": "Nothing is computed twice. When does a call that uses the GPU return to Python?",
    },
}
