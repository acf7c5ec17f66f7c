#include "options/inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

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
  for (const char* size :
       {"ffn", "expert_ffn", "shared_expert", "mixer_head_size", "mixer_value_size"}) {
    if (options.contains(size) && count_in(options, size) > 0)
      options[size] = std::to_string(scaled(count_in(options, size), 1));
  }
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

// A config's heads grow with --width, so μP multiplies the scale of their logits by √(base /
// width).
void scale_attention_for_mup(Choices& options, const Choices& typed) {
  if (!typed.contains("mup_base_width") || typed.contains("head_size")) return;
  const int64_t base = count_in(typed, "mup_base_width");
  const int64_t width = count_in(typed.contains("width") ? typed : options, "width");
  if (base == 0 || base == width) return;
  int64_t head_size = count_in(options, "head_size");
  if (head_size == 0) head_size = std::max<int64_t>(width / count_in(typed, "heads"), 1);
  const double usual = options.contains("attention_scale")
                           ? std::stod(options.at("attention_scale"))
                           : 1 / std::sqrt(double(head_size));
  options["attention_scale"] = fmt::to_string(usual * std::sqrt(double(base) / double(width)));
}

Choices only(const Choices& typed, std::initializer_list<const char*> options) {
  Choices kept;
  for (const char* option : options) {
    if (typed.contains(option)) kept[option] = typed.at(option);
  }
  return kept;
}

Choices text_source(const Choices& typed) { return only(typed, {"data", "text_field"}); }

// Empty unless the run reads token ids.
std::optional<Choices> token_source(const Choices& typed) {
  if (typed.contains("task") && typed.at("task") != "text") return std::nullopt;
  if (typed.contains("tokens")) return only(typed, {"tokens", "token_type"});
  if (!typed.contains("data") || !typed.contains("tokenizer")) return std::nullopt;
  return only(typed, {"data", "text_field", "tokenizer"});
}

// 0 for "auto".
int bytes_of_type(const std::string& type) {
  return type.starts_with("uint") ? std::stoi(type.substr(4)) / 8 : 0;
}

// The option whose files name the mask token, if there is one.
const char* mask_source(const Choices& typed) {
  return typed.contains("tokenizer")    ? "tokenizer"
         : typed.contains("pretrained") ? "pretrained"
                                        : nullptr;
}

}  // namespace

const ReleasedModel& Inputs::load_model(const OptionValue& named, const std::string& origin) {
  if (models_.contains(named)) return models_.at(named);
  const auto& [option, source] = named;
  // The config comes first, so that no weights are fetched for a model that is refused.
  const bool has_weights = option == "pretrained";
  const std::filesystem::path file = hub::locate(origin, source, hub::Need::config);
  const hub::Config config = hub::read_config(origin, file, has_weights);
  ReleasedModel model{config.family, options_of(config), config.dropout, config.ignored,
                      config.context_length};
  if (has_weights) {
    model.weights =
        std::make_shared<hub::Pretrained>(origin, hub::locate(origin, source, hub::Need::weights),
                                          config.family, model.options.contains("tie_embeddings"));
    if (!model.weights->is_tied()) model.options.erase("tie_embeddings");
  }
  Digest content;
  for (const auto& [name, value] : model.options) content.add(fmt::format("{}={}\n", name, value));
  if (has_weights) content.add(model.weights->digest());
  if (has_weights && model.options.contains("image_size")) {
    model.classifier = {file, hub::locate(origin, source, hub::Need::preprocessor)};
    content.add(model.classifier.digest(origin));
  }
  digests_[named] = content.hex();
  return models_[named] = std::move(model);
}

