// Files that were damaged, changed or removed never give a wrong result, and stop nothing else.
#include <fmt/format.h>
#include <sys/inotify.h>

#include <array>
#include <random>
#include <set>

#include "cli/command.hpp"

using depthscope::store::Reader;

namespace {

const std::string kSmall = "run --scheme deepnorm --depth 2 --lr 0.01 --threads 1" + kTiny;

std::string counted_lines(int factor) {
  std::string text;
  for (int i = 0; i < 300; ++i) text += fmt::format("line {:06}\n", i * factor);
  return text;
}

std::string name_in(const ScratchFolder& folder, const fs::path& file) {
  return file.lexically_relative(folder.path()).string();
}

// The names of the files in `folder` that any process opens during `work`.
std::set<std::string> opened_during(const fs::path& folder, const std::function<void()>& work) {
  const int watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  REQUIRE(inotify_add_watch(watcher, folder.c_str(), IN_OPEN) >= 0);
  work();
  std::set<std::string> names;
  alignas(inotify_event) std::array<char, 1 << 16> events{};
  const ssize_t size = read(watcher, events.data(), events.size());
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(&events[at]);
    if (event->len > 0) names.insert(event->name);
    at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
  }
  close(watcher);
  return names;
}

}  // namespace

TEST_CASE("none of 200 flipped bits in a checkpoint changes a result") {
  const ScratchFolder folder;
  expect(0, folder, kSmall + "--steps 6 -o undisturbed");
  expect(0, folder, kSmall + "--steps 3 --keep-state -o out");
  const std::string checkpoint = name_in(folder, files_in(folder / "out", ".checkpoint").at(0));
  const std::string whole = folder.read(checkpoint);
  const fs::path reference = files_in(folder / "undisturbed").at(0);
  const fs::path result = folder / "out" / reference.filename();
  const auto expected = bits_of(reference);
  std::mt19937 random(10);
  int noticed = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string bytes = whole;
    const size_t at = random() % bytes.size();
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
    folder.write(checkpoint, bytes);
    const std::string said = expect(0, folder, kSmall + "--steps 6 -o out").err;
    CAPTURE(at, said);
    const bool resumed = said.find("resumes at step 3") != std::string::npos;
    CHECK(resumed == (said.find(checkpoint) == std::string::npos));
    CHECK((bits_of(result) == expected));
    noticed += resumed ? 0 : 1;
    fs::remove(result);
  }
  CHECK(noticed > 150);
}

TEST_CASE("a run opens no checkpoint but those that may be its own") {
  const ScratchFolder folder;
  // With these options a name has no room for the steps.
  const std::string run =
      kSmall + GENERATE("", "--arch encoder --heads 4 --init torch --norm rms --dropout 0.1 ");
  expect(0, folder, run + "--steps 3 --keep-state -o out");
  const fs::path own = files_in(folder / "out", ".checkpoint").at(0);
  expect(0, folder, run + "--steps 3 --seed 1 --keep-state -o out");
  std::string said;
  std::set<std::string> opened = opened_during(
      folder / "out", [&] { said = expect(0, folder, run + "--steps 10 -o out").err; });
  std::erase_if(opened, [](const std::string& name) { return !name.ends_with(".checkpoint"); });
  CHECK(opened == std::set{own.filename().string()});
  CHECK_THAT(said, Mentions("resumes at step 3"));
}

TEST_CASE("a damaged run file is named, and the others are reported") {
  const ScratchFolder folder;
  expect(0, folder, kSmall + "--steps 3 --seed 0,1 -o out");
  expect(0, folder, kSmall + "--steps 3 -o sound");
  const fs::path bad = files_in(folder / "out").at(1);
  std::string bytes = folder.read(name_in(folder, bad));
  if (GENERATE(true, false)) {
    bytes.resize(bytes.size() / 2);
  } else {  // in a statistic that compare has no use for
    const double value = Reader(bad).read<double>("branch_variance").at(1);
    bytes.at(bytes.find(std::string(reinterpret_cast<const char*>(&value), sizeof(value)))) ^= 1;
  }
  folder.write(name_in(folder, bad), bytes);
  for (const std::string command : {"export", "compare --table fits --format csv"}) {
    const Result result = expect(1, folder, command + " out");
    CHECK(result.out == expect(0, folder, command + " sound").out);
    CHECK_THAT(result.err, Mentions(bad.filename()) && Mentions("remove it"));
  }
  CHECK_THAT(expect(1, folder, kSmall + "--steps 3 --seed 0,1 -o out").err,
             Mentions(bad.filename()) && Mentions("1 of 2 runs failed"));
  expect(2, folder, "compare " + name_in(folder, bad));
}

