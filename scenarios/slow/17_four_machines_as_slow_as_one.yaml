# pytorch/torchtitan#708: Llama 3 8B on 4 x 8 H100 at 3.2 Tbps did 1,786 tokens/s on each GPU, no more in all than one machine.
# Reported cause: the network is not delivering.
model: llama3-8b
training:
  {batch_size: 1, sequence_length: 8192, precision: bf16, optimizer: adamw, framework: pytorch, strategy: fsdp, recompute: selective}
cluster:
  workers: {count: 4, gpus: 8, gpu: H100}
  network: {bandwidth: 3.2Tbps, transport: rdma}
observed:
  - {tokens_per_second: 57152}
  - {tokens_per_second: 57152, set: {cluster.workers.count: 1}}
