// The processes that run a program together, and how they first find each other.

#ifndef MESHFUSE_RUNTIME_PROCESSGROUP_H
#define MESHFUSE_RUNTIME_PROCESSGROUP_H

#include "meshfuse/Support/Error.h"

#include <chrono>
#include <memory>

namespace meshfuse {

/// Process `r` of `n` drives the devices `r`, `r + n`, `r + 2n`... Every process must load, bind
/// and run the same executables in the same order. MpiGroup is the usual kind.
class ProcessGroup {
public:
  /// A group for GPUs alone, which needs no MPI. It meets through short-lived files whose names
  /// begin with `path`. Every process must see that folder, and no other job may use `path` at the
  /// same time.
  static Expected<std::shared_ptr<ProcessGroup>> throughFiles(int rank, int size, std::string path);

  virtual ~ProcessGroup() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  int processOf(int device) const { return device % size(); }

  /// Returns the `message` of process 0. Every process calls it, one call at a time.
  virtual Expected<std::string> broadcast(const std::string &message,
                                          std::chrono::duration<double> timeout) = 0;
};

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_PROCESSGROUP_H
