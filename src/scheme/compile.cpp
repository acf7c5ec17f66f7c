// From a definition's texts to a Program.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/names.hpp"
#include "scheme/catalogue.hpp"
#include "scheme/checker.hpp"
#include "scheme/lexer.hpp"
#include "scheme/observation.hpp"
#include "scheme/variables.hpp"

namespace depthscope::scheme {
namespace {

constexpr size_t kMaxNameLength = 64;

// The first node that is `name`, or null.
const Node* mention_of(std::string_view name, const Syntax& syntax) {
  for (const Node& node : syntax.nodes) {
    if (node.op == Op::name && syntax.spelling(node.token) == name) return &node;
  }
  return nullptr;
}

class Compiler {
 public:
  Compiler(const Definition& definition, Program& program)
      : definition_(definition), program_(program) {}

  void run(const Replacements& replacements) {
    program_.name = definition_.name;
    if (!definition_.formulas.contains("update")) {
      refuse(definition_.origin, "update",
             "is missing; give a formula, such as \"x + f(norm(x))\", or name an existing scheme "
             "as `base`");
    }
    declare_streams();
    declare_learned();
    compile_constants(replacements);
    compile_stream_count();
    compile_rules();
    for (const Learned& learned : program_.learned) compile_learned(learned.name);
    compile_observe();
    for (size_t matrix = 0; matrix < kMatrixNames.size(); ++matrix) {
      program_.gains[matrix] = setting(fmt::format("gain.{}", kMatrixNames[matrix]));
      program_.weight_stds[matrix] = setting(fmt::format("std.{}", kMatrixNames[matrix]));
      program_.matrix_lr_scales[matrix] =
          setting(fmt::format("matrix_lr_scale.{}", kMatrixNames[matrix]));
    }
    program_.embedding_gain = setting("gain.embedding");
    program_.inner_norm = setting("inner_norm");
    program_.lr_scale = setting("lr_scale");
    program_.adam_eps_scale = setting("adam_eps_scale");
  }

 private:
  std::string label(const std::string& origin, std::string_view key) const {
    return fmt::format("{}{}define.{}.{}", origin, origin.empty() ? "" : ": ", definition_.name,
                       key);
  }
  [[noreturn]] void refuse(const std::string& origin, std::string_view key,
                           std::string_view cause) const {
    throw InputError(fmt::format("{}: {}", label(origin, key), cause));
  }
  Syntax parse_key(std::string_view key, const Formula& formula) const {
    return parse(label(formula.origin, key), formula.text);
  }

  std::optional<Checked> setting(const std::string& key) const {
    const auto found = definition_.formulas.find(key);
    if (found == definition_.formulas.end()) return std::nullopt;
    return check(parse_key(key, found->second), Role::setting, program_);
  }

  void limit(std::string_view key, size_t count, size_t most) const {
    if (count <= most) return;
    refuse(definition_.origin, key, fmt::format("has {} names; the limit is {}", count, most));
  }

  void declare(const std::string& name, const std::string& origin, std::string_view key) {
    if (!is_identifier(name) || name.size() > kMaxNameLength) {
      refuse(origin, key,
             fmt::format("'{}' is not a name: use up to {} ASCII letters, digits and '_', with no "
                         "digit first",
                         name, kMaxNameLength));
    }
    if (is_reserved(name) || !declared_.insert(name).second) {
      refuse(origin, key, fmt::format("'{}' is taken; choose another name", name));
    }
  }

  void declare_streams() {
    program_.streams = definition_.streams.value_or(std::vector<std::string>());
    limit("streams", program_.streams.size(), kMaxStreams - 1);
    for (const std::string& name : program_.streams) declare(name, definition_.origin, "streams");
    program_.streams.insert(program_.streams.begin(), "x");
  }

  void declare_learned() {
    limit("learn", definition_.learn.size(), kMaxLearned);
    for (const auto& [name, learned] : definition_.learn) {
      declare(name, learned.origin, "learn");
      program_.learned.push_back({.name = name,
                                  .vector = learned.vector,
                                  .shared = learned.shared,
                                  .rank = std::max(1, static_cast<int>(learned.sizes.size()))});
    }
  }

  // Refuses the first name in `formula` that changes with any of `reads`.
  static void need_fixed(const Checked& formula, unsigned reads, std::string_view cause) {
    for (const Node& node : formula.nodes) {
      if ((node.reads & reads) != 0) formula.refuse(node.token, cause);
    }
  }

  void compile_stream_count() {
    program_.stream_count = setting("stream_count");
    if (!program_.stream_count) return;
    need_fixed(*program_.stream_count, kReadsBlock | kReadsKind,
               "the number of streams must be the same in every sublayer");
  }

