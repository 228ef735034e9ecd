# Llama 3 8B on four machines: each layer split over four GPUs, four stages, and two replicas.
model:
  transformer: {layers: 32, hidden: 4096, heads: 32, kv_heads: 8, ffn: 14336, gated: true, vocabulary: 128256}
training:
  batch_size: 1
  sequence_length: 4096
  accumulation: 16
  precision: bf16
  optimizer: adam
  framework: pytorch
  parallel: {tensor: 4, pipeline: 4}
cluster:
  workers: {count: 4, instance: p4d.24xlarge}
