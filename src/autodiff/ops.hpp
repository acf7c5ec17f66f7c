// The differentiable operations. Each records itself on the tape of its first argument.
// "x" is always [rows, cols] over the tape's rows; a wrong shape throws std::invalid_argument.
// Arrays passed by pointer must live until the tape has run.
#pragma once

#include <cstdint>
#include <type_traits>

#include "autodiff/bank.hpp"
#include "autodiff/tape.hpp"

namespace depthscope::autodiff {

using kernels::ActivationFunction;
using kernels::NormKind;
using kernels::Rotation;

// A tensor that may be null.
template <class T>
using Optional = std::type_identity_t<Tensor<T>>;

// a·x + b·y, or a·x
template <class T>
struct Terms {
  double a;
  Tensor<T> x;
  double b = 0;
  Tensor<T> y = nullptr;
};

// x·weight + bias, for parameters [cols, out] and [1, out].
template <class T>
Tensor<T> linear(Tensor<T> x, Tensor<T> weight, Optional<T> bias = nullptr);
// The same weight [cols/parts, out] for each of the equal parts of a row; gives [rows, parts ×
// out].
template <class T>
Tensor<T> linear_by_parts(Tensor<T> x, Tensor<T> weight);
// x·weightᵀ, for a parameter [out, cols]. This lets an embedding table serve as a head.
template <class T>
Tensor<T> linear_transposed(Tensor<T> x, Tensor<T> weight);

template <class T>
Tensor<T> sum(const Terms<T>& terms);
template <class T>
Tensor<T> multiply(Tensor<T> x, Tensor<T> y);
// A parameter of one element or of `cols` elements, repeated to [rows, cols].
template <class T>
Tensor<T> broadcast(Tensor<T> parameter, int64_t cols);
// The same values, without a gradient.
template <class T>
Tensor<T> stop_gradient(Tensor<T> x);

// The columns of x, and then those of y.
template <class T>
Tensor<T> side_by_side(Tensor<T> x, Tensor<T> y);

// The ops below read each row of x as a small matrix, of these sizes.
struct TokenShape {
  int64_t rows = 1, cols = 1;
  int64_t size() const { return rows * cols; }
};
// Repeats along the axes on which `from` has the size 1.
template <class T>
Tensor<T> expand(Tensor<T> x, TokenShape from, TokenShape to);
// Adds up along the axes on which `to` has the size 1.
template <class T>
Tensor<T> sum_to(Tensor<T> x, TokenShape from, TokenShape to);
template <class T>
Tensor<T> transpose(Tensor<T> x, TokenShape shape);
// Of each run of `size` columns.
template <class T>
Tensor<T> softmax(Tensor<T> x, int64_t size);
// A softmax of each row of a matrix [n, n], then kernels::Sinkhorn. The gradient goes through all
// rounds.
template <class T>
Tensor<T> sinkhorn(Tensor<T> logits, int64_t n, int64_t rounds, double eps);

// Each token's vectors of `width` values: first some slots of a stage's bank, then those that lie
// side by side in a row of x. Either part may be absent.
template <class T>
struct Vectors {
  int64_t width;
  Tensor<T> x = nullptr;
  const Bank<T>* bank = nullptr;
  Range slots = {};

