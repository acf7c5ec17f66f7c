// Any bytes are either weights that can all be read, or an InputError of one line. They are tried
// as a file of tensors, and as the index of shards.
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "base/error.hpp"
#include "hub/safetensors.hpp"
#include "support/scratch_folder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ScratchFolder whole, sharded;
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  whole.write("model.safetensors", bytes);
  sharded.write("model.safetensors.index.json", bytes);
  for (const ScratchFolder* folder : {&whole, &sharded}) {
    try {
      depthscope::hub::Safetensors("--pretrained", folder->path()).digest();
    } catch (const depthscope::InputError& error) {
      if (std::strchr(error.what(), '\n') != nullptr) std::abort();
    }
  }
  return 0;
}
