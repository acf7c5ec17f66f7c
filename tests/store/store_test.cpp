#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <numeric>
#include <thread>

#include "base/error.hpp"
#include "store/folder.hpp"
#include "store/hdf5.hpp"
#include "store/reader.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

namespace depthscope::store {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

// variance[step, layer] counts up from 0.
void write_sample(const fs::path& path, int64_t steps, int64_t layers, int64_t seed = 0) {
  const auto counting = [](auto values) {
    std::iota(values.begin(), values.end(), 0);
    return values;
  };
  Writer file(path);
  file.attribute("seed", seed);
  file.attribute("label", "first");
  file.attribute("label", "α, \"β\"");
  file.attribute("eval_loss", std::nan(""));
  file.axis("step", counting(std::vector<int64_t>(steps)), "step");
  file.axis("layer", counting(std::vector<int64_t>(layers)), "layer");
  file.coordinate("kind", "layer", std::vector<const char*>(layers, "attn"), "kind");
  file.dataset("variance", {"step", "layer"}, counting(std::vector<double>(steps * layers)), "σ²");
  file.array<float>("replay/initial/head.weight", {2, 1}, std::vector{0.1F, -2.0F});
  file.commit();
}

// A write past this size fails, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST_CASE("what is written is read back") {
  const ScratchFolder folder;
  write_sample(folder / "a.h5", 2, 3, -7);
  const Reader file(folder / "a.h5");
  CHECK(folder.entries() == 1);
  CHECK(file.integer("format_version") == 3);
  CHECK(file.number("seed") == -7);
  CHECK(file.text("label") == "α, \"β\"");
  CHECK(std::isnan(file.number("eval_loss")));
  CHECK(file.datasets() == Names{"step", "layer", "kind", "variance"});
  CHECK(file.axes("variance") == Names{"step", "layer"});
  CHECK(file.axes("step") == Names{"step"});
  CHECK(file.shape("variance") == Shape{2, 3});
  CHECK(file.read_row("variance", 1) == std::vector{3.0, 4.0, 5.0});
  CHECK(file.read_strings("kind") == Names(3, "attn"));
  CHECK(file.read<float>("replay/initial/head.weight") == std::vector{0.1F, -2.0F});
  CHECK_FALSE(file.has("replay/final/head.weight"));

  std::vector<double> too_few(5);
  CHECK_THROWS_WITH(file.read_into<double>("variance", too_few), Mentions("6 values"));
  CHECK_THROWS_WITH(file.read_row("variance", 2), Mentions("no row 2"));
  CHECK_THROWS_WITH(file.read<double>("loss"), Mentions("no dataset 'loss'"));
  CHECK_THROWS_WITH(file.integer("label"), Mentions("not an integer"));
  CHECK_THROWS_AS(file.read<double>("kind"), InputError);
}

TEST_CASE("many datasets are listed in the order written; a scalar has no shape") {
  const ScratchFolder folder;
  Names names;
  Writer writer(folder / "a.h5");
  for (int i = 40; i > 0; --i) {
    writer.array<double>(names.emplace_back(std::to_string(i)), {}, std::vector{1.0});
  }
  writer.commit();
  const Reader file(folder / "a.h5");
  CHECK(file.datasets() == names);
  CHECK_THROWS_WITH(file.shape("1"), Mentions("'1' has no axes"));
}

