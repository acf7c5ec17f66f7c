#include "autodiff/barrier.hpp"

#include <chrono>
#include <thread>

#include "autodiff/team.hpp"
#include "support/catch.hpp"

namespace depthscope::autodiff {

TEST_CASE("threads that sleep at a barrier wake when the last one comes, or fails", "[threads]") {
  constexpr int kThreads = 3, kRounds = 6;
  std::array<int, kThreads> written{}, sums{};
  const auto job = [&](const Worker<float>& worker) {
    for (int round = 1; round <= kRounds; ++round) {
      if (round % kThreads == worker.index)
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      if (round == kRounds && worker.index == 0) throw std::runtime_error("the cause");
      written[worker.index] = round;
      worker.barrier();
      for (const int value : written) sums[worker.index] += value;
      worker.barrier();
    }
  };
  CHECK_THROWS_WITH(Team<float>({}, "", kThreads).run(kThreads, nullptr, job), "the cause");
  CHECK(sums == std::array{45, 45, 45});
}

}  // namespace depthscope::autodiff
