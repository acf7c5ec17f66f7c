// Precedence climbing. Recursion is bounded by kMaxNesting, and so is the tree's height.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/names.hpp"
#include "scheme/lexer.hpp"
#include "scheme/syntax.hpp"

namespace depthscope::scheme {
namespace {

enum Precedence { kOr, kAnd, kNot, kComparison, kSum, kProduct, kSign, kPower };

struct Infix {
  std::string_view name;
  Op op;
  Precedence precedence;
};

constexpr std::array<Infix, 14> kInfixes{{
    {"or", Op::logical_or, kOr},
    {"and", Op::logical_and, kAnd},
    {"<", Op::less, kComparison},
    {"<=", Op::less_equal, kComparison},
    {">", Op::greater, kComparison},
    {">=", Op::greater_equal, kComparison},
    {"==", Op::equal, kComparison},
    {"!=", Op::not_equal, kComparison},
    {"+", Op::add, kSum},
    {"-", Op::subtract, kSum},
    {"*", Op::multiply, kProduct},
    {"/", Op::divide, kProduct},
    {"@", Op::matmul, kProduct},
    {"^", Op::power, kPower},
}};

struct Callable {
  std::string_view name;
  Op op;
  int arity;
};

constexpr std::array<Callable, 25> kCallables{{
    {"f", Op::branch, 1},
    {"norm", Op::norm, 1},
    {"if", Op::choice, 3},
    {"sqrt", Op::sqrt, 1},
    {"log", Op::log, 1},
    {"exp", Op::exp, 1},
    {"tanh", Op::tanh, 1},
    {"relu", Op::relu, 1},
    {"floor", Op::floor, 1},
    {"min", Op::min, 2},
    {"max", Op::max, 2},
    {"mod", Op::mod, 2},
    {"sigmoid", Op::sigmoid, 1},
    {"silu", Op::silu, 1},
    {"abs", Op::abs, 1},
    {"stop_gradient", Op::stop_gradient, 1},
    {"rms", Op::rms, 1},
    {"softmax", Op::softmax, 1},
    {"sinkhorn", Op::sinkhorn, 3},
    {"sum", Op::sum, 2},
    {"mean", Op::mean, 2},
    {"outer", Op::outer, 2},
    {"transpose", Op::transpose, 1},
    {"flat", Op::flat, 1},
    {"append", Op::append, 2},
}};

template <class Entry, size_t kSize>
const Entry* find_in(const std::array<Entry, kSize>& table, std::string_view name) {
  for (const Entry& entry : table) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

std::string suggest_function(std::string_view name) {
  std::vector<std::string> known;
  known.reserve(kCallables.size());
  for (const Callable& callable : kCallables) known.emplace_back(callable.name);
  static const Synonyms synonyms{{"detach sg stopgrad no-grad", "stop_gradient"},
                                 {"flatten vec reshape", "flat"},
                                 {"cat concat stack", "append"},
                                 {"swish", "silu"}};
  std::string hint = did_you_mean(name, known, synonyms);
  if (folded(name) == "ln") hint = "; write 'norm' for a norm, 'log' for the logarithm";
  if (folded(name).ends_with("norm")) hint = "; did you mean 'norm'?";
  // Any letter is one edit from f.
  if (hint.empty() || (name.size() == 1 && name != "F")) hint = "; write * to multiply";
  return fmt::format("{}{} The functions are {}", hint, hint.ends_with('?') ? "" : ".",
                     fmt::join(known, ", "));
}

class Parser {
 public:
  explicit Parser(Syntax& syntax) : syntax_(syntax), tokens_(tokenize(syntax)) {}

  void statements() {
    do {
      if (std::ssize(syntax_.statements) == kMaxStatements) {
        refuse(fmt::format("a formula has at most {} statements", kMaxStatements));
      }
      Statement statement;
      if (next().type == Token::Type::name && syntax_.spelling(tokens_[at_ + 1].span) == "=") {
        statement.target = next().span;
        at_ += 2;
      }
      statement.root = expression(kOr, 0);
      syntax_.statements.push_back(statement);
      if (!accept(";") && !next().starts_line && next().type != Token::Type::end) unexpected();
    } while (next().type != Token::Type::end);
  }

 private:
  const Token& next() const { return tokens_[at_]; }
  std::string_view next_text() const { return syntax_.spelling(next().span); }
  [[noreturn]] void refuse(std::string_view cause) const { syntax_.refuse(next().span, cause); }

  bool accept(std::string_view text) {
    if (next_text() != text) return false;
    ++at_;
    return true;
  }

  // What follows a whole expression and cannot.
  [[noreturn]] void unexpected() const {
    if (next_text() == "=") refuse("write == to compare; = gives a name to a value");
    if (next().type == Token::Type::symbol && next_text() != "(") {
      refuse(fmt::format("unexpected '{}'", next_text()));
    }
    refuse("an operator is missing; write * to multiply");
  }

  void close_bracket() {
    if (!accept(")")) unexpected();
  }

  void limit_nesting(int depth, Span span) const {
    if (depth <= kMaxNesting) return;
    syntax_.refuse(span, fmt::format("nested more than {} deep; assign part of it to a name first",
                                     kMaxNesting));
  }

  int add(Op op, Span token, const std::vector<int>& operands = {}) {
    Node node;
    node.op = op;
    node.token = token;
    int height = 0;
    for (const int operand : operands) {
      node.operands[node.arity++] = operand;
      height = std::max(height, heights_[operand] + 1);
    }
    limit_nesting(height, token);
    heights_.push_back(height);
    syntax_.nodes.push_back(node);
    return static_cast<int>(syntax_.nodes.size()) - 1;
  }

  // Takes the operators of precedence `lowest` and above.
  int expression(int lowest, int depth) {
    limit_nesting(depth, next().span);
    int left = operand(depth);
    bool compared = false;
    for (;;) {
      const Infix* infix = find_in(kInfixes, next_text());
      if (infix == nullptr || infix->precedence < lowest) return left;
      if (infix->precedence == kComparison && std::exchange(compared, true)) {
        refuse("comparisons do not chain; join them with 'and'");
      }
      const Span token = tokens_[at_++].span;
      const int right_lowest = infix->op == Op::power ? kPower : infix->precedence + 1;
      left = add(infix->op, token, {left, expression(right_lowest, depth + 1)});
    }
  }

  int operand(int depth) {
    const Token token = next();
    const std::string_view text = next_text();
    if (accept("-")) return add(Op::negate, token.span, {expression(kSign, depth + 1)});
    if (accept("+")) return expression(kSign, depth + 1);
    if (accept("not")) return add(Op::logical_not, token.span, {expression(kNot, depth + 1)});
    if (accept("(")) {
      const int inner = expression(kOr, depth + 1);
      close_bracket();
      return inner;
    }
    if (token.type == Token::Type::end) refuse("the formula ends where a value is needed");
    if (token.type == Token::Type::symbol || find_in(kInfixes, text) != nullptr) {
      refuse(fmt::format("a value is needed before '{}'", text));
    }
    ++at_;
    if (token.type == Token::Type::number) {
      const int literal = add(Op::literal, token.span);
      syntax_.nodes[literal].value = token.value;
      return literal;
    }
    // A name is a function only before a bracket.
    if (next().starts_line || !accept("(")) return add(Op::name, token.span);
    if (const Callable* callable = find_in(kCallables, text)) {
      return call(*callable, token.span, depth);
    }
    syntax_.refuse(token.span,
                   fmt::format("unknown function '{}'{}", text, suggest_function(text)));
  }

  // What follows "name(".
  int call(const Callable& callable, Span token, int depth) {
    if (callable.op == Op::sum || callable.op == Op::mean) return reduction(callable, token, depth);
    std::vector<int> operands;
    do {
      operands.push_back(expression(kOr, depth + 1));
    } while (accept(","));
    close_bracket();
    if (std::ssize(operands) != callable.arity) {
      syntax_.refuse(token,
                     fmt::format("{} takes {} argument{}, not {}", callable.name, callable.arity,
                                 callable.arity == 1 ? "" : "s", operands.size()));
    }
    return add(callable.op, token, operands);
  }

  // What follows "sum(" or "mean(".
  int reduction(const Callable& callable, Span token, int depth) {
    const int node = add(callable.op, token, {expression(kOr, depth + 1)});
    if (!accept(",") || (next_text() != "streams" && next_text() != "features")) {
      refuse(fmt::format("name the axis: {0}(x, streams) or {0}(x, features)", callable.name));
    }
    if (!accept("streams") && accept("features")) syntax_.nodes[node].axis = Axis::features;
    close_bracket();
    return node;
  }

  Syntax& syntax_;
  const std::vector<Token> tokens_;
  size_t at_ = 0;
  std::vector<int> heights_;  // of each node
};

}  // namespace

Syntax parse(std::string label, std::string text) {
  if (text.size() > kMaxFormulaLength) {
    throw InputError(fmt::format("{}: the formula has {} characters; the limit is {}", label,
                                 text.size(), kMaxFormulaLength));
  }
  Syntax syntax{std::move(label), std::move(text), {}, {}};
  Parser(syntax).statements();
  return syntax;
}

bool is_operator(std::string_view name) {
  return name == "not" || find_in(kInfixes, name) != nullptr;
}

bool is_function(std::string_view name) { return find_in(kCallables, name) != nullptr; }

}  // namespace depthscope::scheme
