#include "scheme/forms.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

void need_ordinary(const Checked& formula, const Node& node) {
  if (node.form.is_earlier) {
    formula.refuse(node.token,
                   "`earlier` can only be passed to append, rms and if, or read with @, as in "
                   "softmax(earlier@w)@earlier");
  }
  if (node.form.rank > 2) {
    formula.refuse(node.token,
                   "a learned value with three axes can only be used on the right of @");
  }
}

Form of_choice(const Checked& formula, const Node& node) {
  const Form &a = formula.operand(node, 1).form, &b = formula.operand(node, 2).form;
  if (a.is_earlier != b.is_earlier || a.is_normalised != b.is_normalised || a.rank != b.rank) {
    formula.refuse(node.token, "the two cases of this if have different shapes");
  }
  if (!a.is_earlier) need_ordinary(formula, formula.operand(node, 1));
  if (a.is_earlier && (formula.operand(node, 0).reads & kReadsStep) != 0) {
    formula.refuse(node.token, "the rows of `earlier` cannot depend on t");
  }
  return {a.rank, a.has_tokens && b.has_tokens, a.is_earlier, a.is_appended || b.is_appended,
          a.is_normalised};
}

// The last axis of the left operand and the first of the right one are summed over.
Form of_product(const Checked& formula, const Node& node) {
  const Node &left = formula.operand(node, 0), &right = formula.operand(node, 1);
  if (left.form.is_earlier) need_rank(formula, right, 1, "a query to `earlier`");
  if (right.form.is_earlier) need_rank(formula, left, 1, "a weighting of `earlier`");
  if (!left.form.is_earlier) need_ordinary(formula, left);
  const int rank = left.form.rank + right.form.rank - 2;
  if (rank > 2) {
    formula.refuse(node.token,
                   "this has three axes, but a value can be at most a matrix per token");
  }
  return {std::max(rank, 1), left.form.has_tokens || right.form.has_tokens};
}

Form of_append(const Checked& formula, const Node& node) {
  Form form = formula.operand(node, 0).form;
  if (!form.is_earlier || form.is_normalised) {
    formula.refuse(node.token, "append adds a row to `earlier`: write append(earlier, x)");
  }
  if (form.is_appended) {
    formula.refuse(
        node.token,
        "assign each appended row before you append the next: earlier = append(earlier, x)");
  }
  need_rank(formula, formula.operand(node, 1), 1, "a row of `earlier`");
  form.is_appended = true;
  return form;
}

}  // namespace

void need_rank(const Checked& formula, const Node& node, int rank, std::string_view role) {
  need_ordinary(formula, node);
  // What is made of learned values alone is repeated as needed.
  if (node.form.rank == rank || (node.form.rank < rank && !node.form.has_tokens)) return;
  formula.refuse(node.token,
                 rank == 1 ? fmt::format("a matrix where {} must be a vector; combine the streams, "
                                         "as in a@x or mean(x, streams)",
                                         role)
                           : fmt::format("a vector where {} must be a matrix; spread it over the "
                                         "streams, as in outer(b, h) or x + h",
                                         role));
}

Form form_of(const Checked& formula, const Node& node) {
  if (node.op == Op::choice) return of_choice(formula, node);
  if (node.op == Op::matmul) return of_product(formula, node);
  if (node.op == Op::append) return of_append(formula, node);
  const Node& first = formula.operand(node, 0);
  Form form = first.form;
  if (node.op == Op::rms && form.is_earlier && !form.is_normalised) {
    form.is_normalised = true;
    return form;
  }
  for (int i = 0; i < node.arity; ++i) {
    const Node& operand = formula.operand(node, i);
    need_ordinary(formula, operand);
    form.rank = std::max(form.rank, operand.form.rank);
    form.has_tokens = form.has_tokens || operand.form.has_tokens;
  }
  const auto need_matrix = [&](std::string_view what) {
    if (form.rank == 2) return;
    formula.refuse(node.token, fmt::format("{} takes a matrix, and this is a vector", what));
  };
  switch (node.op) {
    case Op::branch:
      need_rank(formula, first, 1, "the input of f");
      return {1, true};
    case Op::outer:
      for (const int i : {0, 1}) need_rank(formula, formula.operand(node, i), 1, "a factor");
      return {2, form.has_tokens};
    case Op::transpose:
      return {2, form.has_tokens};
    case Op::flat:
      return {1, form.has_tokens};
    case Op::sum:
    case Op::mean:
      if (node.axis == Axis::features) return form;
      need_matrix("an operation over the axis `streams`");
      return {1, form.has_tokens};
    case Op::sinkhorn:
      need_matrix("sinkhorn");
      return form;
    default:
      return form;
  }
}

}  // namespace depthscope::scheme
