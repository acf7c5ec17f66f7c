// The tables `fits`, `points` and `stats`, for people. They hold the quantities of --stat.
#pragma once

#include "report/printer.hpp"

namespace depthscope::report {

void print_fits(Printer& printer, const Table& fits);
void print_points(Printer& printer, const Table& points);
void print_stats(Printer& printer, const Table& stats);

}  // namespace depthscope::report
