#!/usr/bin/env python3
"""Kills a run with SIGKILL at random moments, resuming it each time, and checks its bits."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Saving on every other step keeps a save under way for much of the run.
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
checkpoint: {every: 2, keep: 1}
"""
STEPS_PER_KILL = 8


def metrics(folder: Path) -> list[dict[str, Any]]:
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": None} for line in lines]


def logged(folder: Path) -> bytes:
    path = folder / "metrics.jsonl"
    return path.read_bytes() if path.exists() else b""


def kill_once(command: list[str], folder: Path, delay: float, in_start_up: bool) -> None:
    """Counts `delay` from the start, or else from the first step that is logged."""
    before = logged(folder)
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as run:
        while not in_start_up and run.poll() is None and before.startswith(logged(folder)):
            time.sleep(0.001)
        time.sleep(delay)
        if run.poll() is None:
            os.killpg(run.pid, signal.SIGKILL)
        errors = run.communicate()[1].decode()
    if run.returncode != -signal.SIGKILL or "damaged" in errors:
        sys.exit(f"{errors}the run was not whole until its kill: status {run.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "bazel-bin/shardwright")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("settings", nargs="*", help="key=value, for both runs")
    arguments = parser.parse_args()
    dice = random.Random(arguments.seed)
    steps = STEPS_PER_KILL * arguments.kills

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
        for _ in range(arguments.kills):
            in_start_up = dice.random() < 0.1
            delay = dice.uniform(0, STEPS_PER_KILL * step_seconds / 2)
            kill_once(train, broken, delay, in_start_up)
            in_saves += not in_start_up and any(broken.glob("checkpoints/.step-*"))
        reached = logged(broken).count(b"\n")
        subprocess.run(train, check=True, capture_output=True)

        print(f"{arguments.kills} kills up to step {reached} of {steps}, {in_saves} during a save")
        weights = [(run / "model/model.safetensors").read_bytes() for run in (unbroken, broken)]
        if weights[0] != weights[1] or metrics(unbroken) != metrics(broken):
            sys.exit("the weights or the metrics differ from the unbroken run's")
        print("The weights and the metrics have the bits of the unbroken run's.")


if __name__ == "__main__":
    main()
