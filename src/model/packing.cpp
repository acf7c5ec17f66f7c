#include "model/packing.hpp"

namespace depthscope::model {

Packing::Packing(const ParameterTable& table, const Length& length, const Includes& includes)
    : table_(&table), starts_(table.stages().shape().stages + 1), within_(table.lists().size()) {
  for (int64_t stage = 0; stage + 1 < std::ssize(starts_); ++stage) {
    std::vector<int64_t>& within = within_[table.list_number(stage)];
    if (within.empty()) {
      within.push_back(0);
      for (const Parameter& p : table.list(stage).parameters()) {
        within.push_back(within.back() + (table.is_tied_head(stage, p) ? 0 : length(p)));
      }
    }
    const bool included = table.is_home_to_any(stage) && (includes == nullptr || includes(stage));
    starts_[stage + 1] = starts_[stage] + (included ? within.back() : 0);
  }
}

}  // namespace depthscope::model
