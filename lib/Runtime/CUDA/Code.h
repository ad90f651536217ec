// An executable on this process's GPUs, and the connection between them.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_CODE_H
#define MESHFUSE_LIB_RUNTIME_CUDA_CODE_H

#include "CUDA/Communicators.h"
#include "CUDA/LaneProgram.h"

#include <deque>
#include <set>

namespace meshfuse::runtime::cuda {

/// Graphs of one run, by local lane.
using Graphs = std::vector<Owned<CUgraphExec>>;

/// The graphs of the few sets of buffers that a program has run on most recently.
class GraphCache {
public:
  /// Null if `buffers` are new, since a capture costs several runs and they may never return.
  /// Otherwise their graphs, which are empty until the caller fills them in.
  Graphs *find(const std::vector<uint64_t> &buffers);
  void clear() { entries.clear(); }

private:
  /// The most recent first.
  std::vector<std::pair<std::vector<uint64_t>, Graphs>> entries;
};

/// Apart from `prepare` and the destructor, its methods require the backend's turn.
class Code final : public LoadedCode {
public:
  /// `gpus` are those of the placement's local lanes.
  Code(const PlatformOptions &options, Turns &turns, const Executable &executable,
       const CustomKernels &customKernels, Placement placement, std::span<const Gpu *const> gpus);
  ~Code() override;

  Expected<std::unique_ptr<LoadedProgram>> prepare(std::vector<DeviceProgram> devices) override;

  /// Starts NCCL, if it is needed and not yet running.
  Status connect();

private:
  class Program;

  /// Calls `task` for each local lane, on its issuer and with its context current.
  Status onEachLane(const Issuers::Task &task);
  Expected<ncclUniqueId> agreeOnId() const;
  /// Ends the work that a failure left in flight, and with it the connection.
  void recover();
  /// Whether NCCL reaches other processes.
  bool spansProcesses() const;

  const PlatformOptions &options;
  Turns &turns;
  const Executable &executable;
  const Placement placement;
  const Routes routes;
  Issuers issuers;
  std::vector<std::unique_ptr<LaneCode>> lanes;

  std::optional<Nccl> nccl;
  /// By local lane, once NCCL is loaded.
  std::deque<Communicators> communicators;
  enum class Connection : uint8_t { None, Open, Lost } connection = Connection::None;
  /// Those of the live programs.
  std::set<GraphCache *> caches;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_CODE_H
