"""Fine-tunes a pretrained language model with Hugging Face's `Trainer` and LoRA, with Jumar and eagerly.

    python examples/pytorch/lora.py [--model NAME]

It needs transformers, accelerate and peft, and downloads the weights (distilbert/distilgpt2, Apache 2.0). It runs on
`npu` tensors if torch_npu is installed, and otherwise on the CPU. It fails if the losses part by over 2%.
"""

from __future__ import annotations

import argparse
import tempfile

import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
    set_seed,
)

NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight"]
# They differ in length, and so does each padded batch.
TEXTS = [f"Count down from {NUMBERS[start]}: {', '.join(NUMBERS[start::-1])}." for start in range(len(NUMBERS))]


def train(name: str, steps: int, *, with_jumar: bool) -> list[float]:
    """Returns the loss of each step, and then that of an evaluation."""
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    # Two runs can be compared only without dropout, since Jumar draws other masks.
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    model = get_peft_model(model, LoraConfig(r=8, target_modules="all-linear", task_type="CAUSAL_LM"))
    if with_jumar:
        model.compile(backend="jumar", options={"strict": True})

    data = [tokenizer(text) for text in TEXTS]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            max_steps=steps,
            learning_rate=1e-3,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            gradient_checkpointing=True,
            bf16=True,
            use_cpu=not torch.accelerator.is_available(),
            logging_steps=1,
            save_strategy="no",
        )
        collator = DataCollatorForLanguageModeling(tokenizer, mlm=False)
        trainer = Trainer(model, arguments, collator, train_dataset=data, eval_dataset=data)
        trainer.train()
        losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        return [*losses, trainer.evaluate()["eval_loss"]]


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes a language model with LoRA, with Jumar and eagerly.")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--steps", type=int, default=6)
    args = parser.parse_args()

    losses = [train(args.model, args.steps, with_jumar=with_jumar) for with_jumar in (False, True)]
    print("      step    eager    jumar  difference")
    for step, eager, ours in zip([*range(1, args.steps + 1), "evaluation"], *losses, strict=True):
        print(f"{step:>10} {eager:8.4f} {ours:8.4f} {abs(ours / eager - 1):11.2%}")
        if not abs(ours / eager - 1) <= 0.02:
            raise SystemExit("the losses have parted")


if __name__ == "__main__":
    main()
