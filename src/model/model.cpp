#include "model/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "model/released_weights.hpp"
#include "model/stages.hpp"

namespace depthscope::model {

template <class T>
Model<T>::Model(const RunOptions& options)
    : stages_(architecture_of(options), {options.data.micro_batch(), options.data.seq}),
      parameters_(stages_),
      positions_(stages_.architecture(), options.data.micro_batch(), options.data.seq),
      seed_(options.seed),
      repeats_blocks_(!stages_.scheme().rule_reads_block() && !stages_.has_bank() &&
                      stages_.architecture().dropout == 0) {
  const scheme::Scheme& scheme = stages_.scheme();
  scheme.check_finite(context_of(options));
  // Stages that agree in all of this have the same ops and parameters.
  // The last two are the rows of `earlier`, and the block if shapes change with it.
  using Likeness =
      std::tuple<Part, int, std::array<uint64_t, kMaxSublayers>, BlockTraits, int64_t, int64_t>;
  std::map<Likeness, int32_t> known;
  variant_of_.reserve(shape().stages);
  for (int64_t stage = 0; stage < shape().stages; ++stage) {
    const StageInfo info = stages_.info(stage);
    Likeness likeness{info.part,
                      info.stack,
                      {},
                      stages_.architecture().traits_of(info.block),
                      stages_.place(info, 0).earlier,
                      scheme.shapes_vary_by_block() ? info.block : 0};
    for (int i = 0; scheme.varies_by_block() && i < info.sublayers; ++i) {
      std::get<2>(likeness)[i] = scheme.signature(stages_.place(info, i));
    }
    const auto [entry, is_new] = known.try_emplace(likeness, variants_.size());
    if (is_new) variants_.push_back(discover(stage, options));
    variant_of_.push_back(entry->second);
    parameters_.append_stage(variants_[entry->second].list);
    forward_flops_ += cost(stage).flops;
    for (const Parameter& p : parameters_.list(stage).parameters())
      values_read_ += double(p.all_rows() * p.cols);
  }
  if (options.model.is_pretrained) check_released_weights(parameters_);
}

// Builds the stage without computing it, under every answer to the rule's questions about t: once
// to collect the parameters, and once more, with all of them, to measure it.
template <class T>
auto Model<T>::discover(int64_t index, const RunOptions& options) -> Variant {
  ParameterList list;
  autodiff::StageCost cost;
  autodiff::Stage<T> stage(shape());
  const StageInfo info = stages_.info(index);
  const data::Batch no_batch;
  const Pass<T> pass{.batch = &no_batch, .training = true, .auxiliary = options.training.auxiliary};
  T stand_in = 0;  // for resident weights, which take no room on the tape; it is never read
  T* const values = source_for(options) == Source::resident ? &stand_in : nullptr;
  bool has_norm = false;
  for (const bool measuring : {false, true}) {
    int questions = 0;
    for (uint32_t answers = 0; answers < 1U << questions; ++answers) {
      stage.begin(index);
      for (const Parameter& p : list.parameters()) stage.tape().parameter(values, p.rows, p.cols);
      Taps<T> taps{info};
      Discovery discovery{list, answers};
      StageBuilder<T> builder{stages_, positions_, seed_, pass, stage, taps, list, &discovery};
      build_stage(builder);
      questions = std::max(questions, discovery.questions);
      has_norm |= discovery.has_norm;
      if (info.part == Part::block && stages_.architecture().traits_of(info.block).gives_values &&
          !stage.has_published(kFirstValues + info.stack)) {
        throw InputError(
            fmt::format("--value-residual needs the values of block {}, but the scheme {} can "
                        "leave its attention out",
                        info.block, stages_.scheme().name()));
      }
      if (!measuring) continue;
      const autodiff::Footprint used = stage.tape().place(nullptr, nullptr);
      cost = {{std::max(cost.footprint.saved, used.saved),
               std::max(cost.footprint.scratch, used.scratch),
               std::max(cost.footprint.spared, used.spared)},
              std::max(cost.flops, stage.tape().flops()),
              std::ranges::max(cost.products, stage.tape().keep_products(nullptr), {},
                               &autodiff::Products::bytes),
              std::max(cost.effort, stage.tape().effort()),
              std::max(cost.overhead, stage.tape().overhead())};
    }
  }
  const Norm norm = stages_.architecture().norm;
  sees_future_ |= has_norm && (norm == Norm::batch || norm == Norm::instance) &&
                  stages_.place(info, 0).stack == scheme::Stack::decoder;
  most_slabs_ = std::max(most_slabs_, stage.tape().slabs());
  list.name_parameters(stages_, info);
  return {parameters_.add_list(std::move(list)), cost};
}

template <class T>
int64_t Model<T>::bytes() const {
  return parameters_.bytes() + positions_.bytes() + variants_.capacity() * sizeof(Variant) +
         variant_of_.size() * sizeof(int32_t);
}

template <class T>
void Model<T>::index_batch(data::Batch& batch) const {
  const Architecture& model = stages_.architecture();
  if (model.learns_positions()) {
    learned_positions(model, batch.input, shape().rows.group_size, batch.input_position);
    learned_positions(model, batch.source, shape().rows.group_size, batch.source_position);
  }
  if (!model.streams_vocabulary) return;
  std::vector<int32_t>& distinct = batch.distinct = batch.input;
  std::ranges::copy_if(batch.target, std::back_inserter(distinct),
                       [](int32_t id) { return id >= 0; });
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  batch.input_rank = batch.input;
  for (int32_t& token : batch.input_rank) {
    token = static_cast<int32_t>(std::ranges::lower_bound(distinct, token) - distinct.begin());
  }
}

template <class T>
void Model<T>::build(autodiff::Stage<T>& stage, const Pass<T>& pass, Taps<T>& taps) const {
  pass.parameters->put_on_tape(stage);
  const StageInfo info = stages_.info(stage.index());
  const std::vector<int32_t>& lengths =
      stages_.in_last_stack(info) ? pass.batch->input_length : pass.batch->source_length;
  taps = {info, lengths.empty() ? nullptr : lengths.data()};
  StageBuilder<T> builder{
      stages_, positions_, seed_, pass, stage, taps, parameters_.list(stage.index())};
  build_stage(builder);
}

template <class T>
bool Model<T>::rebind(autodiff::Stage<T>& stage, int64_t index, const Pass<T>& pass,
                      Taps<T>& taps) const {
  if (!repeats_blocks_ || variant_of_[index] != variant_of_[stage.index()] ||
      taps.info.part != Part::block || pass.muted_stage >= 0) {
    return false;
  }
  pass.parameters->move_on_tape(stage, index);
  taps.info = stages_.info(index);
  return true;
}

template class Model<float>;
template class Model<double>;

}  // namespace depthscope::model
