#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace depthscope::kernels {

// Ends the name of an instruction set that multiplies bfloat16 numbers in pairs. For any other
// arithmetic it is the same as the set without this ending.
inline constexpr std::string_view kPairedSuffix = "-bf16";

// The instruction sets that this CPU and this build share, fastest first: "avx512", "avx2", …
std::vector<std::string> isa_names();
inline bool has_isa(const std::string& isa) { return std::ranges::count(isa_names(), isa) > 0; }

inline std::string without_pairs(std::string isa) {
  if (isa.ends_with(kPairedSuffix)) isa.resize(isa.size() - kPairedSuffix.size());
  return isa;
}

}  // namespace depthscope::kernels
