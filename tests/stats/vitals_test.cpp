#include "stats/vitals.hpp"

#include <vector>

#include "support/catch.hpp"

namespace depthscope::stats {
namespace {

// Of two encoder blocks and two decoder blocks, with one sublayer each.
double reach_of(const std::vector<double>& gradient_norms) {
  const std::vector<Stack> stacks{{"encoder", 0, 2, 1}, {"decoder", 2, 2, 1}};
  const RowOf row = [&](std::string_view name) {
    return name == "param_grad_norm" ? gradient_norms : std::span<const double>{};
  };
  std::vector<double> scratch;
  return vitals_of(stacks, row, false, scratch).gradient_reach;
}

}  // namespace

TEST_CASE("an encoder's gradient that is small in every block has not faded") {
  CHECK(reach_of({1e-4, 1e-4, 1, 1}) == 1);
}

TEST_CASE("the gradient's reach is that of the stack in which it fades most") {
  CHECK(reach_of({1, 8, 1, 2}) == 0.125);
  CHECK(reach_of({1, 2, 1, 4}) == 0.25);
}

}  // namespace depthscope::stats
