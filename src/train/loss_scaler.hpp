// The loss scale of a float16 run, by the rules of PyTorch's GradScaler.
#pragma once

#include <algorithm>
#include <cmath>

#include "options/run_options.hpp"

namespace depthscope::train {

// A dynamic scale is halved after each overflow, and doubled after a window of updates without one.
// In any other precision the scale stays 1.
class LossScaler {
 public:
  explicit LossScaler(const RunOptions& options)
      : is_on_(scales_loss(options.precision)),
        is_dynamic_(is_on_ && options.loss_scale == 0),
        window_(options.loss_scale_window),
        exponent_(is_dynamic_ ? kFirstExponent
                  : is_on_    ? std::ilogb(double(options.loss_scale))
                              : 0) {}

  bool is_dynamic() const { return is_dynamic_; }
  int exponent() const { return exponent_; }  // the scale is 2 to this power
  int64_t skipped_updates() const { return skipped_; }
  // Whether an overflow at the scale 2^exponent only skips an update. Else the run has diverged.
  bool tolerates_overflow(int exponent) const { return is_on_ && exponent > kLeastExponent; }

  // Follows an update that was made earlier, perhaps by a parent with other options. Its scale is
  // NaN if it had none.
  void follow_update(double scale, bool skipped) {
    if (!is_on_ || std::isnan(scale)) return;
    if (is_dynamic_) exponent_ = std::ilogb(scale);
    finish_update(skipped);
  }
  void finish_update(bool skipped) {
    skipped_ += skipped ? 1 : 0;
    if (!is_dynamic_) return;
    clean_updates_ = skipped ? 0 : (clean_updates_ + 1) % window_;
    if (clean_updates_ == 0) exponent_ = std::min(exponent_ + (skipped ? -1 : 1), kMostExponent);
  }

 private:
  // At the least scale, a gradient that overflows is above 10⁹. The most is within float32.
  static constexpr int kFirstExponent = 16, kLeastExponent = -14, kMostExponent = 127;

  bool is_on_, is_dynamic_;
  int64_t window_;
  int exponent_;
  int64_t clean_updates_ = 0, skipped_ = 0;
};

}  // namespace depthscope::train
