"""Checks the manual's links and code blocks. docs/development.md has the rules.

Usage: check_manual.sh [PAGE...]
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "bazel-bin"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Folders that stand for a disk of the reader's.
DISKS = re.compile(r"/mnt/nvme|/scratch")
OWN_PATH = re.compile(r"(?<![\w/.-])(?:bench|examples|tests|tools)/[\w/.-]*\w")

RUN = """
model:
  config: {vocab_size: 256, hidden_size: 8, intermediate_size: 8, num_hidden_layers: 1,
           num_attention_heads: 1}
data: {train: text.txt, sequence_length: 8}
steps: 1500
device: cpu
output: {overwrite: true}
"""


CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
)


def shell(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    path = os.pathsep.join([str(BUILT), str(BUILT / "examples"), os.environ["PATH"]])
    return subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=os.environ | {"PATH": path, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "hub")},
        capture_output=True,
        text=True,
        timeout=600,
    )


def make_stand_ins(folder: Path) -> None:
    """Writes each file that the manual takes the reader to have."""
    sample = json.dumps({"text": "Once upon a time there was a step."}) + "\n"
    for name, text in {
        "run.yaml": RUN,
        "text.txt": "Once upon a time there was a step. " * 100,
        "mine.jsonl": sample * 8,
        "more.jsonl": sample * 8,
        "chats.jsonl": (ROOT / "examples/instruct.jsonl").read_text(),
        "pairs.jsonl": (ROOT / "tests/preferences/fixture/whole_chats.jsonl").read_text(),
        "chat.jinja": CHAT_TEMPLATE,
        "smollm2.json": (ROOT / "tests/data/tokenizer/fixture/smollm2.json").read_text(),
        "web/pages.jsonl": sample,
        "ds_config.json": json.dumps({"zero_optimization": {"stage": 3}}),
        "fsdp.yaml": "distributed_type: FSDP\nfsdp_config: {fsdp_version: 2}\n",
        "gpt2/tokenizer.json": (ROOT / "tests/data/tokenizer/fixture/gpt2.json").read_text(),
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    made = shell(
        """set -e
        shardwright tokenize --tokenizer bytes --output a.bin text.txt
        cp a.bin b.bin
        shardwright train run.yaml steps=1 output.dir=chat data.train=chats.jsonl \\
          data.tokenizer=smollm2.json data.chat_template=chat.jinja data.sequence_length=auto \\
          model.config.vocab_size=512
        cp -r chat/model FOLDER
        cp -r chat/model SmolLM2-135M-Instruct""",
        folder,
    )
    if made.returncode != 0:
        sys.exit(made.stderr)
    shutil.copy(ROOT / "tests/data/files/fixture/instruct.parquet", folder / "chats.parquet")
    # The hub is never asked, as its cache has these names.
    for name in ("HuggingFaceTB--SmolLM2-135M-Instruct", "openai-community--gpt2"):
        repository = folder / f"hub/models--{name}"
        shutil.copytree(folder / "chat/model", repository / "snapshots" / ("0" * 40))
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("0" * 40)
    for name in ("README.md", "bench", "docs", "examples"):
        (folder / name).symlink_to(ROOT / name)


def squeezed(code: str) -> str:
    return "".join(code.split())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links(page: Path) -> Iterator[str]:
    prose = FENCE.sub("", page.read_text())
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link {link} leads nowhere"
    for path in OWN_PATH.findall(re.sub(r"//\S+", "", page.read_text())):
        if not (ROOT / path).exists():
            yield f"{path} does not exist"


class Checker:
    def __init__(self, stand_ins: Path) -> None:
        self.stand_ins = stand_ins
        self.commands: list[str] = []
        self.targets = shell("./bazelw query //...", ROOT).stdout.split()
        files = shell("./bazelw query 'labels(srcs, //...)' --output=location", ROOT).stdout
        sources = {*re.findall(r"^(\S+\.(?:cc|cu)):", files, re.MULTILINE)}
        self.sources = {
            "cpp": [squeezed(Path(source).read_text()) for source in sources],
            "cmake": [squeezed((ROOT / "examples/CMakeLists.txt").read_text())],
        }

    def run(self, command: str, folder: Path) -> Iterator[str]:
        self.commands.append(command)
        result = shell(DISKS.sub(".", command), folder)
        if result.returncode != 0:
            yield f"`{command}` ended with {result.returncode}: {result.stderr[-400:]}"

    def check_command(self, line: str, folder: Path) -> Iterator[str]:
        for label in re.findall(r"(?<= )//\S*", line):
            package = label.removesuffix("...").removesuffix("/")
            if not any(
                t == label or (package != label and t.startswith(package)) for t in self.targets
            ):
                yield f"there is no target {label}"
        command = re.sub(r"^\./bazelw run //(?:examples)?:(\w+)(?: --)?", r"\1", line)
        if command != line or line.startswith("shardwright "):
            yield from self.run(command, folder)

    def check_block(self, language: str, code: str, folder: Path) -> Iterator[str]:
        if language == "sh":
            for line in code.splitlines():
                yield from self.check_command(line, folder)
        elif language in self.sources:
            parts = [squeezed(part) for part in code.split("\n...\n")]
            if not any(all(part in text for part in parts) for text in self.sources[language]):
                yield f"no source has the block that begins `{code.splitlines()[0]}`"
        elif language == "yaml":
            settings = re.findall(r"^(\w+):(.*(?:\n .*)*)", code, re.MULTILINE)
            overrides = [
                f"{key}={{{value.strip()}}}" if value.startswith("\n") else f"{key}={value.strip()}"
                for key, value in settings
            ]
            yield from self.run(f"shardwright plan bench/cpu.yaml {shlex.join(overrides)}", folder)
        elif language not in ("text", "python", "starlark"):
            yield f"the block that begins `{code.splitlines()[0]}` needs a known language"

    def check_page(self, page: Path) -> Iterator[str]:
        yield from check_links(page)
        folder = self.stand_ins.with_name(page.stem)
        shutil.copytree(self.stand_ins, folder, symlinks=True)
        for language, code in FENCE.findall(page.read_text()):
            yield from self.check_block(language, code, folder)
        generated = page.name == "keys.md"
        if generated and shell("shardwright keys --markdown", folder).stdout != page.read_text():
            yield "it is not what `shardwright keys --markdown` prints"


def main() -> int:
    pages = [Path(name) for name in sys.argv[1:]] or [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    with tempfile.TemporaryDirectory() as scratch:
        stand_ins = Path(scratch, "stand-ins")
        stand_ins.mkdir()
        make_stand_ins(stand_ins)
        checker = Checker(stand_ins)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = pool.map(
                lambda page: [f"{page.name}: {f}" for f in checker.check_page(page)], pages
            )
        faults = [fault for each in found for fault in each]
    print(
        *faults,
        f"{len(pages)} pages, {len(checker.commands)} commands, {len(faults)} faults",
        sep="\n",
    )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
