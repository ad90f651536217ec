// What is decided without a GPU: messages, the choice of NCCL's collectives, and the rendezvous.

#include "../../Layout/Generator.h"
#include "CUDA/Routes.h"
#include "Messages.h"
#include "meshfuse/Layout/Staging.h"
#include "meshfuse/Runtime/ProcessGroup.h"
#include "meshfuse/Support/File.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <thread>
#include <unistd.h>

namespace meshfuse::test {
namespace {

using namespace runtime;
using namespace std::chrono_literals;
using cuda::collectiveGroups;
using cuda::Groups;

// NOLINTBEGIN(bugprone-throwing-static-initialization): only running out of memory throws.
const Mesh kLine = meshOf({4}, {2, 0, 3, 1});
const TensorLayout kWhole = layoutOf({8, 8}, kLine, {{}, {}});
const TensorLayout kRows = layoutOf({8, 8}, kLine, {{0}, {}});
const TensorLayout kColumns = layoutOf({8, 8}, kLine, {{}, {0}});
const TensorLayout kPartial = layoutOf({8, 8}, kLine, {{}, {}}, {0});
// NOLINTEND(bugprone-throwing-static-initialization)

TEST(Messages, StageNothingThatIsContiguous) {
  MessagePlan plan = planMessages({kRows, kWhole}, 0);
  EXPECT_EQ(plan.stagingBytes, 0);
  EXPECT_EQ(plan.rounds[0].before.size(), 1U);
  EXPECT_TRUE(plan.rounds[0].after.empty());
}

TEST(Messages, PackEqualBoxesOnce) {
  TensorLayout source = layoutOf({8, 8}, meshOf({}, {9}), {{}, {}});
  MessagePlan plan = planMessages({source, layoutOf({8, 8}, meshOf({2, 3}), {{}, {0}})}, 9);
  EXPECT_EQ(plan.rounds[0].sends.size(), 6U);
  EXPECT_EQ(plan.rounds[0].before.size(), 2U);
  EXPECT_EQ(plan.stagingBytes, 8 * 8 * 4);
}

/// Checks that messages pair up, bring what the report says, and stay within its staging bound.
void checkPlans(const Exchange &exchange) {
  using Sizes = std::map<std::tuple<size_t, DeviceId, DeviceId>, std::vector<int64_t>>;
  Sizes sent;
  Sizes received;
  std::vector<DeviceId> inCollectives;
  for (const std::vector<DeviceId> &group : collectiveGroups(exchange))
    inCollectives.insert(inCollectives.end(), group.begin(), group.end());
  for (DeviceId device : exchange.participants()) {
    MessagePlan plan = planMessages(exchange, device);
    int64_t bytes = 0;
    for (size_t round = 0; round < plan.rounds.size(); ++round) {
      for (const Message &message : plan.rounds[round].sends)
        sent[{round, device, message.peer}].push_back(message.bytes);
      for (const Message &message : plan.rounds[round].receives) {
        received[{round, message.peer, device}].push_back(message.bytes);
        bytes += message.bytes;
      }
    }
    ASSERT_EQ(bytes, exchange.receivedBytes(device));
    ASSERT_LE(plan.stagingBytes, messageStagingBytes(exchange, device));
    if (std::ranges::count(inCollectives, device) == 0)
      ASSERT_LE(plan.stagingBytes, exchange.stagingBytes(device))
          << nameOf(exchange.kind()) << " of " << toString(exchange.source.shape) << " from "
          << toString(exchange.source.sharding) << " to " << toString(exchange.target.sharding);
  }
  ASSERT_EQ(sent, received);
}

TEST(Messages, MatchTheReportForRandomExchanges) {
  Generator generator;
  for (int count = 0; count < 3000; ++count) {
    Exchange exchange = generator.exchange(/*shifts=*/count % 4 == 0);
    // Only large shards are sent in slices.
    if (count % 4 == 1 && !exchange.source.shape.empty())
      exchange.source.shape[0] = exchange.target.shape[0] *= 1200;
    ASSERT_NO_FATAL_FAILURE(checkPlans(exchange));
  }
}

TEST(Collectives, TakeEvenContiguousShardsInTheirOrder) {
  TensorLayout lone = layoutOf({8, 8}, meshOf({}, {3}), {{}, {}});
  EXPECT_EQ(collectiveGroups({kRows, kWhole}), (Groups{{2, 0, 3, 1}}));
  EXPECT_EQ(collectiveGroups({kPartial, kRows}), (Groups{{2, 0, 3, 1}}));
  EXPECT_EQ(collectiveGroups({kPartial, kWhole}), (Groups{{0, 1, 2, 3}}));
  EXPECT_EQ(collectiveGroups({lone, kWhole}), (Groups{{0, 1, 2, 3}}));
  EXPECT_EQ(collectiveGroups({kPartial, lone}), (Groups{{0, 1, 2, 3}}));
  EXPECT_EQ(collectiveGroups({kColumns, kWhole}), Groups());
  EXPECT_EQ(collectiveGroups({kPartial, kColumns}), Groups());
  Mesh grid = meshOf({2, 2});
  EXPECT_EQ(collectiveGroups({layoutOf({7}, grid, {{0, 1}}), layoutOf({7}, grid, {{0}})}),
            (Groups{{0, 1}}));
}

TEST(Collectives, LeaveOutReductionsThatNcclGetsWrong) {
  auto isCollective = [](ElementType type, Reduction kind, const std::vector<int64_t> &mesh) {
    Exchange exchange = {layoutOf({8}, meshOf(mesh), {{}}, {0}), layoutOf({8}, meshOf(mesh), {{}})};
    exchange.source.type = exchange.target.type = type;
    exchange.source.sharding.partialKind = kind;
    return !collectiveGroups(exchange).empty();
  };
  EXPECT_FALSE(isCollective(ElementType::F32, Reduction::Max, {2}));
  EXPECT_TRUE(isCollective(ElementType::I32, Reduction::Max, {3, 2}));
  EXPECT_FALSE(isCollective(ElementType::BF16, Reduction::Sum, {3}));
  EXPECT_TRUE(isCollective(ElementType::BF16, Reduction::Sum, {2, 2}));
  EXPECT_FALSE(isCollective(ElementType::F32, Reduction::Sum, {3, 2}));
}

class Rendezvous : public testing::Test {
protected:
  Rendezvous() { std::filesystem::create_directories(folder); }
  ~Rendezvous() override { std::filesystem::remove_all(folder); }

