#include "exec/device/conformance.hpp"

#include <fmt/core.h>

#include <numeric>

#include "exec/device/device_variable.hpp"
#include "exec/device/kernel_rig.hpp"
#include "exec/device/numbers.hpp"
#include "exec/device/reference.hpp"
#include "exec/device/routines.hpp"

namespace scalecast {
namespace {

constexpr Count batch = 3;

/// Odd sizes catch mixed-up axes and unfinished vectors. The large ones are shared out among threads and blocks.
std::vector<Operation> sample_operations() {
  using op::Function;
  return {op::Dense{1, 7, 5, true},
          op::Dense{37, 8, 88, true},
          op::Dense{2, 16, 8, false},
          op::Convolution{{7, 3, 1, 1, 1}, {6, 3, 1, 1, 1}, 3, 8, 1, true},
          op::Convolution{{6, 3, 2, 0, 1}, {5, 2, 1, 0, 1}, 8, 16, 1, false},
          op::Convolution{{4, 1, 2, 0, 0}, {5, 1, 2, 0, 0}, 16, 24, 1, false},
          op::Convolution{{4, 1, 1, 0, 0}, {5, 3, 1, 1, 1}, 8, 16, 2, true},
          op::Convolution{{5, 3, 1, 1, 1}, {4, 3, 1, 1, 1}, 8, 8, 8, false},
          op::Pooling{{7, 3, 2, 1, 1}, {6, 3, 2, 1, 1}, 8, false},
          op::Pooling{{6, 3, 2, 0, 1}, {5, 2, 2, 0, 1}, 5, false},
          op::Pooling{{5, 3, 1, 1, 1}, {4, 2, 2, 0, 0}, 8, true},
          op::Pooling{{12, 12}, {}, 8, true},
          op::BatchNorm{10, 8},
          op::BatchNorm{1, 5},
          op::LayerNorm{3, 21, false},
          op::LayerNorm{1, 141, true},
          op::Activation{2801, Function::relu},
          op::Activation{37, Function::gelu},
          op::Activation{37, Function::tanh},
          op::Activation{37, Function::sigmoid},
          op::Activation{37, Function::silu},
          op::Add{37},
          op::Multiply{37},
          op::Concatenate{2, {3, 9, 1}},
          op::Slice{2, 11, 3, 5},
          op::Dropout{101, 0.25},
          op::Embedding{7, 600, 5, false},
          op::Embedding{7, 6, 5, true},
          op::Lstm{4, 5, 6, 2},
          op::Lstm{1, 8, 8, 1},
          op::Attention{5, 2, 2, 8, false},
          op::Attention{6, 4, 2, 3, true},
          op::CrossEntropy{1, 10},
          op::CrossEntropy{2, 1401}};
}

/// Of the largest expected value.
double tolerance(Precision precision) {
  return precision == Precision::fp32 ? 2e-4 : precision == Precision::bf16 ? 4e-2 : 8e-3;
}

/// Exact in every precision, never zero, and all different within 251 places: no rounding can flip a maximum.
Values exact_values(Count count, Count salt, double scale) {
  Values values;
  for (Count i = 0; i < count; ++i)
    values.push_back(scale * static_cast<double>(2 * ((i * 97 + salt * 31) % 251) - 251) / 128);
  return values;
}

template <class Work>
void in_type_of(Precision precision, Work work) {
  precision == Precision::fp16 ? work(Half()) : precision == Precision::bf16 ? work(BrainFloat()) : work(0.0F);
}

void write(Device& device, const void* tensor, const Values& values, Precision precision) {
  in_type_of(precision, [&]<class T>(T /*type*/) {
    std::vector<T> stored(values.size());
    for (size_t i = 0; i < values.size(); ++i) narrow(static_cast<float>(values[i]), stored[i]);
    device.upload(const_cast<void*>(tensor), stored.data(), stored.size() * sizeof(T));
  });
}

Values read(Device& device, const void* tensor, size_t count, Precision precision) {
  Values values;
  device.synchronize();
  in_type_of(precision, [&]<class T>(T /*type*/) {
    std::vector<T> stored(count);
    device.download(stored.data(), tensor, count * sizeof(T));
    for (const T value : stored) values.push_back(widened(value));
  });
  return values;
}

void expect_close(const std::string& what, const Values& found, const Values& expected, double share) {
  double largest = 1e-3;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(found[i] - expected[i]) <= share * largest) continue;
    throw RunError(fmt::format("{}: {:.6g} in place of {:.6g}", what, found[i], expected[i]));
  }
}