TEST_CASE("runs fail if their data changes, and go on once it is back") {
  const ScratchFolder folder;
  const std::string study = kSmall + "--data c.txt --steps 3000 --seed 0,1 -o ";
  folder.write("c.txt", counted_lines(1));
  expect(0, folder, study + "undisturbed");
  const std::string change = GENERATE("edit", "replace", "touch");
  CAPTURE(change);

  Process process(folder, study + "out --checkpoint-every 0.05");
  process.run_until([&] { return !files_in(folder / "out", ".checkpoint").empty(); });
  process.send(SIGSTOP);
  if (change == "replace") fs::rename(folder.write("new.txt", counted_lines(7)), folder / "c.txt");
  if (change != "replace") folder.write("c.txt", counted_lines(change == "edit" ? 7 : 1));
  process.send(SIGCONT);
  const Result result = process.wait();
  if (change == "touch") {
    CHECK(result.exit_code == 0);
  } else {
    // A run that has the old file open reads on in it.
    CHECK(result.exit_code == 1);
    CHECK_THAT(result.err, Mentions("c.txt' has changed") &&
                               Mentions(change == "edit" ? "2 of 2 runs" : "1 of 2 runs"));
    folder.write("c.txt", counted_lines(1));
    expect(0, folder, study + "out");
  }
  check_same_results(folder / "out", folder / "undisturbed");
}

TEST_CASE("an output folder that is removed is made again") {
  const ScratchFolder folder;
  Process process(folder, kSmall + "--steps 2000 --seed 0,1 -o out");
  process.run_until([&] { return !files_in(folder / "out", ".lock").empty(); });
  fs::rename(folder / "out", folder / "gone");  // remove_all would throw if a file came meanwhile
  CHECK(process.wait().exit_code == 0);
  CHECK(files_in(folder / "out", ".h5").size() == 2);
}

TEST_CASE("files of a scheme that has been corrected are not taken for the new one's") {
  const ScratchFolder folder;
  fs::copy(DEPTHSCOPE_SOURCE_DIR "/tests/fixtures/format-1-layerscale", folder / "old");
  const std::string study =
      "run --scheme layerscale --width 2 --ffn 2 --batch 1 --seq 2 --vocab 2 --stats basic "
      "--isa portable -o old ";
  // Its start changed up to 18 blocks, and not above.
  CHECK_THAT(expect(1, folder, study + "--depth 2 --steps 1").err,
             Mentions("different definition of the scheme layerscale") && Mentions("remove it"));
  CHECK_THAT(expect(0, folder, "plan" + study.substr(3) + "--depth 2,19 --steps 1").out,
             Mentions("1 complete, 1 outdated"));
  CHECK_THAT(expect(0, folder, study + "--depth 2 --steps 2").err,
             Mentions("different definition of the scheme layerscale") && !Mentions("resumes"));
  CHECK_THAT(expect(0, folder, study + "--depth 19 --steps 2").err, Mentions("resumes at step 1"));

  const std::string shallow = files_in(folder / "old", ".h5").at(2).filename();
  REQUIRE(shallow.starts_with("layerscale_depth2_"));
  CHECK_THAT(expect(0, folder, "run -o again old/" + shallow).err, Mentions("not be the same run"));
  CHECK_THAT(expect(0, folder, "compare old again").out, Mentions("layerscale-") &&
                                                             Mentions("corrected since 1 run") &&
                                                             !Mentions("duplicate"));
  CHECK_THAT(expect(0, folder, "export old again --table steps").out, Mentions(",scheme_id,"));
}
