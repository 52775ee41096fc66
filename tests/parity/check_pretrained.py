"""Checks the shardwright binary against transformers on a real model. CI does not run this.

It compares token ids, the loss, the gradient norm and a greedy continuation. Then it fine-tunes on
TEXT, and has transformers confirm the lower loss of the export.

Build //:shardwright. Then, with the Python of bench/environment.yml, in the root:
python -m tests.parity.check_pretrained FOLDER TEXT
"""

import argparse
import json
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from tests.parity.check_transformers import ROOT, compare
from tests.parity.reference import gradient_norm, load, mean_loss, samples

LENGTH = 128
BATCH = 4
STEPS = 12
PROMPT = "The capital of France is Paris, and the capital of"
MIXED = (
    "Ärger naïve cafe\u0301 日本語のテキスト 中文 한국어 Привет мир مرحبا שלום हिन्दी ไทย\r\n"
    "👩\u200d👩\u200d👧 🇫🇷 🙂🙂 ½ ①② 12345678 3.14 I'LL we've <|endoftext|>\t \u00a0 \n\n\n"
)


def shardwright(*arguments: object) -> str:
    command = [str(word) for word in (ROOT / "bazel-bin/shardwright", *arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def same(what: str, ours: list[int], theirs: list[int]) -> None:
    if ours != theirs:
        raise SystemExit(f"{what}: the ids differ from transformers'")
    print(f"{what}: the same {len(ours)} ids")


def check_ids(what: str, text: str, folder: Path, work: Path) -> list[int]:
    (work / "text.txt").write_bytes(text.encode())
    shardwright("tokenize", "--tokenizer", folder, "--output", work / "ids.bin", work / "text.txt")
    data = (work / "ids.bin").read_bytes()
    _, version, count = struct.unpack_from("<3i", data)
    ours = list(struct.unpack_from(f"<{count}{'H' if version == 1 else 'I'}", data, 1024))
    # AutoTokenizer may pick a class that replaces parts of tokenizer.json with its own.
    as_saved = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    same(what, ours, as_saved.encode(text, verbose=False))
    auto = transformers.AutoTokenizer.from_pretrained(folder)
    if auto.encode(text, verbose=False) != ours:
        print(f"{what}: {type(auto).__name__} departs from tokenizer.json")
    return ours


def check_sample(folder: Path) -> None:
    ours = json.loads(
        shardwright("sample", folder, "--prompt", PROMPT, "--max-tokens", 32, "--json")
    )
    prompt = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
    theirs = load(folder).generate(**prompt, max_new_tokens=32, do_sample=False)
    same("greedy continuation", ours["prompt_ids"] + ours["completion_ids"], theirs[0].tolist())
    print(repr(ours["completion"]))


def check_training(folder: Path, text: Path, ids: list[int], work: Path) -> None:
    held = BATCH * LENGTH + 1
    config: dict[str, Any] = {
        "model": {"from": str(folder)},
        "data": {"train": str(text), "validation": held / len(ids), "sequence_length": LENGTH},
        "batch": {"global": BATCH},
        "steps": STEPS,
        "optimizer": {"lr": 1e-4},
        "device": "cpu",
        "ranks": 2,
        "sharding": {"stage": 3},
        "output": {"dir": "run"},
    }
    path = work / "run.yaml"
    path.write_text(json.dumps(config))
    rows = samples(torch.tensor(ids), LENGTH)[:BATCH]
    validation = samples(torch.tensor(ids[-held:]), LENGTH)
    model = load(folder)
    before = json.loads(shardwright("eval", path, "--json"))["loss"]
    compare("loss", before, mean_loss(model, validation).item())

    # A loaded model is in evaluation mode, and no two programs draw the same dropout masks.
    dropouts = [f"model.config.{name}=0" for name in model.config.to_dict() if "pdrop" in name]
    first_step = ["steps=1", "data.shuffle=false", "output.export=none", f"output.dir={work}/one"]
    shardwright("train", path, *first_step, *dropouts)
    torch.autograd.backward(mean_loss(model, rows))
    ours = json.loads((work / "one/metrics.jsonl").read_text())["grad_norm"]
    compare("gradient norm", ours, gradient_norm(model).item())

    shardwright("train", path)
    after = json.loads((work / "run/metrics.jsonl").read_text().splitlines()[-1])["validation_loss"]
    compare("loss of the export", after, mean_loss(load(work / "run/model"), validation).item())
    print(f"validation loss: {before:.4f} before {STEPS} steps, and {after:.4f} after")
    if not after < before:
        raise SystemExit("the loss did not fall")
    check_ids("the export's tokenizer", MIXED, work / "run/model", work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path)
    arguments = parser.parse_args()
    folder, text = arguments.folder.resolve(), arguments.text.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        check_ids("mixed scripts and emoji", MIXED, folder, work)
        code = "".join(path.read_text() for path in sorted(ROOT.glob("passes/**/*.cc")))
        check_ids("code", code, folder, work)
        ids = check_ids(text.name, text.read_bytes().decode(), folder, work)
        check_sample(folder)
        check_training(folder, text, ids, work)


if __name__ == "__main__":
    main()
