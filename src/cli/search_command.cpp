#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/carrying_out.hpp"
#include "cli/commands.hpp"
#include "cli/study_flags.hpp"
#include "cli/study_request.hpp"
#include "render/printer.hpp"
#include "search/run_searches.hpp"
#include "study/signals.hpp"

namespace depthscope::cli {
namespace {

using search::Search;

Usage search_usage() {
  std::vector<Flag> flags{
      {"find", "lr|depth",
       "`lr` finds the best and the largest stable learning rate, each to within a factor of 2. "
       "`depth` finds the deepest network that is not dead or unstable, to within 10% or one block."
       "\nThe lowest and highest value of the searched option set the range, which by default is "
       "1e-5 to 1 for `lr` (1e-3 to 100 with SGD) and 1 to 1,024 for `depth`. With a single value, "
       "`depth` searches up to it, and `lr` searches the default range. Variants with different "
       "labels are separate searches.",
       "", "The search"},
      {"format", "NAME", "The output format: table, csv, json, latex, markdown or worded.",
       "table"}};
  for (const Flag& flag : study_flags()) flags.push_back(flag);
  return {
      "depthscope search --find lr|depth --steps N [STUDY.toml] [options]\n\n"
      "Finds the limits of training with fewer runs than a grid needs. It takes the options of\n"
      "`run`, and makes a separate search for each combination of the other options' values.\n"
      "The lowest and highest value of --lr or --depth set the range. By default that is 1e-5..1\n"
      "for the learning rate (1e-3..100 for SGD), and 1..1024 for the depth.\n"
      "A run is given up once it is certain to fail.\n"
      "Repeat the command to resume an interrupted search.",
      flags,
      "  depthscope search --find lr --depth 12,48 --steps 100 --out rates\n"
      "  depthscope search --find depth --depth 2..256 --steps 60 --lr 1e-3 --out depths\n"
      "  depthscope search study.toml --find lr --seed 0..2 --shard 0/4\n"};
}

int find_limits(const Arguments& arguments) {
  if (!arguments.has("find")) throw InputError("search needs --find lr or --find depth");
  const std::string option = arguments.choice("find", {"lr", "depth"});
  const std::string format = arguments.choice("format", render::format_names());
  StudyRequest request = study_request(
      arguments, [&](options::Study& study) { search::keep_range_ends(study, option); });
  request.settings.command = command_line("search", arguments.typed);
  request.runs.insert(request.runs.end(), request.repeats.begin(), request.repeats.end());
  std::vector<Search> searches = search::make_searches(request.runs, option, request.settings);

  if (searches.empty()) std::cerr << "depthscope: this shard has no setting to search\n";

  const search::Effort effort = search::run_searches(searches, request.settings, request.memory);
  if (study::stop_requested()) {
    return report_interruption(counted(int64_t(effort.runs), "run") + " done", effort.saved_work,
                               request.settings);
  }
  std::signal(SIGPIPE, SIG_DFL);  // `search | head` ends quietly

  std::vector<search::Searched> found;
  found.reserve(searches.size());
  for (const Search& one : searches) found.push_back(one.so_far());
  const search::SearchResults results = search::search_results(option, found);
  const render::Table& table = results.table;
  if (const render::Layout* layout = render::layout_of(format)) {
    search::write_search_text(std::cout, option, results, *layout);
  }
  if (format == "csv") render::write_csv(std::cout, table);
  if (format == "json") {
    std::cout << "{\n  \"search\": ";
    render::write_json(std::cout, table);
    std::cout << ",\n  \"notes\": " << render::json_list(results.notes) << "\n}\n";
  }
  const auto failed = std::ranges::count_if(searches, &Search::has_failed);
  if (failed == 0) return 0;
  std::cerr << fmt::format("depthscope: {} of {} searches ended early, because a run failed\n",
                           failed, searches.size());
  return 1;
}

}  // namespace

Command search_command() {
  return {"search",
          "find the best and the largest stable learning rate, or the greatest stable depth",
          search_usage, find_limits};
}

}  // namespace depthscope::cli
