// Which blocks of a stack have something. "3y1n" is three blocks with it and one without, repeated,
// and what stands before a plus sign comes only once: "2n+1y" leaves out the first two.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace depthscope::options {

class BlockPattern {
 public:
  static constexpr const char* kSyntax =
      "all, none, or a pattern such as 3y1n (yes in three blocks and no in one, repeated) or 2n+1y "
      "(no in the first two)";

  explicit BlockPattern(bool in_all = true) : repeated_{{1, in_all}} {}
  // A count of 1 may be left out, as in "yyyn". The InputError starts with `origin`.
  static BlockPattern parse(std::string_view typed, const std::string& origin);
  // The blocks from `first` on, except each `gap`th of the stack. A gap of 0 makes no exceptions.
  static BlockPattern from(int64_t first, int64_t gap);

  std::string text() const;  // which parse() reads back
  bool contains(int64_t block) const;
  // The first of a stack's blocks for which contains() gives `answer`, or else `blocks`.
  int64_t first_with(bool answer, int64_t blocks) const;
  bool operator==(const BlockPattern&) const = default;

 private:
  struct Stretch {
    int64_t blocks;
    bool has_it;
    bool operator==(const Stretch&) const = default;
  };
  using Stretches = std::vector<Stretch>;

  BlockPattern(const Stretches& once, const Stretches& repeated);

  Stretches once_, repeated_;
};

}  // namespace depthscope::options
