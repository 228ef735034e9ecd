#pragma once

// Seeded scenarios that are small enough for --exact, for the check of the shortcuts and for property tests.

#include <fmt/core.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

namespace scalecast {

class RandomScenario {
 public:
  explicit RandomScenario(unsigned seed) : random_(seed) {}

  std::string yaml() {
    const std::string strategy = pick({"ps_async", "ps_async", "ps_sync", "ps_sync", "allreduce", "allreduce", "fsdp"});
    const std::string model = layers();
    const std::string framework = pick({"typical", "tensorflow", "pytorch", "horovod", "byteps", "native", "ideal"});
    const std::string placement = pick({"round_robin", "greedy", "sharded", "partitioned"});
    const std::string overlap = pick({"true", "true", "true", "false"});
    const std::string workers = machines();
    const std::string servers = pick({"1", "1", "2", "3", "4", "6", "8"});
    const std::string location = pick({"dedicated", "dedicated", "dedicated", "colocated"});
    return fmt::format(
        "model:\n  layers:\n{}training: {{batch_size: 32, strategy: {}, framework: {}, placement: {}, overlap: {}}}\n"
        "cluster:\n  workers: {}\n  servers: {{count: {}, location: {}}}\n  network: {{bandwidth: {:.3f}Gbps}}\n",
        model, strategy, framework, placement, overlap, workers, servers, location, spread(1, 100));
  }

 private:
  std::string pick(const std::vector<std::string>& choices) { return choices[random_() % choices.size()]; }

  /// Evenly in the logarithm.
  double spread(double least, double most) {
    return least * std::pow(most / least, static_cast<double>(random_()) / 0x1p32);
  }

  std::string layers() {
    const int count = static_cast<int>(spread(2, 40));
    const double typical = spread(1e6, 5e7) / count;
    std::string text;
    for (int i = 0; i < count; ++i) {
      const double parameters = typical * spread(0.1, 4);
      text += fmt::format("    - {{parameters: {:.0f}, forward: {:.3f}ms}}\n", parameters, spread(20, 150) / count);
    }
    return text;
  }

  std::string machines() {
    const int count = static_cast<int>(spread(2, 25));
    const std::string gpus = pick({"1", "1", "1", "4"});
    if (random_() % 6 > 0) return fmt::format("{{count: {}, gpus: {}}}", count, gpus);
    return fmt::format("[{{count: {0}, gpus: {1}}}, {{count: 2, gpus: {1}, bandwidth: {2:.3f}Gbps}}]", count, gpus,
                       spread(1, 25));
  }

  std::mt19937 random_;
};

}  // namespace scalecast
