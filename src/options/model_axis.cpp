#include "options/model_axis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "hub/locate.hpp"

namespace depthscope::options {
namespace {

Axis take_axis(Axes& axes, const std::string& name) {
  const auto node = axes.extract(name);
  return node ? node.mapped() : Axis{};
}

// Bytes mean nothing to a pretrained model. A file of ids needs the tokenizer only for its mask.
void add_own_tokenizer(Axes& axes, const ReleasedModel& model, const std::string& source,
                       const std::string& origin) {
  if (axes.contains("images") || model.options.contains("image_size")) return;
  if (!axes.contains("data") && !axes.contains("tokens") && !axes.contains("task")) {
    throw InputError(origin +
                     " needs --data with a text file, or --tokens with a file of token ids");
  }
  const bool masks = axes.contains("tokens") && model.options.contains("arch");
  if (axes.contains("tokenizer") || !(axes.contains("data") || masks)) return;
  if (exists(hub::locate(origin, source, hub::Need::tokenizer))) {
    axes["tokenizer"] = {origin, {source}};
  } else if (axes.contains("data")) {
    throw InputError(
        fmt::format("{} '{}' has no tokenizer.json to tokenise --data with; give --tokenizer, or "
                    "give token ids with --tokens",
                    origin, source));
  }
}

}  // namespace

void make_way_for_model(Axes& axes, const Axes& replacing) {
  if (!replacing.contains("config") && !replacing.contains("pretrained")) return;
  axes.erase("config");
  axes.erase("pretrained");
}

std::vector<Axes> split_by_model(Axes axes, Inputs& inputs) {
  const Axis pretrained = take_axis(axes, "pretrained"), configs = take_axis(axes, "config");
  if (pretrained.values.empty() && configs.values.empty()) return {axes};
  std::vector<Axes> parts;
  const auto add = [&](const std::string& option, const Axis& axis) {
    for (const std::string& source : axis.values) {
      Axes& part = parts.emplace_back(axes);
      if (source == kDefault) continue;
      const ReleasedModel& model = inputs.load_model({option, source}, axis.origin);
      part[option] = {axis.origin, {source}};
      for (const char* own : {"scheme", "depth"}) {
        part.try_emplace(own, Axis{axis.origin, {model.options.at(own)}});
      }
      // A model's fresh twin reads the same tokens as it does.
      if (std::ranges::count(pretrained.values, source) > 0) {
        add_own_tokenizer(part, model, source, pretrained.origin);
      }
    }
  };
  add("pretrained", pretrained);
  add("config", configs);
  return parts;
}

}  // namespace depthscope::options
