#include "exec/node/worker.hpp"

#include <algorithm>
#include <utility>

#include "exec/node/lanes.hpp"
#include "exec/node/replay.hpp"
#include "exec/node/request.hpp"

namespace scalecast {

WorkerNode::WorkerNode(const RunJob& job, const Membership& membership, Connections& connections)
    : job_(job), rank_(membership.rank), connections_(connections), variables_(job.model().variables().size()) {
  const Training& training = job.scenario.training;
  replica_ = job.device == "replay"
                 ? make_replay(job, rank_)
                 : make_replica(job.model(), training,
                                {job.device, training.threads, membership.first_gpu, job.devices(rank_), job.seed});
  for (int worker = 0; worker < job.plan.workers; ++worker) {
    if (worker == rank_) devices_before_ = all_devices_;
    all_devices_ += job.devices(worker);
  }
  for (const Task& task : job.plan.tasks) {
    if (task.server >= 0) to_servers_[task.lane] = &connections.to(job.plan.workers + task.server, task.lane);
    const bool collective = task.kind == TaskKind::all_reduce || task.kind == TaskKind::all_gather;
    if (collective && job.plan.workers > 1) rings_.try_emplace(task.lane, job, rank_, task.lane, connections);
  }
  for (const Piece& piece : job.plan.pieces) {
    if (piece.sparse_rows > 0 && piece.server >= 0 && piece.first_element == 0)
      pulled_tables_.push_back(piece.variable);
  }
}

NodeRecord WorkerNode::train(TaskLog& log, const std::function<void(Count)>& stepped) {
  NodeRecord record;
  Lanes lanes(job_.plan, connections_.watch(), [&](int index) {
    const Seconds start = log.now();
    perform(job_.plan.tasks[index], index);
    log.add(rank_, index, step_, start);
  });
  connections_.watch().guard([&] {
    for (; step_ < job_.steps; ++step_) {
      begin_step();
      lanes.run_step();
      record.steps.push_back({step_, log.now(), replica_->loss()});
      stepped(step_ + 1);
      if (step_ == 0) spread_out(record.steps[0].end);
    }
  });
  record.payload = finish_lanes();
  return record;
}

/// Asynchronous workers that start together pull and push together, which those of a long job have no reason to. So
/// they are spread over a step during the warm-up.
void WorkerNode::spread_out(Seconds step) const {
  if (job_.plan.synchronous() || job_.steps < 5) return;
  std::this_thread::sleep_for(std::chrono::duration<double>(step.value * rank_ / job_.plan.workers));
}

void WorkerNode::begin_step() {
  data_step_ = step_;
  micro_step_ = 0;
  for (Exchange& variable : variables_) {
    variable.lookups.clear();
    variable.dense.reset();
    variable.sparse.reset();
    variable.gathered.reset();
    variable.summed = variable.updated = false;
  }
  // One pull fetches the rows of all micro-steps. Going backwards leaves the first one's batch loaded.
  first_batch_loaded_ = !pulled_tables_.empty();
  for (int micro_step = job_.scenario.training.accumulation - 1; first_batch_loaded_ && micro_step >= 0; --micro_step) {
    load_batch(micro_step);
    for (const int table : pulled_tables_) {
      const std::span<const Count> rows = replica_->lookups(table);
      variables_[table].lookups.insert(variables_[table].lookups.end(), rows.begin(), rows.end());
    }
  }
}

void WorkerNode::perform(const Task& task, int index) {
  const int operators = static_cast<int>(job_.model().operators().size());
  switch (task.kind) {
    case TaskKind::dispatch: return;  // Workers of this runtime pace themselves.
    case TaskKind::input: return next_batch();
    case TaskKind::forward: return replica_->forward(task.first_operator, task.end_operator);
    case TaskKind::backward: return replica_->backward(task.first_operator, task.end_operator);
    case TaskKind::accumulate:
      for (int i = 0; i < task.repeats; ++i) {
        next_batch();
        replica_->forward(0, operators);
        replica_->backward(0, operators);
      }
      return;
    case TaskKind::pull: return pull(task, index);
    case TaskKind::push: return push(task, index);
    case TaskKind::all_reduce: return all_reduce(task);
    case TaskKind::all_gather: return all_gather(task);
    case TaskKind::update: return update(task);
    case TaskKind::reduce_scatter: throw std::logic_error("make_job lets no plan with sharded state through");
  }
}

void WorkerNode::load_batch(int micro_step) {
  const Training& training = job_.scenario.training;
  const Count batches_before = (data_step_ * training.accumulation + micro_step) * all_devices_ + devices_before_;
  replica_->load_batch(batches_before * training.batch_size, micro_step == 0);
}

void WorkerNode::next_batch() {
  if (micro_step_ > 0 || !first_batch_loaded_) load_batch(micro_step_);
  ++micro_step_;
}

bool WorkerNode::holds_row(const Piece& piece, Count row) const {
  const Count element = row * job_.row_width(piece.variable);
  return element >= piece.first_element && element < piece.first_element + piece.elements;
}

void WorkerNode::pull(const Task& task, int index) {
  Wire& wire = *to_servers_.at(task.lane);
  wire.put(Request{index, step_});
  std::vector<std::vector<Count>> rows(task.pieces.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const Piece& piece = job_.plan.pieces[task.pieces[i]];
    if (piece.sparse_rows == 0) continue;
    std::ranges::copy_if(variables_[piece.variable].lookups, std::back_inserter(rows[i]),
                         [&](Count row) { return holds_row(piece, row); });
    wire.put_ids(rows[i]);
  }
  wire.flush();

  const auto current = wire.get<Count>();
  if (current > job_.steps) wire.reject("a step beyond the last");
  for (Count known = step_; known < current && !step_.compare_exchange_weak(known, current);) continue;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Piece& piece = job_.plan.pieces[task.pieces[i]];
    const std::span<float> weights = replica_->weights(piece.variable);
    if (piece.sparse_rows == 0) {
      wire.get_values(weights.subspan(piece.first_element, piece.elements));
      replica_->weights_changed(piece.variable, piece.first_element, piece.elements);
      continue;
    }
    const Count width = job_.row_width(piece.variable);
    for (const Count row : rows[i]) wire.get_values(weights.subspan(row * width, width));
    if (job_.device != "replay") upload_rows(piece.variable, std::move(rows[i]));
  }
}

