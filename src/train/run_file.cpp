#include "train/run_file.hpp"

#include <numeric>

#include "model/initial.hpp"

namespace depthscope::train {
namespace {

std::vector<int64_t> counting(int64_t n) {
  std::vector<int64_t> numbers(n);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

template <class Value>
auto by_layer(const model::StageMap& stages, const Value& value) {
  std::vector<decltype(value(scheme::Place()))> values;
  values.reserve(stages.layers());
  stages.for_layers([&](const scheme::Place& place) { values.push_back(value(place)); });
  return values;
}

std::vector<std::string> axis_names(stats::Axes axes) {
  switch (axes) {
    case stats::Axes::train_step:
      return {"train_step"};
    case stats::Axes::step:
      return {"step"};
    case stats::Axes::step_parameter:
      return {"step", "parameter"};
    case stats::Axes::step_layer:
    case stats::Axes::step_layer_learned:
      return {"step", "layer"};
    case stats::Axes::step_layer_matrix:
      break;
  }
  return {"step", "layer", "matrix"};
}

void write_axes(store::Writer& file, const model::ParameterTable& table, const History& history) {
  using scheme::Place;
  const model::StageMap& stages = table.stages();
  file.axis("train_step", counting(history.steps_done()), "updates made before this row");
  file.axis("step", history.recorded_steps(), "recorded training step");
  file.axis("layer", counting(stages.layers()), "sublayer, from 0, the encoder's first");
  file.axis("matrix", table.matrix_labels(), "weight matrix of the branch");
  file.coordinate("stack_name", "layer",
                  by_layer(stages,
                           [](const Place& p) {
                             return scheme::kStackNames[static_cast<int>(p.stack)].data();
                           }),
                  "stack that the sublayer belongs to");
  file.coordinate("block", "layer", by_layer(stages, [](const Place& p) { return p.block - 1; }),
                  "block within its stack, from 0");
  file.coordinate(
      "kind", "layer",
      by_layer(stages,
               [](const Place& p) { return scheme::kKindNames[static_cast<int>(p.kind)].data(); }),
      "kind of branch");
}

// One field of the training batches, [steps, …shape], and of the held-out batch, [shape].
template <class Element>
void write_batch_field(store::Writer& file, const data::Task& task, data::Split validation,
                       int64_t steps, const std::string& name,
                       std::vector<Element> data::Batch::*field, store::Shape shape) {
  data::Batch batch;
  task.fill(validation, 0, batch);
  if ((batch.*field).empty()) return;
  file.array<Element>("replay/probe_" + name, shape, batch.*field);
  std::vector<Element> all;
  all.reserve(steps * (batch.*field).size());
  for (int64_t step = 0; step < steps; ++step) {
    task.fill(data::Split::train, step, batch);
    all.insert(all.end(), (batch.*field).begin(), (batch.*field).end());
  }
  shape.insert(shape.begin(), steps);
  file.array<Element>("replay/" + name, shape, all);
}

}  // namespace

void write_statistics(store::Writer& file, const model::ParameterTable& table,
                      const History& history) {
  const model::StageMap& stages = table.stages();
  write_axes(file, table, history);
  if (std::ranges::any_of(history.series(), [](const Series& series) {
        return series.definition().axes == stats::Axes::step_parameter;
      })) {
    file.axis("parameter", table.names(), "parameter, under the name of its first use");
  }
  const scheme::Scheme& scheme = stages.scheme();
  for (int i = 0; i < std::ssize(scheme.constant_names()); ++i) {
    const std::string& name = scheme.constant_names()[i];
    file.dataset(
        "const_" + name, {"layer"},
        by_layer(stages, [&](const scheme::Place& place) { return scheme.constant(i, place); }),
        "the scheme's constant " + name + " at step 0");
  }
  for (const Series& series : history.series()) {
    file.dataset(series.name, axis_names(series.definition().axes), history.finished(series),
                 std::string(series.entry->statistic().long_name));
  }
}

void write_replay_batches(store::Writer& file, const RunOptions& options, const data::Task& task,
                          int64_t steps) {
  using data::Batch;
  const data::Split validation = data::validation_split(options);
  const int64_t batch = options.data.batch, seq = options.data.seq,
                width = options.values_per_token();
  write_batch_field(file, task, validation, steps, "input", &Batch::input, {batch, seq});
  write_batch_field(file, task, validation, steps, "target", &Batch::target, {batch, seq});
  write_batch_field(file, task, validation, steps, "source", &Batch::source, {batch, seq});
  write_batch_field(file, task, validation, steps, "input_length", &Batch::input_length, {batch});
  write_batch_field(file, task, validation, steps, "source_length", &Batch::source_length, {batch});
  write_batch_field(file, task, validation, steps,
                    options.data.task == TaskName::images ? "patches" : "input",
                    &Batch::input_vectors, {batch, seq, width});
  write_batch_field(file, task, validation, steps, "target", &Batch::target_vectors,
                    {batch, seq, width});
}

template <class T>
void write_replay_weights(store::Writer& file, const std::string& group, const RunOptions& options,
                          const model::ParameterTable& table, const kernels::Kernels<T>& kernels,
                          const model::ParameterStore<T>* store) {
  // Reserved whole, since a vector that grows holds its old and its new memory at once.
  std::vector<T> drawn, shown;
  for (auto* values : {&drawn, &shown}) values->reserve(table.largest_size());
  table.for_homes([&](const model::Home& home) {
    model::Parameter p = *home.parameter;
    p.rows = p.all_rows();
    if (store == nullptr) {
      drawn.resize(p.size());
      model::draw_initial(kernels, table, options.seed, home, {0, p.rows}, drawn.data());
    }
    const T* values = store != nullptr ? store->values(home) : drawn.data();
    const int64_t rows = p.rows_of_copy();
    store::Shape shape =
        p.is_matrix() || p.is_transposed() ? store::Shape{rows, p.cols} : store::Shape{p.cols};
    if (p.key.role == model::Role::learned) {
      const model::StageMap& stages = table.stages();
      const auto [rank, sizes] = stages.scheme().learned_shape(
          p.key.index, stages.place(stages.info(home.stage), p.key.sublayer));
      shape.assign(sizes.begin(), sizes.begin() + rank);
    }
    if (p.is_transposed()) {  // shown [out, in]
      shown.resize(p.size());
      for (int64_t first = 0; first < p.size(); first += rows * p.cols)
        kernels.transpose(rows, p.cols, values + first, shown.data() + first, rows);
      values = shown.data();
      std::swap(shape[0], shape[1]);
    }
    if (p.copies > 1) shape.insert(shape.begin(), p.copies);
    file.array<T>("replay/" + group + "/" + table.name(home).text(), shape,
                  std::span(values, p.size()));
  });
}

template void write_replay_weights(store::Writer&, const std::string&, const RunOptions&,
                                   const model::ParameterTable&, const kernels::Kernels<float>&,
                                   const model::ParameterStore<float>*);
template void write_replay_weights(store::Writer&, const std::string&, const RunOptions&,
                                   const model::ParameterTable&, const kernels::Kernels<double>&,
                                   const model::ParameterStore<double>*);

}  // namespace depthscope::train
