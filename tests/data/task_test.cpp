#include "data/task.hpp"

#include <Eigen/Dense>
#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

namespace depthscope::data {
namespace {

using Tokens = std::vector<int32_t>;

RunOptions task_options(TaskName task, Arch arch, int64_t batch = 8, int64_t seq = 32) {
  RunOptions options;
  options.model.arch = arch;
  options.data.task = task;
  options.data.batch = batch;
  options.data.seq = seq;
  if (task == TaskName::text) options.data.vocab = kTextVocab;
  return options;
}

Batch batch_of(const RunOptions& options, Split split = Split::train, int64_t index = 0) {
  Batch batch;
  make_task(options)->fill(split, index, batch);
  return batch;
}

// The entropy of the targets given `context` tokens, by counting.
double counted_entropy(const Batch& batch, int64_t vocab, int64_t seq, int context) {
  std::vector<double> joint(vocab * vocab * vocab), contexts(vocab * vocab);
  double total = 0;
  for (int64_t i = 0; i < std::ssize(batch.input); ++i) {
    if (i % seq + 1 < context) continue;
    const int64_t seen =
        (context > 0 ? batch.input[i] : 0) + (context > 1 ? vocab * batch.input[i - 1] : 0);
    ++joint[seen * vocab + batch.target[i]];
    ++contexts[seen];
    ++total;
  }
  double sum = 0;
  for (size_t i = 0; i < joint.size(); ++i) {
    if (joint[i] > 0) sum += joint[i] * std::log(contexts[i / vocab] / joint[i]);
  }
  return sum / total;
}

RunOptions pair_options(const ScratchFolder& folder, const std::string& source,
                        const std::string& target, int64_t seq = 6) {
  static int files = 0;
  RunOptions options = task_options(TaskName::text, Arch::encoder_decoder, 64, seq);
  options.data.data = folder.write("source" + std::to_string(++files), source);
  options.data.target_data = folder.write("target" + std::to_string(files), target);
  return options;
}

// "source>target" of each row.
std::set<std::string> pairs_of(const RunOptions& options, Split split) {
  const Batch batch = batch_of(options, split);
  std::set<std::string> pairs;
  for (int64_t row = 0; row < options.data.batch; ++row) {
    const auto text = [&](const Tokens& tokens, const Tokens& lengths) {
      const auto start = tokens.begin() + row * options.data.seq;
      return std::string(start, start + lengths[row]);
    };
    pairs.insert(text(batch.source, batch.source_length) + ">" +
                 text(batch.target, batch.input_length));
  }
  return pairs;
}

TEST_CASE("a batch depends on seed, split and index alone") {
  for (const TaskName task : {TaskName::markov, TaskName::translate, TaskName::zipf}) {
    RunOptions options = task_options(task, Arch::encoder_decoder);
    const Tokens first = batch_of(options).target;
    Batch reused = batch_of(options, Split::train, 1);
    CHECK(reused.target != first);
    make_task(options)->fill(Split::train, 0, reused);
    CHECK(reused.target == first);
    CHECK(batch_of(options, Split::validation).target != first);
    CHECK(batch_of(options, Split::eval).target != batch_of(options, Split::validation).target);
    options.seed = uint64_t{1} << 32;
    CHECK(batch_of(options).target != first);
  }
}

TEST_CASE("the tasks' draws never change, since finished runs are reused") {
  CHECK(batch_of(task_options(TaskName::markov, Arch::decoder, 1, 6)).input ==
        Tokens{62, 35, 61, 39, 55, 53});
  CHECK(batch_of(task_options(TaskName::zipf, Arch::decoder, 1, 6)).input ==
        Tokens{19, 63, 5, 44, 53, 2});
  const Batch vectors = batch_of(task_options(TaskName::regression, Arch::decoder, 1, 1));
  CHECK(vectors.input_vectors[0] == -0.22342886F);
  CHECK(vectors.target_vectors[0] == -0.185406074F);
}

TEST_CASE("markov's levels are the entropies of its data") {
  RunOptions options = task_options(TaskName::markov, Arch::decoder, 20'000, 16);
  const LossLevels levels = make_task(options)->levels();
  CHECK(levels.baseline == Approx(4.16).margin(0.005));
  CHECK(levels.floor == Approx(1.33).margin(0.015));
  // Counting over 64 x 64 cells falls short by about 63^2 / (2 x 320,000) = 0.006.
  CHECK(counted_entropy(batch_of(options), 64, 16, 1) + 0.006 ==
        Approx(levels.one_token).margin(0.015));

  options.data.vocab = 5;
  const Batch batch = batch_of(options);
  const LossLevels small = make_task(options)->levels();
  CHECK(counted_entropy(batch, 5, 16, 0) == Approx(small.baseline).margin(0.005));
  CHECK(counted_entropy(batch, 5, 16, 1) == Approx(small.one_token).margin(0.005));
  CHECK(counted_entropy(batch, 5, 16, 2) == Approx(small.floor).margin(0.005));
}

TEST_CASE("zipf's tokens are uneven, and its levels are the entropies of its data") {
  RunOptions options = task_options(TaskName::zipf, Arch::decoder, 10'000, 16);
  options.data.vocab = 32;
  const LossLevels levels = make_task(options)->levels();
  const Batch batch = batch_of(options);
  CHECK(levels.baseline < std::log(32) - 0.3);
  CHECK(counted_entropy(batch, 32, 16, 0) == Approx(levels.baseline).margin(0.015));
  CHECK(counted_entropy(batch, 32, 16, 1) == Approx(levels.one_token).margin(0.015));
  CHECK(counted_entropy(batch, 32, 16, 2) < levels.one_token - 0.1);
  options.data.vocab = 513;
  CHECK_THROWS_WITH(make_task(options), Mentions("--vocab is 513"));
}

TEST_CASE("an encoder predicts 15% of a sequence, and at least one token") {
  for (const auto& [seq, masked] : std::map<int64_t, int>{{1, 1}, {3, 1}, {20, 3}, {32, 5}}) {
    const RunOptions options = task_options(TaskName::markov, Arch::encoder, 50, seq);
    const Batch batch = batch_of(options);
    std::vector<int> counts(50);
    int misplaced = 0;
    for (size_t i = 0; i < batch.input.size(); ++i) {
      counts[i / seq] += batch.target[i] >= 0 ? 1 : 0;
      misplaced += (batch.input[i] == 63) != (batch.target[i] >= 0) || batch.target[i] == 63;
    }
    CHECK(counts == std::vector<int>(50, masked));
    CHECK(misplaced == 0);
    CHECK(make_task(options)->levels().one_token == Approx(std::log(63)));
  }
}

TEST_CASE("translate reverses through one permutation, whatever the seed") {
  RunOptions options = task_options(TaskName::translate, Arch::encoder_decoder, 8, 5);
  options.data.vocab = 6;
  std::set<std::pair<int32_t, int32_t>> entries;
  std::set<int32_t> targets;
  for (options.seed = 0; options.seed < 3; ++options.seed) {
    const Batch batch = batch_of(options);
    for (int i = 0; i < 40; ++i) {
      entries.emplace(batch.source[i], batch.target[i / 5 * 5 + 4 - i % 5]);
      targets.insert(batch.target[i]);
      CHECK(batch.input[i] == (i % 5 == 0 ? 5 : batch.target[i - 1]));
    }
  }
  CHECK(entries.size() == 5);
  CHECK(targets == std::set<int32_t>{0, 1, 2, 3, 4});
}

TEST_CASE("regression's levels are what a constant and a linear map reach") {
  RunOptions options = task_options(TaskName::regression, Arch::encoder, 1000, 32);
  options.model.width = 3;
  options.seed = 5;
  const Batch batch = batch_of(options);
  using Vectors = Eigen::Map<const Eigen::Matrix3Xf>;
  const Eigen::Matrix3Xf x = Vectors(batch.input_vectors.data(), 3, 32'000);
  const Eigen::Matrix3Xf y = Vectors(batch.target_vectors.data(), 3, 32'000);
  CHECK(x.mean() == Approx(0).margin(0.015));
  CHECK(x.array().square().mean() == Approx(1).margin(0.02));
  CHECK(x.array().square().square().mean() == Approx(3).margin(0.15));

  options.seed = 0;
  const LossLevels levels = make_task(options)->levels();
  const Eigen::Matrix3f fit = y.lazyProduct(x.transpose()) / 32'000;  // as x has covariance 1
  CHECK(y.array().square().mean() == Approx(levels.baseline).epsilon(0.04));
  CHECK((y - fit.lazyProduct(x)).array().square().mean() == Approx(levels.one_token).epsilon(0.04));
}

TEST_CASE("text holds out its last tenth") {
  const ScratchFolder folder;
  std::string text;
  while (text.size() < 9000) text += "ab\xC3\xA9";
  RunOptions options = task_options(TaskName::text, Arch::decoder, 500, 400);
  options.data.data = folder.write("text", text + std::string(1000, 'z'));
  const auto bytes_of = [&](Split split) {
    const Batch batch = batch_of(options, split);
    std::set<int32_t> bytes(batch.input.begin(), batch.input.end());
    bytes.insert(batch.target.begin(), batch.target.end());
    bytes.insert(batch.source.begin(), batch.source.end());
    return bytes;
  };
  for (const Arch arch : {Arch::decoder, Arch::encoder_decoder}) {
    options.model.arch = arch;
    CHECK(bytes_of(Split::train) == std::set<int32_t>{'a', 'b', 0xC3, 0xA9});
    CHECK(bytes_of(Split::validation) == std::set<int32_t>{'z'});
    CHECK(bytes_of(Split::eval) == std::set<int32_t>{'z'});
  }
  CHECK(make_task(options)->levels().baseline == Approx(std::log(4)));
  CHECK(make_task(options)->levels().one_token == 0);
  options.data.seq = 501;
  CHECK_THROWS_WITH(check_data(options), Mentions("has 10000 bytes, but --seq 501 needs 10020"));
}

TEST_CASE("a corpus larger than memory is read in windows") {
  const ScratchFolder folder;
  RunOptions options = task_options(TaskName::text, Arch::decoder);
  options.data.data = folder.write("sparse", "");
  std::filesystem::resize_file(options.data.data, int64_t{1} << 40);
  CHECK(batch_of(options, Split::validation).target == Tokens(256, 0));
}

TEST_CASE("sentence pairs are padded, masked and cut") {
  const ScratchFolder folder;
  RunOptions options = pair_options(folder, "ab\nheld out\n", "é\nkept\n", 4);
  options.data.batch = 1;
  const Batch batch = batch_of(options);
  CHECK(batch.source == Tokens{'a', 'b', 257, 257});
  CHECK(batch.input == Tokens{256, 0xC3, 0xA9, 257});
  CHECK(batch.target == Tokens{0xC3, 0xA9, '\n', -1});
  CHECK(pairs_of(options, Split::validation) == std::set<std::string>{"held>kept"});
  CHECK(make_task(options)->levels().baseline == Approx(std::log(3)));
  CHECK_THAT(check_data(options).at(0), Mentions("--seq 4 truncates 1 of the 2 lines"));
}

TEST_CASE("sentence pairs read alike however they were saved") {
  const ScratchFolder folder;
  const auto [source, target, notes] = GENERATE(table<std::string, std::string, size_t>({
      {"a\n日本\nc\n", "A\nB\nC\n", 0},
      {"a\r\n日本\r\nc\r\n", "A\r\nB\r\nC", 0},
      {"\xEF\xBB\xBF"
       "a\n日本\nc",
       "A\nB\nC\n\n \n", 0},
      {"\na\n\r\n日本\nc\n", "\nA\n\t\nB\nC\n", 0},
      {"a\n\n日本\n\nc\n", "A\nB\nC\n", 1},
      {"a\n\n日本\nc\n", "A\nalone\nB\nC\n", 1},
  }));
  const RunOptions options = pair_options(folder, source, target);
  CHECK(pairs_of(options, Split::train) == std::set<std::string>{"a>A\n", "日本>B\n"});
  CHECK(pairs_of(options, Split::eval) == std::set<std::string>{"c>C\n"});
  CHECK(check_data(options).size() == notes);
}

TEST_CASE("a blank last line has a partner too") {
  const ScratchFolder folder;
  const std::string spare_lines = GENERATE("", "\n\n");
  const RunOptions options = pair_options(folder, "a1\n\na3\na4\n", "b1\nb2\nb3\n\n" + spare_lines);
  CHECK(pairs_of(options, Split::train) == std::set<std::string>{"a1>b1\n"});
  CHECK(pairs_of(options, Split::eval) == std::set<std::string>{"a3>b3\n"});
  CHECK_THAT(check_data(options).at(0), Mentions("the other file is blank: 2"));
}

TEST_CASE("no batch is read from sentence pairs that have changed") {
  const ScratchFolder folder;
  const RunOptions options = pair_options(folder, "a\nb\n", "A\nB\n");
  const std::unique_ptr<Task> task = make_task(options);
  std::ofstream(GENERATE(true, false) ? options.data.data : options.data.target_data) << "xx\nyy\n";
  Batch batch;
  CHECK_THROWS_AS(task->fill(Split::train, 0, batch), DataLost);
}

TEST_CASE("pairs stay aligned where the index keeps only some of them") {
  const ScratchFolder folder;
  std::string source, target;
  for (int i = 0; i < 100'000; ++i) {
    source += std::to_string(i) + (i % 7 == 0 ? "\n\n" : "\n");
    target += std::to_string(2 * i) + "\r\n";
  }
  std::set<int> remainders;
  for (const std::string& pair : pairs_of(pair_options(folder, source, target, 8), Split::train)) {
    CHECK(std::stoi(pair) < 90'000);
    CHECK(std::stoi(pair.substr(pair.find('>') + 1)) == 2 * std::stoi(pair));
    remainders.insert(std::stoi(pair) % 4);
  }
  CHECK(remainders.size() == 4);
}

TEST_CASE("data that cannot serve is refused") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(check_data(pair_options(folder, "a\nb\nc\n", "A\nB")),
                    Mentions("has 3 lines") && Mentions("has 2:"));
  CHECK_THROWS_WITH(check_data(pair_options(folder, "a\rb\r", "A\rB\r")), Mentions("LF or CRLF"));
  CHECK_THROWS_WITH(check_data(pair_options(folder, {"\xFF\xFE\n\0", 4}, "")), Mentions("UTF-16"));
  RunOptions options = pair_options(folder, "a\nb\n", "A\nB\n");
  options.data.data = folder.path();
  CHECK_THROWS_WITH(check_data(options), Mentions("must be a file"));
  options.data.data = folder / "missing";
  CHECK_THROWS_AS(check_data(options), InputError);
  options.model.arch = Arch::encoder;
  CHECK_THROWS_WITH(check_data(options), Mentions("encoder-decoder, not encoder"));
  CHECK_THROWS_WITH(check_data(task_options(TaskName::translate, Arch::decoder)),
                    Mentions("--task translate does not work with --arch decoder"));
}

}  // namespace
TEST_CASE("compose follows two permutations that generate a group without a short cut") {
  RunOptions options = task_options(TaskName::compose, Arch::decoder, 3000, 10);
  options.data.hops = 3;
  const Batch batch = batch_of(options);
  std::vector<Tokens> maps(2, Tokens(5, -1));
  std::map<std::pair<int32_t, int32_t>, double> counts;  // by permutation and target
  int64_t wrong = 0;
  for (int64_t i = 0, state = 0; i < std::ssize(batch.input); ++i) {
    const int32_t token = batch.input[i], target = batch.target[i];
    if (i % 10 % 4 == 0) {
      wrong += target != -1 || token >= 5 ? 1 : 0;
      state = token;
      continue;
    }
    int32_t& known = maps.at(token - 5).at(state);
    wrong += known >= 0 && known != target ? 1 : 0;
    state = known = target;
    ++counts[{token, target}];
  }
  CHECK(wrong == 0);
  // One token says nothing of its target, so the no-blocks loss is that of a uniform guess.
  for (const auto& entry : counts) CHECK(entry.second == Approx(2100).epsilon(0.1));
  CHECK(make_task(options)->levels().one_token == Approx(std::log(5)));

  // The 60 even permutations are the smallest group that is not solvable.
  std::set<Tokens> group{{0, 1, 2, 3, 4}};
  for (size_t before = 0; before < group.size();) {
    before = group.size();
    for (const Tokens& member : std::set(group)) {
      for (const Tokens& map : maps) {
        Tokens product = member;
        for (int32_t& state : product) state = map[state];
        group.insert(product);
      }
    }
  }
  CHECK(group.size() == 60);

  options.data.hops = 10;
  CHECK_THROWS_WITH(make_task(options), Mentions("--hops 10 needs 11 tokens"));
}

}  // namespace depthscope::data
