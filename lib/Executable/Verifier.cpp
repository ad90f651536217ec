// The verifier's stages, and the checks of tensors, exchanges and the signature.
//
// Why an accepted executable can neither mismatch its communications nor deadlock. Every device
// expands the same programs, so all steps have one global order, and a device runs those of its own
// in that order. Both ends of each transfer come from the same Exchange of the same StartStep, so
// they match by construction. Only a wait blocks, and it needs no more than that the other
// participants reach its start, which stands earlier in the order. So the blocked device whose wait
// stands first needs only devices that are running or already past that start: it goes on. All that
// is left to check is that each start is waited exactly once, later, in its own program.

#include "meshfuse/Executable/Verifier.h"

#include "Checks.h"

#include <algorithm>

namespace meshfuse {
namespace {

Status verifyTensor(const Tensor &tensor, ClassTable &classes) {
  MF_TRY(verifyEnum("role", tensor.role, Role::Constant));
  MF_TRY(classes.shardBytes(tensor.layout));
  int64_t expected = tensor.role == Role::Constant ? tensor.layout.globalBytes() : 0;
  if (std::ssize(tensor.data) != expected)
    return Error("it stores ", tensor.data.size(), " bytes of data, but should store ", expected);
  return {};
}

Status verifyExchange(const Exchange &exchange, ClassTable &classes) {
  MF_TRY(classes.shardBytes(exchange.source));
  MF_TRY(classes.shardBytes(exchange.target));
  return exchange.verify();
}

/// Checks that `listed` holds all the tensors of `roles`, and no others.
Status verifyListed(const Executable &executable, std::span<const uint32_t> listed,
                    std::initializer_list<Role> roles, bool mayRepeat) {
  std::vector<int64_t> counts(executable.tensors.size());
  for (uint32_t index : listed) {
    MF_TRY(verifyIndex("tensor", index, counts.size()));
    ++counts[index];
  }
  for (size_t index = 0; index < counts.size(); ++index) {
    bool belongs = std::ranges::count(roles, executable.tensors[index].role) > 0;
    if (belongs != (counts[index] > 0))
      return Error(describeTensor(executable, index),
                   belongs ? " is missing" : " has another role");
    if (counts[index] > 1 && !mayRepeat)
      return Error(describeTensor(executable, index), " is listed twice");
  }
  return {};
}

Status verifySignature(const Executable &executable) {
  MF_TRY(within(verifyListed(executable, executable.arguments,
                             {Role::Input, Role::Weight, Role::State}, /*mayRepeat=*/false),
                "the arguments"));
  MF_TRY(within(verifyListed(executable, executable.results, {Role::Output, Role::State},
                             /*mayRepeat=*/true),
                "the results"));
  MF_TRY(verifyIndex("main program", executable.mainProgram, executable.programs.size()));
  if (executable.bindProgram)
    return verifyIndex("bind program", *executable.bindProgram, executable.programs.size());
  if (std::ranges::count(executable.tensors, Role::Prepared, &Tensor::role) > 0)
    return Error("there are prepared tensors, but no bind program to write them");
  return {};
}

} // namespace

std::string describeTensor(const Executable &executable, size_t index) {
  const std::string &name = executable.tensors[index].name;
  return name.empty() ? concat("tensor ", index) : concat("tensor ", index, " ('", name, "')");
}

std::string describe(const Step &step) {
  return concat("step '", step.name, "'", step.location.empty() ? "" : " at ", step.location);
}

Status verifyIndex(const char *what, int64_t index, size_t count) {
  if (index < 0 || static_cast<size_t>(index) >= count)
    return Error(what, " ", index, " does not exist; there are ", count);
  return {};
}

Status verifyCode(const char *what, uint8_t value, uint8_t last) {
  return verifyIndex(what, value, last + 1);
}

Status verify(const Executable &executable) {
  MF_TRY(verifyEnum("target", executable.target, Target::CUDA));
  MF_ASSIGN(ClassTable classes, ClassTable::create(executable.classes));
  for (size_t index = 0; index < executable.tensors.size(); ++index)
    if (Status status = verifyTensor(executable.tensors[index], classes); !status.ok())
      return status.error().at(describeTensor(executable, index));
  for (size_t index = 0; index < executable.exchanges.size(); ++index)
    MF_TRY(within(verifyExchange(executable.exchanges[index], classes), "exchange ", index));
  MF_TRY(verifySignature(executable));
  for (size_t index = 0; index < executable.kernels.size(); ++index)
    MF_TRY(within(verifyKernel(executable, executable.kernels[index]), "kernel ", index));
  MF_TRY(verifyPrograms(executable, classes));
  return verifyAccesses(executable);
}

} // namespace meshfuse
