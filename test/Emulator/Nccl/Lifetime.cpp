// NCCL's functions for making, splitting, polling and destroying communicators.

#include "Nccl/Communicator.h"

#include <algorithm>
#include <cstring>
#include <unistd.h>

using namespace meshfuse;
using namespace meshfuse::emulator;

namespace {

constexpr std::string_view idPrefix = "emulated";

/// Begins a job in which each rank tells every rank a `Note`; `finish` gets all of them.
template <typename Note, typename Finish>
Verdict beginMeeting(ncclComm &comm, const std::string &topic, const Note &note, Finish finish) {
  Scheduler &scheduler = Machine::get().scheduler;
  scheduler.noteActivity();
  for (int peer = 0; peer < comm.size(); ++peer)
    MF_TRY(comm.post(peer, topic, {reinterpret_cast<const char *>(&note), sizeof(note)}));
  comm.job = [&comm, &scheduler, topic, finish, notes = std::vector<Note>()]() mutable -> Verdict {
    while (std::ssize(notes) < comm.size()) {
      std::optional<std::string> message = comm.take(notes.size(), topic);
      if (!message) {
        MF_TRY(require(!scheduler.stalled(), ncclSystemError, "deadlock: rank ", comm.rank,
                       " has waited too long for rank ", notes.size(), " to ", topic));
        return {ncclInProgress};
      }
      std::memcpy(&notes.emplace_back(), message->data(), sizeof(Note));
    }
    return finish(notes);
  };
  return {};
}

struct Greeting {
  uint64_t host;
  pid_t process;
  int gpu;
  int size;
};

/// Like NCCL, this reads the variable once.
uint64_t hostHash() {
  static const char *id = std::getenv("NCCL_HOSTID");
  static const uint64_t hash = std::hash<std::string_view>()(id ? id : "");
  return hash;
}

Verdict meetPeers(ncclComm &comm, const std::vector<Greeting> &greetings) {
  std::map<std::pair<uint64_t, int>, int> rankOnGpu;
  for (int rank = 0; rank < comm.size(); ++rank) {
    const Greeting &peer = greetings[rank];
    MF_TRY(require(peer.size == comm.size(), ncclInvalidUsage, "rank ", rank, " counts ", peer.size,
                   " ranks, and rank ", comm.rank, " counts ", comm.size()));
    auto [other, fresh] = rankOnGpu.try_emplace({peer.host, peer.gpu}, rank);
    MF_TRY(require(fresh, ncclInvalidUsage, "duplicate GPU: ranks ", other->second, " and ", rank,
                   " are both on GPU ", peer.gpu, " of one host"));
    if (peer.process == getpid())
      comm.peers[rank].gpu = peer.gpu;
    else
      Machine::get().runIdleWorkInBackground();
  }
  return {};
}

Verdict configure(const ncclConfig_t *config, bool &blocking) {
  constexpr ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
  MF_TRY(require(!config || config->magic == fresh.magic, ncclInvalidArgument,
                 "the configuration was not made by NCCL_CONFIG_INITIALIZER"));
  if (config)
    blocking = config->blocking != 0;
  if (const char *forced = std::getenv("NCCL_COMM_BLOCKING"))
    blocking = forced != std::string_view("0");
  return {};
}

struct Vote {
  int color;
  int key;
};

ncclComm_t makeChild(const ncclComm &parent, const std::vector<Vote> &votes, bool blocking) {
  int color = votes[parent.rank].color;
  if (color == NCCL_SPLIT_NOCOLOR)
    return nullptr;
  std::vector<int> members;
  for (int rank = 0; rank < parent.size(); ++rank)
    if (votes[rank].color == color)
      members.push_back(rank);
  std::ranges::sort(members, {}, [&](int rank) { return std::pair(votes[rank].key, rank); });
  ncclComm child = {concat(parent.id, ".", parent.splits, ".", color),
                    static_cast<int>(std::ranges::find(members, parent.rank) - members.begin()),
                    parent.gpu, blocking};
  for (int rank : members)
    child.peers.push_back({parent.peers[rank].gpu});
  return communicators().add(std::move(child));
}

Verdict release(ncclComm_t comm) {
  MF_TRY(
      require(comm->graphToken.use_count() == 1, ncclInvalidUsage,
              "this would wait forever for a graph that uses the communicator; destroy it first"));
  comm->aborted = true;
  comm->job = nullptr;
  return communicators().remove(comm, ncclInvalidArgument);
}

} // namespace

