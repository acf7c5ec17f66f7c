#include <fmt/format.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/commands.hpp"
#include "cli/unreadable.hpp"
#include "export/export.hpp"
#include "options/option.hpp"
#include "store/folder.hpp"
#include "store/pending_file.hpp"

namespace depthscope::cli {
namespace {

namespace fs = std::filesystem;

Usage export_usage() {
  return {
      "depthscope export PATH... [options]\n\n"
      "Writes the statistics that runs recorded as one table. A PATH is a run file or a study\n"
      "folder. Each row starts with the run's name, label, verdict and the options that vary.",
      {{"table", "NAME",
        "`layers` has a row for each run, recorded step and sublayer, `steps` one for each run and "
        "training step, `parameters` one for each run, recorded step and parameter, and `runs` one "
        "for each run, with the attributes of its file.\nA statistic "
        "of the weight matrices has a column for each, such as matrix_grad_norm_q. A constant from "
        "--set has a column such as set.alpha, and scheme_id tells apart two definitions of one "
        "name.",
        "layers"},
       {"stat", "NAME,...",
        "Write only these statistics, or with --table runs only these attributes."},
       {"step", "STEP,...", "Write only these steps: first, last or a number."},
       {"all-options", "", "Write a column for every option, not only for those that vary."},
       {"format", "NAME",
        "The output format: csv or json.\nNumbers read back exactly. NaN, Inf and -Inf are strings "
        "in JSON, and a statistic that was not recorded is NaN. In CSV, an apostrophe comes before "
        "text that a spreadsheet would run as a formula.",
        "json if FILE ends in .json, else csv"},
       {"out,o", "FILE", "Write to this file, which appears only once it is complete.",
        "standard output"}},
      "  depthscope export results/demo --stat stream_variance --step first > variance.csv\n"
      "  depthscope export results/demo --table steps --out loss.csv\n"
      "  depthscope export results/demo --table runs --stat final_loss --format json\n"};
}

exports::StepChoice step_choice(const std::vector<std::string>& items) {
  const options::Domain step_numbers{options::Domain::Type::count, 0, 1e15};
  refuse_split_number(items, "--step");
  exports::StepChoice choice;
  for (const std::string& item : items) {
    if (folded(item) == "first") {
      choice.first = true;
    } else if (folded(item) == "last") {
      choice.last = true;
    } else {
      const std::string origin = "--step, if not first or last,";
      choice.numbers.push_back(std::stoll(options::canonical(step_numbers, item, origin)));
    }
  }
  return choice;
}

void export_to_file(const fs::path& path, const exports::Export& table) {
  if (fs::is_directory(path) || folded(path.extension().string()) == ".h5") {
    throw InputError(fmt::format(
        "--out '{}' must name a CSV or JSON file, not a folder or a run file", path.string()));
  }
  const auto write = [&](const fs::path& target) {
    std::ofstream out(target, std::ios::binary);
    table.write(out);
    out.close();
    if (!out) {
      throw std::system_error(errno, std::generic_category(),
                              fmt::format("cannot write '{}'", path.string()));
    }
  };
  if (fs::is_other(path)) return write(path);  // a pipe or a device, which must not be replaced
  store::PendingFile pending(fs::is_symlink(path) ? fs::weakly_canonical(path) : path);
  store::remove_stale_temporaries(pending.temporary().parent_path());
  write(pending.temporary());
  pending.commit();
}

int export_files(const Arguments& arguments) {
  if (arguments.positional.empty()) throw InputError("export needs a run file or a study folder");

  const fs::path out = arguments.value("out", "-");
  const std::string table = arguments.choice("table", exports::kTableNames);
  const exports::ExportRequest request{
      .table = exports::ExportTable(one_of("--table", table, exports::kTableNames)),
      .stats = arguments.list("stat"),
      .steps = step_choice(arguments.list("step")),
      .all_options = arguments.has("all-options"),
      .json = arguments.has("format") ? arguments.choice("format", {"csv", "json"}) == "json"
                                      : folded(out.extension().string()) == ".json"};
  if (table == "runs" && arguments.has("step")) {
    throw InputError("--step does not apply to --table runs, which has one row per run");
  }
  const auto files = store::run_files({arguments.positional.begin(), arguments.positional.end()});

  std::signal(SIGPIPE, SIG_DFL);  // `export | head` ends quietly, even if the parent ignores it
  const exports::Export rows(files, request);
  out == "-" ? rows.write(std::cout) : export_to_file(out, rows);
  return report_unreadable(rows.unreadable());
}

}  // namespace

Command export_command() {
  return {"export", "write the recorded statistics as CSV or JSON", export_usage, export_files};
}

}  // namespace depthscope::cli
