"""Compares our chat templates with transformers and TRL, on every template in TRL's wheel.

    ./bazelw build //tests/data/chat:driver
    python tools/check_templates.py bazel-bin/tests/data/chat/driver [--verbose] [NAME ...]

It needs transformers and trl. It fails if any text, id or target differs without an error, or if
under 98% of the texts that Jinja2 renders are ours too.
"""

import argparse
import copy
import itertools
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast
from trl import chat_template_utils

Message = dict[str, Any]

VOCABULARY = Path(__file__).parent.parent / "tests/data/tokenizer/fixture/qwen.json"
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
TAG = re.compile(r"<[^<>\s'\"\\{}]+>|\[/?[A-Z_]+\]")
TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Tells the weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "Its name, such as Zürich."},
                "days": {"type": "integer", "description": "How far to look ahead."},
            },
            "required": ["city"],
        },
    },
}


@dataclass
class Chat:
    messages: list[Message]
    tools: list[Message] | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    add_generation_prompt: bool = False


def say(role: str, content: Any, **more: Any) -> Message:
    return {"role": role, "content": content, **more}


def call(*cities: str) -> Message:
    calls = [
        {
            "id": f"call0000{i}",
            "type": "function",
            "function": {"name": "get_weather", "arguments": {"city": city, "days": 2}},
        }
        for i, city in enumerate(cities)
    ]
    return say("assistant", "", tool_calls=calls)


def result(index: int, content: str) -> Message:
    return say("tool", content, name="get_weather", tool_call_id=f"call0000{index}")


def make_chats(tags: list[str]) -> dict[str, Chat]:
    """The conversations for a template that writes `tags`."""
    system = say("system", "Answer in few words.")
    question, answer = say("user", "Is it warm in Zürich?"), say("assistant", 'No, it\'s "4 °C".')
    more = [say("user", " And in 東京?\n"), say("assistant", "Yes.\n\nIt is 25 °C.\n")]
    thought = "The user wants the weather."
    reasoned = say("assistant", "It is cold.", reasoning_content=thought, thinking=thought)
    inline = say("assistant", f"<think>\n{thought}\n</think>\n\nIt is cold.")
    quoting = say("user", "What are " + "assistant\n".join(tags) + " ~0^0( for?")
    parts = [{**m, "content": [{"type": "text", "text": m["content"]}]} for m in (question, answer)]
    results = [result(0, "4"), result(1, '{"celsius": 25}')]
    from_api = convert(call("Zürich"), lambda _: None, as_text=True)
    return {
        "plain": Chat([question, answer]),
        "multi-turn": Chat([question, answer, *more]),
        "system": Chat([system, question, answer, *more]),
        "unanswered": Chat([question, answer, more[0]]),
        "prompt": Chat([system, question], add_generation_prompt=True),
        "tool call": Chat([question, call("Zürich")], [TOOL]),
        "tool result": Chat([system, question, call("Zürich"), results[0], answer, *more], [TOOL]),
        "two tools": Chat([question, call("Zürich", "東京"), *results, answer], [TOOL]),
        "undeclared tool": Chat([question, call("Zürich"), results[0], answer]),
        "arguments as text": Chat([question, from_api, results[0], answer], [TOOL]),
        "reasoning": Chat([question, reasoned, more[0], reasoned]),
        "inline reasoning": Chat([question, inline, more[0], inline]),
        "no thinking": Chat([question, answer], variables={"enable_thinking": False}),
        "special tokens": Chat([quoting, answer, quoting, answer]),
        "parts": Chat(parts),
    }


def make_tokenizer(tags: list[str]) -> Tokenizer:
    """A small stand-in for a model's tokenizer, which the wheel lacks. Each tag is a token."""
    config = json.loads(VOCABULARY.read_text(encoding="utf-8"))
    config.update(added_tokens=[], post_processor=None)
    # Real vocabularies have a token for two line breaks, which may straddle the start of a turn.
    config["model"]["vocab"]["ĊĊ"] = len(config["model"]["vocab"])
    config["model"]["merges"].append(["Ċ", "Ċ"])
    tokenizer = Tokenizer.from_str(json.dumps(config))
    tokenizer.add_special_tokens(tags)
    return tokenizer


