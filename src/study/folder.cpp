#include "study/folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "runs/corrections.hpp"

namespace depthscope::study {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool names_file(const fs::path& path, int descriptor) {
  struct stat named {};
  struct stat opened {};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
         named.st_ino == opened.st_ino;
}

}  // namespace

const char* status_name(Status status) {
  return std::array{"missing", "interrupted", "complete", "unreadable", "outdated"}.at(
      static_cast<int>(status));
}

fs::path Folder::run_file(const options::RunSpec& run) const { return path_ / (run.name + ".h5"); }

fs::path Folder::checkpoint(const options::RunSpec& run) const {
  return path_ / (run.name + kCheckpointExtension);
}

fs::path Folder::earlier_checkpoint(const options::RunSpec& run) const {
  return checkpoint(run) += "-earlier";
}
fs::path Folder::branch_point(const options::RunSpec& branch) const {
  return checkpoint(branch.sources->parent->run) += fmt::format("-{}", branch.options.branch_step);
}
fs::path Folder::onset_mark(const options::RunSpec& run) const {
  return path_ / ("." + run.name + ".onset");
}
fs::path Folder::activations(const options::RunSpec& run) const {
  return path_ / (run.name + ".activations");
}

fs::path Folder::lock(const options::RunSpec& run) const {
  return path_ / ("." + run.name + ".lock");
}

RunState Folder::state(const options::RunSpec& run) const {
  const auto without_file = [&] {
    return is_there(checkpoint(run)) ? Status::interrupted : Status::missing;
  };
  if (!is_there(run_file(run))) return {without_file()};
  try {
    const store::Reader file(run_file(run));
    if (const std::string notice = runs::corrected_since(file, run); !notice.empty()) {
      return {Status::outdated, "", notice};
    }
    if (file.text("status") == "stopped") return {without_file(), file.text("label"), "", true};
    return {file.text("status") == "complete" ? Status::complete : Status::interrupted,
            file.text("label"), "", false, is_there(onset_mark(run))};
  } catch (const InputError& error) {
    return {Status::unreadable, "", error.what()};
  }
}

void Folder::prepare() const {
  std::error_code error;
  fs::create_directories(path_, error);
  if (!error && access(path_.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (error) {
    throw std::runtime_error(
        fmt::format("cannot write to the folder '{}': {}", path_.string(), error.message()));
  }
}

void remove_unless_kept(const fs::path& checkpoint) {
  try {
    if (is_there(checkpoint) && store::Reader(checkpoint).integer("kept") == 0)
      fs::remove(checkpoint);
  } catch (const std::runtime_error&) {
    return;  // nothing depends on it, and the folder may be read-only
  }
}

void Folder::tidy(const options::RunSpec& run) const {
  remove_unless_kept(checkpoint(run));
  try {
    for (const fs::path& path : {earlier_checkpoint(run), onset_mark(run)}) fs::remove(path);
    if (is_there(lock(run))) RunLock{lock(run)};
  } catch (const std::runtime_error&) {
    return;  // the run is complete all the same, and the folder may be read-only
  }
}

RunLock::RunLock(fs::path path) : path_(std::move(path)) {
  for (;;) {
    // NFS gives an exclusive lock only on a file that is open for writing.
    const int descriptor = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) {
      throw std::system_error(errno, std::generic_category(),
                              fmt::format("cannot write '{}'", path_.string()));
    }
    const bool locked = flock(descriptor, LOCK_EX | LOCK_NB) == 0;
    const bool taken = !locked && errno == EWOULDBLOCK;
    // The last holder may have removed the file between our open and our lock.
    if (!taken && (!locked || names_file(path_, descriptor))) {
      descriptor_ = descriptor;
      return;
    }
    close(descriptor);
    if (taken) return;
  }
}

RunLock::~RunLock() {
  if (!held()) return;
  unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace depthscope::study
