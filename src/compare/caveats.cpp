#include "compare/caveats.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "compare/option_values.hpp"

namespace depthscope::compare {
namespace {

// The real widths stay with the proxy that stands for them.
void add_proxies(const std::vector<RunSummary>& runs, std::vector<std::string>& caveats) {
  constexpr size_t kMostNamed = 3;
  std::set<std::string> kinds;
  for (const RunSummary& run : runs) {
    if (!run.is_proxy()) continue;
    const auto config = run.setting.find("config");
    kinds.insert(fmt::format("width {} for {} of width {}", run.text("proxy_width"),
                             config != run.setting.end() ? config->second : "a model",
                             run.text("width")));
  }
  if (kinds.empty()) return;
  const int64_t count = std::ranges::count_if(runs, &RunSummary::is_proxy);
  caveats.push_back(fmt::format(
      "A proxy stands in for the real model in {}{}. Learning rates are the real model's, and "
      "losses are the proxy's own.",
      counted(count, "run"),
      kinds.size() > kMostNamed ? "" : ": " + listed({kinds.begin(), kinds.end()})));
}

// The steps of a watched run need not be among its settings, so they do not keep runs apart.
void add_unequal_lengths(const std::vector<RunSummary>& runs, std::vector<std::string>& caveats) {
  std::set<int64_t> steps;
  bool are_as_stated = true;
  for (const RunSummary& run : runs) {
    const bool is_as_stated = value_in_effect(run, "steps") == run.text("steps");
    if (run.header.is_watched() && !run.diverged()) {
      steps.insert(run.steps);
      are_as_stated &= is_as_stated;
    }
  }
  if (steps.size() < 2 || are_as_stated) return;
  caveats.push_back(
      sentence("The watched runs have {} to {} steps, so their losses are not on equal terms.",
               *steps.begin(), *steps.rbegin()));
}

}  // namespace

std::vector<std::string> caveats_of(const std::vector<RunSummary>& runs) {
  std::vector<std::string> caveats;
  add_proxies(runs, caveats);
  // The sentence has {} in place of "1 run" or "3 runs".
  const auto note = [&](const auto& test, const char* text) {
    if (const int64_t count = std::ranges::count_if(runs, test); count > 0) {
      caveats.push_back(sentence(text, counted(count, "run")));
    }
  };
  note(&RunSummary::interrupted, "The losses and diagnoses leave out {} that had not finished.");
  note(&RunSummary::was_given_up,
       "There is no final loss for {} that a search gave up as certain to fail.");
  note(
      [](const RunSummary& run) {
        return run.header.is_watched() && run.text("status") == "running";
      },
      "In {} the recording is still going on or was killed, so the diagnosis is that of the steps "
      "so far.");
  add_unequal_lengths(runs, caveats);
  note(&RunSummary::sees_future,
       "In {} the norm lets the decoder see future tokens, so the loss cannot be compared with "
       "others.");
  note(&RunSummary::ends_in_warmup,
       "In {} the warm-up is longer than the run, so the learning rate never reached --lr.");
  note([](const RunSummary& run) { return run.number("misses_head") > 0; },
       "In {} the per-layer statistics do not see what reaches the output layer.");
  std::map<std::string, int64_t> corrections;
  for (const RunSummary& run : runs) {
    for (const char* correction : run.header.corrections) ++corrections[correction];
  }
  for (const auto& [text, count] : corrections) {
    caveats.push_back(sentence(text.c_str(), counted(count, "run")));
  }

  std::set<std::string> remarks;
  for (const RunSummary& run : runs) {
    remarks.insert(run.text("remarks"));
    if (run.text("alterations").empty()) continue;
    remarks.insert(fmt::format("With {}, {} is not the model that was released.",
                               run.text("alterations"), run.setting.at("pretrained")));
  }
  remarks.erase("");
  caveats.insert(caveats.end(), remarks.begin(), remarks.end());
  return caveats;
}

}  // namespace depthscope::compare
