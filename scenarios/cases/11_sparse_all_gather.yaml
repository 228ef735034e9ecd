# NVIDIA/OpenSeq2Seq#204: Transformer-big did 795 samples/s on 8 GPUs and 804 on 32; a sparse gradient was all-gathered.
# Verdict: here sparse is the slow path, since every worker gets every other's rows. Dense wins from a few workers on.
model:
  layers:
    # Lookups assumed. The table is shared with the output layer, whose gradient adds a row for every word on each GPU.
    - {type: embedding, name: embedding, rows: 32768, width: 1024, lookups: 300, gradient: sparse}
    - {name: encoder, parameters: 76M, forward: 150ms}  # times assumed
    - {name: decoder, parameters: 101M, forward: 200ms}
training: {batch_size: 128, framework: horovod, strategy: allreduce}  # batch size assumed
cluster:
  workers: {count: 4, instance: p3.16xlarge}
