#include "MPI/Channel.h"

#include <algorithm>
#include <thread>

namespace meshfuse::runtime {

Expected<bool> pollUntil(Seconds timeout, bool maySpin,
                         const std::function<Expected<bool>()> &poll) {
  using namespace std::chrono_literals;
  // A nap lasts at least 50 us, however short it is meant to be.
  constexpr Seconds kAwakeTime = 400us;
  constexpr Seconds kLongestNap = 1ms;
  constexpr int kWaitPerNap = 16;
  // A short message comes within these, and a reading of the clock takes as long as one.
  constexpr int kUntimedPolls = 32;

  for (int round = 0; maySpin && round < kUntimedPolls; ++round) {
    MF_ASSIGN(bool done, poll());
    if (done)
      return true;
  }
  auto begin = std::chrono::steady_clock::now();
  while (true) {
    MF_ASSIGN(bool done, poll());
    if (done)
      return true;
    Seconds waited = std::chrono::steady_clock::now() - begin;
    if (waited > timeout)
      return false;
    if (waited > kAwakeTime)
      std::this_thread::sleep_for(std::min(waited / kWaitPerNap, kLongestNap));
    else if (!maySpin)
      std::this_thread::yield();
  }
}

} // namespace meshfuse::runtime
