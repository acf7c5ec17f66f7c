// Text for a terminal of 100 columns, and the ways of breaking it that other layouts share.
#pragma once

#include <string>
#include <vector>

#include "render/sheet.hpp"

namespace depthscope::render {

inline constexpr size_t kLineWidth = 100;

using Lines = std::vector<std::string>;

// The columns that text takes up: two for a CJK character.
size_t display_width(const std::string& text);

// Control characters count as spaces, so a label can neither move the cursor nor end a line.
std::vector<std::string> words_of(std::string text);

// Breaks between words, and inside those that are too long.
Lines wrap(const std::string& text, size_t width);

Lines heading_lines(const std::string& heading, size_t width = kLineWidth);

// Empties each cell that repeats the one above it.
void blank_repeats(std::vector<std::string>& cells);

}  // namespace depthscope::render