class OperationCheck {
 public:
  OperationCheck(Device& device, const Operation& operation, Precision precision)
      : device_(device),
        operation_(operation),
        precision_(precision),
        rig_(device, {operation, Pass::backward, batch, precision}),
        given_{batch, {}, {}, rig_.ids(), rig_.labels()} {}

  void run() {
    const Tensors& tensors = rig_.tensors();
    Count salt = 0;
    for (size_t i = 0; i < tensors.input_gradients.size(); ++i) {
      given_.inputs.push_back(exact_values(batch * tensor_sizes(operation_).inputs[i], ++salt, 1));
      write(device_, tensors.inputs[i], given_.inputs[i], precision_);
    }
    for (const Shape& shape : variable_shapes(operation_)) {
      given_.weights.push_back(exact_values(element_count(shape), ++salt, 0.25));
      write(device_, tensors.weights[given_.weights.size() - 1], given_.weights.back(), Precision::fp32);
    }
    const Values expected = reference_forward(operation_, given_);
    const bool is_loss = std::holds_alternative<op::CrossEntropy>(operation_);
    pull_ = is_loss ? Values(expected.size(), 1.0 / static_cast<double>(expected.size()))
                    : exact_values(std::ssize(expected), ++salt, 1);
    write(device_, tensors.output_gradient, pull_, precision_);
    for (int round = 0; round < 2; ++round) {  // The second shows whether the first left anything behind.
      rig_.forward();
      rig_.backward();
    }
    const Values output = read(device_, tensors.output, expected.size(), is_loss ? Precision::fp32 : precision_);
    expect_close("output", output, expected, tolerance(precision_));
    for (size_t i = 0; i < given_.inputs.size(); ++i) {
      const Values found = read(device_, tensors.input_gradients[i], given_.inputs[i].size(), precision_);
      expect_gradient(fmt::format("gradient of input {}", i), found, given_.inputs[i]);
    }
    for (size_t i = 0; i < given_.weights.size(); ++i) {
      expect_gradient(fmt::format("gradient of variable {}", i), weight_gradient(i), given_.weights[i]);
    }
  }

 private:
  Values weight_gradient(size_t index) {
    const auto* table = std::get_if<op::Embedding>(&operation_);
    const float* tensor = rig_.tensors().weight_gradients[index];
    if (table == nullptr || !table->sparse) return read(device_, tensor, given_.weights[index].size(), Precision::fp32);
    const Values rows = read(device_, tensor, pull_.size(), Precision::fp32);
    Values dense(given_.weights[0].size());
    for (Count i = 0; i < std::ssize(rows); ++i)
      dense[given_.ids[i / table->width] * table->width + i % table->width] += rows[i];
    return dense;
  }

  double objective() const {
    const Values output = reference_forward(operation_, given_);
    return std::inner_product(output.begin(), output.end(), pull_.begin(), 0.0);
  }

  /// By central differences at places spread over the tensor, its ends included.
  void expect_gradient(const std::string& what, const Values& found, Values& varied) {
    constexpr double step = 1e-5;
    const size_t probes = std::min<size_t>(varied.size(), 24);
    Values sampled, expected;
    for (size_t probe = 0; probe < probes; ++probe) {
      const size_t place = probe * (varied.size() - 1) / std::max<size_t>(1, probes - 1);
      const double kept = varied[place];
      varied[place] = kept + step;
      const double above = objective();
      varied[place] = kept - step;
      expected.push_back((above - objective()) / (2 * step));
      varied[place] = kept;
      sampled.push_back(found[place]);
    }
    expect_close(what, sampled, expected, tolerance(precision_));
  }

