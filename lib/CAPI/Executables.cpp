// The C API's executables.

#include "Handles.h"
#include "meshfuse/runtime.h"

using namespace meshfuse;
using namespace meshfuse::capi;

namespace {

Status describeTensor(const Executable &executable, std::span<const uint32_t> tensors,
                      const char *noun, size_t index, MfTensorInfo *info) {
  if (index >= tensors.size())
    return Error("there is no ", noun, ' ', index, "; the program has ", tensors.size());
  const Tensor &tensor = executable.tensors[tensors[index]];
  *info = {tensor.name.c_str(), static_cast<MfRole>(tensor.role), describe(tensor.layout)};
  return {};
}

} // namespace

MfError *mfExecutableLoad(const char *path, MfExecutable **executable) {
  return guard(__func__, {MF_NEED(path), MF_NEED(executable)},
               [&] { return give(load(path), executable); });
}

MfError *mfExecutableLoadBytes(const void *bytes, size_t size, MfExecutable **executable) {
  return guard(__func__, {MF_NEED_LIST(bytes, size), MF_NEED(executable)}, [&] {
    return give(deserialize({static_cast<const std::byte *>(bytes), size}), executable);
  });
}

MfError *mfExecutableSave(const MfExecutable *executable, const char *path) {
  return guard(__func__, {MF_NEED(executable), MF_NEED(path)},
               [&] { return save(executable->value, path); });
}

void mfExecutableDestroy(MfExecutable *executable) { delete executable; }

MfTarget mfExecutableGetTarget(const MfExecutable *executable) {
  return executable ? static_cast<MfTarget>(executable->value.target) : MfTargetCpu;
}

size_t mfExecutableCountArguments(const MfExecutable *executable) {
  return executable ? executable->value.arguments.size() : 0;
}

size_t mfExecutableCountResults(const MfExecutable *executable) {
  return executable ? executable->value.results.size() : 0;
}

MfError *mfExecutableGetArgument(const MfExecutable *executable, size_t argument,
                                 MfTensorInfo *info) {
  return guard(__func__, {MF_NEED(executable), MF_NEED(info)}, [&] {
    return describeTensor(executable->value, executable->value.arguments, "argument", argument,
                          info);
  });
}

MfError *mfExecutableGetResult(const MfExecutable *executable, size_t result, MfTensorInfo *info) {
  return guard(__func__, {MF_NEED(executable), MF_NEED(info)}, [&] {
    return describeTensor(executable->value, executable->value.results, "result", result, info);
  });
}

MfError *mfExecutableFindArgument(const MfExecutable *executable, const char *name,
                                  size_t *argument) {
  return guard(__func__, {MF_NEED(executable), MF_NEED(name), MF_NEED(argument)}, [&]() -> Status {
    MF_ASSIGN(*argument, findArgument(executable->value, name));
    return {};
  });
}

MfError *mfExecutableGetArgumentShard(const MfExecutable *executable, size_t argument,
                                      size_t position, MfShard *shard) {
  return guard(__func__, {MF_NEED(executable), MF_NEED(shard)}, [&]() -> Status {
    MF_ASSIGN(TensorLayout layout, argumentLayout(executable->value, argument));
    MF_ASSIGN(*shard, describeShard(layout, position));
    return {};
  });
}

MfError *mfExecutableReport(const MfExecutable *executable, MfReportFormat format, char **report) {
  return guard(__func__, {MF_NEED(executable), MF_NEED(report)}, [&] {
    std::string text = (format == MfReportJson ? reportAsJson : reportAsText)(executable->value);
    *report = new char[text.size() + 1]();
    text.copy(*report, text.size());
    return Status();
  });
}

void mfStringDestroy(char *string) { delete[] string; }
