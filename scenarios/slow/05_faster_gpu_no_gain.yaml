# An LSTM took 90 s an epoch on an M60, 90 s on a V100, and 112 s on four V100s.
# Reported cause: launches.
model: {parameters: 200k}  # a guess
training: {batch_size: 128, sequence_length: 50, framework: tensorflow}  # assumed, as are 1,000 steps an epoch
cluster:
  workers: {gpu: V100}
observed:
  - {step_time: 90ms, set: {cluster.workers.gpu: M60}}
  - {step_time: 90ms}
  - {step_time: 112ms, set: {cluster.workers.gpus: 4, training.batch_size: 32}}
