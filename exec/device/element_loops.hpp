#pragma once

// Loops whose elements are independent. `void*` tensors hold T, the precision's own type; `float*` ones stay fp32.

#include "exec/device/numbers.hpp"
#include "model/kernel.hpp"

namespace scalecast::loop {

/// Calls `at<T>(row, column)` once for each element, in any order.
struct Elements {
  Count rows = 1, columns = 0;
};

struct Narrow : Elements {
  const float* from;
  void* to;
  template <class T>
  SCALECAST_ANYWHERE void at(Count /*row*/, Count i) const {
    put<T>(to, i, from[i]);
  }
};

struct Widen : Elements {
  const void* from;
  float* to;
  template <class T>
  SCALECAST_ANYWHERE void at(Count /*row*/, Count i) const {
    to[i] = get<T>(from, i);
  }
};

struct Sum : Elements {
  const void *a, *b;
  void* y;
  template <class T>
  SCALECAST_ANYWHERE void at(Count /*row*/, Count i) const {
    put<T>(y, i, get<T>(a, i) + get<T>(b, i));
  }
};

struct Times : Elements {
  const void *a, *b;
  void* y;
  template <class T>
  SCALECAST_ANYWHERE void at(Count /*row*/, Count i) const {
    put<T>(y, i, get<T>(a, i) * get<T>(b, i));
  }
};

/// Between blocks of two matrices, each given by its first column and the length of its rows.
struct CopyBlock : Elements {
  const void* from;
  Count from_column, from_width;
  void* to;
  Count to_column, to_width;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    static_cast<T*>(to)[row * to_width + to_column + i] =
        static_cast<const T*>(from)[row * from_width + from_column + i];
  }
};

struct AddBias : Elements {
  const float* bias;
  void* y;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    put<T>(y, row * columns + i, get<T>(y, row * columns + i) + bias[i]);
  }
};

// The bound keeps the exponential finite, which the CPU's vector maths assumes.
SCALECAST_ANYWHERE float sigmoid(float x) { return 1 / (1 + expf(fminf(-x, 80))); }
SCALECAST_ANYWHERE float normal_share(float x) { return 0.5F + 0.5F * erff(x * 0.70710678F); }

template <op::Function F>
struct Activate : Elements {
  const void* x;
  void* y;
  template <class T>
  SCALECAST_ANYWHERE void at(Count /*row*/, Count i) const {
    const float v = get<T>(x, i);
    if constexpr (F == op::Function::relu) put<T>(y, i, v > 0 ? v : 0);
    if constexpr (F == op::Function::gelu) put<T>(y, i, v * normal_share(v));
    if constexpr (F == op::Function::tanh) put<T>(y, i, tanhf(v));
    if constexpr (F == op::Function::sigmoid) put<T>(y, i, sigmoid(v));
    if constexpr (F == op::Function::silu) put<T>(y, i, v * sigmoid(v));
  }
};

template <op::Function F>
struct ActivateGradient : Elements {
  const void *x, *dy;
  void* dx;
  template <class T>
  SCALECAST_ANYWHERE void at(Count /*row*/, Count i) const {
    const float v = get<T>(x, i);
    float slope = v > 0 ? 1 : 0;
    if constexpr (F == op::Function::gelu) slope = normal_share(v) + v * 0.39894228F * expf(fmaxf(-0.5F * v * v, -80));
    if constexpr (F == op::Function::tanh) slope = 1 - tanhf(v) * tanhf(v);
    if constexpr (F == op::Function::sigmoid) slope = sigmoid(v) * (1 - sigmoid(v));
    if constexpr (F == op::Function::silu) slope = sigmoid(v) * (1 + v * (1 - sigmoid(v)));
    put<T>(dx, i, slope * get<T>(dy, i));
  }
};

/// Dropout, and its gradient too. A row is a sample, and its mask follows from its number.
struct Drop : Elements {
  const void* x;
  void* y;
  std::uint64_t stream;
  Count first_sample;
  float rate;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const float gain = 1 / (1 - rate);
    const float factor = uniform(substream(stream, first_sample + row), i) >= rate ? gain : 0;
    put<T>(y, row * columns + i, factor * get<T>(x, row * columns + i));
  }
};

struct Gather : Elements {
  const float* table;
  const Count* ids;
  void* y;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    put<T>(y, row * columns + i, table[ids[row] * columns + i]);
  }
};

/// Rows may meet in the table, so a GPU adds atomically and a CPU takes one row at a time.
struct Scatter : Elements {
  const void* values;
  const Count* ids;
  float* table;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
#ifdef __CUDA_ARCH__
    atomicAdd(table + ids[row] * columns + i, get<T>(values, row * columns + i));
#else
    table[ids[row] * columns + i] += get<T>(values, row * columns + i);
#endif
  }
};

/// [batch, steps, heads / group, size] to [batch, heads, steps, size], repeating each head `group` times.
struct SplitHeads : Elements {
  const void* from;
  void* to;
  Count steps, heads, group;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const Count sample = row / (heads * steps), head = row / steps % heads, step = row % steps;
    const Count source = ((sample * steps + step) * heads + head) / group;
    static_cast<T*>(to)[row * columns + i] = static_cast<const T*>(from)[source * columns + i];
  }
};

/// The reverse of SplitHeads, summing each group.
struct MergeHeads : Elements {
  const void* from;
  void* to;
  Count steps, heads, group;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const Count sample = row * group / (heads * steps), step = row * group / heads % steps, head = row * group % heads;
    const Count first = ((sample * heads + head) * steps + step) * columns + i;
    float total = get<T>(from, first);
    for (Count other = 1; other < group; ++other) total += get<T>(from, first + other * steps * columns);
    put<T>(to, row * columns + i, total);
  }
};

