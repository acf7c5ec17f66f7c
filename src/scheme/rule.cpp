// Evaluates a rule at one place: compares the shapes, and asks the model for each operation.
#include "scheme/rule.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "scheme/numbers.hpp"
#include "scheme/sizes.hpp"
#include "scheme/terms.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

std::string shape_text(Shape shape, int rank) {
  return rank == 1 ? fmt::format("[{}]", shape.cols)
                   : fmt::format("[{}, {}]", shape.rows, shape.cols);
}

Function function_of(Op op) {
  switch (op) {
    // clang-format off
    case Op::log: return Function::log;
    case Op::exp: return Function::exp;
    case Op::tanh: return Function::tanh;
    case Op::relu: return Function::relu;
    case Op::sigmoid: return Function::sigmoid;
    case Op::silu: return Function::silu;
    case Op::abs: return Function::abs;
    case Op::stop_gradient: return Function::stop_gradient;
    default: throw std::logic_error("not an operation on streams");
      // clang-format on
  }
}

// The order of the calls to StreamOps is the order of the text, since it fixes the order in which
// gradients are added, and so their last bits.
class Rule : Terms {
 public:
  Rule(const Program& program, const Checked& rule, const Place& place, StreamOps& ops,
       const Context* checked)
      : Terms(ops),
        program_(program),
        rule_(rule),
        place_(place),
        numbers_(program, rule, place),
        ops_(ops),
        checked_(checked),
        stream_{1, place.width},
        x_{stream_count(program, place), place.width},
        kept_(place.earlier) {}

