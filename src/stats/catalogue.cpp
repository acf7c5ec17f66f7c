#include "stats/catalogue.hpp"

#include <algorithm>
#include <array>

namespace depthscope::stats {

#define DEPTHSCOPE_DEFINITION(name) Definition name();
#include "stats/definitions.inc"
#undef DEPTHSCOPE_DEFINITION

namespace {

// This order is frozen, because run hashes and the columns of `export` follow it. Add nothing here.
constexpr std::array<std::string_view, 19> kFirstDatasets{"loss",
                                                          "grad_norm",
                                                          "step_lr",
                                                          "stream_mean",
                                                          "stream_variance",
                                                          "branch_variance",
                                                          "norm_input_norm",
                                                          "stream_grad_norm",
                                                          "stream_grad_variance",
                                                          "param_grad_norm",
                                                          "matrix_grad_norm",
                                                          "matrix_std",
                                                          "update_ratio",
                                                          "token_similarity",
                                                          "angular_distance",
                                                          "attention_entropy",
                                                          "attention_max_logit",
                                                          "probe_loss",
                                                          "model_update"};

size_t place_of(std::string_view name) {
  return std::find(kFirstDatasets.begin(), kFirstDatasets.end(), name) - kFirstDatasets.begin();
}

std::vector<Entry> entries_of(const std::vector<Definition>& definitions) {
  std::vector<Entry> entries;
  for (const Definition& definition : definitions) {
    for (size_t i = 0; i < definition.statistics.size(); ++i) {
      entries.push_back({&definition, i});
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    return std::pair(place_of(entry.statistic().name), entry.statistic().name);
  });
  return entries;
}

}  // namespace

const std::vector<Entry>& catalogue() {
  static const std::vector<Definition> definitions{
#define DEPTHSCOPE_DEFINITION(name) name(),
#include "stats/definitions.inc"
#undef DEPTHSCOPE_DEFINITION
  };
  static const std::vector<Entry> entries = entries_of(definitions);
  return entries;
}

Selection Selection::all() { return Selection().add("all"); }

std::vector<std::string> Selection::words() {
  std::vector<std::string> words{"all", "basic"};
  for (const Entry& entry : catalogue()) {
    const Definition& definition = *entry.definition;
    if (definition.tier == Tier::basic || definition.tier == Tier::loss_scaling) continue;
    words.emplace_back(entry.statistic().name);
    if (!definition.group.empty() && std::ranges::count(words, definition.group) == 0) {
      words.emplace_back(definition.group);
    }
  }
  return words;
}

Selection& Selection::add(std::string_view word) {
  if (word == "all") return add(Tier::all);
  for (size_t i = 0; i < catalogue().size(); ++i) {
    const Entry& entry = catalogue()[i];
    if (word == entry.statistic().name || word == entry.definition->group) added_.set(i);
  }
  return *this;
}

Selection& Selection::add(Tier tier) {
  for (size_t i = 0; i < catalogue().size(); ++i) {
    if (catalogue()[i].definition->tier == tier) added_.set(i);
  }
  return *this;
}

bool Selection::has(const Entry& entry) const {
  return entry.definition->tier == Tier::basic || added_.test(&entry - catalogue().data());
}

bool Selection::has(std::string_view name) const {
  return std::ranges::any_of(catalogue(), [&](const Entry& entry) {
    return entry.statistic().name == name && has(entry);
  });
}

bool Selection::reads(Reads what) const {
  return std::ranges::any_of(catalogue(), [&](const Entry& entry) {
    return entry.definition->reads == what && has(entry);
  });
}

std::string Selection::text() const {
  const bool is_all = std::ranges::all_of(catalogue(), [&](const Entry& entry) {
    return entry.definition->tier != Tier::all || has(entry);
  });
  std::string text = is_all ? "all" : "basic";
  for (const Entry& entry : catalogue()) {
    if (!has(entry) || entry.definition->tier <= (is_all ? Tier::all : Tier::basic)) continue;
    text.append("+").append(entry.statistic().name);
  }
  return text;
}

}  // namespace depthscope::stats
