#!/usr/bin/env python3
"""Times tokenizing against Hugging Face's, and packing against padding. See docs/performance.md.

Run it with the Python of bench/environment.yml.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from runner import BENCH, Shardwright

ROUNDS = 3
LENGTH = 256  # That of cpu.yaml, as is the vocabulary.
VOCABULARY = 8192
BATCH = 64
STEPS = 2


def medians(*runs: Callable[[], float]) -> list[float]:
    """In turns, so that a drift in the machine's speed reaches all."""
    rounds = [[run() for run in runs] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def tokenizing(program: Shardwright, tokenizer: Path, text: Path, work: Path) -> None:
    """Ours is the whole command, with loading and writing. Theirs is encoding alone."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    import tokenizers

    peer = tokenizers.Tokenizer.from_file(str(tokenizer))
    content = text.read_text()
    lines = content.splitlines(keepends=True)

    def timed(work: Callable[[], object]) -> Callable[[], float]:
        def run() -> float:
            start = time.perf_counter()
            work()
            return time.perf_counter() - start

        return run

    ours, *theirs = medians(
        timed(
            lambda: program.run(
                "tokenize", "--tokenizer", tokenizer, "--output", work / "ids.bin", text
            )
        ),
        timed(lambda: peer.encode(content)),
        timed(lambda: peer.encode_batch_fast(lines)),
    )
    print(f"Tokenizing: {ours:.2f} s, against {min(theirs):.2f} s: {min(theirs) / ours:.1f}x")


def packing(program: Shardwright, work: Path) -> None:
    """Lengths are uniform about a quarter of a row. A padded row costs what a full one does."""
    generator = random.Random(0)

    def step_seconds(name: str, size: Callable[[], int]) -> Callable[[], float]:
        data = work / f"{name}.jsonl"
        rows = (generator.choices(range(VOCABULARY), k=size()) for _ in range(BATCH * STEPS))
        data.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))

        def run() -> float:
            folder = Path(tempfile.mkdtemp(dir=work))
            settings = (f"batch.global={BATCH}", "batch.micro=2", f"steps={STEPS}")
            program.run(
                "train", BENCH / "cpu.yaml", f"data.train={data}", f"output.dir={folder}", *settings
            )
            summary = json.loads((folder / "summary.json").read_text())
            return float(summary["measured"]["step_seconds"])

        return run

    packed, padded = medians(
        step_seconds("short", lambda: generator.randint(LENGTH // 8, 3 * LENGTH // 8)),
        step_seconds("full", lambda: LENGTH + 1),
    )
    print(f"Packing: {packed:.2f} s a step, against {padded:.2f} s: {padded / packed:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a tokenizer.json")
    parser.add_argument("text", type=Path)
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    arguments = parser.parse_args()
    program = Shardwright(arguments.program)
    with tempfile.TemporaryDirectory() as work:
        tokenizing(program, arguments.tokenizer, arguments.text, Path(work))
        packing(program, Path(work))


if __name__ == "__main__":
    main()
