// Layouts, arrays, and memory that Python lends or borrows. NumPy has no bf16 of its own, so its
// arrays cross as 16-bit unsigned integers, and the package gives them their type back.

#include "Bindings.h"
#include "meshfuse/Runtime/Array.h"
#include "meshfuse/Runtime/Gather.h"
#include "meshfuse/Runtime/MpiGroup.h"
#include "meshfuse/Runtime/TensorFiles.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/variant.h>

namespace meshfuse::python {
namespace {

using namespace nb::literals;
using Code = nb::dlpack::dtype_code;
using HostMemory = nb::ndarray<nb::ro, nb::device::cpu>;
using Numpy = nb::ndarray<nb::numpy>;
/// For each dimension, the numbers of the axes that split it, and its unit.
using Splits = std::vector<std::pair<std::vector<int>, int64_t>>;

nb::dlpack::dtype dlpackType(ElementType type, Code bf16 = Code::UInt) {
  Code code = isFloat(type) ? Code::Float : Code::Int;
  if (type == ElementType::BF16 || type == ElementType::I1)
    code = type == ElementType::I1 ? Code::Bool : bf16;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * byteWidth(type)), 1};
}

template <typename Value>
nb::capsule keep(Value value) {
  return {new Value(std::move(value)),
          [](void *held) noexcept { delete static_cast<Value *>(held); }};
}

/// `tensor` as an ndarray, which keeps it alive.
template <typename Ndarray>
Ndarray lend(HostTensor tensor, Code bf16 = Code::UInt, std::optional<int> gpu = {}) {
  std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return Ndarray(tensor.mutableData(), shape.size(), shape.data(), keep(tensor),
                 tensor.strides().data(), dlpackType(tensor.type(), bf16),
                 gpu ? nb::device::cuda::value : nb::device::cpu::value, gpu.value_or(0));
}

template <typename Ndarray>
Shape shapeOf(const Ndarray &memory) {
  return Shape(memory.shape_ptr(), memory.shape_ptr() + memory.ndim());
}

/// `memory` as a tensor, for as long as the caller holds it.
template <typename Ndarray>
HostTensor borrow(const Ndarray &memory, ElementType type) {
  if (static_cast<int64_t>(memory.itemsize()) != byteWidth(type))
    raise("ArgumentError", Error("the elements are not ", nameOf(type)));
  return HostTensor::view(type, shapeOf(memory), memory.data(),
                          {memory.stride_ptr(), memory.stride_ptr() + memory.ndim()});
}

/// The array over `tensor` itself, if each local shard of it is dense and aligned.
std::optional<Array> wrapWhole(const Platform &platform, const TensorLayout &layout,
                               const HostTensor &tensor, const std::shared_ptr<const void> &owner) {
  if (platform.target() != Target::CPU || layout.sharding.isPartial() ||
      tensor.shape() != layout.shape)
    return std::nullopt;
  std::map<DeviceId, void *> shards;
  for (DeviceId device : layout.sharding.mesh.devices()) {
    if (!platform.isLocal(device))
      continue;
    HostTensor shard = tensor.slice(*layout.boxOn(device));
    if (!shard.isDense())
      return std::nullopt;
    shards[device] = shard.mutableData();
  }
  Expected<Array> array = Array::wrap(platform, layout, shards, owner);
  return array.ok() ? std::optional(std::move(*array)) : std::nullopt;
}

/// The whole tensor, in every process.
Expected<HostTensor> assembleEverywhere(const Array &array) {
  MpiGroup *group = MpiGroup::of(array.platform().options());
  if (!group)
    return array.assemble();
  MF_ASSIGN(std::optional<Array> gathered, gatherOnFirst(array, Replicas::One));
  MF_ASSIGN(HostTensor whole,
            gathered ? gathered->assemble()
                     : HostTensor::allocate(array.layout().type, array.layout().shape));
  std::span bytes(whole.mutableData(), whole.bytes());
  std::vector<MpiGroup::Parcel> sends;
  std::vector<MpiGroup::Parcel> receives;
  for (int process = 1; gathered && process < group->size(); ++process)
    sends.push_back({process, bytes});
  if (!gathered)
    receives.push_back({0, bytes});
  MF_TRY(group->exchange(sends, receives, "assembling an array"));
  return whole;
}

Expected<TensorLayout> createLayout(ElementType type, Shape shape, const AxisSizes &axes,
                                    std::vector<DeviceId> devices, const Splits &dims,
                                    std::vector<int> partial, Reduction reduction) {
  MF_ASSIGN(Mesh mesh, Mesh::create(toAxes(axes), std::move(devices)));
  Sharding sharding{std::move(mesh), {}, std::move(partial), reduction};
  for (const auto &[splitAxes, unit] : dims)
    sharding.dims.push_back({splitAxes, unit});
  MF_TRY(sharding.verify(shape));
  return TensorLayout{type, std::move(shape), std::move(sharding)};
}

