// A flat tape. Ops are recorded first and run later, so the tape knows its memory before it
// computes. Each worker records the same tape over the same memory, and runs its own rows.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "autodiff/team.hpp"

namespace depthscope::autodiff {

using kernels::Formats;
using kernels::is_16_bit;
using kernels::NumberFormat;

template <class T>
class Tape;

// Parameters are cut into slabs of this many rows, each worked on by one thread.
inline constexpr int64_t kSlabRows = 16;

enum class Lifetime {
  forward,   // not needed once the forward pass is done
  saved,     // written by the forward pass, read by the backward pass
  remade,    // read for parameters' gradients alone, so its op's backward pass writes it again
  backward,  // working space of the backward pass
  external,  // the caller's memory
};

// A matrix on the tape, row-major. Its true gradient is grad × 2^exponent.
template <class T>
struct Value {
  Tape<T>* tape;
  int number;  // see Tape::value
  int64_t rows, cols;
  Lifetime lifetime;
  T* data = nullptr;
  T* grad = nullptr;
  int exponent = 0;
  bool has_grad = false;  // false stands for zeros
  bool differentiable = false, external_grad = false, is_parameter = false;
  bool is_temporary = false;                      // see temporary()
  bool can_be_remade = false;                     // see Lifetime::remade
  bool shares_data = false, shares_grad = false;  // with its reader's output
  int readers = 0;                                // ops that have it as an input
  // Parameters only: this worker's rows, and the number on the tape of the first slab.
  Range owned{};
  int64_t first_slab = 0;
  // What the values and the gradient are rounded to. A parameter's are rounded as they are read.
  NumberFormat format = NumberFormat::full;
  uint16_t* encoded = nullptr;     // where 16-bit values wait for the backward pass
  Value* product_input = nullptr;  // its copy in the products' format, once there is one
  Value* used_slabs = nullptr;     // [1, slabs], if the gradient is sparse: 1 where it is written

  int64_t size() const { return rows * cols; }
  int64_t slabs() const { return (rows + kSlabRows - 1) / kSlabRows; }
  // If not, that slab's gradient is zero, whatever its memory holds.
  bool has_gradient_in(int64_t slab) const {
    return used_slabs == nullptr || !has_grad || used_slabs->data[slab] != 0;
  }
  T* row(int64_t index) const { return data + index * cols; }
  T* grad_row(int64_t index) const { return grad + index * cols; }
};

// Valid until its tape is cleared.
template <class T>
using Tensor = Value<T>*;

// Promises that x and its gradient are of use only to the op that makes x and to those that have it
// as an input. They may then overwrite both, which keeps more of a stage in the cache.
template <class T>
Tensor<T> temporary(Tensor<T> x) {
  x->is_temporary = true;
  return x;
}

// Where an op puts the gradient of one input. Null data: none is wanted.
template <class T>
struct Sink {
  T* data = nullptr;
  bool accumulate = false;
};

template <class T>
struct Op {
  static constexpr int kMaxInputs = 4;
  using Sinks = std::array<Sink<T>, kMaxInputs>;

  std::array<Tensor<T>, kMaxInputs> in{};
  Tensor<T> out = nullptr;
  std::array<Tensor<T>, kMaxInputs> spare{};  // for gradients that cannot be added in place

  bool is_kept = false;                         // its output is there without recomputing it
  std::array<Tensor<T>, 3> kept_with_output{};  // what else forward() writes for the backward pass
  // That to which it rounds all its inputs, and so their gradients. Only products have one.
  NumberFormat input_format = NumberFormat::full;

  // False if it touches other workers' rows: the tape then puts barriers around it.
  virtual bool local(const Worker<T>& /*worker*/) const { return true; }
  // True if backward() honours Sink::accumulate.
  virtual bool accumulates() const { return false; }
  // True if the output may lie where the first input does, and likewise their gradients.
  virtual bool works_in_place() const { return false; }
  // True if this input's gradient is the output's, so that backward() need not copy it.
  virtual bool passes_gradient_to(int /*input*/) const { return false; }
  // False if the backward calls read nothing that forward() writes.
  virtual bool saves_anything() const { return true; }
  // True if forward() writes nothing that needs rounding to the output's format.
  virtual bool is_exact() const { return false; }
  // Those that keeping its output and `kept_with_output` spares, if forward() writes nothing else.
  virtual double product_flops() const { return 0; }
  virtual void forward(const Worker<T>& worker, bool for_backward) = 0;
  // The gradients of the inputs that are not parameters.
  virtual void backward(const Worker<T>& /*worker*/, const Sinks& /*sinks*/) {}
  // Those of the parameters, for the rows that the worker owns. All rows of the others are ready.
  virtual void backward_parameters(const Worker<T>& /*worker*/, const Sinks& /*sinks*/) {}
};

struct Footprint {
  int64_t saved = 0, scratch = 0;  // bytes
  int64_t spared = 0;              // that remade values and their derivatives would add to `saved`
};

// The outputs of a tape's matrix products, which take far longer to recompute than all else.
struct Products {
  int64_t bytes = 0;
  double flops = 0;
  // Of the products that are left out, since they are far cheaper for their size than the dearest.
  // That is the case beside attention over a long sequence.
  double cheap_flops = 0;
};

template <class T>
class Tape {
 public:
  // Under 16-bit `formats`, which need T = float, each op's output is rounded to its format. So is
  // each term of its gradient, and each sum of two such terms.
  explicit Tape(Rows shape, Formats formats = {});
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  const Rows& shape() const { return shape_; }
  const Formats& formats() const { return formats_; }
  // Forgets what was recorded and keeps the room that it took.
  void clear();
  // Keeps the ops and forgets their results, so that they can run on other inputs and parameters.
  void rewind();
  bool can_rewind() const { return !keeps_products_; }

