# Written by bench/fit_kernels. model/timing/gpu_model.hpp says what these mean, and docs/accuracy.md credits the data.
shape:
  sharpness: 3.882
  narrow_tile_cost: 0.1475
device:
  half_rate_gain: 1.067
filter:
  winograd_width: 131.7
  winograd_pixels: 6450
  tensor_gain: 0.8702
  tensor_strided_gain: 0.6055
memory:
  stream_efficiency: 0.7524
  reduction_efficiency: 0.5206
  cache_gain: 0.1542
  floor_us: 3.733
step:
  bandwidth_exponent: 0.6143
  single_traffic: 1.146
  half_traffic: 1.344
  tf32_exponent: 0.05696
  tensor_balance_exponent: 0.125
  tensor_gain: 1.153
  reduction_traffic: 0.7289
  layout_passes: 0.9434
  power_exponent: 0.2039
product:
  efficiency: 0.7982
  half_depth: 3.136
  half_width: 6.213
  half_tiles: 0.04708
  split_depth: 1453
  memory_efficiency: 0.4437
  floor_us: 15.36
  balance_exponent: 0.5296
  low_power_exponent: 0.1352
tensor_product:
  efficiency: 0.8214
  half_depth: 71.81
  half_width: 15.71
  half_tiles: 0.4655
  split_depth: 4074
  memory_efficiency: 0.7183
  floor_us: 2.31
  balance_exponent: 0.1418
  low_power_exponent: 0.1634
convolution:
  efficiency: 1.083
  half_depth: 16.95
  half_width: 1.029
  half_tiles: 0.3207
  split_depth: 1998
  memory_efficiency: 0.6055
  floor_us: 21.54
  balance_exponent: 0.2801
  low_power_exponent: 0.1471
recurrence:
  efficiency: 0.8061
  half_depth: 10.17
  half_width: 44.8
  half_tiles: 0.1983
  split_depth: 948.8
  memory_efficiency: 1.386
  floor_us: 39.33
  balance_exponent: 0.3453
  low_power_exponent: 0.2
tensor_convolution:
  efficiency: 0.9186
  half_depth: 196.7
  half_width: 32.48
  half_tiles: 0.581
  split_depth: 3315
  memory_efficiency: 0.806
  floor_us: 5.135
  balance_exponent: 0.3057
  low_power_exponent: 0.2115
forward:
  pointwise: 0.5971
  small: 1.92
  large: 0.9829
  strided: 0.7766
  tensor: 1.274
  traffic: 0.513
input_gradient:
  pointwise: 0.818
  small: 1.893
  large: 1.015
  strided: 0.4074
  tensor: 1.076
  traffic: 0.9659
weight_gradient:
  pointwise: 0.6398
  small: 1.752
  large: 1.582
  strided: 0.6574
  tensor: 1.117
  traffic: 2.058
Ampere:
  arithmetic: 1.061
  convolution: 0.9259
  tensor: 0.9931
  memory: 1.138
  latency: 0.9184
  step_pointwise: 0.9144
Hopper:
  arithmetic: 0.9402
  convolution: 1
  tensor: 1
  memory: 1.006
  latency: 1.001
  step_pointwise: 1.931
Maxwell:
  arithmetic: 0.9106
  convolution: 0.8321
  tensor: 1
  memory: 0.6978
  latency: 0.8555
  step_pointwise: 1
Pascal:
  arithmetic: 1.118
  convolution: 1.101
  tensor: 1
  memory: 0.9908
  latency: 0.9905
  step_pointwise: 1.034
Turing:
  arithmetic: 0.8511
  convolution: 0.9835
  tensor: 1.008
  memory: 1.031
  latency: 1.086
  step_pointwise: 0.6774
Volta:
  arithmetic: 1.156
  convolution: 1.203
  tensor: 1.003
  memory: 1.224
  latency: 1.183
  step_pointwise: 0.527
