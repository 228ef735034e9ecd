# facebookresearch/dlrm#356: TorchRec with its tables sharded over 8 A100s did 18 steps a second on one machine, and 3 on two
# at 100 Gbps. The exchange of looked-up rows went from 28 to 246 ms.
# Verdict: it fits, and the all-to-all over the network sets the pace. Stay on one machine.
model:  # Sizes assumed: Criteo's 26 features, as one table.
  layers:
    - {type: embedding, name: tables, rows: 200M, width: 128, lookups: 26, gradient: sparse}
    - {type: dense, units: 1024, activation: relu}
    - {type: dense, units: 1024, activation: relu}
    - {type: dense, units: 512, activation: relu}
    - {type: dense, units: 2}
training: {batch_size: 8192, framework: pytorch, strategy: allreduce, embeddings: sharded}  # batch size assumed
cluster:
  workers: {count: 2, gpus: 8, gpu: A100}
  network: {bandwidth: 100Gbps}
