"""Runs clang-tidy with the flags that Bazel compiles with, skipping what has already passed.

Usage, through tools/lint.sh: tidy.py CACHE_DIR [FILE...]

A header is checked through a source that includes it. A pass is remembered by a hash of the flags,
the source, the project's headers that it includes and the .clang-tidy files above them, none of
which holds the checkout's path.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The compiler reports its own warnings, and clang lacks some of its flags.
GCC_ONLY = re.compile(r"-W(?!p,).*|-fno-canonical-system-headers|-frandom-seed=.*|-MD")
VIRTUAL_INCLUDE = re.compile(r"\S*/_virtual_includes/[^/]+/(shardwright/)?")


@dataclass
class Unit:
    """One compilation."""

    source: Path
    compiler: Path
    flags: list[str]
    # The source and the headers that it reads, without the libraries'.
    files: list[Path] = field(default_factory=list)

    def clang_flags(self) -> list[str]:
        """The flags, with the standard library of Bazel's compiler."""
        prefix = self.compiler.parent.parent
        target = self.compiler.name.removesuffix("-gcc")
        return [
            f"--target={target}",
            f"--gcc-toolchain={prefix}",
            f"--sysroot={prefix / target / 'sysroot'}",
            "-w",
            "-xc++",
            *self.flags,
        ]


def bazel(*arguments: str) -> str:
    result = subprocess.run([ROOT / "bazelw", *arguments], cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}bazel {arguments[0]} failed")
    return result.stdout


def compilations(execroot: Path) -> list[Unit]:
    """Asks Bazel for the first compilation of each of our sources."""
    query = "mnemonic(CppCompile, //...)"
    graph = json.loads(bazel("aquery", "--output=jsonproto", "--noinclude_artifacts", query))
    units: dict[Path, Unit] = {}
    for action in graph["actions"]:
        compiler, *arguments = action["arguments"]
        operands = {}
        for option in ("-c", "-o", "-MF"):
            at = arguments.index(option)
            operands[option] = arguments[at + 1]
            del arguments[at : at + 2]
        source = (execroot / operands["-c"]).resolve()
        flags = [flag for flag in arguments if not GCC_ONLY.fullmatch(flag)]
        units.setdefault(source, Unit(source, Path(compiler), flags))
    return list(units.values())


def find_includes(units: list[Unit], execroot: Path) -> None:
    """Fills in `files`. A unit that does not preprocess gets none, and clang-tidy will say why."""
    clang = shutil.which("clang-22")
    commands = [
        {
            "directory": str(execroot),
            "file": str(unit.source),
            "arguments": [clang, *unit.clang_flags(), "-c", str(unit.source), "-o", str(index)],
        }
        for index, unit in enumerate(units)
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        json.dump(commands, database)
        database.flush()
        scan = ["clang-scan-deps", "-compilation-database", database.name]
        rules = subprocess.run(scan, capture_output=True, text=True).stdout
    resolved: dict[str, Path | None] = {}
    for rule in rules.replace("\\\n", " ").splitlines():
        index, *names = (name.replace("\\ ", " ") for name in re.findall(r"(?:\\ |\S)+", rule))
        for name in set(names) - resolved.keys():
            path = (execroot / name).resolve()
            ours = path.is_relative_to(ROOT) or path.is_relative_to(execroot)
            resolved[name] = path if ours else None
        units[int(index.rstrip(":"))].files = [path for n in names if (path := resolved[n])]


def select(units: list[Unit], wanted: list[Path]) -> list[Unit]:
    """The units that cover `wanted`: each source's own, and for a header a small one."""
    chosen = [unit for unit in units if unit.source in wanted]
    for path in wanted:
        if any(path == unit.source or path in unit.files for unit in chosen):
            continue
        readers = [unit for unit in units if path in unit.files]
        if readers:
            chosen.append(min(readers, key=lambda u: (u.source.stem != path.stem, len(u.files))))
        else:
            print(f"clang-tidy: no C++ target compiles {os.path.relpath(path, ROOT)}")
    return chosen


def fingerprint(unit: Unit) -> str:
    folders = {ROOT, *(f for path in unit.files for f in path.parents if f.is_relative_to(ROOT))}
    configs = sorted(f / ".clang-tidy" for f in folders if (f / ".clang-tidy").exists())
    # The compiler's folder is named by the hash of the file that pins the libraries.
    digest = hashlib.sha256(json.dumps([unit.compiler.parent.parent.name, unit.flags]).encode())
    for path in [*unit.files, *configs, Path(__file__), ROOT / "tools/lint-environment.yml"]:
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def check(unit: Unit, execroot: Path, cache: Path) -> str:
    """Returns clang-tidy's findings, or "" if there are none."""
    passed = cache / fingerprint(unit)
    if unit.files and passed.exists():
        return ""
    command = ["clang-tidy", "--quiet", str(unit.source)]
    if not unit.source.is_relative_to(ROOT):  # Generated, so no .clang-tidy lies above it.
        command.append(f"--config-file={ROOT / '.clang-tidy'}")
    result = subprocess.run(
        [*command, "--", *unit.clang_flags()], cwd=execroot, capture_output=True, text=True
    )
    if result.returncode != 0:
        report = result.stdout or f"{unit.source}: clang-tidy failed\n{result.stderr}"
        return VIRTUAL_INCLUDE.sub("", report).replace(f"{ROOT}/", "")
    if passed.name == fingerprint(unit):  # Not edited in the meantime.
        passed.touch()
    return ""


def main() -> int:
    cache = Path(sys.argv[1])
    cache.mkdir(parents=True, exist_ok=True)
    # Lays out the include folders and generated sources, and compiles nothing.
    bazel("build", "--output_groups=compilation_prerequisites_INTERNAL_", "//...")
    execroot = Path(bazel("info", "execution_root").strip()).resolve()
    units = compilations(execroot)
    find_includes(units, execroot)
    if wanted := [Path(name).resolve() for name in sys.argv[2:]]:
        units = select(units, wanted)

    failed = 0
    seen: set[str] = set()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for report in pool.map(lambda unit: check(unit, execroot, cache), units):
            failed += bool(report)
            # A finding in a header comes back from every source that includes it.
            for finding in re.split(r"(?m)^(?=\S+:\d+:\d+: error:)", report):
                if finding not in seen:
                    seen.add(finding)
                    print(finding, end="", flush=True)
    print(f"clang-tidy: {len(units) - failed} of {len(units)} sources are clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
