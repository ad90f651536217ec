// Channels over Open MPI. Calls take turns, which MPI_THREAD_SERIALIZED allows from any thread.

#include "MPI/Channel.h"
#include "SharedLibrary.h"

#include <algorithm>
#include <array>
#include <mutex>

#define OMPI_SKIP_MPICXX
#include <mpi.h>

namespace meshfuse::runtime {
namespace {

// The C names of these handles are addresses of the library's variables, which move into a host
// that links to MPI. Their Fortran numbers hold everywhere.
constexpr MPI_Fint kWorld = 0;
constexpr MPI_Fint kByte = 1;
constexpr MPI_Fint kErrorsReturn = 2;

// clang-format off
#define MF_MPI_FUNCTIONS(X) \
  X(MPI_Comm_f2c) X(MPI_Comm_free) X(MPI_Comm_idup) X(MPI_Comm_rank) X(MPI_Comm_set_errhandler) \
  X(MPI_Comm_size) X(MPI_Errhandler_f2c) X(MPI_Error_string) X(MPI_Finalize) X(MPI_Finalized) \
  X(MPI_Init_thread) X(MPI_Initialized) X(MPI_Irecv) X(MPI_Isend) X(MPI_Query_thread) X(MPI_Test) \
  X(MPI_Type_f2c)
// clang-format on

/// What a channel shares with its duplicates.
struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared.
#define MF_DECLARE(name) decltype(&::name) name = nullptr;
  MF_MPI_FUNCTIONS(MF_DECLARE) // NOLINT(readability-identifier-naming): the names are MPI's.
#undef MF_DECLARE

  MPI_Datatype byte = nullptr;
  bool ownsMpi = false;
  /// Guards every call, and `refusal`.
  std::mutex mutex;
  Status refusal;

  Status load() {
    MF_ASSIGN(SharedLibrary library, SharedLibrary::open("Open MPI", {"libmpi.so.40"}));
#define MF_RESOLVE(name) MF_TRY(library.resolve(#name, name));
    MF_MPI_FUNCTIONS(MF_RESOLVE)
#undef MF_RESOLVE
    return {};
  }

  bool isFinalized() const {
    int finalized = 0;
    MPI_Finalized(&finalized);
    return finalized != 0;
  }

  Status start(bool mayInitialize) {
    if (isFinalized())
      return Error("MPI has been finalised, and cannot start again; keep one group for as long as "
                   "the process needs it");
    int initialized = 0;
    int level = 0;
    MPI_Initialized(&initialized);
    ownsMpi = initialized == 0;
    if (ownsMpi && !mayInitialize)
      return Error("a communicator is given, but the host has not initialised Open MPI");
    MF_TRY(check(ownsMpi ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level)
                         : MPI_Query_thread(&level)));
    if (level < MPI_THREAD_SERIALIZED)
      return Error("MPI is initialised for one thread, but devices are threads; call "
                   "MPI_Init_thread with MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE");
    byte = MPI_Type_f2c(kByte);
    return {};
  }

  Status check(int result) {
    if (result == MPI_SUCCESS)
      return {};
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(result, text.data(), &length);
    refusal = Error("MPI failed: ", text.data());
    return refusal;
  }
};

class MpiChannel final : public Channel {
public:
  /// A channel with `pieceBytes` owns its communicator.
  MpiChannel(std::shared_ptr<Library> library, MPI_Comm communicator, int64_t pieceBytes)
      : mpi(std::move(library)), communicator(communicator), pieceBytes(pieceBytes) {
    mpi->MPI_Comm_rank(communicator, &ownRank);
    mpi->MPI_Comm_size(communicator, &processes);
  }

  ~MpiChannel() override {
    std::scoped_lock lock(mpi->mutex);
    if (pieceBytes > 0 && !mpi->isFinalized())
      mpi->MPI_Comm_free(&communicator);
  }

  int rank() const override { return ownRank; }
  int size() const override { return processes; }

  Expected<std::unique_ptr<Channel>> duplicate(int64_t copyPieceBytes, Seconds timeout) override {
    MPI_Comm copy = nullptr;
    MPI_Request request = nullptr;
    MF_TRY(call([&] { return mpi->MPI_Comm_idup(communicator, &copy, &request); }));
    Ticket ticket = {request};
    MF_ASSIGN(bool done, pollUntil(timeout, false, [&] { return test(ticket); }));
    if (!done) {
      abandon();
      return Error("timed out after ", timeout.count(), " s while connecting: rank ", ownRank,
                   " was waiting for the other ranks");
    }
    MF_TRY(call([&] {
      return mpi->MPI_Comm_set_errhandler(copy, mpi->MPI_Errhandler_f2c(kErrorsReturn));
    }));
    std::scoped_lock lock(mpi->mutex);
    return std::make_unique<MpiChannel>(mpi, copy, copyPieceBytes);
  }

  Status send(int process, int tag, std::span<const std::byte> bytes, Ticket &ticket) override {
    return post(mpi->MPI_Isend, process, tag, bytes, ticket);
  }

  Status receive(int process, int tag, std::span<std::byte> bytes, Ticket &ticket) override {
    return post(mpi->MPI_Irecv, process, tag, bytes, ticket);
  }

  Expected<bool> test(Ticket &ticket) override {
    for (; !ticket.empty(); ticket.pop_back()) {
      auto *request = static_cast<MPI_Request>(ticket.back());
      int done = 0;
      MF_TRY(call([&] { return mpi->MPI_Test(&request, &done, MPI_STATUS_IGNORE); }));
      if (done == 0)
        return false;
    }
    return true;
  }

  void abandon() override {
    std::scoped_lock lock(mpi->mutex);
    if (mpi->refusal.ok())
      mpi->refusal = Error("an earlier failure broke the connection to the other processes");
  }

  Status close() override {
    return call([&] {
      mpi->refusal = Error("the group of processes has finished");
      return mpi->ownsMpi ? mpi->MPI_Finalize() : MPI_SUCCESS;
    });
  }

private:
  template <typename Call>
  Status call(const Call &function) {
    std::scoped_lock lock(mpi->mutex);
    MF_TRY(mpi->refusal);
    if (!mpi->ownsMpi && mpi->isFinalized())
      return Error("the host has finalised MPI");
    return mpi->check(function());
  }

  template <typename Function, typename Byte>
  Status post(Function function, int process, int tag, std::span<Byte> bytes, Ticket &ticket) {
    while (!bytes.empty()) {
      auto count = static_cast<int>(std::min<int64_t>(std::ssize(bytes), pieceBytes));
      MPI_Request request = nullptr;
      MF_TRY(call([&] {
        return function(bytes.data(), count, mpi->byte, process, tag, communicator, &request);
      }));
      ticket.push_back(request);
      bytes = bytes.subspan(count);
    }
    std::ranges::reverse(ticket);
    return {};
  }

  std::shared_ptr<Library> mpi;
  MPI_Comm communicator;
  int64_t pieceBytes;
  int ownRank = 0;
  int processes = 0;
};

} // namespace

Expected<std::unique_ptr<Channel>> openMpi(std::optional<int> communicator) {
  auto library = std::make_shared<Library>();
  MF_TRY(library->load());
  MF_TRY(library->start(!communicator));
  constexpr MPI_Fint kNull = 2;
  MPI_Comm handle = library->MPI_Comm_f2c(communicator.value_or(kWorld));
  if (!handle || communicator == kNull)
    return Error("there is no MPI communicator with the handle ", communicator.value_or(kWorld));
  return std::make_unique<MpiChannel>(std::move(library), handle, 0);
}

} // namespace meshfuse::runtime
