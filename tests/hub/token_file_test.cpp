#include "hub/token_file.hpp"

#include <array>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

TEST_CASE("an edit of a token file is noticed although its time is put back, and a touch is none") {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  const fs::path path = folder.write("ids.bin", std::string("\1\0\2\0\3\0\4\0", 8));
  const depthscope::hub::TokenFile file("--tokens", path);
  std::array<int32_t, 2> ids{};
  const auto written = fs::last_write_time(path) - std::chrono::hours(1);
  fs::last_write_time(path, written);
  file.read_ids(1, ids);
  CHECK(ids == std::array{2, 3});

  // The system's clock for files ticks every few milliseconds.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::fstream(path, std::ios::in | std::ios::out) << '\2';
  fs::last_write_time(path, written);
  CHECK_THROWS_AS(file.read_ids(1, ids), depthscope::DataLost);
}