/// The arguments of `createLayout`.
auto describeLayout(const TensorLayout &layout) {
  const Sharding &sharding = layout.sharding;
  Splits dims;
  dims.reserve(sharding.dims.size());
  for (const Split &split : sharding.dims)
    dims.emplace_back(split.axes, split.unit);
  return std::tuple(layout.type, layout.shape, describeAxes(sharding.mesh), sharding.mesh.devices(),
                    dims, sharding.partialAxes, sharding.partialKind);
}

auto boxesOf(const TensorLayout &layout) {
  std::map<DeviceId, std::vector<std::pair<int64_t, int64_t>>> boxes;
  for (DeviceId device : layout.sharding.mesh.devices()) {
    Box box = *layout.boxOn(device);
    auto &bounds = boxes[device];
    for (Interval interval : box.dims)
      bounds.emplace_back(interval.begin, interval.end);
  }
  return boxes;
}

template <typename Enum>
void defineEnum(nb::module_ &module, const char *name, Enum last) {
  nb::enum_<Enum> type(module, name);
  for (int value = 0; value <= static_cast<int>(last); ++value)
    type.value(std::string(nameOf(static_cast<Enum>(value))).c_str(), static_cast<Enum>(value));
}

void defineLayout(nb::module_ &module) {
  defineEnum(module, "ElementType", ElementType::I1);
  defineEnum(module, "Reduction", Reduction::Min);
  nb::class_<TensorLayout>(module, "Layout")
      .def_static(
          "create",
          [](ElementType type, const Shape &shape, const AxisSizes &axes,
             const std::vector<DeviceId> &devices, const Splits &dims,
             const std::vector<int> &partial, Reduction reduction) {
            return withoutGil("ShardingError", [&] {
              return createLayout(type, shape, axes, devices, dims, partial, reduction);
            });
          },
          "type"_a, "shape"_a, "axes"_a, "devices"_a, "dims"_a, "partial"_a, "reduction"_a,
          "Each of `dims` has the numbers of its axes, and its unit.")
      .def("describe", describeLayout, "The arguments of `create`.")
      .def("boxes", boxesOf, "Where each device's part of each dimension begins and ends.");
}

Array distribute(const Platform &platform, const TensorLayout &layout, const HostMemory &memory) {
  HostTensor tensor = borrow(memory, layout.type);
  return withoutGil("RunError",
                    [&] { return Array::distribute(platform, tensor, layout.sharding); });
}

std::optional<Array> wrap(const Platform &platform, const TensorLayout &layout,
                          const HostMemory &memory) {
  return wrapWhole(platform, layout, borrow(memory, layout.type),
                   std::make_shared<HostMemory>(memory));
}

Array fromShards(const Platform &platform, const TensorLayout &layout,
                 const std::map<DeviceId, HostMemory> &memory) {
  std::map<DeviceId, HostTensor> shards;
  for (const auto &[device, shard] : memory)
    shards.emplace(device, borrow(shard, layout.type));
  return withoutGil("RunError", [&] { return Array::fromShards(platform, layout, shards); });
}

Array wrapShards(const Platform &platform, const TensorLayout &layout,
                 const std::map<DeviceId, nb::ndarray<>> &memory) {
  std::map<DeviceId, void *> shards;
  for (const auto &[device, shard] : memory) {
    HostTensor tensor = borrow(shard, layout.type);
    if (!tensor.isDense())
      raise("ArgumentError", Error("the shard of device ", device, " is not contiguous"));
    shards[device] = tensor.mutableData();
  }
  auto owner = std::make_shared<std::map<DeviceId, nb::ndarray<>>>(memory);
  return withoutGil("ArgumentError", [&] { return Array::wrap(platform, layout, shards, owner); });
}

nb::ndarray<nb::array_api> lendShard(const Array &array, DeviceId device, std::optional<int> gpu) {
  std::optional<Box> box = array.layout().boxOn(device);
  if (!box || !array.platform().isLocal(device))
    raise("ArgumentError", Error("device ", device, " holds no shard in this process"));
  auto owner = std::make_shared<Array>(withoutGil("RunError", [&] { return array.share(); }));
  auto shard = HostTensor::view(array.layout().type, box->shape(), owner->data(device), {}, owner);
  return lend<nb::ndarray<nb::array_api>>(shard, Code::Bfloat, gpu);
}

