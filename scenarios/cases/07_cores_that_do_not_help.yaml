# MNIST did not speed up from 1 to 28 cores, and two workers on two busy cores took twice as long.
# Verdict: so small a model has no work for more threads. `scalecast calibrate` on this file measures the curve and its knee.
model:
  input: [784]  # assumed: softmax regression
  layers:
    - {type: dense, units: 10}
training: {batch_size: 100, framework: tensorflow, threads: 56}
cluster:
  workers: {gpus: 0, cpus: 28}
