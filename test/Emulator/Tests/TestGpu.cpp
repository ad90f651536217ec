#include "TestGpu.h"

namespace meshfuse::emulator {

std::string kernelText(const std::string &body, const std::string &declarations) {
  return ".version 8.0\n.target sm_90\n.address_size 64\n" + declarations +
         ".visible .entry k(.param .u64 .ptr .global .align 16 data) {"
         "  .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %t, %r<16>; .reg .b64 %data, %own, %d<8>;"
         "  ld.param.b64 %data, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 4, %data;\n" +
         body + "\nret; }";
}

TestGpu::TestGpu(int ordinal) {
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, ordinal));
  makeCurrent();
  stream = newStream();
}

CUstream TestGpu::newStream() {
  CUstream made = nullptr;
  EXPECT_OK(cuStreamCreateWithPriority(&made, CU_STREAM_NON_BLOCKING, 0));
  return made;
}

CUevent TestGpu::newEvent() {
  CUevent made = nullptr;
  EXPECT_OK(cuEventCreate(&made, CU_EVENT_DISABLE_TIMING));
  return made;
}

CUdeviceptr TestGpu::allocate(size_t bytes) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, bytes));
  return address;
}

CUresult TestGpu::load(const std::string &text, CUfunction *kernel) {
  CUmodule module = nullptr;
  CUresult result = cuModuleLoadDataEx(&module, text.c_str(), 0, nullptr, nullptr);
  return result == CUDA_SUCCESS && kernel ? cuModuleGetFunction(kernel, module, "k") : result;
}

CUresult TestGpu::launch(CUfunction kernel, Shape shape, CUdeviceptr data, CUstream stream) {
  void *parameter = &data;
  return cuLaunchKernel(kernel, shape.blocks, 1, 1, shape.threads, 1, 1, shape.sharedBytes, stream,
                        &parameter, nullptr);
}

CUresult TestGpu::run(const std::string &text, Shape shape, std::vector<uint32_t> &data) const {
  CUfunction kernel = nullptr;
  CUdeviceptr address = upload(data);
  CUresult result = load(text, &kernel);
  if (result == CUDA_SUCCESS)
    result = launch(kernel, shape, address, stream);
  return result == CUDA_SUCCESS ? downloadBytes(data.data(), address, data.size() * 4) : result;
}

CUdeviceptr TestGpu::uploadBytes(const void *data, size_t bytes) const {
  makeCurrent();
  CUdeviceptr address = allocate(bytes);
  EXPECT_OK(cuMemcpyHtoDAsync(address, data, bytes, stream));
  EXPECT_OK(cuStreamSynchronize(stream));
  return address;
}

CUresult TestGpu::downloadBytes(void *data, CUdeviceptr address, size_t bytes) const {
  makeCurrent();
  CUresult result = cuMemcpyDtoHAsync(data, address, bytes, stream);
  return result == CUDA_SUCCESS ? cuStreamSynchronize(stream) : result;
}

} // namespace meshfuse::emulator
