#include "export/export.hpp"

#include <cmath>
#include <map>
#include <sstream>

#include "base/error.hpp"
#include "render/cells.hpp"
#include "store/folder.hpp"
#include "store/writer.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

namespace depthscope::exports {
namespace {

using render::csv_number, render::csv_text, render::json_number;
using Attributes = std::map<std::string, store::Attribute>;

// Three training steps, of which 0 and 2 are recorded, on two layers.
void write_run(const ScratchFolder& folder, const std::string& name, Attributes attributes,
               const std::vector<const char*>& matrices = {"q"}) {
  attributes.insert({{"run", name},
                     {"label", "L"},
                     {"verdict", "probe"},
                     {"scheme", "s"},
                     {"scheme_id", "s"},
                     {"depth", 1},
                     {"seed", 0},
                     {"lr", 0.5},
                     {"width", 8},
                     {"failure_step", -1},
                     {"setting", "{}"}});
  store::Writer file(folder / (name + ".h5"));
  for (const auto& [key, value] : attributes) file.attribute(key, value);
  file.axis("train_step", std::vector<int64_t>{0, 1, 2}, "");
  file.axis("step", std::vector<int64_t>{0, 2}, "");
  file.axis("layer", std::vector<int64_t>{0, 1}, "");
  file.axis("matrix", matrices, "");
  file.coordinate("stack_name", "layer", std::vector{"decoder", "decoder"}, "");
  file.coordinate("block", "layer", std::vector<int64_t>{0, 0}, "");
  file.coordinate("kind", "layer", std::vector{"attn", "ffn"}, "");
  file.dataset("const_alpha", {"layer"}, std::vector{1.5, 2.5}, "");
  file.dataset("probe_loss", {"step"}, std::vector{7.0, 9.0}, "");
  file.dataset("loss", {"train_step"}, std::vector{4.0, 3.0, HUGE_VAL}, "");
  file.dataset("stream_mean", {"step", "layer"}, std::vector{0.1 + 0.2, 1e-60, 3.0, -HUGE_VAL}, "");
  std::vector<double> counting;
  while (counting.size() < 4 * matrices.size()) counting.push_back(counting.size());
  file.dataset("matrix_std", {"step", "layer", "matrix"}, counting, "");
  file.commit();
}

std::string exported(const ScratchFolder& folder, const ExportRequest& request) {
  std::ostringstream out;
  Export(store::run_files({folder.path()}), request).write(out);
  return out.str();
}

ExportRequest request_for(ExportTable table, const std::vector<std::string>& stats = {}) {
  ExportRequest request;
  request.table = table;
  request.stats = stats;
  return request;
}

TEST_CASE("cells keep digits, and text stays text") {
  CHECK(csv_number(0.1 + 0.2) == "0.30000000000000004");
  CHECK(json_number(-std::nan("")) == "\"NaN\"");
  CHECK(csv_text("a \"b\", c") == "\"a \"\"b\"\", c\"");
  for (const std::string formula : {"=1+1", "+A1", "-1+A1", "@A1", " =A1", "-inf"}) {
    CHECK(csv_text(formula) == "'" + formula);
  }
  CHECK(csv_text("-0.25") == "-0.25");
  CHECK(json_text("é\"\\\n\x01\xFF.") == R"("é\"\\\n\u0001)"
                                         "\uFFFD.\"");
  CHECK(csv_text("caf\xE9") == "caf\uFFFD");
}

TEST_CASE("export's layers table joins runs that hold different things") {
  const ScratchFolder folder;
  write_run(folder, "a", {{"label", "=x"}});
  write_run(folder, "b", {{"width", 16}, {"setting", R"({"set.alpha": "2*N"})"}}, {"q", "gate"});
  ExportRequest request;
  request.steps.last = true;
  CHECK(exported(folder, request) ==
        "run,label,verdict,scheme,depth,seed,lr,width,set.alpha,"
        "step,layer,stack_name,block,kind,stream_mean,matrix_std_q,matrix_std_gate\n"
        "a,'=x,probe,s,1,0,0.5,8,default,2,0,decoder,0,attn,3,2,NaN\n"
        "a,'=x,probe,s,1,0,0.5,8,default,2,1,decoder,0,ffn,-Inf,3,NaN\n"
        "b,L,probe,s,1,0,0.5,16,2*N,2,0,decoder,0,attn,3,4,5\n"
        "b,L,probe,s,1,0,0.5,16,2*N,2,1,decoder,0,ffn,-Inf,6,7\n");

  request = request_for(ExportTable::layers, {"matrix_std_gate", "Const-Alpha", "stream_mean"});
  request.steps.numbers = {0};
  CHECK_THAT(exported(folder, request),
             Mentions(",kind,matrix_std_gate,const_alpha,stream_mean\n") &&
                 Mentions(",ffn,3,2.5,1e-60\n") && !Mentions("Inf"));
}

TEST_CASE("export's steps and runs tables") {
  const ScratchFolder folder;
  write_run(folder, "a", {{"eval_loss", 3.25}});
  CHECK(exported(folder, request_for(ExportTable::steps)) ==
        "run,label,verdict,scheme,depth,seed,lr,step,loss,probe_loss\n"
        "a,L,probe,s,1,0,0.5,0,4,7\n"
        "a,L,probe,s,1,0,0.5,1,3,NaN\n"
        "a,L,probe,s,1,0,0.5,2,Inf,9\n");
  CHECK_THAT(exported(folder, request_for(ExportTable::runs)),
             Mentions("lr,eval_loss,failure_step,format_version,scheme_id,setting,width\n"));

  write_run(folder, "b", {{"scheme_id", "s-2"}});
  ExportRequest request = request_for(ExportTable::runs, {"eval_loss"});
  request.json = request.all_options = true;
  const std::string same =
      R"("label":"L","verdict":"probe","scheme":"s","depth":1,"seed":0,"lr":0.5)";
  CHECK(exported(folder, request) ==
        "[\n{\"run\":\"a\"," + same + R"(,"scheme_id":"s","width":8,"eval_loss":3.25},)" +
            "\n{\"run\":\"b\"," + same + R"(,"scheme_id":"s-2","width":8,"eval_loss":null})" +
            "\n]\n");
}

TEST_CASE("export refuses before it writes") {
  const ScratchFolder folder;
  write_run(folder, "a", {});
  CHECK_THROWS_WITH(exported(folder, request_for(ExportTable::layers, {"stream_maen"})),
                    Mentions("did you mean 'stream_mean'"));
  CHECK_THROWS_WITH(exported(folder, request_for(ExportTable::layers, {"loss"})),
                    Mentions("--table steps"));
  ExportRequest request;
  request.steps.numbers = {1};
  CHECK_THROWS_WITH(exported(folder, request), Mentions("--step 1: none of these runs"));
}

TEST_CASE("export leaves out a bad file, whole, and names it") {
  const ScratchFolder folder;
  const auto files = [&] { return store::run_files({folder.path()}); };
  write_run(folder, "b", {{"width", 16}, {"setting", "{"}}, {"q", "gate"});
  folder.write("z.h5", "cut");
  folder.write("z_depth2-0123456789ab.h5", "cut");
  CHECK_THROWS_WITH(Export(files(), {}), Mentions("b.h5") && Mentions("z.h5"));

  write_run(folder, "a", {});
  REQUIRE(Export(files(), {}).unreadable().size() == 3);
  // A file that is not named as a run's may be the user's own.
  CHECK_THAT(Export(files(), {}).unreadable()[1], Mentions("z.h5") && !Mentions("remove it"));
  CHECK_THAT(Export(files(), {}).unreadable()[2], Mentions("z_depth2") && Mentions("remove it"));
  const ScratchFolder sound;
  write_run(sound, "a", {});
  CHECK(exported(folder, {}) == exported(sound, {}));
}

}  // namespace
}  // namespace depthscope::exports
