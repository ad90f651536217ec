#include "meshfuse/Support/Memory.h"

#include "meshfuse/Support/ControlGroups.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <iomanip>

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

namespace meshfuse {
namespace {

constexpr int64_t kLeastCheckedBytes = int64_t{64} << 20;

struct Limit {
  /// Stands before the size in a message.
  const char *source;
  int64_t bytes;
  /// What the process has of it.
  int64_t used;
};

int64_t resourceBytes(decltype(RLIMIT_AS) resource) {
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT64_MAX));
}

std::array<Limit, 4> readLimits() {
  struct {
    int64_t mapped = 0, resident = 0, inFiles = 0, text = 0, unused = 0, data = 0;
  } pages;
  withPlainNumbers(std::ifstream("/proc/self/statm")) >> pages.mapped >> pages.resident >>
      pages.inFiles >> pages.text >> pages.unused >> pages.data;
  int64_t pageBytes = sysconf(_SC_PAGESIZE);
  // The pages of mapped files give way to others.
  int64_t held = (pages.resident - pages.inFiles) * pageBytes;
  struct sysinfo machine{};
  sysinfo(&machine);
  auto installed = static_cast<int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
  return {{{"this machine has", installed, held},
           {"this container allows", controlGroupMemoryBytes(), held},
           {"RLIMIT_AS allows", resourceBytes(RLIMIT_AS), pages.mapped * pageBytes},
           {"RLIMIT_DATA allows", resourceBytes(RLIMIT_DATA), pages.data * pageBytes}}};
}

Limit leastLimit() { return std::ranges::min(readLimits(), {}, &Limit::bytes); }

std::string describeShortage(std::string_view what, int64_t bytes, const Limit &limit) {
  return concat("out of memory: ", what, " needs ", describeBytes(bytes), " of memory, but ",
                limit.source, " ", describeBytes(limit.bytes));
}

} // namespace

int64_t hostMemoryBytes() { return leastLimit().bytes; }

Status checkHostHolds(std::string_view what, int64_t bytes) {
  if (Limit limit = leastLimit(); bytes > limit.bytes)
    return Error(describeShortage(what, bytes, limit));
  return {};
}

Status checkHostHasRoom(std::string_view what, int64_t bytes) {
  if (bytes < kLeastCheckedBytes)
    return {};
  auto room = [](const Limit &limit) { return limit.bytes - limit.used; };
  if (Limit limit = std::ranges::min(readLimits(), {}, room); bytes > room(limit))
    return Error(describeShortage(what, bytes, limit), ", of which ", describeBytes(limit.used),
                 " are in use");
  return {};
}

std::string describeBytes(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB"};
  if (bytes < 1024)
    return concat(bytes, " B");
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit)
    amount /= 1024;
  return concat(std::fixed, std::setprecision(1), amount, " ", kUnits[unit]);
}

} // namespace meshfuse
