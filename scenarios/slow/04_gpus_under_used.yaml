# Vision training left its GPUs under-used.
# Reported cause: the input pipeline.
model: resnet50  # This and all figures are assumed.
training: {batch_size: 64, framework: tensorflow}
cluster:
  workers: {gpus: 4, gpu: V100}
observed:
  - samples_per_second: 420
