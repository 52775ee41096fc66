#!/usr/bin/env python3
"""Simulates Llama-3 on H100s under the default schedule and the baselines. It needs no GPU."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner import BENCH, SCHEDULES, Shardwright, describe_mesh, parse_arguments, print_table

MICRO_STEPS = (1, 4, 16)
BASELINES = ("deepcompile", "eager 3")
# TFLOP/s per GPU for Llama-3-70B on 32 H100s, by micro-steps, read from DeepCompile's charts.
PUBLISHED = {
    "deepcompile": {1: 286, 4: 324, 16: 335},
    "eager 3": {1: 243, 4: 262, 16: 262},
}
NO_FIT = "does not fit"


class Model:
    def __init__(self, shardwright: Shardwright, name: str, folder: Path) -> None:
        self.shardwright = shardwright
        self.config = folder / f"{name.lower()}.yaml"
        numbers = re.findall(r"(\w+): (\d+)", self.config.read_text())
        self.sizes = {key: int(value) for key, value in numbers}
        self.title = f"{name} on {self.sizes['ranks']} H100s"

    def step_seconds(self, name: str, micro_steps: int, *settings: str) -> float | None:
        batch = f"batch.global={micro_steps * self.sizes['ranks']}"
        plan = self.shardwright.plan(self.config, batch, *SCHEDULES[name], *settings)
        return plan["step_seconds"] if plan else None

    def tflops(self, seconds: float, micro_steps: int, forwards: int) -> float:
        """Per GPU, for a micro-step that counts as `forwards` forward passes.

        A forward pass is counted as DeepCompile's benchmark counts it: attention without its
        mask, and no key and value projections, which it rounds away for grouped queries.
        """
        width, length = self.sizes["hidden_size"], self.sizes["sequence_length"]
        layer = width * (2 * width + 2 * length + 3 * self.sizes["intermediate_size"])
        token = self.sizes["num_hidden_layers"] * layer + self.sizes["vocab_size"] * width
        return 2 * token * length * forwards * micro_steps / seconds / 1e12


def compare(model: Model, counts: Sequence[int]) -> Iterator[list[str]]:
    for count in counts:
        start = time.perf_counter()
        ours = model.step_seconds("default", count)
        planning = time.perf_counter() - start
        theirs = [model.step_seconds(name, count) for name in BASELINES]
        yield [
            str(count),
            *(
                f"{s:.3f} ({model.tflops(s, count, 3):.0f})" if s else NO_FIT
                for s in (ours, *theirs)
            ),
            *(f"{s / ours:.2f}x" if s and ours else "" for s in theirs),
            f"{planning:.2f}",
        ]


def beside_published(model: Model, counts: Sequence[int]) -> Iterator[list[str]]:
    for count in counts:
        row = [str(count)]
        for name in BASELINES:
            seconds = model.step_seconds(name, count, "recompute=full")
            published = PUBLISHED[name][count]
            if seconds is None:
                row += [NO_FIT, str(published), ""]
            else:
                simulated = model.tflops(seconds, count, 4)
                row += [f"{simulated:.0f}", str(published), f"{simulated / published:.2f}x"]
        yield row


def on_eight_nodes(model: Model) -> Iterator[list[str]]:
    for name, settings in SCHEDULES.items():
        if name in ("default", *BASELINES):
            free = ("ranks=64", "batch.global=64", "batch.micro=auto")
            plan = model.shardwright.plan(model.config, *settings, *free)
            if plan:
                yield [name, describe_mesh(plan), f"{plan['step_seconds']:.3f}"]


def main() -> None:
    options = parse_arguments(__doc__)
    shardwright = Shardwright(options.program)
    counts = (4,) if options.quick else MICRO_STEPS
    large = Model(shardwright, "Llama-3-70B", BENCH.parent / "examples")
    small = Model(shardwright, "Llama-3-8B", BENCH)
    print("Simulated with the `h100` profile, micro-batch 1 and length 1024. No GPU ran these.")
    for model in (large, small):
        print_table(
            model.title,
            ["Micro-steps", "default", *BASELINES, *(f"Over {n}" for n in BASELINES), "Planning s"],
            compare(model, counts),
            "Seconds a step, and in brackets TFLOP/s per GPU. Each schedule recomputes what it "
            "must, and that is not counted as work. Planning is the wall time of `shardwright "
            "plan` for the default.",
        )
    print_table(
        "Llama-3-70B on 64 H100s, with 64 samples and a free micro-batch",
        ["Schedule", "Mesh", "Seconds"],
        on_eight_nodes(large),
    )
    print_table(
        f"{large.title}, with full recomputation, beside the published figures",
        ["Micro-steps", *(cell for name in BASELINES for cell in (name, "Published", "Ratio"))],
        beside_published(large, counts),
        "TFLOP/s per GPU, counted as the published ones are: recomputation is included, as a "
        "second forward pass. The published runs reduced gradients in bf16, and these in fp32.",
    )


if __name__ == "__main__":
    main()
