// What was run. An option that varies is given with all its values.
#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "compare/answer/answer.hpp"
#include "compare/option_values.hpp"

namespace depthscope::compare {
namespace {

struct Phrase {
  const char* topic;
  const char* option;
  const char* words;
};

constexpr Phrase kPhrases[] = {{"model", "pretrained", "the released weights of {}"},
                               {"model", "config", "the architecture of {}"},
                               {"model", "set.model", "{} in PyTorch"},
                               {"model", "arch", "a Transformer {}"},
                               {"model", "depth", "{} blocks"},
                               {"model", "width", "width {}"},
                               {"model", "heads", "{} attention heads"},
                               {"model", "ffn", "feed-forward size {}"},
                               {"model", "precision", "in {}"},
                               {"data", "task", "the task {}"},
                               {"data", "data", "the text of {}"},
                               {"data", "tokens", "the tokens of {}"},
                               {"data", "images", "the images of {}"},
                               {"data", "batch", "batches of {} sequences"},
                               {"data", "seq", "{} tokens in each"},
                               {"training", "steps", "{} steps"},
                               {"training", "optimizer", "the optimiser {}"},
                               {"training", "lr", "a learning rate of {}"},
                               {"training", "schedule", "a {} schedule"}};

std::string values_in_study(const std::vector<Group>& groups, const std::string& option) {
  constexpr size_t kMostValues = 4;
  std::set<std::pair<double, std::string>> values;
  for (const Group& group : groups) {
    const std::string text = value_in_effect(group.first(), option);
    const double number = option_number(group.first(), option);
    if (text.empty()) continue;
    const bool is_brief = !std::isnan(number) && option == "lr";
    values.emplace(std::isnan(number) ? HUGE_VAL : number,
                   is_brief ? brief(number) : text.substr(0, text.rfind('#')));
  }
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const auto& value : values) texts.push_back(value.second);
  if (texts.size() > kMostValues) {
    const bool are_numbers = std::isfinite(values.rbegin()->first);
    return are_numbers ? texts.front() + " to " + texts.back() : some_of(texts, kMostValues);
  }
  if (texts.size() < 2) return joined(texts);
  return joined({texts.begin(), texts.end() - 1}, ", ") + " or " + texts.back();
}

}  // namespace

render::Statements set_up(const std::vector<Group>& groups) {
  OptionNames others;
  std::set<size_t> seeds;
  for (const Group& group : groups) {
    for (const auto& option : group.first().setting) others.insert(option.first);
    seeds.insert(group.runs.size());
  }
  others.erase("scheme");
  render::Statements lines;
  const auto add = [&](const char* topic, const std::string& words) {
    if (lines.empty() || lines.back().first != topic) lines.emplace_back(topic, "");
    lines.back().second = joined({lines.back().second, words}, ", ");
  };
  for (const Phrase& phrase : kPhrases) {
    others.erase(phrase.option);
    const std::string values = values_in_study(groups, phrase.option);
    if (!values.empty()) add(phrase.topic, sentence(phrase.words, values));
  }
  for (const std::string& option : others) {
    add("other options",
        sentence("{} {}",
                 groups.front().first().header.is_watched() && option.starts_with("set.")
                     ? option.substr(4)
                     : option,
                 values_in_study(groups, option)));
  }
  add("seeds", *seeds.rbegin() == 1
                   ? "one for each setting, so there are no intervals"
                   : sentence("{}{} for each setting, and ± gives a 95% interval over them",
                              seeds.size() > 1 ? "up to " : "", *seeds.rbegin()));
  return lines;
}

}  // namespace depthscope::compare
