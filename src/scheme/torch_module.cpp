#include "scheme/torch_module.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "scheme/python.hpp"
#include "scheme/torch_pieces.hpp"

namespace depthscope::scheme {
namespace {

using Lines = std::vector<std::string>;

void extend(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

std::string indented(const Lines& lines, size_t levels) {
  std::string text;
  for (const std::string& line : lines) text += std::string(4 * levels, ' ') + line + "\n";
  return text;
}

std::string method(const std::string& signature, const Lines& body) {
  return fmt::format("\n    def {}:\n{}", signature, indented(body, 2));
}

// Only a line break ends a comment, and none of the text's own is kept.
std::string comment(std::string text) {
  constexpr size_t kColumns = 100;
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  std::istringstream words(text);
  Lines lines;
  for (std::string word; words >> word;) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > kColumns) lines.emplace_back("#");
    lines.back() += " " + word;
  }
  return indented(lines, 0);
}

// Empty where torch.nn has the norm.
std::string norm_class(const TorchOptions& options) {
  const std::string& kind = options.norm;
  if (kind == "rms" || (kind == "layer" && options.norm_has_bias)) return "";
  Lines parameters{"super().__init__()", "self.eps = eps",
                   kind == "scale" ? "self.weight = nn.Parameter(torch.tensor([math.sqrt(d)]))"
                                   : "self.weight = nn.Parameter(torch.ones(d))"};
  Lines body;
  if (kind == "scale") {
    body = {"x = nn.functional.normalize(x, dim=-1, eps=self.eps)"};
  } else if (kind == "dyt") {
    parameters.emplace_back("self.slope = nn.Parameter(torch.tensor([0.5]))");
    body = {"x = torch.tanh(self.slope * x)"};
  } else {
    body = {fmt::format("variance, mean = torch.var_mean(x, {}, correction=0, keepdim=True)",
                        kind == "batch"      ? "(0, 1)"
                        : kind == "instance" ? "1"
                                             : "-1"),
            "x = (x - mean) * torch.rsqrt(variance + self.eps)"};
  }
  const bool has_bias = options.norm_has_bias && kind != "scale";
  if (has_bias) parameters.emplace_back("self.bias = nn.Parameter(torch.zeros(d))");
  body.emplace_back(has_bias ? "return x * self.weight + self.bias" : "return x * self.weight");
  return fmt::format(
             "class Norm(nn.Module):\n    \"\"\"As --norm {}, for batches without padding.\"\"\"\n",
             kind) +
         method("__init__(self, d, eps)", parameters) + method("forward(self, x)", body);
}

class Module {
 public:
  Module(const Scheme& scheme, const TorchOptions& options)
      : scheme_(scheme), program_(scheme.program()), options_(options), python_(program_) {
    for (const std::string& name : program_.streams) state_.push_back(python_.identifier(name));
    if (program_.reads_earlier()) state_.emplace_back("earlier");
  }

  // The classes are written first, since they decide which variables and helpers are needed.
  std::string text(const Definition& definition) {
    const Lines classes{sublayer_class(), final_class(), stack_class()};
    Lines parts;
    if (scheme_.has_norm() && !norm_class(options_).empty()) parts.push_back(norm_class(options_));
    parts.push_back(place_class());
    using namespace torch_pieces;
    for (const auto& [needed, piece] :
         {std::pair(!program_.learned.empty(), kParameter),
          {has_gains() || program_.inner_norm || scheme_.scales_lr_by_matrix(), kMatrices},
          {has_gains(), kStart},
          {program_.inner_norm.has_value(), kOutProj},
          {python_.uses("per_token"), kPerToken},
          {python_.uses("rms"), kRms},
          {python_.uses("sinkhorn"), kSinkhorn},
          {python_.uses("append"), kAppend}}) {
      if (needed) parts.emplace_back(piece);
    }
    extend(parts, classes);
    const std::string code = fmt::to_string(fmt::join(parts, "\n\n"));
    const auto import_of = [&](const std::string& module) {
      return code.find(module + ".") != std::string::npos ? "import " + module + "\n" : "";
    };
    return fmt::format(
        "{}\n{}\n{}from dataclasses import dataclass\n\n{}from torch import nn\n\n\n{}", usage(),
        about(definition), import_of("math"), import_of("torch"), code);
  }

