// `run` and `plan`, end to end.
#include <fmt/format.h>

#include "cli/command.hpp"

using depthscope::store::Reader;

namespace {

double json_number(const std::string& json, const std::string& key) {
  return std::stod(json.substr(json.find(':', json.find('"' + key + '"')) + 1));
}

}  // namespace

TEST_CASE("help and version") {
  const ScratchFolder folder;
  CHECK_THAT(expect(0, folder, "--version").out, Mentions("depthscope 0."));
  CHECK_THAT(expect(0, folder, "--help").out, Mentions("Examples:"));
  CHECK_THAT(expect(0, folder, "run --help").out,
             Mentions("--depth") && Mentions("--help-all") && !Mentions("--encoder-depth"));
  CHECK_THAT(expect(0, folder, "run --help-all").out, Mentions("--encoder-depth"));
  CHECK_THAT(expect(2, folder, "reference statistcs").err, Mentions("did you mean 'statistics'?"));
  CHECK_THAT(expect(0, folder, "help plan").out, Mentions("depthscope plan --scheme"));
  CHECK_THAT(expect(2, folder, "").err, Mentions("Usage"));
  CHECK_THAT(expect(2, folder, "rnu").err, Mentions("did you mean 'run'?"));
}

TEST_CASE("a study writes one file for each run, and skips them the next time") {
  const ScratchFolder folder;
  const std::string study = "run --scheme DeepNorm,pre_ln --steps 3 --out \"a b\"" + kTiny;
  const Result first = expect(0, folder, study + "--depth 2");
  CHECK_THAT(first.out, Mentions("deepnorm") && Mentions("pre-ln"));
  CHECK_THAT(first.err, Mentions("[2/2]"));
  const std::vector<fs::path> files = files_in(folder / "a b");
  REQUIRE(files.size() == 2);
  const Reader file(files[0]);
  CHECK(file.text("run") == files[0].stem());
  CHECK(file.text("label") == "deepnorm");
  CHECK(file.text("status") == "complete");
  CHECK(file.integer("encoder_depth") == 2);
  CHECK(file.number("lr") == 2e-4);
  CHECK_THAT(file.text("command"), Mentions("--out 'a b'"));
  CHECK(file.read<double>("loss").size() == 4);

  const auto written = fs::last_write_time(files[0]);
  CHECK_THAT(expect(0, folder, "plan --depth 2,3" + study.substr(3)).out,
             Mentions("2 complete, 2 not started"));
  CHECK_THAT(expect(0, folder, study + "--depth 2,3").err, Mentions("2 complete, 2 to do"));
  CHECK(fs::last_write_time(files[0]) == written);
  // The table is the study's own, whatever else the folder holds.
  const Result again = expect(0, folder, study + "--depth 2 --quiet");
  CHECK(again.out == first.out);
  CHECK(again.err.empty());
}

TEST_CASE("bad input is refused before any work") {
  const ScratchFolder folder;
  folder.write("cut.h5", "\x89HDF\r\n");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--depht 3", "unknown option '--depht'; did you mean '--depth'?"},
      {"--dep 3", "unknown option '--dep'"},
      {"--depth", "--depth"},
      {"--depth -1", "--depth is '-1', but must be a whole number from 1 to 1000000"},
      {"--depth 10 100 1000", "commas"},
      {"--set alpha", "NAME=VALUE"},
      {"--alpha 1+", "^"},
      {"--scheme deepnorm --depth 1,2 --alpha 1/(N-2)", "finite"},
      {"--threads 0", "--threads is '0'"},
      {"--memory 600", "600M"},
      {"--shard 4/4", "from 0 to 3"},
      {"--isa quantum", "--isa is 'quantum'"},
      {"--variant a", "no variants"},
      {"--task text", "--data"},
      {"--data nowhere.txt", "nowhere.txt"},
      {"nowhere.toml", "cannot read the study file 'nowhere.toml'"},
      {"/dev/null", "is empty"},
      {"cut.h5", "'cut.h5'"},
      {"--depth 1,100000 --width 1024 --steps 1", "of memory, but"},
  };
  for (const auto& [words, message] : cases) {
    const Result result = expect(2, folder, "run " + words);
    CHECK_THAT(result.err, Mentions(message));
    CHECK(result.out.empty());
    CHECK(folder.entries() == 1);
  }
}

