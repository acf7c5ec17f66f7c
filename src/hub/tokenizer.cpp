#include "hub/tokenizer.hpp"

#include <fmt/format.h>

#include <sstream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "hub/cache.hpp"
#include "hub/json_file.hpp"
#include "hub/python.hpp"

namespace depthscope::hub {
namespace {

constexpr int64_t kMostTokenizerBytes = 64 << 20;

bool is_mask(const std::string& token) {
  return folded(token) == "[mask]" || folded(token) == "<mask>";
}

std::optional<int32_t> as_id(const Json& id) {
  return id.is_number_unsigned() && id <= kMostTokenId ? std::optional(id.get<int32_t>())
                                                       : std::nullopt;
}

}  // namespace

std::optional<int32_t> mask_token_in(const std::string& origin, const std::filesystem::path& file) {
  const auto object_in = [&](const std::filesystem::path& path) {
    return parse_object(read_text(origin, path, kMostTokenizerBytes),
                        fmt::format("{} '{}'", origin, path.string()));
  };
  const std::filesystem::path folder = file.parent_path();
  if (exists(file)) {
    for (const Json& token : object_in(file).value("added_tokens", Json())) {
      const Json content = token.is_object() ? token.value("content", Json()) : Json();
      if (content.is_string() && is_mask(content)) return as_id(token.value("id", Json()));
    }
  } else if (exists(folder / "vocab.txt")) {  // a token on each line
    std::istringstream lines(read_text(origin, folder / "vocab.txt", kMostTokenizerBytes));
    uint64_t id = 0;
    for (std::string token; std::getline(lines, token); ++id) {
      if (is_mask(std::string(trimmed(token)))) return as_id(id);
    }
  } else if (exists(folder / "vocab.json")) {
    return as_id(object_in(folder / "vocab.json").value("<mask>", Json()));
  }
  return std::nullopt;
}

Tokenizer::Tokenizer(std::string origin, std::filesystem::path file)
    : origin_(std::move(origin)),
      file_(std::move(file)),
      digest_(DataFile(origin_, file_).digest()) {}

Tokens Tokenizer::tokenise(const std::string& name, const Text& text) const {
  const std::filesystem::path ids =
      cache_folder() / "tokens" / fmt::format("{}-{}.bin", text.digest, digest_);
  std::shared_ptr<const TokenFile> file;
  const std::string line = ensure_cached(
      {.file = ids,
       .name = name,
       .sources = {text.file, file_},
       .sources_are_same =
           [&] {
             return DataFile(name, text.file).digest() == text.digest &&
                    DataFile(origin_, file_).digest() == digest_;
           },
       .make =
           [&] {
             return ask_python(name, {"tokenise", file_, text.file, ids});
           },
       .digest =
           [&] {
             file = std::make_shared<TokenFile>(name + ", tokenised as", ids, sizeof(int32_t));
             return file->ids_digest();
           }});
  const Json facts = parse_object(line, "what the Python package printed");
  return {file, facts.at("prefix").get<std::vector<int32_t>>(),
          facts.at("suffix").get<std::vector<int32_t>>(), facts.at("vocab").get<int64_t>(),
          facts.at("has_a").get<bool>()};
}

}  // namespace depthscope::hub
