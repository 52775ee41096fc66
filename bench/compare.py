"""Times `shardwright train` and its peers in turns, on the same weights, tokens and cores.

It fails if they do not compute the same thing. docs/performance.md explains the tables.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from runner import BENCH, Shardwright
from scores import WARM_UP_STEPS, Scores, cpu_targets, gpu_targets, print_scores
from trainers import TRAINERS, Trainer, Workload

MATMUL_LIBRARIES = {"cpu": ("openblas", "onednn", "pytorch"), "cuda": ("cuda",)}
TOKENS_HEADER_BYTES, TOKEN_BYTES = 1024, 4


def ask(script: str, *arguments: object) -> list[float]:
    """Returns the numbers that a script prints. A process inherits its parent's peak memory, so
    PyTorch is never loaded into this one."""
    command = [sys.executable, str(BENCH / script), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}{script} failed with status {result.returncode}")
    # Libraries may log before that line.
    return [float(word) for word in result.stdout.splitlines()[-1].split()]


def compete(
    workload: Workload, trainers: list[Trainer], model: Path | None, rounds: int, rated: bool
) -> Scores:
    """With `rated`, each round also measures the machine's matmul rate."""
    inputs = (workload.config, workload.folder, workload.steps, *([model] if model else []))
    tokens, flops = map(int, ask("torch_prepare.py", *inputs))
    scores = Scores(trainers, tokens, flops, runs={}, matmul_rates={})
    for number in range(1, rounds + 1):
        for library in MATMUL_LIBRARIES[workload.device] if rated else ():
            scores.matmul_rates.setdefault(library, []).extend(ask("matmul_rate.py", library))
        for trainer in trainers:
            print(f"round {number} of {rounds}: {trainer.title}", file=sys.stderr)
            scores.runs.setdefault(trainer.key, []).append(workload.run(trainer))
    return scores


def replay_last_step(
    workload: Workload, ours: Trainer, peer: Trainer, step_tokens: int
) -> dict[str, float]:
    """Returns the peer's last step, taken from the weights that we have before it."""
    print(f"the last step of {ours.title}, by {peer.title}", file=sys.stderr)
    earlier = workload.steps - 1
    replace(workload, steps=earlier, overrides=[*workload.overrides, "output.export=fp32"]).run(
        ours
    )
    folder = workload.folder / "replay"
    folder.mkdir()
    (workload.folder / "output/model").rename(folder / "model")
    tokens = (workload.folder / "tokens.bin").read_bytes()
    start = TOKENS_HEADER_BYTES + TOKEN_BYTES * earlier * step_tokens
    (folder / "tokens.bin").write_bytes(tokens[:TOKENS_HEADER_BYTES] + tokens[start:])
    return replace(workload, folder=folder).run(peer).metrics[0]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="a workload, such as bench/cpu.yaml")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for Shardwright alone")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each trainer")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in each run")
    parser.add_argument("--only", metavar="A,B", help="the trainers to run, such as ours,eager")
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    parser.add_argument("--model", type=Path, help="a model's folder, in place of random weights")
    options = parser.parse_intermixed_args()
    if options.rounds < 1 or options.steps < 2:
        parser.error("a spread takes at least 1 round and 2 steps")
    if not options.config.is_file():
        parser.error(f"there is no file {options.config}")
    return options


def choose(config: dict[str, Any], only: str | None) -> list[Trainer]:
    device = config["device"]
    known = config.get("x-trainers", [trainer.key for trainer in TRAINERS[device]])
    keys = known if only is None else only.split(",")
    for key in keys:
        if key not in known:
            sys.exit(f"--only: there is no trainer '{key}'; choose from {', '.join(known)}")
    return [trainer for trainer in TRAINERS[device] if trainer.key in keys]


def main() -> None:
    options = parse_arguments()
    config = yaml.safe_load(options.config.read_text())
    device = config["device"]
    trainers = choose(config, options.only)
    speed_up = config.get("x-speed-up")
    # No other trainer or workload has a target that needs the matmul rate.
    rated = not speed_up and any(trainer.key == "ours" for trainer in trainers)
    program = Shardwright(options.program).program
    with tempfile.TemporaryDirectory() as folder:
        steps = WARM_UP_STEPS + options.steps
        workload = Workload(options.config, device, steps, Path(folder), program, options.overrides)
        scores = compete(workload, trainers, options.model, options.rounds, rated)
        # Once rounding sends a token to another expert, two right runs part for good.
        scores.common_steps = config.get("x-common-steps")
        for trainer in trainers[1:] if scores.common_steps else ():
            if trainer.ours:
                replay = replay_last_step(workload, trainer, trainers[0], scores.tokens)
                scores.replays[trainer.key] = replay

    print(
        f"{options.config.name} on {device}, with {len(os.sched_getaffinity(0))} cores and PyTorch "
        f"{version('torch')}: {options.rounds * options.steps} timed steps each."
    )
    h100_tokens = config.get("x-h100-thousand-tokens")
    print_scores(
        scores,
        cpu_targets(scores, speed_up) if device == "cpu" else gpu_targets(scores, h100_tokens),
    )
    if strays := scores.strays():
        sys.exit(f"These did not do the arithmetic of {trainers[0].title}: {'; '.join(strays)}")


if __name__ == "__main__":
    main()
