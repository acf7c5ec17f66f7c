#include "diagnosis/symptoms.hpp"

#include <algorithm>
#include <cmath>

#include "diagnosis/spikes.hpp"
#include "runs/rounding.hpp"
#include "runs/watched.hpp"
#include "stats/verdict.hpp"

namespace depthscope::diagnosis {

using stats::Vitals;

namespace {

double overwriting(const runs::Recording& recording, const Symptoms& run) {
  const std::vector<double> branches = recording.row("branch_variance", 0);
  const std::vector<double> inputs = recording.row("norm_input_norm", 0);
  const double variance = run.at_start(&Vitals::stream_variance);
  if (!run.one_stream || !(std::abs(variance - 1) < 0.05) || branches.size() != inputs.size())
    return kNone;
  const double proxy_width = recording.header().number("proxy_width");
  const double width = proxy_width > 0 ? proxy_width : recording.header().number("width");
  double sum = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    // A scheme may scale the stream up or the branch down, and each fools one of these estimates.
    const double input_variance = inputs[i] * inputs[i] / width;
    sum += std::fmax(std::min(branches[i], input_variance - 1) / input_variance, 0);
  }
  return sum;
}

// The settings are the user's words, so what was measured goes first.
void complete_watched(const runs::Header& header, Symptoms& run) {
  if (run.has_held_out) run.last_held_out = header.number("eval_loss");
  const double peak = header.number("peak_lr");
  const size_t count = run.rates.size();
  const bool is_warming_up = count < 3 || run.rates[count - 2] > run.rates[count - 3];
  if (peak >= 0 && !(is_warming_up && run.lr > peak)) run.lr = peak;
  // A single batch can be an easy one, so the first loss has to be well below the level.
  run.is_pretrained = run.first_step == 0 && run.first_held_out < 0.8 * run.baseline_loss;
}

template <class T>
std::vector<T> from(int64_t first, std::vector<T> series) {
  series.erase(series.begin(), series.begin() + std::min(first, std::ssize(series)));
  return series;
}

}  // namespace

double Symptoms::at_start(double Vitals::*vital) const {
  for (const Vitals& step : vitals) {
    if (!std::isnan(step.*vital)) return step.*vital;
  }
  return kNone;
}

// A run that overflows changes too fast for a median, and so does one that has hardly begun.
double Symptoms::at_end(double Vitals::*vital) const {
  const bool is_noisy = failure_step < 0 && steps >= stats::kStepsToJudge &&
                        vital != &Vitals::token_spread && vital != &Vitals::held_out_loss;
  std::vector<double> last;
  for (int64_t step = std::ssize(vitals) - 1; step >= 0; --step) {
    if (!last.empty() && (!is_noisy || step + 5 < std::ssize(vitals))) break;
    if (!std::isnan(vitals[step].*vital)) last.push_back(vitals[step].*vital);
  }
  return last.empty() ? kNone : median(last);
}

double Symptoms::level_at(int64_t step) const {
  const int64_t length = std::min<int64_t>(int64_t(stats::tenth_of(loss)), step + 1);
  return arithmetic_mean(std::span(loss).subspan(step + 1 - length, length)).mean;
}

bool Symptoms::needs_context() const {
  return one_token_loss > stats::kLearntShare * baseline_loss;
}

bool Symptoms::has_router_losses() const {
  return !std::isnan(at_start(&Vitals::router_collapse)) &&
         (balance_loss != 0 || router_z_loss > 0);
}

std::vector<std::string> Symptoms::missing_vitals() const {
  std::vector<std::string> missing;
  for (const auto& [vital, words] : {std::pair(&Vitals::attention_logit, "the attention logits"),
                                     {&Vitals::gradient_reach, "the blocks' gradients"},
                                     {&Vitals::token_spread, "the similarity of the tokens"}}) {
    if (is_watched && std::isnan(at_start(vital))) missing.emplace_back(words);
  }
  return missing;
}

Symptoms read_symptoms(const runs::Recording& recording) {
  const runs::Header& header = recording.header();
  const int64_t first = runs::first_step(header, recording.file().shape("loss").at(0));
  Symptoms run{
      .verdict = header.can_be_judged() ? header.text("verdict") : "interrupted",
      .steps = int64_t(header.number("steps")),
      .is_watched = header.is_watched(),
      .is_under_way = header.is_under_way(),
      .was_given_up = header.was_given_up(),
      .first_step = first,
      .stacks = recording.stacks(),
      .kinds = recording.labels("kind"),
      .matrices = recording.labels("matrix"),
      .optimizer = header.text("optimizer"),
      .precision = header.text("precision"),
      .lr = header.number("lr"),
      .warmup = std::fmax(header.number("warmup"), 0),
      .width = header.number(header.number("mup_base_width") > 0 ? "mup_base_width" : "width"),
      .vocab = header.text("task") == "regression" ? kNone : header.number("vocab"),
      .one_stream = !(header.number("second_stream") > 0),
      .is_pretrained = !header.text("pretrained").empty(),
      .reads_text = header.text("task") == "text",
      .sees_images = header.text("task") == "images",
      .decays = !header.text("schedule").empty() && header.text("schedule") != "constant",
      .has_fixed_loss_scale = header.number("loss_scale") > 0,
      .balance_loss = header.number("balance_loss"),
      .router_z_loss = header.number("router_z_loss"),
      .loss = known_losses(header, recording.series("loss")),
      .rates = from(first, recording.series("step_lr")),
      .skipped = from(first, recording.series("update_skipped")),
      .vitals = from(first, recording.vitals()),
      .baseline_loss = header.number("baseline_loss"),
      .one_token_loss = header.number("one_token_loss"),
      .stopped_by = header.text("stopped_by"),
      .has_held_out = !std::isnan(header.number("eval_loss")),
      .failure_layer = header.number("failure_layer"),
      .failure_pass = header.text("failure_pass"),
      .underflow_at = read_rounding(recording).underflow_at.name};
  run.eval_loss = latest_loss(header, run.loss);
  // Another program may have gone on after its first non-finite value.
  if (const double failure = header.number("failure_step"); failure >= 0) {
    run.failure_step =
        int64_t(std::min(std::fmax(failure - double(first), 0), double(run.last_step())));
    run.loss.resize(run.failure_step + 1);
    run.vitals.resize(run.failure_step + 1);
  }
  if (run.loss.empty()) return run;
  run.overwriting = overwriting(recording, run);
  run.spikes = loss_spikes(run.loss);
  run.first_held_out = run.vitals.front().held_out_loss;
  run.last_held_out = run.at_end(&Vitals::held_out_loss);
  if (std::isnan(run.first_held_out)) {
    std::tie(run.first_held_out, run.last_held_out) = std::pair(run.loss.front(), run.eval_loss);
  }
  if (run.is_watched) complete_watched(header, run);
  return run;
}

}  // namespace depthscope::diagnosis
