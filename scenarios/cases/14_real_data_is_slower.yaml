# horovod/horovod#779: ResNet-50 on p3.16xlarge did 872 images/s a GPU on synthetic data, and 200 to 300 on real data.
# Verdict: input.
model: resnet50
training:
  batch_size: 256  # assumed
  precision: fp16
  framework: horovod
  input: {samples_per_second_per_host: 2000}  # 250 for each GPU
cluster:
  workers: {instance: p3.16xlarge}
observed:
  - samples_per_second: 6976
    set: {training.input: null}
