# NVIDIA/DALI#1834: one V100 trained on 150 images a second, and eight on 200.
# Reported cause: the input, which was decoded on the CPUs.
model: resnet50
training: {batch_size: 128, precision: fp16, framework: pytorch}  # batch size assumed
cluster:
  workers: {gpus: 8, gpu: V100}
observed:
  - {samples_per_second: 200}
  - {samples_per_second: 150, set: {cluster.workers.gpus: 1}}
