// Every statistic that has a file in definitions/, and a run's choice among them.
#pragma once

#include <bitset>
#include <string>

#include "stats/statistic.hpp"

namespace depthscope::stats {

struct Entry {
  const Definition* definition;
  size_t position;  // in Definition::statistics

  const Statistic& statistic() const { return definition->statistics[position]; }
};

// In the order of a run file's datasets.
const std::vector<Entry>& catalogue();

// The statistics that a run records. The `basic` ones are always among them.
class Selection {
 public:
  static Selection basic() { return {}; }
  static Selection all();

  // "all", "basic", and each statistic and group that can be added to them.
  static std::vector<std::string> words();
  // `word` must be one of words().
  Selection& add(std::string_view word);
  Selection& add(Tier tier);

  bool has(const Entry& entry) const;
  bool has(std::string_view name) const;
  bool reads(Reads what) const;  // whether any chosen statistic does
  // The one spelling, which a run's hash covers: "all+effective_rank", "basic+model_update".
  std::string text() const;

 private:
  std::bitset<128> added_;  // by place in the catalogue
};

}  // namespace depthscope::stats
