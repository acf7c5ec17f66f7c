// Where in a network a formula is evaluated.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace depthscope::scheme {

enum class Stack { encoder, decoder };
enum class Kind { attn, cross, ffn };
enum class Matrix { q, k, v, o, up, down, gate };

inline constexpr std::array<std::string_view, 2> kStackNames{"encoder", "decoder"};
inline constexpr std::array<std::string_view, 3> kKindNames{"attn", "cross", "ffn"};
inline constexpr std::array<std::string_view, 7> kMatrixNames{"q",  "k",    "v",   "o",
                                                              "up", "down", "gate"};

// A stack's embedding is evaluated at its first sublayer, and its `final` rule at its last.
struct Place {
  Stack stack = Stack::decoder;
  Kind kind = Kind::attn;
  int64_t blocks = 1;             // N
  int64_t sublayers = 2;          // L
  int64_t block = 1;              // l, from 1
  int64_t sublayer = 1;           // i, from 1
  int64_t encoder_blocks = 0;     // N_enc; 0 without an encoder
  int64_t decoder_blocks = 1;     // N_dec; 0 without a decoder
  int64_t width = 64, ffn = 256;  // of the tensors
  // Those of the model that a proxy stands for, which formulas read; 0 stands for the two above.
  int64_t real_width = 0, real_ffn = 0;
  int64_t step = 0;      // t
  double loops = 1;      // N over the number of blocks that have weights of their own
  int64_t earlier = 1;   // the rows of `earlier` as the formula begins; see earlier_rows()
  int64_t j = 1, k = 1;  // an entry of a learned value, from 1

  int64_t d() const { return real_width > 0 ? real_width : width; }
  int64_t d_ffn() const { return real_ffn > 0 ? real_ffn : ffn; }
  // For the shape and the start of a learned value, which must fit the tensors.
  Place as_trained() const {
    Place place = *this;
    place.real_width = place.real_ffn = 0;
    return place;
  }
};

}  // namespace depthscope::scheme
