#include "support/catch.hpp"
#include "support/own_scheme.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {

TEST_CASE("blocks that share a tape give the bits of blocks that each build their own",
          "[threads]") {
  RunOptions shared;
  shared.model = {.scheme = testing::own_scheme("update = 'norm(x + f(x))'"),
                  .depth = 7,
                  .width = 32,
                  .ffn = 24};
  shared.model.activation = GENERATE(Activation::gelu, Activation::swiglu);
  shared.model.positions = Positions::rope;
  shared.model.unique_blocks = GENERATE(0, 3);
  shared.data.batch = 2;
  shared.data.seq = 9;
  shared.training.steps = GENERATE(0, 3);
  RunOptions built = shared;
  built.model.scheme = testing::own_scheme("update = 'norm((l / l) * x + f(x))'");
  REQUIRE((built.model.scheme->rule_reads_block() && !shared.model.scheme->rule_reads_block()));
  const auto want = run(built).bits();
  CHECK((run(shared).bits() == want));
  CHECK((run(shared, 2, 0).bits() == want));
}

}  // namespace depthscope::train
