#!/usr/bin/env python3
"""Predicts published H100 runs with their layouts pinned, and plans each with `auto` too.

It needs no GPU. The runs are those of NVIDIA/dgxc-benchmarking v24.11.1 (A),
NVIDIA-NeMo/Automodel's docs/performance-summary.mdx (B) and pytorch/torchtitan's benchmarks/ (C).
"""

import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from runner import BENCH, Plan, Shardwright, describe_mesh, parse_arguments, print_markdown

MODELS = {
    "8B": BENCH / "llama-3-8b.yaml",
    "70B": BENCH.parent / "examples/llama-3-70b.yaml",
    "405B": BENCH / "llama-3.1-405b.yaml",
    "Qwen3-30B-A3B": BENCH / "qwen3-30b-a3b.yaml",
}
# Source C's cards have 96 GB at 2.4 TB/s, of which a copy reaches 90%. They are held to 500 W where
# an H100 has 700, and a chip's power grows with the cube of its clock.
TORCHTITAN_CARD = f"""base: h100
device_bytes: 96GiB
memory_rate: {0.9 * 2.4e12}
bf16_flops: {790e12 * (500 / 700) ** (1 / 3)}
"""
NO_OFFLOAD = tuple(f"offload.{what}=none" for what in ("optimizer", "parameters", "activations"))
FP8 = "precision.matmul=fp8"
LORA = "lora.rank=16"


@dataclass(frozen=True)
class Run:
    source: str
    model: str
    gpus: int
    length: int
    micro: int
    batch: int
    tokens_per_second: int  # On each GPU.
    recompute: str
    degrees: dict[str, int] = field(default_factory=dict)
    work: tuple[str, ...] = ()  # Settings that are no part of the layout.

    @property
    def title(self) -> str:
        notes = [note for note, key in (("fp8", FP8), ("LoRA", LORA)) if key in self.work]
        return ", ".join([f"{self.model} on {self.gpus}", *notes, f"length {self.length:,}"])

    def settings(self, cards: Path) -> list[str]:
        settings = [
            f"ranks={self.gpus}",
            f"data.sequence_length={self.length}",
            f"model.config.max_position_embeddings={self.length}",
            f"batch.global={self.batch}",
            f"machine={cards / 'torchtitan.yaml' if self.source == 'C' else 'h100'}",
            *self.work,
        ]
        if self.source == "A":
            settings.append("precision.reduce=bf16")
        if self.source == "C":
            # It ran FlashAttention-2, which has the instructions of our own kernel.
            settings.append("compile.disable=[cudnn_attention]")
        return settings

    def layout(self) -> list[str]:
        # Megatron shards only the optimizer. FSDP is stage 3.
        stage = [f"sharding.stage={1 if self.source == 'A' else 3}"] if self.gpus > 1 else []
        degrees = [f"parallel.{axis}={degree}" for axis, degree in self.degrees.items()]
        return [
            *stage,
            *degrees,
            f"batch.micro={self.micro}",
            f"recompute={self.recompute}",
            *NO_OFFLOAD,
        ]

    def rate(self, plan: Plan) -> float:
        return self.batch * self.length / self.gpus / float(plan["step_seconds"])


# Selective recomputation is `auto`: as little as the memory allows.
RUNS = (
    Run("A", "8B", 8, 8192, 1, 128, 10153, "none", {"context": 2}),
    Run("A", "8B", 8, 8192, 1, 128, 13555, "none", {"context": 2}, (FP8,)),
    Run(
        "A",
        "405B",
        32,
        8192,
        1,
        126,
        3645,
        "none",
        {"tensor": 8, "context": 2},
        ("model.config.num_hidden_layers=7",),
    ),
    Run("B", "70B", 64, 8192, 1, 128, 867, "full", {"context": 2}),
    Run("B", "8B", 1, 4096, 2, 32, 12473, "none", {}, (LORA,)),
    Run("B", "70B", 8, 4096, 2, 32, 1092, "full", {"tensor": 2}, (LORA,)),
    Run("B", "Qwen3-30B-A3B", 8, 4096, 4, 512, 12040, "full", {"expert": 8}),
    Run("C", "8B", 128, 8192, 2, 256, 6514, "auto"),
    Run("C", "8B", 64, 8192, 12, 96, 4378, "auto", {"tensor": 8}),
    Run("C", "8B", 8, 32768, 1, 8, 3890, "full", {}, (FP8,)),
    Run("C", "8B", 8, 262144, 1, 1, 548, "full", {"context": 8}, (FP8,)),
    Run("C", "70B", 256, 8192, 16, 512, 829, "full", {"tensor": 8}, (FP8,)),
)


def predict(shardwright: Shardwright, run: Run, cards: Path, errors: list[float]) -> list[str]:
    config, settings = MODELS[run.model], run.settings(cards)
    # Those runs kept some state in 16 bits that we keep in 32. So a pinned layout may have more
    # memory than the card, and `auto` may not.
    roomy = [f"machine={cards / 'roomy.yaml'}"] if run.source != "C" else []
    pinned = shardwright.plan(config, *settings, *run.layout(), *roomy)
    auto = shardwright.plan(config, *settings, "batch.micro=auto")
    if pinned is None or auto is None:
        sys.exit(f"{run.title} does not fit")
    errors.append(run.rate(pinned) / run.tokens_per_second - 1)
    return [
        run.title,
        run.source,
        describe_mesh(pinned),
        f"{run.tokens_per_second:,}",
        f"{run.rate(pinned):,.0f}",
        f"{errors[-1]:+.0%}",
        describe_mesh(auto),
        f"{run.rate(auto) / run.rate(pinned):.2f}",
    ]


def main() -> None:
    options = parse_arguments(__doc__)
    shardwright = Shardwright(options.program)
    errors: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        cards = Path(folder)
        (cards / "torchtitan.yaml").write_text(TORCHTITAN_CARD)
        (cards / "roomy.yaml").write_text("base: h100\ndevice_bytes: 96GiB\n")
        print("Tokens a second on each GPU. Ours are simulated, and no GPU ran them.")
        print_markdown(
            ["Run", "Source", "Layout", "Published", "Predicted", "Error", "`auto`", "Its gain"],
            (
                predict(shardwright, run, cards, errors)
                for run in RUNS[: 1 if options.quick else None]
            ),
        )
    print(f"\nThe median error is {statistics.median(map(abs, errors)):.1%}.")


if __name__ == "__main__":
    main()
