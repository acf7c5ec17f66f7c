#include "scheme/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/names.hpp"
#include "scheme/forms.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

constexpr int kNoCall = -1;

// What a name stands for: the checked fields of a node that mentions it.
struct Meaning {
  Op op;
  int index;
  bool stream;
  unsigned reads;
  Form form = {};
};

// Nodes come after their operands, so one pass in order needs no recursion.
class Checker {
 public:
  Checker(Checked& formula, Role role, const Program& program)
      : formula_(formula), role_(role), program_(program), calls_(formula.nodes.size(), kNoCall) {
    // A definition's own names come later, and so shadow these.
    if (is_rule()) names_["earlier"] = {Op::earlier, 0, true, 0, {2, true, true}};
    for (int i = 0; i < std::ssize(kVariables); ++i) {
      if (kVariables[i].reads == kReadsEntry && role != Role::start) continue;
      names_[kVariables[i].name] = {Op::variable, i, false, kVariables[i].reads};
    }
    for (int i = 0; i < std::ssize(program.constants); ++i) {
      names_[program.constant_names[i]] = {Op::constant, i, false, program.constants[i].reads};
    }
    for (int i = 0; i < std::ssize(program.learned); ++i) {
      names_[program.learned[i].name] = {Op::learned, i, true, 0, {program.learned[i].rank}};
    }
    for (int i = 0; i < std::ssize(program.streams); ++i) {
      names_[program.streams[i]] = {Op::slot, i, true, 0, {rank_of_stream(i), true}};
    }
  }

  void run() {
    int node = 0;
    int call = kNoCall;
    for (int s = 0; s < std::ssize(formula_.statements); ++s) {
      const Statement& statement = formula_.statements[s];
      if (!is_rule() && (s > 0 || statement.target.size > 0)) {
        formula_.refuse(span_of(statement), "this must be a single expression, with no '=' or ';'");
      }
      for (; node <= statement.root; ++node) check_node(node);
      call = one_call(call, calls_[statement.root]);
      if (is_rule()) assign(s);
    }
    if (role_ == Role::update && call == kNoCall) {
      formula_.refuse({},
                      "f is never called; a sublayer must call its residual branch f exactly once");
    }
    if (is_rule()) find_outputs();
  }

 private:
  bool is_rule() const { return role_ >= Role::update; }
  int rank_of_stream(size_t stream) const { return stream == 0 && program_.stream_count ? 2 : 1; }
  const Node& operand(const Node& node, int i) const { return formula_.operand(node, i); }
  Span span_of(const Statement& statement) const {
    return statement.target.size > 0 ? statement.target : formula_.nodes[statement.root].token;
  }

  void need_stream(const Node& node, std::string_view reason) const {
    if (node.stream) return;
    formula_.refuse(node.token, fmt::format("a number where a stream is needed: {}", reason));
  }
  void need_number(const Node& node, std::string_view reason) const {
    if (!node.stream) return;
    formula_.refuse(node.token, fmt::format("a stream where a number is needed: {}", reason));
  }
  void count(int& seen, int limit, const Node& node, std::string_view what) const {
    if (++seen <= limit) return;
    formula_.refuse(node.token, fmt::format("a formula has at most {} {}", limit, what));
  }

  // The call of f in two parts that both run.
  int one_call(int first, int second) const {
    if (first != kNoCall && second != kNoCall) {
      formula_.refuse(formula_.nodes[second].token,
                      "f is called twice; to use its result twice, name it: h = f(x); ...");
    }
    return std::max(first, second);
  }

  void check_node(int at) {
    Node& node = formula_.nodes[at];
    for (int i = 0; i < node.arity; ++i) {
      node.stream = node.stream || operand(node, i).stream;
      node.reads |= operand(node, i).reads;
      if (node.op != Op::choice) calls_[at] = one_call(calls_[at], calls_[node.operands[i]]);
    }
    if (node.op == Op::name) return resolve(node);
    check_operands(at);
    if (node.stream) node.form = form_of(formula_, node);
  }

