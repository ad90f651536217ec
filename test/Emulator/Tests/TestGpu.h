// An emulated GPU, as the emulator's own tests use it: through the libraries' public functions.

#ifndef MESHFUSE_TEST_EMULATOR_TESTS_TESTGPU_H
#define MESHFUSE_TEST_EMULATOR_TESTS_TESTGPU_H

#include <cuda.h>
#include <gtest/gtest.h>
#include <unistd.h>

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

/// Expects `call` to give `status` and to print a line that matches `pattern`. It runs in a new
/// process, since errors may be sticky and the settings are read once; that process first repeats
/// the test up to here.
#define EXPECT_REPORT(call, status, pattern)                                                       \
  GTEST_FLAG_SET(death_test_style, "threadsafe");                                                  \
  EXPECT_EXIT(_exit((call) != (status) || testing::Test::HasFailure()),                            \
              testing::ExitedWithCode(0), pattern)

namespace meshfuse::emulator {

/// Sets MESHFUSE_EMULATOR_`name`, which counts only before the process's first call.
inline void configure(const std::string &name, const std::string &value) {
  setenv(("MESHFUSE_EMULATOR_" + name).c_str(), value.c_str(), 1);
}

inline void *toPointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

struct Shape {
  unsigned threads = 32;
  unsigned blocks = 1;
  unsigned sharedBytes = 0;
};

/// A module whose kernel `k` has the given body. In it %data is its one parameter, %t the index of
/// the thread, and %own the address of the thread's word of the data.
std::string kernelText(const std::string &body, const std::string &declarations = "");

class TestGpu {
public:
  /// Makes the GPU's context current.
  explicit TestGpu(int ordinal = 0);

  void makeCurrent() const { EXPECT_OK(cuCtxPushCurrent(context)); }
  static CUstream newStream();
  static CUevent newEvent();
  static CUdeviceptr allocate(size_t bytes);
  static CUresult load(const std::string &text, CUfunction *kernel = nullptr);
  static CUresult launch(CUfunction kernel, Shape shape, CUdeviceptr data, CUstream stream);

  /// Runs a module's kernel on `data`, and gives the first failure.
  CUresult run(const std::string &text, Shape shape, std::vector<uint32_t> &data) const;

  CUdeviceptr uploadBytes(const void *data, size_t bytes) const;
  CUresult downloadBytes(void *data, CUdeviceptr address, size_t bytes) const;

  template <typename T>
  CUdeviceptr upload(const std::vector<T> &values) const {
    return uploadBytes(values.data(), values.size() * sizeof(T));
  }
  template <typename T>
  std::vector<T> download(CUdeviceptr address, size_t count) const {
    std::vector<T> values(count);
    EXPECT_OK(downloadBytes(values.data(), address, count * sizeof(T)));
    return values;
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_TESTS_TESTGPU_H
