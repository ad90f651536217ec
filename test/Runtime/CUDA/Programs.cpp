// Small CUDA executables, built by hand, and the platforms that tests run them on.

#include "Programs.h"

#include "meshfuse/Runtime/Half.h"

#include <cstring>
#include <numeric>

namespace meshfuse::test {
namespace {

/// A kernel of the buffers `from` and `to` whose thread `i` sets `write[i] = read[i] + 0.5`.
std::string addHalf(const std::string &name, const std::string &read, const std::string &write) {
  return concat(".visible .entry ", name, R"((.param .u64 from, .param .u64 to, .param .u64 work) {
  .reg .b32 %r<1>;
  .reg .f32 %f<1>;
  .reg .b64 %rd<3>;
  mov.u32 %r0, %tid.x;
  mul.wide.u32 %rd0, %r0, 4;
  ld.param.u64 %rd1, [)",
                read, R"(];
  ld.param.u64 %rd2, [)",
                write, R"(];
  add.s64 %rd1, %rd1, %rd0;
  add.s64 %rd2, %rd2, %rd0;
  ld.global.f32 %f0, [%rd1];
  add.rn.f32 %f0, %f0, 0f3F000000;
  st.global.f32 [%rd2], %f0;
  ret;
}
)");
}

/// Calls `visit` with a value of the C++ type that stores `type`, and how to narrow and widen it.
template <typename Visit>
void withStorage(ElementType type, Visit visit) {
  auto same = [](auto value) { return value; };
  auto integer = [](double value) { return static_cast<int64_t>(value); };
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in the type of their first argument.
  switch (type) {
  case ElementType::F64:
    return visit(double(), same, same);
  case ElementType::F32:
    return visit(float(), same, same);
  case ElementType::F16:
    return visit(uint16_t(), floatToF16, f16ToFloat);
  case ElementType::BF16:
    return visit(uint16_t(), floatToBf16, bf16ToFloat);
  case ElementType::I64:
    return visit(int64_t(), integer, same);
  case ElementType::I32:
    return visit(int32_t(), integer, same);
  default:
    return visit(int8_t(), integer, same);
  }
  // NOLINTEND(bugprone-branch-clone)
}

} // namespace

ProgramBuilder::ProgramBuilder(int devices) {
  executable.target = Target::CUDA;
  executable.arch = "sm_80";
  std::string ptx = ".version 7.0\n.target sm_80\n.address_size 64\n" +
                    addHalf("first_half", "from", "work") + addHalf("second_half", "work", "to");
  auto bytes = std::as_bytes(std::span(ptx));
  executable.code.assign(bytes.begin(), bytes.end());
  for (DeviceId device = 0; device < devices; ++device)
    executable.classes.push_back({device});
  executable.programs.push_back({.name = "main", .scratchBytes = std::vector<int64_t>(devices)});
}

BufferId ProgramBuilder::input(const TensorLayout &layout, Role role) {
  auto index = static_cast<uint32_t>(executable.tensors.size());
  executable.tensors.push_back({.role = role, .layout = layout});
  if (role != Role::Output)
    executable.arguments.push_back(index);
  if (role == Role::Output || role == Role::State)
    executable.results.push_back(index);
  return addBuffer({Buffer::Space::Tensor, index}, layout);
}

BufferId ProgramBuilder::output(const TensorLayout &layout) { return input(layout, Role::Output); }

BufferId ProgramBuilder::scratch(const TensorLayout &layout) {
  std::vector<int64_t> &ends = executable.programs[0].scratchBytes;
  Buffer buffer = {.offsets = ends};
  for (DeviceId device = 0; device < std::ssize(ends); ++device)
    ends[device] += (layout.bytesOn(device) / kScratchAlignment + 1) * kScratchAlignment;
  return addBuffer(std::move(buffer), layout);
}

uint32_t ProgramBuilder::start(const std::vector<std::pair<BufferId, BufferId>> &items,
                               const std::vector<std::vector<int64_t>> &offsets) {
  StartStep step;
  for (auto [from, to] : items) {
    Exchange exchange = {layouts[from], layouts[to]};
    if (!offsets.empty())
      exchange.offset = offsets[step.items.size()];
    step.items.push_back({static_cast<uint32_t>(executable.exchanges.size()), from, to});
    executable.exchanges.push_back(std::move(exchange));
  }
  return addStep(std::string(nameOf(executable.exchanges.back().kind())), step);
}

void ProgramBuilder::wait(uint32_t start) { addStep("wait", WaitStep{start}); }

void ProgramBuilder::increment(BufferId from, BufferId to) {
  ComputeStep step = {{from}, {to}};
  for (int64_t bytes : executable.programs[0].buffers[to].bytes) {
    step.variants.push_back({bytes == 0 ? -1 : static_cast<int32_t>(executable.kernels.size())});
    std::array<uint32_t, 3> block = {static_cast<uint32_t>(bytes / 4), 1, 1};
    std::vector<Launch> launches = {{.symbol = "first_half", .block = block},
                                    {.symbol = "second_half", .block = block}};
    if (bytes > 0)
      executable.kernels.push_back({{bytes, bytes}, GeneratedKernel{launches, bytes}});
  }
  addStep("increment", step);
}

void ProgramBuilder::product(const ProductKernel &kernel, std::vector<BufferId> inputs,
                             BufferId result) {
  ComputeStep step = {inputs, {result}};
  step.variants.assign(executable.classes.size(),
                       {static_cast<int32_t>(executable.kernels.size())});
  inputs.push_back(result);
  Kernel &added = executable.kernels.emplace_back(Kernel{{}, kernel});
  for (BufferId buffer : inputs)
    added.bufferBytes.push_back(layouts[buffer].bytesOn(0));
  addStep("product", step);
}

void ProgramBuilder::custom(const std::string &name, BufferId from, BufferId to) {
  addStep(name, CustomStep{name, "", {from}, {to}, {layouts[from], layouts[to]}});
}

BufferId ProgramBuilder::addBuffer(Buffer buffer, const TensorLayout &layout) {
  for (const std::vector<DeviceId> &members : executable.classes)
    buffer.bytes.push_back(layout.bytesOn(members.front()));
  executable.programs[0].buffers.push_back(std::move(buffer));
  layouts.push_back(layout);
  return layouts.size() - 1;
}

uint32_t ProgramBuilder::addStep(std::string name, decltype(Step::action) action) {
  std::vector<Step> &steps = executable.programs[0].steps;
  steps.push_back({std::move(name), concat("test.mlir:", steps.size(), ":1"), std::move(action)});
  return steps.size() - 1;
}

HostTensor tensorOf(ElementType type, const Shape &shape,
                    const std::function<double(int64_t)> &value) {
  HostTensor tensor = must(HostTensor::allocate(type, shape));
  withStorage(type, [&](auto stored, auto narrow, auto) {
    for (int64_t index = 0; index < tensor.size(); ++index) {
      stored = narrow(value(index));
      std::memcpy(tensor.mutableData() + index * sizeof(stored), &stored, sizeof(stored));
    }
  });
  return tensor;
}

std::vector<double> valuesOf(const HostTensor &tensor) {
  std::vector<double> values;
  withStorage(tensor.type(), [&](auto stored, auto, auto widen) {
    for (int64_t index = 0; index < tensor.size(); ++index) {
      std::memcpy(&stored, tensor.data() + index * sizeof(stored), sizeof(stored));
      values.push_back(widen(stored));
    }
  });
  return values;
}

Platform cudaPlatform(PlatformOptions options) {
  return must(Platform::create(Target::CUDA, std::move(options)));
}

} // namespace meshfuse::test
