// Highway compiles this file, and with it everything in simd/, once for each instruction set.
// Eigen cannot be compiled so without breaking the one-definition rule, so the kernels do without
// it.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "kernels/isa.hpp"
#include "kernels/kernels.hpp"

// Register tiles are arrays of vectors, which the scalable instruction sets do not allow.
#undef HWY_DISABLED_TARGETS
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (~(HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#endif

// Also those below the compiler's baseline, which on ARM is NEON: --isa portable works everywhere.
#ifndef HWY_COMPILE_ONLY_STATIC
#define HWY_COMPILE_ALL_ATTAINABLE
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dispatch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace depthscope::kernels::HWY_NAMESPACE {

// Each part uses those before it.
// clang-format off
#include "kernels/simd/vectors.hpp"
#include "kernels/simd/functions.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/reductions.hpp"
#include "kernels/simd/token_statistics.hpp"
#include "kernels/simd/rounding.hpp"
#include "kernels/simd/tiles.hpp"
#include "kernels/simd/packing.hpp"
#include "kernels/simd/product.hpp"
#include "kernels/simd/paired_product.hpp"
#include "kernels/simd/normalize.hpp"
#include "kernels/simd/head_products.hpp"
#include "kernels/simd/attention.hpp"
#include "kernels/simd/rotation.hpp"
#include "kernels/simd/tiled_attention.hpp"
#include "kernels/simd/delta_rule.hpp"
#include "kernels/simd/token_products.hpp"
#include "kernels/simd/stochastic.hpp"
#include "kernels/simd/top_k.hpp"
#include "kernels/simd/update.hpp"
#include "kernels/simd/draw.hpp"
// clang-format on

template <class T, auto kProduct>
void fill_table(Kernels<T>& table) {
  table = {.product = kProduct,
           .normalize = normalize<T>,
           .normalize_gradient = normalize_gradient<T>,
           .attend = attend<T>,
           .attend_gradient = attend_gradient<T>,
           .rotate = rotate<T>,
           .softmax_loss = softmax_loss<T>,
           .activate = activate<T>,
           .gate = gate<T>,
           .combine = combine<T>,
           .multiply = multiply<T>,
           .column_sums = column_sums<T>,
           .moments = moments<T>,
           .sum_squares = sum_squares<T>,
           .angle_sum = angle_sum<T>,
           .cosine_sum = cosine_sum<T>,
           .add_column_squares = add_column_squares<T>,
           .peak = peak<T>,
           .draw = draw<T>,
           .sgd_update = sgd_update<T>,
           .adamw_update = adamw_update<T>,
           .transpose = transpose<T>,
           .round = nullptr,
           .encode = nullptr,
           .decode = nullptr,
           .mix = mix<T>,
           .dots = dots<T>,
           .softmax = softmax<T>,
           .sinkhorn = sinkhorn<T>,
           .sinkhorn_gradient = sinkhorn_gradient<T>,
           .attend_in_tiles = attend_in_tiles<T, kProduct>,
           .attend_in_tiles_gradient = attend_in_tiles_gradient<T, kProduct>,
           .top_k = top_k<T>,
           .delta_rule = delta_rule<T>,
           .delta_rule_gradient = delta_rule_gradient<T>};
}

void fill_tables(Kernels<float>& single, Kernels<double>& twice, bool pairs) {
  pairs ? fill_table<float, paired_product>(single) : fill_table<float, product<float>>(single);
  single.round = round_to;
  single.encode = encode;
  single.decode = decode;
  fill_table<double, product<double>>(twice);
}

}  // namespace depthscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace depthscope::kernels {
namespace {

HWY_EXPORT(fill_tables);

std::string name_of(int64_t target) {
  if (target == HWY_AVX3) return "avx512";
  if (target == HWY_AVX2) return "avx2";
  if (target == HWY_SSE4) return "sse4";
  return target == HWY_NEON ? "neon" : "portable";
}

// Asked once: hwy::SupportedTargets() runs CPUID and writes to a global.
const std::vector<int64_t>& targets() {
  static const std::vector<int64_t> found = hwy::SupportedAndGeneratedTargets();
  return found;
}

bool has_pair_instruction([[maybe_unused]] int64_t target) {
#if defined(__x86_64__)
  return target == HWY_AVX3 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// On Intel's processors the instruction is slower than the two multiply-adds that it replaces.
bool prefers_pairs([[maybe_unused]] int64_t target) {
#if defined(__x86_64__)
  return has_pair_instruction(target) && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace

std::vector<std::string> isa_names() {
  std::vector<std::string> names;
  for (const int64_t target : targets()) {
    const std::string name = name_of(target);
    if (names.empty() || names.back() != name) names.push_back(name);
    if (!has_pair_instruction(target)) continue;
    names.insert(names.end() - (prefers_pairs(target) ? 1 : 0), name + std::string(kPairedSuffix));
  }
  return names;
}

template <class T>
Kernels<T> kernels_for(const std::string& isa) {
  for (const int64_t target : targets()) {
    if (!isa.empty() && without_pairs(isa) != name_of(target)) continue;
    const bool pairs = isa.empty() ? prefers_pairs(target) : isa != name_of(target);
    if (pairs && target == HWY_AVX3 && !has_pair_instruction(target)) continue;
    hwy::ChosenTarget choice;
    choice.Update(target);
    constexpr bool kOneTarget = (HWY_TARGETS & (HWY_TARGETS - 1)) == 0;
    std::pair<Kernels<float>, Kernels<double>> tables;
    HWY_DISPATCH_TABLE(fill_tables)
    [kOneTarget ? 0 : choice.GetIndex()](tables.first, tables.second, pairs);
    return std::get<Kernels<T>>(tables);
  }
  throw std::invalid_argument("this CPU has no instruction set '" + isa + "'");
}

template Kernels<float> kernels_for(const std::string&);
template Kernels<double> kernels_for(const std::string&);

}  // namespace depthscope::kernels
#endif
