# The walk-through's job, as its owner believes it to be. It and its log, fine_tune.log, are made up.
model: llama3-8b
training: {batch_size: 1, sequence_length: 4096, precision: bf16, optimizer: adamw, framework: pytorch, strategy: fsdp}
cluster:
  workers: {count: 2, instance: p4de.24xlarge}
