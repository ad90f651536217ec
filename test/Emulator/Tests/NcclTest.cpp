// The emulated NCCL's results and rules.

#include "TestGpu.h"

#include <cmath>
#include <functional>
#include <nccl.h>
#include <sys/wait.h>
#include <thread>

namespace meshfuse::emulator {
namespace {

using Floats = std::vector<float>;

ncclUniqueId newId() {
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  return id;
}

/// Rank r starts with 10 * r + {0, 1, 2, 3, 4, 5}.
struct Rank {
  Rank(int index, int ordinal) : index(index), gpu(ordinal) {
    auto first = static_cast<float>(10 * index);
    data = gpu.upload<float>({first, first + 1, first + 2, first + 3, first + 4, first + 5});
  }

  void *at(int element) const { return toPointer(data + sizeof(float) * element); }
  Floats values() const { return gpu.download<float>(data, 6); }
  ncclResult_t allReduce(size_t count, ncclRedOp_t op = ncclSum,
                         ncclDataType_t type = ncclFloat) const {
    return ncclAllReduce(at(0), at(0), count, type, op, comm, gpu.stream);
  }
  ncclResult_t send(int peer, size_t count = 1) const {
    return ncclSend(at(0), count, ncclFloat, peer, comm, gpu.stream);
  }
  ncclResult_t receive(int peer) const {
    return ncclRecv(at(5), 1, ncclFloat, peer, comm, gpu.stream);
  }

  int index;
  TestGpu gpu;
  CUdeviceptr data = 0;
  ncclComm_t comm = nullptr;
};

struct World {
  explicit World(int size, bool blocking = true) {
    for (int index = 0; index < size; ++index)
      ranks.emplace_back(index, index);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    ncclUniqueId id = newId();
    ncclResult_t started = group([&](Rank &rank) {
      rank.gpu.makeCurrent();
      return ncclCommInitRankConfig(&rank.comm, size, id, rank.index, &config);
    });
    EXPECT_EQ(started, blocking ? ncclSuccess : ncclInProgress);
  }

  ~World() {
    for (const Rank &rank : ranks)
      cuStreamSynchronize(rank.gpu.stream);
  }

  ncclResult_t group(const std::function<ncclResult_t(Rank &)> &call) {
    EXPECT_OK(ncclGroupStart());
    for (Rank &rank : ranks)
      EXPECT_OK(call(rank));
    return ncclGroupEnd();
  }

  /// Runs `calls` for each rank on a thread of its own, and then waits for rank 0.
  CUresult apart(const std::function<void(Rank &)> &calls) {
    std::vector<std::jthread> threads;
    for (Rank &rank : ranks)
      threads.emplace_back(calls, std::ref(rank));
    threads.clear();
    return cuStreamSynchronize(ranks[0].gpu.stream);
  }

  void poll() const {
    for (const Rank &rank : ranks) {
      ncclResult_t state = ncclInProgress;
      EXPECT_OK(ncclCommGetAsyncError(rank.comm, &state));
      EXPECT_OK(state);
    }
  }