void defineArray(nb::module_ &module) {
  nb::class_<Array>(module, "Array")
      .def_static("distribute", distribute, "platform"_a, "layout"_a, "tensor"_a)
      .def_static("wrap", wrap, "platform"_a, "layout"_a, "tensor"_a,
                  "An array over the tensor's own memory, or None if that cannot serve.")
      .def_static("from_shards", fromShards, "platform"_a, "layout"_a, "shards"_a)
      .def_static("wrap_shards", wrapShards, "platform"_a, "layout"_a, "shards"_a)
      .def_static(
          "zeros",
          [](const Platform &platform, const TensorLayout &layout) {
            return withoutGil("RunError", [&] { return Array::zeros(platform, layout); });
          },
          "platform"_a, "layout"_a)
      .def_prop_ro("devices", &Array::devices)
      .def_prop_ro("donated", &Array::isDonated)
      .def(
          "read_shard",
          [](const Array &array, DeviceId device) {
            return lend<Numpy>(withoutGil("RunError", [&] { return array.readShard(device); }));
          },
          "device"_a)
      .def("lend_shard", lendShard, "device"_a, "gpu"_a.none(), "The shard itself, for DLPack.")
      .def(
          "assemble",
          [](const Array &array) {
            return lend<Numpy>(withoutGil("RunError", [&] { return assembleEverywhere(array); }));
          },
          "The whole tensor. All processes call it together.")
      .def(
          "assign",
          [](Array &array, const HostMemory &memory) {
            HostTensor tensor = borrow(memory, array.layout().type);
            withoutGil("RunError", [&] { return array.assign(tensor); });
          },
          "tensor"_a);
}

using Mapped = nb::ndarray<nb::numpy, nb::ro>;

auto mapSafetensors(const std::string &path) {
  std::map<std::string, std::variant<Mapped, nb::str>> mapped;
  for (const auto &[name, tensor] : withoutGil("FileError", [&] { return readSafetensors(path); }))
    if (tensor.ok())
      mapped.emplace(name, lend<Mapped>(*tensor));
    else
      mapped.emplace(name, decode(tensor.error().message()));
  return mapped;
}

/// Whether `memory` is of bf16, and the same memory in a type that NumPy knows.
std::pair<bool, Mapped> viewInNumpy(const HostMemory &memory) {
  bool isBf16 = memory.dtype() == dlpackType(ElementType::BF16, Code::Bfloat);
  std::vector<size_t> shape(memory.shape_ptr(), memory.shape_ptr() + memory.ndim());
  return {isBf16,
          Mapped(memory.data(), shape.size(), shape.data(), keep(memory), memory.stride_ptr(),
                 isBf16 ? dlpackType(ElementType::BF16) : memory.dtype())};
}

/// The element type, if meshfuse has it, and the shape.
std::pair<std::optional<ElementType>, Shape> describeMemory(const nb::ndarray<nb::ro> &memory) {
  Shape shape = shapeOf(memory);
  for (int value = 0; value <= static_cast<int>(ElementType::I1); ++value)
    if (auto type = static_cast<ElementType>(value);
        memory.dtype() == dlpackType(type, Code::Bfloat))
      return {type, shape};
  return {std::nullopt, shape};
}

} // namespace

std::vector<MeshAxis> toAxes(const AxisSizes &sizes) {
  std::vector<MeshAxis> axes;
  for (const auto &[name, size] : sizes)
    axes.push_back({name, size});
  return axes;
}

AxisSizes describeAxes(const Mesh &mesh) {
  AxisSizes sizes;
  for (const MeshAxis &axis : mesh.axes())
    sizes.emplace_back(axis.name, axis.size);
  return sizes;
}

Mapped lendReadOnly(const HostTensor &tensor) { return lend<Mapped>(tensor); }

void defineArrays(nb::module_ &module) {
  defineLayout(module);
  defineArray(module);
  module.def("map_safetensors", mapSafetensors, "path"_a,
             "A view of each tensor in a file or an index, or else why it cannot be read.");
  module.def("view_in_numpy", viewInNumpy, "tensor"_a,
             "Whether a DLPack tensor is of bf16, and a view of it.");
  module.def("describe_memory", describeMemory, "tensor"_a,
             "The element type, if meshfuse has it, and the shape of a DLPack tensor.");
  module.def(
      "is_writable",
      [](nb::handle tensor) {
        nb::ndarray<> writable;
        return nb::try_cast(tensor, writable, false);
      },
      "tensor"_a);
  module.def(
      "lend_to_dlpack",
      [](const HostMemory &memory, ElementType type) {
        HostTensor tensor = borrow(memory, type);
        auto owned = HostTensor::view(type, tensor.shape(), tensor.data(), tensor.strides(),
                                      std::make_shared<HostMemory>(memory));
        return lend<nb::ndarray<nb::array_api>>(owned, Code::Bfloat);
      },
      "tensor"_a, "type"_a, "A NumPy array with its true type, for DLPack.");
}

} // namespace meshfuse::python