TEST_CASE("divergence is a result") {
  const ScratchFolder folder;
  expect(0, folder,
         "run --scheme pre-ln --depth 2 --steps 30 --optimizer sgd --lr 1e30 "
         "--keep-state -o out" +
             kTiny);
  REQUIRE(files_in(folder / "out").size() == 1);
  CHECK(Reader(files_in(folder / "out")[0]).text("verdict") == "diverged");
}

TEST_CASE("a study file has variants, and a run file repeats its run") {
  const ScratchFolder folder;
  fs::create_directory(folder / "in");
  std::string text;
  for (int i = 0; i < 300; ++i) text += "line " + std::to_string(i * i) + "\n";
  folder.write("in/text.txt", text);
  folder.write("in/mine.toml", R"toml(
    depth = 2
    data = "text.txt"
    threads = 1
    [[variant]]
    label = "=mine \"quoted\""
    scheme = "half"
    steps = 5
    set.alpha = "min(N, 3)"
    [[variant]]
    label = "unused"
    [define.half]
    base = "deepnorm"
    update = "norm(alpha*x + f(x)/2)"
  )toml");
  expect(0, folder, R"(run --replay in/mine.toml --variant "=mine \"quoted\"" --steps 12)" + kTiny);
  REQUIRE(files_in(folder / "results/mine").size() == 1);
  const fs::path file = files_in(folder / "results/mine")[0];
  const std::string repeat = "run results/mine/" + file.filename().string();

  expect(0, folder, repeat + " --out again");
  check_same_results(folder / "again", folder / "results/mine");
  CHECK(Reader(folder / "again" / file.filename()).text("label") == "=mine \"quoted\"");
  expect(0, folder, repeat + " --out closer --record-every 1");
  const fs::path closer = files_in(folder / "closer").at(0);
  CHECK(Reader(closer).shape("step")[0] == 13);
  CHECK(bits_of(closer)["loss"] == bits_of(file)["loss"]);

  folder.write("in/text.txt", text + "more\n");
  CHECK_THAT(expect(2, folder, repeat).err, Mentions("has changed"));
}

TEST_CASE("shards and threads split a study without changing it", "[threads]") {
  const ScratchFolder folder;
  const std::string study = " --depth 1,2,9 --steps 0,2" + kTiny;
  expect(0, folder, "run --threads 1 -o whole" + study);
  std::vector<double> work;
  size_t done = 0;
  for (const std::string shard : {"0/3", "1/3", "2/3"}) {
    const std::string part = fmt::format(" --shard {}{}", shard, study);
    const std::string plan = expect(0, folder, "plan --format json" + part).out;
    const std::string own = plan.substr(plan.find("{\"shard\": " + shard.substr(0, 1)));
    work.push_back(json_number(own, "work"));
    done += static_cast<size_t>(json_number(own, "runs"));
    expect(0, folder, "run --threads 3 -o parts" + part);
    CHECK(files_in(folder / "parts").size() == done);
  }
  CHECK(done == 18);
  CHECK(work[1] == Approx(work[0]).epsilon(0.05));
  CHECK(work[2] == Approx(work[0]).epsilon(0.05));
  check_same_results(folder / "parts", folder / "whole");
}

TEST_CASE("plan gives a time for the runs that are left") {
  const ScratchFolder folder;
  const std::string study = " --scheme deepnorm --depth 1" + kTiny;
  CHECK_THAT(expect(0, folder, "plan" + study).out, Mentions(" s on this machine"));
  CHECK(json_number(expect(0, folder, "plan --format json" + study).out, "seconds") > 0);
  expect(0, folder, "run" + study);
  CHECK(json_number(expect(0, folder, "plan --format json" + study).out, "seconds") == 0);
}

