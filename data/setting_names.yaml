# What each framework calls a setting, by scenario key or key=value. `any` serves the frameworks that are not listed.
training.placement=sharded: {tensorflow: variable_partitioner=FixedShardsPartitioner(num_ps), mxnet: MXNET_KVSTORE_BIGARRAY_BOUND=1}
training.placement=partitioned:
  tensorflow: variable_partitioner=MinSizePartitioner(max_shards=num_ps)
  mxnet: MXNET_KVSTORE_BIGARRAY_BOUND
  byteps: BYTEPS_PARTITION_BYTES
training.placement=greedy: {tensorflow: ps_strategy=GreedyLoadBalancingStrategy}
training.sparse_gradients=true: {tensorflow: tf.nn.embedding_lookup on the variable itself, pytorch: nn.Embedding(sparse=True), horovod: sparse_as_dense=False, mxnet: sparse_grad=True}
training.sparse_gradients=false: {tensorflow: tf.convert_to_tensor on the gradient, pytorch: nn.Embedding(sparse=False), horovod: sparse_as_dense=True, mxnet: sparse_grad=False}
training.wire_precision: {pytorch: register_comm_hook with fp16_compress_hook, horovod: compression=hvd.Compression.fp16, byteps: compression=bps.Compression.fp16}
training.bucket_size: {pytorch: bucket_cap_mb, horovod: HOROVOD_FUSION_THRESHOLD, tensorflow: CommunicationOptions(bytes_per_pack)}
training.accumulation: {pytorch: no_sync(), horovod: backward_passes_per_step, byteps: backward_passes_per_step, tensorflow: gradient_accumulation_steps}
training.steps_per_execution: {any: Model.compile(steps_per_execution)}
training.precision: {pytorch: torch.autocast, tensorflow: mixed_precision.set_global_policy, mxnet: amp.init}
training.fused_kernels: {pytorch: torch.compile or CUDA graphs, tensorflow: "XLA, jit_compile=True", mxnet: hybridize(), any: XLA or CUDA graphs}
training.strategy=allreduce: {tensorflow: MirroredStrategy or MultiWorkerMirroredStrategy, pytorch: DistributedDataParallel, mxnet: Horovod}
training.strategy=ps_async: {tensorflow: ParameterServerStrategy, mxnet: kvstore dist_async, byteps: BYTEPS_ENABLE_ASYNC}
training.backup_workers: {tensorflow: SyncReplicasOptimizer(replicas_to_aggregate)}
training.collectives: {pytorch: init_process_group(backend), horovod: HOROVOD_GPU_OPERATIONS=NCCL, tensorflow: CommunicationImplementation.NCCL}
training.input.samples_per_second_per_host: {pytorch: DataLoader(num_workers), tensorflow: num_parallel_calls and prefetch}
training.checkpoint.stall: {pytorch: torch.distributed.checkpoint.async_save, tensorflow: CheckpointOptions(enable_async)}
cluster.network.streams: {any: NCCL_SOCKET_NTHREADS and NCCL_NSOCKS_PERTHREAD}
training.optimizer=sparse_adam: {tensorflow: LazyAdam, pytorch: torch.optim.SparseAdam, mxnet: lazy_update=True}
training.optimizer=adagrad: {tensorflow: keras.optimizers.Adagrad, pytorch: torch.optim.Adagrad}
training.embeddings=sharded: {any: TorchRec's DistributedModelParallel}
