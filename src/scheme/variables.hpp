// The numbers that every formula can read.
#pragma once

#include <array>
#include <string_view>

#include "scheme/place.hpp"

namespace depthscope::scheme {

// What a value can change with, within one stack of one network.
enum Reads : unsigned { kReadsKind = 1, kReadsBlock = 2, kReadsStep = 4, kReadsEntry = 8 };

struct Variable {
  std::string_view name;
  unsigned reads;
  double (*value)(const Place&);
};

inline constexpr std::array<Variable, 18> kVariables{{
    {"N", 0, [](const Place& p) -> double { return p.blocks; }},
    {"L", 0, [](const Place& p) -> double { return p.sublayers; }},
    {"l", kReadsBlock, [](const Place& p) -> double { return p.block; }},
    {"i", kReadsBlock | kReadsKind, [](const Place& p) -> double { return p.sublayer; }},
    {"d", 0, [](const Place& p) -> double { return p.d(); }},
    {"d_ffn", 0, [](const Place& p) -> double { return p.d_ffn(); }},
    {"t", kReadsStep, [](const Place& p) -> double { return p.step; }},
    {"N_enc", 0, [](const Place& p) -> double { return p.encoder_blocks; }},
    {"N_dec", 0, [](const Place& p) -> double { return p.decoder_blocks; }},
    {"is_attn", kReadsKind, [](const Place& p) -> double { return p.kind == Kind::attn; }},
    {"is_cross", kReadsKind, [](const Place& p) -> double { return p.kind == Kind::cross; }},
    {"is_ffn", kReadsKind, [](const Place& p) -> double { return p.kind == Kind::ffn; }},
    {"is_encoder", 0, [](const Place& p) -> double { return p.stack == Stack::encoder; }},
    {"is_decoder", 0, [](const Place& p) -> double { return p.stack == Stack::decoder; }},
    {"two_stacks", 0,
     [](const Place& p) -> double { return p.encoder_blocks > 0 && p.decoder_blocks > 0; }},
    {"loops", 0, [](const Place& p) { return p.loops; }},
    {"j", kReadsEntry, [](const Place& p) -> double { return p.j; }},
    {"k", kReadsEntry, [](const Place& p) -> double { return p.k; }},
}};

}  // namespace depthscope::scheme
