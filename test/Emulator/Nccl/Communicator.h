// One rank's end of an emulated communicator. Ranks share nothing but messages: in memory within
// a process, and between processes as files in the temporary directory, which the reader removes.

#ifndef MESHFUSE_TEST_EMULATOR_NCCL_COMMUNICATOR_H
#define MESHFUSE_TEST_EMULATOR_NCCL_COMMUNICATOR_H

#include "Driver/Machine.h"

#include <nccl.h>

namespace meshfuse::emulator {

/// What a call has left to do, which ncclCommGetAsyncError moves on. Gives ncclInProgress until it
/// has ended.
using Job = std::function<Verdict()>;

} // namespace meshfuse::emulator

struct ncclComm {
  struct Peer {
    /// -1 for a rank in another process, or one that has not been heard from.
    int gpu = -1;
    /// How many sends to it, and receives from it, have begun.
    uint64_t sends = 0;
    uint64_t receives = 0;
  };

  /// The same on all the ranks, and on no other communicator.
  std::string id;
  int rank = 0;
  int gpu = 0;
  bool blocking = true;
  std::vector<Peer> peers;
  uint64_t collectives = 0;
  uint64_t splits = 0;

  meshfuse::emulator::Job job;
  ncclResult_t error = ncclSuccess;
  bool finalized = false;
  bool aborted = false;
  /// The latest work outside a graph.
  meshfuse::emulator::Tasks outstanding;
  /// Shared with every graph that uses the communicator.
  std::shared_ptr<int> graphToken = std::make_shared<int>();

  int size() const { return static_cast<int>(peers.size()); }
  /// A topic names one message from this rank to `peer`, or from `peer` to this rank.
  meshfuse::emulator::Verdict post(int peer, const std::string &topic, std::string message) const;
  std::optional<std::string> take(int peer, const std::string &topic) const;
  /// Removes the messages to and from this rank that have not been taken.
  void discardMessages() const;
};

namespace meshfuse::emulator {

Handles<ncclComm> &communicators();
/// What ncclGetLastError gives.
std::string &lastError();

/// Fails unless a new call may be made on the communicator.
Verdict checkReady(ncclComm_t comm);
/// Runs the communicator's job a step further, and keeps its failure.
Verdict pollJob(ncclComm &comm);
/// Ends a call that has left a job: waits for it, unless the communicator is non-blocking or a
/// group is open.
Verdict settle(Machine &machine, ncclComm_t comm);

template <typename Body>
ncclResult_t ncclCall(const char *name, Body body) {
  return libraryCall<ncclResult_t>(name, [&](Machine &machine) {
    Verdict verdict = body(machine);
    if (!verdict.message.empty())
      lastError() = verdict.message;
    return verdict;
  });
}

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_NCCL_COMMUNICATOR_H
