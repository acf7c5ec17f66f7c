#include "compare/contrast.hpp"

#include <cmath>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "render/shown.hpp"

namespace depthscope::compare {
namespace {

constexpr int64_t kMostSeeds = 1000;

std::string difference_text(const Contrast& contrast, const std::string& name,
                            const std::string& other_name, bool is_watched) {
  Estimate size = contrast.difference;
  if (size.count == 0) return "";
  if (size.count == 1) {
    return sentence("One seed cannot tell a difference from chance; {} gives an interval.",
                    is_watched ? "repeating the runs with other values of `seed` in their settings"
                               : "--seed 0..2");
  }
  const bool is_lower = size.mean < 0;
  if (is_lower) size = {-size.mean, -size.high, -size.low, size.count};
  if (contrast.is_settled) {
    return sentence("Paired over {} seeds, {} is lower than {} by {}.", size.count,
                    is_lower ? name : other_name, is_lower ? other_name : name,
                    render::plus_minus<3>(size));
  }
  return sentence("The gap between {} and {}, {} over {} seeds, may be chance; {}.", name,
                  other_name, render::plus_minus<3>(size), size.count,
                  contrast.seeds_needed < kMostSeeds
                      ? sentence("about {} seeds would settle it", contrast.seeds_needed)
                      : sentence("even {} seeds would not settle it", kMostSeeds));
}

}  // namespace

Contrast contrast_of(const Group& one, const Group& other) {
  std::vector<double> gaps;
  for (const RunSummary* run : one.runs) {
    const RunSummary* twin = other.with_seed(run->seed);
    if (twin != nullptr) gaps.push_back(run->compared_loss - twin->compared_loss);
  }
  Contrast contrast{arithmetic_mean(gaps)};
  contrast.is_settled = contrast.difference.low > 0 || contrast.difference.high < 0;
  if (contrast.difference.count > 1 && !contrast.is_settled) {
    contrast.seeds_needed = double(values_to_settle(contrast.difference, kMostSeeds));
  }
  return contrast;
}

OptionNames differences(const Group& one, const Group& other) {
  return varying({&one.first().setting, &other.first().setting});
}

std::string contrast_text(const Group& one, const std::string& name, const Group& other,
                          const std::string& other_name, const OptionNames& told) {
  std::vector<std::string> said{
      difference_text(contrast_of(one, other), name, other_name, one.first().header.is_watched())},
      options;
  for (const std::string& option : differences(one, other)) {
    if (!told.contains(option)) options.push_back(option);
  }
  if (options.size() > 1) {
    said.push_back(sentence("{} and {} differ in {}.", name, other_name, listed(options)));
  }
  const double size = one.first().number("parameters");
  const double other_size = other.first().number("parameters");
  if (std::abs(size / other_size - 1) > kEqualSizes) {
    said.push_back(
        sentence("{} has {} parameters, and {} has {}.", name, size, other_name, other_size));
  }
  return joined(said);
}

}  // namespace depthscope::compare
