#pragma once

#include "exec/device/device.hpp"

namespace scalecast {

/// One kernel with tensors of its own, apart from any model. They start with arbitrary valid data.
class KernelRig {
 public:
  /// The kernel's pass does not matter: a rig runs both.
  KernelRig(Device& device, const Kernel& kernel);
  KernelRig(Device& device, const Kernel& kernel, std::unique_ptr<Routine> routine);
  static Bytes bytes_needed(const Device& device, const Kernel& kernel);

  void convert_weights_once(bool once) { tensors_.converts_weights_once = once; }

  void forward() { routine_->forward(tensors_); }
  void backward() { routine_->backward(tensors_); }

  const Tensors& tensors() const { return tensors_; }
  const std::vector<Count>& ids() const { return ids_; }  ///< An embedding's input.
  const std::vector<Count>& labels() const { return labels_; }

 private:
  void* random(Count elements, Precision precision);
  const Count* uploaded(const std::vector<Count>& values);

  Device& device_;
  std::vector<Memory> memory_;
  std::vector<Count> ids_, labels_;
  Tensors tensors_;
  std::unique_ptr<Routine> routine_;
};

}  // namespace scalecast
