# An LSTM took 90 s an epoch on an M60, 90 s on a V100, and 112 s on four V100s.
# Verdict: launch. A faster GPU gives nearly nothing, and four are slower at the same global batch.
model:
  input: [100, 32]  # the layers and the batch are assumed
  layers:
    - {type: lstm, units: 64, sequences: false}
    - {type: dense, units: 2}
training: {batch_size: 64, framework: tensorflow}
cluster:
  workers: {gpu: V100}
observed:
  - step_time: 45ms  # 90 s for an assumed 2,000 steps
    set: {cluster.workers.gpu: M60}
