#include "cli/command.hpp"

namespace {

bool says(const Result& result, const std::string& text) {
  return (result.out + result.err).find(text) != std::string::npos;
}

TEST_CASE("activations that cannot fit the disk are planned, and refused before any work") {
  const ScratchFolder folder;
  const std::string study =
      " --scheme pre-ln --depth 1000 --steps 1e5 --record-every 1 --batch 64 --stats basic "
      "--seed 0..9 --save-activations --memory 1000G --out big";
  CHECK(says(expect(0, folder, "plan" + study), "but only"));
  CHECK(says(expect(2, folder, "run" + study), "--activation-layers"));
  CHECK(!fs::exists(folder / "big"));
}

TEST_CASE("a list of sublayers or steps is one value, and must fit the run") {
  const ScratchFolder folder;
  const std::string run = "run --scheme pre-ln --depth 2 --out runs" + kTiny;
  expect(0, folder, run + "--activation-layers 2,first,1");
  CHECK(says(expect(0, folder, run + "--activation-layers 0..2 --save-activations"), "1 complete"));
  CHECK(files_in(folder / "runs", ".h5").size() == 1);
  CHECK(files_in(folder / "runs", ".activations").size() == 1);
  CHECK(says(expect(2, folder, run + "--activation-layers 4"), "last sublayer is 3"));
  CHECK(says(expect(2, folder, run + "--activation-steps 1"), "last step is 0"));
  CHECK(says(expect(2, folder, run + "--activation-steps=-1"), "first and last"));
  CHECK(says(expect(2, folder, run + "--activation-steps 0..20000"), "at most 10000"));
}

TEST_CASE("an interrupted run saves the same activations as an undisturbed one") {
  const ScratchFolder folder;
  const std::string run =
      "run --scheme pre-ln --depth 20 --steps 300 --activation-layers last" + kTiny + "--out ";
  expect(0, folder, run + "whole");
  Process process(folder, run + "parts");
  process.run_until([&] {
    const auto saved = files_in(folder / "parts", ".activations");
    return !saved.empty() && fs::exists(saved[0] / "step-4.h5");
  });
  process.send(SIGINT);
  process.wait();
  expect(0, folder, run + "parts");
  const fs::path whole = files_in(folder / "whole", ".activations").at(0);
  const fs::path parts = folder / "parts" / whole.filename();
  CHECK(files_in(parts).size() == files_in(whole).size());
  for (const fs::path& file : files_in(whole)) {
    CHECK(depthscope::store::Reader(file).read<double>("gradient/39") ==
          depthscope::store::Reader(parts / file.filename()).read<double>("gradient/39"));
  }
}

}  // namespace
