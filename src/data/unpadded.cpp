#include "data/unpadded.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "data/counts.hpp"

namespace depthscope::data {
namespace {

constexpr int64_t kBlockIds = 1 << 14;

}  // namespace

Unpadded::Unpadded(const hub::TokenFile& file, int32_t pad) : file_(file), pad_(pad) {
  if (pad < 0 || !file.has_rows()) return;
  blocks_ = cached(fmt::format("{} {} {}", file.name(), file.ids_digest(), pad), [&] {
    std::vector<Block> blocks{{0, 0}};
    while (blocks.back().stored < file.count()) {
      const int64_t end = read_block(blocks.back().stored);
      blocks.push_back({end, blocks.back().kept + std::ssize(buffer_)});
    }
    return std::make_shared<const std::vector<Block>>(std::move(blocks));
  });
  if (count() == file.count()) blocks_.reset();
}

std::string Unpadded::digest() const {
  return blocks_ ? fmt::format("{} {} {}", file_.ids_digest(), pad_, count()) : file_.ids_digest();
}

int64_t Unpadded::read_block(int64_t stored) const {
  const int64_t row = file_.row_length(stored);
  const int64_t whole_rows = row == 0 ? kBlockIds : std::max<int64_t>(kBlockIds / row, 1) * row;
  const int64_t end = std::min(stored + whole_rows, file_.end_of_file(stored));
  buffer_.resize(end - stored);
  file_.read_ids(stored, buffer_);
  if (row == 0) return end;
  // Inside a row the same id may be an end-of-text token, which stays.
  size_t kept = 0;
  for (size_t first = 0; first < buffer_.size(); first += row) {
    size_t from = first, to = first + row;
    while (from < to && buffer_[from] == pad_) ++from;
    while (from < to && buffer_[to - 1] == pad_) --to;
    while (from < to) buffer_[kept++] = buffer_[from++];
  }
  buffer_.resize(kept);
  return end;
}

void Unpadded::read(int64_t first, std::span<int32_t> ids) const {
  if (!blocks_) return file_.read_ids(first, ids);
  auto block = std::prev(std::ranges::upper_bound(*blocks_, first, {}, &Block::kept));
  for (int64_t skipped = first - block->kept; !ids.empty(); ++block, skipped = 0) {
    read_block(block->stored);
    const int64_t count = std::min(std::ssize(ids), std::ssize(buffer_) - skipped);
    std::copy_n(buffer_.begin() + skipped, count, ids.begin());
    ids = ids.subspan(count);
  }
}

int32_t likely_padding(const hub::TokenFile& file) {
  std::array<int32_t, 4> last{};
  const int64_t row = file.count() > 0 ? file.row_length(0) : 0;
  if (row <= std::ssize(last)) return -1;
  const int64_t rows = std::min<int64_t>(file.end_of_file(0) / row, 64);
  std::map<int32_t, int64_t> endings;
  for (int64_t i = 1; i <= rows; ++i) {
    file.read_ids(i * row - std::ssize(last), last);
    const bool repeats = std::ranges::count(last, last[0]) == std::ssize(last);
    if (repeats && 4 * ++endings[last[0]] > rows) return last[0];
  }
  return -1;
}

}  // namespace depthscope::data
