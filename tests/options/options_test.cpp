#include <fmt/format.h>

#include <fstream>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "options/grid.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace depthscope;
using namespace depthscope::options;

namespace {

Grid grid_of(const std::string& toml) { return expand(parse_study(toml, "study.toml")); }

// The one run of a deepnorm study of depth 6 with these further keys.
RunSpec run_with(const std::string& keys) {
  const Grid grid = grid_of("scheme = 'deepnorm'\ndepth = 6\n" + keys);
  REQUIRE(grid.runs.size() == 1);
  return grid.runs.front();
}

std::string text_of(const RunSpec& run, const std::string& attribute) {
  return std::get<std::string>(attributes(run).at(attribute));
}

std::vector<std::string> names_of(const Grid& grid) {
  std::vector<std::string> names;
  names.reserve(grid.runs.size());
  for (const RunSpec& run : grid.runs) names.push_back(run.name);
  return names;
}

}  // namespace

TEST_CASE("names of run files are frozen") {
  CHECK(digest("") == "cbf29ce4a707");  // FNV-1a's cbf29ce484222325, folded
  CHECK(digest("foobar") == "85944171" + fmt::format("{:04x}", 0xf739 ^ 0x67e8));
  CHECK(run_with("").hash == digest("depth=6\nscheme=deepnorm\n"));
  CHECK(run_with("").name == "deepnorm_depth6-2b419bbd9f62");
  CHECK(run_with("steps = 60\nlr = 1e-3\nseed = 2\nalpha = 2\narch = 'encoder'").name ==
        "deepnorm_arch-encoder_depth6_steps60_lr0.001_alpha2_seed2-4a00502a8c2e");
  CHECK(grid_of("scheme = 'mine'\ndepth = 6\n[define.mine]\nupdate = 'x + f(x)'").runs[0].name ==
        "mine_depth6-071124804366");
}

TEST_CASE("every option's value when it is absent is frozen") {
  // A new option adds its entry. Hashes and stored files leave these values out, so none may
  // change.
  const std::string frozen =
      "scheme=pre-ln config= pretrained= arch=decoder depth=6 encoder_depth=6 width=64 "
      "proxy_width=0 ffn=256 heads=2 block_type=transformer init=xavier init_std=0.02 eps=1e-05 "
      "norm=layer activation=gelu positions=sinusoidal qk_norm=off dropout=0 bias=on "
      "tie_embeddings=off unique_blocks=0 mup_base_width=0 kv_heads=0 head_size=0 "
      "attention_scale=0 attention_softcap=0 attention_gate=off attention_sinks=off "
      "value_residual=off window=0 window_from=0 "
      "full_attention_every=0 "
      "window_blocks=all rope_blocks=all "
      "rope_layout=pairs rope_base=10000 window_rope_base=0 rope_fraction=1 rope_factor=1 "
      "rope_context=0 rope_scaling=llama3 "
      "rope_low_freq_factor=1 rope_high_freq_factor=4 mixer=attention mixer_blocks=all "
      "mixer_heads=0 mixer_key_heads=0 mixer_head_size=0 mixer_value_size=0 experts=0 top_k=2 "
      "expert_ffn=0 expert_blocks=all shared_expert=0 shared_expert_gate=off router=softmax "
      "renormalise=on balance_rate=0 max_positions=0 token_types=0 "
      "pad_token=-1 embedding_scale=by-init embedding_norm=off head=linear logit_softcap=0 "
      "image_size=1 channels=1 patch=1 pooling=class-token "
      "data= text_field=text target_data= tokens= token_type=auto tokenizer= mask_token=-1 "
      "images= task=markov vocab=64 batch=8 seq=32 hops=31 states=5 accumulate=1 steps=0 "
      "optimizer=adam lr=0.0002 warmup=0 "
      "schedule=constant decay_fraction=0.2 min_lr_ratio=0 momentum=0 muon_scale=rms "
      "adam_beta1=0.9 adam_beta2=0.98 adam_eps=1e-08 weight_decay=0 "
      "independent_weight_decay=off z_loss=0 balance_loss=0 router_z_loss=0 clip=0 train=all "
      "precision=float32 "
      "loss_scale=dynamic loss_scale_window=2000 seed=0 from= at=0 stats=all record_every=0 "
      "replay=off "
      "activation_layers=all activation_steps=recorded save_activations=off ";
  const Resolved run = resolve({{"scheme", "pre-ln"}, {"depth", "6"}}, *run_with("").sources);
  std::string found;
  for (const Option& option : option_table()) {
    found += option.name + "=" + run.values.at(option.name) + " ";
  }
  CHECK(found == frozen);
}

