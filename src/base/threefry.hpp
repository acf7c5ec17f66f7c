// Threefry-4x32 and Threefry-4x64 with 20 rounds (Salmon et al. 2011, "Parallel random numbers: as
// easy as 1, 2, 3"): four random words as a function of a counter and a key.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace depthscope {

template <class Word>
constexpr std::array<Word, 4> threefry(const std::array<Word, 4>& counter,
                                       const std::array<Word, 4>& key) {
  static_assert(std::is_same_v<Word, uint32_t> || std::is_same_v<Word, uint64_t>);
  using Rotations = std::array<int, 16>;  // two for each of eight rounds
  constexpr Rotations kRotations =
      sizeof(Word) == 4 ? Rotations{10, 26, 11, 21, 13, 27, 23, 5, 6, 20, 17, 11, 25, 10, 18, 20}
                        : Rotations{14, 16, 52, 57, 23, 40, 5, 37, 25, 33, 46, 12, 58, 22, 32, 32};
  constexpr auto kParity = static_cast<Word>(0x1BD11BDAA9FC1A22 >> (64 - 8 * sizeof(Word)));
  const std::array<Word, 5> keys{key[0], key[1], key[2], key[3],
                                 kParity ^ key[0] ^ key[1] ^ key[2] ^ key[3]};
  std::array<Word, 4> x = counter;
  const auto add_key = [&](Word number) {
    for (Word w = 0; w < 4; ++w) x[w] += keys[(number + w) % 5];
    x[3] += number;
  };
  add_key(0);
#pragma GCC unroll 20
  for (int round = 0; round < 20; ++round) {
    x[0] += x[1];
    x[2] += x[3];
    x[1] = std::rotl(x[1], kRotations[round % 8 * 2]) ^ x[0];
    x[3] = std::rotl(x[3], kRotations[round % 8 * 2 + 1]) ^ x[2];
    std::swap(x[1], x[3]);
    if (round % 4 == 3) add_key(round / 4 + 1);
  }
  return x;
}

}  // namespace depthscope
