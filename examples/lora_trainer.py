"""LoRA on a small Llama with Hugging Face's Trainer, on made-up tokens. It downloads nothing."""

import argparse
import time
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments


class PrintSteps(TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        print(f"step {state.global_step} at {time.perf_counter():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    shape = {"hidden_size": 128, "intermediate_size": 352, "num_hidden_layers": 4, "num_attention_heads": 4}
    base = LlamaForCausalLM(LlamaConfig(**shape, vocab_size=2000, tie_word_embeddings=True))
    model = get_peft_model(base, LoraConfig(r=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"))
    arguments = TrainingArguments(
        "lora-output",
        per_device_train_batch_size=options.batch_size,
        gradient_accumulation_steps=2,
        max_steps=options.steps,
        save_steps=100,
        disable_tqdm=True,
        dataloader_pin_memory=torch.cuda.is_available(),
    )
    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(2000, (4096, 64))]
    Trainer(model, arguments, train_dataset=texts, callbacks=[PrintSteps()]).train()


if __name__ == "__main__":
    main()
