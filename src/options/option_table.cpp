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

Domain count(double least, double most) { return {Type::count, least, most}; }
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
  } else {
    target = static_cast<Target>(std::get<int64_t>(value));
  }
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
bool normal_init(const Run& run) { return run.model.init == Init::normal; }
bool reads_text(const Run& run) { return run.data.task == TaskName::text; }
bool has_logits(const Run& run) { return run.data.task != TaskName::regression; }
bool draws_tokens(const Run& run) { return !reads_text(run) && has_logits(run); }
bool trains(const Run& run) { return run.training.steps > 0; }
bool holds_then_decays(const Run& run) {
  return trains(run) && run.training.schedule == Schedule::wsd;
}
bool rate_decays(const Run& run) {
  return trains(run) && run.training.schedule != Schedule::constant;
}
bool weights_decay(const Run& run) { return trains(run) && run.training.weight_decay > 0; }
bool may_skip_steps(const Run& run) { return run.training.steps > 2; }

std::string the_depth(const Run& run) { return std::to_string(run.model.depth); }
std::string four_widths(const Run& run) { return std::to_string(4 * run.model.width); }
std::string task_that_fits(const Run& run) {
  if (!run.data.data.empty()) return "text";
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
      {"arch", choice({"decoder", "encoder", "encoder-decoder"}), "decoder",
       "the stacks", model<&M::arch>},
      {"depth", count(1, kMostDepth), "10,100,1000",
       "blocks in the stack, or in the decoder of two", model<&M::depth>},
      {"encoder_depth", count(1, kMostDepth), "the depth",
       "blocks in the encoder of an encoder-decoder", model<&M::encoder_depth>, two_stacks,
       the_depth, {"depth"}},
      {"width", count(1, 1 << 16), "64",
       "features of the stream", model<&M::width>},
      {"ffn", count(1, kMostSize), "4 x width",
       "hidden features of a feed-forward branch", model<&M::ffn>, nullptr, four_widths,
       {"width"}},
      {"heads", count(1, 1 << 16), "2",
       "attention heads; they divide the width", model<&M::heads>, attends},
      {"block_type", choice({"transformer", "ffn"}), "transformer",
       "a block's sublayers, where ffn is one feed-forward sublayer", model<&M::block_type>},
      {"init", choice({"xavier", "torch", "normal"}), "xavier",
       "draws of the blocks' matrices and biases, before the scheme's gains", model<&M::init>},
      {"init_std", positive(), "0.02",
       "standard deviation of --init normal", model<&M::init_std>, normal_init},
      {"eps", not_negative(), "1e-05",
       "the norms' epsilon", model<&M::eps>},
      scheme_chooses({"norm", choice({"layer", "rms", "scale", "dyt", "batch", "instance"}), "layer",
                      "what norm() computes", model<&M::norm>}),
      scheme_chooses({"activation", choice({"gelu", "relu", "silu", "swiglu"}), "gelu",
                      "in the feed-forward branch", model<&M::activation>}),
      scheme_chooses({"positions", choice({"sinusoidal", "rope", "none"}), "sinusoidal",
                      "position encoding", model<&M::positions>}),
      scheme_chooses({"qk_norm", choice({"off", "on", "width"}), "off",
                      "a norm on queries and keys, over each head (on) or the whole width",
                      model<&M::qk_norm>, attends}),
      scheme_chooses({"dropout", fraction(), "0",
                      "share of values dropped", model<&M::dropout>}),
      scheme_chooses({"bias", choice({"off", "on"}), "on",
                      "biases in the blocks", model<&M::bias>}),
      {"tie_embeddings", choice({"off", "on"}), "off",
       "the head uses the embedding's weights", model<&M::tie_embeddings>, has_logits},
      {"unique_blocks", count(0, kMostDepth), "0",
       "K loops the blocks: block l has the weights of block l mod K; 0 is off",
       model<&M::unique_blocks>},

      opens("The data",
            {"data", {Type::path}, "",
             "a text file, read as bytes", data<&D::data>, reads_text}),
      {"target_data", {Type::path}, "",
       "its line-aligned targets, for an encoder-decoder", data<&D::target_data>, reads_text},
      {"task", choice({"markov", "translate", "text", "regression"}),
       "text with --data, translate for an encoder-decoder, else markov",
       "what is learnt", data<&D::task>, nullptr, task_that_fits, {"arch", "data"}},
      {"vocab", count(2, kMostSize), "64",
       "tokens, special ones included; text sets its own", data<&D::vocab>, draws_tokens},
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
      {"precision", choice({"float32", "float64"}), "float32",
       "of weights and arithmetic", field<&Run::precision>},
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
  };
  return table;
}
// clang-format on

}  // namespace depthscope::options
