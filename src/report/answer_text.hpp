// The conclusions of a comparison, in a few lines. Every one is a cell of its tables.
#pragma once

#include "report/compare.hpp"
#include "report/printer.hpp"

namespace depthscope::report {

// If it stands `alone`, it goes on with the shortest table that supports it, and the reasons.
void print_answer(Printer& printer, const Comparison& comparison, bool alone);

void print_pretrained(Printer& printer, const Table& models);

}  // namespace depthscope::report
