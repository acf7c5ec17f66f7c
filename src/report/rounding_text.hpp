// The table `rounding`, for people.
#pragma once

#include "report/printer.hpp"

namespace depthscope::report {

void print_rounding(Printer& printer, const Table& settings);

}  // namespace depthscope::report
