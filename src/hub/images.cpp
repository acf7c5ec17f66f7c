#include "hub/images.hpp"

#include <fmt/format.h>

#include "base/digest.hpp"
#include "hub/cache.hpp"
#include "hub/config.hpp"
#include "hub/json_file.hpp"
#include "hub/python.hpp"

namespace depthscope::hub {

std::string Classifier::digest(const std::string& origin) const {
  const auto read = [&](const std::filesystem::path& file) {
    if (!exists(file)) return Json::object();
    return parse_object(read_text(origin, file, kMostConfigBytes),
                        fmt::format("{} '{}'", origin, file.string()));
  };
  return depthscope::digest(read(config).value("id2label", Json()).dump() +
                            read(preprocessor).dump());
}

Images::Images(const std::string& origin, const ImageRequest& request)
    : name_(fmt::format("{} '{}'", origin, request.source.string())) {
  const Json set = parse_object(
      ask_python(name_,
                 {"decode", request.source, cache_folder() / "images", std::to_string(request.size),
                  std::to_string(request.channels), request.config, request.preprocessor}),
      name_);
  digest_ = set.at("digest");
  count_ = set.at("count");
  classes_ = set.at("classes");
  own_size_ = set.at("own_size");
  own_channels_ = set.at("own_channels");
  entropy_ = set.at("entropy");
  has_bytes_ = set.at("has_bytes");
  set.at("centre").get_to(centre_);
  set.at("scale").get_to(scale_);
  file_ = std::make_unique<PinnedFile>(name_ + ", cached as",
                                       cache_folder() / "images" / std::string(set.at("file")));
}

int32_t Images::read(int64_t image, std::span<float> pixels) const {
  int32_t label = 0;
  const int64_t values = std::ssize(pixels), bytes = has_bytes_ ? values : 4 * values;
  const int64_t offset = image * (int64_t{sizeof label} + bytes);
  file_->read_all(offset, sizeof label, &label);
  file_->read_all(offset + int64_t{sizeof label}, bytes, pixels.data());
  file_->require_unchanged();
  // Bytes are widened in place, so the last comes first.
  const auto* const stored = reinterpret_cast<const unsigned char*>(pixels.data());
  const int64_t area = values / std::ssize(centre_);
  for (int64_t i = values; i-- > 0;) {
    pixels[i] =
        ((has_bytes_ ? float(stored[i]) : pixels[i]) - centre_[i / area]) * scale_[i / area];
  }
  return label;
}

}  // namespace depthscope::hub
