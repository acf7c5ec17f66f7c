#include "options/architecture.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope {
namespace {

using scheme::Kind;
using scheme::Stack;

scheme::StackShape stack_of(const ModelOptions& model, Stack stack, int64_t blocks) {
  const int64_t unique = model.unique_blocks > 0 ? std::min(model.unique_blocks, blocks) : blocks;
  if (model.block_type == BlockType::ffn) return {stack, blocks, unique, {Kind::ffn}};
  if (stack == Stack::decoder && model.arch == Arch::encoder_decoder) {
    return {stack, blocks, unique, {Kind::attn, Kind::cross, Kind::ffn}};
  }
  return {stack, blocks, unique, {Kind::attn, Kind::ffn}};
}

}  // namespace

BlockTraits Architecture::traits_of(int64_t block) const {
  BlockTraits traits;
  traits.has_experts = experts > 0 && expert_blocks.contains(block);
  if (block_type == BlockType::ffn) return traits;
  traits.has_other_mixer = has_other_mixer() && mixer_blocks.contains(block);
  if (traits.has_other_mixer) return traits;
  traits.slides = window > 0 && window_blocks.contains(block);
  traits.rotates = positions == Positions::rope && rope_blocks.contains(block);
  traits.gives_values =
      value_residual && block == (has_other_mixer() ? mixer_blocks.first_with(false, depth) : 0);
  return traits;
}

int64_t Architecture::sublayers() const {
  int64_t count = 0;
  for (const scheme::StackShape& stack : stacks)
    count += stack.blocks * std::ssize(stack.sublayers);
  return count;
}

Architecture architecture_of(const RunOptions& options) {
  const ModelOptions& model = options.model;
  const Modality modality = options.data.task == TaskName::regression ? Modality::vectors
                            : options.data.task == TaskName::images   ? Modality::patches
                                                                      : Modality::tokens;
  Architecture architecture{as_trained(model), {}, modality, options.data.vocab};
  architecture.precision = options.precision;
  if (modality != Modality::tokens) {
    architecture.tie_embeddings = false;
    architecture.token_types = 0;
    architecture.pad_token = -1;
    architecture.head = Head::linear;
    if (model.learns_positions()) architecture.positions = Positions::learned;
  }
  architecture.own = widths_of(architecture);
  architecture.real = widths_of(model);
  architecture.base = base_widths_of(model);
  if (const double head = architecture.real.head, base = architecture.base.head;
      model.attention_scale == 0 && base != head) {
    architecture.attention_scale = std::sqrt(base) / head;
  }
  if (model.max_positions == 0) {
    architecture.max_positions = architecture.first_position() + options.data.seq;
  }
  if (model.arch != Arch::decoder) architecture.window = 0;
  if (model.embedding_scale == EmbeddingScale::by_init) {
    architecture.embedding_scale =
        model.init == Init::normal_all ? EmbeddingScale::one : EmbeddingScale::sqrt_width;
  }
  architecture.streams_vocabulary = architecture.has_large_vocabulary() &&
                                    options.training.steps == 0 && options.data.accumulate == 1 &&
                                    model.arch != Arch::encoder_decoder;
  if (model.arch == Arch::encoder_decoder) {
    architecture.stacks.push_back(stack_of(model, Stack::encoder, model.encoder_depth));
  }
  architecture.stacks.push_back(
      stack_of(model, model.arch == Arch::encoder ? Stack::encoder : Stack::decoder, model.depth));
  return architecture;
}

scheme::Context context_of(const RunOptions& options) {
  const TrainOptions& training = options.training;
  scheme::Context context = architecture_of(options).context();
  context.steps = training.steps;
  context.float32 = options.precision != Precision::float64;
  context.adam_eps = training.optimizer_reads("adam_eps") ? training.hyperparameters.adam_eps : 0;
  return context;
}

}  // namespace depthscope
