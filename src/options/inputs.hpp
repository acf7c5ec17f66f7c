// What the files that a study names hold: their digests, a model's options and weights, tokens and
// images.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "hub/corpus.hpp"
#include "hub/images.hpp"
#include "options/run_options.hpp"

namespace depthscope::options {

// Option name, or "set.NAME", to one canonical value.
using Choices = std::map<std::string, std::string>;

using OptionValue = std::pair<std::string, std::string>;
using FileDigests = std::map<OptionValue, std::string>;

// What --config or --pretrained names.
struct ReleasedModel {
  std::string family;
  Choices options;      // with its scheme and its depth
  std::string dropout;  // the config's, which is not applied
  std::vector<std::string> ignored_keys;
  int64_t context_length;  // that it was trained for, or 0
  std::shared_ptr<const hub::Pretrained> weights = nullptr;
  hub::Classifier classifier = {};  // of a pretrained model of images
};

// Each file is read once. Downloads and tokenising happen here, and failures are InputErrors.
class Inputs {
 public:
  const ReleasedModel& load_model(const OptionValue& named, const std::string& origin);
  // All that a run with these choices reads, once its model is loaded. `origins` says where each
  // option was given.
  void load_data(const Choices& typed, const Choices& origins);

  void add_digest(const OptionValue& named, std::string digest) {
    digests_[named] = std::move(digest);
  }
  const FileDigests& digests() const { return digests_; }
  const ReleasedModel* model_of(const Choices& typed) const;  // null if it names none

  // The defaults that a run's files give it.
  Choices derived_options(const Choices& typed) const;
  // What the user should know of how the run differs from its config.
  std::vector<std::string> notes_on(const Choices& typed) const;
  // What its results must say of how it differs from the pretrained model; empty if nothing.
  std::string remarks_on(const Choices& typed) const;
  // Gives the run its weights, and its tokens or images.
  void attach(const Choices& typed, RunOptions& run) const;

 private:
  void load_text(const Choices& typed, const Choices& origins);
  std::optional<hub::ImageRequest> image_request(const Choices& typed) const;
  void add_image_options(const Choices& typed, Choices& options) const;
  void load_mask(const Choices& typed, const Choices& origins);
  bool is_encoder(const Choices& typed) const;
  std::optional<int32_t> mask_of(const Choices& typed) const;

  FileDigests digests_;
  std::map<OptionValue, ReleasedModel> models_;
  std::map<std::string, std::optional<int32_t>> masks_;  // by tokenizer or pretrained model
  // These two go by the options that choose them.
  std::map<Choices, hub::Text> texts_;
  std::map<Choices, std::shared_ptr<const hub::Tokens>> tokens_;
  std::map<hub::ImageRequest, std::shared_ptr<const hub::Images>> images_;
};

}  // namespace depthscope::options
