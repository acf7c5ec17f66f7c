// What the Recorder reads in a backward pass and of an update.
#include "train/recorder.hpp"

namespace depthscope::train {
namespace {

// Whether a statistic with these axes reads this use of a parameter. A statistic by sublayer reads
// none outside the blocks, except the learned values that `final` alone reads.
template <class T>
bool concerns(const model::StageMap& stages, const model::StageInfo& info, stats::Axes axes,
              const model::Use<T>& use) {
  const model::Parameter& parameter = use.parameter;
  const bool is_outside = info.part != model::Part::block;
  if (axes == stats::Axes::step_parameter) return use.at_home;
  if (axes == stats::Axes::step) return use.at_home && is_outside;
  if (is_outside) {
    return axes == stats::Axes::step_layer_learned && parameter.key.role == model::Role::learned &&
           !stages.scheme().learned()[parameter.key.index].in_update;
  }
  if (axes == stats::Axes::step_layer_matrix) return parameter.is_block_matrix();
  return axes != stats::Axes::step_layer_learned || parameter.key.role == model::Role::learned;
}

// The elements of a step that one parameter's statistic goes to. A value that is learned once a
// block is shown at each of the block's sublayers, and one of `final` at the stack's last.
autodiff::Range cells_of(const model::ParameterTable& table, const model::StageInfo& info,
                         stats::Axes axes, const model::Home& home,
                         const model::Parameter& parameter) {
  const model::StageMap& stages = table.stages();
  const model::ParameterKey& key = parameter.key;
  if (axes == stats::Axes::step_parameter) return {table.number(home), table.number(home) + 1};
  if (info.part == model::Part::end) {
    const int64_t end =
        stages.in_last_stack(info) ? stages.layers() : stages.place(info, 0).sublayers;
    return {end - 1, end};
  }
  const int64_t layer = info.first_layer + key.sublayer;
  if (key.role == model::Role::learned) {
    return {layer, layer + (stages.scheme().learned()[key.index].shared ? info.sublayers : 1)};
  }
  const int64_t cell = layer * table.matrices() + parameter.matrix;
  return {cell, cell + 1};
}

stats::Outer outer_part_of(const model::StageInfo& info, const model::Parameter& parameter) {
  if (info.part == model::Part::embedding) return stats::Outer::embedding;
  return parameter.is_of_head() ? stats::Outer::head : stats::Outer::final_norm;
}

template <class T>
stats::Matrix<T> stored_gradient(const autodiff::Worker<T>& worker, autodiff::Tensor<T> x,
                                 autodiff::Range rows) {
  return {&worker.kernels, x->has_grad ? x->grad_row(rows.begin) : nullptr, rows.size(), x->cols};
}

}  // namespace

template <class T>
void Recorder<T>::read_backward(const Visit<T>& at, const Taps& reference) {
  const Worker& worker = at.worker;
  for (int sublayer = 0; sublayer < at.taps.info.sublayers; ++sublayer) {
    const model::Streams<T>&own = at.taps.sublayers[sublayer].streams,
          &exact = reference.sublayers[sublayer].streams;
    const auto read_observed = [&](Reads reads, const auto& piece) {
      fill_own_chunks(at, reads, sublayer, [&](Range rows, const auto& add) {
        for (int s = 0; s < model_.shape().streams; ++s) {
          if (model_.stages().scheme().observes(s)) add(piece(rows, s));
        }
      });
    };
    read_observed(Reads::stream_gradient, [&](Range rows, int s) {
      return stats::Gradient<T>(stored_gradient(worker, own[s], rows), own[s]->exponent);
    });
    read_observed(Reads::gradient_beside_float32, [&](Range rows, int s) {
      return stats::BesideFloat32<T>{stored_gradient(worker, own[s], rows),
                                     stored_gradient(worker, exact[s], rows),
                                     own[s]->exponent - exact[s]->exponent};
    });
  }
}

template <class T>
void Recorder<T>::add_up_backward(const Visit<T>& at) {
  if (at.taps.info.part != model::Part::block) return;
  for_sublayers_to_add_up(at.worker, at.stage.index(), at.taps.info, [&](int sublayer) {
    for (const Reads reads : {Reads::stream_gradient, Reads::gradient_beside_float32})
      add_up_parts(reads, at.stage.index(), sublayer, at.taps.info.first_layer + sublayer);
  });
}

template <class T>
void Recorder<T>::read_weights(const Visit<T>& at) {
  for_readers(Reads::weights, [&](Reduction<T>& reduction) {
    model::for_uses(model_.parameters(), at.stage, [&](const model::Use<T>& use) {
      if (!concerns(model_.stages(), at.taps.info, reduction.definition().axes, use)) return;
      const autodiff::Tensor<T> p = use.tensor;
      for_own_slabs(p, [&](const Slab& slab) {
        const auto rows_from = [&](const T* start) {
          return stats::Matrix<T>{&at.worker.kernels, start + slab.first, slab.rows, p->cols};
        };
        reduction.set_part(
            at.stage.index(), p->first_slab + slab.number,
            stats::Weights<T>{rows_from(p->data), {rows_from(p->grad), p->exponent}});
      });
    });
  });
}

// add(reduction, use) puts one parameter into the total. A statistic by layer has one total over
// all the sublayer's parameters, one by step has one over all stages outside the blocks, and the
// others have one for each parameter that they concern.
template <class T>
template <class Add>
void Recorder<T>::add_up_parameters(Reads reads, const Visit<T>& at, int sublayer, const Add& add) {
  using stats::Axes;
  const model::StageInfo& info = at.taps.info;
  const int64_t layer = info.first_layer + sublayer;
  const bool is_block = info.part == model::Part::block;
  for_readers(reads, [&](Reduction<T>& reduction) {
    const Axes axes = reduction.definition().axes;
    if (axes != Axes::step) reduction.begin_total(sublayer);
    model::for_uses(model_.parameters(), at.stage, [&](const model::Use<T>& use) {
      const model::ParameterKey& key = use.parameter.key;
      if (key.sublayer != sublayer || !concerns(model_.stages(), info, axes, use)) return;
      add(reduction, use);
      if (axes == Axes::step_layer || axes == Axes::step) return;
      reduction.finish_total(sublayer,
                             cells_of(model_.parameters(), info, axes, use.home, use.parameter),
                             axes == Axes::step_layer_learned ? key.index : 0);
      reduction.begin_total(sublayer);
    });
    if (axes == Axes::step_layer && is_block) reduction.finish_total(sublayer, {layer, layer + 1});
    if (axes == Axes::step && !is_block) reduction.finish_total(sublayer, {0, 1});
  });
}

template <class T>
void Recorder<T>::add_up_gradients(const Visit<T>& at, const GradientNorms<T>& norms) {
  const int64_t stage = at.stage.index();
  // A streamed head's gradient is that of its table, wherever that is at home.
  const bool is_tied = model_.stages().architecture().tie_embeddings;
  const model::Role of_head = is_tied ? model::Role::embedding : model::Role::head;
  for_sublayers_to_add_up(at.worker, stage, at.taps.info, [&](int sublayer) {
    add_up_parameters(
        Reads::weights, at, sublayer, [&](Reduction<T>& reduction, const model::Use<T>& use) {
          const int64_t first = use.tensor->first_slab;
          reduction.merge_into_total(sublayer, stage, {first, first + use.tensor->slabs()});
        });
    add_up_parameters(Reads::gradient_norms, at, sublayer,
                      [&](Reduction<T>& reduction, const model::Use<T>& use) {
                        double norm = reduction.definition().axes >= stats::Axes::step_layer
                                          ? norms.of_use(stage, use.tensor)
                                          : norms.of_all_uses(stage, use.tensor);
                        if (use.parameter.key.role == of_head)
                          norm = std::hypot(norm, norms.of_streamed_head());
                        reduction.add_to_total(
                            sublayer,
                            stats::GradientNorm{norm, outer_part_of(at.taps.info, use.parameter)});
                      });
  });
}

template <class T>
void Recorder<T>::add_up_changes(const Visit<T>& at, const SlabResults<optim::Change>& changes) {
  const int64_t stage = at.stage.index();
  if (!model_.parameters().is_home_to_any(stage)) return;
  for_sublayers_to_add_up(at.worker, stage, at.taps.info, [&](int sublayer) {
    add_up_parameters(
        Reads::changes, at, sublayer, [&](Reduction<T>& reduction, const model::Use<T>& use) {
          const bool is_by_layer = reduction.definition().axes >= stats::Axes::step_layer;
          if (is_by_layer && !use.parameter.is_block_matrix()) return;
          const stats::Outer part = outer_part_of(at.taps.info, use.parameter);
          for (const optim::Change& change : changes.of(stage, use.tensor))
            reduction.add_to_total(sublayer, stats::Change{change, part});
        });
  });
}

template void Recorder<float>::read_backward(const Visit<float>&, const Taps&);
template void Recorder<float>::add_up_backward(const Visit<float>&);
template void Recorder<float>::read_weights(const Visit<float>&);
template void Recorder<float>::add_up_gradients(const Visit<float>&, const GradientNorms<float>&);
template void Recorder<float>::add_up_changes(const Visit<float>&,
                                              const SlabResults<optim::Change>&);
template void Recorder<double>::read_backward(const Visit<double>&, const Taps&);
template void Recorder<double>::add_up_backward(const Visit<double>&);
template void Recorder<double>::read_weights(const Visit<double>&);
template void Recorder<double>::add_up_gradients(const Visit<double>&,
                                                 const GradientNorms<double>&);
template void Recorder<double>::add_up_changes(const Visit<double>&,
                                               const SlabResults<optim::Change>&);

}  // namespace depthscope::train
