// Checks what the steps read and write, class by class. Calls are expanded first, so a callee's
// accesses count against the caller's tensors and against the communications that it has in flight.
//
// A device runs its kernels in order, so only a communication can race: with the steps between its
// start and its wait, and with other communications.

#include "Checks.h"
#include "meshfuse/Executable/Flatten.h"

#include <algorithm>

namespace meshfuse {
namespace {

enum class Phase : uint8_t { Bind, Run };

struct Access {
  MemoryRange range;
  bool writes = false;
  /// For the target of a communication.
  const Exchange *exchange = nullptr;
};

/// The elements of the target that `exchange` writes.
Box writtenBox(const Exchange &exchange) {
  std::vector<int64_t> back = exchange.offset;
  for (int64_t &shift : back)
    shift = -shift;
  return Box::whole(exchange.source.shape)
      .shifted(back)
      .intersect(Box::whole(exchange.target.shape));
}

/// Whether two communications fill different parts of one tensor, as those of a concatenation do.
bool fillDisjointParts(const Access &first, const Access &second) {
  return first.exchange && second.exchange && first.range == second.range &&
         first.exchange->target == second.exchange->target &&
         writtenBox(*first.exchange).intersect(writtenBox(*second.exchange)).empty();
}

class AccessVerifier {
public:
  AccessVerifier(const Executable &executable, const FlatProgram &flat, Phase phase)
      : executable(executable), flat(flat), phase(phase) {}

  Status run() {
    for (stepIndex = 0; stepIndex < flat.steps.size(); ++stepIndex) {
      const FlatStep &step = flat.steps[stepIndex];
      Status status =
          std::visit([this](const auto &action) { return verify(action); }, step.action);
      if (!status.ok())
        return status.error().at(describe(*step.step));
    }
    return {};
  }

private:
  struct Pending {
    Access access;
    size_t start = 0;
  };

  std::string describeMemory(const MemoryRange &range) const {
    if (range.inArena())
      return concat("scratch bytes ", range.offset, " to ", range.offset + range.bytes);
    return describeTensor(executable, range.tensor);
  }

  Status verifyRole(const Access &access) const {
    if (access.range.inArena() || access.range.bytes == 0)
      return {};
    Role role = executable.tensors[access.range.tensor].role;
    bool belongsToRun = role == Role::Input || role == Role::State || role == Role::Output;
    if (phase == Phase::Bind && belongsToRun)
      return Error("it uses ", describeMemory(access.range), ", which exists only during a run");
    bool isWritable =
        phase == Phase::Bind ? role == Role::Prepared : role == Role::State || role == Role::Output;
    if (access.writes && !isWritable)
      return Error("it writes ", describeMemory(access.range), ", which is read-only");
    return {};
  }

  Status verifyAccess(const Access &access) const {
    MF_TRY(verifyRole(access));
    for (const auto &[other, start] : pending)
      if ((access.writes || other.writes) && access.range.overlaps(other.range) &&
          !fillDisjointParts(access, other))
        return Error(access.writes ? "it writes " : "it reads ", describeMemory(access.range),
                     " while ", describe(*flat.steps[start].step),
                     other.writes ? " is writing there" : " is reading there");
    return {};
  }

  /// Two buffers that merely fall on the same scratch are a fault of memory planning, since the
  /// kernel was not built to work in place. State is the exception: it has two names by design.
  template <typename KernelStep>
  Status verifyKernelStep(std::span<const MemoryRange> ranges, bool mayWorkInPlace) const {
    const auto &step = std::get<KernelStep>(flat.steps[stepIndex].step->action);
    size_t inputCount = step.inputs.size();
    for (size_t index = 0; index < ranges.size(); ++index)
      MF_TRY(verifyAccess({ranges[index], index >= inputCount}));
    for (size_t output = inputCount; output < ranges.size(); ++output) {
      for (size_t other = 0; other < output; ++other) {
        bool inPlace =
            mayWorkInPlace && other < inputCount &&
            (!ranges[output].inArena() || step.inputs[other] == step.outputs[output - inputCount]);
        if (!inPlace && ranges[output].overlaps(ranges[other]))
          return Error("output ", output - inputCount, " overlaps ",
                       other < inputCount ? concat("input ", other)
                                          : concat("output ", other - inputCount),
                       " in ", describeMemory(ranges[output]));
      }
    }
    return {};
  }

  Status verify(const FlatCompute &step) const {
    // A library reads a product's operands while it writes the result.
    bool isProduct = std::holds_alternative<ProductKernel>(executable.kernels[step.kernel].body);
    return verifyKernelStep<ComputeStep>(step.buffers, /*mayWorkInPlace=*/!isProduct);
  }

  Status verify(const FlatCustom &step) const {
    return verifyKernelStep<CustomStep>(step.buffers, /*mayWorkInPlace=*/true);
  }

  Status verify(const FlatStart &step) {
    for (const FlatStart::Item &item : step.items) {
      const Exchange &exchange = executable.exchanges[item.exchange];
      for (Access access : {Access{item.source}, Access{item.target, true, &exchange}}) {
        MF_TRY(verifyAccess(access));
        if (access.range.bytes > 0)
          pending.push_back({access, stepIndex});
      }
    }
    return {};
  }

  Status verify(const FlatWait &step) {
    std::erase_if(pending, [&](const Pending &entry) { return entry.start == step.start; });
    return {};
  }

  const Executable &executable;
  const FlatProgram &flat;
  Phase phase;
  size_t stepIndex = 0;
  std::vector<Pending> pending;
};

Status verifyPhase(const Executable &executable, uint32_t program, Phase phase) {
  for (size_t deviceClass = 0; deviceClass < executable.classes.size(); ++deviceClass) {
    MF_ASSIGN(FlatProgram flat, flattenClass(executable, program, deviceClass));
    MF_TRY(within(AccessVerifier(executable, flat, phase).run(), "program '",
                  executable.programs[program].name, "' in class ", deviceClass));
  }
  return {};
}

} // namespace

Status verifyAccesses(const Executable &executable) {
  if (executable.bindProgram)
    MF_TRY(verifyPhase(executable, *executable.bindProgram, Phase::Bind));
  return verifyPhase(executable, executable.mainProgram, Phase::Run);
}

} // namespace meshfuse
