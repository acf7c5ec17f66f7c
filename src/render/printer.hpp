// Prints the rows of a Table for people, with a title and a legend, in any layout.
#pragma once

#include <ostream>
#include <set>
#include <string>
#include <vector>

#include "render/sheet.hpp"
#include "render/shown.hpp"

namespace depthscope::render {

// The values of --format for `compare` and `search`, the default first.
std::vector<std::string> format_names();
// Null for the formats that programs read.
const Layout* layout_of(const std::string& format);

class Printer {
 public:
  Printer(std::ostream& out, const Layout& layout) : out_(out), layout_(layout) {}

  void paragraph(const std::string& text);
  // The rows' names, which are their first cells, then those of `columns` that are not empty, then
  // a legend with `remarks`.
  void section(const std::string& title, const Table& rows, const std::vector<Shown>& columns,
               const std::vector<std::string>& remarks = {});
  void findings(const std::vector<Finding>& findings);
  // A name and its sentences on each line, without headings.
  void statements(const Title& title, const Statements& lines);

 private:
  std::ostream& next_part();
  std::string legend_of(const std::vector<std::string>& sentences);

  std::ostream& out_;
  const Layout& layout_;
  const char* lead_ = "";
  std::set<std::string> explained_;  // the sentences that need not be said again
};

}  // namespace depthscope::render
