// A group's collectives are messages between all pairs, so that a timeout can say who is missing.

#include "meshfuse/Runtime/MpiGroup.h"

#include "MPI/Channel.h"
#include "meshfuse/Runtime/Platform.h"
#include "meshfuse/Support/Text.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <sched.h>
#include <unistd.h>

namespace meshfuse {
namespace {

using runtime::Ticket;

/// The host's name, a newline, and the cores that this process may use.
std::string describePlace() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return concat(host.data(), '\n',
                std::string_view(reinterpret_cast<const char *>(&cores), sizeof cores));
}

template <typename T>
std::span<std::byte> bytesOf(T *first, size_t count) {
  return std::as_writable_bytes(std::span(first, count));
}

} // namespace

int MpiGroup::launchedProcesses() {
  // Open MPI's mpirun, MPICH's, and Slurm's srun.
  for (const char *name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"})
    if (const char *value = std::getenv(name))
      return static_cast<int>(std::clamp<int64_t>(std::strtoll(value, nullptr, 10), 1, INT_MAX));
  return 1;
}

Expected<std::shared_ptr<MpiGroup>> MpiGroup::join(const MpiOptions &options) {
  if (options.maxMessageBytes < 1 || options.maxMessageBytes > MpiOptions::kLongestMessage)
    return Error("a message may be from 1 to ", MpiOptions::kLongestMessage, " bytes long, not ",
                 options.maxMessageBytes);
  MF_ASSIGN(auto given, runtime::openMpi(options.communicator));
  if (!options.communicator && given->size() < launchedProcesses())
    return Error("the launcher started ", launchedProcesses(), " processes, but Open MPI sees ",
                 given->size(), "; use Open MPI's own mpirun");
  MF_ASSIGN(auto control, given->duplicate(MpiOptions::kLongestMessage, options.timeout));
  std::shared_ptr<MpiGroup> group(new MpiGroup(std::move(control), options));
  MF_TRY(group->findPlaces());
  MF_TRY(group->confirm("longest messages", concat(options.maxMessageBytes)));
  return group;
}

MpiGroup *MpiGroup::of(const PlatformOptions &options) {
  return dynamic_cast<MpiGroup *>(options.processes.get());
}

MpiGroup::MpiGroup(std::unique_ptr<runtime::Channel> control, const MpiOptions &options)
    : control(std::move(control)), options(options) {}

// A failure leaves MPI unfinalised, which the launcher reports.
MpiGroup::~MpiGroup() { std::ignore = finish(); }

int MpiGroup::rank() const { return control->rank(); }

int MpiGroup::size() const { return control->size(); }

Status MpiGroup::findPlaces() {
  MF_ASSIGN(std::vector<std::string> all, allGather(describePlace(), "connecting"));
  places.resize(all.size());
  for (size_t process = 0; process < all.size(); ++process) {
    std::string host = all[process].substr(0, all[process].find('\n') + 1);
    Place &place = places[process];
    for (size_t other = 0; other < all.size(); ++other) {
      if (!all[other].starts_with(host))
        continue;
      ++place.localSize;
      place.localRank += other < process ? 1 : 0;
      place.coreSharers += all[other] == all[process] ? 1 : 0;
    }
  }
  return {};
}

Status MpiGroup::exchange(std::span<const Parcel> sends, std::span<const Parcel> receives,
                          std::string_view purpose) {
  std::vector<std::pair<int, Ticket>> tickets;
  auto ticketFor = [&](const Parcel &parcel) -> Ticket & {
    return tickets.emplace_back(parcel.process, Ticket()).second;
  };
  for (const Parcel &parcel : receives)
    MF_TRY(control->receive(parcel.process, 0, parcel.bytes, ticketFor(parcel)));
  for (const Parcel &parcel : sends)
    MF_TRY(control->send(parcel.process, 0, parcel.bytes, ticketFor(parcel)));

  std::set<int> late;
  auto poll = [&]() -> Expected<bool> {
    late.clear();
    for (auto &[process, ticket] : tickets) {
      MF_ASSIGN(bool done, control->test(ticket));
      if (!done)
        late.insert(process);
    }
    return late.empty();
  };
  MF_ASSIGN(bool done, runtime::pollUntil(options.timeout, false, poll));
  if (done)
    return {};
  abandon();
  return Error("timed out after ", options.timeout.count(), " s while ", purpose, ": rank ", rank(),
               " was waiting for ", describeSet("rank", late));
}

Expected<std::vector<std::string>> MpiGroup::allGather(const std::string &message,
                                                       std::string_view purpose) {
  auto share = [&](const std::function<std::span<std::byte>(int)> &bytesFrom) {
    std::vector<Parcel> sends;
    std::vector<Parcel> receives;
    for (int process = 0; process < size(); ++process)
      if (process != rank()) {
        sends.push_back({process, bytesFrom(rank())});
        receives.push_back({process, bytesFrom(process)});
      }
    return exchange(sends, receives, purpose);
  };
  std::vector<uint64_t> lengths(size(), message.size());
  MF_TRY(share([&](int process) { return bytesOf(&lengths[process], 1); }));
  std::vector<std::string> messages(size());
  messages[rank()] = message;
  MF_TRY(share([&](int process) {
    messages[process].resize(lengths[process]);
    return bytesOf(messages[process].data(), lengths[process]);
  }));
  return messages;
}

Expected<std::string> MpiGroup::broadcast(const std::string &message,
                                          std::chrono::duration<double> timeout) {
  std::swap(options.timeout, timeout);
  auto messages = allGather(rank() == 0 ? message : "", "hearing from rank 0");
  options.timeout = timeout;
  MF_TRY(messages);
  return std::move(messages->front());
}

Status MpiGroup::confirm(std::string_view subject, const std::string &value) {
  MF_ASSIGN(std::vector<std::string> values, allGather(value, concat("comparing ", subject)));
  for (int process = 1; process < size(); ++process)
    if (values[process] != values[0])
      return Error("the processes differ in their ", subject, ": rank 0 has ", values[0],
                   ", but rank ", process, " has ", values[process]);
  return {};
}

Status MpiGroup::finish() {
  MF_TRY(allGather("", "finishing"));
  return control->close();
}

void MpiGroup::abandon() { control->abandon(); }

Expected<std::unique_ptr<runtime::Channel>> MpiGroup::openChannel() {
  MF_TRY(allGather("", "loading a program"));
  return control->duplicate(options.maxMessageBytes, options.timeout);
}

} // namespace meshfuse
