// Input that used to be misread, and the hints that a mistake gets.
#include <fmt/format.h>

#include "cli/command.hpp"

namespace {

void check_refused(const ScratchFolder& folder, const std::string& words,
                   const std::string& message) {
  CHECK_THAT(expect(2, folder, "run --depth 1 -o out " + words).err, Mentions(message));
  CHECK_FALSE(fs::exists(folder / "out"));
}

std::string hint_for(const ScratchFolder& folder, const std::string& words) {
  const std::string said = expect(2, folder, "plan " + words).err;
  return said.substr(std::min(said.find(';'), said.size()));
}

}  // namespace

TEST_CASE("data must be text, in any 8-bit encoding") {
  const ScratchFolder folder;
  std::string latin1;
  while (latin1.size() < 1000) latin1 += "d\xE9j\xE0 vu\n";
  folder.write("latin1.txt", latin1);
  CHECK(expect(0, folder, "run --depth 1 --quiet --data latin1.txt -o text").err.empty());

  folder.write("train.en.gz", std::string("\x1f\x8b\x08\0", 4) + latin1);
  folder.write("late.bin", std::string(100'000, 'a') + '\0');
  check_refused(folder, "--data train.en.gz", "train.en.gz' is not text");
  check_refused(folder, "--data late.bin", "byte 100000 is NUL");
  check_refused(folder, "--arch encoder-decoder --data latin1.txt --target-data late.bin",
                "--target-data");

  folder.write("windows.txt", "one\r\n" + latin1);
  CHECK_THAT(expect(0, folder, "plan --data windows.txt").err, Mentions("CRLF"));
}

TEST_CASE("a comma inside a number is refused") {
  const ScratchFolder folder;
  folder.write("study.toml", "steps = '10,000'");
  check_refused(folder, "--steps 10,000", "--steps has '10,000', but a comma");
  check_refused(folder, "--steps 1 --lr 0,001", "--lr has '0,001', but a comma");
  check_refused(folder, "--alpha 0,05", "--alpha has '0,05'");
  check_refused(folder, "--set beta=1,alpha=1,000", "--set alpha has '1,000'");
  check_refused(folder, "study.toml", "study.toml:1: steps has '10,000'");
  CHECK_THAT(expect(2, folder, "export . --step 1,000").err, Mentions("--step has '1,000'"));
  CHECK_THAT(expect(0, folder, "plan --scheme pre-ln --depth 1 --steps 07,0 --lr 1,0.5,0").out,
             Mentions("4 not started"));
}

TEST_CASE("a value that the precision cannot hold is refused") {
  const ScratchFolder folder;
  for (const std::string option : {"adam-eps", "eps", "lr", "clip"}) {
    const std::string words = fmt::format("--steps 1 --{} 1e-40", option);
    check_refused(folder, words, fmt::format("--{} is 1e-40, but float32", option));
    expect(0, folder, "plan --precision float64 " + words);
  }
  check_refused(folder, "--steps 1 --adam-eps 1e-310 --precision float64", "but float64");
  check_refused(folder, "--init normal --init-std 1e-40 --precision float64", "but float32");
  check_refused(folder, "--alpha 1e39", "float32 cannot hold the coefficient 1e+39");
  check_refused(folder, "--alpha 1e-40", "float32 cannot hold the coefficient 1e-40");
  check_refused(folder, "--beta 1e-40 --precision float64", "float32 cannot hold");
  check_refused(folder, "--scheme rezero --set start=1e39", "float32 cannot hold the value");
  check_refused(folder, "--scheme completep --depth 100 --steps 1 --adam-eps 1e-37",
                "makes --adam-eps 2e-39");
  check_refused(folder, "--alpha 1e39 --precision bf16", "float32 cannot hold the coefficient");
  check_refused(folder, "--precision fp16 --loss-scale 1000",
                "a power of two, such as 512 or 1024");
  check_refused(folder, "--loss-scale auto", "must be dynamic or a whole number");
  expect(0, folder, "plan --alpha 1e39 --precision float64");
  expect(0, folder, "plan --alpha exp(-l) --depth 200");
}

TEST_CASE("text that is not UTF-8 is refused before any work, or does no harm") {
  const ScratchFolder folder;
  folder.write("caf\xE9.txt", std::string(1000, 'a'));
  check_refused(folder, "--data caf\xE9.txt", "is not UTF-8");
  check_refused(folder, "--label caf\xE9", "--label is not UTF-8");
  expect(0, folder, "run --depth 1 -o caf\xE9" + kTiny);
  CHECK_THAT(expect(0, folder, "compare caf\xE9 --table runs --format csv").out,
             Mentions("caf\uFFFD/") && !Mentions("\xE9"));
}

TEST_CASE("a plan explains the strategies that it shows, and CSV keeps its values") {
  const ScratchFolder folder;
  const std::string plan = "plan --scheme pre-ln --depth 1000 --steps 500 --threads 1 --memory ";
  CHECK_THAT(expect(0, folder, plan + "8G").out, Mentions("All activations are stored") &&
                                                     !Mentions("keep N%") && !Mentions("streamed"));
  CHECK_THAT(expect(0, folder, plan + "1G").out,
             Mentions("keep N%") && !Mentions("All activations are stored"));
  CHECK_THAT(expect(0, folder, plan + "8G --format csv").out,
             Mentions(",missing,") && Mentions(",keep,"));
}

TEST_CASE("other tools' names lead to ours, and no hint leads elsewhere") {
  const ScratchFolder folder;
  folder.write("nanogpt.toml", "n_embd = 64");
  const std::vector<std::pair<std::string, std::string>> hints{
      {"--beta2 0.9", "'--adam-beta2'"},
      {"--layernorm-embedding", "'--embedding-norm'"},
      {"--no-scale-embedding", "use --embedding-scale one"},
      {"--decoder-learned-pos", "use --positions learned"},
      {"--lr_decay_iters=2000", "always ends at the last of --steps"},
      {"--share-all-embeddings", "the encoder always has its own"},
      {"--attn_pdrop 0.1", "no dropout on attention weights"},
      {"--fp16-init-scale 128", "--loss-scale N"},
      {"--layers 4", "'--depth'"},
      {"--wd 0.1", "'--weight-decay'"},
      {"--fp16", "autocast is --precision bf16-mixed or fp16-mixed"},
      {"--num_hidden_layers=4", "'--depth'"},
      {"--max-update 4", "'--steps'"},
      {"--adam-betas 0.9", "--adam-beta1 and --adam-beta2"},
      {"nanogpt.toml", "'width'"},
      {"--scheme peri-norm", "'sandwich'"},
      {"--scheme PreNorm", "'pre-ln'"},
      {"--optimizer adamw", "'adam'"},
      {"--norm RMSNorm", "'rms'"},
      {"--alpha cosine(N)", "The functions are f, norm, if, sqrt"}};
  for (const auto& [words, hint] : hints) CHECK_THAT(hint_for(folder, words), Mentions(hint));
  for (const std::string words : {"--tp 2", "--wandb", "--compile", "--scheme dyt-ln"}) {
    CHECK_THAT(hint_for(folder, words), !Mentions("did you mean"));
  }
}
