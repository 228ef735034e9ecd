# Written by bench/fit_kernels. hardware/gpu_model.hpp says what these mean, and docs/accuracy.md credits the data.
shape:
  sharpness: 3.866
  narrow_tile_cost: 0.1471
device:
  half_rate_gain: 1.067
  recurrent_tensor_gain: 4.002
filter:
  winograd_width: 131.7
  winograd_pixels: 6450
  tensor_gain: 0.8699
  tensor_strided_gain: 0.6053
memory:
  stream_efficiency: 0.7519
  reduction_efficiency: 0.5201
  cache_gain: 0.1517
  floor_us: 3.679
step:
  bandwidth_exponent: 0.6139
  single_traffic: 1.148
  half_traffic: 1.348
  tf32_exponent: 0.05652
  tensor_balance_exponent: 0.125
  tensor_gain: 1.159
  reduction_traffic: 0.7295
  layout_passes: 0.9456
  power_exponent: 0.2043
product:
  efficiency: 0.7983
  half_depth: 3.141
  half_width: 6.191
  half_tiles: 0.04698
  split_depth: 1454
  memory_efficiency: 0.4441
  floor_us: 15.41
  balance_exponent: 0.5297
  low_power_exponent: 0.1349
tensor_product:
  efficiency: 0.8208
  half_depth: 73.58
  half_width: 15.47
  half_tiles: 0.4582
  split_depth: 3606
  memory_efficiency: 0.7185
  floor_us: 2.437
  balance_exponent: 0.1415
  low_power_exponent: 0.1639
convolution:
  efficiency: 1.082
  half_depth: 16.94
  half_width: 1.033
  half_tiles: 0.319
  split_depth: 2012
  memory_efficiency: 0.6065
  floor_us: 21.63
  balance_exponent: 0.2794
  low_power_exponent: 0.1475
recurrence:
  efficiency: 0.7969
  half_depth: 10.3
  half_width: 42.99
  half_tiles: 0.2204
  split_depth: 919
  memory_efficiency: 1.313
  floor_us: 36.64
  balance_exponent: 0.3517
  low_power_exponent: 0.2
tensor_convolution:
  efficiency: 0.9152
  half_depth: 196.7
  half_width: 32.51
  half_tiles: 0.5806
  split_depth: 3312
  memory_efficiency: 0.8068
  floor_us: 5.179
  balance_exponent: 0.304
  low_power_exponent: 0.2079
forward:
  pointwise: 0.5973
  small: 1.92
  large: 0.9819
  strided: 0.7767
  tensor: 1.272
  traffic: 0.511
input_gradient:
  pointwise: 0.8185
  small: 1.893
  large: 1.014
  strided: 0.4074
  tensor: 1.074
  traffic: 0.9653
weight_gradient:
  pointwise: 0.6403
  small: 1.753
  large: 1.581
  strided: 0.6578
  tensor: 1.116
  traffic: 2.062
Ampere:
  arithmetic: 1.061
  convolution: 0.926
  tensor: 0.9895
  memory: 1.138
  latency: 0.9176
  step_pointwise: 0.918
Hopper:
  arithmetic: 0.9403
  convolution: 1
  tensor: 0.9985
  memory: 1.005
  latency: 1
  step_pointwise: 1.936
Maxwell:
  arithmetic: 0.9111
  convolution: 0.8322
  tensor: 1
  memory: 0.6968
  latency: 0.8527
  step_pointwise: 1
Pascal:
  arithmetic: 1.117
  convolution: 1.101
  tensor: 1
  memory: 0.9914
  latency: 0.9859
  step_pointwise: 1.031
Turing:
  arithmetic: 0.8508
  convolution: 0.9837
  tensor: 1.008
  memory: 1.031
  latency: 1.085
  step_pointwise: 0.6752
Volta:
  arithmetic: 1.157
  convolution: 1.202
  tensor: 1.008
  memory: 1.226
  latency: 1.195
  step_pointwise: 0.5249
