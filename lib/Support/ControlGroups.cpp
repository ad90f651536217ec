// Each line of /proc/self/cgroup is "hierarchy:controllers:path". Version 2 has one hierarchy, and
// lists no controllers; version 1 mounts each controller's hierarchy under that controller's name.

#include "meshfuse/Support/ControlGroups.h"

#include "meshfuse/Support/Error.h"

#include <algorithm>
#include <fstream>
#include <vector>

namespace meshfuse {
namespace {

struct Group {
  /// Ends in a slash.
  std::string folder;
  bool isVersion2 = false;
};

/// The process's groups under `controller`, and those above them. Some may have no folder, since a
/// container often mounts its own group in place of the root.
std::vector<Group> listGroups(const std::string &root, const std::string &controller) {
  std::vector<Group> groups;
  std::ifstream list(root + "/proc/self/cgroup");
  for (std::string hierarchy, controllers, path; std::getline(list, hierarchy, ':') &&
                                                 std::getline(list, controllers, ':') &&
                                                 std::getline(list, path);) {
    bool isVersion2 = controllers.empty();
    if (!isVersion2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    std::string mount = root + "/sys/fs/cgroup/" + (isVersion2 ? "" : controller);
    if (!path.ends_with('/'))
      path += '/';
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1))
      groups.push_back({mount + path.substr(0, end + 1), isVersion2});
  }
  return groups;
}

std::ifstream openNumbers(const std::string &path) { return withPlainNumbers(std::ifstream(path)); }

} // namespace

int64_t controlGroupMemoryBytes(const std::string &root) {
  int64_t least = INT64_MAX;
  for (const auto &[folder, isVersion2] : listGroups(root, "memory")) {
    std::ifstream file =
        openNumbers(folder + (isVersion2 ? "memory.max" : "memory.limit_in_bytes"));
    if (int64_t bytes = 0; file >> bytes)
      least = std::min(least, bytes);
  }
  return least;
}

int64_t controlGroupCores(const std::string &root) {
  int64_t least = INT64_MAX;
  for (const auto &[folder, isVersion2] : listGroups(root, "cpu")) {
    // A group without a quota has "max" or -1.
    int64_t quota = 0;
    int64_t period = 0;
    if (isVersion2) {
      openNumbers(folder + "cpu.max") >> quota >> period;
    } else {
      openNumbers(folder + "cpu.cfs_quota_us") >> quota;
      openNumbers(folder + "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0)
      least = std::min(least, (quota - 1) / period + 1);
  }
  return least;
}

} // namespace meshfuse
