#include "train/micro_batches.hpp"

#include <numeric>

#include "base/digest.hpp"

namespace depthscope::train {

int64_t MicroBatches::bytes(const RunOptions& options) {
  const int64_t tokens = options.data.batch * options.data.seq, parts = options.data.accumulate;
  const int64_t whole =
      4 * tokens *
      (options.values_per_token() * (options.data.task == TaskName::regression ? 2 : 1) + 2);
  return parts == 1 ? whole : 2 * (whole + parts * int64_t{sizeof(data::Batch)});
}

void MicroBatches::cut() {
  using data::Batch;
  const int64_t count = std::ssize(parts_), targets = whole_.targets();
  for (int64_t index = 0; index < count; ++index) {
    Batch& part = parts_[index];
    const auto take = [&](auto... fields) {
      const auto share = [&](const auto& all, auto& own) {
        const int64_t size = std::ssize(all) / count;
        own.assign(all.begin() + index * size, all.begin() + (index + 1) * size);
      };
      (share(whole_.*fields, part.*fields), ...);
    };
    take(&Batch::input, &Batch::target, &Batch::source, &Batch::input_length, &Batch::source_length,
         &Batch::input_vectors, &Batch::target_vectors);
    const auto of_others = [&](std::vector<int32_t> Batch::*lengths) {
      const auto sum = [](const auto& all) {
        return std::accumulate(all.begin(), all.end(), int64_t{0});
      };
      return sum(whole_.*lengths) - sum(part.*lengths);
    };
    part.micro = {index, count, targets - part.targets(), of_others(&Batch::input_length),
                  of_others(&Batch::source_length)};
  }
}

std::string MicroBatches::digest() const {
  const data::Batch& batch = parts_.size() == 1 ? parts_.front() : whole_;
  Digest digest;
  const auto add = [&](const auto& values) {
    digest.add({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])});
  };
  add(batch.input);
  add(batch.source);
  add(batch.input_vectors);
  return digest.hex();
}

}  // namespace depthscope::train
