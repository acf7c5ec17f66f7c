#include "train/record.hpp"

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
auto by_layer(const model::Blueprint& blueprint, const Value& value) {
  std::vector<decltype(value(scheme::Place()))> values;
  values.reserve(blueprint.layers());
  blueprint.for_layers([&](const scheme::Place& place) { values.push_back(value(place)); });
  return values;
}

std::vector<std::string> axis_names(stats::Axes axes) {
  switch (axes) {
    case stats::Axes::train_step:
      return {"train_step"};
    case stats::Axes::step:
      return {"step"};
    case stats::Axes::step_layer:
      return {"step", "layer"};
    case stats::Axes::step_layer_matrix:
      break;
  }
  return {"step", "layer", "matrix"};
}

void write_axes(store::Writer& file, const model::Blueprint& blueprint,
                const stats::History& history) {
  using scheme::Place;
  file.axis("train_step", counting(history.rows()), "updates made before this row");
  file.axis("step", history.recorded_steps(), "recorded training step");
  file.axis("layer", counting(blueprint.layers()), "sublayer, from 0, the encoder's first");
  std::vector<const char*> matrices(blueprint.matrices());
  for (size_t i = 0; i < matrices.size(); ++i) matrices[i] = scheme::kMatrixNames[i].data();
  file.axis("matrix", matrices, "weight matrix of the branch");
  file.coordinate("stack_name", "layer",
                  by_layer(blueprint,
                           [](const Place& p) {
                             return scheme::kStackNames[static_cast<int>(p.stack)].data();
                           }),
                  "stack that the sublayer belongs to");
  file.coordinate("block", "layer", by_layer(blueprint, [](const Place& p) { return p.block - 1; }),
                  "block within its stack, from 0");
  file.coordinate(
      "kind", "layer",
      by_layer(blueprint,
               [](const Place& p) { return scheme::kKindNames[static_cast<int>(p.kind)].data(); }),
      "kind of branch");
}

// One field of the training batches, [rows, …shape], and of the probe batch, [shape].
template <class Element>
void write_batch_field(store::Writer& file, const Task& task, int64_t rows, const std::string& name,
                       std::vector<Element> model::Batch::*field, store::Shape shape) {
  model::Batch batch;
  task.fill(Split::probe, 0, batch);
  if ((batch.*field).empty()) return;
  file.array<Element>("replay/probe_" + name, shape, batch.*field);
  std::vector<Element> all;
  all.reserve(rows * (batch.*field).size());
  for (int64_t row = 0; row < rows; ++row) {
    task.fill(Split::train, row, batch);
    all.insert(all.end(), (batch.*field).begin(), (batch.*field).end());
  }
  shape.insert(shape.begin(), rows);
  file.array<Element>("replay/" + name, shape, all);
}

}  // namespace

void write_statistics(store::Writer& file, const model::Blueprint& blueprint,
                      const stats::History& history) {
  write_axes(file, blueprint, history);
  const scheme::Scheme& scheme = blueprint.scheme();
  for (int i = 0; i < std::ssize(scheme.constant_names()); ++i) {
    const std::string& name = scheme.constant_names()[i];
    file.dataset(
        "const_" + name, {"layer"},
        by_layer(blueprint, [&](const scheme::Place& place) { return scheme.constant(i, place); }),
        "the scheme's constant " + name + " at step 0");
  }
  for (size_t i = 0; i < stats::kDefinitions.size(); ++i) {
    const auto statistic = static_cast<stats::Statistic>(i);
    const stats::Definition& definition = stats::kDefinitions[i];
    if (!history.has(statistic)) continue;
    file.dataset(definition.name, axis_names(definition.axes), history.finished(statistic),
                 definition.long_name);
  }
}

void write_replay_batches(store::Writer& file, const RunOptions& options, const Task& task,
                          int64_t rows) {
  using model::Batch;
  const int64_t batch = options.data.batch, seq = options.data.seq, width = options.model.width;
  write_batch_field(file, task, rows, "input", &Batch::input, {batch, seq});
  write_batch_field(file, task, rows, "target", &Batch::target, {batch, seq});
  write_batch_field(file, task, rows, "source", &Batch::source, {batch, seq});
  write_batch_field(file, task, rows, "input_length", &Batch::input_length, {batch});
  write_batch_field(file, task, rows, "source_length", &Batch::source_length, {batch});
  write_batch_field(file, task, rows, "input", &Batch::input_vectors, {batch, seq, width});
  write_batch_field(file, task, rows, "target", &Batch::target_vectors, {batch, seq, width});
}

template <class T>
void write_replay_weights(store::Writer& file, const std::string& group,
                          const model::Network<T>& network, const kernels::Kernels<T>& kernels,
                          const T* weights) {
  // Reserved whole, since a vector that grows holds its old and its new memory at once.
  std::vector<T> drawn, shown;
  for (auto* values : {&drawn, &shown})
    values->reserve(largest_parameter(network.blueprint().options()));
  for (int64_t stage = 0; stage < network.shape().stages; ++stage) {
    const model::Site site = network.blueprint().site(stage);
    for (const model::Parameter& p : network.layout(stage).parameters()) {
      if (weights == nullptr) {
        drawn.resize(p.size());
        model::draw_initial(kernels, network.blueprint(), site, network.layout(stage), p,
                            {0, p.rows}, drawn.data());
      }
      const T* values =
          weights != nullptr ? weights + network.offset(stage) + p.offset : drawn.data();
      store::Shape shape = p.is_matrix() ? store::Shape{p.rows, p.cols} : store::Shape{p.cols};
      if (p.is_projection()) {  // shown [out, in]
        shown.resize(p.size());
        for (int64_t i = 0; i < p.size(); ++i) shown[i] = values[i % p.rows * p.cols + i / p.rows];
        values = shown.data();
        std::swap(shape[0], shape[1]);
      }
      file.array<T>(
          "replay/" + group + "/" + model::ParameterName(network.blueprint(), site, p).text(),
          shape, std::span(values, p.size()));
    }
  }
}

template void write_replay_weights(store::Writer&, const std::string&, const model::Network<float>&,
                                   const kernels::Kernels<float>&, const float*);
template void write_replay_weights(store::Writer&, const std::string&,
                                   const model::Network<double>&, const kernels::Kernels<double>&,
                                   const double*);

}  // namespace depthscope::train
