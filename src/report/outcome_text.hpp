// The table `groups`, for people.
#pragma once

#include "report/printer.hpp"

namespace depthscope::report {

// Other tables have these two quantities too.
inline constexpr const char* kBeatsNoBlocks =
    "A run beats 0 blocks if its training loss is lower than any model without blocks can reach, "
    "which shows that its blocks work.";
inline constexpr const char* kFirstUpdateMeaning =
    "The first update is the RMS change of the last hidden state in the first training step.";

bool has_failed(const Row& group);  // with some seed, it is dead or unstable

void print_groups(Printer& printer, const Table& groups);

// The shortest tables that support the answer. Of a long study they show each setting at its best
// learning rate only.
inline constexpr size_t kMostOutcomes = 30;
void print_short_groups(Printer& printer, const Table& groups);

}  // namespace depthscope::report
