#!/usr/bin/env python3
"""Compares preparing chats, and training on them, with TRL. See docs/performance.md.

Run it with the Python of bench/environment.yml.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from runner import Shardwright, print_markdown

CHATS = 100_000
STEPS = 5
BATCH = 4
LEARNING_RATE = 5e-5
# The smallest model that takes the tokenizer, so that a start is all about the data.
TINY = {
    "vocab_size": 49152,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 2048,
}
# TRL finds the assistant's turns only by generation tags. This gives SmolLM2's text, with them.
TAGGED_TEMPLATE = (
    "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\\nYou are a helpful AI assistant "
    "named SmolLM, trained by Hugging Face<|im_end|>\\n' }}{% endif %}"
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}"
    "{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + '<|im_end|>\\n' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>\\n' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def write_chats(path: Path, words: list[str], count: int) -> Path:
    """Chats of one to three exchanges, from random passages of the text."""
    generator = random.Random(0)

    def message(role: str, longest: int) -> dict[str, str]:
        start = generator.randrange(len(words) - longest)
        passage = words[start : start + generator.randint(5, longest)]
        return {"role": role, "content": " ".join(passage)}

    with path.open("w") as file:
        for _ in range(count):
            turns = [("user", 60), ("assistant", 140)] * generator.randint(1, 3)
            print(json.dumps({"messages": [message(*turn) for turn in turns]}), file=file)
    return path


class Starter:
    """Runs `train` for one step of the tiny model."""

    def __init__(self, program: Shardwright, model: Path, work: Path) -> None:
        self.work = work
        self.command = [
            str(program.program),
            "train",
            f"model.config={json.dumps(TINY)}",
            f"data.tokenizer={model}",
            f"output.dir={work / 'out'}",
            *("steps=1", "batch.global=1", "checkpoint.every=0", "output.export=none"),
            "device=cpu",
        ]

    def start(self, data: Path, cached: bool) -> tuple[float, float]:
        """Returns the seconds and the peak resident MiB."""
        shutil.rmtree(self.work / "out", ignore_errors=True)
        if not cached:
            shutil.rmtree(self.work / "cache", ignore_errors=True)
        environment = {**os.environ, "SHARDWRIGHT_CACHE": str(self.work / "cache")}
        began = time.perf_counter()
        with (self.work / "log").open("w") as log:
            process = subprocess.Popen(
                [*self.command, f"data.train={data}"], stdout=log, stderr=log, env=environment
            )
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit((self.work / "log").read_text())
        return time.perf_counter() - began, usage.ru_maxrss / 1024


def make_trainer(network: Any, model: Path, data: Path, work: Path, **settings: object) -> Any:
    import datasets
    import transformers
    import trl

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = TAGGED_TEMPLATE
    cache = tempfile.mkdtemp(dir=work)
    rows = datasets.load_dataset("json", data_files=str(data), split="train", cache_dir=cache)
    config = trl.SFTConfig(
        str(work / "trl"),
        assistant_only_loss=True,
        max_length=2048,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        **settings,
    )
    return trl.SFTTrainer(network, config, train_dataset=rows, processing_class=tokenizer)


def preparing(starter: Starter, model: Path, words: list[str], work: Path) -> None:
    """Ours is the whole command, with a step. TRL's is loading and preparing, with no imports."""
    data = write_chats(work / "chats.jsonl", words, CHATS)
    ours, _ = starter.start(data, cached=False)
    import transformers
    from trl import SFTTrainer  # noqa: F401 (It is slow to import.)

    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**TINY))
    began = time.perf_counter()
    make_trainer(network, model, data, work, dataset_num_proc=len(os.sched_getaffinity(0)))
    theirs = time.perf_counter() - began
    print(f"Preparing {CHATS} chats: {ours:.1f} s, against {theirs:.1f} s: {theirs / ours:.1f}x")


def starting(starter: Starter, words: list[str], work: Path) -> None:
    def row(name: str, data: Path) -> list[str]:
        time.sleep(2)  # The cache does not trust the times of a file that is newer.
        first, memory = starter.start(data, cached=False)
        second, _ = starter.start(data, cached=True)
        data.unlink()
        return [name, f"{first:.2f}", f"{memory:.0f}", f"{second:.2f}"]

    def repeat(content: bytes, megabytes: int, path: Path) -> Path:
        with path.open("wb") as file:
            for _ in range(max(1, round(megabytes * 1e6 / len(content)))):
                file.write(content)
        return path

    chats = write_chats(work / "some.jsonl", words, 1000).read_bytes()
    text = " ".join(words).encode()
    rows = [row("one chat", write_chats(work / "one.jsonl", words, 1))]
    for kind, content, name in (("chats", chats, "big.jsonl"), ("text", text, "big.txt")):
        rows += [row(f"{mb} MB of {kind}", repeat(content, mb, work / name)) for mb in (100, 1000)]
    print_markdown(("Corpus", "First start, s", "Its memory, MiB", "Second start, s"), rows)


def losses(program: Shardwright, model: Path, words: list[str], work: Path) -> None:
    """We use the model's own template, which has no generation tags."""
    import torch
    import transformers

    data = write_chats(work / "few.jsonl", words, STEPS * BATCH)
    program.run(
        "train",
        f"model.from={model}",
        f"data.train={data}",
        f"output.dir={work / 'tuned'}",
        f"steps={STEPS}",
        f"batch.global={BATCH}",
        f"optimizer={{type: adamw, lr: {LEARNING_RATE}, weight_decay: 0, clip_norm: 1}}",
        "optimizer.betas=[0.9, 0.999]",
        "schedule={type: constant, warmup_steps: 0}",
        *("data.shuffle=false", "precision.compute=fp32", "device=cpu"),
    )
    lines = (work / "tuned/metrics.jsonl").read_text().splitlines()
    trainer = make_trainer(
        transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32),
        model,
        data,
        work,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH,
        learning_rate=LEARNING_RATE,
        lr_scheduler_type="constant",
        train_sampling_strategy="sequential",
        logging_steps=1,
    )
    trainer.train()
    pairs = zip(map(json.loads, lines), trainer.state.log_history[:STEPS], strict=True)
    print_markdown(
        ("Step", "Loss", "TRL's", "Gradient norm", "TRL's"),
        (
            [
                ours["step"],
                *(f"{side[key]:.6f}" for key in ("loss", "grad_norm") for side in (ours, theirs)),
            ]
            for ours, theirs in pairs
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of SmolLM2-135M-Instruct")
    parser.add_argument("text", type=Path, help="a megabyte of prose to make chats from")
    parser.add_argument("--only", choices=("starting", "preparing", "losses"))
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    arguments = parser.parse_args()
    program = Shardwright(arguments.program)
    model = arguments.model.resolve()
    words = arguments.text.read_text().split()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        starter = Starter(program, model, work)
        # A child's peak memory counts this process's at the fork, so torch is loaded later.
        if arguments.only in (None, "starting"):
            starting(starter, words, work)
        if arguments.only in (None, "preparing"):
            preparing(starter, model, words, work)
        if arguments.only in (None, "losses"):
            losses(program, model, words, work)


if __name__ == "__main__":
    main()
