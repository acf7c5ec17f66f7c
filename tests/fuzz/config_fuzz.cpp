// Any text is either a config whose run can be repeated from its file, or an InputError.
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "base/error.hpp"
#include "options/grid.hpp"
#include "support/scratch_folder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace depthscope::options;
  static const ScratchFolder folder;
  folder.write("config.json", {reinterpret_cast<const char*>(data), size});
  try {
    const Grid grid =
        expand(parse_study("config = '.'\nwidth = ['default', 24]", folder / "study"));
    const RunSpec& run = grid.runs.back();
    const auto study = std::get<std::string>(attributes(run).at("study"));
    if (expand(parse_study(study, "run.h5")).runs.at(0).name != run.name) std::abort();
  } catch (const depthscope::InputError& error) {
    if (std::strchr(error.what(), '\n') != nullptr) std::abort();
  }
  return 0;
}
