// Images and their classes. A sequence is one image: its class token, if any, and then its patches
// row by row. Only its first token has a target.
#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.hpp"
#include "data/task_kinds.hpp"
#include "hub/images.hpp"

namespace depthscope::data {
namespace {

// One image of each ten in a row is held out. Which one is drawn, since a set may be sorted by
// class or go round its classes.
constexpr int64_t kRun = kImagesPerHeldOut;

class Classification final : public Task {
 public:
  explicit Classification(const RunOptions& options)
      : batches_(options),
        images_(options.data.images),
        size_(options.model.image_size),
        patch_(options.model.patch),
        patch_values_(options.model.patch_values()),
        first_patch_(options.model.class_tokens()),
        runs_(images_->count() / kRun),
        stride_(std::llround(double(runs_) / std::numbers::phi)),
        pixels_(options.model.channels * size_ * size_) {
    if (runs_ == 0 && options.training.steps > 0) {
      throw InputError(
          fmt::format("{} has {} images, but training needs {}, so that one can be held out",
                      images_->name(), images_->count(), kRun));
    }
    if (images_->entropy() == 0 && options.training.steps > 0) {
      throw InputError(images_->name() +
                       ": all its images are of one class, so there is nothing to learn");
    }
    if (images_->classes() > options.data.vocab) {
      throw InputError(fmt::format("{} has {} classes, but --vocab is {}", images_->name(),
                                   images_->classes(), options.data.vocab));
    }
    while (runs_ > 0 && std::gcd(stride_, runs_) != 1) ++stride_;
  }

  void fill(Split split, int64_t index, Batch& batch) const override {
    batches_.resize(batch);
    batch.input_vectors.resize(batch.input.size() * patch_values_);
    std::ranges::fill(batch.input, -1);
    std::ranges::fill(batch.target, -1);
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      const int64_t first = sequence * batches_.seq;
      if (first_patch_ > 0) batch.input[first] = 0;
      batch.target[first] = images_->read(chosen(split, index, sequence), pixels_);
      cut_into_patches(&batch.input_vectors[(first + first_patch_) * patch_values_]);
    }
  }

  // Without blocks, a class token never sees the image.
  LossLevels levels() const override {
    return {images_->entropy(), first_patch_ > 0 ? images_->entropy() : std::nan(""), std::nan("")};
  }

 private:
  static int64_t held_out_of(int64_t run) { return Draws(Fixture::held_out, run).below(kRun); }

  // Held-out batches stride through their images, so that none repeats before all have been seen.
  int64_t chosen(Split split, int64_t index, int64_t sequence) const {
    Draws draws(batches_.seed, split, index, sequence);
    if (runs_ == 0) return draws.below(images_->count());
    if (split != Split::train) {
      const int64_t start = Draws(batches_.seed, split, 0, 0).below(runs_);
      const int64_t run = (start + (index * batches_.sequences + sequence) * stride_) % runs_;
      return run * kRun + held_out_of(run);
    }
    while (true) {
      const int64_t image = draws.below(images_->count());
      if (image >= runs_ * kRun || image % kRun != held_out_of(image / kRun)) return image;
    }
  }

  // A patch is [channels, patch, patch], like the kernel of the convolution that it stands for.
  void cut_into_patches(float* out) const {
    for (int64_t top = 0; top < size_; top += patch_) {
      for (int64_t left = 0; left < size_; left += patch_) {
        for (int64_t line = 0; line < patch_values_ / patch_; ++line) {
          const int64_t row = line / patch_ * size_ + top + line % patch_;
          out = std::copy_n(&pixels_[row * size_ + left], patch_, out);
        }
      }
    }
  }

  TokenBatches batches_;
  std::shared_ptr<const hub::Images> images_;
  int64_t size_, patch_, patch_values_, first_patch_;
  int64_t runs_, stride_;
  mutable std::vector<float> pixels_;  // [channels, size, size]
};

}  // namespace

std::unique_ptr<Task> make_images(const RunOptions& options) {
  return std::make_unique<Classification>(options);
}

}  // namespace depthscope::data
