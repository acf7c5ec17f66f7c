// Counter-based draws for the tasks. They use integer arithmetic and + - * / sqrt alone, so they
// are the same on every machine.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "data/task.hpp"

namespace depthscope::data {

// What a task fixes whatever the seed.
enum class Fixture { one_back, two_back, dictionary, teacher, sample, composition, held_out };

class Draws {
 public:
  Draws(uint64_t seed, Split split, int64_t index, int64_t sequence);  // one sequence of one batch
  explicit Draws(Fixture fixture, int64_t index = 0);

  int64_t below(int64_t count);  // 0 … count - 1
  double uniform();              // [0, 1)
  float normal();
  std::vector<int32_t> permutation(int64_t count);

 private:
  uint64_t bits();

  std::array<uint64_t, 2> key_;
  std::array<uint64_t, 2> place_{};
  uint64_t drawn_ = 0;
  std::array<uint64_t, 4> block_{};
};

}  // namespace depthscope::data
