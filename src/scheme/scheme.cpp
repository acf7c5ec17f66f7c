#include "scheme/scheme.hpp"

#include <algorithm>
#include <utility>

#include "scheme/context.hpp"
#include "scheme/numbers.hpp"
#include "scheme/rule.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

std::optional<double> value_of(const Program& program, const std::optional<Checked>& formula,
                               const Place& place) {
  if (!formula) return std::nullopt;
  return Numbers(program, *formula, place).result();
}

}  // namespace

Scheme::Scheme(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

const std::string& Scheme::name() const { return program_->name; }
const std::vector<std::string>& Scheme::constant_names() const { return program_->constant_names; }
int Scheme::stream_count() const { return static_cast<int>(program_->streams.size()); }
const std::vector<Learned>& Scheme::learned() const { return program_->learned; }

double Scheme::constant(int index, const Place& place) const {
  return Numbers(*program_, program_->constants[index], place).result();
}

double Scheme::learned_start(int index, const Place& place) const {
  return Numbers(*program_, program_->learned_starts[index], place).result();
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

bool Scheme::has_norm() const {
  const auto calls_norm = [](const Checked& rule) {
    return std::ranges::count(rule.nodes, Op::norm, &Node::op) > 0;
  };
  return program_->inner_norm || calls_norm(program_->update) || calls_norm(program_->final);
}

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
