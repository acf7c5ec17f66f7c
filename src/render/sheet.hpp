// A table whose cells have been put into words, and the layouts that write it.
#pragma once

#include <ostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace depthscope::render {

// Numbers are set right and the others left. A name is the user's text, so a layout never typesets
// what looks like a number in it.
enum class Content { numbers, words, names };

struct SheetColumn {
  std::string heading;  // '\n' breaks it
  std::vector<std::string> cells = {};
  Content content = Content::numbers;
  bool identifies = false;     // it tells the rows apart, so every part of a wide table repeats it
  std::set<size_t> best = {};  // the rows whose cell is bold

  bool is_text() const { return content != Content::numbers; }
};

struct Title {
  std::string words;
  std::string name = {};  // the user's text, which follows the words
};

struct Sheet {
  Title title;
  std::vector<SheetColumn> columns;  // the first has the rows' names
  std::string legend;

  size_t rows() const { return columns.front().cells.size(); }
};

using Statements = std::vector<std::pair<std::string, std::string>>;  // a name, and its sentences

// A part of the answer.
struct Finding {
  std::string conclusion, evidence;
  std::vector<std::string> figures = {};  // those that show it, by the names that `plot` gives them
};

struct Layout {
  void (*paragraph)(std::ostream& out, const std::string& text);
  void (*sheet)(std::ostream& out, const Sheet& sheet);
  void (*statements)(std::ostream& out, const Title& title, const Statements& lines);
  void (*findings)(std::ostream& out, const std::vector<Finding>& findings);
  // In a document, a table is read by itself: it has a whole legend, and its best values are bold.
  bool is_document;
};

extern const Layout kTerminal;  // text_layout.cpp
extern const Layout kMarkdown;  // markdown_layout.cpp
extern const Layout kLatex;     // latex_layout.cpp
extern const Layout kWorded;    // json_layout.cpp

}  // namespace depthscope::render
