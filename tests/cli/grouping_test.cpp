// Which runs belong together does not depend on how they were asked for.
#include "cli/command.hpp"

namespace {

// Runs the commands into a new folder, and returns the series and the count of seeds of each group.
std::vector<std::string> groups_after(const ScratchFolder& folder,
                                      const std::vector<std::string>& commands) {
  fs::remove_all(folder / "out");
  for (const std::string& command : commands) {
    expect(0, folder, "run --batch 1 --seq 2 -o out " + command);
  }
  std::istringstream rows(expect(0, folder, "compare out --table groups --format json").out);
  std::vector<std::string> groups;
  for (std::string row; std::getline(rows, row);) {
    const auto cell = [&](const std::string& column, const char* end) {
      const size_t start = row.find(column) + column.size();
      return row.substr(start, row.find(end, start) - start);
    };
    if (row.find("series") == std::string::npos) continue;
    groups.push_back(cell(R"("series": ")", "\"") + ": " + cell(R"("runs": )", ","));
  }
  return groups;
}

using Names = std::vector<std::string>;

}  // namespace

TEST_CASE("data counts by its content, whatever its name") {
  const ScratchFolder folder;
  for (const char* name : {"a.txt", "copy.txt"}) folder.write(name, std::string(100, 'a'));
  folder.write("b.txt", std::string(100, 'b'));
  const std::string run = "--scheme pre-ln --depth 1 --data ";
  CHECK(groups_after(folder, {run + "a.txt", run + "copy.txt --seed 1"}) == Names{"pre-ln: 2"});
  CHECK(groups_after(folder, {run + "a.txt", run + "b.txt --seed 1"}).size() == 2);
}

TEST_CASE("groups do not depend on which command came first") {
  const ScratchFolder folder;
  const auto [one, both, expected] = GENERATE(table<std::string, std::string, Names>({
      {"--scheme pre-ln --depth 1 --width 64",
       "--scheme pre-ln --depth 1 --width 32,64 --ffn 256",
       {"pre-ln / width=32: 2", "pre-ln / width=64: 2"}},
      {"--scheme keel --depth 1",
       "--scheme pre-ln,keel --depth 1 --norm rms",
       {"pre-ln: 2", "keel: 2"}},
      {"--scheme pre-ln --arch encoder-decoder --depth 1",
       "--scheme pre-ln --arch encoder-decoder --depth 1,2 --encoder-depth 1",
       {"pre-ln: 2", "pre-ln: 2"}},
      {"--scheme rezero --depth 1",
       "--scheme layerscale,rezero --depth 1 --set start=0",
       {"layerscale: 2", "rezero: 2"}},
  }));
  CHECK(groups_after(folder, {one, both + " --seed 0,1"}) == expected);
  CHECK(groups_after(folder, {both + " --seed 0,1", one}) == expected);
}

TEST_CASE("a default stays with the runs that follow it") {
  const ScratchFolder folder;
  const std::string run = "--scheme pre-ln --arch encoder-decoder --depth ";
  CHECK(groups_after(folder, {run + "1,2,3", run + "2 --encoder-depth 1"}) ==
        Names{"pre-ln / encoder_depth=1: 1", "pre-ln: 1", "pre-ln: 1", "pre-ln: 1"});
}

TEST_CASE("runs that an option leaves equal get a note, and only those") {
  const ScratchFolder folder;
  const auto [words, equal] = GENERATE(table<std::string, bool>({
      {"--scheme pre-ln --task regression --positions sinusoidal,none", true},
      {"--scheme pre-ln --task regression --positions sinusoidal,rope", false},
      {"--scheme pre-ln --block-type ffn --positions rope,none", true},
      {"--scheme rezero --norm layer,rms", true},
      {"--scheme rezero --norm layer,rms --qk-norm on", false},
      {"--scheme pre-ln --norm dyt --eps 1e-5,0.1", true},
      {"--scheme pre-ln --heads 1 --qk-norm on,width", true},
      {"--scheme pre-ln --warmup 0,1", true},
      {"--scheme pre-ln --warmup 3 --schedule constant,cosine", true},
      {"--scheme pre-ln --warmup 2 --schedule constant,cosine", false},
  }));
  const std::string said = expect(0, folder, "run --depth 1 --steps 3 -o out " + words + kTiny).err;
  const std::vector<fs::path> files = files_in(folder / "out");
  CAPTURE(words, said);
  CHECK((bits_of(files.at(0)) == bits_of(files.at(1))) == equal);
  CHECK((said.find("give the same results") != std::string::npos) == equal);
}
