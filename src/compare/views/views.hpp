// The tables as people read them. Every number is a cell of a table that CSV and JSON have too.
#pragma once

#include "compare/columns.hpp"
#include "render/printer.hpp"

namespace depthscope::compare {

using render::Column, render::Content, render::Printer, render::Ranking, render::Role, render::Row,
    render::Show, render::Shown, render::Table;

// Columns that several views have.
Shown key(const Column& column);
Shown mean(const Column& column);  // over the runs
Shown or_none(const Column& column);
Shown blocks();
Shown loss(const Column& column, const Column& out_of = column::runs);  // the lowest is marked
Shown accuracy();  // of the tasks that have one right answer
Shown if_unequal(const Column& column, const Table& rows);
// Whether a watched run has only its training loss to show.
bool lacks_held_out(const Table& rows, const Column& training = column::final_loss,
                    const Column& held_out = column::eval_loss);
Ranking lowest_loss_in(const Column& column);
Ranking greatest_depth_in(const Column& column);

// outcomes.cpp
void print_groups(Printer& printer, const Table& groups);
// The shortest tables that support the answer. Of a long study they show the best rates only.
void print_summary(Printer& printer, const Table& groups, const Table& rounding);
void print_runs(Printer& printer, const Table& runs, bool with_healthy);
// branches.cpp
void print_branches(Printer& printer, const Table& branches);
// limits.cpp
void print_rates(Printer& printer, const Table& rates);
void print_deepest(Printer& printer, const Table& deepest);
void print_gains(Printer& printer, const Table& gains);
void print_pairs(Printer& printer, const Table& pairs, bool at_best_rates);
// quantities.cpp
void print_fits(Printer& printer, const Table& fits);
void print_points(Printer& printer, const Table& points);
void print_stats(Printer& printer, const Table& stats);
// models.cpp
void print_pretrained(Printer& printer, const Table& models, bool with_findings);
void print_rounding(Printer& printer, const Table& settings);

}  // namespace depthscope::compare
