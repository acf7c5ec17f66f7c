#pragma once

#include <string>
#include <vector>

namespace depthscope::benchmark {

// float32 FLOP/s of multiply-adds that never leave the registers.
double machine_limit(int threads);

void print_kernel_table();
// Of the workloads named, or all.
void print_step_table(const std::vector<std::string>& names, int threads);
// The speed of each instruction set, at a twelfth of the workloads' depth.
void print_isa_table(int threads);
// The step on all threads over that on one, while other work takes every core.
void print_busy_table(int threads);
// The step in each 16-bit precision, over that in float32.
void print_precision_table(int threads);
// The step of designs with several streams or earlier outputs, over that of Pre-LN.
void print_scheme_table(int threads);
// The step with 16 experts and top 2, over that of a dense model with the same active parameters.
void print_expert_table(int threads);

}  // namespace depthscope::benchmark
