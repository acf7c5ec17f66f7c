// A residual scheme, checked and ready to evaluate.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "scheme/context.hpp"
#include "scheme/stream_ops.hpp"

namespace depthscope::scheme {

struct Learned {
  std::string name;
  bool vector = false;  // one value a feature, else a scalar
  bool shared = false;  // one a block, else one a sublayer
};

struct Program;

// Immutable. What takes a Place may be called from any thread, and does not allocate.
class Scheme {
 public:
  explicit Scheme(std::shared_ptr<const Program> program);  // see compile() in catalogue.hpp

  const std::string& name() const;
  const std::vector<std::string>& constant_names() const;
  double constant(int index, const Place& place) const;

  int stream_count() const;  // x is stream 0
  const std::vector<Learned>& learned() const;
  double learned_start(int index, const Place& place) const;

  // Initial weights are gain × the base initialisation's draw, whose standard deviation
  // `weight_std` replaces where the scheme gives one.
  double gain(Matrix matrix, const Place& place) const;
  std::optional<double> weight_std(Matrix matrix, const Place& place) const;
  double embedding_gain(const Place& place) const;

  // Whether the branch has a norm before its last projection (o or down). Does not depend on t.
  bool inner_norm(const Place& place) const;
  // Multipliers for the parameters of this sublayer.
  double lr_scale(const Place& place) const;
  double adam_eps_scale(const Place& place) const;

  // Which calls these make depends on the arms taken, never on the value of a coefficient.
  void update(const Place& place, std::span<Stream> streams, StreamOps& ops) const;
  Stream final(const Place& place, std::span<const Stream> streams, StreamOps& ops) const;

  // Sublayers of one stack and kind with equal signatures make the same calls, given the same
  // answers from choose(), and agree on inner_norm().
  uint64_t signature(const Place& place) const;
  // False if the signature is the same in every block of a stack.
  bool varies_by_block() const;

  // Whether a rule or a branch has a norm anywhere.
  bool has_norm() const;

  // Throws InputError, with the key, a caret and the cause, if a constant, gain, start value,
  // multiplier or coefficient is not finite, or beyond the precision, somewhere in `context`. Tries
  // only the places that can differ, which are many if the scheme reads l, i or t. Returns how many
  // it tried: none for a network that has passed before.
  int64_t check_finite(const Context& context) const;

  // For a scheme that has the same formulas apart from its constants: whether these have the same
  // values throughout `context`. One that changes with the block or step must have the same text.
  bool has_constants_of(const Scheme& other, const Context& context) const;

 private:
  std::shared_ptr<const Program> program_;
  mutable std::mutex mutex_;
  mutable std::set<Context> passed_;
};

}  // namespace depthscope::scheme
