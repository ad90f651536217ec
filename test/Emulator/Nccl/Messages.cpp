// Carries the messages between ranks.

#include "Nccl/Communicator.h"

#include <filesystem>
#include <fstream>

using namespace meshfuse;
using namespace meshfuse::emulator;

namespace fs = std::filesystem;

namespace {

std::unordered_map<std::string, std::string> &localMessages() {
  static auto &all = *new std::unordered_map<std::string, std::string>;
  return all;
}

std::string prefixOf(const ncclComm &comm) { return concat("meshfuse-nccl-", comm.id, "-"); }

std::string nameOf(const ncclComm &comm, int from, int to, const std::string &topic) {
  return prefixOf(comm) + std::to_string(from) + "-" + std::to_string(to) + "-" + topic;
}

fs::path directory() {
  std::error_code ignored;
  return fs::temp_directory_path(ignored);
}

} // namespace

Verdict ncclComm::post(int peer, const std::string &topic, std::string message) const {
  std::string name = nameOf(*this, rank, peer, topic);
  if (peers[peer].gpu >= 0) {
    localMessages()[name] = std::move(message);
    return {};
  }
  // Renaming makes the message appear whole.
  fs::path draft = directory() / (name + ".draft");
  std::ofstream file(draft, std::ios::binary);
  file << message;
  file.close();
  std::error_code error;
  fs::rename(draft, directory() / name, error);
  return require(file && !error, ncclSystemError, "cannot write ", draft);
}

std::optional<std::string> ncclComm::take(int peer, const std::string &topic) const {
  std::string name = nameOf(*this, peer, rank, topic);
  if (peers[peer].gpu >= 0) {
    auto entry = localMessages().extract(name);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }
  fs::path path = directory() / name;
  std::error_code error;
  uintmax_t bytes = fs::file_size(path, error);
  std::string message(error ? 0 : bytes, '\0');
  if (error || !std::ifstream(path, std::ios::binary).read(message.data(), std::ssize(message)))
    return std::nullopt;
  fs::remove(path, error);
  return message;
}

void ncclComm::discardMessages() const {
  std::string prefix = prefixOf(*this);
  auto isOwn = [&](const std::string &name) {
    int from = -1;
    int to = -1;
    char dash = 0;
    if (name.starts_with(prefix))
      std::istringstream(name.substr(prefix.size())) >> from >> dash >> to;
    return from == rank || to == rank;
  };
  std::erase_if(localMessages(), [&](const auto &entry) { return isOwn(entry.first); });
  std::error_code ignored;
  for (const fs::directory_entry &entry : fs::directory_iterator(directory(), ignored))
    if (isOwn(entry.path().filename()))
      fs::remove(entry.path(), ignored);
}
