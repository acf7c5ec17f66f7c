// Kills, signals, full disks and second writers.
#include <fmt/format.h>

#include <cmath>
#include <random>

#include "cli/command.hpp"

using depthscope::store::Reader;

namespace {

const std::string kOneRun = "run --scheme deepnorm --depth 2 --lr 0.01 --dropout 0.1" + kTiny;

// Of the folder's checkpoints together.
int64_t saved_updates(const fs::path& folder) {
  int64_t updates = 0;
  for (const fs::path& file : files_in(folder, ".checkpoint")) {
    updates += Reader(file).integer("state_updates");
  }
  return updates;
}

}  // namespace

TEST_CASE("after kills and signals at seeded moments, a study ends with the same bits") {
  const ScratchFolder folder;
  const std::string study = kOneRun + "--steps 600 --seed 0,1 --threads 2 --schedule cosine -o ";
  expect(0, folder, study + "undisturbed");
  std::mt19937 random(6);
  for (const int signal : {SIGKILL, SIGINT, SIGKILL, SIGTERM, SIGKILL, SIGUSR1, SIGKILL, SIGKILL}) {
    const int64_t before = saved_updates(folder / "out");
    Process process(folder, study + "out --checkpoint-every 0");
    process.run_until([&] { return saved_updates(folder / "out") > before + 2; });
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    process.send(signal);
    CHECK(process.wait().exit_code == (signal == SIGKILL ? -SIGKILL : 128 + signal));
    for (const fs::path& file : files_in(folder / "out", ".h5")) {
      CHECK(Reader(file).text("status") == "interrupted");
      CHECK(bits_of(file).at("loss")[0] ==
            bits_of(folder / "undisturbed" / file.filename())["loss"][0]);
    }
  }
  CHECK_THAT(expect(0, folder, "compare out").out, Mentions("interrupted"));
  CHECK_THAT(expect(0, folder, "plan" + study.substr(3) + "out").out, Mentions("interrupted"));
  CHECK_THAT(expect(0, folder, study + "out").err, Mentions("resumes at step"));
  check_same_results(folder / "out", folder / "undisturbed");
  CHECK(files_in(folder / "out").size() == 2);  // no checkpoint, lock or temporary file
}

TEST_CASE("a signal saves a run between its checkpoints, and drops a probe", "[threads]") {
  const ScratchFolder folder;
  const auto interrupt = [&](const std::string& words, int milliseconds) {
    Process process(folder, words + " -o out");
    process.run_until([&] { return !files_in(folder / "out", ".lock").empty(); });
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    process.send(SIGTERM);
    REQUIRE(process.wait().exit_code == 128 + SIGTERM);
  };
  interrupt("run --scheme deepnorm --depth 20000 --memory 1G --stats basic", 20);
  CHECK(files_in(folder / "out").empty());

  for (int wait = 10; wait < 10'000 && saved_updates(folder / "out") == 0; wait *= 2) {
    interrupt(kOneRun + "--steps 1e6", wait);
  }
  REQUIRE(saved_updates(folder / "out") > 0);
  const std::string further =
      fmt::format("{}--steps {} -o ", kOneRun, saved_updates(folder / "out") + 5);
  CHECK_THAT(expect(0, folder, further + "out").err, Mentions("resumes at step"));
  expect(0, folder, further + "undisturbed");
  check_same_results(folder / "out", folder / "undisturbed");
}

TEST_CASE("a kept state goes on to the bits of an undisturbed run") {
  const ScratchFolder folder;
  const std::string run =
      kOneRun + GENERATE("", "--schedule inverse-sqrt --warmup 5 --clip 1 --replay ");
  expect(0, folder, run + "--steps 13 --keep-state -o out");
  expect(0, folder, run + "--steps 13 -o out");
  CHECK_THAT(expect(0, folder, run + "--steps 40 -o out").err, Mentions("resumes at step 13"));
  CHECK_THAT(expect(0, folder, run + "--steps 9 -o out").err, !Mentions("resumes"));
  CHECK(files_in(folder / "out", ".checkpoint").size() == 1);
  expect(0, folder, run + "--steps 9,13,40 -o undisturbed");
  check_same_results(folder / "out", folder / "undisturbed");
}

