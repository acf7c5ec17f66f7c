#include "report/symptoms.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "report/spikes.hpp"
#include "stats/milestones.hpp"
#include "stats/verdict.hpp"

namespace depthscope::report {
namespace {

// These leave NaN out, and give none if that leaves nothing.
double largest_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), kNone,
                         [](double a, double b) { return std::fmax(a, b); });
}

double median_of_known(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  return values.empty() ? kNone : median(std::move(values));
}

double last_value(const Recording& recording, const char* stat, int64_t step) {
  const std::vector<double> values = recording.row(stat, step);
  return values.empty() ? kNone : values.back();
}

// The parameters' gradients show what arrives through every stream. A block whose gradient is
// exactly 0 has been switched off by its scheme, and is passed over.
double gradient_reach(const Recording& recording, int64_t step) {
  const std::vector<double> norms = recording.row("param_grad_norm", step);
  if (norms.empty()) return kNone;
  double reach = kNone, at_head = kNone;
  for (size_t index = recording.stacks().size(); index-- > 0;) {
    const Stack& stack = recording.stacks()[index];
    double first = kNone;
    for (int64_t block = stack.blocks - 1; block >= 0; --block) {
      const int64_t size = stack.layers_per_block;
      const double norm = largest_of(stack.part_of(norms).subspan(block * size, size));
      if (!(norm > 0)) continue;
      first = norm;
      if (std::isnan(at_head)) at_head = norm;
    }
    reach = std::fmin(reach, first / at_head);
  }
  return reach;
}

// In a file without the head's own statistic, the last sublayer stands in if it is all there is.
Signal signal_at(const Recording& recording, int64_t step, bool one_stream) {
  double similarity = last_value(recording, "head_token_similarity", step);
  if (std::isnan(similarity) && one_stream) {
    similarity = last_value(recording, "token_similarity", step);
  }
  return {std::abs(1 - similarity), gradient_reach(recording, step)};
}

void read_growth(const Recording& recording, Symptoms& run) {
  for (const int64_t step : recording.steps()) {
    run.final_logit = largest_of(recording.row("attention_max_logit", step));
    run.peak_logit = std::fmax(run.peak_logit, run.final_logit);
    if (step == 0) run.initial_logit = run.final_logit;
  }
  const std::vector<double> before = recording.row("stream_variance", 0);
  std::vector<double> factors = recording.row("stream_variance", run.last_step);
  if (factors.size() != before.size()) return;
  // Under this initialisation the stream starts tiny, and any run that trains makes it grow.
  const double least = recording.file().text("init") == "normal-all" ? 1 : 0;
  std::ranges::transform(factors, before, factors.begin(), [&](double now, double then) {
    return then > 0 ? now / std::max(then, least) : kNone;
  });
  run.stream_growth = largest_of(factors);
}

// The sum of the first `steps` rates of a linear warm-up to 1.
double summed_warmup(double steps, double warmup) {
  const double rising = std::min(steps, warmup);
  return (warmup > 0 ? rising * (rising + 1) / (2 * warmup) : 0) + steps - rising;
}

// An update has few directions and so keeps its norm at any width, while the weights' norm grows as
// the root of the width. Muon's has as many directions as the weights have.
double update_to_real_width(const store::Reader& file) {
  const double proxy = file.attributes().contains("proxy_width") ? file.number("proxy_width") : 0;
  return proxy == 0 || file.text("optimizer") == "muon" ? 1
                                                        : std::sqrt(proxy / file.number("width"));
}

void read_progress(const Recording& recording, std::span<const double> loss, Symptoms& run) {
  const store::Reader& file = recording.file();
  const size_t tenth = stats::tenth_of(loss);
  const auto tenth_up_to = [&](size_t step) {
    const size_t length = std::min(tenth, step + 1);
    return arithmetic_mean(loss.subspan(step + 1 - length, length)).mean;
  };
  for (int64_t end = run.steps; end >= int64_t(tenth); end -= int64_t(tenth)) {
    run.best_loss = std::fmin(run.best_loss, tenth_up_to(end));
  }
  run.loss_error = stats::batch_noise(loss) / std::sqrt(double(tenth));

  // One batch that stays the same shows a trend far sooner than changing ones do.
  int64_t previous = -1;
  for (const int64_t step : recording.steps()) {
    if (2 * step <= run.steps && stats::passes_milestone(previous, step)) run.halfway = step;
    previous = step;
  }
  run.fall = last_value(recording, "probe_loss", run.halfway) -
             last_value(recording, "probe_loss", run.steps);
  if (std::isnan(run.fall)) {
    run.halfway = run.steps / 2;
    run.fall = tenth_up_to(run.halfway) - run.final_loss;
  }
  const std::vector<double> rates = file.read<double>("step_lr");
  if (std::ssize(rates) <= run.steps) return;
  const auto summed = [&](int64_t steps) {
    return std::accumulate(rates.begin(), rates.begin() + steps, 0.0);
  };
  const auto steps = double(run.steps);
  const double warmup = file.number("warmup");
  const double longer = summed_warmup(kLongerRun * steps, warmup) / summed_warmup(steps, warmup);
  run.projected_fall = run.fall / (1 - summed(run.halfway) / summed(run.steps)) * std::log(longer);
  // Under a schedule that decays, the last update says little.
  const bool has_decayed = rates[run.steps - 1] < rates[run.halfway];
  run.update =
      median_of_known(recording.row("update_ratio", has_decayed ? run.halfway : run.steps));
  run.update *= update_to_real_width(file);
  run.projected_update = run.update * steps * longer;
}

}  // namespace

Symptoms read_symptoms(const Recording& recording, const std::string& verdict,
                       const std::vector<double>& loss, bool one_stream) {
  const store::Reader& file = recording.file();
  Symptoms run{.verdict = verdict,
               .steps = file.integer("steps"),
               .failure_step = file.integer("failure_step"),
               .lr = file.number("lr"),
               .one_stream = one_stream};
  if (loss.empty() || recording.steps().empty()) return run;
  run.last_step = recording.steps().back();
  run.failed_in_update = run.failure_step >= 0 && file.text("failure_pass") == "update";
  run.tokens = file.number("batch") * file.number("seq");
  run.has_qk_norm = file.text("qk_norm") != "off";
  run.baseline_loss = file.number("baseline_loss");
  run.one_token_loss = file.number("one_token_loss");
  run.initial_loss = loss.front();
  run.final_loss = file.number("final_loss");
  run.eval_loss = file.number("eval_loss");
  run.is_pretrained = file.attributes().contains("pretrained") && !file.text("pretrained").empty();
  const bool has_probe = file.has("probe_loss");
  run.first_held_out = has_probe ? last_value(recording, "probe_loss", 0) : run.initial_loss;
  run.last_held_out =
      has_probe ? last_value(recording, "probe_loss", run.last_step) : run.eval_loss;
  run.spikes = loss_spikes(loss);
  run.at_start = signal_at(recording, 0, one_stream);
  run.at_end = signal_at(recording, run.last_step, one_stream);
  run.rounding = read_rounding_signs(recording);
  read_growth(recording, run);
  if (run.steps >= stats::kStepsToJudge && std::ssize(loss) > run.steps) {
    read_progress(recording, loss, run);
  }
  return run;
}

}  // namespace depthscope::report
