"""Calibrates one GPU for each workload, times it beside torch.compile, and prints the targets too.

It fails if a run does, or if the two sides do not compute the same thing. A missed target is only
printed. docs/performance.md explains the table.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from runner import BENCH, Shardwright, print_markdown

WORKLOADS = (
    "gpt2-124m",
    "qwen2.5-0.5b",
    "qwen2.5-0.5b-fp8",
    "qwen2.5-7b",
    "qwen2.5-7b-fp8",
    "qwen3-30b-a3b-8-layers",
)
SIDES = ("ours", "compile")

LEAST_SPEED_UP = 1.15
H100_PEAK_FLOPS = 989e12  # The SXM card's, in dense bf16.
WARM_UP_STEPS = 1
TOLERANCE = 5e-2
OUT_OF_MEMORY = 3  # The status of gpu_peer.py.

# What --tiny puts in place of a model's sizes. fp8 needs multiples of 16.
TINY_SIZES = {
    "vocab_size": 67,
    **dict.fromkeys(("n_embd", "hidden_size", "intermediate_size", "moe_intermediate_size"), 32),
    **dict.fromkeys(("n_layer", "num_hidden_layers", "num_key_value_heads"), 1),
    **dict.fromkeys(("n_head", "num_attention_heads", "num_experts_per_tok"), 2),
    **dict.fromkeys(("n_positions", "head_dim"), 16),
    "num_experts": 4,
}

Config = dict[str, Any]
Metrics = list[dict[str, float | None]]


@dataclass
class Result:
    name: str
    config: Config
    card: str = ""
    token_flops: float = math.nan
    peer_micro: int = 0
    runs: dict[str, Metrics] = field(default_factory=dict)  # By side, for those that ended.
    failures: list[str] = field(default_factory=list)

    def seconds(self, side: str) -> float:
        """Returns NaN for a side that did not run."""
        steps = self.runs.get(side, [])[WARM_UP_STEPS:]
        return statistics.median([step["seconds"] or math.nan for step in steps] or [math.nan])

    def tokens_per_second(self, side: str) -> float:
        tokens: int = self.config["batch"]["global"] * self.config["data"]["sequence_length"]
        return tokens / self.seconds(side)

    def difference(self) -> float:
        """Returns the largest relative one, over the losses and the first gradient norm. The sides
        round their updates differently, which later norms magnify."""
        ours, theirs = (self.runs[side] for side in SIDES)
        pairs = [(a["loss"], b["loss"]) for a, b in zip(ours, theirs, strict=True)]
        pairs.append((ours[0]["grad_norm"], theirs[0]["grad_norm"]))
        differences = [abs((a or math.nan) / (b or math.nan) - 1) for a, b in pairs]
        return math.inf if any(map(math.isnan, differences)) else max(differences)


def start(*command: object, cache: Path) -> int:
    """Runs a command with its output on standard error, and returns its status."""
    words = [str(word) for word in command]
    print(f"+ {' '.join(words)}", file=sys.stderr, flush=True)
    names = ("SHARDWRIGHT_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    caches = {name: str(cache / name.lower()) for name in names}
    return subprocess.run(words, stdout=sys.stderr, env=caches | dict(os.environ)).returncode


def read_metrics(path: Path) -> Metrics:
    return [json.loads(line) for line in path.read_text().splitlines()]


def shrink(config: Config) -> None:
    sizes = config["model"]["config"]
    sizes |= {key: size for key, size in TINY_SIZES.items() if key in sizes}
    config["data"]["sequence_length"] = 16
    config["batch"] = {"global": 4, "micro": 2}
    config.get("x-peer", {}).pop("micro", None)


def run_ours(result: Result, options: argparse.Namespace, path: Path, folder: Path) -> None:
    profile, output = folder / "profile.yaml", folder / "output"
    settings = [f"model.from={folder / 'model'}", "ranks=1", *options.overrides]
    # The rig would take hours over the large probes of a machine's rates.
    rates = ["machine=h100"] if options.tiny else []
    calibrate = ["calibrate", path, *settings, *rates, "--output", profile]
    train = ["train", path, *settings, f"machine={profile}", f"output.dir={output}"]
    train += [f"data.train={folder / 'tokens.bin'}", f"steps={WARM_UP_STEPS + options.steps}"]
    for command in (calibrate, train):
        if status := start(options.program, *command, cache=folder):
            result.failures.append(f"`shardwright {command[0]}` ended with status {status}")
            return
    result.card = yaml.safe_load(profile.read_text())["card"]
    result.runs["ours"] = read_metrics(output / "metrics.jsonl")
    if options.keep:
        for file in (profile, output / "summary.json", output / "metrics.jsonl"):
            shutil.copy(file, options.keep / f"{result.name}-{file.name}")


def run_peer(result: Result, path: Path, folder: Path) -> None:
    """Halves the peer's micro-batch until it fits."""
    micro = result.config.get("x-peer", {}).get("micro") or result.config["batch"]["micro"]
    train = (sys.executable, BENCH / "gpu_peer.py", "train", path, folder)
    while (status := start(*train, micro, cache=folder)) == OUT_OF_MEMORY and micro > 1:
        micro //= 2
    if status:
        result.failures.append(f"torch.compile ended with status {status}")
        return
    result.peer_micro = micro
    result.runs["compile"] = read_metrics(folder / "peer.jsonl")


