"""Writes fixture/, a few small tokenizers, and expected.json, the ids that they should give.

With the Python of bench/environment.yml, in the root: python tests/data/tokenizer/make_fixture.py
"""

import json
from pathlib import Path
from typing import Any

import tokenizers  # type: ignore[import-not-found, unused-ignore]

Json = dict[str, Any]

HERE = Path(__file__).parent
VOCABULARY = 480
MARK = "\u2581"
REPLACE_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}

CORPUS = """\
The ferry leaves the harbour at seven, and the baker's van is always the last one on.
"We'll be late," she said. "They've changed the tides again, and I'm not waiting."
He didn't answer. It's a long way round by the road: 128 miles, or 206 km, in 2024 as in 1999.
On the other side there are three houses, a shop, and a light that turns all through the night.

def count(words):
    total = 0
    for word in words:
        total += len(word)  # in bytes\r
    return total\r

Le café est fermé, et l'été est déjà fini. Die Fähre fährt über den Fluß.
Паром уходит в семь, и пекарь всегда последний.
渡船七点出发。面包师总是最后一个上船。船は七時に出ます。
배는 일곱 시에 떠난다. 🙂🙂 👍
"""

TEXTS = [
    "",
    " ",
    "The baker's van isn't late; WE'LL see, I'M sure. it'\u017f",
    "  two  blanks,\ttab \n\n\nlines\r\n\r\n    total += 1234567 ",
    "渡船七点出发。船は七時に出ます。배는 Паром ٣٤٥ ½Ⅷ 🙂👍🏽",
    "a\u180e\u180e b \u180e\u00a0\u0085c\u2028\u3000 d\x1c\x00\x04e",
    "cafe\u0301 \u212b \u1107\u1162\u11a7\u1102\u1173\u11ab q\u0307\u0323 \u0958 \u0301",
    "a\u1df6\u0323 \U00011935\U00011930 \U000105d2\u0307",  # Later than Unicode 9.
    "a \U00011de0\U00011de9 \U00016ff4.",  # Numerals of Unicode 17.
    "th\x04\x04e<|endoftext|> the<|im_start|><|im_end|>\n<|eot_id|><|endoftext",
    "a <L> b <R>  c \u3000<B>\n<B> d<R> \t\te<R>\u180e<L>",
    "ship ships _ship ship\u0301 (ship) <L><L>> n\u0303u \u00f1u o\u0303o \u00f5o",
    "zebra zebra zebras",
    "<s>the</s> the<s>\n</s></s>  \u2581the\u2581 <unk><0x0A>>  </",
    "\u2581the \u00fe\u00fe e\u00fe the ferry",
]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def byte_level(use_regex: bool = True, add_prefix_space: bool = False) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": True,
        "use_regex": use_regex,
    }


def split(pattern: str, kind: str = "Regex", keep_gaps: bool = True) -> Json:
    return {
        "type": "Split",
        "pattern": {kind: pattern},
        "behavior": "Isolated" if keep_gaps else "Removed",
        "invert": not keep_gaps,
    }


def digits(individual: bool) -> Json:
    return {"type": "Digits", "individual_digits": individual}


def sequence(*steps: Json) -> Json:
    return {"type": "Sequence", "pretokenizers": list(steps)}


def template(tokens: dict[str, int], *single: str) -> Json:
    pieces = [{"Sequence" if n == "A" else "SpecialToken": {"id": n, "type_id": 0}} for n in single]
    return {
        "type": "TemplateProcessing",
        "single": pieces,
        "pair": [*pieces, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {n: {"id": n, "ids": [i], "tokens": [n]} for n, i in tokens.items()},
    }


def added(token_id: int, content: str, *flags: str) -> Json:
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    return {"id": token_id, "content": content} | {name: name in flags for name in names}


def load(file: Json) -> Any:
    return tokenizers.Tokenizer.from_str(json.dumps(file))


def train(pre_tokenizer: Json, first_tokens: list[str], without: str = "") -> Json:
    model = {"type": "BPE", "vocab": {}, "merges": []}
    tokenizer = load({"pre_tokenizer": pre_tokenizer, "decoder": byte_level(), "model": model})
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=first_tokens,
        initial_alphabet=sorted(set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) - set(without)),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    file: Json = json.loads(tokenizer.to_str())
    return file


