#!/usr/bin/env python3
"""Times MPI ranks against in-process ranks on the CPU workload. See docs/performance.md."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from runner import BENCH, Shardwright

MPIEXEC = (str(BENCH.parent / "tools/mpiexec.sh"), "-iface", "lo", "-hosts", "127.0.0.1")


def step_seconds(command: list[str], folder: Path) -> float:
    """The median step of one run."""
    subprocess.run(
        [*command, f"output.dir={folder}"],
        env={"UCX_TLS": "self,sm", **os.environ},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return float(json.loads((folder / "summary.json").read_text())["measured"]["step_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--stages", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    arguments = parser.parse_args()
    program = Shardwright(arguments.program).program

    print("| Stage | In one process, s | MPI, s | MPI takes |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        text = Path(scratch, "text.txt")
        text.write_bytes(bytes(range(32, 127)) * 2000)
        for stage in arguments.stages:
            train = [str(program), "train", str(BENCH / "cpu.yaml"), f"data.train={text}"]
            train += [f"steps={arguments.steps}", f"ranks={arguments.ranks}"]
            train += [f"sharding.stage={stage}"]
            commands = (train, [*MPIEXEC, "-n", str(arguments.ranks), *train])
            # In turns, so that a drift in the machine's speed reaches both.
            rounds = [
                [step_seconds(command, Path(tempfile.mkdtemp(dir=scratch))) for command in commands]
                for _ in range(arguments.rounds)
            ]
            threads, mpi = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(f"| {stage} | {threads:.3f} | {mpi:.3f} | {mpi / threads - 1:+.1%} |", flush=True)


if __name__ == "__main__":
    main()
