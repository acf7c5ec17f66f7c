#include "study/folder.hpp"

#include <filesystem>

#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

namespace depthscope::study {

TEST_CASE("a folder that is removed in the middle of a write is made again") {
  const ScratchFolder scratch;
  const Folder folder(scratch / "out");
  int tries = 0;
  const RunLock lock = folder.writing([&] {
    if (++tries == 1) std::filesystem::remove(folder.path());
    return RunLock(folder.path() / "lock");
  });
  CHECK(tries == 2);
  CHECK(std::filesystem::exists(folder.path() / "lock"));
  CHECK_THROWS(folder.writing([&] { return RunLock(folder.path() / "absent" / "lock"); }));
}

}  // namespace depthscope::study
