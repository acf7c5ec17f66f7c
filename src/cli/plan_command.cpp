#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <set>

#include "cli/commands.hpp"
#include "cli/study_flags.hpp"
#include "cli/study_request.hpp"
#include "options/architecture.hpp"
#include "render/table.hpp"
#include "study/disk.hpp"
#include "study/duration.hpp"
#include "study/progress.hpp"
#include "study/queue.hpp"

namespace depthscope::cli {
namespace {

using render::Row;
using render::Table;

constexpr const char* kDoesNotFit = "does not fit";

struct Plan {
  Table runs;    // of the chosen shard
  Table shards;  // all of them
  study::MemoryLimit memory;
};

// The flags that a run's config stands for, with those that were given in place of its own.
std::string model_flags(const options::RunSpec& run) {
  if (run.sources->inputs.model_of(run.typed) == nullptr) return "";
  const options::Resolved resolved = options::resolve(run.typed, *run.sources);
  std::vector<std::string> flags;
  for (const options::Option& option : options::option_table()) {
    const std::string& value = resolved.values.at(option.name);
    if (!resolved.derived.contains(option.name) || value == option.fallback) continue;
    if (option.has_effect != nullptr && !option.has_effect(resolved.options)) continue;
    flags.push_back(fmt::format("--{} {}", option.flag(), value));
  }
  return fmt::to_string(fmt::join(flags, " "));
}

Row run_row(const study::Job& job, study::Status status, const study::MemoryLimit& memory) {
  const ModelOptions& model = job.run->options.model;
  const int64_t encoder = model.arch == Arch::encoder_decoder ? model.encoder_depth : 0;
  const std::string& scheme = job.run->typed.at("scheme");
  Row row;
  row.add("run", job.run->name).add("label", job.run->label.empty() ? scheme : job.run->label);
  row.add("scheme", scheme).add("depth", model.depth).add("steps", job.run->options.training.steps);
  row.add("blocks", model.depth + encoder)
      .add("sublayers", architecture_of(job.run->options).sublayers());
  row.add("status", study::status_name(status)).add("shard", int64_t{job.shard});
  row.add("parameters", job.estimate.parameters).add("flops_per_step", job.estimate.flops_per_step);
  row.add("work", job.work).add("memory_bytes", job.estimate.bytes + memory.overhead);
  row.add("least_memory_bytes", memory.cap_for(job.estimate.least_bytes));
  row.add("strategy", job.fits(memory) ? job.estimate.strategy : kDoesNotFit);
  row.add("width", model.width).add("proxy_width", model.is_proxy() ? model.proxy_width : 0);
  row.add("model_options", model_flags(*job.run));
  return row;
}

void add_shard(int shard, std::vector<study::Job> jobs, const study::Settings& settings,
               study::Duration& duration, Plan& plan) {
  study::give_budgets(jobs, plan.memory, settings.threads);
  std::map<study::Status, int64_t> counts;
  double work = 0, activations = 0;
  int64_t peak = 0;
  for (const study::Job& job : jobs) {
    const study::Status status = settings.folder.state(*job.run).status;
    ++counts[status];
    work += job.work;
    if (status != study::Status::complete)
      activations += activation_bytes_left(job, settings.folder);
    peak = std::max(peak, job.estimate.bytes);
    const double seconds = duration.add(job, status);
    if (shard != settings.shard) continue;
    plan.runs.emplace_back(run_row(job, status, plan.memory))
        .add("seconds", seconds)
        .add("activation_bytes", std::ceil(job.estimate.activation_bytes));
  }
  if (peak <= plan.memory.for_runs()) {
    peak = study::predicted_peak(longest_first(jobs), settings.threads, plan.memory.for_runs());
  }
  peak = std::max(peak, std::min(comparison_bytes(jobs.size()), plan.memory.for_runs()));
  Row& row = plan.shards.emplace_back();
  row.add("shard", int64_t{shard}).add("runs", static_cast<int64_t>(jobs.size()));
  for (const study::Status status : study::kStatuses) {
    row.add(study::status_name(status), counts[status]);
  }
  row.add("work", work).add("peak_memory_bytes", peak + plan.memory.overhead);
  row.add("seconds", duration.take_total()).add("activation_bytes", std::ceil(activations));
}

Plan make_plan(const StudyRequest& request) {
  const study::Settings& settings = request.settings;
  std::vector<std::vector<study::Job>> shards(settings.shards);
  for (const study::Job& job : study::make_jobs(request.runs, settings.shards)) {
    shards[job.shard].push_back(job);
  }
  Plan plan{{}, {}, request.memory};
  study::Duration duration(settings, request.memory);
  for (int shard = 0; shard < settings.shards; ++shard) {
    add_shard(shard, std::move(shards[shard]), settings, duration, plan);
  }
  return plan;
}

// "12.3 G"
std::string with_prefix(double value) {
  const int power = std::clamp(static_cast<int>(std::log10(value * 1.0005 + 1) / 3), 0, 6);
  return fmt::format("{:.3g} {}", value / std::pow(1e3, power), " kMGTPE"[power]);
}

std::string size_in(const Row& row, const std::string& column) {
  return study::size_text(static_cast<int64_t>(row.number(column)));
}

// For people. CSV and JSON keep the status's name.
std::string status_text(const std::string& name) {
  return name == study::status_name(study::Status::missing) ? "not started" : name;
}

void print_runs(const Table& runs, const std::vector<options::RunSpec>& specs) {
  std::map<std::string, std::string> titles;
  for (const options::RunSpec& run : specs) titles[run.name] = options::title_of(run);
  size_t width = std::string("strategy").size();
  for (const Row& run : runs) width = std::max(width, run.text("strategy").size());
  constexpr std::string_view kLine = "{:<11} {:>7} {:>9} {:>10} {:>7} {:>7}  {:<{}}  {}\n";
  std::cout << fmt::format(kLine, "status", "blocks", "sublayers", "parameters", "memory", "FLOP",
                           "strategy", width, "run");
  for (const Row& run : runs) {
    const std::string& label = run.text("label");
    std::cout << fmt::format(
        kLine, status_text(run.text("status")), std::llround(run.number("blocks")),
        std::llround(run.number("sublayers")), with_prefix(run.number("parameters")),
        size_in(run, "memory_bytes"), with_prefix(run.number("work")), run.text("strategy"), width,
        titles.at(run.text("run")) + (label == run.text("scheme") ? "" : " (" + label + ")"));
  }
}

// Explains the terms that the column `strategy` uses for these runs.
void print_strategies(const Table& runs) {
  struct Term {
    const char* pattern;
    const char* name;
    const char* meaning;
  };
  static constexpr Term kTerms[]{
      {"keep,", "keep", "All activations are stored for the backward pass."},
      {"%", "keep N%", "Activations are stored for N% of the model, and recomputed for the rest."},
      {"of products", "of products", "Only the outputs of matrix multiplications are stored."},
      {"recompute", "recompute", "Only each block's input is stored (activation checkpointing)."},
      {"input in", "1 input in K",
       "Only every Kth block's input is stored, which costs one more forward pass."},
      {"streamed", "streamed", "Weights are not stored, but regenerated or reread for each block."},
      {kDoesNotFit, kDoesNotFit, "The run needs more memory than the limit allows."}};
  if (runs.empty()) return;
  std::cout << "The strategy is how a run uses memory. It affects speed, but never the results.\n";
  for (const Term& term : kTerms) {
    const auto uses_term = [&](const Row& run) {
      return (run.text("strategy") + ",").find(term.pattern) != std::string::npos;
    };
    if (std::ranges::any_of(runs, uses_term)) {
      std::cout << fmt::format("  {:<14}{}\n", term.name, term.meaning);
    }
  }
  std::cout << "\n";
}

std::string summary_of(const Row& shard) {
  std::vector<std::string> counts;
  for (const study::Status kind : study::kStatuses) {
    const char* status = study::status_name(kind);
    const int64_t count = std::llround(shard.number(status));
    if (count > 0) counts.push_back(fmt::format("{} {}", count, status_text(status)));
  }
  if (counts.empty()) return "no runs";
  const double seconds = shard.number("seconds");
  return fmt::format(
      "{}; {}FLOP in total; peak memory {}{}", fmt::join(counts, ", "),
      with_prefix(shard.number("work")), size_in(shard, "peak_memory_bytes"),
      seconds > 0 ? "; about " + study::duration_text(seconds) + " on this machine" : "");
}

// Each model once, as its first run has it.
void print_models(const std::vector<options::RunSpec>& runs) {
  constexpr size_t kColumns = 100;
  std::set<std::string> printed;
  for (const options::RunSpec& run : runs) {
    const options::ReleasedModel* const model = run.sources->inputs.model_of(run.typed);
    if (model == nullptr) continue;
    const std::string option = model->weights != nullptr ? "pretrained" : "config";
    const std::string title = fmt::format("--{} {}", option, run.typed.at(option));
    if (!printed.insert(title).second) continue;
    std::cout << fmt::format("{} is a model of the {} family. Its first run uses these options:\n",
                             title, model->family);
    for (std::string rest = model_flags(run); !rest.empty();) {
      const size_t end =
          rest.size() + 2 <= kColumns ? rest.size() : rest.rfind(" --", kColumns - 2);
      std::cout << "  " << rest.substr(0, end) << "\n";
      rest.erase(0, end + 1);
    }
    if (!model->ignored_keys.empty()) {
      std::cout << fmt::format("These keys of its config are ignored, as in transformers: {}.\n",
                               fmt::join(model->ignored_keys, ", "));
    }
    const std::string remarks = run.sources->inputs.remarks_on(run.typed);
    if (!remarks.empty()) std::cout << remarks << "\n";
    std::cout << "\n";
  }
}

void print_proxies(const std::vector<options::RunSpec>& runs) {
  const auto sizes = [](const ModelOptions& model) {
    const std::string heads = fmt::format(" --heads {} --kv-heads {} --head-size {}", model.heads,
                                          model.key_heads(), model.features_per_head());
    std::string text = fmt::format("--width {} --ffn {}{}", model.width, model.ffn,
                                   model.block_type == BlockType::ffn ? "" : heads);
    const Widths widths = widths_of(model);
    if (model.has_other_mixer())
      text += fmt::format(" --mixer-heads {}", widths.mixer_values / widths.mixer_value_size);
    if (model.experts > 0) text += fmt::format(" --expert-ffn {}", widths.expert_ffn);
    return text;
  };
  std::set<std::string> printed;
  for (const options::RunSpec& run : runs) {
    const ModelOptions& real = run.options.model;
    if (!real.is_proxy()) continue;
    const std::string text =
        fmt::format("A proxy with the sizes  {}\nstands for a model with {}\n\n",
                    sizes(as_trained(real)), sizes(real));
    if (printed.insert(text).second) std::cout << text;
  }
}

void print_disk_space(const Plan& plan, const study::Folder& folder) {
  double needed = 0;
  for (const Row& shard : plan.shards) needed += shard.number("activation_bytes");
  if (needed == 0) return;
  std::cout << fmt::format("The activations that are still to be saved take {} on disk",
                           study::disk_size_text(needed));
  if (const std::optional<double> available = free_bytes(folder)) {
    std::cout << fmt::format(", {} {} is free", needed > *available ? "but only" : "and",
                             study::disk_size_text(*available));
  }
  std::cout << ".\n";
}

void print_plan(const Plan& plan, const StudyRequest& request) {
  const study::Settings& settings = request.settings;
  print_models(request.runs);
  print_proxies(request.runs);
  print_runs(plan.runs, request.runs);
  std::cout << "\n";
  print_strategies(plan.runs);
  for (int shard = 0; shard < settings.shards; ++shard) {
    std::cout << (settings.shards > 1 ? fmt::format("shard {}/{}", shard, settings.shards) : "runs")
              << ": " << summary_of(plan.shards[shard]) << "\n";
  }
  std::cout << fmt::format("output folder: {}; threads: {}; memory limit: {} (set by {})\n",
                           settings.folder.path().string(), settings.threads,
                           study::size_text(plan.memory.cap), plan.memory.source);
  print_disk_space(plan, settings.folder);
}

Usage plan_usage() {
  std::vector<Flag> flags = study_flags();
  flags.push_back(
      {"format", "NAME",
       "The output format: table, csv or json.\nCSV and JSON give memory in bytes, and call a run "
       "that has not started `missing`. `least_memory_bytes` is a --memory that `run` accepts for "
       "that run, and `seconds` is its time by itself. JSON has the keys `runs`, `shards` and "
       "`peak_memory_bytes`.",
       "table"});
  return {
      "depthscope plan [STUDY.toml | RUN.h5] [options]\n\n"
      "Shows what `depthscope run` would do with the same arguments, without running it.\n"
      "It lists each run's status, parameter count, memory and floating-point operations,\n"
      "and estimates how long the unfinished runs will take.",
      flags,
      "  # Check whether very deep models fit in 1 GiB\n"
      "  depthscope plan --scheme deepnorm --depth 1000,100000 --memory 1G\n"
      "  # See the time and memory of each of eight parts of a study\n"
      "  depthscope plan study.toml --shard 0/8\n"};
}

int show_plan(const Arguments& arguments) {
  const std::string format = arguments.choice("format", {"table", "csv", "json"});
  const StudyRequest request = study_request(arguments);
  const Plan plan = make_plan(request);
  if (format == "table") print_plan(plan, request);
  if (format == "csv") render::write_csv(std::cout, plan.runs);
  if (format == "json") {
    std::cout << fmt::format(
        "{{\"threads\": {}, \"memory_cap_bytes\": {}, \"peak_memory_bytes\": {:.0f},\n\"shards\": ",
        request.settings.threads, plan.memory.cap,
        plan.shards[request.settings.shard].number("peak_memory_bytes"));
    render::write_json(std::cout, plan.shards);
    std::cout << ",\n\"runs\": ";
    render::write_json(std::cout, plan.runs);
    std::cout << "}\n";
  }
  return 0;
}

}  // namespace

Command plan_command() {
  return {"plan", "list a study's runs with their size, memory and time, without running them",
          plan_usage, show_plan};
}

}  // namespace depthscope::cli