void Inputs::load_data(const Choices& typed, const Choices& origins) {
  if (const Choices inputs = only(typed, {"data", "tokens", "images"}); inputs.size() > 1) {
    throw InputError(fmt::format("{} and {} both supply the input data; give only one of them",
                                 origins.at(inputs.begin()->first),
                                 origins.at(inputs.rbegin()->first)));
  }
  if (const auto request = image_request(typed); request && !images_.contains(*request)) {
    images_[*request] = std::make_shared<hub::Images>(origins.at("images"), *request);
    digests_[{"images", typed.at("images")}] = images_[*request]->digest();
  }
  load_text(typed, origins);
  const std::optional<Choices> source = token_source(typed);
  const bool needs_ids = source && !tokens_.contains(*source);
  if (needs_ids && typed.contains("tokens")) {
    const auto file = std::make_shared<hub::TokenFile>(origins.at("tokens"), typed.at("tokens"),
                                                       bytes_of_type(chosen(typed, "token_type")));
    digests_.try_emplace({"tokens", typed.at("tokens")}, file->ids_digest());
    tokens_[*source] =
        std::make_shared<hub::Tokens>(hub::Tokens{.file = file, .vocab = file->largest() + 1});
  }
  if (source && is_encoder(typed)) load_mask(typed, origins);
  if (!typed.contains("tokenizer")) return;
  const std::string &name = typed.at("tokenizer"), &origin = origins.at("tokenizer");
  const bool tokenises = needs_ids && !typed.contains("tokens");
  if (digests_.contains({"tokenizer", name}) && !tokenises) return;
  const hub::Tokenizer tokenizer(origin, hub::locate(origin, name, hub::Need::tokenizer));
  digests_[{"tokenizer", name}] = tokenizer.digest();
  if (!tokenises) return;
  tokens_[*source] = std::make_shared<hub::Tokens>(tokenizer.tokenise(
      fmt::format("{} '{}'", origins.at("data"), typed.at("data")), texts_.at(text_source(typed))));
}

void Inputs::load_text(const Choices& typed, const Choices& origins) {
  if (typed.contains("target_data")) {
    for (const auto& [option, path] : only(typed, {"data", "target_data"})) {
      if (hub::is_table(path)) {
        throw InputError(
            fmt::format("{} '{}' is a table, but sentence pairs must be two plain text "
                        "files, with a sentence on each line",
                        origins.at(option), path));
      }
      digests_[{option, path}] = DataFile(origins.at(option), path).digest();
    }
  }
  if (!typed.contains("data") || texts_.contains(text_source(typed))) return;
  const hub::Corpus corpus(origins.at("data"), typed.at("data"));
  if (typed.contains("text_field") && typed.at("text_field") != "text" && !corpus.has_fields()) {
    throw InputError(fmt::format("{} is given, but {} '{}' is plain text, which has no fields",
                                 origins.at("text_field"), origins.at("data"), typed.at("data")));
  }
  digests_.try_emplace({"data", typed.at("data")}, corpus.digest());
  texts_[text_source(typed)] =
      corpus.text(typed.contains("text_field") ? typed.at("text_field") : "text");
}

std::optional<hub::ImageRequest> Inputs::image_request(const Choices& typed) const {
  if (!typed.contains("images") || (typed.contains("task") && typed.at("task") != "images"))
    return std::nullopt;
  const ReleasedModel* const model = model_of(typed);
  const auto size = [&](const char* option) -> int64_t {
    if (typed.contains(option)) return count_in(typed, option);
    return model != nullptr && model->options.contains(option) ? count_in(model->options, option)
                                                               : 0;
  };
  const hub::Classifier classifier = model != nullptr ? model->classifier : hub::Classifier();
  return {{typed.at("images"), size("image_size"), size("channels"), classifier.config,
           classifier.preprocessor}};
}

// A model with fresh weights gets as many classes as the images have.
void Inputs::add_image_options(const Choices& typed, Choices& options) const {
  const auto request = image_request(typed);
  if (!request) return;
  const hub::Images& images = *images_.at(*request);
  options.try_emplace("image_size", std::to_string(images.own_size()));
  options.try_emplace("channels", std::to_string(images.own_channels()));
  if (typed.contains("pretrained")) return;
  options["arch"] = "encoder";
  options["vocab"] = std::to_string(images.classes());
}

