# The constants of the cluster model. docs/scenario.md says what each cost means, and docs/accuracy.md how they were set.
# A cost is taken from the last section that sets it: defaults, transport, interconnect, collectives, framework.
# "fit" marks what bench/fit_constants adjusts, with the value it is pulled toward.

rules:
  typical: {placement: greedy, bucket: 25MiB, local_servers_in_process: true}
  # python/training/device_setter.py; the legacy Keras Adam.
  tensorflow: {placement: round_robin, bucket: 32MiB, fuses_waiting: true, unordered_pulls: true,
               local_servers_in_process: true, dense_adam: true}
  # torch/csrc/distributed/c10d/reducer.hpp
  pytorch: {placement: greedy, first_bucket: 1MiB, bucket: 25MiB}
  # docs/tensor-fusion.rst
  horovod: {placement: greedy, bucket: 128MiB, fuses_waiting: true}
  # BYTEPS_PARTITION_BYTES
  byteps: {placement: partitioned, synchronous_servers: true, bucket: 4MB, message_limit: 4MB}
  # MXNET_KVSTORE_BIGARRAY_BOUND
  mxnet: {placement: partitioned, synchronous_servers: true, bucket: 0B}
  native: {placement: greedy, bucket: 25MiB, batch_below: 256KiB, message_limit: 1MiB, ring_only: true,
           rings_of_machines: true}
  ideal: {placement: round_robin, bucket: 25MiB, ring_only: true}

defaults:
  step_overhead: 500 us
  launch: 20 us
  sync_overhead: 39.2 us  # fit 30us
  jitter: 0.0251  # fit 0.015
  host_noise: 4.46 ms  # fit 5ms
  overlap_cost: 0.232  # fit 0.2
  dispatch: 2.1 ms  # bench/tensorflow_costs.py: the coordinator's CPU time, averaged over 1, 2 and 4 workers
  drift: 4
  server_message: 50 us
  server_rate: 500 MB/s
  server_threads: 4
  worker_message: 20 us
  worker_rate: 2 GB/s
  update_rate: 4 GB/s
  collective_overhead: 30 us
  staged_rate: 1000000 TB/s
  no_peer_share: 0.7
  cpu_flops: 2e10
  disk_rate: 1 GB/s
  model_error: 0.3

transports:
  tcp:
    link_efficiency: 0.956  # 1,448 bytes of payload in a frame of 1,514
    network_hop: 30 us
    collective_rate: 2.27 GB/s  # fit 2.5GB/s
  rdma:
    link_efficiency: 0.96  # Headers on packets of 4 kB, and line coding
    network_hop: 9 us  # With 5 us of latency, the 14 us of NCCL's src/graph/tuning.cc
    collective_rate: 1000000 TB/s

# Hops are NCCL's own (src/graph/tuning.cc). NVLink rates are those of published nccl-tests curves at 25 to 100 MB.
interconnects:
  # Its fitted bus rate is that of rings which cross between sockets, and so through the host in any case.
  pcie3:
    bus_rate: 5.03 GB/s  # fit 6GB/s
    no_peer_share: 1  # fit 0.7
    host_link_rate: 12 GB/s
    host_rate: 42.3 GB/s  # fit 24GB/s
    gpu_hop: 5.7 us
  pcie4: {bus_rate: 14 GB/s, host_link_rate: 24 GB/s, host_rate: 90 GB/s, gpu_hop: 5.7 us}
  pcie5: {bus_rate: 28 GB/s, host_link_rate: 48 GB/s, host_rate: 180 GB/s, gpu_hop: 5.7 us}
  nvlink1: {bus_rate: 30 GB/s, gpu_hop: 3.4 us}
  nvlink2: {bus_rate: 110 GB/s, gpu_hop: 3.4 us}
  nvlink3: {bus_rate: 200 GB/s, gpu_hop: 3.4 us}
  nvlink4: {bus_rate: 330 GB/s, gpu_hop: 3.4 us}
  nvlink5: {bus_rate: 620 GB/s, gpu_hop: 3.4 us}

