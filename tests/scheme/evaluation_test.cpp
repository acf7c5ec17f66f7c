#include <fmt/format.h>

#include <cmath>
#include <set>

#include "scheme/context.hpp"
#include "scheme/no_tensors.hpp"
#include "support/catch.hpp"
#include "support/own_scheme.hpp"
#include "support/random_rule.hpp"
#include "support/scheme_context.hpp"

namespace depthscope::scheme {
namespace {

using testing::own_scheme;
using testing::RandomRule;

// Streams are single numbers, and each call is written down.
class ScalarOps final : public NoTensors {
 public:
  std::vector<double> values{RandomRule::kX, RandomRule::kR};
  std::vector<double> parameters{RandomRule::kG, RandomRule::kS};
  std::string calls;

  Stream sum(const Sum& terms) override { return make("sum" + shown(terms), total(terms)); }
  Stream norm(int site, const Sum& terms) override {
    return make(fmt::format("norm{}{}", site, shown(terms)), RandomRule::norm(total(terms)));
  }
  Stream branch(Stream x) override {
    return make(fmt::format("f(#{})", x), RandomRule::branch(values.at(x)));
  }
  Stream learned(int index, Shape /*stored*/) override {
    return make("learned", parameters.at(index));
  }
  Stream expand(Stream x, Shape /*from*/, Shape /*to*/) override { return x; }
  Stream multiply(Stream x, Stream y) override {
    return make(fmt::format("#{}*#{}", x, y), values.at(x) * values.at(y));
  }
  Stream map(Function function, Stream stream, double c) override {
    const double x = values.at(stream);
    const std::array results{x + c,       std::pow(x, c), std::exp(x),
                             std::log(x), std::tanh(x),   std::max(x, 0.0)};
    return make(fmt::format("map(#{})", stream), results.at(static_cast<size_t>(function)));
  }
  bool choose(bool condition) override {
    calls += "choose ";
    return condition;
  }

