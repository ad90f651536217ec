// The C API's arrays.

#include "Handles.h"
#include "meshfuse/Runtime/Arguments.h"

#include <algorithm>

using namespace meshfuse;
using namespace meshfuse::capi;

namespace {

/// The caller's `data` as a tensor of this type and shape.
Expected<HostTensor> view(ElementType type, const Shape &shape, const void *data, size_t bytes) {
  HostTensor tensor = HostTensor::view(type, shape, data);
  if (bytes != static_cast<size_t>(tensor.bytes()))
    return Error("a tensor of ", describeType(type, shape), " has ", tensor.bytes(), " bytes, not ",
                 bytes);
  return tensor;
}

Status copyOut(const Expected<HostTensor> &tensor, void *data, size_t bytes) {
  MF_TRY(tensor);
  MF_ASSIGN(HostTensor target, view(tensor->type(), tensor->shape(), data, bytes));
  std::copy_n(tensor->data(), bytes, target.mutableData());
  return {};
}

} // namespace

MfError *mfArrayDistribute(const MfPlatform *platform, const MfExecutable *executable,
                           size_t argument, const void *data, size_t bytes, MfArray **array) {
  return guard(__func__,
               {MF_NEED(platform), MF_NEED(executable), MF_NEED_LIST(data, bytes), MF_NEED(array)},
               [&]() -> Status {
                 MF_ASSIGN(TensorLayout layout, argumentLayout(executable->value, argument));
                 Expected<HostTensor> tensor = view(layout.type, layout.shape, data, bytes);
                 if (!tensor.ok())
                   return tensor.error().at(describeArgument(executable->value, argument));
                 return give(Array::distribute(platform->value, *tensor, layout.sharding), array);
               });
}

MfError *mfArrayZeros(const MfPlatform *platform, const MfExecutable *executable, size_t argument,
                      MfArray **array) {
  return guard(__func__, {MF_NEED(platform), MF_NEED(executable), MF_NEED(array)}, [&]() -> Status {
    MF_ASSIGN(TensorLayout layout, argumentLayout(executable->value, argument));
    return give(Array::zeros(platform->value, layout), array);
  });
}

MfError *mfArrayWrap(const MfPlatform *platform, const MfExecutable *executable, size_t argument,
                     void *const *shards, size_t count, MfArray **array) {
  return guard(__func__, {MF_NEED(platform), MF_NEED(executable), MF_NEED(shards), MF_NEED(array)},
               [&]() -> Status {
                 MF_ASSIGN(TensorLayout layout, argumentLayout(executable->value, argument));
                 const std::vector<DeviceId> &devices = layout.sharding.mesh.devices();
                 if (count != devices.size())
                   return Error(describeArgument(executable->value, argument), " has ",
                                devices.size(), " shards, not ", count);
                 std::map<DeviceId, void *> local;
                 for (size_t position = 0; position < count; ++position)
                   if (platform->value.isLocal(devices[position]))
                     local[devices[position]] = shards[position];
                 return give(Array::wrap(platform->value, layout, local), array);
               });
}

void mfArrayDestroy(MfArray *array) { delete array; }

MfError *mfArrayGetType(const MfArray *array, MfTensorType *type) {
  return guard(__func__, {MF_NEED(array), MF_NEED(type)}, [&] {
    *type = describe(array->value.layout());
    return Status();
  });
}

MfError *mfArrayGetShard(const MfArray *array, size_t position, MfShard *shard) {
  return guard(__func__, {MF_NEED(array), MF_NEED(shard)}, [&]() -> Status {
    MF_ASSIGN(Array held, array->value.share());
    MF_ASSIGN(*shard, describeShard(held.layout(), position));
    shard->data = held.data(shard->device);
    return {};
  });
}

MfError *mfArrayRead(const MfArray *array, void *data, size_t bytes) {
  return guard(__func__, {MF_NEED(array), MF_NEED_LIST(data, bytes)},
               [&] { return copyOut(array->value.assemble(), data, bytes); });
}

MfError *mfArrayReadShard(const MfArray *array, size_t position, void *data, size_t bytes) {
  return guard(__func__, {MF_NEED(array), MF_NEED_LIST(data, bytes)}, [&]() -> Status {
    MF_ASSIGN(MfShard shard, describeShard(array->value.layout(), position));
    return copyOut(array->value.readShard(shard.device), data, bytes);
  });
}

MfError *mfArrayWrite(MfArray *array, const void *data, size_t bytes) {
  return guard(__func__, {MF_NEED(array), MF_NEED_LIST(data, bytes)}, [&]() -> Status {
    const TensorLayout &layout = array->value.layout();
    MF_ASSIGN(HostTensor tensor, view(layout.type, layout.shape, data, bytes));
    return array->value.assign(tensor);
  });
}

MfError *mfArraySetToZero(MfArray *array) {
  return guard(__func__, {MF_NEED(array)}, [&] { return array->value.setToZero(); });
}
