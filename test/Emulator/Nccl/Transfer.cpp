#include "Nccl/Transfer.h"

#include <algorithm>
#include <cstring>

namespace meshfuse::emulator {
namespace {

constexpr int failed = CUDA_ERROR_LAUNCH_FAILED;

/// Starts every message; the data follows.
struct alignas(16) Header {
  Signature signature;
  Issuer issuer;
};

/// NCCL's kernels on one GPU must run one at a time, in the order of issue.
struct GpuOrder {
  uint64_t lastStarted = 0;
  std::weak_ptr<ncclComm> running;
};

GpuOrder &orderOn(int gpu) {
  static auto &all = *new std::map<int, GpuOrder>;
  return all[gpu];
}

/// One call in flight. It sends its peers a message each, and ends once it has one from each: so a
/// send blocks until its receive has begun, and a collective until all the ranks have.
class Exchange {
public:
  Exchange(Call call, Issuer issuer) : call(std::move(call)), issuer(issuer) {}

  Verdict begin() {
    ncclComm &comm = *call.comm;
    const Signature &own = call.signature;
    if (own.isCollective()) {
      outTopic = inTopic = concat("collective", comm.collectives++);
      for (int rank = 0; rank < comm.size(); ++rank)
        inbox[rank];
    } else {
      bool sends = own.kind == Signature::Send;
      uint64_t number = sends ? comm.peers[own.peer].sends++ : comm.peers[own.peer].receives++;
      outTopic = concat(sends ? "send" : "receive", number);
      inTopic = concat(sends ? "receive" : "send", number);
      inbox[own.peer];
    }
    std::byte *source = nullptr;
    MF_TRY(map(call.source, source));
    Header header = {own, issuer};
    for (const auto &[rank, unused] : inbox) {
      std::string message(reinterpret_cast<const char *>(&header), sizeof(header));
      Range part = partFor(rank);
      message.append(reinterpret_cast<const char *>(source) + part.address, part.bytes);
      MF_TRY(comm.post(rank, outTopic, std::move(message)).as(failed));
    }
    return {};
  }

  /// Takes the messages that have come, and adds to `step` what is missing.
  Verdict proceed(Step &step) {
    bool complete = true;
    for (auto &[rank, message] : inbox) {
      if (!message && (message = call.comm->take(rank, inTopic)))
        MF_TRY(check(rank, *message));
      if (message)
        continue;
      complete = false;
      step.awaitedGpus.push_back(call.comm->peers[rank].gpu);
      if (step.awaits.empty())
        step.awaits = concat(call.signature.text(), " for rank ", rank);
    }
    if (complete && !inbox.empty()) {
      MF_TRY(deliver());
      inbox.clear();
    }
    return {};
  }

private:
  uint64_t blockBytes() const { return call.signature.count * elementBytes(call.signature.type); }

  Verdict map(Range range, std::byte *&data) const {
    if (range.bytes == 0)
      return {};
    return Machine::get().memory.map(call.comm->gpu, range.address, range.bytes, "a buffer",
                                     CUDA_ERROR_ILLEGAL_ADDRESS, data);
  }

  /// The part of the source that `rank` needs.
  Range partFor(int rank) const {
    if (call.signature.kind == Signature::ReduceScatter)
      return {rank * blockBytes(), blockBytes()};
    bool needed = call.signature.kind != Signature::Reduce || rank == call.signature.peer;
    return {0, needed ? call.source.bytes : 0};
  }

  Verdict check(int rank, const std::string &message) const {
    Header theirs;
    std::memcpy(&theirs, message.data(), sizeof(theirs));
    const Signature &own = call.signature;
    bool agree = own.isCollective()
                     ? theirs.signature == own
                     : theirs.signature.count == own.count && theirs.signature.type == own.type;
    if (!agree)
      return {failed, concat("mismatch: rank ", call.comm->rank, " calls ", own.text(),
                             " where rank ", rank, " calls ", theirs.signature.text())};
    bool sameThread = call.comm->peers[rank].gpu >= 0 && theirs.issuer.thread == issuer.thread;
    return require(!sameThread || theirs.issuer.group == issuer.group, failed,
                   "one thread issued this for ranks ", call.comm->rank, " and ", rank,
                   " without a group around both");
  }

  Verdict deliver() {
    std::byte *destination = nullptr;
    MF_TRY(map(call.destination, destination));
    const Signature &own = call.signature;
    bool first = true;
    for (const auto &[rank, message] : inbox) {
      const auto *data = reinterpret_cast<const std::byte *>(message->data()) + sizeof(Header);
      if (message->size() == sizeof(Header))
        continue;
      if (own.kind == Signature::AllGather)
        std::memcpy(destination + rank * blockBytes(), data, blockBytes());
      else if (first)
        std::memcpy(destination, data, blockBytes());
      else
        reduce(own.type, own.reduction, destination, data, own.count);
      first = false;
    }
    return {};
  }

  Call call;
  Issuer issuer;
  std::string outTopic;
  std::string inTopic;
  std::map<int, std::optional<std::string>> inbox;
};

struct Transfer {
  std::shared_ptr<ncclComm> comm;
  std::vector<Exchange> exchanges;
  bool begun = false;

  Verdict begin(uint64_t sequence) {
    GpuOrder &order = orderOn(comm->gpu);
    std::shared_ptr<ncclComm> running = order.running.lock();
    MF_TRY(require((!running || running->aborted) && order.lastStarted < sequence, failed,
                   "no stream orders this among the other NCCL calls on its GPU"));
    order = {sequence, comm};
    for (Exchange &exchange : exchanges)
      MF_TRY(exchange.begin());
    return {};
  }

  Step operator()(uint64_t sequence) {
    Step step;
    if (comm->aborted)
      return step;
    if (!begun) {
      step.verdict = begin(sequence);
      step.advanced = begun = true;
    }
    for (Exchange &exchange : exchanges)
      if (step.verdict.ok())
        step.verdict = exchange.proceed(step);
    if (!step.verdict.ok()) {
      comm->error = ncclInvalidUsage;
      lastError() = step.verdict.message;
    } else if (step.awaits.empty()) {
      orderOn(comm->gpu).running.reset();
    }
    return step;
  }
};

} // namespace

std::string Signature::text() const {
  constexpr std::array kinds = {"AllReduce", "AllGather", "ReduceScatter", "Broadcast",
                                "Reduce",    "Send",      "Recv"};
  constexpr std::array types = {"i8",  "u8",  "i32", "u32", "i64",
                                "u64", "f16", "f32", "f64", "bf16"};
  constexpr std::array reductions = {", sum", ", prod", ", max", ", min"};
  bool reduces = kind == AllReduce || kind == ReduceScatter || kind == Reduce;
  return concat("nccl", kinds[kind], "(", count, " x ", types[type],
                reduces ? reductions[reduction] : "",
                kind >= Broadcast ? concat(", rank ", peer) : "", ")");
}

Work makeTransfer(const std::vector<Call> &calls, Issuer issuer) {
  Transfer transfer = {calls.front().comm};
  for (const Call &call : calls)
    transfer.exchanges.emplace_back(call, issuer);
  return {.name = "NCCL", .attempt = transfer, .graphToken = transfer.comm->graphToken};
}

} // namespace meshfuse::emulator