TEST_CASE("stating a default changes no hash") {
  const std::string defaults = R"(
    arch = "decoder"
    width = 64
    ffn = 256
    heads = 2
    block_type = "transformer"
    init = "xavier"
    eps = 1e-5
    norm = "layer"
    activation = "gelu"
    positions = "sinusoidal"
    qk_norm = false
    dropout = 0
    bias = true
    task = "markov"
    vocab = 64
    batch = 8
    seq = 32
    optimizer = "adam"
    lr = 2e-4
    warmup = 0
    schedule = "constant"
    adam_beta1 = 0.9
    adam_beta2 = 0.98
    adam_eps = 1e-8
    weight_decay = 0
    clip = 0
    train = "all"
    precision = "float32"
    seed = 0
    stats = "all"
    record_every = 0
    replay = "off"
    alpha = "default"
  )";
  const RunSpec stated = run_with("steps = 5" + defaults);
  CHECK(stated.name == run_with("steps = 5").name);
  CHECK(text_of(stated, "given") == R"({"depth": "6", "scheme": "deepnorm", "steps": "5"})");
  CHECK(run_with("init = 'normal'\ninit_std = 0.02").name == run_with("init = 'normal'").name);
  CHECK(run_with("steps = 0").name == run_with("").name);
}

TEST_CASE("every option reaches the hash, the attributes and the study that repeats the run") {
  const std::string tokens =
      "tokens = '" DEPTHSCOPE_SOURCE_DIR "/tests/reference/families/tokens.npy'\n";
  const std::string llama3_rope = "positions = 'rope'\nrope_factor = 2\nrope_context = 8\n";
  std::map<std::string, std::string> context{
      {"window_rope_base", "positions = 'rope'\nwindow = 4\n"},
      {"rope_scaling", llama3_rope},
      {"mixer_key_heads", "mixer = 'deltanet'\nheads = 16\n"},
      {"shared_expert_gate", "experts = 4\nshared_expert = 8\n"},
      {"renormalise", "experts = 4\ntop_k = 1\n"},
      {"encoder_depth", "arch = 'encoder-decoder'\n"},
      {"init_std", "init = 'normal'\n"},
      {"window_from", "window = 4\n"},
      {"full_attention_every", "window = 4\n"},
      {"window_blocks", "window = 4\n"},
      {"rope_blocks", "positions = 'rope'\n"},
      {"rope_layout", "positions = 'rope'\n"},
      {"rope_base", "positions = 'rope'\n"},
      {"rope_fraction", "positions = 'rope'\n"},
      {"rope_factor", "positions = 'rope'\n"},
      {"rope_context", "positions = 'rope'\nrope_factor = 2\n"},
      {"rope_low_freq_factor", llama3_rope},
      {"rope_high_freq_factor", llama3_rope + "rope_low_freq_factor = 0.1\n"},
      {"max_positions", "positions = 'learned'\nseq = 8\n"},
      {"kv_heads", "heads = 32\n"},
      {"accumulate", "batch = 32\n"},
      {"hops", "task = 'compose'\n"},
      {"states", "task = 'compose'\n"},
      {"token_type", tokens},
      {"mask_token", tokens + "arch = 'encoder'\n"},
      {"decay_fraction", "schedule = 'wsd'\n"},
      {"min_lr_ratio", "schedule = 'cosine'\n"},
      {"loss_scale", "precision = 'fp16'\n"},
      {"loss_scale_window", "precision = 'fp16'\n"},
      {"momentum", "optimizer = 'sgd'\n"},
      {"muon_scale", "optimizer = 'muon'\n"},
      {"independent_weight_decay", "weight_decay = 0.1\n"}};
  for (const char* name : {"mixer_blocks", "mixer_heads", "mixer_head_size", "mixer_value_size"})
    context[name] = "mixer = 'deltanet'\n";
  for (const char* name : {"top_k", "expert_ffn", "expert_blocks", "shared_expert", "router",
                           "balance_rate", "balance_loss", "router_z_loss"})
    context[name] = "experts = 16\n";
  for (const Option& option : option_table()) {
    const Domain::Type type = option.domain.type;
    if (option.domain.names_files() || option.name == "scheme" || option.name == "depth") continue;
    if (option.name == "text_field") continue;  // a table needs Python, and is tested there
    if (std::set<std::string>{"image_size", "channels", "patch", "pooling"}.contains(option.name))
      continue;                         // likewise
    if (option.name == "at") continue;  // it needs a parent, and is tested in cli/branch_test.cpp
    CAPTURE(option.name);
    std::string value = type == Domain::Type::count ? "16" : "0.25";
    if (type == Domain::Type::stats) value = "basic";
    if (type == Domain::Type::blocks) value = "1n+2y1n";
    if (type == Domain::Type::indices) value = "1,last";
    if (type == Domain::Type::choice)
      value = option.name == "bias"   ? "off"
              : option.name == "task" ? "compose"
                                      : option.domain.choices.back();
    std::string keys = option.name == "steps" ? "" : "steps = 9\n";
    if (context.contains(option.name)) keys += context.at(option.name);
    const RunSpec run = run_with(fmt::format("{}{} = '{}'", keys, option.name, value));
    CHECK(run.hash != run_with(keys).hash);
    CHECK(run.given.at(option.name) == value);
    CHECK(attributes(run).at(option.name) == value_of(option.domain, value));
    CHECK(names_of(grid_of(text_of(run, "study"))) == std::vector{run.name});
  }
}

