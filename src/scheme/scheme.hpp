// A residual scheme, checked and ready to evaluate.
#pragma once

#include <array>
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
  bool vector = false;     // one value a feature
  bool shared = false;     // one a block, else one a sublayer
  int rank = 1;            // a scalar is a vector of one entry
  bool in_update = false;  // `final` has a value of its own under each name that it reads
  bool is_weight = false;  // it stands after an @, and so is subject to weight decay
};

struct LearnedShape {
  int rank;
  std::array<int64_t, 3> sizes;  // 1 beyond the rank

  // As a parameter: a vector is one row, and otherwise the first axis has the rows.
  Shape stored() const {
    return rank == 1 ? Shape{1, sizes[0]} : Shape{sizes[0], sizes[1] * sizes[2]};
  }
  // Sets j to the place on the first axis, and k to that on the others, of an entry counted from 0.
  void name_entry(int64_t entry, Place& place) const {
    const int64_t rest = sizes[1] * sizes[2];
    place.j = entry / rest + 1;
    place.k = entry % rest + 1;
  }
};

// A learned value starts at its `init`, plus a draw if either of these is given. They mean what
// they do for the branch's matrices.
struct LearnedDraw {
  std::optional<double> gain, std;
};

struct Program;

// Immutable. What takes a Place may be called from any thread, and does not allocate.
class Scheme {
 public:
  explicit Scheme(std::shared_ptr<const Program> program);  // see compile() in catalogue.hpp

  const std::string& name() const;
  const std::vector<std::string>& constant_names() const;
  double constant(int index, const Place& place) const;

  int named_streams() const;  // x is stream 0
  // The streams within x. Throws InputError unless all stacks agree on a valid number.
  int64_t stream_count(const Context& context) const;
  // The rows of `earlier` as each sublayer of the stack begins, and then at its end; empty if no
  // rule reads it. Throws InputError if shapes do not fit.
  std::vector<int32_t> earlier_rows(const Context& context, Stack stack) const;

  const std::vector<Learned>& learned() const;
  LearnedShape learned_shape(int index, const Place& place) const;
  // What its axes would be in a model of other widths. No limit applies.
  std::array<double, 3> learned_sizes(int index, int64_t width, int64_t ffn, Place place) const;
  // Of the entry that `place` names; the second call tells whether entries can differ.
  double learned_start(int index, const Place& place) const;
  bool starts_by_entry(int index) const;
  LearnedDraw learned_draw(int index, const Place& place) const;
  double learned_lr_scale(int index, const Place& place) const;

  // Initial weights are gain × the base initialisation's draw, whose standard deviation
  // `weight_std` replaces where the scheme gives one.
  double gain(Matrix matrix, const Place& place) const;
  std::optional<double> weight_std(Matrix matrix, const Place& place) const;
  double embedding_gain(const Place& place) const;

  // Whether the branch has a norm before its last projection (o or down). Does not depend on t.
  bool inner_norm(const Place& place) const;
  // Multipliers for the parameters of this sublayer.
  double lr_scale(const Place& place) const;
  // A further factor on one matrix's rate.
  bool scales_lr_by_matrix() const;
  double matrix_lr_scale(Matrix matrix, const Place& place) const;
  double adam_eps_scale(const Place& place) const;

  // Which calls these make depends on the arms taken, never on the value of a coefficient. They
  // throw InputError if shapes do not fit.
  void update(const Place& place, std::span<Stream> streams, StreamOps& ops) const;
  Stream final(const Place& place, std::span<const Stream> streams, StreamOps& ops) const;
  Stream observe(const Place& place, std::span<const Stream> streams, StreamOps& ops) const;

  // The formula of `observe`, given or not, and whether it reads a stream.
  const std::string& observed() const;
  bool observes(int stream) const;
  // The stream that `observe` names, if it does no more than that.
  std::optional<int> observed_stream() const;
  // Empty, or a warning that the statistics do not see what reaches the head.
  std::string observation_gap() const;
  // Whether `update` multiplies x by a matrix; whether it weighs the rows of `earlier`.
  bool mixes_streams() const;
  bool weighs_earlier() const;

  // Sublayers of one stack and kind with equal signatures make the same calls, given the same
  // answers from choose(), and agree on inner_norm(). Their shapes are the same too, unless
  // Place::earlier differs, or shapes_vary_by_block().
  uint64_t signature(const Place& place) const;
  // False if the signature is the same in every block of a stack.
  bool varies_by_block() const;
  bool shapes_vary_by_block() const;
  // Whether anything in `update` or `observe`, such as a coefficient, changes with the block.
  bool rule_reads_block() const;

  // Whether a rule or a branch has a norm anywhere.
  bool has_norm() const;
  bool has_rms() const;  // which reads --eps, but not --norm

  const Program& program() const { return *program_; }

  // Throws InputError, with the key, a caret and the cause, if a constant, gain, start value,
  // multiplier or coefficient is not finite, or beyond the precision, somewhere in `context`, or if
  // shapes do not fit there. Tries only the places that can differ, which are many if the scheme
  // reads l, i or t. Returns how many it tried: none for a network that has passed before.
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