  int64_t count() const { return slots.size() + (x != nullptr ? x->cols / width : 0); }
};
// For each token, weights [m, count] · vectors [count, width].
template <class T>
Tensor<T> mix(Tensor<T> weights, const Vectors<T>& vectors);
// For each token, queries [m, width] · vectorsᵀ.
template <class T>
Tensor<T> dots(Tensor<T> queries, const Vectors<T>& vectors);
// [rows, count]: 1/√(mean(v²) + eps) of each vector v.
template <class T>
Tensor<T> inverse_rms(Tape<T>& tape, const Vectors<T>& vectors, double eps);

template <class T>
Tensor<T> activate(ActivationFunction function, Tensor<T> x);
// function(gate) ⊙ x
template <class T>
Tensor<T> gated(ActivationFunction function, Tensor<T> gate, Tensor<T> x);
// x + c, x^c, exp(x), log(x), |x|, log(1 + exp(x))
enum class Elementary { shift, power, exp, log, abs, softplus };
template <class T>
Tensor<T> apply(Elementary function, Tensor<T> x, double c = 0);
// Zeroes each element with probability `rate`, and scales the rest by 1/(1 − rate).
template <class T>
Tensor<T> dropout(Tensor<T> x, double rate, kernels::DrawKey key, int64_t first_draw = 0);

template <class T>
struct Normalized {
  Tensor<T> out;
  Tensor<T> length;  // [rows, parts]: the L2 norm of what was normalised; has no gradient
};
// Normalises each of `parts` equal parts of each row. gain and bias are [1, cols/parts].
template <class T>
Normalized<T> normalize(NormKind kind, const Terms<T>& terms, Optional<T> gain, Optional<T> bias,
                        double eps, int64_t parts = 1);
// Gives each column mean 0 and variance 1, over each group or over all rows. Padded rows
// (see Rows::length) are left out and become 0.
template <class T>
Tensor<T> standardize_columns(Tensor<T> x, bool by_group, const int32_t* lengths, double eps);

struct AttentionOptions {
  int64_t heads = 1;
  bool causal = false;
  const int32_t* key_lengths = nullptr;
  // If set, [groups, heads] is filled for the queries before their padding.
  kernels::HeadSummary* summaries = nullptr;
  const int32_t* query_lengths = nullptr;
  double scale = 0;  // 0 stands for 1/√head size
  // Above 0, a query sees only this many keys, its own included. Needs `causal`, and no padding.
  int64_t window = 0;
  double softcap = 0;  // above 0, a logit z becomes softcap·tanh(z/softcap)
};
// softmax(scale·q·kᵀ)·v within each group. With the parameter `sinks` [1, heads], each head's
// softmax has one more logit, which is not scaled and has no value.
template <class T>
Tensor<T> attention(Tensor<T> q, Tensor<T> k, Tensor<T> v, const AttentionOptions& options,
                    Optional<T> sinks = nullptr);

// Gives every row of a group the mean of that group's first `count` rows.
template <class T>
Tensor<T> pool(Tensor<T> x, int64_t count);

// Each column by itself: out[t] = Σ weight[j] ⊙ x[t + j + 1 − taps] within each group, for a
// parameter [taps, cols].
template <class T>
Tensor<T> causal_convolution(Tensor<T> x, Tensor<T> weight);

// kernels::DeltaHead for each group and head. `gates` [rows, 2 × heads] has the rates, and then β.
template <class T>
Tensor<T> delta_rule(Tensor<T> q, Tensor<T> k, Tensor<T> v, Tensor<T> gates);
// Turns neighbouring pairs of each head's features. `rope_table` [group_size, head_size] holds the
// sine and the cosine of each pair's angle.
template <class T>
Tensor<T> rotate_pairs(Tensor<T> x, const T* rope_table, int64_t head_size);
// `rope_table` [group_size, features] holds the sine at the place of each pair's first feature, and
// the cosine at that of its second.
template <class T>
Tensor<T> rotate(Tensor<T> x, const T* rope_table, const Rotation& rotation);
// Repeats each head `times` times in place, so that several heads of queries can share it.
template <class T>
Tensor<T> repeat_heads(Tensor<T> x, int64_t head_size, int64_t times);

// scale·table[token] + offsets[position], with tokens [rows] and offsets [group_size, cols] or
// null. The row `padding` gets no gradient, and the token −1 stands for a row of zeros.
template <class T>
Tensor<T> embed(Tensor<T> table, const int32_t* tokens, double scale,
                std::type_identity_t<const T*> offsets, int32_t padding = -1);
// Lets the op that reads `table`, which must be one embed() alone, leave the gradient of the slabs
// without a token unwritten. Whoever reads the gradient then has to ask Value::has_gradient_in.
template <class T>
void make_gradient_sparse(Tensor<T> table) {
  table->used_slabs = table->tape->buffer(1, table->slabs(), Lifetime::backward);
}
// float32 data [rows, cols] as T, not rounded to 16 bits.
template <class T>
Tensor<T> load(Tape<T>& tape, const float* values, int64_t cols);

// The losses are [rows, 1], and never in 16 bits. Rows whose target is negative give 0.
template <class T>
Tensor<T> cross_entropy(Tensor<T> logits, const int32_t* targets);
template <class T>
struct PenalisedLoss {
  Tensor<T> total;
  Tensor<T> cross_entropy;  // without the penalty; has no gradient
};
// The cross-entropy plus weight·(log Z)², where Z is the denominator of the softmax.
template <class T>
PenalisedLoss<T> cross_entropy_with_z_loss(Tensor<T> logits, const int32_t* targets, double weight);

// The weights of a head that is too large to hold.
template <class T>
class HeadSource {
 public:
  virtual ~HeadSource() = default;
  // Does the worker's share of writing these classes' weights: [width, classes], or transposed.
  virtual void read_classes(const Worker<T>& worker, Range classes, T* out) const = 0;
};

template <class T>
struct SlicedHead {
  const int32_t* targets;
  int64_t classes;
  bool transposed = false;  // the weight is [classes, width], and not [width, classes]
  double softcap = 0;       // above 0, a logit z becomes softcap·tanh(z/softcap)
  double z_weight = 0;      // as in cross_entropy_with_z_loss
  int64_t slice = 2048;     // classes at a time

  // If `streamed`, the weights come from `source`, and the parameter is not read. `held` are rising
  // classes, at most two a row, with every target among them. If `transposed`, the parameter's row
  // i gets the gradient of class held[i]. Of the rest of the gradient only the squared norm is
  // kept, as the sum of `squares` [classes + rows].
  bool streamed = false;
  const HeadSource<T>* source = nullptr;
  std::span<const int32_t> held = {};
  double* squares = nullptr;
};
template <class T>
struct HeadLoss {
  Tensor<T> total;
  Tensor<T> cross_entropy, max_logit;  // these have no gradient
};
// The cross-entropy of the logits x·weight + bias, of which it holds one slice at a time. No other
// op of the tape may read `weight` or `bias`.
template <class T>
HeadLoss<T> sliced_cross_entropy(Tensor<T> x, Tensor<T> weight, Optional<T> bias,
                                 const SlicedHead<T>& head);

// Σ (x − target)² of each row.
template <class T>
Tensor<T> squared_error(Tensor<T> x, Tensor<T> target);

}  // namespace depthscope::autodiff
