// Any bytes are either ids within their stated range, or an InputError. So is a tokenizer's mask.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "hub/tokenizer.hpp"
#include "support/scratch_folder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace depthscope::hub;
  static const ScratchFolder folder;
  const auto path = folder.write("ids.bin", {reinterpret_cast<const char*>(data), size});
  try {
    if (size > 0 && data[0] == '{') {
      if (mask_token_in("--tokenizer", path).value_or(0) < 0) std::abort();
      return 0;
    }
    // An input that starts as an index does is its own index.
    std::filesystem::remove(folder / "ids.idx");
    if (size > 0 && data[0] == 'M') std::filesystem::copy_file(path, folder / "ids.idx");
    const TokenFile file("--tokens", path);
    std::vector<int32_t> ids(file.count());
    file.read_ids(0, ids);
    if (std::ranges::any_of(ids, [&](int32_t id) { return id < 0 || id > file.largest(); }))
      std::abort();
  } catch (const depthscope::InputError&) {
    return 0;
  }
  return 0;
}
