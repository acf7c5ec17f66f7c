// What a pass over a corpus finds out. A process makes the pass once, whatever the number of runs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/corpus_file.hpp"
#include "data/task.hpp"

namespace depthscope::data {

inline constexpr int32_t kStartToken = 256;  // the encoder's mask too
inline constexpr int32_t kPaddingToken = 257;
static_assert(kTextVocab == kPaddingToken + 1);

// The table of byte pairs and the index of sentence pairs, whatever the size of the corpus.
inline constexpr int64_t kCorpusBytes = int64_t{2} << 20;

// Of the bytes before `end`: their entropy, alone and given the byte before.
LossLevels byte_levels(const CorpusFile& file, int64_t end);

struct PairIndex {
  struct Offsets {
    int64_t source, target;
  };

  int64_t pairs = 0;
  int64_t training_pairs = 0;  // the rest are held out
  bool by_line_number = true;  // else blank lines are skipped in each file by itself
  int64_t stride = 1;
  std::vector<Offsets> offsets;  // of every stride-th pair
  LossLevels levels{};
  std::vector<std::string> notes;
};

// Lines are cut to `seq` tokens, a target's closing newline included. Throws an InputError for
// files that do not pair up.
std::shared_ptr<const PairIndex> index_pairs(const CorpusFile& source, const CorpusFile& target,
                                             int64_t seq);

struct PairLengths {
  int64_t source, target;
};

// Reads pair `number` into spans of `seq` tokens and returns how many of each are filled.
PairLengths read_pair(const CorpusFile& source_file, const CorpusFile& target_file,
                      const PairIndex& index, int64_t number, std::span<int32_t> source,
                      std::span<int32_t> target);

}  // namespace depthscope::data
