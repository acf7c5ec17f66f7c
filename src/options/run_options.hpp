// What defines a run, checked, with every default filled in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "optim/optimizer.hpp"
#include "options/block_pattern.hpp"
#include "options/index_set.hpp"
#include "options/precision.hpp"
#include "scheme/scheme.hpp"
#include "stats/catalogue.hpp"
#include "stats/vitals.hpp"

namespace depthscope {

namespace hub {
class Images;
class Pretrained;
struct Tokens;
}  // namespace hub

enum class Arch { decoder, encoder, encoder_decoder };
enum class BlockType { transformer, ffn };
enum class Init { xavier, torch, normal, normal_all };
enum class Norm { layer, rms, scale, dyt, batch, instance };
enum class Activation { gelu, relu, silu, swiglu, gelu_tanh, geglu, geglu_tanh };
enum class Positions { sinusoidal, rope, none, learned, learned_skip_pad };
enum class RopeLayout { pairs, halves };
enum class Bias { off, on, qkv, attention, ffn };
enum class EmbeddingScale { by_init, one, sqrt_width };
enum class Head { linear, mlm };
enum class QkNorm { off, on, width };        // on: each head by itself; width: all heads together
enum class AttentionGate { off, on, head };  // on: one for each feature
enum class RopeScaling { llama3, yarn };
enum class Router { softmax, sigmoid };
enum class TaskName { markov, translate, text, regression, zipf, compose, images };
enum class Pooling { class_token, mean };
enum class Schedule { constant, inverse_sqrt, cosine, linear, wsd };
enum class Trained { all, matrices };

struct ModelOptions {
  std::shared_ptr<const scheme::Scheme> scheme;  // with --set applied
  Arch arch = Arch::decoder;
  int64_t depth = 10;
  int64_t encoder_depth = 10;  // read for an encoder-decoder only
  int64_t width = 64;
  int64_t ffn = 256;
  int64_t heads = 2;
  BlockType block_type = BlockType::transformer;
  std::string mixer = "attention";  // a file in model/branches
  options::BlockPattern mixer_blocks{}, rope_blocks{};
  Init init = Init::xavier;
  double init_std = 0.02;
  double eps = 1e-5;
  Norm norm = Norm::layer;
  Activation activation = Activation::gelu;
  Positions positions = Positions::sinusoidal;
  QkNorm qk_norm = QkNorm::off;
  double dropout = 0;
  Bias bias = Bias::on;
  bool tie_embeddings = false;
  int64_t unique_blocks = 0;  // 0: every block has weights of its own

  // Where 0 is the default, option_table.cpp says what it stands for.
  int64_t kv_heads = 0, head_size = 0;
  double attention_scale = 0, attention_softcap = 0;
  int64_t window = 0, window_from = 0, full_attention_every = 0;
  options::BlockPattern window_blocks{};  // by default, what the two before it say
  AttentionGate attention_gate = AttentionGate::off;
  bool attention_sinks = false, value_residual = false;
  RopeLayout rope_layout = RopeLayout::pairs;
  double rope_base = 10000, rope_fraction = 1, rope_factor = 1;
  double window_rope_base = 0;
  int64_t rope_context = 0;
  RopeScaling rope_scaling = RopeScaling::llama3;
  double rope_low_freq_factor = 1, rope_high_freq_factor = 4;
  int64_t mixer_heads = 0, mixer_key_heads = 0, mixer_head_size = 0, mixer_value_size = 0;
  int64_t experts = 0, top_k = 2, expert_ffn = 0, shared_expert = 0;
  options::BlockPattern expert_blocks{};
  Router router = Router::softmax;
  bool renormalises = true, shared_expert_gate = false;
  double balance_rate = 0;
  int64_t max_positions = 0, token_types = 0;
  int64_t pad_token = -1;
  EmbeddingScale embedding_scale = EmbeddingScale::by_init;
  bool embedding_norm = false;
  Head head = Head::linear;
  double logit_softcap = 0;
  int64_t image_size = 0, channels = 0, patch = 0;  // read for images only
  Pooling pooling = Pooling::class_token;
  int64_t mup_base_width = 0;
  int64_t proxy_width = 0;  // the sizes above are still the real model's; see as_trained()

  bool is_pretrained = false;
  std::shared_ptr<const hub::Pretrained> weights = nullptr;  // not of a run read from its file

