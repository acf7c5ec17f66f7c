// Real text, a byte a token: windows of one file, or the paired lines of two.
#include <fmt/format.h>

#include "base/error.hpp"
#include "data/corpus.hpp"
#include "data/task_kinds.hpp"

namespace depthscope::data {
namespace {

class Windows final : public Task {
 public:
  explicit Windows(const RunOptions& options)
      : batches_(options),
        file_(options.data.text_file.empty()
                  ? "--data"
                  : fmt::format("--data '{}', read as", options.data.data.string()),
              options.data.text_file.empty() ? options.data.data : options.data.text_file,
              options.data.data_hash),
        held_out_from_(file_.size() - file_.size() / 10) {
    if (file_.size() / 10 < batches_.window()) {
      throw InputError(
          fmt::format("{} has {} bytes, but --seq {} needs {}, so that a sequence fits in the last "
                      "tenth, which is held out",
                      file_.name(), file_.size(), batches_.seq, 10 * batches_.window()));
    }
  }

  void fill(Split split, int64_t index, Batch& batch) const override {
    file_.unchanged_during([&] { read(split, index, batch); });
  }

  LossLevels levels() const override {
    LossLevels levels = byte_levels(file_, held_out_from_);
    if (batches_.arch == Arch::encoder)
      levels.one_token = levels.baseline;  // that token is the mask
    return levels;
  }

  // Goes by the first line: the note is only to explain why a Windows copy gives other results.
  std::vector<std::string> notes() const {
    Cursor cursor(file_, start_of_lines(file_));
    const int64_t start = cursor.offset(), end = start + cursor.line().length;
    if (start == 0 && cursor.offset() <= end + 1) return {};
    return {file_.name() +
            " has CRLF line ends or a byte order mark; these are read as tokens, like all its "
            "other bytes"};
  }

 private:
  void read(Split split, int64_t index, Batch& batch) const {
    batches_.resize(batch);
    const int64_t begin = split == Split::train ? 0 : held_out_from_;
    const int64_t end = split == Split::train ? held_out_from_ : file_.size();
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      Draws draws(batches_.seed, split, index, sequence);
      Cursor cursor(file_, begin + draws.below(end - begin - batches_.window() + 1));
      const auto next = [&] { return cursor.byte(); };
      batches_.lay_out(sequence, next, kStartToken, draws, batch);
    }
  }

  TokenBatches batches_;
  CorpusFile file_;
  int64_t held_out_from_;
};

class Pairs final : public Task {
 public:
  explicit Pairs(const RunOptions& options)
      : batches_(options),
        source_("--data", options.data.data, options.data.data_hash),
        target_("--target-data", options.data.target_data, options.data.target_data_hash),
        index_(index_pairs(source_, target_, batches_.seq)) {}

  void fill(Split split, int64_t index, Batch& batch) const override {
    source_.unchanged_during([&] { target_.unchanged_during([&] { read(split, index, batch); }); });
  }

  LossLevels levels() const override { return index_->levels; }
  const std::vector<std::string>& notes() const { return index_->notes; }

 private:
  void read(Split split, int64_t index, Batch& batch) const {
    batches_.resize(batch);
    batch.input_length.resize(batches_.sequences);
    batch.source_length.resize(batches_.sequences);
    const int64_t begin = split == Split::train ? 0 : index_->training_pairs;
    const int64_t end = split == Split::train ? index_->training_pairs : index_->pairs;
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      const auto row_of = [&](std::vector<int32_t>& tokens) {
        return std::span(tokens).subspan(sequence * batches_.seq, batches_.seq);
      };
      const std::span source = row_of(batch.source);
      const std::span input = row_of(batch.input);
      const std::span target = row_of(batch.target);
      const int64_t pair = begin + Draws(batches_.seed, split, index, sequence).below(end - begin);
      const PairLengths lengths = read_pair(source_, target_, *index_, pair, source, target);

      input[0] = kStartToken;
      std::copy_n(target.begin(), lengths.target - 1, input.begin() + 1);
      std::fill(source.begin() + lengths.source, source.end(), kPaddingToken);
      std::fill(input.begin() + lengths.target, input.end(), kPaddingToken);
      std::fill(target.begin() + lengths.target, target.end(), -1);
      batch.source_length[sequence] = static_cast<int32_t>(lengths.source);
      batch.input_length[sequence] = static_cast<int32_t>(lengths.target);
    }
  }

  TokenBatches batches_;
  CorpusFile source_, target_;
  std::shared_ptr<const PairIndex> index_;
};

}  // namespace

std::unique_ptr<Task> make_text(const RunOptions& options) {
  if (options.data.target_data.empty()) return std::make_unique<Windows>(options);
  return std::make_unique<Pairs>(options);
}

std::vector<std::string> check_text(const RunOptions& options) {
  if (!options.data.target_data.empty()) return Pairs(options).notes();
  return Windows(options).notes();
}

}  // namespace depthscope::data
