#!/usr/bin/env python3
"""Times `shardwright plan`, and compares its plans with the baselines'. It needs no GPU."""

import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from runner import BENCH, Shardwright, parse_arguments, print_markdown, print_table

LLAMA_8B = BENCH / "llama-3-8b.yaml"
LLAMA_70B = BENCH.parent / "examples/llama-3-70b.yaml"
QWEN_30B = BENCH / "qwen3-30b-a3b.yaml"
QUICKSTART = BENCH.parent / "examples/quickstart.yaml"
LAYERS = "model.config.num_hidden_layers"
EXPERTS = "model.config.num_local_experts"
ONE_AXIS = tuple(f"parallel.{axis}=1" for axis in ("replicate", "expert", "context", "tensor"))
ONE_LONG_SAMPLE = ("data.sequence_length=524288", "batch.global=1")
MIXTRAL = ("model.config.model_type=mixtral", "model.config.intermediate_size=1024")


def seconds(shardwright: Shardwright, config: Path, *settings: str, runs: int = 3) -> float:
    """The least wall time of a few runs."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        shardwright.run("plan", config, *settings)
        times.append(time.perf_counter() - start)
    return min(times)


def real_models(shardwright: Shardwright, folder: Path) -> Iterator[list[str]]:
    for title, limit, config, settings in (
        ("Llama-3-8B, 1 micro-step", 1, LLAMA_8B, ()),
        ("Llama-3-8B, 4 micro-steps", 1, LLAMA_8B, ("batch.global=32",)),
        ("Llama-3-70B, 1 micro-step", 5, LLAMA_70B, ()),
        ("Llama-3-70B, 4 micro-steps", 5, LLAMA_70B, ("batch.global=128",)),
        ("Qwen3-30B-A3B", 5, QWEN_30B, ()),
        ("Llama-3-8B, one sample of 524,288 tokens", 30, LLAMA_8B, ONE_LONG_SAMPLE),
        ("Llama-3.1-405B", 30, BENCH / "llama-3.1-405b.yaml", ()),
    ):
        yield [title, f"{seconds(shardwright, config, *settings):.2f}", str(limit)]
    page = seconds(shardwright, LLAMA_70B, "--html", str(folder / "plan.html"), runs=1)
    yield ["Llama-3-70B's page", f"{page:.1f}", "30"]


def growth(shardwright: Shardwright, roomy: str) -> Iterator[list[str]]:
    for title, config, key, count, settings in (
        ("Layers, all fitting", LLAMA_8B, LAYERS, 32, (roomy,)),
        ("Layers, the larger model offloading", LLAMA_8B, LAYERS, 32, ()),
        ("Mixtral's experts", LLAMA_8B, EXPERTS, 8, (roomy, *MIXTRAL)),
        ("Qwen3-MoE's experts", QWEN_30B, "model.config.num_experts", 16, (roomy,)),
    ):
        few, many = (
            seconds(shardwright, config, f"{key}={n}", *ONE_AXIS, *settings)
            for n in (count, 10 * count)
        )
        yield [f"{title}: {count}", f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"]


def against_baselines(
    shardwright: Shardwright, title: str, count: int, config: Path, *settings: str
) -> list[str]:
    """Draws budgets from the least that we need to a fifth more than our fastest plan does."""
    ample = shardwright.plan(config, *settings)
    assert ample is not None
    draws = random.Random(0)
    ratios = []
    for _ in range(count):
        budget = draws.randint(ample["min_device_bytes"], ample["device_bytes"] * 6 // 5)
        ours, *theirs = (
            shardwright.plan(
                config, *settings, f"memory.device={budget}", f"compile.pipeline={pipeline}"
            )
            for pipeline in ("default", "eager", "deepcompile")
        )
        assert ours is not None
        times = [plan["step_seconds"] for plan in theirs if plan]
        if times:
            ratios.append(min(times) / ours["step_seconds"])
    losses = sum(ratio < 1 for ratio in ratios)
    return [title, str(count), str(len(ratios)), str(losses), f"{min(ratios):.3f}"]


def main() -> None:
    options = parse_arguments(__doc__)
    shardwright = Shardwright(options.program)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("\n### Planning time")
        print_markdown(["Plan", "Seconds", "Target"], real_models(shardwright, folder))
        roomy = folder / "roomy.yaml"
        roomy.write_text("base: h100\ndevice_bytes: 8000GB\n")
        print("\n### Ten times the size, for which the target is 12 times as long")
        print_markdown(
            ["Of", "Seconds", "With ten times as many", "Ratio"],
            growth(shardwright, f"machine={roomy}"),
        )
    count = 5 if options.quick else 50
    models: tuple[tuple[str, Path, tuple[str, ...]], ...] = (
        ("The quickstart", QUICKSTART, ("sharding.stage=auto",)),
        ("Llama-3-8B, 4 micro-steps", LLAMA_8B, ("batch.global=32",)),
    )
    print_table(
        "Random budgets",
        ["Model", "Budgets", "With a baseline that fits", "Lost", "Least speed-up"],
        (
            against_baselines(shardwright, title, count, config, *ONE_AXIS, *settings)
            for title, config, settings in models
        ),
        "All times are simulated.",
    )


if __name__ == "__main__":
    main()
