// What all backends do alike.

#include "Backend.h"

namespace meshfuse::runtime {

CustomCall describeCustomCall(const FlatCustom &step, DeviceId device) {
  CustomCall call{.device = device, .config = step.custom->config};
  for (const TensorLayout &layout : step.custom->layouts) {
    auto &shards = call.inputs.size() < step.custom->inputs.size() ? call.inputs : call.outputs;
    shards.push_back({.type = layout.type, .box = layout.boxOn(device).value_or(Box{})});
  }
  return call;
}

void bindCustomCall(CustomCall &call, const FlatCustom &step, const DeviceMemory &memory) {
  size_t buffer = 0;
  for (auto *shards : {&call.inputs, &call.outputs})
    for (CustomCall::Shard &shard : *shards)
      shard.data = memory.address(step.buffers[buffer++]);
}

std::string describeStep(const Step &step) {
  return concat("step \"", step.name, '"', step.location.empty() ? "" : " at ", step.location);
}

} // namespace meshfuse::runtime
