#!/usr/bin/env python3
"""Times the default schedule beside the baselines, on 2 CPU ranks over a throttled link."""

import json
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner import BENCH, SCHEDULES, Plan, Shardwright, parse_arguments, print_table

CONFIG = BENCH / "schedules.yaml"
RANKS = 2
MICRO_STEPS = 8
BASELINES = [name for name in SCHEDULES if name != "default"]
# One transfer of the whole model lasts as long as this many micro-steps' compute.
TRANSFER_MICRO_STEPS = 2
# The sweep runs the baselines that are simulated to be within this factor of the best one.
CONTENDER = 1.2
MIB = 1 << 20


@dataclass(frozen=True)
class Result:
    name: str
    plan: Plan
    seconds: float

    @property
    def predicted(self) -> float:
        return float(self.plan["step_seconds"])

    @property
    def error(self) -> float:
        return self.predicted / self.seconds - 1


class Bench:
    """Calibrates the machine, then plans and times schedules on it."""

    def __init__(self, shardwright: Shardwright, folder: Path, steps: int) -> None:
        self.shardwright = shardwright
        self.folder = folder
        self.steps = steps
        self.results: dict[str, Result] = {}
        text, profile = folder / "text.txt", folder / "profile.yaml"
        text.write_text("".join(random.Random(0).choices("abcdefgh ", k=1 << 16)))
        shardwright.run("calibrate", "--device=cpu", f"--output={profile}")
        self.settings = [f"data.train={text}", f"machine={profile}"]

    def plan(self, name: str, *settings: str) -> Plan | None:
        return self.shardwright.plan(CONFIG, *self.settings, *SCHEDULES[name], *settings)

    def ample_plan(self, name: str, *settings: str) -> Plan:
        return self.plan(name, *settings) or sys.exit(f"{name} does not fit in this machine")

    def step_times(self, name: str, *settings: str) -> list[float]:
        """Trains, and gives the seconds of each step after the first."""
        output = self.folder / "run"
        run = [f"steps={1 + self.steps}", f"output.dir={output}", "output.overwrite=true"]
        self.shardwright.run("train", CONFIG, *self.settings, *SCHEDULES[name], *settings, *run)
        lines = (output / "metrics.jsonl").read_text().splitlines()[1:]
        return [json.loads(line)["seconds"] for line in lines]

    def time(self, name: str, *settings: str) -> Result:
        """Gives the median step. A plan that was already timed is not rerun."""
        plan = self.ample_plan(name, *settings)
        key = json.dumps([name, plan | {"budget_bytes": 0, "pass_seconds": 0}])
        if key not in self.results:
            seconds = statistics.median(self.step_times(name, *settings))
            self.results[key] = Result(name, plan, seconds)
        return self.results[key]

    def fitting_baselines(self, budget: str) -> dict[str, Plan]:
        return {name: plan for name in BASELINES if (plan := self.plan(name, budget))}


def throttle_link(bench: Bench) -> list[Result]:
    """Sets the link's rate from a micro-step's measured compute, and returns the runs it took."""
    short, long = (
        bench.time("default", f"batch.global={RANKS * count}") for count in (2, 2 + 2 * MICRO_STEPS)
    )
    micro_step = (long.seconds - short.seconds) / (2 * MICRO_STEPS)
    if micro_step <= 0:
        sys.exit("more micro-steps took less time: the machine is too busy to measure")
    model_bytes = 4 * long.plan["parameters"]
    rate = round(model_bytes / (TRANSFER_MICRO_STEPS * micro_step))
    bench.settings.append(f"throttle.link={rate}")
    print(
        f"{RANKS} CPU ranks, {MICRO_STEPS} micro-steps, {long.plan['parameters']:,} parameters. "
        f"A micro-step computes for {micro_step * 1e3:.1f} ms, so the link runs at "
        f"{rate / 1e6:.0f} MB/s. Times are medians of {bench.steps} steps."
    )
    return [short, long]