  // [rows, cols] that get a gradient. With null data the tape finds room, and the caller fills it.
  Tensor<T> parameter(T* data, int64_t rows, int64_t cols);
  // [shape().count(), cols] that get none.
  Tensor<T> constant(const T* data, int64_t cols);
  // The same, with a gradient that goes to `grad`.
  Tensor<T> variable(T* data, T* grad, int64_t cols);

  // For ops: working space, and the op itself with an output [shape().count(), cols]. That is in 16
  // bits if all inputs are, unless the op then sets its format.
  Tensor<T> buffer(int64_t rows, int64_t cols, Lifetime lifetime);
  template <class Derived>
  Derived& record(std::array<Tensor<T>, Op<T>::kMaxInputs> inputs, int64_t cols) {
    auto* op = make<Derived>();
    append(*op, inputs, cols);
    return *op;
  }
  static void save(Tensor<T> x) {
    const bool is_lost = x->lifetime == Lifetime::forward || x->lifetime == Lifetime::remade;
    if (is_lost && !x->tape->is_observing()) x->lifetime = Lifetime::saved;
  }
  // For a value that only Op::backward_parameters reads.
  static void save_for_parameters(Tensor<T> x) {
    if (!x->can_be_remade || !x->differentiable) return save(x);
    if (x->lifetime == Lifetime::forward) x->lifetime = Lifetime::remade;
  }

  // The ops that follow only make values to be looked at after the forward pass. They have no
  // gradient, save nothing, and are neither rounded nor recomputed.
  void begin_observing() { first_observer_ = std::min(first_observer_, ops_.size()); }
  void count_flops(double flops) { flops_ += flops; }
  // For an op that moves data between threads or loops over tokens, at the cost of so many FLOPs.
  void count_overhead(double flops) { overhead_ += flops; }
  // For an op whose time is far from what effort() makes of its FLOPs and its output.
  void correct_effort(double flops) { effort_correction_ += flops; }

  // Gives every value its address. Null arguments only measure. No op may be recorded afterwards.
  Footprint place(std::byte* saved, std::byte* scratch);
  // After place(): moves the products that recompute() needs to `room`, and has it pass over them.
  // A null argument only measures.
  Products keep_products(std::byte* room);
  // Values in 16 bits are computed in the scratch space, where the next tape overwrites them. These
  // move the worker's part of those that are saved, or kept as products, to their room and back.
  void encode_saved(const Worker<T>& worker) const;
  void decode_saved(const Worker<T>& worker) const;
  // Sets Value::owned, so that the workers have about equal work.
  void share_parameters(const Worker<T>& worker);

  void forward(const Worker<T>& worker, bool for_backward);
  // Repeats the forward pass only as far as the backward pass needs. In a Pre-LN block that spares
  // the last projection.
  void recompute(const Worker<T>& worker);
  // Makes the worker's rows of the activations' gradients, from the values whose has_grad is set.
  void backward(const Worker<T>& worker);
  // Makes the worker's slabs of the parameters' gradients. Each is a sum over every worker's rows,
  // so all workers must pass a barrier between backward() and this call.
  void backward_parameters(const Worker<T>& worker);

  Tensor<T> value(int number) const { return values_[number]; }
  std::span<const Tensor<T>> values() const { return values_; }
  std::span<const Tensor<T>> parameters() const { return parameters_; }
  int64_t slabs() const { return slabs_; }
  double flops() const { return flops_; }  // of the forward pass's matrix products
  double overhead() const { return overhead_; }
  // The time of the forward pass, as the FLOPs that large products would do in it.
  double effort() const;

 private:
  static constexpr size_t kPage = 16384;
  struct alignas(std::max_align_t) Page : std::array<std::byte, kPage> {};

  template <class U, class... Arguments>
  U* make(Arguments... arguments) {
    static_assert(std::is_trivially_destructible_v<U> && sizeof(U) <= kPage);
    return new (room(sizeof(U))) U{arguments...};
  }
  bool is_observing() const { return first_observer_ <= ops_.size(); }
  void open_page();
  void* room(size_t bytes);
  void append(Op<T>& op, const std::array<Tensor<T>, Op<T>::kMaxInputs>& inputs, int64_t cols);
  void lay_out();
  void share_memory(Op<T>& op);
  std::span<Op<T>* const> ops_to_recompute() const;
  void run_forward(const Worker<T>& worker, bool for_backward, bool again);
  void propagate(const Worker<T>& worker, Op<T>& op, bool parameters);

  Rows shape_;
  Formats formats_;
  std::vector<std::unique_ptr<Page>> pages_;
  size_t pages_used_ = 0;
  std::byte *next_ = nullptr, *page_end_ = nullptr;  // the room that is left in the open page
  std::vector<Tensor<T>> values_, parameters_;
  std::vector<Op<T>*> ops_;
  // Where a value or a gradient lies: at an offset in one of place()'s two areas, or with another.
  struct Offset {
    T** address;
    int64_t bytes;
  };
  struct Alias {
    T **address, *const *source;
  };
  std::vector<Offset> in_saved_, in_scratch_;
  std::vector<std::pair<Tensor<T>, int64_t>> encoded_;
  std::vector<Alias> aliases_;
  Footprint footprint_;
  std::byte* scratch_ = nullptr;
  bool is_laid_out_ = false, keeps_products_ = false;
  size_t first_observer_ = SIZE_MAX;  // among the ops
  int64_t slabs_ = 0;
  double flops_ = 0, overhead_ = 0, effort_correction_ = 0;
};

}  // namespace depthscope::autodiff
