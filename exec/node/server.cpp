#include "exec/node/server.hpp"

#include <algorithm>

#include "exec/node/request.hpp"

namespace scalecast {
namespace {

constexpr size_t block_elements = 32 * 1024;

}  // namespace

ServerNode::Block::Block(std::span<float> part, const Training& training)
    : weights(part), optimizer(training.optimizer, learning_rate(training), static_cast<Count>(part.size())) {}

ServerNode::ServerNode(const RunJob& job, int index, Connections& connections)
    : job_(job), index_(index), connections_(connections), held_(job.plan.pieces.size()), pushes_(job.plan.workers) {
  for (size_t i = 0; i < held_.size(); ++i) {
    const Piece& piece = job.plan.pieces[i];
    if (piece.server != index) continue;
    held_[i].weights.resize(piece.elements);
    const std::span<float> weights = held_[i].weights;
    if (job.device != "replay") initial_weights(job.model(), piece.variable, piece.first_element, weights, job.seed);
    const size_t length = piece.sparse_rows > 0 ? weights.size() : block_elements;
    for (size_t at = 0; at < weights.size(); at += length) {
      held_[i].blocks.emplace_back(weights.subspan(at, std::min(length, weights.size() - at)), job.scenario.training);
    }
  }
  for (const Task& task : job.plan.tasks) pushes_per_step_ += task.kind == TaskKind::push && task.server == index;
}

void ServerNode::serve(TaskLog& log) {
  std::vector<std::jthread> lanes;
  connections_.watch().guard([&] {
    for (auto& entry : connections_.accepted()) {
      lanes.emplace_back([&] {
        connections_.watch().guard([&] { serve_lane(entry.first.first, entry.first.second, entry.second, log); });
      });
    }
  });
}

void ServerNode::serve_lane(int worker, int lane, Wire& wire, TaskLog& log) {
  const std::vector<Task>& tasks = job_.plan.tasks;
  std::vector<float> scratch;
  for (auto request = wire.get<Request>(); request.task != Request::finished; request = wire.get<Request>()) {
    if (request.task < 0 || request.task >= std::ssize(tasks) || tasks[request.task].server != index_ ||
        tasks[request.task].lane != lane || request.step < 0 || request.step > job_.steps) {
      wire.reject("a request that is not in the plan");
    }
    const Task& task = tasks[request.task];
    Seconds start = log.now();
    if (task.kind == TaskKind::pull) {
      std::vector<std::vector<Count>> rows;
      for (const int piece : task.pieces) rows.push_back(get_rows(worker, job_.plan.pieces[piece], wire));
      wire.put(hold_pull(task, request.step));
      start = log.now();
      send_weights(task, rows, wire);
    } else {
      receive_gradients(worker, task, request.step, wire, scratch);
      wire.put(request.step);
    }
    wire.flush();
    log.add(worker, static_cast<int>(request.task), request.step, start);
  }
}

std::vector<Count> ServerNode::get_rows(int worker, const Piece& piece, Wire& wire) const {
  if (piece.sparse_rows == 0) return {};
  const Count width = job_.row_width(piece.variable);
  return wire.get_ids(job_.most_rows(worker, piece.variable), piece.first_element / width,
                      (piece.first_element + piece.elements) / width);
}

Count ServerNode::hold_pull(const Task& task, Count step) {
  const std::optional<Wait>& wait = job_.plan.server.before_pull;
  if (!wait) return step;
  const Count threshold = wait->threshold(step);
  if (wait->counter == Wait::Counter::slowest_worker) {
    std::unique_lock lock(mutex_);
    pushed_.wait(lock, [&] { return std::ranges::min(pushes_) >= threshold * pushes_per_step_; });
    return step;
  }
  for (const int piece : task.pieces) {
    for (Block& block : held_[piece].blocks) {
      std::unique_lock lock(block.mutex);
      block.updated.wait(lock, [&] { return block.updates >= threshold; });
      step = std::max(step, (block.updates - wait->offset) / wait->per_step);
    }
  }
  return step;
}

void ServerNode::send_weights(const Task& task, const std::vector<std::vector<Count>>& rows, Wire& wire) const {
  for (size_t i = 0; i < task.pieces.size(); ++i) {
    const Piece& piece = job_.plan.pieces[task.pieces[i]];
    const std::span<const float> all = weights(task.pieces[i]);
    if (piece.sparse_rows == 0) wire.put_values(all);
    const Count width = job_.row_width(piece.variable);
    for (const Count row : rows[i]) wire.put_values(all.subspan(row * width - piece.first_element, width));
  }
}

void ServerNode::receive_gradients(int worker, const Task& task, Count step, Wire& wire, std::vector<float>& scratch) {
  for (const int index : task.pieces) {
    const Piece& piece = job_.plan.pieces[index];
    const std::vector<Count> ids = get_rows(worker, piece, wire);
    for (Block& block : held_[index].blocks) {
      const size_t count = piece.sparse_rows > 0 ? ids.size() * job_.row_width(piece.variable) : block.weights.size();
      if (scratch.size() < count) scratch.resize(count);
      wire.get_values({scratch.data(), count});
      add(piece, block, step, {ids, {scratch.data(), count}});
    }
  }
  const std::lock_guard lock(mutex_);
  if (++pushes_[worker] % pushes_per_step_ == 0) pushed_.notify_all();
}

void ServerNode::add(const Piece& piece, Block& block, Count step, SparseRows gradient) {
  const ServerRole& role = job_.plan.server;
  std::unique_lock lock(block.mutex);
  if (role.fresh_only) {
    // A worker that skipped ahead has seen a quorum finish the step before, so this block will get there too.
    block.updated.wait(lock, [&] { return block.updates >= step; });
    if (block.updates > step || step == job_.steps) return;
  }
  if (role.quorum > 1) {
    if (piece.sparse_rows > 0 || block.added == 0) {
      block.ids.insert(block.ids.end(), gradient.ids.begin(), gradient.ids.end());
      block.values.insert(block.values.end(), gradient.values.begin(), gradient.values.end());
    } else {
      std::ranges::transform(block.values, gradient.values, block.values.begin(), std::plus());
    }
    if (++block.added < role.quorum) return;
    gradient = {block.ids, block.values};
  }
  const float scale = 1.0F / static_cast<float>(role.quorum * job_.scenario.training.accumulation);
  if (piece.sparse_rows > 0) {
    const Count width = job_.row_width(piece.variable);
    block.optimizer.apply(block.weights, piece.first_element / width, width, gradient, scale);
  } else {
    block.optimizer.apply(block.weights, gradient.values, scale);
  }
  block.ids.clear();
  block.values.clear();
  block.added = 0;
  ++block.updates;
  block.updated.notify_all();
}

}  // namespace scalecast
