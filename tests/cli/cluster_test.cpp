// Hang-ups, bound threads, and the Slurm script.
#include <fmt/format.h>
#include <sched.h>

#include "cli/command.hpp"

namespace {

const std::string kEndless = "--scheme deepnorm --depth 2 --steps 1e6 --stats basic" + kTiny;

bool has(const fs::path& folder, const std::string& extension) {
  return !files_in(folder, extension).empty();
}

// scripts/slurm-array.sh as task `id` of an array, with an scontrol that leaves the file
// "requeued".
Launch slurm_task(const ScratchFolder& folder, int id, int first, int last, int count) {
  fs::permissions(folder.write("scontrol", "#!/bin/sh\necho $* >requeued\n"), fs::perms::owner_all);
  const auto variable = [](const char* name, int value) {
    return fmt::format("SLURM_ARRAY_{}={}", name, value);
  };
  return {"env",
          fmt::format("PATH={}:{}", folder.path().string(), std::getenv("PATH")),
          std::string("DEPTHSCOPE=") + DEPTHSCOPE_BINARY,
          variable("JOB_ID", 7),
          variable("TASK_ID", id),
          variable("TASK_MIN", first),
          variable("TASK_MAX", last),
          variable("TASK_COUNT", count),
          std::string(DEPTHSCOPE_SOURCE_DIR) + "/scripts/slurm-array.sh"};
}

}  // namespace

TEST_CASE("a hang-up saves the runs, unless it is ignored") {
  const ScratchFolder folder;
  const bool ignored = GENERATE(false, true);
  Process process(
      folder, "run --checkpoint-every 0 -o out " + kEndless, {},
      {"env", ignored ? "--ignore-signal=HUP" : "--default-signal=HUP", DEPTHSCOPE_BINARY});
  process.run_until([&] { return has(folder / "out", ".checkpoint"); });
  process.send(SIGHUP);
  process.send(SIGPIPE);  // as when the reader of the progress has hung up too
  const auto saved = [&] {
    const fs::path checkpoint = files_in(folder / "out", ".checkpoint").at(0);
    return depthscope::store::Reader(checkpoint).integer("state_updates");
  };
  process.run_until([&, then = saved()] { return saved() > then + 5; });
  process.send(SIGTERM);
  const Result result = process.wait();
  CHECK(result.exit_code == 128 + (ignored ? SIGTERM : SIGHUP));
  CHECK_THAT(result.err, Mentions("repeat the same command to resume"));
}

TEST_CASE("OMP_PROC_BIND does not pin the threads of runs that share the processors") {
  cpu_set_t allowed;
  REQUIRE(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
  const ScratchFolder folder;
  Process process(folder, "run --seed 0,1 --threads 2 --checkpoint-every 0 -o out " + kEndless, {},
                  {"env", "OMP_PROC_BIND=spread", "OMP_PLACES=threads", DEPTHSCOPE_BINARY});
  process.run_until([&] { return files_in(folder / "out", ".checkpoint").size() == 2; });
  int free_threads = 0;
  for (const fs::path& thread : files_in(fmt::format("/proc/{}/task", process.id()))) {
    cpu_set_t own;
    REQUIRE(sched_getaffinity(std::stoi(thread.filename()), sizeof(own), &own) == 0);
    free_threads += CPU_EQUAL(&own, &allowed) ? 1 : 0;
  }
  CHECK(free_threads >= 2);
}

TEST_CASE("a Slurm array covers the study, or is refused") {
  const ScratchFolder folder;
  const std::string study = "--depth 1,2,3 -o out" + kTiny;
  for (const int id : {1, 2, 3, 4}) {
    CHECK(Process(folder, study, {}, slurm_task(folder, id, 1, 4, 4)).wait().exit_code == 0);
  }
  CHECK(files_in(folder / "out").size() == 9);
  const Result stepped = Process(folder, study, {}, slurm_task(folder, 2, 0, 6, 4)).wait();
  CHECK(stepped.exit_code == 2);
  CHECK_THAT(stepped.err, Mentions("gaps"));
}

TEST_CASE("a Slurm task uses the processors that it has, unless it is given --threads") {
  const ScratchFolder folder;
  // `plan` stands in for `run`, since it prints the number of threads.
  const std::string script =
      fmt::format("#!/bin/sh\nshift\nexec '{}' plan \"$@\"\n", DEPTHSCOPE_BINARY);
  fs::permissions(folder.write("planner", script), fs::perms::owner_all);
  Launch launch = slurm_task(folder, 0, 0, 0, 1);
  launch.insert(launch.end() - 1, {"SLURM_CPUS_ON_NODE=3", "DEPTHSCOPE=./planner"});
  CHECK_THAT(Process(folder, "--depth 1", {}, launch).wait().out, Mentions("threads: 3"));
  CHECK_THAT(Process(folder, "--depth 1 --threads 5", {}, launch).wait().out,
             Mentions("threads: 5"));
}

TEST_CASE("a Slurm task is requeued only if it made progress") {
  const ScratchFolder folder;
  const bool trains = GENERATE(true, false);
  const std::string study =
      trains ? kEndless : "--scheme deepnorm --depth 50000 --memory 1G --stats basic";
  Process task(folder, study + " --checkpoint-every 0 -o out", {}, slurm_task(folder, 0, 0, 0, 1));
  task.run_until([&] { return has(folder / "out", trains ? ".checkpoint" : ".lock"); });
  task.send(SIGUSR1);
  CHECK(task.wait().exit_code == (trains ? 128 + SIGUSR1 : 1));
  CHECK(fs::exists(folder / "requeued") == trains);
}
