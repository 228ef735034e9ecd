#include "exec/node/replay.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

#include "core/progress.hpp"

namespace scalecast {
namespace {

/// A sleep that ends late shortens the next ones, by this much at most.
constexpr Seconds longest_debt(0.01);

class Replay final : public Replica {
 public:
  Replay(const RunJob& job, int worker)
      : job_(job),
        times_(job.replay.at(worker)),
        devices_(job.devices(worker)),
        batch_(job.scenario.training.batch_size * devices_),
        random_(job.seed * job.plan.workers + worker),
        variables_(job.model().variables().size()) {
    ::prctl(PR_SET_TIMERSLACK, 1);
    for (const Piece& piece : job.plan.pieces) {
      Tensors& tensors = variables_[piece.variable];
      tensors.sparse = piece.sparse_rows > 0;
      const Count elements = job.model().variables()[piece.variable].elements();
      if (piece.server >= 0) tensors.weights.resize(elements);
      tensors.gradient.resize(tensors.sparse ? job.most_rows(worker, piece.variable) * job.row_width(piece.variable)
                                             : elements);
    }
  }

  void load_batch(Count first_sample, bool starts_step) override {
    std::mt19937_64 data(job_.seed + first_sample);
    for (size_t i = 0; i < variables_.size(); ++i) {
      Tensors& tensors = variables_[i];
      if (!tensors.sparse) continue;
      const Variable& table = job_.model().variables()[i];
      tensors.lookups.resize(batch_ * table.sparse_lookups);
      std::ranges::generate(tensors.lookups, [&] { return static_cast<Count>(data() % table.rows()); });
      if (starts_step) tensors.ids.clear();
      tensors.ids.insert(tensors.ids.end(), tensors.lookups.begin(), tensors.lookups.end());
    }
    if (starts_step) draw_luck();
    batch_awaited_ = true;
  }

  void forward(int first, int end) override {
    if (std::exchange(batch_awaited_, false)) await_batch();
    spend(times_.range(Pass::forward, first, end) * slowdown_ + std::exchange(delay_, Seconds()));
  }
  void backward(int first, int end) override { spend(times_.range(Pass::backward, first, end) * slowdown_); }
  double loss() override { return std::numeric_limits<double>::quiet_NaN(); }

  std::span<float> weights(int variable) override { return variables_[variable].weights; }
  void weights_changed(int /*variable*/, Count /*first_element*/, Count /*elements*/) override {}
  std::span<const Count> lookups(int variable) override { return variables_[variable].lookups; }
  std::span<float> gradient(int variable) override { return variables_[variable].gradient; }
  SparseRows sparse_gradient(int variable) override {
    return {variables_[variable].ids, variables_[variable].gradient};
  }

  void update(int variable, float /*scale*/) override {
    spend(times_.update * (static_cast<double>(job_.model().variables()[variable].elements()) / parameters_));
  }
  void update(int variable, SparseRows /*rows*/, float scale) override { update(variable, scale); }

 private:
  struct Tensors {
    bool sparse = false;
    std::vector<float> weights, gradient;
    std::vector<Count> lookups, ids;  ///< Of the batch, and of the step so far.
  };

  /// A machine is as slow as the slowest of its devices.
  void draw_luck() {
    const Training& training = job_.scenario.training;
    slowdown_ = 0;
    for (int device = 0; device < devices_; ++device) {
      slowdown_ = std::max(slowdown_, 1 + training.jitter.value_or(0) * std::normal_distribution()(random_));
      if (std::bernoulli_distribution(training.stragglers.probability)(random_)) delay_ = training.stragglers.delay;
    }
  }

  /// The input pipeline makes the next batch while this one is used.
  void await_batch() {
    const std::optional<double>& rate = job_.scenario.training.input_rate;
    if (!rate) return;
    const Seconds now = steady_now();
    if (batch_ready_ > now) spend(batch_ready_ - now);
    batch_ready_ = std::max(batch_ready_, now) + Seconds(static_cast<double>(batch_) / *rate);
  }

  void spend(Seconds work) {
    const Seconds due = steady_now() + work - debt_;
    if (work > debt_) std::this_thread::sleep_for(std::chrono::duration<double>((work - debt_).value));
    debt_ = std::min(steady_now() - due, longest_debt);
  }

  const RunJob& job_;
  const ComputeTimes& times_;
  int devices_;
  Count batch_;
  double parameters_ = static_cast<double>(job_.model().trainable_parameters());
  std::mt19937_64 random_;
  std::vector<Tensors> variables_;
  double slowdown_ = 1;
  bool batch_awaited_ = false;
  Seconds delay_, debt_, batch_ready_;
};

}  // namespace

std::unique_ptr<Replica> make_replay(const RunJob& job, int worker) { return std::make_unique<Replay>(job, worker); }

}  // namespace scalecast
