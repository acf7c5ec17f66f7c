// The 16-bit formats. Their values are computed on as floats, and only stored in 16 bits.
#pragma once

#include <cstdint>

namespace depthscope::kernels {

// `full` is the type of the array itself, float or double. The others are for float alone.
enum class NumberFormat : uint8_t { full, bfloat16, float16 };

constexpr bool is_16_bit(NumberFormat format) { return format != NumberFormat::full; }

// That of a result from two inputs, which is in 16 bits only if both are.
constexpr NumberFormat promoted(NumberFormat a, NumberFormat b) {
  return a == b ? a : NumberFormat::full;
}

// What the results of a computation are rounded to. `activations` is `full`, as under PyTorch's
// autocast, or the same as `products`.
struct Formats {
  NumberFormat products = NumberFormat::full;     // their inputs and their outputs
  NumberFormat activations = NumberFormat::full;  // all other results, and parameters as read
};

}  // namespace depthscope::kernels
