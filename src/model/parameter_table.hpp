// The names and shapes of all parameters, and which stages share them. It holds no values, and a
// few bytes for each block.
#pragma once

#include <deque>
#include <vector>

#include "model/parameter_list.hpp"

namespace depthscope::model {

// A parameter itself, as opposed to a use of it. Its home is the first stage that uses it, which
// gives it its name, its initial values and its learning rate. The backward pass gets there last.
struct Home {
  int64_t stage;
  const Parameter* parameter;
};

class ParameterTable {
 public:
  explicit ParameterTable(const StageMap& stages);

  // Stages are appended in order, each with the number that add_list() gave for its list.
  int add_list(ParameterList list);
  void append_stage(int list);

  const StageMap& stages() const { return stages_; }
  const std::deque<ParameterList>& lists() const { return lists_; }
  int list_number(int64_t stage) const { return entries_[stage].list; }
  const ParameterList& list(int64_t stage) const { return lists_[entries_[stage].list]; }

  // Of a parameter in list(stage).
  Home home(int64_t stage, const Parameter& parameter) const {
    const bool may_share =
        entries_[stage].earlier_home >= 0 || parameter.key.role == Role::embedding;
    return may_share ? first_use(stage, parameter) : Home{stage, &parameter};
  }
  bool is_home_to_any(int64_t stage) const { return entries_[stage].is_home; }
  // Whether later stages use parameters whose home is this one.
  bool is_shared(int64_t stage) const { return entries_[stage].is_shared; }
  bool shares_any() const { return shares_any_; }
  // A tied head is in the list of the last stage, but never has its home there.
  bool is_tied_head(int64_t stage, const Parameter& parameter) const;
  // The stage that has this one's weight matrices: itself, unless it is a block of a later loop.
  int64_t first_loop_stage(int64_t stage) const;
  ParameterName name(const Home& home) const {
    return {stages_, stages_.info(home.stage), *home.parameter};
  }

  // visit(home) once for each parameter.
  template <class Visit>
  void for_homes(const Visit& visit) const {
    for (int64_t stage = 0; stage < std::ssize(entries_); ++stage) {
      for (const Parameter& parameter : list(stage).parameters()) {
        if (home(stage, parameter).stage == stage) visit(Home{stage, &parameter});
      }
    }
  }

  // In the order of for_homes().
  std::vector<std::string> names() const;
  int64_t number(const Home& home) const;
  // The run file's axis `matrix`: those that schemes name, and then the branches' others.
  const std::vector<std::string>& matrix_labels() const { return matrix_labels_; }
  int64_t matrices() const { return std::ssize(matrix_labels_); }
  int64_t largest_size() const;  // of any one parameter
  int64_t tensors() const { return tensors_; }

  int64_t values() const { return values_; }  // of all parameters, each counted once
  int64_t bytes() const { return std::ssize(entries_) * sizeof(Entry) + list_bytes_; }

 private:
  // Blocks at the same position in their loops share every parameter that they call by the same
  // name, and that has the same shape. A scheme can give a later one parameters that the first
  // lacks, so there may be several homes.
  struct Entry {
    int32_t earlier_home;  // the last stage before this one that it may share with, or −1
    int32_t list;
    int32_t first_number;  // of the parameters that are at home here
    bool is_home = false, is_shared = false;
  };

  Home first_use(int64_t stage, const Parameter& parameter) const;

  const StageMap& stages_;
  std::deque<ParameterList> lists_;
  std::vector<Entry> entries_;
  std::vector<std::string> matrix_labels_;
  int64_t tensors_ = 0, values_ = 0, list_bytes_ = 0;
  bool shares_any_ = false;
};

}  // namespace depthscope::model
