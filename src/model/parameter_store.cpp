#include "model/parameter_store.hpp"

#include "model/released_weights.hpp"

namespace depthscope::model {

template <class T>
ParameterStore<T>::Packings::Packings(const ParameterTable& table, Source source,
                                      const StateTensors& state_tensors) {
  if (source == Source::streamed) return;
  values = Packing(table, Packing::padded);
  for (int i = 0; state_tensors != nullptr && i < std::ssize(state); ++i) {
    state[i] = Packing(
        table, [&](const Parameter& p) { return i < state_tensors(p) ? Packing::padded(p) : 0; });
  }
}

template <class T>
int64_t ParameterStore<T>::Packings::state_size() const {
  int64_t size = 0;
  for (const Packing& packing : state) size += packing.size();
  return size;
}

template <class T>
ParameterStore<T>::ParameterStore(const ParameterTable& table, uint64_t seed, Source source,
                                  const StateTensors& state_tensors)
    : table_(table),
      seed_(seed),
      source_(source),
      packings_(table, source, state_tensors),
      values_(packings_.values.size() * sizeof(T)),
      state_(packings_.state_size() * sizeof(T)) {}

template <class T>
int64_t ParameterStore<T>::bytes(const ParameterTable& table, Source source,
                                 const StateTensors& state_tensors) {
  const Packings packings(table, source, state_tensors);
  return (packings.values.size() + packings.state_size()) * sizeof(T) +
         (1 + optim::kMostStateTensors) * packings.values.bytes();
}

template <class T>
auto ParameterStore<T>::state(const Home& home) const -> State {
  State tensors{};
  T* start = state_.data<T>();
  for (size_t i = 0; i < tensors.size() && packings_.state[i].size() > 0; ++i) {
    tensors[i] = start + packings_.state[i].offset(home);
    start += packings_.state[i].size();
  }
  return tensors;
}

template <class T>
void ParameterStore<T>::put_on_tape(autodiff::Stage<T>& stage) const {
  for (const Parameter& p : table_.list(stage.index()).parameters()) {
    stage.tape().parameter(values(table_.home(stage.index(), p)), p.rows, p.cols);
  }
}

template <class T>
void ParameterStore<T>::move_on_tape(autodiff::Stage<T>& stage, int64_t index) const {
  if (source_ == Source::streamed) return;
  for (const Parameter& p : table_.list(index).parameters()) {
    tensor_of(stage, p)->data = values(table_.home(index, p));
  }
}

template <class T>
void ParameterStore<T>::initialise(const autodiff::Worker<T>& worker,
                                   const autodiff::Stage<T>& stage,
                                   const data::Batch& batch) const {
  for_uses(table_, stage, [&](const Use<T>& use) {
    const autodiff::Tensor<T> p = use.tensor;
    if (source_ == Source::resident && !use.at_home) return;
    if (use.parameter.streamed_rows > 0) {
      if (stage.index() == 0) initialise_held_rows(worker, use, batch);
    } else if (is_pretrained()) {
      read_released(worker, table_, use.home,
                    Window<T>{{0, p->rows}, {0, p->cols}, p->data, p->cols});
    } else {
      draw_initial(worker.kernels, table_, seed_, use.home, p->owned, p->data);
    }
  });
}

template <class T>
void ParameterStore<T>::initialise_held_rows(const autodiff::Worker<T>& worker, const Use<T>& use,
                                             const data::Batch& batch) const {
  const autodiff::Range mine = worker.share(std::ssize(batch.distinct));
  const int64_t width = use.tensor->cols;
  for (int64_t row = mine.begin; row < mine.end; ++row) {
    const int64_t token = batch.distinct[row];
    const Window<T> window{{token, token + 1}, {0, width}, use.tensor->row(row), width};
    is_pretrained() ? read_released(worker, table_, use.home, window, true)
                    : draw_initial(worker.kernels, table_, seed_, use.home, window);
  }
}

template <class T>
void ParameterStore<T>::read_classes(const autodiff::Worker<T>& worker, autodiff::Range classes,
                                     T* out) const {
  const Architecture& model = table_.stages().architecture();
  const bool tied = model.tie_embeddings;
  const int64_t stage = tied ? 0 : table_.stages().shape().stages - 1;
  const Home home{stage,
                  table_.list(stage).find(ParameterKey{0, tied ? Role::embedding : Role::head})};
  const autodiff::Range features{0, model.width};
  Window<T> window = tied ? Window<T>{classes, features, out, model.width}
                          : Window<T>{features, classes, out, classes.size()};
  if (is_pretrained()) return read_released(worker, table_, home, window);
  const autodiff::Range mine = worker.share(window.rows.size());
  window.values += mine.begin * window.stride;
  window.rows = {window.rows.begin + mine.begin, window.rows.begin + mine.end};
  draw_initial(worker.kernels, table_, seed_, home, window);
}

template <class T>
void ParameterStore<T>::prefetch_values(const autodiff::Worker<T>& worker, int64_t stage) const {
  if (source_ == Source::streamed) return;
  stage = table_.first_loop_stage(stage);
  autodiff::Range range = packings_.values.of_stage(stage);
  // Experts would push the activations out of the cache. Each is fetched just before its turn.
  if (table_.stages().architecture().experts > 0) {
    const std::vector<Parameter>& all = table_.list(stage).parameters();
    const auto first = std::ranges::find_if(all, [](const Parameter& p) { return p.copies > 1; });
    if (first != all.end()) range.end = packings_.values.offset({stage, &*first});
  }
  worker.lookahead.add(values_.data<T>() + range.begin, range.size() * sizeof(T));
}

template <class T>
void ParameterStore<T>::prefetch_state(const autodiff::Worker<T>& worker,
                                       const autodiff::Stage<T>& stage) const {
  for_uses(table_, stage, [&](const Use<T>& use) {
    const autodiff::Range rows = use.tensor->owned;
    const int64_t row_bytes = use.tensor->cols * sizeof(T);
    if (!use.at_home || rows.size() < 2) return;
    for (const T* start : state(use.home)) {
      if (start != nullptr)
        worker.lookahead.add(start, rows.size() * row_bytes, rows.begin * row_bytes);
    }
  });
}

template class ParameterStore<float>;
template class ParameterStore<double>;

}  // namespace depthscope::model
