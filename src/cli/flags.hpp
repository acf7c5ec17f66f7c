// A subcommand's flags: declared as data, then parsed and shown as help.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace depthscope::cli {

struct Flag {
  std::string name;           // "out", or "out,o" with a short form
  std::string value;          // what help shows for its value, "DIR"; empty if it takes none
  std::string help;           // what follows a line break is left out of the short help
  std::string fallback = {};  // its default, in words
  std::string heading = {};   // starts a new section of the help
  std::string values = {};    // those that it takes, if `help` does not say
  std::string bare = {};      // if not empty, the value may be left out, and is then this
  bool is_rare = false;       // the short help leaves it out

  std::string long_name() const { return name.substr(0, name.find(',')); }
};

struct Usage {
  std::string synopsis;  // "depthscope export PATH... [options]", then what it does
  std::vector<Flag> flags;
  std::string examples;  // indented lines
};

struct Arguments {
  std::vector<std::string> typed;
  std::vector<std::string> positional;
  std::map<std::string, std::vector<std::string>> flags;  // each time it was given

  bool has(const std::string& flag) const { return flags.contains(flag); }
  // For a flag that takes one value; giving it twice is an InputError.
  std::string value(const std::string& flag, const std::string& fallback = "") const;
  // The same, folded, and one of `allowed`, the first by default.
  std::string choice(const std::string& flag, const std::vector<std::string>& allowed) const;
  // The items of a comma list; a flag given again adds to them.
  std::vector<std::string> list(const std::string& flag) const;
};

// Prints the help and returns nothing for --help and --help-all. Flags are never guessed from a
// prefix: an unknown one is an InputError with a suggestion.
std::optional<Arguments> parse_flags(const std::vector<std::string>& args, const Usage& usage);

}  // namespace depthscope::cli
