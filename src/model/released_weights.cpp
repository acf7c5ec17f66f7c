#include "model/released_weights.hpp"

#include <Eigen/Core>

namespace depthscope::model {
namespace {

using autodiff::Range;

// A tile of a stored tensor goes through the worker's workspace, once as stored and once as T.
constexpr int64_t kTile = 1 << 16, kLeastTileRows = 16;
static_assert(2 * kTile <= kernels::kWorkspace);

hub::TensorView view_of(const ParameterTable& table, const Home& home, int64_t copy) {
  const Architecture& model = table.stages().architecture();
  const Parameter& p = *home.parameter;
  const int64_t inputs = p.is_table() ? p.cols : p.is_transposed() ? p.all_rows() / p.copies : 0;
  const auto outputs_of = [&](const std::string& module) {
    const Parameter* const other = table.list(home.stage).find(module + ".weight");
    return other != nullptr ? other->cols : 0;
  };
  return model.weights->view({p.name, table.stages().info(home.stage).block,
                              p.is_table() ? p.all_rows() : p.cols, inputs, model.heads, copy,
                              p.copies, outputs_of});
}

template <class Stored, class T>
void convert(const void* stored, int64_t count, T* out) {
  Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>(out, count) =
      Eigen::Map<const Eigen::Array<Stored, Eigen::Dynamic, 1>>(static_cast<const Stored*>(stored),
                                                                count)
          .template cast<T>();
}

// Puts these rows and columns of the stored tensor at `out`, whose rows are `stride` apart.
template <class T>
void read_tile(const hub::TensorView& view, Range rows, Range cols, T* out, int64_t stride,
               void* space) {
  const hub::StoredTensor& tensor = *view.tensor;
  const auto widen = tensor.element == hub::Element::float32   ? convert<float, T>
                     : tensor.element == hub::Element::float16 ? convert<Eigen::half, T>
                                                               : convert<Eigen::bfloat16, T>;
  const int64_t length = view.row_length, bytes = tensor.element_bytes();
  const int64_t rows_at_once = cols.size() == length && stride == length ? rows.size() : 1;
  for (int64_t row = rows.begin; row < rows.end; row += rows_at_once) {
    const int64_t count = rows_at_once * cols.size();
    tensor.file->read_all(tensor.offset + (row * length + cols.begin) * bytes, count * bytes,
                          space);
    widen(space, count, out + (row - rows.begin) * stride);
  }
}

// The same for any size, and if `transposed` with the stored rows as the columns of `out`.
template <class T>
void read_rectangle(const autodiff::Worker<T>& worker, const hub::TensorView& view, Range rows,
                    Range cols, bool transposed, T* out, int64_t stride) {
  T *const space = worker.workspace, *const tile = worker.workspace + kTile;
  const int64_t width = std::min(cols.size(), kTile / kLeastTileRows);
  const int64_t height = kTile / width / kLeastTileRows * kLeastTileRows;
  for (int64_t row = 0; row < rows.size(); row += height) {
    for (int64_t col = 0; col < cols.size(); col += width) {
      const Range down{rows.begin + row, std::min(rows.begin + row + height, rows.end)};
      const Range across{cols.begin + col, std::min(cols.begin + col + width, cols.end)};
      if (!transposed) {
        read_tile(view, down, across, out + row * stride + col, stride, space);
        continue;
      }
      read_tile(view, down, across, tile, across.size(), space);
      worker.kernels.transpose(down.size(), across.size(), tile, out + col * stride + row, stride);
    }
  }
}

template <class T>
void read_copy(const autodiff::Worker<T>& worker, const ParameterTable& table, const Home& home,
               int64_t copy, const Window<T>& window, bool alone) {
  const hub::TensorView view = view_of(table, home, copy);
  // A table has its outputs as rows, and every other parameter as columns.
  const bool is_table = home.parameter->is_table();
  const Range all_outputs = is_table ? window.rows : window.cols;
  const Range all_inputs = is_table ? window.cols : window.rows;
  // The workers share out the stored rows, which are read in one piece.
  const auto part = [&](Range all, bool is_shared) {
    const Range mine = is_shared && !alone ? worker.share(all.size()) : Range{0, all.size()};
    return Range{all.begin + mine.begin, all.begin + mine.end};
  };
  const Range outputs = part(all_outputs, !view.inputs_first),
              inputs = part(all_inputs, view.inputs_first);
  for (int64_t first = outputs.begin; first < outputs.end && !inputs.empty();) {
    const int64_t count = std::min(outputs.end, (first / view.run + 1) * view.run) - first;
    const Range stored{view.stored_output(first), view.stored_output(first) + count};
    const int64_t output = first - all_outputs.begin, input = inputs.begin - all_inputs.begin;
    T* const out = window.values +
                   (is_table ? output * window.stride + input : input * window.stride + output);
    read_rectangle(worker, view, view.inputs_first ? inputs : stored,
                   view.inputs_first ? stored : inputs, view.inputs_first == is_table, out,
                   window.stride);
    if (home.parameter->key.role == Role::norm_gain) {
      for (T& gain : std::span(out, count)) gain += T(view.gain_offset);
    }
    const auto format = weight_format(table.stages().architecture().precision);
    for (int64_t row = 0; row < (is_table ? count : inputs.size()); ++row) {
      worker.kernels.round_in_place(format, is_table ? inputs.size() : count,
                                    out + row * window.stride);
    }
    first += count;
  }
  view.tensor->file->require_unchanged();
}

}  // namespace

void check_released_weights(const ParameterTable& table) {
  std::set<const hub::StoredTensor*> used;
  table.for_homes([&](const Home& home) {
    for (int64_t copy = 0; copy < home.parameter->copies; ++copy)
      used.insert(view_of(table, home, copy).tensor);
  });
  table.stages().architecture().weights->require_all_of(used);
}

template <class T>
void read_released(const autodiff::Worker<T>& worker, const ParameterTable& table, const Home& home,
                   const Window<T>& window, bool alone) {
  // The window of a parameter with several copies is all of it.
  const int64_t copies = home.parameter->copies, rows = window.rows.size() / copies;
  for (int64_t copy = 0; copy < copies; ++copy) {
    const Window<T> part{{window.rows.begin, window.rows.begin + rows},
                         window.cols,
                         window.values + copy * rows * window.stride,
                         window.stride};
    read_copy(worker, table, home, copy, part, alone);
  }
}

template void read_released(const autodiff::Worker<float>&, const ParameterTable&, const Home&,
                            const Window<float>&, bool);
template void read_released(const autodiff::Worker<double>&, const ParameterTable&, const Home&,
                            const Window<double>&, bool);

}  // namespace depthscope::model
