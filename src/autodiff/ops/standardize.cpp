// The core of batch and instance norm.
#include <Eigen/Core>

#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

constexpr int kStrip = 16;  // columns worked on together
using Sums = Eigen::Array<double, Eigen::Dynamic, 1, 0, kStrip>;

template <class T>
struct Standardize : Op<T> {
  using Op<T>::in, Op<T>::out;
  bool by_group = false;
  const int32_t* lengths = nullptr;
  double eps = 0;
  Tensor<T> rstd = nullptr;  // [sets, cols]

  // Some columns of the groups that share their statistics.
  struct Strip {
    const Worker<T>& worker;
    const int32_t* lengths;
    Range groups;
    int64_t stride, first, cols;

    auto at(T* matrix, int64_t row) const {
      return Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>(matrix + row * stride + first, cols);
    }
    Sums wide(T* matrix, int64_t row) const { return at(matrix, row).template cast<double>(); }

    template <class Visit>
    void for_rows(const Visit& visit) const {
      const Rows& shape = worker.shape;
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        for (int64_t i = 0; i < shape.group_size; ++i) {
          visit(group * shape.group_size + i, i < shape.length(group, lengths));
        }
      }
    }
    template <class Term>
    Sums mean(const Term& term) const {
      Sums total = Sums::Zero(cols);
      double count = 0;
      for_rows([&](int64_t row, bool real) {
        if (!real) return;
        total += term(row);
        ++count;
      });
      return total / count;
    }
    template <class Term>
    void write(T* matrix, const Term& term) const {
      for_rows([&](int64_t row, bool real) {
        at(matrix, row) = (real ? Sums(term(row)) : Sums(Sums::Zero(cols))).template cast<T>();
      });
    }
  };

  bool local(const Worker<T>& w) const override {
    return w.count == 1 || (by_group && w.whole_groups);
  }

  template <class Visit>
  void for_strips(const Worker<T>& w, const Visit& visit) const {
    const int64_t strips = (out->cols + kStrip - 1) / kStrip;
    const Range mine = by_group ? w.share_of_groups(strips) : w.share(strips);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      const int64_t set = i / strips, first = i % strips * kStrip;
      const Strip strip{
          w,         lengths, by_group ? Range{set, set + 1} : Range{0, w.shape.groups},
          out->cols, first,   std::min<int64_t>(kStrip, out->cols - first)};
      visit(strip, strip.at(rstd->data, set));
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    T* const x = in[0]->data;
    for_strips(w, [&](const Strip& s, auto saved) {
      const Sums mean = s.mean([&](int64_t row) { return s.wide(x, row); });
      const Sums variance =
          s.mean([&](int64_t row) -> Sums { return (s.wide(x, row) - mean).square(); });
      const Sums factor = 1 / (variance + eps).sqrt();
      saved = factor.cast<T>();
      s.write(out->data, [&](int64_t row) -> Sums { return (s.wide(x, row) - mean) * factor; });
    });
  }

  // dx = rstd·(dy − mean(dy) − y·mean(dy·y))
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    T *const y = out->data, *const dy = out->grad;
    for_strips(w, [&](const Strip& s, const auto& saved) {
      const Sums factor = saved.template cast<double>();
      const Sums mean = s.mean([&](int64_t row) { return s.wide(dy, row); });
      const Sums along =
          s.mean([&](int64_t row) -> Sums { return s.wide(dy, row) * s.wide(y, row); });
      s.write(sinks[0].data, [&](int64_t row) -> Sums {
        return factor * (s.wide(dy, row) - mean - s.wide(y, row) * along);
      });
    });
  }
};

}  // namespace

template <class T>
Tensor<T> standardize_columns(Tensor<T> x, bool by_group, const int32_t* lengths, double eps) {
  Tape<T>& tape = expect_alike("standardize_columns", x);
  auto& op = tape.template record<Standardize<T>>({x}, x->cols);
  op.by_group = by_group;
  op.lengths = lengths;
  op.eps = eps;
  op.rstd = tape.buffer(by_group ? tape.shape().groups : 1, x->cols, Lifetime::saved);
  op.out->format = tape.formats().activations;
  tape.save(op.out);
  return op.out;
}

template Tensor<float> standardize_columns(Tensor<float>, bool, const int32_t*, double);
template Tensor<double> standardize_columns(Tensor<double>, bool, const int32_t*, double);

}  // namespace depthscope::autodiff
