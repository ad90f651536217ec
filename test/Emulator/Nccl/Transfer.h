// The operations of one group on one communicator, as they run on a stream.
//
// Operations are matched as NCCL matches them, by their order alone. Each message carries what its
// sender thinks the operation is, so a mismatch is reported where hardware would hang or corrupt.

#ifndef MESHFUSE_TEST_EMULATOR_NCCL_TRANSFER_H
#define MESHFUSE_TEST_EMULATOR_NCCL_TRANSFER_H

#include "Nccl/Communicator.h"

namespace meshfuse::emulator {

/// What all the ranks of an operation must agree on.
struct Signature {
  enum Kind : uint8_t { AllReduce, AllGather, ReduceScatter, Broadcast, Reduce, Send, Receive };
  Kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  /// The root, or the peer of a send or a receive.
  int peer = 0;

  bool operator==(const Signature &) const = default;
  bool isCollective() const { return kind < Send; }
  std::string text() const;
};

struct Range {
  uint64_t address = 0;
  uint64_t bytes = 0;

  bool overlaps(const Range &other) const {
    return std::max(address, other.address) <
           std::min(address + bytes, other.address + other.bytes);
  }
};

struct Call {
  Signature signature;
  std::shared_ptr<ncclComm> comm;
  CUstream stream;
  /// Empty where this rank reads, or writes, nothing.
  Range source;
  Range destination;
};

/// Tells apart the groups that the threads of a process issue.
struct Issuer {
  /// Unlike a thread's id, its number is not used again once it has ended.
  uint64_t thread;
  uint64_t group;
};

/// Zero for a type that is not emulated.
size_t elementBytes(ncclDataType_t type);
/// `total = total op next`, rounded to the type, with NaN dropped by min and max.
void reduce(ncclDataType_t type, ncclRedOp_t op, std::byte *total, const std::byte *next,
            size_t count);

/// `calls` share a communicator.
Work makeTransfer(const std::vector<Call> &calls, Issuer issuer);

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_NCCL_TRANSFER_H
