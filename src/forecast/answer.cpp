#include "forecast/answer.hpp"

#include <algorithm>
#include <array>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "forecast/columns.hpp"
#include "forecast/record.hpp"
#include "render/printer.hpp"

namespace depthscope::forecast {
namespace {

using render::Finding, render::Row, render::Shown;

// Two margins that are nearer than this change places from seed to seed.
constexpr double kClearLead = 2;

// A forecast has two digits at most.
std::string rough(double value) { return brief(std::stod(fmt::format("{:.1e}", value))); }

const char* symptom_of(Failure failure) {
  return std::array{
      "the tokens' vectors collapse into one, and the loss stays at that of a model that ignores "
      "its input",
      "the loss diverges", "the loss falls and then rises again",
      "the attention logits grow until the model stops learning",
      "the run survives, but learns far less"}
      .at(size_t(failure));
}

std::string conclusion_of(const Named& forecast) {
  const std::string name = forecast.name(), lr = brief(forecast.real().training.lr);
  if (forecast.outcome == Outcome::uncertain) {
    return fmt::format("It is uncertain whether {} trains at a learning rate of {}.", name, lr);
  }
  const double rate = forecast.real().training.lr;
  const bool is_close = rate > forecast.limit.low() && rate <= forecast.limit.high();
  return fmt::format("{} {} {} at a learning rate of {}.", name,
                     is_close ? "will probably" : "should",
                     forecast.outcome == Outcome::trains ? "train" : "fail", lr);
}

std::string on_the_rate(const Forecast& forecast) {
  const double lr = forecast.real().training.lr;
  const char* const symptom = symptom_of(forecast.proxies.failure);
  if (forecast.proxies.is_never_stable) {
    return fmt::format("Its proxies fail at every learning rate that was tried: {}.", symptom);
  }
  if (forecast.is_too_slow) {
    return "That rate is stable, but too low to learn much in so few steps.";
  }
  if (lr <= forecast.limit.low()) {
    return fmt::format("Its limit is about {} times that rate. Beyond it, {}.",
                       rough(forecast.margin()), symptom);
  }
  if (lr > forecast.limit.high()) {
    return fmt::format("That is about {} times its limit, beyond which {}.",
                       rough(1 / forecast.margin()), symptom);
  }
  return fmt::format("That rate lies within the interval of its limit, beyond which {}.", symptom);
}

// Rounded down, so that the advice gives the outcome that it promises.
std::string safe_rate(const Forecast& forecast) {
  const double rate = std::min(forecast.best.value(), forecast.limit.low());
  const double unit = std::pow(10, std::floor(std::log10(rate)) - 1);
  return brief(std::floor(rate / unit) * unit);
}

std::string advice_on(const Forecast& forecast) {
  if (!forecast.doubt.empty()) return forecast.doubt;
  if (forecast.proxies.is_slow()) {
    return "But its proxies learnt too slowly to be sure of that. A larger --budget may help.";
  }
  if (!forecast.proxies.has_trained()) {
    return forecast.proxies.is_never_stable ? "Change the design."
                                            : "Its proxies trained at no rate, so at best it needs "
                                              "a low one and a long warm-up.";
  }
  const double lr = forecast.real().training.lr;
  if (!forecast.is_too_slow && lr <= forecast.limit.low()) {
    if (lr > 2 * forecast.best.high()) return "A lower rate should give a lower loss.";
    return 2 * lr < forecast.best.low() ? "A higher rate should give a lower loss." : "";
  }
  const std::string warmup =
      std::isnan(forecast.shortest_warmup)
          ? ""
          : fmt::format(", or keep the rate with --warmup {}", int64_t(forecast.shortest_warmup));
  return fmt::format("{} --lr {}{}.", forecast.is_too_slow ? "Use" : "To be safe, use",
                     safe_rate(forecast), warmup);
}

std::string on_the_precision(const Forecast& forecast) {
  const auto& [verdict, reason, lost] = forecast.precision;
  if (verdict == "safe") return "";
  const std::string precision = forecast.subject->real.typed.at("precision");
  return fmt::format("Its precision {}, since {}.{}",
                     verdict == "unsafe" ? "is unsafe" : "may be unsafe", reason,
                     precision == "bf16-mixed" ? "" : " Prefer --precision bf16-mixed.");
}

std::string why_safest(const Named& first, const Rivals& rivals) {
  std::vector<std::string> as_safe;
  for (const Named* rival : std::span(rivals).subspan(1)) {
    if (rival->outcome == Outcome::trains && kClearLead * rival->margin() > first.margin()) {
      as_safe.push_back(rival->design);
    }
  }
  if (!as_safe.empty()) {
    return fmt::format("It has the widest margin, but {} {} too close to be told from it.",
                       listed(as_safe), as_safe.size() == 1 ? "is" : "are");
  }
  if (rivals[1]->outcome != Outcome::trains)
    return "It is the only one that should train as it is.";
  return fmt::format("Its margin is about {} times that of the next, {}.",
                     rough(first.margin() / rivals[1]->margin()), rivals[1]->design);
}

Finding recommendation(const Rivals& rivals) {
  const std::string size = rivals[0]->size.empty() ? "" : " (" + rivals[0]->size + ")";
  const Named* const chosen = recommended_of(rivals);
  if (chosen == nullptr) {
    return {
        fmt::format("No design is recommended as it stands{}.", size),
        rivals[0]->proxies.has_trained() ? rivals[0]->design + " is the nearest to training." : ""};
  }
  return {fmt::format("The recommended design{} is {}.", size, chosen->design),
          why_safest(*chosen, rivals) + " This is a choice for stability, and not for the loss."};
}

std::string method_of(const std::vector<Named>& forecasts, const Level& level) {
  const auto steps = [](const Named& one) {
    return one.subject->nearest().front().options.training.steps;
  };
  const RunOptions& proxy =
      std::ranges::max_element(forecasts, {}, steps)->subject->nearest().front().options;
  const std::string sizes =
      level.has_real_sizes
          ? "with the real batch, steps and schedule"
          : fmt::format(
                "for at most {} steps of {} tokens. Fitted laws carry their learning rates over to "
                "the real batch and length",
                proxy.training.steps, kProxyTokens);
  return fmt::format(
      "Proxies of full depth and a width of at most {} were trained on {} with {}, {}.{}",
      level.width, proxy.data.task == TaskName::zipf ? "synthetic text" : "your task",
      counted(level.seeds, "seed"), sizes,
      level.varies_warmup ? "" : " A larger --budget finds the shortest warm-up.");
}

std::string blind_spots(const std::vector<Named>& forecasts) {
  const auto any = [&](const auto& test) { return std::ranges::any_of(forecasts, test); };
  std::vector<std::string> unseen{"which design reaches the lowest loss", "late loss spikes"};
  if (any([](const Named& one) { return scales_loss(one.real().precision); })) {
    unseen.emplace_back("float16 overflows after the first step");
  }
  if (any([](const Named& one) {
        return one.real().model.arch != one.subject->nearest().front().options.model.arch;
      })) {
    unseen.emplace_back("the effect of masked prediction");
  }
  if (any([](const Named& one) { return one.real().model.experts > 0; })) {
    unseen.emplace_back("routers that fail late (no run of its record has experts)");
  }
  unseen.emplace_back("faults in your data or code");
  return "It cannot see " + listed(unseen) + ".";
}

std::string record() {
  const auto told = [](const Score& score) {
    return fmt::format("right for {}, uncertain for {} and wrong for {}", score.right,
                       score.uncertain, score.wrong);
  };
  return fmt::format(
      "Of {} published runs, such forecasts were {}. Of {} small runs in our own engine, they "
      "were {}.",
      kPublished.runs(), told(kPublished), kOwnEngine.runs(), told(kOwnEngine));
}

Shown with_interval(const render::Column& column) {
  return render::shown(column).showing([name = std::string(column.name)](const Row& row) {
    if (std::isnan(row.number(name))) return std::string("none");
    return fmt::format("{} [{}, {}]", rough(row.number(name)), rough(row.number(name + "_low")),
                       rough(row.number(name + "_high")));
  });
}

}  // namespace

Answer answer_of(const std::vector<Named>& forecasts, const Level& level) {
  Answer answer{.findings = {}, .table = table_of(forecasts), .notes = {}};
  for (const Named& forecast : forecasts) {
    answer.findings.push_back(
        {conclusion_of(forecast),
         joined({on_the_rate(forecast), advice_on(forecast), on_the_precision(forecast)})});
  }
  for (const Rivals& rivals : rivals_among(forecasts)) {
    if (rivals.size() > 1) answer.findings.push_back(recommendation(rivals));
  }
  answer.notes = {{"Method", method_of(forecasts, level)},
                  {"Limits", blind_spots(forecasts)},
                  {"Record", record()}};
  return answer;
}

void write_answer(std::ostream& out, const Answer& answer, const render::Layout& layout) {
  using render::Role, render::shown;
  const auto if_any = [](const render::Column& column, std::string (*spell)(double)) {
    return shown(column).showing([=](const Row& row) {
      return std::isnan(row.number(column)) ? "" : spell(row.number(column));
    });
  };
  const auto whole = [](double value) { return std::to_string(int64_t(value)); };
  // What all rows share goes into the title. Otherwise their names have it.
  const auto if_shared = [&](const render::Column& column) {
    const double first = answer.table.front().number(column);
    const bool is_shared = std::ranges::all_of(
        answer.table, [&](const Row& row) { return row.number(column) == first; });
    return shown(column).as(Role::key).showing(
        [=](const Row&) { return is_shared ? whole(first) : ""; });
  };
  render::Printer printer(out, layout);
  printer.findings(answer.findings);
  printer.section("Forecast", answer.table,
                  {if_shared(compare::column::depth), if_shared(column::tokens),
                   if_shared(compare::column::steps), if_shared(column::warmup),
                   shown(column::outcome), if_any(column::margin, rough),
                   with_interval(column::best_lr), with_interval(column::largest_stable_lr),
                   if_any(column::shortest_warmup, whole), shown(column::precision_check)},
                  {column::margin.meaning, "The brackets hold 70% intervals."});
  printer.statements({"How far to trust this"}, answer.notes);
}

}  // namespace depthscope::forecast
