#include "hub/pretrained.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "base/error.hpp"
#include "hub/family.hpp"

namespace depthscope::hub {

namespace {

// torch.compile and DistributedDataParallel put these in the names of a model that they wrap.
std::string plain_name(const std::string& name) {
  static const std::regex wrappers(R"(^(module\.|_orig_mod\.){1,4}|\b_orig_mod\.)");
  return std::regex_replace(name, wrappers, "");
}

}  // namespace

Pretrained::Pretrained(const std::string& origin, const std::filesystem::path& folder,
                       const std::string& family_name, bool ties)
    : name_(fmt::format("{} '{}'", origin, folder.string())),
      files_(origin, folder),
      is_tied_(ties) {
  const Json description = family(family_name);
  prefix_ = description["prefix"];
  unused_ = description["unused"].get<std::vector<std::string>>();
  gain_offset_ = description.value("gain_offset", 0.0);
  for (const auto& item : description["tensors"].items()) {
    const Json module = item.value().is_string() ? Json{{"name", item.value()}} : item.value();
    modules_[item.key()] = {module["name"],
                            module.value("or", ""),
                            module.value("inputs_first", false),
                            module.value("by_head", false),
                            module.value("parts", 1),
                            module.value("part", 0)};
  }
  for (const auto& [name, tensor] : files_.tensors())
    by_plain_name_.emplace(plain_name(name), &tensor);
  if (!ties) return;
  const StoredTensor* const embedding = find(modules_.at("embed").name + ".weight");
  const StoredTensor* const head = find(modules_.at("head").name + ".weight");
  is_tied_ = embedding == nullptr || head == nullptr || files_.are_equal(*embedding, *head);
  modules_.at("embed").other_name = modules_.at("head").name;
  if (is_tied_ && head != nullptr) unused_.push_back(head->name);
}

// A model that was saved without its head lacks the prefix.
const StoredTensor* Pretrained::find(const std::string& name) const {
  for (const std::string& spelling : {prefix_ + name, name}) {
    const auto found = by_plain_name_.find(spelling);
    if (found != by_plain_name_.end()) return found->second;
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
  if (tensor == nullptr) tensor = find(module.other_name + ending);
  if (tensor == nullptr) refuse_missing(known->first, stem + ending);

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

void Pretrained::refuse_missing(std::string_view module, const std::string& tensor) const {
  if (!module.starts_with("head"))
    throw InputError(fmt::format("{} lacks the tensor {}", name_, tensor));
  const bool is_encoder = modules_.contains("head_dense");
  throw InputError(fmt::format(
      "{} has no {} head ({} is missing), so it has no loss to measure; give a checkpoint that was "
      "saved from {}, or use --config for the architecture alone",
      name_, is_encoder ? "masked-LM" : "language-model", tensor,
      is_encoder ? "AutoModelForMaskedLM" : "AutoModelForCausalLM"));
}

// BERT stores its head's bias twice. Which one is read matters only if they differ.
std::string Pretrained::digest() const {
  const Module& head = modules_.at("head");
  const StoredTensor *const read = find(head.name + ".bias"), *const other =
                                                                  find(head.other_name + ".bias");
  const bool differ = read != nullptr && other != nullptr && !files_.are_equal(*read, *other);
  return files_.digest() + (differ ? " with the decoder's bias" : "");
}

void Pretrained::require_all_of(const std::set<const StoredTensor*>& used) const {
  for (const auto& entry : files_.tensors()) {
    const StoredTensor& tensor = entry.second;
    const auto ends_it = [&](const std::string& ending) { return tensor.name.ends_with(ending); };
    if (used.contains(&tensor) || std::ranges::any_of(unused_, ends_it)) continue;
    throw InputError(
        fmt::format("{} has the tensor {}, which is not part of the model that its config.json and "
                    "the --scheme describe",
                    tensor.file->name(), shown(tensor.name)));
  }
}

}  // namespace depthscope::hub
