#include "model/positions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "hub/config.hpp"

namespace depthscope::model {
namespace {

template <class T>
std::vector<T> sinusoids(int64_t positions, int64_t features) {
  std::vector<T> table(positions * features);
  for (int64_t feature = 0; feature < features; ++feature) {
    const double rate = std::pow(10000.0, -double(feature - feature % 2) / double(features));
    for (int64_t position = 0; position < positions; ++position) {
      const double angle = double(position) * rate;
      table[position * features + feature] =
          T(feature % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
  return table;
}

bool is_yarn(const ModelOptions& model) {
  return model.rope_scaling == RopeScaling::yarn && model.rope_context > 0;
}

// How much of its own frequency a pair keeps. Only those that make few turns within the original
// context are slowed. LLaMA 3 blends by the turns, and YaRN by the pair's index.
double kept_share(const ModelOptions& model, int64_t pair, double frequency) {
  const double turns_per_radian = double(model.rope_context) / (2 * std::numbers::pi);
  if (!is_yarn(model)) {
    const double turns = double(model.rope_context) * frequency / (2 * std::numbers::pi);
    return (turns - model.rope_low_freq_factor) /
           (model.rope_high_freq_factor - model.rope_low_freq_factor);
  }
  const auto features = double(model.rope_features());
  const auto pair_with = [&](double turns) {
    return features * std::log(turns_per_radian / turns) / (2 * std::log(model.rope_base));
  };
  const double fast = std::max(std::floor(pair_with(32)), 0.0),
               slow = std::min(std::ceil(pair_with(1)), features - 1);
  return 1 - (double(pair) - fast) / (slow == fast ? 1e-3 : slow - fast);
}

// In radians a token.
double rope_frequency(const ModelOptions& model, int64_t pair) {
  const double plain = std::pow(model.rope_base, -double(2 * pair) / double(model.rope_features()));
  if (model.rope_context == 0 || model.rope_factor == 1) return plain / model.rope_factor;
  const double kept = std::clamp(kept_share(model, pair, plain), 0.0, 1.0);
  return plain * (kept + (1 - kept) / model.rope_factor);
}

template <class T>
std::vector<T> angles(const ModelOptions& model, int64_t positions) {
  const int64_t features = model.rope_features();
  const bool halves = model.rope_layout == RopeLayout::halves;
  const double length = is_yarn(model) ? hub::yarn_length(model.rope_factor) : 1;
  std::vector<T> table(positions * features);
  for (int64_t pair = 0; pair < features / 2; ++pair) {
    const double frequency = rope_frequency(model, pair);
    for (int64_t position = 0; position < positions; ++position) {
      T* const first = &table[position * features + (halves ? pair : 2 * pair)];
      first[0] = T(length * std::sin(double(position) * frequency));
      first[halves ? features / 2 : 1] = T(length * std::cos(double(position) * frequency));
    }
  }
  return table;
}

}  // namespace

template <class T>
PositionTables<T>::PositionTables(const Architecture& model, int64_t batch, int64_t seq) {
  if (model.positions == Positions::sinusoidal) added = sinusoids<T>(seq, model.width);
  if (model.positions == Positions::rope) rope = angles<T>(model, seq);
  if (!rope.empty() && model.window > 0 && model.window_rope_base > 0) {
    ModelOptions local = model;
    local.rope_base = model.window_rope_base;
    local.rope_factor = 1;
    window_rope = angles<T>(local, seq);
  }
  if (model.token_types > 0 || model.modality == Modality::patches) types.resize(batch * seq);
  if (model.modality != Modality::patches || model.class_tokens() == 0) return;
  for (int64_t image = 0; image < batch; ++image) types[image * seq] = -1;
}

// Under learned-skip-pad, padding has the row of its own id, and the others count on from there.
void learned_positions(const Architecture& model, const std::vector<int32_t>& tokens, int64_t seq,
                       std::vector<int32_t>& rows) {
  rows.resize(tokens.size());
  const bool skips = model.positions == Positions::learned_skip_pad;
  for (int64_t i = 0, next = 0; i < std::ssize(tokens); ++i) {
    if (i % seq == 0) next = model.first_position();
    rows[i] =
        static_cast<int32_t>(skips && tokens[i] == model.pad_token ? model.pad_token : next++);
  }
}

template struct PositionTables<float>;
template struct PositionTables<double>;

}  // namespace depthscope::model
