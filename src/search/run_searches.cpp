#include "search/run_searches.hpp"

#include <deque>
#include <map>

#include "diagnosis/diagnosis.hpp"
#include "study/run_study.hpp"

namespace depthscope::search {
namespace {

// Dead runs have come back to life as their learning rate fell and their weights shrank.
bool may_recover(const TrainOptions& training) {
  const double decay_per_step =
      training.weight_decay * (training.independent_weight_decay ? 1 : training.lr);
  return training.schedule != Schedule::constant || decay_per_step * double(training.steps) > 0.1;
}

bool is_certain_to_fail(const RunOptions& run, train::Course course) {
  if (may_recover(run.training)) return false;
  return diagnosis::certain_failure({.verdict = "",
                                     .steps = run.training.steps,
                                     .loss = std::move(course.loss),
                                     .vitals = std::move(course.vitals),
                                     .baseline_loss = course.baseline_loss,
                                     .one_token_loss = course.one_token_loss})
      .has_value();
}

// Which search waits for which run. Searches under two labels may ask for the same one.
class Requests {
 public:
  Requests(const study::Settings& settings, const study::MemoryLimit& memory)
      : settings_(settings), memory_(memory) {}

  std::span<const options::RunSpec> first(std::vector<Search>& searches) {
    batches_.emplace_back();
    for (Search& search : searches) ask(search);
    return batches_.back();
  }

  std::span<const options::RunSpec> after(const options::RunSpec& ended) {
    batches_.emplace_back();
    Request& request = by_name_.at(ended.name);
    request.has_ended = true;
    for (Search* search : request.searches) {
      if (--awaited_[search] > 0) continue;
      search->take_results(settings_);
      ask(*search);
    }
    return batches_.back();
  }

 private:
  struct Request {
    std::vector<Search*> searches;
    bool has_ended = false;
  };

  // Lets the search go on until it waits for a run, or is over.
  void ask(Search& search) {
    for (;;) {
      const std::vector<options::RunSpec>& runs = search.next_runs(memory_);
      for (const options::RunSpec& run : runs) {
        const auto [request, is_new] = by_name_.try_emplace(run.name);
        if (is_new) batches_.back().push_back(run);
        if (request->second.has_ended) continue;
        request->second.searches.push_back(&search);
        ++awaited_[&search];
      }
      if (runs.empty() || awaited_[&search] > 0) return;
      search.take_results(settings_);
    }
  }

  const study::Settings& settings_;
  const study::MemoryLimit& memory_;
  std::deque<std::vector<options::RunSpec>> batches_;
  std::map<std::string, Request> by_name_;
  std::map<const Search*, int> awaited_;
};

}  // namespace

Effort run_searches(std::vector<Search>& searches, study::Settings settings,
                    const study::MemoryLimit& memory) {
  settings.shard = 0;  // the searches are those of the shard
  settings.shards = 1;
  settings.gives_up = is_certain_to_fail;
  Requests requests(settings, memory);
  const study::Summary summary =
      study::run_study(requests.first(searches), settings, memory,
                       [&](const options::RunSpec& ended) { return requests.after(ended); });
  return {summary.complete.size(), summary.saved_work};
}

}  // namespace depthscope::search
