#include "store/hdf5.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <string>
#include <string_view>
#include <system_error>

namespace depthscope::store::h5 {

std::unique_lock<std::mutex> lock() {
  static std::mutex mutex;
  std::unique_lock held(mutex);
  // After a close that failed (a full disk), HDF5's exit handler would close the file again.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  // HDF5 keeps what it frees, by default many MiB, and that counts against --memory.
  constexpr int kKept = 128 << 10;
  [[maybe_unused]] static const herr_t limited =
      H5set_free_list_limits(kKept, kKept, kKept, kKept, kKept, kKept);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // a setting of each thread
  errno = 0;
  return held;
}

void throw_last_error() {
  // HDF5 loses its own account of a write that fails while it stores strings.
  std::string reason = errno != 0 ? std::generic_category().message(errno) : "HDF5 gave no reason";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);

  constexpr std::string_view kErrno = "errno = ";
  if (const size_t at = reason.rfind(kErrno); at != std::string::npos) {
    int code = 0;
    std::from_chars(reason.data() + at + kErrno.size(), reason.data() + reason.size(), code);
    if (code != 0) throw Error(std::generic_category().message(code));
  }
  throw Error(reason.substr(0, reason.find_first_of(":\n")));  // what follows is addresses
}

Id file_access() {
  Id list(H5Pcreate(H5P_FILE_ACCESS));
  // No file changes once it has its name, so locks protect nothing; and cluster file systems
  // often lack them.
  check(H5Pset_file_locking(list, false, true));
  // Unbuffered, a write fails in H5Dwrite and not in H5Dclose, from which HDF5 does not recover.
  check(H5Pset_sieve_buf_size(list, 0));
  // The same goes for chunks, each of which is transferred once and whole.
  check(H5Pset_cache(list, 0, 0, 0, 1));

  // The metadata cache would grow to 32 MiB. Its entries take many times their nominal size.
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  check(H5Pget_mdc_config(list, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = size_t{1} << 16;
  check(H5Pset_mdc_config(list, &cache));
  return list;
}

Id transfer() {
  Id list(H5Pcreate(H5P_DATASET_XFER));
  // The conversion buffer is cleared at each use; the default of 1 MiB dwarfs a small dataset.
  check(H5Pset_buffer(list, size_t{1} << 15, nullptr, nullptr));
  return list;
}

Id string_type(size_t bytes) {
  Id type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, std::max<size_t>(bytes, 1)));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  if (bytes != H5T_VARIABLE) check(H5Tset_strpad(type, H5T_STR_NULLPAD));
  return type;
}

}  // namespace depthscope::store::h5
