#include "scheme/catalogue.hpp"

#include <iterator>

#include "base/error.hpp"
#include "scheme/context.hpp"
#include "scheme/listing.hpp"
#include "support/catch.hpp"
#include "support/own_scheme.hpp"
#include "support/scheme_context.hpp"

namespace depthscope::scheme {
namespace {

Place first_of(const Context& context, Stack stack = Stack::decoder) {
  return places_in(context, stack, 1).front();
}

Definition only_definition(const std::string& toml) {
  const std::vector<Definition> definitions = parse_definitions(toml, "study.toml");
  REQUIRE(definitions.size() == 1);
  return definitions[0];
}

TEST_CASE("DeepNorm's alpha and beta") {
  struct Row {
    int64_t blocks;
    double alpha, beta;
  };
  for (const char* name : {"deepnorm", "DeepNorm_Skip"}) {
    const auto scheme = builtin(name);
    REQUIRE(scheme->constant_names() == std::vector<std::string>{"alpha", "beta"});
    for (const Row row : {Row{6, 1.861210, 0.379918}, Row{100, 3.760603, 0.188030},
                          Row{1000, 6.687403, 0.105737}, Row{4000, 9.457416, 0.074767}}) {
      for (const Place& place : {first_of(testing::transformer(0, row.blocks)),
                                 first_of(testing::transformer(row.blocks, 0), Stack::encoder)}) {
        CHECK(scheme->constant(0, place) == Approx(row.alpha).epsilon(0).margin(5e-7));
        CHECK(scheme->constant(1, place) == Approx(row.beta).epsilon(0).margin(5e-7));
      }
    }
  }
  CHECK(builtin("deepnorm", {{"alpha", "9"}})
            ->gain(Matrix::v, first_of(testing::transformer(0, 2))) == 0.5);
  CHECK(builtin("post-ln")->constant_names().empty());
  CHECK(builtin("pre-ln")->constant_names().empty());
}

TEST_CASE("every built-in scheme is finite in every kind of network") {
  CHECK(builtin_names().size() == 32);
  for (const std::string& name : builtin_names()) {
    const auto scheme = builtin(name);
    for (const int64_t n : {1, 2, 3, 1000}) {
      for (const bool ffn_only : {false, true}) {
        for (Context context : {testing::transformer(0, n), testing::transformer(n, 0),
                                testing::transformer(n, n), testing::transformer(1, n)}) {
          for (StackShape& stack : context.stacks) {
            if (ffn_only) stack.sublayers = {Kind::ffn};
          }
          context.steps = 5;
          CHECK_NOTHROW(scheme->check_finite(context));
        }
      }
    }
    CHECK_NOTHROW(scheme->check_finite(testing::transformer(100'000, 100'000)));
  }
}

TEST_CASE("a network is checked once, however many runs share it") {
  const auto scheme = builtin("branchnorm");
  Context context = testing::transformer(0, 4, 1000);
  CHECK(scheme->check_finite(context) > 1000);
  CHECK(scheme->check_finite(context) == 0);
  context = testing::transformer(0, 5, 1000);
  CHECK(scheme->check_finite(context) > 1000);
}

TEST_CASE("a printed scheme, pasted under its new name, is the same scheme") {
  const Catalogue builtins;
  for (const std::string& name : builtin_names()) {
    const Definition& original = builtins.find(name);
    const std::string printed = pasteable(original, testing::transformer(6, 6));
    INFO(printed);
    const Catalogue study(parse_definitions("depth = 6\n" + printed, "study.toml"));
    const Definition& copy = study.find("my-" + name);
    CHECK(fingerprint(copy) == fingerprint(original));
    CHECK(copy.formulas.size() == original.formulas.size());
    CHECK(copy.options == original.options);
    CHECK(copy.description == original.description);
    CHECK(copy.source == original.source);
    CHECK_FALSE(copy.description.empty());
    CHECK_FALSE(copy.source.empty());
  }
}

TEST_CASE("the listing shows each stack's constants") {
  const std::string listing = list_schemes(Catalogue(), testing::transformer(27, 27));
  CHECK_THAT(listing, Mentions("a decoder of 27 blocks (81 sublayers)"));
  CHECK_THAT(listing, Mentions("decoder: alpha = 3, beta = 0.2357023\n"));
  CHECK_THAT(listing, Mentions("encoder: scale = 1 to 0.1924501\n"));
}

TEST_CASE("a definition inherits what it leaves out, through a chain of bases") {
  const Catalogue catalogue(parse_definitions(R"toml(
      [define.A_Child]
      base = "Parent"
      let.beta = 0.25
      qk-norm = true
      [define.parent]
      base = "deepnorm"
      gain.v = 3
      norm = "rms")toml",
                                              "study.toml"));
  const Definition& child = catalogue.find("a-child");
  CHECK(child.base.empty());
  CHECK(child.source.empty());
  CHECK(child.options == std::map<std::string, std::string>{{"norm", "rms"}, {"qk_norm", "on"}});
  const auto scheme = compile(child);
  const Place place = first_of(testing::transformer(0, 8));
  CHECK(scheme->constant(0, place) == 2);
  CHECK(scheme->gain(Matrix::q, place) == 1);
  CHECK(scheme->gain(Matrix::v, place) == 3);
  CHECK(scheme->gain(Matrix::o, place) == 0.25);
  CHECK_THROWS_WITH(catalogue.find("parnet"), "unknown scheme 'parnet'; did you mean 'parent'?");
}

TEST_CASE("a base's learned value goes when the rule no longer reads it") {
  CHECK(testing::own_scheme("base = 'rezero'")->learned().at(0).shared);
  CHECK(testing::own_scheme("base = 'rezero'\nupdate = 'x + f(x)'")->learned().empty());
}

TEST_CASE("the fingerprint follows the rule, and not its name, prose or spacing") {
  const Definition plain = only_definition("[define.a]\nlet.k = 2\nupdate = 'k*x + f(x)'");
  CHECK(fingerprint(plain) == "let.k = \"2\"\nupdate = \"k*x+f(x)\"\n");
  CHECK(fingerprint(only_definition("\xEF\xBB\xBF[define.b]\r\ndescription = 'Mine'\r\n"
                                    "Update = 'k * x+f( x )'\r\nlet = { k = '2' }\r\n")) ==
        fingerprint(plain));
  for (const char* change :
       {"final = 'x'", "streams = 'r'", "gain.gate = 2", "gain.embedding = 2", "std.o = 1",
        "inner_norm = true", "lr_scale = 2", "adam_eps_scale = 2", "dropout = 0.1",
        "learn.g.init = 0", "observe = 'x'", "stream_count = 1"}) {
    CHECK(fingerprint(only_definition(to_toml(plain) + change)) != fingerprint(plain));
  }
}

TEST_CASE("a learned value of release 1 keeps its fingerprint, and each newer field changes it") {
  const auto of = [](const std::string& fields) {
    return fingerprint(only_definition("[define.a]\nlearn.g = { " + fields + " }"));
  };
  CHECK(of("init = 1, per = 'block'") ==
        "learn.g = { shape = \"scalar\", init = \"1\", per = \"block\" }\n");
  CHECK(of("shape = 'vector', init = 1") == "learn.g = { shape = \"vector\", init = \"1\" }\n");
  for (const char* field : {"gain = 1", "std = 1", "lr_scale = 1"}) {
    CHECK(of("shape = [2, 3], init = 1, " + std::string(field)) != of("shape = [2, 3], init = 1"));
  }
  CHECK(of("shape = [2, 3], init = 1") != of("shape = [3, 2], init = 1"));
}

TEST_CASE("any prose survives being written and read") {
  Definition definition = only_definition("[define.'a.b']\nupdate = 'f(x)'");
  for (int i = 0; i < 30; ++i) definition.description += "a \"\"\" b\\  \t\n\x01 \xC3\xA9 ";
  definition.source = " " + definition.description;
  const Definition copy = only_definition(to_toml(definition));
  CHECK(copy.name == "a.b");
  CHECK(copy.description == definition.description);
  CHECK(copy.source == definition.source);
}

}  // namespace
}  // namespace depthscope::scheme
