// A run's results and its state, to and from files.
#include "base/error.hpp"
#include "train/named_tensors.hpp"
#include "train/run_file.hpp"
#include "train/trainer.hpp"

namespace depthscope::train {
namespace {

template <class Element>
void save(store::Writer& file, const std::string& name, std::span<const Element> values) {
  if (!values.empty()) file.array<Element>("state/" + name, {std::ssize(values)}, values);
}

// Leaves the values as they are, and returns false, unless the file has as many.
template <class Element>
bool load(const store::Reader& file, const std::string& name, std::span<Element> values) {
  const std::string path = "state/" + name;
  if (!file.has(path) || file.shape(path) != store::Shape{std::ssize(values)}) return false;
  file.read_into<Element>(path, values);
  return true;
}

}  // namespace

template <class T>
void Trainer<T>::write_results(store::Writer& file) const {
  const std::initializer_list<std::pair<const char*, store::Attribute>> attributes{
      {"isa", isa_},
      {"threads", int64_t{most_threads_}},
      {"parameters", model_.parameters().values()},
      {"flops_per_step", 3 * model_.forward_flops() * double(options_.data.accumulate)},
      {"seconds_per_step", timed_steps_ > 0 ? seconds_ / double(timed_steps_) : std::nan("")},
      {"baseline_loss", levels().baseline},
      {"one_token_loss", levels().one_token},
      {"floor_loss", levels().floor},
      {"final_loss", final_loss()},
      {"eval_loss", eval_loss_},
      {"eval_accuracy", eval_accuracy_},
      {"verdict", verdict()},
      {"sees_future", int64_t{model_.sees_future()}},
      {"observed", model_.stages().scheme().observed()},
      {"failure_step", failure_.step},
      {"failure_layer", failure_.layer},
      {"failure_pass", std::string(failure_.pass)}};
  for (const auto& [name, value] : attributes) file.attribute(name, value);
  write_statistics(file, model_.parameters(), history_);
  vitals_.write(file, steps_done());
  if (!options_.record.replay || !finished()) return;
  write_replay_batches(file, options_, *task_, steps_done());
  if (options_.model.is_pretrained) return;  // whoever repeats the run has those weights
  write_replay_weights<T>(file, "initial", options_, model_.parameters(), evaluator_.kernels(),
                          nullptr);
  if (failure_) return;
  const bool is_held = parameters_.source() == model::Source::resident;
  write_replay_weights<T>(file, "final", options_, model_.parameters(), evaluator_.kernels(),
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
  save_tensors(file, model_.parameters(), parameters_, groups_,
               updates - scaler_.skipped_updates());
  file.attribute("state_held_out_batch", held_out_batch_.digest());
  const std::vector<int64_t>& recorded = history_.recorded_steps();
  save<int64_t>(file, "step", {recorded.begin(), std::ranges::lower_bound(recorded, updates)});
  save<double>(file, "courses", vitals_.courses_to_save());
  save<double>(file, "missed_tokens", expert_loads_.state());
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
  history_.take_steps(file, "state/", updates);
  for (Series& series : history_.series())
    load<double>(file, "last_" + series.name, series.of_last_update);
  vitals_.load(file, updates);
  load<double>(file, "courses", vitals_.courses_to_load());
  load<double>(file, "missed_tokens", expert_loads_.state());
  if (scales_loss(options_.precision)) {
    const auto scales = history_.finished(history_.basic("loss_scale"));
    const auto skipped = history_.finished(history_.basic("update_skipped"));
    for (int64_t step = 0; step < updates; ++step)
      scaler_.follow_update(scales[step], skipped[step] == 1);
  }
  // model_update means nothing if a branch has another held-out batch.
  const bool is_comparable = !file.attributes().contains("state_held_out_batch") ||
                             file.text("state_held_out_batch") == held_out_batch_.digest();
  if (!is_comparable || !load<T>(file, "first_head_input", recorder_.first_head_input())) {
    std::ranges::fill(recorder_.first_head_input(), std::numeric_limits<T>::quiet_NaN());
  }
  // Only a branch can have parameters that the file lacks.
  if (options_.is_branch) initialise(1);
  initialised_ = true;
  load_tensors(file, model_.parameters(), parameters_, groups_,
               updates - scaler_.skipped_updates());
  const kernels::NumberFormat format = weight_format(options_.precision);
  for (const std::span<T> values : {parameters_.all_values(), parameters_.all_state()})
    evaluator_.kernels().round_in_place(format, std::ssize(values), values.data());
}

template <class T>
void Trainer<T>::take_later_steps(const store::Reader& file) {
  const int64_t steps = file.shape("loss").at(0);
  history_.take_steps(file, "", steps);
  vitals_.load(file, steps);
}

template void Trainer<float>::write_results(store::Writer&) const;
template void Trainer<double>::write_results(store::Writer&) const;
template void Trainer<float>::save_state(store::Writer&) const;
template void Trainer<double>::save_state(store::Writer&) const;
template void Trainer<float>::take_later_steps(const store::Reader&);
template void Trainer<double>::take_later_steps(const store::Reader&);
template void Trainer<float>::load_state(const store::Reader&);
template void Trainer<double>::load_state(const store::Reader&);

}  // namespace depthscope::train
