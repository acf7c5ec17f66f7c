// What the reference says of the families, in types that need no JSON library.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace depthscope::hub {

struct FamilySummary {
  std::string name, description;
  std::map<std::string, std::string> options;  // those that all its models share
  std::map<std::string, std::string> keys;     // a key of the config, and the option that it sets
};

std::vector<FamilySummary> family_summaries();

}  // namespace depthscope::hub
