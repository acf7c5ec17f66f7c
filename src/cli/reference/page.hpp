// The pages of the reference, each made from the declarations of what it describes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace depthscope::cli {

// A page of GitHub's Markdown. In its text, only `code` and links are markup.
class Page {
 public:
  using Cells = std::vector<std::string>;

  explicit Page(std::string_view title);

  Page& section(std::string_view title);
  Page& paragraph(std::string_view text);
  Page& listing(std::string_view language, std::string_view lines);
  Page& table(const Cells& headings);
  Page& row(const Cells& cells);

  const std::string& markdown() const { return markdown_; }

 private:
  std::string markdown_;
};

// Nothing stays nothing.
std::string as_code(std::string_view text);

Page options_page();
Page statistics_page();
Page diagnosis_page();
Page columns_page();
Page schemes_page();
Page families_page();
Page frameworks_page();

}  // namespace depthscope::cli
