// Run files with chosen values, so that what `compare` should say can be worked out by hand.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <numeric>

#include "compare/compare.hpp"
#include "render/cells.hpp"
#include "render/printer.hpp"
#include "scheme/catalogue.hpp"
#include "store/folder.hpp"
#include "store/writer.hpp"

namespace depthscope::compare {

using namespace render;

using ByStepAndLayer = std::function<double(int64_t step, int64_t layer)>;

struct MadeUpRun {
  std::string scheme = "deepnorm";
  int64_t depth = 4;
  int64_t seed = 0;
  double final_loss = 2;
  std::string verdict = "trained";  // as stored; `compare` goes by the losses
  double lr = 1e-3;
  int64_t steps = 20;
  std::string label = {};
  double model_update = 0.01;
  std::map<std::string, std::string> given = {};
  std::map<std::string, store::Attribute> attributes = {};  // replace the usual ones
  std::map<std::string, ByStepAndLayer> stats = {};         // likewise
  int64_t encoder_depth = 0;
};

class MadeUpStudy {
 public:
  MadeUpStudy() { std::filesystem::create_directories(folder_); }
  ~MadeUpStudy() { std::filesystem::remove_all(folder_); }

  // Its loss is 4 and then the final one, and has learnt below 3.8. Every step is recorded.
  // Like a file of format 2, it has neither `setting` nor vitals.
  void add(MadeUpRun run) {
    store::Writer file(folder_ / fmt::format("run-{}.h5", files_++));
    write_attributes(file, run);
    const int64_t rows = run.steps + 1;
    const int64_t layers =
        run.encoder_depth > 0 ? 2 * run.encoder_depth + 3 * run.depth : 2 * run.depth;
    for (const auto& [axis, size] :
         {std::pair("train_step", rows), {"step", rows}, {"layer", layers}}) {
      std::vector<int64_t> values(size);
      std::iota(values.begin(), values.end(), 0);
      file.axis(axis, values, axis);
    }
    const std::vector<const char*> matrices{"q", "k", "v", "o", "up", "down"};
    file.axis("matrix", matrices, "matrix");

    std::vector<double> loss(rows, run.final_loss);
    loss[0] = 4;
    file.dataset("loss", {"train_step"}, loss, "loss");
    file.dataset("step_lr", {"train_step"}, std::vector<double>(rows, run.lr), "rate");
    file.dataset("model_update", {"step"}, std::vector<double>(rows, run.model_update), "update");
    for (const char* stat :
         {"stream_variance", "stream_grad_norm", "token_similarity", "angular_distance"}) {
      run.stats.try_emplace(stat, [](int64_t, int64_t) { return 0.5; });
    }
    for (const auto& [stat, value] : run.stats) {
      std::vector<double> values;
      values.reserve(rows * layers);
      for (int64_t i = 0; i < rows * layers; ++i) values.push_back(value(i / layers, i % layers));
      file.dataset(stat, {"step", "layer"}, values, stat);
    }
    // Matrix m has (m + 1) / sqrt(depth).
    std::vector<double> by_matrix;
    by_matrix.reserve(rows * layers * 6);
    for (int64_t i = 0; i < rows * layers * 6; ++i)
      by_matrix.push_back((i % 6 + 1) / std::sqrt(run.depth));
    file.dataset("matrix_grad_norm", {"step", "layer", "matrix"}, by_matrix, "norm");
    file.commit();
  }

  const std::filesystem::path& folder() const { return folder_; }
  Comparison compared(const CompareOptions& options = {}) const {
    return compare_runs(store::run_files({folder_}), options);
  }
  Table table(const std::string& name, const CompareOptions& options = {}) const {
    return compared(options).tables.at(name);
  }

 private:
  static std::string definition_of(const std::string& name) {
    return scheme::is_builtin(name) ? scheme::to_toml(scheme::Catalogue().find(name))
                                    : fmt::format("[define.{}]\nupdate = 'x + f(x)'", name);
  }

  static void write_attributes(store::Writer& file, MadeUpRun run) {
    run.given.insert({{"scheme", run.scheme}, {"depth", std::to_string(run.depth)}});
    if (run.seed != 0) run.given["seed"] = std::to_string(run.seed);
    if (run.steps > 0)
      run.given.insert({{"steps", std::to_string(run.steps)}, {"lr", csv_number(run.lr)}});
    std::string given;
    for (const auto& [name, value] : run.given) {
      given += (given.empty() ? "{" : ", ") + json_text(name) + ": " + json_text(value);
    }
    run.attributes.insert({{"given", given + "}"},
                           {"scheme", run.scheme},
                           {"scheme_id", run.scheme},
                           {"definition", definition_of(run.scheme)},
                           {"label", run.label.empty() ? run.scheme : run.label},
                           {"status", "complete"},
                           {"verdict", run.verdict},
                           {"arch", run.encoder_depth > 0 ? "encoder-decoder" : "decoder"},
                           {"block_type", "transformer"},
                           {"init", "xavier"},
                           {"precision", "float32"},
                           {"depth", run.depth},
                           {"encoder_depth", run.encoder_depth},
                           {"width", int64_t{64}},
                           {"seed", run.seed},
                           {"steps", run.steps},
                           {"lr", run.lr},
                           {"final_loss", run.final_loss},
                           {"eval_loss", run.final_loss + 0.125},
                           {"baseline_loss", 4.0},
                           {"batch", int64_t{8}},
                           {"seq", int64_t{32}},
                           {"warmup", int64_t{0}},
                           {"qk_norm", "off"},
                           {"failure_pass", "forward"},
                           {"one_token_loss", 2.9},
                           {"seconds_per_step", 0.25},
                           {"sees_future", int64_t{0}},
                           {"failure_step", std::isnan(run.final_loss) ? run.steps : -1},
                           {"failure_layer", int64_t{-1}}});
    for (const auto& [name, value] : run.attributes) file.attribute(name, value);
  }

  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / fmt::format("depthscope-compare-{}", getpid());
  int files_ = 0;
};

inline std::string answer_of(const MadeUpStudy& study, const CompareOptions& options = {}) {
  std::string text;
  for (const Finding& finding : study.compared(options).answer) {
    text += finding.conclusion + " " + finding.evidence + "\n";
  }
  return text;
}

}  // namespace depthscope::compare
