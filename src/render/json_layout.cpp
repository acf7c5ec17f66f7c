// What people read, as a JSON object on each line, for a program that makes a page of it.
#include <nlohmann/json.hpp>

#include "render/sheet.hpp"

namespace depthscope::render {
namespace {

using Json = nlohmann::ordered_json;

void write_line(std::ostream& out, const Json& part) {
  out << part.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void write_json_paragraph(std::ostream& out, const std::string& text) {
  write_line(out, {{"paragraph", text}});
}

void write_json_sheet(std::ostream& out, const Sheet& sheet) {
  Json columns = Json::array();
  for (const SheetColumn& column : sheet.columns) {
    columns.push_back({{"heading", column.heading}, {"cells", column.cells}});
  }
  write_line(out, {{"title", sheet.title.words + sheet.title.name},
                   {"columns", columns},
                   {"legend", sheet.legend}});
}

void write_json_statements(std::ostream& out, const Title& title, const Statements& lines) {
  write_line(out, {{"title", title.words + title.name}, {"statements", lines}});
}

void write_json_findings(std::ostream& out, const std::vector<Finding>& findings) {
  Json all = Json::array();
  for (const Finding& finding : findings) {
    all.push_back({{"conclusion", finding.conclusion},
                   {"evidence", finding.evidence},
                   {"figures", finding.figures}});
  }
  write_line(out, {{"findings", all}});
}

}  // namespace

const Layout kWorded{write_json_paragraph, write_json_sheet, write_json_statements,
                     write_json_findings, true};

}  // namespace depthscope::render
