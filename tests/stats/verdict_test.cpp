#include "stats/verdict.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace depthscope::stats {
namespace {

// 100 steps at 4, apart from the fifth tenth and the last.
std::vector<double> loss_curve(double middle, double last) {
  std::vector<double> losses(101, 4.0);
  std::fill_n(losses.begin() + 41, 10, middle);
  std::fill_n(losses.begin() + 91, 10, last);
  return losses;
}

std::string verdict(const std::vector<double>& losses, double held_out, double tokens = 256) {
  return verdict_of({losses, held_out, 4, tokens});
}

}  // namespace

TEST_CASE("verdicts follow the tenths of the loss curve") {
  CHECK(final_loss_of(loss_curve(1, 3)) == 3);
  CHECK(verdict(loss_curve(4, 3.79), 3.79) == "trained");
  CHECK(verdict(loss_curve(4, 3.81), 3.79) == "stalled");
  CHECK(verdict(loss_curve(3.4, 3.81), 3.81) == "collapsed");
  CHECK(verdict(loss_curve(3.79, 3.81), 3.81) == "stalled");
  CHECK(verdict(loss_curve(3, 6.01), 6.01) == "diverged");
  CHECK(verdict(std::vector<double>(20, 1.0), 1) == "probe");
  CHECK(verdict(std::vector<double>(21, 1.0), 1) == "trained");
}

TEST_CASE("the held-out loss must agree with a verdict") {
  CHECK(verdict(loss_curve(4, 3), 3.81) == "stalled");
  CHECK(verdict(loss_curve(3, 4), 3) == "stalled");
  CHECK(verdict(loss_curve(4, 7), 5) == "stalled");
  std::vector<double> last_step_fails = loss_curve(4, 2);
  last_step_fails.back() = 4;
  CHECK(verdict(last_step_fails, 4) == "collapsed");
}

TEST_CASE("noise alone gives no verdict, and does not hide a real one") {
  std::mt19937 draws(1);
  // Batches of one target: the mean of 16 is the held-out loss.
  const auto around = [&](double level, int batches) {
    double sum = 0;
    for (int i = 0; i < batches; ++i) sum += level * (0.5 + double(draws()) / 0x1p32);
    return sum / batches;
  };
  int frozen_with_verdict = 0, trained = 0;
  for (int run = 0; run < 300; ++run) {
    const double level = run % 2 == 0 ? 4.3 : 20;
    std::vector<double> frozen(21 + run % 80), learning(101);
    for (double& loss : frozen) loss = around(level, 1);
    for (size_t step = 0; step < learning.size(); ++step)
      learning[step] = around(4 - 0.02 * step, 1);
    frozen_with_verdict += verdict(frozen, around(level, 16), 8) != "stalled";
    trained += verdict(learning, around(2, 16), 8) == "trained";
  }
  CHECK(frozen_with_verdict <= 1);
  CHECK(trained == 300);
}

TEST_CASE("a last tenth without hard batches is luck") {
  std::vector<double> losses(201, 3.6);
  for (size_t step = 5; step < 180; step += 10) losses[step] = 7.6;
  CHECK(verdict(losses, 3.6) == "stalled");
}

TEST_CASE("the noise that a blow-up causes does not excuse it") {
  std::vector<double> losses(41, 4.0);
  for (size_t step = 10; step < losses.size(); ++step) losses[step] = step % 2 == 0 ? 10 : 70;
  CHECK(verdict(losses, 40) == "diverged");
}

}  // namespace depthscope::stats
