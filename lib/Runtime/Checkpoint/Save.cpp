// Saving a checkpoint.
//
// Every process makes the same plan from the layouts alone, so only checksums travel. The processes
// meet after each phase, also when it failed in one of them, so that all leave with one outcome.

#include "meshfuse/Runtime/Checkpoint.h"

#include "ArrayStorage.h"
#include "Checkpoint/Folder.h"
#include "Hash.h"
#include "StoredTensor.h"
#include "meshfuse/Runtime/MpiGroup.h"
#include "meshfuse/Runtime/TensorFiles.h"

#include <algorithm>

namespace meshfuse {
namespace {

using namespace runtime;
using Arrays = std::map<std::string, Array>;

/// The shards of a file come from a GPU together, so this bounds the host's memory.
constexpr int64_t kFileBytes = int64_t{1} << 30;

/// The processes that save together, which may be this one alone.
struct Savers {
  MpiGroup *group = nullptr;

  int rank() const { return group ? group->rank() : 0; }
  int size() const { return group ? group->size() : 1; }

  /// Every process's text, or else the first error that any of them has.
  Expected<std::vector<std::string>> share(const Expected<std::string> &own) const {
    if (!group) {
      MF_TRY(own);
      return std::vector{*own};
    }
    std::string message = own.ok() ? "+" + *own : "-" + own.error().message();
    MF_ASSIGN(std::vector<std::string> all, group->allGather(message, "saving a checkpoint"));
    for (int process = 0; process < size(); ++process) {
      if (!all[process].starts_with('+'))
        return Error("rank ", process, ": ", all[process].erase(0, 1));
      all[process].erase(0, 1);
    }
    return all;
  }
};

/// Where the array called `name` lies in its whole tensor.
struct Placement {
  std::string tensor;
  Shape offset;
  /// The whole tensor's shape, as far as this array tells.
  Shape extent;
  std::optional<size_t> cutDim;
};

Expected<Placement> placementOf(const std::string &name, const Shape &shape) {
  std::optional<TensorPart> part = TensorPart::parse(name);
  Placement placement{part ? part->tensor : name, Shape(shape.size()), shape, std::nullopt};
  if (!part)
    return placement;
  if (part->dim >= shape.size() || shape[part->dim] != part->range.size())
    return Error("an array of the shape ", toString(shape), " is not the part that its name says");
  placement.cutDim = part->dim;
  placement.offset[part->dim] = part->range.begin;
  placement.extent[part->dim] = part->range.end;
  return placement;
}

/// Makes `tensor` large enough for one more of its parts.
Status extend(IndexedTensor &tensor, ElementType type, const Placement &placement) {
  Shape extent = placement.extent;
  if (std::optional<size_t> dim = placement.cutDim; dim && extent.size() == tensor.shape.size())
    extent[*dim] = tensor.shape[*dim] = std::max(extent[*dim], tensor.shape[*dim]);
  if (type != tensor.type || extent != tensor.shape)
    return Error("it does not fit the other parts of ", quote(placement.tensor), ", which make ",
                 describeType(tensor.type, tensor.shape));
  return Sharding::replicated({}, extent.size()).verify(extent);
}

/// A shard that one process writes, and the piece of the index that it becomes.
struct Shard {
  Array array;
  DeviceId device;
  std::string tensor;
  size_t piece;
};

class Plan {
public:
  Plan(Savers savers, std::string token)
      : savers(savers), token(std::move(token)), writers(savers.size()) {}

  /// Returns a text that is the same in processes that have the same plan.
  Expected<std::string> addAll(const Arrays &arrays);
  /// Returns the checksums of this process's pieces.
  Expected<std::string> writeOwnFiles(const std::filesystem::path &folder);
  /// The index's text, given what `writeOwnFiles` returned in each process.
  Expected<std::string> finish(const std::vector<std::string> &checksums,
                               const std::string &metadata, const std::filesystem::path &folder);

private:
  struct Writer {
    std::vector<std::vector<Shard>> files;
    int64_t bytes = 0;
    int64_t bytesInLastFile = 0;
  };

  Status add(const std::string &name, const Array &array);
  std::string assignToFile(Shard shard);
  Writer &writerOf(DeviceId device) { return writers[device % savers.size()]; }
  StoredPiece &pieceOf(const Shard &shard) {
    return index.tensors.at(shard.tensor).pieces[shard.piece];
  }

