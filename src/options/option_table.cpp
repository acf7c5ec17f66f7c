#include <fmt/format.h>

#include <type_traits>

#include "optim/catalogue.hpp"
#include "options/option.hpp"

namespace depthscope::options {
namespace {

using Type = Domain::Type;
using Run = RunOptions;

constexpr double kMostDepth = 1e6;
constexpr double kMostSize = 1 << 20;
constexpr double kMostSteps = 1e8;
constexpr double kMostNumber = 1e30;  // inside float32
constexpr const char* kAllLayers = "all";
constexpr const char* kRecordedSteps = "recorded";

Domain count(double least, double most) { return {Type::count, least, most}; }
Domain count_or(const char* word_for_zero, double most) {
  return {.type = Type::count, .least = 1, .most = most, .word_for_zero = word_for_zero};
}
Domain indices_or(const char* word_for_none) {
  return {.type = Type::indices, .word_for_zero = word_for_none};
}
Domain positive() { return {Type::number, 0, kMostNumber, true}; }
Domain not_negative() { return {Type::number, 0, kMostNumber}; }
Domain fraction() { return {Type::number, 0, 1, false, true}; }
Domain share() { return {Type::number, 0, 1}; }
Domain choice(std::vector<std::string> names) {
  return {.type = Type::choice, .choices = std::move(names)};
}

// Stores a value at the end of a path of members.
template <auto... Members>
void field(Run& run, const Value& value) {
  auto& target = (run.*....*Members);
  using Target = std::remove_reference_t<decltype(target)>;
  if constexpr (std::is_same_v<Target, double>) {
    target = std::get<double>(value);
  } else if constexpr (std::is_same_v<Target, std::filesystem::path>) {
    target = std::get<std::string>(value);
  } else if constexpr (std::is_same_v<Target, stats::Selection>) {
    target = chosen_statistics(std::get<std::string>(value), "--stats");
  } else if constexpr (std::is_same_v<Target, IndexSet>) {
    const auto& text = std::get<std::string>(value);
    target = text == kAllLayers || text == kRecordedSteps ? IndexSet() : IndexSet::parse(text, "");
  } else {
    target = static_cast<Target>(std::get<int64_t>(value));
  }
}
// Notes only whether a file was named. What it holds is attached to the run later.
template <auto... Members>
void whether(Run& run, const Value& value) {
  (run.*....*Members) = !std::get<std::string>(value).empty();
}
template <auto Member>
constexpr auto model = field<&Run::model, Member>;
template <auto Member>
constexpr auto data = field<&Run::data, Member>;
template <auto Member>
constexpr auto training = field<&Run::training, Member>;
template <auto Member>
constexpr auto hyperparameter = field<&Run::training, &TrainOptions::hyperparameters, Member>;
template <auto Member>
constexpr auto record = field<&Run::record, Member>;

bool two_stacks(const Run& run) { return run.model.arch == Arch::encoder_decoder; }
bool attends(const Run& run) { return run.model.block_type == BlockType::transformer; }
bool draws_weights(const Run& run) { return !run.model.is_pretrained; }
bool normal_init(const Run& run) {
  return draws_weights(run) &&
         (run.model.init == Init::normal || run.model.init == Init::normal_all);
}
bool can_slide(const Run& run) { return attends(run) && run.model.arch == Arch::decoder; }
bool slides(const Run& run) { return can_slide(run) && run.model.window > 0; }
bool rotates(const Run& run) { return attends(run) && run.model.positions == Positions::rope; }
bool scales_rope(const Run& run) { return rotates(run) && run.model.rope_factor != 1; }
bool blends_rope(const Run& run) { return scales_rope(run) && run.model.rope_context > 0; }
bool reads_text(const Run& run) { return run.data.task == TaskName::text; }
bool has_logits(const Run& run) { return run.data.task != TaskName::regression; }
bool has_own_vocab(const Run& run) { return !run.data.reads_bytes() && has_logits(run); }
bool learns_positions(const Run& run) { return has_logits(run) && run.model.learns_positions(); }
bool needs_tokenizer(const Run& run) {
  return reads_text(run) && (!run.data.has_token_file || run.model.arch == Arch::encoder);
}
bool trains(const Run& run) { return run.training.steps > 0; }
bool holds_then_decays(const Run& run) {
  return trains(run) && run.training.schedule == Schedule::wsd;
}
bool rate_decays(const Run& run) {
  return trains(run) && run.training.schedule != Schedule::constant;
}
bool weights_decay(const Run& run) { return trains(run) && run.training.weight_decay > 0; }
bool in_float16(const Run& run) { return scales_loss(run.precision); }
bool adapts_loss_scale(const Run& run) {
  return trains(run) && in_float16(run) && run.loss_scale == 0;
}
bool may_skip_steps(const Run& run) { return run.training.steps > 2; }
bool saves_activations(const Run& run) { return run.record.save_activations; }

std::string the_depth(const Run& run) { return std::to_string(run.model.depth); }
std::string four_widths(const Run& run) { return std::to_string(4 * run.model.width); }
std::string on_if_chosen(const Run& run) {
  return run.record.activation_layers.empty() && run.record.activation_steps.empty() ? "off" : "on";
}
std::string task_that_fits(const Run& run) {
  if (!run.data.data.empty() || run.data.has_token_file) return "text";
  return two_stacks(run) ? "translate" : "markov";
}

Domain optimizers() {
  std::vector<std::string> names;
  for (const optim::Definition& definition : optim::catalogue()) names.push_back(definition.name);
  return choice(names);
}
void store_optimizer(Run& run, const Value& index) {
  run.training.optimizer = optim::catalogue().at(std::get<int64_t>(index)).name;
}
std::string the_optimizers_momentum(const Run& run) {
  return fmt::format("{}", optim::for_block_matrices(run.training.optimizer).default_momentum);
}

// A hyperparameter has an effect where an optimiser's definition says that it reads it.
Option of_optimizers(Option option) {
  option.has_effect = [name = option.name](const Run& run) {
    return run.training.optimizer_reads(name);
  };
  return option;
}

Option opens(std::string heading, Option option) {
  option.heading = std::move(heading);
  return option;
}

Option scheme_chooses(Option option) {
  option.scheme_may_choose = true;
  option.follows = {"scheme"};
  return option;
}

Option shapes(Option option) {
  option.shapes_weights = true;
  return option;
}

}  // namespace

// clang-format off
const std::vector<Option>& option_table() {
  using M = ModelOptions;
  using D = DataOptions;
  using T = TrainOptions;
  using H = optim::Hyperparameters;
  static const std::vector<Option> table{
      opens("The model",
            {"scheme", {Type::scheme}, "post-ln,pre-ln,deepnorm",
             "residual rule and initial gains; all is the catalogue", [](Run&, const Value&) {}}),
      {"config", {Type::model}, "",
       "a config.json, its folder or a hub id, whose architecture sets the defaults",
       [](Run&, const Value&) {}},
      {"pretrained", {Type::model}, "",
       "a folder or a hub id, for the architecture and its weights",
       whether<&Run::model, &M::is_pretrained>},
      shapes({"arch", choice({"decoder", "encoder", "encoder-decoder"}), "decoder",
              "the stacks", model<&M::arch>}),
      shapes({"depth", count(1, kMostDepth), "10,100,1000",
              "blocks in the stack, or in the decoder of two", model<&M::depth>}),
      {"encoder_depth", count(1, kMostDepth), "the depth",
       "blocks in the encoder of an encoder-decoder", model<&M::encoder_depth>, two_stacks,
       the_depth, {"depth"}},
      shapes({"width", count(1, 1 << 16), "64",
              "features of the stream", model<&M::width>}),
      shapes({"ffn", count(1, kMostSize), "4 x width",
              "hidden features of a feed-forward branch", model<&M::ffn>, nullptr, four_widths,
              {"width"}}),
      shapes({"heads", count(1, 1 << 16), "2",
              "attention heads; without --head-size they divide the width", model<&M::heads>,
              attends}),
      shapes({"block_type", choice({"transformer", "ffn"}), "transformer",
              "a block's sublayers, where ffn is one feed-forward sublayer", model<&M::block_type>}),
      shapes({"init", choice({"xavier", "torch", "normal", "normal-all"}), "xavier",
              "draws of the blocks' weights, and under normal-all of embedding and head too",
              model<&M::init>}),
      {"init_std", positive(), "0.02",
       "standard deviation of --init normal and normal-all", model<&M::init_std>, normal_init},
      {"eps", not_negative(), "1e-05",
       "the norms' epsilon", model<&M::eps>},
      shapes(scheme_chooses({"norm", choice({"layer", "rms", "scale", "dyt", "batch", "instance"}),
                             "layer", "what norm() computes", model<&M::norm>})),
      shapes(scheme_chooses({"activation", choice({"gelu", "relu", "silu", "swiglu", "gelu-tanh",
                                                   "geglu", "geglu-tanh"}),
                             "gelu", "in the feed-forward branch", model<&M::activation>})),
      shapes(scheme_chooses({"positions", choice({"sinusoidal", "rope", "none", "learned",
                                                  "learned-skip-pad"}),
                             "sinusoidal", "position encoding", model<&M::positions>})),
      shapes(scheme_chooses({"qk_norm", choice({"off", "on", "width"}), "off",
                             "a norm on queries and keys, over each head (on) or the whole width",
                             model<&M::qk_norm>, attends})),
      scheme_chooses({"dropout", fraction(), "0",
                      "share of values dropped", model<&M::dropout>}),
      shapes(scheme_chooses({"bias", choice({"off", "on", "qkv", "attention", "ffn"}), "on",
                             "biases in the blocks, or only in these projections",
                             model<&M::bias>})),
      shapes({"tie_embeddings", choice({"off", "on"}), "off",
              "the head uses the embedding's weights", model<&M::tie_embeddings>, has_logits}),
      shapes({"unique_blocks", count(0, kMostDepth), "0",
              "K loops the blocks: block l has the weights of block l mod K; 0 is off",
              model<&M::unique_blocks>}),
      {"mup_base_width", count(0, 1 << 16), "0",
       "maximal update parametrisation, relative to this width; 0 is off",
       model<&M::mup_base_width>},

      opens("Attention",
            shapes({"kv_heads", count(0, 1 << 16), "0",
                    "heads of keys and values, which groups of heads share; 0 is one for each head",
                    model<&M::kv_heads>, attends})),
      shapes({"head_size", count(0, 1 << 16), "0",
              "features of a head; 0 is width / heads", model<&M::head_size>, attends}),
      {"attention_scale", not_negative(), "0",
       "multiplies the logits; 0 is 1 / sqrt(head size)", model<&M::attention_scale>, attends},
      {"attention_softcap", not_negative(), "0",
       "c makes each logit c tanh(logit / c); 0 is off", model<&M::attention_softcap>, attends},
      {"window", count(0, kMostSize), "0",
       "tokens that a decoder's token sees, itself included; 0 is all", model<&M::window>,
       can_slide},
      {"window_from", count(0, kMostDepth), "0",
       "the first block, from 0, that has the window", model<&M::window_from>, slides},
      {"full_attention_every", count(0, kMostDepth), "0",
       "K leaves every K-th block without the window; 0 is none", model<&M::full_attention_every>,
       slides},
      {"rope_layout", choice({"pairs", "halves"}), "pairs",
       "rope turns a feature with its neighbour, or with its partner in the other half",
       model<&M::rope_layout>, rotates},
      {"rope_base", positive(), "10000",
       "base of rope's wavelengths", model<&M::rope_base>, rotates},
      {"rope_fraction", {Type::number, 0, 1, true}, "1",
       "share of each head's features that rope turns", model<&M::rope_fraction>, rotates},
      {"rope_factor", positive(), "1",
       "divides rope's frequencies", model<&M::rope_factor>, rotates},
      {"rope_context", count(0, kMostSteps), "0",
       "the original context of llama3's scaling; 0 divides all frequencies",
       model<&M::rope_context>, scales_rope},
      {"rope_low_freq_factor", positive(), "1",
       "a pair with fewer turns in that context is slowed fully",
       model<&M::rope_low_freq_factor>, blends_rope},
      {"rope_high_freq_factor", positive(), "4",
       "a pair with more turns in that context is not slowed",
       model<&M::rope_high_freq_factor>, blends_rope},

      opens("Embedding and head",
            shapes({"max_positions", count(0, kMostSize), "0",
                    "rows of the learned positions; 0 is what --seq needs",
                    model<&M::max_positions>, learns_positions})),
      shapes({"token_types", count(0, kMostSize), "0",
              "rows of a table of segment types, whose first is added to every token",
              model<&M::token_types>, has_logits}),
      {"pad_token", count(-1, kMostSize), "-1",
       "a token whose embedding starts at 0 and gets no gradient from the input; -1 is none",
       model<&M::pad_token>, has_logits},
      {"embedding_scale", choice({"by-init", "one", "sqrt-width"}), "by-init",
       "multiplies the embedding; by-init is one under normal-all, else sqrt-width",
       model<&M::embedding_scale>, has_logits},
      shapes({"embedding_norm", choice({"off", "on"}), "off",
              "a norm before the first block", model<&M::embedding_norm>, has_logits}),
      shapes({"head", choice({"linear", "mlm"}), "linear",
              "mlm is BERT's: a projection, the activation and a norm, then logits with a bias",
              model<&M::head>, has_logits}),
      {"logit_softcap", not_negative(), "0",
       "c makes each logit of the head c tanh(logit / c); 0 is off", model<&M::logit_softcap>,
       has_logits},

      opens("The data",
            {"data", {Type::path}, "",
             "a text file, read as bytes unless there is a tokenizer", data<&D::data>, reads_text}),
      {"target_data", {Type::path}, "",
       "its line-aligned targets, for an encoder-decoder", data<&D::target_data>, reads_text},
      {"tokens", {Type::path}, "",
       "token ids, as a .npy or a 16-bit .bin", whether<&Run::data, &D::has_token_file>,
       reads_text},
      {"tokenizer", {Type::model}, "",
       "a tokenizer.json, its folder or a hub id; a --pretrained model brings its own",
       whether<&Run::data, &D::has_tokenizer>, needs_tokenizer},
      {"task", choice({"markov", "translate", "text", "regression"}),
       "text with --data or --tokens, translate for an encoder-decoder, else markov",
       "what is learnt", data<&D::task>, nullptr, task_that_fits, {"arch", "data"}},
      shapes({"vocab", count(2, kMostSize), "64",
              "tokens, special ones included; text sets its own", data<&D::vocab>, has_own_vocab}),
      {"batch", count(1, kMostSize), "8",
       "sequences in a batch", data<&D::batch>},
      {"seq", count(1, kMostSize), "32",
       "tokens in a sequence", data<&D::seq>},

      opens("Training",
            {"steps", count(0, kMostSteps), "0",
             "updates; 0 is a probe, one forward and backward pass", training<&T::steps>}),
      {"optimizer", optimizers(), "adam",
       "the update rule", store_optimizer, trains},
      {"lr", not_negative(), "0.0002",
       "learning rate", training<&T::lr>, trains},
      {"warmup", count(0, kMostSteps), "0",
       "updates over which the rate rises linearly", training<&T::warmup>, trains},
      {"schedule", choice({"constant", "inverse-sqrt", "cosine", "linear", "wsd"}), "constant",
       "the rate after warm-up", training<&T::schedule>, trains},
      {"decay_fraction", share(), "0.2",
       "share of the steps, at the end, over which wsd decays", training<&T::decay_fraction>,
       holds_then_decays},
      {"min_lr_ratio", share(), "0",
       "floor of the decayed rate, as a share of --lr", training<&T::min_lr_ratio>, rate_decays},
      of_optimizers({"momentum", fraction(), "0.95 for muon, else 0",
                     "momentum of SGD and Muon", hyperparameter<&H::momentum>, nullptr,
                     the_optimizers_momentum, {"optimizer"}}),
      of_optimizers({"muon_scale", choice({"rms", "original"}), "rms",
                     "size of Muon's step; rms suits AdamW's rates", hyperparameter<&H::muon_scale>}),
      of_optimizers({"adam_beta1", fraction(), "0.9",
                     "decay of Adam's first moment", hyperparameter<&H::adam_beta1>}),
      of_optimizers({"adam_beta2", fraction(), "0.98",
                     "decay of Adam's second moment", hyperparameter<&H::adam_beta2>}),
      of_optimizers({"adam_eps", positive(), "1e-08",
                     "Adam's epsilon", hyperparameter<&H::adam_eps>}),
      {"weight_decay", not_negative(), "0",
       "2-D weights shrink by this times the rate in each update", training<&T::weight_decay>,
       trains},
      {"independent_weight_decay", choice({"off", "on"}), "off",
       "the decay follows the schedule, but is not multiplied by --lr",
       training<&T::independent_weight_decay>, weights_decay},
      {"z_loss", not_negative(), "0",
       "weight of mean((log Z)^2) in the gradient, for the softmax's denominator Z",
       training<&T::z_loss>, has_logits},
      {"clip", not_negative(), "0",
       "largest gradient norm; 0 is off", training<&T::clip>, trains},
      {"train", choice({"all", "matrices"}), "all",
       "what moves, every parameter or the blocks' matrices only", training<&T::train>, trains},
      {"precision",
       choice({"float32", "float64", "bf16-mixed", "bf16", "bf16-true", "fp16-mixed", "fp16"}),
       "float32", "-mixed rounds matrix products only, as autocast does; -true also the weights",
       field<&Run::precision>},
      {"loss_scale", count_or("dynamic", 1 << 30), "dynamic",
       "of fp16 and fp16-mixed, a power of two; dynamic starts at 65536 and adapts",
       field<&Run::loss_scale>, in_float16},
      {"loss_scale_window", count(1, kMostSteps), "2000",
       "updates without an overflow after which a dynamic loss scale doubles",
       field<&Run::loss_scale_window>, adapts_loss_scale},
      {"seed", count(0, 1e15), "0",
       "of the weights, the batches and dropout", field<&Run::seed>},

      opens("What is recorded",
            {"stats", {Type::stats}, "all",
             "all, basic, or additions such as basic+token_similarity and all+effective_rank",
             record<&RecordOptions::stats>}),
      {"record_every", count(0, kMostSteps), "0",
       "steps between records of each layer; 0 is ever more sparsely",
       record<&RecordOptions::record_every>, may_skip_steps},
      {"replay", choice({"off", "on"}), "off",
       "also store weights and batches", record<&RecordOptions::replay>},
      {"activation_layers", indices_or(kAllLayers), kAllLayers,
       "the sublayers, counted from 0, whose activations are saved, such as 0..3,last",
       record<&RecordOptions::activation_layers>, saves_activations},
      {"activation_steps", indices_or(kRecordedSteps), kRecordedSteps,
       "the steps at which activations are saved, such as 0,50,last",
       record<&RecordOptions::activation_steps>, saves_activations},
      {"save_activations", choice({"off", "on"}),
       "on with --activation-layers or --activation-steps, else off",
       "store each sublayer's output, and the gradient of the loss with respect to it",
       record<&RecordOptions::save_activations>, nullptr, on_if_chosen,
       {"activation_layers", "activation_steps"}},
  };
  return table;
}
// clang-format on

}  // namespace depthscope::options
