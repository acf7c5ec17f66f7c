// What a run file says of its run, in one form whichever program or version wrote it.
#pragma once

#include <set>

#include "options/run_spec.hpp"
#include "store/reader.hpp"

namespace depthscope::runs {

struct Header {
  // With one for each option of the setting, and with defaults for the optional ones.
  std::map<std::string, store::Attribute> attributes;
  options::Choices setting;      // the options and constants that have an effect
  std::set<std::string> chosen;  // those of them that are not left at their defaults
  // Where an earlier version's run differs from today's. Each has {} in place of "3 runs".
  std::vector<const char*> corrections = {};

  bool is_watched() const { return number("watched") > 0; }
  bool is_under_way() const { return is_watched() && text("status") == "running"; }
  bool was_given_up() const { return !is_watched() && text("status") == "stopped"; }  // by a search
  // A watched run is judged by the steps that it has so far.
  bool can_be_judged() const {
    return is_watched() || was_given_up() || text("status") == "complete";
  }
  double number(const std::string& attribute) const;     // none if it is missing
  std::string text(const std::string& attribute) const;  // of a number too; empty if it is missing
};

// docs/run-file.md has the least that a file must hold.
Header read_header(const store::Reader& file);

}  // namespace depthscope::runs
