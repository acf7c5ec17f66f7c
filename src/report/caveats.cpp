#include "report/caveats.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/names.hpp"
#include "report/brief.hpp"
#include "report/cells.hpp"

namespace depthscope::report {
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

}  // namespace

std::vector<std::string> caveats_of(const std::vector<RunSummary>& runs) {
  std::vector<std::string> caveats;
  add_proxies(runs, caveats);
  // The sentence has {} in place of "1 run" or "3 runs".
  const auto note = [&](const auto& test, const char* sentence) {
    if (const int64_t count = std::ranges::count_if(runs, test); count > 0) {
      caveats.push_back(fmt::format(fmt::runtime(sentence), counted(count, "run")));
    }
  };
  note(&RunSummary::interrupted, "The losses and diagnoses leave out {} that had not finished.");
  note(&RunSummary::sees_future,
       "In {} the norm lets the decoder see future tokens, so the loss cannot be compared with "
       "others.");
  note(&RunSummary::ends_in_warmup,
       "In {} the warm-up is longer than the run, so the learning rate never reached --lr.");
  note(&RunSummary::misses_head,
       "In {} the per-layer statistics do not see what reaches the output layer.");
  note(&RunSummary::outdated,
       "The definition of a built-in scheme has been corrected since {} used it.");
  note(&RunSummary::has_earlier_mup, "The rules of muP have been corrected since {} used them.");
  note([](const RunSummary& run) { return run.judged() && !run.has_all_symptoms; },
       "An earlier version recorded too little for a full diagnosis of {}.");
  note(
      [](const RunSummary& run) {
        return !run.interrupted() && run.verdict != run.text("verdict");
      },
      "An earlier version stored another verdict for {}. The tables follow the current rules.");
  std::set<std::string> remarks;
  for (const RunSummary& run : runs) {
    remarks.insert(run.text("remarks"));
    if (run.alterations.empty()) continue;
    remarks.insert(fmt::format("With {}, {} is not the model that was released.", run.alterations,
                               run.setting.at("pretrained")));
  }
  remarks.erase("");
  caveats.insert(caveats.end(), remarks.begin(), remarks.end());
  return caveats;
}

}  // namespace depthscope::report
