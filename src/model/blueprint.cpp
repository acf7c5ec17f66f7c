#include "model/blueprint.hpp"

#include "scheme/network.hpp"

namespace depthscope::model {

static_assert(scheme::kMaxStreams <= autodiff::kMaxStreams);

Blueprint::Blueprint(const RunOptions& options) : options_(options), network_(network_of(options)) {
  const ModelOptions& m = options.model;
  const bool both = m.arch == Arch::encoder_decoder;
  shape_ = {0, {options.data.batch, options.data.seq}, m.width, scheme().stream_count(), both};
  for (const scheme::Stack stack : {scheme::Stack::encoder, scheme::Stack::decoder}) {
    if (scheme::blocks_in(network_, stack) == 0) continue;
    const scheme::Place& first =
        stacks_.emplace_back(scheme::places_in(network_, stack, 1)).front();
    shape_.stages += first.blocks + 2;
    layers_ += first.sublayers;
  }
}

Site Blueprint::site(int64_t stage) const {
  const scheme::Place& first = stacks_.front().front();
  const int stack = stage < first.blocks + 2 ? 0 : 1;
  const int64_t block = stage - 1 - stack * (first.blocks + 2),
                blocks = stacks_[stack].front().blocks;
  if (block < 0) return {Part::embedding, stack, 0, -1, 0};
  if (block == blocks) return {Part::end, stack, blocks - 1, -1, 0};
  const auto sublayers = static_cast<int>(stacks_[stack].size());
  return {Part::block, stack, block, stack * first.sublayers + block * sublayers, sublayers};
}

scheme::Place Blueprint::place(const Site& site, int sublayer, int64_t step) const {
  const std::vector<scheme::Place>& block = stacks_[site.stack];
  scheme::Place place = site.part == Part::block ? block[sublayer]
                        : site.part == Part::end ? block.back()
                                                 : block.front();
  place.block += site.block;
  place.sublayer += site.block * std::ssize(block);
  place.step = step;
  return place;
}

}  // namespace depthscope::model
