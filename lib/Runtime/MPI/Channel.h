// Bytes between processes. Nothing here blocks without a deadline, so no wait outlasts its timeout.

#ifndef MESHFUSE_LIB_RUNTIME_MPI_CHANNEL_H
#define MESHFUSE_LIB_RUNTIME_MPI_CHANNEL_H

#include "meshfuse/Support/Error.h"

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace meshfuse::runtime {

using Seconds = std::chrono::duration<double>;

/// The pieces of one message that are still travelling, the last piece first.
using Ticket = std::vector<void *>;

/// A communicator. Any thread may call it. Messages of one tag between two processes keep their
/// order, and are as long at both ends.
class Channel {
public:
  virtual ~Channel() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Called by every process. The copy's messages meet no others, and travel in such pieces.
  virtual Expected<std::unique_ptr<Channel>> duplicate(int64_t pieceBytes, Seconds timeout) = 0;

  /// These fill an empty `ticket`.
  virtual Status send(int process, int tag, std::span<const std::byte> bytes, Ticket &ticket) = 0;
  virtual Status receive(int process, int tag, std::span<std::byte> bytes, Ticket &ticket) = 0;
  /// Moves all messages along, and returns whether that of `ticket` is complete.
  virtual Expected<bool> test(Ticket &ticket) = 0;

  /// Makes this channel and its relatives refuse all further work, so that MPI touches no memory of
  /// unfinished messages on their behalf.
  virtual void abandon() = 0;
  /// The same for a clean end, which finalises MPI unless the host initialised it.
  virtual Status close() = 0;
};

/// The communicator with this Fortran handle, or else the world. It serves only to be duplicated.
Expected<std::unique_ptr<Channel>> openMpi(std::optional<int> communicator);

/// Calls `poll` until it returns true or fails; false means that `timeout` passed. MPI has no way
/// to sleep until a message comes, so this spins if it may, and then takes ever longer naps.
Expected<bool> pollUntil(Seconds timeout, bool maySpin,
                         const std::function<Expected<bool>()> &poll);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_MPI_CHANNEL_H
