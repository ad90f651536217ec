#include "meshfuse/Executable/Report.h"

#include "Sample.h"
#include "meshfuse/Executable/Verifier.h"

#include <gtest/gtest.h>

namespace meshfuse::test {
namespace {

TEST(Report, CoversAClassOfWhichOnlySomeDevicesCommunicate) {
  // An empty shard is as large as none, so device 2 may share the class of device 1.
  Executable executable = sample();
  TensorLayout empty = layoutOf({0}, meshOf({}, {1}), {{}});
  executable.exchanges.push_back({empty, empty});
  Program &main = executable.programs[kMain];
  auto nothing = static_cast<BufferId>(main.buffers.size());
  main.buffers.push_back({Buffer::Space::Scratch, 0, {0, 0, 0}, {0, 0, 0}});
  std::get<StartStep>(main.steps[kStart].action).items.push_back({1, nothing, nothing});
  ASSERT_TRUE(verify(executable).ok());

  std::vector<int64_t> received;
  for (const DeviceReport &device : makeReport(executable).devices)
    received.push_back(device.receivedBytes);
  EXPECT_EQ(received, (std::vector<int64_t>{0, 0, 0, 40}));
}

} // namespace
} // namespace meshfuse::test