def join_merges(file: Json) -> None:
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]


def gpt2() -> Json:
    file = train(byte_level(), [])
    join_merges(file)
    model = file["model"]
    del model["type"], model["byte_fallback"], model["ignore_merges"]
    del file["pre_tokenizer"]["use_regex"]
    model["continuing_subword_prefix"] = model["end_of_word_suffix"] = ""
    model["vocab"]["<|endoftext|>"] = VOCABULARY
    file["added_tokens"] = [added(VOCABULARY, "<|endoftext|>", "special", "normalized")]
    file["post_processor"] = byte_level(add_prefix_space=True)
    return file


def smollm2() -> Json:
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    # The bytes 0x04 and 0xC0 have no token.
    file = train(sequence(digits(True), byte_level()), special, without="\u0104\u00c0")
    join_merges(file)
    return file


def llama3() -> Json:
    file = train(sequence(split(LLAMA3_PATTERN), byte_level(use_regex=False)), [])
    file["model"]["ignore_merges"] = True
    file["model"]["vocab"]["Ġzebra"] = VOCABULARY  # No merge leads to it.
    special = ["<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>"]
    file["added_tokens"] = [added(i, n, "special") for i, n in enumerate(special, VOCABULARY + 1)]
    begin = template({special[0]: VOCABULARY + 1}, special[0], "A")
    file["post_processor"] = {"type": "Sequence", "processors": [byte_level(), begin]}
    return file


def qwen() -> Json:
    pattern = LLAMA3_PATTERN.replace("{1,3}", "")
    file = train(sequence(split(pattern), byte_level(use_regex=False)), [])
    file["normalizer"] = {"type": "NFC"}
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    file["added_tokens"] = [added(i, n, "special") for i, n in enumerate(special, VOCABULARY)]
    file["post_processor"] = byte_level(use_regex=False)
    return file


def metaspace(scheme: str, splits: bool) -> Json:
    return {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": splits}


def normalizers(*steps: Json) -> Json:
    return {"type": "Sequence", "normalizers": list(steps)}


def llama2() -> Json:
    """Its merges cross spaces, since nothing splits the lines that it learns from."""
    marks = normalizers({"type": "Prepend", "prepend": MARK}, REPLACE_SPACES)
    model = {"type": "BPE", "vocab": {}, "merges": [], "unk_token": "<unk>"}
    fallback = {"fuse_unk": True, "byte_fallback": True}
    tokenizer = load({"normalizer": marks, "model": model | fallback})
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))],
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS.splitlines(), trainer)
    file: Json = json.loads(tokenizer.to_str())
    del file["added_tokens"][3:]
    file["post_processor"] = template({"<s>": 1}, "<s>", "A")
    return file


def fallback_variants(merges: list[list[str]]) -> dict[str, Json]:
    """Each is a JSON merge patch for llama2."""
    plain = {"normalizer": normalizers()}
    always = plain | {"pre_tokenizer": metaspace("always", splits=False)}
    after_spaces = split(" ", kind="String") | {"behavior": "MergedWithPrevious"}
    old = {"type": "Metaspace", "replacement": MARK, "add_prefix_space": True}
    ends = [added(i, n, "special", "normalized") for i, n in enumerate(["<unk>", "<s>", "</s>"])]
    return {
        f"metaspace {scheme} {splits}": plain | {"pre_tokenizer": metaspace(scheme, splits)}
        for scheme in ("always", "first", "never")
        for splits in (False, True)
    } | {
        "old metaspace": plain | {"pre_tokenizer": old},
        "metaspace digits": plain | {"pre_tokenizer": sequence(old, digits(True))},
        "gemma": {"normalizer": normalizers(REPLACE_SPACES), "pre_tokenizer": after_spaces},
        "split after e": {"pre_tokenizer": after_spaces | {"pattern": {"String": "e"}}},
        "marks after nfc": {"normalizer": normalizers({"type": "NFC"}, REPLACE_SPACES)},
        "marked ends": {"added_tokens": ends},
        "marked flags": {"added_tokens": flagged_tokens()},
        "marked normalized flags": {"added_tokens": flagged_tokens("normalized")},
        "metaspace normalized flags": always | {"added_tokens": flagged_tokens("normalized")},
        "no fallback": {"model": {"byte_fallback": False}},
        "no fallback, not fused": {"model": {"byte_fallback": False, "fuse_unk": False}},
        "merged bytes": {
            "model": {"vocab": {"<0x0A>e": VOCABULARY}, "merges": [["<0x0A>", "e"], *merges]}
        },
    }