collectives:
  nccl: {}
  mpi:
    staged_rate: 724 MB/s  # fit 1GB/s
    collective_overhead: 100 us
  gloo:
    staged_rate: 1.5 GB/s
    collective_overhead: 300 us
    network_hop: 265 us  # fit 200us

frameworks:
  typical: {}
  tensorflow:
    launch: 15 us
    sync_overhead: 25.6 us  # fit 30us
    host_noise: 3.99 ms  # fit 5ms
    overlap_cost: 0.255  # fit 0.2
    server_message: 49 us  # bench/tensorflow_costs.py, TensorFlow 2.19
    worker_message: 45 us  # The same
    server_threads: 4.92  # fit 8
    server_rate: 171 MB/s  # fit 300MB/s
  pytorch:
    host_noise: 6.36 ms  # fit 5ms
    sync_overhead: 22 us  # fit 30us
    overlap_cost: 0.156  # fit 0.2
  horovod:
    sync_overhead: 19.1 us  # fit 30us
    host_noise: 10.1 ms  # fit 5ms
    overlap_cost: 0.275  # fit 0.2
    collective_overhead: 155 us  # fit 200us
  byteps:
    overlap_cost: 0.417  # fit 0.2
    server_rate: 2 GB/s
    tcp:
      worker_rate: 3.14 GB/s  # fit 3GB/s
    rdma:
      worker_rate: 20 GB/s
      server_rate: 5 GB/s
  mxnet: {}
  native:
    step_overhead: 100 us
    launch: 5 us
    sync_overhead: 0 s
    jitter: 0.005
    host_noise: 200 us
    overlap_cost: 0
    server_message: 30 us
    server_rate: 2 GB/s
    worker_rate: 2 GB/s
    worker_message: 30 us
    staged_rate: 2 GB/s
    collective_overhead: 50 us
    network_hop: 100 us
    model_error: 0.08
  ideal:
    step_overhead: 0 s
    launch: 0 s
    sync_overhead: 0 s
    jitter: 0
    host_noise: 0 s
    overlap_cost: 0
    dispatch: 0 s
    drift: 1
    model_error: 0
    link_efficiency: 1
    server_message: 0 s
    worker_message: 0 s
    collective_overhead: 0 s
    gpu_hop: 0 s
    network_hop: 0 s
    server_rate: &unlimited 1000000 TB/s
    worker_rate: *unlimited
    update_rate: *unlimited
    collective_rate: *unlimited
    staged_rate: *unlimited
    host_link_rate: *unlimited
    host_rate: *unlimited

simulation:
  noise_period: 50 ms  # A stall needs time to happen in: steps much shorter meet proportionally less of the host's noise.
  tree_efficiency: 0.92  # NCCL's src/graph/tuning.cc

memory:
  gpu_overhead: 800 MiB  # The CUDA context with cuDNN's and cuBLAS's buffers.

# Standard deviations of the logarithm of a speed, for the 80% range.
ranges:
  # Of a device, by where its times come from.
  guessed_model: 1.0
  assumed_cpu: 0.7
  catalog: 0.25
  carried_profile: 0.15
  profile: 0.04
  layer_times: 0.01
  observed: 0.01
  # Of carrying an observation to something else. other_batch is for a factor of e.
  other_gpu: 0.12
  other_precision: 0.2
  other_model: 0.25
  other_batch: 0.05
  # Of communication: model_error times the step's lost share, and times this for a factor of e in devices.
  scale: 0.11
  model_parallel: 0.8  # Times model_error: tensor and pipeline parallelism, whose frameworks we have not fitted.
  drifting: 0.2  # The least model_error of asynchronous workers, who may take turns or collide; from bench/validate.py.
  half_distance: 0.7  # An observed cluster this far away, in factors of e, halves the doubt.
