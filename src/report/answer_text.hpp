// The conclusions of a comparison, in a few lines. Every one is a cell of its tables.
#pragma once

#include "report/compare.hpp"
#include "report/printer.hpp"

namespace depthscope::report {

// If it stands `alone`, it goes on with the reasons and the summary.
void print_answer(Printer& printer, const Comparison& comparison, bool alone);

// The shortest tables that support the answer.
void print_summary(Printer& printer, const Comparison& comparison);

void print_pretrained_findings(Printer& printer, const Table& models);

}  // namespace depthscope::report
