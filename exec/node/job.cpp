#include "exec/node/job.hpp"

#include <fmt/core.h>

namespace scalecast {
namespace {

/// FNV-1a, which unlike std::hash is the same in every build.
std::uint64_t digest(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char letter : text) hash = (hash ^ letter) * 0x100000001b3;
  return hash;
}

std::string describe(const StepPlan& plan) {
  std::string text =
      fmt::format("{} {} {} {} {} {}", plan.workers, plan.servers, name_of(plan.wire_precision), plan.server.quorum,
                  plan.server.fresh_only, plan.server.before_pull ? plan.server.before_pull->threshold(0) : 1);
  for (const Piece& piece : plan.pieces) {
    text += fmt::format(";{} {} {} {} {}", piece.variable, piece.server, piece.first_element, piece.elements,
                        piece.sparse_rows > 0);
  }
  for (const Task& task : plan.tasks) {
    text += fmt::format(";{} {} {} {}", name_of(task.kind), task.lane, task.server, task.repeats);
    for (const int piece : task.pieces) text += fmt::format(" {}", piece);
  }
  return text;
}

}  // namespace

std::string RunJob::name(int rank) const {
  return rank < plan.workers ? fmt::format("worker {}", rank) : fmt::format("server {}", rank - plan.workers);
}

Count RunJob::samples_per_step(int worker) const {
  return scenario.training.batch_size * scenario.training.accumulation * devices(worker);
}

Count RunJob::most_rows(int worker, int variable) const {
  return samples_per_step(worker) * model().variables()[variable].sparse_lookups;
}

Count RunJob::row_width(int variable) const {
  const Variable& table = model().variables()[variable];
  return table.elements() / table.rows();
}

std::string RunJob::fingerprint() const {
  const Training& training = scenario.training;
  std::string text =
      describe(plan) + fmt::format(";{} {} {} {} {} {}", steps, seed, device == "replay", name_of(training.optimizer),
                                   name_of(training.precision), training.learning_rate.value_or(0));
  for (const Operator& step : model().operators()) text += ";" + describe(step.operation);
  for (int worker = 0; worker < plan.workers; ++worker) text += fmt::format(";{}", samples_per_step(worker));
  return fmt::format("{:016x}", digest(text));
}

RunJob make_job(Scenario scenario, const std::string& device, Count steps, std::uint64_t seed, const Profile* profile) {
  StepPlan plan = plan_step(scenario);
  if (plan.sharded_state) {
    throw InputError(
        "a real run cannot shard the weights over the workers, as fsdp does; simulate it, or run it with "
        "--set training.strategy=allreduce");
  }
  if (device != "replay" && !scenario.model->runnable()) {
    throw InputError("the layers of " + quote(scenario.model->name()) +
                     " are known only by their sizes or times, so no device can compute them; use --device replay");
  }
  std::vector<ComputeTimes> replay;
  for (const WorkerGroup& group : scenario.cluster.workers) {
    if (device != "replay") break;
    replay.insert(replay.end(), group.count, compute_times(scenario, group, profile));
    if (replay.back().basis == ComputeBasis::none) {
      throw InputError("a replay needs compute times: name cluster.workers.gpu, time the layers, or give --profile");
    }
  }
  return {std::move(scenario), std::move(plan), device, std::move(replay), steps, seed};
}

Bytes host_memory(const RunJob& job, int rank) {
  const int server = rank - job.plan.workers;
  const int slots = state_slots(job.scenario.training.optimizer);
  double values = 0;
  for (const Piece& piece : job.plan.pieces) {
    const auto elements = static_cast<double>(piece.elements);
    const bool dense = piece.sparse_rows == 0;
    if (server < 0) values += elements * (1 + dense + (piece.server < 0 && job.device == "cpu" ? slots : 0));
    if (server >= 0 && piece.server == server) values += elements * (1 + slots + (dense && job.plan.server.quorum > 1));
  }
  return Bytes(values * sizeof(float));
}

}  // namespace scalecast
