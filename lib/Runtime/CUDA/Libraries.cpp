// Opens the driver, cuBLASLt and NCCL, and turns their codes into errors.

#include "CUDA/CublasLt.h"
#include "CUDA/Driver.h"
#include "CUDA/Nccl.h"
#include "SharedLibrary.h"

#include <cstdlib>

namespace meshfuse::runtime::cuda {
namespace {

/// 11.4 brought the newest function in the driver's table.
constexpr int kOldestDriver = 11040;
constexpr int kOldestNccl = NCCL_VERSION(2, 22, 0);

/// By name, a process gets the copy that it has loaded already, such as PyTorch's own, so
/// `variable` may give the path of another. The toolkit's installer leaves its folder off the
/// loader's path.
Expected<SharedLibrary> openFromToolkit(const std::string &what, const std::string &fileName,
                                        const char *variable) {
  if (const char *path = std::getenv(variable); path && *path)
    return SharedLibrary::open(what, {path});
  return SharedLibrary::open(what, {fileName, "/usr/local/cuda/lib64/" + fileName});
}

} // namespace

Expected<Driver> Driver::load() {
  MF_ASSIGN(SharedLibrary library, SharedLibrary::open("the NVIDIA driver", {"libcuda.so.1"}));
  Driver driver;
  MF_TRY(library.resolve("cuDriverGetVersion", driver.driverGetVersion));
  if (driver.driverGetVersion(&driver.version) == CUDA_SUCCESS && driver.version < kOldestDriver)
    return Error("the NVIDIA driver supports CUDA ", driver.versionName(),
                 ", but meshfuse needs 11.4 or newer; update the driver");
#define MF_RESOLVE(member, symbol, Type) MF_TRY(library.resolve(symbol, driver.member));
  MF_DRIVER_FUNCTIONS(MF_RESOLVE)
#undef MF_RESOLVE

  // Having no GPU is reported later, with the number that the program needs.
  CUresult started = driver.init(0);
  if (started == CUDA_ERROR_NO_DEVICE)
    return driver;
  MF_TRY(driver.check(started, "starting the NVIDIA driver"));
  MF_TRY(driver.check(driver.deviceGetCount(&driver.gpuCount), "counting GPUs"));
  return driver;
}

Status Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS)
    return {};
  const char *name = nullptr;
  const char *meaning = nullptr;
  if (getErrorName(result, &name) != CUDA_SUCCESS ||
      getErrorString(result, &meaning) != CUDA_SUCCESS)
    return Error(std::string(action), " failed with CUDA error ", result);
  return Error(std::string(action), " failed: ", meaning, " (", name, ")");
}

std::string Driver::versionName() const { return concat(version / 1000, ".", version % 1000 / 10); }

#define MF_RESOLVE(member, function) MF_TRY(library.resolve(#function, table.member));

Expected<CublasLt> CublasLt::load(const Driver &driver) {
  if (driver.version / 1000 < CUBLAS_VER_MAJOR)
    return Error("the NVIDIA driver supports CUDA ", driver.versionName(),
                 ", but matrix products use cuBLASLt ", CUBLAS_VER_MAJOR,
                 "; update the driver, or build meshfuse with an older CUDA Toolkit");
  MF_ASSIGN(SharedLibrary library,
            openFromToolkit("cuBLASLt", concat("libcublasLt.so.", CUBLAS_VER_MAJOR),
                            "MESHFUSE_CUBLASLT_LIBRARY"));
  CublasLt table;
  MF_CUBLASLT_FUNCTIONS(MF_RESOLVE)
  return table;
}

Status CublasLt::check(cublasStatus_t status, std::string_view action) const {
  if (status == CUBLAS_STATUS_SUCCESS)
    return {};
  return Error(std::string(action), " failed in cuBLASLt: ", getStatusString(status));
}

Expected<Nccl> Nccl::load() {
  MF_ASSIGN(SharedLibrary library,
            openFromToolkit("NCCL", "libnccl.so.2", "MESHFUSE_NCCL_LIBRARY"));
  Nccl table;
  MF_RESOLVE(getVersion, ncclGetVersion)
  int version = 0;
  if (table.getVersion(&version) != ncclSuccess || version < kOldestNccl)
    return Error("NCCL has the version code ", version, ", but meshfuse needs 2.22 or newer");
  MF_NCCL_FUNCTIONS(MF_RESOLVE)
  return table;
}

#undef MF_RESOLVE

Status Nccl::check(ncclResult_t result, std::string_view action) const {
  if (result == ncclSuccess || result == ncclInProgress)
    return {};
  const char *detail = getLastError(nullptr);
  bool hasDetail = detail && *detail;
  return Error(std::string(action), " failed in NCCL: ", getErrorString(result),
               hasDetail ? ": " : "", hasDetail ? detail : "");
}

} // namespace meshfuse::runtime::cuda
