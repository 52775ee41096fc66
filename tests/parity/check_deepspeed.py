"""Trains with real DeepSpeed and with the shardwright binary from one config. CI does not run this.

Both use 2 CPU ranks in fp32, at stages 1 to 3, each with another scheduler. docs/performance.md
gives the commands.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from tests.parity.check_transformers import ROOT
from tests.parity.make_fixture import FIXTURE, LENGTH, VOCABULARY
from tests.parity.reference import load, samples, write_tokens

MODEL = FIXTURE / "untied/model"
RANKS = 2
MICRO = 2
ACCUMULATION = 3
STEPS = 12
LIMITS = {"lr": 1e-12, "loss": 1e-4, "grad_norm": 1e-4}

SCHEDULERS: dict[int, tuple[str, dict[str, Any]]] = {
    1: ("WarmupLR", {"warmup_min_lr": 1e-3, "warmup_max_lr": 2e-2}),
    2: ("WarmupDecayLR", {"total_num_steps": 10, "warmup_type": "linear"}),
    3: ("WarmupCosineLR", {"total_num_steps": 10, "warmup_min_ratio": 0.1}),
}


def config(stage: int) -> dict[str, Any]:
    """Leaves out the betas, and at stage 2 the decay, so that the defaults are compared too."""
    scheduler, params = SCHEDULERS[stage]
    decay = {} if stage == 2 else {"weight_decay": 0.1}
    return {
        "train_micro_batch_size_per_gpu": MICRO,
        "gradient_accumulation_steps": ACCUMULATION,
        "gradient_clipping": 0.5,
        "optimizer": {
            "type": "Adam",
            "params": {"lr": 1e-2, "torch_adam": True, "adam_w_mode": stage != 1, **decay},
        },
        "scheduler": {"type": scheduler, "params": {"warmup_num_steps": 4, **params}},
        "zero_optimization": {"stage": stage, "stage3_param_persistence_threshold": 0},
    }


def tokens() -> torch.Tensor:
    count = STEPS * ACCUMULATION * RANKS * MICRO * LENGTH + 1
    return torch.randint(VOCABULARY // 2, (count,), generator=torch.Generator().manual_seed(0))


def deepspeed_rank(work: Path) -> None:
    import deepspeed  # It reads the environment as it is imported.

    deepspeed.init_distributed("gloo", init_method=f"file://{work}/meeting", **place())
    model = load(MODEL)
    engine, optimizer, _, _ = deepspeed.initialize(
        model=model, model_parameters=model.parameters(), config=str(work / "ds.json")
    )
    lines = []
    for batch in samples(tokens(), LENGTH).reshape(STEPS, ACCUMULATION, RANKS, MICRO, -1):
        rate, total = optimizer.param_groups[0]["lr"], torch.zeros(())
        for rows in batch[:, engine.global_rank]:
            logits = engine(rows[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())
            engine.backward(loss)
            engine.step()
            total += loss.detach() / (ACCUMULATION * RANKS)
        torch.distributed.all_reduce(total)
        norm = float(engine.get_global_grad_norm())
        lines.append(json.dumps({"lr": rate, "loss": float(total), "grad_norm": norm}))
    if engine.global_rank == 0:
        (work / "theirs.jsonl").write_text("\n".join(lines))


def place() -> dict[str, int]:
    return {"rank": int(os.environ["RANK"]), "world_size": RANKS}


def run_deepspeed(work: Path) -> None:
    shared = {
        **os.environ,
        "DS_ACCELERATOR": "cpu",
        "GLOO_SOCKET_IFNAME": "lo",
        "LOCAL_SIZE": str(RANKS),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
        "OMP_NUM_THREADS": "1",
        "WORLD_SIZE": str(RANKS),
    }
    command = [sys.executable, "-m", "tests.parity.check_deepspeed", str(work)]
    ranks = [
        subprocess.Popen(command, env={**shared, "RANK": rank, "LOCAL_RANK": rank}, stdout=2)
        for rank in map(str, range(RANKS))
    ]
    try:
        if any(rank.wait(timeout=600) for rank in ranks):
            raise SystemExit("DeepSpeed failed")
    finally:
        for rank in ranks:
            rank.kill()


def run_shardwright(work: Path) -> None:
    write_tokens(work / "tokens.bin", tokens())
    run = {
        "model": {"from": str(MODEL)},
        "data": {"train": "tokens.bin", "sequence_length": LENGTH, "shuffle": False},
        "steps": STEPS,
        "device": "cpu",
        "ranks": RANKS,
        "output": {"dir": "out"},
        "deepspeed": "ds.json",
    }
    (work / "run.yaml").write_text(json.dumps(run))
    subprocess.run(
        [ROOT / "bazel-bin/shardwright", "train", work / "run.yaml"], check=True, stdout=2
    )


def compare(stage: int, work: Path) -> bool:
    ours, theirs = (
        [json.loads(line) for line in (work / name).read_text().splitlines()]
        for name in ("out/metrics.jsonl", "theirs.jsonl")
    )
    errors = {
        key: max(abs(a[key] - b[key]) / (b[key] or 1) for a, b in zip(ours, theirs, strict=True))
        for key in LIMITS
    }
    print(f"stage {stage}:", ", ".join(f"{key} {error:.1e}" for key, error in errors.items()))
    return all(errors[key] <= limit for key, limit in LIMITS.items())


def main() -> None:
    if len(sys.argv) > 1:
        deepspeed_rank(Path(sys.argv[1]))
        return
    for stage in SCHEDULERS:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            (work / "ds.json").write_text(json.dumps(config(stage)))
            run_shardwright(work)
            run_deepspeed(work)
            if not compare(stage, work):
                raise SystemExit("the runs differ")


if __name__ == "__main__":
    main()
