// One table of ops drives the finite-difference check and the check of equal bits across threads.
#include "autodiff/trial.hpp"

namespace depthscope::autodiff {
namespace {

constexpr std::array<int32_t, 2> kLengths{3, 4};
const std::vector<int32_t> kTokens = [] {
  std::vector<int32_t> tokens(200);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = int32_t(i * i % 5);
  return tokens;
}();
const std::vector<int32_t> kTargets = [] {
  std::vector<int32_t> targets = kTokens;
  targets[1] = -1;
  return targets;
}();

X normalized(Inputs& in, NormKind kind, double eps = 1e-3) {
  return normalize<double>(kind, {1.5, in.x(), -0.7, in.x()}, in.parameter(1, 6),
                           in.parameter(1, 6), eps)
      .out;
}

// Every op that can work in place, one after the other, and a gate whose output is made again.
X with_temporaries(Inputs& in, X (*mark)(X), X (*gate)(ActivationFunction, X, X)) {
  X x = mark(rotate_pairs(mark(in.x()), Inputs::kFixed.data(), 2));
  x = mark(activate(ActivationFunction::tanh, x));
  x = mark(activate(ActivationFunction::gelu, mark(gate(ActivationFunction::silu, x, in.x()))));
  x = mark(linear(x, in.parameter(6, 6)));
  x = mark(gate(ActivationFunction::silu, x, in.x()));
  return linear(x, in.parameter(6, 2));
}

constexpr int64_t kClasses = 7;
constexpr double kSoftcap = 2, kZWeight = 0.3;

// The last of its three slices is short.
X sliced_head(Inputs& in, bool transposed) {
  X x = in.x(), weight = transposed ? in.parameter(kClasses, 6) : in.parameter(6, kClasses);
  return sliced_cross_entropy<double>(
             x, weight, in.parameter(1, kClasses),
             {kTargets.data(), kClasses, transposed, kSoftcap, kZWeight, 3})
      .total;
}

const std::vector<Case> kCases{
    {"linear", [](Inputs& in) { return linear(in.x(), in.parameter(6, 19), in.parameter(1, 19)); }},
    {"linear of a constant", [](Inputs& in) { return linear(in.constant(), in.parameter(6, 3)); }},
    {"linear, transposed",
     [](Inputs& in) { return linear_transposed(in.x(), in.parameter(19, 6)); }},
    {"linear by parts", [](Inputs& in) { return linear_by_parts(in.x(), in.parameter(3, 9)); }},
    {"narrow linear by parts, twice",
     [](Inputs& in) {
       X x = in.x(), w = in.parameter(2, 2);
       return multiply(linear_by_parts(x, w), linear_by_parts(linear_by_parts(x, w), w));
     }},
    {"narrow linear of two slabs",
     [](Inputs& in) { return linear_by_parts(in.x(17), in.parameter(17, 2)); }},
    {"one weight twice",
     [](Inputs& in) {
       X w = in.parameter(6, 6);
       return linear(linear(in.x(), w), w);
     }},
    {"sum",
     [](Inputs& in) {
       return sum<double>({2, in.x(), -3, in.x()});
     }},
    {"sum with itself",
     [](Inputs& in) {
       X x = in.x();
       return sum<double>({2, x, 3, x});
     }},
    {"multiply", [](Inputs& in) { return multiply(in.x(), in.x()); }},
    {"square",
     [](Inputs& in) {
       X x = in.x();
       return multiply(x, x);
     }},
    {"broadcast a vector",
     [](Inputs& in) { return multiply(in.x(), broadcast(in.parameter(1, 6), 6)); }},
    {"broadcast a scalar",
     [](Inputs& in) { return multiply(in.x(), broadcast(in.parameter(1, 1), 6)); }},
    {"broadcast a matrix",
     [](Inputs& in) { return multiply(in.x(18), broadcast(in.parameter(18, 1), 18)); }},
    {"expand rows",
     [](Inputs& in) {
       return expand(in.x(), {1, 6}, {3, 6});
     }},
    {"expand columns",
     [](Inputs& in) {
       return expand(in.x(), {6, 1}, {6, 3});
     }},
    {"expand a scalar",
     [](Inputs& in) {
       return expand(in.x(1), {1, 1}, {2, 3});
     }},
    {"sum over rows",
     [](Inputs& in) {
       return sum_to(in.x(), {2, 3}, {1, 3});
     }},
    {"sum over columns",
     [](Inputs& in) {
       return sum_to(in.x(), {2, 3}, {2, 1});
     }},
    {"transpose",
     [](Inputs& in) {
       return transpose(in.x(), {2, 3});
     }},
    {"softmax", [](Inputs& in) { return softmax(in.x(), 3); }},
    {"sinkhorn", [](Inputs& in) { return sinkhorn(in.x(9), 3, 20, 1e-6); }},
    {"sinkhorn far from its limit", [](Inputs& in) { return sinkhorn(in.x(9), 3, 2, 0.1); }},
    {"mix",
     [](Inputs& in) {
       return mix<double>(in.x(), {5, in.x(10)});
     }},
    {"dots",
     [](Inputs& in) {
       return dots<double>(in.x(), {3, in.x(12)});
     }},
    {"a matrix times itself",
     [](Inputs& in) {
       X x = in.x(9);
       return multiply(mix<double>(x, {3, x}), dots<double>(x, {3, x}));
     }},
    {"inverse rms",
     [](Inputs& in) {
       X x = in.x();
       return inverse_rms<double>(*x->tape, {3, x}, 1e-2);
     }},
    {"gelu", [](Inputs& in) { return activate(ActivationFunction::gelu, in.x()); }},
    {"relu", [](Inputs& in) { return activate(ActivationFunction::relu, in.x()); }},
    {"silu", [](Inputs& in) { return activate(ActivationFunction::silu, in.x()); }},
    {"tanh", [](Inputs& in) { return activate(ActivationFunction::tanh, in.x()); }},
    {"tanh gelu", [](Inputs& in) { return activate(ActivationFunction::gelu_tanh, in.x()); }},
    {"sigmoid", [](Inputs& in) { return activate(ActivationFunction::sigmoid, in.x()); }},
    {"gated", [](Inputs& in) { return gated(ActivationFunction::silu, in.x(), in.x()); }},
    {"gated by itself",
     [](Inputs& in) {
       X x = in.x();
       return gated(ActivationFunction::gelu, x, x);
     }},
    {"gated by a constant",
     [](Inputs& in) { return gated(ActivationFunction::silu, in.constant(), in.x()); }},
    {"temporaries",
     [](Inputs& in) { return with_temporaries(in, temporary<double>, gated<double>); }},
    {"a sum that passes its gradient on",
     [](Inputs& in) {
       X x = in.x();
       return sum<double>(
           {1, x, 1,
            linear(normalize<double>(NormKind::rms, {1, x, 2, x}, nullptr, nullptr, 1e-2).out,
                   in.parameter(6, 6))});
     }},
    {"abs", [](Inputs& in) { return apply(Elementary::abs, in.x()); }},
    {"shift", [](Inputs& in) { return apply(Elementary::shift, in.x(), 2); }},
    {"exp", [](Inputs& in) { return in.positive(); }},
    {"power", [](Inputs& in) { return apply(Elementary::power, in.positive(), -0.5); }},
    {"log", [](Inputs& in) { return apply(Elementary::log, in.positive()); }},
    {"dropout",
     [](Inputs& in) {
       return dropout(in.x(), 0.3, {1, 2});
     }},
    {"layer norm", [](Inputs& in) { return normalized(in, NormKind::layer); }},
    {"rms norm", [](Inputs& in) { return normalized(in, NormKind::rms); }},
    {"length norm", [](Inputs& in) { return normalized(in, NormKind::length); }},
    {"length norm below eps", [](Inputs& in) { return normalized(in, NormKind::length, 50); }},
    {"norm of parts",
     [](Inputs& in) {
       return normalize<double>(NormKind::layer, {1, in.x()}, in.parameter(1, 3), nullptr, 1e-2, 2)
           .out;
     }},
    {"norm without parameters",
     [](Inputs& in) {
       return normalize<double>(NormKind::rms, {2, in.x(), 1, in.x()}, nullptr, nullptr, 1e-2, 2)
           .out;
     }},
    {"norm of a constant",
     [](Inputs& in) {
       return normalize<double>(NormKind::rms, {1, in.constant()}, in.parameter(1, 6), nullptr,
                                1e-3)
           .out;
     }},
    {"batch norm",
     [](Inputs& in) { return standardize_columns(in.x(19), false, kLengths.data(), 1e-3); }},
    {"instance norm",
     [](Inputs& in) { return standardize_columns(in.x(19), true, nullptr, 1e-3); }},
    {"attention", [](Inputs& in) { return attention(in.x(), in.x(), in.x(), {.heads = 2}); }},
    {"causal attention to itself",
     [](Inputs& in) {
       X x = in.x();
       return attention(x, x, x, {.heads = 3, .causal = true});
     }},
    {"padded attention",
     [](Inputs& in) {
       return attention(in.constant(), in.x(), in.x(), {.key_lengths = kLengths.data()});
     }},
    {"rotate pairs", [](Inputs& in) { return rotate_pairs(in.x(8), Inputs::kFixed.data(), 4); }},
    {"rotate part of each head by halves",
     [](Inputs& in) {
       return rotate(in.x(10), Inputs::kFixed.data(), {5, 4, true});
     }},
    {"repeat heads", [](Inputs& in) { return repeat_heads(in.x(), 3, 2); }},
    {"attention with a window and a cap",
     [](Inputs& in) {
       return attention(in.x(), in.x(), in.x(),
                        {.heads = 2, .causal = true, .scale = 0.4, .window = 3, .softcap = 0.8});
     }},
    {"attention with sinks",
     [](Inputs& in) {
       X x = in.x(), y = in.x();
       return attention(x, y, x, {.heads = 2, .causal = true, .window = 3}, in.parameter(1, 2));
     }},
    {"causal convolution",
     [](Inputs& in) { return causal_convolution(in.x(), in.parameter(4, 6)); }},
    {"delta rule",
     [](Inputs& in) {
       const auto unit = [&] {
         return normalize<double>(NormKind::length, {1, in.x(4)}, nullptr, nullptr, 1e-3, 2).out;
       };
       return delta_rule(in.x(4), unit(), in.x(), activate(ActivationFunction::sigmoid, in.x(4)));
     }},
    {"side by side", [](Inputs& in) { return side_by_side(in.x(2), in.x()); }},
    {"softplus", [](Inputs& in) { return apply(Elementary::softplus, in.x()); }},
    {"weights of experts",
     [](Inputs& in) { return route<double>(in.positive(), nullptr, {3}).weights; }},
    {"experts",
     [](Inputs& in) {
       const Routing<double> routing = route<double>(softmax(in.x(5), 5), nullptr, {2, true});
       return combine(linear_by_expert(dispatch(in.x(), routing), in.parameter(30, 3),
                                       in.parameter(5, 3), routing),
                      routing);
     }},
    {"balance loss",
     [](Inputs& in) {
       return balance_loss(route<double>(in.positive(), nullptr, {2, false, kLengths.data()}));
     }},
    {"router z-loss", [](Inputs& in) { return squared_log_sum(in.x(), kLengths.data()); }},
    {"sliced head", [](Inputs& in) { return sliced_head(in, false); }},
    {"sliced head, transposed", [](Inputs& in) { return sliced_head(in, true); }},
    {"embed",
     [](Inputs& in) {
       return embed(in.parameter(20, 6), kTokens.data(), 3, Inputs::kFixed.data());
     }},
    {"embed, with a token that has no row",
     [](Inputs& in) { return embed(in.parameter(20, 6), kTargets.data(), 3, nullptr); }},
    {"pool", [](Inputs& in) { return pool(in.x(), 3); }},
    {"cross entropy", [](Inputs& in) { return cross_entropy(in.x(), kTargets.data()); }},
    {"z-loss",
     [](Inputs& in) { return cross_entropy_with_z_loss(in.x(), kTargets.data(), 0.3).total; }},
    {"squared error", [](Inputs& in) { return squared_error(in.x(), in.x()); }},
};

}  // namespace

TEST_CASE("every op's derivative agrees with finite differences") {
  for (const Case& op : kCases) {
    CAPTURE(op.name);
    CHECK(Trial(op, {2, 5}, 230).error() < 1e-7);
  }
}

TEST_CASE("every op gives the same bits on any number of threads", "[threads]") {
  for (const Case& op : kCases) {
    const std::vector<double> alone = Trial(op, {2, 41}, 1700).gradient_and_value();
    for (const int threads : {2, 3, 5}) {  // whole groups; parts of groups; idle workers
      CAPTURE(op.name, threads);
      CHECK((Trial(op, {2, 41}, 1700, threads).gradient_and_value() == alone));
    }
  }
}

TEST_CASE("attention in tiles agrees with finite differences, and with itself on more threads",
          "[threads]") {
  constexpr Rows kLong{2, 131};
  constexpr size_t kWeights = 4716;  // of three inputs
  for (const Case& op : kCases) {
    if (std::string_view(op.name).find("attention") == std::string_view::npos) continue;
    CAPTURE(op.name);
    Trial alone(op, kLong, kWeights);
    CHECK(gradient_error(alone.objective, 1e-5, 151) < 1e-7);
    for (const int threads : {2, 3}) {
      CHECK(
          (Trial(op, kLong, kWeights, threads).gradient_and_value() == alone.gradient_and_value()));
    }
  }
}

TEST_CASE("the sliced head computes what the ops that it fuses do") {
  const Case fused{"fused", [](Inputs& in) { return sliced_head(in, false); }};
  const Case plain{
      "plain", [](Inputs& in) {
        X x = in.x(), weight = in.parameter(6, kClasses);
        X logits = linear(x, weight, in.parameter(1, kClasses));
        logits = activate(ActivationFunction::tanh, sum<double>({1 / kSoftcap, logits}));
        return cross_entropy_with_z_loss(sum<double>({kSoftcap, logits}), kTargets.data(), kZWeight)
            .total;
      }};
  CHECK_THAT(
      Trial(fused, {2, 5}, 220).gradient_and_value(),
      Catch::Matchers::Approx(Trial(plain, {2, 5}, 220).gradient_and_value()).epsilon(1e-11));
}

TEST_CASE("a wide product that is split by columns gives the same bits", "[threads]") {
  const Case wide{"wide", [](Inputs& in) {
                    return linear(linear(in.x(260), in.parameter(260, 270), in.parameter(1, 270)),
                                  in.parameter(270, 2));
                  }};
  const std::vector<double> alone = Trial(wide, {1, 7}, 75000).gradient_and_value();
  for (const int threads : {2, 3, 6})
    CHECK((Trial(wide, {1, 7}, 75000, threads).gradient_and_value() == alone));
}

TEST_CASE("the fused scale, add and norm equals its composed twin") {
  const Case fused{
      "fused", [](Inputs& in) {
        X x = in.x(), y = in.x(), gain = in.parameter(1, 6);
        return normalize<double>(NormKind::layer, {1.5, x, -0.7, y}, gain, nullptr, 1e-3).out;
      }};
  const Case composed{"composed", [](Inputs& in) {
                        X x = in.x(), y = in.x(), gain = in.parameter(1, 6);
                        X unit =
                            normalize<double>(NormKind::layer, {1, sum<double>({1.5, x, -0.7, y})},
                                              nullptr, nullptr, 1e-3)
                                .out;
                        return multiply(unit, broadcast(gain, 6));
                      }};
  CHECK_THAT(Trial(fused, {2, 5}, 130).gradient_and_value(),
             Catch::Matchers::Approx(Trial(composed, {2, 5}, 130).gradient_and_value())
                 .epsilon(1e-12)
                 .margin(1e-13));
}

TEST_CASE("a fused gate and work in place change no bit") {
  const Case fused{
      "fused", [](Inputs& in) { return with_temporaries(in, temporary<double>, gated<double>); }};
  const Case plain{"plain", [](Inputs& in) {
                     return with_temporaries(
                         in, [](X x) { return x; },
                         [](ActivationFunction function, X gate, X x) {
                           return multiply(activate(function, gate), x);
                         });
                   }};
  Trial fast(fused, {2, 5}, 230), slow(plain, {2, 5}, 230);
  CHECK(fast.gradient_and_value() == slow.gradient_and_value());
  CHECK(fast.objective.plan().bytes < slow.objective.plan().bytes);
}

TEST_CASE("stop_gradient takes away one of the two paths through a square") {
  const Case square{"square", [](Inputs& in) {
                      X x = in.x();
                      return multiply(x, x);
                    }};
  const Case stopped{"stopped", [](Inputs& in) {
                       X x = in.x();
                       return multiply(x, stop_gradient(x));
                     }};
  std::vector<double> half = Trial(square, {2, 5}, 60).gradient_and_value();
  for (double& gradient : std::span(half).first(60)) gradient /= 2;
  CHECK(Trial(stopped, {2, 5}, 60).gradient_and_value() == half);
}

TEST_CASE("the gradient check notices a wrong gradient") {
  // The second factor follows the weights, but the tape takes it for a constant.
  const Case wrong{"wrong", [](Inputs& in) {
                     X p = in.parameter(10, 6);
                     return multiply(embed(p, kTokens.data(), 1, nullptr),
                                     p->tape->constant(p->data, 6));
                   }};
  CHECK(Trial(wrong, {2, 5}, 60).error() > 0.01);
}

TEST_CASE("errors name the op and the shapes, also from inside a team", "[threads]") {
  const Case misfit{"misfit", [](Inputs& in) { return linear(in.x(), in.parameter(5, 3)); }};
  CHECK_THROWS_WITH(Trial(misfit, {2, 5}, 100),
                    "linear: expected a parameter [6, 3], got a parameter [5, 3]");
  const Case few_rows{
      "few rows", [](Inputs& in) { return embed(in.parameter(2, 6), kTokens.data(), 1, nullptr); }};
  CHECK_THROWS_WITH(Trial(few_rows, {2, 2}, 12, 2).objective.value(), "embed: no row for token 4");
}

}  // namespace depthscope::autodiff
