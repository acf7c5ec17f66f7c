#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

// An element counts if the rounded sum is what the skip path's term alone would be rounded to. One
// whose branch term is exactly 0, as behind a closed gate, has lost nothing.
struct ResidualUnchanged {
  double unchanged = 0, count = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    constexpr int64_t kPiece = 512;
    const auto [a, b, x, y, branch_is_x, format, size] = tokens.residual_sum;
    if (x == nullptr) return;
    const kernels::Kernels<T>& kernels = *tokens.output.kernels;
    const T *const branch = branch_is_x ? x : y, *const skip = branch_is_x ? y : x;
    const T branch_factor = branch_is_x ? a : b, skip_factor = branch_is_x ? b : a;
    std::array<T, kPiece> with{}, without{};
    for (int64_t first = 0; first < size; first += kPiece) {
      const int64_t n = std::min(kPiece, size - first);
      kernels.combine(n, a, x + first, b, y + first, with.data());
      kernels.combine(n, skip_factor, skip + first, 0, nullptr, without.data());
      kernels.round_in_place(format, n, with.data());
      kernels.round_in_place(format, n, without.data());
      for (int64_t i = 0; i < n; ++i) {
        unchanged += with[i] == without[i] && branch_factor * branch[first + i] != 0 ? 1 : 0;
      }
    }
    count += double(size);
  }
  void merge(const ResidualUnchanged& later) {
    unchanged += later.unchanged;
    count += later.count;
  }
  double value() const { return unchanged / count; }
};

}  // namespace

Definition residual_unchanged() {
  return define<ResidualUnchanged, Reads::tokens>(
             Axes::step_layer, Tier::by_name,
             {{"residual_unchanged",
               "share of the residual sum's elements in which the branch is rounded away",
               "There α·x + f(x) rounds to the same value as α·x, although f(x) is not 0. The "
               "residual sum is the first in `update` that adds a term with `f` to one without."}})
      .in_group("rounding");
}

}  // namespace depthscope::stats
