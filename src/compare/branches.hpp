// Branches stand beside their parents, and take no part in the comparison of the other runs.
#pragma once

#include "compare/grouping.hpp"
#include "render/printer.hpp"

namespace depthscope::compare {

struct Branching {
  const Group* parent_group;  // null, as `parent` is, if that run is not among the files
  const RunSummary* parent;
  std::string parent_run;  // its name
  struct Branch {
    const Group* group;
    const RunSummary* run;
  };
  std::vector<Branch> branches;
};

// Appends a group for each setting of the branches, named by its changes.
void add_branch_groups(std::vector<Group>& groups, std::span<const RunSummary> branches);

std::vector<Branching> branchings_of(const std::vector<Group>& groups);

// A row for each parent, followed by one for each of its branches.
Table branch_table(const std::vector<Branching>& branchings);
void print_branches(render::Printer& printer, const Table& branches);
std::vector<render::Finding> branch_findings(const std::vector<Branching>& branchings);

}  // namespace depthscope::compare
