#include "hub/tokenizer.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "hub/cache.hpp"
#include "hub/json_file.hpp"
#include "hub/python.hpp"

namespace depthscope::hub {
namespace {

constexpr int64_t kMostTokenizerBytes = 64 << 20;

}  // namespace

Tokenizer::Tokenizer(std::string origin, std::filesystem::path file)
    : origin_(std::move(origin)),
      file_(std::move(file)),
      digest_(DataFile(origin_, file_).digest()) {}

std::optional<int32_t> Tokenizer::mask() const {
  const Json description = parse_object(read_text(origin_, file_, kMostTokenizerBytes),
                                        fmt::format("{} '{}'", origin_, file_.string()));
  for (const Json& token : description.value("added_tokens", Json())) {
    if (!token.is_object()) continue;
    const Json content = token.value("content", Json()), id = token.value("id", Json());
    if ((content == "[MASK]" || content == "<mask>") && id.is_number_unsigned() &&
        id <= kMostTokenId) {
      return id.get<int32_t>();
    }
  }
  return std::nullopt;
}

Tokens Tokenizer::tokenise(const std::filesystem::path& text,
                           const std::string& text_digest) const {
  const std::filesystem::path ids =
      cache_folder() / "tokens" / fmt::format("{}-{}.npy", text_digest, digest_);
  const std::string key = "special tokens of " + digest_;
  std::string facts = recalled(key);
  if (facts.empty() || !exists(ids)) {
    facts = ask_python(fmt::format("--data '{}'", text.string()),
                       {"tokenise", file_.string(), text.string(), ids.string()});
    remember(key, facts);
  }
  const Json special = parse_object(facts, "what the Python package printed");
  return {std::make_shared<TokenFile>(fmt::format("--data '{}', tokenised as", text.string()), ids),
          special.at("prefix").get<std::vector<int32_t>>(),
          special.at("suffix").get<std::vector<int32_t>>(), special.at("vocab").get<int64_t>()};
}

}  // namespace depthscope::hub