TEST_CASE("a study's own scheme keeps a name that has since been built in") {
  const Grid grid =
      grid_of("scheme = 'gpt-neox'\ndepth = 2\n[define.gpt-neox]\nupdate = 'x + f(x)'");
  const RunSpec& own = grid.runs.at(0);
  CHECK(own.options.model.scheme->named_streams() == 1);
  CHECK(own.name != grid_of("scheme = 'gpt-neox'\ndepth = 2").runs.at(0).name);
  CHECK(names_of(grid_of(text_of(own, "study"))) == std::vector{own.name});
}

TEST_CASE("momentum follows the optimiser, and counts only where one reads it") {
  const auto with = [](const std::string& keys) { return run_with("steps = 5\n" + keys); };
  CHECK(with("optimizer = 'muon'").options.training.hyperparameters.momentum == 0.95);
  CHECK(with("optimizer = 'sgd'").options.training.hyperparameters.momentum == 0);
  CHECK(with("optimizer = 'muon'\nmomentum = 0.95").name == with("optimizer = 'muon'").name);
  CHECK(with("momentum = 0.9").name == with("").name);
  CHECK(with("optimizer = 'muon'\nadam_eps = 1").name != with("optimizer = 'muon'").name);
  const std::string muon_alone = "optimizer = 'muon'\ntrain = 'matrices'\n";
  CHECK(with(muon_alone + "adam_eps = 1").name == with(muon_alone).name);
}

TEST_CASE("options are stored where the engine reads them") {
  const RunOptions run = run_with(R"(
    arch = "encoder-decoder"
    encoder_depth = 3
    width = 24
    heads = 3
    init = "torch"
    norm = "dyt"
    activation = "swiglu"
    positions = "rope"
    qk_norm = "width"
    bias = false
    steps = 7
    optimizer = "sgd"
    schedule = "cosine"
    adam_beta1 = 0.5
    clip = 2
    precision = "float64"
    seed = 123456789012345
    stats = "basic+model_update"
  )")
                             .options;
  CHECK(run.model.arch == Arch::encoder_decoder);
  CHECK(run.model.depth == 6);
  CHECK(run.model.encoder_depth == 3);
  CHECK(run.model.ffn == 96);
  CHECK(run.model.init == Init::torch);
  CHECK(run.model.norm == Norm::dyt);
  CHECK(run.model.activation == Activation::swiglu);
  CHECK(run.model.positions == Positions::rope);
  CHECK(run.model.qk_norm == QkNorm::width);
  CHECK(run.model.bias == Bias::off);
  CHECK(run.data.task == TaskName::translate);
  CHECK(run.training.optimizer == "sgd");
  CHECK(run.training.schedule == Schedule::cosine);
  CHECK(run.training.hyperparameters.adam_beta1 == 0.5);
  CHECK(run.training.hyperparameters.adam_beta2 == 0.98);
  CHECK(run.training.clip == 2);
  CHECK(run.precision == Precision::float64);
  CHECK(run.seed == 123456789012345);
  CHECK(run.record.stats.reads(stats::Reads::validation_output));
  CHECK_FALSE(run.record.stats.reads(stats::Reads::validation_loss));
}

