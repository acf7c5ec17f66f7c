#include "hub/pretrained.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "base/error.hpp"
#include "hub/family.hpp"

namespace depthscope::hub {

namespace {

// torch.compile, DistributedDataParallel and multimodal models put these in the names of a model
// that they wrap.
std::string plain_name(const std::string& name) {
  static const std::regex wrappers(
      R"(^(module\.|_orig_mod\.){1,4}|\b(_orig_mod|language_model)\.)");
  return std::regex_replace(name, wrappers, "");
}

// A table may be [1, rows, width], and a convolution's kernel is [outputs, channels, height,
// width].
std::vector<int64_t> as_matrix(const std::vector<int64_t>& shape) {
  if (shape.size() == 3 && shape[0] == 1) return {shape[1], shape[2]};
  const bool is_kernel = shape.size() == 4 && shape[2] == shape[3];
  return is_kernel ? std::vector{shape[0], shape[1] * shape[2] * shape[3]} : shape;
}

bool is_of_language_model(const std::string& name) {
  return name.find("language_model.") != std::string::npos;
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
  for (const auto& item : description["tensors"].items()) {
    for (Json module = item.value(); !module.is_null(); module = module.value("or", Json())) {
      if (module.is_string()) module = Json{{"name", module}};
      modules_[item.key()].push_back(
          {module["name"], module.value("inputs_first", false), module.value("by_head", false),
           module.value("stacked", false), module.value("reshaped", false), module.value("part", 0),
           module.value("gain_offset", description.value("gain_offset", 0.0))});
    }
  }
  for (const auto& [name, tensor] : files_.tensors()) {
    by_plain_name_.emplace(plain_name(name), &tensor);
    is_multimodal_ |= is_of_language_model(name);
  }
  if (!ties) return;
  const StoredTensor* const embedding = find(modules_.at("embed").front().name + ".weight");
  const StoredTensor* const head = find(modules_.at("head").front().name + ".weight");
  is_tied_ = embedding == nullptr || head == nullptr || files_.are_equal(*embedding, *head);
  modules_.at("embed").push_back(modules_.at("head").front());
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

std::string Pretrained::Module::stem(const Wanted& wanted) const {
  return fmt::format(fmt::runtime(name), wanted.block, wanted.expert);
}

const StoredTensor* Pretrained::find(const Module& module, const Wanted& wanted) const {
  const std::string stem = module.stem(wanted);
  // Older files have `gamma` and `beta` for a norm, and a bare parameter has no ending.
  const auto endings = wanted.name.ends_with(".bias") ? std::vector{".bias", ".beta"}
                                                      : std::vector{".weight", ".gamma", ""};
  for (const char* ending : endings) {
    if (const StoredTensor* const tensor = find(stem + ending)) return tensor;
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
  for (const Module& module : known->second) {
    if (const StoredTensor* const tensor = find(module, wanted))
      return view_in(*tensor, module, wanted);
  }

  const Module& last = known->second.back();
  refuse_missing(known->first,
                 known->second.front().stem(wanted) + std::string(wanted.name.substr(dot)) +
                     (last.is_stacked ? ", or " + last.stem(wanted) + " for all experts" : ""));
}

TensorView Pretrained::view_in(const StoredTensor& tensor, const Module& module,
                               const Wanted& wanted) const {
  int64_t before = 0, all = wanted.outputs;
  for (const auto& [name, entries] : modules_) {
    for (const Module& other : entries) {
      if (other.name != module.name || other.part == module.part) continue;
      all += wanted.outputs_of(name);
      if (other.part < module.part) before += wanted.outputs_of(name);
    }
  }
  const bool is_vector = wanted.inputs == 0;
  std::vector<int64_t> shape{all};
  // A convolution of each channel by itself is stored as [channels, 1, taps].
  if (!module.is_stacked && !module.is_reshaped && tensor.shape.size() == 3) shape.push_back(1);
  if (!is_vector) shape.insert(module.inputs_first ? shape.begin() : shape.end(), wanted.inputs);
  if (module.is_stacked) shape.insert(shape.begin(), wanted.experts);
  if ((module.is_reshaped ? as_matrix(tensor.shape) : tensor.shape) != shape) {
    throw InputError(fmt::format("{}: the tensor {} has the shape {}, but config.json implies {}",
                                 tensor.file->name(), tensor.name, shown(tensor.shape),
                                 shown(shape)));
  }
  if (tensor.element == Element::other) {
    throw InputError(fmt::format("{}: the tensor {} is {}, but must be F32, BF16 or F16",
                                 tensor.file->name(), tensor.name, shown(tensor.dtype)));
  }
  const int64_t runs = module.by_head ? wanted.heads : 1;
  return {&tensor,
          module.inputs_first || is_vector,
          shape.back(),
          before / runs + (module.is_stacked ? wanted.expert * all : 0),
          wanted.outputs / runs,
          all / runs,
          module.gain_offset};
}

void Pretrained::refuse_missing(std::string_view module, const std::string& tensor) const {
  if (!module.starts_with("head"))
    throw InputError(fmt::format("{} lacks the tensor {}", name_, tensor));
  const auto [head, model] =
      modules_.contains("patch_embed")  ? std::pair("classification", "ImageClassification")
      : modules_.contains("head_dense") ? std::pair("masked-LM", "MaskedLM")
                                        : std::pair("language-model", "CausalLM");
  throw InputError(fmt::format(
      "{} has no {} head ({} is missing), so it has no loss to measure; give a checkpoint that was "
      "saved from AutoModelFor{}, or use --config for the architecture alone",
      name_, head, tensor, model));
}

// BERT stores its head's bias twice. Which one is read matters only if they differ.
std::string Pretrained::digest() const {
  const std::vector<Module>& head = modules_.at("head");
  const StoredTensor* const read = find(head.front().name + ".bias");
  const StoredTensor* const other = find(head.back().name + ".bias");
  const bool differ =
      read != nullptr && other != nullptr && read != other && !files_.are_equal(*read, *other);
  return files_.digest() + (differ ? " with the decoder's bias" : "");
}

void Pretrained::require_all_of(const std::set<const StoredTensor*>& used) const {
  for (const auto& entry : files_.tensors()) {
    const StoredTensor& tensor = entry.second;
    const auto names_it = [&](const std::string& part) {
      return part.ends_with('.') ? tensor.name.starts_with(part) : tensor.name.ends_with(part);
    };
    if (is_multimodal_ && !is_of_language_model(tensor.name)) continue;
    if (used.contains(&tensor) || std::ranges::any_of(unused_, names_it)) continue;
    throw InputError(
        fmt::format("{} has the tensor {}, which is not part of the model that its config.json and "
                    "the --scheme describe",
                    tensor.file->name(), shown(tensor.name)));
  }
}

}  // namespace depthscope::hub
