#include "diagnosis/account.hpp"

#include <algorithm>
#include <cmath>
#include <regex>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "diagnosis/advice.hpp"
#include "diagnosis/pace.hpp"
#include "stats/verdict.hpp"

namespace depthscope::diagnosis {
namespace {

std::string rise_text(const Symptoms& run, const Sign& sign) {
  const int64_t step = run.first_step + sign.step;
  const bool is_warming_up =
      double(step) < run.warmup && sign.step > 0 && sign.step <= std::ssize(run.rates);
  return sentence(
      "the loss rose from {} to {}, starting at step {}{}", sign.usual, sign.value, step,
      is_warming_up ? sentence(", when the learning rate had reached {}", run.rates[sign.step - 1])
                    : "");
}

std::string clause(const Symptoms& run, const Sign& sign) {
  const int64_t step = run.first_step + sign.step;
  const std::string since = step == 0 ? "from the start" : sentence("from step {} on", step);
  const std::string place = sign.block.empty() ? "" : " in " + sign.block;
  switch (sign.kind) {
    case SignKind::high_initial_loss:
      return sentence(
          "the loss starts at {} where guessing gives {}, so the output logits start "
          "far too large",
          sign.value, sign.usual);
    case SignKind::overwriting:
      return sentence(
          "the sublayers overwrite the residual stream instead of refining it, about {} times over",
          std::round(sign.value));
    case SignKind::attention_logits:
      if (sign.step == 0) {
        return sentence("attention logits start at {}{}{}", sign.usual, place,
                        run.last_step() > 0 ? " and end at " + brief(sign.value) : "");
      }
      return sentence("attention logits grew from {} to {}, and became large{} at step {}",
                      sign.usual, sign.value, place, step);
    case SignKind::stream_growth:
      return sentence(
          "the residual stream's variance grew from {} to {}, and became large{} at "
          "step {}",
          sign.usual, sign.value, place, step);
    case SignKind::token_collapse:
      return sentence("the tokens {}are nearly identical {}{}{}",
                      sign.value < kSmallSpread ? "" : "of a sequence ", since,
                      sign.block.empty() ? "" : ", beginning" + place,
                      sign.value >= kSmallSpread ? ""
                      : sign.value < 1e-6
                          ? " (the output layer sees one vector)"
                          : sentence(" (their mean cosine is within {} of 1)", sign.value));
    case SignKind::router_collapse:
      return sentence("a router sends nearly all tokens to the same experts {}{}", since,
                      place.empty() ? "" : ", first" + place);
    case SignKind::dead_experts:
      return sentence("some experts get no tokens {}{} (at the end, {} of those in one block)",
                      since, place.empty() ? "" : ", first" + place, percent(sign.value));
    case SignKind::vanishing_gradient:
      return sentence(
          "the gradient fades on its way back {} (the first block's is {} of the last "
          "block's)",
          since, sign.value);
    case SignKind::exploding_gradient:
      return sentence(
          "the gradient explodes on its way back {} (the first block's is {} times the "
          "last block's)",
          since, sign.value);
    case SignKind::gradient_underflow:
      return sentence("the gradient underflows to 0{} and all earlier blocks", place);
    case SignKind::frozen_weights:
      return sentence("an update leaves {} of the bfloat16 weights unchanged", percent(sign.value));
    case SignKind::skipped_updates:
      return sentence("{} of {} updates were skipped because the scaled gradient overflowed",
                      sign.value, sign.usual);
    case SignKind::loss_spike:
      return sign.value > 1
                 ? sentence("the loss spiked {} times, first at step {}", sign.value, step)
                 : sentence("the loss spiked at step {}", step);
    case SignKind::loss_rise:
      return rise_text(run, sign);
    case SignKind::overflow:
      break;
  }
  const std::string& pass = run.failure_pass;
  return sentence("values overflowed{}{}{} at step {}",
                  run.precision.starts_with("fp16") ? " float16" : "", place,
                  pass.empty()       ? ""
                  : pass == "update" ? " in the update"
                                     : " in the " + pass + " pass",
                  step);
}

std::string as_sentence(const std::string& text) {
  return text.empty() ? "" : capitalised(text) + ".";
}

// The first sign, and then those of the kinds that decided the diagnosis.
std::string course(const Symptoms& run, const Diagnosis& diagnosis,
                   std::initializer_list<SignKind> decisive) {
  const Sign* const first = first_sign(run, diagnosis);
  std::vector<std::string> said;
  for (const Sign& sign : diagnosis.signs) {
    if (&sign == first || std::ranges::count(decisive, sign.kind) > 0) {
      said.push_back(as_sentence(clause(run, sign)));
    }
  }
  return joined(said);
}

std::string level_text(const Symptoms& run) {
  const bool is_held_out =
      run.has_held_out && (!run.is_watched || run.eval_loss == run.last_held_out);
  return sentence("The {}loss is {}{}.",
                  is_held_out      ? "held-out "
                  : run.is_watched ? "latest training "
                                   : "",
                  std::isnan(run.eval_loss) ? run.loss.back() : run.eval_loss,
                  baseline_clause(run.baseline_loss));
}

// What a healthy loss does not tell of a watched run.
std::string reservations(const Symptoms& run, const Diagnosis& diagnosis) {
  std::vector<std::string> said;
  double lowest = kNone;
  for (const stats::Vitals& step : run.vitals) lowest = std::fmin(lowest, step.held_out_loss);
  if (diagnosis.health() == Health::healthy && run.has_held_out &&
      run.last_held_out > 1.05 * lowest + 0.01 * run.baseline_loss) {
    said.push_back(
        sentence("The held-out loss has risen from {} to {}.", lowest, run.last_held_out));
  }
  if (!run.stopped_by.empty()) {
    said.push_back(sentence(
        "The recording was ended at step {} by {}, and shows nothing of that or of what followed.",
        run.steps, run.stopped_by));
  }
  return joined(said);
}

std::string gaps_text(const Symptoms& run, const Diagnosis& diagnosis) {
  if (run.was_given_up) {
    return sentence("The search gave the run up at step {} of {}.", run.last_step(), run.steps);
  }
  if (!run.is_watched) return "";
  std::vector<std::string> missing = run.missing_vitals();
  if (std::isnan(run.baseline_loss)) missing.emplace_back("the no-context loss");
  // That level says whether a run that trains does well, and whether a task needs context.
  const bool reads_no_blocks = run.verdict == "trained" || diagnosis.health() == Health::slow;
  if (std::isnan(run.one_token_loss) && reads_no_blocks) missing.emplace_back("the no-blocks loss");
  if (!run.has_held_out) missing.emplace_back("a recent held-out loss");
  if (run.first_step > 0) missing.push_back(sentence("the steps before {}", run.first_step));
  return joined({reservations(run, diagnosis),
                 missing.empty() ? "" : sentence("The diagnosis lacked {}.", listed(missing))});
}

std::string without_reference(const Symptoms& run, const std::string& all_signs) {
  if (!run.is_watched) {
    return joined(
        {"The file lacks eval_loss or baseline_loss, so nothing shows whether the model has "
         "learnt.",
         all_signs});
  }
  return joined({sentence("The training loss went from {} to {}.", run.loss.front(),
                          run.level_at(run.last_step())),
                 all_signs, "A model that ignores its input may do the same.",
                 run.eval_loss < 0
                     ? "Add a constant to the logged loss so that it cannot be negative, and give "
                       "watch that model's loss as no_context_loss."
                     : "Give watch that model's loss as no_context_loss."});
}

std::string evidence_of(const Symptoms& run, const Diagnosis& diagnosis,
                        const std::string& events) {
  using enum SignKind;
  const std::string all_signs = as_sentence(events);
  const bool is_clear = events.empty() && run.missing_vitals().empty();
  std::string signs_or_none = is_clear ? "There is no sign of trouble." : all_signs;
  switch (diagnosis.rule) {
    case Rule::interrupted:
      return "The run has not finished; repeat its command to resume it.";
    case Rule::blow_up:
    case Rule::lost_progress:
      return course(run, diagnosis, {loss_spike, loss_rise, overflow});
    case Rule::loss_scale_too_high:
    case Rule::loss_scale_settling:
      return "The gradient keeps overflowing at this loss scale. " + all_signs;
    case Rule::logit_growth:
      return joined({course(run, diagnosis, {attention_logits}), level_text(run)});
    case Rule::stream_growth:
      return course(run, diagnosis, {stream_growth, token_collapse});
    case Rule::damaged:
      return sentence("Training has damaged the model: its held-out loss rose from {} to {}.",
                      run.first_held_out, run.last_held_out);
    case Rule::memorises:
      return sentence(
          "The training loss is {} but the held-out loss is {}, so the model memorises "
          "its data, or the held-out data is unlike it.",
          run.level_at(run.last_step()), run.last_held_out);
    case Rule::lost_signal:
      return course(run, diagnosis, {token_collapse, vanishing_gradient, gradient_underflow}) +
             " More steps will not help.";
    case Rule::zero_rate:
      return "The learning rate is 0, so no weight ever changes.";
    case Rule::too_short:
      if (!run.is_pretrained) {
        return joined(
            {all_signs, sentence("It takes {} steps or more to see whether the model learns.",
                                 stats::kStepsToJudge + (run.is_watched ? 1 : 0))});
      }
      if (run.loss[0] > run.baseline_loss && diagnosis.find(attention_logits) == nullptr) {
        return joined({all_signs, "It does worse than a model that ignores its input.",
                       run.sees_images ? "That model would know which classes the images have, so "
                                         "few classes can cause this, as can other labels."
                                       : "Data from another tokenizer can cause such a loss."});
      }
      return signs_or_none;
    case Rule::no_reference:
      return without_reference(run, all_signs);
    case Rule::no_vitals:
      return joined(
          {level_text(run), all_signs, "Too little was seen of the network to judge it."});
    case Rule::trained:
      return joined(
          {level_text(run),
           run.eval_loss >= run.one_token_loss
               ? sentence(
                     "It trained without beating a model with no blocks, which could reach {}.",
                     run.one_token_loss)
               : ""});
    case Rule::fading_signal:
      return joined({level_text(run), course(run, diagnosis, {token_collapse, vanishing_gradient}),
                     run.has_router_losses() ? "The routers' own losses keep a gradient flowing, "
                                               "so they can hide that the task's signal is lost."
                                             : "",
                     "Such a run may recover after many more steps, or die."});
    case Rule::rate_too_low:
      return joined(
          {level_text(run), all_signs,
           sentence("At this learning rate it would take about {} steps to find out whether "
                    "the model trains.",
                    steps_to_train(run, run.lr))});
    case Rule::frozen_weights:
    case Rule::no_progress:
      return joined({level_text(run), all_signs,
                     run.is_watched && held_out_fall(run) > 0.03 * run.baseline_loss
                         ? "The loss is still falling, but it is too early to say how far."
                         : "Nothing shows that more steps would help."});
    case Rule::learning:
      break;
  }
  return joined({level_text(run),
                 run.needs_context() && !(run.eval_loss < stats::kLearntShare * run.baseline_loss)
                     ? "On this task it stays there until attention has been learnt."
                     : "",
                 signs_or_none});
}

}  // namespace

std::string baseline_clause(double baseline_loss) {
  return std::isnan(baseline_loss)
             ? ""
             : sentence(", against {} for a model that ignores its input", baseline_loss);
}

std::string as_settings(const std::string& flags) {
  const std::regex steps(" ?--steps (\\d+)"), flag(" ?--(?:set )?([^ =]+)[ =]");
  const std::string text =
      std::regex_replace(std::regex_replace(flags, steps, ", at least $1 steps"), flag, ", $1=");
  return text.starts_with(", ") ? text.substr(2) : text;
}

Account account_of(const Symptoms& run, const Diagnosis& diagnosis) {
  Account account;
  std::vector<std::string> clauses, names, of_routers;
  for (const Sign& sign : diagnosis.signs) {
    clauses.push_back(clause(run, sign));
    (is_of_router(sign) ? of_routers : names).emplace_back(kSigns[size_t(sign.kind)].name);
    if (sign.kind >= SignKind::gradient_underflow && sign.kind <= SignKind::skipped_updates) {
      account.of_rounding.push_back(clauses.back());
    }
  }
  account.events = joined(clauses, "; ");
  names.resize(std::min<size_t>(names.size(), 3));  // later ones only follow from these
  names.insert(names.end(), of_routers.begin(), of_routers.end());  // they rarely cause a failure

  account.signs = joined(names, ", ");
  if (!diagnosis.is_failure()) account.warnings = account.events;
  account.gaps = gaps_text(run, diagnosis);
  if (diagnosis.onset) account.onset = onset_text(*diagnosis.onset);
  account.evidence = joined({std::string(trimmed(evidence_of(run, diagnosis, account.events))),
                             account.onset, account.gaps});
  const Sign* const first = first_sign(run, diagnosis);
  account.first_sign = first != nullptr               ? clause(run, *first)
                       : run.missing_vitals().empty() ? "no sign of trouble"
                                                      : "too little recorded";
  if (const Advice advice = advise(run, diagnosis); !advice.action.empty()) {
    account.advice = sentence("{}: {}.", capitalised(advice.action),
                              run.is_watched ? as_settings(advice.flags) : advice.flags);
    account.flags = advice.flags;
  }
  return account;
}

}  // namespace depthscope::diagnosis