TEST_CASE("an axis may be empty, or long") {
  const ScratchFolder folder;
  write_sample(folder / "a.h5", 0, 200'000);
  const Reader file(folder / "a.h5");
  CHECK(file.shape("variance") == Shape{0, 200'000});
  CHECK(file.read<double>("variance").empty());
  CHECK(file.read_strings("kind").at(199'999) == "attn");
}

TEST_CASE("a write that fails or is abandoned leaves the earlier file and nothing else") {
  const ScratchFolder folder;
  write_sample(folder / "a.h5", 1, 2000);
  const std::string earlier = folder.read("a.h5");
  for (rlim_t room = 0; room < earlier.size(); room += earlier.size() / 23) {
    std::string message;
    try {
      const FileSizeLimit limit(room);
      write_sample(folder / "a.h5", 1, 2000, 1);
    } catch (const std::runtime_error& error) {
      message = error.what();
    }
    CHECK(message == "cannot write '" + (folder / "a.h5").string() + "': File too large");
  }
  { const Writer abandoned(folder / "a.h5"); }
  CHECK_THROWS_WITH(Writer(folder / "missing/a.h5"), Mentions("No such file or directory"));
  CHECK(folder.entries() == 1);
  CHECK((folder.read("a.h5") == earlier));
}

TEST_CASE("writers race for a file that a reader holds open", "[threads]") {
  const ScratchFolder folder;
  write_sample(folder / "a.h5", 1, 3);
  const Reader notebook(folder / "a.h5");
  {
    std::vector<std::jthread> writers(3);
    for (int i = 0; i < 3; ++i)
      writers[i] = std::jthread(write_sample, folder / "a.h5", 1, 5 + i, i);
  }
  CHECK(notebook.read<double>("variance") == std::vector{0.0, 1.0, 2.0});
  const Reader winner(folder / "a.h5");
  CHECK(winner.shape("variance") == Shape{1, 5 + winner.integer("seed")});
  CHECK(folder.entries() == 1);
}

TEST_CASE("bad files are refused by name") {
  const ScratchFolder folder;
  write_sample(folder / "a.h5", 2, 3);
  const std::string whole = folder.read("a.h5");
  for (const std::string& bytes : {std::string(), std::string("depth = 10\n"), whole.substr(0, 100),
                                   whole.substr(0, whole.size() - 1)}) {
    CHECK_THROWS_WITH(
        Reader(folder.write("bad.h5", bytes)),
        Mentions("bad.h5' is truncated, damaged or not a run file") && !Mentions("\n"));
  }
  CHECK_THROWS_WITH(Reader(folder / "none.h5"), Mentions("none.h5' cannot be read"));

  Writer newer(folder / "newer.h5");
  newer.attribute("format_version", kFormatVersion + 1);
  newer.commit();
  CHECK_THROWS_WITH(Reader(folder / "newer.h5"), Mentions("needs a newer depthscope"));

  const auto edit = [&](const auto& change) {
    const auto held = h5::lock();
    change(h5::Id(H5Fopen((folder / "a.h5").c_str(), H5F_ACC_RDWR, H5P_DEFAULT)));
  };
  edit([](hid_t file) {
    const hsize_t size = hsize_t{1} << 40;
    const h5::Id space(H5Screate_simple(1, &size, nullptr));
    const h5::Id huge(
        H5Dcreate2(file, "huge", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  });
  CHECK_THROWS_WITH(Reader(folder / "a.h5").read<double>("huge"), Mentions("'huge' claims"));
  edit([](hid_t file) { H5Adelete(file, "format_version"); });
  CHECK_THROWS_WITH(Reader(folder / "a.h5"), Mentions("not one of depthscope's"));
}

TEST_CASE("only dead processes' temporary files are removed") {
  const ScratchFolder folder;
  const pid_t child = fork();
  if (child == 0) {
    const PendingFile killed(folder / "a.h5");
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  const PendingFile mine(folder / "a.h5");
  const fs::path elsewhere =
      folder.write(".depthscope-elsewhere-1-" + std::to_string(child) + "-0.tmp", "");
  const fs::path notes = folder.write("notes.tmp", "");
  CHECK(remove_stale_temporaries(folder.path()) == 1);
  CHECK(fs::exists(elsewhere));

  for (const fs::path& old : {elsewhere, notes}) {
    fs::last_write_time(old, fs::last_write_time(old) - std::chrono::hours(25));
  }
  CHECK(remove_stale_temporaries(folder.path()) == 1);
  CHECK(fs::exists(mine.temporary()));
  CHECK(fs::exists(notes));
}

TEST_CASE("folders expand to their run files, each once") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(run_files({folder.path()}), Mentions("holds no run files"));
  for (const char* name : {"b.h5", "a.h5", "._a.h5", "a.h5.txt"}) folder.write(name, "");
  CHECK(run_files({folder.path(), folder / "./b.h5"}) ==
        std::vector{folder / "a.h5", folder / "b.h5"});
  CHECK_THROWS_AS(run_files({folder / "c.h5"}), InputError);
}

}  // namespace
}  // namespace depthscope::store
