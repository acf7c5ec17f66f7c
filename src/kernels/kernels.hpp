// The hot loops, as a table of functions for one instruction set. Arrays are row-major and need
// no alignment. NaN and infinity always reach the result.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>

#include "kernels/lookahead.hpp"
#include "kernels/number_format.hpp"

namespace depthscope::kernels {

template <class T>
struct Operand {
  const T* data;
  int64_t stride;  // between the rows as stored
  bool transposed = false;
};

// c [m, n] = (c, bias [n] or 0) + a [m, k] · b [k, n]. Each element is one chain of multiply-adds
// in the order of k, so its bits do not depend on how callers split m and n.
template <class T>
struct Product {
  int64_t m, n, k;
  Operand<T> a, b;
  T* c;
  int64_t c_stride;
  const T* bias = nullptr;
  bool accumulate = false;
  Lookahead* lookahead = nullptr;
  // In a 16-bit format, a must hold values of that format. So must b and the bias, unless they are
  // to be rounded as they are read. The sums are in float, and c is not rounded.
  NumberFormat format = NumberFormat::full;
  bool rounds_b = false;

  // If so, a and c are beyond L2, and what is fetched long before its use would leave it again.
  bool is_large() const { return m * (n + k) * int64_t{sizeof(T)} > 200'000; }
};

// Elements of packing space that a product needs, aligned to 64 bytes.
inline constexpr int64_t kWorkspace = 256 * (512 + 64);

// layer: (z - mean)/√(variance + eps). rms: z/√(mean(z²) + eps). length: z/max(‖z‖, eps).
enum class NormKind { layer, rms, length };

// out = gain ⊙ normalized + bias, where `normalized` is each row of z = a·x + b·y, normalised.
template <class T>
struct Normalize {
  NormKind kind;
  int64_t rows, width;
  T eps, a, b;
  const T *x, *y;        // [rows, width]; y may be null
  const T *gain, *bias;  // [width]; either may be null
  T* out;                // [rows, width]
  T* normalized;         // [rows, width]; may be null
  T* rstd;               // [rows]: the reciprocal of what z was divided by
  T* length;             // [rows]: ‖z‖
};

template <class T>
struct NormalizeGradient {
  NormKind kind;
  int64_t rows, width;
  T eps, a, b;
  const T *d_out, *gain;
  const T *normalized, *rstd;
  const T* length;
  T *d_x, *d_y;        // either may be null
  T *d_gain, *d_bias;  // [width], summed over these rows; both may be null
  bool adds_to_d_x = false, adds_to_d_y = false;
};

enum class ActivationFunction { gelu, relu, silu, tanh, gelu_tanh, sigmoid };

// out = function(gate) ⊙ x, and if d_out is given both gradients. d_gate may be d_out.
template <class T>
struct Gate {
  ActivationFunction function;
  int64_t size;
  const T *gate, *x;
  T* out;
  const T* d_out = nullptr;
  T *d_gate = nullptr, *d_x = nullptr;
};

// One head of one sequence. Probabilities are stored by key, so that the softmax runs down
// columns and needs no sums across a vector.
template <class T>
struct Head {
  int64_t queries, keys;  // keys ≤ queries: the rest is padding
  int64_t size, stride;   // features of the head; of the whole row
  bool causal;
  const T *q, *k, *v;
  T* probabilities;  // [queries, padded_row(queries)]
  double scale = 0;  // of q·k; 0 stands for 1/√size
  // Above 0, a query sees only this many keys, its own included. Needs `causal`, and no padding.
  int64_t window = 0;
  // Above 0, a logit z becomes softcap·tanh(z/softcap), whose derivative goes to `cap_derivatives`.
  double softcap = 0;
  T* cap_derivatives = nullptr;  // as large as the probabilities
  // That of q, k, v and d_out. The probabilities and the logits' gradient are rounded to it.
  NumberFormat format = NumberFormat::full;
  // With `sink_weights` [padded_row(queries)], the logit `sink` joins each query's softmax, and its
  // probability goes there. A summary is of the keys' shares among themselves.
  T sink = 0;
  T* sink_weights = nullptr;
};

constexpr int64_t padded_row(int64_t elements) { return (elements + 15) / 16 * 16; }

// attend() takes heads up to these sizes, for which its workspace is enough.
inline constexpr int64_t kMostSavedTokens = 128, kMostSavedFeatures = 1024;
static_assert(kMostSavedTokens * kMostSavedFeatures <= kWorkspace);

struct HeadSummary {
  int64_t queries;  // how many to summarise; given by the caller
  double entropy_sum, max_logit;
  double first_key_sum = 0;  // of the weight on key 0, over the queries after the first
};

template <class T>
struct HeadGradient {
  const T* d_out;
  T *d_q, *d_k, *d_v;
  T* d_logits;          // working space, as large as the probabilities
  T* d_sink = nullptr;  // is added to
};

// Attention in tiles holds the logits of this many queries and keys at a time.
inline constexpr int64_t kBandQueries = 64, kTileKeys = 64;

// What attention in tiles has in place of the head's probabilities and of its other square arrays.
template <class T>
struct HeadTiles {
  // [padded_row(queries)], for the gradient: each query's largest q·k, or under a soft cap its
  // tanh, and the reciprocal of its softmax's denominator.
  T *largest, *inverse_sums;
  T* scratch;  // of tile_scratch() elements
};

constexpr int64_t tile_scratch(int64_t queries, int64_t size) {
  return (3 * kTileKeys + 5 * size) * kBandQueries + 4 * padded_row(queries * size);
}

// One head of one sequence under the gated delta rule. For each token, with a = exp(−rate):
// S ← aS; S ← S + β·k·(v − Sᵀk)ᵀ; out = Sᵀq.
template <class T>
struct DeltaHead {
  int64_t tokens, key_size, value_size;
  int64_t key_stride, value_stride, gate_stride;  // from one token to the next
  const T *q, *k, *v, *rate, *beta;
  T* scratch;  // of delta_scratch() elements
};

template <class T>
struct DeltaGradient {
  const T* d_out;
  T *d_q, *d_k, *d_v, *d_rate, *d_beta;
};

// The gradient holds the states of one segment, and those at which the segments start.
inline int64_t delta_segment(int64_t tokens) { return std::llround(std::ceil(std::sqrt(tokens))); }
inline int64_t delta_scratch(int64_t tokens, int64_t key_size, int64_t value_size) {
  return (delta_segment(tokens) + 1) * (2 * key_size + 1) * value_size;
}

struct Rotation {
  int64_t head_size;
  int64_t features;  // that are turned, from the start of each head
  bool halves;       // feature j pairs with j + features/2, and not with its neighbour
};

// Turns the heads in some rows of x [tokens, width]. A token's position is its row % positions.
template <class T>
struct Rotate {
  Rotation rotation;
  int64_t first_row, rows, width, positions;
  // [positions, features]: the sine at the place of each pair's first feature, and the cosine at
  // that of its second.
  const T* table;
  T direction;  // 1, or −1 to turn back
  const T* x;
  T* out;
};

// A small matrix for each token. Its rows follow each other without gaps.
template <class T>
struct PerToken {
  T* data;
  int64_t stride;  // from one token's matrix to the next
};

// For each token, out [m, width] = (out or 0) + weights [m, k] · vectors [k, width].
template <class T>
struct Mix {
  int64_t tokens, m, k, width;
  PerToken<const T> weights;
  int64_t row_step, column_step;  // weight (i, j) is at i·row_step + j·column_step
  PerToken<const T> vectors;
  PerToken<T> out;
  bool accumulate = false;
};

// For each token, out [m, k] = (out or 0) + queries [m, width] · vectors [k, width]ᵀ.
template <class T>
struct Dots {
  int64_t tokens, m, k, width;
  PerToken<const T> queries, vectors;
  PerToken<T> out;
  int64_t row_step;  // between the rows of a token's result
  bool accumulate = false;
};

// For each token's matrix [n, n]: add eps, divide each column by its sum + eps, and then do the
// same to the rows and to the columns, rounds − 1 times more.
template <class T>
struct Sinkhorn {
  static constexpr int64_t kMaxSize = 32, kMaxRounds = 100;  // so that the workspace is enough
  int64_t tokens, n, rounds;
  T eps;
  const T* x;
};

// chosen [rows, k] = the columns of the k largest of x [rows, width] + bias [width], the largest
// first, and of equal ones the first. NaN counts as the lowest. The width is at most kWorkspace.
template <class T>
struct TopK {
  int64_t rows, width, k;
  const T *x, *bias;  // the bias may be null
  int32_t* chosen;
};

struct Moments {
  double count = 0, mean = 0, centred_squares = 0;
};

// The largest absolute value of a matrix, and the first column that has it.
struct Peak {
  double size = -1;
  int64_t column = 0;
};

// One step on `size` weights, whose true gradient is g = gradient_scale·gradient.
// SGD: w = keep·w − rate·g. It reads neither the moments m and v nor their settings.
// AdamW: m and v are updated, and then w = keep·w − rate·m/(root_scale·√v + eps).
template <class T>
struct Update {
  int64_t size;
  T* weights;
  const T* gradient;
  T *m, *v;
  double gradient_scale, keep, rate, beta1, beta2, root_scale, eps;
  bool measure;
  bool in_bfloat16 = false;  // the new weights and moments are rounded
};

struct UpdateSummary {
  bool finite = true;                          // the new weights and second moments
  double old_squares = 0, change_squares = 0;  // if measured
  int64_t count = 0, unchanged = 0;            // of the weights, if measured
};

// Element i of the stream `key` is the same on every instruction set and in both precisions.
enum class Distribution { normal, uniform };  // N(0, 1); uniform on (−1, 1)
struct DrawKey {
  uint64_t seed, stream;
};

template <class T>
struct Kernels {
  void (*product)(const Product<T>&, T* workspace);
  void (*normalize)(const Normalize<T>&);
  void (*normalize_gradient)(const NormalizeGradient<T>&);
  void (*attend)(const Head<T>&, T* out, HeadSummary* summary, T* workspace);
  void (*attend_gradient)(const Head<T>&, const HeadGradient<T>&, T* workspace);
  void (*rotate)(const Rotate<T>&);
  // Returns log Σ exp(logits) − logits[target].
  double (*softmax_loss)(int64_t n, const T* logits, int64_t target, T* probabilities);
  // out = function(x). `derivative` receives the function's derivative at x, and may be null.
  void (*activate)(ActivationFunction, int64_t n, const T* x, T* out, T* derivative);
  void (*gate)(const Gate<T>&);
  // out = a·x + b·y; y may be null, and out may be x or y.
  void (*combine)(int64_t n, T a, const T* x, T b, const T* y, T* out);
  void (*multiply)(int64_t n, const T* x, const T* y, T* out);
  void (*column_sums)(int64_t rows, int64_t cols, const T* x, int64_t stride, T* sums);

