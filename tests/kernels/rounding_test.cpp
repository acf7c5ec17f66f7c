// bfloat16 and float16 against their definitions, and the kernels that compute in them.
#include <algorithm>
#include <bit>

#include "kernels/cpu.hpp"
#include "kernels/reference.hpp"

namespace depthscope::testing {
namespace {

using kernels::NumberFormat;

// IEEE 754's definition of a binary format with a sign bit, in 16 bits.
struct Definition {
  NumberFormat format;
  int fraction_bits;

  int infinity() const { return 0x7FFF >> fraction_bits << fraction_bits; }
  // Of bits without a sign. Those of infinity give the power of two that follows the largest value.
  double size_of(int bits) const {
    const int exponent = bits >> fraction_bits, fraction = bits - (exponent << fraction_bits);
    const int bias = (1 << (14 - fraction_bits)) - 1;
    return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  }
  float value_of(int bits) const {
    const int size = bits & 0x7FFF;
    const double value = size < infinity() ? size_of(size) : size == infinity() ? kInfinity : kNan;
    return float(bits == size ? value : -value);
  }
};

Definition each_format() {
  return GENERATE(Definition{NumberFormat::bfloat16, 7}, Definition{NumberFormat::float16, 10});
}

// The first place where the bits differ, or −1. All NaNs are alike.
int64_t first_difference(const std::vector<float>& got, const std::vector<float>& want) {
  const auto same = [](float a, float b) {
    return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
  };
  const auto place = std::ranges::mismatch(got, want, same).in1;
  return place == got.end() ? -1 : place - got.begin();
}

// Eigen's conversions are the plain twins.
Matrix rounded(NumberFormat format, const Matrix& m) {
  return m.unaryExpr([=](double x) {
    return double(format == NumberFormat::bfloat16 ? float(Eigen::bfloat16(float(x)))
                                                   : float(Eigen::half(float(x))));
  });
}

// Each instruction set that has the code for AVX512-BF16: that one itself, and its emulations.
std::string each_paired_isa() {
  std::vector<std::string> names;
  for (const std::string& isa : kernels::isa_names()) {
    if (isa != "avx512")
      names.push_back(kernels::without_pairs(isa).append(kernels::kPairedSuffix));
  }
  generator.seed(7);
  return GENERATE_COPY(from_range(names));
}

}  // namespace

TEST_CASE("every 16-bit value has its bits, and is rounded to itself") {
  const auto kernels = each_isa<float>();
  const Definition definition = each_format();
  constexpr int kValues = 0x10000 + 3;  // which leaves part of a vector
  std::vector<uint16_t> bits(kValues), encoded(kValues);
  std::vector<float> want(kValues), decoded(kValues), same(kValues);
  for (int i = 0; i < kValues; ++i) want[i] = definition.value_of(bits[i] = uint16_t(i));
  {
    const kernels::FlushDenormals as_in_a_run;
    kernels.decode(definition.format, kValues, bits.data(), decoded.data());
    kernels.round(definition.format, kValues, decoded.data(), same.data());
    kernels.encode(definition.format, kValues, same.data(), encoded.data());
  }
  CHECK(first_difference(decoded, want) == -1);
  CHECK(first_difference(same, want) == -1);
  for (int i = 0; i < kValues; ++i) decoded[i] = definition.value_of(encoded[i]);
  CHECK(first_difference(decoded, want) == -1);
}

TEST_CASE("a value between two neighbours goes to the nearer, and on a tie to the even one") {
  const auto kernels = each_isa<float>();
  const Definition definition = each_format();
  std::vector<float> values, want;
  const auto expect = [&](float value, int bits) {
    values.insert(values.end(), {value, -value});
    want.insert(want.end(), {definition.value_of(bits), definition.value_of(bits | 0x8000)});
  };
  // The first pair is 0 and the least subnormal, and the last the largest value and infinity.
  for (int low = 0; low < definition.infinity(); ++low) {
    const auto middle = float((definition.size_of(low) + definition.size_of(low + 1)) / 2);
    expect(std::nextafter(middle, 0.0F), low);
    expect(middle, low + low % 2);
    expect(std::nextafter(middle, float(kInfinity)), low + 1);
  }
  expect(std::numeric_limits<float>::denorm_min(), 0);
  expect(std::numeric_limits<float>::max(), definition.infinity());
  // Rounding the bits of these NaNs would give infinity or zero.
  for (const uint32_t nan : {0x7F800001U, 0x7F807FFFU, 0x7FFFFFFFU}) {
    expect(std::bit_cast<float>(nan), 0x7FFF);
  }
  {
    const kernels::FlushDenormals as_in_a_run;
    kernels.round(definition.format, std::ssize(values), values.data(), values.data());
  }
  CHECK(first_difference(values, want) == -1);
}

TEST_CASE("a 16-bit product is the float product of the rounded operands, in every layout") {
  const std::string isa = each_paired_isa();
  const NumberFormat format = each_format().format;
  const auto plain = kernels::kernels_for<float>(kernels::without_pairs(isa));
  const auto paired = kernels::kernels_for<float>(isa);
  std::vector<float> workspace(kernels::kWorkspace);
  for (const auto& [m, n, k] : std::vector<std::array<int64_t, 3>>{
           {1, 1, 1}, {19, 21, 7}, {32, 64, 64}, {103, 9, 34}, {7, 270, 3}, {9, 17, 531}}) {
    const Matrix a = rounded(format, random_matrix(m, k)), b = random_matrix(k, n),
                 start = random_matrix(m, n);
    for (int layout = 0; layout < 16; ++layout) {
      CAPTURE(isa, m, n, k, layout);
      const bool flip_a = (layout & 1) != 0, flip_b = (layout & 2) != 0;
      const bool accumulate = (layout & 4) != 0, rounds_b = (layout & 8) != 0;
      const auto multiply = [&, m = m, n = n, k = k](const kernels::Kernels<float>& table,
                                                     NumberFormat in, bool rounds) {
        const auto as_given = [&](const Matrix& values) {
          return rounds ? values : rounded(format, values);
        };
        const auto x = stored<float>(flip_a ? Matrix(a.transpose()) : a);
        const auto y = stored<float>(as_given(flip_b ? Matrix(b.transpose()) : b));
        const auto bias = stored<float>(as_given(start.row(0)));
        auto c = stored<float>(start);
        table.product({m,
                       n,
                       k,
                       {x.data(), flip_a ? m : k, flip_a},
                       {y.data(), flip_b ? k : n, flip_b},
                       c.data(),
                       n,
                       bias.data(),
                       accumulate,
                       nullptr,
                       in,
                       rounds},
                      workspace.data());
        return c;
      };
      const std::vector<float> want = multiply(plain, NumberFormat::full, false);
      CHECK(first_difference(multiply(plain, format, rounds_b), want) == -1);
      const std::vector<float> got = multiply(paired, format, rounds_b);
      if (isa != "avx512-bf16") {
        CHECK(first_difference(got, want) == -1);
      } else {  // Intel documents the order of the two additions, and AMD need not share it.
        const Matrix exact =
            Eigen::Map<const Eigen::RowVectorXf>(want.data(), m * n).cast<double>();
        CHECK(epsilons(got, exact) < 2 + std::sqrt(double(k)));
      }
    }
  }
}

TEST_CASE("16-bit attention rounds its probabilities, and its logits' gradient before the scale") {
  const auto kernels = kernels::kernels_for<float>(each_paired_isa());
  const NumberFormat format = each_format().format;
  constexpr int64_t kTokens = 70, kSize = 6;
  const auto drawn = [&] { return rounded(format, random_matrix(kTokens, kSize)); };
  const Matrix q = drawn(), k = drawn(), v = drawn(), d_out = drawn();
  const auto qs = stored<float>(q), ks = stored<float>(k), vs = stored<float>(v),
             ds = stored<float>(d_out);
  const int64_t stride = kernels::padded_row(kTokens);
  std::vector<float> workspace(kernels::kWorkspace), out(q.size()), dq = out, dk = out, dv = out;
  std::vector<float> probabilities(kTokens * stride), d_logits = probabilities;
  kernels::Head<float> head{
      kTokens, kTokens, kSize, kSize, true, qs.data(), ks.data(), vs.data(), probabilities.data()};
  const auto by_query = [&](const std::vector<float>& by_key) -> Matrix {
    return Eigen::Map<const Eigen::MatrixXf>(by_key.data(), stride, kTokens)
        .topRows(kTokens)
        .cast<double>();
  };
  kernels.attend(head, out.data(), nullptr, workspace.data());
  const Matrix p = rounded(format, by_query(probabilities));

  head.format = format;
  kernels.attend(head, out.data(), nullptr, workspace.data());
  kernels.attend_gradient(head, {ds.data(), dq.data(), dk.data(), dv.data(), d_logits.data()},
                          workspace.data());
  // A float32 sum that differs in its last bit can be rounded to the neighbouring 16-bit value.
  const double last_place = format == NumberFormat::bfloat16 ? 0x1p-7 : 0x1p-10;
  const Matrix got_p = by_query(probabilities), got_d = by_query(d_logits),
               dp = d_out * v.transpose();
  const Matrix d = p.cwiseProduct(dp.colwise() - p.cwiseProduct(dp).rowwise().sum());
  CHECK((got_p == rounded(format, got_p)));
  CHECK((got_d == rounded(format, got_d)));
  CHECK((got_p - p).norm() < last_place / 16 * p.norm());
  CHECK((got_d - d).norm() < last_place / 2 * d.norm());
  const double scale = 1 / std::sqrt(double(kSize));
  CHECK(epsilons(out, got_p * v) < 10);
  CHECK(epsilons(dv, got_p.transpose() * d_out) < 10);
  CHECK(epsilons(dq, scale * got_d * k) < 10);
  CHECK(epsilons(dk, scale * got_d.transpose() * q) < 10);
}

TEST_CASE("an update in bfloat16 rounds weights and moments, and counts the unchanged weights") {
  const auto kernels = each_isa<float>();
  const auto in_bfloat16 = [](const Matrix& m) { return rounded(NumberFormat::bfloat16, m); };
  constexpr int64_t kSize = 203;
  constexpr double kRate = 1.0 / 512, kEps = 1e-3;
  // With these betas and 16-bit values, float32 makes no error of its own in the moments.
  const Matrix w = in_bfloat16(random_matrix(1, kSize)), g = in_bfloat16(random_matrix(1, kSize));
  const Matrix m = in_bfloat16(0.5 * w + 0.5 * g), v = in_bfloat16(0.25 * g.cwiseAbs2());
  const Matrix want = in_bfloat16(w.array() - kRate * m.array() / (v.array().sqrt() + kEps));
  auto weights = stored<float>(w), first = weights;
  std::vector<float> second(kSize);
  const kernels::UpdateSummary summary =
      kernels.adamw_update({kSize, weights.data(), stored<float>(g).data(), first.data(),
                            second.data(), 1, 1, kRate, 0.5, 0.75, 1, kEps, true, true});
  CHECK(first == stored<float>(m));
  CHECK(second == stored<float>(v));
  CHECK(weights == stored<float>(want));
  CHECK(summary.count == kSize);
  CHECK(summary.unchanged == (want.array() == w.array()).count());
  CHECK(summary.unchanged > 10);
}

}  // namespace depthscope::testing
