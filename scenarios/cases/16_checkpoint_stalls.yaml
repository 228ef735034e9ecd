# NVIDIA-NeMo/Automodel#635: an 8B model stood still for 27.3 s at each synchronous checkpoint, and 0.54 s at an asynchronous one.
# Verdict: checkpoint, with the stalls in the time to finish.
model: llama3-8b
training:
  batch_size: 1
  precision: bf16
  optimizer: adam
  framework: pytorch
  strategy: fsdp
  checkpoint: {interval: 20s, stall: 27.3s}  # interval assumed: about every 100 steps
cluster:
  workers: {instance: p5.48xlarge}  # assumed
goal: {samples: 1M}
