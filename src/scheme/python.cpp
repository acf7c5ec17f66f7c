#include "scheme/python.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

// Python's keywords; the module's own names; and the attributes of nn.Module.
const std::set<std::string>& reserved_words() {
  static const std::set<std::string> words = [] {
    std::istringstream text(
        "False None True as assert async await break class continue def del elif else except "
        "finally for from global import in is lambda nonlocal pass raise return try while with "
        "yield if "
        "Final MATRICES Place Stack Sublayer ValueError call_out_proj enumerate expose_out_proj f "
        "isinstance last layer_of len list map max min range sum type zip "
        "abs append arguments bool dataclass embeddings eps float inner_norm int kind math nn "
        "normalise observe observed_streams plain_norm other_blocks p parameter per_token property "
        "rms scales "
        "self shared sinkhorn "
        "start super "
        "str sublayer tokens torch blocks "
        "T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda "
        "double dump_patches eval extra_repr forward half ipu modules mtia parameters "
        "requires_grad_ share_memory state_dict to to_empty train training type xpu zero_grad");
    return std::set<std::string>(std::istream_iterator<std::string>(text), {});
  }();
  return words;
}

bool is_reserved_in_python(const std::string& name) {
  const bool is_norm =
      name.starts_with("norm") && name.find_first_not_of("0123456789", 4) == std::string::npos;
  // A definition's constants share the class Place with the variables, which they may shadow.
  const bool is_variable = std::ranges::any_of(kVariables, [&](const Variable& variable) {
    return variable.name == name && variable.reads != kReadsEntry;
  });
  return is_norm || is_variable || reserved_words().contains(name);
}

// These start the other attributes of nn.Module.
bool has_reserved_start(std::string_view name) {
  constexpr std::array kStarts{"_", "get_", "set_", "load_", "named_", "register_"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return name.starts_with(start); });
}

std::string_view target_of(const Checked& rule, const Statement& statement) {
  return statement.target.size > 0 ? rule.spelling(statement.target) : "x";
}

}  // namespace

Python::Python(const Program& program) : program_(program) {
  taken_.insert(program.constant_names.begin(), program.constant_names.end());
  taken_.insert(program.streams.begin(), program.streams.end());
  for (const Learned& learned : program.learned) taken_.insert(learned.name);
  for (const Checked* rule : {&program.update, &program.final}) {
    for (const Statement& statement : rule->statements) taken_.emplace(target_of(*rule, statement));
  }
}

std::string Python::unused_like(std::string name) {
  while (is_reserved_in_python(name) || !taken_.insert(name).second) name += '_';
  return name;
}

const std::string& Python::identifier(std::string_view name) {
  const auto [entry, is_new] = identifiers_.try_emplace(std::string(name), name);
  std::string& spelt = entry->second;
  if (is_new && has_reserved_start(name)) {
    spelt = unused_like("my_" + spelt);
  } else if (is_new && is_reserved_in_python(spelt)) {
    spelt = unused_like(spelt);
  }
  return spelt;
}

// A name that is given to a number a second time becomes a new one, because fixed_numbers() and
// conditions() need all of its values at once.
const std::string& Python::slot_name(const Checked& rule, int slot) {
  if (slot < kMaxStreams) return identifier(program_.streams[slot]);
  const auto statement = rule.statements.begin() + (slot - kMaxStreams);
  const std::string_view name = target_of(rule, *statement);
  const bool is_repeated = std::any_of(rule.statements.begin(), statement, [&](const auto& other) {
    return target_of(rule, other) == name;
  });
  if (rule.nodes[statement->root].stream || !is_repeated) return identifier(name);
  std::string& spelt = number_slots_[{&rule, slot}];
  if (spelt.empty()) spelt = unused_like(identifier(name));
  return spelt;
}

std::string Python::norm_name(int site) {
  return site == 0 ? "norm" : fmt::format("norm{}", site + 1);
}

std::string Python::helper(const std::string& name, const std::string& arguments) {
  used_.insert(name);
  return fmt::format("{}({})", name, arguments);
}

std::string Python::number(const Checked& formula) { return text_of(formula, formula.root()).text; }

std::vector<std::string> Python::statements(const Checked& rule) {
  const bool is_update = &rule == &program_.update;
  used_.erase("tokens");
  std::vector<std::string> lines;
  int slot = kMaxStreams;
  for (const Statement& statement : rule.statements) {
    const auto output = std::ranges::find(rule.outputs, slot);
    const bool is_matrix = is_update && output == rule.outputs.begin() && program_.stream_count;
    std::string value;
    if (output == rule.outputs.end()) {
      value = text_of(rule, statement.root).text;
    } else {
      const std::string rows = is_matrix ? "int(" + number(*program_.stream_count) + "), " : "";
      value = for_each_token(rule, statement.root, rows + "p.d");
    }
    const bool returns = !is_update && output != rule.outputs.end();
    lines.push_back(returns ? "return " + value : slot_name(rule, slot) + " = " + value);
    ++slot;
  }
  if (uses("tokens")) {
    lines.insert(lines.begin(),
                 fmt::format("tokens = x.shape[:{}]", program_.stream_count ? -2 : -1));
  }
  return lines;
}

