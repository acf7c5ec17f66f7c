#include "cli/study_flags.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "options/option.hpp"

namespace depthscope::cli {
namespace {

// What the short help shows.
const std::set<std::string> kCommonFlags{
    "scheme", "config", "pretrained", "depth",   "width",     "proxy-width", "heads",  "norm",
    "data",   "batch",  "seq",        "steps",   "optimizer", "lr",          "warmup", "precision",
    "seed",   "stats",  "out",        "threads", "memory",    "from",        "at"};

std::vector<Flag> setting_flags() {
  return {
      {"out,o", "DIR", "The folder for the run files.",
       "results/<study file's name>, or results/study", "Output and resources"},
      {"threads", "N",
       "The number of threads, shared by all runs.\nIt is at most 1,024. The default follows "
       "OMP_NUM_THREADS, or else the affinity mask and a cgroup's CPU quota. OMP_PROC_BIND pins "
       "the threads only if there is a single run.",
       "one per processor"},
      {"memory", "SIZE",
       "The memory limit of the whole process, such as 600M or 8G.\nThe units are MiB and GiB, and "
       "a plain number of 1048576 or more counts bytes. The default allows for the limits of "
       "cgroups, and a lower `ulimit -v` overrides both. The tokenizer runs before the study, in a "
       "process of its own that is not held to this limit.",
       "85% of the free memory"},
      {"shard", "I/N",
       "Split the study into N parts of about equal work, and run only part I, counted from 0.",
       "0/1"},
      {"checkpoint-every", "SECONDS", "The time between the checkpoints of a training run.", "600"},
      {"keep-state", "",
       "Keep the checkpoint of a finished run, so that you can continue it later with more "
       "--steps. The longer run finds the checkpoint by its name, so do not rename it."},
      {"require-progress", "",
       "Exit with code 1 if interrupted before anything new was saved, so that a job scheduler "
       "does not retry for ever."},
      {"isa", "NAME",
       "The CPU instruction set: avx512, avx2, sse4, neon or portable. It can change the last "
       "digits of the results, so a resumed or repeated run keeps its own where it can. "
       "`avx512-bf16` adds that extension's bfloat16 products, which give the results of avx512.",
       "the fastest that the CPU supports"},
      {"quiet", "", "Do not print progress. Warnings and errors are still printed."},
      {"progress", "text|json",
       "The format of progress messages on standard error. `json` writes a line such as "
       "`{\"done\": 0.4, \"ended\": 2, \"runs\": 6}` four times a second, and at the end a line "
       "`{\"file\": PATH}` for each complete run.",
       "text"},
  };
}

std::vector<Flag> scheme_flags() {
  return {
      {"define", "TOML",
       "Define your own scheme, as in `'mine = { update = \"x + f(norm(x))\" }'`, where x is the "
       "residual stream and f is the branch. Then name it in --scheme. It replaces a definition "
       "of that name in the study file."},
      {"set", "NAME=V",
       "Change a constant of the scheme, such as DeepNorm's alpha. V is a number, a formula such "
       "as `(2*N)^0.5` for N blocks, or `default`, and may be a list. A scheme without that "
       "constant runs only once."},
      {"alpha", "V", "Short for --set alpha=V. In DeepNorm, alpha multiplies the skip connection."},
      {"beta", "V",
       "Short for --set beta=V. In DeepNorm, beta scales the initial weights of the residual "
       "branch."}};
}

Flag flag_of(const options::Option& option) {
  using enum options::Domain::Type;
  const options::Domain& domain = option.domain;
  Flag flag{option.flag(),         "NAME",         option.help,
            option.default_text(), option.heading, options::allowed_values(domain)};
  if (domain.type == count) flag.value = "N";
  if (domain.type == number) flag.value = "X";
  if (domain.type == indices) flag.value = "LIST";
  if (domain.type == path) flag.value = "FILE";
  if (domain.type == model) flag.value = "MODEL";
  if (domain.type == choice && domain.choices.front() == "off") flag.bare = "on";
  if (!domain.word_to_look_up.empty()) flag.fallback = domain.word_to_look_up;
  if (option.scheme_may_choose) flag.fallback = "set by the scheme, or else " + flag.fallback;
  return flag;
}

}  // namespace

std::vector<std::string> setting_names() {
  std::vector<std::string> names;
  for (const Flag& flag : setting_flags()) names.push_back(flag.long_name());
  return names;
}

std::vector<Flag> study_flags() {
  std::vector<Flag> flags;
  for (const options::Option& option : options::option_table()) {
    flags.push_back(flag_of(option));
    if (option.name == "scheme") std::ranges::move(scheme_flags(), std::back_inserter(flags));
  }
  flags.push_back({"variant", "LABEL",
                   "Run only the `[[variant]]` tables of the study file that have these labels.",
                   "all variants", "Variants and labels"});
  flags.push_back({"label", "TEXT",
                   "The name of these runs in tables and figures, unless their variant has a "
                   "label. It has at most 200 bytes.",
                   "the scheme's name"});
  std::ranges::move(setting_flags(), std::back_inserter(flags));
  for (Flag& flag : flags) flag.is_rare = !kCommonFlags.contains(flag.long_name());
  return flags;
}

}  // namespace depthscope::cli
