// What defines a run, checked, with every default filled in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "scheme/scheme.hpp"

namespace depthscope {

enum class Arch { decoder, encoder, encoder_decoder };
enum class BlockType { transformer, ffn };
enum class Init { xavier, torch, normal };
enum class Norm { layer, rms, scale, dyt, batch, instance };
enum class Activation { gelu, relu, silu, swiglu };
enum class Positions { sinusoidal, rope, none };
enum class QkNorm { off, on, width };  // on: each head by itself; width: all heads together
enum class TaskName { markov, translate, text, regression };
enum class Optimizer { adam, sgd };
enum class Schedule { constant, inverse_sqrt, cosine };
enum class Trained { all, matrices };
enum class Precision { float32, float64 };

struct ModelOptions {
  std::shared_ptr<const scheme::Scheme> scheme;  // with --set applied
  Arch arch = Arch::decoder;
  int64_t depth = 10;
  int64_t encoder_depth = 10;  // read for an encoder-decoder only
  int64_t width = 64;
  int64_t ffn = 256;
  int64_t heads = 2;
  BlockType block_type = BlockType::transformer;
  Init init = Init::xavier;
  double init_std = 0.02;
  double eps = 1e-5;
  Norm norm = Norm::layer;
  Activation activation = Activation::gelu;
  Positions positions = Positions::sinusoidal;
  QkNorm qk_norm = QkNorm::off;
  double dropout = 0;
  bool bias = true;
};

struct DataOptions {
  TaskName task = TaskName::markov;
  std::filesystem::path data;
  std::filesystem::path target_data;
  std::string data_hash, target_data_hash;  // that the files must keep; if empty, what they have
  int64_t vocab = 64;                       // special tokens included; kTextVocab for text
  int64_t batch = 8;
  int64_t seq = 32;
};

// The 256 bytes, then one token that is the encoder's mask or the decoder's start, and padding.
inline constexpr int64_t kTextVocab = 258;

struct TrainOptions {
  int64_t steps = 0;
  Optimizer optimizer = Optimizer::adam;
  double lr = 2e-4;
  int64_t warmup = 0;
  Schedule schedule = Schedule::constant;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.98;
  double adam_eps = 1e-8;
  double weight_decay = 0;
  double clip = 0;
  Trained train = Trained::all;
};

// The statistics beyond `basic`.
struct ExtraStats {
  bool matrix_std = true;
  bool update_ratio = true;
  bool token_similarity = true;
  bool angular_distance = true;
  bool attention_entropy = true;
  bool attention_max_logit = true;
  bool probe_loss = true;
  bool model_update = true;
};

struct RecordOptions {
  ExtraStats stats;
  int64_t record_every = 0;  // 0: ever more sparsely
  bool replay = false;
};

struct RunOptions {
  ModelOptions model;
  DataOptions data;
  TrainOptions training;
  RecordOptions record;
  Precision precision = Precision::float32;
  uint64_t seed = 0;
};

// What a scheme can know of the run.
inline scheme::Network network_of(const RunOptions& options) {
  const ModelOptions& m = options.model;
  const TrainOptions& training = options.training;
  const bool adam = training.steps > 0 && training.optimizer == Optimizer::adam;
  return {.encoder_blocks = m.arch == Arch::encoder_decoder ? m.encoder_depth
                            : m.arch == Arch::encoder       ? m.depth
                                                            : 0,
          .decoder_blocks = m.arch == Arch::encoder ? 0 : m.depth,
          .ffn_only = m.block_type == BlockType::ffn,
          .width = m.width,
          .ffn = m.ffn,
          .steps = training.steps,
          .float32 = options.precision == Precision::float32,
          .adam_eps = adam ? training.adam_eps : 0};
}

}  // namespace depthscope
