# Keras on ParameterServerStrategy, with every variable split over all servers, left the workers idle with no input wait.
# Verdict: the coordinator. Once it hands out many steps at a time, the messages for all those tiny shards are next.
model:
  input: [64]  # everything below is assumed
  layers:
    - {type: dense, units: 64, activation: relu}
    - {type: batch_norm}
    - {type: dense, units: 64, activation: relu}
    - {type: dense, units: 2}
training: {batch_size: 256, framework: tensorflow, strategy: ps_async, placement: sharded, steps_per_execution: 1}
cluster:
  workers: {count: 32, gpus: 0, cpus: 4}
  servers: {count: 4, cpus: 4}
