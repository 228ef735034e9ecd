#include "scenario/profiled_kernels.hpp"

#include <cstdlib>

#include "hardware/catalog.hpp"
#include "hardware/measured_gpu.hpp"
#include "model/primitives.hpp"
#include "scenario/constants.hpp"

namespace scalecast {
namespace {

bool same_way_as_ours(const Operation& operation, bool ours_is_fused, const Implementation& theirs,
                      Precision precision) {
  return std::visit(
      Overloaded{[&](const op::Attention& o) { return ours_is_fused == is_fused(o, precision, theirs); },
                 [&](const op::Lstm& /*cudnn_in_every_framework*/) { return ours_is_fused; },
                 [&](const op::LayerNorm& o) { return !(o.rms && theirs.composed_layers); },
                 [&](const op::CrossEntropy& /*loss*/) { return theirs.loss == Implementation::Loss::plain; },
                 [](const auto& /*other*/) { return true; }},
      operation);
}

}  // namespace

bool runs_our_kernels(const Training& training) {
  return training.framework == "native" || training.framework == "ideal";
}

std::optional<Gpu> profiled_gpu(const ComputeProfile& profile, const std::optional<Gpu>& of_job) {
  if (of_job && canonical_name(printable(profile.name)).ends_with(canonical_name(of_job->name))) return of_job;
  const Gpu* listed = Catalog::built_in().find_gpu(profile.name);
  if (!profile.gpu) return listed != nullptr ? std::optional(*listed) : std::nullopt;
  // A slice of a GPU, or a cut-down model, has the name of the whole one.
  const int units = profile.gpu->multiprocessors;
  if (listed != nullptr && std::abs(listed->multiprocessors - units) * 10 <= units) return *listed;
  return gpu_from_measurements(profile.name, *profile.gpu);
}

std::optional<ProfiledKernel> find_profiled(const ComputeProfile& profile, const Graph& model, int index, Pass pass,
                                            const Training& training) {
  const Operation& operation = model.operators()[index].operation;
  std::optional<Kernel> kernel =
      model.kernel(index, pass, profile.batch, precision_of(operation, profile.precision, profile.tf32));
  if (!kernel) return {};
  const std::string key = kernel->key();
  const auto timed = profile.kernels.find(key);
  if (timed == profile.kernels.end()) return {};
  const Implementation theirs = implementation_of(model, training);
  ProfiledKernel found{*kernel, timed->second.median};
  if (profile.device == "cpu" || runs_our_kernels(training)) {
    found.kernel.implementation = theirs;
    return found;
  }
  // What ours leaves out is then added in proportion: the rotation of positions, and unpacking quantised weights.
  const bool fused = profile.fused.contains(key);
  found.kernel.implementation = {.fused_attention = fused};
  found.kernel.packed_weights = 0;
  if (auto* attention = std::get_if<op::Attention>(&found.kernel.operation); attention != nullptr && fused)
    attention->rotary = false;
  if (const auto other = profile.channels_first.find(key); other != profile.channels_first.end())
    found.time = other->second.median;
  found.represents_job = same_way_as_ours(operation, fused, theirs, training.precision);
  return found;
}

}  // namespace scalecast