std::vector<std::string> Python::fixed_numbers(const Checked& rule) {
  std::vector<std::string> lines;
  for (int s = 0; s < std::ssize(rule.statements); ++s) {
    const int root = rule.statements[s].root;
    if (rule.nodes[root].stream || (rule.nodes[root].reads & kReadsStep) != 0) continue;
    lines.push_back(slot_name(rule, kMaxStreams + s) + " = " + text_of(rule, root).text);
  }
  return lines;
}

// Operands come before their node, so going backwards hands each node's condition down to them.
std::vector<std::string> Python::conditions(const Checked& rule) {
  std::vector<std::string> conditions(rule.nodes.size());
  for (size_t at = rule.nodes.size(); at-- > 0;) {
    const Node& node = rule.nodes[at];
    for (int i = 0; i < node.arity; ++i) conditions[node.operands[i]] = conditions[at];
    if (node.op != Op::choice || !node.stream || (rule.operand(node, 0).reads & kReadsStep) != 0)
      continue;
    const Text holds = text_of(rule, node.operands[0]);
    const std::string before = conditions[at].empty() ? "" : conditions[at] + " and ";
    conditions[node.operands[1]] = before + holds.within(kAnd);
    conditions[node.operands[2]] = before + "not " + holds.within(kSum);
  }
  return conditions;
}

std::string Python::for_each_token(const Checked& formula, int at, const std::string& sizes) {
  const Text value = text_of(formula, at);
  if (formula.nodes[at].form.has_tokens) return value.text;
  used_.insert("tokens");
  return fmt::format("{}.expand(*tokens, {})", value.within(kAtom), sizes);
}

auto Python::text_of(const Checked& formula, int at) -> Text {
  const Node& node = formula.nodes[at];
  if (node.arity == 0) return name_of(formula, node);
  const auto operand = [&](int i) { return text_of(formula, node.operands[i]); };
  switch (node.op) {
    // clang-format off
    case Op::add: return infix(formula, node, "+", kSum);
    case Op::subtract: return infix(formula, node, "-", kSum);
    case Op::multiply: return infix(formula, node, "*", kProduct);
    case Op::divide: return infix(formula, node, "/", kProduct);
    case Op::power: return {operand(0).within(kAtom) + " ** " + operand(1).within(kSign), kPower};
    case Op::negate: return {"-" + operand(0).within(kSign), kSign};
    // clang-format on
    case Op::choice:
      return {fmt::format("{} if {} else {}", operand(1).within(kOr), operand(0).within(kOr),
                          operand(2).text),
              kIf};
    default:
      return node.stream ? of_tensors(formula, node) : of_numbers(formula, node);
  }
}

auto Python::name_of(const Checked& formula, const Node& node) -> Text {
  switch (node.op) {
    case Op::literal:
      return {fmt::to_string(node.value)};
    case Op::variable: {
      const std::string name(kVariables[node.index].name);
      used_.insert(name);
      return {kVariables[node.index].reads == kReadsEntry ? name : "p." + name};
    }
    case Op::constant:
      return {"p." + identifier(program_.constant_names[node.index])};
    case Op::learned:
      return {"self." + identifier(program_.learned[node.index].name)};
    case Op::earlier:
      return {"earlier"};
    default:
      return {slot_name(formula, node.index)};
  }
}

auto Python::infix(const Checked& formula, const Node& node, const char* symbol,
                   Precedence precedence) -> Text {
  const auto operand = [&](int i, int lowest) {
    const Text text = text_of(formula, node.operands[i]);
    const Node& own = formula.operand(node, i);
    if (own.stream && own.op != Op::learned && own.form.rank < node.form.rank)
      return text.within(kAtom) + ".unsqueeze(-2)";
    // PyTorch subtracts no bool, and a name or an `if` may stand for one.
    const bool may_be_bool = text.is_bool || own.op == Op::slot || own.op == Op::constant ||
                             own.op == Op::variable || own.op >= Op::min;
    const bool converts = node.op == Op::subtract && node.stream && !own.stream && may_be_bool;
    return converts ? "float(" + text.text + ")" : text.within(lowest);
  };
  const bool compares = precedence == kComparison;
  return {fmt::format("{} {} {}", operand(0, compares ? kSum : precedence), symbol,
                      operand(1, precedence + 1)),
          precedence, compares};
}

