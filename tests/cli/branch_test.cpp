// Onsets and branches, through the command.
#include <fmt/format.h>

#include <cmath>

#include "cli/command.hpp"

using depthscope::store::Reader;

namespace {

const std::string kParent = "run --scheme pre-ln --depth 3 --steps 30 --lr 0.01" + kTiny;

// `size` scales the rate of one matrix, its first weights, or its sublayer's output.
const std::string kFaulty = R"toml(
depth = 4
steps = 60
lr = 3e-3
scheme = "faulty"
[define.faulty]
let = { rate = 1, gain = 1, scale = 1 }
update = "x + if(l == 2 and is_ffn, scale, 0.3)*f(x)"
matrix_lr_scale = { v = "if(l == 3, rate, 1)" }
gain = { up = "if(l == 4, gain, 1)" }
)toml";

std::string word(const fs::path& path) { return '"' + path.string() + '"'; }

// The one file that the command adds to the folder.
fs::path made_by(const ScratchFolder& folder, const std::string& words, const std::string& out) {
  const std::vector<fs::path> before = files_in(folder / out, ".h5");
  expect(0, folder, words + " --out " + out);
  std::vector<fs::path> added;
  std::ranges::set_difference(files_in(folder / out, ".h5"), before, std::back_inserter(added));
  REQUIRE(added.size() == 1);
  return added.front();
}

std::string cell(const ScratchFolder& folder, const fs::path& run, const std::string& column) {
  const std::string words = fmt::format("compare {} --table runs --format json", word(run));
  return json_column(expect(0, folder, words).out, column).at(0);
}

}  // namespace

TEST_CASE("an unchanged branch equals its parent to the bit", "[threads]") {
  const ScratchFolder folder;
  const std::string options = GENERATE(
      "--dropout 0.1 --schedule cosine --stats all+critical_lr", "--optimizer muon --clip 0.5",
      "--precision fp16 --loss-scale-window 3", "--precision bf16-true --accumulate 2",
      "--optimizer sgd --momentum 0.9 --unique-blocks 1 --tie-embeddings --train matrices");
  CAPTURE(options);
  const fs::path parent = made_by(folder, kParent + options + " --threads 1", "out");
  const fs::path branch = made_by(folder, "run --from out --at 13 --threads 2", "out");
  CHECK((bits_of(branch) == bits_of(parent)));
  const fs::path twig = made_by(folder, "run --at 20 --from " + word(branch), "elsewhere");
  CHECK((bits_of(twig) == bits_of(parent)));
  CHECK(files_in(folder / "out").size() + files_in(folder / "elsewhere").size() == 3);
}

TEST_CASE("a branch uses a checkpoint where there is one, and gets the same bits") {
  const ScratchFolder folder;
  expect(0, folder, kParent + "--out bare");
  CHECK_THAT(expect(0, folder, "run --from bare --at 30 --steps 40 --lr 0.001").err,
             Mentions("repeating steps 0 to 29"));
  expect(0, folder, kParent + "--keep-state --out kept");
  CHECK_THAT(expect(0, folder, "run --from kept --at 30 --steps 40 --lr 0.001").err,
             Mentions("has a checkpoint at step 30"));
  check_same_results(folder / "kept", folder / "bare");
  expect(0, folder, "run --from bare --at 10 --keep-state");
  CHECK_THAT(expect(0, folder, "run --from bare --at 15").err, Mentions("steps 10 to 14"));
}

TEST_CASE("a branch's changes begin at its step, and its identity includes its parent") {
  const ScratchFolder folder;
  expect(0, folder, kParent + "--seed 0,1 --out out");
  const std::vector<fs::path> parents = files_in(folder / "out");
  expect(0, folder, "run --from out --at 10 --seed 5 --lr 0.001,0.002 --out branches");
  REQUIRE(files_in(folder / "branches").size() == 4);
  for (const fs::path& path : files_in(folder / "branches")) {
    const Reader branch(path), parent(branch.text("from"));
    const std::vector<double> loss = branch.read<double>("loss"), old = parent.read<double>("loss");
    CHECK(std::ranges::mismatch(loss, old).in1 - loss.begin() == 10);
    CHECK(branch.read<double>("step_lr")[9] == 0.01);
    CHECK(branch.read<double>("step_lr")[10] == branch.number("lr"));
    CHECK(branch.text("changes") == fmt::format("--lr {} --seed 5", branch.number("lr")));
    CHECK(std::isnan(branch.read<double>("model_update").back()));  // of another held-out batch
  }
  // They move together, and a branch's file repeats it.
  const fs::path branch = files_in(folder / "branches").front();
  fs::rename(folder / "out", folder / "moved");
  fs::copy(branch, folder / "moved");
  const fs::path again = made_by(folder, "run moved/" + branch.filename().string(), "again");
  CHECK(again.filename() == branch.filename());
  CHECK((bits_of(again) == bits_of(branch)));
}

