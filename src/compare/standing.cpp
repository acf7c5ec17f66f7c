#include "compare/standing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compare/option_values.hpp"

namespace depthscope::compare {

std::string task_of(const RunSummary& run) {
  std::string task;
  for (const char* attribute : {"task", "arch", "vocab", "data_hash", "target_data_hash",
                                "tokens_hash", "tokenizer_hash"}) {
    task += run.text(attribute) + "/";
  }
  for (const char* option : {"seq", "text_field", "token_type", "hops", "states", "images"})
    task += value_in_effect(run, option) + "/";
  // The targets of a regression are as wide as the model.
  return run.text("task") == "regression"
             ? task + run.text("width") + "/" + option_value(run, "proxy_width")
             : task;
}

Standing loss_standing(const Group& group) {
  const RunSummary& run = group.first();
  if (run.sees_future || run.steps == 0 || group.worst().interrupted()) return {};
  // The mean of the seeds that survived would flatter a setting that can diverge.
  return {fmt::format("{} {}+{} {}", task_of(run), run.encoder_blocks, run.depth, run.steps),
          group.all(&RunSummary::has_final_loss)};
}

Standing difference_standing(const Group& group, const Group& baseline) {
  const Standing own = loss_standing(group), other = loss_standing(baseline);
  if (own.contest.empty() || other.contest.empty()) return {};
  return {fmt::format("{} {}", own.contest, baseline.id), own.can_win && other.can_win};
}

Standing depth_standing(const Family& family, double upper_limit) {
  if (family.first().sees_future) return {};
  std::set<int64_t> steps;
  for (const Group* group : family.groups) {
    if (group->count(&RunSummary::judged) > 0) steps.insert(group->first().steps);
  }
  return {fmt::format("{} {} {}", task_of(family.first()), fmt::join(steps, ","), upper_limit)};
}

}  // namespace depthscope::compare
