#!/usr/bin/env python3
"""Breaks a run at random moments, resuming it each time, and checks its bits."""

import argparse
import collections
import json
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Saving every 30 ms keeps a save under way for much of the run. All else of saving is default.
CONFIG = """
model:
  config: {vocab_size: 256, hidden_size: 128, intermediate_size: 352, num_hidden_layers: 2,
           num_attention_heads: 4}
data: {train: text.txt, validation: 0.02, sequence_length: 32}
batch: {global: 8}
schedule: {type: cosine, warmup_steps: 10}
precision: {compute: bf16}
device: cpu
ranks: 2
evaluate: {every: 7}
checkpoint: {minutes: 0.0005}
"""
STEPS_PER_BREAK = 16
FAULTS = ("kill", "kill at the start", "hang-up", "closed pipe", "full disk")


def metrics(folder: Path) -> list[dict[str, Any]]:
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": None} for line in lines]


def logged(folder: Path) -> bytes:
    path = folder / "metrics.jsonl"
    return path.read_bytes() if path.exists() else b""


def await_step(run: subprocess.Popen[bytes], folder: Path) -> None:
    before = logged(folder)
    while run.poll() is None and before.startswith(logged(folder)):
        time.sleep(0.001)


def break_once(command: list[str], folder: Path, fault: str, delay: float) -> None:
    """The run must outlive a closed pipe or a full disk, and lose no step to a mere signal."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        assert run.stdout
        if fault != "kill at the start":
            await_step(run, folder)
        if fault == "closed pipe":
            run.stdout.close()
        if fault == "full disk":  # With no room for a byte more, every write fails.
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        time.sleep(delay)
        if fault == "full disk":
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            await_step(run, folder)
        ending = {"hang-up": signal.SIGHUP, "closed pipe": signal.SIGINT}.get(fault, signal.SIGKILL)
        run.send_signal(ending)
        output = "" if run.stdout.closed else run.stdout.read().decode()
    saves = ending != signal.SIGKILL
    if run.returncode != (128 + ending if saves else -ending) or "damaged" in output:
        sys.exit(f"{output}{fault}: the run was not whole until its end: status {run.returncode}")
    if saves and not (folder / f"checkpoints/step-{len(metrics(folder))}").exists():
        sys.exit(f"{output}{fault}: the last step was not saved")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "bazel-bin/shardwright")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("settings", nargs="*", help="key=value, for both runs")
    arguments = parser.parse_args()
    dice = random.Random(arguments.seed)
    steps = STEPS_PER_BREAK * arguments.kills

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        unbroken, broken = folder / "unbroken", folder / "broken"
        (folder / "run.yaml").write_text(CONFIG)
        (folder / "text.txt").write_text("".join(dice.choices("abcdefgh ", k=1 << 15)))
        train = [str(arguments.program), "train", str(folder / "run.yaml"), f"steps={steps}"]
        train += arguments.settings
        start = time.monotonic()
        subprocess.run([*train, f"output.dir={unbroken}"], check=True, capture_output=True)
        step_seconds = (time.monotonic() - start) / steps

        train.append(f"output.dir={broken}")
        in_saves = 0
        faults = dice.choices(FAULTS, weights=(5, 1, 2, 2, 2), k=arguments.kills)
        for fault in faults:
            delay = dice.uniform(0, STEPS_PER_BREAK * step_seconds / 2)
            break_once(train, broken, fault, delay)
            in_saves += fault == "kill" and any(broken.glob("checkpoints/.step-*"))
        reached = logged(broken).count(b"\n")
        subprocess.run(train, check=True, capture_output=True)

        print(f"Up to step {reached} of {steps}: {dict(collections.Counter(faults))}")
        print(f"{in_saves} of the kills came during a save.")
        weights = [(run / "model/model.safetensors").read_bytes() for run in (unbroken, broken)]
        if weights[0] != weights[1] or metrics(unbroken) != metrics(broken):
            sys.exit("the weights or the metrics differ from the unbroken run's")
        print("The weights and the metrics have the bits of the unbroken run's.")


if __name__ == "__main__":
    main()