def run_workload(name: str, options: argparse.Namespace, folder: Path) -> Result:
    result = Result(name, yaml.safe_load((BENCH / f"{name}.yaml").read_text()))
    if options.tiny:
        shrink(result.config)
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(result.config))
    inputs = (path, folder, WARM_UP_STEPS + options.steps, *filter(None, [options.model]))
    if status := start(sys.executable, BENCH / "gpu_peer.py", "prepare", *inputs, cache=folder):
        result.failures.append(f"writing its inputs ended with status {status}")
        return result
    result.token_flops = float((folder / "flops").read_text())
    if "ours" in options.only:
        run_ours(result, options, path, folder)
    if "compile" in options.only:
        run_peer(result, path, folder)
    if len(result.runs) == len(SIDES) and result.difference() > TOLERANCE:
        result.failures.append(f"the two sides differ by {result.difference():.1%}")
    return result


def row_of(result: Result, tiny: bool) -> list[str]:
    ours, theirs = map(result.tokens_per_second, SIDES)
    share = ours * result.token_flops / H100_PEAK_FLOPS
    if thousands := result.config.get("x-h100-thousand-tokens"):
        target, reached = f"{1000 * thousands:,.0f}", ours >= 1000 * thousands
    else:
        least = result.config["x-h100-share-of-peak"]
        target, reached = f"{least:.0%} of peak", share >= least

    def shown(value: float, form: str) -> str:
        # The time of a tiny model, perhaps on an emulated GPU, is no result.
        return "" if tiny or math.isnan(value) else format(value, form)

    def verdict(value: float, met: bool) -> str:
        if tiny or math.isnan(value) or result.failures or "H100" not in result.card:
            return ""
        return "yes" if met else "no"

    return [
        result.name,
        result.card,
        shown(ours, ",.0f"),
        shown(share, ".1%"),
        target,
        verdict(ours, reached),
        shown(theirs, ",.0f"),
        str(result.peer_micro or ""),
        shown(ours / theirs, ".2f"),
        f"{LEAST_SPEED_UP:.2f}",
        verdict(ours / theirs, ours / theirs >= LEAST_SPEED_UP),
        f"{result.difference():.0e}" if len(result.runs) == len(SIDES) else "",
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORKLOAD | key=value", help="default: all")
    parser.add_argument("--steps", type=int, default=3, help="timed steps of each side")
    parser.add_argument("--only", metavar="A,B", default=",".join(SIDES), help="ours or compile")
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    parser.add_argument("--model", type=Path, help="a model's folder, in place of random weights")
    parser.add_argument("--keep", type=Path, help="a folder for our profiles, plans and metrics")
    parser.add_argument("--tiny", action="store_true", help="tiny sizes, to check the scripts")
    options = parser.parse_intermixed_args()
    options.overrides = [word for word in options.words if "=" in word]
    options.workloads = [word for word in options.words if "=" not in word] or WORKLOADS
    options.only = options.only.split(",")
    for words, known in ((options.workloads, WORKLOADS), (options.only, SIDES)):
        for word in set(words) - set(known):
            parser.error(f"there is no '{word}'; choose from {', '.join(known)}")
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if options.keep and not options.keep.is_dir():
        parser.error(f"--keep: there is no folder {options.keep}")
    return options


def main() -> None:
    options = parse_arguments()
    options.program = Shardwright(options.program).program
    results = []
    for name in options.workloads:
        with tempfile.TemporaryDirectory() as folder:
            results.append(run_workload(name, options, Path(folder)))
    header = ["Workload", "GPU", "Tokens/s", "Of an H100's peak", "Target on an H100", "Met"]
    header += ["torch.compile", "Its micro-batch", "Speed-up", "Target", "Met", "Difference"]
    print_markdown(header, (row_of(result, options.tiny) for result in results))
    if failures := [f"{r.name}: {failure}" for r in results for failure in r.failures]:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
