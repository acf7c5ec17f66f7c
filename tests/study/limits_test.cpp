// What a container allows, and what a run is charged.
#include "options/grid.hpp"
#include "study/job.hpp"
#include "study/system_files.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

namespace depthscope::study {
namespace {

// `files` are under sys/fs/cgroup.
CgroupLimits limits_with(const std::string& membership,
                         const std::map<std::string, std::string>& files) {
  const ScratchFolder root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, text);
  };
  write("proc/self/cgroup", membership);
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  return cgroup_limits(root.path());
}

TEST_CASE("the tightest limits of version 2 count, and tmpfs is not free") {
  const CgroupLimits limits =
      limits_with("0::/pod/job\n", {{"pod/cpu.max", "250000 100000\n"},
                                    {"pod/memory.max", "9000\n"},
                                    {"pod/job/cpu.max", "max 100000\n"},
                                    {"pod/job/memory.max", "max\n"},
                                    {"pod/job/memory.high", "5000\n"},
                                    {"pod/job/memory.stat", "anon 100\nfile 3000\nshmem 900\n"}});
  CHECK(limits.processors == 3);
  CHECK(limits.free_bytes == 4000);
}

TEST_CASE("in version 1, a container sees its own group at the root") {
  const CgroupLimits limits =
      limits_with("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n",
                  {{"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                   {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                   {"memory/memory.limit_in_bytes", "5000\n"},
                   {"memory/memory.stat", "total_cache 3000\ntotal_rss 100\ntotal_shmem 900\n"}});
  CHECK(limits.processors == 1);
  CHECK(limits.free_bytes == 4000);
}

TEST_CASE("a mount of version 1 may list its controllers in another order") {
  CHECK(limits_with("3:cpuacct,cpu:/job\n", {{"cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n"},
                                             {"cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"}})
            .processors == 2);
}

TEST_CASE("a cgroup need not set limits") {
  const CgroupLimits limits = limits_with(
      "1:cpu:/\n0::/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}});
  CHECK_FALSE(limits.processors.has_value());
  CHECK_FALSE(limits.free_bytes.has_value());
}

TEST_CASE("a run is charged for the threads that it can use") {
  const options::Grid grid =
      options::expand(options::parse_study("scheme = 'pre-ln'\ndepth = 2", "study.toml"));
  const auto job_with = [&](int threads) {
    std::vector<Job> jobs = make_jobs(grid.runs, 1);
    give_budgets(jobs, {.cap = int64_t{1} << 40, .source = ""}, threads);
    return jobs.at(0);
  };
  const int useful = job_with(1).estimate.useful_threads;
  REQUIRE(useful > 1);
  CHECK(job_with(1024).estimate.bytes == job_with(useful).estimate.bytes);
  CHECK(job_with(1024).estimate.bytes > job_with(1).estimate.bytes);
}

}  // namespace
}  // namespace depthscope::study
