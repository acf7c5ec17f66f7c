// The few numbers that `compare` keeps of each run.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "diagnosis/account.hpp"
#include "runs/block_profile.hpp"
#include "runs/quantity.hpp"
#include "runs/rounding.hpp"

namespace depthscope::compare {

using diagnosis::Health;
using runs::AddedStatistics, runs::BlockProfile, runs::kInterpolatedRate, runs::kLastStep,
    runs::Measurement, runs::Quantity, runs::Rounding;

// The options that were chosen, without the seed and what is only recorded.
// "scheme" holds the scheme_id.
using Setting = std::map<std::string, std::string>;

bool is_left_out_of_settings(const std::string& option);

struct RunSummary {
  std::filesystem::path path;
  runs::Header header;
  Setting setting;
  std::vector<std::string> hashes;  // of the files that hold this run
  std::string scheme;   // its name, or its scheme_id where two definitions share the name
  std::string label;    // empty if the user gave none
  std::string verdict;  // or "interrupted"
  int64_t seed = 0;
  int64_t depth = 0;
  int64_t steps = 0;
  int64_t sublayers = 0;
  int64_t encoder_blocks = 0;  // 0 unless it is an encoder-decoder
  int64_t recorded = 0;        // statistics times recorded steps
  bool sees_future = false;
  bool learnt = false;  // it trained, or is stable and has lowered its held-out loss

  double lr = kNone;  // none for a probe
  double initial_loss = kNone;
  double final_loss = kNone;  // none unless has_final_loss(), as is eval_loss
  double eval_loss = kNone;
  double eval_accuracy = kNone, initial_accuracy = kNone;
  double blocks_that_matter = kNone;  // none unless it has a final loss, and recorded skip_loss
  // Sentences and rankings use this. It is the training loss if a watched run has no other.
  double compared_loss = kNone;
  const char* loss_name = "held-out loss";
  double spikes = kNone;  // none if it is too short to judge
  double seconds_per_step = kNone;
  double variance_growth = kNone;  // these three at step 0, in the stack under the head
  double gradient_ratio = kNone;
  double token_similarity = kNone;
  double mean_turn = kNone;  // likewise, of one sublayer
  double encoder_variance_growth = kNone;
  double encoder_gradient_ratio = kNone;
  double model_update = kNone;          // at step 1
  double total_turn = kNone;            // at the last step
  double peak_attention_logit = kNone;  // over all layers and steps

  std::vector<Measurement> measurements;  // of the quantities to fit
  diagnosis::Diagnosis diagnosis;
  diagnosis::Account account;
  Rounding rounding;
  BlockProfile profile;  // empty without --config or --pretrained

  bool is_pretrained() const { return setting.contains("pretrained"); }
  bool is_branch() const { return !text("from_hash").empty(); }
  std::string parent_name() const {
    return is_branch() ? std::filesystem::path(text("from")).stem().string() : "";
  }
  bool classifies() const { return text("task") == "images" || text("task") == "compose"; }
  bool is_proxy() const { return setting.contains("proxy_width"); }
  bool ends_in_warmup() const { return steps > 0 && number("warmup") > double(steps); }
  bool interrupted() const { return verdict == "interrupted"; }
  bool was_given_up() const { return header.was_given_up(); }
  bool has_final_loss() const { return !diverged() && !interrupted() && !was_given_up(); }
  bool diverged() const { return verdict == "diverged"; }
  bool trained() const { return verdict == "trained"; }
  bool failed() const { return diverged() || verdict == "collapsed" || verdict == "stalled"; }
  bool judged() const { return trained() || failed(); }
  bool healthy() const { return diagnosis.health() == Health::healthy; }
  bool stable() const { return !interrupted() && !diagnosis.is_failure(); }
  // Rates are ranked by this. A run that diverged or was given up counts as having learnt nothing.
  double ranking_loss() const;
  bool beat_one_token() const { return !failed() && compared_loss < number("one_token_loss"); }
  bool nearly_identity() const;
  double number(const std::string& attribute) const { return header.number(attribute); }
  std::string text(const std::string& attribute) const { return header.text(attribute); }
};

struct Summaries {
  std::vector<RunSummary> runs;         // with the branches last
  int64_t repeats = 0;                  // files left out because another holds the same run
  std::vector<std::string> unreadable;  // as read_each returns them
};

// Opens one file at a time. A named quantity that no file knows is an InputError.
Summaries summarise(const std::vector<std::filesystem::path>& files,
                    const std::vector<Quantity>& quantities, const AddedStatistics& added = {});

}  // namespace depthscope::compare
