#include "exec/device/device_variable.hpp"

#include "exec/device/loops.hpp"
#include "exec/device/sparse_rows.hpp"

namespace scalecast {

DeviceVariable::DeviceVariable(Device& device, Count rows, Count width, Optimizer optimizer, float rate)
    : device_(device),
      rows_(rows),
      width_(width),
      optimizer_(optimizer),
      rate_(rate),
      weights_(device.allocate(rows * width * sizeof(float))) {}

float* DeviceVariable::gradient() {
  if (!gradient_) gradient_ = device_.allocate(rows_ * width_ * sizeof(float));
  return floats(gradient_);
}

void DeviceVariable::update(float scale) { step(1, rows_ * width_, gradient(), nullptr, scale); }

void DeviceVariable::update(std::span<const Count> ids, const float* values, float scale) {
  const RowMerge merge(ids, 0, rows_);
  if (ids.size() > merged_capacity_) {
    merged_capacity_ = ids.size();
    merged_ids_ = device_.allocate(2 * ids.size() * sizeof(Count));
    merged_values_ = device_.allocate(ids.size() * width_ * sizeof(float));
  }
  auto* slots = static_cast<Count*>(merged_ids_.get());
  Count* distinct = slots + ids.size();
  device_.upload(slots, merge.slots.data(), ids.size() * sizeof(Count));
  device_.upload(distinct, merge.distinct.data(), merge.distinct.size() * sizeof(Count));
  if (!ids.empty()) device_.zero(merged_values_.get(), merge.distinct.size() * width_ * sizeof(float));
  device_.run(loop::Scatter{{std::ssize(ids), width_}, values, slots, floats(merged_values_)}, Precision::fp32);
  step(std::ssize(merge.distinct), width_, floats(merged_values_), distinct, scale);
}

void DeviceVariable::step(Count rows, Count width, const float* gradient, const Count* ids, float scale) {
  for (int slot = 0; slot < state_slots(optimizer_) && steps_ == 0; ++slot) {
    state_[slot] = device_.allocate(rows_ * width_ * sizeof(float));
    device_.zero(state_[slot].get(), rows_ * width_ * sizeof(float));
  }
  const loop::Step work{{rows, width}, weights(), floats(state_[0]), floats(state_[1]), gradient, ids, rate_, scale};
  device_.run(update_loop(optimizer_, work, ++steps_), Precision::fp32);
}

}  // namespace scalecast
