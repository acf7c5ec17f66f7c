// The declaration of a column, from which its place in CSV, JSON and printed tables all follow.
#pragma once

namespace depthscope::render {

// A mean is over seeds, and has the further columns NAME_low, NAME_high and NAME_n.
enum class Kind { text, number, arithmetic_mean, geometric_mean, mean_share };

struct Column {
  const char* name;
  Kind kind;
  const char* heading;      // for people; '\n' breaks it
  const char* meaning;      // a sentence that can stand in a legend
  const char* detail = "";  // further sentences, for the reference
};

}  // namespace depthscope::render
