#include "SearchFlags.h"

#include "meshfuse/Planner/Quantity.h"

#include <iostream>

namespace meshfuse::planner {

std::string SearchFlags::help(const char *noun) {
  return concat("  --devices N           use the cluster's first N devices (default: all)\n",
                "  --memory SIZE         the most bytes that any device may hold, as in 40GiB\n",
                "  --top K               how many ", noun, "s to show (default: 3)\n",
                "  --budget TIME         when to stop, as in 2min (default: 50s)\n",
                "  --seed N              varies the order of the search (default: 0)\n",
                "  --threads N           (default: one for each core)\n",
                "  -o FILE               write the best ", noun, "\n",
                "  --json                print JSON, with each ", noun, " in full\n",
                "  --quiet               show no progress\n");
}

void SearchFlags::showProgress(double elapsedSeconds, const std::string &tried,
                               std::optional<double> bestSeconds, const std::string &description) {
  constexpr double kPauseSeconds = 5;
  if (isQuiet || (bestSeconds == shownBestSeconds && elapsedSeconds < nextProgressSeconds))
    return;
  shownBestSeconds = bestSeconds;
  nextProgressSeconds = elapsedSeconds + kPauseSeconds;
  std::cerr << "After " << formatTime(elapsedSeconds) << " and " << tried << ": "
            << (bestSeconds ? formatTime(*bestSeconds) + " simulated" : "none fits yet")
            << (description.empty() ? "" : ", ") << description << '\n';
}

Option SearchFlags::memoryOption(int64_t &limit) {
  return {"--memory", Option::Takes::Value, [&limit](std::string_view text) -> Status {
            MF_TRY(sizeOption("", limit).set(text));
            // To the planner, 0 would mean no limit.
            return limit > 0 ? Status() : Error("must be positive");
          }};
}

Option SearchFlags::seedOption(uint64_t &seed) {
  return {"--seed", Option::Takes::Value,
          [&seed](auto text) { return parseNumber<uint64_t>(text, 0, UINT64_MAX, seed); }};
}

} // namespace meshfuse::planner
