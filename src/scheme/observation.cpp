#include "scheme/observation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace depthscope::scheme {
namespace {

// Whether the rule only adds, scales and normalises streams. It then has no parameter but its
// norms', and is finite after any sublayer.
bool only_combines(const Checked& rule) {
  return std::ranges::all_of(rule.nodes, [&](const Node& node) {
    if (!node.stream) return true;
    if (node.op == Op::multiply)
      return rule.operand(node, 0).stream != rule.operand(node, 1).stream;
    if (node.op == Op::divide) return !rule.operand(node, 1).stream;
    constexpr std::array kOthers{Op::slot, Op::negate, Op::add, Op::subtract,
                                 Op::norm, Op::rms,    Op::sum, Op::mean};
    return std::ranges::count(kOthers, node.op) > 0;
  });
}

std::string without_last_norm(const Checked& rule) {
  const Node& root = rule.nodes[rule.root()];
  std::string text = rule.text;
  if (root.op != Op::norm && root.op != Op::rms) return text;
  text.erase(text.rfind(')'), 1);
  return text.erase(root.token.begin, text.find('(', root.token.begin) + 1 - root.token.begin);
}

std::vector<std::string> names_of(const Program& program, std::bitset<kMaxStreams> streams) {
  std::vector<std::string> names;
  for (size_t i = 0; i < program.streams.size(); ++i) {
    if (streams[i]) names.push_back(program.streams[i]);
  }
  return names;
}

}  // namespace

std::string x_as_one_stream(const Program& program) {
  return program.stream_count ? "mean(x, streams)" : "x";
}

std::string default_observation(const Program& program) {
  const Checked& final = program.final;
  std::vector<std::string> terms = names_of(program, final.streams_read);
  if (terms.empty()) return x_as_one_stream(program);
  if (final.streams_read[0]) terms.front() = x_as_one_stream(program);
  if (terms.size() > 1 && only_combines(final)) return without_last_norm(final);
  return fmt::to_string(fmt::join(terms, " + "));
}

std::string observation_gap(const Program& program) {
  const auto seen = program.observe.streams_read, read = program.final.streams_read;
  std::vector<std::string> missed = names_of(program, read & ~seen);
  if (program.final.reads_earlier) missed.emplace_back("earlier");
  const std::vector<std::string> idle = names_of(program, seen & ~read);
  std::vector<std::string> parts;
  if (!missed.empty()) {
    parts.push_back(
        fmt::format("`final` reads {}, which the statistics leave out", fmt::join(missed, ", ")));
  }
  if (!idle.empty()) {
    parts.push_back(fmt::format("the statistics measure {}, which `final` does not read",
                                fmt::join(idle, ", ")));
  }
  if (parts.empty()) return "";
  return fmt::format(
      "the statistics of the scheme {} do not measure what reaches the output layer: {}",
      program.name, fmt::join(parts, ", and "));
}

}  // namespace depthscope::scheme
