#include "exec/node/ring.hpp"

#include <algorithm>

#include "exec/rpc/narrow_floats.hpp"

namespace scalecast {
namespace {

/// A chunk is passed on as soon as it is summed, which keeps the link busy between phases.
constexpr Count chunk_elements = 64 * 1024;

/// Tensors end to end, in equal shares.
class Bucket {
 public:
  Bucket(const std::vector<std::span<float>>& tensors, int shares) : tensors_(tensors), shares_(shares) {
    for (const std::span<float> tensor : tensors) ends_.push_back(elements_ += std::ssize(tensor));
  }

  /// Calls `visit` with the stretches of memory that make up each chunk of a share, and the chunk's length.
  template <class Visit>
  void for_each_chunk(int share, Visit visit) const {
    const Count end = elements_ * (share + 1) / shares_;
    for (Count at = elements_ * share / shares_; at < end;) {
      const Count length = std::min(chunk_elements, end - at);
      std::vector<std::span<float>> parts;
      for (const Count stop = at + length; at < stop; at += std::ssize(parts.back())) {
        const size_t tensor = std::ranges::upper_bound(ends_, at) - ends_.begin();
        parts.push_back(tensors_[tensor].last(ends_[tensor] - at).first(std::min(stop, ends_[tensor]) - at));
      }
      visit(parts, length);
    }
  }

 private:
  const std::vector<std::span<float>>& tensors_;
  int shares_;
  std::vector<Count> ends_;
  Count elements_ = 0;
};

}  // namespace

Ring::Ring(const RunJob& job, int rank, int lane, Connections& connections)
    : job_(job),
      rank_(rank),
      size_(job.plan.workers),
      next_(connections.to((rank + 1) % size_, lane)),
      previous_(connections.from(behind(1), lane)),
      watch_(connections.watch()),
      scratch_(chunk_elements) {}

void Ring::sum(const std::vector<std::span<float>>& tensors) {
  const Bucket bucket(tensors, size_);
  const int phases = 2 * (size_ - 1);
  const auto send = [&] {
    Count passed_on = 0;  // What arrives in one phase leaves in the next.
    for (int phase = 0; phase < phases; ++phase) {
      bucket.for_each_chunk(behind(phase), [&](const auto& parts, Count length) {
        if (phase > 0) await(passed_on += length);
        for (const std::span<float> part : parts) next_.put_values(part);
        next_.flush();
      });
    }
  };
  const auto receive = [&] {
    Count received = 0;
    for (int phase = 0; phase < phases; ++phase) {
      const bool adding = phase < size_ - 1;
      bucket.for_each_chunk(behind(phase + 1), [&](const auto& parts, Count length) {
        for (const std::span<float> part : parts) {
          previous_.get_values(adding ? std::span(scratch_).first(part.size()) : part);
          if (adding) std::transform(part.begin(), part.end(), scratch_.begin(), part.begin(), std::plus());
          if (phase == size_ - 2) round_as_sent(part, job_.plan.wire_precision);
        }
        announce(received += length);
      });
    }
  };
  exchange(send, receive);
}

OwnedRows Ring::gather(int variable, SparseRows own) {
  std::vector<OwnedRows> rows(size_);
  rows[rank_] = {{own.ids.begin(), own.ids.end()}, {own.values.begin(), own.values.end()}};
  round_as_sent(rows[rank_].values, job_.plan.wire_precision);
  const auto send = [&] {
    for (int hops = 0; hops < size_ - 1; ++hops) {
      await(hops);
      next_.put_ids(rows[behind(hops)].ids);
      next_.put_values(rows[behind(hops)].values);
      next_.flush();
    }
  };
  const auto receive = [&] {
    for (int hops = 1; hops < size_; ++hops) {
      OwnedRows& theirs = rows[behind(hops)];
      theirs.ids =
          previous_.get_ids(job_.most_rows(behind(hops), variable), 0, job_.model().variables()[variable].rows());
      theirs.values.resize(theirs.ids.size() * job_.row_width(variable));
      previous_.get_values(theirs.values);
      announce(hops);
    }
  };
  exchange(send, receive);
  OwnedRows all;
  for (const OwnedRows& part : rows) {
    all.ids.insert(all.ids.end(), part.ids.begin(), part.ids.end());
    all.values.insert(all.values.end(), part.values.begin(), part.values.end());
  }
  return all;
}

void Ring::exchange(const std::function<void()>& send, const std::function<void()>& receive) {
  received_ = 0;
  const std::jthread sender([&] { watch_.guard(send); });
  watch_.guard(receive);
}

void Ring::announce(Count received) {
  const std::lock_guard lock(mutex_);
  received_ = received;
  arrived_.notify_one();
}

void Ring::await(Count received) {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [&] { return received_ >= received; });
}

}  // namespace scalecast
