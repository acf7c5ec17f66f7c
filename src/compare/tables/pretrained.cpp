// What people ask of a released model: where its huge activations arise, whether it has an
// attention sink, which blocks it could do without, and what training has changed. All of it is
// read at step 0, and averaged over seeds.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "compare/tables/tables.hpp"
#include "options/option.hpp"

namespace depthscope::compare {
namespace {

// Sun et al. (2024) ask for a size of 100, and 1,000 times the median, which is 0.67 deviations.
constexpr double kMassiveSize = 100, kMassiveDeviations = 670;
constexpr double kNegligibleLoss = 0.1;  // in nats: a tenth more perplexity

// Over the seeds that recorded it.
std::vector<double> mean_profile(const Group& group, std::vector<double> BlockProfile::*field) {
  std::vector<double> means(group.first().depth);
  const int64_t seeds =
      group.count([&](const RunSummary& run) { return !(run.profile.*field).empty(); });
  for (const RunSummary* run : group.runs) {
    const std::vector<double>& values = run->profile.*field;
    for (size_t block = 0; block < values.size(); ++block)
      means[block] += values[block] / double(seeds);
  }
  const bool known =
      seeds > 0 && std::ranges::all_of(means, [](double v) { return std::isfinite(v); });
  return known ? means : std::vector<double>();
}

// One number for each seed that recorded the profile, and their mean.
Estimate over_seeds(const Group& group, std::vector<double> BlockProfile::*field,
                    const std::function<double(const std::vector<double>&)>& reduce) {
  std::vector<double> values;
  for (const RunSummary* run : group.runs) {
    const std::vector<double>& profile = run->profile.*field;
    if (!profile.empty() && std::ranges::all_of(profile, [](double v) { return std::isfinite(v); }))
      values.push_back(reduce(profile));
  }
  return arithmetic_mean(values);
}

// "3, 5 to 9 and 12", from rising numbers.
std::string block_list(const std::vector<int64_t>& blocks) {
  std::vector<std::string> parts;
  for (size_t first = 0, last = 0; first < blocks.size(); first = ++last) {
    while (last + 1 < blocks.size() && blocks[last + 1] == blocks[last] + 1) ++last;
    if (last == first + 1) last = first;
    parts.push_back(last > first ? fmt::format("{} to {}", blocks[first], blocks[last])
                                 : std::to_string(blocks[first]));
  }
  return listed(parts);
}

struct Peak {
  double size = kNone, block = kNone, feature = kNone;
  double onset = kNone,
         before_onset = kNone;  // the first block with half that size; the size before
  double deviations = kNone;    // the size there, in typical standard deviations

