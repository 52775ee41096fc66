"""What the benchmarks share: running `shardwright`, and printing tables."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
BASELINES_NOTE = (
    "The baselines are our reimplementations of DeepSpeed's schedules, on our own kernels."
)

SCHEDULES = {
    "default": ("compile.pipeline=default",),
    "deepcompile": ("compile.pipeline=deepcompile",),
    **{f"eager {n}": ("compile.pipeline=eager", f"sharding.stage={n}") for n in (1, 2, 3)},
}

Plan = dict[str, Any]


class Shardwright:
    """The command, built from this checkout unless a `program` is given."""

    def __init__(self, program: Path | None) -> None:
        if program is None:
            build = [str(BENCH.parent / "bazelw"), "build", "//:shardwright"]
            subprocess.run(build, cwd=BENCH.parent, stdout=sys.stderr, check=True)
        self.program = (program or BENCH.parent / "bazel-bin/shardwright").resolve()

    def _start(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in (self.program, *arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    @staticmethod
    def _output(result: subprocess.CompletedProcess[str]) -> str:
        if result.returncode != 0:
            sys.exit(f"{result.stderr}{' '.join(result.args)}: status {result.returncode}")
        return result.stdout

    def run(self, *arguments: object) -> str:
        return self._output(self._start(*arguments))

    def plan(self, config: Path, *settings: str) -> Plan | None:
        """Returns None if the plan does not fit its budget."""
        result = self._start("plan", config, "--json", *settings)
        if result.returncode == 2 and "the smallest plan needs" in result.stderr:
            return None
        plan: Plan = json.loads(self._output(result))
        return plan


def describe_mesh(plan: Plan) -> str:
    axes = [f"{axis} {degree}" for axis, degree in plan["parallel"].items() if degree > 1]
    return ", ".join(axes) or "one rank"


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a short run, to check the script")
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    return parser.parse_args()


def print_markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is there."""
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(str(cell) for cell in row)} |", flush=True)


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], note: str = ""
) -> None:
    """Prints a table that has the baseline schedules in it."""
    print(f"\n### {title}")
    print_markdown(header, rows)
    print(f"\n{note} {BASELINES_NOTE}" if note else f"\n{BASELINES_NOTE}")