TEST_CASE("one note names all the options that a probe ignores because it does not train") {
  const Grid grid = grid_of("lr = 0.1\nclip = 1\nadam_beta2 = 0.9\nrope_base = 5\nz_loss = 1");
  REQUIRE(grid.notes.size() == 2);
  CHECK(grid.notes[0] == "study.toml:4: rope_base has no effect on any run");
  CHECK_THAT(grid.notes[1],
             Mentions("study.toml:3: adam_beta2, study.toml:2: clip and study.toml:1: lr have no "
                      "effect on any run, because --steps is 0"));
  CHECK(grid_of("lr = 0.1\nsteps = [0, 5]").notes.empty());
  CHECK(grid_of("steps = 5\nmomentum = 0.5").notes ==
        std::vector<std::string>{"study.toml:2: momentum has no effect on any run"});
}

TEST_CASE("options without effect stay out of the hash, and the user is told") {
  const Grid grid = grid_of("scheme = 'deepnorm'\ndepth = 6\nlr = [0.1, 0.2]\nencoder_depth = 2");
  CHECK(names_of(grid) == std::vector{run_with("").name});
  CHECK(attributes(grid.runs[0]).at("lr") == Value(0.1));
  REQUIRE(grid.notes.size() == 2);
  CHECK_THAT(grid.notes[1], Mentions("study.toml:3: lr has no effect"));
  CHECK(run_with("steps = 5\noptimizer = 'sgd'\nadam_eps = 1").hash ==
        run_with("steps = 5\noptimizer = 'sgd'").hash);
  CHECK(run_with("label = 'mine'").name == run_with("").name);
}

TEST_CASE("a value that follows from another is never given; a stated one is, in every run") {
  for (const RunSpec& run : grid_of("width = [32, 64]").runs) CHECK(!run.given.contains("ffn"));
  for (const RunSpec& run : grid_of("width = [32, 64]\nffn = 256").runs) {
    CHECK(run.given.at("ffn") == "256");
  }
}

TEST_CASE("a scheme's own choices are the defaults") {
  const std::string mine = "scheme = 'mine'\ndepth = 2\n[define.mine]\nbase = 'pre-ln'\nnorm = ";
  const RunSpec own = grid_of(mine + "'rms'").runs.at(0);
  CHECK(own.options.model.norm == Norm::rms);
  CHECK(grid_of("norm = 'rms'\n" + mine + "'rms'").runs.at(0).name == own.name);
  CHECK(grid_of("norm = 'layer'\n" + mine + "'rms'").runs.at(0).options.model.norm == Norm::layer);
  CHECK_THROWS_WITH(grid_of(mine + "'rmss'"), Mentions("did you mean 'rms'"));
}

TEST_CASE("a user's scheme is hashed by its definition") {
  const auto run = [](const std::string& name, const std::string& update) {
    return grid_of(
               fmt::format("scheme = '{0}'\ndepth = 2\n[define.{0}]\nupdate = '{1}'", name, update))
        .runs.at(0);
  };
  CHECK(run("a", "x + f(x)").hash == run("b", "x+f(x)").hash);
  CHECK(run("a", "x + f(x)").hash != run("a", "x + 2*f(x)").hash);
  CHECK(text_of(run("a", "x + f(x)"), "scheme_id") != text_of(run("a", "x - f(x)"), "scheme_id"));
  CHECK(grid_of(text_of(run("a", "x + f(x)"), "study")).runs.at(0).name ==
        run("a", "x + f(x)").name);
}

TEST_CASE("constants are swept, and a scheme without the constant runs once") {
  Study study = parse_study("scheme = ['pre-ln', 'deepnorm']\ndepth = 8", "study.toml");
  Axes flags;
  add_constants(flags, "alpha=default, 2.0, max(N, 3),if(N==8, 5, 6), beta=1");
  apply_flags(study, flags);
  const Grid grid = expand(study);
  REQUIRE(grid.runs.size() == 5);
  CHECK(grid.runs[0].given == Choices{{"depth", "8"}, {"scheme", "pre-ln"}});
  CHECK(grid.runs[3].given.at("set.alpha") == "max(N,3)");
  const std::vector<double> alphas{2, 2, 8, 5};  // (2·8)^¼ first
  for (size_t i = 0; i < alphas.size(); ++i) {
    const scheme::Scheme& scheme = *grid.runs[i + 1].options.model.scheme;
    const auto& names = scheme.constant_names();
    const int alpha = std::find(names.begin(), names.end(), "alpha") - names.begin();
    CHECK(scheme.constant(alpha, {.blocks = 8, .sublayers = 16, .decoder_blocks = 8}) ==
          Approx(alphas[i]));
    CHECK(grid_of(text_of(grid.runs[i + 1], "study")).runs.at(0).name == grid.runs[i + 1].name);
  }
  CHECK(grid_of("scheme = 'all'\ndepth = 2").runs.size() == scheme::builtin_names().size());
}