  std::shared_ptr<ProcessGroup> member(int rank) {
    return *ProcessGroup::throughFiles(rank, 3, folder + "/id");
  }

  std::string folder = concat(testing::TempDir(), "meshfuse-rendezvous-test-", getpid());
};

TEST_F(Rendezvous, IgnoresTheFilesOfADeadJobAndLeavesNone) {
  ASSERT_TRUE(writeFile(folder + "/id.1.request1", std::string_view("old\n")).ok());
  ASSERT_TRUE(writeFile(folder + "/id.1.answer2", std::string_view("old\nstale")).ok());
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < 3; ++rank)
    threads.emplace_back([rank, group = member(rank)] {
      for (const std::string &message : {std::string("a\0\nb", 4), std::string("second")}) {
        Expected<std::string> got = group->broadcast(rank == 0 ? message : "", 60s);
        EXPECT_EQ(got.ok() ? *got : messageOf(got), message);
      }
    });
  threads.clear();
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST_F(Rendezvous, NamesTheMissingProcess) {
  EXPECT_THAT(messageOf(member(0)->broadcast("", 1ms)),
              testing::HasSubstr("process 1 of 3 did not"));
  EXPECT_THAT(messageOf(member(2)->broadcast("", 1ms)),
              testing::HasSubstr("process 0 of 3 did not"));
  EXPECT_THAT(messageOf(ProcessGroup::throughFiles(3, 3, folder)), testing::HasSubstr("no rank 3"));
}

} // namespace
} // namespace meshfuse::test
