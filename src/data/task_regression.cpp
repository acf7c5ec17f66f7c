// y = down (relu(up x) - 1/sqrt(2 pi)) for x ~ N(0, 1). Each hidden unit's weights have length 1,
// so it sees a standard normal and y has mean 0: the head, which has no bias, needs none.
#include <array>
#include <cmath>
#include <numbers>

#include "data/task_kinds.hpp"

namespace depthscope::data {
namespace {

using std::numbers::pi;

constexpr int64_t kHidden = 256;

// y += a x. Element by element, so that vectorising it changes no bit.
void add_scaled(float a, const float* x, int64_t count, float* y) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] += a * x[i];
}

double dot(const float* a, const float* b, int64_t count, int64_t stride) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<double>(a[i * stride]) * b[i * stride];
  return sum;
}

// Of relu(u) and relu(v), for standard normals with correlation rho.
double relu_covariance(double rho) {
  return (std::sqrt(1 - rho * rho) + (pi - std::acos(rho)) * rho - 1) / (2 * pi);
}

class Regression final : public Task {
 public:
  explicit Regression(const RunOptions& options)
      : batches_(options),
        width_(options.model.trained_width()),
        up_(width_ * kHidden),
        down_(kHidden * width_) {
    Draws draws(Fixture::teacher);
    for (float& weight : up_) weight = draws.normal();
    for (int64_t j = 0; j < kHidden; ++j) {
      const auto length = static_cast<float>(std::sqrt(dot(&up_[j], &up_[j], width_, kHidden)));
      for (int64_t i = 0; i < width_; ++i) up_[i * kHidden + j] /= length;
    }
    const auto scale = static_cast<float>(1 / std::sqrt(kHidden * (pi - 1) / (2 * pi)));
    for (float& weight : down_) weight = scale * draws.normal();  // so that y has variance near 1
  }

  void fill(Split split, int64_t index, Batch& batch) const override {
    batch.input_vectors.resize(batches_.sequences * batches_.seq * width_);
    batch.target_vectors.resize(batch.input_vectors.size());
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      Draws draws(batches_.seed, split, index, sequence);
      for (int64_t token = sequence * batches_.seq; token < (sequence + 1) * batches_.seq;
           ++token) {
        float* x = &batch.input_vectors[token * width_];
        std::generate_n(x, width_, [&] { return draws.normal(); });
        teach(x, &batch.target_vectors[token * width_]);
      }
    }
  }

  // The head alone fits the linear part of relu(u), u/2, which accounts for rho/4 of a covariance.
  LossLevels levels() const override {
    double variance = 0;
    double linear = 0;
    for (int64_t j = 0; j < kHidden; ++j) {
      for (int64_t k = 0; k <= j; ++k) {
        const double rho = std::clamp(dot(&up_[j], &up_[k], width_, kHidden), -1.0, 1.0);
        const double weight = (j == k ? 1 : 2) *
                              dot(&down_[j * width_], &down_[k * width_], width_, 1) /
                              static_cast<double>(width_);
        variance += weight * relu_covariance(rho);
        linear += weight * rho / 4;
      }
    }
    return {variance, variance - linear, 0};
  }

 private:
  void teach(const float* x, float* y) const {
    const auto mean = static_cast<float>(1 / std::sqrt(2 * pi));
    std::array<float, kHidden> hidden{};
    for (int64_t i = 0; i < width_; ++i)
      add_scaled(x[i], &up_[i * kHidden], kHidden, hidden.data());
    std::fill_n(y, width_, 0.0F);
    for (int64_t j = 0; j < kHidden; ++j) {
      add_scaled(std::max(hidden[j], 0.0F) - mean, &down_[j * width_], width_, y);
    }
  }

  TokenBatches batches_;
  int64_t width_;
  std::vector<float> up_;    // [width, hidden]
  std::vector<float> down_;  // [hidden, width]
};

}  // namespace

std::unique_ptr<Task> make_regression(const RunOptions& options) {
  return std::make_unique<Regression>(options);
}

int64_t regression_bytes(int64_t width) { return 2 * kHidden * width * 4; }

}  // namespace depthscope::data
