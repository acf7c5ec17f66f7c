#include "options/synonyms.hpp"

namespace depthscope::options {

std::string suggest_option(std::string_view typed, const std::vector<std::string>& known) {
  static const Synonyms names{
      {"layers n-layer n-layers num-layers num-hidden-layers decoder-layers blocks", "depth"},
      {"encoder-layers num-encoder-layers", "encoder-depth"},
      {"n-embd d-model dim hidden hidden-size embed-dim encoder-embed-dim decoder-embed-dim",
       "width"},
      {"d-ff n-inner ffn-dim intermediate-size dim-feedforward encoder-ffn-embed-dim "
       "decoder-ffn-embed-dim",
       "ffn"},
      {"n-head n-heads num-heads num-attention-heads encoder-attention-heads "
       "decoder-attention-heads",
       "heads"},
      {"initializer-range", "init-std"},
      {"norm-eps layer-norm-eps layer-norm-epsilon rms-norm-eps", "eps"},
      {"hidden-act activation-fn activation-function", "activation"},
      {"position-embedding-type no-token-positional-embeddings rope", "positions"},
      {"resid-pdrop embd-pdrop hidden-dropout-prob", "dropout"},
      {"attention-bias mlp-bias no-bias", "bias"},
      {"norm-first pre-norm encoder-normalize-before decoder-normalize-before", "scheme"},
      {"dataset train-file", "data"},
      {"vocab-size", "vocab"},
      {"batch-size per-device-train-batch-size max-sentences", "batch"},
      {"block-size seq-len seq-length max-length max-seq-length context-length n-ctx "
       "tokens-per-sample",
       "seq"},
      {"n-positions max-position-embeddings", "max-positions"},
      {"model model-name-or-path checkpoint init-from from-pretrained", "pretrained"},
      {"config-name", "config"},
      {"tokenizer-name", "tokenizer"},
      {"num-key-value-heads n-kv-heads n-kv-head num-kv-heads", "kv-heads"},
      {"head-dim d-head", "head-size"},
      {"sliding-window", "window"},
      {"rope-theta rotary-emb-base", "rope-base"},
      {"rotary-pct partial-rotary-factor", "rope-fraction"},
      {"attn-logit-softcapping", "attention-softcap"},
      {"final-logit-softcapping", "logit-softcap"},
      {"mup base-width", "mup-base-width"},
      {"iters max-iters max-steps max-update num-steps", "steps"},
      {"optim", "optimizer"},
      {"learning-rate max-lr", "lr"},
      {"warmup-iters warmup-steps warmup-updates", "warmup"},
      {"scheduler lr-scheduler lr-scheduler-type decay-lr", "schedule"},
      {"tie-word-embeddings share-input-output-embed share-decoder-input-output-embed weight-tying",
       "tie-embeddings"},
      {"sgd-momentum muon-momentum", "momentum"},
      {"adjust-lr-fn", "muon-scale"},
      {"min-lr-rate lr-floor", "min-lr-ratio"},
      {"cooldown-frac", "decay-fraction"},
      {"beta1", "adam-beta1"},
      {"beta2", "adam-beta2"},
      {"adam-epsilon", "adam-eps"},
      {"wd", "weight-decay"},
      {"grad-clip clip-norm clip-grad-norm max-grad-norm", "clip"},
      {"dtype torch-dtype fp32 fp64", "precision"},
      {"fp16-scale-window growth-interval", "loss-scale-window"},
      {"log-interval logging-steps eval-interval", "record-every"},
      {"out-dir output output-dir save-dir", "out"},
      {"save-steps save-interval save-interval-updates", "checkpoint-every"}};
  // Where no single option of ours does the same.
  static const Synonyms advice{
      {"betas adam-betas", "Adam's are --adam-beta1 and --adam-beta2"},
      {"fp16 bf16 half amp autocast mixed-precision",
       "PyTorch's autocast is --precision bf16-mixed or fp16-mixed"},
      {"epochs max-epoch num-train-epochs", "a run's length is its --steps"},
      {"warmup-ratio", "--warmup takes a number of updates"},
      {"min-lr end-learning-rate", "--min-lr-ratio takes the floor as a share of --lr"},
      {"loops", "--unique-blocks K runs K blocks depth/K times"},
      {"device cuda gpu cpu", "every run is on the CPU"},
      {"resume resume-from-checkpoint restore-file", "the same command resumes by itself"},
      {"gradient-accumulation-steps update-freq", "--batch is the whole batch of an update"}};
  const std::string_view text = look_up(typed, advice);
  return text.empty() ? did_you_mean(typed, known, names) : "; " + std::string(text);
}

const Synonyms& value_synonyms() {
  static const Synonyms values{{"adamw adamw-torch", "adam"},
                               {"fp32 f32 float single", "float32"},
                               {"fp64 f64 double", "float64"},
                               {"bfloat16", "bf16"},
                               {"float16 f16 half", "fp16"},
                               {"16-mixed", "fp16-mixed"},
                               {"ln layernorm", "layer"},
                               {"rmsnorm", "rms"},
                               {"scalenorm", "scale"},
                               {"bn batchnorm", "batch"},
                               {"instancenorm", "instance"},
                               {"swish", "silu"},
                               {"gelu-new gelu-pytorch-tanh", "gelu-tanh"},
                               {"absolute", "learned"},
                               {"rotary", "rope"},
                               {"nope", "none"},
                               {"fixed constant-with-warmup", "constant"},
                               {"rsqrt noam", "inverse-sqrt"},
                               {"warmup-stable-decay trapezoidal", "wsd"},
                               {"match-rms-adamw", "rms"},
                               {"glorot", "xavier"},
                               {"gpt causal decoder-only", "decoder"},
                               {"bert encoder-only", "encoder"},
                               {"seq2seq enc-dec", "encoder-decoder"}};
  return values;
}

}  // namespace depthscope::options
