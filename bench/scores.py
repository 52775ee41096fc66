"""Turns the runs of a comparison into its tables."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner import print_markdown
from trainers import Run, Trainer

WARM_UP_STEPS = 2

# How far a loss or a gradient norm may be from the first trainer's.
TOLERANCE = 1e-4
NARROW_TOLERANCE = 5e-2

# A measure, its value, and the least and the most that meet the target.
Target = tuple[str, float, float, float]


@dataclass
class Scores:
    trainers: list[Trainer]
    tokens: int  # Of a step.
    flops: int
    runs: dict[str, list[Run]]  # By the trainer's key.
    matmul_rates: dict[str, list[float]]  # By library.
    # If it is set, only so many first steps are compared with the first trainer's own run.
    common_steps: int | None = None
    # By a trainer's key: the first trainer's last step, taken from that trainer's weights.
    replays: dict[str, dict[str, float]] = field(default_factory=dict)

    def step_seconds(self, key: str) -> list[float]:
        return [step["seconds"] for run in self.runs[key] for step in run.metrics[WARM_UP_STEPS:]]

    # These two are NaN for a trainer that did not run, and so is any measure made from them.
    def median(self, key: str) -> float:
        return statistics.median(self.step_seconds(key)) if key in self.runs else math.nan

    def peak_bytes(self, key: str) -> float:
        runs = self.runs.get(key)
        # The lowest, since a round that compiles kernels also counts the compiler.
        return min(run.peak_bytes for run in runs) if runs else math.nan

    def rate(self, library: str) -> float:
        return statistics.median(self.matmul_rates.get(library, [math.nan]))

    def best_rate(self) -> float:
        return max(map(self.rate, self.matmul_rates), default=math.nan)

    def share(self, key: str) -> float:
        return self.flops / self.median(key) / self.best_rate()

    def difference(self, key: str) -> float:
        """Returns the largest relative one, in loss or gradient norm, from the first trainer."""
        reference = self.runs[self.trainers[0].key][0].metrics
        pairs = [
            pair
            for run in self.runs[key]
            for pair in list(zip(run.metrics, reference, strict=True))[: self.common_steps]
        ]
        if key in self.replays:
            pairs += [(run.metrics[-1], self.replays[key]) for run in self.runs[key]]
        differences = [
            abs((ours[name] or math.nan) / (theirs[name] or math.nan) - 1)
            for ours, theirs in pairs
            for name in ("loss", "grad_norm")
        ]
        return math.inf if any(map(math.isnan, differences)) else max(differences)

    def strays(self) -> list[str]:
        """Returns the trainers that did not do the first one's arithmetic."""
        return [
            trainer.title
            for trainer in self.trainers
            if self.difference(trainer.key)
            > (NARROW_TOLERANCE if trainer.narrow or self.trainers[0].narrow else TOLERANCE)
        ]


def over_pytorch(scores: Scores, least: float) -> Iterator[Target]:
    """Compares with the faster of the peers on one rank that ran, in each precision."""
    for precision, ours, suffix in (("fp32", "ours", ""), ("bf16", "bf16", "-bf16")):
        peers = {f"eager{suffix}": "eager", f"compile{suffix}": "torch.compile"}
        if ran := [key for key in peers if key in scores.runs]:
            best = min(ran, key=scores.median)
            ratio = scores.median(best) / scores.median(ours)
            yield f"Speed in {precision}, over {peers[best]}", ratio, least, math.inf


def cpu_targets(scores: Scores, speed_up: float | None) -> Iterator[Target]:
    """`speed_up` is the one target of a workload that states one."""
    if speed_up:
        yield from over_pytorch(scores, speed_up)
        return
    median = scores.median
    # Where PyTorch's matmul is slow, there is more to gain.
    fast = scores.rate("pytorch") >= 0.9 * scores.best_rate()
    alone, deepspeed = (1.05, 1.45) if fast else (1.3, 1.8)
    yield from over_pytorch(scores, alone)
    for name, ours, peer, least in (
        ("2 ranks, over FSDP2", "stage3", "fsdp2", 1.9),
        ("2 ranks, over DeepSpeed", "stage3", "deepspeed", deepspeed),
    ):
        yield f"Speed at {name}", median(peer) / median(ours), least, math.inf
    yield "Share of the matmul rate", scores.share("ours"), 0.8, math.inf
    memory = scores.peak_bytes("stage3") / scores.peak_bytes("fsdp2")
    yield "Memory at 2 ranks, over FSDP2's", memory, 0, 1 / 3
    yield "Time in bf16 over fp32, with AVX2 matmul", median("avx2-bf16") / median("avx2"), 0, 1.15


def gpu_targets(scores: Scores, h100_tokens: float | None) -> Iterator[Target]:
    ours = scores.median("ours")
    yield "Speed over torch.compile", scores.median("compile") / ours, 1.1, math.inf
    if h100_tokens:
        yield "Thousand tokens/s, for an H100", scores.tokens / ours / 1e3, h100_tokens, math.inf


def trainer_row(scores: Scores, trainer: Trainer) -> list[str]:
    key = trainer.key
    low, median, high = statistics.quantiles(scores.step_seconds(key), n=4, method="inclusive")
    cold, *warm = (run.first_step_seconds for run in scores.runs[key])
    same_type = scores.matmul_rates and trainer.narrow == ("cuda" in scores.matmul_rates)
    return [
        trainer.title,
        f"{median:#.3g}",
        f"{low:#.3g} to {high:#.3g}",
        f"{scores.tokens / median:,.0f}",
        f"{scores.share(key):.0%}" if same_type and not trainer.environment else "",
        f"{scores.peak_bytes(key) / 2**20:,.0f}",
        f"{cold:.1f}, {statistics.median(warm):.1f}" if warm else f"{cold:.1f}",
        f"{scores.difference(key):.0e}",
    ]


def print_scores(scores: Scores, targets: Iterator[Target]) -> None:
    header = ["Trainer", "Median s a step", "Quartiles", "Tokens/s", "Share of matmul rate"]
    header += ["Peak MiB", "s to first step: cold, warm", "Difference"]
    print_markdown(header, (trainer_row(scores, trainer) for trainer in scores.trainers))
    rates = (f"{name} {scores.rate(name) / 1e9:,.0f}" for name in scores.matmul_rates)
    if scores.matmul_rates:
        print(f"\nLarge matmuls, in GFLOP/s: {', '.join(rates)}.")
    print_markdown(
        ["Measure", "Result", "Target", "Met"],
        (
            [
                name,
                f"{value:.2f}",
                f"at least {least:.2f}" if least else f"at most {most:.2f}",
                "yes" if least <= value <= most else "no",
            ]
            for name, value, least, most in targets
            if not math.isnan(value)
        ),
    )
