// What defines the run in a file, whichever command wrote it.
#pragma once

#include <set>
#include <string>

#include "options/run_spec.hpp"
#include "store/reader.hpp"

namespace depthscope::report {

struct StoredRun {
  // The options that differ from their defaults, and the constants from the scheme's own.
  options::Choices changed;
  // The others, where the default depends on the run: ffn, the scheme's norm, "set.alpha", …
  options::Choices implied;
  std::set<std::string> idle;    // the options that have no effect on this run
  std::string definition;        // a digest of the scheme's formulas
  bool outdated = false;         // the built-in scheme of that name now computes something else
  bool one_stream = true;        // the scheme has none but x
  bool misses_head = false;      // its statistics do not see what reaches the head
  std::string alterations = {};  // the flags that make a pretrained model another than was released
};

StoredRun read_stored_run(const store::Reader& file);

// By today's rules, which allow for noise where those of an older file did not. That of a run which
// is not complete is the one in its file.
std::string current_verdict(const store::Reader& file);

// The attribute of that name, with a hash added if it is that of an outdated built-in scheme.
std::string scheme_id(const store::Reader& file);

// The option's attribute, or its default if the option is newer than the file.
store::Attribute stored_value(const store::Reader& file, const options::Option& option);

}  // namespace depthscope::report
