#include "options/block_pattern.hpp"

#include <random>

#include "base/error.hpp"
#include "options/grid.hpp"
#include "support/catch.hpp"

namespace depthscope::options {
namespace {

std::string first_blocks(const BlockPattern& pattern, int64_t count) {
  std::string blocks;
  for (int64_t block = 0; block < count; ++block) blocks += pattern.contains(block) ? 'y' : 'n';
  return blocks;
}

}  // namespace

TEST_CASE("a pattern repeats what follows its plus sign") {
  const auto parsed = [](const char* typed) { return BlockPattern::parse(typed, "--rope-blocks"); };
  CHECK(first_blocks(parsed("3y1n"), 9) == "yyynyyyny");
  CHECK(first_blocks(parsed("2n+YN"), 7) == "nnynyny");
  CHECK(parsed("yyyn").text() == "3y1n");
  CHECK(parsed("n2y+5y").text() == "1n+1y");
  CHECK(parsed("y+yy").text() == "all");
  CHECK(parsed("None").text() == "none");
  for (const char* bad : {"", "3", "0y", "y+", "+y", "y+n+y", "1110", "3y 1n", "9999999999y"})
    CHECK_THROWS_WITH(parsed(bad), Mentions("--rope-blocks") && Mentions("3y1n"));
}

TEST_CASE("regular windows are a pattern") {
  for (int64_t first = 0; first < 7; ++first) {
    for (int64_t gap = 0; gap < 5; ++gap) {
      std::string want;
      for (int64_t block = 0; block < 20; ++block)
        want += block >= first && (gap == 0 || (block + 1) % gap != 0) ? 'y' : 'n';
      CHECK(first_blocks(BlockPattern::from(first, gap), 20) == want);
    }
  }
}

TEST_CASE("any text is refused as a pattern, or is read back from its canonical form") {
  std::mt19937 random(5);
  int accepted = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string typed(1 + random() % 8, ' ');
    for (char& c : typed) c = std::string_view("yyynnn+0123-")[random() % 12];
    try {
      const BlockPattern pattern = BlockPattern::parse(typed, "");
      ++accepted;
      REQUIRE(BlockPattern::parse(pattern.text(), "") == pattern);
      REQUIRE(pattern.first_with(false, 40) ==
              int64_t(std::min<size_t>(first_blocks(pattern, 40).find('n'), 40)));
    } catch (const InputError& error) {
      REQUIRE_THAT(error.what(), Mentions("a pattern such as"));
    }
  }
  CHECK(accepted > 500);
}

TEST_CASE("impossible branches are refused before any run") {
  const auto [keys, words] = GENERATE(table<std::string, std::string>(
      {{"experts = 4\ntop_k = 5", "--top-k is 5"},
       {"mixer = 'deltanet'\narch = 'encoder'", "--arch decoder"},
       {"mixer = 'deltanet'\nmixer_key_heads = 3", "--mixer-key-heads is 3"},
       {"mixer = 'deltanet'\nmixer_blocks = '3y1n'\nunique_blocks = 2", "blocks 1 and 3"},
       {"experts = 4\nexpert_blocks = 'n+y'\nunique_blocks = 3", "blocks 0 and 3"},
       {"positions = 'rope'\nrope_scaling = 'yarn'\nrope_factor = 4", "--rope-context"}}));
  CHECK_THROWS_WITH(expand(parse_study(keys, "study.toml")), Mentions(words));
}

}  // namespace depthscope::options
