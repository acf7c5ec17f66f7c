// What a branch says of each of its parameters. See branch.hpp.
#pragma once

#include <optional>
#include <string_view>

#include "options/widths.hpp"
#include "scheme/place.hpp"

namespace depthscope::model {

// A size is a function of the model's widths, so that it is known for a proxy's real model too.
using Size = double (*)(const Widths&);
template <double Widths::*kWidth>
inline constexpr Size kSize = [](const Widths& widths) { return widths.*kWidth; };
inline constexpr Size kStream = kSize<&Widths::stream>;
inline constexpr Size kOne = [](const Widths& /*widths*/) { return 1.0; };

// It must have static storage, since its address stands for the parameter.
struct Declared {
  std::string_view name;  // "q" gives attn.q.weight and attn.q.bias
  Size in = kOne, out = kOne;

  // Of a matrix. It takes the scheme's gain, std and matrix_lr_scale of the one that it is `like`.
  std::optional<scheme::Matrix> like = std::nullopt;
  Bias bias = Bias::off;        // the narrowest --bias under which it has one
  std::string_view label = {};  // on the run file's axis `matrix`, where that is not its name
  Size copies = kOne;           // one for each expert, stored one below the other
  bool is_readout = false;      // its outputs are logits, which are as many at every width

  // Other values start uniformly within this range.
  double least = 0, most = 0;
};

}  // namespace depthscope::model
