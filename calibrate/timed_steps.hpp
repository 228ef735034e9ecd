#pragma once

// Kernels are timed where they will run, inside steps: there they meet the caches and the clocks as a step leaves them.

#include "calibrate/kernels_sampling.hpp"
#include "exec/device/device_model.hpp"
#include "exec/device/kernel_rig.hpp"

namespace scalecast {

/// Whether the job's framework keeps its weights in 16 bits between updates, and so converts none in a forward pass.
bool keeps_half_weights(const Training& training);

/// A model's steps on a device, with a clock on every pass.
class TimedSteps {
 public:
  enum class Form {
    whole,  ///< The model trains.
    /// Each distinct operator exists once, and runs wherever the model has one like it. Eighty equal layers then take
    /// the memory of one. There is no update, and operators that no device can run are left out.
    by_blocks
  };
  TimedSteps(Device& device, const Graph& model, const Training& training, Form form);
  /// About what the form by blocks takes.
  static Bytes bytes_by_blocks(const Device& device, const Graph& model, const Training& training);

  /// Forward and backward by the host's clock, with no clock inside.
  Seconds plain_step();
  /// The same by the device's, without making the batch.
  Seconds unbroken_step();
  /// Adds a sample for each kernel, the mean over its uses, and for the update. Returns their sum over the step.
  Seconds timed_step(std::map<std::string, Samples>& kernels, Samples& update);
  /// What the host spent on queueing the kernels of the last timed step.
  Seconds queueing() const { return queueing_; }

 private:
  struct Place {
    int index;
    Pass pass;
    std::string key;  ///< Empty if it has no kernel.
    KernelRig* rig = nullptr;
  };

  void load_weights();
  void load_batch();
  void run(const Place& place);

  Device& device_;
  const Graph& model_;
  Count batch_, steps_ = 0;
  std::optional<DeviceModel> whole_;
  std::map<std::string, KernelRig> rigs_;
  std::vector<Place> passes_;
  std::map<std::string, int> uses_;
  Seconds queueing_;
};

}  // namespace scalecast
