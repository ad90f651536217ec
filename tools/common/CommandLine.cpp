// Matches words to options, and turns outcomes into exit statuses.

#include "CommandLine.h"

#include "Launch.h"

#include <algorithm>
#include <iostream>

namespace meshfuse {
namespace {

using Words = std::span<const char *const>;

bool looksLikeProgram(std::string_view word) {
  return word == "-" || word.ends_with(".mfx") || word.ends_with(".mlir") ||
         word.ends_with(".mlirbc");
}

std::string_view takeWord(Words &words) {
  std::string_view word = words.front();
  words = words.subspan(1);
  return word;
}

/// `word` is the option as it was written. Its values are taken from `rest`.
Status applyOption(const Option &option, std::string_view word, Words &rest) {
  bool hasValue = word != option.name;
  if (option.takes == Option::Takes::Nothing)
    return hasValue ? Error("takes no value") : option.set({});

  if (option.takes == Option::Takes::OptionalValue && !hasValue)
    return option.set({});
  std::string_view value;
  if (hasValue)
    value = word.substr(option.name.size() + 1);
  else if (!rest.empty() && !std::string_view(rest.front()).starts_with("--"))
    value = takeWord(rest);
  if (value.empty())
    return Error("needs a value");
  MF_TRY(option.set(value));
  while (option.takes == Option::Takes::Files && !rest.empty() && rest.front()[0] != '-' &&
         !looksLikeProgram(rest.front()))
    MF_TRY(option.set(takeWord(rest)));
  return {};
}

Status parse(const Tool &tool, Words words) {
  std::vector<std::string> operands;
  while (!words.empty()) {
    std::string_view word = takeWord(words);
    if (word == "-" || !word.starts_with('-')) {
      operands.emplace_back(word);
      continue;
    }
    std::string name(word.substr(0, word.find('=')));
    auto option = std::ranges::find(tool.options, name, &Option::name);
    if (option == tool.options.end())
      return Error("there is no option ", name);
    if (Status status = applyOption(*option, word, words); !status.ok())
      return Error(name, " ", status.error().message());
  }
  return tool.takeOperands(operands);
}

Status parseGpus(std::string_view text, std::vector<int> &gpus) {
  gpus.clear();
  for (size_t begin = 0, end = 0; begin <= text.size(); begin = end + 1) {
    end = std::min(text.find(',', begin), text.size());
    MF_TRY(parseNumber(text.substr(begin, end - begin), 0, kMaxDevices - 1, gpus.emplace_back()));
  }
  return {};
}

Status parseTimeout(std::string_view text, std::chrono::duration<double> &timeout) {
  double seconds = 0;
  MF_TRY(parseNumber(text, 0.001, 1e9, seconds));
  timeout = std::chrono::duration<double>(seconds);
  return {};
}

} // namespace

Option flagOption(std::string_view name, bool &isGiven) {
  return {name, Option::Takes::Nothing, [&isGiven](std::string_view) {
            isGiven = true;
            return Status();
          }};
}

Option textOption(std::string_view name, std::string &text) {
  return {name, Option::Takes::Value, [&text](std::string_view value) {
            text = value;
            return Status();
          }};
}

Option filesOption(std::string_view name, std::vector<std::string> &files) {
  return {name, Option::Takes::Files, [&files](std::string_view value) {
            files.emplace_back(value);
            return Status();
          }};
}

std::string_view PlatformFlags::help() {
  return R"(  --timeout SECONDS     how long a device may wait for another (default: 300)
  --threads N           threads for each CPU device (default: cores over devices)
  --gpus LIST           the GPUs that devices take in turn: 2,3, or 0 for all on one
  --no-graphs           issues every step of every run, in place of CUDA graphs
  --max-message BYTES   under mpirun, longer messages go in pieces (default: 1 GiB)
  --rank R --ranks N --rendezvous FILE
                        without mpirun: this is process R of N, with the GPU devices R, R+N...
)";
}

std::vector<Option> PlatformFlags::addTo(std::vector<Option> others) {
  constexpr Option::Takes kValue = Option::Takes::Value;
  std::initializer_list<Option> own = {
      {"--timeout", kValue, [this](auto text) { return parseTimeout(text, platform.timeout); }},
      {"--threads", kValue,
       [this](auto text) { return parseNumber(text, 1, 1024, platform.threadsPerDevice); }},
      {"--gpus", kValue, [this](auto text) { return parseGpus(text, platform.gpus); }},
      {"--no-graphs", Option::Takes::Nothing,
       [this](auto) {
         platform.graphs = false;
         return Status();
       }},
      {"--max-message", kValue,
       [this](auto text) {
         return parseNumber<int64_t>(text, 1, MpiOptions::kLongestMessage, mpi.maxMessageBytes);
       }},
      {"--rank", kValue,
       [this](auto text) { return parseNumber(text, 0, kMaxDevices - 1, rank.emplace()); }},
      {"--ranks", kValue,
       [this](auto text) { return parseNumber(text, 1, kMaxDevices, ranks.emplace()); }},
      textOption("--rendezvous", rendezvous),
  };
  others.insert(others.end(), own);
  return others;
}

Status PlatformFlags::settle() {
  if (!rank && !ranks && rendezvous.empty())
    return {};
  if (!rank || !ranks || rendezvous.empty())
    return Error("--rank, --ranks and --rendezvous must be given together");
  MF_ASSIGN(platform.processes, ProcessGroup::throughFiles(*rank, *ranks, rendezvous));
  return {};
}

Expected<bool>
PlatformFlags::launch(std::string_view tool,
                      const std::function<Expected<bool>(const PlatformOptions &)> &body) {
  PlatformOptions options = platform;
  // The device that stalled the run may be in a kernel that never returns.
  options.onFailure = [tool](const Error &error) { exitAtOnce(tool, error); };
  if (options.processes || MpiGroup::launchedProcesses() == 1)
    return body(options);
  mpi.timeout = options.timeout;
  return runLaunched(tool, mpi, [&](std::shared_ptr<MpiGroup> group) {
    options.processes = std::move(group);
    return body(options);
  });
}

void printError(std::string_view tool, const Error &error) {
  // In one write, since other processes may share the stream.
  std::cerr << concat(tool, ": error: ", error.message(), '\n');
}

void printWarning(std::string_view tool, std::string_view warning) {
  std::cerr << concat(tool, ": warning: ", warning, '\n');
}

Status takeOnlyProgram(const std::vector<std::string> &operands, std::string &program) {
  if (operands.empty())
    return Error("no program is given");
  if (operands.size() > 1)
    return Error("there are two programs, ", operands[0], " and ", operands[1],
                 "; input files follow --inputs");
  program = operands[0];
  return {};
}

int runTool(const Tool &tool, int argc, const char *const *argv) {
  Words words(argv + 1, argv + argc);
  auto asksForHelp = [](std::string_view word) { return word == "--help" || word == "-h"; };
  if (std::ranges::any_of(words, asksForHelp)) {
    std::cout << tool.help;
    return 0;
  }
  if (Status status = parse(tool, words); !status.ok()) {
    printError(tool.name, status.error());
    std::cerr << "See " << tool.name << " --help.\n";
    return 2;
  }
  Expected<bool> succeeded = tool.run();
  // Under mpirun, the stream has no buffer in the processes that keep silent.
  if (succeeded.ok() && std::cout.rdbuf() && !std::cout.flush())
    succeeded = Error("cannot write to standard output");
  if (!succeeded.ok())
    printError(tool.name, succeeded.error());
  return succeeded.ok() && *succeeded ? 0 : 1;
}

} // namespace meshfuse
