#include "shardwright/platform/host.h"

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

TEST_CASE("the tightest cgroup limit applies") {
  const Scratch root;
  const HostLimits unlimited = ReadHostLimits(root.path());
  CHECK(unlimited.memory_bytes > (1 << 28));

  SECTION("version 2") {
    root.Write("proc/self/cgroup", "0::/job/task\n");
    root.Write("sys/fs/cgroup/job/task/memory.max", "max\n");
    root.Write("sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
    CHECK(ReadHostLimits(root.path()).cores == unlimited.cores);
    root.Write("sys/fs/cgroup/job/memory.max", "1000000\n");
    root.Write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  }
  SECTION("version 1") {
    root.Write("proc/self/cgroup", "4:memory:/job\n3:cpu,cpuacct:/\n");
    root.Write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000000\n");
    root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
    root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  }
  CHECK(ReadHostLimits(root.path()).memory_bytes == 1000000);
  CHECK(ReadHostLimits(root.path()).cores == 1);
}

}  // namespace
}  // namespace shardwright::testing
