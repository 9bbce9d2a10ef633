"""A Hugging Face script that knows nothing of Ascend trains on the emulator as it does on the CPU."""

import json
import os
import subprocess
import sys

import pytest

SCRIPT = """
import json, sys, torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed

set_seed(0)
sizes = dict(vocab_size=64, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4)
model = LlamaForCausalLM(LlamaConfig(**sizes, num_key_value_heads=2, initializer_range=0.2)).bfloat16()
model = get_peft_model(model, LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM"))
data = [dict(input_ids=row, labels=row) for row in torch.randint(64, (8, 12))]
arguments = TrainingArguments(
    sys.argv[1], bf16=True, gradient_checkpointing=True, gradient_accumulation_steps=2, per_device_train_batch_size=4,
    learning_rate=1e-2, max_steps=6, logging_steps=1, save_steps=3, use_cpu="cpu" in sys.argv, report_to=[],
)
if "jumar" in sys.argv:
    model.compile(backend="jumar", options={"strict": True})
trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data)
trainer.train(f"{sys.argv[1]}/checkpoint-3" if "resume" in sys.argv else None)
losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry] + [trainer.evaluate()["eval_loss"]]
print(json.dumps([model.device.type, losses]))
"""


def train(folder, *arguments, **settings):
    command = [sys.executable, "-c", SCRIPT, folder, *arguments]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_lora_with_bfloat16_and_checkpointing(tmp_path):
    device, losses = train(tmp_path / "npu")
    _, expected = train(tmp_path / "cpu", "cpu", TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert device == "npu"
    assert expected[0] - expected[-1] > 0.5
    assert losses == pytest.approx(expected, abs=0.02)


def test_a_compiled_model_resumes_from_a_checkpoint(tmp_path):
    _, expected = train(tmp_path / "cpu", "cpu", TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    for flags in (["jumar"], ["jumar", "resume"]):
        assert train(tmp_path / "npu", *flags) == ["npu", pytest.approx(expected, abs=0.02)]
