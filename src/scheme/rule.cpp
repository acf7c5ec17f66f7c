// A stream's value is kept as a·x + b·y until something needs a tensor, so that scaling and adding
// reach the model as one call, fused with the norm that follows.
#include "scheme/rule.hpp"

#include <cmath>
#include <stdexcept>

#include "scheme/numbers.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

struct Value {
  Sum terms;
  bool plain = true;  // just terms.x, by the formula's form and not by a coefficient's value
};

Value plain(Stream x) { return {{1, x}}; }

Value scaled(Value value, double factor) {
  value.terms.a *= factor;
  if (value.terms.y != kNoStream) value.terms.b *= factor;
  value.plain = false;
  return value;
}

class Rule {
 public:
  Rule(const Program& program, const Checked& rule, const Place& place, StreamOps& ops,
       const Context* checked)
      : rule_(rule), numbers_(program, rule, place), ops_(ops), checked_(checked) {}

  void run(std::span<const Stream> inputs, std::span<Stream> outputs) {
    for (size_t i = 0; i < inputs.size(); ++i) slots_[i] = plain(inputs[i]);
    size_t slot = kMaxStreams;
    for (const Statement& statement : rule_.statements) {
      if (is_stream(statement.root)) {
        const Value result = value(statement.root);
        slots_[slot] = rule_.deferred[slot] ? result : plain(tensor(result));
      }
      ++slot;
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = slots_[rule_.outputs[i]].terms.x;
  }

 private:
  bool is_stream(int node) const { return rule_.nodes[node].stream; }

  double number(int node) const {
    const double result = numbers_(node);
    if (checked_ != nullptr && !std::isfinite(result)) numbers_.refuse_non_finite(node);
    return result;
  }

  Stream tensor(const Value& value) { return value.plain ? value.terms.x : ops_.sum(value.terms); }
  Value one_term(const Value& value) {
    return value.terms.y == kNoStream ? value : plain(tensor(value));
  }
  Value map(Function function, const Value& x, double c = 0) {
    return plain(ops_.map(function, tensor(x), c));
  }

  Value value(int node) {
    const Value result = evaluate(rule_.nodes[node]);
    if (checked_ == nullptr) return result;
    for (const double coefficient : {result.terms.a, result.terms.b}) {
      if (!std::isfinite(coefficient)) {
        numbers_.refuse(node, "this gives the stream a coefficient that is not finite");
      }
      numbers_.require_range(node, coefficient, checked_->float32, "the coefficient");
    }
    return result;
  }

  Value evaluate(const Node& node) {
    const auto [first, second, third] = node.operands;
    switch (node.op) {
      case Op::slot:
        return slots_[node.index];
      case Op::learned:
        return plain(ops_.learned(node.index));
      case Op::branch:
        return plain(ops_.branch(tensor(value(first))));
      case Op::norm:
        return plain(ops_.norm(node.index, value(first).terms));
      case Op::choice: {
        const bool holds = number(first) != 0;
        const bool by_step = (rule_.nodes[first].reads & kReadsStep) != 0;
        return value((by_step ? ops_.choose(holds) : holds) ? second : third);
      }
      case Op::negate:
        return scaled(value(first), -1);
      case Op::add:
      case Op::subtract:
        return add(first, second, node.op == Op::subtract);
      case Op::multiply:
      case Op::divide:
        return multiply(first, second, node.op == Op::divide);
      case Op::power:
        return map(Function::power, value(first), number(second));
      case Op::sqrt:
        return map(Function::power, value(first), 0.5);
      case Op::log:
        return map(Function::log, value(first));
      case Op::exp:
        return map(Function::exp, value(first));
      case Op::tanh:
        return map(Function::tanh, value(first));
      case Op::relu:
        return map(Function::relu, value(first));
      default:
        throw std::logic_error("not an operation on streams");
    }
  }

  Value add(int left, int right, bool subtract) {
    if (!is_stream(right)) {
      return map(Function::shift, value(left), subtract ? -number(right) : number(right));
    }
    const auto signed_right = [&] { return subtract ? scaled(value(right), -1) : value(right); };
    if (!is_stream(left)) return map(Function::shift, signed_right(), number(left));
    const Sum x = one_term(value(left)).terms;
    const Sum y = one_term(signed_right()).terms;
    return {{x.a, x.x, y.a, y.x}, false};
  }

  Value multiply(int left, int right, bool divide) {
    if (!is_stream(right)) return scaled(value(left), divide ? 1 / number(right) : number(right));
    const auto factor = [&] {
      return divide ? map(Function::power, value(right), -1) : value(right);
    };
    if (!is_stream(left)) return scaled(factor(), number(left));
    const Value x = one_term(value(left));
    const Value y = one_term(factor());
    return {{x.terms.a * y.terms.a, ops_.multiply(x.terms.x, y.terms.x)}, x.plain && y.plain};
  }

  const Checked& rule_;
  const Numbers numbers_;
  StreamOps& ops_;
  const Context* const checked_;
  std::array<Value, kSlots> slots_;
};

}  // namespace

void run_rule(const Program& program, const Checked& rule, const Place& place,
              std::span<const Stream> inputs, std::span<Stream> outputs, StreamOps& ops,
              const Context* checked) {
  Rule(program, rule, place, ops, checked).run(inputs, outputs);
}

}  // namespace depthscope::scheme