TEST_CASE("a variant without a label extends the grid under the study's label") {
  const std::string variants = R"(
    scheme = "pre-ln"
    [[variant]]
    depth = [4, 8]
    [[variant]]
    depth = 16
    label = "deep"
  )";
  const Grid grid = grid_of(variants);
  REQUIRE(grid.runs.size() == 3);
  CHECK(grid.runs[0].label.empty());
  CHECK(grid.runs[2].label == "deep");
  CHECK(grid_of("label = 'mine'" + variants).runs[0].label == "mine");

  Study study = parse_study(variants, "study.toml");
  Axes flags;
  add_axis(flags, "depth", {"2"}, "--depth");
  apply_flags(study, flags);
  select_variants(study, {"deep"});
  CHECK(expand(study).runs.size() == 1);
  Study unlabelled = parse_study("[[variant]]\ndepth = 1", "study.toml");
  CHECK_THROWS_WITH(select_variants(unlabelled, {"deep"}),
                    "--variant is given, but no variant has a label");
}

TEST_CASE("flags replace the keys of variants, which replace top-level keys") {
  Study study = parse_study(R"(
    depth = 4
    steps = 10
    seed = [0, 1]
    [[variant]]
    label = "warm, slow"
    scheme = "post-ln"
    steps = 30
    [[variant]]
    label = "cold"
    scheme = ["deepnorm", "pre-ln"]
  )",
                            "study.toml");
  Axes flags;
  add_axis(flags, "steps", {"20"}, "--steps");
  apply_flags(study, flags);
  const Grid grid = expand(study);
  REQUIRE(grid.runs.size() == 6);
  CHECK(grid.runs[1].options.training.steps == 20);
  CHECK(grid.runs[1].options.seed == 1);
  CHECK(grid.runs[2].options.training.steps == 20);
  CHECK(text_of(grid.runs[5], "label") == "cold");
  CHECK_THROWS_WITH(select_variants(study, {"clod"}), Mentions("did you mean 'cold'"));
  select_variants(study, {"warm, slow"});
  CHECK(expand(study).runs.size() == 2);
}

TEST_CASE("a study file reads the same however it is typed") {
  const auto clean = names_of(grid_of(
      "scheme = ['deepnorm', 'pre-ln']\ndepth = [1000]\nblock_type = 'ffn'\nreplay = 'on'"));
  CHECK(names_of(grid_of("\xEF\xBB\xBF# a note\r\nScheme = ['DeepNorm', 'Pre_LN']\r\n\r\n"
                         "DEPTH = 1e3\r\nblock-type = 'FFN'\r\nreplay = true")) == clean);
  CHECK(names_of(grid_of("scheme = 'deepnorm, pre-ln,deepnorm'\ndepth = [1_000, '1000.0']\n"
                         "block_type = ['ffn']\nreplay = 'True'")) == clean);
}

TEST_CASE("data is hashed by content, and found relative to the study file") {
  const ScratchFolder folder;
  std::ofstream(folder / "un été, 1.txt") << "some text";
  std::ofstream(folder / "same.txt") << "some text";
  std::ofstream(folder / "other.txt") << "more text";
  const auto run = [&](const std::string& keys) {
    return expand(parse_study("scheme = 'deepnorm'\ndepth = 6\n" + keys, folder / "s.toml"))
        .runs.at(0);
  };
  const RunSpec text = run("data = 'un été, 1.txt'");
  CHECK(text.options.data.task == TaskName::text);
  CHECK(attributes(text).at("vocab") == Value(kTextVocab));
  CHECK(text.name == run("data = 'same.txt'\nvocab = 9").name);
  CHECK(text.name != run("data = 'other.txt'").name);
  CHECK(text.name == grid_of(text_of(text, "study")).runs.at(0).name);
  CHECK(run("data = 'same.txt'\ntask = 'markov'").name == run("").name);
  CHECK_THROWS_WITH(run("data = 'gone.txt'"), Mentions("s.toml:3: data: cannot read"));
}

TEST_CASE("runs that differ in their steps alone share a lineage") {
  CHECK(lineage(run_with("steps = 2\nrecord_every = 5")) ==
        lineage(run_with("steps = 50\nrecord_every = 5")));
  CHECK(lineage(run_with("steps = 2\nrecord_every = 5")) != lineage(run_with("steps = 50")));
}

