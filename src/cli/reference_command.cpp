#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/commands.hpp"
#include "cli/reference/page.hpp"

namespace depthscope::cli {
namespace {

constexpr std::pair<const char*, Page (*)()> kPages[] = {{"options", options_page},
                                                         {"statistics", statistics_page},
                                                         {"diagnosis", diagnosis_page},
                                                         {"columns", columns_page},
                                                         {"schemes", schemes_page},
                                                         {"families", families_page},
                                                         {"other-frameworks", frameworks_page}};

Usage reference_usage() {
  return {
      "depthscope reference [PAGE]\n\n"
      "Prints a page of the reference as Markdown. Without a PAGE, it lists the pages.",
      {},
      "  depthscope reference statistics\n"
      "  depthscope reference other-frameworks | grep n_layer\n"};
}

int show_reference(const Arguments& arguments) {
  if (arguments.positional.size() > 1) throw InputError("reference takes only one PAGE");
  std::vector<std::string> names;
  for (const auto& page : kPages) names.emplace_back(page.first);
  if (arguments.positional.empty()) {
    for (const std::string& name : names) std::cout << name << "\n";
  } else {
    std::cout << kPages[one_of("the page", arguments.positional[0], names)].second().markdown();
  }
  return 0;
}

}  // namespace

Command reference_command() {
  return {"reference", "print a page of the reference, such as the definitions of the statistics",
          reference_usage, show_reference};
}

}  // namespace depthscope::cli