auto Python::of_numbers(const Checked& formula, const Node& node) -> Text {
  const std::string name(formula.spelling(node.token));
  if (node.op >= Op::less && node.op <= Op::not_equal) {
    return infix(formula, node, name.c_str(), kComparison);
  }
  if (node.op == Op::mod) return infix(formula, node, "%", kProduct);
  const Text a = text_of(formula, node.operands[0]);
  const Text b = node.arity > 1 ? text_of(formula, node.operands[1]) : Text{};
  switch (node.op) {
    case Op::logical_and:
    case Op::logical_or: {
      const Precedence precedence = node.op == Op::logical_or ? kOr : kAnd;
      const std::string text = fmt::format("{} {} {}", a.within(precedence), name, b.within(kNot));
      // Python's operators give one of their operands, where ours give 0 or 1.
      return a.is_bool && b.is_bool ? Text{text, precedence, true}
                                    : Text{"bool(" + text + ")", kAtom, true};
    }
    case Op::logical_not:
      return {"not " + a.within(kSum), kNot, true};
    case Op::relu:
      return {fmt::format("max({}, 0)", a.text)};
    case Op::abs:
      return {fmt::format("abs({})", a.text)};
    case Op::min:
    case Op::max:
      return {fmt::format("{}({}, {})", name, a.text, b.text)};
    case Op::sigmoid:
    case Op::silu:
      return {fmt::format("nn.functional.{}(torch.tensor({}, dtype=torch.float64)).item()", name,
                          a.text)};
    default:
      return {fmt::format("math.{}({})", name, a.text)};
  }
}

auto Python::of_tensors(const Checked& formula, const Node& node) -> Text {
  const int first = node.operands[0], second = node.operands[1];
  const std::string name(formula.spelling(node.token));
  const bool is_matrix = formula.nodes[first].form.rank == 2;
  const auto argument = [&](int at) { return text_of(formula, at).text; };
  const auto method = [&](const std::string& call) {
    return Text{text_of(formula, first).within(kAtom) + "." + call};
  };
  switch (node.op) {
    case Op::branch:
      return {fmt::format("self.f({}, **arguments)", for_each_token(formula, first, "p.d"))};
    case Op::norm:
      return {fmt::format(
          "{}({})", &formula == &program_.observe ? "plain_norm" : "self." + norm_name(node.index),
          for_each_token(formula, first, is_matrix ? "-1, p.d" : "p.d"))};
    case Op::matmul:
      return matmul(formula, node);
    case Op::outer:
      return {helper("per_token",
                     fmt::format(R"("i,k->ik", {}, {})", argument(first), argument(second)))};
    case Op::rms:
      return {helper("rms", argument(first) + ", p.eps")};
    case Op::sinkhorn:
      return {helper("sinkhorn", fmt::format("{}, {}, {}", argument(first), argument(second),
                                             argument(node.operands[2])))};
    case Op::append:
      return {helper("append", argument(first) + ", " + for_each_token(formula, second, "p.d"))};
    case Op::stop_gradient:
      return method("detach()");
    case Op::transpose:
      return method(is_matrix ? "mT" : "unsqueeze(-1)");
    case Op::flat:
      return is_matrix ? method("flatten(-2)") : text_of(formula, first);
    case Op::sum:
    case Op::mean:
      return method(name + (node.axis == Axis::streams ? "(-2)" : "(-1, keepdim=True)"));
    case Op::softmax:
      return method("softmax(-1)");
    case Op::silu:
      return {fmt::format("nn.functional.silu({})", argument(first))};
    default:
      return {fmt::format("torch.{}({})", name, argument(first))};
  }
}

auto Python::matmul(const Checked& formula, const Node& node) -> Text {
  const Node &left = formula.operand(node, 0), &right = formula.operand(node, 1);
  const Text a = text_of(formula, node.operands[0]), b = text_of(formula, node.operands[1]);
  if (right.form.rank == 3) return {fmt::format("torch.tensordot({}, {}, dims=1)", a.text, b.text)};
  if (right.op == Op::learned && right.form.rank == 2) {
    return {a.within(kProduct) + " @ " + b.text, kProduct};
  }
  const char *i = left.form.rank == 2 ? "i" : "", *k = right.form.rank == 2 ? "k" : "";
  const std::string product =
      helper("per_token", fmt::format(R"("{0}j,j{1}->{0}{1}", {2}, {3})", i, k, a.text, b.text));
  return {left.form.rank + right.form.rank == 2 ? product + ".unsqueeze(-1)" : product};
}

}  // namespace depthscope::scheme