 private:
  bool has_gains() const {
    const auto is_given = [](const std::optional<Checked>& formula) { return formula.has_value(); };
    return std::ranges::any_of(program_.gains, is_given) ||
           std::ranges::any_of(program_.weight_stds, is_given);
  }
  bool has_scales() const {
    return program_.lr_scale || program_.adam_eps_scale || scheme_.scales_lr_by_matrix() ||
           std::ranges::any_of(program_.learned_formulas, [](const LearnedFormulas& learned) {
             return learned.lr_scale.has_value();
           });
  }
  std::string state() const { return fmt::to_string(fmt::join(state_, ", ")); }
  // ", name=value", or nothing.
  std::string keyword(const char* name, const std::optional<Checked>& formula) {
    return formula ? fmt::format(", {}={}", name, python_.number(*formula)) : "";
  }

  std::string usage() const {
    return fmt::format(torch_pieces::kUsage, python_.uses("d_ffn") ? ", d_ffn=2048" : "",
                       program_.embedding_gain ? ", embeddings=[my_embedding]" : "",
                       python_.uses("t") ? ", t=step" : "");
  }

  static std::string about(const Definition& definition) {
    std::string text = comment("Scheme: " + definition.name) + comment(definition.description);
    if (!definition.source.empty()) text += comment("Source: " + definition.source);
    Lines choices;
    for (const auto& [option, value] : definition.options) {
      if (option != "norm") choices.push_back(fmt::format("{} = {}", option, value));
    }
    if (choices.empty()) return text;
    return text + comment(fmt::format("It leaves to your modules: {}.", fmt::join(choices, ", ")));
  }

  std::string place_class() {
    Lines constants, properties;
    const auto property = [&](const std::string& name, const std::string& value) {
      properties.push_back(
          fmt::format("\n    @property\n    def {}(p):\n        return {}\n", name, value));
    };
    for (const int index : program_.constant_order) {
      const Checked& formula = program_.constants[index];
      const std::string& name = python_.identifier(program_.constant_names[index]);
      if (formula.nodes.back().op == Op::literal) {
        constants.push_back(fmt::format("{}: float = {}", name, python_.number(formula)));
      } else {
        property(name, python_.number(formula));
      }
    }
    Lines fields{
        "kind: str",        "l: int  # the block, from 1", "i: int  # the sublayer, from 1",
        "N: int  # blocks", "L: int  # sublayers",         "d: int"};
    const bool counts_stacks =
        python_.uses("N_enc") || python_.uses("N_dec") || python_.uses("two_stacks");
    const bool has_norm = scheme_.has_norm();
    const char* norm = !norm_class(options_).empty() ? "Norm"
                       : options_.norm == "rms"      ? "nn.RMSNorm"
                                                     : "nn.LayerNorm";
    for (const auto& [needed, field] : std::initializer_list<std::pair<bool, std::string>>{
             {python_.uses("d_ffn"),
              "d_ffn: int  # the feed-forward width, which Stack must be given"},
             {counts_stacks || python_.uses("is_encoder") || python_.uses("is_decoder"),
              "is_encoder: bool = False"},
             {counts_stacks, "other_blocks: int = 0  # in the other stack of an encoder-decoder"},
             {python_.uses("loops"), "loops: float = 1"},
             {python_.uses("t"), "t: int = 0  # the step"},
             {has_norm, fmt::format("norm: type = {}", norm)},
             {has_norm || scheme_.has_rms(), fmt::format("eps: float = {}", options_.eps)}}) {
      if (needed) fields.push_back(field);
    }
    for (const auto& [name, value] : {std::pair("N_enc", "p.N if p.is_encoder else p.other_blocks"),
                                      {"N_dec", "p.other_blocks if p.is_encoder else p.N"},
                                      {"two_stacks", "p.other_blocks > 0"},
                                      {"is_decoder", "not p.is_encoder"},
                                      {"is_attn", R"(p.kind == "attn")"},
                                      {"is_cross", R"(p.kind == "cross")"},
                                      {"is_ffn", R"(p.kind == "ffn")"}}) {
      if (python_.uses(name)) property(name, value);
    }
    extend(fields, constants);
    return fmt::format(
        "@dataclass\nclass Place:\n    \"\"\"The numbers that the rule reads.\"\"\"\n\n{}{}",
        indented(fields, 1), fmt::join(properties, ""));
  }

  std::string learned_value(int index, bool may_share) {
    const Learned& learned = program_.learned[index];
    const LearnedFormulas& formulas = program_.learned_formulas[index];
    Lines sizes;
    for (const Checked& size : formulas.sizes) sizes.push_back(python_.number(size));
    if (sizes.empty()) sizes.emplace_back(learned.vector ? "p.d" : "1");
    std::string init;
    if (formulas.init) {
      init = (scheme_.starts_by_entry(index) ? ", lambda j, k: " : ", ") +
             python_.number(*formulas.init);
    }
    const std::string value =
        fmt::format("parameter([{}]{}{}{})", fmt::join(sizes, ", "), init,
                    keyword("gain", formulas.gain), keyword("std", formulas.std));
    return may_share && learned.shared ? fmt::format("shared.setdefault({}, {})", index, value)
                                       : value;
  }

