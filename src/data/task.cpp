#include "data/task.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "data/corpus.hpp"
#include "data/task_kinds.hpp"
#include "hub/images.hpp"
#include "stats/verdict.hpp"

namespace depthscope::data {
namespace {

constexpr int64_t kMostZipfTokens = 512;  // for which the pairs of tokens can be counted

void check_options(const RunOptions& options) {
  const DataOptions& data = options.data;
  const Arch arch = options.model.arch;
  const char* arch_name = arch == Arch::decoder ? "decoder" : "encoder";
  if (data.task == TaskName::translate && arch == Arch::decoder) {
    throw InputError(
        "--task translate does not work with --arch decoder, which cannot see the end of the "
        "source: use --arch encoder-decoder or encoder");
  }
  if (data.task == TaskName::text && data.data.empty() && !data.has_token_file) {
    throw InputError("--task text needs --data FILE or --tokens FILE");
  }
  if (data.reads_ids() && !data.target_data.empty()) {
    throw InputError(
        "--target-data is read as bytes, and cannot be combined with --tokens or a tokenizer");
  }
  if (data.task == TaskName::text && !data.target_data.empty() && arch != Arch::encoder_decoder) {
    throw InputError(
        fmt::format("--target-data gives sentence pairs, which need --arch encoder-decoder, not {}",
                    arch_name));
  }
  if (data.task == TaskName::zipf && data.vocab > kMostZipfTokens) {
    throw InputError(fmt::format("--vocab is {}, but may be at most {} with --task zipf",
                                 data.vocab, kMostZipfTokens));
  }
  if (data.task == TaskName::compose && data.hops >= data.seq) {
    throw InputError(
        fmt::format("--seq is {}, but a chain of --hops {} needs {} tokens, with its start state",
                    data.seq, data.hops, data.hops + 1));
  }
  const bool masks =
      (data.task == TaskName::markov || data.task == TaskName::zipf) && arch == Arch::encoder;
  const bool starts = data.task == TaskName::translate && arch == Arch::encoder_decoder;
  if ((masks || starts) && data.vocab < 3) {
    throw InputError(
        fmt::format("--vocab {} is too small: this task needs 2 ordinary tokens and a {} token",
                    data.vocab, masks ? "mask" : "start"));
  }
}

}  // namespace

std::unique_ptr<Task> make_task(const RunOptions& options) {
  check_options(options);
  if (options.data.task == TaskName::markov) return make_markov(options);
  if (options.data.task == TaskName::zipf) return make_zipf(options);
  if (options.data.task == TaskName::translate) return make_translate(options);
  if (options.data.task == TaskName::compose) return make_compose(options);
  if (options.data.task == TaskName::images) return make_images(options);
  if (options.data.reads_ids()) return make_tokens(options);
  if (options.data.task == TaskName::text) return make_text(options);
  return make_regression(options);
}

// An image has one target where a sequence has many, so it takes more batches to average as many.
int64_t eval_batches(const RunOptions& options) {
  constexpr int64_t kImages = 2048;
  if (options.data.task != TaskName::images) return stats::kEvalBatches;
  const int64_t images = std::min(kImages, options.data.images->count() / kImagesPerHeldOut);
  return std::max(stats::kEvalBatches,
                  std::min(images / options.data.batch, options.training.steps / 4));
}

int64_t task_bytes(const RunOptions& options) {
  if (options.data.task == TaskName::markov) return markov_bytes(options.data.vocab);
  if (options.data.task == TaskName::zipf) return zipf_bytes(options.data.vocab);
  if (options.data.task == TaskName::translate) return options.data.vocab * 4;
  if (options.data.task == TaskName::compose) return options.data.states * 8;
  if (options.data.task == TaskName::images)
    return options.data.seq * options.values_per_token() * 4;
  if (options.data.reads_ids()) return tokens_bytes(options.data);
  if (options.data.task == TaskName::text) return kCorpusBytes;
  return regression_bytes(options.model.trained_width());
}

std::vector<std::string> check_data(const RunOptions& options) {
  check_options(options);
  if (options.data.reads_bytes()) return check_text(options);
  if (options.data.reads_ids()) return check_tokens(options);
  if (options.data.task == TaskName::images) make_images(options);
  return {};
}

}  // namespace depthscope::data