  // These reduce in double.
  Moments (*moments)(int64_t n, const T* x);
  double (*sum_squares)(int64_t n, const T* x);
  // Σ over rows of the angle between x and y, in radians.
  double (*angle_sum)(int64_t rows, int64_t width, const T* x, const T* y);
  // Σ over ordered pairs of different rows of their cosine, once the columns are multiplied by
  // `scales`, if given. `sum` is working space [width].
  double (*cosine_sum)(int64_t rows, int64_t width, const T* x, const double* scales, double* sum);
  // squares [width] += Σ x² over the rows. With `means`, it writes those, and adds Σ(x − mean)².
  void (*add_column_squares)(int64_t rows, int64_t width, const T* x, double* means,
                             double* squares);
  Peak (*peak)(int64_t rows, int64_t width, const T* x);

  // out[i] = scale × element (first + i), the product rounded to float32.
  void (*draw)(Distribution, DrawKey, int64_t first, int64_t n, float scale, T* out);
  UpdateSummary (*sgd_update)(const Update<T>&);
  UpdateSummary (*adamw_update)(const Update<T>&);
  // out [cols, rows] = the transpose of x [rows, cols].
  void (*transpose)(int64_t rows, int64_t cols, const T* x, T* out, int64_t out_stride);

  // These three take a 16-bit format, and are null for double.
  // out = x, rounded to the nearest value and on a tie to the even one. out may be x.
  void (*round)(NumberFormat, int64_t n, const T* x, T* out);
  // Between values of the format and their 16 bits.
  void (*encode)(NumberFormat, int64_t n, const T* x, uint16_t* bits);
  void (*decode)(NumberFormat, int64_t n, const uint16_t* bits, T* out);