  // Which of them must be numbers, and which tensors.
  void check_operands(int at) {
    Node& node = formula_.nodes[at];
    const std::string_view text = formula_.spelling(node.token);
    if (node.op >= Op::stop_gradient) {
      for (int i = 0; i < node.arity; ++i) {
        if (node.op == Op::sinkhorn && i > 0) {
          need_number(operand(node, i),
                      "sinkhorn takes a matrix, a number of rounds and an epsilon");
        } else {
          need_stream(operand(node, i), fmt::format("'{}' takes tensors", text));
        }
      }
      return;
    }
    switch (node.op) {
      case Op::choice:
        return check_choice(at);
      case Op::branch:
        if (role_ != Role::update) formula_.refuse(node.token, "only `update` can call f");
        calls_[at] = one_call(calls_[at], at);
        return need_stream(operand(node, 0), "f takes a stream, such as x");
      case Op::norm:
        node.index = norm_sites_;
        count(norm_sites_, kMaxNormSites, node, "norms");
        return need_stream(operand(node, 0), "norm takes a stream, such as x");
      case Op::power:
        return need_number(operand(node, 1), "an exponent must be a number");
      case Op::negate:
      case Op::add:
      case Op::subtract:
      case Op::multiply:
      case Op::divide:
      case Op::sqrt:
      case Op::log:
      case Op::exp:
      case Op::tanh:
      case Op::relu:
      case Op::sigmoid:
      case Op::silu:
      case Op::abs:
        return;
      default:
        for (int i = 0; i < node.arity; ++i) {
          need_number(operand(node, i), fmt::format("'{}' takes numbers", text));
        }
    }
  }

  void resolve(Node& node) {
    const std::string_view name = formula_.spelling(node.token);
    const auto found = names_.find(name);
    if (found == names_.end()) refuse_unknown(node.token);
    const Meaning& meaning = found->second;
    node.op = meaning.op;
    node.index = meaning.index;
    node.stream = meaning.stream;
    node.form = meaning.form;
    node.reads = meaning.reads;
    formula_.reads |= node.reads;
    if (!is_rule()) need_number(node, "only `update`, `final` and `observe` can read streams");
    if (role_ == Role::observe && (node.op == Op::learned || node.op == Op::earlier)) {
      formula_.refuse(node.token, "`observe` can read streams and numbers only");
    }
    if (!is_rule() && role_ != Role::constant && (node.reads & kReadsStep) != 0) {
      formula_.refuse(node.token, fmt::format("'{}' changes during training, but this formula is "
                                              "evaluated only once, before the first step",
                                              name));
    }
    if (node.op == Op::slot) ++uses_[node.index];
    if (node.op == Op::slot && node.index < kMaxStreams) formula_.streams_read.set(node.index);
    if (node.op == Op::learned) formula_.learned_read.set(node.index);
    if (node.op == Op::earlier) formula_.reads_earlier = true;
    if (node.op == Op::constant) {
      formula_.constants |= program_.constants[node.index].constants;
      formula_.constants.set(node.index);
    }
  }

  [[noreturn]] void refuse_unknown(Span token) const {
    const std::string_view name = formula_.spelling(token);
    if (is_function(name)) {
      formula_.refuse(token, fmt::format("'{0}' is a function: write {0}(...)", name));
    }
    std::vector<std::string> known;
    for (const auto& entry : names_) {
      // Any letter is one edit from any other: only a change of case is a likely slip.
      if (name.size() > 1 || folded(entry.first) == folded(name)) known.emplace_back(entry.first);
    }
    const std::string suggestion = did_you_mean(name, known);
    formula_.refuse(token, fmt::format("unknown name '{}'{}", name,
                                       suggestion.empty() ? "; declare it in let, learn or streams"
                                                          : suggestion));
  }

