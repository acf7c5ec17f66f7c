#include <fmt/format.h>

#include <algorithm>
#include <set>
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
  } else if constexpr (std::is_same_v<Target, BlockPattern>) {
    target = BlockPattern::parse(std::get<std::string>(value), "");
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
constexpr auto auxiliary = field<&Run::training, &TrainOptions::auxiliary, Member>;
template <auto Member>
constexpr auto record = field<&Run::record, Member>;

bool two_stacks(const Run& run) { return run.model.arch == Arch::encoder_decoder; }
bool is_proxy(const Run& run) { return run.model.is_proxy(); }
bool attends(const Run& run) { return run.model.block_type == BlockType::transformer; }
bool draws_weights(const Run& run) { return !run.model.is_pretrained; }
bool normal_init(const Run& run) {
  return draws_weights(run) &&
         (run.model.init == Init::normal || run.model.init == Init::normal_all);
}
bool can_slide(const Run& run) { return attends(run) && run.model.arch == Arch::decoder; }
bool slides(const Run& run) { return can_slide(run) && run.model.window > 0; }
BlockPattern regular_windows(const Run& run) {
  return BlockPattern::from(run.model.window_from, run.model.full_attention_every);
}
bool slides_regularly(const Run& run) {
  return slides(run) && run.model.window_blocks == regular_windows(run);
}
bool rotates(const Run& run) { return attends(run) && run.model.positions == Positions::rope; }
bool scales_rope(const Run& run) { return rotates(run) && run.model.rope_factor != 1; }
bool blends_rope(const Run& run) { return scales_rope(run) && run.model.rope_context > 0; }
bool blends_as_llama3(const Run& run) {
  return blends_rope(run) && run.model.rope_scaling == RopeScaling::llama3;
}
bool rotates_windows(const Run& run) { return rotates(run) && slides(run); }
bool has_mixer(const Run& run) { return run.model.has_other_mixer(); }
bool has_experts(const Run& run) { return run.model.experts > 0; }
bool shares_an_expert(const Run& run) { return has_experts(run) && run.model.shared_expert > 0; }
bool reads_text(const Run& run) { return run.data.task == TaskName::text; }
bool reads_data(const Run& run) { return reads_text(run) && !run.data.data.empty(); }
bool reads_token_file(const Run& run) { return reads_text(run) && run.data.has_token_file; }
bool masks_ids(const Run& run) { return run.data.reads_ids() && run.model.arch == Arch::encoder; }
bool has_logits(const Run& run) { return run.data.task != TaskName::regression; }
bool composes(const Run& run) { return run.data.task == TaskName::compose; }
bool sees_images(const Run& run) { return run.data.task == TaskName::images; }
bool has_own_seq(const Run& run) { return !sees_images(run); }
bool has_tokens(const Run& run) { return has_logits(run) && !sees_images(run); }
bool has_own_vocab(const Run& run) {
  return has_logits(run) && !run.data.reads_bytes() && !composes(run);
}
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
bool is_branch(const Run& run) { return run.is_branch; }
bool may_skip_steps(const Run& run) { return run.training.steps > 2; }
bool saves_activations(const Run& run) { return run.record.save_activations; }

std::string the_depth(const Run& run) { return std::to_string(run.model.depth); }
std::string the_regular_windows(const Run& run) { return regular_windows(run).text(); }
std::string four_widths(const Run& run) { return std::to_string(4 * run.model.width); }
std::string on_unless_top_1(const Run& run) { return run.model.top_k > 1 ? "on" : "off"; }
std::string on_if_chosen(const Run& run) {
  return run.record.activation_layers.empty() && run.record.activation_steps.empty() ? "off" : "on";
}
std::string one_chain(const Run& run) {
  return std::to_string(std::max<int64_t>(run.data.seq - 1, 1));
}
// Only a run without images gets this value, since they supply their own.
std::string left_to_images(const Run& /*run*/) { return "1"; }
std::string patch_that_fits(const Run& run) {
  int64_t patch = std::clamp<int64_t>(run.model.image_size / 4, 1, 16);
  while (run.model.image_size % patch != 0) --patch;
  return std::to_string(patch);
}
std::string task_that_fits(const Run& run) {
  if (run.data.has_images) return "images";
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

Domain mixers() {
  std::vector<std::string> names{
#define DEPTHSCOPE_DEFINITION(name) #name,
#include "options/branches.inc"
#undef DEPTHSCOPE_DEFINITION
  };
  std::erase_if(names, [](const std::string& name) { return name.starts_with("ffn"); });
  return choice(names);
}
void store_mixer(Run& run, const Value& index) {
  run.model.mixer = mixers().choices.at(std::get<int64_t>(index));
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

Option preset(std::string values, Option option) {
  option.preset = std::move(values);
  return option;
}

Option scheme_chooses(Option option) {
  option.scheme_may_choose = true;
  option.follows = {"scheme"};
  return option;
}

// Every option of the model must agree with pretrained weights, but for those named here.
std::vector<Option> fix_model_by_weights(std::vector<Option> table) {
  const std::set<std::string> harmless{"config", "pretrained", "init_std", "pad_token"};
  const std::set<std::string> ablations{
      "scheme", "dropout", "window", "window_from", "full_attention_every", "window_blocks"};
  bool is_of_model = true;
  for (Option& option : table) {
    is_of_model &= option.name != "data";
    option.alters_model =
        (is_of_model && !harmless.contains(option.name)) || option.name == "vocab";
    option.fixed_by_weights = option.alters_model && !ablations.contains(option.name);
  }
  return table;
}

}  // namespace

// clang-format off
const std::vector<Option>& option_table() {
  using M = ModelOptions;
  using D = DataOptions;
  using T = TrainOptions;
  using H = optim::Hyperparameters;
  static const std::vector<Option> table = fix_model_by_weights({
      opens("The model",
            preset("post-ln,pre-ln,deepnorm", {"scheme", {Type::scheme}, "",
             "The rule for the residual connections and norms. `depthscope schemes` lists the "
             "built-in ones, and `all` runs them all.",
             [](Run&, const Value&) {}})),
      {"config", {Type::model}, "",
       "Take the architecture from a Hugging Face config.json, its folder or a hub id, with "
       "random weights.\n"
       "The config sets the defaults of the other options, so a flag overrides it, and so does "
       "an option that the scheme sets. --width then keeps the number of heads and the "
       "feed-forward ratio. The config's dropout is not applied. Write `owner/name@revision` "
       "for a branch or a commit. A local folder comes before a hub id of the same name.",
       [](Run&, const Value&) {}},
      {"pretrained", {Type::model}, "",
       "Load a Hugging Face model with its trained weights, from a folder or a hub id.\n"
       "The weights must be safetensors in float32, bfloat16 or float16, and every tensor must "
       "be used. Pickle files and unmerged adapters are refused. Every option of the model must "
       "agree with the weights, except for --window and its blocks, --dropout, and a "
       "--scheme with the same parameters. Results with those are headed \"Altered by\". A tied "
       "model whose stored output layer differs from its embedding is not tied.",
       whether<&Run::model, &M::is_pretrained>},
      {"arch", choice({"decoder", "encoder", "encoder-decoder"}), "decoder",
       "The kind of Transformer: a causal decoder like GPT, a bidirectional encoder like "
       "BERT, or both with cross-attention.",
       model<&M::arch>},
      preset("10,100,1000", {"depth", count(1, kMostDepth), "",
       "The number of blocks, each with an attention and a feed-forward sublayer.\n"
       "In an encoder-decoder, this counts the decoder's blocks.",
       model<&M::depth>}),
      {"encoder_depth", count(1, kMostDepth), "the same as --depth",
       "The number of blocks in the encoder of an encoder-decoder.",
       model<&M::encoder_depth>, two_stacks, the_depth, {"depth"}},
      {"width", count(1, 1 << 16), "64",
       "The hidden size (d_model) of the residual stream.",
       model<&M::width>},
      {"proxy_width", count(0, 1 << 16), "0",
       "Train a narrow proxy of this width, which has the real model's learning rates. 0 trains "
       "the model itself.\n"
       "All other options still describe the real model.",
       model<&M::proxy_width>, is_proxy},
      {"ffn", count(1, kMostSize), "4 x width",
       "The inner size of the feed-forward network (d_ff).",
       model<&M::ffn>, nullptr, four_widths, {"width"}},
      {"heads", count(1, 1 << 16), "2",
       "The number of attention heads.\n"
       "It must divide --width, unless you give --head-size.",
       model<&M::heads>, attends},
      {"block_type", choice({"transformer", "ffn"}), "transformer",
       "What a block contains. A `transformer` block has attention and a feed-forward "
       "sublayer, and an `ffn` block has only the feed-forward sublayer.",
       model<&M::block_type>},
      {"init", choice({"xavier", "torch", "normal", "normal-all"}), "xavier",
       "How the blocks' weights are initialised. `xavier` is normal with variance 2 / (fan-in + "
       "fan-out), `torch` is the default of PyTorch's nn.Linear, biases included, and `normal` "
       "uses --init-std. `normal-all` also uses --init-std for the embeddings and the output "
       "layer, as GPT-2 and LLaMA do.",
       model<&M::init>},
      {"init_std", positive(), "0.02",
       "The standard deviation of the initial weights under --init normal and normal-all.",
       model<&M::init_std>, normal_init},
      {"eps", not_negative(), "1e-05",
       "The epsilon of LayerNorm and the other norms.",
       model<&M::eps>},
      scheme_chooses({"norm", choice({"layer", "rms", "scale", "dyt", "batch", "instance"}),
          "layer",
          "The kind of norm.\n"
          "With a learned gain g and bias b, `layer` is g⊙(x − mean)/√(variance + eps) + b, and "
          "`rms` is g⊙x/√(mean(x²) + eps). `scale` is g·x/max(‖x‖, eps), with a scalar g that "
          "starts at √width. `dyt` is g⊙tanh(a·x) + b, with a learned a that starts at 0.5. "
          "`batch` and `instance` normalise each feature over the tokens of the current batch "
          "or sequence, which lets a decoder see later tokens.",
          model<&M::norm>}),
      scheme_chooses({"activation",
          choice({"gelu", "relu", "silu", "swiglu", "gelu-tanh", "geglu", "geglu-tanh"}), "gelu",
          "The activation function of the feed-forward network. The GLU variants compute "
          "down(act(gate(x)) ⊙ up(x)). `gelu` is exact, and `-tanh` means its approximation "
          "x·(1 + tanh(√(2/π)·(x + 0.044715x³)))/2.",
          model<&M::activation>}),
      scheme_chooses({"positions",
          choice({"sinusoidal", "rope", "none", "learned", "learned-skip-pad"}), "sinusoidal",
          "The position encoding. `sinusoidal` adds sines at even features and cosines at odd "
          "ones, with a base of 10000. `rope` rotates the queries and keys of self-attention. "
          "`learned` adds a table that is scaled as the token embedding is. `learned-skip-pad` "
          "numbers its rows as RoBERTa does: from --pad-token + 1, without counting padding "
          "tokens, which get the row of their own id.",
          model<&M::positions>}),
      scheme_chooses({"qk_norm", choice({"off", "on", "width"}), "off",
          "Normalise the queries and keys, before RoPE. `on` normalises each attention head "
          "separately, with a gain that they share, and `width` normalises all heads together. "
          "The norm is LayerNorm under --norm layer, and RMSNorm otherwise.",
          model<&M::qk_norm>, attends}),
      scheme_chooses({"dropout", fraction(), "0",
                      "The dropout probability for the embedding and for the output of each "
                      "residual branch. Attention weights are never dropped. Dropout is off for "
                      "held-out batches.",
                      model<&M::dropout>}),
      scheme_chooses({"bias", choice({"off", "on", "qkv", "attention", "ffn"}), "on",
          "Whether the blocks' linear layers and the norms have biases. With `qkv`, `attention` or "
          "`ffn`, only those linear layers and the norms have them.",
          model<&M::bias>}),
      {"tie_embeddings", choice({"off", "on"}), "off",
       "Use the token embedding as the weights of the output layer. The logits do not have the "
       "factor of --embedding-scale. In an encoder-decoder, the encoder keeps its own "
       "embedding.",
       model<&M::tie_embeddings>, has_tokens},
      {"unique_blocks", count(0, kMostDepth), "0",
       "Share weights across depth, as in a looped Transformer. With K unique blocks, block l "
       "uses the weights of block l mod K, and 0 means no sharing. Each stack is looped "
       "separately. A shared parameter takes its initial values and its scheme's factors from "
       "the first block that uses it. A sublayer's gradient statistics cover its own use of the "
       "weights, while grad_norm, --clip and the optimiser take the sum over all uses.",
       model<&M::unique_blocks>},
      {"mup_base_width", count(0, 1 << 16), "0",
       "Use the maximal update parametrisation (muP) with this base width, so that the best "
       "learning rate carries over to other widths. 0 turns muP off.",
       model<&M::mup_base_width>},

      opens("Attention",
            {"kv_heads", count(0, 1 << 16), "0",
             "The number of key and value heads, for grouped-query attention. Each serves "
             "consecutive query heads. 0 means the same as --heads.",
             model<&M::kv_heads>, attends}),
      {"head_size", count(0, 1 << 16), "0",
       "The dimension of each attention head. 0 means width / heads.",
       model<&M::head_size>, attends},
      {"attention_scale", not_negative(), "0",
       "The factor on the dot products of queries and keys. 0 means the usual 1 / sqrt(head size), "
       "which muP changes to sqrt(base head size) / head size.",
       model<&M::attention_scale>, attends},
      {"attention_softcap", not_negative(), "0",
       "Soft-cap the attention logits at this value c, so that a logit z becomes c tanh(z / c). 0 "
       "means no cap.",
       model<&M::attention_softcap>, attends},
      {"attention_gate", choice({"off", "on", "head"}), "off",
       "Multiply the heads' output by sigmoid(W h) before the output projection, where h is the "
       "branch's input. `on` has a gate for each feature, and `head` one for each head.",
       model<&M::attention_gate>, attends},
      {"attention_sinks", choice({"off", "on"}), "off",
       "Give each head a learned logit that joins its softmax and has no value, as in gpt-oss. It "
       "starts at 0.",
       model<&M::attention_sinks>, attends},
      {"value_residual", choice({"off", "on"}), "off",
       "Replace the values v of self-attention by (1 − c)v + c·v₁, where v₁ are those of the "
       "stack's first block with attention. Each later block learns its c, from 0.5.",
       model<&M::value_residual>, attends},
      {"window", count(0, kMostSize), "0",
       "Use sliding-window attention in a decoder, where each token attends to this many tokens, "
       "including itself. 0 means full attention.",
       model<&M::window>, can_slide},
      {"window_from", count(0, kMostDepth), "0",
       "The first block that uses --window, counted from 0. Earlier blocks use full attention.",
       model<&M::window_from>, slides_regularly},
      {"full_attention_every", count(0, kMostDepth), "0",
       "With a value of K, every Kth block uses full attention instead of --window. 0 makes no "
       "such exceptions.",
       model<&M::full_attention_every>, slides_regularly},
      {"window_blocks", {Type::blocks}, "as --window-from and --full-attention-every say",
       "The blocks that use --window. The others use full attention.",
       model<&M::window_blocks>, slides, the_regular_windows,
       {"window_from", "full_attention_every"}},
      {"rope_blocks", {Type::blocks}, "all",
       "The blocks that use RoPE. The others have no positions (NoPE).",
       model<&M::rope_blocks>, rotates},
      {"rope_layout", choice({"pairs", "halves"}), "pairs",
       "Which dimensions of a head RoPE rotates together: neighbours (`pairs`), or one from each "
       "half, as in Hugging Face's LLaMA (`halves`).",
       model<&M::rope_layout>, rotates},
      {"rope_base", positive(), "10000",
       "The base of RoPE's frequencies (rope_theta). If RoPE rotates R dimensions, pair j turns "
       "by base^(−2j/R) for each position.",
       model<&M::rope_base>, rotates},
      {"window_rope_base", not_negative(), "0",
       "The base of RoPE in the blocks that use --window, where --rope-factor then does not apply. "
       "0 gives them the same RoPE as the others.",
       model<&M::window_rope_base>, rotates_windows},
      {"rope_fraction", {Type::number, 0, 1, true}, "1",
       "The fraction of each attention head's dimensions that RoPE rotates. It takes the first "
       "ones, rounded down to an even number.",
       model<&M::rope_fraction>, rotates},
      {"rope_factor", positive(), "1",
       "Divide RoPE's frequencies by this factor, to extend the context length.",
       model<&M::rope_factor>, rotates},
      {"rope_context", count(0, kMostSteps), "0",
       "The original context length, for --rope-scaling. With 0, --rope-factor divides all "
       "frequencies.",
       model<&M::rope_context>, scales_rope},
      {"rope_scaling", choice({"llama3", "yarn"}), "llama3",
       "How fast frequencies are spared by --rope-factor. A frequency f becomes "
       "f·(s + (1 − s)/factor). Under `llama3`, s rises linearly from 0 to 1 as its rotations over "
       "--rope-context go from --rope-low-freq-factor to --rope-high-freq-factor. Under `yarn`, it "
       "rises linearly with the pair's index between the pairs with 1 and 32 rotations, rounded outwards, and the sines and cosines "
       "are multiplied by 1 + 0.1 ln(factor).",
       model<&M::rope_scaling>, blends_rope},
      {"rope_low_freq_factor", positive(), "1",
       "In LLaMA 3's RoPE scaling, a frequency that makes fewer rotations than this over "
       "--rope-context is divided by the full --rope-factor.",
       model<&M::rope_low_freq_factor>, blends_as_llama3},
      {"rope_high_freq_factor", positive(), "4",
       "In LLaMA 3's RoPE scaling, a frequency that makes more rotations than this over "
       "--rope-context is left unchanged.",
       model<&M::rope_high_freq_factor>, blends_as_llama3},

      opens("Linear attention",
            {"mixer", mixers(), "attention",
             "What mixes a decoder's tokens, in the place of self-attention. `deltanet` is Gated "
             "DeltaNet, whose time and memory are linear in --seq.",
             store_mixer, attends}),
      {"mixer_blocks", {Type::blocks}, "all",
       "The blocks that use --mixer. The others have self-attention.",
       model<&M::mixer_blocks>, has_mixer},
      {"mixer_heads", count(0, 1 << 16), "0",
       "The mixer's number of value heads. 0 means the same as --heads.",
       model<&M::mixer_heads>, has_mixer},
      {"mixer_key_heads", count(0, 1 << 16), "0",
       "The mixer's number of query and key heads. Each serves consecutive value heads. 0 means "
       "the same as --mixer-heads.",
       model<&M::mixer_key_heads>, has_mixer},
      {"mixer_head_size", count(0, 1 << 12), "0",
       "The dimension of the mixer's queries and keys in each head. 0 means that of attention.",
       model<&M::mixer_head_size>, has_mixer},
      {"mixer_value_size", count(0, 1 << 12), "0",
       "The dimension of the mixer's values in each head. 0 means the same as --mixer-head-size.",
       model<&M::mixer_value_size>, has_mixer},

      opens("Experts",
            {"experts", count(0, 1 << 16), "0",
             "Replace the feed-forward network by a mixture of this many experts. 0 means none.\n"
             "No token is dropped. Of experts with equal scores, the first is chosen.",
             model<&M::experts>}),
      {"top_k", count(1, 1 << 16), "2",
       "The number of experts that each token uses.",
       model<&M::top_k>, has_experts},
      {"expert_ffn", count(0, kMostSize), "0",
       "The inner size of each expert. 0 means the same as --ffn.",
       model<&M::expert_ffn>, has_experts},
      {"expert_blocks", {Type::blocks}, "all",
       "The blocks that have experts. The others are dense.",
       model<&M::expert_blocks>, has_experts},
      {"shared_expert", count(0, kMostSize), "0",
       "The inner size of a further expert that every token uses. 0 means none.",
       model<&M::shared_expert>, has_experts},
      {"shared_expert_gate", choice({"off", "on"}), "off",
       "Multiply the shared expert's output by sigmoid(w·h), as Qwen does.",
       model<&M::shared_expert_gate>, shares_an_expert},
      {"router", choice({"softmax", "sigmoid"}), "softmax",
       "How the router's logits become scores. The chosen experts' scores are their weights.",
       model<&M::router>, has_experts},
      {"renormalise", choice({"off", "on"}), "on, unless --top-k is 1",
       "Divide a token's weights by their sum. With one expert for each token, that leaves the "
       "router no gradient from the task.",
       model<&M::renormalises>, has_experts, on_unless_top_1, {"top_k"}},
      {"balance_rate", not_negative(), "0",
       "Balance the load by a bias, as DeepSeek-V3 does with 0.001. It is added to the scores for "
       "the choice alone. Each update lowers an expert's bias by this much if its load is above the "
       "mean, and raises it if that is below, whatever the optimiser and its schedule are.",
       model<&M::balance_rate>, has_experts},

      opens("Embedding and output layer",
            {"max_positions", count(0, kMostSize), "0",
             "The size of the table of learned position embeddings. 0 makes it just large "
             "enough for --seq.",
             model<&M::max_positions>, learns_positions}),
      {"token_types", count(0, kMostSize), "0",
       "The size of BERT's table of token-type embeddings, whose first row is added to "
       "every token. 0 means no table.",
       model<&M::token_types>, has_tokens},
      {"pad_token", count(-1, kMostSize), "-1",
       "The id of the padding token, like padding_idx in nn.Embedding: its embedding starts at 0 "
       "and gets no gradient from the input. Padding is also left out of the rows of --tokens. -1 "
       "means none.",
       model<&M::pad_token>, has_tokens},
      {"embedding_scale", choice({"by-init", "one", "sqrt-width"}), "by-init",
       "The factor on the token embedding. `by-init` means 1 under --init normal-all, and "
       "sqrt(width) otherwise.",
       model<&M::embedding_scale>, has_logits},
      {"embedding_norm", choice({"off", "on"}), "off",
       "Normalise the embedding before the first block, as BERT does.",
       model<&M::embedding_norm>, has_logits},
      {"head", choice({"linear", "mlm"}), "linear",
       "The output layer (LM head). `mlm` is BERT's, which applies a linear layer, the "
       "activation function and a norm before a final linear layer with a bias.",
       model<&M::head>, has_tokens},
      {"logit_softcap", not_negative(), "0",
       "Soft-cap the output logits at this value c, so that a logit z becomes c tanh(z / c). 0 "
       "means no cap.",
       model<&M::logit_softcap>, has_logits},

      opens("Vision Transformers",
            {"image_size", count(1, 1 << 12), "that of the images",
             "Resize the --images to squares of this many pixels a side. Without this, they must "
             "all be the same square.",
             model<&M::image_size>, sees_images, left_to_images}),
      {"channels", count(1, 4), "those of the images",
       "The channels of an image. Grey and colour are converted into each other.",
       model<&M::channels>, sees_images, left_to_images},
      {"patch", count(1, 1 << 12), "the largest divisor of the image size up to a quarter of it and 16",
       "The side of the square patches that become an image's tokens. It must divide the image "
       "size.",
       model<&M::patch>, sees_images, patch_that_fits, {"image_size"}},
      {"pooling", choice({"class-token", "mean"}), "class-token",
       "What the output layer reads of an image: a learned token that precedes the patches, or the "
       "mean of the patches. Both are taken after the final norm.",
       model<&M::pooling>, sees_images},

      opens("The data",
            {"data", {Type::path}, "",
             "The text to train or measure on: a text file, a .jsonl, .csv or .parquet file, or "
             "a folder.\n"
             "Each byte is a token, unless there is a tokenizer. A file may be larger than "
             "memory, but cannot be a pipe or hold a NUL byte. A table (also .ndjson, .json or "
             ".tsv) has one document in each row. A folder has up to 10,000 tables or text "
             "files, which are read in the order of their paths, without hidden files. Tables, "
             "folders and text for a tokenizer must be UTF-8. Documents are joined with line "
             "breaks.",
             data<&D::data>, reads_text}),
      {"text_field", {Type::name}, "text",
       "The field or column of --data that holds each document's text.",
       [](Run&, const Value&) {}, reads_data},
      {"target_data", {Type::path}, "",
       "The target sentences for an encoder-decoder, one for each line of --data. Both must be "
       "plain text files. Line endings, a byte order mark and final blank lines are ignored. A "
       "pair with a blank line is left out, and a line longer than --seq is cut, with a note "
       "for both. If the files differ in their numbers of lines, their non-blank lines are "
       "paired in order if they are equally many, and otherwise the files are refused.",
       data<&D::target_data>, reads_text},
      {"tokens", {Type::path}, "",
       "Token ids to use instead of --data: a .npy array, a .bin file as nanoGPT, llm.c, "
       "Megatron or fairseq writes it, or a folder of such files. Ids are little-endian and "
       "below 2^20, and the files may be larger than memory. The rows of an array are joined, "
       "once --pad-token is removed from both ends of each. No special tokens are added.",
       whether<&Run::data, &D::has_token_file>, reads_text},
      {"token_type", choice({"auto", "uint8", "uint16", "uint32", "uint64"}), "auto",
       "The type of the ids in a --tokens file that has no header. `auto` takes it from the "
       ".idx file beside it, or else from the first 64 KiB of ids, and refuses a file that does "
       "not show it.",
       [](Run&, const Value&) {}, reads_token_file},
      {"tokenizer", {Type::model}, "",
       "The Hugging Face tokenizer for --data, as a tokenizer.json, its folder or a hub id. A "
       "--pretrained model uses its own by default. Each sequence gets the tokenizer's special "
       "tokens: at both ends in an encoder, where they are never masked, and only at the start "
       "in a decoder.",
       whether<&Run::data, &D::has_tokenizer>, needs_tokenizer},
      {"mask_token", count(-1, kMostSize - 1), "-1",
       "The id that replaces an encoder's masked tokens. -1 means the tokenizer's `[MASK]` or "
       "`<mask>`. Failing that, a pretrained model takes it from vocab.txt or vocab.json or is "
       "refused, and any other takes the last id.",
       data<&D::mask_token>, masks_ids},
      {"images", {Type::path}, "",
       "Images to classify: an .npz file with their array and their labels, or a folder that has a "
       "folder of pictures for each class.\n"
       "They may be larger than memory, and are decoded once into the cache. They make --arch "
       "encoder the default, and set --vocab to the number of classes and --seq to that of an "
       "image's tokens.",
       whether<&Run::data, &D::has_images>, sees_images},
      {"task", choice({"markov", "translate", "text", "regression", "zipf", "compose", "images"}),
       "text with --data or --tokens, images with --images, translate for an encoder-decoder, else "
       "markov",
       "What the model learns to predict. `text` and `images` use your data, and the others are "
       "synthetic: "
       "tokens from a Markov chain, a reversed and relabelled sequence, the output of a fixed "
       "random network, a chain whose tokens are as uneven in frequency as those of text, and a "
       "composition of permutations, on which depth pays.",
       data<&D::task>, nullptr, task_that_fits, {"arch", "data"}},
      {"vocab", count(2, kMostSize), "64",
       "The vocabulary size, including special tokens. Text that is read as bytes always "
       "has 258, and a tokenizer or a token file sets its own default.",
       data<&D::vocab>, has_own_vocab},
      {"batch", count(1, kMostSize), "8",
       "The batch size, in sequences.",
       data<&D::batch>},
      {"seq", count(1, kMostSize), "32",
       "The sequence length, in tokens.",
       data<&D::seq>, has_own_seq},
      {"hops", count(1, kMostSize), "one less than --seq",
       "The permutations in a chain of --task compose, and so the steps of computation that its "
       "last target needs. A sequence has as many chains as fit.",
       data<&D::hops>, composes, one_chain, {"seq"}},
      {"states", count(3, 1 << 10), "5",
       "The number of states that --task compose permutes.",
       data<&D::states>, composes},
      {"accumulate", count(1, kMostSize), "1",
       "Compute each batch in this many micro-batches, one after the other, and accumulate their "
       "gradients. It must divide --batch, which stays the size of the whole batch. The "
       "activations take that many times less memory, and the gradient takes as much as the "
       "weights. The update, dropout and every statistic are those of the whole batch, up to "
       "rounding, except that --balance-loss counts the loads of each micro-batch. It cannot be combined with --norm batch or --save-activations.",
       data<&D::accumulate>},

      opens("Training",
            {"steps", count(0, kMostSteps), "0",
             "The number of training steps. 0 makes a probe, which is one forward and one "
             "backward pass.",
             training<&T::steps>}),
      {"optimizer", optimizers(), "adam",
       "The optimiser.\n"
       "`adam` is torch.optim.AdamW, and `sgd` is torch.optim.SGD. `muon` uses Muon for the "
       "blocks' weight matrices, and AdamW at the same learning rate for the other parameters.",
       store_optimizer, trains},
      {"lr", not_negative(), "0.0002",
       "The peak learning rate.",
       training<&T::lr>, trains},
      {"warmup", count(0, kMostSteps), "0",
       "The steps over which the learning rate rises linearly to --lr.\n"
       "Update u of W has the learning rate lr × u/W.",
       training<&T::warmup>, trains},
      {"schedule", choice({"constant", "inverse-sqrt", "cosine", "linear", "wsd"}), "constant",
       "The factor on --lr after a warm-up of W ≥ 1 updates, at update u of T. With r for "
       "--min-lr-ratio, `inverse-sqrt` is max(√(W/u), r). With p = (u − W)/(T + 1 − W), "
       "`linear` is r + (1 − r)(1 − p), and `cosine` is r + (1 − r)(1 + cos πp)/2, so the last "
       "update still changes the weights. `wsd` (warm-up, stable, decay) stays at 1, and is "
       "`linear` over the last --decay-fraction of the steps.",
       training<&T::schedule>, trains},
      {"decay_fraction", share(), "0.2",
       "The fraction of the steps, at the end of training, over which --schedule wsd decays.",
       training<&T::decay_fraction>, holds_then_decays},
      {"min_lr_ratio", share(), "0",
       "The lowest learning rate that a schedule decays to, as a fraction of --lr.",
       training<&T::min_lr_ratio>, rate_decays},
      of_optimizers({"momentum", fraction(), "0.95 for muon, else 0",
                     "The momentum of SGD and Muon.",
                     hyperparameter<&H::momentum>, nullptr, the_optimizers_momentum,
                     {"optimizer"}}),
      of_optimizers({"muon_scale", choice({"rms", "original"}), "rms",
                     "The factor on Muon's orthogonal update. `rms` is 0.2·√max(fan-out, "
                     "fan-in), so that AdamW's learning rates work (Liu et al. 2025, "
                     "arXiv:2502.16982). `original` is √max(1, fan-out/fan-in).",
                     hyperparameter<&H::muon_scale>}),
      of_optimizers({"adam_beta1", fraction(), "0.9",
                     "Adam's beta1, the decay factor of its moving average of gradients.",
                     hyperparameter<&H::adam_beta1>}),
      of_optimizers({"adam_beta2", fraction(), "0.98",
                     "Adam's beta2, the decay factor of its moving average of squared gradients.",
                     hyperparameter<&H::adam_beta2>}),
      of_optimizers({"adam_eps", positive(), "1e-08",
                     "The epsilon in the denominator of Adam's update.",
                     hyperparameter<&H::adam_eps>}),
      {"weight_decay", not_negative(), "0",
       "The weight decay, which is multiplied by the learning rate as in PyTorch. It applies to "
       "weight matrices and embeddings, but not to biases or norms. A scheme's learned value is "
       "decayed if it stands on the right of an `@`.",
       training<&T::weight_decay>, trains},
      {"independent_weight_decay", choice({"off", "on"}), "off",
       "Multiply the weights by 1 − s·decay at each update, where s is the factor of the "
       "warm-up and the schedule. A sweep of --lr then leaves the decay alone. Under AdamW, an "
       "independent decay of 1e-4 equals the ordinary 0.1 at --lr 1e-3.",
       training<&T::independent_weight_decay>, weights_decay},
      {"z_loss", not_negative(), "0",
       "The coefficient of the z-loss, mean((log Z)^2), where Z is the denominator of the output "
       "softmax. It affects the gradients, but is not included in the recorded loss.",
       auxiliary<&AuxiliaryLosses::z>, has_logits},
      {"balance_loss", not_negative(), "0",
       "The coefficient of each router's balance loss, E·Σ fᵢPᵢ. Here fᵢ is the share of a "
       "micro-batch's load that goes to expert i of E, and Pᵢ is its mean share of the scores. The "
       "routers' losses are added up, so 0.1 / depth, and at most 0.01, is a good start. They are "
       "not included in the recorded loss.",
       auxiliary<&AuxiliaryLosses::balance>, has_experts},
      {"router_z_loss", not_negative(), "0",
       "The coefficient of each router's z-loss, the mean of logsumexp(logits)^2.",
       auxiliary<&AuxiliaryLosses::router_z>, has_experts},
      {"clip", not_negative(), "0",
       "Clip the global gradient norm to this value. 0 means no clipping.",
       training<&T::clip>, trains},
      {"train", choice({"all", "matrices"}), "all",
       "Which parameters are trained. `matrices` freezes everything except the blocks' weight "
       "matrices.",
       training<&T::train>, trains},
      {"precision",
       choice({"float32", "float64", "bf16-mixed", "bf16", "bf16-true", "fp16-mixed", "fp16"}),
       "float32",
       "The floating-point format.\n"
       "The `-mixed` formats are PyTorch's autocast, `bf16` and `fp16` also keep the residual "
       "stream in 16 bits, and `bf16-true` does so for the weights and the optimiser's state "
       "too.",
       field<&Run::precision>},
      {"loss_scale", count_or("dynamic", 1 << 30), "dynamic",
       "The loss scale under --precision fp16 and fp16-mixed. Give a power of two to fix it, or "
       "`dynamic` to start at 65536 and adapt like PyTorch's GradScaler. After an overflow, the "
       "update is skipped and a dynamic scale is halved. A skipped update advances the "
       "schedule, but not Adam's bias correction. A gradient that overflows even at a scale of "
       "2^-14 is a divergence.",
       field<&Run::loss_scale>, in_float16},
      {"loss_scale_window", count(1, kMostSteps), "2000",
       "A dynamic loss scale doubles after this many steps without an overflow.",
       field<&Run::loss_scale_window>, adapts_loss_scale},
      {"seed", count(0, 1e15), "0",
       "The seed of the initial weights, the batches and dropout.",
       field<&Run::seed>},

      opens("Branching",
            {"from", {Type::path}, "",
             "Continue this run file's run as a branch, with any options changed.\n"
             "All other options default to the parent's, and --out to its folder. A study folder "
             "stands for its runs that are no branches, and with `--at onset` for those that "
             "have one.",
             whether<&Run::is_branch>, is_branch}),
      {"at", {.type = Type::count, .most = kMostSteps, .word_to_look_up = std::string(kOnset)}, "0",
       "The step at which a branch leaves its parent. `onset` is 5 steps before the parent's "
       "failure began.",
       field<&Run::branch_step>, is_branch},

      opens("What is recorded",
            {"stats", {Type::stats}, "all",
             "The statistics to record: `all` or `basic`, and any others after a plus sign, as "
             "in all+skip_loss.",
             record<&RecordOptions::stats>}),
      {"record_every", count(0, kMostSteps), "0",
       "Record the per-layer statistics every N steps. With 0, the gaps grow as training goes "
       "on (steps 0, 1, 2, 4, 7, 10, 14 and so on). Steps 0 and 1, the last step and a step "
       "that fails are always recorded, and the training loss is kept at every step.",
       record<&RecordOptions::record_every>, may_skip_steps},
      {"replay", choice({"off", "on"}), "off",
       "Also store the weights and batches in the run file, so that you can repeat the run in "
       "another framework.",
       record<&RecordOptions::replay>},
      {"activation_layers", indices_or(kAllLayers), kAllLayers,
       "The sublayers whose activations are saved, counted from 0, as in 0..3,last. This list "
       "and that of --activation-steps add no runs to the study. Each has at most 10,000 "
       "numbers, and those beyond the end of a run are ignored.",
       record<&RecordOptions::activation_layers>, saves_activations},
      {"activation_steps", indices_or(kRecordedSteps), kRecordedSteps,
       "The steps at which activations are saved, as in 0,50,last. `recorded` means every step "
       "that has per-layer statistics. The steps that you choose are recorded too.",
       record<&RecordOptions::activation_steps>, saves_activations},
      {"save_activations", choice({"off", "on"}),
       "on with --activation-layers or --activation-steps, else off",
       "Store each sublayer's output, and the gradient of the loss with respect to it, in a "
       "folder beside the run file.",
       record<&RecordOptions::save_activations>, nullptr, on_if_chosen,
       {"activation_layers", "activation_steps"}},
  });
  return table;
}
// clang-format on

}  // namespace depthscope::options
