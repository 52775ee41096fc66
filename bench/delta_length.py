#!/usr/bin/env python3
"""Times Gated DeltaNet layers on the CPU, on one sample of 1,024 tokens and on one of 8,192.

The model is that of cpu-qwen3.5.yaml with next to nothing else: no attention, a vocabulary of 256,
MLPs of width 16, and plain SGD. docs/performance.md has the result.
"""

import json
import random
import statistics
import struct
import tempfile
from pathlib import Path

from runner import BENCH, Shardwright, parse_arguments, print_markdown

LENGTHS = (1024, 8192)
MOST_RATIO = 9
WARM_UP_STEPS = 1
TIMED_STEPS = 3

SETTINGS = (
    "model.config.num_hidden_layers=2",
    "model.config.layer_types=[linear_attention, linear_attention]",
    "model.config.vocab_size=256",
    "model.config.intermediate_size=16",
    "optimizer={type: sgd, lr: 1.0e-3}",
    "batch={global: 1, micro: 1}",
    "recompute=none",
    "ranks=1",
    f"steps={WARM_UP_STEPS + TIMED_STEPS}",
)


def write_tokens(path: Path, count: int) -> None:
    """Writes an llm.c file of version 7."""
    header = struct.pack("<3i", 20240801, 7, count).ljust(1024, b"\0")
    path.write_bytes(header + struct.pack(f"<{count}I", *random.Random(0).randbytes(count)))


def step_seconds(shardwright: Shardwright, length: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        tokens, output = Path(folder, "tokens.bin"), Path(folder, "output")
        write_tokens(tokens, (WARM_UP_STEPS + TIMED_STEPS) * length + 1)
        data = (f"data.train={tokens}", f"data.sequence_length={length}", f"output.dir={output}")
        shardwright.run("train", BENCH / "cpu-qwen3.5.yaml", *SETTINGS, *data)
        lines = (output / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["seconds"] for line in lines[WARM_UP_STEPS:]]


def main() -> None:
    options = parse_arguments(__doc__)
    shardwright = Shardwright(options.program)
    times: dict[int, list[float]] = {length: [] for length in LENGTHS}
    for _ in range(1 if options.quick else 3):
        for length in LENGTHS:
            times[length] += step_seconds(shardwright, length)
    short, long = (statistics.median(times[length]) for length in LENGTHS)
    print_markdown(
        [*(f"Median s a step, {length:,} tokens" for length in LENGTHS), "Ratio", "Target"],
        [[f"{short:#.3g}", f"{long:#.3g}", f"{long / short:.1f}", f"at most {MOST_RATIO}"]],
    )


if __name__ == "__main__":
    main()
