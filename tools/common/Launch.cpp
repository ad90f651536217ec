#include "Launch.h"

#include "CommandLine.h"

#include <future>
#include <iostream>
#include <thread>

namespace meshfuse {
namespace {

/// MPI starts and ends with calls that wait for every process, however long that takes.
template <typename Action>
auto withDeadline(std::string_view tool, const MpiOptions &options, std::string_view purpose,
                  const Action &action) {
  // MPI itself needs a moment, and a wait that has its own timeout gives the better message.
  constexpr std::chrono::seconds kGrace{5};
  std::promise<void> done;
  std::jthread watchdog([&, signal = done.get_future()] {
    if (signal.wait_for(options.timeout + kGrace) == std::future_status::timeout)
      exitAtOnce(tool, Error("timed out after ", options.timeout.count(), " s while ", purpose,
                             " MPI: some process did not take part"));
  });
  auto outcome = action();
  done.set_value();
  return outcome;
}

} // namespace

void exitAtOnce(std::string_view tool, const Error &error) {
  printError(tool, error);
  std::_Exit(1);
}

Expected<bool> runLaunched(std::string_view tool, const MpiOptions &options,
                           const std::function<Expected<bool>(std::shared_ptr<MpiGroup>)> &body) {
  MF_ASSIGN(std::shared_ptr<MpiGroup> group,
            withDeadline(tool, options, "starting", [&] { return MpiGroup::join(options); }));
  if (group->rank() != 0)
    std::cout.rdbuf(nullptr);
  Expected<bool> outcome = body(group);
  if (!outcome.ok()) {
    group->abandon();
    return outcome.error().at(concat("rank ", group->rank()));
  }
  std::cout.flush();
  MF_TRY(withDeadline(tool, options, "ending", [&] { return group->finish(); }));
  return outcome;
}

} // namespace meshfuse
