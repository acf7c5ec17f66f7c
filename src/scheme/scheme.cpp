#include "scheme/scheme.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "scheme/context.hpp"
#include "scheme/no_tensors.hpp"
#include "scheme/numbers.hpp"
#include "scheme/observation.hpp"
#include "scheme/rule.hpp"
#include "scheme/sizes.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

std::optional<double> value_of(const Program& program, const std::optional<Checked>& formula,
                               const Place& place) {
  if (!formula) return std::nullopt;
  return Numbers(program, *formula, place).result();
}

bool calls(const Program& program, Op op) {
  return std::ranges::count(program.update.nodes, op, &Node::op) > 0 ||
         std::ranges::count(program.final.nodes, op, &Node::op) > 0;
}

}  // namespace

Scheme::Scheme(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

const std::string& Scheme::name() const { return program_->name; }
const std::vector<std::string>& Scheme::constant_names() const { return program_->constant_names; }
int Scheme::named_streams() const { return static_cast<int>(program_->streams.size()); }
const std::vector<Learned>& Scheme::learned() const { return program_->learned; }

double Scheme::constant(int index, const Place& place) const {
  return Numbers(*program_, program_->constants[index], place).result();
}

int64_t Scheme::stream_count(const Context& context) const {
  if (!program_->stream_count) return 1;
  const auto count_in = [&](const StackShape& stack) {
    return scheme::stream_count(*program_, places_in(context, stack.stack, 1).front());
  };
  const int64_t count = count_in(context.stacks.front());
  if (count == count_in(context.stacks.back())) return count;
  program_->stream_count->refuse({}, "the encoder and the decoder need the same number of streams");
}

std::vector<int32_t> Scheme::earlier_rows(const Context& context, Stack stack) const {
  if (!program_->reads_earlier()) return {};
  NoTensors ops;
  const std::array<Stream, kMaxStreams> streams{};
  std::vector<int32_t> rows{1};
  for (int64_t block = 1; block <= blocks_in(context, stack); ++block) {
    for (Place place : places_in(context, stack, block)) {
      place.earlier = rows.back();
      rows.push_back(
          static_cast<int32_t>(run_rule(*program_, program_->update, place, streams, {}, ops)));
    }
  }
  return rows;
}

LearnedShape Scheme::learned_shape(int index, const Place& place) const {
  return scheme::learned_shape(*program_, index, place);
}

std::array<double, 3> Scheme::learned_sizes(int index, int64_t width, int64_t ffn,
                                            Place place) const {
  place.real_width = width;
  place.real_ffn = ffn;
  std::array<double, 3> sizes{program_->learned[index].vector ? double(width) : 1, 1, 1};
  size_t axis = 0;
  for (const Checked& size : program_->learned_formulas[index].sizes) {
    sizes[axis++] = std::fmax(Numbers(*program_, size, place).result(), 1);
  }
  return sizes;
}

double Scheme::learned_start(int index, const Place& place) const {
  return value_of(*program_, program_->learned_formulas[index].init, place.as_trained())
      .value_or(0);
}

bool Scheme::starts_by_entry(int index) const {
  const std::optional<Checked>& init = program_->learned_formulas[index].init;
  return init && (init->reads & kReadsEntry) != 0;
}

LearnedDraw Scheme::learned_draw(int index, const Place& place) const {
  const LearnedFormulas& formulas = program_->learned_formulas[index];
  return {value_of(*program_, formulas.gain, place), value_of(*program_, formulas.std, place)};
}

double Scheme::learned_lr_scale(int index, const Place& place) const {
  return value_of(*program_, program_->learned_formulas[index].lr_scale, place).value_or(1);
}

double Scheme::gain(Matrix matrix, const Place& place) const {
  return value_of(*program_, program_->gains[static_cast<size_t>(matrix)], place).value_or(1);
}

std::optional<double> Scheme::weight_std(Matrix matrix, const Place& place) const {
  return value_of(*program_, program_->weight_stds[static_cast<size_t>(matrix)], place);
}

double Scheme::embedding_gain(const Place& place) const {
  return value_of(*program_, program_->embedding_gain, place).value_or(1);
}

bool Scheme::inner_norm(const Place& place) const {
  return value_of(*program_, program_->inner_norm, place).value_or(0) != 0;
}

bool Scheme::scales_lr_by_matrix() const {
  return std::ranges::any_of(program_->matrix_lr_scales, &std::optional<Checked>::has_value);
}

double Scheme::matrix_lr_scale(Matrix matrix, const Place& place) const {
  return value_of(*program_, program_->matrix_lr_scales[size_t(matrix)], place).value_or(1);
}

double Scheme::lr_scale(const Place& place) const {
  return value_of(*program_, program_->lr_scale, place).value_or(1);
}

double Scheme::adam_eps_scale(const Place& place) const {
  return value_of(*program_, program_->adam_eps_scale, place).value_or(1);
}

void Scheme::update(const Place& place, std::span<Stream> streams, StreamOps& ops) const {
  const std::span<Stream> own = streams.first(program_->streams.size());
  run_rule(*program_, program_->update, place, own, own, ops);
}

Stream Scheme::final(const Place& place, std::span<const Stream> streams, StreamOps& ops) const {
  Stream result = kNoStream;
  run_rule(*program_, program_->final, place, streams.first(program_->streams.size()), {&result, 1},
           ops);
  return result;
}

Stream Scheme::observe(const Place& place, std::span<const Stream> streams, StreamOps& ops) const {
  Place at = place;
  if (program_->observes_as_final) {
    at.kind = Kind::ffn;
    at.block = place.blocks;
    at.sublayer = place.sublayers;
  }
  Stream result = kNoStream;
  run_rule(*program_, program_->observe, at, streams.first(program_->streams.size()), {&result, 1},
           ops);
  return result;
}

const std::string& Scheme::observed() const { return program_->observe.text; }
bool Scheme::observes(int stream) const { return program_->observe.streams_read[stream]; }
std::string Scheme::observation_gap() const { return scheme::observation_gap(*program_); }

std::optional<int> Scheme::observed_stream() const {
  const std::vector<Node>& nodes = program_->observe.nodes;
  return nodes.size() == 1 ? std::optional(nodes.front().index) : std::nullopt;
}

bool Scheme::mixes_streams() const {
  const Checked& rule = program_->update;
  return std::ranges::any_of(rule.nodes,
                             [&](const Node& node) { return rule.mixes_streams(node); });
}

bool Scheme::weighs_earlier() const {
  const Checked& rule = program_->update;
  return std::ranges::any_of(rule.nodes,
                             [&](const Node& node) { return rule.weighs_earlier(node); });
}

// One bit a condition, so unequal choices never share a signature.
uint64_t Scheme::signature(const Place& place) const {
  static_assert(kMaxChoices < 64);
  uint64_t bits = inner_norm(place) ? 1 : 0;
  if (program_->update.fixed_conditions.empty()) return bits;
  const Numbers numbers(*program_, program_->update, place);
  for (const int condition : program_->update.fixed_conditions) {
    bits = 2 * bits + (numbers(condition) != 0 ? 1 : 0);
  }
  return bits;
}

bool Scheme::varies_by_block() const {
  const Program& program = *program_;
  if (program.inner_norm && (program.inner_norm->reads & kReadsBlock) != 0) return true;
  return std::ranges::any_of(program.update.fixed_conditions, [&](int condition) {
    return (program.update.nodes[condition].reads & kReadsBlock) != 0;
  });
}

bool Scheme::shapes_vary_by_block() const {
  return std::ranges::any_of(program_->learned_formulas, [](const LearnedFormulas& formulas) {
    return std::ranges::any_of(formulas.sizes,
                               [](const Checked& size) { return (size.reads & kReadsBlock) != 0; });
  });
}

bool Scheme::rule_reads_block() const {
  return ((program_->update.reads | program_->observe.reads) & kReadsBlock) != 0;
}

bool Scheme::has_norm() const { return program_->inner_norm || calls(*program_, Op::norm); }
bool Scheme::has_rms() const { return calls(*program_, Op::rms); }

bool Scheme::has_constants_of(const Scheme& other, const Context& context) const {
  if (constant_names() != other.constant_names()) return false;
  for (int index = 0; index < std::ssize(constant_names()); ++index) {
    const Checked &mine = program_->constants[index], &theirs = other.program_->constants[index];
    if (mine.text == theirs.text) continue;
    if (((mine.reads | theirs.reads) & (kReadsBlock | kReadsStep)) != 0) return false;
    for (const Stack stack : {Stack::encoder, Stack::decoder}) {
      for (const Place& place : places_in(context, stack, 1)) {
        if (constant(index, place) != other.constant(index, place)) return false;
      }
    }
  }
  return true;
}

}  // namespace depthscope::scheme