namespace meshfuse::emulator {

Handles<ncclComm> &communicators() {
  static auto &all = *new Handles<ncclComm>;
  return all;
}

std::string &lastError() {
  static auto &text = *new std::string;
  return text;
}

Verdict checkReady(ncclComm_t comm) {
  MF_TRY(communicators().check(comm, ncclInvalidArgument));
  MF_TRY(require(!comm->job, ncclInvalidArgument,
                 "the previous call is in progress; poll ncclCommGetAsyncError first"));
  MF_TRY(require(!comm->finalized, ncclInvalidArgument, "the communicator is finalized"));
  return {comm->error};
}

Verdict pollJob(ncclComm &comm) {
  if (!comm.job)
    return {comm.error};
  Verdict verdict = comm.job();
  if (verdict.code != ncclInProgress) {
    comm.job = nullptr;
    comm.error = static_cast<ncclResult_t>(verdict.code);
  }
  return verdict;
}

} // namespace meshfuse::emulator

ncclResult_t ncclGetVersion(int *version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  constexpr std::array texts = {"no error",
                                "unhandled cuda error",
                                "unhandled system error",
                                "internal error",
                                "invalid argument",
                                "invalid usage",
                                "remote process exited or there was a network error",
                                "NCCL operation in progress"};
  return static_cast<size_t>(result) < texts.size() ? texts[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t) {
  thread_local std::string copy;
  std::scoped_lock guard(Machine::get().lock);
  copy = lastError();
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  std::random_device random;
  *id = {};
  concat(idPrefix, std::hex, random(), random(), random()).copy(id->internal, sizeof(id->internal));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  return ncclCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext().as(ncclUnhandledCudaError));
    MF_TRY(machine.checkOutsideCapture().as(ncclUnhandledCudaError));
    MF_TRY(require(rank >= 0 && rank < size, ncclInvalidArgument, "there is no rank ", rank,
                   " among ", size));
    std::string name(id.internal, strnlen(id.internal, sizeof(id.internal)));
    MF_TRY(require(name.starts_with(idPrefix) && std::ranges::all_of(name, isalnum),
                   ncclInvalidArgument, "the id does not come from ncclGetUniqueId"));
    bool blocking = true;
    MF_TRY(configure(config, blocking));
    ncclComm_t comm = *made = communicators().add(
        {name, rank, Machine::currentGpu(), blocking, std::vector<ncclComm::Peer>(size)});
    MF_TRY(beginMeeting(*comm, "join", Greeting{hostHash(), getpid(), comm->gpu, size},
                        [comm](const auto &greetings) { return meetPeers(*comm, greetings); }));
    return settle(machine, comm);
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *child,
                           ncclConfig_t *config) {
  return ncclCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(checkReady(comm));
    MF_TRY(machine.checkOutsideCapture().as(ncclUnhandledCudaError));
    MF_TRY(require(color >= 0 || color == NCCL_SPLIT_NOCOLOR, ncclInvalidArgument,
                   "the colour is negative"));
    MF_TRY(require(allDone(comm->outstanding), ncclInvalidUsage,
                   "the parent has operations outstanding"));
    bool blocking = comm->blocking;
    MF_TRY(configure(config, blocking));
    // As in NCCL, the child appears only when the parent's job ends.
    *child = nullptr;
    MF_TRY(beginMeeting(*comm, concat("split", ++comm->splits), Vote{color, key},
                        [=](const auto &votes) -> Verdict {
                          *child = makeChild(*comm, votes, blocking);
                          return {};
                        }));
    return settle(machine, comm);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
  return ncclCall(__func__, [&](Machine &) -> Verdict {
    MF_TRY(communicators().check(comm, ncclInvalidArgument));
    Verdict verdict = pollJob(*comm);
    if (!verdict.message.empty())
      lastError() = verdict.message;
    *state = static_cast<ncclResult_t>(verdict.report("ncclCommGetAsyncError"));
    return {};
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return ncclCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(checkReady(comm));
    comm->finalized = true;
    comm->job = [comm, &machine] {
      Verdict flushed = machine.poll([&] { return allDone(comm->outstanding); });
      return flushed.as(flushed.code == CUDA_ERROR_NOT_READY ? ncclInProgress
                                                             : ncclUnhandledCudaError);
    };
    return settle(machine, comm);
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return ncclCall(__func__, [&](Machine &machine) -> Verdict {
    if (!comm)
      return {};
    MF_TRY(communicators().check(comm, ncclInvalidArgument));
    MF_TRY(require(!comm->job, ncclInvalidArgument, "the previous call is in progress"));
    Verdict flushed = machine.await([&] { return allDone(comm->outstanding); });
    MF_TRY(release(comm));
    return flushed.as(ncclUnhandledCudaError);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return ncclCall(__func__, [&](Machine &) -> Verdict {
    if (!comm)
      return {};
    MF_TRY(communicators().check(comm, ncclInvalidArgument));
    // If all its work has ended, its peers may still need the last messages.
    if (comm->job || comm->error != ncclSuccess || !allDone(comm->outstanding))
      comm->discardMessages();
    return release(comm);
  });
}
