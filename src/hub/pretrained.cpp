#include "hub/pretrained.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "hub/family.hpp"

namespace depthscope::hub {

Pretrained::Pretrained(const std::string& origin, const std::filesystem::path& folder,
                       const std::string& family_name)
    : name_(fmt::format("{} '{}'", origin, folder.string())), files_(origin, folder) {
  const Json description = family(family_name);
  prefix_ = description["prefix"];
  unused_ = description["unused"].get<std::vector<std::string>>();
  gain_offset_ = description.value("gain_offset", 0.0);
  for (const auto& item : description["tensors"].items()) {
    const Json module = item.value().is_string() ? Json{{"name", item.value()}} : item.value();
    modules_[item.key()] = {module["name"], module.value("inputs_first", false),
                            module.value("by_head", false), module.value("parts", 1),
                            module.value("part", 0)};
  }
}

// A model that was saved without its head lacks the prefix.
const StoredTensor* Pretrained::find(const std::string& name) const {
  for (const std::string& spelling : {prefix_ + name, name}) {
    const auto found = files_.tensors().find(spelling);
    if (found != files_.tensors().end()) return &found->second;
  }
  return nullptr;
}

TensorView Pretrained::view(const Wanted& wanted) const {
  const size_t dot = wanted.name.rfind('.');
  const auto known = modules_.find(wanted.name.substr(0, dot));
  if (known == modules_.end()) {
    throw InputError(
        fmt::format("{} has no weights for the parameter {} of this --scheme", name_, wanted.name));
  }
  const Module& module = known->second;
  const std::string stem = fmt::format(fmt::runtime(module.name), wanted.block);
  const std::string ending(wanted.name.substr(dot));
  const StoredTensor* tensor = find(stem + ending);
  // Older files have these names for a norm's parameters.
  if (tensor == nullptr) tensor = find(stem + (ending == ".weight" ? ".gamma" : ".beta"));
  if (tensor == nullptr)
    throw InputError(fmt::format("{} lacks the tensor {}{}", name_, stem, ending));

  const bool is_vector = wanted.inputs == 0;
  std::vector<int64_t> shape{wanted.outputs * module.parts};
  if (!is_vector) shape.insert(module.inputs_first ? shape.begin() : shape.end(), wanted.inputs);
  if (tensor->shape != shape) {
    throw InputError(fmt::format("{}: the tensor {} has the shape {}, but config.json implies {}",
                                 tensor->file->name(), tensor->name, shown(tensor->shape),
                                 shown(shape)));
  }
  if (tensor->element == Element::other) {
    throw InputError(fmt::format("{}: the tensor {} is {}, but must be F32, BF16 or F16",
                                 tensor->file->name(), tensor->name, shown(tensor->dtype)));
  }
  return {tensor,
          module.inputs_first || is_vector,
          module.parts,
          module.part,
          wanted.outputs / (module.by_head ? wanted.heads : 1),
          gain_offset_};
}

// Some files hold a tied head a second time. A head that was trained apart differs from the start.
bool Pretrained::is_copy_of_embedding(const StoredTensor& tensor) const {
  const StoredTensor* embedding = find(modules_.at("embed").name + ".weight");
  if (&tensor != find(modules_.at("head").name + ".weight") || embedding == nullptr) return false;
  const int64_t bytes = std::min<int64_t>(tensor.bytes, 1 << 16);
  return tensor.bytes == embedding->bytes &&
         tensor.file->text(tensor.offset, bytes) == embedding->file->text(embedding->offset, bytes);
}

void Pretrained::require_all_of(const std::set<const StoredTensor*>& used) const {
  for (const auto& entry : files_.tensors()) {
    const StoredTensor& tensor = entry.second;
    const auto ends_it = [&](const std::string& ending) { return tensor.name.ends_with(ending); };
    if (used.contains(&tensor) || std::ranges::any_of(unused_, ends_it)) continue;
    if (is_copy_of_embedding(tensor)) continue;
    throw InputError(
        fmt::format("{} has the tensor {}, which is not part of the model that its config.json and "
                    "the --scheme describe",
                    tensor.file->name(), shown(tensor.name)));
  }
}

}  // namespace depthscope::hub
