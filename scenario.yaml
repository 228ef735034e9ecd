# Check the lines marked "assumed". docs/scenario.md lists every key.
# This job learns from preferences or rewards, which is not modelled: every figure is that of plain fine-tuning, and too good. DPO runs two sequences for each sample, and a reference model besides; PPO and GRPO also generate.
model:
  name: llama3-8b
training:
  batch_size: 2
  accumulation: 8
  sequence_length: 2048
  precision: bf16
  optimizer: adamw            # the trainer's default
  framework: pytorch          # the trainer's default
  recompute: full             # the trainer's default
  lora:
    rank: 16
    targets: all
    also_trains: both
  objective: preferences
cluster:
  workers:
    gpu: H100                 # assumed: for `simulate`; `choose` tries them all
