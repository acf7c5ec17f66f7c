// Any text is either a study whose runs can be repeated from their files, or an InputError.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "options/grid.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace depthscope::options;
  Grid grid;
  try {
    const Study study = parse_study({reinterpret_cast<const char*>(data), size}, "study.toml");
    // The fuzzer has no business with the files and models that its inputs happen to name.
    const auto reads_data = [](const Variant& variant) {
      return std::ranges::any_of(variant.axes, [](const auto& axis) {
        const Option* option = find_option(axis.first);
        return option != nullptr && option->domain.names_files();
      });
    };
    if (reads_data(study.top) || std::ranges::any_of(study.variants, reads_data)) return 0;
    grid = expand(study);
  } catch (const depthscope::InputError&) {
    return 0;
  }
  const RunSpec& run = grid.runs.back();
  const Grid again =
      expand(parse_study(std::get<std::string>(attributes(run).at("study")), "run.h5"));
  if (again.runs.size() != 1 || again.runs[0].name != run.name) std::abort();
  return 0;
}
