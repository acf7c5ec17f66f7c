#include "options/equal_runs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/digest.hpp"
#include "options/architecture.hpp"

namespace depthscope::options {
namespace {

// In some runs, several values of the option do the same. `one_of_them` is then the value that
// stands for the run's own, and otherwise null.
struct Equivalence {
  const char* option;
  const char* (*one_of_them)(const RunOptions&);
  const char* reason;
};

const char* idle_positions(const RunOptions& run) {
  const Positions positions = run.model.positions;
  const bool idle = positions == Positions::rope ? run.model.block_type == BlockType::ffn
                                                 : run.data.task == TaskName::regression;
  return idle ? "none" : nullptr;
}

bool normalises_queries(const RunOptions& run) {
  return run.model.qk_norm != QkNorm::off && run.model.block_type != BlockType::ffn;
}

const char* idle_norm(const RunOptions& run) {
  return run.model.scheme->has_norm() || normalises_queries(run) ? nullptr : "layer";
}

const char* idle_eps(const RunOptions& run) {
  const bool read =
      run.model.scheme->has_rms() || (run.model.scheme->has_norm() && run.model.norm != Norm::dyt);
  return read || normalises_queries(run) ? nullptr : "0";
}

const char* qk_norm_of_one_head(const RunOptions& run) {
  return run.model.heads == 1 && normalises_queries(run) ? "on" : nullptr;
}

const char* no_warmup(const RunOptions& run) { return run.training.warmup == 1 ? "0" : nullptr; }

const char* idle_schedule(const RunOptions& run) {
  return run.training.steps <= std::max<int64_t>(run.training.warmup, 1) ? "constant" : nullptr;
}

const char* no_loops(const RunOptions& run) {
  const auto has_one_loop = [](const scheme::StackShape& stack) {
    return stack.unique_blocks == stack.blocks;
  };
  return std::ranges::all_of(architecture_of(run).stacks, has_one_loop) ? "0" : nullptr;
}

constexpr std::array<Equivalence, 7> kEquivalences{{
    {"positions", idle_positions,
     "--task regression has no embedding to add positions to, and --block-type ffn has no "
     "attention for RoPE to act on"},
    {"norm", idle_norm, "the scheme has no norm"},
    {"eps", idle_eps, "the model has no norm that uses an epsilon"},
    {"qk_norm", qk_norm_of_one_head, "a single attention head covers the whole width"},
    {"unique_blocks", no_loops, "no blocks share weights in either case"},
    {"warmup", no_warmup, "the first update uses the full learning rate in either case"},
    {"schedule", idle_schedule, "the run ends before the learning rate starts to decay"},
}};

}  // namespace

void EqualRuns::add(const Resolved& last, const std::vector<RunSpec>& runs) {
  Choices essential = last.changed;
  for (const Equivalence& rule : kEquivalences) {
    const char* stand_in = rule.one_of_them(last.options);
    essential[rule.option] = stand_in != nullptr ? stand_in : last.values.at(rule.option);
  }
  Digest key;
  for (const auto& [option, value] : essential) key.add(fmt::format("{}={}\n", option, value));
  const auto [entry, is_new] = firsts_.try_emplace(key.hex(), runs.size() - 1);
  if (is_new) return;

  const RunSpec& first = runs[entry->second];
  const Choices values = resolve(first.typed, *first.sources).values;
  for (const Equivalence& rule : kEquivalences) {
    const std::string &earlier = values.at(rule.option), &own = last.values.at(rule.option);
    if (own == earlier || notes_.contains(rule.option)) continue;
    notes_[rule.option] =
        fmt::format("--{} {} and {} give the same results (for example in {}), because {}",
                    find_option(rule.option)->flag(), earlier, own, runs.back().name, rule.reason);
  }
}

std::vector<std::string> EqualRuns::notes() const {
  std::vector<std::string> notes;
  notes.reserve(notes_.size());
  for (const auto& entry : notes_) notes.push_back(entry.second);
  return notes;
}

}  // namespace depthscope::options
