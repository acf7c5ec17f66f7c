#include "diagnosis/onset.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/brief.hpp"
#include "diagnosis/diagnosis.hpp"
#include "stats/pieces.hpp"

namespace depthscope::diagnosis {
namespace {

using stats::Departure, stats::Signal;

constexpr double kNoticeable = 0.5;   // a Departure::strength()
constexpr double kSmallShare = 0.05;  // of the first loss
constexpr double kGrownLogits = 5;    // times their first value
constexpr double kLeastHint = 1.5;    // a factor; less is the noise of any step
constexpr int64_t kSlack = 3;         // by which noise in the loss may date the trouble too early
constexpr int64_t kLongestPause = 2;  // between the steps of one episode

// The sign with which the failure shows. The causes that a model is born with are left to the
// departures.
const Sign* trouble_of(const Symptoms& run, const Diagnosis& diagnosis) {
  using enum SignKind;
  const Sign* first = first_sign(run, diagnosis);
  if (first != nullptr && first->step == 0 && first->kind != overflow) first = nullptr;
  for (const Sign& sign : diagnosis.signs) {
    const bool counts = diagnosis.health() == Health::dead
                            ? sign.kind >= token_collapse && sign.kind <= gradient_underflow
                            : sign.kind >= loss_spike;
    if (counts || sign.kind == loss_rise)
      return first != nullptr && first->step <= sign.step ? first : &sign;
  }
  return first;
}

// Damage to a pretrained model may show in no sign, but only in the held-out loss.
int64_t last_undamaged(const Symptoms& run, const Diagnosis& diagnosis) {
  int64_t step = diagnosis.rule == Rule::damaged ? run.last_step() : 0;
  while (step > 0 && !(run.vitals[step].held_out_loss <= run.first_held_out)) --step;
  return step;
}

// Trained weights differ from block to block, so their first step has no departures.
Departure departure_at(const Symptoms& run, int64_t step) {
  const bool is_trained = run.is_pretrained || run.first_step > 0;
  return step == 0 && is_trained ? Departure{} : run.vitals[step].departure();
}

// A watched run has recorded only some of its steps.
int64_t last_measured(const Symptoms& run, int64_t step) {
  while (step > 0 && std::isnan(run.vitals[step].stream_variance)) --step;
  return step;
}

int64_t shortly_after(const Symptoms& run, int64_t trouble) {
  int64_t step = trouble;
  while (step < run.last_step() && std::isnan(run.vitals[step].departure_factor)) ++step;
  return std::min(std::max(step, trouble + kSlack), run.last_step());
}

// The sign dates a rise from when it was plain. This is the start from which the loss's excess over
// its best level adds up to the most.
int64_t first_above_best(const Symptoms& run, const Sign& rise) {
  const double above = rise.usual + kSmallShare * std::abs(run.loss[0]);
  int64_t start = rise.step;
  double excess = 0, most = 0;
  for (int64_t step = rise.step - 1; step > 0 && run.level_at(step) > rise.usual; --step) {
    excess += run.loss[step] - above;
    if (excess > most) std::tie(most, start) = std::pair(excess, step);
  }
  return start;
}

bool learns_between(const Symptoms& run, int64_t begin, int64_t end) {
  const double lower = run.level_at(begin - 1) - kSmallShare * std::abs(run.loss[0]);
  for (int64_t step = begin + 1; step < end; ++step) {
    if (run.level_at(step) < lower) return true;
  }
  return false;
}

// The first clear departure up to `last`, unless the run learnt on after it and then had another.
// Healthy runs have spikes of the gradient, so those do not count.
std::optional<int64_t> first_clear(const Symptoms& run, int64_t last) {
  std::optional<int64_t> first;
  int64_t latest = 0;
  for (int64_t step = 0; step <= last; ++step) {
    const Departure departure = departure_at(run, step);
    if (!(departure.strength() >= 1) || departure.signal == Signal::gradient) continue;
    if (!first ||
        (*first > 1 && step - latest > kLongestPause && learns_between(run, *first, step)))
      first = step;
    latest = step;
  }
  return first;
}

std::optional<int64_t> strongest(const Symptoms& run, int64_t begin, int64_t last) {
  std::optional<int64_t> found;
  double most = 0;
  for (int64_t step = std::max<int64_t>(begin, 0); step <= last; ++step) {
    // Beyond a clear departure, the earlier one is the cause.
    const double strength = std::min(departure_at(run, step).strength(), 1.0);
    if (strength > most) std::tie(found, most) = std::pair(step, strength);
  }
  return found;
}

// A departure that is far weaker than the one at `start` has not led to it.
int64_t start_of_episode(const Symptoms& run, int64_t start) {
  const double least = std::max(kNoticeable, departure_at(run, start).strength() / 3);
  for (int64_t step = start - 1; step >= 0 && start - step <= kLongestPause; --step) {
    if (departure_at(run, step).strength() >= least) start = step;
  }
  return start;
}

Onset placed(const Symptoms& run, int64_t step, const Departure& departure, bool is_sudden) {
  Onset onset{run.first_step + step, departure, is_sudden};
  const auto label = [](const auto& labels, double index) {
    return index >= 0 && index < double(labels.size()) ? std::string(labels[size_t(index)]) : "";
  };
  if (departure.layer < 0) onset.matrix = label(stats::kOuterNames, departure.matrix);
  if (!(departure.layer >= 0)) return onset;
  onset.block = runs::block_number(run.stacks, departure.layer);
  onset.block_name = runs::block_name(run.stacks, departure.layer);
  onset.sublayer = label(run.kinds, departure.layer);
  onset.matrix = label(run.matrices, departure.matrix);
  // What a sublayer adds to the stream comes from its last matrix.
  const bool is_of_output =
      departure.signal == Signal::branch || departure.signal == Signal::stream;
  if (is_of_output && !onset.sublayer.empty() && onset.sublayer != "block") {
    onset.matrix = onset.sublayer == "ffn" ? "down" : "o";
  }
  return onset;
}

Onset sudden(const Symptoms& run, int64_t step) {
  const int64_t start = start_of_episode(run, step);
  return placed(run, start, departure_at(run, start), true);
}

}  // namespace

std::optional<Onset> find_onset(const Symptoms& run, const Diagnosis& diagnosis) {
  if (!diagnosis.is_failure() || diagnosis.rule == Rule::zero_rate) return std::nullopt;
  const Sign* const sign = trouble_of(run, diagnosis);
  const int64_t trouble = sign != nullptr ? sign->step : last_undamaged(run, diagnosis);
  const std::optional<int64_t> clear = first_clear(run, shortly_after(run, trouble));
  if (clear) return sudden(run, *clear);
  if (trouble == 0 && diagnosis.health() == Health::dead) return std::nullopt;

  const Sign* const rise = diagnosis.find(SignKind::loss_rise);
  const int64_t step = rise != nullptr ? std::min(trouble, first_above_best(run, *rise)) : trouble;
  // Logits grow too steadily to depart from their course, and then shake every gradient.
  const stats::Vitals& vitals = run.vitals[last_measured(run, step)];
  const Sign* const logits = diagnosis.find(SignKind::attention_logits);
  if (logits != nullptr && vitals.attention_logit > kGrownLogits * logits->usual) {
    return placed(run, step,
                  {Signal::logits, kNone, vitals.attention_layer, vitals.attention_matrix}, false);
  }
  const std::optional<int64_t> near = strongest(run, step - kSlack, shortly_after(run, step));
  if (near && departure_at(run, *near).strength() >= kNoticeable) return sudden(run, *near);
  if (step == run.failure_step && run.failure_layer >= 0) {
    const Signal signal = run.failure_pass == "forward"  ? Signal::stream
                          : run.failure_pass == "update" ? Signal::update
                                                         : Signal::gradient;
    return placed(run, step, {signal, HUGE_VAL, run.failure_layer}, true);
  }
  const Departure hint = near ? departure_at(run, *near) : Departure{};
  return placed(run, step, hint.factor > kLeastHint ? hint : Departure{}, false);
}

std::string onset_text(const Onset& onset) {
  const auto& [signal, factor, layer, unused] = onset.departure;
  if (std::isnan(layer)) return sentence("The onset is at step {}.", onset.step);
  const bool is_outside = layer < 0;
  const std::string name =
      is_outside ? (onset.matrix == "final_norm" ? "the final norm" : "the " + onset.matrix)
      : onset.matrix.empty()      ? "the block"
      : onset.sublayer == "block" ? onset.matrix
                                  : joined({onset.sublayer, onset.matrix}, ".");
  if (!onset.is_sudden) {
    return sentence("The failure builds up gradually, and its onset is at step {}. {}", onset.step,
                    signal == Signal::logits && !onset.matrix.empty()
                        ? sentence("By then the attention logits stand out in {}, where {} has "
                                   "been changing faster than {}.",
                                   onset.block_name, name, onset.matrix == "q" ? "k" : "q")
                        : sentence("No part stands out, but {}{} is furthest from its course.",
                                   name, is_outside ? "" : " in " + onset.block_name));
  }
  const std::string opening =
      is_outside ? sentence("The onset is at step {}, when", onset.step)
                 : sentence("The onset is at step {} in {}, where", onset.step, onset.block_name);
  if (std::isinf(factor)) {
    const char* const what = signal == Signal::update     ? "update"
                             : signal == Signal::gradient ? "gradient"
                                                          : "output";
    return sentence("{} the {} of {} overflows.", opening, what, name);
  }
  constexpr std::array kClauses{"{0} starts {1} times as large as {2}",
                                "the update of {0} is {1} times as large as {2}",
                                "{0} makes the attention logits {1} times as large as {2}",
                                "the output of {0} is {1} times as large as {2}",
                                "{0} enlarges the stream {1} times as much as {2}",
                                "the gradient of {0} is {1} times as large as {2}"};
  const bool is_first_value = onset.step <= (signal == Signal::update ? 1 : 0);
  const double rounded = std::strtod(fmt::format("{:.1e}", factor).c_str(), nullptr);
  return opening + " " +
         sentence(kClauses[size_t(signal)], name, rounded,
                  is_first_value ? "in the neighbouring blocks" : "in the steps before") +
         ".";
}

}  // namespace depthscope::diagnosis
