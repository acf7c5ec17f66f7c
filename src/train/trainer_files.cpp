// A run's results and its state, to and from files.
#include "base/error.hpp"
#include "train/run_file.hpp"
#include "train/trainer.hpp"

namespace depthscope::train {
namespace {

template <class Element>
void save(store::Writer& file, const std::string& name, std::span<const Element> values) {
  if (!values.empty()) file.array<Element>("state/" + name, {std::ssize(values)}, values);
}

template <class Element>
void load(const store::Reader& file, const std::string& name, std::span<Element> values) {
  if (!values.empty()) file.read_into<Element>("state/" + name, values);
}

}  // namespace

template <class T>
void Trainer<T>::write_results(store::Writer& file) const {
  const std::initializer_list<std::pair<const char*, store::Attribute>> attributes{
      {"isa", isa_},
      {"threads", int64_t{most_threads_}},
      {"parameters", model_.parameters().values()},
      {"flops_per_step", 3 * model_.forward_flops()},
      {"seconds_per_step", timed_steps_ > 0 ? seconds_ / double(timed_steps_) : std::nan("")},
      {"baseline_loss", levels().baseline},
      {"one_token_loss", levels().one_token},
      {"floor_loss", levels().floor},
      {"final_loss", final_loss()},
      {"eval_loss", eval_loss_},
      {"verdict", verdict()},
      {"sees_future", int64_t{model_.sees_future()}},
      {"observed", model_.stages().scheme().observed()},
      {"failure_step", failure_.step},
      {"failure_layer", failure_.layer},
      {"failure_pass", std::string(failure_.pass)}};
  for (const auto& [name, value] : attributes) file.attribute(name, value);
  write_statistics(file, model_.stages(), history_);
  vitals_.write(file, steps_done());
  if (!options_.record.replay || !finished()) return;
  write_replay_batches(file, options_, *task_, steps_done());
  if (options_.model.is_pretrained) return;  // whoever repeats the run has those weights
  write_replay_weights<T>(file, "initial", options_, model_.parameters(), team_.kernels(), nullptr);
  if (failure_) return;
  const bool is_held = parameters_.source() == model::Source::resident;
  write_replay_weights<T>(file, "final", options_, model_.parameters(), team_.kernels(),
                          is_held ? &parameters_ : nullptr);
}

// The state is that before step `updates`. A finished run's last step made no update, so it is left
// out and computed again.
template <class T>
void Trainer<T>::save_state(store::Writer& file) const {
  const int64_t updates = std::min(steps_done(), options_.training.steps);
  file.attribute("state_updates", updates);
  file.attribute("state_seconds", seconds_);
  file.attribute("state_timed_rows", timed_steps_);
  if (updates == 0) return;
  vitals_.write(file, updates);
  save<T>(file, "weights", parameters_.all_values());
  save<T>(file, "moments", parameters_.all_state());
  save<T>(file, "first_head_input", recorder_.first_head_input());
  for (const Series& series : history_.series()) {
    save<double>(file, series.name,
                 std::span(series.values).first(history_.count_before(series, updates)));
    save<double>(file, "last_" + series.name, series.of_last_update);
  }
}

template <class T>
void Trainer<T>::load_state(const store::Reader& file) {
  const int64_t updates = file.integer("state_updates");
  if (updates < 0 || updates > options_.training.steps) {
    throw InputError(file.path().string() + ": its " + std::to_string(updates) +
                     " updates do not fit this run");
  }
  if (updates == 0) return;
  seconds_ = file.number("state_seconds");
  timed_steps_ = file.integer("state_timed_rows");
  load<T>(file, "weights", parameters_.all_values());
  load<T>(file, "moments", parameters_.all_state());
  // An older checkpoint lacks this if none of its statistics read it.
  if (file.has("state/first_head_input"))
    load<T>(file, "first_head_input", recorder_.first_head_input());
  history_.resume_at(updates);
  vitals_.load(file, updates);
  for (Series& series : history_.series()) {
    // A statistic that is newer than the checkpoint stays NaN up to here.
    const bool is_basic = series.definition().tier == stats::Tier::basic;
    if (!is_basic && !file.has("state/" + series.name)) continue;
    load<double>(file, series.name,
                 std::span(series.values).first(history_.count_before(series, updates)));
    load<double>(file, "last_" + series.name, series.of_last_update);
  }
  if (scales_loss(options_.precision)) {
    for (const double skipped : history_.finished(history_.basic("update_skipped")))
      scaler_.finish_update(skipped != 0);
  }
  initialised_ = true;
}

template void Trainer<float>::write_results(store::Writer&) const;
template void Trainer<double>::write_results(store::Writer&) const;
template void Trainer<float>::save_state(store::Writer&) const;
template void Trainer<double>::save_state(store::Writer&) const;
template void Trainer<float>::load_state(const store::Reader&);
template void Trainer<double>::load_state(const store::Reader&);

}  // namespace depthscope::train
