# Vision training left its GPUs under-used, because the CPUs could not produce input fast enough.
# Verdict: input, with the rate and the cores that the GPUs need.
model: resnet50  # everything here is assumed
training:
  batch_size: 64
  framework: tensorflow
  input: {samples_per_second_per_cpu: 60}
cluster:
  workers: {gpus: 4, gpu: V100, cpus: 8}
