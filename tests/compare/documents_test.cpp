// The tables of `compare` as LaTeX and as Markdown.
#include <regex>
#include <sstream>

#include "compare/made_up_runs.hpp"
#include "render/latex_text.hpp"
#include "render/printer.hpp"
#include "support/catch.hpp"

namespace depthscope::compare {
namespace {

using Texts = std::vector<std::string>;

std::string document(const MadeUpStudy& study, const Layout& layout,
                     const std::string& table = kSummary, const CompareOptions& options = {}) {
  std::ostringstream out;
  write_text(out, study.compared(options), {table}, layout);
  return out.str();
}

// The first group of each match.
Texts matches_in(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

Texts bold_cells(const MadeUpStudy& study, const std::string& table = kSummary,
                 const CompareOptions& options = {}) {
  return matches_in(document(study, kMarkdown, table, options), R"(\| \*\*(.*?)\*\*)");
}

// Its held-out loss is `loss`.
MadeUpRun reaching(double loss, MadeUpRun run) {
  run.final_loss = loss - 0.125;
  return run;
}

MadeUpRun labelled(const std::string& label, int width) {
  return {.label = label, .given = {{"width", std::to_string(width)}}};
}

}  // namespace

TEST_CASE("a table has its means, their intervals and the best in bold") {
  MadeUpStudy study;
  for (const int64_t seed : {0, 1}) {
    study.add(reaching(2 + 0.01 * seed, {.seed = seed, .lr = 2e-4}));
    study.add(reaching(3, {.scheme = "pre-ln", .seed = seed, .lr = 2e-4}));
  }
  const std::string markdown = document(study, kMarkdown);
  CHECK_THAT(markdown, Mentions(R"(**Outcome (learning rate 2e-4, steps 20)**

| setting | blocks | diagnosis | held-out loss |
| :-- | --: | :-- | --: |
| pre-ln | 4 | healthy | 3.000 ±0.000 |
| deepnorm | 4 | healthy | **2.005 ±0.064** |

)"));
  const std::string latex = document(study, kLatex);
  CHECK_THAT(latex, Mentions(R"(\caption{Outcome (learning rate $2{\cdot}10^{-4}$, steps 20). )") &&
                        Mentions(R"(  \begin{tabular}{@{}lrlr@{}}
    \toprule
     &  &  & held-out \\
    setting & blocks & diagnosis & loss \\
    \midrule
    pre-ln & 4 & healthy & 3.000 $\pm$0.000 \\
    deepnorm & 4 & healthy & \textbf{\boldmath 2.005 $\pm$0.064} \\
    \bottomrule
)"));
  for (const std::string& text : {markdown, latex}) {
    CHECK_THAT(text, Mentions("over 2 seeds") && Mentions("confidence interval") &&
                         Mentions("Bold marks the lowest loss"));
  }
  CHECK_THAT(document(study, kTerminal), !Mentions("Bold"));
}

TEST_CASE("every table has every layout, and one seed is promised no interval") {
  MadeUpStudy study;
  for (const int64_t depth : {2, 4, 8}) {
    for (const double lr : {1e-3, 1e-2}) {
      study.add({.depth = depth, .lr = lr});
      study.add({.scheme = "pre-ln", .depth = depth, .lr = lr});
    }
  }
  study.add({.given = {{"precision", "bf16"}, {"pretrained", "gpt2#0"}},
             .attributes = {{"precision", "bf16"}},
             .stats = {{"rounding_error", [](int64_t, int64_t) { return 0.01; }}}});
  study.add({.given = {{"from", "gone.h5#1"}, {"at", "5"}},
             .attributes = {{"from_hash", "1"}, {"changes", "--clip 1"}}});
  for (const std::string& table : table_names()) {
    for (const auto& [layout, rule] :
         {std::pair(&kLatex, "\\midrule"), {&kMarkdown, "| :-- |"}, {&kTerminal, "--  --"}}) {
      CAPTURE(table);
      CHECK_THAT(document(study, *layout, table, {.baseline = "pre-ln"}),
                 Mentions(rule) && !Mentions("interval") && !Mentions("±"));
    }
  }
}

TEST_CASE("only rows with the same task, depth and steps compete") {
  MadeUpStudy study;
  study.add(reaching(3, {.scheme = "pre-ln"}));
  study.add(reaching(2.5, {}));
  study.add(GENERATE(values<MadeUpRun>({
      {.depth = 8},
      {.steps = 40},
      {.given = {{"arch", "encoder-decoder"}}, .encoder_depth = 2},
      {.given = {{"vocab", "16"}}, .attributes = {{"vocab", int64_t{16}}}},
      {.given = {{"task", "regression"}}, .attributes = {{"task", "regression"}}},
      {.given = {{"data", "b.txt#bb"}}, .attributes = {{"data_hash", "bb"}}},
      {.scheme = "mine", .attributes = {{"sees_future", int64_t{1}}}},
  })));
  CHECK_THAT(document(study, kMarkdown), Mentions("| 2.125 |"));
  CHECK(bold_cells(study) == Texts{"2.500"});
}

TEST_CASE("a setting with a diverged seed is never the best") {
  MadeUpStudy study;
  study.add(reaching(1, {}));
  study.add({.seed = 1, .final_loss = 90, .verdict = "diverged"});
  study.add(reaching(3, {.scheme = "pre-ln"}));
  study.add(reaching(3.5, {.scheme = "post-ln"}));
  CHECK(bold_cells(study) == Texts{"3.000"});
  CHECK(bold_cells(study, "pairs", {.baseline = "post-ln"}) == Texts{"-0.500"});
}

TEST_CASE("a tie is shared, and nothing is marked without a loser or a direction") {
  MadeUpStudy study;
  study.add(reaching(2.0001, {}));
  study.add(reaching(2.0002, {.scheme = "pre-ln"}));
  CHECK_THAT(document(study, kLatex), !Mentions("textbf") && !Mentions("Bold"));
  study.add(reaching(3, {.scheme = "post-ln", .model_update = 0.1}));
  CHECK(bold_cells(study) == Texts(2, "2.000"));
  CHECK(bold_cells(study, "stats", {.stats = {"model_update", "eval_loss"}}) == Texts(2, "2.000"));
  // The baseline is better than both of the others.
  CHECK(bold_cells(study, "pairs", {.baseline = "deepnorm"}).empty());
}

TEST_CASE("depths compete if the same depth was tried") {
  MadeUpStudy study;
  for (const char* scheme : {"pre-ln", "deepnorm"}) study.add({.scheme = scheme});
  study.add({.depth = 8});
  CHECK(bold_cells(study, "deepest").empty());
  study.add({.scheme = "pre-ln", .depth = 8, .final_loss = 90, .verdict = "diverged"});
  CHECK(bold_cells(study, "deepest") == Texts(3, "8"));
}

TEST_CASE("a label stays text in a cell and in a title") {
  const auto [label, latex, markdown] = GENERATE(table<std::string, std::string, std::string>({
      {"a_%&#${}", R"(a\_\%\&\#\$\{\})", R"(a\_%\&\#\$\{\})"},
      {"~^\\", R"(\textasciitilde{}\textasciicircum{}\textbackslash{})", R"(\~\^\\)"},
      {"<|`>", R"(\textless{}\textbar{}\textasciigrave{}\textgreater{})", R"(\<\|\`\>)"},
      {"[1]", "{[}1{]}", R"(\[1\])"},
      {"(a,,", "(a,{},", "(a,,"},
      {"*x*", "{*}x{*}", R"(\*x\*)"},
      {"--lr 1e-4", "-{}-lr 1e-4", "--lr 1e-4"},
      {"$αβé深", R"(\$$\alpha{}\beta$é{[}U+6DF1{]})", R"(\$αβé深)"},
      {"a\n\nb", "a b", "a b"},
  }));
  MadeUpStudy study;
  study.add(labelled(label, 16));
  study.add(labelled("other", 32));
  CHECK_THAT(document(study, kLatex), Mentions("\n    " + latex + " & 4 & "));
  CHECK_THAT(document(study, kMarkdown), Mentions("\n| " + markdown + " | 4 | "));
  CHECK_THAT(document(study, kLatex, "pairs", {.baseline = label}),
             Mentions("against " + latex + ". "));
  CHECK_THAT(document(study, kMarkdown, "pairs", {.baseline = label}),
             Mentions("against " + markdown + "**\n"));
}

TEST_CASE("our own numbers are typeset, and a range to be typed is not") {
  CHECK(latex_words("-0.5 ±1e-4") == R"($-0.5$ $\pm{}10^{-4}$)");
  CHECK(latex_words("(2.5e7*) the run's 180°") ==
        R"(($2.5{\cdot}10^{7}${*}) the run's 180$^\circ$)");
  CHECK(latex_words("--lr 1e-4..0.1") == "-{}-lr 1e-4..0.1");
}

TEST_CASE("notes stay outside the table") {
  MadeUpStudy study;
  study.add({});
  study.add({.seed = 1, .attributes = {{"status", "interrupted"}}});
  CHECK_THAT(document(study, kLatex),
             Mentions("\\end{table}\n\n% The losses and diagnoses leave out 1 run"));
  CHECK_THAT(document(study, kMarkdown), Mentions("\n\nThe losses and diagnoses leave out 1 run"));
  study.add(labelled(std::string(300, 'x') + "\n\\bye", 16));
  std::ostringstream answer;
  write_text(answer, study.compared(), {kAnswer, "rates"}, kLatex);
  CHECK_THAT(answer.str(), Mentions("\\bye"));
  CHECK(matches_in(answer.str(), "\n([^%\n])").empty());
}

TEST_CASE("a LaTeX table that is too wide or too long is continued, and loses no cell") {
  const auto latex_of = [](int rows, int columns) {
    const Table table(rows, Row().add("name", std::string(200, 'x')).add("value", 1234567.0));
    std::ostringstream out;
    Printer(out, kLatex)
        .section("Title", table, std::vector(columns, shown({"value", Kind::number, "n", ""})));
    return out.str();
  };
  const auto [rows, columns, tables] =
      GENERATE(table<int, int, size_t>({{2, 2, 1}, {2, 10, 2}, {8, 2, 2}}));
  const std::string latex = latex_of(rows, columns);
  CHECK(matches_in(latex, "(1234567)").size() == size_t(rows * columns));
  CHECK(matches_in(latex, "(toprule)").size() == tables);
  CHECK(matches_in(latex, R"((raggedright x\\allowbreak))").size() == tables);
  CHECK(matches_in(latex, "(Title, continued)").size() == tables - 1);
}

}  // namespace depthscope::compare
