// NCCL's collectives, sends, receives and groups: what is checked as they are called, and how they
// reach their streams.

#include "Nccl/Transfer.h"

#include <algorithm>
#include <utility>

using namespace meshfuse;
using namespace meshfuse::emulator;

namespace {

/// What one thread has called since its outermost ncclGroupStart.
struct Group {
  int depth = 0;
  std::vector<Call> calls;
  /// Those with a job of making, splitting or finalizing.
  std::vector<ncclComm_t> managed;
  int error = ncclSuccess;
};

thread_local Group group;

Verdict awaitJobs(Machine &machine, const std::vector<ncclComm_t> &comms) {
  if (std::ranges::any_of(comms, [](ncclComm_t comm) { return !comm->blocking; }))
    return {ncclInProgress};
  for (ncclComm_t comm : comms) {
    Verdict verdict = pollJob(*comm);
    for (; verdict.code == ncclInProgress; verdict = pollJob(*comm))
      machine.pause();
    MF_TRY(verdict);
  }
  return {};
}

/// The operations of a group run in no order, and on one stream for each GPU.
Verdict checkTogether(const std::vector<Call> &calls) {
  for (const Call &call : calls) {
    int selfBalance = 0;
    for (const Call &other : calls) {
      if (other.comm->gpu != call.comm->gpu)
        continue;
      MF_TRY(require(other.stream == call.stream, ncclInvalidUsage,
                     "a group with several streams on one GPU is not emulated"));
      MF_TRY(require(&other == &call || (!call.destination.overlaps(other.source) &&
                                         !call.destination.overlaps(other.destination)),
                     ncclInvalidUsage, "one operation of the group writes what another uses"));
      if (other.comm == call.comm && !other.signature.isCollective() &&
          other.signature.peer == call.comm->rank)
        selfBalance += other.signature.kind == Signature::Send ? 1 : -1;
    }
    MF_TRY(require(selfBalance == 0, ncclInvalidUsage,
                   "a send to oneself needs its receive in the same group"));
  }
  return {};
}

/// The injected fault: GPU 0 issues each pair of its transfers in the wrong order.
Verdict enqueueSwapped(Machine &machine, CUstream stream, Work work) {
  static auto &held = *new std::optional<Work>;
  if (!held) {
    held = std::move(work);
    held->graphToken.reset();
    return {};
  }
  MF_TRY(machine.enqueue(stream, std::move(work)));
  return machine.enqueue(stream, *std::exchange(held, std::nullopt));
}

/// NCCL launches one kernel for each communicator, in the order of their first calls.
Verdict launch(Machine &machine, std::vector<Call> calls) {
  static uint64_t groups = 0;
  thread_local const uint64_t thread = groups;
  Issuer issuer = {thread, groups++};
  MF_TRY(checkTogether(calls));
  std::vector<Call> firsts;
  while (!calls.empty()) {
    Call first = firsts.emplace_back(calls.front());
    auto sharesComm = [&](const Call &call) { return call.comm == first.comm; };
    std::vector<Call> batch;
    std::ranges::copy_if(calls, std::back_inserter(batch), sharesComm);
    std::erase_if(calls, sharesComm);
    Work work = makeTransfer(batch, issuer);
    MF_TRY(machine.checkStream(first.stream).as(ncclUnhandledCudaError));
    bool swaps = machine.settings.fault == Settings::Fault::SwapCollectives && first.comm->gpu == 0;
    MF_TRY((swaps ? enqueueSwapped(machine, first.stream, std::move(work))
                  : machine.enqueue(first.stream, std::move(work)))
               .as(ncclUnhandledCudaError));
    if (!first.stream->frontier.capturing())
      first.comm->outstanding = first.stream->frontier.tasks;
  }
  // A non-blocking call may always still be in progress; here it is, until it is polled.
  Verdict verdict;
  for (const Call &first : firsts) {
    if (first.comm->blocking)
      continue;
    std::shared_ptr<void> token = first.stream->unfinishedCall.lock();
    first.stream->unfinishedCall = token = token ? token : std::make_shared<int>();
    first.comm->job = [token] { return Verdict(); };
    verdict.code = ncclInProgress;
  }
  return verdict;
}

Verdict endGroup(Machine &machine) {
  Group ended = std::exchange(group, {});
  MF_TRY(Verdict{ended.error});
  MF_TRY(require(ended.calls.empty() || ended.managed.empty(), ncclInvalidUsage,
                 "a group cannot both set up communicators and communicate"));
  MF_TRY(awaitJobs(machine, ended.managed));
  return launch(machine, std::move(ended.calls));
}

/// Works out what the call reads and writes on this rank, and checks the rules for working in
/// place.
Verdict setRanges(Call &call, uint64_t source, uint64_t destination) {
  const Signature &own = call.signature;
  uint64_t block = own.count * elementBytes(own.type);
  uint64_t all = block * call.comm->size();
  uint64_t ownOffset = block * call.comm->rank;
  bool isRoot = own.peer == call.comm->rank;
  bool reads = own.kind != Signature::Receive && (own.kind != Signature::Broadcast || isRoot);
  bool writes = own.kind != Signature::Send && (own.kind != Signature::Reduce || isRoot);
  bool scatters = own.kind == Signature::ReduceScatter;
  bool gathers = own.kind == Signature::AllGather;
  if (reads)
    call.source = {source, scatters ? all : block};
  if (writes)
    call.destination = {destination, gathers ? all : block};
  bool inPlace = source + (scatters ? ownOffset : 0) == destination + (gathers ? ownOffset : 0);
  return require(inPlace || !call.source.overlaps(call.destination), ncclInvalidArgument,
                 "the buffers overlap, but not as they must for working in place");
}

Verdict addCall(Machine &machine, const Signature &own, const void *source, void *destination,
                ncclComm_t comm, CUstream stream) {
  MF_TRY(checkReady(comm));
  MF_TRY(machine.checkUsable().as(ncclUnhandledCudaError));
  MF_TRY(machine.checkStream(stream).as(ncclUnhandledCudaError));
  MF_TRY(require(stream->gpu == comm->gpu, ncclUnhandledCudaError, "the stream belongs to GPU ",
                 stream->gpu, ", and the communicator to GPU ", comm->gpu));
  MF_TRY(require(elementBytes(own.type) > 0 && own.reduction >= ncclSum && own.reduction <= ncclMin,
                 ncclInvalidArgument, "the type or the reduction is unknown, or not emulated"));
  MF_TRY(require(own.peer >= 0 && own.peer < comm->size(), ncclInvalidArgument, "there is no rank ",
                 own.peer, " among ", comm->size()));
  if (own.count == 0 && own.isCollective())
    return {};
  Call call = {own, communicators().share(comm), stream};
  MF_TRY(
      setRanges(call, reinterpret_cast<uint64_t>(source), reinterpret_cast<uint64_t>(destination)));
  for (const Range &range : {call.source, call.destination}) {
    if (range.bytes == 0)
      continue;
    std::byte *data = nullptr;
    MF_TRY(machine.memory.map(comm->gpu, range.address, range.bytes, "a buffer",
                              ncclInvalidArgument, data));
    MF_TRY(require(range.address % elementBytes(own.type) == 0, ncclInvalidArgument,
                   "a buffer is not aligned to its type"));
  }
  group.calls.push_back(std::move(call));
  return {};
}

ncclResult_t communicate(const char *name, const Signature &signature, const void *source,
                         void *destination, ncclComm_t comm, CUstream stream) {
  return ncclCall(name, [&](Machine &machine) -> Verdict {
    Verdict verdict = addCall(machine, signature, source, destination, comm, stream);
    if (group.depth == 0)
      return verdict.ok() ? endGroup(machine) : verdict;
    if (!verdict.ok())
      group.error = verdict.code;
    return verdict;
  });
}

} // namespace

