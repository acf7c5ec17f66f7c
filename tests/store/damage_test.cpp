// Damage to a file is noticed, or changes nothing that is read.
#include <numeric>
#include <optional>
#include <random>

#include "base/error.hpp"
#include "store/chunks.hpp"
#include "store/reader.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

namespace depthscope::store {
namespace {

template <class T>
std::vector<T> from_one(int64_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

void write_chunked(const std::filesystem::path& path, int64_t steps, int64_t layers) {
  Writer file(path);
  file.attribute("study", std::string(5000, 's'));
  for (int64_t i = 0; i < 20; ++i) file.attribute("number" + std::to_string(i), i);
  file.axis("step", from_one<int64_t>(steps), "step");
  file.axis("layer", from_one<int64_t>(layers), "layer");
  file.coordinate("kind", "layer", std::vector<const char*>(layers, "attn"), "kind");
  file.dataset("variance", {"step", "layer"}, from_one<double>(steps * layers), "variance");
  file.array<float>("state/weights", {40}, from_one<float>(40));
  file.commit();
}

// All that can be read of it, or nothing if it is refused.
auto contents_of(const std::filesystem::path& path) {
  const auto read = [&] {
    const Reader file(path);
    return std::tuple(file.attributes(), file.datasets(), file.axes("variance"),
                      file.read_strings("kind"), file.read<int64_t>("step"),
                      file.read<double>("variance"), file.read<float>("state/weights"));
  };
  try {
    return std::optional(read());
  } catch (const InputError&) {
    return std::optional<decltype(read())>();
  }
}

TEST_CASE("no flipped bit and no zeroed stretch changes what is read") {
  const ScratchFolder folder;
  const int64_t steps = GENERATE(2, 3000);  // one chunk; several, which need an index
  write_chunked(folder / "whole.h5", steps, 3);
  const std::string whole = folder.read("whole.h5");
  const auto sound = contents_of(folder / "whole.h5");
  REQUIRE(sound.has_value());
  std::mt19937 random(steps);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string bytes = whole;
    const size_t at = random() % bytes.size();
    if (trial % 4 == 0) {
      std::fill_n(&bytes[at], std::min<size_t>(size_t{8} << random() % 14, bytes.size() - at), 0);
    } else {
      bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
    }
    const auto found = contents_of(folder.write("damaged.h5", bytes));
    CAPTURE(trial, at);
    CHECK((!found || found == sound));
    refused += found ? 0 : 1;
  }
  CHECK(refused > 300);
}

TEST_CASE("a chunk that is zeroed together with its checksum is noticed") {
  const ScratchFolder folder;
  write_chunked(folder / "a.h5", 2, 3);
  haddr_t address = 0;
  hsize_t size = 0;
  {
    const auto held = h5::lock();
    const h5::Id file(H5Fopen((folder / "a.h5").c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    const h5::Id dataset(H5Dopen2(file, "variance", H5P_DEFAULT));
    const h5::Sizes origin(2);
    unsigned skipped_filters = 0;
    h5::check(
        H5Dget_chunk_info_by_coord(dataset, origin.data(), &skipped_filters, &address, &size));
  }
  Reader(folder / "a.h5").verify();
  folder.write("a.h5", folder.read("a.h5").replace(address, size, size, '\0'));
  CHECK_THROWS_WITH(Reader(folder / "a.h5").verify(), Mentions("a.h5' is truncated, damaged"));
}

TEST_CASE("arrays come back whole and by rows, wherever their chunks end") {
  const ScratchFolder folder;
  const Shape shape =
      GENERATE(Shape{20'001}, Shape{2'003, 11}, Shape{3, 9'001}, Shape{2, 3'001, 7});
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  Writer writer(folder / "a.h5");
  writer.array<double>("values", shape, from_one<double>(count));
  writer.commit();
  const Reader file(folder / "a.h5");
  CHECK((file.read<double>("values") == from_one<double>(count)));
  std::vector<double> by_rows;
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (const double value : file.read_row("values", row)) by_rows.push_back(value);
  }
  CHECK((by_rows == from_one<double>(count)));
  CHECK(file.read_row("values", 0).at(0) == 1);
}

}  // namespace
}  // namespace depthscope::store
