#include "options/inputs.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "hub/config.hpp"
#include "hub/locate.hpp"
#include "hub/pretrained.hpp"
#include "hub/tokenizer.hpp"
#include "options/option.hpp"

namespace depthscope::options {
namespace {

std::string chosen(const Choices& choices, const std::string& option) {
  const auto found = choices.find(option);
  return found != choices.end() ? found->second : "";
}

int64_t count_in(const Choices& choices, const std::string& option) {
  return std::stoll(choices.at(option));
}

// Checked, and with the sizes that a config may leave to follow from the others.
Choices options_of(const hub::Config& config) {
  Choices options;
  for (const auto& [name, value] : config.options) {
    options[name] =
        canonical(find_option(name)->domain, value.text, config.name + ": " + value.key);
  }
  const int64_t width = count_in(options, "width"), heads = count_in(options, "heads");
  if (!options.contains("head_size") && width % heads != 0) {
    throw InputError(
        fmt::format("{}: the number of attention heads, {}, does not divide the hidden size, {}",
                    config.name, heads, width));
  }
  options.try_emplace("ffn", std::to_string(4 * width));
  options.try_emplace("kv_heads", std::to_string(heads));
  options.try_emplace("head_size", std::to_string(width / heads));
  std::erase_if(options, [](const auto& option) {
    const bool is_size = find_option(option.first)->domain.type == Domain::Type::count;
    return !is_size && option.second == find_option(option.first)->fallback;
  });
  return options;
}

// The same model at another width, or with another number of heads.
void resize(Choices& options, const Choices& typed) {
  const int64_t width = count_in(options, "width"), heads = count_in(options, "heads");
  const int64_t head_size = count_in(options, "head_size");
  const double ratio =
      typed.contains("width") ? double(count_in(typed, "width")) / double(width) : 1;
  const bool other_heads = typed.contains("heads") && count_in(typed, "heads") != heads;
  if (ratio == 1 && !other_heads) return;
  const auto scaled = [&](int64_t size, int64_t multiple) {
    return multiple * std::max<int64_t>(std::llround(double(size) * ratio / double(multiple)), 1);
  };
  options["ffn"] = std::to_string(scaled(count_in(options, "ffn"), 1));
  if (other_heads && count_in(options, "kv_heads") == heads) options.erase("kv_heads");
  const bool heads_fill_width = head_size * heads == width;
  const int64_t new_size = other_heads && heads_fill_width ? 0 : scaled(head_size, 2);
  const bool divides = typed.contains("width") && count_in(typed, "width") % heads == 0;
  options["head_size"] = std::to_string(
      heads_fill_width && divides && !other_heads ? count_in(typed, "width") / heads : new_size);
  if (options.contains("attention_scale")) {
    options["attention_scale"] =
        fmt::to_string(std::stod(options["attention_scale"]) / std::sqrt(ratio));
  }
}

// Empty unless the run reads token ids.
std::optional<std::pair<std::string, std::string>> token_source(const Choices& typed) {
  if (typed.contains("task") && typed.at("task") != "text") return std::nullopt;
  if (typed.contains("tokens")) return std::pair(typed.at("tokens"), std::string());
  if (!typed.contains("data") || !typed.contains("tokenizer")) return std::nullopt;
  return std::pair(typed.at("data"), typed.at("tokenizer"));
}

}  // namespace

const ReleasedModel& Inputs::load_model(const OptionValue& named, const std::string& origin) {
  if (models_.contains(named)) return models_.at(named);
  const auto& [option, source] = named;
  // The config comes first, so that no weights are fetched for a model that is refused.
  const hub::Config config =
      hub::read_config(origin, hub::locate(origin, source, hub::Need::config));
  ReleasedModel model{config.family, options_of(config), config.dropout};
  Digest content;
  for (const auto& [name, value] : model.options) content.add(fmt::format("{}={}\n", name, value));
  if (option == "pretrained") {
    model.weights = std::make_shared<hub::Pretrained>(
        origin, hub::locate(origin, source, hub::Need::weights), config.family);
    content.add(model.weights->digest());
  }
  digests_[named] = content.hex();
  return models_[named] = std::move(model);
}

void Inputs::load_data(const Choices& typed, const Choices& origins) {
  if (typed.contains("tokens") && typed.contains("data")) {
    throw InputError(fmt::format("{} and {} both supply the input data; give only one of them",
                                 origins.at("data"), origins.at("tokens")));
  }
  const auto is_new = [&](const std::string& option) {
    return typed.contains(option) && !digests_.contains({option, typed.at(option)});
  };
  for (const char* option : {"data", "target_data"}) {
    if (!is_new(option)) continue;
    digests_[{option, typed.at(option)}] = DataFile(origins.at(option), typed.at(option)).digest();
  }
  if (is_new("tokens")) {
    const auto file = std::make_shared<hub::TokenFile>(origins.at("tokens"), typed.at("tokens"));
    digests_[{"tokens", typed.at("tokens")}] = file->ids_digest();
    tokens_[{typed.at("tokens"), ""}] =
        std::make_shared<hub::Tokens>(hub::Tokens{.file = file, .vocab = file->largest() + 1});
  }
  if (!typed.contains("tokenizer")) return;
  const std::string &name = typed.at("tokenizer"), &origin = origins.at("tokenizer");
  const auto source = token_source(typed);
  const bool needs_ids = source && !tokens_.contains(*source);
  const bool needs_mask = is_encoder(typed) && !masks_.contains(name);
  if (!is_new("tokenizer") && !needs_ids && !needs_mask) return;
  const hub::Tokenizer tokenizer(origin, hub::locate(origin, name, hub::Need::tokenizer));
  digests_[{"tokenizer", name}] = tokenizer.digest();
  if (needs_mask) masks_[name] = tokenizer.mask();
  if (!needs_ids) return;
  tokens_[*source] = std::make_shared<hub::Tokens>(
      tokenizer.tokenise(source->first, digests_.at({"data", source->first})));
}

const ReleasedModel* Inputs::model_of(const Choices& typed) const {
  for (const char* option : {"config", "pretrained"}) {
    if (typed.contains(option)) return &models_.at({option, typed.at(option)});
  }
  return nullptr;
}

bool Inputs::is_encoder(const Choices& typed) const {
  const ReleasedModel* const model = model_of(typed);
  return chosen(typed.contains("arch") || model == nullptr ? typed : model->options, "arch") ==
         "encoder";
}

std::optional<int32_t> Inputs::mask_of(const Choices& typed) const {
  if (!typed.contains("tokenizer") || !is_encoder(typed)) return std::nullopt;
  return masks_.at(typed.at("tokenizer"));
}

Choices Inputs::derived_options(const Choices& typed) const {
  const auto source = token_source(typed);
  if (const ReleasedModel* model = model_of(typed)) {
    Choices options = model->options;
    if (model->weights != nullptr) return options;
    resize(options, typed);
    if (!source) options.erase("pad_token");  // in bytes or a synthetic task, that id is no padding
    if (typed.contains("mup_base_width") && typed.at("mup_base_width") != "0") {
      options.erase("attention_scale");
    }
    return options;
  }
  if (!source) return {};
  const int64_t ids = tokens_.at(*source)->vocab;
  const int64_t last = is_encoder(typed) ? mask_of(typed).value_or(ids) : 1;
  return {{"vocab", std::to_string(std::max(ids, last + 1))}};
}

std::vector<std::string> Inputs::notes_on(const Choices& typed) const {
  const ReleasedModel* const model = model_of(typed);
  if (model == nullptr) return {};
  std::vector<std::string> notes;
  if (!model->dropout.empty()) {
    notes.push_back(fmt::format(
        "the {} config has dropout ({}), which is not applied, as in evaluation mode; --dropout "
        "adds dropout to the embedding and the residual branches, but never to attention weights",
        model->family, model->dropout));
  }
  const bool sets_init =
      typed.contains("init") || typed.contains("init_std") || typed.contains("mup_base_width");
  const int64_t own_width = count_in(model->options, "width");
  if (typed.contains("width") && 2 * count_in(typed, "width") <= own_width && !sets_init) {
    const double own =
        std::stod(model->options.contains("init_std") ? model->options.at("init_std")
                                                      : find_option("init_std")->fallback);
    notes.push_back(fmt::format(
        "at --width {}, the config's initialisation gives the residual branches smaller outputs "
        "than at its own width of {}; add --init-std {:.3g} to correct for that",
        typed.at("width"), own_width,
        own * std::sqrt(double(own_width) / double(count_in(typed, "width")))));
  }
  return notes;
}

void Inputs::attach(const Choices& typed, RunOptions& run) const {
  if (const ReleasedModel* model = model_of(typed)) run.model.weights = model->weights;
  if (const auto source = token_source(typed)) run.data.ids = tokens_.at(*source);
  run.data.mask_token = mask_of(typed).value_or(-1);
}

}  // namespace depthscope::options
