#include "options/synonyms.hpp"

namespace depthscope::options {

const std::vector<ForeignNames>& option_synonyms() {
  static const std::vector<ForeignNames> names{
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
      {"initializer-range", "init-std",
       "It needs --init normal-all. No --init matches fairseq, which has Xavier uniform in "
       "attention, with a gain of 1/√2 on q, k and v, and PyTorch's default elsewhere."},
      {"norm-eps layer-norm-eps layer-norm-epsilon rms-norm-eps", "eps"},
      {"hidden-act activation-fn activation-function", "activation",
       "LLaMA's `silu` is gated, so it is `swiglu` here."},
      {"position-embedding-type rope", "positions"},
      {"layernorm-embedding", "embedding-norm"},
      {"scale-embedding", "embedding-scale"},
      {"resid-pdrop embd-pdrop hidden-dropout-prob", "dropout",
       "It does not act on attention weights, whereas nanoGPT's does."},
      {"attention-bias mlp-bias no-bias", "bias"},
      {"norm-first pre-norm encoder-normalize-before decoder-normalize-before", "scheme",
       "A norm before the branch is `pre-ln`, and otherwise it is `post-ln`. nanoGPT is `gpt2`, "
       "and fairseq's `transformer_lm` is `pre-ln`."},
      {"dataset train-file", "data", "The last tenth is held out, so there is no validation file."},
      {"vocab-size num-classes num-labels", "vocab"},
      {"img-size input-size", "image-size"},
      {"patch-size", "patch"},
      {"num-channels in-chans", "channels"},
      {"global-pool gp", "pooling",
       "timm's `token` is `class-token`, and its `avg` is `mean`, except that it takes that mean "
       "before the final norm."},
      {"batch-size per-device-train-batch-size max-sentences", "batch",
       "It counts the sequences of one update, over all devices and accumulation steps. nanoGPT's "
       "default of 12, accumulated 40 times, is 480."},
      {"gradient-accumulation-steps update-freq accumulate-grad-batches", "accumulate",
       "It divides --batch into micro-batches, and does not multiply it."},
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
      {"rope-local-base-freq", "window-rope-base"},
      {"attn-output-gate gated-attention", "attention-gate"},
      {"num-experts num-local-experts n-routed-experts moe", "experts"},
      {"num-experts-per-tok moe-router-topk", "top-k"},
      {"moe-intermediate-size moe-ffn-hidden-size", "expert-ffn"},
      {"first-k-dense-replace moe-layer-freq decoder-sparse-step", "expert-blocks",
       "Three dense blocks at the start are `3n+1y`."},
      {"shared-expert-intermediate-size n-shared-experts", "shared-expert",
       "It is the inner size of all shared experts together."},
      {"scoring-func", "router"},
      {"norm-topk-prob renormalize", "renormalise"},
      {"moe-router-bias-update-rate", "balance-rate"},
      {"router-aux-loss-coef moe-aux-loss-coeff aux-loss", "balance-loss",
       "Each router has a loss of its own, as in Megatron. transformers pools the layers, so its "
       "coefficient c acts like c × top-k / depth here."},
      {"rope-theta rotary-emb-base", "rope-base"},
      {"rotary-pct partial-rotary-factor", "rope-fraction"},
      {"attn-logit-softcapping", "attention-softcap"},
      {"final-logit-softcapping", "logit-softcap"},
      {"proxy", "proxy-width"},
      {"text-column column field json-key json-keys", "text-field"},
      {"mup base-width", "mup-base-width"},
      {"iters max-iters max-steps max-update num-steps", "steps"},
      {"optim", "optimizer"},
      {"learning-rate max-lr", "lr"},
      {"warmup-iters warmup-steps warmup-updates", "warmup",
       "The first update has 1/W of the learning rate, where transformers and fairseq have 0. This "
       "matters for the size of the first update."},
      {"scheduler lr-scheduler lr-scheduler-type decay-lr", "schedule",
       "Without a warm-up, `inverse-sqrt` decays from the first update on, whereas transformers "
       "takes 10,000 steps to begin. `linear` is `polynomial_decay` with a power of 1, `cosine` "
       "has a single period, and `wsd` decays linearly."},
      {"tie-word-embeddings share-input-output-embed share-decoder-input-output-embed weight-tying",
       "tie-embeddings"},
      {"sgd-momentum muon-momentum", "momentum"},
      {"adjust-lr-fn", "muon-scale"},
      {"min-lr-rate lr-floor", "min-lr-ratio"},
      {"cooldown-frac", "decay-fraction"},
      {"beta1", "adam-beta1"},
      {"beta2", "adam-beta2", "The default is 0.98 here, 0.95 in nanoGPT and 0.999 in the others."},
      {"adam-epsilon", "adam-eps",
       "It is added after the bias correction, as in PyTorch. fairseq adds it before, which acts "
       "as an epsilon that is 1/√(1 − β₂ᵗ) times as large at update t."},
      {"wd", "weight-decay",
       "Biases and norms are not decayed, as in nanoGPT and transformers. fairseq decays every "
       "parameter."},
      {"grad-clip clip-norm clip-grad-norm max-grad-norm", "clip",
       "It is off by default, whereas nanoGPT and transformers clip at 1."},
      {"dtype torch-dtype fp32 fp64", "precision",
       "nanoGPT's `dtype='bfloat16'` and `bf16=True` in transformers mean autocast, which is "
       "`bf16-mixed` here. Likewise, their float16 and fairseq's `--amp` are `fp16-mixed`. "
       "fairseq's `--bf16` and `--fp16` are `bf16` and `fp16`."},
      {"fp16-scale-window growth-interval", "loss-scale-window",
       "A skipped update advances the schedule here, but not in transformers or fairseq. The scale "
       "starts at 65,536, and fairseq's at 128."},
      {"log-interval logging-steps eval-interval", "record-every",
       "It sets the steps of the per-layer statistics and the held-out batch."},
      {"out-dir output output-dir save-dir", "out"},
      {"save-steps save-interval save-interval-updates", "checkpoint-every",
       "It counts seconds, and not steps."}};
  return names;
}

const Synonyms& foreign_advice() {
  static const Synonyms advice{
      {"betas adam-betas", "give Adam's betas separately, as --adam-beta1 and --adam-beta2"},
      {"fp16 bf16 half amp autocast mixed-precision",
       "PyTorch's autocast is --precision bf16-mixed or fp16-mixed"},
      {"epochs max-epoch num-train-epochs",
       "there are no epochs, so give the length of training as --steps"},
      {"warmup-ratio", "give the warm-up as a number of steps, with --warmup"},
      {"min-lr end-learning-rate",
       "give the lowest learning rate as a fraction of --lr, with --min-lr-ratio"},
      {"loops", "use --unique-blocks K, which repeats K blocks depth/K times"},
      {"device cuda gpu cpu backend", "depthscope runs only on the CPU"},
      {"resume resume-from-checkpoint restore-file", "to resume, repeat the same command"},
      {"max-tokens", "--batch counts sequences, so divide the number of tokens by --seq"},
      {"lr-decay-iters total-num-update",
       "a learning rate decay always ends at the last of --steps, and --schedule chooses its "
       "shape"},
      {"lr-scheduler-kwargs power",
       "the learning rate schedule is set by --schedule, --min-lr-ratio and --decay-fraction"},
      {"model-type", "use --config with the model's config.json, or choose a --scheme"},
      {"no-scale-embedding", "use --embedding-scale one"},
      {"decoder-learned-pos encoder-learned-pos", "use --positions learned"},
      {"no-token-positional-embeddings", "use --positions none"},
      {"share-all-embeddings",
       "--tie-embeddings ties the output layer to the decoder's embedding, but the encoder always "
       "has its own"},
      {"attention-dropout attn-pdrop attention-probs-dropout-prob",
       "there is no dropout on attention weights, and --dropout acts only on the embedding and on "
       "each residual branch's output"},
      {"activation-dropout relu-dropout",
       "there is no dropout inside the feed-forward network, and --dropout acts only on the "
       "embedding and on each residual branch's output"},
      {"layerdrop decoder-layerdrop encoder-layerdrop",
       "dropping whole layers during training is not supported"},
      {"label-smoothing label-smoothing-factor", "label smoothing is not supported"},
      {"fp16-init-scale",
       "dynamic loss scaling always starts at 65536, and --loss-scale N fixes the scale at N "
       "instead"},
      {"gradient-checkpointing checkpoint-activations",
       "activation checkpointing is switched on automatically, and --memory sets the memory "
       "limit"}};
  return advice;
}

std::string suggest_option(std::string_view typed, const std::vector<std::string>& known) {
  const std::string_view advice = look_up(typed, foreign_advice());
  if (!advice.empty()) return "; " + std::string(advice);
  Synonyms names;
  for (const ForeignNames& entry : option_synonyms()) names.emplace_back(entry.theirs, entry.ours);
  return did_you_mean(typed, known, names);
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
                               {"polynomial-decay", "linear"},
                               {"cosine-with-min-lr", "cosine"},
                               {"warmup-stable-decay trapezoidal", "wsd"},
                               {"match-rms-adamw", "rms"},
                               {"glorot", "xavier"},
                               {"gpt causal decoder-only", "decoder"},
                               {"bert encoder-only", "encoder"},
                               {"seq2seq enc-dec", "encoder-decoder"}};
  return values;
}

}  // namespace depthscope::options
