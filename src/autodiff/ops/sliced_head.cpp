#include "autodiff/ops/product_input.hpp"
#include "autodiff/ops/single_pass_head.hpp"

namespace depthscope::autodiff {

template <class T>
HeadLoss<T> sliced_cross_entropy(Tensor<T> x, Tensor<T> weight, Optional<T> bias,
                                 const SlicedHead<T>& head) {
  constexpr const char* kName = "sliced_cross_entropy";
  Tape<T>& tape = expect_alike(kName, x);
  if (head.slice < 1 || 2 * head.slice > kernels::kWorkspace) {
    throw std::invalid_argument(
        "sliced_cross_entropy: a slice must fit a worker's workspace twice");
  }
  if (head.streamed) {
    expect_parameter(kName, weight,
                     std::max<int64_t>(weight->rows, head.transposed ? std::ssize(head.held) : 0),
                     head.transposed ? x->cols : weight->cols);
    if (std::ssize(head.held) > 2 * x->rows) {
      throw std::invalid_argument("sliced_cross_entropy: at most two classes a row can be held");
    }
  } else if (head.transposed) {
    expect_parameter(kName, weight, head.classes, x->cols);
  } else {
    expect_parameter(kName, weight, x->cols, head.classes);
  }
  expect_parameter(kName, bias, 1, head.classes);
  const Tensor<T> input = product_input(x);
  tape.count_flops(2.0 * double(x->size()) * double(head.classes));
  // The backward pass makes the logits and their softmax again.
  tape.correct_effort(double(x->rows * head.classes) * (0.7 * double(x->cols) + 150));
  SinglePassHead<T>* const once = SinglePassHead<T>::pays(input, bias, head)
                                      ? &tape.template record<SinglePassHead<T>>({x, weight}, 1)
                                      : nullptr;
  SlicedCrossEntropy<T>& op =
      once != nullptr ? *once : tape.template record<SlicedCrossEntropy<T>>({x, weight, bias}, 1);
  op.head = head;
  op.x = input;
  op.input_format = input->format;
  op.out->format = NumberFormat::full;
  // The extra vector keeps the rows out of each other's cache sets.
  op.logits = tape.buffer(x->rows, kernels::padded_row(head.slice + 1), Lifetime::forward);
  if (head.streamed) op.weights = tape.buffer(head.slice, x->cols, Lifetime::forward);
  if (once != nullptr) {
    once->make_buffers(tape);
  } else if (head.streamed) {
    op.d_weights = tape.buffer(head.slice, x->cols, Lifetime::backward);
  }
  op.mixture = tape.buffer(x->rows, x->cols, Lifetime::forward);
  op.plain_loss = tape.buffer(x->rows, 1, Lifetime::forward);
  op.max_logit = tape.buffer(x->rows, 1, Lifetime::forward);
  op.shift = tape.buffer(x->rows, 1, Lifetime::saved);
  op.sum = tape.buffer(x->rows, 1, Lifetime::saved);
  return {op.out, op.plain_loss, op.max_logit};
}

template HeadLoss<float> sliced_cross_entropy(Tensor<float>, Tensor<float>, Tensor<float>,
                                              const SlicedHead<float>&);
template HeadLoss<double> sliced_cross_entropy(Tensor<double>, Tensor<double>, Tensor<double>,
                                               const SlicedHead<double>&);

}  // namespace depthscope::autodiff
