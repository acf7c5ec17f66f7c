#include "report/evidence.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "stats/verdict.hpp"

namespace depthscope::report {
namespace {

constexpr const char* kFirstUpdate = "model_update";
constexpr double kCollapsedSimilarity = 0.99;
constexpr double kLargeLogit = 1e4;
constexpr double kLargeVariance = 1e12;
constexpr double kGradientFactor = 1e4;
constexpr double kNormInputGrowth = 10;

// One stack's values of a statistic at one step.
struct View {
  const Stack& stack;
  std::span<const double> now;
  std::span<const double> initial;
};

// Each sign says what it sees, or nothing.

std::string collapsed_tokens(const View& view) {
  const auto healthy = std::find_if_not(view.now.rbegin(), view.now.rend(),
                                        [](double value) { return value > kCollapsedSimilarity; });
  if (healthy == view.now.rbegin()) return "";
  return fmt::format("tokens became nearly identical from {} on",
                     view.stack.block_name(view.now.rend() - healthy));
}

std::string first_above(const View& view, double limit, const char* what) {
  const auto found = std::ranges::find_if(view.now, [&](double value) { return value > limit; });
  if (found == view.now.end()) return "";
  return fmt::format("{} in {}", what, view.stack.block_name(found - view.now.begin()));
}

std::string large_logits(const View& view) {
  return first_above(view, kLargeLogit, "attention logits passed 1e4");
}

std::string large_variance(const View& view) {
  return first_above(view, kLargeVariance, "residual stream variance passed 1e12");
}

std::string large_norm_input(const View& view) {
  for (int64_t layer = 0; layer < std::ssize(view.now); ++layer) {
    if (view.now[layer] > kNormInputGrowth * view.initial[layer]) {
      return "the input of a norm grew tenfold in " + view.stack.block_name(layer);
    }
  }
  return "";
}

// Follows the backward pass, from the stack's output down.
std::string lost_gradient(const View& view) {
  for (int64_t layer = std::ssize(view.now) - 1; layer >= 0; --layer) {
    const double factor = view.now[layer] / view.now.back();
    if (factor > kGradientFactor)
      return "gradient exploded on its way back to " + view.stack.block_name(layer);
    if (factor < 1 / kGradientFactor)
      return "gradient vanished on its way back to " + view.stack.block_name(layer);
  }
  return "";
}

struct Sign {
  const char* stat;
  std::string (*read)(const View&);
};

// In the order in which one step computes them.
constexpr Sign kSigns[] = {
    {"attention_max_logit", large_logits}, {"stream_variance", large_variance},
    {"norm_input_norm", large_norm_input}, {"token_similarity", collapsed_tokens},
    {"stream_grad_norm", lost_gradient},
};

using Events = std::multimap<int64_t, Event>;  // by step, then in the order added

void add_first_sighting(const Recording& recording, const Sign& sign, Events& events) {
  const std::vector<double> initial = recording.row(sign.stat, 0);
  if (initial.empty()) return;
  for (const int64_t step : recording.steps()) {
    const std::vector<double> now = recording.row(sign.stat, step);
    if (now.empty()) continue;
    for (const Stack& stack : recording.stacks()) {
      const std::string seen = sign.read({stack, stack.part_of(now), stack.part_of(initial)});
      if (seen.empty()) continue;
      events.emplace(step, Event{sign.stat, fmt::format("{} at step {}", seen, step)});
      return;
    }
  }
}

void add_loss_events(const std::vector<double>& loss, const std::vector<int64_t>& spikes,
                     double baseline, Events& events) {
  if (loss.empty()) return;
  const double start = std::fmax(loss[0], baseline);
  const auto high = std::ranges::find_if(
      loss, [&](double value) { return value > stats::kDivergedFactor * start; });
  const int64_t high_step = high - loss.begin();
  if (!spikes.empty() && spikes[0] < high_step) {
    events.emplace(spikes[0], Event{"spike", fmt::format("loss spiked to {:.3g} at step {}",
                                                         loss[spikes[0]], spikes[0])});
  }
  if (high != loss.end()) {
    events.emplace(high_step,
                   Event{"rise", fmt::format("loss rose from {:.3g} to {:.3g} at step {}", loss[0],
                                             *high, high_step)});
  }
}

std::string non_finite_place(const Recording& recording) {
  const store::Reader& file = recording.file();
  if (file.integer("failure_step") < 0) return "";
  const int64_t layer = file.integer("failure_layer");
  std::string place = "the embedding or output layer";
  for (const Stack& stack : recording.stacks()) {
    if (layer >= stack.first_layer) place = stack.block_name(layer - stack.first_layer);
  }
  const std::string& pass = file.text("failure_pass");
  return fmt::format("first non-finite value in the {}{} of {} at step {}", pass,
                     pass == "update" ? "" : " pass", place, file.integer("failure_step"));
}

}  // namespace

Evidence gather_evidence(const Recording& recording, const std::vector<double>& loss,
                         const std::vector<int64_t>& spikes) {
  Events events;
  if (const auto update = recording.row("model_update", 1);
      !update.empty() && update[0] > kSaturatedUpdate) {
    events.emplace(
        1, Event{kFirstUpdate,
                 fmt::format("the first update changed the last hidden state by {:.2g} (RMS)",
                             update[0])});
  }
  for (const Sign& sign : kSigns) add_first_sighting(recording, sign, events);
  add_loss_events(loss, spikes, recording.file().number("baseline_loss"), events);

  Evidence evidence{{}, non_finite_place(recording), ""};
  evidence.events.reserve(events.size());
  for (const auto& event : events) evidence.events.push_back(event.second);
  if (!loss.empty()) {
    evidence.course =
        fmt::format("loss went from {:.3g} to {:.3g}; no {}statistic passed a threshold", loss[0],
                    recording.file().number("final_loss"),
                    recording.file().has("token_similarity") ? "" : "recorded ");
  }
  return evidence;
}

std::string Evidence::headline(const std::set<std::string>& harmless) const {
  const auto is_telling = [&](const Event& one) { return !harmless.contains(one.kind); };
  // Many runs that train begin with a large update, so that is named only if nothing else is.
  auto first = std::ranges::find_if(
      events, [&](const Event& one) { return is_telling(one) && one.kind != kFirstUpdate; });
  if (first == events.end()) first = std::ranges::find_if(events, is_telling);
  if (first != events.end()) {
    return non_finite.empty() ? first->text : first->text + "; then " + non_finite;
  }
  if (!non_finite.empty()) return non_finite;
  return events.empty() ? course : course + " that healthy runs stayed within";
}

std::string Evidence::all() const {
  std::vector<std::string> texts;
  texts.reserve(events.size() + 1);
  for (const Event& event : events) texts.push_back(event.text);
  if (!non_finite.empty()) texts.push_back(non_finite);
  return fmt::to_string(fmt::join(texts, "; "));
}

}  // namespace depthscope::report