def compare(bench: Bench, title: str, baselines: list[str], *settings: str) -> None:
    ours = bench.time("default", *settings)

    def row(result: Result) -> list[str]:
        plan = result.plan
        transfers = (plan["gathered_bytes"] + plan["reduced_bytes"]) / (4 * plan["parameters"])
        return [
            result.name,
            f"{plan['device_bytes'] / MIB:.1f}",
            f"{transfers:.1f}",
            "no" if all(block["recompute"] == "none" for block in plan["blocks"]) else "yes",
            f"{result.predicted:.3f}",
            f"{result.seconds:.3f}",
            f"{result.seconds / ours.seconds:.2f}x",
        ]

    header = ["Schedule", "MiB", "Transfers", "Recomputes", "Predicted s", "Measured s", "Speed-up"]
    results = [ours, *(bench.time(name, *settings) for name in baselines)]
    best = min(results[1:], key=lambda result: result.seconds, default=None)
    note = f"The best baseline is {best.name}." if best else "No baseline fits."
    print_table(title, header, map(row, results), note)


def sweep(bench: Bench, points: int) -> Iterator[list[str]]:
    ample = [bench.ample_plan(name) for name in SCHEDULES]
    low, high = ample[0]["min_device_bytes"], max(plan["device_bytes"] for plan in ample)
    for point in range(points):
        size = low + (high - low) * point // (points - 1)
        budget = f"memory.device={size}"
        ours = bench.time("default", budget)
        row = [f"{size / MIB:.1f}", f"{ours.predicted:.3f}", f"{ours.seconds:.3f}"]
        simulated = {n: plan["step_seconds"] for n, plan in bench.fitting_baselines(budget).items()}
        if not simulated:
            yield [*row, "none fits", "", "", "", ""]
            continue
        least = min(simulated.values())
        contenders = [name for name, seconds in simulated.items() if seconds <= CONTENDER * least]
        best = min((bench.time(name, budget) for name in contenders), key=lambda r: r.seconds)
        speed_ups = [f"{least / ours.predicted:.2f}x", f"{best.seconds / ours.seconds:.2f}x"]
        yield [*row, best.name, f"{least:.3f}", f"{best.seconds:.3f}", *speed_ups]


def report_accuracy(bench: Bench, unthrottled: list[Result]) -> None:
    groups = {
        f"default, free link, {result.plan['micro_steps']} micro-steps": [result]
        for result in unthrottled
    }
    for result in bench.results.values():
        if result not in unthrottled:
            groups.setdefault(result.name, []).append(result)
    rows = []
    for name, results in groups.items():
        errors = [result.error for result in results]
        summary = [statistics.median(errors), max(errors, key=abs)]
        rows.append([name, str(len(errors)), *(f"{error:+.1%}" for error in summary)])
    header = ["Schedule", "Plans", "Median error", "Worst error"]
    print_table("Predicted against measured, after `calibrate`", header, rows)


def main() -> None:
    options = parse_arguments(__doc__)
    shardwright = Shardwright(options.program)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(shardwright, Path(folder), steps=1 if options.quick else 3)
        unthrottled = throttle_link(bench)
        compare(bench, "Ample memory", ["deepcompile", "eager 3"])

        # An eager stage that fits no other way recomputes, so what it needs has two readings.
        for recompute, reading in (("none", "without"), ("full", "with")):
            plans = [bench.ample_plan(f"eager {n}", f"recompute={recompute}") for n in (1, 2)]
            halfway = sum(plan["device_bytes"] for plan in plans) // 2
            budget = f"memory.device={halfway}"
            title = (
                f"{halfway / MIB:.1f} MiB, halfway between what eager stages 2 and 1 need "
                f"{reading} recomputation"
            )
            compare(bench, title, list(bench.fitting_baselines(budget)), budget)

        times = ["Simulated s", "Measured s"]
        print_table(
            "Budgets from the minimum up",
            ["MiB", *times, "Best baseline", *times, "Simulated speed-up", "Measured speed-up"],
            sweep(bench, points=2 if options.quick else 6),
            f"Each baseline that is simulated within {CONTENDER - 1:.0%} of the best one is run.",
        )
        report_accuracy(bench, unthrottled)


if __name__ == "__main__":
    main()