// A sanitizer's shadow memory counts against both limits.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_CASE("--memory caps the process, plan predicts its peak, and results stay the same") {
  const ScratchFolder folder;
  // The peak needs both runs at their full size at once. With one step, on a busy machine, the
  // first can end before the second has touched all of its memory.
  const std::string study = " --scheme deepnorm --depth 100 --steps 5 --seed 0,1 --threads 2";
  const std::string refusal = expect(2, folder, "run --memory 20M" + study).err;
  const int needed = std::stoi(refusal.substr(refusal.find(" needs ") + 7));
  for (const int cap : {needed, 3 * needed}) {
    const std::string capped = fmt::format(" --memory {0}M -o {0}", cap) + study;
    const double predicted =
        json_number(expect(0, folder, "plan --format json" + capped).out, "peak_memory_bytes");
    const double peak = expect(0, folder, "run" + capped).peak_bytes;
    CHECK(peak <= cap * 1048576.0);
    CHECK(predicted == Approx(peak).epsilon(0.15));
  }
  check_same_results(folder / std::to_string(needed), folder / std::to_string(3 * needed));
}

TEST_CASE("the least memory that plan names is accepted, and holds") {
  const ScratchFolder folder;
  const std::string study =
      " --scheme deepnorm --threads 2 " +
      GENERATE(std::string("--depth 30 --steps 1"), "--depth 4 --width 256",
               "--depth 150 --steps 1 --replay" + kTiny,
               "--depth 6 --unique-blocks 2 --width 256 --vocab 2000 --tie-embeddings --optimizer "
               "muon --steps 1 --stats all+effective_rank");
  const double least =
      json_number(expect(0, folder, "plan --format json" + study).out, "least_memory_bytes");
  const std::string capped = fmt::format("run --memory {}K", least / 1024) + study;
  CHECK(expect(0, folder, capped).peak_bytes <= least);
}

TEST_CASE("ulimit -v is a cap too") {
  const ScratchFolder folder;
  const Limits limit{{RLIMIT_AS, 400 << 20}};
  const std::string study = "run --scheme deepnorm --steps 1 --threads 2 --seed 0,1 --depth ";
  CHECK_THAT(expect(2, folder, study + "1000", limit).err, Mentions("ulimit -v allows"));
  CHECK_THAT(expect(0, folder, study + "100", limit).err, Mentions("[2/2]"));
}
#endif

TEST_CASE("a scheme that `schemes` prints runs as printed, with the built-in's bits") {
  const ScratchFolder folder;
  const std::string printed = expect(0, folder, "schemes OLMo2").out;
  folder.write("study.toml", "depth = 2\nwidth = 8\nsteps = 2\n" + printed);
  expect(0, folder, "run study.toml --scheme my-olmo2 -o copy");
  expect(0, folder, "run study.toml --scheme olmo2 -o original");
  CHECK((bits_of(files_in(folder / "copy", ".h5").at(0)) ==
         bits_of(files_in(folder / "original", ".h5").at(0))));

  CHECK_THAT(expect(0, folder, "schemes --depth 1e3").out, Mentions("alpha = 6.687403"));
  CHECK_THAT(expect(0, folder, "schemes deepnorm --depth 27 --arch encoder-decoder").out,
             Mentions("decoder: alpha = 3,"));
  CHECK_THAT(expect(2, folder, "schemes depnorm").err, Mentions("did you mean 'deepnorm'?"));
}

TEST_CASE("a progress line shows what varies, even if the name has no room for it") {
  const ScratchFolder folder;
  const std::string many =
      "run --scheme pre-ln --depth 1 --init normal-all --norm rms --activation swiglu --positions "
      "rope "
      "--bias off --steps 1 --lr 0.001,0.002 -o out";
  CHECK_THAT(expect(0, folder, many + kTiny).err, Mentions("(lr=0.001)") && Mentions("(lr=0.002)"));
}

TEST_CASE("--memory takes a plain number of bytes, and a model far past it is refused at once") {
  const ScratchFolder folder;
  CHECK_THAT(expect(0, folder, "plan --depth 1 --memory 104857600").out,
             Mentions("memory limit: 100M"));
  CHECK_THAT(expect(2, folder, "plan --depth 1 --memory 600").err, Mentions("with its unit"));
  CHECK_THAT(expect(2, folder, "run --scheme denseformer --depth 1000000 --memory 100M").err,
             Mentions("needs more than") && Mentions("--memory allows only 100M"));
}