  bool is_massive() const { return size >= kMassiveSize && deviations >= kMassiveDeviations; }
};

Peak peak_of(const Group& group) {
  const std::vector<double> sizes = mean_profile(group, &BlockProfile::max_abs);
  if (sizes.empty()) return {};
  const int64_t block = std::ranges::max_element(sizes) - sizes.begin();
  const int64_t onset =
      std::ranges::find_if(sizes, [&](double size) { return size >= sizes[block] / 2; }) -
      sizes.begin();
  const std::vector<double> variances = mean_profile(group, &BlockProfile::robust_variance);
  const std::vector<double>& features = group.first().profile.max_feature;
  return {sizes[block],
          double(block),
          features.empty() ? kNone : features[block],
          double(onset),
          onset > 0 ? *std::max_element(sizes.begin(), sizes.begin() + onset) : kNone,
          variances.empty() ? kNone : sizes[onset] / std::sqrt(variances[onset])};
}

std::string activations_text(const Peak& peak) {
  if (std::isnan(peak.size)) return "";
  const std::string largest =
      fmt::format("{} in block {}{}", brief(peak.size), peak.block,
                  std::isnan(peak.feature) ? "" : fmt::format(", in feature {}", peak.feature));
  if (!peak.is_massive()) {
    return fmt::format(
        "The largest activation is {}{}.", largest,
        std::isnan(peak.deviations) ? "" : ", which is too small to count as a massive activation");
  }
  return fmt::format(
      "Massive activations arise in block {}, at {} times a typical feature's standard "
      "deviation{}. They reach {}.",
      peak.onset, brief(std::round(peak.deviations)),
      peak.onset > 0
          ? fmt::format("; in earlier blocks the largest is {}", brief(peak.before_onset))
          : "",
      largest);
}

Estimate mean_sink(const Group& group) {
  return over_seeds(group, &BlockProfile::attention_sink,
                    [](const std::vector<double>& sinks) { return arithmetic_mean(sinks).mean; });
}

// The attention_sink of equal weights: query i sees i tokens in a decoder, and else all of them.
double even_attention(const RunSummary& run) {
  const auto seq = static_cast<int64_t>(run.number("seq"));
  if (run.text("arch") == "encoder") return 1 / double(seq);
  double sum = 0;
  for (int64_t query = 2; query <= seq; ++query) sum += 1 / double(query);
  return sum / double(seq - 1);
}

std::string attention_text(const Group& group) {
  const std::vector<double> sinks = mean_profile(group, &BlockProfile::attention_sink);
  if (sinks.empty()) return "";
  const auto most = std::ranges::max_element(sinks);
  return fmt::format(
      "The first token receives {:.1f}% of the attention on average, and most in block {} "
      "({:.1f}%). Equal weights on all tokens would give it {:.1f}%.",
      100 * mean_sink(group).mean, most - sinks.begin(), 100 * *most,
      100 * even_attention(group.first()));
}

// The first and the last block usually matter far more than the rest, so these are medians. Of an
// odd number of blocks, the middle one belongs to both halves.
struct Halves {
  Estimate early, late;
};

Halves skip_loss_by_half(const Group& group) {
  const auto half = [&](bool is_late) {
    return over_seeds(group, &BlockProfile::skip_loss, [=](const std::vector<double>& losses) {
      const int64_t blocks = (std::ssize(losses) + 1) / 2;
      const auto first = is_late ? losses.end() - blocks : losses.begin();
      return median({first, first + blocks});
    });
  };
  return {half(false), half(true)};
}

// Blocks near the limit pass on one batch and fail on the next, so every seed has to agree.
std::vector<int64_t> negligible_blocks(const Group& group, const std::vector<double>& skip_loss) {
  std::vector<int64_t> blocks;
  for (int64_t block = 0; block < std::ssize(skip_loss); ++block) {
    const auto needs_it = [&](const RunSummary& run) {
      return !run.profile.skip_loss.empty() && run.profile.skip_loss[block] >= kNegligibleLoss;
    };
    if (group.count(needs_it) == 0) blocks.push_back(block);
  }
  return blocks;
}

std::string blocks_text(const Group& group, const std::vector<double>& skip_loss,
                        const Halves& halves) {
  if (skip_loss.empty()) {
    const std::vector<double> turns = mean_profile(group, &BlockProfile::turn);
    const auto least = std::ranges::min_element(turns);
    return fmt::format(
        "{}To see which blocks barely matter, run with --stats all+skip_loss.",
        turns.empty() ? ""
                      : fmt::format("Block {} rotates the hidden states least, by {:.0f} degrees. ",
                                    least - turns.begin(), 180 * *least));
  }
  const auto most = std::ranges::max_element(skip_loss);
  const std::vector<int64_t> blocks = negligible_blocks(group, skip_loss);
  const int64_t batches =
      group.count([](const RunSummary& run) { return !run.profile.skip_loss.empty(); });
  const std::string named = blocks.empty() ? "no block raises it"
                            : blocks.size() == 1
                                ? fmt::format("only block {} raises it", blocks.front())
                                : fmt::format("blocks {} each raise it", block_list(blocks));
  return fmt::format(
      "Skipping one block raises the loss by a median of {} nats in the first half of the blocks "
      "and {} in the second, and most for block {} ({} nats). On {}, {} by less than {} nats{}.",
      brief(halves.early.mean), brief(halves.late.mean), most - skip_loss.begin(), brief(*most),
      batches > 1 ? fmt::format("every one of {} batches", batches) : "this one batch", named,
      kNegligibleLoss,
      batches > 1 ? "" : "; this depends on the batch, so confirm it with --seed 0..2");
}

double robust_growth(const Group& group) {
  const std::vector<double> variances = mean_profile(group, &BlockProfile::robust_variance);
  return variances.empty() ? kNone : variances.back() / variances.front();
}

// The same architecture with fresh weights. One that reads the same tokens comes first.
const Group* fresh_twin(const Group& pretrained, const std::vector<Group>& groups) {
  const RunSummary& run = pretrained.first();
  const Group* found = nullptr;
  for (const Group& group : groups) {
    const RunSummary& other = group.first();
    const auto agrees = [&](const options::Option& option) {
      return !option.fixed_by_weights || option.name == "vocab" ||
             (option.name == "proxy_width" ? !other.is_proxy()
                                           : run.text(option.name) == other.text(option.name));
    };
    if (other.text("config").empty() || other.scheme != run.scheme) continue;
    if (!std::ranges::all_of(options::option_table(), agrees)) continue;
    if (other.text("vocab") == run.text("vocab")) return &group;
    if (found == nullptr) found = &group;
  }
  return found;
}

std::string twin_text(const Group& pretrained, const Group* twin) {
  if (twin == nullptr ||
      std::isnan(peak_of(*twin).size + robust_growth(*twin) + robust_growth(pretrained)))
    return "";
  return fmt::format(
      "From the first block to the last, a typical feature's variance changes by a factor of {}. "
      "With random initialisation that factor is {}, and the largest activation is {}.",
      brief(robust_growth(pretrained)), brief(robust_growth(*twin)), brief(peak_of(*twin).size));
}

}  // namespace

Table pretrained_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  Table table;
  // Runs that differ only in their training or their precision begin alike.
  OptionNames ignored = training_options();
  ignored.insert({"precision", "loss_scale"});
  for (const Family& family : families(groups, ignored, {})) {
    if (!family.first().is_pretrained()) continue;
    const Group& group = **std::ranges::max_element(family.groups, {}, [](const Group* one) {
      const RunSummary& run = one->first();
      return std::tuple(!run.profile.skip_loss.empty(), run.rounding.precision.empty(),
                        one->runs.size());
    });
    const Peak peak = peak_of(group);
    const std::vector<double> skip_loss = mean_profile(group, &BlockProfile::skip_loss);
    const Halves halves = skip_loss_by_half(group);
    const Group* const twin = fresh_twin(group, groups);
    const std::string& weights = group.first().setting.at("pretrained");
    Row row = head(group);
    row.add(column::title, group.model.find(weights) != std::string::npos
                               ? group.model
                               : fmt::format("{} ({})", weights, group.model))
        .add_mean(column::loss, group.values(&RunSummary::initial_loss))
        .add_mean(column::accuracy, group.values(&RunSummary::initial_accuracy))
        .add(column::max_activation, peak.size)
        .add(column::max_activation_block, peak.block)
        .add(column::max_activation_feature, peak.feature)
        .add(column::massive_from_block, peak.is_massive() ? peak.onset : kNone)
        .add(column::negligible_blocks,
             fmt::to_string(fmt::join(negligible_blocks(group, skip_loss), " ")))
        .add(column::robust_variance_growth, robust_growth(group))
        .add(column::fresh_group, twin != nullptr ? double(twin->id) : kNone)
        .add(column::on_activations, activations_text(peak))
        .add(column::on_blocks, blocks_text(group, skip_loss, halves))
        .add(column::on_initialisation, twin_text(group, twin))
        .add(column::attention_sink, mean_sink(group))
        .add(column::early_skip_loss, halves.early)
        .add(column::late_skip_loss, halves.late)
        .add(column::on_attention, attention_text(group))
        .add(column::alterations, group.first().text("alterations"));
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace depthscope::compare
