# horovod/horovod#2581: VGG-16 on p3dn.24xlarge did 1,532 images/s on one machine and 547 on two, using 10 of 100 Gbps.
# Verdict: the limit on one TCP connection. Stay on one machine.
model: vgg16
training: {batch_size: 32, framework: horovod, strategy: allreduce}  # batch size assumed
cluster:
  workers: {count: 2, instance: p3dn.24xlarge}
  # Inferred from the 10 Gbps: NCCL opens 16 sockets only where it recognises AWS's network card.
  network: {transport: tcp, streams: 1}
observed:
  - samples_per_second: 1532
    set: {cluster.workers.count: 1}
