// Stands in for OpenMpi.cpp in a build without its header.

#include "MPI/Channel.h"

namespace meshfuse::runtime {

Expected<std::unique_ptr<Channel>> openMpi(std::optional<int> communicator) {
  return Error("this meshfuse was built without Open MPI's mpi.h, so it cannot run as one of "
               "several processes; install libopenmpi-dev and build again");
}

} // namespace meshfuse::runtime
