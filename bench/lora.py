#!/usr/bin/env python3
"""Tunes a model with LoRA here and under PEFT, in turns, from one adapter on the same tokens.

Run it with the Python of bench/environment.yml. It fails if the two do not give the same losses.
"""

import argparse
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import BENCH, Shardwright, print_markdown

SPEED_TARGET = 1.6
MEMORY_TARGET = 0.5
LOSS_LIMIT = 1e-4
WARM_UP_STEPS = 1
ADAMW: dict[str, Any] = {"lr": 2e-4, "betas": (0.9, 0.95), "eps": 1e-8, "weight_decay": 0.0}
CLIP_NORM = 1.0


@dataclass(frozen=True)
class Run:
    losses: list[float]
    seconds: list[float]
    peak_mib: float


def load_base(options: argparse.Namespace) -> Any:
    import torch
    import transformers

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    return transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)


def prepare(options: argparse.Namespace) -> None:
    """Writes the first adapter and the tokens."""
    import peft
    import torch
    import transformers

    text = options.text.read_text()
    count = (WARM_UP_STEPS + options.steps) * options.batch * options.length + 1
    ids = transformers.AutoTokenizer.from_pretrained(options.model)(text)["input_ids"]
    tokens = (ids * (count // len(ids) + 1))[:count]
    header = struct.pack("<3i", 20240801, 7, count).ljust(1024, b"\0")
    (options.work / "tokens.bin").write_bytes(header + struct.pack(f"<{count}I", *tokens))
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=options.rank, lora_alpha=2 * options.rank, target_modules="all-linear"
    )
    peft.get_peft_model(load_base(options), config).save_pretrained(options.work / "first")


def train_peft(options: argparse.Namespace) -> None:
    """The plainest loop, which is also faster than Trainer's."""
    import numpy as np
    import peft
    import torch

    first = options.work / "first"
    model = peft.PeftModel.from_pretrained(load_base(options), first, is_trainable=True).train()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, fused=True, **ADAMW)
    tokens = np.fromfile(options.work / "tokens.bin", "<u4", offset=1024).astype("i8")
    samples = torch.from_numpy(tokens).unfold(0, options.length + 1, options.length)
    with (options.work / "peft" / "metrics.jsonl").open("w") as log:
        for rows in samples.split(options.batch):
            start = time.perf_counter()
            logits = model(input_ids=rows[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())
            del logits
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, CLIP_NORM)
            optimizer.step()
            optimizer.zero_grad()
            seconds = time.perf_counter() - start
            print(json.dumps({"loss": loss.item(), "seconds": seconds}), file=log)


def run_to_end(command: list[str]) -> float:
    """Returns the peak resident MiB. A process inherits its parent's peak, so PyTorch is never
    loaded into this one."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            sys.exit(f"{log.read()}{' '.join(command)}: status {process.returncode}")
    return usage.ru_maxrss / 1024


def measure(command: list[str], output: Path) -> Run:
    output.mkdir(exist_ok=True)
    peak = run_to_end(command)
    lines = [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
    return Run([x["loss"] for x in lines], [x["seconds"] for x in lines[WARM_UP_STEPS:]], peak)


def our_command(options: argparse.Namespace, work: Path) -> list[str]:
    config = {
        "model": {"from": options.model, "adapter": str(work / "first")},
        "data": {"train": "tokens.bin", "sequence_length": options.length, "shuffle": False},
        "batch": {"global": options.batch},
        "steps": WARM_UP_STEPS + options.steps,
        "optimizer": {"type": "adamw", "clip_norm": CLIP_NORM, **ADAMW},
        "precision": {"compute": "fp32"},
        "device": "cpu",
        "checkpoint": {"every": 0},
        "output": {"dir": "ours", "overwrite": True},
    }
    (work / "lora.yaml").write_text(json.dumps(config))
    program = Shardwright(options.program).program
    return [str(program), "train", str(work / "lora.yaml"), *options.overrides]


def report(options: argparse.Namespace, runs: dict[str, list[Run]]) -> None:
    tokens = options.batch * options.length
    speed = {
        name: tokens / statistics.median(seconds for run in own for seconds in run.seconds)
        for name, own in runs.items()
    }
    peak = {name: max(run.peak_mib for run in own) for name, own in runs.items()}
    print(
        f"{options.model} in fp32 at rank {options.rank}, on {len(os.sched_getaffinity(0))} cores: "
        f"{options.rounds * options.steps} steps of {options.batch} x {options.length} tokens."
    )
    print_markdown(
        ("Trainer", "Tokens/s", "Peak MiB"),
        ((name, f"{speed[name]:.0f}", f"{peak[name]:.0f}") for name in runs),
    )
    pairs = zip(runs["Shardwright"][0].losses, runs["PEFT"][0].losses, strict=True)
    error = max(abs(ours / theirs - 1) for ours, theirs in pairs)
    print(f"\nSpeed: {speed['Shardwright'] / speed['PEFT']:.2f}x PEFT's (target {SPEED_TARGET})")
    print(f"Memory: {peak['Shardwright'] / peak['PEFT']:.2f}x PEFT's (target {MEMORY_TARGET})")
    print(f"The losses differ by at most {error:.1e}")
    if not error <= LOSS_LIMIT:
        sys.exit(f"That is over {LOSS_LIMIT}, so the two did not do the same arithmetic")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for Shardwright alone")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default=BENCH.parent / "docs/architecture.md")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--batch", type=int, default=4, help="samples in a step")
    parser.add_argument("--length", type=int, default=512, help="tokens in a sample")
    parser.add_argument("--steps", type=int, default=4, help="timed steps in each run")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each trainer")
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    parser.add_argument("--role", choices=("prepare", "peft"), help=argparse.SUPPRESS)
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if min(options.rank, options.batch, options.length, options.steps, options.rounds) < 1:
        parser.error("every count must be at least 1")
    if Path(options.model).is_dir():
        options.model = str(Path(options.model).resolve())
    return options


def main() -> None:
    options = parse_arguments()
    if options.role:
        {"prepare": prepare, "peft": train_peft}[options.role](options)
        return
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        script = [sys.executable, *sys.argv, f"--work={work}"]
        ours = our_command(options, work)
        run_to_end([*script, "--role=prepare"])
        runs: dict[str, list[Run]] = {"Shardwright": [], "PEFT": []}
        for number in range(1, options.rounds + 1):
            print(f"round {number} of {options.rounds}", file=sys.stderr)
            runs["Shardwright"].append(measure(ours, work / "ours"))
            runs["PEFT"].append(measure([*script, "--role=peft"], work / "peft"))
    report(options, runs)


if __name__ == "__main__":
    main()
