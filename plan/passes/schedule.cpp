// The order of micro-batches. A pipeline runs one forward, one backward (1F1B; Narayanan et al. 2021): stage s of p
// first runs p - s forward passes, and from then on starts a new micro-batch only when it has finished an old one.
// With one stage this is plain accumulation.

#include <fmt/core.h>

#include <algorithm>

#include "plan/passes/passes.hpp"
#include "plan/passes/rewriter.hpp"

namespace scalecast {
namespace {

constexpr double most_tasks = 2e6;

/// Whether every micro-batch exchanges something, and so needs tasks of its own.
bool micro_batches_communicate(const PassContext& context) {
  return context.training.parallel.devices() > 1 || context.shards_state() || context.copies_from_one_device() ||
         context.spreads_tables();
}

/// About how many tasks all stages together have for one micro-batch.
double tasks_per_micro_batch(const PassContext& context) {
  constexpr double of_a_stage = 5, for_sharding = 120, for_abridged_tensor_groups = 20, for_a_block = 8;
  const Parallelism& parallel = context.training.parallel;
  const double staged = parallel.pipeline * of_a_stage + (context.shards_state() ? for_sharding : 0);
  if (parallel.tensor == 1) return staged;
  const double blocks = static_cast<double>(context.model.transformer()->layers);
  return staged + (context.request.detail == Detail::full ? blocks * for_a_block
                                                          : parallel.pipeline * for_abridged_tensor_groups);
}

/// With slow sends, a pipeline of p stages settles into a pattern of p micro-batches, and into a longer one if they
/// compete for links. So the period is as many times p as is cheap. One period fills the pipeline, one is its steady
/// state, and at least one drains it.
Repetition steady_state(const PassContext& context) {
  constexpr double cheap_period = 2000;  // Tasks.
  const int stages = context.training.parallel.pipeline;
  const int patterns =
      stages == 1 ? 1 : static_cast<int>(std::clamp(cheap_period / stages / tasks_per_micro_batch(context), 1.0, 24.0));
  const int period = stages * patterns;
  const int periods = context.training.accumulation / period;
  if (context.request.detail == Detail::full || !micro_batches_communicate(context) || periods <= 3) return {};
  return {period, 2 * period, periods - 3};
}

void check_size(const PassContext& context, int micro_batches) {
  if (!micro_batches_communicate(context) || tasks_per_micro_batch(context) * micro_batches <= most_tasks) return;
  throw InputError(fmt::format("a step of {} micro-batches has more than the limit of 2,000,000 tasks", micro_batches));
}

class StageWriter {
 public:
  StageWriter(const PassContext& context, Program& program, ClassId stage)
      : context_(context), program_(program), stage_(stage), ranks_(program.classes[stage]) {
    if (stage > 0) previous_ = connect(stage - 1, ranks_.operators.first);
    if (stage + 1 < std::ssize(program.classes)) next_ = connect(stage + 1, ranks_.operators.end);
  }

  void write(int micro_batches) {
    if (micro_batches_communicate(context_)) {
      const int in_flight = static_cast<int>(program_.classes.size()) - stage_;
      for (int turn = 0; turn < micro_batches + in_flight; ++turn) {
        if (turn >= in_flight) add_pass(Pass::backward, turn - in_flight, next_, previous_);
        if (turn < micro_batches) add_forward(turn, 1);
      }
    } else {
      if (micro_batches > 1) add_task(ranks_, {Accumulate{micro_batches - 1}});
      add_forward(micro_batches - 1, micro_batches);
      add_pass(Pass::backward, micro_batches - 1, {}, {});
    }
    add_update();
  }

 private:
  struct Neighbour {
    ClassId stage;
    StreamId sending, receiving;
    Bytes message;  ///< Activations one way, and their gradients the other.
  };

  Neighbour connect(ClassId other, int boundary) {
    const StreamId sending = add_stream(ranks_, fmt::format("send to stage {}", other));
    const StreamId receiving = add_stream(ranks_, fmt::format("receive from stage {}", other));
    return {other, sending, receiving,
            context_.activation_bytes(static_cast<double>(values_crossing(context_.model, boundary)))};
  }

  void add_forward(int micro_batch, int batches_loaded) {
    const double samples =
        static_cast<double>(context_.training.batch_size) * batches_loaded / context_.training.parallel.tensor;
    if (stage_ == 0) add_task(ranks_, {.work = Input{samples}, .micro_batch = micro_batch});
    add_pass(Pass::forward, micro_batch, previous_, next_);
  }

  void add_pass(Pass pass, int micro_batch, const std::optional<Neighbour>& source,
                const std::optional<Neighbour>& sink) {
    TaskId last = no_task;
    if (source) last = add_task(ranks_, {Receive{source->stage, source->message}, source->receiving, {}, micro_batch});
    last = add_task(ranks_, {Compute{pass, ranks_.operators}, device_stream, {last}, micro_batch});
    if (sink) add_task(ranks_, {Send{sink->stage, sink->message}, sink->sending, {last}, micro_batch});
  }

  void add_update() {
    Update update;
    Count elements = 0;
    for (const ShardUse& use : shards_by_use(context_.model, program_, ranks_.operators)) {
      const ParameterShard& shard = program_.shards[use.shard];
      if (!context_.model.variables()[shard.variable].trainable) continue;
      update.shards.push_back(use.shard);
      elements += shard.elements;
    }
    update.share =
        static_cast<double>(elements) / static_cast<double>(std::max<Count>(1, context_.model.trainable_parameters()));
    add_task(ranks_, {std::move(update)});
  }

  const PassContext& context_;
  Program& program_;
  ClassId stage_;
  RankProgram& ranks_;
  std::optional<Neighbour> previous_, next_;
};

}  // namespace

void write_schedule(const PassContext& context, Program& program) {
  const int stages = context.training.parallel.pipeline;
  const int ranks = program.rank_count() / stages;
  for (const OperatorRange& operators : cut_into_stages(context.model, stages))
    program.classes.push_back({{ranks * static_cast<int>(program.classes.size()), ranks}, operators});
  program.repetition = steady_state(context);
  const int written = program.micro_batches - program.repetition.left_out();
  check_size(context, written);
  for (ClassId stage = 0; stage < stages; ++stage) StageWriter(context, program, stage).write(written);
}

}  // namespace scalecast
