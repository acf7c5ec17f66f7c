#include "model/parameter_list.hpp"

#include <fmt/format.h>

#include <cmath>

namespace depthscope::model {

const Parameter& ParameterList::add(const ParameterKey& key, int64_t rows, int64_t cols,
                                    int64_t streamed_rows) {
  parameters_.push_back({key, rows, cols, static_cast<int>(parameters_.size()), "", streamed_rows});

  return parameters_.back();
}

const Parameter* ParameterList::find(std::string_view name) const {
  for (const Parameter& parameter : parameters_) {
    if (parameter.name == name) return &parameter;
  }
  return nullptr;
}

// The norms of the rule that this sublayer has are "norm", "norm2", … in the order of their calls.
std::string ParameterList::norm_name(const ParameterKey& key) const {
  if (key.index == kDeclaredNorm) return std::string(key.declared->name);
  if (key.index == kInnerNorm) {
    const std::string_view matrix = key.declared->name;
    return fmt::format("{}inner_norm", matrix.substr(0, matrix.rfind('.') + 1));
  }
  if (key.index > kInnerNorm) return key.index == kEmbeddingNorm ? "embed_norm" : "head_norm";
  int earlier = 0;
  for (int number = 0; number < key.index; ++number) {
    if (find(ParameterKey{key.sublayer, Role::norm_gain, number}) != nullptr) ++earlier;
  }
  return earlier == 0 ? "norm" : fmt::format("norm{}", earlier + 1);
}

void ParameterList::name_parameters(const StageMap& stages, const StageInfo& info) {
  for (Parameter& p : parameters_) {
    const auto kind = static_cast<int>(stages.place(info, p.key.sublayer).kind);
    const std::string scope =
        info.part == Part::block ? fmt::format("{}.", scheme::kKindNames[kind]) : "";
    switch (p.key.role) {
      case Role::weight:
      case Role::bias:
      case Role::branch_values:
      case Role::balancing_bias:
        p.name = fmt::format("{}{}.{}", scope, p.key.declared->name,
                             p.key.role == Role::bias ? "bias" : "weight");
        p.copies = std::llround(p.key.declared->copies(stages.architecture().own));
        break;
      case Role::norm_gain:
        p.name = scope + norm_name(p.key) + ".weight";
        break;
      case Role::norm_bias:
        p.name = scope + norm_name(p.key) + ".bias";
        break;
      case Role::norm_slope:
        p.name = scope + norm_name(p.key) + ".slope";
        break;
      case Role::learned: {
        const scheme::Learned& learned = stages.scheme().learned()[p.key.index];
        p.name = (learned.shared ? "" : scope) + learned.name;
        break;
      }
      case Role::embedding:
        p.name = "embed.weight";
        break;
      case Role::head:
        p.name = "head.weight";
        break;
      case Role::position_embedding:
        p.name = "position_embed.weight";
        break;
      case Role::type_embedding:
        p.name = "type_embed.weight";
        break;
      case Role::head_bias:
        p.name = "head.bias";
        break;
      case Role::head_dense:
        p.name = "head_dense.weight";
        break;
      case Role::head_dense_bias:
        p.name = "head_dense.bias";
        break;
      case Role::patch_weight:
        p.name = "patch_embed.weight";
        break;
      case Role::patch_bias:
        p.name = "patch_embed.bias";
        break;
      case Role::class_token:
        p.name = "class_token.weight";
        break;
    }
  }
}

void ParameterList::place_matrices(std::vector<std::string>& labels) {
  for (Parameter& p : parameters_) {
    if (!p.is_block_matrix()) continue;
    const Declared& declared = *p.key.declared;
    const std::string_view label = declared.label.empty() ? declared.name : declared.label;
    p.matrix = static_cast<int>(std::ranges::find(labels, label) - labels.begin());
    if (p.matrix == std::ssize(labels)) labels.emplace_back(label);
  }
}

ParameterName::ParameterName(const StageMap& stages, const StageInfo& info,
                             const Parameter& parameter)
    : suffix_(parameter.name) {
  if (parameter.is_of_head() && info.part == Part::end) return;
  const auto stack = scheme::kStackNames[static_cast<int>(stages.place(info, 0).stack)];
  const char* end = info.part == Part::block
                        ? fmt::format_to(prefix_.data(), "{}.blocks.{}.", stack, info.block)
                        : fmt::format_to(prefix_.data(), "{}.", stack);
  prefix_size_ = end - prefix_.data();
}

// FNV-1a. It keys the parameter's draws, so it is part of every result.
uint64_t ParameterName::hash() const {
  uint64_t hash = 0xCBF29CE484222325;
  for (const std::string_view part : {prefix(), std::string_view(suffix_)}) {
    for (const char c : part) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  }
  return hash;
}

}  // namespace depthscope::model
