// One link of a chain: a tape with streams coming in and going out.
#pragma once

#include <array>

#include "autodiff/tape.hpp"

namespace depthscope::autodiff {

inline constexpr int kMaxStreams = 8;

// `stages` stages hand on up to `streams` tensors [rows, width].
struct ChainShape {
  int64_t stages = 1;
  Rows rows;
  int64_t width = 1;
  int streams = 1;
  // A side tensor is published by one stage and read by any later ones; its gradients add up.
  bool has_side = false;
};

template <class T>
class Chain;

template <class T>
class Stage {
 public:
  explicit Stage(const ChainShape& shape) : shape_(shape), tape_(shape.rows) {}

  int64_t index() const { return index_; }
  Tape<T>& tape() { return tape_; }
  const Tape<T>& tape() const { return tape_; }

  // What the stage before gave to output(stream).
  Tensor<T> input(int stream = 0);
  // These return the tensor that is handed on: x, or a copy where x has another role already.
  Tensor<T> output(Tensor<T> x, int stream = 0);
  Tensor<T> publish(Tensor<T> x);
  Tensor<T> side();
  // Adds weight × the sum of x, which is [rows, 1], to the chain's value. Any stage may do so.
  void loss(Tensor<T> x, double weight);

  // Empties the tape for a stage that is only to be measured.
  void begin(int64_t index) { begin(index, {}); }

 private:
  friend class Chain<T>;
  static constexpr int kSide = kMaxStreams;  // the side tensor's place among the ports

  struct Port {
    T *data = nullptr, *grad = nullptr;
    Tensor<T> tensor = nullptr;
  };
  struct Ports {
    std::array<Port, kMaxStreams + 1> in, out;
  };

  void begin(int64_t index, const Ports& ports);
  int checked(int port) const;
  Tensor<T> receive(int port);
  Tensor<T> send(Tensor<T> x, int port);

  ChainShape shape_;
  Tape<T> tape_;
  int64_t index_ = 0;
  Ports ports_;
  Tensor<T> loss_ = nullptr;
  double loss_weight_ = 0;
};

enum class Direction { forward, backward };

// What a chain runs. Every worker makes every call, with a Stage of its own.
template <class T>
class Stages {
 public:
  virtual ~Stages() = default;

  // Records the stage. It is called again for each pass over it, and must record the same ops.
  virtual void build(const Worker<T>& worker, Stage<T>& stage) = 0;
  // May add to worker.lookahead what the next visit will read.
  virtual void look_ahead(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/,
                          Direction /*direction*/) {}
  // Fills the worker's rows of parameters that were recorded without data.
  virtual void fill_parameters(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}

  // These come once a stage. In the first two, the worker's own rows of every value or gradient
  // are ready, and parameters may be changed after the backward pass. Each is followed by a barrier
  // and its `shared` call. By then other workers may be one stage further, but not two.
  virtual void forward_done(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
  virtual void backward_done(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
  virtual void forward_shared(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
  virtual void backward_shared(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
};

}  // namespace depthscope::autodiff
