# The main job, as scripts/demo runs it: a text classifier whose embedding is nearly all of its weights.
# It is calibrated on this machine, so the workers below are machines like this one.
model:
  name: text classifier
  layers:
    - {type: embedding, name: words, rows: 30000, width: 64, lookups: 64}
    - {type: dense, units: 256, activation: relu}
    - {type: dense, units: 256, activation: relu}
    - {type: dense, units: 10}
training: {batch_size: 1024, framework: native, strategy: ps_async, placement: sharded}
cluster:
  workers: {count: 2, gpus: 0, cpus: 2, price: 0.10}
  servers: {count: 1, cpus: 2, price: 0.10}
  network: {bandwidth: 10Gbps}
search:
  cluster.workers.count: [1, 2, 4, 8, 16]
  cluster.servers.count: [1, 2, 4]
  cluster.network.bandwidth: [1Gbps, 10Gbps]
goal: {minimize: time, samples: 2000M, budget: 25}