/// Moves images down and right within a frame of another size, which pads or crops them. A row is an output pixel.
struct Reframe : Elements {
  const void* from;
  void* to;
  Count from_height, from_width, to_height, to_width, down, right;
  float fill;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const Count image = row / (to_height * to_width), y = row / to_width % to_height - down, x = row % to_width - right;
    const bool inside = y >= 0 && y < from_height && x >= 0 && x < from_width;
    put<T>(to, row * columns + i,
           inside ? get<T>(from, ((image * from_height + y) * from_width + x) * columns + i) : fill);
  }
};

/// One step of an LSTM; a row is a sample. The gates arrive as sums and are left activated. `cells` and `history`
/// are [batch, steps + 1, hidden] and [batch, steps, hidden], and hold at each step what that step starts from.
struct LstmCell : Elements {
  void* gates;
  float* cells;
  void *history, *y;
  Count step, steps;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const Count here = (row * steps + step) * columns + i, cell = here + row * columns, gate = 4 * (here - i) + i;
    const float input = sigmoid(get<T>(gates, gate)), forget = sigmoid(get<T>(gates, gate + columns));
    const float fresh = tanhf(get<T>(gates, gate + 2 * columns)), output = sigmoid(get<T>(gates, gate + 3 * columns));
    const float state = forget * cells[cell] + input * fresh, hidden = output * tanhf(state);
    put<T>(gates, gate, input);
    put<T>(gates, gate + columns, forget);
    put<T>(gates, gate + 2 * columns, fresh);
    put<T>(gates, gate + 3 * columns, output);
    cells[cell + columns] = state;
    put<T>(y, here, hidden);
    // The last step has no successor, and writes its own output again so that the loop needs no branch.
    put<T>(step + 1 < steps ? history : y, step + 1 < steps ? here + columns : here, hidden);
  }
};

/// `later_hidden` and `later_cell` are [batch, hidden]: the gradients that come from the following step.
struct LstmCellGradient : Elements {
  const void* gates;
  const float* cells;
  const void *dy, *later_hidden;
  float* later_cell;
  void* gate_gradients;
  Count step, steps;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const Count here = (row * steps + step) * columns + i, cell = here + row * columns, gate = 4 * (here - i) + i;
    const float input = get<T>(gates, gate), forget = get<T>(gates, gate + columns);
    const float fresh = get<T>(gates, gate + 2 * columns), output = get<T>(gates, gate + 3 * columns);
    const float squashed = tanhf(cells[cell + columns]);
    const float hidden = get<T>(dy, here) + get<T>(later_hidden, row * columns + i);
    const float state = later_cell[row * columns + i] + hidden * output * (1 - squashed * squashed);
    put<T>(gate_gradients, gate, state * fresh * input * (1 - input));
    put<T>(gate_gradients, gate + columns, state * cells[cell] * forget * (1 - forget));
    put<T>(gate_gradients, gate + 2 * columns, state * input * (1 - fresh * fresh));
    put<T>(gate_gradients, gate + 3 * columns, hidden * squashed * output * (1 - output));
    later_cell[row * columns + i] = state * forget;
  }
};

struct CrossEntropyGradient : Elements {
  const void* logits;
  const float* log_totals;
  const Count* labels;
  Count rows_per_label;
  float scale;
  void* dx;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const float share = expf(fmaxf(get<T>(logits, row * columns + i) - log_totals[row], -60));
    put<T>(dx, row * columns + i, scale * (share - (i == labels[row / rows_per_label] ? 1.0F : 0.0F)));
  }
};

/// Synthetic inputs: the pattern of the sample's label under the sample's own noise. A row is a sample.
struct Samples : Elements {
  const Count *numbers, *labels;
  std::uint64_t stream;
  void* y;
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count i) const {
    const float pattern = uniform(substream(~stream, labels[row]), i),
                noise = uniform(substream(stream, numbers[row]), i);
    put<T>(y, row * columns + i, pattern + noise - 1);
  }
};

/// What every optimizer's step needs. With `ids`, row r of the gradient belongs to row ids[r] of the weights.
struct Step : Elements {
  float *weights, *first, *second;
  const float* gradient;
  const Count* ids;
  float rate, scale;
  float first_correction, second_correction;  ///< Adam's 1 / (1 - beta^t).
};

/// With PyTorch's rules and default constants, and a momentum of 0.9.
template <Optimizer O>
struct Update : Step {
  template <class T>
  SCALECAST_ANYWHERE void at(Count row, Count column) const {
    const Count i = (ids != nullptr ? ids[row] : row) * columns + column;
    float change = scale * gradient[row * columns + column];
    if constexpr (O == Optimizer::momentum) change = first[i] = 0.9F * first[i] + change;
    if constexpr (O == Optimizer::adam || O == Optimizer::adamw) {
      const float mean = first[i] = 0.9F * first[i] + 0.1F * change;
      const float square = second[i] = 0.999F * second[i] + 0.001F * change * change;
      change = mean * first_correction / (sqrtf(square * second_correction) + 1e-8F);
    }
    if constexpr (O == Optimizer::adamw) change += 0.01F * weights[i];
    if constexpr (O == Optimizer::adagrad) change /= sqrtf(first[i] += change * change) + 1e-10F;
    if constexpr (O == Optimizer::adadelta) {
      const float square = first[i] = 0.9F * first[i] + 0.1F * change * change;
      change *= sqrtf((second[i] + 1e-6F) / (square + 1e-6F));
      second[i] = 0.9F * second[i] + 0.1F * change * change;
    }
    weights[i] -= rate * change;
  }
};

}  // namespace scalecast::loop
