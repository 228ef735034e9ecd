# hiyouga/LlamaFactory#4620: LoRA on all layers of Qwen-14B, under ZeRO-3 with offload, ran ten times slower on two machines of
# one A10 each, at 150 MB/s, than on two A10s in one machine.
# Verdict: it runs, but its frozen weights are gathered over the link in every pass. QLoRA without sharding avoids that.
model:
  transformer: {layers: 40, hidden: 5120, heads: 40, ffn: 13696, gated: true, vocabulary: 152064}
training:
  batch_size: 1  # assumed, as is the length
  sequence_length: 1024
  precision: bf16
  optimizer: adamw
  framework: deepspeed
  strategy: fsdp
  offload: all
  recompute: full
  lora: {rank: 8, targets: all}
cluster:
  workers: {count: 2, gpus: 1, gpu: A10}
  network: {bandwidth: 150MB/s}