def flagged_tokens(*common: str) -> list[Json]:
    tokens = [
        ("<L>", "lstrip"),
        ("<L>>",),
        ("<R>", "rstrip"),
        ("<B>", "lstrip", "rstrip"),
        ("\t\t",),
        ("ship", "single_word"),
        ("n\u0303u",),
        ("\u00f5o", "normalized"),
    ]
    return [added(i, *token, *common) for i, token in enumerate(tokens, VOCABULARY)]


def variants() -> list[tuple[str, str, Json]]:
    """Each is a name, a fixture, and a JSON merge patch for it."""
    bytes_only = byte_level(use_regex=False)
    unknown = {"unk_token": "<|endoftext|>"}
    pre_tokenizers = {
        "prefix space": byte_level(add_prefix_space=True),
        "digit runs": sequence(digits(False), byte_level(add_prefix_space=True)),
        "one word": bytes_only,
        "literal": sequence(split(". ", kind="String"), byte_level()),
        "gaps removed": sequence(split(r"\p{L}+|\d\d?", keep_gaps=False), bytes_only),
        "several splits": sequence(
            split(r"\p{N}{1,3}"),
            split(r"[\u3040-\x{30ff}]+|\p{Han}+"),
            split(r"\s+$|(?i:'[sm])|[^\r\n\p{L}]?+\p{L}++|(t.)+?e| ?[!-/\[\]<>|]+(?=\S)"),
            bytes_only,
        ),
    }
    ends = {"<|im_start|>": 1, "<|im_end|>": 2}
    roberta = {"type": "RobertaProcessing", "cls": ["<|im_start|>", 1], "sep": ["<|im_end|>", 2]}
    return [
        *((name, "gpt2", {"pre_tokenizer": step}) for name, step in pre_tokenizers.items()),
        ("flags", "qwen", {"added_tokens": flagged_tokens()}),
        ("normalized flags", "qwen", {"added_tokens": flagged_tokens("normalized")}),
        ("unknown", "smollm2", {"model": unknown}),
        ("fused unknown", "smollm2", {"model": unknown | {"fuse_unk": True}}),
        ("suffix", "smollm2", {"post_processor": template(ends, "<|im_start|>", "A", *ends)}),
        ("roberta", "smollm2", {"post_processor": roberta}),
    ]


def patched(file: Json, patch: Json) -> Json:
    return file | {
        key: patched(file.get(key) or {}, value) if isinstance(value, dict) else value
        for key, value in patch.items()
    }


def expect(name: str, base: str, patch: Json, file: Json) -> Json:
    tokenizer = load(patched(file, patch))
    framed = tokenizer.encode("a")
    at = framed.sequence_ids.index(0)
    return {
        "name": name,
        "base": base,
        "patch": patch,
        "size": max(tokenizer.get_vocab().values()) + 1,
        "prefix": framed.ids[:at],
        "suffix": framed.ids[at + framed.sequence_ids.count(0) :],
        "ids": [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS],
    }


def main() -> None:
    files = {make.__name__: make() for make in (gpt2, smollm2, llama3, qwen, llama2)}
    (HERE / "fixture").mkdir(exist_ok=True)
    for name, file in files.items():
        text = json.dumps(file, ensure_ascii=False, separators=(",", ":"))
        (HERE / "fixture" / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    cases = [expect(name, name, {}, file) for name, file in files.items()]
    cases += [expect(name, base, patch, files[base]) for name, base, patch in variants()]
    for name, patch in fallback_variants(files["llama2"]["model"]["merges"][:40]).items():
        cases.append(expect(name, "llama2", patch, files["llama2"]))
    rows = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (HERE / "expected.json").write_text(f'{{"texts":{json.dumps(TEXTS)},\n"cases":[\n{rows}\n]}}\n')


if __name__ == "__main__":
    main()