TEST_CASE("under a schedule that decays to the end a longer run starts afresh, and says so") {
  const ScratchFolder folder;
  const std::string schedule = GENERATE("cosine", "linear", "wsd");
  const std::string run = kOneRun + "--schedule " + schedule + " ";
  expect(0, folder, run + "--steps 5 --keep-state -o out");
  CHECK_THAT(expect(0, folder, run + "--steps 9 -o out").err,
             Mentions("starts at step 0") && Mentions(schedule));
  expect(0, folder, run + "--steps 9 -o undisturbed");
  check_same_results(folder / "out", folder / "undisturbed");
}

TEST_CASE("a full disk fails the runs that it hits, and damages nothing") {
  const ScratchFolder folder;
  const std::string study = "run --scheme deepnorm --steps 2 -o out" + kTiny + "--depth ";
  expect(0, folder, study + "1");
  const fs::path earlier = files_in(folder / "out").at(0);
  const auto bits = bits_of(earlier);
  const Limits full{{RLIMIT_FSIZE, fs::file_size(earlier) + 20'000}};
  const Result result = expect(1, folder, study + "1,2,200 --checkpoint-every 0", full);
  CHECK_THAT(result.err, Mentions("cannot write 'out/deepnorm_depth200") &&
                             Mentions("1 of 3 runs failed") && !Mentions("HDF5-DIAG"));
  CHECK_THAT(result.out, Mentions("deepnorm"));
  CHECK(files_in(folder / "out").size() == 2);
  CHECK(bits_of(earlier) == bits);
  CHECK_THAT(expect(0, folder, study + "1,2,200").err, Mentions("2 complete, 1 to do"));

  folder.write("file", "");
  CHECK_THAT(expect(1, folder, kOneRun + "-o file/out").err,
             Mentions("cannot write to the folder 'file/out'"));
}

TEST_CASE("a cut file is named and left alone, and the other runs go on") {
  const ScratchFolder folder;
  const std::string extension = GENERATE(".h5", ".checkpoint");
  expect(0, folder, kOneRun + "--steps 3 --keep-state -o out");
  const fs::path cut = files_in(folder / "out", extension).at(0);
  if (extension == ".checkpoint") fs::remove(files_in(folder / "out", ".h5").at(0));
  fs::resize_file(cut, 3000);
  CHECK_THAT(expect(1, folder, kOneRun + "--steps 3 --seed 0,1 -o out").err,
             Mentions(cut.filename()) && Mentions("remove it") && Mentions("seed1") &&
                 !Mentions("HDF5-DIAG"));
  CHECK(fs::file_size(cut) == 3000);
}

TEST_CASE("two processes on one folder do each run once") {
  const ScratchFolder folder;
  const std::string study = kOneRun + "--steps 30 --seed 0,1,2,3,4,5,6,7 --threads 1 -o ";
  Process other(folder, study + "out --checkpoint-every 0.01");
  const Result first = expect(0, folder, study + "out");
  const Result second = other.wait();
  CHECK(second.exit_code == 0);
  CHECK(second.out == first.out);
  const std::string both = first.err + second.err;
  size_t computed = 0;
  for (size_t at = 0; (at = both.find(": loss ", at + 1)) != std::string::npos;) ++computed;
  CHECK(computed == 8);
  CHECK(files_in(folder / "out").size() == 8);
  expect(0, folder, study + "undisturbed");
  check_same_results(folder / "out", folder / "undisturbed");
}

TEST_CASE("a process waits for a run that another holds, and takes it over") {
  const ScratchFolder folder;
  const std::string study = kOneRun + "--steps 600 -o out";
  Process first(folder, study + " --checkpoint-every 0");
  first.run_until([&] { return saved_updates(folder / "out") > 0; });
  first.send(SIGSTOP);
  Process second(folder, study);
  second.run_until([&] { return second.err().find("waiting for a run") != std::string::npos; });
  first.send(SIGKILL);
  first.wait();
  const Result result = second.wait();
  CHECK(result.exit_code == 0);
  CHECK_THAT(result.err, Mentions("waiting for a run") && Mentions("resumes at step"));
  CHECK(Reader(files_in(folder / "out", ".h5").at(0)).text("status") == "complete");
}

TEST_CASE("files of format 1 still open, repeat and resume") {
  const ScratchFolder folder;
  fs::copy(DEPTHSCOPE_SOURCE_DIR "/tests/fixtures/format-1", folder / "old");
  const fs::path old = files_in(folder / "old", ".h5").at(0);
  const std::string repeat = "run old/" + old.filename().string();
  CHECK_THAT(expect(0, folder, "compare old").out, Mentions("deepnorm"));
  CHECK_THAT(expect(0, folder, repeat + " -o old").err, Mentions("1 complete, 0 to do"));

  CHECK_THAT(expect(0, folder, repeat + " --steps 20 -o old").err, Mentions("resumes at step 10"));
  expect(0, folder, repeat + " --steps 20 -o new");
  const fs::path fresh = files_in(folder / "new").at(0);
  const auto resumed = Reader(folder / "old" / fresh.filename()).read<double>("loss");
  REQUIRE(resumed.size() == 21);
  CHECK(resumed[9] == Reader(old).read<double>("loss")[9]);
  CHECK_THAT(resumed, Catch::Matchers::Approx(Reader(fresh).read<double>("loss")).epsilon(1e-4));

  // Options that release 1 lacked have their defaults in its files, and so do not vary.
  CHECK_THAT(expect(0, folder, "export old --stat stream_mean").out,
             Mentions("seed,lr,steps,step,"));

  // Release 1 had no attention_sink, so it starts where the run went on. Step 10 is the sixth
  // recorded.
  const auto sink = [&](const char* study, int64_t recorded) {
    return Reader(folder / study / fresh.filename()).read_row("attention_sink", recorded).at(0);
  };
  CHECK(std::isnan(sink("old", 4)));
  CHECK(sink("old", 5) == Approx(sink("new", 5)).epsilon(1e-4));
}

TEST_CASE("files of format 2 still open, repeat and resume") {
  const ScratchFolder folder;
  fs::copy(DEPTHSCOPE_SOURCE_DIR "/tests/fixtures/format-2", folder / "old",
           fs::copy_options::recursive);
  const fs::path old = files_in(folder / "old", ".h5").at(0);
  const std::string repeat = "run old/" + old.filename().string();
  CHECK_THAT(expect(0, folder, "compare old").out, Mentions("deepnorm"));
  CHECK_THAT(expect(0, folder, repeat + " -o old").err, Mentions("1 complete, 0 to do"));

  // Without its run file, the run is taken up from its checkpoint.
  fs::rename(old, folder / "run.h5");
  CHECK_THAT(expect(0, folder, "run run.h5 -o old").err, Mentions("resumes at step 10"));
  for (const char* statistic : {"loss", "stream_variance", "probe_loss"}) {
    CHECK_THAT(Reader(old).read<double>(statistic),
               Catch::Matchers::Approx(Reader(folder / "run.h5").read<double>(statistic)));
  }
}

TEST_CASE("a run under the earlier rules of muP is neither complete nor continued") {
  const ScratchFolder folder;
  fs::copy(DEPTHSCOPE_SOURCE_DIR "/tests/fixtures/format-2-mup", folder / "old");
  const std::string repeat = "run old/" + files_in(folder / "old", ".h5").at(0).filename().string();
  CHECK_THAT(expect(0, folder, "compare old").out, Mentions("muP have been corrected"));
  CHECK_THAT(expect(1, folder, repeat + " -o old").err,
             Mentions("other rules for --mup-base-width"));
  CHECK_THAT(expect(0, folder, repeat + " --steps 2 -o old").err,
             Mentions("cannot continue") && !Mentions("resumes"));
}
