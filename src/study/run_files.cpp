#include "study/run_files.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/version.hpp"
#include "runs/corrections.hpp"

namespace depthscope::study {
namespace {

void describe(store::Writer& file, const options::RunSpec& spec, const Settings& settings) {
  for (const auto& [name, value] : options::attributes(spec)) file.attribute(name, value);
  file.attribute("version", version());
  file.attribute("command", settings.command);
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const options::RunSpec& spec,
                      const train::Run& run, const std::string& isa, bool kept,
                      const Settings& settings) {
  settings.folder.writing([&] {
    store::Writer file(path);
    describe(file, spec, settings);
    file.attribute("lineage", options::lineage(spec));
    file.attribute("isa", isa);
    file.attribute("kept", int64_t{kept});
    run.save_state(file);
    file.commit();
  });
}

void write_run_file(const options::RunSpec& spec, const train::Run& run, const std::string& status,
                    const Settings& settings) {
  settings.folder.writing([&] {
    store::Writer file(settings.folder.run_file(spec));
    describe(file, spec, settings);
    file.attribute("status", status);
    run.write_results(file);
    file.commit();
  });
}

store::Reader open_checkpoint(const std::filesystem::path& path, const options::RunSpec& spec) {
  store::Reader file(path);
  if (file.text("lineage") != options::lineage(spec)) {
    throw InputError(fmt::format("'{}' is the checkpoint of another run", path.string()));
  }
  if (const std::string notice = runs::corrected_since(file, spec); !notice.empty()) {
    throw InputError(notice);
  }
  return file;
}

}  // namespace depthscope::study
