// Whole Adam steps of a deepnorm decoder. The variants take turns, so noise hits them alike.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>

#include <algorithm>
#include <thread>

#include "benchmark.hpp"
#include "data/task.hpp"
#include "kernels/isa.hpp"
#include "scheme/catalogue.hpp"
#include "train/evaluator.hpp"
#include "train/gradient_norms.hpp"
#include "train/memory_plan.hpp"
#include "train/run.hpp"
#include "train/updater.hpp"

namespace depthscope::benchmark {
namespace {

constexpr int64_t kMemory = int64_t{4} << 30;
constexpr int kRounds = 21;

struct Workload {
  const char* name;
  int64_t depth, width, ffn, heads, batch, seq;
};

constexpr std::array<Workload, 8> kWorkloads{{{"thin", 1000, 64, 128, 2, 8, 32},
                                              {"medium", 200, 128, 512, 4, 8, 64},
                                              {"wide", 12, 512, 2048, 8, 4, 128},
                                              {"long", 24, 128, 512, 2, 2, 1024},
                                              {"width-48", 500, 48, 192, 2, 8, 32},
                                              {"width-96", 200, 96, 384, 2, 8, 32},
                                              {"width-200", 50, 200, 800, 4, 8, 32},
                                              {"seq-37", 500, 64, 128, 2, 7, 37}}};

RunOptions options_of(const Workload& w, bool all_statistics) {
  RunOptions options;
  options.model = {.scheme = scheme::builtin("deepnorm"),
                   .depth = w.depth,
                   .width = w.width,
                   .ffn = w.ffn,
                   .heads = w.heads};
  options.data.vocab = 256;
  options.data.batch = w.batch;
  options.data.seq = w.seq;
  options.training.steps = 4 * kRounds;
  options.record.record_every = 1;
  options.record.stats = all_statistics ? stats::Selection::all() : stats::Selection::basic();
  return options;
}

// Training with no statistics at all, which a run does not offer: it needs `basic` to see failures.
class BareTraining {
 public:
  BareTraining(const RunOptions& options, int threads)
      : options_(options),
        model_(options),
        threads_(threads),
        evaluator_(options, model_, "", train::plan_memory(options, model_, kMemory, threads).chain,
                   threads),
        groups_(options_.training),
        parameters_(model_.parameters(), options.seed, model::Source::resident,
                    groups_.state_tensors()),
        sums_(model_.parameters(), false),
        norms_(model_, sums_),
        updater_(options_, model_, groups_, parameters_, sums_, threads),
        task_(data::make_task(options)),
        batch_(options) {}

  // Without an update, it takes the gradient's norms instead, which a run needs.
  void step(bool updates = true) {
    batch_.fill(*task_, data::Split::train, updates_, model_);
    if (updates_ == 0) evaluator_.draw_weights(threads_, batch_, parameters_);
    updater_.begin_update(++updates_);
    const std::atomic<bool> stop = false;
    const std::array<train::Observer<float>*, 2> observers{
        &sums_, updates ? static_cast<train::Observer<float>*>(&updater_) : &norms_};
    evaluator_.gradient({threads_, stop}, {batch_, parameters_, 0, !updates, observers});
  }

