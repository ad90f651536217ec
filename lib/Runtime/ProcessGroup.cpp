// Processes that meet through files.
//
// A job that died may have left its files behind, so nothing on disk is trusted for being there. A
// process asks with a random token, takes only an answer that repeats the token, and then deletes
// both files. Process 0 answers each request that it sees until its answer disappears.

#include "meshfuse/Runtime/ProcessGroup.h"

#include "meshfuse/Support/File.h"

#include <cstdio>
#include <map>
#include <random>
#include <thread>

namespace meshfuse {
namespace {

using Seconds = std::chrono::duration<double>;

/// Calls `attempt` until it returns true or fails. False means that `timeout` passed.
template <typename Attempt>
Expected<bool> retry(Seconds timeout, Attempt attempt) {
  auto start = std::chrono::steady_clock::now();
  while (true) {
    MF_ASSIGN(bool done, attempt());
    if (done || std::chrono::steady_clock::now() - start > timeout)
      return done;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

class FileGroup final : public ProcessGroup {
public:
  FileGroup(int rank, int size, std::string path)
      : ownRank(rank), processCount(size), path(std::move(path)) {}

  int rank() const override { return ownRank; }
  int size() const override { return processCount; }

  Expected<std::string> broadcast(const std::string &message, Seconds timeout) override {
    ++round;
    if (ownRank != 0)
      return ask(timeout);
    MF_TRY(answerAll(message, timeout));
    return message;
  }

private:
  std::string requestOf(int rank) const { return concat(path, ".", round, ".request", rank); }
  std::string answerTo(int rank) const { return concat(path, ".", round, ".answer", rank); }

  Error missing(int rank, Seconds timeout) const {
    return Error("process ", rank, " of ", processCount, " did not come to the rendezvous at ",
                 path, " within ", timeout.count(), " s");
  }

  Expected<std::string> ask(Seconds timeout) const {
    std::random_device random;
    std::string token = concat(random(), "-", random(), "\n");
    MF_TRY(writeFile(requestOf(ownRank), token));
    std::string message;
    Expected<bool> answered = retry(timeout, [&]() -> Expected<bool> {
      Expected<std::string> answer = readFile(answerTo(ownRank));
      if (!answer.ok() || !answer->starts_with(token))
        return false;
      message = answer->substr(token.size());
      return true;
    });
    std::remove(requestOf(ownRank).c_str());
    if (!*answered)
      return missing(0, timeout);
    std::remove(answerTo(ownRank).c_str());
    return message;
  }

  Status answerAll(const std::string &message, Seconds timeout) const {
    // The token last answered, for each process that has not taken its answer.
    std::map<int, std::string> waiting;
    for (int rank = 1; rank < processCount; ++rank)
      waiting[rank];
    MF_ASSIGN(bool done, retry(timeout, [&]() -> Expected<bool> {
                std::erase_if(waiting, [&](const auto &entry) {
                  return !entry.second.empty() && !readFile(answerTo(entry.first)).ok();
                });
                for (auto &[rank, token] : waiting)
                  MF_TRY(answer(rank, message, token));
                return waiting.empty();
              }));
    return done ? Status() : missing(waiting.begin()->first, timeout);
  }

  /// Answers the request of `rank`, if there is one with a token other than `answered`.
  Status answer(int rank, const std::string &message, std::string &answered) const {
    Expected<std::string> token = readFile(requestOf(rank));
    if (!token.ok() || *token == answered)
      return {};
    answered = *token;
    return writeFile(answerTo(rank), answered + message);
  }

  int ownRank;
  int processCount;
  std::string path;
  int64_t round = 0;
};

} // namespace

Expected<std::shared_ptr<ProcessGroup>> ProcessGroup::throughFiles(int rank, int size,
                                                                   std::string path) {
  if (rank < 0 || rank >= size)
    return Error("there is no rank ", rank, " among ", size, " processes; ranks count from 0");
  return std::make_shared<FileGroup>(rank, size, std::move(path));
}

} // namespace meshfuse