void Inputs::load_mask(const Choices& typed, const Choices& origins) {
  const char* const option = mask_source(typed);
  if (option == nullptr || masks_.contains(typed.at(option))) return;
  const std::string &name = typed.at(option), &origin = origins.at(option);
  masks_[name] = hub::mask_token_in(origin, hub::locate(origin, name, hub::Need::tokenizer));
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
  const char* const option = mask_source(typed);
  if (option == nullptr || !token_source(typed) || !is_encoder(typed)) return std::nullopt;
  return masks_.at(typed.at(option));
}

Choices Inputs::derived_options(const Choices& typed) const {
  const auto source = token_source(typed);
  const ReleasedModel* const model = model_of(typed);
  Choices options = model != nullptr ? model->options : Choices{};
  const std::optional<int32_t> own_mask = mask_of(typed);
  if (own_mask) options["mask_token"] = std::to_string(*own_mask);
  if (model != nullptr && model->weights == nullptr) {
    resize(options, typed);
    if (!source) options.erase("pad_token");  // in bytes or a synthetic task, that id is no padding
    scale_attention_for_mup(options, typed);
  } else if (model == nullptr && source) {
    const int64_t ids = tokens_.at(*source)->vocab;
    const int64_t given = typed.contains("mask_token") ? count_in(typed, "mask_token") : -1;
    const int64_t last = !is_encoder(typed) ? 1 : given >= 0 ? given : own_mask.value_or(ids);
    options["vocab"] = std::to_string(std::max(ids, last + 1));
  }
  add_image_options(typed, options);
  return options;
}

std::string Inputs::remarks_on(const Choices& typed) const {
  const ReleasedModel* const model = model_of(typed);
  if (model == nullptr || model->weights == nullptr) return "";
  const std::string name = hub::short_name(typed.at("pretrained"));
  std::vector<std::string> remarks;
  const int64_t seq =
      std::stoll(typed.contains("seq") ? typed.at("seq") : find_option("seq")->fallback);
  if (model->context_length > 0 && seq > model->context_length) {
    remarks.push_back(
        fmt::format("--seq {} is beyond the {} positions that {} was made for, which may "
                    "raise its loss.",
                    seq, model->context_length, name));
  }
  if (model->weights->hides_shards()) {
    remarks.push_back(
        fmt::format("{} has both model.safetensors and shards. As in transformers, the "
                    "single file was read; remove it to read the shards.",
                    name));
  }
  return fmt::to_string(fmt::join(remarks, " "));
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
  if (model->options.contains("experts") && typed.contains("steps") && typed.at("steps") != "0" &&
      !typed.contains("balance_loss") && !typed.contains("balance_rate")) {
    notes.push_back(
        fmt::format("nothing balances the experts' load, since the {} config does not say how its "
                    "training did; "
                    "give the real run's --balance-loss or --balance-rate",
                    model->family));
  }
  const int64_t own_width = count_in(model->options, "width");
  if (typed.contains("width") && 2 * count_in(typed, "width") <= own_width &&
      !typed.contains("mup_base_width") && !typed.contains("proxy_width")) {
    notes.push_back(fmt::format(
        "--width {0} makes a narrower model, whose learning rates do not hold at the config's "
        "width of {1}; for a proxy of that model, write --proxy-width {0} instead",
        typed.at("width"), own_width));
  }
  return notes;
}

void Inputs::attach(const Choices& typed, RunOptions& run) const {
  if (const ReleasedModel* model = model_of(typed)) run.model.weights = model->weights;
  if (const auto source = token_source(typed)) run.data.ids = tokens_.at(*source);
  if (const auto request = image_request(typed)) run.data.images = images_.at(*request);
  if (run.data.mask_token < 0) run.data.mask_token = mask_of(typed).value_or(-1);
  if (run.data.data.empty()) return;
  const hub::Text& text = texts_.at(text_source(typed));
  run.data.data_hash = text.digest;
  if (text.file != run.data.data) run.data.text_file = text.file;
}

}  // namespace depthscope::options