  // What neither rule mentions, as after overriding a base's, is no parameter.
  void compile_rules() {
    const auto given = definition_.formulas.find("final");
    const Syntax update = parse_key("update", definition_.formulas.at("update"));
    const Syntax final = parse_key("final", given != definition_.formulas.end()
                                                ? given->second
                                                : Formula{x_as_one_stream(program_), ""});
    check(update, Role::update, program_);  // while a misspelt name can still be suggested
    check(final, Role::final, program_);
    std::erase_if(program_.learned, [&](const Learned& learned) {
      return mention_of(learned.name, update) == nullptr &&
             mention_of(learned.name, final) == nullptr;
    });
    program_.update = check(update, Role::update, program_);
    program_.final = check(final, Role::final, program_);
    for (size_t i = 0; i < program_.learned.size(); ++i) {
      program_.learned[i].in_update = program_.update.learned_read[i];
    }
    for (const Checked* rule : {&program_.update, &program_.final}) {
      for (const Node& node : rule->nodes) {
        if (node.op != Op::matmul || rule->operand(node, 1).op != Op::learned) continue;
        program_.learned[rule->operand(node, 1).index].is_weight = true;
      }
    }
  }

  void compile_learned(const std::string& name) {
    const LearnedDefinition& learned = definition_.learn.at(name);
    const auto field = [&](const std::string& key, Role role) -> std::optional<Checked> {
      const auto found = learned.formulas.find(key);
      if (found == learned.formulas.end()) return std::nullopt;
      return check(parse_key("learn." + name + "." + key, found->second), role, program_);
    };
    LearnedFormulas formulas{{},
                             field("init", Role::start),
                             field("gain", Role::setting),
                             field("std", Role::setting),
                             field("lr_scale", Role::setting)};
    for (const Formula& size : learned.sizes) {
      formulas.sizes.push_back(
          check(parse_key("learn." + name + ".shape", size), Role::setting, program_));
      if (!learned.shared) continue;
      need_fixed(formulas.sizes.back(), kReadsKind,
                 "a block's sublayers share this value, so they must agree on its shape");
    }
    program_.learned_formulas.push_back(std::move(formulas));
  }

  void compile_observe() {
    const auto given = definition_.formulas.find("observe");
    program_.observes_as_final = given == definition_.formulas.end();
    const Formula formula =
        program_.observes_as_final ? Formula{default_observation(program_), ""} : given->second;
    program_.observe = check(parse_key("observe", formula), Role::observe, program_);
  }

  void compile_constants(const Replacements& replacements) {
    limit("let", definition_.let.size(), kMaxConstants);
    std::vector<Syntax> parsed;
    for (const auto& [name, formula] : definition_.let) {
      declare(name, formula.origin, "let");
      program_.constant_names.push_back(name);
      const auto given = replacements.find(name);
      if (given == replacements.end() || folded(given->second) == "default") {
        parsed.push_back(parse_key("let." + name, formula));
      } else {
        parsed.push_back(parse(fmt::format("--set {} for {}", name, program_.name), given->second));
      }
    }
    program_.constants.resize(parsed.size());
    std::vector<int> path;
    for (int index = 0; index < std::ssize(parsed); ++index) compile_constant(index, parsed, path);
  }

  // Depth first, so at most kMaxConstants deep. `path` holds the constants that wait for this one.
  void compile_constant(int index, const std::vector<Syntax>& parsed, std::vector<int>& path) {
    if (std::ranges::count(program_.constant_order, index) != 0) return;
    path.push_back(index);
    for (int other = 0; other < std::ssize(parsed); ++other) {
      const std::string& name = program_.constant_names[other];
      const Node* mention = mention_of(name, parsed[index]);
      if (mention == nullptr) continue;
      if (std::ranges::count(path, other) != 0) {
        parsed[index].refuse(mention->token, fmt::format("'{}' depends on itself", name));
      }
      compile_constant(other, parsed, path);
    }
    path.pop_back();
    program_.constants[index] = check(parsed[index], Role::constant, program_);
    program_.constant_order.push_back(index);
  }

  const Definition& definition_;
  Program& program_;
  std::set<std::string> declared_;
};

}  // namespace

std::shared_ptr<const Scheme> compile(const Definition& definition,
                                      const Replacements& replacements) {
  auto program = std::make_shared<Program>();
  Compiler(definition, *program).run(replacements);
  return std::make_shared<const Scheme>(std::move(program));
}

}  // namespace depthscope::scheme
