// A formula's text and its syntax tree.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace depthscope::scheme {

inline constexpr size_t kMaxFormulaLength = 2000;  // bytes
inline constexpr int kMaxNesting = 64;             // of brackets, and of operations
inline constexpr int kMaxStatements = 32;

enum class Op {
  literal,
  name,  // which the checker turns into one of the next five
  variable,
  constant,
  slot,
  learned,
  earlier,
  negate,
  add,
  subtract,
  multiply,
  divide,
  power,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  logical_and,
  logical_or,
  logical_not,
  sqrt,
  log,
  exp,
  tanh,
  relu,
  sigmoid,
  silu,
  abs,
  floor,
  min,
  max,
  mod,
  choice,
  norm,
  branch,
  stop_gradient,
  matmul,  // from here on, the result depends on the operands' shapes
  outer,
  transpose,
  flat,
  sum,
  mean,
  softmax,
  sinkhorn,
  rms,
  append,
};

enum class Axis { streams, features };  // the first of a matrix, and the last of any tensor

// Bytes of the text.
struct Span {
  int begin = 0;
  int size = 0;
};

// What is known of a tensor before its sizes are.
struct Form {
  int rank = 1;             // for each token, 1 is a vector and 2 a matrix
  bool has_tokens = false;  // else it may be made of learned values alone
  // `earlier` is never copied, so it remembers what was done to it.
  bool is_earlier = false, is_appended = false, is_normalised = false;
};

struct Node {
  Op op = Op::literal;
  Span token;  // the number, name, operator or function's name
  int arity = 0;
  std::array<int, 3> operands{};
  double value = 0;           // of a literal
  Axis axis = Axis::streams;  // of a sum or a mean

  // Filled in by the checker.
  bool stream = false;  // a tensor, and not a number
  Form form;
  unsigned reads = 0;  // Reads
  int index = 0;       // of the variable, constant, slot, learned value or norm site
};

// `target = expression`, or a last expression without a target.
struct Statement {
  Span target;
  int root = 0;
  bool keeps = false;  // it assigns `earlier`; set by the checker
};

struct Syntax {
  std::string label;  // starts each message: "study.toml:7: define.mine.update"
  std::string text;
  std::vector<Node> nodes;  // operands before what takes them, and statement after statement
  std::vector<Statement> statements;

  std::string_view spelling(Span span) const {
    return std::string_view(text).substr(span.begin, span.size);
  }
  // Throws InputError: the label, `cause`, and the line of the text with a caret under `span`.
  [[noreturn]] void refuse(Span span, std::string_view cause) const;
};

Syntax parse(std::string label, std::string text);

bool is_operator(std::string_view name);
bool is_function(std::string_view name);

}  // namespace depthscope::scheme
