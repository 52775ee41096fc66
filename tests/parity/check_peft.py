"""Checks that PEFT loads a new adapter of each family, and transformers its merged model.

With the Python of bench/environment.yml, in the root: python -m tests.parity.check_peft PROGRAM
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import peft
import torch

from tests.parity import families
from tests.parity.make_adapters import read_data
from tests.parity.make_fixture import BATCH, FIXTURE
from tests.parity.reference import load

LIMIT = 1e-5


def check(program: str, family: str, work: Path) -> bool:
    def run(*arguments: object) -> None:
        result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(result.stderr)

    common = (
        f"data={{train: {FIXTURE / 'samples.jsonl'}, sequence_length: {families.LENGTH}}}",
        *("data.shuffle=false", f"batch.global={BATCH}", "device=cpu", "threads=1"),
    )
    new = ("lora={rank: 3, alpha: 2.5, rslora: true}", "optimizer.lr=0.05", "steps=3")
    base, adapter = FIXTURE / family / "model", work / "tuned" / "adapter"
    run("train", f"model.from={base}", *common, *new, f"output.dir={work / 'tuned'}")
    run("export", adapter, work / "merged", "--merge")
    # The first step's loss is that of the adapter as it was loaded.
    run("train", f"model.from={adapter}", *common, "steps=1", f"output.dir={work / 'next'}")
    ours = json.loads((work / "next" / "metrics.jsonl").read_text())["loss"]

    model = load(base)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # PEFT only warns of missing weights and unknown options.
        adapted = peft.PeftModel.from_pretrained(model, adapter)
    ids = torch.arange(families.LENGTH)[None]
    logits = adapted(ids).logits
    with adapted.disable_adapter():
        change = float((adapted(ids).logits - logits).norm() / logits.norm())
    loss_error = abs(float(read_data(family).steps[0](adapted.get_base_model())) / ours - 1)
    merge_error = float((load(work / "merged")(ids).logits - logits).norm() / logits.norm())
    print(
        f"{family}: the adapter moves the logits by {change:.1e}; our loss is off by "
        f"{loss_error:.1e}, and the merged model's logits by {merge_error:.1e}"
    )
    return loss_error <= LIMIT and merge_error <= LIMIT and change > 1000 * LIMIT


def main() -> None:
    torch.set_grad_enabled(False)
    failed = []
    for family in families.FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            if not check(sys.argv[1], family, Path(folder)):
                failed.append(family)
    if failed:
        sys.exit(f"These differ: {', '.join(failed)}")


if __name__ == "__main__":
    main()
