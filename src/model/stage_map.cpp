#include "model/stage_map.hpp"

#include <utility>

namespace depthscope::model {

static_assert(scheme::kMaxStreams <= autodiff::kMaxStreams);

StageMap::StageMap(Architecture architecture, const autodiff::Rows& tokens)
    : architecture_(std::move(architecture)),
      shape_{0,
             tokens,
             architecture_.width,
             scheme().named_streams(),
             {architecture_.stacks.size() > 1 ? architecture_.width : 0},
             formats_of(architecture_.precision)} {
  const scheme::Context context = architecture_.context();
  for (const scheme::StackShape& stack : architecture_.stacks) {
    if (architecture_.value_residual) {
      shape_.published_widths[kFirstValues + stacks_.size()] =
          architecture_.kv_heads * architecture_.head_size;
    }
    layers_ += stacks_.emplace_back(scheme::places_in(context, stack.stack, 1)).front().sublayers;
    shape_.stages += stack.blocks + 2;
    const auto& rows = earlier_rows_.emplace_back(scheme().earlier_rows(context, stack.stack));
    if (!rows.empty()) shape_.bank_slots += rows.back();
  }
  shape_.copies = scheme().stream_count(context);
}

int StageMap::most_sublayers() const {
  return static_cast<int>(std::max(stacks_.front().size(), stacks_.back().size()));
}

int64_t StageMap::observed_streams() const {
  int64_t count = 0;
  for (int s = 0; s < shape_.streams; ++s) {
    if (scheme().observes(s)) count += s == 0 ? shape_.copies : 1;
  }
  return count;
}

StageInfo StageMap::info(int64_t stage) const {
  const scheme::Place& first = stacks_.front().front();
  const int stack = stage < first.blocks + 2 ? 0 : 1;
  const int64_t block = stage - 1 - stack * (first.blocks + 2),
                blocks = stacks_[stack].front().blocks;
  if (block < 0) return {Part::embedding, stack, 0, -1, 0};
  if (block == blocks) return {Part::end, stack, blocks - 1, -1, 0};
  const auto sublayers = static_cast<int>(stacks_[stack].size());
  return {Part::block, stack, block, stack * first.sublayers + block * sublayers, sublayers};
}

scheme::Place StageMap::place(const StageInfo& info, int sublayer, int64_t step) const {
  const std::vector<scheme::Place>& block = stacks_[info.stack];
  scheme::Place place = info.part == Part::block ? block[sublayer]
                        : info.part == Part::end ? block.back()
                                                 : block.front();
  place.block += info.block;
  place.sublayer += info.block * std::ssize(block);
  place.step = step;
  if (has_bank()) {
    place.earlier = earlier_rows_[info.stack][place.sublayer - (info.part == Part::end ? 0 : 1)];
  }
  return place;
}

}  // namespace depthscope::model
