// A diagnosis in words.
#pragma once

#include "diagnosis/diagnosis.hpp"

namespace depthscope::diagnosis {

struct Account {
  std::string evidence;  // sentences, as is `advice`
  std::string gaps;      // what a watched run did not give the diagnosis; the evidence ends with it
  std::string onset;     // a sentence; the evidence has it too
  std::string advice, flags;
  // These are clauses, joined by semicolons.
  std::string first_sign, events;
  std::string warnings;                  // the signs of a run that has not failed
  std::string signs;                     // the names of the first three, and of a router's
  std::vector<std::string> of_rounding;  // those that come from 16-bit arithmetic

  std::string reason() const { return advice.empty() ? evidence : evidence + " " + advice; }
};

// It follows a loss in a sentence, and is empty if the file has no `baseline_loss`.
std::string baseline_clause(double baseline_loss);

// "lr=1e-4, at least 300 steps" from "--lr 1e-4 --steps 300", since a watched run has no flags.
std::string as_settings(const std::string& flags);

Account account_of(const Symptoms& run, const Diagnosis& diagnosis);

}  // namespace depthscope::diagnosis
