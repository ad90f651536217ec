#include "Options.h"

#include "meshfuse/Runtime/ProcessGroup.h"

#include <charconv>

namespace meshfuse {
namespace {

constexpr std::string_view kHelp = R"(usage: meshfuse-run PROGRAM.mfx [options]

Runs a program that meshfuse-compile made.

  --inputs FILE...      .safetensors files, or their .json indexes, give the arguments
                        with the same mf.name; .npy files give the others, in order
  --random-inputs SEED  makes the arguments that no file gives random
  --outputs DIR         writes each whole result to DIR, as NAME.npy or resultN.npy
  --benchmark N         runs N more times, and prints the median and the least time
  --trace FILE          writes a run's steps as a Chrome trace, for Perfetto
  --timeout SECONDS     how long a device may wait for another (default: 300)
  --threads N           threads for each CPU device (default: cores over devices)
  --gpus LIST           the GPUs that devices take in turn: 2,3, or 0 for all on one
  --no-graphs           issues every step of every run, in place of CUDA graphs
  --rank R --ranks N --rendezvous FILE
                        CUDA: this is process R of N, and drives devices R, R+N...;
                        it writes its own shards, as NAME.deviceD.npy, and its own trace
  --help                prints this

Exit status: 0 done, 1 bad input or a failed run, 2 wrong usage.

Example:
  meshfuse-run block.mfx --inputs x.npy model.safetensors --outputs out --benchmark 20
)";

template <typename Number>
Status parseNumber(std::string_view option, std::string_view text, std::string_view what,
                   Number least, Number most, Number &number) {
  auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size() ||
      !(number >= least && number <= most))
    return Error(std::string(option), " takes ", what, " from ", least, " to ", most, ", not \"",
                 text, '"');
  return {};
}

Status parseGpus(std::string_view text, std::vector<int> &gpus) {
  gpus.clear();
  for (size_t begin = 0, end = 0; begin <= text.size(); begin = end + 1) {
    end = std::min(text.find(',', begin), text.size());
    MF_TRY(parseNumber("--gpus", text.substr(begin, end - begin), "numbers", 0, kMaxDevices - 1,
                       gpus.emplace_back()));
  }
  return {};
}

Status setOption(RunOptions &options, std::string_view option, std::string_view value) {
  constexpr std::string_view kWhole = "a whole number";
  Status status;
  if (option == "--inputs") {
    options.arguments.files.emplace_back(value);
  } else if (option == "--random-inputs") {
    status = parseNumber<uint64_t>(option, value, kWhole, 0, UINT64_MAX,
                                   options.arguments.randomSeed.emplace());
  } else if (option == "--outputs") {
    options.outputDirectory = value;
  } else if (option == "--benchmark") {
    status = parseNumber(option, value, kWhole, 1, 100'000'000, options.benchmarkRuns);
  } else if (option == "--trace") {
    options.tracePath = value;
  } else if (option == "--timeout") {
    double seconds = 0;
    status = parseNumber(option, value, "seconds", 0.001, 1e9, seconds);
    options.platform.timeout = std::chrono::duration<double>(seconds);
  } else if (option == "--threads") {
    status = parseNumber(option, value, kWhole, 1, 1024, options.platform.threadsPerDevice);
  } else if (option == "--gpus") {
    status = parseGpus(value, options.platform.gpus);
  } else if (option == "--rank") {
    status = parseNumber(option, value, kWhole, 0, kMaxDevices - 1, options.rank.emplace());
  } else if (option == "--ranks") {
    status = parseNumber(option, value, kWhole, 1, kMaxDevices, options.ranks.emplace());
  } else if (option == "--rendezvous") {
    options.rendezvous = value;
  } else {
    return Error("there is no option ", option);
  }
  return value.empty() ? Error(std::string(option), " needs a value") : status;
}

} // namespace

Expected<RunOptions> parseRunOptions(std::span<const char *const> words) {
  RunOptions options;
  std::string_view option;
  for (size_t index = 0; index < words.size(); ++index) {
    std::string_view word = words[index];
    if (word == "--help" || word == "-h")
      return RunOptions{.wantsHelp = true};
    if (word == "--no-graphs") {
      options.platform.graphs = false;
    } else if (word.starts_with('-')) {
      option = word.substr(0, word.find('='));
      std::string_view value;
      if (option != word)
        value = word.substr(option.size() + 1);
      else if (index + 1 < words.size() && !std::string_view(words[index + 1]).starts_with("--"))
        value = words[++index];
      MF_TRY(setOption(options, option, value));
    } else if (option == "--inputs" && !word.ends_with(".mfx")) {
      MF_TRY(setOption(options, option, word));
    } else if (options.program.empty()) {
      options.program = word;
    } else {
      return Error("there are two programs, ", options.program, " and ", word,
                   "; input files follow --inputs");
    }
  }
  if (options.program.empty())
    return Error("no program is given");
  MF_ASSIGN(options.platform.processes,
            ProcessGroup::fromFlags(options.rank, options.ranks, options.rendezvous));
  return options;
}

std::string_view runHelp() { return kHelp; }

} // namespace meshfuse
