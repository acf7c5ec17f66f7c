#include "compare/run_summary.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/names.hpp"
#include "compare/settings.hpp"
#include "runs/readable.hpp"

namespace depthscope::compare {
namespace {

using runs::Recording, runs::Reduction, runs::Stack;

// In units of pi, like angular_distance: 9 degrees.
constexpr double kIdentityTurn = 0.05;
// Of baseline_loss: a smaller fall of the held-out loss is no learning.
constexpr double kLeastGain = 0.01;

// Angles obey the triangle inequality, so their sum bounds how far the blocks turn a token. A
// stack's first sublayer is left out: its norm turns the embedding even if the branch does nothing.
double total_turn(const Recording& recording) {
  const std::vector<double> angles = recording.row("angular_distance", kLastStep);
  if (angles.size() <= recording.stacks().size()) return kNone;
  double sum = 0;
  for (const Stack& stack : recording.stacks()) {
    const std::span<const double> part = stack.part_of(angles);
    sum = std::accumulate(part.begin() + 1, part.end(), sum);
  }
  return sum;
}

double blocks_that_matter(const Recording& recording) {
  constexpr double kShareOfNoContextLoss = 0.01;
  const std::vector<double> rises = recording.row("skip_loss", kLastStep);
  if (rises.empty()) return kNone;
  const double limit = kShareOfNoContextLoss * recording.header().number("baseline_loss");
  double blocks = 0;
  for (const Stack& stack : recording.stacks()) {
    const auto layers =
        std::ranges::count_if(stack.part_of(rises), [&](double rise) { return !(rise <= limit); });
    blocks += double(layers) / double(stack.layers_per_block);
  }
  return blocks;
}

void read_signal(const Recording& recording, RunSummary& run) {
  const auto read = [&](const Quantity& quantity, double& value, double* of_encoder = nullptr) {
    const std::vector<double> values = measure(recording, quantity).values;
    if (!values.empty()) value = values.back();
    if (values.size() == 2 && of_encoder != nullptr) *of_encoder = values.front();
  };
  read({"stream_variance", Reduction::growth}, run.variance_growth, &run.encoder_variance_growth);
  read({"stream_grad_norm", Reduction::ratio}, run.gradient_ratio, &run.encoder_gradient_ratio);
  read({"token_similarity"}, run.token_similarity);
  read({"angular_distance", Reduction::mean}, run.mean_turn);
  read({.stat = "model_update", .step = 1}, run.model_update);
  read({"probe_accuracy"}, run.initial_accuracy);
  run.total_turn = total_turn(recording);
}

void read_outcome(const Recording& recording, RunSummary& run) {
  const diagnosis::Symptoms symptoms = diagnosis::read_symptoms(recording);
  run.verdict = symptoms.verdict;
  run.diagnosis = diagnose(symptoms);
  run.account = account_of(symptoms, run.diagnosis);
  if (!symptoms.loss.empty()) run.initial_loss = symptoms.loss[0];
  if (run.has_final_loss()) {
    run.final_loss = run.number("final_loss");
    run.compared_loss = run.eval_loss = run.number("eval_loss");
    run.eval_accuracy = run.number("eval_accuracy");
    if (run.judged()) run.blocks_that_matter = blocks_that_matter(recording);
  }
  const double gain = symptoms.first_held_out - symptoms.last_held_out;
  run.learnt = run.trained() || (run.stable() && gain > kLeastGain * symptoms.baseline_loss);
  for (const stats::Vitals& step : symptoms.vitals) {
    run.peak_attention_logit = std::fmax(run.peak_attention_logit, step.attention_logit);
  }
  if (run.judged()) run.spikes = static_cast<double>(symptoms.spikes.size());
  run.rounding = read_rounding(recording);
  run.seconds_per_step = run.number("seconds_per_step");
}

RunSummary read_run(const Recording& recording, const std::vector<Quantity>& quantities) {
  RunSummary run;
  run.path = recording.file().path();
  run.header = recording.header();
  for (const char* long_text : {"chosen", "definition", "derived", "given", "setting", "study"})
    run.header.attributes.erase(long_text);
  for (const std::string& name : run.header.chosen) {
    if (!is_left_out_of_settings(name)) run.setting[name] = run.header.setting.at(name);
  }
  run.setting["scheme"] = run.text("scheme_id");
  run.hashes = {run.text("hash")};
  run.scheme = run.text("scheme");
  if (run.text("label") != run.scheme) run.label = run.text("label");
  run.seed = std::abs(run.number("seed")) < 1e18 ? int64_t(run.number("seed")) : 0;
  run.depth = recording.stacks().back().blocks;
  run.steps = int64_t(run.number("steps"));
  if (run.steps > 0) run.lr = run.number("lr");
  run.sublayers = recording.layers();
  if (recording.stacks().size() == 2) run.encoder_blocks = recording.stacks().front().blocks;
  run.recorded = std::ssize(recording.stat_names()) * std::ssize(recording.steps());
  run.sees_future = run.number("sees_future") > 0;

  read_outcome(recording, run);
  read_signal(recording, run);
  if (run.is_pretrained() || run.setting.contains("config"))
    run.profile = read_block_profile(recording);
  for (const Quantity& quantity : quantities) {
    const bool spoilt = quantity.step == kLastStep && !run.has_final_loss();
    run.measurements.push_back(spoilt ? Measurement{false, {kNone}} : measure(recording, quantity));
  }
  return run;
}

// Of the files that hold one run, keeps the complete one that saved activations, or else recorded
// most. Returns how many go.
int64_t drop_repeats(std::vector<RunSummary>& runs) {
  const auto worth = [](const RunSummary& run) {
    return std::tuple(!run.interrupted(), !run.was_given_up(), run.text("save_activations") == "on",
                      run.recorded);
  };
  std::map<std::pair<Setting, int64_t>, size_t> index;
  for (RunSummary& run : runs) {
    const auto [place, is_new] = index.try_emplace({run.setting, run.seed}, index.size());
    RunSummary& kept = runs[place->second];
    std::vector<std::string> hashes = run.hashes;
    if (!is_new) hashes.insert(hashes.end(), kept.hashes.begin(), kept.hashes.end());
    if (&kept != &run && (is_new || worth(run) > worth(kept))) kept = std::move(run);
    kept.hashes = std::move(hashes);
  }
  const int64_t repeats = std::ssize(runs) - std::ssize(index);
  runs.resize(index.size());
  return repeats;
}

// A loop can change in ways that its settings do not show, so no watched run repeats another.
void number_attempts(std::vector<RunSummary>& runs) {
  using Start = std::pair<double, std::string>;
  const auto start_of = [](const RunSummary& run) {
    return Start(std::fmax(run.number("started"), 0), run.text("run"));
  };
  std::map<std::pair<Setting, int64_t>, std::set<Start>> starts;
  for (const RunSummary& run : runs) {
    if (run.header.is_watched()) starts[{run.setting, run.seed}].insert(start_of(run));
  }
  for (RunSummary& run : runs) {
    if (!run.header.is_watched()) continue;
    const std::set<Start>& own = starts[{run.setting, run.seed}];
    const auto earlier = std::distance(own.begin(), own.find(start_of(run)));
    if (earlier > 0) run.setting["set.attempt"] = std::to_string(earlier + 1);
  }
}

void choose_compared_loss(std::vector<RunSummary>& runs) {
  const auto lacks_held_out = [](const RunSummary& run) {
    return run.header.is_watched() && run.judged() && !run.diverged() && std::isnan(run.eval_loss);
  };
  if (std::ranges::none_of(runs, lacks_held_out)) return;
  for (RunSummary& run : runs) {
    run.compared_loss = run.judged() ? run.final_loss : kNone;
    run.loss_name = "training loss";
  }
}

}  // namespace

bool is_left_out_of_settings(const std::string& option) {
  constexpr std::array kLeftOut{"seed",
                                "stats",
                                "record_every",
                                "replay",
                                "save_activations",
                                "activation_layers",
                                "activation_steps"};
  return std::ranges::count(kLeftOut, option) > 0;
}

double RunSummary::ranking_loss() const {
  if (interrupted()) return kNone;
  if (!has_final_loss()) return std::fmax(initial_loss, number("baseline_loss"));
  return std::isnan(compared_loss) ? final_loss : compared_loss;
}

bool RunSummary::nearly_identity() const {
  return !diverged() && !(number("misses_head") > 0) && total_turn < kIdentityTurn;
}

Summaries summarise(const std::vector<std::filesystem::path>& files,
                    const std::vector<Quantity>& quantities, const AddedStatistics& added) {
  Summaries summaries;
  summaries.runs.reserve(files.size());
  std::set<std::string> stats;
  try {
    summaries.unreadable = runs::read_each(files, [&](const std::filesystem::path& path) {
      const Recording recording(path, added);
      recording.file().verify();
      summaries.runs.push_back(read_run(recording, quantities));
      for (const std::string& name : recording.stat_names()) stats.insert(name);
    });
  } catch (const runs::BadAddedStatistic& error) {
    throw InputError(error.what());
  }
  for (const Quantity& quantity : quantities) {
    if (quantity.was_named && !quantity.of_whole_run() && !stats.contains(quantity.stat)) {
      throw InputError(fmt::format("--stat: none of these runs has recorded '{}'{}", quantity.stat,
                                   did_you_mean(quantity.stat, {stats.begin(), stats.end()})));
    }
  }
  unify_data_names(summaries.runs);
  tell_definitions_apart(summaries.runs);
  number_attempts(summaries.runs);
  summaries.repeats = drop_repeats(summaries.runs);
  choose_compared_loss(summaries.runs);
  adopt_chosen_defaults(summaries.runs);
  std::ranges::stable_partition(summaries.runs, std::not_fn(&RunSummary::is_branch));
  return summaries;
}

}  // namespace depthscope::compare