  bool learns_positions() const {
    return positions == Positions::learned || positions == Positions::learned_skip_pad;
  }
  bool has_other_mixer() const {
    return block_type == BlockType::transformer && mixer != "attention";
  }
  bool is_proxy() const { return proxy_width > 0 && proxy_width != width; }
  int64_t trained_width() const { return proxy_width > 0 ? proxy_width : width; }
  int64_t key_heads() const { return kv_heads > 0 ? kv_heads : heads; }
  int64_t features_per_head() const { return head_size > 0 ? head_size : width / heads; }
  // Of each head; an even number.
  int64_t rope_features() const {
    return static_cast<int64_t>(double(features_per_head()) * rope_fraction) / 2 * 2;
  }
  int64_t patch_values() const { return channels * patch * patch; }
  int64_t class_tokens() const { return pooling == Pooling::class_token ? 1 : 0; }
  int64_t first_position() const {
    return positions == Positions::learned_skip_pad ? pad_token + 1 : 0;
  }
};

struct DataOptions {
  TaskName task = TaskName::markov;
  std::filesystem::path data;
  std::filesystem::path text_file;  // which holds the text of `data`, if that is not a plain file
  std::filesystem::path target_data;
  std::string data_hash, target_data_hash;  // that the files must keep; if empty, what they have
  int64_t vocab = 64;                       // special tokens included; kTextVocab for bytes
  int64_t batch = 8;
  int64_t seq = 32;
  int64_t accumulate = 1;         // the parts in which a batch is computed
  int64_t hops = 31, states = 5;  // of the task compose

  bool has_token_file = false, has_tokenizer = false, has_images = false;
  std::shared_ptr<const hub::Tokens> ids = nullptr;     // not of a run read from its file
  std::shared_ptr<const hub::Images> images = nullptr;  // likewise
  int32_t mask_token = -1;                              // without one, the last id serves

  int64_t micro_batch() const { return batch / accumulate; }
  bool reads_ids() const { return task == TaskName::text && (has_token_file || has_tokenizer); }
  bool reads_bytes() const { return task == TaskName::text && !reads_ids(); }
};

// The 256 bytes, then one token that is the encoder's mask or the decoder's start, and padding.
inline constexpr int64_t kTextVocab = 258;
// The task compose has a token for each of these, besides one for each state.
inline constexpr int64_t kComposedPermutations = 2;

// The coefficients of what is added to the objective, and is no part of the recorded loss.
struct AuxiliaryLosses {
  double z = 0, balance = 0, router_z = 0;
};

struct TrainOptions {
  int64_t steps = 0;
  std::string optimizer = "adam";  // a name in optim::catalogue()
  double lr = 2e-4;
  int64_t warmup = 0;
  Schedule schedule = Schedule::constant;
  double decay_fraction = 0.2;
  double min_lr_ratio = 0;
  optim::Hyperparameters hyperparameters = {};
  double weight_decay = 0;
  bool independent_weight_decay = false;
  AuxiliaryLosses auxiliary = {};
  double clip = 0;
  Trained train = Trained::all;

  // Whether an optimiser that moves something in this run reads the hyperparameter `option`.
  bool optimizer_reads(std::string_view option) const;
  // Whether the rates depend on `steps`, so that a longer run does not begin as a shorter one does.
  bool decays_to_the_end() const {
    return schedule != Schedule::constant && schedule != Schedule::inverse_sqrt;
  }
};

struct RecordOptions {
  stats::Selection stats = stats::Selection::all();
  int64_t record_every = 0;  // 0: at steps that grow geometrically
  bool replay = false;
  bool save_activations = false;
  // Where these are empty, activations are saved at every sublayer, or at every recorded step.
  options::IndexSet activation_layers = {}, activation_steps = {};
};

struct RunOptions {
  ModelOptions model;
  DataOptions data;
  TrainOptions training;
  RecordOptions record;
  Precision precision = Precision::float32;
  int64_t loss_scale = 0;  // a power of two; 0: dynamic
  int64_t loss_scale_window = 2000;
  uint64_t seed = 0;
  bool is_branch = false;   // it takes the weights of another run,
  int64_t branch_step = 0;  // after this many updates

  // The numbers that a batch holds for each token's input: a vector, a patch or an id.
  int64_t values_per_token() const {
    if (data.task == TaskName::regression) return model.trained_width();
    return data.task == TaskName::images ? model.patch_values() : 1;
  }

  // Those that were asked for, those that the diagnosis reads, and those that the precision brings.
  stats::Selection recorded_statistics() const {
    stats::Selection recorded = record.stats;
    for (const char* name : stats::kSourcesOfVitals) recorded.add(name);
    for (const char* name : stats::kSourcesInTraining) {
      if (training.steps > 0) recorded.add(name);
    }
    if (precision == Precision::bf16_true) recorded.add("weights_unchanged");
    return scales_loss(precision) ? recorded.add(stats::Tier::loss_scaling) : recorded;
  }
};

}  // namespace depthscope
