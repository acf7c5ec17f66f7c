// The parameters that a stage uses. Stages that are alike share one list.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "model/declared.hpp"
#include "model/stage_map.hpp"

namespace depthscope::model {

enum class Role {
  weight,
  bias,
  norm_gain,
  norm_bias,
  norm_slope,
  branch_values,   // of a branch, and neither a matrix nor a norm
  balancing_bias,  // a router's, which follows the loads and has no gradient
  learned,
  embedding,
  head,
  position_embedding,
  type_embedding,
  head_bias,
  head_dense,
  head_dense_bias,
  patch_weight,
  patch_bias,
  class_token
};

// Norms are numbered in the order of their calls in the rule. Those that are not the rule's follow.
inline constexpr int kInnerNorm = scheme::kMaxNormSites;
inline constexpr int kEmbeddingNorm = kInnerNorm + 1, kHeadNorm = kInnerNorm + 2;
inline constexpr int kDeclaredNorm = kInnerNorm + 3;

// Those that a branch declares are layer norm or RMS norm whatever --norm is.
inline bool is_length_norm(const Architecture& model, int number) {
  return model.norm == Norm::scale && number != kDeclaredNorm;
}

// The row of a table that starts at 0 and gets no gradient from the input, or −1.
inline int32_t padding_row(const Architecture& model, Role role) {
  const bool skips =
      role == Role::position_embedding && model.positions == Positions::learned_skip_pad;
  return role == Role::embedding || skips ? static_cast<int32_t>(model.pad_token) : -1;
}

struct ParameterKey {
  int sublayer;
  Role role;
  int index = 0;  // a norm's number, or an index into Scheme::learned()
  // Of a branch's parameter. An inner norm has that of the matrix that it precedes.
  const Declared* declared = nullptr;

  bool operator==(const ParameterKey&) const = default;
};

// Projections are stored [in, out], the transpose of how a run file shows them.
struct Parameter {
  ParameterKey key;
  int64_t rows, cols;
  int position;      // in its list
  std::string name;  // after the stage's prefix: "attn.q.weight"
  // Of a streamed embedding, the tape has only the rows of the batch's tokens, and of a streamed
  // head one idle row. This is then the number of rows that the parameter has, and otherwise 0.
  int64_t streamed_rows = 0;
  int64_t copies = 1;  // equal parts of the rows, each of which is one expert's
  int matrix = -1;     // its place on the run file's axis `matrix`, if it has one

  bool operator==(const Parameter&) const = default;

  int64_t all_rows() const { return streamed_rows > 0 ? streamed_rows : rows; }
  int64_t rows_of_copy() const { return rows / copies; }
  int64_t size() const { return rows * cols; }
  bool is_block_matrix() const { return key.role == Role::weight; }
  bool is_hidden_matrix() const { return is_block_matrix() || key.role == Role::head_dense; }
  bool is_projection() const {
    return is_hidden_matrix() || key.role == Role::head || key.role == Role::patch_weight;
  }
  bool is_transposed() const {
    return is_projection() || (key.role == Role::branch_values && rows > 1);
  }
  bool is_table() const {
    return key.role == Role::embedding || key.role == Role::position_embedding ||
           key.role == Role::type_embedding || key.role == Role::class_token;
  }
  bool is_of_head() const { return name.starts_with("head") && key.role != Role::learned; }
  bool is_matrix() const { return is_projection() || is_table(); }
};

class ParameterList {
 public:
  const std::vector<Parameter>& parameters() const { return parameters_; }
  // Each is null if there is none.
  const Parameter* find(const ParameterKey& key) const {
    const auto found = std::ranges::find(parameters_, key, &Parameter::key);
    return found == parameters_.end() ? nullptr : &*found;
  }
  const Parameter* find(std::string_view name) const;

  const Parameter& add(const ParameterKey& key, int64_t rows, int64_t cols, int64_t streamed_rows);
  int64_t bytes() const { return sizeof(*this) + parameters_.capacity() * sizeof(Parameter); }
  // Once all are added.
  void name_parameters(const StageMap& stages, const StageInfo& info);
  // Gives each matrix its place among the labels, and appends those that are new.
  void place_matrices(std::vector<std::string>& labels);

 private:
  std::string norm_name(const ParameterKey& key) const;

  std::vector<Parameter> parameters_;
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
