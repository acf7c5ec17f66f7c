#include <fmt/format.h>

#include <random>

#include "base/error.hpp"
#include "support/catch.hpp"
#include "support/own_scheme.hpp"
#include "support/scheme_context.hpp"

namespace depthscope::scheme {
namespace {

const Context kTenBlocks = testing::transformer(0, 10, 50);

// The message, or nothing if the definition is accepted.
std::string refusal(const std::string& body, const Context& context = kTenBlocks,
                    const Replacements& replacements = {}) {
  try {
    testing::own_scheme(body, replacements)->check_finite(context);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

std::string rule(const std::string& update) { return "update = '''" + update + "'''\n"; }

void check_has(const std::string& message, const std::string& part) {
  CHECK_THAT(message, Mentions(part));
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += fmt::format(fmt::runtime(text), i);
  return result;
}

TEST_CASE("a message has the file, line, key, cause and a caret") {
  CHECK(refusal("let.alpha = 2\nupdate = 'norm(alhpa*x + f(x))'") ==
        "study.toml:3: define.mine.update: unknown name 'alhpa'; did you mean 'alpha'?\n"
        "    norm(alhpa*x + f(x))\n"
        "         ^");
  CHECK(refusal("base = 'deepnorm'", kTenBlocks, {{"alpha", "1 + 1/(N - 10)"}}) ==
        "--set alpha for mine: 1 / 0 is not finite at N = 10 in the decoder\n"
        "    1 + 1/(N - 10)\n"
        "         ^");
  check_has(refusal(rule("h = f(x)\r\n\tx + hh\r\n")), "\n     x + hh\n         ^");
}

TEST_CASE("a bad rule is refused at its cause") {
  // '@' stands before the character that the caret must point at.
  const std::vector<std::pair<std::string, std::string>> cases{
      {"norm@(x + f(x)", "'(' is never closed"},
      {"x + f(x)@)", "')' closes nothing"},
      {"x + f(x) +@", "ends where a value is needed"},
      {"@", "ends where a value is needed"},
      {"x + @* f(x)", "a value is needed before '*'"},
      {"2@x + f(x)", "write * to multiply"},
      {"@N(x + f(x))", "write * to multiply"},
      {"N@**2*f(x)", "write ^"},
      {"@\xCE\xB1*x + f(x)", "ASCII"},
      {"x + f(x) @# skip", "no meaning"},
      {"@1e999*f(x)", "beyond the range"},
      {"x + @F(x)", "did you mean 'f'?"},
      {"@LN(x + f(x))", "write 'norm'"},
      {"@n*x + f(x)", "did you mean 'N'?"},
      {"@y + f(x)", "declare it in"},
      {"@norm + f(x)", "is a function"},
      {"@min(1)*f(x)", "takes 2 arguments, not 1"},
      {"if(l @= 1, x, x) + f(x)", "write =="},
      {"(1 < l @< 3)*f(x)", "do not chain"},
      {"x + f(@N)", "a number where a stream is needed"},
      {"norm(@2) + f(x)", "a number where a stream is needed"},
      {"if(l, x, @0) + f(x)", "a number where a stream is needed"},
      {"h = f(x); x = @2", "a number where a stream is needed"},
      {"if(@x, x, x) + f(x)", "a stream where a number is needed"},
      {"2^@f(x)", "a stream where a number is needed"},
      {"max(0, @f(x))", "a stream where a number is needed"},
      {"@norm(x)", "f is never called"},
      {"if(l > 1, f(x), @x)", "f is never called in this case of the if"},
      {"f(x) + @f(x)", "f is called twice"},
      {"@f(f(x))", "f is called twice"},
      {"h = f(x); h + @f(h)", "f is called twice"},
      {"@h = f(x); norm(x)", "never used"},
      {"@f(x); x", "every statement except the last"},
      {"@and = f(x); x", "'and' is taken"},
      {"x + @log(l - 1)*f(x)", "log(0) is not finite at N = 10 in the decoder, l = 1"},
      {"x + f(x)@/(i - 13)", "not finite at N = 10 in the decoder, l = 7, attn (i = 13)"},
      {"x + 1@/(t - 37)*f(x)", "t = 37"},
      {"k = (-N)@^0.5; x + k*f(x)", "-10 ^ 0.5 is not finite"},
      {"1e200@*(1e200*f(x))", "coefficient that is not finite"},
      {"if(@sqrt(-1) > 0, x, x) + f(x)", "sqrt(-1) is not finite"},
      {"min(1, t@/0)*f(x)", "0 / 0 is not finite"},
  };
  for (const auto& [marked, cause] : cases) {
    const size_t column = marked.find('@');
    const std::string update = std::string(marked).erase(column, 1);
    const std::string message = refusal(rule(update));
    check_has(message, cause);
    check_has(message, fmt::format("\n    {}\n    {}^", update, std::string(column, ' ')));
  }
}

TEST_CASE("a bad definition is refused with its key") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"updat = 'f(x)'", "study.toml:3: define.mine.updat: unknown key 'updat'; did you mean"},
      {"gain.w = 2", "define.mine.gain.w: unknown key"},
      {"gain = 2", "must be a table"},
      {"lr_scale = 1\nLR-Scale = 2", "given twice"},
      {"final = ['x']", "one string or number"},
      {"final = 'f(x)'", "only `update` can call f"},
      {"final = 'norm(x'", "study.toml:3: define.mine.final: unbalanced"},
      {"let = { a = 'b', b = '2*a' }", "depends on itself"},
      {"let.a = 'x'", "a stream where a number is needed"},
      {"let.a = 'b = 1; b'", "a single expression"},
      {"let.x = 1", "'x' is taken"},
      {"let.a-b = 1", "is not a name"},
      {"let.a = nan", "unknown name 'nan'"},
      {"let.r = 1\nstreams = 'r'", "'r' is taken"},
      {"learn.g = { shape = 'vector' }", "needs `init`"},
      {"learn.g = { shape = 'vectr', init = 1 }", "did you mean 'vector'?"},
      {"learn.gate.init = 1\nupdate = 'gaet*f(x)'", "did you mean 'gate'?"},
      {"learn.g.init = 1\nupdate = 'g*f(x)'\nobserve = 'g*x'", "streams and numbers only"},
      {"learn.g.init = '1/0'\nupdate = 'g*f(x)'", "define.mine.learn.g.init: 1 / 0"},
      {"let.a = 't'\ngain.v = 'a'", "'a' changes during training"},
      {"gain.up = '1/(l - N)'", "define.mine.gain.up: 1 / 0"},
      {"gain.embedding = '1/N_enc'", "define.mine.gain.embedding: 1 / 0"},
      {"std.q = '5 - l'", "cannot be negative, and is -1 at N = 10 in the decoder, l = 6"},
      {"lr_scale = '1/is_attn'", "define.mine.lr_scale: 1 / 0"},
      {"final = 'x/(L - i)'", "define.mine.final: "},
      {"update = ", "study.toml:3: "},
      {"[define.all]\nbase = 'pre-ln'", "this name means every scheme"},
      {"[define.MINE]\nbase = 'pre-ln'", "defined twice"},
      {"[define.'../a']\nbase = 'pre-ln'", "a scheme's name has"},
      {"[define.b]\nfinal = 'x'", "define.b.update: is missing"},
      {"[define.b]\nbase = 'depnorm'", "unknown base 'depnorm'; did you mean 'deepnorm'?"},
      {"[define.b]\nbase = 'c'\n[define.c]\nbase = 'b'", "leads back"},
  };
  for (const auto& [lines, part] : cases) check_has(refusal("base = 'post-ln'\n" + lines), part);
}

TEST_CASE("what is never evaluated need not be finite") {
  CHECK(refusal(rule("if(l > 1, x/(l - 1), x) + f(x)")).empty());
  CHECK(refusal(rule("(l > 1 and log(l - 1) > 0)*f(x)")).empty());
  CHECK(refusal(rule("f(x)/(t - 51)")).empty());
  CHECK(refusal(rule("f(x)") + "gain.up = '1/is_ffn'\nfinal = 'x/(i - 1)'").empty());
}

TEST_CASE("one bad place among 100,000 blocks or a billion steps is found") {
  const Context large = testing::transformer(0, 100'000, 1'000'000'000);
  check_has(refusal(rule("f(x)/(l + t - 76543)"), large), "not finite");
  check_has(refusal(rule("f(x)/(l - 76543)"), large), "l = 76543");
  check_has(refusal(rule("f(x)/(t - 1e9)"), large), "t = 1000000000");
}

TEST_CASE("each limit is reached, and refused beyond") {
  const auto check_limit = [](int limit, const auto& body, const std::string& part) {
    CHECK(refusal(body(limit)).empty());
    check_has(refusal(body(limit + 1)), part);
  };
  check_limit(
      2000, [](int n) { return rule("f(x)" + std::string(n - 4, ' ')); }, "limit is 2000");
  check_limit(
      63, [](int n) { return rule(repeated("(", n) + "f(x)" + repeated(")", n)); },
      "nested more than 64");
  check_limit(
      63, [](int n) { return rule("f(x)" + repeated("+x", n)); }, "nested more than 64");
  check_limit(
      31, [](int n) { return rule(repeated("x = 2*x;", n) + "f(x)"); }, "32 statements");
  check_limit(
      16, [](int n) { return rule(repeated("norm(x)+", n) + "f(x)"); }, "16 norms");
  check_limit(
      32, [](int n) { return rule(repeated("if(l,x,x)+", n) + "f(x)"); }, "32 ifs");
  check_limit(
      3, [](int n) { return rule(repeated("if(t,x,x)+", n) + "f(x)"); }, "3 ifs");
  check_limit(
      32, [](int n) { return rule("f(x)") + repeated("let.c{} = 1\n", n); }, "limit is 32");
  check_limit(
      16, [](int n) { return rule("f(x)") + repeated("learn.g{}.init = 1\n", n); }, "limit is 16");
  check_limit(
      7, [](int n) { return rule("f(x)") + "streams = [" + repeated("'r{}',", n) + "]"; },
      "limit is 7");
}

TEST_CASE("random text is accepted or refused, and nothing else") {
  const std::vector<std::string> words{
      "x", "x", "f(x)", "f(x)",  "f(", "norm(", "if(",   "min(", "(",
      ")", ")", ",",    "+",     "+",  "-",     "*",     "*",    "/",
      "^", "<", "==",   "=",     ";",  "\n",    " ",     "h",    "N",
      "l", "t", "0",    "1e308", ".",  "not ",  " and ", "\xFF", std::string(1, '\0')};
  std::mt19937 random(4);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    Definition definition;
    std::string& text = definition.formulas["update"].text;
    for (auto count = random() % 8; count > 0; --count) text += words[random() % words.size()];
    try {
      compile(definition)->check_finite(kTenBlocks);
      ++accepted;
    } catch (const InputError& error) {
      REQUIRE(std::string(error.what()).starts_with("define..update: "));
    }
  }
  CHECK(accepted > 20);
}

}  // namespace
}  // namespace depthscope::scheme
