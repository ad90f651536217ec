#include "meshfuse/Support/ControlGroups.h"

#include "meshfuse/Support/File.h"

#include <gtest/gtest.h>

#include <filesystem>

#include <unistd.h>

namespace meshfuse {
namespace {

namespace fs = std::filesystem;

class ControlGroups : public testing::Test {
protected:
  void TearDown() override { fs::remove_all(root); }

  void join(std::string_view groups) const { write(root / "proc/self/cgroup", groups); }
  void set(const char *file, std::string_view text) const {
    write(root / "sys/fs/cgroup" / file, text);
  }

  fs::path root = concat(testing::TempDir(), "meshfuse-groups-", getpid());

private:
  static void write(const fs::path &path, std::string_view text) {
    fs::create_directories(path.parent_path());
    ASSERT_TRUE(writeFile(path, text).ok());
  }
};

TEST_F(ControlGroups, SetNoLimitWhereTheyAreMissingOrUnlimited) {
  EXPECT_EQ(controlGroupMemoryBytes(root), INT64_MAX);
  EXPECT_EQ(controlGroupCores(root), INT64_MAX);

  join("1:cpu:/\n0::/\n");
  set("memory.max", "max\n");
  set("cpu.max", "max 100000\n");
  set("cpu/cpu.cfs_quota_us", "-1\n");
  set("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(controlGroupMemoryBytes(root), INT64_MAX);
  EXPECT_EQ(controlGroupCores(root), INT64_MAX);
}

TEST_F(ControlGroups, TakeTheLeastLimitOnTheWayToTheRoot) {
  join("0::/batch/job:7/step\n");
  set("batch/memory.max", "4000\n");
  set("batch/job:7/memory.max", "3000\n");
  set("batch/job:7/step/memory.max", "max\n");
  set("batch/cpu.max", "800000 100000\n");
  set("batch/job:7/step/cpu.max", "250000 100000\n");
  set("batch/other/memory.max", "1000\n");
  set("batch/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(controlGroupMemoryBytes(root), 3000);
  EXPECT_EQ(controlGroupCores(root), 3);
}

TEST_F(ControlGroups, FollowEachControllerOfVersion1) {
  join("4:memory:/a\n3:cpuset:/c\n2:cpu,cpuacct:/b\n1:name=systemd:/c\n");
  set("memory/memory.limit_in_bytes", "9223372036854771712\n");
  set("memory/a/memory.limit_in_bytes", "5000\n");
  set("memory/b/memory.limit_in_bytes", "1000\n");
  set("cpu/b/cpu.cfs_quota_us", "100000\n");
  set("cpu/b/cpu.cfs_period_us", "50000\n");
  set("cpu/c/cpu.cfs_quota_us", "50000\n");
  set("cpu/c/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(controlGroupMemoryBytes(root), 5000);
  EXPECT_EQ(controlGroupCores(root), 2);
}

TEST_F(ControlGroups, FindAContainersGroupThatIsMountedAsTheRoot) {
  join("2:memory:/containers/one\n1:cpu:/containers/one\n");
  set("memory/memory.limit_in_bytes", "2000\n");
  set("cpu/cpu.cfs_quota_us", "50000\n");
  set("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(controlGroupMemoryBytes(root), 2000);
  EXPECT_EQ(controlGroupCores(root), 1);
}

} // namespace
} // namespace meshfuse
