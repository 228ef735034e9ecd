# A small Q-learning CNN took 21 ms a step on a Titan X at 15 to 30% utilisation, with 1 ms of batch preparation.
# Verdict: launch, not input.
model:
  input: [84, 84, 4]  # the layers are assumed: those of DQN
  layers:
    - {type: convolution, filters: 32, kernel: 8, stride: 4, activation: relu}
    - {type: convolution, filters: 64, kernel: 4, stride: 2, activation: relu}
    - {type: convolution, filters: 64, kernel: 3, activation: relu}
    - {type: dense, units: 512, activation: relu}
    - {type: dense, units: 6}
training:
  batch_size: 32  # assumed
  framework: tensorflow
  input: {samples_per_second_per_host: 32000}
cluster:
  workers: {gpu: TitanX}
observed:
  - step_time: 21ms
