# Keras on ParameterServerStrategy, with every variable split over all servers, left the workers idle with no input wait.
# It was never resolved: the coordinator and the servers' cores both fit, and one run parts them.
model: {parameters: 200k}  # This and all figures are assumed.
training: {batch_size: 64, framework: tensorflow, strategy: ps_async, placement: sharded, steps_per_execution: 1}
cluster:
  workers: {count: 16, gpus: 0, cpus: 8}
  servers: {count: 4, cpus: 4}
observed:
  - {steps_per_second: 60}
  - {steps_per_second: 57, set: {cluster.workers.count: 8}}
