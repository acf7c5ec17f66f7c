// Text for pdflatex without any package, in its default font encoding.
#pragma once

#include <string>

namespace depthscope::render {

// Every character stands for itself. One that pdflatex cannot print is named: [U+6DF1].
std::string latex_name(const std::string& text);

// The same, with numbers typeset: -0.5 gets a minus sign, and 1e-4 a power of ten.
std::string latex_words(const std::string& text);

// Estimates, a little generously, how wide the text is printed, in ems.
double printed_width(const std::string& text);

}  // namespace depthscope::render
