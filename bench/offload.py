#!/usr/bin/env python3
"""Times offloading on one CPU rank over a throttled host link, and trains from disk."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner import BENCH, Plan, Shardwright, parse_arguments, print_table

CONFIG = BENCH / "offload.yaml"
LARGE = BENCH / "larger-than-memory.yaml"
KINDS = ("parameters", "activations", "optimizer")
BLOCKING = "compile.disable=[overlap_copies]"
MICRO_STEPS = 8
NARROW = ("hidden_size=256", "intermediate_size=704", "num_attention_heads=4")
MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Result:
    plan: Plan
    seconds: float

    @property
    def copied(self) -> int:
        return int(self.plan["uploaded_bytes"] + self.plan["downloaded_bytes"])


def step_seconds(output: Path) -> float:
    """The median step after the first."""
    lines = (output / "metrics.jsonl").read_text().splitlines()[1:]
    return float(statistics.median(json.loads(line)["seconds"] for line in lines))


class Bench:
    def __init__(self, shardwright: Shardwright, folder: Path, steps: int) -> None:
        self.shardwright = shardwright
        self.folder = folder
        self.steps = steps
        text, profile = folder / "text.txt", folder / "profile.yaml"
        text.write_text("".join(random.Random(0).choices("abcdefgh ", k=1 << 16)))
        shardwright.run("calibrate", "--device=cpu", f"--output={profile}")
        self.data = f"data.train={text}"
        self.settings = [self.data, f"machine={profile}"]

    def plan(self, *settings: str) -> Plan:
        plan = self.shardwright.plan(CONFIG, *self.settings, *settings)
        return plan or sys.exit(f"no plan fits with {' '.join(settings)}")

    def time(self, *settings: str) -> Result:
        output = self.folder / "run"
        run = [f"steps={1 + self.steps}", f"output.dir={output}", "output.overwrite=true"]
        self.shardwright.run("train", CONFIG, *self.settings, *settings, *run)
        return Result(self.plan(*settings), step_seconds(output))

    def balanced_link(self, compute: float, *settings: str) -> int:
        """The rate at which a step's copies, one after another, take `compute` seconds."""
        return round(Result(self.plan(*settings), 0).copied / compute)


def against_blocking(bench: Bench) -> Iterator[list[str]]:
    compute = bench.time().seconds
    for kind in KINDS:
        offload = [f"offload.{kind}=host", *(["offload.update=device"] * (kind == "optimizer"))]
        rate = bench.balanced_link(compute, *offload)
        ours = bench.time(*offload, f"throttle.host={rate}")
        blocking = bench.time(*offload, f"throttle.host={rate}", BLOCKING)
        yield [
            kind,
            f"{rate / 1e6:.0f}",
            f"{ours.copied / MIB:.0f}, {blocking.copied / MIB:.0f}",
            *(f"{seconds:.3f}" for seconds in (compute, ours.seconds, blocking.seconds)),
            f"{blocking.seconds / ours.seconds:.2f}",
            f"{blocking.plan['step_seconds'] / ours.plan['step_seconds']:.2f}",
        ]


def against_deepcompile(bench: Bench) -> Iterator[list[str]]:
    """All state fits for the update, and half of it must leave for the activations."""
    batch = [f"batch.global={MICRO_STEPS}", *(f"model.config.{field}" for field in NARROW)]
    ample = bench.time(*batch)
    budget = ample.plan["device_bytes"] - ample.plan["memory"]["optimizer"] // 2
    settings = [*batch, f"memory.device={budget}", "offload.optimizer=auto"]
    on_device = [*settings, "offload.update=device"]
    deepcompile = [*settings, "compile.pipeline=deepcompile"]
    for whose, reference in (("ours", on_device), ("`deepcompile`'s", deepcompile)):
        rate = bench.balanced_link(ample.seconds, *reference)
        ours = bench.time(*on_device, f"throttle.host={rate}")
        theirs = bench.time(*deepcompile, f"throttle.host={rate}")
        yield [
            whose,
            f"{rate / 1e6:.0f}",
            f"{ours.copied / MIB:.0f}, {theirs.copied / MIB:.0f}",
            *(f"{result.seconds:.3f}" for result in (ample, ours, theirs)),
            f"{theirs.seconds / ours.seconds:.2f}",
            f"{theirs.plan['step_seconds'] / ours.plan['step_seconds']:.2f}",
        ]


def from_disk(bench: Bench) -> list[str]:
    """The peak is that of the whole process, from initialisation to export."""
    output = bench.folder / "large"
    settings = [bench.data, f"memory.disk.path={bench.folder}"]
    plan = bench.shardwright.plan(LARGE, *settings) or sys.exit("the large model does not fit")
    command = [bench.shardwright.program, "train", LARGE, *settings, f"output.dir={output}"]
    with subprocess.Popen([str(word) for word in command], stdout=sys.stderr) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit("the large model did not train")
    state, resident = 16 * plan["parameters"], 1024 * usage.ru_maxrss
    return [
        f"{plan['parameters'] / 1e6:.0f}M",
        f"{state / GIB:.2f}",
        f"{plan['disk_bytes'] / GIB:.2f}",
        f"{(plan['device_bytes'] + plan['host_bytes']) / MIB:.0f}",
        f"{resident / MIB:.0f}",
        f"{resident / state:.1%}",
        f"{step_seconds(output):.1f}",
    ]


def main() -> None:
    arguments = parse_arguments(__doc__)
    # In the current folder, as the system's temporary one may be in RAM.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        steps = 1 if arguments.quick else 3
        bench = Bench(Shardwright(arguments.program), Path(folder).resolve(), steps)
        link, times = ["Link, MB/s", "Copied, MiB"], ["No offload, s", "Ours, s"]
        ratios = ["Speed-up", "Simulated"]
        print_table(
            "Against the same plan with blocking copies",
            ["Offload", *link, *times, "Blocking, s", *ratios],
            against_blocking(bench),
        )
        print_table(
            "Against DeepCompile's offload",
            ["Copies that last as long as the compute", *link, *times, "Theirs, s", *ratios],
            against_deepcompile(bench),
        )
        if not arguments.quick:
            sizes = ["State, GiB", "On disk, GiB", "Planned RAM, MiB", "Peak RAM, MiB"]
            print_table(
                "Training from disk",
                ["Parameters", *sizes, "Of the state", "Step, s"],
                [from_disk(bench)],
            )


if __name__ == "__main__":
    main()
