// What each value of --precision rounds. docs/precision.md defines them.
#pragma once

#include "kernels/number_format.hpp"

namespace depthscope {

enum class Precision { float32, float64, bf16_mixed, bf16, bf16_true, fp16_mixed, fp16 };

constexpr kernels::Formats formats_of(Precision precision) {
  using enum kernels::NumberFormat;
  switch (precision) {
    case Precision::bf16_mixed:
      return {bfloat16, full};
    case Precision::bf16:
    case Precision::bf16_true:
      return {bfloat16, bfloat16};
    case Precision::fp16_mixed:
      return {float16, full};
    case Precision::fp16:
      return {float16, float16};
    case Precision::float32:
    case Precision::float64:
      break;
  }
  return {};
}

// That in which the weights and the optimiser's state are held.
constexpr kernels::NumberFormat weight_format(Precision precision) {
  return precision == Precision::bf16_true ? kernels::NumberFormat::bfloat16
                                           : kernels::NumberFormat::full;
}

constexpr bool is_16_bit(Precision precision) { return is_16_bit(formats_of(precision).products); }

constexpr bool scales_loss(Precision precision) {
  return formats_of(precision).products == kernels::NumberFormat::float16;
}

}  // namespace depthscope
