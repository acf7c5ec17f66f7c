#include "forecast/design.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/brief.hpp"
#include "base/error.hpp"
#include "forecast/laws.hpp"
#include "options/study.hpp"
#include "search/searches.hpp"
#include "stats/verdict.hpp"
#include "study/job.hpp"

namespace depthscope::forecast {
namespace {

using options::Choices, options::RunSpec;

// From the least to the most thorough. A forecast takes the last that its budget affords.
constexpr Level kLevels[] = {{32, 1, false},      {32, 2, false},      {32, 2, true},
                             {32, 4, true},       {64, 4, true},       {64, 8, true},
                             {128, 8, true},      {32, 2, true, true}, {64, 2, true, true},
                             {64, 4, true, true}, {128, 4, true, true}};

// Two cores get through at least this much of a proxy's effort (train/effort.hpp) in a minute.
constexpr double kEffortPerMinute = 2 * 60 * 1.5e11;
constexpr double kRunsPerSearch = 6.5;
// One token takes more than this in one step of one block, even at the least width.
constexpr double kLeastEffortPerToken = 1e4;
constexpr int64_t kProxySeq = 32, kStepsIfSlow = 4 * kProxySteps;

const std::string kNotGiven(options::kDefault);

void refuse_unless(bool is_fine, const RunSpec& run, const std::string& why) {
  if (!is_fine) throw InputError(run.label.empty() ? why : "in '" + run.label + "', " + why);
}

void check_can_be_forecast(const RunSpec& run, const RunSpec& first) {
  const TrainOptions& training = run.options.training;
  refuse_unless(!run.options.model.is_pretrained, run,
                "a forecast is for training from scratch, so give --config instead of "
                "--pretrained");
  refuse_unless(
      run.options.data.task != TaskName::images, run,
      "a forecast rests on runs of language models, so it does not cover images. To find a "
      "vision Transformer's learning rates, use `depthscope search --find lr` with --proxy-width");
  refuse_unless(training.steps >= stats::kStepsToJudge, run,
                fmt::format("--steps is {}, but a forecast needs the length of the real run, and "
                            "at least {} steps. Give its --batch, --seq, --lr and --warmup too",
                            training.steps, stats::kStepsToJudge));
  refuse_unless(training.warmup <= training.steps, run,
                fmt::format("--warmup is {}, but --steps is {}, so the run would never reach its "
                            "learning rate",
                            training.warmup, training.steps));
  refuse_unless(training.lr > 0, run, "--lr is 0, so the run would learn nothing");
  refuse_unless(run.options.seed == first.options.seed, run,
                "--seed takes one value here, which is the first of the seeds that the forecast "
                "chooses; for more seeds, raise --budget");
  for (const char* name : {"proxy_width", "stats", "record_every", "replay", "save_activations",
                           "activation_layers", "activation_steps"}) {
    refuse_unless(!run.given.contains(name), run,
                  fmt::format("a forecast chooses its own runs and what they record, so leave out "
                              "--{}",
                              options::find_option(name)->flag()));
  }
}

// A small encoder takes too long to learn masked tokens, so a decoder stands in for it.
Choices stand_in_task(const RunOptions& real) {
  Choices changes{{"task", "zipf"}, {"vocab", "128"}};
  for (const char* name : {"data", "text_field", "target_data", "tokens", "token_type", "tokenizer",
                           "mask_token", "pad_token"}) {
    changes[name] = kNotGiven;
  }
  if (real.model.arch == Arch::encoder) changes["arch"] = "decoder";
  return changes;
}

void shrink_batch(Choices& changes, const DataOptions& real, int64_t tokens) {
  const int64_t seq = std::min(real.seq, kProxySeq);
  changes["seq"] = std::to_string(seq);
  changes["batch"] = std::to_string(std::min(real.batch * real.seq, tokens) / seq);
}

bool names_its_task(const RunSpec& run) {
  return run.typed.contains("task") || run.options.data.task == TaskName::text;
}

RunSpec proxy_of(const RunSpec& real, const Level& level, int64_t steps) {
  const RunOptions& options = real.options;
  Choices changes =
      level.has_real_sizes && names_its_task(real) ? Choices{} : stand_in_task(options);
  changes["stats"] = "basic";
  if (level.width < options.model.width) changes["proxy_width"] = std::to_string(level.width);
  if (!level.has_real_sizes) {
    shrink_batch(changes, options.data, kProxyTokens);
    changes["steps"] = std::to_string(std::min(options.training.steps, steps));
    changes["schedule"] = changes["warmup"] = kNotGiven;
  }
  return options::with_values(real, changes);
}

// The grids of the seeds interleave, so that their mean is finer than each.
Seeds seeds_of(const RunSpec& proxy, int64_t warmup, int64_t count) {
  const double lowest = search::likely_best_rate(proxy.options) / 512;
  Seeds seeds;
  for (int64_t i = 0; i < count; ++i) {
    seeds.push_back(options::with_values(
        proxy, {{"warmup", std::to_string(warmup)},
                {"seed", std::to_string(proxy.options.seed + i)},
                {"lr", fmt::format("{:.1e}", lowest * std::exp2(double(i) / double(count)))}}));
  }
  return seeds;
}

std::optional<RunSpec> probe_of(const RunSpec& real) {
  if (!is_16_bit(real.options.precision)) return std::nullopt;
  Choices changes = stand_in_task(real.options);
  changes.erase("arch");
  shrink_batch(changes, real.options.data, kProxySeq);
  changes["steps"] = kNotGiven;
  changes["stats"] = "basic+residual_unchanged";
  return options::with_values(real, changes);
}

Subject subject_of(const RunSpec& real, const Level& level, const std::set<std::string>& slow) {
  const int64_t steps = real.options.training.steps, own = real.options.training.warmup;
  const int64_t longest = std::min(steps / 3, kProxyWarmup);
  const RunSpec pilot =
      seeds_of(proxy_of(real, kLevels[0], kProxySteps), std::min(own, longest), 1).front();
  const RunSpec proxy =
      proxy_of(real, level, slow.contains(pilot.name) ? kStepsIfSlow : kProxySteps);
  std::set<int64_t> warmups{level.has_real_sizes ? own : std::min(own, longest)};
  if (level.varies_warmup) warmups.insert({0, level.has_real_sizes ? steps / 3 : longest});
  Subject subject{real, pilot, {}, probe_of(real)};
  for (const int64_t warmup : warmups) {
    subject.by_warmup[warmup] = seeds_of(proxy, warmup, level.seeds);
  }
  return subject;
}

double effort_of(const std::vector<RunSpec>& runs) {
  double effort = 0;
  for (const study::Job& job : study::make_jobs(runs, 1)) effort += job.estimate.effort;
  return effort;
}

Design design_at(const std::vector<RunSpec>& real, const Level& level,
                 const std::set<std::string>& slow) {
  Design design{level, {}};
  for (const RunSpec& run : real) design.subjects.push_back(subject_of(run, level, slow));
  design.minutes = (kRunsPerSearch * effort_of(design.proxies()) + effort_of(design.probes())) /
                   kEffortPerMinute;
  return design;
}

// Most real runs are too large even to be planned.
bool is_out_of_reach(const RunSpec& real, double minutes) {
  const Sizes sizes = sizes_of(real.options);
  return sizes.tokens > kLargestOwnBatch * 32 ||
         sizes.tokens * sizes.steps * double(real.options.model.depth) * kLeastEffortPerToken >
             minutes * kEffortPerMinute;
}

std::vector<RunSpec> each_once(std::vector<RunSpec> runs) {
  std::ranges::stable_sort(runs, {}, &RunSpec::name);
  runs.erase(std::ranges::unique(runs, {}, &RunSpec::name).begin(), runs.end());
  return runs;
}

}  // namespace

const Seeds& Subject::nearest() const {
  return std::prev(by_warmup.upper_bound(real.options.training.warmup))->second;
}

std::vector<RunSpec> Design::pilots() const {
  std::vector<RunSpec> runs;
  runs.reserve(subjects.size());
  for (const Subject& subject : subjects) runs.push_back(subject.pilot);
  return each_once(std::move(runs));
}

std::vector<RunSpec> Design::proxies() const {
  std::vector<RunSpec> runs = pilots();
  for (const Subject& subject : subjects) {
    for (const auto& [warmup, seeds] : subject.by_warmup) {
      runs.insert(runs.end(), seeds.begin(), seeds.end());
    }
  }
  return each_once(std::move(runs));
}

std::vector<RunSpec> Design::probes() const {
  std::vector<RunSpec> runs;
  for (const Subject& subject : subjects) {
    if (subject.probe) runs.push_back(*subject.probe);
  }
  return each_once(std::move(runs));
}

Design design_of(const std::vector<RunSpec>& real, double minutes,
                 const std::set<std::string>& slow) {
  for (const RunSpec& run : real) check_can_be_forecast(run, real.front());
  Design chosen = design_at(real, kLevels[0], slow);
  if (chosen.minutes > minutes && !slow.empty()) return design_of(real, minutes);
  if (chosen.minutes > minutes) {
    const double unit = std::pow(10, std::floor(std::log10(chosen.minutes)) - 1);
    throw InputError(fmt::format(
        "--budget is {}, but the smallest forecast of {} needs --budget {:.12g}", brief(minutes),
        real.size() == 1 ? "this run" : fmt::format("these {} settings", real.size()),
        std::ceil(chosen.minutes / unit) * unit));
  }
  // Within each kind of level, each costs more than the one before.
  std::array<bool, 2> is_too_dear{false, std::ranges::any_of(real, [&](const RunSpec& run) {
                                    return is_out_of_reach(run, minutes);
                                  })};
  for (const Level& level : std::span(kLevels).subspan(1)) {
    if (is_too_dear[level.has_real_sizes]) continue;
    Design design = design_at(real, level, slow);
    is_too_dear[level.has_real_sizes] = design.minutes > minutes;
    if (design.minutes <= minutes) chosen = std::move(design);
  }
  return chosen;
}

}  // namespace depthscope::forecast
