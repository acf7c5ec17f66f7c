// A run, carried out and read back from its file.
#pragma once

#include <bit>
#include <cmath>

#include "support/scratch_folder.hpp"
#include "train/run.hpp"

namespace depthscope::train {

inline constexpr int64_t kPlenty = int64_t{1} << 34;
inline const std::atomic<bool> kGoOn = false;

struct Results {
  std::map<std::string, std::vector<double>> data;
  std::map<std::string, store::Attribute> attributes;

  // NaN equals NaN.
  std::map<std::string, std::vector<uint64_t>> bits() const {
    std::map<std::string, std::vector<uint64_t>> all;
    for (const auto& [name, values] : data) {
      for (const double x : values)
        all[name].push_back(std::isnan(x) ? 1 : std::bit_cast<uint64_t>(x));
    }
    return all;
  }
  std::string failure() const {
    return std::get<std::string>(attributes.at("failure_pass")) + " " +
           std::to_string(std::get<int64_t>(attributes.at("failure_step"))) + " " +
           std::to_string(std::get<int64_t>(attributes.at("failure_layer")));
  }
};

inline Results finish(Run& run, int threads = 1) {
  while (!run.finished()) run.advance(threads, kGoOn);
  const ScratchFolder folder;
  store::Writer writer(folder / "run.h5");
  run.write_results(writer);
  writer.commit();
  const store::Reader file(folder / "run.h5");
  Results results{{}, file.attributes()};
  for (const std::string& name : file.datasets()) {
    if (name != "matrix" && name != "kind" && name != "stack_name" && name != "parameter")
      results.data[name] = file.read<double>(name);
  }
  results.data["eval_loss"] = {file.number("eval_loss")};
  return results;
}

inline Results run(const RunOptions& options, int threads = 1, int64_t budget = kPlenty) {
  return finish(*Run::create(options, {"", budget, threads}), threads);
}

// It goes on from a saved state, with other threads and the least memory.
inline Results interrupted_after(int64_t steps, const RunOptions& options) {
  const std::unique_ptr<Run> first = Run::create(options, {"", kPlenty, 2});
  while (first->steps_done() < steps) first->advance(2, kGoOn);
  const ScratchFolder folder;
  store::Writer writer(folder / "state");
  first->save_state(writer);
  writer.commit();
  const std::unique_ptr<Run> second = Run::create(options, {"", 0, 1});
  second->load_state(store::Reader(folder / "state"));
  return finish(*second);
}

}  // namespace depthscope::train