Verdict meshfuse::emulator::settle(Machine &machine, ncclComm_t comm) {
  if (group.depth == 0)
    return awaitJobs(machine, {comm});
  group.managed.push_back(comm);
  return {};
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return ncclCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(require(group.depth > 0, ncclInvalidUsage, "no group is open"));
    return --group.depth == 0 ? endGroup(machine) : Verdict();
  });
}

ncclResult_t ncclAllReduce(const void *source, void *destination, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return communicate(__func__, {Signature::AllReduce, count, type, op}, source, destination, comm,
                     stream);
}

ncclResult_t ncclAllGather(const void *source, void *destination, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return communicate(__func__, {Signature::AllGather, count, type}, source, destination, comm,
                     stream);
}

ncclResult_t ncclReduceScatter(const void *source, void *destination, size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return communicate(__func__, {Signature::ReduceScatter, count, type, op}, source, destination,
                     comm, stream);
}

ncclResult_t ncclBroadcast(const void *source, void *destination, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return communicate(__func__, {Signature::Broadcast, count, type, ncclSum, root}, source,
                     destination, comm, stream);
}

ncclResult_t ncclReduce(const void *source, void *destination, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return communicate(__func__, {Signature::Reduce, count, type, op, root}, source, destination,
                     comm, stream);
}

ncclResult_t ncclSend(const void *source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return communicate(__func__, {Signature::Send, count, type, ncclSum, peer}, source, nullptr, comm,
                     stream);
}

ncclResult_t ncclRecv(void *destination, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return communicate(__func__, {Signature::Receive, count, type, ncclSum, peer}, nullptr,
                     destination, comm, stream);
}
