#include "scheme/sizes.hpp"

#include <fmt/format.h>

#include "scheme/numbers.hpp"

namespace depthscope::scheme {

int64_t stream_count(const Program& program, const Place& place) {
  if (!program.stream_count) return 1;
  const Checked& formula = *program.stream_count;
  return Numbers(program, formula, place)
      .count(formula.root(), kMaxStreamCount, "the number of streams");
}

LearnedShape learned_shape(const Program& program, int index, const Place& place) {
  const Learned& learned = program.learned[index];
  LearnedShape shape{learned.rank, {learned.vector ? place.width : 1, 1, 1}};
  const Place trained = place.as_trained();
  int64_t values = 1, axis = 0;
  for (const Checked& size : program.learned_formulas[index].sizes) {
    const Numbers numbers(program, size, trained);
    values *= shape.sizes[axis++] = numbers.count(size.root(), kMaxTokenValues, "a size");
    if (values <= kMaxLearnedValues) continue;
    numbers.refuse(size.root(), fmt::format("a learned value has at most {} entries, and this one "
                                            "has more",
                                            kMaxLearnedValues));
  }
  return shape;
}

}  // namespace depthscope::scheme