  std::vector<Rank> ranks;
};

void expectValues(const std::function<ncclResult_t(Rank &)> &call,
                  const std::vector<Floats> &expected) {
  World world(3);
  EXPECT_OK(world.group(call));
  for (const Rank &rank : world.ranks)
    EXPECT_EQ(rank.values(), expected[rank.index]) << "rank " << rank.index;
}

TEST(Nccl, CollectivesWorkInPlace) {
  expectValues([](Rank &r) { return r.allReduce(2); },
               {{30, 33, 2, 3, 4, 5}, {30, 33, 12, 13, 14, 15}, {30, 33, 22, 23, 24, 25}});
  expectValues(
      [](Rank &r) {
        return ncclAllGather(r.at(2 * r.index), r.at(0), 2, ncclFloat, r.comm, r.gpu.stream);
      },
      std::vector<Floats>(3, {0, 1, 12, 13, 24, 25}));
  expectValues(
      [](Rank &r) {
        return ncclReduceScatter(r.at(0), r.at(2 * r.index), 2, ncclFloat, ncclMax, r.comm,
                                 r.gpu.stream);
      },
      {{20, 21, 2, 3, 4, 5}, {10, 11, 22, 23, 14, 15}, {20, 21, 22, 23, 24, 25}});
  expectValues(
      [](Rank &r) {
        return ncclBroadcast(r.at(0), r.at(0), 1, ncclFloat, 1, r.comm, r.gpu.stream);
      },
      {{10, 1, 2, 3, 4, 5}, {10, 11, 12, 13, 14, 15}, {10, 21, 22, 23, 24, 25}});
  expectValues(
      [](Rank &r) {
        return ncclReduce(r.at(1), r.at(1), 1, ncclFloat, ncclProd, 2, r.comm, r.gpu.stream);
      },
      {{0, 1, 2, 3, 4, 5}, {10, 11, 12, 13, 14, 15}, {20, 231, 22, 23, 24, 25}});
  expectValues([](Rank &r) { return r.send((r.index + 1) % 3), r.receive((r.index + 2) % 3); },
               {{0, 1, 2, 3, 4, 20}, {10, 11, 12, 13, 14, 0}, {20, 21, 22, 23, 24, 10}});
}

TEST(Nccl, MaxDropsNaNAndHalvesRoundAtEachStep) {
  World world(3);
  for (Rank &rank : world.ranks)
    rank.data = rank.gpu.upload<float>({rank.index == 1 ? 4 : NAN});
  EXPECT_OK(world.group([](Rank &r) { return r.allReduce(1, ncclMax); }));
  EXPECT_EQ(world.ranks[0].gpu.download<float>(world.ranks[0].data, 1), Floats{4});
  // In bf16, 256 + 1 + 1 stays 256.
  for (Rank &rank : world.ranks)
    rank.data = rank.gpu.upload(std::vector<uint16_t>(1, rank.index == 0 ? 0x4380 : 0x3f80));
  EXPECT_OK(world.group([](Rank &r) { return r.allReduce(1, ncclSum, ncclBfloat16); }));
  EXPECT_EQ(world.ranks[2].gpu.download<uint16_t>(world.ranks[2].data, 1)[0], 0x4380);
}

TEST(Nccl, SwappedCollectivesAreCaught) {
  auto twoSums = [](bool swapped) {
    return World(2).apart([=](Rank &r) {
      r.allReduce(swapped && r.index == 0 ? 3 : 2);
      r.allReduce(swapped && r.index == 0 ? 2 : 3);
    });
  };
  EXPECT_REPORT(twoSums(true), CUDA_ERROR_LAUNCH_FAILED,
                "mismatch: rank . calls ncclAllReduce.[23] x f32, sum. where rank");
  EXPECT_REPORT((configure("FAULT", "swap-collectives"), twoSums(false)), CUDA_ERROR_LAUNCH_FAILED,
                "mismatch");
  EXPECT_OK(twoSums(false));
}

TEST(Nccl, MismatchesAreCaught) {
  EXPECT_REPORT(World(2).apart([](Rank &r) { r.allReduce(1, r.index ? ncclSum : ncclMin); }),
                CUDA_ERROR_LAUNCH_FAILED, "mismatch");
  EXPECT_REPORT(
      World(2).apart([](Rank &r) { r.allReduce(1, ncclSum, r.index ? ncclFloat : ncclInt); }),
      CUDA_ERROR_LAUNCH_FAILED, "mismatch");
  EXPECT_REPORT(World(2).apart([](Rank &r) { r.index ? r.send(0, 0) : r.receive(1); }),
                CUDA_ERROR_LAUNCH_FAILED, "mismatch.*ncclSend.0 x f32");
}

TEST(Nccl, DeadlocksAreReported) {
  EXPECT_REPORT(World(2).apart([](Rank &r) { r.send(1 - r.index), r.receive(1 - r.index); }),
                CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: the GPUs wait for each other.*ncclSend");
  // An empty collective is dropped, so rank 0 is alone.
  EXPECT_REPORT((configure("STALL_SECONDS", "0.2"),
                 World(2).apart([](Rank &r) { r.allReduce(1 - r.index); })),
                CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: nothing has moved.*for rank 1");
}

TEST(Nccl, RulesOfIssueHold) {
  World world(2);
  Rank &first = world.ranks[0];
  Rank &second = world.ranks[1];
  EXPECT_REPORT((first.allReduce(1), second.allReduce(1), cuStreamSynchronize(first.gpu.stream)),
                CUDA_ERROR_LAUNCH_FAILED, "without a group");
  EXPECT_REPORT(ncclAllGather(first.at(1), first.at(0), 2, ncclFloat, first.comm, first.gpu.stream),
                ncclInvalidArgument, "in place");
  EXPECT_REPORT(first.allReduce(7), ncclInvalidArgument, "out of bounds");
  EXPECT_REPORT(first.send(0), ncclInvalidUsage, "to oneself");
  EXPECT_REPORT((second.allReduce(1), second.gpu.stream = TestGpu::newStream(), second.allReduce(1),
                 cuStreamSynchronize(second.gpu.stream)),
                CUDA_ERROR_LAUNCH_FAILED, "no stream orders this");
}

TEST(Nccl, NonBlockingCallsMustBePolled) {
  World world(3, false);
  Rank &last = world.ranks[2];
  world.poll();
  // Ranks 2 and 0, in that order.
  std::vector<ncclComm_t> children(3);
  auto split = [&](Rank &r) {
    return ncclCommSplit(r.comm, r.index % 2, -r.index, &children[r.index], nullptr);
  };
  EXPECT_EQ(world.group(split), ncclInProgress);
  EXPECT_EQ(children[0], nullptr);
  EXPECT_REPORT(last.allReduce(1), ncclInvalidArgument, "previous call is in progress");
  world.poll();
  auto broadcast = [&](Rank &r) {
    r.comm = children[r.index];
    return ncclBroadcast(r.at(0), r.at(0), 1, ncclFloat, 0, r.comm, r.gpu.stream);
  };
  EXPECT_EQ(world.group(broadcast), ncclInProgress);
  EXPECT_REPORT(cuStreamQuery(last.gpu.stream), CUDA_ERROR_ILLEGAL_STATE, "in progress");
  world.poll();
  EXPECT_EQ(world.ranks[0].values()[0], 20);
  EXPECT_EQ(world.ranks[1].values()[0], 10);
}

TEST(Nccl, GraphsReplayAndMustBeDestroyedFirst) {
  World world(2);
  std::vector<CUgraphExec> graphs(2);
  EXPECT_OK(world.apart([&](Rank &r) {
    CUgraph graph = nullptr;
    r.gpu.makeCurrent();
    EXPECT_OK(cuStreamBeginCapture(r.gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    EXPECT_OK(r.allReduce(1));
    EXPECT_OK(cuStreamEndCapture(r.gpu.stream, &graph));
    EXPECT_OK(cuGraphInstantiateWithFlags(&graphs[r.index], graph, 0));
    EXPECT_OK(cuGraphDestroy(graph));
    for (int launch = 0; launch < 3; ++launch)
      EXPECT_OK(cuGraphLaunch(graphs[r.index], r.gpu.stream));
  }));
  EXPECT_EQ(world.ranks[1].values()[0], 40);
  EXPECT_REPORT(ncclCommDestroy(world.ranks[0].comm), ncclInvalidUsage, "destroy it first");
  EXPECT_OK(cuGraphExecDestroy(graphs[0]));
  EXPECT_OK(ncclCommDestroy(world.ranks[0].comm));
}

/// Two processes, both on GPU 0, sum a value. Gives the sum, or minus NCCL's status.
float sumAcrossProcesses(bool distinctHosts) {
  ncclUniqueId id = newId();
  pid_t child = fork();
  int index = child == 0 ? 1 : 0;
  setenv("NCCL_HOSTID", distinctHosts && index == 1 ? "second" : "first", 1);
  Rank rank(index, 0);
  ncclResult_t status = ncclCommInitRankConfig(&rank.comm, 2, id, index, nullptr);
  if (status == ncclSuccess)
    status = rank.allReduce(2);
  if (child == 0)
    _exit(cuStreamSynchronize(rank.gpu.stream));
  // The parent waits for the child first, so its own part must run without being waited for.
  int childStatus = -1;
  waitpid(child, &childStatus, 0);
  EXPECT_OK(childStatus);
  return status == ncclSuccess ? rank.values()[1] : -static_cast<float>(status);
}

TEST(Nccl, ProcessesShareAGpuOnlyAsDifferentHosts) {
  EXPECT_REPORT(sumAcrossProcesses(true), 12, "");
  EXPECT_REPORT(sumAcrossProcesses(false), -ncclInvalidUsage, "duplicate GPU: ranks 0 and 1");
}

} // namespace
} // namespace meshfuse::emulator
