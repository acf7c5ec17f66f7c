// Several streams, learned matrices and earlier outputs: what is refused, and what is observed.
#include <fmt/format.h>

#include "base/error.hpp"
#include "support/catch.hpp"
#include "support/own_scheme.hpp"
#include "support/scheme_context.hpp"

namespace depthscope::scheme {
namespace {

// The message for a decoder of 10 blocks of width 64, or nothing if the definition is accepted.
std::string shape_refusal(const std::string& body, const Replacements& replacements = {}) {
  try {
    testing::own_scheme(body, replacements)->check_finite(testing::transformer(0, 10, 5));
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

TEST_CASE("shapes that do not fit are refused at their cause") {
  const std::string declarations = R"toml(
      stream_count = 4
      streams = ["y"]
      learn.a = { shape = [4], init = 1 }
      learn.c = { shape = [3], init = 1 }
      learn.W = { shape = ["d", 5], init = 0 }
      learn.T = { shape = ["d", 2, 2], init = 0 }
      )toml";
  // '$' stands before the character that the caret must point at.
  const std::vector<std::pair<std::string, std::string>> cases{
      {"x + f($x)", "a matrix where the input of f must be a vector"},
      {"$f(y)", "a vector where the new x must be a matrix"},
      {"x + f(c$@x)", "the last axis of [3] and the first of [4, 64]"},
      {"x + f(flat(x)$@W)", "the last axis of [256] and the first of [64, 5]"},
      {"x + f(y$@W)", "the input of f must be [64], but is [5]"},
      {"x + norm(y$@W) + f(y)", "the input of norm must be [64], but is [5]"},
      {"a$*x + f(y)", "the shapes [4] and [4, 64] do not fit"},
      {"$outer(c, f(y))", "the result must be [4, 64], but is [3, 64]"},
      {"x + outer($x, f(y))", "a factor must be a vector"},
      {"x$@T + f(y)", "three axes"},
      {"x + $T*f(y)", "can only be used on the right of @"},
      {"$sinkhorn(x@W, 3, 0)@x + f(y)", "square matrix of up to 32 rows, and this is [4, 5]"},
      {"sinkhorn(x@transpose(x), $101, 0)@x + f(y)", "whole number from 1 to 100"},
      {"x + $sum(y, streams)*f(y)", "takes a matrix"},
      {"x + sum(y$)*f(y)", "name the axis"},
      {"$if(l > 1, x, y) + f(y)", "different shapes"},
      {"x + $2@f(y)", "a number where a stream is needed"},
      {"x + $detach(f(y))", "did you mean 'stop_gradient'?"},
      {"x + tanh($earlier)@f(y)", "`earlier` can only be passed to"},
      {"x + f(c$@earlier)", "the last axis of [3] and the first of [1, 64]"},
      {"x + f(a@$append(x, y))", "append adds a row to `earlier`"},
      {"x + f(c@$append(append(earlier, y), y))",
       "assign each appended row before you append the next"},
      {"h = f(y); $earlier = earlier@h; x + h", "can only grow"},
      {"earlier = $if(t > 1, append(earlier, y), earlier); x + f(y)", "cannot depend on t"},
      {"v = earlier; earlier = append(v, y); earlier = $v; x + f(y)", "already been appended"},
  };
  for (auto [update, cause] : cases) {
    const size_t column = update.find('$');
    update.erase(column, 1);
    const std::string message = shape_refusal(fmt::format("{}update = '{}'", declarations, update));
    CHECK_THAT(message, Mentions(cause));
    CHECK_THAT(message,
               Mentions(fmt::format("\n    {}\n    {}^", update, std::string(column, ' '))));
  }
}

TEST_CASE("a shape that fits in most blocks is refused at the one where it does not") {
  CHECK_THAT(
      shape_refusal("base = 'denseformer'\nlearn.c = { shape = ['min(l + 1, 7)'], init = 0 }"),
      Mentions("[7] and the first of [8, 64], which differ at N = 10 in the decoder, l = 7"));
}

TEST_CASE("bad sizes and starts are refused with their key") {
  for (const char* n : {"0", "2.5", "33"}) {
    CHECK_THAT(shape_refusal("base = 'mhc'", {{"n", n}}), Mentions("a whole number from 1 to 32"));
  }
  CHECK(shape_refusal("base = 'mhc'", {{"n", "32"}}).empty());
  const std::vector<std::pair<std::string, std::string>> cases{
      {"stream_count = 'l'", "the same in every sublayer"},
      {"streams = 4", "set stream_count"},
      {"observe = 'x'", "define.mine.observe: a matrix where the result must be a vector"},
      {"final = 'norm(x)'", "define.mine.final: a matrix where the result must be a vector"},
      {"learn.B = { shape = 'matrix', init = 1 }", "or a list of sizes"},
      {"learn.B = { shape = [1, 1, 1, 1], init = 1 }", "one, two or three sizes"},
      {"learn.B = { shape = ['n'], gain = 1 }", "use `std`"},
      {"learn.B = { shape = ['n'], std = -1 }", "learn.B.std: cannot be negative"},
      {"learn.B = { shape = ['n'], init = 1, lr_scale = '1/0' }", "learn.B.lr_scale: 1 / 0"},
      {"learn.B = { shape = ['n'], init = '1/(j - 3)' }", "j = 3, k = 1"},
      {"learn.B = { shape = ['i'], init = 1, per = 'block' }", "must agree on its shape"},
      {"learn.W_m = { shape = [1e6, 1e6], init = 0 }", "at most 1073741824 entries"},
      {"let.n = 'j'", "unknown name 'j'"},
  };
  for (const auto& [line, part] : cases)
    CHECK_THAT(shape_refusal("base = 'hc'\n" + line), Mentions(part));
  CHECK_THROWS_WITH(builtin("hc", {{"n", "N"}})->check_finite(testing::transformer(2, 3)),
                    Mentions("the same number of streams"));
}

TEST_CASE("the rows of earlier are counted for each sublayer") {
  const auto rows = [](const char* name, const Replacements& replacements = {}) {
    return builtin(name, replacements)->earlier_rows(testing::transformer(0, 3), Stack::decoder);
  };
  CHECK(rows("attn-res") == std::vector{1, 2, 3, 4, 5, 6, 7});
  CHECK(rows("denseformer") == std::vector{1, 1, 2, 2, 3, 3, 4});
  CHECK(rows("attn-res-block", {{"groups", "2"}}) == std::vector{1, 1, 1, 1, 2, 2, 2});
  CHECK(rows("mhc").empty());
}

TEST_CASE("by default the statistics observe what final reads") {
  const auto observed = [](const std::string& final) {
    return testing::own_scheme("base = 'residual-dual'\nfinal = '" + final + "'")->observed();
  };
  CHECK(observed("2*norm(x)") == "x");
  CHECK(observed("norm(r)") == "r");
  CHECK(observed("x + norm(r)") == "x + norm(r)");
  CHECK(observed("norm(x - r/N)") == "x - r/N");
  CHECK(observed("x + log(r)") == "x + r");  // which could be NaN in the middle of a sound network
  CHECK(builtin("gated-residual")->observed() == "mean(x, streams)");
  for (const std::string& name : builtin_names()) CHECK(builtin(name)->observation_gap().empty());
}

TEST_CASE("an observed value that is not what reaches the head is pointed out") {
  const auto gap = [](const std::string& lines) {
    return testing::own_scheme("base = 'residual-dual'\n" + lines)->observation_gap();
  };
  CHECK_THAT(gap("observe = 'x'"), Mentions("`final` reads r, which the statistics leave out"));
  CHECK_THAT(gap("observe = 'x + r'\nfinal = 'r'"),
             Mentions("the statistics measure x, which `final` does not"));
  CHECK(gap("observe = 'x + r'").empty());
}

TEST_CASE("peri-ln is sandwich, and a study may still define a newer name") {
  CHECK(Catalogue().find("Peri_LN").name == "sandwich");
  CHECK(std::ranges::count(builtin_names(), "peri-ln") == 0);
  const Catalogue study(parse_definitions(
      "[define.peri-ln]\nbase = 'pre-ln'\n[define.hc]\nbase = 'post-ln'", "study.toml"));
  CHECK(fingerprint(study.find("peri-ln")) == fingerprint(study.find("pre-ln")));
  CHECK(fingerprint(study.find("hc")) == fingerprint(study.find("post-ln")));
}

}  // namespace
}  // namespace depthscope::scheme
