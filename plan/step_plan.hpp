#pragma once

// One training step as data. The simulator and the real runtime both execute it, and neither knows which strategy
// made it. It holds no times, and one task list serves every worker.

#include <optional>
#include <string>
#include <vector>

#include "scenario/scenario.hpp"

namespace scalecast {

/// Consecutive rows of a trainable variable: the unit that is placed, sent and updated.
struct Piece {
  int variable = 0;
  int server = -1;  ///< -1 when every worker keeps its own copy.
  /// Dense pieces may begin and end inside a row. Sparse ones hold whole rows.
  Count first_element = 0, elements = 0;
  /// Positive when only the rows that were looked up travel: how many a worker's step is expected to send.
  double sparse_rows = 0;
  Bytes values;  ///< On the wire, one way, for one worker's step.
  Bytes ids;     ///< Of sparse rows, 8 bytes each. They go with a pull's request and with a gradient.
};

enum class TaskKind {
  dispatch,        ///< Wait for the coordinator to hand out the step.
  input,           ///< Take the next batch.
  forward,         ///< Operators [first_operator, end_operator), rising.
  backward,        ///< The same range, falling. Gradients add up over the micro-steps of a step.
  accumulate,      ///< `repeats` whole micro-steps, each with its own batch, that exchange nothing.
  pull,            ///< Fetch `pieces` from their server.
  push,            ///< Send their gradients; done when the server acknowledges them.
  all_reduce,      ///< Average the gradients of `pieces` over all workers.
  all_gather,      ///< Give every worker all others' rows (sparse gradients) or shares (sharded weights) of `pieces`.
  reduce_scatter,  ///< Leave each worker the average gradient of its share.
  update,          ///< Apply the optimizer to the worker's own copy of `pieces`.
};
inline Names names_of(TaskKind /*tag*/) {
  return {"dispatch", "input",      "forward",    "backward",       "accumulate", "pull",
          "push",     "all_reduce", "all_gather", "reduce_scatter", "update"};
}

/// A task starts when the one before it in its lane and all of `after` are done. A step ends when all its tasks have.
struct Task {
  TaskKind kind = TaskKind::forward;
  int lane = 0;            ///< 0 is the device. Others are the collectives, and each direction of each server.
  std::vector<int> after;  ///< Earlier tasks.
  int first_operator = 0, end_operator = 0;
  int repeats = 1;
  std::vector<int> pieces;
  int server = -1;   ///< Of a pull or push.
  int messages = 1;  ///< That the framework sends for it.
};

/// Holds a worker in step `step` (from 0) until a rising counter has reached per_step * step + offset.
struct Wait {
  enum class Counter {
    updates,        ///< Applied to the piece. A worker that finds it further on skips to that step.
    slowest_worker  ///< Steps in which every worker has pushed all that this server holds.
  };
  Counter counter = Counter::updates;
  int per_step = 1;
  int offset = 0;

  Count threshold(Count step) const { return per_step * step + offset; }
};

/// What a server does with each piece that it holds.
struct ServerRole {
  /// Gradients that are averaged into one update.
  int quorum = 1;
  /// Whether only gradients of the current weights count: late ones are received, acknowledged and dropped.
  /// If so a push is acknowledged once it is added, and otherwise once it is applied.
  bool fresh_only = false;
  std::optional<Wait> before_pull;
};

struct StepPlan {
  int workers = 1;
  int servers = 0;
  Precision wire_precision = Precision::fp32;
  bool sharded_state = false;  ///< Each device keeps and updates only its share of the weights.
  int passes = 1;              ///< Under sharded state, the tasks before the update run once for each micro-step.
  Bytes fuse_up_to;            ///< If positive, all-reduces that are waiting may go as one of up to this size.
  std::vector<Piece> pieces;
  std::vector<Task> tasks;  ///< In an order in which they can run.
  int lanes = 1;
  ServerRole server;

  /// Whether all workers take part in every update.
  bool synchronous() const { return servers == 0 || server.fresh_only; }

  /// Payload that the task's pieces make: values, and ids if sparse.
  Bytes payload(const Task& task) const;
  /// In plus out at one server, for one worker's step.
  Bytes server_payload(int index) const;
  /// For one worker's step: all that it sends to and gets from servers, and all that it sends around the ring.
  Bytes payload_per_step() const;
};

/// The plan of the scenario's strategy, under its framework's rules for placement, buckets and order.
StepPlan plan_step(const Scenario& scenario);

/// Throws std::logic_error unless every operator runs, every gradient is exchanged exactly once after it is whole,
/// and every weight is there before it is used.
void verify(const StepPlan& plan, const Graph& model);

}  // namespace scalecast
