// What is done to each head before attention: the rotation that gives it positions, and sharing.
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Rotate : Op<T> {
  using Op<T>::in, Op<T>::out;
  const T* rope_table = nullptr;
  Rotation rotation{};

  bool works_in_place() const override { return true; }

  void turn_rows(const Worker<T>& w, const T* from, T* to, T direction) const {
    w.kernels.rotate({rotation, w.rows.begin, w.rows.size(), out->cols, w.shape.group_size,
                      rope_table, direction, from, to});
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    turn_rows(w, in[0]->data, out->data, 1);
  }
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    turn_rows(w, out->grad, sinks[0].data, -1);
  }
};

template <class T>
struct RepeatHeads : Op<T> {
  using Op<T>::in, Op<T>::out;
  int64_t head_size = 0, times = 0;

  bool is_exact() const override { return true; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    const int64_t end = w.rows.end * in[0]->cols;
    for (int64_t head = w.rows.begin * in[0]->cols; head < end; head += head_size) {
      for (int64_t copy = 0; copy < times; ++copy) {
        std::copy_n(in[0]->data + head, head_size, out->data + head * times + copy * head_size);
      }
    }
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const int64_t end = w.rows.end * in[0]->cols;
    for (int64_t head = w.rows.begin * in[0]->cols; head < end; head += head_size) {
      w.kernels.column_sums(times, head_size, out->grad + head * times, head_size,
                            sinks[0].data + head);
    }
  }
};

}  // namespace

template <class T>
Tensor<T> rotate(Tensor<T> x, const T* rope_table, const Rotation& rotation) {
  expect_divides("rotate", rotation.head_size, x->cols);
  expect_divides("rotate", 2, rotation.features);
  if (rotation.features < 0 || rotation.features > rotation.head_size) {
    throw std::invalid_argument("rotate: a head has no " + std::to_string(rotation.features) +
                                " features");
  }
  auto& op = expect_alike("rotate", x).template record<Rotate<T>>({x}, x->cols);
  op.rope_table = rope_table;
  op.rotation = rotation;
  return op.out;
}

template <class T>
Tensor<T> rotate_pairs(Tensor<T> x, const T* rope_table, int64_t head_size) {
  return rotate(x, rope_table, {head_size, head_size, false});
}

template <class T>
Tensor<T> repeat_heads(Tensor<T> x, int64_t head_size, int64_t times) {
  expect_divides("repeat_heads", head_size, x->cols);
  auto& op = expect_alike("repeat_heads", x).template record<RepeatHeads<T>>({x}, x->cols * times);
  op.head_size = head_size;
  op.times = times;
  return op.out;
}

template Tensor<float> rotate(Tensor<float>, const float*, const Rotation&);
template Tensor<double> rotate(Tensor<double>, const double*, const Rotation&);
template Tensor<float> rotate_pairs(Tensor<float>, const float*, int64_t);
template Tensor<double> rotate_pairs(Tensor<double>, const double*, int64_t);
template Tensor<float> repeat_heads(Tensor<float>, int64_t, int64_t);
template Tensor<double> repeat_heads(Tensor<double>, int64_t, int64_t);

}  // namespace depthscope::autodiff
