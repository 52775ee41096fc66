"""Times greedy generation on the CPU, under `shardwright sample` and under transformers.

Each side continues the same prompts with all the cores. A rate counts the tokens after the first,
so it leaves out loading and the reading of the prompt, and is the best of a few runs.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import snapshot_download
from runner import Shardwright, print_markdown
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A model goes on counting for a long time, and ends no text meanwhile.
TEXT = ", ".join(str(number) for number in range(1, 1000))


class Run(NamedTuple):
    rate: float
    prompt_seconds: float
    tokens: list[int]


class Clock:
    """A streamer for transformers, which gets the prompt and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def run_ours(program: Path, folder: str, prompt: str, tokens: int) -> Run:
    command = [str(program), "sample", folder, "--prompt", prompt, f"--max-tokens={tokens}"]
    flags = ["--temperature=0", "--repetition-penalty=1", "--device=cpu", "--json", "--timing"]
    result = subprocess.run(command + flags, capture_output=True, text=True)
    timing = re.search(r"in ([\d.]+) s, then generated \d+ at ([\d.]+)", result.stderr)
    if timing is None:
        sys.exit(f"`sample` gave no timing:\n{result.stderr}")
    return Run(float(timing[2]), float(timing[1]), json.loads(result.stdout)["completion_ids"])


def run_theirs(model: Any, prompt: list[int], tokens: int) -> Run:
    clock = Clock()
    ids = torch.tensor([prompt])
    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=tokens,
        do_sample=False,
        repetition_penalty=1.0,
        streamer=clock,
    )
    start, first, *later = clock.times
    return Run(len(later) / (later[-1] - first), first - start, output[0, len(prompt) :].tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the hub")
    parser.add_argument("--quick", action="store_true", help="a short run, to check the script")
    parser.add_argument("--program", type=Path, help="a `shardwright` that is already built")
    arguments = parser.parse_args()
    program = Shardwright(arguments.program).program
    folder = arguments.model
    if not Path(folder).is_dir():
        folder = snapshot_download(folder, allow_patterns=["*.json", "*.safetensors"])
    positions, tokens, repeats = ((8,), 6, 1) if arguments.quick else ((50, 500), 48, 3)

    tokenizer = AutoTokenizer.from_pretrained(folder)
    types = (torch.float32, torch.bfloat16)
    models = [AutoModelForCausalLM.from_pretrained(folder, dtype=dtype) for dtype in types]
    rows = []
    for position in positions:
        prompt = tokenizer.decode(tokenizer.encode(TEXT, add_special_tokens=False)[:position])
        ids = tokenizer.encode(prompt)
        # The sides take turns, so that a busy spell of the machine hits them alike.
        turns = [
            [run_ours(program, folder, prompt, tokens)]
            + [run_theirs(model, ids, tokens) for model in models]
            for _ in range(repeats)
        ]
        ours, fp32, bf16 = (max(runs) for runs in zip(*turns, strict=True))
        rows.append(
            [
                len(ids),
                *(f"{run.rate:.1f}" for run in (ours, fp32, bf16)),
                f"{ours.rate / max(fp32.rate, bf16.rate):.2f}x",
                f"{ours.prompt_seconds:.2f} s",
                f"{min(fp32.prompt_seconds, bf16.prompt_seconds):.2f} s",
                "yes" if ours.tokens == fp32.tokens else "no",
            ]
        )
    print(f"Tokens a second of {arguments.model}, on {torch.get_num_threads()} threads")
    header = ["Prompt", "Shardwright", "transformers, fp32", "transformers, bf16", "Gain"]
    print_markdown([*header, "Our first token", "Theirs", "Same tokens as fp32"], rows)


if __name__ == "__main__":
    main()
