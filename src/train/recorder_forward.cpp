// What the Recorder reads in a forward pass.
#include <algorithm>

#include "train/recorder.hpp"

namespace depthscope::train {
namespace {

template <class T>
stats::Matrix<T> rows_of(const autodiff::Worker<T>& worker, autodiff::Tensor<T> x,
                         autodiff::Range rows) {
  if (x == nullptr) return {};
  return {&worker.kernels, x->row(rows.begin), rows.size(), x->cols};
}

template <class T>
stats::ResidualSum<T> residual_sum_of(const model::SublayerTaps<T>& tap, autodiff::Range rows) {
  const auto [a, x, b, y] = tap.residual_sum;
  if (x == nullptr) return {};
  return {T(a),
          T(b),
          x->row(rows.begin),
          y->row(rows.begin),
          tap.branch_is_first,
          promoted(x->format, y->format),
          rows.size() * x->cols};
}

}  // namespace

template <class T>
stats::Tokens<T> Recorder<T>::tokens_of(const Worker& worker, const model::SublayerTaps<T>& tap,
                                        Range rows, StreamRows& streams) {
  size_t observed = 0;
  for (int s = 0; s < model_.shape().streams; ++s) {
    if (model_.stages().scheme().observes(s))
      streams[observed++] = rows_of(worker, tap.streams[s], rows);
  }
  const int64_t norm_inputs = tap.norm_input_length != nullptr ? tap.norm_input_length->cols
                              : tap.norm_input != nullptr      ? tap.norm_input->cols / width_
                                                               : 1;
  return {rows_of(worker, tap.input, rows),
          rows_of(worker, tap.output, rows),
          rows_of(worker, tap.branch, rows),
          rows_of(worker, tap.norm_input, rows).data,
          rows_of(worker, tap.norm_input_length, rows).data,
          std::span(workspaces_).subspan(worker.index * workspace_stride(width_), width_),
          residual_sum_of(tap, rows),
          norm_inputs,
          std::span(streams).first(observed),
          composite_.of(rows),
          rows_of(worker, tap.depth_weights, rows),
          {rows_of(worker, tap.router_logits, rows), rows_of(worker, tap.routing.scores, rows),
           tap.routing.table != nullptr ? tap.routing.loads() : nullptr}};
}

template <class T>
stats::Output<T> Recorder<T>::output_of(const Worker& worker, const Taps& taps, Range rows) const {
  return {rows_of(worker, taps.logits, rows), rows_of(worker, taps.head_input, rows)};
}

template <class T>
kernels::HeadSummary* Recorder<T>::attention_heads() {
  return has_reader(Reads::attention_heads) ? attention_heads_.data() : nullptr;
}

template <class T>
kernels::HeadSummary* Recorder<T>::held_heads(int64_t stage, int sublayer) {
  return &attention_heads_[((1 + set_of(stage)) * model::kMaxSublayers + sublayer) * heads_];
}

template <class T>
void Recorder<T>::read_validation(const Visit<T>& at) {
  if (at.taps.head_input == nullptr) return;
  read_own_chunks(at, Reads::validation_output, 0, [&](Range rows) {
    stats::Output<T> output = output_of(at.worker, at.taps, rows);
    T* const first =
        first_head_input_.data() + (micro_.index * tokens_.count() + rows.begin) * width_;
    if (history_.steps_done() == 0)
      std::copy_n(output.head_input.data, output.head_input.size(), first);
    output.first_head_input = first;
    return output;
  });
}

template <class T>
void Recorder<T>::add_up_validation(const Visit<T>& at) {
  if (at.taps.head_input != nullptr && at.worker.index == 0)
    add_up_parts(Reads::validation_output, at.stage.index(), 0, 0);
}

template <class T>
void Recorder<T>::read_forward(const Visit<T>& at, const Taps& reference) {
  const Worker& worker = at.worker;
  const Taps& taps = at.taps;
  if (taps.head_input != nullptr) {
    read_own_chunks(at, Reads::output, 0,
                    [&](Range rows) { return output_of(worker, taps, rows); });
  }
  if (taps.info.part != model::Part::block) return;
  StreamRows streams;
  const Range heads = worker.share_of_groups(heads_ / tokens_.groups);
  for (int sublayer = 0; sublayer < taps.info.sublayers; ++sublayer) {
    std::copy_n(attention_heads_.data() + sublayer * heads_ + heads.begin, heads.size(),
                held_heads(at.stage.index(), sublayer) + heads.begin);
    if (due_ && follows_mixing_) {
      composite_.advance<T>(worker.rows, taps.info.block == 0 && sublayer == 0,
                            taps.sublayers[sublayer].mixing);
    }
    read_own_chunks(at, Reads::tokens, sublayer, [&](Range rows) {
      return tokens_of(worker, taps.sublayers[sublayer], rows, streams);
    });
    read_own_chunks(at, Reads::stream_beside_float32, sublayer, [&](Range rows) {
      return stats::BesideFloat32<T>{rows_of(worker, taps.sublayers[sublayer].output, rows),
                                     rows_of(worker, reference.sublayers[sublayer].output, rows)};
    });
  }
  read_whole_sequences(at);
}

template <class T>
void Recorder<T>::read_whole_sequences(const Visit<T>& at) {
  const Worker& worker = at.worker;
  const Taps& taps = at.taps;
  const int64_t stage = at.stage.index();
  // Rows that other workers compute are only ready after a barrier.
  if (has_reader(Reads::batch) || (has_reader(Reads::sequences) && !worker.whole_groups))
    worker.barrier();
  StreamRows streams;
  const auto sequence = [&](int sublayer, int64_t index) {
    const int64_t first = index * tokens_.group_size;
    return tokens_of(worker, taps.sublayers[sublayer],
                     {first, first + tokens_.length(index, taps.lengths)}, streams);
  };
  for_readers(Reads::sequences, [&](Reduction<T>& reduction) {
    const Range mine = worker.share(tokens_.groups);
    for (int sublayer = 0; sublayer < taps.info.sublayers; ++sublayer) {
      for (int64_t index = mine.begin; index < mine.end; ++index) {
        reduction.set_part(stage, sublayer * tokens_.groups + index, sequence(sublayer, index));
      }
    }
  });
  for_readers(Reads::batch, [&](Reduction<T>& reduction) {
    for_sublayers_to_add_up(worker, stage, taps.info, [&](int sublayer) {
      const int64_t layer = taps.info.first_layer + sublayer;
      add_up_activations(reduction, sublayer, {layer, layer + 1}, [&](int64_t total) {
        for (int64_t index = 0; index < tokens_.groups; ++index)
          reduction.add_to_total(total, sequence(sublayer, index));
      });
    });
  });
}

template <class T>
void Recorder<T>::add_up_attention(int64_t stage, int sublayer, int64_t layer) {
  for_readers(Reads::attention_heads, [&](Reduction<T>& reduction) {
    add_up_activations(reduction, sublayer, {layer, layer + 1}, [&](int64_t total) {
      for (const stats::AttentionHead& head : std::span(held_heads(stage, sublayer), heads_))
        reduction.add_to_total(total, head);
    });
  });
}

template <class T>
void Recorder<T>::add_up_forward(const Visit<T>& at) {
  const model::StageInfo& info = at.taps.info;
  const int64_t stage = at.stage.index();
  if (at.taps.head_input != nullptr && at.worker.index == 0)
    add_up_parts(Reads::output, stage, 0, 0);
  if (info.part != model::Part::block) return;
  for_sublayers_to_add_up(at.worker, stage, info, [&](int sublayer) {
    const int64_t layer = info.first_layer + sublayer;
    for (const Reads reads : {Reads::tokens, Reads::stream_beside_float32, Reads::sequences})
      add_up_parts(reads, stage, sublayer, layer);
    if (at.taps.sublayers[sublayer].has_attention_heads) add_up_attention(stage, sublayer, layer);
  });
}

template kernels::HeadSummary* Recorder<float>::attention_heads();
template void Recorder<float>::read_validation(const Visit<float>&);
template void Recorder<float>::add_up_validation(const Visit<float>&);
template void Recorder<float>::read_forward(const Visit<float>&, const Taps&);
template void Recorder<float>::add_up_forward(const Visit<float>&);
template kernels::HeadSummary* Recorder<double>::attention_heads();
template void Recorder<double>::read_validation(const Visit<double>&);
template void Recorder<double>::add_up_validation(const Visit<double>&);
template void Recorder<double>::read_forward(const Visit<double>&, const Taps&);
template void Recorder<double>::add_up_forward(const Visit<double>&);

}  // namespace depthscope::train
