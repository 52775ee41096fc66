"""Runs clang-tidy with the flags that Bazel compiles with, skipping what has already passed.

Usage, through tools/lint.sh: tidy.py CACHE_DIR [FILE...]

A header is checked through a source that includes it, and a source that Bazel joins with others
(see unity.bzl) together with those. A pass is remembered by a hash of the flags, the source, the
project's headers that it includes and the .clang-tidy files above them, none of which holds the
checkout's path.

Half of a check goes into parsing the libraries' headers, so sources that read the same ones share
a precompiled header.
"""

import bisect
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
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG = "clang-22"
# The compiler reports its own warnings, and clang lacks some of its flags and cannot read its
# precompiled headers.
GCC_ONLY = re.compile(
    r"-W(?!p,).*|-fno-canonical-system-headers|-frandom-seed=.*|-MD|-include.*/precompiled_.*"
)
VIRTUAL_INCLUDE = re.compile(r"\S*/_virtual_includes/[^/]+/(shardwright/)?")
PART = re.compile(r'#line 1 "(.*)"')
# A source gets only those precompiled that it reads anyway, itself or through a header.
SLOW_HEADERS = (
    "absl/status/statusor.h",
    "absl/strings/str_format.h",
    "catch2/catch_test_macros.hpp",
    "cmath",
    "filesystem",
    "map",
    "nlohmann/json.hpp",
    "ranges",
    "set",
)
# The flags that a source and its precompiled header must have in common.
DIALECT = re.compile(r"-(D|U|O|f|m|std=|include).*")
LEAST_SHARERS = 3


@dataclass
class Unit:
    """One compilation."""

    source: Path
    compiler: Path
    flags: list[str]
    # The source and the headers that it reads, without the libraries'.
    files: list[Path] = field(default_factory=list)
    slow_headers: tuple[str, ...] = ()
    precompiled: Path | None = None

    @cached_property
    def parts(self) -> dict[int, Path]:
        """The files that the source is made of, by the number of the line before each."""
        lines = enumerate(self.source.read_text().splitlines(), start=1)
        joined = {n: ROOT / match[1] for n, line in lines if (match := PART.fullmatch(line))}
        return joined or {0: self.source}

    def locate(self, report: str) -> str:
        """Gives each finding in a joined source its own file and line."""
        starts = list(self.parts)

        def place(match: re.Match[str]) -> str:
            start = starts[max(bisect.bisect_left(starts, int(match[1])) - 1, 0)]
            return f"{self.parts[start]}:{int(match[1]) - start}:"

        return re.sub(rf"\S*/{re.escape(self.source.name)}:(\d+):", place, report)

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
    """Finds what each unit reads. If one does not preprocess, clang-tidy will say why."""
    clang = shutil.which(CLANG)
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
        unit = units[int(index.rstrip(":"))]
        unit.files = [path for name in names if (path := resolved[name])]
        unit.slow_headers = tuple(
            header for header in SLOW_HEADERS if any(n.endswith(f"/{header}") for n in names)
        )


def select(units: list[Unit], wanted: list[Path]) -> list[Unit]:
    """The units that cover `wanted`: each source's own, and for a header a small one."""
    chosen = [unit for unit in units if set(unit.parts.values()) & set(wanted)]
    for path in wanted:
        if any(path in unit.parts.values() or path in unit.files for unit in chosen):
            continue
        readers = [unit for unit in units if path in unit.files]
        if readers:
            chosen.append(min(readers, key=lambda u: (u.source.stem != path.stem, len(u.files))))
        else:
            print(f"clang-tidy: no C++ target compiles {os.path.relpath(path, ROOT)}")
    return chosen


def fingerprint(unit: Unit) -> str:
    paths = [*unit.files, *unit.parts.values()]
    folders = {ROOT, *(f for path in paths for f in path.parents if f.is_relative_to(ROOT))}
    configs = sorted(f / ".clang-tidy" for f in folders if (f / ".clang-tidy").exists())
    # The compiler's folder is named by the hash of the file that pins the libraries.
    digest = hashlib.sha256(json.dumps([unit.compiler.parent.parent.name, unit.flags]).encode())
    for path in [*unit.files, *configs, Path(__file__), ROOT / "tools/lint-environment.yml"]:
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def with_settings(unit: Unit, scratch: Path) -> Path:
    """The source, or a copy of a generated one under the .clang-tidy files of its first part."""
    if unit.source.is_relative_to(ROOT):
        return unit.source
    first = next(iter(unit.parts.values()))
    place = first.relative_to(ROOT) if first.is_relative_to(ROOT) else Path(first.name)
    (scratch / place.parent).mkdir(parents=True, exist_ok=True)
    for folder in place.parents:
        if (ROOT / folder / ".clang-tidy").exists():
            shutil.copy(ROOT / folder / ".clang-tidy", scratch / folder)
    return Path(shutil.copy(unit.source, scratch / place.parent))


def sharers(units: list[Unit]) -> list[list[Unit]]:
    """The groups of units for which a precompiled header pays."""
    groups: dict[tuple[str, ...], list[Unit]] = {}
    for unit in units:
        if unit.slow_headers:
            key = (*unit.slow_headers, *filter(DIALECT.fullmatch, unit.flags))
            groups.setdefault(key, []).append(unit)
    return [group for group in groups.values() if len(group) >= LEAST_SHARERS]


def precompile(group: list[Unit], execroot: Path, scratch: Path) -> None:
    header = Path(tempfile.mkdtemp(dir=scratch)) / "libraries.h"
    header.write_text("".join(f"#include <{name}>\n" for name in group[0].slow_headers))
    output = header.with_suffix(".pch")
    # A forced include is the project's own code, which each check must read for itself.
    flags = [flag for flag in group[0].clang_flags() if not flag.startswith("-include")]
    options = ["-xc++-header", "-fpch-instantiate-templates", str(header), "-o", str(output)]
    subprocess.run([CLANG, *flags, *options], cwd=execroot, check=True)
    for unit in group:
        unit.precompiled = output


def check(unit: Unit, execroot: Path, cache: Path) -> str:
    """Returns clang-tidy's findings, or "" if there are none."""
    passed = cache / fingerprint(unit)
    flags = unit.clang_flags()
    if unit.precompiled:
        flags += ["-include-pch", str(unit.precompiled)]
    with tempfile.TemporaryDirectory() as scratch:
        command = ["clang-tidy", "--quiet", str(with_settings(unit, Path(scratch)))]
        result = subprocess.run(
            [*command, "--", *flags], cwd=execroot, capture_output=True, text=True
        )
    if result.returncode != 0:
        report = result.stdout or f"{unit.source}: clang-tidy failed\n{result.stderr}"
        return VIRTUAL_INCLUDE.sub("", unit.locate(report)).replace(f"{ROOT}/", "")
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
    due = [unit for unit in units if not (unit.files and (cache / fingerprint(unit)).exists())]
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        list(pool.map(lambda group: precompile(group, execroot, Path(scratch)), sharers(due)))
        for report in pool.map(lambda unit: check(unit, execroot, cache), due):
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
