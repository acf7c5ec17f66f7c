// The columns of `compare` and `search`, each declared once. The build lists the topics and the
// columns of this file, in order, for the reference.
#pragma once

#include "render/column.hpp"

namespace depthscope::compare::column {

using render::Column, render::Kind;

// It stands over the columns that follow it.
struct Topic {
  const char *title, *text;
};

inline constexpr Topic on_rows{
    "What a row is about",
    "Every table starts with some of these, and has a column for each option that varies. Data "
    "files and models count by their content. Files that differ only in what they recorded hold "
    "the same run, which counts once."};
inline constexpr Column name{
    "name", Kind::text, "setting",
    "The name is the label or scheme, with whatever else tells the row apart."};
inline constexpr Column label{"label", Kind::text, "label",
                              "The label is that of the study's variant, or else the scheme."};
inline constexpr Column scheme{"scheme", Kind::text, "scheme",
                               "The scheme is the residual connection with its initialisation."};
inline constexpr Column group{
    "group", Kind::number, "group",
    "A group is the runs of one setting, and its number joins the tables."};
inline constexpr Column series{
    "series", Kind::text, "series",
    "The settings of a series differ only in depth, learning rate and steps."};
inline constexpr Column model{
    "model", Kind::text, "model",
    "The settings of a model differ only in depth and in how they are trained."};
inline constexpr Column curve{
    "curve", Kind::text, "curve",
    "The settings of a curve differ only in the option of --against and the learning rate."};
inline constexpr Column depth{"depth", Kind::number, "blocks",
                              "The depth is the number of blocks in the last stack."};
inline constexpr Column encoder_blocks{"encoder_blocks", Kind::number, "encoder\nblocks",
                                       "Only an encoder-decoder has encoder blocks."};
inline constexpr Column sublayers{"sublayers", Kind::number, "sublayers",
                                  "The sublayers of all stacks are counted."};
inline constexpr Column parameters{"parameters", Kind::number, "parameters",
                                   "The parameters are those of the model that was trained."};
inline constexpr Column steps{"steps", Kind::number, "steps",
                              "The steps are those that the run was to take."};
inline constexpr Column lr{"lr", Kind::number, "learning\nrate",
                           "A run of 0 steps has no learning rate."};
inline constexpr Column seed{"seed", Kind::number, "seed",
                             "The seed sets the initial weights and the batches."};
inline constexpr Column runs{"runs", Kind::number, "runs", "A setting has one run for each seed."};
inline constexpr Column x{"x", Kind::number, "x", "x is the value of the option of --against."};
inline constexpr Column is_pretrained{"is_pretrained", Kind::number, "pretrained",
                                      "It is 1 for a run that starts from released weights."};
inline constexpr Column sees_future{"sees_future", Kind::number, "sees future\ntokens",
                                    "It is 1 if the norm lets a decoder see future tokens.",
                                    "Its loss then cannot be compared with others."};
inline constexpr Column run{"run", Kind::text, "run", "The run's name is that of its file."};
inline constexpr Column file{"file", Kind::text, "file",
                             "The file is the one from which the run was read."};
inline constexpr Column version{"version", Kind::text, "version",
                                "The version of depthscope wrote the file."};
inline constexpr Column isa{"isa", Kind::text, "instruction\nset",
                            "The instruction set is that of the run's kernels."};
inline constexpr Column command{"command", Kind::text, "command", "The command made the run."};

inline constexpr Topic on_diagnoses{
    "The diagnosis",
    "These are in `groups` and `runs`. A setting has the diagnosis of its worst seed. `groups` "
    "also counts its runs in a column for each diagnosis and for each verdict."};
inline constexpr Column diagnosis{"diagnosis", Kind::text, "diagnosis",
                                  "The diagnosis says whether more steps would help."};
inline constexpr Column outcome{
    "outcome", Kind::text, "diagnosis", "The diagnosis says whether more steps would help.",
    "This column counts the diagnoses of the seeds, as in \"2 healthy, 1 dead\"."};
inline constexpr Column rule{"rule", Kind::text, "rule",
                             "The rule is the one that decided the diagnosis."};
inline constexpr Column reason{"reason", Kind::text, "why, and what to try",
                               "The reason gives the evidence for the diagnosis, and any advice."};
inline constexpr Column advice{"advice", Kind::text, "advice",
                               "The advice is the flags to change."};
inline constexpr Column signs{"signs", Kind::text, "signs",
                              "A sign is a measurement that went out of its usual range.",
                              "This column names the first three, and then those of routers."};
inline constexpr Column warnings{"warnings", Kind::text, "warning signs",
                                 "Warnings are the signs of a run that has not failed."};
inline constexpr Column evidence{
    "evidence", Kind::text, "first sign", "The first sign is where the trouble began.",
    "That is the rise of the loss or the loss of the signal, unless large logits came before it. "
    "Before an overflow, a growing stream or an exploding gradient counts too. A sign is no cause "
    "if the run went on to learn after it."};
inline constexpr Column events{"events", Kind::text, "what happened, in order",
                               "The events are all signs, with their steps and places."};
inline constexpr Column verdict{"verdict", Kind::text, "verdict",
                                "The verdict says what the loss did."};
inline constexpr Column beat_one_token{
    "beat_one_token", Kind::number, "blocks\nhelp",
    "It counts the runs whose loss no model without blocks can reach.",
    "Their held-out loss is below one_token_loss. A run that has not learnt gets there only by "
    "luck, and does not count."};
inline constexpr Column nearly_identity{
    "nearly_identity", Kind::number, "nearly the\nidentity",
    "Nearly the identity means that the blocks hardly change the hidden states.",
    "It counts the runs whose total_turn is below 0.05 (9°), which may look stable only because "
    "their blocks do almost nothing."};
inline constexpr Column interrupted{"interrupted", Kind::number, "interrupted",
                                    "An interrupted run has not finished."};
inline constexpr Column diverged{"diverged", Kind::number, "diverged",
                                 "A run that overflowed or blew up has no final loss."};

inline constexpr Topic on_onsets{
    "The onset",
    "A run that is unstable, or that died in training, has an onset: where it first left its own "
    "healthy course. These are in `runs` and `branches`, and in `groups` for the worst seed."};
inline constexpr Column onset_step{"onset_step", Kind::number, "onset\nstep",
                                   "The onset's step is the first that shows the failure."};
inline constexpr Column onset_block{"onset_block", Kind::number, "onset\nblock",
                                    "The onset's block counts from 0 within its stack.",
                                    "There is none if the onset lies outside the blocks."};
inline constexpr Column onset_layer{
    "onset_layer", Kind::number, "onset\nsublayer",
    "The onset's sublayer is its place on the run file's axis `layer`."};
inline constexpr Column onset_matrix{
    "onset_matrix", Kind::text, "onset\nmatrix",
    "The onset's matrix is the one that left its course.",
    "Outside the blocks it is `embedding`, `final_norm` or `head`. Where a sublayer's output has "
    "left its course, it is `o` or `down`."};
inline constexpr Column onset{"onset", Kind::text, "onset",
                              "The onset is described in a sentence."};

inline constexpr Topic on_branches{"Branches",
                                   "These are in `branches`. A branch also has a row in `runs`, "
                                   "`groups` and `stats`, but takes no "
                                   "part in the other tables."};
inline constexpr Column parent{
    "parent", Kind::text, "parent", "The parent is the run from which a branch starts.",
    "It is in `runs` and `groups` too, where it is empty unless the row is a branch."};
inline constexpr Column parent_setting{"parent_setting", Kind::text, "of",
                                       "The parent's setting is its name in the other tables."};
inline constexpr Column changes{
    "changes", Kind::text, "changes",
    "The changes are the flags in which a branch differs from its parent."};
inline constexpr Column branch_step{"branch_step", Kind::number, "from\nstep",
                                    "The branch leaves its parent at this step."};
inline constexpr Column rescued{
    "rescued", Kind::number, "rescued",
    "A branch rescues a parent that failed if it is healthy after at least as many steps.",
    "It is 0 if the branch fails too, and empty if that is still open."};

inline constexpr Topic on_measurements{
    "Measurements",
    "These are in `groups` and `runs`. The ratios and the token similarity are those of step 0, in "
    "the decoder of an encoder-decoder. Runs that diverged or were interrupted have no final or "
    "held-out loss."};
inline constexpr Column initial_loss{"initial_loss", Kind::number, "initial\nloss",
                                     "The initial loss is that of step 0."};
inline constexpr Column final_loss{
    "final_loss", Kind::arithmetic_mean, "training\nloss",
    "The training loss is the mean over the last tenth of the steps."};
inline constexpr Column eval_loss{
    "eval_loss", Kind::arithmetic_mean, "held-out\nloss",
    "The held-out loss is measured on 16 batches, or more of images, after the last step.",
    "In a watched run it is the last one that was logged, if that was in the last tenth of the "
    "steps."};
inline constexpr Column eval_accuracy{
    "eval_accuracy", Kind::arithmetic_mean, "held-out\naccuracy",
    "The accuracy is the share of the held-out targets that have the largest logit.",
    "There is none for a regression, a watched run, or a vocabulary of more than 4,096 tokens."};
inline constexpr Column classifies{
    "classifies", Kind::number, "classifies",
    "It is 1 if the task has one right answer, so that tables show the accuracy.",
    "Those tasks are `images` and `compose`."};
inline constexpr Column baseline_loss{"baseline_loss", Kind::number, "no context",
                                      "It is the lowest loss of a model that ignores its input.",
                                      "It has nothing to do with --baseline."};
inline constexpr Column one_token_loss{"one_token_loss", Kind::number, "no blocks",
                                       "It is the lowest loss of a model without blocks."};
inline constexpr Column floor_loss{"floor_loss", Kind::number, "optimum",
                                   "It is the lowest loss of any model."};
inline constexpr Column spikes{"spikes", Kind::arithmetic_mean, "loss\nspikes",
                               "A spike is a rise of the loss that hard batches cannot explain."};
inline constexpr Column variance_growth{
    "variance_growth", Kind::geometric_mean, "variance,\nlast / first",
    "The variance of the residual stream and the norm of its gradient are compared between the "
    "first and the last sublayer.",
    "This column divides the last sublayer's variance by the first's."};
inline constexpr Column gradient_ratio{
    "gradient_ratio", Kind::geometric_mean, "gradient,\nfirst / last",
    "The gradient's norm at the first sublayer is divided by that at the last.",
    "Far below 1 the gradient vanishes on its way back, and far above 1 it explodes."};
inline constexpr Column encoder_variance_growth{"encoder_variance_growth", Kind::geometric_mean,
                                                "encoder's variance,\nlast / first",
                                                "It is variance_growth in the encoder."};
inline constexpr Column encoder_gradient_ratio{"encoder_gradient_ratio", Kind::geometric_mean,
                                               "encoder's gradient,\nfirst / last",
                                               "It is gradient_ratio in the encoder."};
inline constexpr Column token_similarity{"token_similarity", Kind::arithmetic_mean,
                                         "token\nsimilarity",
                                         "Token similarity is the mean cosine between tokens after "
                                         "the last sublayer, and is 1 if they are identical."};
inline constexpr Column model_update{
    "model_update", Kind::geometric_mean, "first\nupdate",
    "The first update is the RMS change of the last hidden state in the first training step."};
inline constexpr Column total_turn{"total_turn", Kind::geometric_mean, "total\nrotation",
                                   "The total rotation adds up the angles between each sublayer's "
                                   "input and output at the last step, in units of 180°.",
                                   "It leaves out the first sublayer of each stack, whose norm "
                                   "rotates the embedding even if the branch does nothing."};
inline constexpr Column peak_attention_logit{
    "peak_attention_logit", Kind::geometric_mean, "attention\nlogit",
    "The attention logit is the largest at any layer and step."};
inline constexpr Column seconds_per_step{
    "seconds_per_step", Kind::geometric_mean, "seconds\nper step",
    "The time depends on the threads, and on what else was running."};

inline constexpr Topic on_rates{
    "Learning rates",
    "Most of these are in `rates` and in the table of `search --find lr`. Learning rates are "
    "ranked by the mean held-out loss, in which a diverged run counts as having learnt nothing. "
    "Runs of fewer than 20 steps are ranked by their training loss. A setting whose warm-up is "
    "longer than its runs has no row."};
inline constexpr Column best_rate{"best_rate", Kind::number, "best rate",
                                  "It is 1 for a setting's best or only learning rate."};
inline constexpr Column past_limit{
    "past_limit", Kind::number, "past the\nlimit",
    "A learning rate is past the limit if it loses most of what a lower one gains."};
inline constexpr Column best_lr{
    "best_lr", Kind::number, "best",
    "The best learning rate has the lowest held-out loss, and the losses are those at it.",
    "It is empty unless a seed has trained there, or stayed stable and lowered its loss on the "
    "held-out batch by 1% of the no-context loss. A rate that failed without training is never the "
    "best."};
inline constexpr Column best_lr_low{"best_lr_low", Kind::number, "next\nlower",
                                    "It is the learning rate tried below the best."};
inline constexpr Column best_lr_high{"best_lr_high", Kind::number, "next\nhigher",
                                     "It is the learning rate tried above the best."};
inline constexpr Column best_diagnosis{"best_diagnosis", Kind::text, "diagnosis at\nthe best",
                                       "It is the diagnosis at the best learning rate."};
inline constexpr Column edge{
    "edge", Kind::text, "edge",
    "It says whether the best learning rate is the lowest or highest tried."};
inline constexpr Column interpolated_lr{
    "interpolated_lr", Kind::geometric_mean, "best,\ninterpolated",
    "For each seed, the best learning rate is interpolated by a parabola through the lowest "
    "held-out loss and its two neighbours.",
    "The parabola is in log(rate). A seed has none if its best run did not train or is at an end "
    "of the grid. The interval covers the seeds but not the coarseness of the grid, and the value "
    "tends to be low if the next rate fails altogether."};
inline constexpr Column largest_stable_lr{
    "largest_stable_lr", Kind::number, "largest\nstable",
    "A learning rate is stable if no seed is dead or unstable, and it keeps at least half of what "
    "the best one gains.",
    "Going up from the best stable rate, this is the last before one that is not."};
inline constexpr Column largest_trained_lr{
    "largest_trained_lr", Kind::number, "largest\nhealthy",
    "It is the largest learning rate at which every seed is healthy."};
inline constexpr Column failing_lr{"failing_lr", Kind::number, "fails at",
                                   "It is the next learning rate above the largest stable one."};
inline constexpr Column sensitivity{
    "sensitivity", Kind::arithmetic_mean, "sensitivity",
    "Sensitivity is how far the training loss, capped at its initial value, lies above that of the "
    "best learning rate, on average over those tried.",
    "It comes from Wortsman et al. 2023 (arXiv:2309.14322). It depends on the grid, so compare "
    "only rows with the same learning rates."};
inline constexpr Column rates{"rates", Kind::number, "values\ntried",
                              "It counts the learning rates."};
inline constexpr Column lowest_lr{"lowest_lr", Kind::number, "lowest",
                                  "It is the lowest learning rate tried."};
inline constexpr Column highest_lr{"highest_lr", Kind::number, "highest",
                                   "It is the highest learning rate tried."};

inline constexpr Topic on_depths{
    "Depths",
    "These are in `deepest`, and some in the table of `search --find depth`. Each is the greatest "
    "depth at which its condition holds for some learning rate. Among runs that differ only in "
    "their steps, the longest decide whether a depth is stable."};
inline constexpr Column deepest_stable{"deepest_stable", Kind::number, "not dead\nor unstable",
                                       "No seed is dead or unstable at this depth."};
inline constexpr Column deepest_trained{"deepest_trained", Kind::number, "healthy with\nevery seed",
                                        "Every seed is healthy at this depth."};
inline constexpr Column deepest_any_seed{"deepest_any_seed", Kind::number,
                                         "healthy with\nsome seed",
                                         "Some seed is healthy at this depth."};
inline constexpr Column deepest_beat_one_token{
    "deepest_beat_one_token", Kind::number, "blocks help with\nevery seed",
    "Every seed has a loss at this depth that no model without blocks can reach."};
inline constexpr Column deepest_tried{"deepest_tried", Kind::number, "tried",
                                      "It is the greatest depth that was trained."};
inline constexpr Column failing_depth{"failing_depth", Kind::number, "fails at",
                                      "It is the next depth above the greatest stable one."};
inline constexpr Column stable_diagnosis{"stable_diagnosis", Kind::text, "diagnosis at\nthat limit",
                                         "It is the diagnosis at the last stable value."};
inline constexpr Column failing_diagnosis{"failing_diagnosis", Kind::text,
                                          "diagnosis past\nthat limit",
                                          "It is the diagnosis at the first value past the limit."};

inline constexpr Topic on_gains{
    "What depth buys",
    "These are in `gains`. Each depth is taken at its best learning rate, among runs with equally "
    "many steps. A gain is a fall of the held-out loss, paired by seed, in which a diverged run "
    "counts as having learnt nothing."};
inline constexpr Column from_depth{"from_depth", Kind::number, "from",
                                   "It is the next smaller depth of the series."};
inline constexpr Column gain_per_doubling{"gain_per_doubling", Kind::arithmetic_mean,
                                          "gain per\ndoubling",
                                          "The gain per doubling is the fall of the loss from the "
                                          "depth before, for each doubling between them."};
inline constexpr Column equal_size_depth{
    "equal_size_depth", Kind::number, "over\nblocks",
    "It is the least depth that has wider models with as many parameters.",
    "Those have the number to within 5%, or lie on both sides of it and at most a factor of 4.5 "
    "apart. "
    "The loss between two is linear in the logarithm of that number."};
inline constexpr Column equal_size_gain{
    "equal_size_gain", Kind::arithmetic_mean, "gain at\nequal size",
    "The gain at equal size is over a shallower and wider model with as many parameters."};
inline constexpr Column blocks_that_matter{
    "blocks_that_matter", Kind::arithmetic_mean, "blocks that\nmatter",
    "A block matters if skipping it alone raises the loss by over 1% of the no-context loss.",
    "It needs `--stats all+skip_loss`, and is read at the last step. Blocks that can each be "
    "skipped may still be needed together."};

inline constexpr Topic on_pairs{
    "Differences from a baseline",
    "These are in `pairs` and `best-pairs`. The best learning rates are chosen on the same runs "
    "that are compared, so the intervals of `best-pairs` are somewhat optimistic."};
inline constexpr Column baseline{"baseline", Kind::text, "against",
                                 "The baseline is the setting that this one is compared with."};
inline constexpr Column baseline_group{"baseline_group", Kind::number, "baseline's\ngroup",
                                       "It is the number of the baseline's group."};
inline constexpr Column baseline_lr{"baseline_lr", Kind::number, "baseline's\nlearning\nrate",
                                    "It is the baseline's learning rate."};
inline constexpr Column baseline_edge{
    "baseline_edge", Kind::text, "baseline's\nedge",
    "It says whether the baseline's best learning rate is the lowest or highest tried."};
inline constexpr Column baseline_parameters{"baseline_parameters", Kind::number,
                                            "baseline's\nparameters",
                                            "They are those of the baseline's model."};
inline constexpr Column baseline_diverged{"baseline_diverged", Kind::number, "baseline's\ndiverged",
                                          "It counts the baseline's runs that have no final loss."};
inline constexpr Column differs{"differs", Kind::text, "differs in",
                                "These are the options in which the two differ."};
inline constexpr Column pairs{
    "pairs", Kind::number, "pairs",
    "A pair in which a run blew up or was interrupted has no loss difference.",
    "This column counts the seeds that both settings have."};
inline constexpr Column lost_to_divergence{
    "lost_to_divergence", Kind::number, "blew up",
    "It counts the pairs in which a run overflowed or blew up."};
inline constexpr Column lost_to_interruption{
    "lost_to_interruption", Kind::number, "interrupted",
    "It counts the pairs in which a run has not finished."};
inline constexpr Column eval_loss_difference{
    "eval_loss_difference", Kind::arithmetic_mean, "held-out loss\ndifference",
    "A difference is a run's loss minus that of the baseline's run with the same seed, so negative "
    "is better."};
inline constexpr Column final_loss_difference{
    "final_loss_difference", Kind::arithmetic_mean, "training loss\ndifference",
    "A difference in the training loss is a run's minus that of the baseline's run with the same "
    "seed, so negative is better."};
inline constexpr Column seeds_needed{"seeds_needed", Kind::number, "seeds to\nsettle it",
                                     "Where the interval includes 0, about this many seeds would "
                                     "settle whether there is a difference.",
                                     "A paired t-test would then find a difference of this size "
                                     "four times out of five. It stops at 1,000."};
inline constexpr Column variance_growth_factor{"variance_growth_factor", Kind::geometric_mean,
                                               "variance\nratio",
                                               "It is variance_growth divided by the baseline's."};
inline constexpr Column gradient_ratio_factor{"gradient_ratio_factor", Kind::geometric_mean,
                                              "gradient\nratio",
                                              "It is gradient_ratio divided by the baseline's."};
inline constexpr Column model_update_factor{
    "model_update_factor", Kind::geometric_mean, "first update\nratio",
    "The first update is the RMS change of the last hidden state in the first training step.",
    "This column divides it by the baseline's."};
inline constexpr Column seconds_per_step_factor{
    "seconds_per_step_factor", Kind::geometric_mean, "time\nratio",
    "A ratio is a run's value divided by the baseline's.", "This one is of seconds_per_step."};

inline constexpr Topic on_quantities{
    "Statistics and their power laws",
    "These are in `stats`, `fits` and `points`. For each seed, log(value) is fitted against log(x) "
    "by least squares, which needs three values of x. Runs share a fit if they differ only in "
    "options that cannot yet have had an effect, so a probe extends the fit of shallower runs that "
    "went on to train."};
inline constexpr Column quantity{
    "quantity", Kind::text, "quantity",
    "The quantity is a statistic, with the way in which its sublayers become one number."};
inline constexpr Column step{"step", Kind::number, "step", "The quantity is read at this step."};
inline constexpr Column stack{"stack", Kind::text, "stack",
                              "An encoder-decoder has a row for each stack."};
inline constexpr Column against{"against", Kind::text, "against",
                                "The power law is in this option."};
inline constexpr Column mean{"mean", Kind::text, "mean",
                             "The mean over seeds is arithmetic or geometric.",
                             "It is geometric for magnitudes, and arithmetic for values that are "
                             "bounded or can be 0, and for statistics of your own."};
inline constexpr Column value{"value", Kind::geometric_mean, "value",
                              "The value is a mean over seeds.",
                              "In `stats`, the column `mean` says of which kind."};
inline constexpr Column saturated{
    "saturated", Kind::number, "saturated",
    "It counts the first updates that no longer grow with the learning rate.",
    "They are above 0.5, and are left out of the fit, as are values "
    "that are not finite or not positive."};
inline constexpr Column exponent{"exponent", Kind::arithmetic_mean, "exponent",
                                 "The exponent is that of a power law, fitted for each seed."};
inline constexpr Column prefactor{"prefactor", Kind::number, "prefactor",
                                  "The law is value = prefactor × x^exponent."};
inline constexpr Column scatter{
    "scatter", Kind::number, "scatter",
    "The scatter is the typical factor between the values and that law, so 1 is a perfect fit."};
inline constexpr Column power_law{"power_law", Kind::number, "power law",
                                  "It is 0 if the scatter is above 3.",
                                  "The exponent then means little, as for a gradient that vanishes "
                                  "exponentially, and figures draw no line."};
inline constexpr Column points{"points", Kind::number, "points",
                               "It counts the values of x that were fitted."};
inline constexpr Column min_x{"min_x", Kind::number, "from", "It is the least x that was fitted."};
inline constexpr Column max_x{"max_x", Kind::number, "to", "It is the greatest x that was fitted."};
inline constexpr Column depths{"depths", Kind::number, "depths",
                               "It counts the depths among the fitted points."};
inline constexpr Column min_depth{"min_depth", Kind::number, "from depth",
                                  "It is the least depth that was fitted."};
inline constexpr Column max_depth{"max_depth", Kind::number, "to depth",
                                  "It is the greatest depth that was fitted."};
inline constexpr Column left_out{"left_out", Kind::number, "left out",
                                 "It counts the values that could not be fitted."};
inline constexpr Column note{"note", Kind::text, "note",
                             "The note says what was left out, or why a search ended early."};

inline constexpr Topic on_pretrained{
    "Pretrained models",
    "These are in `pretrained`. They are measured at step 0, and averaged over the seeds."};
inline constexpr Column title{"title", Kind::text, "model", "The title names the released model."};
inline constexpr Column alterations{"alterations", Kind::text, "altered by",
                                    "These flags make it another model than was released."};
inline constexpr Column loss{"loss", Kind::arithmetic_mean, "loss",
                             "The loss is that of the released weights."};
inline constexpr Column accuracy{"accuracy", Kind::arithmetic_mean, "accuracy",
                                 "It is probe_accuracy at step 0."};
inline constexpr Column max_activation{"max_activation", Kind::number, "largest\nactivation",
                                       "It is the largest value in the residual stream."};
inline constexpr Column max_activation_block{"max_activation_block", Kind::number, "in\nblock",
                                             "Blocks are numbered from 0."};
inline constexpr Column max_activation_feature{
    "max_activation_feature", Kind::number, "in\nfeature",
    "It is the feature of the largest activation, with the first seed."};
inline constexpr Column massive_from_block{
    "massive_from_block", Kind::number, "massive\nfrom block",
    "An activation is massive if it is at least 100, and about 1,000 times the typical size.",
    "This is the first block that reaches half of the largest activation, if that is at least 670 "
    "times the root of its robust_variance."};
inline constexpr Column robust_variance_growth{
    "robust_variance_growth", Kind::number, "variance,\nlast / first",
    "The variance is that of a typical feature of the residual stream, in the last block relative "
    "to the first."};
inline constexpr Column attention_sink{"attention_sink", Kind::arithmetic_mean,
                                       "attention on\nthe first token",
                                       "It is the mean over the blocks."};
inline constexpr Column negligible_blocks{
    "negligible_blocks", Kind::text, "negligible\nblocks",
    "Skipping one of these raises the loss by less than 0.1 with every seed."};
inline constexpr Column early_skip_loss{
    "early_skip_loss", Kind::arithmetic_mean, "skip loss,\nearly",
    "It is the median skip_loss in the first half of the blocks.",
    "A middle block counts in both halves."};
inline constexpr Column late_skip_loss{
    "late_skip_loss", Kind::arithmetic_mean, "skip loss,\nlate",
    "It is the median skip_loss in the second half of the blocks."};
inline constexpr Column fresh_group{"fresh_group", Kind::number, "fresh group",
                                    "This group has the same architecture with random weights."};
inline constexpr Column on_activations{"on_activations", Kind::text, "activations",
                                       "It says where the largest activations arise."};
inline constexpr Column on_attention{"on_attention", Kind::text, "attention",
                                     "It says how much attention the first token receives."};
inline constexpr Column on_blocks{"on_blocks", Kind::text, "blocks",
                                  "It says which blocks matter least."};
inline constexpr Column on_initialisation{"on_initialisation", Kind::text, "training",
                                          "It says what training has changed."};

inline constexpr Topic on_rounding{
    "Rounding to 16 bits",
    "These are in `rounding`, and are measured at the last recorded step. A block is given only if "
    "every seed has one, and is then their median. An encoder's blocks are counted before the "
    "decoder's."};
inline constexpr Column measured{"measured", Kind::number, "measured",
                                 "It counts the runs that recorded a statistic of rounding."};
inline constexpr Column rounding_error{
    "rounding_error", Kind::mean_share, "output\nerror",
    "The output error is the relative error of the last sublayer's output, compared with float32."};
inline constexpr Column grad_rounding_error{
    "grad_rounding_error", Kind::mean_share, "gradient\nerror",
    "The gradient error is the relative error of the gradient at the first sublayer."};
inline constexpr Column residual_unchanged{
    "residual_unchanged", Kind::mean_share, "branch\nlost",
    "Branch lost is the share of the residual stream's elements that rounding leaves unchanged "
    "when a residual branch is added."};
inline constexpr Column weights_unchanged{"weights_unchanged", Kind::mean_share,
                                          "weights\nunchanged",
                                          "A weight is unchanged if its update was rounded away."};
inline constexpr Column rounded_away_from_block{
    "rounded_away_from_block", Kind::number, "lost from\nblock",
    "From this block on, most of the branch is rounded away.",
    "The excess of residual_unchanged over one half, summed from there to the end of the stack, is "
    "largest."};
inline constexpr Column underflow_block{"underflow_block", Kind::number, "underflow\nin block",
                                        "The gradient is 0 in this block and all before it."};
inline constexpr Column overflow_block{"overflow_block", Kind::number, "overflow\nin block",
                                       "The forward pass overflowed float16 in this block."};
inline constexpr Column final_loss_scale{
    "final_loss_scale", Kind::number, "loss\nscale",
    "The loss scale and the skipped updates are those of the worst seed."};
inline constexpr Column skipped_updates{"skipped_updates", Kind::number, "skipped\nupdates",
                                        "An update is skipped if its scaled gradient overflows."};
inline constexpr Column finding{
    "finding", Kind::text, "finding",
    "The finding says what rounding does, with the seed that it harms least.",
    "It names the signs of 16-bit runs, a branch that is mostly rounded away, an output error "
    "above 0.1 and a gradient error above 0.3."};

inline constexpr Topic on_searches{
    "Searches",
    "The table of `search` has these too. In JSON its rows are under the key `search`."};
inline constexpr Column lowest{"lowest", Kind::number, "from",
                               "It is the lower end of the range searched."};
inline constexpr Column highest{"highest", Kind::number, "to",
                                "It is the upper end of the range searched."};
inline constexpr Column beyond{
    "beyond", Kind::text, "limit beyond",
    "It says whether the limit lies above or below the range.",
    "It is `above` if the upper end is stable, and `below` if nothing is."};
inline constexpr Column best_beyond{
    "best_beyond", Kind::text, "best beyond",
    "It says whether the best learning rate is at an end of the range."};
inline constexpr Column tried{"tried", Kind::number, "values\ntried",
                              "It counts the values that the search tried."};
inline constexpr Column seeds{"seeds", Kind::number, "seeds",
                              "Each value was tried with this many seeds."};

}  // namespace depthscope::compare::column
