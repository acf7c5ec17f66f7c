// What a statistic is shown. Padding is never among it, and every gradient is the true one.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <variant>

#include "stats/moments.hpp"

namespace depthscope::stats {

// Row-major values. For activations, a row is a token and a column is a feature.
template <class T>
struct Matrix {
  const kernels::Kernels<T>* kernels = nullptr;
  const T* data = nullptr;
  int64_t rows = 0, cols = 0;

  int64_t size() const { return rows * cols; }
  const T* row(int64_t index) const { return data + index * cols; }
  Moments moments() const { return Moments(kernels->moments(size(), data)); }
};

// A gradient may lie beyond the range of T, so it is read through these calls, in double.
template <class T>
class Gradient {
 public:
  // The gradient is `stored` × 2^exponent. Null data stands for zeros.
  Gradient(const Matrix<T>& stored, int exponent) : stored_(stored), exponent_(exponent) {}

  int64_t rows() const { return stored_.rows; }
  int64_t cols() const { return stored_.cols; }
  double at(int64_t row, int64_t col) const {
    return stored_.data != nullptr ? std::ldexp(double(stored_.row(row)[col]), exponent_) : 0;
  }
  Moments moments() const {
    if (stored_.data == nullptr) return Moments({double(stored_.size())});
    return Moments(stored_.kernels->moments(stored_.size(), stored_.data), exponent_);
  }

 private:
  Matrix<T> stored_;
  int exponent_;
};

// a·x + b·y, rounded to `format`, where one term is the branch's and the other the skip path's.
template <class T>
struct ResidualSum {
  T a = 0, b = 0;
  const T *x = nullptr, *y = nullptr;  // null if the rule has no such sum
  bool branch_is_x = false;
  kernels::NumberFormat format = kernels::NumberFormat::full;
  int64_t size = 0;  // of each term
};

// What a router made of some tokens. It has no rows if the sublayer has no experts.
template <class T>
struct Router {
  Matrix<T> logits, scores;        // [tokens, experts]
  const int32_t* loads = nullptr;  // [experts], of the whole micro-batch
};

// One router in one step.
struct ExpertUse {
  std::span<const double> loads;  // the tokens of each expert
  // The tokens that an even load would have given each expert since it last had one, and since
  // the run began.
  std::span<const double> missed;
  double top_k, fair_share_so_far;
};

// Consecutive tokens of one sequence, as one sublayer saw them. The input and the output are the
// value that the scheme observes. They and the branch are [tokens, width]. A `basic` statistic must
// not read the input.
template <class T>
struct Tokens {
  Matrix<T> input, output, branch;
  // What enters the rule's last norm. A fused norm never forms that, and gives each token's L2 norm
  // in its place. Both are null if the rule has no norm.
  const T *norm_input = nullptr, *norm_input_lengths = nullptr;
  std::span<double> workspace;  // [width], free for use during the call
  ResidualSum<T> residual_sum = {};
  int64_t norm_inputs = 1;  // for each token: the norm takes each stream by itself
  // Those that the output is made from. A row of x may hold several, side by side.
  std::span<const Matrix<T>> streams = {};
  // [tokens, n, n]: the product of the stack's mixing matrices so far, the latest on the left.
  // Only Reads::tokens may use it.
  Matrix<double> composite_mixing = {};
  Matrix<T> depth_weights = {};  // [tokens, rows of `earlier`]; no rows if the sublayer has none
  Router<T> router = {};
};

// Some rows of a tensor, and the same rows in a float32 pass on the same weights and batch. The two
// are on one scale once `values` is multiplied by 2^exponent. Null data stands for zeros.
template <class T>
struct BesideFloat32 {
  Matrix<T> values, reference;
  int exponent = 0;
};

// One head on one sequence.
using AttentionHead = kernels::HeadSummary;

// Some rows of one parameter, before this step's update. The gradient is that of this use alone.
template <class T>
struct Weights {
  Matrix<T> values;
  Gradient<T> gradient;
};

// Where a parameter is, if it is outside the blocks. A tied head belongs to the embedding.
enum class Outer { embedding, final_norm, head };
inline constexpr std::array<std::string_view, 3> kOuterNames{"embedding", "final_norm", "head"};

// The L2 norm of one parameter's gradient. By sublayer it is that of this use alone, and otherwise
// that of the sum over all uses.
struct GradientNorm {
  double value;
  Outer outer = {};
};

// What the last update did to some rows of a parameter. By sublayer, only matrices are shown.
struct Change : kernels::UpdateSummary {
  Outer outer = {};
};

// Consecutive tokens at the head.
template <class T>
struct Output {
  // [tokens, vocab], or of a large vocabulary each token's largest. A regression has no rows.
  Matrix<T> logits;
  Matrix<T> head_input;                 // [tokens, width]
  const T* first_head_input = nullptr;  // the same at step 0; on the held-out batch only
};

// One step as a whole. What it did not come to compute is NaN.
struct Step {
  double loss, gradient_norm, learning_rate;
  double loss_scale = 1;
  bool overflowed = false;  // the gradient did, at that scale
};

struct ValidationLoss {
  double value, accuracy;
};

struct CriticalRate {
  double value, in_use;
};

// A micro-batch's part of the loss on the held-out batch, with all blocks and with one left out.
struct SkippedBlock {
  double loss_with, loss_without;
};

template <class T>
using Piece =
    std::variant<Tokens<T>, AttentionHead, Gradient<T>, Weights<T>, GradientNorm, Change, Output<T>,
                 Step, ValidationLoss, SkippedBlock, BesideFloat32<T>, CriticalRate, ExpertUse>;

}  // namespace depthscope::stats
