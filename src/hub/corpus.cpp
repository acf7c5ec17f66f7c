#include "hub/corpus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/names.hpp"
#include "hub/cache.hpp"
#include "hub/pinned_file.hpp"
#include "hub/python.hpp"

namespace depthscope::hub {

namespace fs = std::filesystem;

std::vector<fs::path> files_of(const std::string& origin, const fs::path& path) {
  constexpr size_t kMostFiles = 10'000;
  if (std::error_code unreadable; !is_directory(path, unreadable)) return {path};
  const std::string name = fmt::format("{} '{}'", origin, path.string());
  std::vector<fs::path> files;
  try {
    const auto options = fs::directory_options::follow_directory_symlink;
    for (auto entry = fs::recursive_directory_iterator(path, options); entry != end(entry);
         ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory()) {
        files.push_back(entry->path());
      }
      if (files.size() <= kMostFiles) continue;
      throw InputError(
          fmt::format("{} holds more than {} files; join them first", name, kMostFiles));
    }
  } catch (const fs::filesystem_error& error) {
    throw InputError(fmt::format("{} cannot be listed: {}", name, error.code().message()));
  }
  if (files.empty()) throw InputError(name + " is a folder without files");
  std::ranges::sort(files);
  return files;
}

bool is_table(const fs::path& file) {
  constexpr std::array kEndings{".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet"};
  return std::ranges::count(kEndings, folded(file.extension().string())) > 0;
}

Corpus::Corpus(std::string origin, fs::path path)
    : origin_(std::move(origin)), path_(std::move(path)), files_(files_of(origin_, path_)) {
  const auto table = std::ranges::find_if(files_, is_table);
  const auto plain = std::ranges::find_if_not(files_, is_table);
  if (table != files_.end() && plain != files_.end()) {
    throw InputError(fmt::format(
        "{} '{}' holds both tables, such as '{}', and other files, such as '{}'; give a folder "
        "that "
        "has only the corpus",
        origin_, path_.string(), table->filename().string(), plain->filename().string()));
  }
  digest_ = scan();
}

std::string Corpus::scan() const {
  if (is_plain()) return DataFile(origin_, path_).digest();
  Digest all;
  for (const fs::path& path : files_) {
    const PinnedFile file(origin_, path);
    all.add(is_table(path) ? folded(path.extension().string()) : " ");
    all.add(cached_scan("bytes " + file.version(), file.size(), [&] {
      constexpr int64_t kAtOnce = 1 << 18;
      Digest hash;
      for (int64_t done = 0; done < file.size(); done += kAtOnce) {
        hash.add_words(file.text(done, std::min(file.size() - done, kAtOnce)));
      }
      return hash.hex();
    }));
  }
  return all.hex();
}

Text Corpus::text(const std::string& field) const {
  if (is_plain()) return {path_, digest_};
  const std::string name = fmt::format("{} '{}'", origin_, path_.string());
  const fs::path file =
      cache_folder() / "texts" /
      fmt::format("{}-{}.txt", digest_, depthscope::digest(has_fields() ? field : ""));
  std::string text_digest;
  ensure_cached(
      {.file = file,
       .name = name,
       .sources = files_,
       .sources_are_same = [&] { return scan() == digest_; },
       .make =
           [&] {
             std::vector<std::string> job{"flatten", field, file.string()};
             job.insert(job.end(), files_.begin(), files_.end());
             return ask_python(name, job);
           },
       .digest = [&] { return text_digest = DataFile(name + ", cached as", file).digest(); }});
  return {file, text_digest};
}

}  // namespace depthscope::hub
