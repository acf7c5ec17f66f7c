// What a rule asks of the model. A rule is evaluated by calling these in order.
#pragma once

#include <cstdint>

namespace depthscope::scheme {

using Stream = int;  // a tensor with a Shape for each token, numbered by the StreamOps that made it
inline constexpr Stream kNoStream = -1;

// Of one token's values. A vector has one row.
struct Shape {
  int64_t rows = 1, cols = 1;

  int64_t size() const { return rows * cols; }
  bool operator==(const Shape&) const = default;
};

// a·x + b·y, or a·x where y is kNoStream.
struct Sum {
  double a = 1;
  Stream x = kNoStream;
  double b = 0;
  Stream y = kNoStream;
};

// Vectors of `width` values: the first `kept` rows of `earlier`, and then the rows of x, if any.
struct Vectors {
  int64_t width;
  Stream x = kNoStream;
  int64_t kept = 0;
};

// Element by element. `shift` is x + c and `power` is x^c; the others ignore c.
enum class Function { shift, power, exp, log, tanh, relu, sigmoid, silu, abs, stop_gradient };

// The rule has checked all shapes, so these calls need not.
class StreamOps {
 public:
  virtual ~StreamOps() = default;
  virtual Stream sum(const Sum& terms) = 0;
  // Of each stream among the terms' rows. `site` numbers the formula's norm(·) from 0 and is below
  // kMaxNormSites.
  virtual Stream norm(int site, const Sum& terms) = 0;
  virtual Stream branch(Stream x) = 0;
  // Scheme::learned()[index], which is `stored` so, repeated over tokens.
  virtual Stream learned(int index, Shape stored) = 0;
  virtual Stream multiply(Stream x, Stream y) = 0;
  virtual Stream map(Function function, Stream x, double c) = 0;
  // Asked for each `if` over streams whose condition depends on t; the arm returned is taken.
  // The model answers `condition` in a step, and tries both arms when it lays out its memory.
  virtual bool choose(bool condition) = 0;

  // These two repeat, or add up, along the axes on which the smaller shape has the size 1.
  virtual Stream expand(Stream x, Shape from, Shape to) = 0;
  virtual Stream sum_to(Stream x, Shape from, Shape to) = 0;
  virtual Stream transpose(Stream x, Shape shape) = 0;
  // These two take each row by itself.
  virtual Stream rms(const Sum& terms, Shape shape) = 0;
  virtual Stream softmax(Stream x, Shape shape) = 0;
  virtual Stream sinkhorn(Stream logits, int64_t n, int64_t rounds, double eps) = 0;
  // Each row of x times a learned matrix.
  virtual Stream project(Stream x, int index, Shape stored) = 0;
  // weights · vectors; queries · vectorsᵀ; and the reciprocal of each vector's RMS.
  virtual Stream mix(Stream weights, const Vectors& vectors) = 0;
  virtual Stream dots(Stream queries, const Vectors& vectors) = 0;
  virtual Stream inverse_rms(const Vectors& vectors) = 0;
  // Makes x this row of `earlier`, from 0.
  virtual void keep(Stream x, int64_t row) = 0;

  // For the statistics: the matrix that mixes the streams of x, and the weights on `earlier`.
  virtual void note_mixing(Stream matrix) = 0;
  virtual void note_depth_weights(Stream weights) = 0;
};

inline constexpr int kMaxStreams = 8;       // with names, x included
inline constexpr int kMaxStreamCount = 32;  // within x
inline constexpr int kMaxNormSites = 16;    // in one formula
inline constexpr int kMaxLearned = 16;      // in one definition
inline constexpr int kMaxStepChoices = 3;   // calls of choose() in one formula
inline constexpr int kMaxSinkhornSize = 32, kMaxSinkhornRounds = 100;
inline constexpr int64_t kMaxTokenValues = 1 << 24;    // in a Shape
inline constexpr int64_t kMaxLearnedValues = 1 << 30;  // in one learned value

}  // namespace depthscope::scheme
