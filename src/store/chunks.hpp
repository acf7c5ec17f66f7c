// How an array is cut into chunks, each of which is stored with a checksum of its own.
#pragma once

#include <functional>
#include <vector>

#include "store/hdf5.hpp"

namespace depthscope::store::h5 {

using Sizes = std::vector<hsize_t>;

inline constexpr size_t kChunkBytes = 64 << 10;

// The shape of a chunk of a row-major array that has at least one axis and one element. A chunk's
// elements lie side by side in the array, and take at most kChunkBytes.
Sizes chunk_shape(const Sizes& shape, size_t element_bytes);

// Calls transfer(memory space, file space, index of the first element) for each chunk of a dataset
// in turn. A transfer of the whole at once would take several KiB of memory for every chunk.
void for_each_chunk(hid_t dataset, const std::function<void(hid_t, hid_t, size_t)>& transfer);

}  // namespace depthscope::store::h5
