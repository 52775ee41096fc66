"""Times `shardwright train` beside PyTorch eager, in turns on the same cores."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CONFIG = BENCH / "cpu.yaml"
SHARDWRIGHT = BENCH.parent / "bazel-bin/shardwright"
WARM_UP_STEPS = 2
TOLERANCE = 1e-4

Metrics = list[dict[str, float]]


def run(*command: object) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}{command[0]} failed with status {result.returncode}")
    return result.stdout


def parse(lines: str) -> Metrics:
    return [json.loads(line) for line in lines.splitlines()]


def run_round(steps: int, overrides: list[str]) -> tuple[Metrics, Metrics]:
    """Returns PyTorch's metrics and Shardwright's, from the same weights and tokens."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        theirs = run(sys.executable, BENCH / "torch_train.py", CONFIG, folder, steps)
        settings = [
            f"model.from={folder / 'model'}",
            f"data.train={folder / 'tokens.bin'}",
            f"output.dir={folder / 'run'}",
            f"steps={steps}",
        ]
        run(SHARDWRIGHT, "train", CONFIG, *settings, *overrides)
        return parse(theirs), parse((folder / "run/metrics.jsonl").read_text())


def difference(theirs: Metrics, ours: Metrics) -> float:
    """Returns the largest relative difference in loss or gradient norm."""
    return max(
        abs(b[key] / a[key] - 1)
        for a, b in zip(theirs, ours, strict=True)
        for key in ("loss", "grad_norm")
    )


def step_seconds(metrics: Metrics) -> list[float]:
    return [step["seconds"] for step in metrics[WARM_UP_STEPS:]]


def report(name: str, seconds: list[float]) -> None:
    low, median, high = statistics.quantiles(seconds, n=4, method="inclusive")
    print(
        f"{name:16} median {median:.3f} s a step, quartiles {low:.3f} to {high:.3f}, "
        f"range {min(seconds):.3f} to {max(seconds):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each trainer")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in each run")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for Shardwright alone")
    options = parser.parse_args()
    if options.rounds < 1 or options.steps < 2:
        parser.error("a spread takes at least 1 round and 2 steps")

    theirs: list[float] = []
    ours: list[float] = []
    worst = 0.0
    for number in range(1, options.rounds + 1):
        print(f"round {number} of {options.rounds}", file=sys.stderr)
        pytorch, shardwright = run_round(WARM_UP_STEPS + options.steps, options.overrides)
        theirs += step_seconds(pytorch)
        ours += step_seconds(shardwright)
        worst = max(worst, difference(pytorch, shardwright))

    print(f"{len(os.sched_getaffinity(0))} cores, {len(ours)} timed steps each")
    report(f"PyTorch {version('torch')}", theirs)
    report("Shardwright", ours)
    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"Shardwright runs at {ratio:.2f} times PyTorch's speed")
    print(f"Losses and gradient norms differ by at most {worst:.1e}")
    if worst > TOLERANCE:
        sys.exit(f"That is above {TOLERANCE:.0e}: the two did not do the same arithmetic")


if __name__ == "__main__":
    main()
