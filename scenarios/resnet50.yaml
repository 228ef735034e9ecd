# One speed from a log, and the question what a cluster would do.
model: resnet50
training: {batch_size: 64, framework: pytorch, strategy: allreduce}
cluster:
  workers: {count: 4, instance: p3.8xlarge}
observed:
  - samples_per_second: 360
    set: {training.strategy: single}
goal: {samples: 115M, deadline: 24h}  # 90 epochs of ImageNet
