// Scheme::check_finite: each formula is tried wherever its value can differ.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/precision.hpp"
#include "scheme/context.hpp"
#include "scheme/numbers.hpp"
#include "scheme/rule.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

// A formula that reads t is tried at the last step and at up to this many first ones. If it reads
// l too and has more pairs than this, the inner blocks get the first and the last step alone.
constexpr int64_t kMaxStepsTried = 100'000;

enum class Where { everywhere, attention, ffn, first_sublayer, last_sublayer };

bool applies(Where where, const Place& place) {
  if (where == Where::attention) return place.kind != Kind::ffn;
  if (where == Where::ffn) return place.kind == Kind::ffn;
  if (where == Where::first_sublayer) return place.sublayer == 1;
  return where == Where::everywhere || place.sublayer == place.sublayers;
}

using Visit = std::function<void(const Place&)>;

void visit_stack(const Context& context, Stack stack, Where where, unsigned reads,
                 const Visit& visit) {
  const int64_t blocks = blocks_in(context, stack);
  const int64_t first = where == Where::last_sublayer ? blocks : 1;
  const int64_t last =
      (reads & kReadsBlock) != 0 && where != Where::first_sublayer ? blocks : first;
  const int64_t last_step = (reads & kReadsStep) != 0 ? context.steps : 0;
  const std::vector<Place> places = places_in(context, stack, first);
  for (int64_t block = first; block <= last; ++block) {
    const bool every_step = block == first || block == last || last_step < kMaxStepsTried / blocks;
    const int64_t steps = std::min(last_step, every_step ? kMaxStepsTried : 1);
    for (Place place : places) {
      place.block = block;
      place.sublayer += (block - first) * std::ssize(places);
      if (!applies(where, place)) continue;
      for (place.step = 0; place.step < steps; ++place.step) visit(place);
      place.step = last_step;
      visit(place);
      if ((reads & kReadsKind) == 0) break;
    }
  }
}

// Stands in for the model, and computes nothing.
class NoTensors final : public StreamOps {
 public:
  Stream sum(const Sum& /*terms*/) override { return 0; }
  Stream norm(int /*site*/, const Sum& /*terms*/) override { return 0; }
  Stream branch(Stream /*x*/) override { return 0; }
  Stream learned(int /*index*/) override { return 0; }
  Stream multiply(Stream /*x*/, Stream /*y*/) override { return 0; }
  Stream map(Function /*function*/, Stream /*x*/, double /*c*/) override { return 0; }
  bool choose(bool condition) override { return condition; }
};

// What a formula's number becomes, and so which values it may have.
enum class Use { constant, start, gain, deviation, rate_scale, eps_scale };

struct FiniteCheck {
  const Program& program;
  const Context& context;
  int64_t tried = 0;

  void visit(const Checked& formula, Where where, const Visit& at) {
    for (const Stack stack : {Stack::encoder, Stack::decoder}) {
      if (blocks_in(context, stack) == 0) continue;
      visit_stack(context, stack, where, formula.reads, [&](const Place& place) {
        ++tried;
        at(place);
      });
    }
  }

  void number(const Checked& formula, Where where, Use use) {
    const int root = formula.statements[0].root;
    visit(formula, where, [&](const Place& place) {
      const Numbers numbers(program, formula, place);
      const double value = numbers.result();
      if (!std::isfinite(value)) numbers.refuse_non_finite(root);
      if (value < 0 && (use == Use::deviation || use == Use::rate_scale || use == Use::eps_scale)) {
        numbers.refuse(root, fmt::format("cannot be negative, and is {:g}", value));
      }
      if (use == Use::start) numbers.require_range(root, value, context.float32, "the value");
      if (use == Use::gain || use == Use::deviation) {
        // Weights are drawn in float32, whatever the run's precision.
        numbers.require_range(root, value, true, "the initial weights' factor");
      }
      if (use == Use::eps_scale && context.adam_eps > 0) {
        const NumberRange range = number_range(context.float32);
        const double eps = value * context.adam_eps;
        if (eps >= range.smallest && eps <= range.largest) return;
        numbers.refuse(root, fmt::format("this makes --adam-eps {:g}, which {} cannot divide by,",
                                         eps, range.name));
      }
    });
  }

  void setting(const std::optional<Checked>& formula, Where where, Use use) {
    if (formula) number(*formula, where, use);
  }

  void rule(const Checked& formula, Where where) {
    NoTensors ops;
    const std::array<Stream, kMaxStreams> streams{};
    visit(formula, where, [&](const Place& place) {
      run_rule(program, formula, place, streams, {}, ops, &context);
    });
  }
};

}  // namespace

int64_t Scheme::check_finite(const Context& context) const {
  const std::lock_guard held(mutex_);
  if (passed_.contains(context)) return 0;
  const Program& program = *program_;
  FiniteCheck check{program, context};
  for (const int index : program.constant_order) {
    check.number(program.constants[index], Where::everywhere, Use::constant);
  }
  for (const Checked& start : program.learned_starts) {
    check.number(start, Where::everywhere, Use::start);
  }
  for (size_t matrix = 0; matrix < kMatrixNames.size(); ++matrix) {
    const Where where = static_cast<Matrix>(matrix) <= Matrix::o ? Where::attention : Where::ffn;
    check.setting(program.gains[matrix], where, Use::gain);
    check.setting(program.weight_stds[matrix], where, Use::deviation);
  }
  check.setting(program.embedding_gain, Where::first_sublayer, Use::gain);
  check.setting(program.inner_norm, Where::everywhere, Use::constant);
  check.setting(program.lr_scale, Where::everywhere, Use::rate_scale);
  check.setting(program.adam_eps_scale, Where::everywhere, Use::eps_scale);
  check.rule(program.update, Where::everywhere);
  check.rule(program.final, Where::last_sublayer);
  passed_.insert(context);
  return check.tried;
}

}  // namespace depthscope::scheme
