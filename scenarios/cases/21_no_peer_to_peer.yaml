# huggingface/transformers#9371: GPT-2 on two RTX 3090s did 20.4 steps a second on one, 12.0 under DataParallel, 14.8 under DDP
# with NVLink, and 6.7 with peer-to-peer turned off.
# Verdict: without peer-to-peer the gradients cross the host, and two GPUs are slower than one. DataParallel is slower than DDP.
model: gpt2
training: {batch_size: 4, sequence_length: 128, precision: tf32, optimizer: adam, framework: pytorch}  # tf32 assumed
cluster:
  workers: {gpus: 2, gpu: RTX3090, interconnect: nvlink3, peer_to_peer: false}
observed:
  - steps_per_second: 20.448
    set: {cluster.workers.gpus: 1}
