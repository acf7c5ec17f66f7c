#include "model/parameter_table.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace depthscope::model {

ParameterTable::ParameterTable(const StageMap& stages)
    : stages_(stages), matrix_labels_(scheme::kMatrixNames.begin(), scheme::kMatrixNames.end()) {
  if (!stages.architecture().is_gated()) std::erase(matrix_labels_, "gate");
  entries_.reserve(stages.shape().stages);
}

int ParameterTable::add_list(ParameterList list) {
  list.place_matrices(matrix_labels_);
  if (lists_.empty() || lists_.back().parameters() != list.parameters()) {
    list_bytes_ += lists_.emplace_back(std::move(list)).bytes();
  }
  return static_cast<int>(lists_.size()) - 1;
}

void ParameterTable::append_stage(int list) {
  const int64_t stage = std::ssize(entries_);
  const StageInfo info = stages_.info(stage);
  const int64_t period = stages_.architecture().stacks[info.stack].unique_blocks;
  int64_t earlier = -1;
  if (info.part == Part::block && info.block >= period) {
    const Entry& one_loop_ago = entries_[stage - period];
    earlier = one_loop_ago.is_home ? stage - period : one_loop_ago.earlier_home;
  }
  entries_.push_back({static_cast<int32_t>(earlier), list, static_cast<int32_t>(tensors_)});
  for (const Parameter& parameter : lists_[list].parameters()) {
    const int64_t home_stage = home(stage, parameter).stage;
    if (home_stage == stage) {
      entries_[stage].is_home = true;
      ++tensors_;
      values_ += parameter.all_rows() * parameter.cols;
    } else {
      entries_[home_stage].is_shared = shares_any_ = true;
    }
  }
}

std::vector<std::string> ParameterTable::names() const {
  std::vector<std::string> all;
  all.reserve(tensors_);
  for_homes([&](const Home& home) { all.push_back(name(home).text()); });
  return all;
}

int64_t ParameterTable::largest_size() const {
  int64_t largest = 0;
  for (const ParameterList& list : lists_) {
    for (const Parameter& p : list.parameters()) largest = std::max(largest, p.all_rows() * p.cols);
  }
  return largest;
}

int64_t ParameterTable::number(const Home& own) const {
  const auto before = std::span(list(own.stage).parameters()).first(own.parameter->position);
  return entries_[own.stage].first_number + std::ranges::count_if(before, [&](const Parameter& p) {
           return home(own.stage, p).stage == own.stage;
         });
}

bool ParameterTable::is_tied_head(int64_t stage, const Parameter& parameter) const {
  return parameter.key.role == Role::embedding && stages_.info(stage).part == Part::end;
}

Home ParameterTable::first_use(int64_t stage, const Parameter& parameter) const {
  if (is_tied_head(stage, parameter)) {
    const int64_t embedding = stage - stages_.architecture().stacks.back().blocks - 1;
    return {embedding, list(embedding).find(parameter.key)};
  }
  Home first{stage, &parameter};
  for (int64_t other = entries_[stage].earlier_home; other >= 0;
       other = entries_[other].earlier_home) {
    const Parameter* same =
        list_number(other) == list_number(stage) ? &parameter : list(other).find(parameter.name);
    if (same == nullptr || same->rows != parameter.rows || same->cols != parameter.cols) continue;
    first = {other, same};
  }
  return first;
}

int64_t ParameterTable::first_loop_stage(int64_t stage) const {
  while (entries_[stage].earlier_home >= 0) stage = entries_[stage].earlier_home;
  return stage;
}

}  // namespace depthscope::model
