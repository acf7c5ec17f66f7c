// Real text as token ids: windows of one file, between the tokenizer's special tokens.
#include <fmt/format.h>

#include <array>

#include "base/error.hpp"
#include "data/counts.hpp"
#include "data/task_kinds.hpp"
#include "data/unpadded.hpp"
#include "hub/tokenizer.hpp"

namespace depthscope::data {
namespace {

// With more tokens than this, most pairs are seen once, and their counts would promise too much.
constexpr int64_t kMostBigramVocab = 512;
// Of a longer file, this many stretches are counted, at equal distances.
constexpr int64_t kStretch = 1 << 12, kMostStretches = 1 << 12;

class TokenWindows final : public Task {
 public:
  explicit TokenWindows(const RunOptions& options)
      : batches_(options),
        ids_(options.data.ids),
        file_(*ids_->file),
        text_(file_, static_cast<int32_t>(options.model.pad_token)),
        mask_(options.data.mask_token >= 0 ? options.data.mask_token
                                           : static_cast<int32_t>(options.data.vocab - 1)),
        held_out_from_(text_.count() - text_.count() / 10) {
    // A decoder's window is not the end of a text, so it is not closed.
    batches_.before = std::ssize(ids_->prefix);
    batches_.after = batches_.arch == Arch::encoder ? std::ssize(ids_->suffix) : 0;
    if (batches_.seq <= batches_.before + batches_.after) {
      throw InputError(fmt::format(
          "--seq {} leaves no room for text between the tokenizer's special tokens", batches_.seq));
    }
    if (text_.count() / 10 < body()) {
      throw InputError(
          fmt::format("{} has {} tokens, but --seq {} needs {}, so that a sequence fits in the "
                      "last tenth, which is held out",
                      name(options), text_.count(), batches_.seq, 10 * body()));
    }
    if (batches_.arch == Arch::encoder && mask_ >= options.data.vocab) {
      throw InputError(
          fmt::format("the mask token (--mask-token) is {}, but the vocabulary ends at {}", mask_,
                      options.data.vocab - 1));
    }
    int64_t largest = file_.largest();
    for (const auto* special : {&ids_->prefix, &ids_->suffix}) {
      for (const int32_t id : *special) largest = std::max<int64_t>(largest, id);
    }
    if (largest >= options.data.vocab) {
      throw InputError(
          fmt::format("{} has the token id {}, but the vocabulary ends at {} (--vocab {})",
                      name(options), largest, options.data.vocab - 1, options.data.vocab));
    }
    window_.resize(batches_.window());
    std::ranges::copy(ids_->prefix, window_.begin());
    std::copy_n(ids_->suffix.begin(), batches_.after, window_.end() - batches_.after);
  }

  void fill(Split split, int64_t index, Batch& batch) const override {
    batches_.resize(batch);
    const int64_t begin = split == Split::train ? 0 : held_out_from_;
    const int64_t end = split == Split::train ? held_out_from_ : text_.count();
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      Draws draws(batches_.seed, split, index, sequence);
      text_.read(begin + draws.below(end - begin - body() + 1),
                 std::span(window_).subspan(batches_.before, body()));
      batches_.lay_out(
          sequence, [next = window_.begin()]() mutable { return *next++; }, mask_, draws, batch);
    }
  }

  LossLevels levels() const override {
    LossLevels levels = cached(text_.digest(), [&] { return count_tokens(); });
    if (batches_.arch == Arch::encoder)
      levels.one_token = levels.baseline;  // that token is the mask
    return levels;
  }

 private:
  std::string name(const RunOptions& options) const {
    return options.data.has_token_file ? file_.name()
                                       : fmt::format("--data '{}'", options.data.data.string());
  }
  int64_t body() const { return batches_.window() - batches_.before - batches_.after; }

  LossLevels count_tokens() const {
    const int64_t vocab = file_.largest() + 1;
    const bool counts_pairs = vocab <= kMostBigramVocab;
    Bigrams bigrams(counts_pairs ? vocab : 1, vocab);
    std::array<int32_t, kStretch + 1> stretch{};
    const int64_t distance = std::max(kStretch, held_out_from_ / kMostStretches);
    for (int64_t first = 0; first + 1 < held_out_from_; first += distance) {
      const auto ids = std::span(stretch).first(std::min(kStretch + 1, held_out_from_ - first));
      text_.read(first, ids);
      for (size_t i = 1; i < ids.size(); ++i) bigrams.add(counts_pairs ? ids[i - 1] : 0, ids[i]);
    }
    LossLevels levels = bigrams.levels();
    if (!counts_pairs) levels.one_token = std::nan("");
    return levels;
  }

  TokenBatches batches_;
  std::shared_ptr<const hub::Tokens> ids_;
  const hub::TokenFile& file_;
  Unpadded text_;
  int32_t mask_;
  int64_t held_out_from_;
  mutable std::vector<int32_t> window_;
};

}  // namespace

std::unique_ptr<Task> make_tokens(const RunOptions& options) {
  return std::make_unique<TokenWindows>(options);
}

std::vector<std::string> check_tokens(const RunOptions& options) {
  make_tokens(options);
  const hub::TokenFile& file = *options.data.ids->file;
  const int32_t padding = likely_padding(file);
  if (padding < 0 || padding == options.model.pad_token) return {};
  return {
      fmt::format("many rows of {} end in a run of the id {}, which is read as text; if that is "
                  "padding, give --pad-token {}",
                  file.name(), padding, padding)};
}

int64_t tokens_bytes(const DataOptions& data) {
  return 8 * (std::max(2 * data.vocab, kMostBigramVocab * kMostBigramVocab) + data.seq);
}

}  // namespace depthscope::data