/// Rows that lie close together go in one copy, since starting a copy costs as much as moving the gap.
void WorkerNode::upload_rows(int variable, std::vector<Count> rows) {
  constexpr Count widest_gap = 16 * 1024;
  const Count width = job_.row_width(variable);
  std::ranges::sort(rows);
  for (size_t first = 0, last = 0; first < rows.size(); first = ++last) {
    while (last + 1 < rows.size() && (rows[last + 1] - rows[last] - 1) * width <= widest_gap) ++last;
    replica_->weights_changed(variable, rows[first] * width, (rows[last] - rows[first] + 1) * width);
  }
}

void WorkerNode::push(const Task& task, int index) {
  Wire& wire = *to_servers_.at(task.lane);
  wire.put(Request{index, step_});
  std::vector<std::vector<Count>> rows(task.pieces.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const Piece& piece = job_.plan.pieces[task.pieces[i]];
    if (piece.sparse_rows == 0) {
      wire.put_values(dense_gradient(piece));
      continue;
    }
    const SparseRows gradient = sparse_gradient(piece.variable);
    const Count width = job_.row_width(piece.variable);
    std::ranges::copy_if(gradient.ids, std::back_inserter(rows[i]), [&](Count row) { return holds_row(piece, row); });
    wire.put_ids(rows[i]);
    for (size_t k = 0; k < gradient.ids.size(); ++k) {
      if (holds_row(piece, gradient.ids[k])) wire.put_values(gradient.values.subspan(k * width, width));
    }
  }
  wire.flush();
  wire.get<Count>();
}

void WorkerNode::all_reduce(const Task& task) {
  if (rings_.empty()) return;
  std::vector<std::span<float>> tensors;
  for (const int index : task.pieces) {
    tensors.push_back(dense_gradient(job_.plan.pieces[index]));
    variables_[job_.plan.pieces[index].variable].summed = true;
  }
  rings_.at(task.lane).sum(tensors);
}

void WorkerNode::all_gather(const Task& task) {
  if (rings_.empty()) return;
  for (const int index : task.pieces) {
    const int table = job_.plan.pieces[index].variable;
    variables_[table].gathered = rings_.at(task.lane).gather(table, sparse_gradient(table));
    variables_[table].summed = true;
  }
}

void WorkerNode::update(const Task& task) {
  for (const int index : task.pieces) {
    const int variable = job_.plan.pieces[index].variable;
    Exchange& state = variables_[variable];
    if (std::exchange(state.updated, true)) continue;
    const int gradients = job_.scenario.training.accumulation * (state.summed ? job_.plan.workers : 1);
    if (state.gathered) {
      replica_->update(variable, state.gathered->view(), 1.0F / static_cast<float>(gradients));
    } else {
      replica_->update(variable, 1.0F / static_cast<float>(gradients));
    }
  }
  replica_->finish();
}

std::span<float> WorkerNode::dense_gradient(const Piece& piece) {
  Exchange& state = variables_[piece.variable];
  const std::lock_guard lock(state.mutex);
  if (!state.dense) state.dense = replica_->gradient(piece.variable);
  return state.dense->subspan(piece.first_element, piece.elements);
}

SparseRows WorkerNode::sparse_gradient(int variable) {
  Exchange& state = variables_[variable];
  const std::lock_guard lock(state.mutex);
  if (!state.sparse) state.sparse = replica_->sparse_gradient(variable);
  return *state.sparse;
}

Bytes WorkerNode::finish_lanes() {
  Bytes payload;
  for (const auto& [lane, wire] : to_servers_) {
    wire->put(Request{});
    wire->flush();
    payload += wire->sent() + wire->received();
  }
  for (const auto& [lane, ring] : rings_) payload += connections_.to((rank_ + 1) % job_.plan.workers, lane).sent();
  return payload;
}

}  // namespace scalecast
