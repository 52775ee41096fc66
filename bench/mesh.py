#!/usr/bin/env python3
"""Times the chosen mesh beside every pinned one, on 4 CPU ranks that pretend to be two nodes."""

import itertools
import math
import statistics
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from runner import Plan, Shardwright, describe_mesh, parse_arguments, print_markdown
from schedules import MICRO_STEPS, Bench

RANKS = 4
AXES = ("replicate", "context", "tensor")
# The link between the nodes is so many times slower than that inside one.
SLOWER = 10
# Inside a node, one transfer of the model lasts this share of a micro-step's compute.
TRANSFER_SHARES = (0.25, 0.5)
# A mesh is timed again only while its median is within this factor of the best.
CONTENDER = 1.25


@dataclass
class Layout:
    pins: list[str]
    plan: Plan
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def throttle_links(bench: Bench, share: float) -> None:
    free = bench.time("default", "sharding.stage=1")
    micro_step = free.seconds / MICRO_STEPS
    rate = round(4 * free.plan["parameters"] / (micro_step * share))
    bench.settings += [
        f"throttle.link={rate}",
        f"throttle.network={rate // SLOWER}",
        "throttle.ranks_per_node=2",
    ]
    print(
        f"{free.plan['parameters']:,} parameters, {MICRO_STEPS} samples a rank. A micro-step "
        f"computes for {micro_step * 1e3:.0f} ms, so the inner link has {rate / 1e6:.0f} MB/s."
    )


def force_sharding(bench: Bench) -> None:
    """The budget is a tenth less than the least plan that keeps whole weights and gradients."""
    whole = bench.ample_plan("default", "sharding.stage=1", "recompute=full")
    budget = whole["min_device_bytes"] * 9 // 10
    bench.settings.append(f"memory.device={budget}")
    print(f"The budget is {budget / (1 << 20):.1f} MiB.")


def list_pinned(bench: Bench) -> list[Layout]:
    layouts = []
    for degrees in itertools.product((1, 2, 4), repeat=len(AXES)):
        pins = [f"parallel.{axis}={n}" for axis, n in zip(AXES, degrees, strict=True)]
        if math.prod(degrees) <= RANKS and (plan := bench.plan("default", *pins)):
            layouts.append(Layout(pins, plan))
    return layouts


def time_in_turns(bench: Bench, always: list[Layout], others: list[Layout], rounds: int) -> None:
    """The layouts take turns, so that a slow spell of the machine falls on all of them."""
    for _ in range(rounds):
        for layout in always + others:
            layout.times += bench.step_times("default", *layout.pins)
        best = min(layout.seconds for layout in always + others)
        others = [layout for layout in others if layout.seconds <= CONTENDER * best]


def compare(shardwright: Shardwright, share: float, steps: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(shardwright, Path(folder), steps)
        bench.settings += [f"ranks={RANKS}", f"batch.global={RANKS * MICRO_STEPS}"]
        throttle_links(bench, share)
        force_sharding(bench)
        chosen = Layout([], bench.ample_plan("default"))
        flat, *meshes = pinned = list_pinned(bench)
        assert flat.plan["parallel"]["shard"] == RANKS
        time_in_turns(bench, [chosen, flat], meshes, rounds)
    print_markdown(
        ["Mesh", "Predicted s", "Median s", "Steps timed"],
        (
            [
                describe_mesh(layout.plan),
                f"{layout.plan['step_seconds']:.3f}",
                f"{layout.seconds:.3f}",
                str(len(layout.times)),
            ]
            for layout in sorted(pinned, key=lambda layout: layout.seconds)
        ),
    )
    best = min(layout.seconds for layout in pinned)
    print(
        f"\n`auto` chooses {describe_mesh(chosen.plan)}, and takes {chosen.seconds:.3f} s. That is "
        f"{flat.seconds / chosen.seconds:.2f} times as fast as the best plan on one axis (target "
        f"1.5), and {chosen.seconds / best - 1:+.1%} beside the best pinned mesh (target 10%)."
    )


def main() -> None:
    options = parse_arguments(__doc__)
    shardwright = Shardwright(options.program)
    for share in TRANSFER_SHARES:
        compare(shardwright, share, steps=3, rounds=1 if options.quick else 4)


if __name__ == "__main__":
    main()