 private:
  RunOptions options_;
  model::Model<float> model_;
  int threads_;
  train::Evaluator<float> evaluator_;
  train::ParameterGroups<float> groups_;
  model::ParameterStore<float> parameters_;
  train::GradientSums<float> sums_;
  train::GradientNorms<float> norms_;
  train::Updater<float> updater_;
  std::unique_ptr<data::Task> task_;
  train::MicroBatches batch_;
  int64_t updates_ = 0;
};

// Each call makes the next step of a run.
std::function<void()> steps_of(const RunOptions& options, int threads,
                               const std::string& isa = "") {
  const std::shared_ptr<train::Run> run = train::Run::create(options, {isa, kMemory, threads});
  return [run, threads] { run->advance(threads, std::atomic<bool>(false)); };
}

using Seconds = std::vector<double>;  // by round

// Times each variant in every round, after one round that touches the memory.
std::vector<Seconds> time_rounds(const std::vector<std::function<void()>>& variants,
                                 int rounds = kRounds) {
  std::vector<Seconds> times(variants.size());
  for (int round = 0; round <= rounds; ++round) {
    for (size_t i = 0; i < variants.size(); ++i) {
      const double start = omp_get_wtime();
      variants[i]();
      if (round > 0) times[i].push_back(omp_get_wtime() - start);
    }
  }
  return times;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// A shared host changes its pace between rounds, so ratios are taken within a round.
double median_ratio(const Seconds& time, const Seconds& reference) {
  std::vector<double> ratios(time.size());
  std::ranges::transform(time, reference, ratios.begin(), std::divides());
  return median(ratios);
}

}  // namespace

void print_step_table(const std::vector<std::string>& names, int threads) {
  const double limit = machine_limit(threads);
  fmt::print("{} threads, limit {:.0f} GFLOP/s\n", threads, limit / 1e9);
  fmt::print("{:<11}{:>8}{:>9}{:>10}{:>12}{:>10}{:>14}\n", "workload", "GFLOP", "step s",
             "of limit", "basic adds", "all adds", "over 1 thread");
  for (const Workload& w : kWorkloads) {
    if (!names.empty() && std::ranges::count(names, w.name) == 0) continue;
    const std::atomic<bool> stop = false;
    const auto basic = train::Run::create(options_of(w, false), {"", kMemory, threads});
    const auto all = train::Run::create(options_of(w, true), {"", kMemory, threads});
    BareTraining bare(options_of(w, false), threads);
    const std::vector<Seconds> times =
        time_rounds({[&] { bare.step(); }, [&] { basic->advance(threads, stop); },
                     [&] { all->advance(threads, stop); }, [&] { basic->advance(1, stop); }});
    const double step = median(times[1]);
    const double flops = train::estimate(options_of(w, false), kMemory, threads).flops_per_step;
    fmt::print("{:<11}{:>8.1f}{:>9.3f}{:>9.0f}%{:>11.0f}%{:>9.0f}%{:>13.2f}x\n", w.name,
               flops / 1e9, step, 100 * flops / step / limit,
               100 * (median_ratio(times[1], times[0]) - 1),
               100 * (median_ratio(times[2], times[0]) - 1), median_ratio(times[3], times[1]));
  }
}

void print_isa_table(int threads) {
  const std::vector<std::string> isas = kernels::isa_names();
  fmt::print("{:<22}{:>12}\n", "GFLOP/s", fmt::join(isas, ""));
  for (const Precision precision : {Precision::float32, Precision::bf16_mixed}) {
    for (const Workload& w : std::span(kWorkloads).first(4)) {
      RunOptions options = options_of(w, false);
      options.precision = precision;
      options.model.depth /= 12;  // since plain code is so much slower
      std::vector<std::function<void()>> variants;
      variants.reserve(isas.size());
      for (const std::string& isa : isas) variants.push_back(steps_of(options, threads, isa));
      const double flops = train::estimate(options, kMemory, threads).flops_per_step;
      fmt::print("{:<11}{:<11}", w.name,
                 precision == Precision::float32 ? "float32" : "bf16-mixed");
      for (const Seconds& times : time_rounds(variants, 3)) {
        fmt::print("{:>12.1f}", flops / median(times) / 1e9);
      }
      fmt::print("\n");
    }
  }
}

void print_busy_table(int threads) {
  std::vector<std::jthread> other_work(omp_get_num_procs());
  for (std::jthread& thread : other_work) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  fmt::print("{:<11}{:>12}{:>22}\n", "cores taken", "1 thread s",
             fmt::format("{} threads take", threads));
  for (const Workload& w : kWorkloads) {
    const std::atomic<bool> stop = false;
    const auto run = train::Run::create(options_of(w, false), {"", kMemory, threads});
    const std::vector<Seconds> times =
        time_rounds({[&] { run->advance(1, stop); }, [&] { run->advance(threads, stop); }}, 5);
    fmt::print("{:<11}{:>12.3f}{:>21.2f}x\n", w.name, median(times[0]),
               median_ratio(times[1], times[0]));
  }
}

void print_scheme_table(int threads) {
  constexpr std::array kSchemes{"pre-ln", "hc", "mhc", "gated-residual", "attn-res-block"};
  fmt::print("{:<22}{:>10}{:>7}{:>7}{:>16}{:>16}\n", "300 blocks of width 64", "pre-ln s",
             kSchemes[1], kSchemes[2], kSchemes[3], kSchemes[4]);
  for (const int64_t ffn : {128, 256}) {
    // A short run recomputes its activations, and a long one keeps them.
    for (const int64_t steps : {kRounds, 1000}) {
      std::vector<std::function<void()>> variants;
      for (const char* name : kSchemes) {
        RunOptions options = options_of({"", 300, 64, ffn, 2, 8, 32}, false);
        options.model.scheme = scheme::builtin(name);
        options.training.steps = steps;
        variants.push_back(steps_of(options, threads));
      }
      const std::vector<Seconds> times = time_rounds(variants);
      const auto ratio = [&](int variant) { return median_ratio(times[variant], times[0]); };
      fmt::print("{:<22}{:>10.3f}{:>7.2f}{:>7.2f}{:>16.2f}{:>16.2f}\n",
                 fmt::format("ffn {}, {} steps", ffn, steps), median(times[0]), ratio(1), ratio(2),
                 ratio(3), ratio(4));
    }
  }
}

void print_expert_table(int threads) {
  fmt::print("{:<11}{:>9}{:>23}{:>11}\n", "workload", "dense s", "without the optimiser",
             "with Adam");
  for (const Workload& w : std::span(kWorkloads).first(4)) {
    RunOptions dense = options_of(w, false);
    dense.model.depth /= 4;  // so that the experts fit in memory
    RunOptions sparse = dense;
    sparse.model.experts = 16;
    sparse.model.expert_ffn = w.ffn / sparse.model.top_k;
    sparse.training.auxiliary.balance = 0.01;
    BareTraining bare_dense(dense, threads), bare_sparse(sparse, threads);
    const std::vector<Seconds> times =
        time_rounds({[&] { bare_dense.step(false); }, [&] { bare_sparse.step(false); },
                     steps_of(dense, threads), steps_of(sparse, threads)});
    fmt::print("{:<11}{:>9.3f}{:>23.2f}{:>11.2f}\n", w.name, median(times[0]),
               median_ratio(times[1], times[0]), median_ratio(times[3], times[2]));
  }
}

void print_precision_table(int threads) {
  using enum Precision;
  fmt::print("{:<11}{:>10}{:>12}{:>7}{:>11}{:>12}{:>7}\n", "workload", "float32 s", "bf16-mixed",
             "bf16", "bf16-true", "fp16-mixed", "fp16");
  for (const Workload& w : std::span(kWorkloads).first(4)) {
    std::vector<std::function<void()>> variants;
    for (const Precision precision : {float32, bf16_mixed, bf16, bf16_true, fp16_mixed, fp16}) {
      RunOptions options = options_of(w, false);
      options.precision = precision;
      variants.push_back(steps_of(options, threads));
    }
    const std::vector<Seconds> times = time_rounds(variants);
    const auto ratio = [&](int variant) { return median_ratio(times[variant], times[0]); };
    fmt::print("{:<11}{:>10.3f}{:>12.2f}{:>7.2f}{:>11.2f}{:>12.2f}{:>7.2f}\n", w.name,
               median(times[0]), ratio(1), ratio(2), ratio(3), ratio(4), ratio(5));
  }
}

}  // namespace depthscope::benchmark
