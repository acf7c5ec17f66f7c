// depthscope_benchmark [kernels | isas | busy | precisions | schemes | experts | WORKLOAD...].
// Without an argument it times the kernels and every workload. Run it on an idle machine.
#include <fmt/format.h>
#include <omp.h>

#include "benchmark.hpp"
#include "kernels/isa.hpp"

int main(int argc, char** argv) try {
  const std::vector<std::string> names(argv + 1, argv + argc);
  const bool kernels_only = names == std::vector<std::string>{"kernels"};
  fmt::print("instruction set {}\n", depthscope::kernels::isa_names().front());
  using namespace depthscope::benchmark;
  for (const auto& [name, print] : {std::pair("isas", &print_isa_table),
                                    {"busy", print_busy_table},
                                    {"precisions", print_precision_table},
                                    {"schemes", print_scheme_table},
                                    {"experts", print_expert_table}}) {
    if (names != std::vector<std::string>{name}) continue;
    print(omp_get_max_threads());
    return 0;
  }
  if (names.empty() || kernels_only) print_kernel_table();
  if (!kernels_only) print_step_table(names, omp_get_max_threads());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
