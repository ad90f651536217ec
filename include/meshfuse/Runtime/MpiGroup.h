// Processes that talk through Open MPI, which is loaded at run time. docs/processes.md is the
// guide.

#ifndef MESHFUSE_RUNTIME_MPIGROUP_H
#define MESHFUSE_RUNTIME_MPIGROUP_H

#include "meshfuse/Runtime/ProcessGroup.h"

#include <span>
#include <vector>

namespace meshfuse {

struct PlatformOptions;

namespace runtime {
class Channel;
} // namespace runtime

struct MpiOptions {
  /// MPI counts in `int`.
  static constexpr int64_t kLongestMessage = int64_t{1} << 30;

  /// How long a process waits for the others, outside runs.
  std::chrono::duration<double> timeout = std::chrono::seconds(300);
  /// A run's longer messages travel in pieces.
  int64_t maxMessageBytes = kLongestMessage;
  /// The host's own communicator, as `MPI_Comm_c2f` or mpi4py's `py2f` gives it. The host has
  /// initialised MPI, for MPI_THREAD_SERIALIZED or more. The default is MPI_COMM_WORLD.
  std::optional<int> communicator;
};

/// A method that is *collective* is called by every process in the same order, one call at a time.
/// After any failure to communicate, the group refuses all further work.
class MpiGroup final : public ProcessGroup {
public:
  /// How many processes mpirun or a like launcher started along with this one; 1 if none did.
  static int launchedProcesses();
  /// Collective. Initialises MPI unless the host has. All traffic is on private communicators.
  static Expected<std::shared_ptr<MpiGroup>> join(const MpiOptions &options = {});
  /// The group that shares the devices of a platform; null if MPI does not join them.
  static MpiGroup *of(const PlatformOptions &options);

  /// Finishes, unless that was done or the group has failed.
  ~MpiGroup() override;

  int rank() const override;
  int size() const override;

  struct Place {
    /// Among the processes of its host.
    int localRank = 0;
    int localSize = 0;
    /// How many processes of its host, itself included, run on the same set of cores.
    int coreSharers = 0;
  };
  const Place &placeOf(int process) const { return places[process]; }

  Expected<std::string> broadcast(const std::string &message,
                                  std::chrono::duration<double> timeout) override;
  /// Collective. Every process's `message`, by rank. `purpose` completes "timed out while".
  Expected<std::vector<std::string>> allGather(const std::string &message,
                                               std::string_view purpose);
  /// Collective. Fails on every process unless all give the same `value` for `subject`.
  Status confirm(std::string_view subject, const std::string &value);

  struct Parcel {
    int process = 0;
    std::span<std::byte> bytes;
  };
  /// Returns when all have travelled. Two processes list the parcels between them in one order.
  Status exchange(std::span<const Parcel> sends, std::span<const Parcel> receives,
                  std::string_view purpose);

  /// Collective. Waits for all processes, then finalises MPI if `join` initialised it.
  Status finish();
  /// For a process that cannot go on. MPI is never finalised, so when this process exits, the
  /// launcher ends the others.
  void abandon();

  /// Collective. For the runtime's own use.
  Expected<std::unique_ptr<runtime::Channel>> openChannel();

private:
  MpiGroup(std::unique_ptr<runtime::Channel> control, const MpiOptions &options);
  Status findPlaces();

  std::unique_ptr<runtime::Channel> control;
  MpiOptions options;
  std::vector<Place> places;
};

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_MPIGROUP_H