 private:
  double total(const Sum& terms) const {
    return terms.a * values.at(terms.x) + (terms.y == kNoStream ? 0 : terms.b * values.at(terms.y));
  }
  static std::string shown(const Sum& terms) {
    if (terms.y == kNoStream) return fmt::format("({}#{})", terms.a, terms.x);
    return fmt::format("({}#{},{}#{})", terms.a, terms.x, terms.b, terms.y);
  }
  Stream make(const std::string& call, double value) {
    calls += call + " ";
    values.push_back(value);
    return static_cast<Stream>(values.size()) - 1;
  }
};

// x is #0, a second stream #1, and what the calls return #2 onwards.
std::string calls_of(const Scheme& scheme, const Place& place = {}) {
  ScalarOps ops;
  std::array<Stream, 2> streams{0, 1};
  scheme.update(place, streams, ops);
  return ops.calls + fmt::format("-> #{}", streams[0]);
}

std::string calls_of(const std::string& update, const Place& place = {}) {
  return calls_of(*own_scheme("learn.g.init = 0\nupdate = '''" + update + "'''"), place);
}

double value_of(const std::string& formula, const Place& place = {}) {
  return own_scheme("base = 'post-ln'\nlet.c = '" + formula + "'")->constant(0, place);
}

TEST_CASE("numbers follow the usual precedence") {
  CHECK(value_of("1 + 2*3 - 4/8") == 6.5);
  CHECK(value_of("8/4/2") == 1);
  CHECK(value_of("8 - 4 - 2") == 2);
  CHECK(value_of("2^3^2") == 512);
  CHECK(value_of("-2^2") == -4);
  CHECK(value_of("4^-0.5*3") == 1.5);
  CHECK(value_of("+1e3 + .5 + 2.") == 1002.5);
  CHECK(value_of("1 + 1 == 2") == 1);
  CHECK(value_of("(1 < 1) + 2*(1 <= 1) + 4*(1 > 1) + 8*(1 >= 1) + 16*(1 != 1)") == 10);
  CHECK(value_of("1 or 0 and 0") == 1);
  CHECK(value_of("not 1 > 2 and 5") == 1);
  CHECK(value_of("min(2, 3) + 10*max(2, 3) + 100*floor(2.9) + 1000*mod(-1, 3)") == 2232);
  CHECK(value_of("sqrt(9) + log(exp(2)) + relu(-1) + tanh(0)") == Approx(5));
  CHECK(value_of("sigmoid(log(3)) + 10*abs(-2) + silu(log(3))/log(3)") == Approx(21.5));
  CHECK(value_of("if(0, 1/0, 7)") == 7);
}

TEST_CASE("formulas read their place") {
  Context context = testing::transformer(3, 5);
  context.width = 16;
  context.ffn = 24;
  Place place = places_in(context, Stack::decoder, 4).at(1);
  place.step = 9;
  const std::map<std::string, double> expected{
      {"N", 5},        {"L", 15},     {"l", 4},          {"i", 11},         {"d", 16},
      {"d_ffn", 24},   {"t", 9},      {"N_enc", 3},      {"N_dec", 5},      {"is_attn", 0},
      {"is_cross", 1}, {"is_ffn", 0}, {"is_encoder", 0}, {"is_decoder", 1}, {"two_stacks", 1}};
  for (const auto& [name, value] : expected) {
    INFO(name);
    CHECK(value_of(name, place) == value);
  }
}

TEST_CASE("constants may come in any order, and replacing one moves those that read it") {
  const std::string body = "base = 'post-ln'\nlet = { a = 'z + 1', m = '2*a', z = 3 }";
  CHECK(own_scheme(body)->constant(1, {}) == 8);
  CHECK(own_scheme(body, {{"z", "d/8"}, {"absent", "1"}})->constant(1, {}) == 18);
  CHECK(own_scheme(body, {{"z", "Default"}})->constant(1, {}) == 8);
}

TEST_CASE("scaling and adding reach the model as one call") {
  CHECK(calls_of("norm(3*x + f(x))") == "f(#0) norm0(3#0,1#2) -> #3");
  CHECK(calls_of("x + f(norm(x))") == "norm0(1#0) f(#2) sum(1#0,1#3) -> #4");
  CHECK(calls_of("3*norm(x) + f(x)") == "norm0(1#0) f(#0) sum(3#2,1#3) -> #4");
  CHECK(calls_of("norm((x - f(x)*3)/2)") == "f(#0) norm0(0.5#0,-1.5#2) -> #3");
  CHECK(calls_of("x + 2*g*f(x)") == "learned f(#0) #2*#3 sum(1#0,2#4) -> #5");
  CHECK(calls_of("h = 3*x + f(x); norm(h)") == "f(#0) norm0(3#0,1#2) -> #3");
  CHECK(calls_of(*builtin("deepnorm", {{"alpha", "1"}, {"beta", "1"}})) ==
        calls_of(*builtin("post-ln")));
}

TEST_CASE("a definition's own names shadow the language's") {
  const std::string plain = calls_of("h = f(x); c = 2; x + c*h");
  for (const char* word :
       {"earlier", "sum", "mean", "rms", "softmax", "sigmoid", "abs", "append", "outer", "flat",
        "j", "k", "streams", "features", "N", "t", "f", "norm", "if"}) {
    INFO(word);
    CHECK(calls_of(fmt::format("{0} = f(x); c = 2; x + c*{0}", word)) == plain);
    CHECK(calls_of(fmt::format("h = f(x); {0} = 2; x + {0}*h", word)) == plain);
    CHECK(calls_of(*own_scheme(fmt::format("let.{0} = 2\nupdate = 'x + {0}*f(x)'", word))) ==
          plain);
  }
}

TEST_CASE("a definition shadows a built-in scheme, and may build on it") {
  const Catalogue catalogue(
      parse_definitions("[define.deepnorm]\nbase = 'deepnorm'\nupdate = 'x + f(x)'", "study.toml"));
  CHECK(calls_of(*compile(catalogue.find("deepnorm"))) == calls_of("x + f(x)"));
  CHECK(compile(catalogue.find("deepnorm"))->constant_names() ==
        builtin("deepnorm")->constant_names());
}

TEST_CASE("a named value is computed once") {
  CHECK(calls_of("h = x + f(x); h + norm(h)") ==
        "f(#0) sum(1#0,1#2) norm0(1#3) sum(1#3,1#4) -> #5");
}

TEST_CASE("the calls do not depend on a coefficient's value") {
  CHECK(calls_of("x + t*f(1*x)") == "sum(1#0) f(#2) sum(1#0,0#3) -> #4");
}

TEST_CASE("a line break can end a statement, or continue one") {
  CHECK(calls_of("\r\nk = 2\r\nh = f(x)\r\n  + x\r\nnorm(k*h);\r\n") ==
        "f(#0) norm0(2#2,2#0) -> #3");
}

TEST_CASE("only the chosen arm runs, and the model is asked about steps") {
  const std::string update = "if(l > 1, norm(f(x)), if(t > 0, norm(f(x)), f(x)))";
  CHECK(calls_of(update, {.block = 2}) == "f(#0) norm0(1#2) -> #3");
  CHECK(calls_of(update, {.step = 1}) == "choose f(#0) norm1(1#2) -> #3");
  CHECK(calls_of(update) == "choose f(#0) -> #2");
}

TEST_CASE("signatures part the sublayers that differ, and no others") {
  const auto signatures = [](const Scheme& scheme) {
    std::set<uint64_t> seen;
    for (int64_t block = 1; block <= 8; ++block) {
      seen.insert(
          scheme.signature(places_in(testing::transformer(0, 8), Stack::decoder, block)[0]));
    }
    CHECK(scheme.varies_by_block() == (seen.size() > 1));
    return seen.size();
  };
  CHECK(signatures(*builtin("ln-scaling")) == 1);
  CHECK(signatures(*builtin("b2t")) == 1);
  CHECK(signatures(*builtin("mix-ln")) == 2);
  CHECK(signatures(*own_scheme("base = 'mix-ln'\ninner_norm = 'mod(l, 2)'")) == 4);
  CHECK(signatures(*own_scheme("update = 'k = l - 1; if(k, norm(x), x) + f(x)'")) == 2);
  CHECK(signatures(*own_scheme("update = 'if(t > l, norm(x), x) + f(x)'")) == 1);
}

TEST_CASE("random rules give what their equations give") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    Place place = places_in(testing::transformer(0, 3), Stack::decoder, 1 + seed % 3)[seed % 2];
    place.step = seed % 5;
    const RandomRule rule(seed, place);
    INFO(rule.definition);
    const auto scheme = own_scheme(rule.definition);
    ScalarOps ops;
    if (!scheme->learned().empty() && scheme->learned()[0].name == "s") {
      ops.parameters = {RandomRule::kS};
    }
    std::array<Stream, 2> streams{0, 1};
    scheme->update(place, streams, ops);
    CHECK(ops.values.at(streams[0]) == Approx(rule.new_x).epsilon(1e-12).margin(1e-12));
    CHECK(ops.values.at(streams[1]) == Approx(rule.new_r).epsilon(1e-12).margin(1e-12));
  }
}

}  // namespace
}  // namespace depthscope::scheme
