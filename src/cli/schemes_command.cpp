#include "cli/schemes_command.hpp"

#include <fmt/format.h>

#include <iostream>

#include "base/error.hpp"
#include "cli/flags.hpp"
#include "options/architecture.hpp"
#include "options/option.hpp"
#include "scheme/listing.hpp"

namespace depthscope::cli {
namespace {

// Read as `run` reads the option of this name.
std::string option_value(const Arguments& arguments, const std::string& name,
                         const std::string& fallback) {
  return options::canonical(options::find_option(name)->domain, arguments.value(name, fallback),
                            "--" + name);
}

}  // namespace

int schemes_command(const std::vector<std::string>& args) {
  const Usage usage{
      "depthscope schemes [NAME] [options]\n\n"
      "Lists the built-in schemes with their rules and constants. With a NAME, prints that\n"
      "scheme's whole definition and source, ready to paste into a study file and edit.",
      {{"depth", "N", "blocks in each stack, for the constants (default 100)"},
       {"arch", "A", "decoder (default), encoder or encoder-decoder"}},
      "  depthscope schemes --depth 1000\n"
      "  depthscope schemes deepnorm --arch encoder-decoder --depth 500\n"
      "  depthscope schemes deepnorm >> study.toml\n"};
  const std::optional<Arguments> arguments = parse_flags(args, usage);
  if (!arguments) return 0;
  if (arguments->positional.size() > 1) {
    throw InputError(
        fmt::format("schemes takes one NAME, and '{}' is a second", arguments->positional[1]));
  }
  RunOptions run;
  for (const auto& [name, fallback] : {std::pair("depth", "100"), {"arch", "decoder"}}) {
    options::store_value(*options::find_option(name), option_value(*arguments, name, fallback),
                         run);
  }
  run.model.encoder_depth = run.model.depth;
  const scheme::Context context = context_of(run);
  std::cout << (arguments->positional.empty()
                    ? scheme::list_builtins(context)
                    : scheme::pasteable_builtin(arguments->positional[0], context));
  return 0;
}

}  // namespace depthscope::cli
