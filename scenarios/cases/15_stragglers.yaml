# horovod/horovod#675: on 4 GPUs a usual step took 0.7 s, but uneven waits for data made the mean 2.77 s.
# Verdict: stragglers. Asynchronous training or backup workers recover much of it.
model: resnet50  # assumed
training:
  batch_size: 64  # assumed
  framework: horovod
  stragglers: {probability: 0.1, delay: 6s}  # assumed, to give that mean
cluster:
  workers: {count: 4, gpu: P100}  # assumed
observed:
  - step_time: 700ms
    set: {training.stragglers: null}
