#include "Builder.h"

#include "meshfuse/Runtime/Half.h"

#include <cstring>
#include <numeric>
#include <sys/utsname.h>

namespace meshfuse::testing {
namespace {

std::vector<int> axesOf(const std::string &letters) {
  std::vector<int> axes;
  for (char letter : letters)
    axes.push_back(letter - 'a');
  return axes;
}

template <typename T>
void store(std::byte *place, T value) {
  std::memcpy(place, &value, sizeof value);
}

template <typename T>
T fetch(const std::byte *place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

void storeNumber(ElementType type, std::byte *place, double number) {
  if (type == ElementType::F64)
    return store(place, number);
  if (type == ElementType::F32)
    return store(place, static_cast<float>(number));
  if (isHalf(type))
    return store(place,
                 (type == ElementType::F16 ? floatToF16 : floatToBf16)(static_cast<float>(number)));
  auto integer = static_cast<int64_t>(number);
  std::memcpy(place, &integer, byteWidth(type));
}

double fetchNumber(ElementType type, const std::byte *place) {
  if (isHalf(type))
    return (type == ElementType::F16 ? f16ToFloat : bf16ToFloat)(fetch<uint16_t>(place));
  if (isFloat(type))
    return type == ElementType::F64 ? fetch<double>(place) : fetch<float>(place);
  if (type == ElementType::I64)
    return static_cast<double>(fetch<int64_t>(place));
  return type == ElementType::I32 ? fetch<int32_t>(place) : fetch<int8_t>(place);
}

std::vector<BufferId> buffersOf(const std::vector<Builder::Value> &values) {
  std::vector<BufferId> buffers;
  for (const Builder::Value &value : values)
    buffers.push_back(value.buffer);
  return buffers;
}

} // namespace

void giveUp(const Error &error) {
  ADD_FAILURE() << error.message();
  std::abort();
}

Mesh grid(const Shape &sizes, std::vector<DeviceId> devices) {
  std::vector<MeshAxis> axes;
  for (int64_t size : sizes)
    axes.push_back({std::string(1, static_cast<char>('a' + axes.size())), size});
  return must(Mesh::create(std::move(axes), std::move(devices)));
}

Sharding shard(const Mesh &mesh, const std::vector<std::string> &dims, const std::string &partial,
               Reduction kind) {
  Sharding sharding{mesh, {}, axesOf(partial), kind};
  for (const std::string &letters : dims)
    sharding.dims.push_back({axesOf(letters)});
  return sharding;
}

HostTensor tensorOf(ElementType type, const Shape &shape, const Numbers &numbers) {
  HostTensor tensor = must(HostTensor::allocate(type, shape));
  EXPECT_EQ(tensor.size(), std::ssize(numbers));
  for (size_t index = 0; index < numbers.size(); ++index)
    storeNumber(type, tensor.mutableData() + index * byteWidth(type), numbers[index]);
  return tensor;
}

Numbers numbersOf(const HostTensor &tensor) {
  HostTensor dense = must(tensor.dense());
  Numbers numbers(dense.size());
  for (size_t index = 0; index < numbers.size(); ++index)
    numbers[index] = fetchNumber(dense.type(), dense.data() + index * byteWidth(dense.type()));
  return numbers;
}

Array arrayOf(const Platform &platform, const TensorLayout &layout, const Numbers &numbers) {
  return must(
      Array::distribute(platform, tensorOf(layout.type, layout.shape, numbers), layout.sharding));
}

Numbers counting(int64_t count, double first) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Builder::Builder(int devices) {
  utsname system{};
  uname(&system);
  executable.arch = system.machine;
  for (DeviceId device = 0; device < devices; ++device)
    executable.classes.push_back({device});
  executable.programs.push_back({.name = "main", .scratchBytes = Shape(devices)});
}

Builder::Value Builder::addBuffer(Buffer buffer, const TensorLayout &layout) {
  for (const std::vector<DeviceId> &devices : executable.classes)
    buffer.bytes.push_back(layout.bytesOn(devices[0]));
  program().buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(program().buffers.size() - 1), layout};
}

Builder::Value Builder::tensor(Role role, const TensorLayout &layout, const std::string &name) {
  auto index = static_cast<uint32_t>(executable.tensors.size());
  executable.tensors.push_back({name, role, layout, concat("test.mlir:1:", index)});
  if (role == Role::Input || role == Role::Weight || role == Role::State)
    executable.arguments.push_back(index);
  if (role == Role::Output || role == Role::State)
    executable.results.push_back(index);
  return addBuffer({Buffer::Space::Tensor, index}, layout);
}

Builder::Value Builder::scratch(const TensorLayout &layout) {
  Value value = addBuffer({Buffer::Space::Scratch, 0, program().scratchBytes}, layout);
  for (int64_t &bytes : program().scratchBytes)
    bytes += (layout.globalBytes() / kScratchAlignment + 1) * kScratchAlignment;
  return value;
}

uint32_t Builder::addStep(const std::string &name, decltype(Step::action) action) {
  auto index = static_cast<uint32_t>(program().steps.size());
  program().steps.push_back({name, concat("test.mlir:", index, ":1"), std::move(action)});
  return index;
}

void Builder::compute(Kernel kernel, const std::vector<Value> &inputs, const Value &output,
                      std::vector<Origin> origins) {
  ComputeStep step{buffersOf(inputs), {output.buffer}};
  step.variants.assign(executable.classes.size(),
                       {static_cast<int32_t>(executable.kernels.size()), std::move(origins)});
  for (const Value &input : inputs)
    kernel.bufferBytes.push_back(input.layout.bytesOn(0));
  kernel.bufferBytes.push_back(output.layout.bytesOn(0));
  executable.kernels.push_back(std::move(kernel));
  addStep("kernel", std::move(step));
}

void Builder::custom(const std::string &name, const std::vector<Value> &inputs, const Value &output,
                     const std::string &config) {
  CustomStep step{name, config, buffersOf(inputs), {output.buffer}};
  for (const Value &input : inputs)
    step.layouts.push_back(input.layout);
  step.layouts.push_back(output.layout);
  addStep(name, std::move(step));
}

uint32_t Builder::start(const std::vector<std::pair<Value, Value>> &items, const Shape &offset) {
  StartStep step;
  for (const auto &[source, target] : items) {
    step.items.push_back(
        {static_cast<uint32_t>(executable.exchanges.size()), source.buffer, target.buffer});
    executable.exchanges.push_back({source.layout, target.layout, offset});
  }
  return addStep(std::string(nameOf(executable.exchanges.back().kind())), std::move(step));
}

void Builder::wait(uint32_t start) { addStep("wait", WaitStep{start}); }

void Builder::endBinding() {
  Program main = program();
  main.steps.clear();
  executable.bindProgram = 0;
  executable.mainProgram = 1;
  executable.programs.push_back(std::move(main));
}

Platform cpuPlatform(PlatformOptions options) {
  return must(Platform::create(Target::CPU, std::move(options)));
}

Status addKernel(const CustomCall &call) {
  float constant = call.config.empty() ? 0 : std::stof(std::string(call.config));
  for (int64_t index = 0, end = call.outputs[0].box.volume(); index < end; ++index) {
    float sum = constant;
    for (const CustomCall::Shard &input : call.inputs)
      sum += static_cast<const float *>(input.data)[index];
    static_cast<float *>(call.outputs[0].data)[index] = sum;
  }
  return {};
}

} // namespace meshfuse::testing
