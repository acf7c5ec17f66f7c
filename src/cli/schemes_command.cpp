#include <fmt/format.h>

#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/commands.hpp"
#include "cli/study_request.hpp"
#include "options/architecture.hpp"
#include "options/option.hpp"
#include "options/study.hpp"
#include "scheme/listing.hpp"
#include "scheme/torch_module.hpp"

namespace depthscope::cli {
namespace {

struct Request {
  std::string name, study;  // either may be empty
};

Request request_of(const Arguments& arguments) {
  Request request;
  for (const std::string& word : arguments.positional) {
    const bool is_file = folded(word).ends_with(".toml");
    std::string& field = is_file ? request.study : request.name;
    if (!field.empty()) {
      throw InputError(fmt::format("schemes takes only one {}, but '{}' is a second one",
                                   is_file ? "study file" : "NAME", word));
    }
    field = word;
  }
  return request;
}

// Read as `run` reads the option of this name.
std::string option_value(const Arguments& arguments, const std::string& name,
                         const std::string& fallback) {
  return options::canonical(options::find_option(name)->domain, arguments.value(name, fallback),
                            "--" + name);
}

scheme::Context context_of(const Arguments& arguments) {
  RunOptions run;
  for (const auto& [name, fallback] : {std::pair("depth", "100"), {"arch", "decoder"}}) {
    options::store_value(*options::find_option(name), option_value(arguments, name, fallback), run);
  }
  run.model.encoder_depth = run.model.depth;
  return context_of(run);
}

scheme::Replacements replacements_of(const Arguments& arguments,
                                     const scheme::Definition& definition) {
  options::Axes axes;
  for (const std::string& typed :
       arguments.has("set") ? arguments.flags.at("set") : std::vector<std::string>()) {
    options::add_constants(axes, typed);
  }
  scheme::Replacements replacements;
  for (const auto& [key, axis] : axes) {
    const std::string name = key.substr(options::kSetPrefix.size());
    if (!definition.let.contains(name)) {
      throw InputError(fmt::format("--set: {} has no constant '{}'", definition.name, name));
    }
    if (axis.values.size() > 1)
      throw InputError(fmt::format("--set {} takes one value here", name));
    replacements[name] = axis.values.front();
  }
  return replacements;
}

// A flag comes before the scheme's own choice, as in a run.
scheme::TorchOptions torch_options(const Arguments& arguments,
                                   const scheme::Definition& definition) {
  const auto value = [&](const std::string& name) {
    const auto own = definition.options.find(name);
    return option_value(
        arguments, name,
        own != definition.options.end() ? own->second : options::find_option(name)->fallback);
  };
  return {value("norm"), value("bias") != "off", std::stod(value("eps"))};
}

Usage schemes_usage() {
  return {
      "depthscope schemes [NAME] [STUDY.toml] [options]\n\n"
      "A scheme says how a sublayer combines its residual branch, skip connection and norms.\n"
      "This lists the built-in schemes, and those of a study file, with their formulas and\n"
      "constants. With a NAME, it prints that scheme's whole definition and the paper it comes\n"
      "from, ready to paste into a study file and edit. With --torch, it prints a PyTorch module.",
      {{"depth", "N", "The number of blocks for which constants are computed.", "100"},
       {"arch", "NAME", "The architecture: decoder, encoder or encoder-decoder.", "decoder"},
       {"set", "NAME=V", "Replace a constant of the named scheme."},
       {"torch", "", "Print a PyTorch module that wraps your attention and feed-forward modules."},
       {"norm", "NAME", "With --torch, the kind of norm, as in `run`."},
       {"bias", "NAME", "With --torch, `off` removes the bias from the norms."},
       {"eps", "X", "With --torch, the norms' epsilon."}},
      "  depthscope schemes --depth 1000\n"
      "  depthscope schemes deepnorm --arch encoder-decoder --depth 500\n"
      "  depthscope schemes deepnorm >> study.toml\n"
      "  depthscope schemes mhc --torch --set n=8 --norm rms > mhc.py\n"
      "  depthscope schemes mine study.toml --torch > mine.py\n"};
}

int show_schemes(const Arguments& arguments) {
  const Request request = request_of(arguments);
  for (const char* flag : {"norm", "bias", "eps"}) {
    if (arguments.has(flag) && !arguments.has("torch")) {
      throw InputError(fmt::format("--{} needs --torch", flag));
    }
  }
  const scheme::Catalogue catalogue(request.study.empty()
                                        ? std::vector<scheme::Definition>()
                                        : read_study_file(request.study).definitions);
  const scheme::Context context = context_of(arguments);
  if (request.name.empty()) {
    for (const char* flag : {"torch", "set"}) {
      if (arguments.has(flag))
        throw InputError(fmt::format("--{} needs the NAME of a scheme", flag));
    }
    std::cout << scheme::list_schemes(catalogue, context);
    return 0;
  }
  const scheme::Definition& definition = catalogue.find(request.name);
  const scheme::Replacements replacements = replacements_of(arguments, definition);
  // The module has any width, so only what does not depend on that is checked.
  scheme::compile(definition, replacements)->stream_count(context);
  std::cout << (arguments.has("torch") ? scheme::torch_module(definition, replacements,
                                                              torch_options(arguments, definition))
                                       : scheme::pasteable(definition, context, replacements));
  return 0;
}

}  // namespace

Command schemes_command() {
  return {"schemes", "list the residual schemes, such as Pre-LN, with their formulas and constants",
          schemes_usage, show_schemes};
}

}  // namespace depthscope::cli
