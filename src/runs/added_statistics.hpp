// Per-sublayer statistics that were computed outside the run, such as from saved activations.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace depthscope::runs {

using AddedValue = std::tuple<int64_t, int64_t, double>;            // step, sublayer, value
using AddedToRun = std::map<std::string, std::vector<AddedValue>>;  // by statistic
using AddedStatistics = std::map<std::string, AddedToRun>;          // by the run's name

// Values that do not fit their run. It is no InputError, which would pass for a damaged run file.
struct BadAddedStatistic : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// From JSON of that shape. Throws an InputError that names the file.
AddedStatistics read_added_statistics(const std::filesystem::path& path);

}  // namespace depthscope::runs
