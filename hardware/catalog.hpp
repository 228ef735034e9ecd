#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/gpu.hpp"

namespace scalecast {

/// A machine that a cloud rents out.
struct Instance {
  std::string cloud;  ///< "aws", "gcp", "azure", "mlengine", or a user's own word.
  std::string name;
  int cpus = 0;
  Bytes memory;
  std::string gpu;  ///< A catalog name; empty for none.
  int gpus = 0;
  std::optional<Interconnect> interconnect;
  std::optional<Bandwidth> bandwidth;   ///< Sustained, each way.
  std::optional<Bandwidth> flow_limit;  ///< For one TCP connection.
  std::optional<Bandwidth> rdma;
  std::optional<double> price, spot_price;  ///< USD an hour.
  std::string price_date;
  bool retired = false;  ///< Known by name, but left out of the default search.
  std::string source;
};

/// GPUs and machines. Names ignore case and punctuation.
class Catalog {
 public:
  static const Catalog& built_in();

  /// Adds or replaces the rows of decoded CSV text: GPUs, machines, or a SkyPilot vms.csv, told apart by the header.
  void load(std::string_view text, const std::string& file);

  const std::vector<Gpu>& gpus() const { return gpus_; }
  const std::vector<Instance>& instances() const { return instances_; }

  /// Also takes short names ("V100") and the spellings of drivers and clouds ("NVIDIA_TESLA_V100"). Null if unknown.
  const Gpu* find_gpu(std::string_view name) const;
  const Instance* find_instance(std::string_view name) const;
  /// These throw an InputError that suggests a name.
  const Gpu& gpu(std::string_view name) const;
  const Instance& instance(std::string_view name) const;

 private:
  std::vector<Gpu> gpus_;
  std::vector<Instance> instances_;
};

}  // namespace scalecast