  Device& device_;
  const Operation& operation_;
  Precision precision_;
  KernelRig rig_;
  ReferenceInput given_;
  Values pull_;  ///< The output's gradient.
};

/// Two dense steps, then a sparse one that names the last row twice and the first not at all.
void check_optimizer(Device& device, Optimizer optimizer) {
  constexpr Count width = 19, rows = 2;
  constexpr float rate = 0.5F, scale = 0.25F;
  DeviceVariable variable(device, rows, width, optimizer, rate);
  const Values start = exact_values(rows * width, 0, 1e-2);
  write(device, variable.weights(), start, Precision::fp32);
  std::vector<Values> history(start.size());
  for (Count step = 1; step <= 3; ++step) {
    const Values gradient = exact_values(rows * width, step, 1);
    device.synchronize();
    write(device, variable.gradient(), gradient, Precision::fp32);
    step < 3 ? variable.update(scale) : variable.update(std::vector<Count>{1, 1}, variable.gradient(), scale);
    for (Count i = step < 3 ? 0 : width; i < rows * width; ++i) {
      history[i].push_back(scale * (gradient[i] + (step < 3 ? 0 : gradient[i - width])));
    }
  }
  Values expected;
  for (size_t i = 0; i < start.size(); ++i) expected.push_back(reference_update(optimizer, rate, start[i], history[i]));
  expect_close("weights", read(device, variable.weights(), start.size(), Precision::fp32), expected,
               tolerance(Precision::fp32));
}

void check_all_reduce(DeviceGroup& devices) {
  constexpr Count count = 1001;
  std::vector<Memory> memory;
  std::vector<float*> arrays;
  Values expected(count);
  for (int i = 0; i < devices.size(); ++i) {
    devices.device(i).activate();
    arrays.push_back(floats(memory.emplace_back(devices.device(i).allocate(count * sizeof(float)))));
    const Values values = exact_values(count, i, 1);
    write(devices.device(i), arrays[i], values, Precision::fp32);
    for (Count j = 0; j < count; ++j) expected[j] += values[j];
  }
  devices.all_reduce(arrays, count);
  for (int i = 0; i < devices.size(); ++i) {
    devices.device(i).activate();
    expect_close("sum", read(devices.device(i), arrays[i], count, Precision::fp32), expected,
                 tolerance(Precision::fp32));
  }
}

}  // namespace

std::vector<ConformanceCheck> check_conformance(DeviceGroup& devices) {
  std::vector<ConformanceCheck> checks;
  const auto check = [&](std::string name, const std::function<void()>& work) {
    checks.push_back({std::move(name)});
    try {
      work();
    } catch (const std::exception& error) {
      checks.back().failure = error.what();
    }
  };
  for (int i = 0; i < devices.size(); ++i) {
    Device& device = devices.device(i);
    device.activate();
    const std::string where = devices.size() > 1 ? fmt::format(" on device {}", i) : "";
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16}) {
      if (!device.supports(precision)) continue;
      for (const Operation& operation : sample_operations()) {
        check(describe(operation) + " " + name_of(precision) + where,
              [&] { OperationCheck(device, operation, precision).run(); });
      }
    }
    for (const Optimizer optimizer : {Optimizer::sgd, Optimizer::momentum, Optimizer::adam, Optimizer::adadelta,
                                      Optimizer::adamw, Optimizer::adagrad}) {
      check(name_of(optimizer) + where, [&] { check_optimizer(device, optimizer); });
    }
  }
  if (devices.size() > 1) check("all-reduce", [&] { check_all_reduce(devices); });
  return checks;
}

}  // namespace scalecast
