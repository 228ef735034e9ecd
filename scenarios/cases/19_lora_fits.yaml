# foundation-model-stack/fms-acceleration#14: Mistral 7B with LoRA, 4 x 4,096 tokens on each of two A100s, did 1.55 samples a
# second in 26 GiB, and QLoRA needed 21.
# Verdict: it fits with room to spare, as frozen weights have no gradient and no state.
model: mistral-7b
training:
  batch_size: 4
  sequence_length: 4096
  precision: bf16
  master_weights: false
  optimizer: adamw
  framework: pytorch
  strategy: fsdp
  recompute: full
  lora: {rank: 16, targets: attention}
cluster:
  workers: {gpus: 2, gpu: A100-SXM4-80GB}
