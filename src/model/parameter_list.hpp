// The parameters that a stage uses. Stages that are alike share one list.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "model/stage_map.hpp"

namespace depthscope::model {

enum class Role { weight, bias, norm_gain, norm_bias, norm_slope, learned, embedding, head };

// Norms are numbered in the order of their calls in the rule; those inside the branch follow.
inline constexpr int kInnerNorm = scheme::kMaxNormSites;
inline constexpr int kQueryNorm = kInnerNorm + 1, kKeyNorm = kInnerNorm + 2;

struct ParameterKey {
  int sublayer;
  Role role;
  int index = 0;  // a scheme::Matrix, a norm's number, or an index into Scheme::learned()
};

// Projections are stored [in, out], the transpose of how a run file shows them.
struct Parameter {
  ParameterKey key;
  int64_t rows, cols;
  int position;      // in its list
  std::string name;  // after the stage's prefix: "attn.q.weight"

  int64_t size() const { return rows * cols; }
  bool is_block_matrix() const { return key.role == Role::weight; }
  bool is_projection() const { return is_block_matrix() || key.role == Role::head; }
  bool is_matrix() const { return is_projection() || key.role == Role::embedding; }
};

class ParameterList {
 public:
  const std::vector<Parameter>& parameters() const { return parameters_; }
  // Each is null if there is none.
  const Parameter* find(const ParameterKey& key) const {
    return numbers_[slot(key)] > 0 ? &parameters_[numbers_[slot(key)] - 1] : nullptr;
  }
  const Parameter* find(std::string_view name) const;

  const Parameter& add(const ParameterKey& key, int64_t rows, int64_t cols);
  // Once all are added.
  void name_parameters(const StageMap& stages, const StageInfo& info);

 private:
  static constexpr int kRoles = 8, kIndices = kKeyNorm + 1;
  static_assert(scheme::kMaxLearned <= kIndices);
  static int slot(const ParameterKey& key) {
    return (key.sublayer * kRoles + static_cast<int>(key.role)) * kIndices + key.index;
  }
  std::string norm_name(const ParameterKey& key) const;

  std::vector<Parameter> parameters_;
  std::array<int16_t, kMaxSublayers * kRoles * kIndices> numbers_{};  // position + 1
};

// A full name, such as "decoder.blocks.7.attn.q.weight", made without allocating.
class ParameterName {
 public:
  ParameterName(const StageMap& stages, const StageInfo& info, const Parameter& parameter);
  std::string text() const { return std::string(prefix()) + suffix_; }
  uint64_t hash() const;

 private:
  std::string_view prefix() const { return {prefix_.data(), prefix_size_}; }

  std::array<char, 40> prefix_{};
  size_t prefix_size_ = 0;
  const std::string& suffix_;
};

}  // namespace depthscope::model
