shape: {sharpness: 2, split_depth: 2000, tile: 30}
device: {low_power_exponent: 0.3, balance_exponent: 0.15, tensor_balance_exponent: 0.3, half_rate_gain: 1.5}
filter: {winograd_gain: 1, winograd_width: 50, large_gain: 1, strided_gain: 0.9, tensor_gain: 1.1}
memory: {stream_efficiency: 0.85, reduction_efficiency: 0.6, half_reduction_efficiency: 0.5, floor_us: 4}
recurrence: {floor_us: 5}
product: {efficiency: 0.92, half_depth: 10, half_width: 5, half_tiles: 0.5, memory_efficiency: 0.8, floor_us: 8}
tensor_product: {efficiency: 0.8, half_depth: 50, half_width: 10, half_tiles: 0.5, memory_efficiency: 0.8, floor_us: 6}
convolution: {efficiency: 0.8, half_depth: 10, half_width: 5, half_tiles: 0.5, memory_efficiency: 0.7, floor_us: 15}
tensor_convolution: {efficiency: 0.6, half_depth: 50, half_width: 10, half_tiles: 0.5, memory_efficiency: 0.7, floor_us: 15}
