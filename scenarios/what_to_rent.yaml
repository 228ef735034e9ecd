# The least that `choose` needs. With no `search`, it tries the catalog's machines.
model: bert-base
training: {batch_size: 32, precision: fp16, optimizer: adam}
goal: {samples: 250M, deadline: 48h}
