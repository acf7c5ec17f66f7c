// Where data enters a tape.
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Embed : Op<T> {
  using Op<T>::in, Op<T>::out;
  const int32_t* tokens = nullptr;
  const T* offsets = nullptr;
  T scale = 1;
  int32_t padding = -1;

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      if (tokens[row] < -1 || tokens[row] >= in[0]->rows) {
        throw std::invalid_argument("embed: no row for token " + std::to_string(tokens[row]));
      }
      const T* offset =
          offsets != nullptr ? offsets + row % w.shape.group_size * out->cols : nullptr;
      if (tokens[row] < 0) std::fill_n(out->row(row), out->cols, T(0));
      const T* vector = tokens[row] < 0 ? out->row(row) : in[0]->row(tokens[row]);
      if (is_16_bit(in[0]->format)) {
        w.kernels.round(in[0]->format, out->cols, vector, out->row(row));
        vector = out->row(row);
      }
      w.kernels.combine(out->cols, scale, vector, 1, offset, out->row(row));
    }
  }

  void backward_parameters(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const Range own = in[0]->owned;
    if (own.empty()) return;
    const auto clear = [&](int64_t first, int64_t end) {
      std::fill(sinks[0].data + first * out->cols, sinks[0].data + end * out->cols, T(0));
    };
    T* const used = in[0]->used_slabs != nullptr ? in[0]->used_slabs->data : nullptr;
    if (used == nullptr) {
      clear(own.begin, own.end);
    } else if (in[0]->readers > 1) {
      throw std::invalid_argument("embed: another op reads a table whose gradient is sparse");
    } else {
      std::fill(used + own.begin / kSlabRows, used + (own.end - 1) / kSlabRows + 1, T(0));
    }
    for (int64_t row = 0; row < out->rows; ++row) {
      if (tokens[row] < own.begin || tokens[row] >= own.end || tokens[row] == padding) continue;
      const int64_t slab = tokens[row] / kSlabRows;
      if (used != nullptr && std::exchange(used[slab], T(1)) == 0) {
        clear(slab * kSlabRows, std::min((slab + 1) * kSlabRows, own.end));
      }
      T* const to = sinks[0].data + tokens[row] * out->cols;
      w.kernels.combine(out->cols, scale, out->grad_row(row), 1, to, to);
    }
  }
};

template <class T>
struct Load : Op<T> {
  using Op<T>::out;
  const float* values = nullptr;

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    std::copy_n(values + w.rows.begin * out->cols, w.rows.size() * out->cols,
                out->row(w.rows.begin));
  }
};

}  // namespace

template <class T>
Tensor<T> embed(Tensor<T> table, const int32_t* tokens, double scale,
                std::type_identity_t<const T*> offsets, int32_t padding) {
  expect_parameter("embed", table, table->rows, table->cols);
  auto& op = table->tape->template record<Embed<T>>({table}, table->cols);
  op.tokens = tokens;
  op.offsets = offsets;
  op.scale = T(scale);
  op.padding = padding;
  return op.out;
}

template <class T>
Tensor<T> load(Tape<T>& tape, const float* values, int64_t cols) {
  auto& op = tape.template record<Load<T>>({}, cols);
  op.values = values;
  return op.out;
}

template Tensor<float> embed(Tensor<float>, const int32_t*, double, const float*, int32_t);
template Tensor<double> embed(Tensor<double>, const int32_t*, double, const double*, int32_t);
template Tensor<float> load(Tape<float>&, const float*, int64_t);
template Tensor<double> load(Tape<double>&, const float*, int64_t);

}  // namespace depthscope::autodiff
