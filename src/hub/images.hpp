// What --images names, as the Python package has put it in the cache.
#pragma once

#include <memory>
#include <vector>

#include "hub/pinned_file.hpp"

namespace depthscope::hub {

// The files that say how a pretrained classifier takes its pixels, and what it calls its classes.
struct Classifier {
  std::filesystem::path config, preprocessor;  // the second need not exist

  std::string digest(const std::string& origin) const;  // of what they say of that
};

// What the images are to be made into. A size or a number of channels of 0 keeps their own.
struct ImageRequest {
  std::filesystem::path source;
  int64_t size = 0, channels = 0;
  std::filesystem::path config = {}, preprocessor = {};  // a Classifier's, or empty

  auto operator<=>(const ImageRequest&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Images {
 public:
  // Decodes them, unless the cache has them. Messages start with `origin`.
  Images(const std::string& origin, const ImageRequest& request);

  const std::string& name() const { return name_; }
  const std::string& digest() const { return digest_; }  // of the source, whatever was asked for
  int64_t count() const { return count_; }
  int64_t classes() const { return classes_; }  // at least 2
  double entropy() const { return entropy_; }   // of the labels
  // Those of the source. Unless all its images are one square, the size is that asked for.
  int64_t own_size() const { return own_size_; }
  int64_t own_channels() const { return own_channels_; }

  // Gives the image's class, and its normalised pixels [channels, size, size]. Any thread may call
  // this. Throws DataLost if the file has changed.
  int32_t read(int64_t image, std::span<float> pixels) const;

 private:
  std::string name_, digest_;
  int64_t count_, classes_, own_size_, own_channels_;
  double entropy_;
  bool has_bytes_;                     // and otherwise float32
  std::vector<float> centre_, scale_;  // by channel: a pixel p becomes (p − centre)·scale
  std::unique_ptr<PinnedFile> file_;   // for each image, its label as int32 and its pixels
};

}  // namespace depthscope::hub
