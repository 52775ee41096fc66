"""Writes expected.jsonl: what Jinja2, as transformers sets it up, makes of cases.txt.

The first line holds the variables. Each other line holds a template and its text,
or null if Jinja2 refuses it. Run this with transformers and Jinja2 installed.
"""

import copy
import json
from datetime import datetime
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

HERE = Path(__file__).parent
NOW = datetime(2024, 3, 5, 14, 7, 9)
VARIABLES = {
    "n": 5,
    "text": "héllo WÖRLD 😀",
    "numbers": [3, 1, 2],
    "nested": [[1, 2], [3, 4]],
    "user": {"name": "Zoë", "age": None, "items": 1.5, "pop": True, "_id": 7},
    "messages": [
        {"role": "user", "content": "Hi\n"},
        {"role": "assistant", "content": "你好", "calls": [{"name": "f", "arguments": {}}]},
    ],
}


def render(source: str) -> str | None:
    variables = copy.deepcopy(VARIABLES)  # Jinja2's `indent` changes a list before it fails.
    try:
        return str(_compile_jinja_template(source).render(variables, strftime_now=NOW.strftime))
    except Exception:  # A template can raise any of Python's errors.
        return None


def main() -> None:
    rows: list[object] = [VARIABLES]
    for line in (HERE / "cases.txt").read_text(encoding="utf-8").split("\n"):
        if line and not line.startswith("#"):
            source = line.replace("⏎", "\n").replace("␍", "\r")
            rows.append([source, render(source)])
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    (HERE / "expected.jsonl").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
