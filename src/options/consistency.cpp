#include "options/consistency.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/precision.hpp"
#include "options/architecture.hpp"

namespace depthscope::options {
namespace {

constexpr double kMostTensorValues = 2147483647;
constexpr double kMostRunValues = 1e15;

void check_size(double values, double most, const char* product) {
  if (values > most) {
    throw InputError(fmt::format("the run is too large: {} is {:.3g}, but may be at most {:.3g}",
                                 product, values, most));
  }
}

void check_precision(const Resolved& run) {
  const auto scale = static_cast<uint64_t>(run.options.loss_scale);
  if (scale > 0 && !std::has_single_bit(scale)) {
    throw InputError(
        fmt::format("--loss-scale is {}, but must be dynamic or a power of two, such as {} or {}",
                    scale, std::bit_floor(scale), std::bit_ceil(scale)));
  }
  for (const Option& option : option_table()) {
    if (option.domain.type != Domain::Type::number || !run.changed.contains(option.name)) continue;
    const std::string& text = run.changed.at(option.name);
    const bool drawn = option.name == "init_std";  // weights are drawn in float32 in any precision
    const NumberRange range = number_range(drawn || run.options.precision != Precision::float64);
    if (range.holds(std::get<double>(value_of(option.domain, text)))) continue;
    throw InputError(fmt::format("--{} is {}, but {} cannot represent numbers between 0 and {:.3g}",
                                 option.flag(), text, range.name, range.smallest));
  }
}

void check_against_weights(const Resolved& run) {
  for (const Option& option : option_table()) {
    const auto own = run.derived.find(option.name);
    const std::string needed = own != run.derived.end()   ? own->second
                               : option.follow != nullptr ? option.follow(run.options)
                                                          : option.fallback;
    const std::string& value = run.values.at(option.name);
    // RoBERTa counts its positions from the padding token.
    const bool is_fixed =
        option.fixed_by_weights ||
        (option.name == "pad_token" && run.options.model.positions == Positions::learned_skip_pad);
    if (!is_fixed || value == needed) continue;
    if (option.has_effect != nullptr && !option.has_effect(run.options)) continue;
    throw InputError(
        fmt::format("--{} is {}{}, but the weights of --pretrained '{}' need {}; to change the "
                    "architecture, use --config instead, which initialises the weights randomly",
                    option.flag(), value, run.effective.contains(option.name) ? "" : " in this run",
                    run.values.at("pretrained"), needed));
  }
}

void check_attention(const ModelOptions& model) {
  if (model.head_size == 0 && model.width % model.heads != 0) {
    throw InputError(fmt::format("--heads is {}, but must divide --width, which is {}", model.heads,
                                 model.width));
  }
  if (model.kv_heads > 0 && model.heads % model.kv_heads != 0) {
    throw InputError(fmt::format("--kv-heads is {}, but must divide --heads, which is {}",
                                 model.kv_heads, model.heads));
  }
  if (model.positions != Positions::rope) return;
  if (model.rope_fraction == 1 && model.features_per_head() % 2 != 0) {
    throw InputError(fmt::format(
        "--positions rope needs an even head size, but {} is {}",
        model.head_size > 0 ? "--head-size"
                            : fmt::format("--width {} / --heads {}", model.width, model.heads),
        model.features_per_head()));
  }
  if (model.rope_features() == 0) {
    throw InputError(
        fmt::format("--rope-fraction {} is too small for a head size of {}: RoPE needs at least 2 "
                    "dimensions to rotate",
                    model.rope_fraction, model.features_per_head()));
  }
  const bool is_yarn = model.rope_scaling == RopeScaling::yarn;
  if (is_yarn && model.rope_factor != 1 && (model.rope_context == 0 || model.rope_base <= 1)) {
    throw InputError(
        "--rope-scaling yarn needs the original context length as --rope-context, and a "
        "--rope-base above 1");
  }
  const bool blends = model.rope_factor != 1 && model.rope_context > 0 && !is_yarn;
  if (blends && model.rope_high_freq_factor <= model.rope_low_freq_factor) {
    throw InputError("--rope-high-freq-factor must be above --rope-low-freq-factor");
  }
}

void check_mixer(const ModelOptions& model) {
  if (model.arch != Arch::decoder) {
    throw InputError(fmt::format(
        "--mixer {} reads a sequence from left to right, so it needs --arch decoder", model.mixer));
  }
  const int64_t heads = model.mixer_heads > 0 ? model.mixer_heads : model.heads;
  if (model.mixer_key_heads > 0 && heads % model.mixer_key_heads != 0) {
    throw InputError(
        fmt::format("--mixer-key-heads is {}, but must divide --mixer-heads, which is {}",
                    model.mixer_key_heads, heads));
  }
}

// Blocks that share their weights must have the same branches.
void check_loops(const ModelOptions& model, const char* flag, const BlockPattern& pattern) {
  const int64_t blocks =
      std::max(model.depth, model.arch == Arch::encoder_decoder ? model.encoder_depth : 0);
  for (int64_t block = model.unique_blocks; model.unique_blocks > 0 && block < blocks; ++block) {
    if (pattern.contains(block) == pattern.contains(block - model.unique_blocks)) continue;
    throw InputError(
        fmt::format("{} {} gives blocks {} and {} different branches, but they share their weights "
                    "under --unique-blocks {}",
                    flag, pattern.text(), block - model.unique_blocks, block, model.unique_blocks));
  }
}

void check_experts(const ModelOptions& model) {
  if (model.top_k > model.experts) {
    throw InputError(fmt::format("--top-k is {}, but may be at most --experts, which is {}",
                                 model.top_k, model.experts));
  }
  check_loops(model, "--expert-blocks", model.expert_blocks);
}

void check_positions(const RunOptions& run) {
  const ModelOptions& model = run.model;
  const int64_t room = model.max_positions - model.first_position();
  if (model.learns_positions() && model.max_positions > 0 && run.data.seq > room) {
    throw InputError(fmt::format(
        "--seq is {}, but the model has learned positions for {} tokens (--max-positions {})",
        run.data.seq, std::max<int64_t>(room, 0), model.max_positions));
  }
}

void check_images(const Resolved& run) {
  const ModelOptions& model = run.options.model;
  if (!run.options.data.has_images) {
    throw InputError(fmt::format(
        "{} needs --images, with an .npz file or a folder that has a folder for each class",
        run.derived.contains("task") ? "a vision Transformer" : "--task images"));
  }
  if (model.arch != Arch::encoder) {
    throw InputError(
        fmt::format("--images needs --arch encoder, but it is {}", run.values.at("arch")));
  }
  if (model.image_size % model.patch != 0) {
    throw InputError(fmt::format("--patch is {}, but must divide the image size, which is {}",
                                 model.patch, model.image_size));
  }
}

void check_accumulation(const RunOptions& run) {
  if (run.data.batch % run.data.accumulate != 0) {
    throw InputError(
        fmt::format("--accumulate is {}, but must divide --batch, which is {} and counts the "
                    "sequences of all micro-batches together",
                    run.data.accumulate, run.data.batch));
  }
  if (run.data.accumulate > 1 && (run.model.norm == Norm::batch || run.record.save_activations)) {
    throw InputError(
        fmt::format("--accumulate cannot be used with {}, which needs the whole batch",
                    run.record.save_activations ? "--save-activations" : "--norm batch"));
  }
}

void check_branch(const RunOptions& run) {
  if (run.branch_step > 0 && run.branch_step >= run.training.steps) {
    throw InputError(
        fmt::format("--at is {}, but must be below --steps, which is {} and counts from the start "
                    "of the parent",
                    run.branch_step, run.training.steps));
  }
  if (run.branch_step > 0 && run.record.replay) {
    throw InputError(
        "--replay describes a run from its initial weights, so a branch cannot have it");
  }
}

// Runs of several depths and lengths share the lists, so it is enough that one index exists.
void check_saves_something(const RunOptions& run) {
  const auto check = [](const char* flag, const IndexSet& chosen, const char* what, int64_t last) {
    if (chosen.empty() || !chosen.up_to(last).empty()) return;
    throw InputError(fmt::format(
        "{} is {}, but a run's last {} is {}; write `last` to mean the last one of each run", flag,
        chosen.text(), what, last));
  };
  check("--activation-layers", run.record.activation_layers, "sublayer",
        architecture_of(run).sublayers() - 1);
  check("--activation-steps", run.record.activation_steps, "step", run.training.steps);
}

}  // namespace

// Every size that the engine computes is a small multiple of one of these, so none overflows.
void check_sizes(const RunOptions& run) {
  const ModelOptions model = as_trained(run.model);
  const double blocks =
      model.depth + (model.arch == Arch::encoder_decoder ? model.encoder_depth : 0);
  const double tokens = static_cast<double>(run.data.micro_batch()) * run.data.seq;
  const double widest = std::max({model.width, model.ffn, run.data.vocab,
                                  model.heads * model.head_size, run.values_per_token()});
  if (run.data.task == TaskName::images) {
    check_size(double(run.data.batch * run.data.seq) *
                   double(std::max(run.values_per_token(), run.data.vocab)),
               kMostTensorValues,
               "batch x an image's tokens x the larger of classes, a patch's values");
  }
  // A large vocabulary is cut into slices, and a long sequence into tiles.
  const double per_token = std::max(
      {model.width, model.ffn, std::min<int64_t>(run.data.vocab, 4096),
       model.heads * model.head_size,
       model.block_type == BlockType::ffn ? 0
                                          : model.heads * std::min<int64_t>(run.data.seq, 128)});
  const double rows = run.training.steps + 1;
  if (model.experts > 0) {
    const auto inner = double(std::max({model.width, model.expert_ffn, model.shared_expert}));
    check_size(tokens * std::max(double(model.top_k) * inner, double(model.experts)),
               kMostTensorValues,
               "batch x seq x the larger of experts, top-k x an expert's largest size");
    check_size(blocks * double(model.experts * model.width) * inner, kMostRunValues,
               "depth x experts x an expert's largest matrix");
  }
  if (model.has_other_mixer()) {
    const auto inner =
        double(model.mixer_heads * std::max(model.mixer_head_size, model.mixer_value_size));
    check_size(std::max(tokens, double(model.width)) * inner, kMostTensorValues,
               "the larger of width, batch x seq, times mixer-heads x the larger of their sizes");
  }
  check_size(
      tokens * per_token, kMostTensorValues,
      "batch x seq x the largest of width, ffn, vocab (up to 4096), heads x seq (up to 128)");
  check_size(model.width * widest, kMostTensorValues, "width x the largest of width, ffn, vocab");
  check_size(double(model.width) * double(std::max(model.max_positions, model.token_types)),
             kMostTensorValues, "width x the larger of max-positions, token-types");
  check_size(blocks * std::max(tokens * per_token, model.width * widest), kMostRunValues,
             "depth x the largest tensor's size");
  check_size(double(run.data.batch) * double(run.data.seq), kMostTensorValues, "batch x seq");
  if (run.record.replay) {
    check_size(rows * double(run.data.accumulate) * tokens * model.width, kMostRunValues,
               "with --replay, steps x batch x seq x width");
  }
}

void check_together(const Resolved& run) {
  const RunOptions& options = run.options;
  const ModelOptions& model = options.model;
  const bool sees_images = options.data.task == TaskName::images;
  if (model.is_pretrained && sees_images != run.derived.contains("task")) {
    throw InputError(fmt::format(
        "--pretrained '{}' is a model of {}", run.values.at("pretrained"),
        sees_images ? "text, and cannot read --images" : "images, so --task must be images"));
  }
  if (sees_images) check_images(run);
  if (model.is_pretrained) check_against_weights(run);
  if (model.is_pretrained && model.arch == Arch::encoder && options.data.reads_ids() &&
      options.data.mask_token < 0) {
    throw InputError(fmt::format(
        "--pretrained '{}' has no tokenizer that names its mask token; give the id with "
        "--mask-token, such as 103 for BERT",
        run.values.at("pretrained")));
  }
  if (model.block_type == BlockType::transformer) {
    check_attention(model);
  } else if (model.arch == Arch::encoder_decoder) {
    throw InputError(
        "--block-type ffn needs --arch decoder or encoder: without attention, a decoder cannot "
        "read its encoder");
  }
  if (model.has_other_mixer()) {
    check_mixer(model);
    check_loops(model, "--mixer-blocks", model.mixer_blocks);
  }
  if (model.experts > 0) check_experts(model);
  if (options.data.task != TaskName::regression) check_positions(options);
  if (model.proxy_width > model.width) {
    throw InputError(
        fmt::format("--proxy-width is {}, but may be at most the real model's --width, which is {}",
                    model.proxy_width, model.width));
  }
  if (options.record.save_activations) check_saves_something(options);
  if (options.training.steps == 0 && options.record.stats.reads(stats::Reads::critical_rate)) {
    throw InputError("--stats critical_lr tries the optimiser's updates, so it needs --steps");
  }
  check_accumulation(options);
  check_branch(options);
  check_precision(run);
}

}  // namespace depthscope::options