  Savers savers;
  std::string token;
  std::vector<Writer> writers;
  CheckpointIndex index;
};

Status Plan::add(const std::string &name, const Array &array) {
  const TensorLayout &layout = array.layout();
  if (layout.sharding.isPartial())
    return Error("it has a pending reduction; reshard it first");
  if (array.platform().options().processes.get() != savers.group)
    return Error("all arrays must be in one process, or in the same processes under MPI");
  MF_ASSIGN(Array held, array.share());
  MF_ASSIGN(Placement placement, placementOf(name, layout.shape));
  IndexedTensor &tensor =
      index.tensors.try_emplace(placement.tensor, layout.type, placement.extent).first->second;
  MF_TRY(extend(tensor, layout.type, placement));

  std::map<Box, std::vector<DeviceId>> holders;
  for (DeviceId device : layout.sharding.mesh.devices())
    if (Box box = *layout.boxOn(device); !box.empty())
      holders[box].push_back(device);
  for (const auto &[box, devices] : holders) {
    DeviceId idlest =
        std::ranges::min(devices, {}, [&](DeviceId device) { return writerOf(device).bytes; });
    std::string file = assignToFile({held, idlest, placement.tensor, tensor.pieces.size()});
    tensor.pieces.push_back({box.shifted(placement.offset), std::move(file), {}});
  }
  return {};
}

std::string Plan::assignToFile(Shard shard) {
  Writer &writer = writerOf(shard.device);
  int64_t bytes = shard.array.layout().bytesOn(shard.device);
  if (writer.files.empty() || writer.bytesInLastFile + bytes > kFileBytes) {
    writer.files.emplace_back();
    writer.bytesInLastFile = 0;
  }
  writer.bytes += bytes;
  writer.bytesInLastFile += bytes;
  std::string file =
      shardFileName(token, shard.device % savers.size(), static_cast<int>(writer.files.size() - 1));
  writer.files.back().push_back(std::move(shard));
  return file;
}

Expected<std::string> Plan::addAll(const Arrays &arrays) {
  for (const auto &[name, array] : arrays)
    if (Status added = add(name, array); !added.ok())
      return added.error().at("cannot save " + quote(name));
  for (const auto &[name, tensor] : index.tensors)
    if (Status whole = tensor.verify(); !whole.ok())
      return whole.error().at("cannot save " + quote(name));
  MF_ASSIGN(std::string text, index.print());
  return std::to_string(hashOf(std::as_bytes(std::span(text))));
}

Expected<std::string> Plan::writeOwnFiles(const std::filesystem::path &folder) {
  std::string checksums;
  for (const std::vector<Shard> &file : writers[savers.rank()].files) {
    std::map<std::string, HostTensor> tensors;
    for (const Shard &shard : file) {
      MF_ASSIGN(HostTensor contents, viewShard(shard.array, shard.device));
      for (int64_t block = 0; block < countBlocks(contents.bytes()); ++block)
        checksums += checksumOfBlock(contents, block) + ' ';
      tensors.emplace(keyOf(shard.tensor, pieceOf(shard).box), std::move(contents));
    }
    MF_TRY(writeSafetensors(folder / pieceOf(file.front()).file, tensors));
    MF_TRY(syncFolder(folder));
  }
  return checksums;
}

Expected<std::string> Plan::finish(const std::vector<std::string> &checksums,
                                   const std::string &metadata,
                                   const std::filesystem::path &folder) {
  for (int process = 0; process < savers.size(); ++process) {
    auto words = withPlainNumbers(std::istringstream(checksums[process]));
    for (const std::vector<Shard> &file : writers[process].files) {
      if (auto seen = readSafetensors(folder / pieceOf(file.front()).file); !seen.ok())
        return seen.error().at(concat("all processes must see one folder, but what rank ", process,
                                      " wrote is not here"));
      for (const Shard &shard : file) {
        std::vector<std::string> &own = pieceOf(shard).checksums;
        own.resize(countBlocks(shard.array.layout().bytesOn(shard.device)));
        for (std::string &checksum : own)
          words >> checksum;
      }
    }
  }
  index.metadata = metadata;
  MF_ASSIGN(std::string text, index.print());
  // An index beyond the reader's limits must not replace a good one.
  MF_TRY(CheckpointIndex::parse(std::as_bytes(std::span(text))));
  return text;
}

} // namespace

Status saveCheckpoint(const std::string &folder, const Arrays &arrays,
                      const std::string &metadata) {
  if (arrays.empty())
    return Error("cannot save a checkpoint without any array");
  Savers savers{MpiGroup::of(arrays.begin()->second.platform().options())};
  bool leads = savers.rank() == 0;

  MF_ASSIGN(auto tokens, savers.share(newSaveToken()));
  Plan plan(savers, tokens[0]);
  MF_ASSIGN(auto plans, savers.share(plan.addAll(arrays)));
  if (std::ranges::count(plans, plans[0]) != savers.size())
    return Error("the processes differ in the names, types or shardings of the arrays to save");

  std::unique_ptr<FolderLock> lock;
  auto acquire = [&]() -> Expected<std::string> {
    MF_ASSIGN(lock, FolderLock::acquire(folder));
    return "";
  };
  MF_TRY(savers.share(leads ? acquire() : ""));
  MF_ASSIGN(auto checksums, savers.share(plan.writeOwnFiles(folder)));

  auto commit = [&]() -> Expected<std::string> {
    std::unique_ptr<FolderLock> held = std::move(lock);
    MF_ASSIGN(std::string index, plan.finish(checksums, metadata, folder));
    MF_TRY(held->commit(tokens[0], index));
    return "";
  };
  MF_TRY(savers.share(leads ? commit() : ""));
  return {};
}

} // namespace meshfuse
