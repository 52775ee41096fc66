"""Writes tests/data/files/fixture with the tools that people save data with.

Usage: python tests/data/files/make_fixture.py

It needs datasets, pandas and pyarrow. Each expected .jsonl comes from Python's json.
"""

import datetime
import decimal
import gzip
import json
import shutil
from pathlib import Path
from typing import Any

import datasets  # type: ignore[import-not-found, unused-ignore]
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
import pyarrow as pa  # type: ignore[import-not-found, unused-ignore]
from pyarrow import feather, parquet

FIXTURE = Path(__file__).parent / "fixture"

PAIRS = [
    {"prompt": 'She said "hi", twice;\r\nthen\tleft.', "completion": "007"},
    {"prompt": "NA", "completion": "null"},
    {"prompt": "café 日本 \U0001f600 back\\slash ]}", "completion": ""},
]

CHATS = [
    {
        "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}],
        "tools": [{"name": "add", "arguments": {"b": 1, "a": [2.5, None]}}],
    },
    {"messages": [{"role": "user", "content": "Bye"}], "tools": ["none"]},
]

# Each column's type, two values, and what the reader must make of the first.
TYPES: dict[str, tuple[Any, list[Any], Any]] = {
    "bool": (pa.bool_(), [True, None], True),
    "int8": (pa.int8(), [-128, None], -128),
    "uint64": (pa.uint64(), [2**64 - 1, None], 2**64 - 1),
    "half": (pa.float16(), [1.5, None], 1.5),
    "double": (pa.float64(), [3.0, float("nan")], 3.0),
    "large": (pa.large_string(), ["a\x00b", None], "a\x00b"),
    "view": (pa.string_view(), ["longer than twelve bytes", None], "longer than twelve bytes"),
    "category": (pa.dictionary(pa.int8(), pa.string()), ["cat", None], "cat"),
    "lists": (
        pa.list_(pa.large_list(pa.int32())),
        [[[1, None], [], None], None],
        [[1, None], [], None],
    ),
    "struct": (
        pa.struct({"z": pa.int16(), "a": pa.string()}),
        [{"z": 1}, None],
        {"z": 1},
    ),
    "map": (pa.map_(pa.string(), pa.int32()), [[("b", 1), ("a", 2)], None], {"b": 1, "a": 2}),
    "by_number": (pa.map_(pa.int32(), pa.string()), [[(7, "x")], None], {"7": "x"}),
    "json": (pa.json_(), ['{"b": [1], "a": "x"}', None], {"b": [1], "a": "x"}),
    "date": (pa.date32(), [datetime.date(2024, 2, 1), None], "2024-02-01"),
    "price": (pa.decimal128(5, 2), [decimal.Decimal("1.50"), None], "1.50"),
    "image": (pa.binary(), [b"\x89PNG\xff", None], {"unread": "binary"}),
    "nothing": (pa.null(), [None, None], None),
}


def write_lines(name: str, rows: list[Any]) -> bytes:
    text = "".join(json.dumps(row) + "\n" for row in rows).encode()
    (FIXTURE / name).write_bytes(text)
    return text


def write_pairs() -> None:
    lines = write_lines("pairs.jsonl", PAIRS)
    halves = [lines[:70], lines[70:]]
    (FIXTURE / "pairs.jsonl.gz").write_bytes(
        b"".join(gzip.compress(half, mtime=0) for half in halves)
    )
    (FIXTURE / "pairs.jsonl.zst").write_bytes(
        b"".join(pa.compress(half, "zstd", asbytes=True) for half in halves)
    )
    frame = pd.DataFrame(PAIRS)
    frame.to_json(FIXTURE / "pairs.json", orient="records", indent=2)
    frame.to_csv(FIXTURE / "pairs.csv", index=False)
    frame.to_csv(FIXTURE / "pairs.tsv", index=False, sep="\t")
    frame.to_csv(
        FIXTURE / "pairs.csv.gz",
        index=False,
        sep=";",
        encoding="utf-8-sig",
        compression={"method": "gzip", "mtime": 0},
    )
    table = pa.Table.from_pylist(PAIRS)
    parquet.write_table(
        table, FIXTURE / "pairs.parquet", row_group_size=2, write_page_checksum=True
    )
    feather.write_feather(table, FIXTURE / "pairs.feather", chunksize=2)
    with pa.ipc.new_stream(FIXTURE / "pairs.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=2)


def write_chats() -> None:
    write_lines("chats.jsonl", CHATS)
    message = {"role": datasets.Value("string"), "content": datasets.Value("string")}
    features = datasets.Features(
        {"messages": datasets.List(message), "tools": datasets.List(datasets.Json())}
    )
    chats = datasets.Dataset.from_list(CHATS, features=features)
    chats.to_parquet(FIXTURE / "chats.parquet")
    chats.save_to_disk(FIXTURE / "chats")
    # The manual's check trains on these.
    plain = pa.table({"messages": [CHATS[0]["messages"]] * 8})
    parquet.write_table(plain, FIXTURE / "instruct.parquet")


def write_types() -> None:
    write_lines(
        "types.jsonl", [{name: read for name, (_, _, read) in TYPES.items()}, dict.fromkeys(TYPES)]
    )
    table = pa.table({name: pa.array(values, kind) for name, (kind, values, _) in TYPES.items()})
    parquet.write_table(
        table, FIXTURE / "types.parquet", compression="zstd", write_statistics=False
    )
    feather.write_feather(table, FIXTURE / "types.feather", compression="uncompressed")


def write_bombs() -> None:
    """Small files that stand for far more than the limits allow."""
    nulls = pa.LargeListArray.from_arrays(
        [0, 2**40], pa.Array.from_buffers(pa.null(), 2**40, [None])
    )
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 300, pa.int8()), ["a" * 2**20])
    for name, column in {"long_row": nulls, "many_rows": repeated}.items():
        batch = pa.record_batch({"text": column})
        options = pa.ipc.IpcWriteOptions(allow_64bit=True, compression="zstd")
        with pa.ipc.new_stream(FIXTURE / f"{name}.arrow", batch.schema, options=options) as stream:
            stream.write_batch(batch)


if __name__ == "__main__":
    shutil.rmtree(FIXTURE, ignore_errors=True)
    FIXTURE.mkdir()
    write_pairs()
    write_chats()
    write_types()
    write_bombs()
