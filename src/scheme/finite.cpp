// Scheme::check_finite: each formula is tried wherever its value can differ.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/precision.hpp"
#include "scheme/context.hpp"
#include "scheme/no_tensors.hpp"
#include "scheme/numbers.hpp"
#include "scheme/rule.hpp"
#include "scheme/sizes.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

// A formula that reads t is tried at the last step and at up to this many first ones. If it reads
// l too and has more pairs than this, the inner blocks get the first and the last step alone.
constexpr int64_t kMaxStepsTried = 100'000;
constexpr int64_t kMaxEntriesTried = 100'000;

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

// What a formula's number becomes, and so which values it may have.
enum class Use { constant, start, gain, deviation, rate_scale, eps_scale };

struct FiniteCheck {
  const Scheme& scheme;
  const Program& program;
  const Context& context;
  int64_t tried = 0;
  std::array<int64_t, 2> earlier{1, 1};  // its rows in each stack, after the sublayers so far

  void visit(unsigned reads, Where where, const Visit& at) {
    for (const Stack stack : {Stack::encoder, Stack::decoder}) {
      if (blocks_in(context, stack) == 0) continue;
      visit_stack(context, stack, where, reads, [&](const Place& place) {
        ++tried;
        at(place);
      });
    }
  }

  void number_at(const Checked& formula, const Place& place, Use use) const {
    const int root = formula.root();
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
  }

  void number(const Checked& formula, Where where, Use use) {
    visit(formula.reads, where, [&](const Place& place) { number_at(formula, place, use); });
  }

  void setting(const std::optional<Checked>& formula, Where where, Use use) {
    if (formula) number(*formula, where, use);
  }

  // A start that differs between entries is tried at the first kMaxEntriesTried of them in a
  // stack's first and last block, and elsewhere at the first. The last entry is always tried.
  void learned(int index, unsigned shape_reads) {
    const LearnedFormulas& formulas = program.learned_formulas[index];
    const Where where = program.learned[index].in_update ? Where::everywhere : Where::last_sublayer;
    setting(formulas.gain, where, Use::gain);
    setting(formulas.std, where, Use::deviation);
    setting(formulas.lr_scale, where, Use::rate_scale);
    if (!formulas.init || !scheme.starts_by_entry(index)) {
      return setting(formulas.init, where, Use::start);
    }
    const Checked& init = *formulas.init;
    visit(init.reads | shape_reads, where, [&](Place place) {
      const LearnedShape shape = learned_shape(program, index, place);
      const int64_t size = shape.stored().size();
      const auto try_entry = [&](int64_t entry) {
        shape.name_entry(entry, place);
        number_at(init, place.as_trained(), Use::start);
      };
      const bool is_outer = place.block == 1 || place.block == place.blocks;
      for (int64_t entry = 0; entry < std::min(size, is_outer ? kMaxEntriesTried : 1); ++entry) {
        try_entry(entry);
      }
      try_entry(size - 1);
    });
  }

  void rule(const Checked& formula, Where where, unsigned shape_reads) {
    NoTensors ops;
    const std::array<Stream, kMaxStreams> streams{};
    // A rule that keeps rows is tried at every sublayer in turn, and at each from step 0.
    int64_t before = 1;
    visit(formula.reads | shape_reads, where, [&](Place place) {
      int64_t& rows = earlier[static_cast<size_t>(place.stack)];
      if (place.step == 0) before = rows;
      place.earlier = before;
      rows = run_rule(program, formula, place, streams, {}, ops, &context);
    });
  }
};

// What the shapes in a rule can change with.
unsigned shape_reads_of(const Program& program) {
  unsigned reads = program.update.reads_earlier ? kReadsBlock | kReadsKind : 0;
  for (const LearnedFormulas& learned : program.learned_formulas) {
    for (const Checked& size : learned.sizes) reads |= size.reads;
  }
  return reads;
}

}  // namespace

int64_t Scheme::check_finite(const Context& context) const {
  const std::lock_guard held(mutex_);
  if (passed_.contains(context)) return 0;
  const Program& program = *program_;
  FiniteCheck check{*this, program, context};
  for (const int index : program.constant_order) {
    check.number(program.constants[index], Where::everywhere, Use::constant);
  }
  stream_count(context);
  const unsigned shape_reads = shape_reads_of(program);
  for (int index = 0; index < std::ssize(program.learned); ++index)
    check.learned(index, shape_reads);
  for (size_t matrix = 0; matrix < kMatrixNames.size(); ++matrix) {
    const Where where = static_cast<Matrix>(matrix) <= Matrix::o ? Where::attention : Where::ffn;
    check.setting(program.gains[matrix], where, Use::gain);
    check.setting(program.weight_stds[matrix], where, Use::deviation);
    check.setting(program.matrix_lr_scales[matrix], where, Use::rate_scale);
  }
  check.setting(program.embedding_gain, Where::first_sublayer, Use::gain);
  check.setting(program.inner_norm, Where::everywhere, Use::constant);
  check.setting(program.lr_scale, Where::everywhere, Use::rate_scale);
  check.setting(program.adam_eps_scale, Where::everywhere, Use::eps_scale);
  check.rule(program.update, Where::everywhere, shape_reads);
  check.rule(program.final, Where::last_sublayer, 0);
  if (!program.observes_as_final) check.rule(program.observe, Where::everywhere, 0);
  passed_.insert(context);
  return check.tried;
}

}  // namespace depthscope::scheme
