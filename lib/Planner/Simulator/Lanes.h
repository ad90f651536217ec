// The cluster as the replay sees it: one of each set of equal devices, operations and links.
//
// Devices are equal if they have the same class and model, and the same part in equal operations.
// Operations are equal if they have equal members and load equal links alike, and links if equal
// operations load them alike. By induction on time, equal things do the same at the same times.

#ifndef MESHFUSE_LIB_PLANNER_SIMULATOR_LANES_H
#define MESHFUSE_LIB_PLANNER_SIMULATOR_LANES_H

#include "Simulator/Operations.h"
#include "meshfuse/Planner/Software.h"

namespace meshfuse::planner {

/// Equal devices.
struct Lane {
  /// Ascending.
  std::vector<DeviceId> devices;
  uint32_t deviceClass = 0;
  /// An index into the cluster's.
  size_t model = 0;
  /// See Teams.h.
  bool hasTeammates = false;
};

/// Data on its way: first a latency, and then work that others can slow down.
struct Flow {
  double latency = 0;
  /// At a speed of 1, which it has when it is alone.
  double seconds = 0;
  /// What is left to it by the equal flows, which always run with it.
  double topSpeed = 1;
  /// The links that it may have to share with other flows, and the part of each that it fills at a
  /// speed of 1, together with the equal flows.
  std::vector<std::pair<uint32_t, double>> links;

  /// If it has no `links`.
  double duration() const { return latency + seconds / topSpeed; }
};

/// Equal operations.
struct Meeting {
  uint32_t bucket = 0;
  /// Indexes into `Lanes::parts`.
  uint32_t firstPart = 0;
  uint32_t partCount = 0;
  uint32_t senderCount = 0;
  /// Whether its lanes are exactly one team.
  bool isOfTeam = false;
};

/// What a lane does in a meeting.
struct Part {
  uint32_t lane = 0;
  uint32_t meeting = 0;
  /// The whole meeting's, or the lane's own where devices copy. None if it has nothing to copy.
  std::optional<uint32_t> flow;
  bool sends = false;
  double receivedBytes = 0;
};

struct Lanes {
  /// By their first devices.
  std::vector<Lane> lanes;
  std::vector<Meeting> meetings;
  /// By meeting, and so by bucket.
  std::vector<Part> parts;
  /// Each bucket's parts end where the next one's begin.
  std::vector<uint32_t> firstPartOfBucket;
  std::vector<Flow> flows;
  uint32_t linkCount = 0;

  std::span<const Part> partsOf(uint32_t meeting) const {
    return {&parts[meetings[meeting].firstPart], meetings[meeting].partCount};
  }
  /// How long a part takes, if that depends on no lane outside its team.
  std::optional<double> secondsAlone(const Part &part) const;
};

/// Without `joinsEqual`, each device is a lane.
Expected<Lanes> makeLanes(const Workload &workload, const Buckets &buckets, const Cluster &cluster,
                          const Software &software, bool joinsEqual);

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_SIMULATOR_LANES_H
