#include <fmt/core.h>

#include "calibrate/kernels.hpp"
#include "calibrate/kernels_support.hpp"
#include "calibrate/links.hpp"
#include "cli/runtime/handlers.hpp"
#include "cli/runtime/network_arguments.hpp"
#include "cli/scenario_arguments.hpp"
#include "core/files.hpp"
#include "core/progress.hpp"
#include "exec/cpu/cpu_device.hpp"
#include "exec/device/open_devices.hpp"

namespace scalecast {
namespace {

void print_row(const std::string& label, const std::string& value) { fmt::print("  {:<18}{}\n", label, value); }

void print_compute(const Graph& model, const KernelMeasurement& measured) {
  const ComputeProfile& compute = measured.profile;
  if (!compute.kernels.empty()) {
    print_row("Kernels", fmt::format("{} distinct, timed {}", compute.kernels.size(),
                                     measured.in_whole_steps ? "inside real steps" : "one by one"));
  }
  if (!compute.kernels.empty() && measured.unmeasured == 0 && !model.timed()) {
    const Seconds step = profiled_step(model, compute);
    print_row("Step", fmt::format("{} for a batch of {}: {} samples/s", show(step), compute.batch,
                                  show_number(static_cast<double>(compute.batch) / step.value)));
  }
  if (compute.update)
    print_row("Update", fmt::format("{} with {}", show(compute.update->median), name_of(compute.optimizer)));
  if (compute.step_by_threads.size() > 1) {
    Names points;
    for (const auto& [threads, time] : compute.step_by_threads)
      points.push_back(fmt::format("{} with {}", show(time), threads));
    print_row("Threads",
              fmt::format("{}; the knee is at {}", join(points, ", "), thread_knee(compute.step_by_threads)));
  }
  if (compute.launch) print_row("Kernel launch", show(*compute.launch));
  if (compute.host_copy) print_row("Host copies", show(*compute.host_copy));
}

void print_summary(const Profile& profile, const Graph& model, const KernelMeasurement& measured,
                   const std::string& path) {
  fmt::print("Measured {} on {}, and wrote {}.\n\n", printable(profile.model), profile.hardware, path);
  print_compute(model, measured);
  if (const auto& collectives = profile.collectives) {
    const CurvePoint& last = collectives->curve.back();
    print_row("GPU all-reduce",
              fmt::format("{} among {} GPUs in {}", show(last.size), collectives->ranks, show(last.time.median)));
  }
  for (const auto& [optimizer, rate] : profile.server_update) {
    print_row("Server update", fmt::format("{} of weights a second and thread", show(Bytes(rate.value))));
  }
  if (!profile.transfers) return;
  const TransferProfile& transfers = *profile.transfers;
  print_row(transfers.loopback ? "Loopback" : "Link to the peer",
            fmt::format("{} on one stream, {} on several, {} one way{}", show(transfers.one_stream),
                        show(transfers.many_streams), show(transfers.latency),
                        transfers.loopback ? " (the software's cost, not a network's speed)" : ""));
}

Seconds parse_budget(std::string_view text) {
  const Seconds budget = parse_seconds(text);
  if (budget < Seconds(1)) throw InputError("must be at least 1s");
  return budget;
}

TransferProfile measure_transfers(const Arguments& arguments, Seconds budget) {
  if (!arguments.has("peer")) return measure_loopback(std::min(budget * 0.2, Seconds(4)));
  return measure_peer(arguments.parsed("peer", parse_address), credentials_argument(arguments),
                      std::min(budget * 0.5, Seconds(30)));
}

}  // namespace

int calibrate_command(const Arguments& arguments) {
  const Seconds budget = arguments.parsed("budget", parse_budget, "2m"), deadline = steady_now() + budget;
  const ScenarioFile file = scenario_argument(arguments);
  check_outputs(arguments, file, {"output"});
  const Scenario scenario = file.resolve();
  const Graph& model = *scenario.model;
  const Training& training = scenario.training;
  const ReplicaOptions options{.device = arguments.text("device", "cpu"), .threads = training.threads, .gpus = 0};
  const std::unique_ptr<DeviceGroup> devices = open_devices(options);
  Device& device = devices->device(0);
  if (!model.timed()) require_precision(device, training.precision);

  Profile profile{.hardware = fmt::format("{}, {}", processor_name(), counted(available_cores(), "core")),
                  .model = model.name()};
  if (!device.is_host())
    profile.hardware = fmt::format("{} x {}; {}", devices->size(), device.name(), profile.hardware);
  profile.wire_sizes = wire_sizes(model, training);
  profile.transfers = measure_transfers(arguments, budget);
  profile.server_update[name_of(training.optimizer)] = measure_server_update(model, training.optimizer, budget * 0.03);
  std::optional<Seconds> launch;
  std::optional<Bandwidth> host_copy;
  if (!device.is_host()) {
    launch = measure_launch(device, budget * 0.02);
    host_copy = measure_host_copy(device, budget * 0.03);
    if (devices->size() > 1) profile.collectives = measure_all_reduce(*devices, budget * 0.1);
  }
  KernelMeasurement measured = measure_kernels(device, model, training, options, (deadline - steady_now()) * 0.9);
  measured.profile.launch = launch;
  measured.profile.host_copy = host_copy;
  profile.compute = measured.profile;

  const std::string text = to_json(profile);
  write_file(arguments.text("output"), text);
  for (const std::string& warning : measured.warnings) fmt::print(stderr, "warning: {}\n", warning);
  if (arguments.has("json")) {
    fmt::print("{}", text);
  } else {
    print_summary(profile, model, measured, arguments.text("output"));
  }
  return 0;
}

}  // namespace scalecast