def convert(message: Message, content: Callable[[Any], Any], as_text: bool) -> Message:
    message = copy.deepcopy(message)
    message["content"] = content(message["content"])
    for tool_call in message.get("tool_calls", []):
        arguments = tool_call["function"]["arguments"]
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        text = json.dumps(arguments, ensure_ascii=False)
        tool_call["function"]["arguments"] = text if as_text else arguments
    return message


def other_forms(chat: Chat) -> Iterator[Chat]:
    """The forms that we give a template if it cannot read `chat`, as docs/chats.md lists them."""
    contents: list[Callable[[Any], Any]] = [
        lambda c: "".join(part["text"] for part in c) if isinstance(c, list) else c or "",
        lambda c: [{"type": "text", "text": c}] if isinstance(c, str) else c,
        lambda c: c or None,
    ]
    for content, as_text in itertools.product(contents, (False, True)):
        yield replace(chat, messages=[convert(m, content, as_text) for m in chat.messages])


class Checker:
    def __init__(self, driver: str, verbose: bool) -> None:
        self.driver = subprocess.Popen(
            [driver], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.verbose = verbose
        self.counts: dict[str, Counter[str]] = {
            check: Counter() for check in ("text", "ids", "targets", "completion")
        }
        self.tokenizer: Any = None
        self.place = ""

    def ask(self, source: str, chats: list[Chat]) -> list[dict[str, Any]]:
        files = {
            "chat_template.jinja": source,
            "tokenizer.json": self.tokenizer.backend_tokenizer.to_str(),
            "tokenizer_config.json": json.dumps(SPECIAL_TOKENS),
        }
        assert self.driver.stdin and self.driver.stdout
        request = {"files": files, "chats": [asdict(chat) for chat in chats]}
        print(json.dumps(request), file=self.driver.stdin, flush=True)
        replies: list[dict[str, Any]] = json.loads(self.driver.stdout.readline())["value"]
        return replies

    def apply(self, chat: Chat, **options: Any) -> Any:
        """What transformers gives, or None if the template fails."""
        try:
            return self.tokenizer.apply_chat_template(
                chat.messages,
                tools=chat.tools,
                add_generation_prompt=chat.add_generation_prompt,
                **chat.variables,
                **options,
            )
        except Exception:  # A template may raise anything.
            return None

    def ids(self, chat: Chat) -> Any:
        return self.apply(chat, return_dict=False)

    def count(self, check: str, outcome: str, detail: str = "") -> None:
        self.counts[check][outcome] += 1
        if outcome == "different" or (self.verbose and detail):
            print(f"{self.place}: {check}: {outcome}: {detail}")

    def show(self, ids: list[int], targets: list[bool]) -> str:
        pieces = [self.tokenizer.decode([i]) for i in ids]
        text = "".join(f"⟦{p}⟧" if target else p for p, target in zip(pieces, targets, strict=True))
        return repr(text.replace("⟧⟦", "")[-500:])

    def compare_targets(self, check: str, ours: dict[str, Any], theirs: list[bool]) -> None:
        if "error" in ours:
            self.count(check, "refused", ours["error"])
        elif ours["value"]["targets"] == theirs:
            self.count(check, "same")
        else:
            ids = ours["value"]["ids"]
            mine, trl = self.show(ids, ours["value"]["targets"]), self.show(ids, theirs)
            self.count(check, "different", f"\n  ours {mine}\n  TRL  {trl}")

    def check_text(self, ours: dict[str, Any], theirs: str | None) -> None:
        if theirs is None:
            if "value" in ours:
                self.count("text", "different", "Jinja2 fails, and we do not")
        elif "error" in ours:
            self.count("text", "refused", ours["error"])
        elif ours["value"] == theirs:
            self.count("text", "same")
        else:
            self.count("text", "different", f"\n  ours   {ours['value']!r}\n  Jinja2 {theirs!r}")

    def check_ids(self, chat: Chat, ours: dict[str, Any]) -> bool:
        """Returns whether they are those of the conversation as it was given."""
        if "error" in ours:
            self.count("ids", "refused", ours["error"])
            return False
        ids = ours["value"]["ids"]
        if ids == self.ids(chat):
            self.count("ids", "same")
            return True
        same = any(ids == self.ids(form) for form in other_forms(chat))
        shown = self.show(ids, ours["value"]["targets"])
        self.count("ids", "same in another form" if same else "different", shown)
        return False

    def check_completion(self, chat: Chat, ours: dict[str, Any]) -> None:
        """Takes the last message as a completion, which starts as in SFTTrainer."""
        prompt = self.ids(replace(chat, messages=chat.messages[:-1], add_generation_prompt=True))
        if prompt is not None and chat.messages[-1]["role"] == "assistant":
            ids = self.ids(chat)
            start = next(
                (i for i, (a, b) in enumerate(zip(prompt, ids, strict=False)) if a != b),
                len(prompt),
            )
            question = chat.messages[-2]["content"]
            if chat.messages[-2]["role"] == "user" and str(question) in self.tokenizer.decode(
                ids[start:]
            ):
                # The template rewrote the prompt. We still keep the prompt out of the targets.
                self.count("completion", "where TRL trains on the prompt")
            else:
                self.compare_targets("completion", ours, [i >= start for i in range(len(ids))])

    def check_template(self, path: Path) -> None:
        source = path.read_text(encoding="utf-8")
        tags = sorted(set(TAG.findall(source)) | set(SPECIAL_TOKENS.values()))
        self.tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=make_tokenizer(tags), chat_template=source, **SPECIAL_TOKENS
        )
        training = source if path.stem.endswith("_training") else self.training_template()

        chats = make_chats(tags)
        for (name, chat), ours in zip(
            chats.items(), self.ask(source, list(chats.values())), strict=True
        ):
            self.place = f"{path.stem}, {name}"
            text = self.apply(chat, tokenize=False)
            self.check_text(ours["text"], text)
            if chat.add_generation_prompt or (text is None and "error" in ours["chat"]):
                continue
            if not self.check_ids(chat, ours["chat"]):
                continue
            self.check_completion(chat, ours["completion"])
            if training and self.apply(chat, tokenize=False, chat_template=training) == text:
                masked = self.apply(chat, chat_template=training, return_assistant_tokens_mask=True)
                self.compare_targets(
                    "targets", ours["chat"], [bit == 1 for bit in masked["assistant_masks"]]
                )

    def training_template(self) -> str | None:
        try:
            training = chat_template_utils.get_training_chat_template(
                self.tokenizer, require_prefix_preservation=False
            )
        except ValueError:  # TRL has none.
            return None
        return str(training) if training else None


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("driver")
    parser.add_argument("names", nargs="*", help="only these templates, such as qwen3")
    parser.add_argument("--verbose", action="store_true", help="also print each refusal")
    args = parser.parse_intermixed_args()

    paths = sorted((Path(chat_template_utils.__file__).parent / "chat_templates").glob("*.jinja"))
    paths = [path for path in paths if not args.names or path.stem in args.names]
    checker = Checker(args.driver, args.verbose)
    for path in paths:
        checker.check_template(path)
    checker.driver.communicate()

    print(f"{len(paths)} templates")
    for check, counts in checker.counts.items():
        print(
            f"{check}: "
            + ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        )
    texts = checker.counts["text"]
    differs = any(counts["different"] for counts in checker.counts.values())
    return 1 if differs or texts["same"] < 0.98 * texts.total() else 0


if __name__ == "__main__":
    sys.exit(main())
