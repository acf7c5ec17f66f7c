// What the rest of the program knows of a statistic. To write one, see accumulator.hpp.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "stats/pieces.hpp"

namespace depthscope::stats {

// What a statistic reads, and the type in pieces.hpp that it arrives as. Those marked "merged" are
// cut into parts for the threads, so their accumulator must be able to merge().
enum class Reads {
  batch,                    // Tokens: each sequence of the batch in turn, whole
  sequences,                // Tokens: whole sequences, merged
  tokens,                   // Tokens: runs of any length, merged; the fastest of the three
  attention_heads,          // AttentionHead: each head of each sequence in turn
  expert_use,               // ExpertUse, at every step
  output,                   // Output on the training batch, merged
  validation_output,        // Output on the held-out batch, merged
  validation_loss,          // ValidationLoss
  skipped_block,            // SkippedBlock, which takes a further forward pass for each block
  stream_gradient,          // Gradient at each observed stream after the sublayer, merged
  stream_beside_float32,    // BesideFloat32: the sublayer's output, merged
  gradient_beside_float32,  // BesideFloat32: the gradient at that output, merged
  weights,                  // Weights, merged
  gradient_norms,           // GradientNorm: each parameter in turn
  changes,                  // Change: each part in turn
  critical_rate,            // CriticalRate, which takes about ten further forward passes
  step,                     // Step; it is the last of these
};

// There is one value for each of these. A statistic of parameters that has only the axis `step` is
// shown those outside the blocks.
enum class Axes {
  train_step,          // step
  step,                // recorded step
  step_parameter,      // recorded step and parameter
  step_layer,          // recorded step and sublayer
  step_layer_matrix,   // recorded step, sublayer and weight matrix of its branch
  step_layer_learned,  // recorded step, sublayer and learned value, each in a dataset NAME_<value>
};

// `basic` statistics are computed at every step, and the others at recorded steps if --stats asks.
// `by_name` is for those that cost too much to be part of `all`. A run that scales its loss
// has those of `loss_scaling` at every step, and no other run can.
enum class Tier { basic, all, by_name, loss_scaling };

// A run whose model lacks this has no such statistic, whatever --stats says.
enum class Needs { nothing, several_streams, mixing_matrix, depth_weights, experts };

struct Statistic {
  std::string_view name;
  std::string_view long_name;    // its definition, as the run file gives it
  std::string_view remark = {};  // sentences on how to read it, for the reference
};

// The largest tensors of a run.
struct Sizes {
  int64_t tokens, width, experts = 0;
};

// Accumulators of one definition, in numbered slots. Different slots may be used at the same time.
template <class T>
class Accumulators {
 public:
  virtual ~Accumulators() = default;
  virtual void reset(int64_t slot) = 0;
  virtual void add(int64_t slot, const Piece<T>& piece) = 0;
  virtual void merge(int64_t slot, int64_t from) = 0;
  // Writes one value for each of Definition::statistics.
  virtual void finish(int64_t slot, std::span<double> values) = 0;
};

// The statistics that one accumulator yields.
struct Definition {
  static constexpr size_t kMostStatistics = 4;
  template <class T>
  using Factory = std::unique_ptr<Accumulators<T>> (*)(const Sizes&, int64_t slots);

  Reads reads;
  Axes axes;
  Tier tier;
  std::vector<Statistic> statistics;
  std::tuple<Factory<float>, Factory<double>> factories;
  int64_t (*bytes_per_slot)(const Sizes&);
  std::string_view group = {};  // a word of --stats that asks for several definitions at once
  Needs needs = Needs::nothing;
  // For `plan`: the time that one sublayer takes, as the FLOPs that large products would do in it.
  double (*effort)(const Sizes&) = [](const Sizes& sizes) {
    return 20.0 * double(sizes.tokens * sizes.width);
  };

  Definition only_with(Needs what) && {
    needs = what;
    return std::move(*this);
  }
  Definition taking(double (*flops)(const Sizes&)) && {
    effort = flops;
    return std::move(*this);
  }
  Definition in_group(std::string_view word) && {
    group = word;
    return std::move(*this);
  }
};

}  // namespace depthscope::stats
