// The other tests run whatever instruction sets are on offer. This one sees that none is missing.
#include "kernels/isa.hpp"

#include <sys/auxv.h>

#include "support/catch.hpp"

TEST_CASE("the instruction sets on offer are those of the CPU") {
  std::vector<std::string> expected;
#if defined(__x86_64__)
  const bool crypto = __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
  const bool avx512 = crypto && __builtin_cpu_supports("avx512vl");
  const bool pairs = avx512 && __builtin_cpu_supports("avx512bf16");
  if (pairs && __builtin_cpu_is("amd")) expected.emplace_back("avx512-bf16");
  if (avx512) expected.emplace_back("avx512");
  if (pairs && __builtin_cpu_is("intel")) expected.emplace_back("avx512-bf16");
  if (crypto && __builtin_cpu_supports("avx2")) expected.emplace_back("avx2");
  if (crypto && __builtin_cpu_supports("sse4.2")) expected.emplace_back("sse4");
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_AES) != 0) expected.emplace_back("neon");
#endif
  expected.emplace_back("portable");
  CHECK(depthscope::kernels::isa_names() == expected);
}
