// A definition whose formulas are parsed and checked: what a Scheme evaluates.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "scheme/scheme.hpp"
#include "scheme/syntax.hpp"

namespace depthscope::scheme {

inline constexpr int kMaxConstants = 32;
inline constexpr int kMaxChoices = 32;  // of `if` over streams in one formula

// Slots hold a rule's values: first the streams as they come in, then one for each statement.
inline constexpr int kSlots = kMaxStreams + kMaxStatements;

struct Checked : Syntax {
  unsigned reads = 0;                      // Reads, of all its parts
  std::bitset<kMaxConstants> constants;    // that it needs, also through others
  std::array<int, kMaxStreams> outputs{};  // the slot of each stream's new value
  std::bitset<kSlots> deferred;            // read once, so left as a sum for the reader to fuse
  std::vector<int> fixed_conditions;       // nodes: those of `if` over streams that do not read t
  std::bitset<kMaxStreams> streams_read;   // as they come in
  std::bitset<kMaxLearned> learned_read;
  bool reads_earlier = false;

  int root() const { return statements.back().root; }
  const Node& operand(const Node& node, int i) const { return nodes[node.operands[i]]; }
  // Whether the node is a matrix times x, as that enters; and whether it is weights on `earlier`.
  bool mixes_streams(const Node& node) const {
    return node.op == Op::matmul && node.form.rank == 2 && operand(node, 1).op == Op::slot &&
           operand(node, 1).index == 0;
  }
  bool weighs_earlier(const Node& node) const {
    return node.op == Op::matmul && operand(node, 1).form.is_earlier;
  }
};

struct LearnedFormulas {
  std::vector<Checked> sizes;  // none for a scalar, or for a value a feature
  std::optional<Checked> init, gain, std, lr_scale;
};

using ByMatrix = std::array<std::optional<Checked>, kMatrixNames.size()>;

struct Program {
  std::string name;
  std::vector<std::string> constant_names;
  std::vector<Checked> constants;
  std::vector<int> constant_order;   // each after those that it needs
  std::vector<std::string> streams;  // x first
  std::vector<Learned> learned;
  std::vector<LearnedFormulas> learned_formulas;
  std::optional<Checked> stream_count;  // with one, x is a matrix
  Checked update;
  Checked final;
  Checked observe;
  bool observes_as_final = false;  // its numbers are those of the last sublayer
  ByMatrix gains;
  ByMatrix weight_stds;
  ByMatrix matrix_lr_scales;
  std::optional<Checked> embedding_gain;
  std::optional<Checked> inner_norm;
  std::optional<Checked> lr_scale;
  std::optional<Checked> adam_eps_scale;

  bool reads_earlier() const { return update.reads_earlier || final.reads_earlier; }
};

}  // namespace depthscope::scheme
