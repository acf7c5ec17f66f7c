// Mixes a sequence's rows into one vector, which all of its rows then hold.
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Pool : Op<T> {
  using Op<T>::in, Op<T>::out;
  int64_t count = 1;

  bool local(const Worker<T>& w) const override { return w.whole_groups; }
  bool saves_anything() const override { return false; }

  // In each group, the first `written` rows of `to` get the sum of the first `read` rows of `from`,
  // over `count`. The others get 0.
  void spread(const Worker<T>& w, const T* from, int64_t read, T* to, int64_t written) const {
    const int64_t cols = out->cols, size = w.shape.group_size * cols;
    const Range mine = w.share_of_groups(1);
    for (int64_t group = mine.begin; group < mine.end; ++group) {
      T* const first = to + group * size;
      w.kernels.column_sums(read, cols, from + group * size, cols, first);
      w.kernels.combine(cols, T(1) / T(count), first, 0, nullptr, first);
      for (int64_t row = 1; row < written; ++row) std::copy_n(first, cols, first + row * cols);
      std::fill(first + written * cols, first + size, T(0));
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    spread(w, in[0]->data, count, out->data, w.shape.group_size);
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    spread(w, out->grad, w.shape.group_size, sinks[0].data, count);
  }
};

}  // namespace

template <class T>
Tensor<T> pool(Tensor<T> x, int64_t count) {
  Tape<T>& tape = expect_alike("pool", x);
  if (count < 1 || count > tape.shape().group_size) {
    throw std::invalid_argument("pool: a group has no " + std::to_string(count) + " rows");
  }
  auto& op = tape.template record<Pool<T>>({x}, x->cols);
  op.count = count;
  return op.out;
}

template Tensor<float> pool(Tensor<float>, int64_t);
template Tensor<double> pool(Tensor<double>, int64_t);

}  // namespace depthscope::autodiff
