#include "store/chunks.hpp"

#include <algorithm>

namespace depthscope::store::h5 {
namespace {

hsize_t rounded_up_quotient(hsize_t a, hsize_t b) { return (a + b - 1) / b; }

}  // namespace

Sizes chunk_shape(const Sizes& shape, size_t element_bytes) {
  Sizes chunk(shape.size(), 1);
  hsize_t room = std::max<hsize_t>(kChunkBytes / element_bytes, 1);
  for (size_t axis = shape.size(); axis-- > 0;) {
    // The last chunk takes a whole one's space in the file, so the axis is cut evenly.
    const hsize_t parts = rounded_up_quotient(shape[axis], room);
    chunk[axis] = rounded_up_quotient(shape[axis], parts);
    if (parts > 1) break;
    room /= shape[axis];
  }
  return chunk;
}

void for_each_chunk(hid_t dataset, const std::function<void(hid_t, hid_t, size_t)>& transfer) {
  const Id in_file(H5Dget_space(dataset));
  const int rank = check(H5Sget_simple_extent_ndims(in_file));
  const auto elements = static_cast<size_t>(check(H5Sget_simple_extent_npoints(in_file)));
  if (elements == 0) return;
  if (rank == 0) return transfer(H5S_ALL, H5S_ALL, 0);
  Sizes shape(rank), start(rank), count(rank);
  check(H5Sget_simple_extent_dims(in_file, shape.data(), nullptr));
  const Sizes chunk = chunk_shape(shape, H5Tget_size(Id(H5Dget_type(dataset))));
  for (size_t first = 0; first < elements;) {
    size_t size = 1, rest = first;
    for (int axis = rank - 1; axis >= 0; rest /= shape[axis--]) {
      start[axis] = rest % shape[axis];
      size *= count[axis] = std::min(chunk[axis], shape[axis] - start[axis]);
    }
    check(
        H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    transfer(Id(H5Screate_simple(rank, count.data(), nullptr)), in_file, first);
    first += size;
  }
}

}  // namespace depthscope::store::h5