  void (*mix)(const Mix<T>&);
  void (*dots)(const Dots<T>&);
  // Of each row of x [rows, width].
  void (*softmax)(int64_t rows, int64_t width, const T* x, T* out);
  void (*sinkhorn)(const Sinkhorn<T>&, T* out, T* workspace);
  void (*sinkhorn_gradient)(const Sinkhorn<T>&, const T* d_out, T* d_x, T* workspace);

  // Like attend and attend_gradient, in memory that is linear in the queries. In 16 bits, what is
  // rounded on the way forward is each probability times a factor of its query and tile. The
  // gradient reads the `out` that this gave, unrounded.
  void (*attend_in_tiles)(const Head<T>&, const HeadTiles<T>&, T* out, HeadSummary* summary,
                          T* workspace);
  void (*attend_in_tiles_gradient)(const Head<T>&, const HeadTiles<T>&, const T* out,
                                   const HeadGradient<T>&, T* workspace);

  void (*top_k)(const TopK<T>&, T* workspace);
  void (*delta_rule)(const DeltaHead<T>&, T* out);
  void (*delta_rule_gradient)(const DeltaHead<T>&, const DeltaGradient<T>&);

  void round_in_place(NumberFormat format, int64_t n, T* x) const {
    if (is_16_bit(format)) round(format, n, x, x);
  }
};

// `isa` is one of isa_names(), or empty for the best. Throws std::invalid_argument otherwise.
// For tests, an instruction set other than AVX-512 also takes kPairedSuffix. Its bfloat16 products
// then run the code for AVX512-BF16, with that one instruction emulated.
template <class T>
Kernels<T> kernels_for(const std::string& isa);

}  // namespace depthscope::kernels
