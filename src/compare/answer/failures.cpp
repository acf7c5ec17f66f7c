// Which series fail, why, and what in the same study does not.
#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "compare/answer/answer.hpp"
#include "compare/contrast.hpp"
#include "compare/option_values.hpp"
#include "compare/standing.hpp"
#include "options/study.hpp"

namespace depthscope::compare {
namespace {

using diagnosis::SignKind;

constexpr size_t kMostExplained = 3;
constexpr size_t kMostChanges = 3;  // a run that differs in more is no advice

// A probe adds nothing if the same model has failed in training.
std::vector<const Series*> failing_series(const std::vector<Series>& all) {
  std::vector<const Series*> failing;
  std::set<std::string> models;
  for (const Series& series : all) {
    if (series.failure != nullptr && series.failure->is_judged())
      models.insert(series.failure->model);
  }
  for (const Series& series : all) {
    const Group* const failure = series.failure;
    if (failure != nullptr && (failure->is_judged() || !models.contains(failure->model))) {
      failing.push_back(&series);
    }
  }
  return failing;
}

// The healthy group of the same task and depth that takes the fewest changes, with those changes.
std::pair<const Group*, OptionNames> nearest_healthy(const Evidence& study, const Group& failed) {
  std::pair<const Group*, OptionNames> nearest{nullptr, {}};
  for (const Group& group : study.groups) {
    const RunSummary& run = group.first();
    if (run.depth != failed.first().depth || run.steps < failed.first().steps || run.sees_future ||
        group.past_limit || !group.all(&RunSummary::healthy) ||
        task_of(run) != task_of(failed.first())) {
      continue;
    }
    const OptionNames changes = differences(group, failed);
    if (changes.size() > kMostChanges) continue;
    if (nearest.first == nullptr ||
        std::pair(changes.size(), group.trial().loss) <
            std::pair(nearest.second.size(), nearest.first->trial().loss)) {
      nearest = {&group, changes};
    }
  }
  return nearest;
}

std::string what_to_try(const Evidence& study, const Group& failed) {
  const auto [healthy, changes] = nearest_healthy(study, failed);
  if (healthy == nullptr) return failed.worst().account.advice;
  std::vector<std::string> flags;
  for (const std::string& option : changes) {
    // In a setting, the name of a user's scheme ends in the hash of its definition.
    const RunSummary& run = healthy->first();
    const std::string value = option == "scheme" ? run.scheme : value_in_effect(run, option);
    if (!value.empty()) flags.push_back(options::as_flag(option, value));
  }
  if (changes.contains("set.attempt")) return "Another attempt with these settings is healthy.";
  return sentence(
      "In this study it is healthy with {} and nothing else changed.",
      failed.first().header.is_watched() ? diagnosis::as_settings(joined(flags)) : joined(flags));
}

// What overwriting means for a token, if the run has recorded that.
std::string rotation_text(const Evidence& study, const Group& failed) {
  const auto degrees = [](const Group& group) {
    const double angle = 180 * arithmetic_mean(group.values(&RunSummary::mean_turn)).mean;
    return angle < 10 ? std::round(10 * angle) / 10 : std::round(angle);
  };
  const diagnosis::Diagnosis& diagnosis = failed.worst().diagnosis;
  if (diagnosis.rule != diagnosis::Rule::lost_signal ||
      diagnosis.find(SignKind::overwriting) == nullptr || std::isnan(degrees(failed))) {
    return "";
  }
  const Group* const healthy = nearest_healthy(study, failed).first;
  const bool has_other = healthy != nullptr && degrees(*healthy) < degrees(failed);
  return sentence("At initialisation each sublayer rotates a token's vector by {}° on average{}.",
                  degrees(failed),
                  has_other ? sentence(" ({}° in {})", degrees(*healthy), healthy->series) : "");
}

// A series that was tried at one rate only must not take the blame for that rate.
std::string rate_clause(const Evidence& study, const Group& failed) {
  if (failed.rates > 1) {
    const auto fares_otherwise = [&](const Group& group) {
      return group.series == failed.series && group.first().depth == failed.first().depth &&
             group.first().steps == failed.first().steps && group.health() != failed.health();
    };
    return std::ranges::any_of(study.groups, fares_otherwise)
               ? sentence(" and {}, and no other learning rate tried is stable", rate_text(failed))
               : ", at every learning rate tried";
  }
  const auto has_other_rate = [&](const Group& group) {
    return group.first().steps > 0 && group.first().lr != failed.first().lr;
  };
  if (failed.first().steps == 0 || std::ranges::none_of(study.groups, has_other_rate)) return "";
  for (const Group& group : study.groups) {
    if (group.rates > 1 && group.health() == failed.health() && group.series != failed.series &&
        group.first().lr == failed.first().lr && group.first().depth == failed.first().depth &&
        differences(group, failed).size() == 1) {
      return sentence(" and {}, as is {}", rate_text(failed), group.series);
    }
  }
  return " and " + rate_text(failed);
}

std::vector<std::string> figures_of(const Group& failed) {
  const diagnosis::Diagnosis& diagnosis = failed.worst().diagnosis;
  const bool is_swept = failed.rates > 1;
  std::vector<std::string> figures{is_swept ? "rates" : "loss"};
  if (diagnosis.onset) figures.emplace_back("onset");
  if (diagnosis.find(SignKind::attention_logits) != nullptr) {
    figures.emplace_back("steps-attention_max_logit");
  }
  const char* const when = failed.first().steps > 0 ? "-last" : "";
  if (const diagnosis::Sign* collapse = diagnosis.find(SignKind::token_collapse)) {
    figures.push_back(std::string("layers-token_similarity") + (collapse->step > 0 ? when : ""));
  }
  if (diagnosis.find(SignKind::vanishing_gradient) != nullptr) {
    figures.push_back(std::string("layers-stream_grad_norm") + when);
  }
  return figures;
}

Finding why_it_fails(const Evidence& study, const Series& series) {
  const Group& failed = *series.failure;
  const Group* const before = series.deepest_trained(failed.first().depth);
  return {sentence("{} is {}{} at {}{}{}.", failed.series,
                   before != nullptr ? sentence("{} at {}, but ", health_name(before->health()),
                                                depth_text(*before))
                                     : "",
                   health_name(failed.health()), depth_text(failed), seeds_clause(failed),
                   rate_clause(study, failed)),
          joined({rotation_text(study, failed), failed.worst().account.evidence,
                  failed.runs.size() > 1 ? "These numbers are from one seed." : "",
                  what_to_try(study, failed)}),
          figures_of(failed)};
}

}  // namespace

// Variants of one scheme tend to fail alike, so each scheme is explained once for each rule.
void add_failures(const Evidence& study, Findings& findings) {
  std::set<std::pair<std::string, diagnosis::Rule>> explained;
  std::vector<std::string> others;
  for (const Series* series : failing_series(study.series)) {
    const Group& failed = *series->failure;
    if (explained.size() < kMostExplained &&
        explained.emplace(failed.first().scheme, failed.worst().diagnosis.rule).second) {
      findings.push_back(why_it_fails(study, *series));
    } else {
      others.push_back(sentence("{} ({} at {})", failed.series, health_name(failed.health()),
                                depth_text(failed)));
    }
  }
  if (others.empty()) return;
  findings.push_back({sentence("{} more {}.", others.size(), others.size() > 1 ? "fail" : "fails"),
                      some_of(others, 8) + ". The table of runs says why."});
}

}  // namespace depthscope::compare
