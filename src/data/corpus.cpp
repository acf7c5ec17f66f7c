#include "data/corpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "data/counts.hpp"

namespace depthscope::data {
namespace {

constexpr int64_t kMostOffsets = 1 << 15;

LossLevels scan_bytes(const CorpusFile& file, int64_t end) {
  Bigrams bigrams(kStartToken + 1, 256);
  Cursor cursor(file, 0);
  for (int32_t before = cursor.byte(); cursor.offset() < end;) {
    const int32_t byte = cursor.byte();
    bigrams.add(before, byte);
    before = byte;
  }
  return bigrams.levels();
}

struct LineCounts {
  int64_t all = 0;
  int64_t to_last_filled = 0;  // without the blank lines at the end
  int64_t filled = 0;
};

LineCounts count_lines(const CorpusFile& file) {
  LineCounts counts;
  Cursor cursor(file, start_of_lines(file));
  while (!cursor.at_end()) {
    ++counts.all;
    if (!cursor.line().blank) counts = {counts.all, counts.all, counts.filled + 1};
  }
  return counts;
}

// Goes through the pairs in which neither line is blank.
class PairCursor {
 public:
  PairCursor(const CorpusFile& source, const CorpusFile& target, PairIndex::Offsets start,
             bool by_line_number)
      : source_(source, start.source),
        target_(target, start.target),
        by_line_number_(by_line_number) {}

  PairIndex::Offsets offsets() const { return {source_.offset(), target_.offset()}; }

  // Lengths in tokens before any cut; 0 after the last pair. A target closes with a newline.
  PairLengths next(std::span<int32_t> source_head = {}, std::span<int32_t> target_head = {}) {
    Line source, target;
    while (source.blank || target.blank) {
      if (by_line_number_) source = target = Line{};
      if ((source.blank && source_.at_end()) || (target.blank && target_.at_end())) return {0, 0};
      if (source.blank) source = source_.line(source_head);
      if (target.blank) target = target_.line(target_head);
    }
    if (target.length < std::ssize(target_head)) target_head[target.length] = '\n';
    return {source.length, target.length + 1};
  }

 private:
  Cursor source_, target_;
  bool by_line_number_;
};

PairIndex scan_pairs(const CorpusFile& source, const CorpusFile& target, int64_t seq) {
  const LineCounts sources = count_lines(source);
  const LineCounts targets = count_lines(target);
  PairIndex index;
  // A blank line at the end of one file may be a spare one, or the partner of a line with text.
  index.by_line_number = std::max(sources.to_last_filled, targets.to_last_filled) <=
                         std::min(sources.all, targets.all);
  if (!index.by_line_number && sources.filled != targets.filled) {
    throw InputError(
        fmt::format("{} has {} lines and {} has {}: they must pair up line by line (a line ends "
                    "with LF or CRLF)",
                    source.name(), sources.all, target.name(), targets.all));
  }
  index.stride = sources.filled / kMostOffsets + 1;

  const PairIndex::Offsets start{start_of_lines(source), start_of_lines(target)};
  PairLengths cut{0, 0};
  for (PairCursor cursor(source, target, start, index.by_line_number);; ++index.pairs) {
    if (index.pairs % index.stride == 0) index.offsets.push_back(cursor.offsets());
    const PairLengths lengths = cursor.next();
    if (lengths.source == 0) break;
    cut.source += lengths.source > seq ? 1 : 0;
    cut.target += lengths.target > seq ? 1 : 0;
  }
  if (index.pairs < 2) {
    throw InputError(
        fmt::format("{} and {} need at least 2 pairs of lines, so that one can be held out, but "
                    "have {} (a line ends with LF or CRLF)",
                    source.name(), target.name(), index.pairs));
  }
  index.training_pairs = index.pairs - std::max<int64_t>(1, index.pairs / 10);

  Bigrams bigrams(kStartToken + 1, 256);
  std::vector<int32_t> tokens(std::min(seq, target.size() + 1));
  PairCursor cursor(source, target, start, index.by_line_number);
  for (int64_t pair = 0; pair < index.training_pairs; ++pair) {
    const int64_t length = std::min(seq, cursor.next({}, tokens).target);
    for (int64_t t = 0; t < length; ++t)
      bigrams.add(t > 0 ? tokens[t - 1] : kStartToken, tokens[t]);
  }
  index.levels = bigrams.levels();

  if (!index.by_line_number) {
    index.notes.push_back(
        fmt::format("{} has {} lines and {} has {}, but each has {} non-blank lines, so those are "
                    "paired in order",
                    source.name(), sources.all, target.name(), targets.all, index.pairs));
  } else if (const int64_t lost = sources.filled + targets.filled - 2 * index.pairs; lost > 0) {
    index.notes.push_back(fmt::format(
        "{} and {}: lines left out because the matching line of the other file is blank: {}",
        source.name(), target.name(), lost));
  }
  if (cut.source + cut.target > 0) {
    index.notes.push_back(fmt::format("--seq {} truncates {} of the {} lines of {}, and {} of {}",
                                      seq, cut.source, index.pairs, source.name(), cut.target,
                                      target.name()));
  }
  return index;
}

}  // namespace

LossLevels byte_levels(const CorpusFile& file, int64_t end) {
  return cached(fmt::format("{} {}", file.identity(), end), [&] {
    LossLevels levels{};
    file.unchanged_during([&] { levels = scan_bytes(file, end); });
    return levels;
  });
}

std::shared_ptr<const PairIndex> index_pairs(const CorpusFile& source, const CorpusFile& target,
                                             int64_t seq) {
  return cached(fmt::format("{} {} {}", source.identity(), target.identity(), seq), [&] {
    PairIndex index;
    source.unchanged_during(
        [&] { target.unchanged_during([&] { index = scan_pairs(source, target, seq); }); });
    return std::make_shared<const PairIndex>(std::move(index));
  });
}

PairLengths read_pair(const CorpusFile& source_file, const CorpusFile& target_file,
                      const PairIndex& index, int64_t number, std::span<int32_t> source,
                      std::span<int32_t> target) {
  PairCursor cursor(source_file, target_file, index.offsets[number / index.stride],
                    index.by_line_number);
  for (int64_t skip = number % index.stride; skip > 0; --skip) cursor.next();
  const PairLengths lengths = cursor.next(source, target);
  if (lengths.source == 0) {
    throw DataLost(fmt::format("{} or {} has changed since the study began", source_file.name(),
                               target_file.name()));
  }
  return {std::min<int64_t>(lengths.source, std::ssize(source)),
          std::min<int64_t>(lengths.target, std::ssize(target))};
}

}  // namespace depthscope::data
