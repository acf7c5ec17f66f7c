#include "runs/header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.hpp"
#include "base/estimate.hpp"
#include "options/study.hpp"
#include "runs/upgrade.hpp"
#include "runs/watched.hpp"
#include "stats/verdict.hpp"

namespace depthscope::runs {
namespace {

// Another program may spell a value in its own way, or have one that we do not implement. A key
// that is no option counts as a constant, so that it cannot take the name of a column.
void add_option(Header& header, const std::string& key, std::string text) {
  const options::Option* const option = options::find_option(key);
  store::Attribute value = text;
  try {
    if (option != nullptr && !header.attributes.contains("chosen")) {
      text = canonical(option->domain, text, key);
      value = options::value_of(option->domain, text);
    }
  } catch (const InputError&) {
    value = text;
  }
  const std::string prefix(key.starts_with(options::kSetPrefix) ? "" : options::kSetPrefix);
  const std::string name = option != nullptr ? option->name : prefix + key;
  header.setting[name] = text;
  if (option != nullptr) header.attributes.try_emplace(name, value);
}

void read_setting(const store::Reader& file, Header& header) {
  const auto setting = nlohmann::json::parse(header.text("setting"), nullptr, false);
  if (!setting.is_object()) {
    throw InputError(fmt::format("'{}' needs an attribute 'setting' that is a JSON object",
                                 file.path().string()));
  }
  for (const auto& [key, value] : setting.items()) {
    add_option(header, key, value.is_string() ? value.get<std::string>() : value.dump());
  }
  std::istringstream names(header.text("chosen"));
  const std::set<std::string> stated(std::istream_iterator<std::string>(names), {});
  for (const auto& [name, value] : header.setting) {
    const options::Option* const option = options::find_option(name);
    const bool is_chosen = header.attributes.contains("chosen")
                               ? stated.contains(name)
                               : option == nullptr || value != option->fallback;
    if (is_chosen) header.chosen.insert(name);
  }
}

void add_defaults(const store::Reader& file, const std::vector<double>& loss, Header& header) {
  const int64_t finite =
      std::ranges::find_if_not(loss, [](double x) { return std::isfinite(x); }) - loss.begin();
  const std::string scheme = header.setting.contains("scheme") ? header.text("scheme") : "model";
  if (!(header.number("steps") >= 0 && header.number("steps") < 1e18)) {
    header.attributes["steps"] = std::max<int64_t>(std::ssize(loss) - 1, 0);
  }
  header.attributes.insert({{"run", file.path().stem().string()},
                            {"scheme", scheme},
                            {"scheme_id", scheme},
                            {"label", scheme},
                            {"status", "complete"},
                            {"seed", int64_t{0}},
                            {"final_loss", stats::final_loss_of(loss)},
                            {"failure_step", finite < std::ssize(loss) ? finite : -1}});
}

// The verdict is always that of today's rules. A run that is not complete keeps the one in its
// file.
void judge_losses(const std::vector<double>& loss, Header& header) {
  const std::string stored = header.text("verdict");
  if (!header.can_be_judged()) return;
  // Nothing says how many targets a watched batch has, so its noise counts in full.
  const double tokens = header.is_watched() ? 1 : header.number("batch") * header.number("seq");
  header.attributes["verdict"] =
      header.number("failure_step") >= 0
          ? "diverged"
          : stats::verdict_of({loss, latest_loss(header, loss), header.number("baseline_loss"),
                               std::isnan(tokens) ? HUGE_VAL : tokens});
  if (!stored.empty() && stored != header.text("verdict")) {
    header.corrections.push_back(
        "An earlier version stored another verdict for {}. The tables follow the current rules.");
  }
}

}  // namespace

double Header::number(const std::string& attribute) const {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) return kNone;
  if (const auto* real = std::get_if<double>(&found->second)) return *real;
  const auto* integer = std::get_if<int64_t>(&found->second);
  return integer != nullptr ? static_cast<double>(*integer) : kNone;
}

std::string Header::text(const std::string& attribute) const {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) return "";
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, found->second);
}

Header read_header(const store::Reader& file) {
  Header header{file.attributes(), {}, {}};
  upgrade(file, header);
  read_setting(file, header);
  if (file.shape("loss").size() != 1) {
    throw InputError(fmt::format("'{}' needs a dataset 'loss' with one value for each step",
                                 file.path().string()));
  }
  const std::vector<double> loss = known_losses(header, file.read<double>("loss"));
  add_defaults(file, loss, header);
  judge_losses(loss, header);
  return header;
}

}  // namespace depthscope::runs