TEST_CASE("bad studies are refused with the place and the cause") {
  std::string deep = "a";
  for (int i = 0; i < 200'000; ++i) deep += i % 2 ? ".1" : ". 1";
  const std::string ten = " = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\ndepht = 3", "study.toml:2: unknown key 'depht'; did you mean 'depth'?"},
      {"depth = 0", "depth is '0', but must be a whole number from 1 to 1000000"},
      {"depth = 2.5", "whole number"},
      {"depth = 1e300", "whole number"},
      {"depth = []", "depth has no values"},
      {"depth = '1,,2'", "empty value"},
      {"depth = [[1]]", "must be a number"},
      {"depth = [1", "study.toml:1"},
      {"lr = nan", "lr is 'nan'"},
      {"lr = '0,001x'", "lr is '001x'"},
      {"seed = '4..0'", "seed is '4..0', but a range must start with its lower end"},
      {"seed = '0...4'", "two dots"},
      {"seed = '0..'", "seed 0..: its end has an empty value"},
      {"seed = '0..1e15'", "at most 100000 values"},
      {"seed = '0..99999,1e5..199999'", "more than 100000 values"},
      {"lr = '0..1'", "must start above 0"},
      {"lr = '1..2x1'", "its factor is '1'"},
      {"dropout = 1", "below 1"},
      {"arch = 'decodr'", "did you mean 'decoder'?"},
      {"scheme = 'deepnrom'", "did you mean 'deepnorm'?"},
      {"stats = 'basic+token_similarty'", "did you mean 'token_similarity'?"},
      {"heads = 3", "--heads is 3, but must divide --width, which is 64"},
      {"width = 21\nheads = 3\npositions = 'rope'", "even head size"},
      {"arch = 'encoder-decoder'\nblock_type = 'ffn'", "cannot read its encoder"},
      {"set.alpa = 1", "no scheme of this study has a constant 'alpa'; did you mean 'alpha'?"},
      {"scheme = 'pre-ln'\nalpha = 1", "no scheme of this study has a constant 'alpha'"},
      {"alpha = 1\nset.alpha = 2", "repeats"},
      {"init-std = 1\ninit_std = 2", "repeats"},
      {"[variant]\nlabel = 'a'", "[[variant]]"},
      {"label = \"a\\nb\"", "one line"},
      {"batch = 1e6\nseq = 1e6", "batch x seq"},
      {"width = 65536", "width x the largest"},
      {"depth" + ten + "seed" + ten + "seq" + ten + "batch" + ten + "steps" + ten,
       "at most 100000"},
      {std::string(kMaxStudyBytes + 1, ' '), "at most 1 MiB"},
      {deep + " = 1", "dots"},
  };
  for (const auto& [toml, message] : cases) {
    CAPTURE(toml.substr(0, 80));
    CHECK_THROWS_AS(grid_of(toml), InputError);
    CHECK_THROWS_WITH(grid_of(toml), Mentions(message));
  }
}

TEST_CASE("a range stands for the runs of its list") {
  const auto [range, list] = GENERATE(table<std::string, std::string>({
      {"seed = '0..2, 7'", "seed = [0, 1, 2, 7]"},
      {"lr = '1e-4..1e-3'", "lr = [1e-4, 2e-4, 4e-4, 8e-4, 1e-3]"},
      {"lr = '1e-4 .. 9e-4X3'", "lr = [1e-4, 3e-4, 9e-4]"},
      {"width = '16..256x4'", "width = [16, 64, 256]"},
      {"warmup = '1..4x1.2'", "warmup = [1, 2, 3, 4]"},
      {"alpha = '1..4'", "alpha = [1, 2, 4]"},
  }));
  const std::string rest = "\nscheme = 'deepnorm'\ndepth = 2\nsteps = 30";
  CHECK(names_of(grid_of(range + rest)) == names_of(grid_of(list + rest)));
}

TEST_CASE("a run with another value is the run that a grid would make") {
  const RunSpec moved = with_value(run_with("steps = 30\narch = 'encoder-decoder'"), "depth", "9");
  CHECK(moved.options.model.encoder_depth == 9);
  const Grid grid = grid_of("scheme = 'deepnorm'\ndepth = 9\nsteps = 30\narch = 'encoder-decoder'");
  CHECK((attributes(moved) == attributes(grid.runs.at(0))));
}