  // A norm or a learned value exists only in the sublayers that can reach it.
  Lines parameters_of(const Checked& rule) {
    const bool is_update = &rule == &program_.update;
    const Lines conditions = python_.conditions(rule);
    Lines lines;
    bool has_conditions = false;
    const auto create = [&](Op op, int index, const std::string& assignment, bool always) {
      Lines cases;
      for (size_t at = 0; at < rule.nodes.size(); ++at) {
        if (rule.nodes[at].op != op || rule.nodes[at].index != index) continue;
        always = always || conditions[at].empty();
        cases.push_back(conditions[at]);
      }
      if (!always) lines.push_back(fmt::format("if {}:", fmt::join(cases, " or ")));
      lines.push_back((always ? "self." : "    self.") + assignment);
      has_conditions = has_conditions || !always;
    };
    for (const Node& node : rule.nodes) {
      if (node.op != Op::norm) continue;
      create(Op::norm, node.index, Python::norm_name(node.index) + " = p.norm(p.d, eps=p.eps)",
             false);
    }
    for (int index = 0; index < std::ssize(program_.learned); ++index) {
      if (!rule.learned_read[index]) continue;
      const Learned& learned = program_.learned[index];
      create(Op::learned, index,
             python_.identifier(learned.name) + " = " + learned_value(index, is_update),
             is_update && learned.shared);
    }
    Lines numbers = has_conditions ? python_.fixed_numbers(rule) : Lines();
    extend(numbers, lines);
    return numbers;
  }

  Lines gains() {
    std::array<Lines, 2> by_kind;  // attention, feed-forward
    for (size_t matrix = 0; matrix < kMatrixNames.size(); ++matrix) {
      const std::string arguments =
          keyword("gain", program_.gains[matrix]) + keyword("std", program_.weight_stds[matrix]);
      if (arguments.empty()) continue;
      by_kind[static_cast<Matrix>(matrix) <= Matrix::o ? 0 : 1].push_back(
          fmt::format(R"(    start(f, "{}"{}))", kMatrixNames[matrix], arguments));
    }
    Lines lines;
    for (const int kind : {0, 1}) {
      if (!by_kind[kind].empty())
        lines.emplace_back(kind == 0 ? R"(if p.kind != "ffn":)" : R"(if p.kind == "ffn":)");
      extend(lines, by_kind[kind]);
    }
    return lines;
  }

  // `p = self.p` goes before lines that read it.
  static Lines with_place(Lines lines) {
    const bool reads = std::ranges::any_of(
        lines, [](const std::string& line) { return line.find("p.") != std::string::npos; });
    if (reads) lines.insert(lines.begin(), "p = self.p");
    return lines;
  }

  std::string scales_method(const Checked& rule) {
    if (!has_scales()) return "";
    const auto factor = [&](const std::optional<Checked>& formula) {
      return formula && &rule == &program_.update ? python_.number(*formula) : "1";
    };
    Lines lines{"lr, eps = " + factor(program_.lr_scale) + ", " + factor(program_.adam_eps_scale)};
    for (int index = 0; index < std::ssize(program_.learned); ++index) {
      const std::optional<Checked>& own = program_.learned_formulas[index].lr_scale;
      if (!own || !rule.learned_read[index]) continue;
      extend(lines,
             {fmt::format(R"(if name == "{}":)", python_.identifier(program_.learned[index].name)),
              "    lr *= " + python_.number(*own)});
    }
    for (size_t matrix = 0; matrix < kMatrixNames.size() && &rule == &program_.update; ++matrix) {
      const std::optional<Checked>& own = program_.matrix_lr_scales[matrix];
      if (!own) continue;
      extend(lines, {fmt::format(R"(layer = layer_of(self.f, "{}") if p.kind {} "ffn" else None)",
                                 kMatrixNames[matrix], Matrix(matrix) <= Matrix::o ? "!=" : "=="),
                     "if layer is not None and self.get_parameter(name) is layer.weight:",
                     "    lr *= " + python_.number(*own)});
    }
    lines.emplace_back("return lr, eps");
    return method("scales(self, name)", with_place(lines));
  }