  void check_choice(int at) {
    const Node& node = formula_.nodes[at];
    const Node& condition = operand(node, 0);
    need_number(condition, "a condition must be a number");
    if (!node.stream) return;
    if (role_ == Role::observe)
      formula_.refuse(node.token, "`observe` cannot use an if to choose between streams");
    for (const int arm : {1, 2})
      need_stream(operand(node, arm), "the other case of this if is a stream");
    calls_[at] = calls_[node.operands[1]];
    if ((calls_[at] == kNoCall) != (calls_[node.operands[2]] == kNoCall)) {
      formula_.refuse(operand(node, calls_[at] == kNoCall ? 1 : 2).token,
                      "f is never called in this case of the if, but is in the other; write 0*f(x) "
                      "to switch it off");
    }
    count(choices_, kMaxChoices, node, "ifs that choose between streams");
    if ((condition.reads & kReadsStep) != 0) {
      count(step_choices_, kMaxStepChoices, node,
            "ifs that choose between streams and depend on the step t");
    } else {
      formula_.fixed_conditions.push_back(node.operands[0]);
    }
  }

  void assign(int s) {
    Statement& statement = formula_.statements[s];
    const Node& value = formula_.nodes[statement.root];
    const bool named = statement.target.size > 0;
    if (!named && s + 1 < std::ssize(formula_.statements)) {
      formula_.refuse(value.token, "every statement except the last must start with 'name ='");
    }
    const std::string_view name = named ? formula_.spelling(statement.target) : "x";
    const auto found = names_.find(name);
    const bool declared = found != names_.end() &&
                          (found->second.op == Op::constant || found->second.op == Op::learned);
    if (declared || is_operator(name)) {
      formula_.refuse(statement.target, fmt::format("'{}' is taken; choose another name", name));
    }
    if (std::count(program_.streams.begin(), program_.streams.end(), name) != 0) {
      need_stream(value, fmt::format("this is the new value of {}", name));
    }
    Form form = value.form;
    // A formula that has not read `earlier` may use the name for a value of its own.
    statement.keeps = name == "earlier" && formula_.reads_earlier;
    if (statement.keeps) {
      if (role_ != Role::update || !form.is_earlier || form.is_normalised) {
        formula_.refuse(statement.target,
                        "`earlier` can only grow, in `update`: earlier = append(earlier, x)");
      }
      form.is_appended = false;
      ++uses_[kMaxStreams + s];
    } else if (form.rank > 2) {
      need_rank(formula_, value, 2, "a named value");
    }
    names_[name] = {Op::slot, kMaxStreams + s, value.stream, value.reads, form};
  }

  void find_outputs() {
    for (int slot = 0; slot < kSlots; ++slot) formula_.deferred[slot] = uses_[slot] == 1;
    const size_t outputs = role_ != Role::update ? 1 : program_.streams.size();
    for (size_t i = 0; i < outputs; ++i) {
      const int slot = names_.at(program_.streams[i]).index;
      formula_.outputs[i] = slot;
      formula_.deferred[slot] = false;
      ++uses_[slot];
      if (slot < kMaxStreams) continue;
      need_rank(formula_, formula_.nodes[formula_.statements[slot - kMaxStreams].root],
                role_ == Role::update ? rank_of_stream(i) : 1,
                role_ == Role::update ? "the new " + program_.streams[i] : "the result");
    }
    for (int s = 0; s < std::ssize(formula_.statements); ++s) {
      if (uses_[kMaxStreams + s] > 0) continue;
      formula_.refuse(span_of(formula_.statements[s]),
                      "this value is never used; to carry it to the next sublayer, list its name "
                      "in streams");
    }
  }

  Checked& formula_;
  const Role role_;
  const Program& program_;
  std::map<std::string_view, Meaning> names_;
  std::vector<int> calls_;  // for each node, a node under it that calls f
  std::array<int, kSlots> uses_{};
  int norm_sites_ = 0;
  int choices_ = 0;
  int step_choices_ = 0;
};

}  // namespace

Checked check(Syntax syntax, Role role, const Program& program) {
  Checked formula;
  static_cast<Syntax&>(formula) = std::move(syntax);
  Checker(formula, role, program).run();
  return formula;
}

bool is_reserved(std::string_view name) { return name == "x" || is_operator(name); }

}  // namespace depthscope::scheme
