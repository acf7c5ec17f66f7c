// Studies that start from run files: one that repeats a run, and those that branch from runs.
#pragma once

#include <optional>
#include <set>

#include "options/grid.hpp"

namespace depthscope::cli {

void note(const std::string& text);  // on standard error

std::optional<int64_t> onset_step(const std::filesystem::path& file);

// The study that repeats a run. It has the run's kernels if this CPU has them.
options::Study study_of_run_file(const std::filesystem::path& path, bool keeps_scheme = true);

// A repeated run must read what it read before, except for the options that are `given` again.
void require_same_files(const std::filesystem::path& path, const options::FileDigests& digests,
                        const std::set<std::string>& given = {});

// One study for each parent that `from` names, with `at` in steps. Unless the study is `whole`, as
// that of a run file is, it has only the changes, and the parent supplies the rest.
std::vector<options::Study> branch_studies(const options::Study& study, bool is_whole);

// Throws an InputError unless the branch can go on from its parent's weights.
void check_branch(const options::RunSpec& branch);

}  // namespace depthscope::cli
