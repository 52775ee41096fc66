"""Writes fixture/, three small SentencePiece models, and the ids that the first should give.

With sentencepiece and tokenizers installed, in the root: python -m tests.models.hf.make_fixture
"""

import io
import json
from pathlib import Path
from typing import Any

import sentencepiece  # type: ignore[import-not-found, unused-ignore]

from tests.data.tokenizer.make_fixture import CORPUS, TEXTS

FIXTURE = Path(__file__).parent / "fixture"


def train(name: str, **settings: object) -> Any:
    like_llama = {
        "model_type": "bpe",
        "vocab_size": 480,
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "user_defined_symbols": ["<tool>"],
    }
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS.splitlines()),
        model_writer=model,
        minloglevel=2,
        **like_llama | settings,
    )
    (FIXTURE / name).write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def main() -> None:
    FIXTURE.mkdir(exist_ok=True)
    processor = train("tokenizer.model")
    train("unigram.model", model_type="unigram", hard_vocab_limit=False)
    train("collapsing.model", remove_extra_whitespaces=True)
    # SentencePiece spells out a control token, where transformers gives its id.
    texts = [text for text in [*TEXTS, *CORPUS.splitlines()] if "<s>" not in text]
    rows = ",\n".join(json.dumps([text, processor.encode(text)]) for text in texts)
    (FIXTURE / "expected.json").write_text(f'{{"cases":[\n{rows}\n]}}\n')


if __name__ == "__main__":
    main()
