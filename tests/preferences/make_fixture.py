"""Writes fixture/: a small model, pairs, and what TRL's DPOTrainer makes of them in 5 steps.

With the Python of bench/environment.yml, in the root: python -m tests.preferences.make_fixture
"""

import json
import random
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
import trl
from datasets import Dataset

FIXTURE = Path(__file__).parent / "fixture"
TOKENIZER = Path(__file__).parents[1] / "data/tokenizer/fixture/smollm2.json"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WORDS = ["the", "then", "there", "in", "is", "an", "and", "cat", "café", "cafè", "12", "no"]
# Training has steps of 4, 4, 2, 4 and 4 pairs, and the last 3 pairs are for validation.
PAIRS, HELD_OUT, BATCH, STEPS = 13, 3, 4, 5
BETA, RATE = 0.3, 0.02

Row = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """A run. TRL's max_length is one more than `sequence_length`, which counts inputs."""

    data: str
    sequence_length: int = 160
    adapter: str | None = None


CASES = {
    "plain": Case("plain"),
    "cut": Case("plain", sequence_length=18),
    "transcripts": Case("transcripts"),
    "chat": Case("chat"),
    "whole_chats": Case("whole_chats"),
    "new_adapter": Case("plain", adapter="new_adapter"),
    "trained_adapter": Case("whole_chats", adapter="trained_adapter"),
}


def words(most: int) -> str:
    return " ".join(random.choices(WORDS, k=random.randint(1, most)))


def turn(role: str, most: int) -> Row:
    return {"role": role, "content": words(most)}


def plain() -> Row:
    # A prompt that ends in a space, or inside a word, shares a token with an answer.
    prompt = words(3) + random.choice([" ", " the", ":"])
    return {"prompt": prompt, "chosen": words(9), "rejected": words(9)}


def transcripts() -> Row:
    start = f"Human: {words(3)}\nAssistant:{random.choice([' ', ' caf'])}"
    return {
        side: start + random.choice(["é ", "è ", "the "]) + words(5)
        for side in ("chosen", "rejected")
    }


def chat() -> Row:
    earlier = [turn("system", 2), turn("user", 2), turn("assistant", 2)] * random.randint(0, 1)
    later = [turn("user", 2), turn("assistant", 2)] * random.randint(0, 1)
    return {
        "prompt": [*earlier, turn("user", 3)],
        "chosen": [turn("assistant", 6), *later],
        "rejected": [turn("assistant", 6)],
    }


def whole_chats() -> Row:
    """The columns of UltraFeedback."""
    question = turn("user", 4)
    chosen = [question, turn("assistant", 8)]
    rejected = [question, turn("assistant", 8)]
    return {
        "prompt": question["content"],
        "chosen": chosen,
        "rejected": rejected,
        "messages": chosen,
        "score_chosen": 8.0,
    }


def write_model() -> None:
    folder = FIXTURE / "model"
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(TOKENIZER), eos_token="<|im_end|>", pad_token="<|endoftext|>"
    )
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    shutil.copy(TOKENIZER, folder / "tokenizer.json")
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=12,
        intermediate_size=19,
        num_hidden_layers=2,
        num_attention_heads=3,
        num_key_value_heads=1,
        tie_word_embeddings=True,
        initializer_range=0.2,
        eos_token_id=tokenizer.eos_token_id,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    for name in ("new_adapter", "trained_adapter"):
        options = peft.LoraConfig(
            r=2,
            lora_alpha=8,
            lora_dropout=0.2,  # DPO must switch it off.
            target_modules=["q_proj", "v_proj", "down_proj"],
            init_lora_weights=name == "new_adapter",
            task_type="CAUSAL_LM",
        )
        base = transformers.AutoModelForCausalLM.from_pretrained(folder)
        base.name_or_path = ""
        peft.get_peft_model(base, options).save_pretrained(FIXTURE / name)
        (FIXTURE / name / "README.md").unlink()


def train(case: Case, rows: list[Row], scratch: str) -> Row:
    model = transformers.AutoModelForCausalLM.from_pretrained(FIXTURE / "model")
    if case.adapter:
        model = peft.PeftModel.from_pretrained(model, FIXTURE / case.adapter, is_trainable=True)
    # The trainer takes any prompt for a list of messages. This drops one that is not.
    rows = [trl.data_utils.maybe_extract_prompt(r) if "messages" in r else r for r in rows]
    trainer = trl.DPOTrainer(
        model,
        args=trl.DPOConfig(
            scratch,
            beta=BETA,
            max_length=case.sequence_length + 1,
            per_device_train_batch_size=BATCH,
            max_steps=STEPS,
            train_sampling_strategy="sequential",
            optim="sgd",
            learning_rate=RATE,
            lr_scheduler_type="constant",
            max_grad_norm=1e9,
            bf16=False,
            use_cpu=True,
            gradient_checkpointing=False,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
        train_dataset=Dataset.from_list(rows[:-HELD_OUT]),
        eval_dataset=Dataset.from_list(rows[-HELD_OUT:]),
        processing_class=transformers.AutoTokenizer.from_pretrained(FIXTURE / "model"),
    )
    assert len(trainer.train_dataset) + len(trainer.eval_dataset) == PAIRS
    trainer.train()
    steps = trainer.state.log_history[:STEPS]
    final = trainer.evaluate()
    names = {
        "loss": "loss",
        "reward_margin": "rewards/margins",
        "reward_accuracy": "rewards/accuracies",
    }
    return {
        "data": case.data,
        "sequence_length": case.sequence_length,
        "adapter": case.adapter,
        "steps": {
            ours: [step[theirs] for step in steps]
            for ours, theirs in {**names, "grad_norm": "grad_norm"}.items()
        },
        "validation": {ours: final["eval_" + theirs] for ours, theirs in names.items()},
        "ids": [
            {part: row[part + "_ids"] for part in ("prompt", "chosen", "rejected")}
            for row in trainer.train_dataset
            if not case.adapter
        ],
    }


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    shutil.rmtree(FIXTURE, ignore_errors=True)
    write_model()
    data = {
        form.__name__: [form() for _ in range(PAIRS)]
        for form in (plain, transcripts, chat, whole_chats)
    }
    data["whole_chats"][5]["rejected"] = data["whole_chats"][5]["chosen"]
    for name, rows in data.items():
        (FIXTURE / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    made_with = f"TRL {trl.__version__}, PEFT {peft.__version__}, PyTorch {torch.__version__}"
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            record = {"made_with": made_with, **train(case, data[case.data], scratch)}
        (FIXTURE / f"{name}.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
