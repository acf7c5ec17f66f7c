#include "options/grid.hpp"

#include <fmt/format.h>

#include <set>
#include <unordered_map>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/consistency.hpp"
#include "options/equal_runs.hpp"
#include "options/model_axis.hpp"

namespace depthscope::options {
namespace {

using OrderedAxes = std::vector<std::pair<std::string, Axis>>;

Axis scheme_axis(const Axis& typed, const scheme::Catalogue& catalogue) {
  Axis axis{typed.origin, {}};
  for (const std::string& name : typed.values) {
    if (name == "all") {
      axis.values.insert(axis.values.end(), catalogue.names().begin(), catalogue.names().end());
      continue;
    }
    try {
      axis.values.push_back(catalogue.find(name).name);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", typed.origin, error.what()));
    }
  }
  return axis;
}

// In the table's order, with the constants before the seed.
OrderedAxes in_order(Axes axes, const scheme::Catalogue& schemes) {
  for (const Option& option : option_table()) {
    if (option.preset.empty() || axes.contains(option.name)) continue;
    add_axis(axes, option.name, {option.preset}, option.name);
  }
  axes["scheme"] = scheme_axis(axes["scheme"], schemes);
  OrderedAxes ordered;
  for (const Option& option : option_table()) {
    if (option.name == "seed") continue;
    if (auto node = axes.extract(option.name)) ordered.emplace_back(option.name, node.mapped());
  }
  ordered.insert(ordered.end(), axes.rbegin(), axes.rend());
  return ordered;
}

double combinations(const OrderedAxes& axes) {
  double count = 1;
  for (const auto& axis : axes) count *= static_cast<double>(axis.second.values.size());
  return count;
}

Choices combination(const OrderedAxes& axes, size_t index) {
  Choices typed;
  for (size_t i = axes.size(); i-- > 0;) {
    const auto& [name, axis] = axes[i];
    const std::string& value = axis.values[index % axis.values.size()];
    if (value != kDefault) typed[name] = value;
    index /= axis.values.size();
  }
  return typed;
}

// The product of some axes: a variant, or its share for one model.
struct Part {
  std::string label;
  OrderedAxes axes;
};

class Expansion {
 public:
  explicit Expansion(const Study& study)
      : study_(study),
        sources_(std::make_shared<Sources>(Sources{scheme::Catalogue(study.definitions)})) {
    // A parent counts by its hash, since its file also holds such things as timings.
    sources_->parent = study.parent;
    if (study.parent != nullptr) {
      sources_->inputs.add_digest({"from", study.parent->file.string()}, study.parent->run.hash);
    }
  }

  Grid expand() {
    double count = 0;
    for_parts([&](const Part& part) {
      count += combinations(part.axes);
      if (count > kMaxRuns) {
        throw InputError(fmt::format("the grid has {:.6g} runs or more, but may have at most {}",
                                     count, kMaxRuns));
      }
    });
    check_constants();
    for_parts([&](const Part& part) {
      try {
        add_part(part);
      } catch (const InputError& error) {
        if (study_.variants.empty() || part.label.empty()) throw;
        throw InputError(fmt::format("variant '{}': {}", part.label, error.what()));
      }
    });
    settle_given();
    sources_->varying = varying_options(grid_.runs);
    note_what_is_unused();
    for (const std::string& note : equal_runs_.notes()) grid_.notes.push_back(note);
    return std::move(grid_);
  }

 private:
  // A variant's keys replace the study's.
  void for_parts(const std::function<void(const Part&)>& visit) {
    for (const Variant& variant :
         study_.variants.empty() ? std::vector{study_.top} : study_.variants) {
      Axes axes = variant.axes, shared = study_.top.axes;
      make_way_for_model(shared, axes);
      axes.merge(shared);
      for (Axes& part : split_by_model(std::move(axes), sources_->inputs)) {
        visit({variant.label.empty() ? study_.top.label : variant.label,
               in_order(std::move(part), sources_->catalogue)});
      }
    }
  }

  void check_constants() {
    std::map<std::string, std::string> wanted;  // name to origin
    std::set<std::string> schemes;
    for_parts([&](const Part& part) {
      for (const auto& [name, axis] : part.axes) {
        if (name == "scheme") schemes.insert(axis.values.begin(), axis.values.end());
        if (name.starts_with(kSetPrefix)) wanted[name.substr(kSetPrefix.size())] = axis.origin;
      }
    });
    std::set<std::string> known;
    for (const std::string& scheme : schemes) {
      for (const auto& constant : sources_->catalogue.find(scheme).let)
        known.insert(constant.first);
    }
    for (const auto& [name, origin] : wanted) {
      if (known.contains(name)) continue;
      throw InputError(fmt::format("{}: no scheme of this study has a constant '{}'{}", origin,
                                   name, did_you_mean(name, {known.begin(), known.end()})));
    }
  }

