// One link of a chain: a tape with streams coming in and going out.
#pragma once

#include <array>
#include <vector>

#include "autodiff/bank.hpp"
#include "autodiff/tape.hpp"

namespace depthscope::autodiff {

inline constexpr int kMaxStreams = 8, kMaxPublished = 3;
inline constexpr int kMaxPorts = kMaxStreams + kMaxPublished;  // the streams come first

// `stages` stages hand on up to `streams` tensors [rows, width].
struct ChainShape {
  int64_t stages = 1;
  Rows rows;
  int64_t width = 1;
  int streams = 1;
  // The widths of the tensors that one stage publishes and any later stage may read, as a decoder's
  // blocks read the encoder's output; 0 where there is none. The gradients of all readers add up.
  std::array<int64_t, kMaxPublished> published_widths = {};
  Formats formats = {};  // of every stage's tape; the streams are in that of the activations
  int64_t copies = 1;    // stream 0 holds this many vectors side by side: [rows, copies × width]
  int64_t bank_slots = 0;

  int64_t width_of(int port) const {
    if (port >= kMaxStreams) return published_widths[port - kMaxStreams];
    return port == 0 ? copies * width : width;
  }
  int64_t vectors() const { return copies + streams - 1; }  // of a row, in all streams
};

template <class T>
class Chain;
template <class T>
class LossSum;
template <class T>
class StageVisitor;

template <class T>
class Stage {
 public:
  explicit Stage(const ChainShape& shape) : Stage(shape, {shape.bank_slots, shape.width}) {}
  Stage(const ChainShape& shape, const Bank<T>& bank)
      : shape_(shape), tape_(shape.rows, shape.formats), bank_(bank) {}

  int64_t index() const { return index_; }
  Tape<T>& tape() { return tape_; }
  const Tape<T>& tape() const { return tape_; }

  // What the stage before gave to output(stream).
  Tensor<T> input(int stream = 0);
  // These return the tensor that is handed on: x, or a copy where x has another role already,
  // or another format.
  Tensor<T> output(Tensor<T> x, int stream = 0);
  Tensor<T> publish(Tensor<T> x, int slot = 0);
  // What an earlier stage gave to publish().
  Tensor<T> published(int slot = 0);
  bool has_published(int slot) const { return ports_.out[kMaxStreams + slot].tensor != nullptr; }
  // Writes x [rows, width] to a slot of the bank, for later ops and stages to read as Vectors.
  void keep(Tensor<T> x, int64_t slot);
  const Bank<T>& bank() const { return bank_; }
  // Adds weight × the sum of x, which is [rows, 1], to the chain's value. Any stage may do so.
  void loss(Tensor<T> x, double weight);

  // Empties the tape for a stage that is only to be measured.
  void begin(int64_t index) { begin(index, {}); }

 private:
  friend class Chain<T>;
  friend class LossSum<T>;

  struct Port {
    T *data = nullptr, *grad = nullptr;
    Tensor<T> tensor = nullptr;
  };
  struct Ports {
    std::array<Port, kMaxPorts> in, out;
  };

  void begin(int64_t index, const Ports& ports);
  // Makes the ops that are on the tape those of another stage.
  void become(int64_t index, const Ports& ports);
  int checked(int port) const;
  int port_of_published(int slot) const;
  Tensor<T> receive(int port);
  Tensor<T> send(Tensor<T> x, int port);

  ChainShape shape_;
  Tape<T> tape_;
  Bank<T> bank_;
  std::vector<Tensor<T>> kept_;  // the outputs of the ops that write to the bank
  int64_t index_ = 0;
  const StageVisitor<T>* builder_ = nullptr;
  Ports ports_;
  Tensor<T> loss_ = nullptr;
  double loss_weight_ = 0;
};

enum class Direction { forward, backward };

// What a chain calls as it visits each stage. Every worker makes every call, with a Stage object of
// its own. All those objects describe the same memory.
template <class T>
class StageVisitor {
 public:
  virtual ~StageVisitor() = default;

  // Records the stage. It is called again for each pass over it, and must record the same ops.
  virtual void build(const Worker<T>& worker, Stage<T>& stage) = 0;
  // Spares build() where stage `index` differs from this one only in where its parameters lie. It
  // then points the tape's parameters there, and returns true.
  virtual bool rebind(Stage<T>& /*stage*/, int64_t /*index*/) { return false; }
  // May add to worker.lookahead what the next visit will read.
  virtual void look_ahead(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/,
                          Direction /*direction*/) {}
  // Fills the worker's rows of parameters that were recorded without data.
  virtual void fill_parameters(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}

  // The `done` calls come when this worker has finished its own part of the stage. It may read its
  // own rows of each value or gradient (Worker::rows, and Value::owned of a parameter), and after
  // the backward pass it may change those rows of a parameter. Other workers' rows may not be
  // ready.
  virtual void forward_done(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
  virtual void backward_done(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
  // The `shared` calls come after the next barrier, so they can add up what every worker wrote in
  // its `done` call. They must not read the stage's tensors, because other workers may already be
  // computing the next stage in the same memory. No worker can be two stages ahead, so two buffers
  // that take turns are enough to hand results from `done` to `shared`.
  virtual void forward_shared(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
  virtual void backward_shared(const Worker<T>& /*worker*/, const Stage<T>& /*stage*/) {}
};

}  // namespace depthscope::autodiff
