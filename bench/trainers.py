"""The trainers of a comparison, and how one run of each is started and measured."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from runner import BENCH

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Trainer:
    key: str  # For `--only`. A peer's is its name in torch_train.py.
    title: str
    ours: bool = False
    ranks: int = 1
    narrow: bool = False  # It computes in bf16.
    environment: dict[str, str] = field(default_factory=dict)


AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}

# In the order of a round, which puts each of ours next to its peers.
TRAINERS = {
    "cpu": (
        Trainer("eager", "PyTorch eager"),
        Trainer("ours", "Shardwright", ours=True),
        Trainer("compile", "torch.compile"),
        Trainer("fsdp2", "FSDP2, 2 ranks", ranks=2),
        Trainer("stage3", "Shardwright, 2 ranks at stage 3", ours=True, ranks=2),
        Trainer("deepspeed", "DeepSpeed, 2 ranks at stage 3", ranks=2),
        Trainer("eager-bf16", "PyTorch eager, bf16", narrow=True),
        Trainer("bf16", "Shardwright, bf16", ours=True, narrow=True),
        Trainer("compile-bf16", "torch.compile, bf16", narrow=True),
        Trainer("avx2", "Shardwright, AVX2 matmul", ours=True, environment=AVX2),
        Trainer(
            "avx2-bf16", "Shardwright, AVX2 matmul, bf16", ours=True, narrow=True, environment=AVX2
        ),
    ),
    "cuda": (
        Trainer("eager", "PyTorch eager", narrow=True),
        Trainer("ours", "Shardwright", ours=True, narrow=True),
        Trainer("compile", "torch.compile", narrow=True),
    ),
}


@dataclass(frozen=True)
class Run:
    metrics: list[dict[str, float]]
    first_step_seconds: float  # From the start of the process to the end of step 1.
    peak_bytes: int  # Resident in all processes, or in tensors on the GPU.


@dataclass(frozen=True)
class Workload:
    config: Path
    device: str
    steps: int
    folder: Path  # What torch_prepare.py wrote, and room for outputs.
    program: Path
    overrides: list[str]

    def _commands(self, trainer: Trainer, output: Path) -> list[list[object]]:
        if not trainer.ours:
            script = BENCH / "torch_train.py"
            peer = [sys.executable, script, trainer.key, self.config, self.folder, output]
            return [list(peer)] * trainer.ranks
        samples = self.folder / "samples.jsonl"
        settings = [
            f"model.from={self.folder / 'model'}",
            f"data.train={samples if samples.exists() else self.folder / 'tokens.bin'}",
            f"output.dir={output}",
            f"steps={self.steps}",
            f"ranks={trainer.ranks}",
            f"precision.compute={'bf16' if trainer.narrow else 'fp32'}",
            *(["sharding.stage=3"] if trainer.ranks > 1 else []),
        ]
        return [[self.program, "train", self.config, *settings, *self.overrides]]

    def _environment(self, trainer: Trainer, rank: int) -> dict[str, str]:
        # The first round compiles its kernels, and the others find them.
        cache = self.folder / "cache"
        variables = {
            "SHARDWRIGHT_CACHE": cache / "shardwright",
            "TORCHINDUCTOR_CACHE_DIR": cache / "inductor",
            "TRITON_CACHE_DIR": cache / "triton",
            "TORCH_EXTENSIONS_DIR": cache / "extensions",
        }
        place: dict[str, object] = {}
        if trainer.ranks > 1 and not trainer.ours:
            place = {
                "DS_ACCELERATOR": self.device,
                "GLOO_SOCKET_IFNAME": "lo",
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": os.getpid(),  # Only a name: the ranks meet in a file.
                **dict.fromkeys(("RANK", "LOCAL_RANK"), rank),
                **dict.fromkeys(("WORLD_SIZE", "LOCAL_SIZE"), trainer.ranks),
            }
        added = {name: str(value) for name, value in (variables | place).items()}
        return {**os.environ, **added, **trainer.environment}

    def run(self, trainer: Trainer) -> Run:
        output, log = self.folder / "output", self.folder / "log"
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        with log.open("w") as file:
            processes = [
                subprocess.Popen(
                    [str(word) for word in command],
                    env=self._environment(trainer, rank),
                    stdout=file,
                    stderr=file,
                )
                for rank, command in enumerate(self._commands(trainer, output))
            ]
        try:
            first_step_seconds, peak_bytes = watch(processes, output / "metrics.jsonl")
        except ChildProcessError as error:
            sys.exit(f"{log.read_text()}{trainer.title} failed with status {error}")
        finally:
            for process in processes:
                process.kill()
        if trainer.ours:  # A warning may say that a fast path was not taken.
            sys.stderr.writelines(x for x in log.open() if x.startswith("warning"))
        if self.device == "cuda":
            plan = json.loads((output / "summary.json").read_text())["plan"]
            peak_bytes = plan["device_bytes"] - (plan["memory"]["reserved"] if trainer.ours else 0)
        lines = (output / "metrics.jsonl").read_text().splitlines()
        return Run([json.loads(line) for line in lines], first_step_seconds, peak_bytes)


def watch(processes: list[subprocess.Popen[bytes]], metrics: Path) -> tuple[float, int]:
    """Returns when `metrics` got its first line, and the sum of the processes' peak memory."""
    start = time.perf_counter()
    first_step_seconds, peak_bytes, stepped = 0.0, 0, False
    while running := [process for process in processes if process.returncode is None]:
        time.sleep(POLL_SECONDS)
        if not stepped:
            first_step_seconds = time.perf_counter() - start
            stepped = metrics.exists() and metrics.stat().st_size > 0
        for process in running:
            ended, status, usage = os.wait4(process.pid, os.WNOHANG)
            if ended:
                process.returncode = os.waitstatus_to_exitcode(status)
                peak_bytes += usage.ru_maxrss * 1024
            if process.returncode:
                raise ChildProcessError(process.returncode)
    return first_step_seconds, peak_bytes