TEST_CASE(
    "new parameters and a new optimiser start fresh, and weights that do not fit are refused") {
  const ScratchFolder folder;
  const fs::path parent =
      made_by(folder, kParent + "--optimizer sgd --bias off --record-every 1", "out");
  const std::vector<double> old = Reader(parent).read<double>("loss");

  // Biases start at 0, so the first loss is the parent's, and Adam's first step is lr × sign(g).
  const Reader biased(made_by(
      folder, "run --from out --at 20 --bias on --optimizer adam --adam-beta2 0.999", "out"));
  CHECK(biased.read<double>("loss")[20] == Approx(old[20]).epsilon(1e-6));
  const double size = biased.read_row("matrix_std", 20)[2];
  CHECK(biased.read_row("matrix_update_ratio", 21)[2] == Approx(0.01 / size).epsilon(0.05));

  const Reader deeper(made_by(folder, "run --from out --at 20 --depth 4 --qk-norm on", "out"));
  CHECK(deeper.read<double>("loss")[19] == old[19]);
  CHECK(deeper.shape("layer")[0] == 8);
  expect(0, folder, "compare out");

  for (const auto& [words, message] :
       {std::pair("--at 20 --width 16", "decoder.embed.weight has the shape [16, 8]"),
        {"--at 20 --scheme post-ln", "no place for decoder.norm.weight"},
        {"--at 31 --steps 50", "ends at step 30"},
        {"--at 30", "must be below --steps"},
        {"--at 20 --replay", "--replay"},
        {"--at onset", "has no onset"},
        {"--at soon", "onset or a whole number"}}) {
    CHECK_THAT(expect(2, folder, fmt::format("run --from {} {}", word(parent), words)).err,
               Mentions(message));
  }
  CHECK_THAT(expect(2, folder, "run --at 3").err, Mentions("needs --from"));
  CHECK_THAT(expect(2, folder, "search --find lr --from out").err, Mentions("only `run`"));
  CHECK(files_in(folder / "out").size() == 3);
}

TEST_CASE("a planted fault is found, whatever is recorded, and a branch that removes it rescues") {
  const auto [fault, at, onset, block, matrix] =
      GENERATE(table<std::string, int, int, std::string, std::string>(
          {{"rate=1e7", 23, 24, "2", "\"v\""},
           {"scale=1e4", 31, 31, "1", "\"down\""},
           {"gain=1e30", 0, 0, "3", "\"up\""}}));
  const std::string recording = GENERATE("", "--stats basic --record-every 50");
  CAPTURE(fault, recording);
  const ScratchFolder folder;
  folder.write("study.toml", kFaulty);
  const fs::path sound = made_by(folder, "run study.toml --width 16 " + recording, "out");
  CHECK(cell(folder, sound, "onset_step") == "null");
  const fs::path failed =
      made_by(folder, fmt::format("run --from out --at {} --set {}", at, fault), "out");
  CHECK(cell(folder, failed, "onset_step") == std::to_string(onset));
  CHECK(cell(folder, failed, "onset_block") == block);
  CHECK(cell(folder, failed, "onset_matrix") == matrix);

  const std::string from = "run --from " + word(failed);
  expect(0, folder,
         fmt::format("{} --set {}=1,{}", from, fault.substr(0, fault.find('=')),
                     fault.substr(fault.find('=') + 1)));
  const std::string table = expect(0, folder, "compare out --table branches --format json").out;
  std::vector<std::string> rescued = json_column(table, "rescued");
  std::ranges::sort(rescued);
  CHECK(rescued == std::vector<std::string>{"0", "1", "null", "null", "null"});
}

TEST_CASE("the steps around an onset are recorded, also if that is interrupted", "[threads]") {
  const ScratchFolder folder;
  const std::string failing =
      "run --scheme deepnorm --depth 6 --width 32 --seq 16 --steps 200 --lr 0.08 --warmup 200 ";
  const fs::path sparse = made_by(folder, failing + "--checkpoint-every 0", "sparse");
  CHECK(files_in(folder / "sparse").size() == 1);
  const Reader some(sparse), all(made_by(folder, failing + "--record-every 1", "dense"));
  const int64_t onset = std::stoll(cell(folder, sparse, "onset_step"));
  REQUIRE(onset > 20);
  CHECK(cell(folder, all.path(), "onset") == cell(folder, sparse, "onset"));
  const std::vector<int64_t> steps = some.read<int64_t>("step");
  for (int64_t step = onset - 5; step <= onset + 10; ++step)
    CHECK(std::ranges::count(steps, step) == 1);
  CHECK(steps.back() == 200);
  for (int64_t row = 0; row < std::ssize(steps); ++row) {
    for (const char* name : {"angular_distance", "stream_grad_norm", "model_update"})
      CHECK(some.read_row(name, row) == all.read_row(name, steps[row]));
  }
  CHECK(some.number("eval_loss") == all.number("eval_loss"));
  CHECK((bits_of(made_by(folder, "run --from sparse", "sparse")) == bits_of(sparse)));

  Process process(folder, failing + "--out stopped");
  process.run_until([&] { return !files_in(folder / "stopped", ".h5").empty(); });
  process.send(SIGKILL);
  process.wait();
  expect(0, folder, failing + "--out stopped");
  check_same_results(folder / "sparse", folder / "stopped");
  CHECK(files_in(folder / "stopped").size() == 1);
}

TEST_CASE("an interrupted branch resumes from its parent's state or its own", "[threads]") {
  const ScratchFolder folder;
  expect(0, folder, "run --scheme deepnorm --depth 2 --steps 600 --lr 0.01 --out parent" + kTiny);
  const std::string branch = "run --from parent --at 200 --qk-norm on --optimizer muon --out ";
  expect(0, folder, branch + "undisturbed");
  for (const char* extension : {".checkpoint-200", ".checkpoint"}) {
    Process process(folder, branch + "out --checkpoint-every 0");
    process.run_until([&] { return !files_in(folder / "out", extension).empty(); });
    process.send(SIGTERM);
    CHECK(process.wait().exit_code == 128 + SIGTERM);
  }
  CHECK_THAT(expect(0, folder, branch + "out").err, Mentions("resumes at step"));
  check_same_results(folder / "out", folder / "undisturbed");
  CHECK(files_in(folder / "out").size() == 1);
}
