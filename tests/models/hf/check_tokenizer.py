"""Checks the shardwright binary against a real tokenizer. CI does not run this.

FOLDER has a tokenizer.json or a tokenizer.model, and the files that go with it. A tiny model is
trained with it and two new tokens. On over a megabyte of mixed text, our ids must equal those of
`tokenizers`, both for FOLDER and for the export, and those of AutoTokenizer for the export.

Build //:shardwright. Then, with the Python of bench/environment.yml, in the root:
python -m tests.models.hf.check_tokenizer FOLDER
"""

import argparse
import json
import random
import struct
import subprocess
import tempfile
from pathlib import Path

import tokenizers  # type: ignore[import-not-found, unused-ignore]
import transformers

from tests.data.tokenizer.make_fixture import CORPUS, TEXTS

ROOT = Path(__file__).resolve().parents[3]
NEW_TOKENS = ["<|new one|>", "<|new two|>"]
# More than the product reads at once, so the text is also cut for streaming.
TEXT_BYTES = 1_300_000


def shardwright(*arguments: object) -> None:
    subprocess.run([str(word) for word in (ROOT / "bazel-bin/shardwright", *arguments)], check=True)


def mixed_text() -> str:
    """Prose, code, many scripts, special tokens and random characters, in a seeded order."""
    rng = random.Random(1)
    paths = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("passes/**/*.cc")])
    lines = [line for path in paths for line in path.read_text().splitlines(keepends=True)]
    odd = [*TEXTS, *CORPUS.splitlines(keepends=True), *NEW_TOKENS, "[INST]", "<bos>"]
    parts, size = ["First"], 0
    while size < TEXT_BYTES:
        noise = "".join(chr(rng.randrange(1, rng.choice([0x80, 0x600, 0xD800]))) for _ in range(6))
        parts.append(rng.choice([rng.choice(lines), rng.choice(lines), rng.choice(odd), noise]))
        size += len(parts[-1].encode())
    return "".join(parts) + "last"


def our_ids(folder: Path, text: Path) -> list[int]:
    output = text.with_suffix(".bin")
    shardwright("tokenize", "--tokenizer", folder, "--output", output, text)
    data = output.read_bytes()
    _, version, count = struct.unpack_from("<3i", data)
    return list(struct.unpack_from(f"<{count}{'H' if version == 1 else 'I'}", data, 1024))


def check(what: str, ours: list[int], theirs: list[int]) -> None:
    if ours != theirs:
        at = next(i for i in range(len(ours) + 1) if ours[i : i + 1] != theirs[i : i + 1])
        raise SystemExit(f"{what}: at {at}, {ours[at : at + 8]} is not {theirs[at : at + 8]}")
    print(f"{what}: the same {len(ours)} ids")


def train(folder: Path, model_type: str, work: Path) -> Path:
    (work / "short.txt").write_text(CORPUS + "".join(NEW_TOKENS))
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = {
        "model": {
            "config": {"model_type": model_type, "vocab_size": 270_000} | shape | heads,
            "add_tokens": NEW_TOKENS,
        },
        "data": {"train": "short.txt", "tokenizer": str(folder), "sequence_length": 8},
        "steps": 1,
        "device": "cpu",
        "output": {"dir": "run"},
    }
    (work / "run.yaml").write_text(json.dumps(config))
    shardwright("train", work / "run.yaml")
    return work / "run/model"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model-type", default="llama", help="AutoTokenizer's choice rests on it")
    arguments = parser.parse_args()
    folder, text = arguments.folder.resolve(), mixed_text()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "mixed.txt"
        path.write_bytes(text.encode())
        export = train(folder, arguments.model_type, Path(scratch))
        for file in (folder / "tokenizer.json", export / "tokenizer.json"):
            if file.exists():
                ours = our_ids(file.parent, path)
                check(str(file), ours, tokenizers.Tokenizer.from_file(str(file)).encode(text).ids)
        auto = transformers.AutoTokenizer.from_pretrained(export)
        check(f"transformers {transformers.__version__}", ours, auto.encode(text, verbose=False))


if __name__ == "__main__":
    main()