  void add_part(const Part& part) {
    Choices origins;
    for (const auto& [name, axis] : part.axes) {
      const Option* option = find_option(name);
      if (!option) continue;
      if (axis.values != std::vector{option->fallback} &&
          axis.values != std::vector{std::string(kDefault)}) {
        origins_.try_emplace(name, axis.origin);
      }
      origins[name] = axis.origin;
    }
    const auto count = static_cast<size_t>(combinations(part.axes));
    for (size_t index = 0; index < count; ++index) {
      Choices typed = combination(part.axes, index);
      sources_->inputs.load_data(typed, origins);
      for (const std::string& note : sources_->inputs.notes_on(typed)) {
        if (noted_.insert(note).second) grid_.notes.push_back(note);
      }
      add_run(part.label, std::move(typed));
    }
  }

  void add_run(const std::string& label, Choices typed) {
    Resolved resolved = resolve(typed, *sources_);
    check_together(resolved);
    if (study_.is_to_be_run) check_sizes(resolved.options);
    resolved.options.model.scheme = compiled(typed);
    for (const auto& option : resolved.effective) effective_.insert(option.first);
    if (resolved.options.training.steps == 0) find_what_needs_steps(typed, resolved.options);
    changed_.insert(resolved.changed.begin(), resolved.changed.end());
    const std::string hash = hash_of(resolved.changed, *sources_);
    const std::string name = readable_name(resolved.changed) + "-" + hash;
    const auto [first, added] = labels_.try_emplace(name, label);
    if (!added && first->second == label) return;
    (added ? grid_.runs : grid_.repeats)
        .push_back({sources_, label, std::move(typed), std::move(resolved.effective),
                    resolved.options, hash, name});
    if (added) {
      equal_runs_.add(resolved, grid_.runs);
    } else if (shared_.emplace(label, first->second).second) {
      const auto quoted = [](const std::string& text) {
        return text.empty() ? "(no label)" : "'" + text + "'";
      };
      grid_.notes.push_back(fmt::format(
          "the variant {} repeats runs of {}; each is run only once, under the earlier label",
          quoted(label), quoted(first->second)));
    }
  }

  void find_what_needs_steps(const Choices& typed, const RunOptions& probe) {
    RunOptions trained = probe;
    trained.training.steps = kManySteps;
    for (const Option& option : option_table()) {
      if (!option.has_effect || !typed.contains(option.name)) continue;
      if (!option.has_effect(probe) && option.has_effect(trained)) need_steps_.insert(option.name);
    }
  }

  std::shared_ptr<const scheme::Scheme> compiled(const Choices& typed) {
    const scheme::Replacements replacements = replacements_in(typed);
    auto& scheme = schemes_[{typed.at("scheme"), replacements}];
    if (scheme) return scheme;
    scheme = scheme::compile(sources_->catalogue.find(typed.at("scheme")), replacements);
    const std::string gap = scheme->observation_gap();
    if (!gap.empty() && noted_.insert(gap).second) {
      grid_.notes.push_back(gap + "; set `observe` in the scheme to choose what is measured");
    }
    return scheme;
  }

  // With "--ffn 256 --width 32,64", ffn is given in both runs, although it is the default of one.
  void settle_given() {
    for (std::vector<RunSpec>* runs : {&grid_.runs, &grid_.repeats}) {
      for (RunSpec& run : *runs) {
        std::erase_if(run.given, [&](const auto& option) { return !changed_.contains(option); });
      }
    }
  }

  void note_what_is_unused() {
    std::vector<std::string> for_training;
    for (const auto& [name, origin] : origins_) {
      if (effective_.contains(name)) continue;
      if (need_steps_.contains(name)) {
        for_training.push_back(origin);
      } else {
        grid_.notes.push_back(origin + " has no effect on any run");
      }
    }
    if (!for_training.empty()) {
      grid_.notes.push_back(
          fmt::format("{} {} no effect on any run, because --steps is 0 and so nothing is trained",
                      listed(for_training), for_training.size() == 1 ? "has" : "have"));
    }
    const bool runs_own = std::ranges::any_of(grid_.runs, [&](const RunSpec& run) {
      return sources_->catalogue.is_own(run.typed.at("scheme"));
    });
    if (!study_.definitions.empty() && study_.parent == nullptr && study_.variants.empty() &&
        !runs_own && !study_.top.axes.contains("scheme")) {
      grid_.notes.push_back(
          fmt::format("the scheme '{}' is defined, but will not run unless you list it in --scheme "
                      "or the key `scheme`",
                      study_.definitions.front().name));
    }
  }

  const Study& study_;
  std::shared_ptr<Sources> sources_;
  Grid grid_;
  EqualRuns equal_runs_;
  std::map<std::pair<std::string, scheme::Replacements>, std::shared_ptr<const scheme::Scheme>>
      schemes_;
  std::unordered_map<std::string, std::string> labels_;   // by run name
  std::set<std::pair<std::string, std::string>> shared_;  // labels that have a run in common
  std::map<std::string, std::string> origins_;            // of the options that were given
  std::set<std::string> noted_;                           // what has been said of the models
  std::set<std::string> effective_;                       // options that change some run
  std::set<std::string> need_steps_;  // options that would change a probe if it trained
  std::set<std::pair<std::string, std::string>> changed_;  // values that are not some run's default
};

}  // namespace

Grid expand(const Study& study) { return Expansion(study).expand(); }

}  // namespace depthscope::options