  int64_t run(std::span<const Stream> inputs, std::span<Stream> outputs) {
    for (size_t i = 0; i < inputs.size(); ++i) slots_[i] = plain(inputs[i], i == 0 ? x_ : stream_);
    int slot = kMaxStreams;
    for (const Statement& statement : rule_.statements) {
      if (is_stream(statement.root)) slots_[slot] = assigned(statement, slot);
      ++slot;
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = slots_[rule_.outputs[i]].terms.x;
    return kept_;
  }

 private:
  bool is_stream(int node) const { return rule_.nodes[node].stream; }
  const Form& form(int node) const { return rule_.nodes[node].form; }
  std::string shown(int node, const Value& value) const {
    return shape_text(value.shape, form(node).rank);
  }
  [[noreturn]] void refuse(int node, const std::string& cause) const {
    numbers_.refuse(node, cause, kReadsBlock | kReadsKind);
  }

  double number(int node) const {
    const double result = numbers_(node);
    if (checked_ != nullptr && !std::isfinite(result)) numbers_.refuse_non_finite(node);
    return result;
  }

  Value assigned(const Statement& statement, int slot) {
    const int root = statement.root;
    Value result = value(root);
    if (statement.keeps) return keep(root, result);
    if (form(root).is_earlier) return result;
    const auto output = std::ranges::find(rule_.outputs, slot);
    if (output != rule_.outputs.end()) {
      const bool is_new_x = output == rule_.outputs.begin() && &rule_ == &program_.update;
      result = fitted(root, result, is_new_x ? x_ : stream_, "the result");
    }
    return rule_.deferred[slot] ? result : whole(result);
  }

  // What is made of learned values alone is repeated to the shape. Anything else must have it.
  Value fitted(int node, const Value& value, Shape shape, std::string_view role) const {
    if (value.shape == shape || (!form(node).has_tokens && repeats_to(value.shape, shape))) {
      return expanded(value, shape);
    }
    refuse(node, fmt::format("{} must be {}, but is {}", role, shape_text(shape, form(node).rank),
                             shown(node, value)));
  }

  Shape limited(int node, Shape shape) const {
    if (shape.size() <= kMaxTokenValues) return shape;
    refuse(node, fmt::format("a tensor may have at most {} values per token, and this has {}",
                             kMaxTokenValues, shape.size()));
  }

  Value value(int node) {
    const Value result = evaluate(node);
    if (checked_ == nullptr) return result;
    for (const double coefficient : {result.terms.a, result.terms.b}) {
      if (!std::isfinite(coefficient)) {
        numbers_.refuse(node, "this gives the stream a coefficient that is not finite");
      }
      numbers_.require_range(node, coefficient, checked_->float32, "the coefficient");
    }
    return result;
  }

  Value evaluate(int at) {
    const Node& node = rule_.nodes[at];
    const auto [first, second, third] = node.operands;
    switch (node.op) {
      case Op::slot:
        return slots_[node.index];
      case Op::learned:
        return learned(at);
      case Op::earlier:
        return plain(kNoStream, {place_.earlier, place_.width});
      case Op::branch:
        return plain(ops_.branch(tensor(fitted(first, value(first), stream_, "the input of f"))),
                     stream_);
      case Op::norm: {
        const Value given = value(first);
        const Value x = fitted(first, given, {given.shape.rows, place_.width}, "the input of norm");
        return plain(ops_.norm(node.index, x.terms), x.shape);
      }
      case Op::choice: {
        const bool holds = number(first) != 0;
        const bool by_step = (rule_.nodes[first].reads & kReadsStep) != 0;
        return value((by_step ? ops_.choose(holds) : holds) ? second : third);
      }
      case Op::negate:
        return scaled(value(first), -1);
      case Op::add:
      case Op::subtract:
        return sum_of(at, first, second, node.op == Op::subtract);
      case Op::multiply:
      case Op::divide:
        return product_of(at, first, second, node.op == Op::divide);
      case Op::power:
        return map(Function::power, value(first), number(second));
      case Op::sqrt:
        return map(Function::power, value(first), 0.5);
      case Op::matmul:
        return matmul(at, first, second);
      default:
        return node.op > Op::matmul ? by_shape(at, value(first))
                                    : map(function_of(node.op), value(first));
    }
  }

  Value learned(int node) {
    const int index = rule_.nodes[node].index;
    const Shape shape = limited(node, learned_shape(program_, index, place_).stored());
    return plain(ops_.learned(index, shape), shape);
  }

  // Repeats both operands to one shape, as NumPy would.
  void broadcast(int node, Value& x, Value& y) const {
    const Shape shape{std::max(x.shape.rows, y.shape.rows), std::max(x.shape.cols, y.shape.cols)};
    if (!repeats_to(x.shape, shape) || !repeats_to(y.shape, shape)) {
      const auto [left, right, unused] = rule_.nodes[node].operands;
      refuse(node, fmt::format("the shapes {} and {} do not fit; a vector goes along the last "
                               "axis, and transpose(v) along the first,",
                               shown(left, x), shown(right, y)));
    }
    x = expanded(x, limited(node, shape));
    y = expanded(y, shape);
  }

  Value sum_of(int node, int left, int right, bool subtract) {
    if (!is_stream(right)) {
      return map(Function::shift, value(left), subtract ? -number(right) : number(right));
    }
    const auto signed_right = [&] { return subtract ? scaled(value(right), -1) : value(right); };
    if (!is_stream(left)) return map(Function::shift, signed_right(), number(left));
    Value x = one_term(value(left));
    Value y = one_term(signed_right());
    broadcast(node, x, y);
    return add(x, y);
  }

  Value product_of(int node, int left, int right, bool divide) {
    if (!is_stream(right)) return scaled(value(left), divide ? 1 / number(right) : number(right));
    const auto factor = [&] {
      return divide ? map(Function::power, value(right), -1) : value(right);
    };
    if (!is_stream(left)) return scaled(factor(), number(left));
    Value x = one_term(value(left));
    Value y = one_term(factor());
    broadcast(node, x, y);
    return multiply(x, y);
  }

  // The functions whose first operand is x.
  Value by_shape(int at, Value x) {
    const Node& node = rule_.nodes[at];
    const auto [first, second, third] = node.operands;
    const Shape shape = x.shape;
    switch (node.op) {
      case Op::outer: {
        const Stream weights = tensor(x);
        const Value row = value(second);
        const Shape result = limited(at, {shape.cols, row.shape.cols});
        return plain(ops_.mix(weights, {result.cols, tensor(row)}), result);
      }
      case Op::transpose:
        if (shape.rows > 1 && shape.cols > 1) x = plain(ops_.transpose(tensor(x), shape), shape);
        return {x.terms, {shape.cols, shape.rows}, x.plain};
      case Op::flat:
        return {x.terms, {1, shape.size()}, x.plain};
      case Op::sum:
      case Op::mean: {
        const Shape result =
            node.axis == Axis::streams ? Shape{1, shape.cols} : Shape{shape.rows, 1};
        const Value total = plain(ops_.sum_to(tensor(x), shape, result), result);
        if (node.op == Op::mean) return scaled(total, double(result.size()) / double(shape.size()));
        return node.axis == Axis::features ? as_at_real_width(total, shape.cols) : total;
      }
      case Op::softmax:
        return plain(ops_.softmax(tensor(x), shape), shape);
      case Op::sinkhorn:
        return sinkhorn(at, x);
      case Op::rms:
        return node.form.is_earlier ? x : plain(ops_.rms(x.terms, shape), shape);
      default: {  // append
        const Value row = fitted(second, value(second), stream_, "a row of `earlier`");
        return plain(tensor(row), {shape.rows + 1, shape.cols});
      }
    }
  }

  Value sinkhorn(int node, const Value& logits) {
    const auto [matrix, rounds, eps] = rule_.nodes[node].operands;
    const int64_t n = logits.shape.rows;
    if (n != logits.shape.cols || n > kMaxSinkhornSize) {
      refuse(node, fmt::format("sinkhorn takes a square matrix of up to {} rows, and this is {}",
                               kMaxSinkhornSize, shown(matrix, logits)));
    }
    if (number(eps) < 0) numbers_.refuse(eps, "sinkhorn's eps is negative");
    const int64_t count = numbers_.count(rounds, kMaxSinkhornRounds, "the number of rounds");
    return plain(ops_.sinkhorn(tensor(logits), n, count, number(eps)), logits.shape);
  }

  Value matmul(int node, int left, int right) {
    const auto misfit = [&](const Value& a, const std::string& b) {
      refuse(node, fmt::format("@ sums over the last axis of {} and the first of {}, which differ",
                               shown(left, a), b));
    };
    const Value a = form(left).is_earlier ? value(left) : whole(value(left));
    if (rule_.nodes[right].op == Op::learned && form(right).rank > 1) {
      const int index = rule_.nodes[right].index;
      const LearnedShape weight = learned_shape(program_, index, place_);
      const auto [inputs, outputs, more] = weight.sizes;
      if (a.shape.cols != inputs) {
        misfit(a, fmt::format("[{}]", fmt::join(std::span(weight.sizes).first(weight.rank), ", ")));
      }
      return plain(
          ops_.project(a.terms.x, index, weight.stored()),
          limited(node, weight.rank == 3 ? Shape{outputs, more} : Shape{a.shape.rows, outputs}));
    }
    const Value b = form(right).is_earlier ? value(right) : whole(value(right));
    const bool by_vector = form(right).rank == 1;
    if (a.shape.cols != (by_vector ? b.shape.cols : b.shape.rows)) misfit(a, shown(right, b));
    if (by_vector) {
      const Stream scores = ops_.dots(b.terms.x, rows_of(left, a));
      const Value result = plain(with_rms(left, a, scores), {1, a.shape.rows});
      // A learned weight has its learning rate scaled instead.
      return rule_.nodes[right].op == Op::learned ? result : as_at_real_width(result, a.shape.cols);
    }
    if (rule_.mixes_streams(rule_.nodes[node]) && a.shape.rows == x_.rows)
      ops_.note_mixing(a.terms.x);
    if (form(right).is_earlier) ops_.note_depth_weights(a.terms.x);
    return plain(ops_.mix(with_rms(right, b, a.terms.x), rows_of(right, b)),
                 limited(node, {a.shape.rows, b.shape.cols}));
  }

  // A proxy's sum over the stream's features has fewer terms than the real model's.
  Value as_at_real_width(const Value& sum, int64_t terms) const {
    if (place_.d() == place_.width || terms % place_.width != 0) return sum;
    return scaled(sum, double(place_.d()) / double(place_.width));
  }

  Vectors rows_of(int node, const Value& value) const {
    const Stream x = value.terms.x;
    const int64_t kept = form(node).is_earlier ? value.shape.rows - (x != kNoStream ? 1 : 0) : 0;
    return {value.shape.cols, x, kept};
  }

  // rms(earlier) is never formed. Its factors go to the one number that each row has instead.
  Stream with_rms(int node, const Value& rows, Stream by_row) {
    if (!form(node).is_normalised) return by_row;
    return ops_.multiply(by_row, ops_.inverse_rms(rows_of(node, rows)));
  }

  Value keep(int node, const Value& earlier) {
    const Vectors rows = rows_of(node, earlier);
    if (rows.kept != kept_)
      refuse(node, "this lacks a row that has already been appended to `earlier`,");
    if (rows.x != kNoStream) ops_.keep(rows.x, kept_++);
    return plain(kNoStream, earlier.shape);
  }

  const Program& program_;
  const Checked& rule_;
  const Place& place_;
  const Numbers numbers_;
  StreamOps& ops_;
  const Context* const checked_;
  const Shape stream_, x_;
  int64_t kept_;  // rows of `earlier`
  std::array<Value, kSlots> slots_;
};

}  // namespace

int64_t run_rule(const Program& program, const Checked& rule, const Place& place,
                 std::span<const Stream> inputs, std::span<Stream> outputs, StreamOps& ops,
                 const Context* checked) {
  return Rule(program, rule, place, ops, checked).run(inputs, outputs);
}

}  // namespace depthscope::scheme
