// critical_lr. Each trial makes the step's real update, with clipping, decay and rounding, on a
// copy of the weights and of the optimiser's state.
#pragma once

#include <limits>

#include "train/critical_rate.hpp"
#include "train/probe.hpp"
#include "train/recorder.hpp"
#include "train/schedule.hpp"
#include "train/updater.hpp"

namespace depthscope::train {

template <class T>
class CriticalRateProbe final : public Probe<T> {
 public:
  static bool is_needed(const RunOptions& options) {
    return options.record.stats.reads(stats::Reads::critical_rate);
  }

  CriticalRateProbe(const RunOptions& options, const model::Model<T>& model,
                    ParameterGroups<T>& groups, const model::ParameterStore<T>& weights,
                    const History& history, Recorder<T>& recorder, int max_threads)
      : options_(options.training),
        weights_(weights),
        history_(history),
        recorder_(recorder),
        trial_(model.parameters(), options.seed, model::Source::resident, groups.state_tensors()),
        sums_(model.parameters(), true),
        norms_(model, sums_),
        updater_(options, model, groups, trial_, sums_, max_threads) {}

  static int64_t bytes(const model::Model<T>& model, const ParameterGroups<T>& groups,
                       int max_threads) {
    return model::ParameterStore<T>::bytes(model.parameters(), model::Source::resident,
                                           groups.state_tensors()) +
           GradientSums<T>::bytes(model.parameters(), true) + GradientNorms<T>::bytes(model) +
           Updater<T>::bytes(model, groups, max_threads);
  }

  bool measure(const Crew& crew, Evaluator<T>& evaluator, const ProbedStep& step) override {
    if (!recorder_.has_reader(stats::Reads::critical_rate)) return true;
    const std::array<Observer<T>*, 2> of_gradient{&sums_, &norms_};
    const std::optional<Loss> now = evaluator.gradient(
        crew, {step.batch, weights_, step.number, true, of_gradient}, step.scale_exponent);
    if (!now) return false;
    std::optional<double> critical = std::nan("");
    if (std::isfinite(now->objective + norms_.total())) {
      updater_.begin_update(step.number + 1, step.skipped_updates);
      updater_.clip_to(norms_.total());
      const auto rise_at = [&](double rate) -> std::optional<double> {
        const std::optional<Loss> after = loss_after(crew, evaluator, step, rate);
        return after ? std::optional(after->objective - now->objective) : std::nullopt;
      };
      const double noise = 16 * std::numeric_limits<T>::epsilon() * std::abs(now->objective);
      critical = find_critical_rate(std::cref(rise_at), last_answer(), noise);
    }
    if (!critical) return false;
    const double in_use = step.number < options_.steps
                              ? scheduled(options_, step.number + 1, options_.lr)
                              : std::nan("");
    recorder_.record(stats::Reads::critical_rate, stats::CriticalRate{*critical, in_use});
    return true;
  }

 private:
  std::optional<Loss> loss_after(const Crew& crew, Evaluator<T>& evaluator, const ProbedStep& step,
                                 double rate) {
    std::ranges::copy(weights_.all_values(), trial_.all_values().begin());
    std::ranges::copy(weights_.all_state(), trial_.all_state().begin());
    updater_.try_rate(rate);
    const std::array<Observer<T>*, 1> update{&updater_};
    evaluator.visit_parameters(crew.threads, {step.batch, trial_, step.number, false, update});
    return evaluator.loss(crew, {step.batch, trial_, step.number, true});
  }

  // Or else a rate of the usual size.
  double last_answer() const {
    const Series* const series = history_.find("critical_lr");
    const auto answers = series != nullptr ? history_.finished(*series) : std::span<const double>();
    if (!answers.empty() && std::isnormal(answers.back())) return answers.back();
    return options_.lr > 0 ? options_.lr : 1e-3;
  }

  const TrainOptions& options_;
  const model::ParameterStore<T>& weights_;
  const History& history_;
  Recorder<T>& recorder_;
  model::ParameterStore<T> trial_;
  GradientSums<T> sums_;
  GradientNorms<T> norms_;
  Updater<T> updater_;
};

}  // namespace depthscope::train
