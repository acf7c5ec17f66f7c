// The values of a model's parameters, and the optimiser's state for each.
#pragma once

#include <array>
#include <span>

#include "autodiff/arena.hpp"
#include "autodiff/ops.hpp"
#include "data/batch.hpp"
#include "model/initial.hpp"
#include "model/packing.hpp"

namespace depthscope::model {

// Where values come from when a stage needs them.
enum class Source {
  streamed,  // the initial ones, drawn or read again at each visit, so that none are held
  resident,  // an array of all of them
};

// The tensor that stands for a parameter of the stage's list, once the stage is built.
template <class T>
autodiff::Tensor<T> tensor_of(const autodiff::Stage<T>& stage, const Parameter& parameter) {
  return stage.tape().parameters()[parameter.position];
}

// One stage's use of a parameter. The tensor has the gradient of this use alone.
template <class T>
struct Use {
  const Parameter& parameter;
  autodiff::Tensor<T> tensor;
  Home home;
  bool at_home;
};

// visit(use) for each parameter of a stage that has been built.
template <class T, class Visit>
void for_uses(const ParameterTable& table, const autodiff::Stage<T>& stage, const Visit& visit) {
  for (const Parameter& parameter : table.list(stage.index()).parameters()) {
    const Home home = table.home(stage.index(), parameter);
    visit(Use<T>{parameter, tensor_of(stage, parameter), home, home.stage == stage.index()});
  }
}

template <class T>
class ParameterStore : public autodiff::HeadSource<T> {
 public:
  // How many tensors of its own shape the optimiser keeps for a parameter.
  using StateTensors = std::function<int(const Parameter&)>;
  using State = std::array<T*, optim::kMostStateTensors>;

  ParameterStore(const ParameterTable& table, uint64_t seed, Source source,
                 const StateTensors& state_tensors = nullptr);
  static int64_t bytes(const ParameterTable& table, Source source,
                       const StateTensors& state_tensors);

  Source source() const { return source_; }
  // Null if they are streamed.
  T* values(const Home& home) const {
    return source_ == Source::resident ? values_.data<T>() + packings_.values.offset(home)
                                       : nullptr;
  }
  // Only as many pointers as the parameter has state tensors may be followed.
  State state(const Home& home) const;

  // What a checkpoint stores. The state is all first tensors, and then all second ones.
  std::span<T> all_values() const { return {values_.data<T>(), values_.bytes() / sizeof(T)}; }
  std::span<T> all_state() const { return {state_.data<T>(), state_.bytes() / sizeof(T)}; }

  // Puts the stage's parameters on its empty tape.
  void put_on_tape(autodiff::Stage<T>& stage) const;
  // Replaces them by those of stage `index`, which has the same list.
  void move_on_tape(autodiff::Stage<T>& stage, int64_t index) const;
  // Does the worker's share of giving a built stage's parameters their initial values. Resident
  // parameters get them at their home alone. A barrier must follow.
  void initialise(const autodiff::Worker<T>& worker, const autodiff::Stage<T>& stage,
                  const data::Batch& batch) const;
  void read_classes(const autodiff::Worker<T>& worker, autodiff::Range classes,
                    T* out) const override;

  // Hints that the worker will soon read a stage's values, or its share of their state.
  void prefetch_values(const autodiff::Worker<T>& worker, int64_t stage) const;
  void prefetch_state(const autodiff::Worker<T>& worker, const autodiff::Stage<T>& stage) const;

 private:
  struct Packings {
    Packings(const ParameterTable& table, Source source, const StateTensors& state_tensors);
    int64_t state_size() const;

    Packing values;
    std::array<Packing, optim::kMostStateTensors> state;
  };

  bool is_pretrained() const { return table_.stages().architecture().is_pretrained; }
  void initialise_held_rows(const autodiff::Worker<T>& worker, const Use<T>& use,
                            const data::Batch& batch) const;

  const ParameterTable& table_;
  uint64_t seed_;
  Source source_;
  Packings packings_;
  autodiff::Arena values_, state_;
};

}  // namespace depthscope::model