  // For depthscope.watch, unless the statistics measure x itself. `p` is the sublayer's place.
  std::string observe_method() {
    if (scheme_.observed() == "x") return "";
    const Checked& rule = program_.observe;
    std::vector<size_t> streams;
    for (size_t s = 0; s < program_.streams.size(); ++s) {
      if (rule.streams_read[s]) streams.push_back(s);
    }
    Lines body = python_.statements(rule);
    if (std::ranges::count(rule.nodes, Op::norm, &Node::op) > 0) {
      body.insert(body.begin(),
                  fmt::format("plain_norm = nn.{}(p.d, {}, elementwise_affine=False)",
                              options_.norm == "layer" ? "LayerNorm" : "RMSNorm", options_.eps));
    }
    return fmt::format("\n    observed_streams = ({},)  # what depthscope.watch measures\n",
                       fmt::join(streams, ", ")) +
           method(fmt::format("observe(self, p, {}, *_)", state()),
                  program_.observes_as_final ? with_place(body) : body);
  }

  std::string sublayer_class() {
    Lines start{"super().__init__()", "self.f, self.p = f, p"};
    extend(start, parameters_of(program_.update));
    extend(start, gains());
    std::string hook;
    if (program_.inner_norm) {
      extend(start, {fmt::format("if {}:", python_.number(*program_.inner_norm)),
                     R"(    last = layer_of(f, "down" if p.kind == "ffn" else "o"))",
                     "    self.inner_norm = p.norm(last.in_features, eps=p.eps)",
                     "    expose_out_proj(f, last)",
                     "    last.register_forward_pre_hook(self.normalise)"});
      hook = method("normalise(self, _layer, inputs)", {"return self.inner_norm(*inputs)"});
    }
    Lines body = with_place(python_.statements(program_.update));
    body.push_back("return " + state());
    return "class Sublayer(nn.Module):" +
           method(shares() ? "__init__(self, f, p, shared)" : "__init__(self, f, p)", start) +
           method(fmt::format("forward(self, {}, arguments)", state()), body) + hook +
           scales_method(program_.update);
  }

  std::string final_class() {
    Lines start{"super().__init__()", "self.p = p"};
    extend(start, parameters_of(program_.final));
    return "class Final(nn.Module):" + method("__init__(self, p)", start) +
           method(fmt::format("forward(self, {})", state()),
                  with_place(python_.statements(program_.final))) +
           observe_method() + scales_method(program_.final);
  }

  bool shares() const { return std::ranges::any_of(program_.learned, &Learned::shared); }

  std::string stack_class() {
    Lines start{"super().__init__()", "N, L = len(blocks), sum(map(len, blocks))",
                "self.sublayers = nn.ModuleList()", "for l, block in enumerate(blocks, 1):"};
    if (shares()) start.emplace_back("    shared = {}");
    extend(start, {"    for kind, f in block.items():",
                   "        p = Place(kind, l, len(self.sublayers) + 1, N, L, d, **numbers)",
                   fmt::format("        self.sublayers.append(Sublayer(f, p{}))",
                               shares() ? ", shared" : ""),
                   "self.final = Final(p)"});
    if (program_.embedding_gain) {
      extend(start, {"p = self.sublayers[0].p", "for embedding in embeddings:",
                     "    embedding.weight.detach().mul_(" +
                         python_.number(*program_.embedding_gain) + ")"});
    }
    Lines body;
    for (size_t s = 1; s < program_.streams.size(); ++s) body.push_back(state_[s] + " = x");
    if (program_.reads_earlier()) body.emplace_back("earlier = x.unsqueeze(-2)");
    if (program_.stream_count) {
      extend(body, {"p = self.final.p", fmt::format("x = torch.stack([x] * int({}), -2)",
                                                    python_.number(*program_.stream_count))});
    }
    // The constants are written last, but may be the only ones to read t.
    for (const Checked& constant : program_.constants) python_.number(constant);
    const bool reads_step = python_.uses("t");
    body.emplace_back("for sublayer in self.sublayers:");
    if (reads_step) body.emplace_back("    sublayer.p.t = t");
    extend(body,
           {fmt::format("    {0} = sublayer({0}, arguments.get(sublayer.p.kind, {{}}))", state()),
            fmt::format("return self.final({})", state())});
    return "class Stack(nn.Module):" +
           method(fmt::format("__init__(self, blocks, d, {}**numbers)",
                              program_.embedding_gain ? "embeddings, " : ""),
                  start) +
           method(fmt::format("forward(self, x, {}**arguments)", reads_step ? "t, " : ""), body) +
           std::string(has_scales() ? torch_pieces::kParameterGroups : "");
  }

  const Scheme& scheme_;
  const Program& program_;
  const TorchOptions& options_;
  Python python_;
  Lines state_;  // what a sublayer hands on
};

}  // namespace

std::string torch_module(const Definition& definition, const Replacements& replacements,
                         const TorchOptions& options) {
  const std::shared_ptr<const Scheme> scheme = compile(definition, replacements);
  return Module(*scheme, options).text(definition);
}

}  // namespace depthscope::scheme
