// A program that was written against release 1's installed headers still compiles and runs.
#include "autodiff/engine.hpp"
#include "support/catch.hpp"

namespace depthscope::autodiff {

TEST_CASE("the engine keeps the names that release 1 had") {
  static_assert(std::is_same_v<Stages<float>, StageVisitor<float>>);
  const ChainShape shape{.stages = 2, .rows = {1, 1}, .width = 1, .has_side = true};
  std::vector<double> weights{-3};
  Objective<double> objective(shape, weights, [&](Stage<double>& stage) {
    if (stage.index() == 0) {
      stage.publish(broadcast(stage.tape().parameter(weights.data(), 1, 1), 1));
    } else {
      stage.loss(activate(Curve::relu, sum<double>({-2, stage.side()})), 1);
    }
  });
  CHECK(objective.value() == 6);

  Team<double>(shape.rows, "", 1).run(1, nullptr, [](const Worker<double>& worker) {
    const double x = 2;
    double out = 0, unit = 0, inverse = 0, length = 0;
    kernels::Normalize<double> norm{
        NormKind::rms, 1,       1,       0,    1,       0,       &x,
        nullptr,       nullptr, nullptr, &out, nullptr, nullptr, &length};
    norm.unit = &unit;
    norm.inverse = &inverse;
    worker.kernels.normalize(norm);
    CHECK((unit == 1 && inverse == 0.5));
    worker.kernels.curve(Curve::relu, 1, &x, &out, nullptr);
    CHECK(out == 2);
    CHECK_FALSE(worker.meeting.wait(1));
  });
}

}  // namespace depthscope::autodiff
