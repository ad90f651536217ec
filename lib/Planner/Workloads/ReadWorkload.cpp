// Ops become the steps that the program emitter would make of them. A pipeline has many steps and
// many classes, but few types, so whatever depends on a class is worked out once for each type, and
// only for the classes of its mesh.

#include "Workloads/ReadWorkload.h"

#include "Codegen/Program/KernelTable.h"
#include "Codegen/Program/TensorTable.h"
#include "Executable/StepCosts.h"
#include "Scheduling/Tenancies.h"
#include "Workloads/KernelWork.h"
#include "Workloads/Transits.h"

#include "meshfuse/Dialect/HostOps.h"
#include "meshfuse/Dialect/Program.h"

#include <map>

namespace meshfuse::planner {
namespace {

using mlir::func::FuncOp;

/// Pairs of a class and bytes, by ascending class.
using ClassBytes = std::vector<std::pair<uint32_t, int64_t>>;

void addBytes(ClassBytes &total, const ClassBytes &more) {
  for (auto [deviceClass, bytes] : more) {
    auto place = std::ranges::lower_bound(total, deviceClass, {}, &ClassBytes::value_type::first);
    if (place == total.end() || place->first != deviceClass)
      place = total.emplace(place, deviceClass, 0);
    place->second += bytes;
  }
}

/// The communication is charged with one read and one write of these bytes, and no more happen.
void leaveToCommunication(KernelWork &work, int64_t bytes) {
  work.readBytes -= std::min(work.readBytes, bytes);
  work.writtenBytes -= std::min(work.writtenBytes, bytes);
}

/// `@main` and what it calls, callees first.
llvm::SmallVector<FuncOp> dropBinding(llvm::SmallVector<FuncOp> bottomUp) {
  llvm::DenseSet<llvm::StringRef> reached = {kMainName};
  for (FuncOp function : llvm::reverse(bottomUp))
    if (reached.contains(function.getName()))
      for (CallOp call : function.getOps<CallOp>())
        reached.insert(call.getCallee());
  llvm::erase_if(bottomUp, [&](FuncOp function) { return !reached.contains(function.getName()); });
  return bottomUp;
}

bool isInScratch(mlir::OpResult result) { return getScratchPlace(result) != nullptr; }

class WorkloadReader {
public:
  WorkloadReader(mlir::ModuleOp module, Target target)
      : target(target), meshes(module), symbols(module) {
    auto listed = module->getAttrOfType<mlir::ArrayAttr>(attr::kClasses);
    for (auto devices : listed.getAsRange<mlir::DenseI32ArrayAttr>()) {
      workload.classes.push_back(devices.asArrayRef().vec());
      classes.emplace_back(meshes, workload.classes.back());
    }
  }

  std::optional<Workload> run(const llvm::SmallVector<FuncOp> &bottomUp) {
    if (target == Target::CPU)
      for (auto [index, devices] : llvm::enumerate(classes))
        for (mlir::Value buffer :
             findUntouchedBuffers(symbols.lookup<FuncOp>(kMainName), meshes, devices, index))
          untouched[buffer].emplace_back(index, -devices.localBytes(buffer));
    for (FuncOp function : dropBinding(bottomUp)) {
      callees[function.getNameAttr()] = static_cast<uint32_t>(workload.functions.size());
      if (!addFunction(function))
        return std::nullopt;
    }
    addTensors(bottomUp);
    for (FuncOp function : bottomUp) {
      if (function.getName() == kMainName || function->hasAttr(attr::kBind))
        raiseScratch(function);
      if (target == Target::CUDA)
        raiseStaging(function);
    }
    return std::move(workload);
  }

private:
  /// The classes in the mesh of `type`, with the bytes of their shards, which may be none.
  const ClassBytes &getHolders(mlir::Type type) {
    auto [entry, isNew] = holders.try_emplace(type);
    if (isNew) {
      const TensorLayout &layout = meshes.getLayout(type);
      for (auto [index, devices] : llvm::enumerate(workload.classes))
        if (layout.sharding.mesh.positionOf(devices.front()))
          entry->second.emplace_back(index, layout.bytesOn(devices.front()));
    }
    return entry->second;
  }

  /// Returns whether its lifetimes are those of the true program.
  bool addFunction(FuncOp function) {
    Unrolling unrolling(function);
    std::vector<WorkStep> steps;
    // For each occurrence, how many steps come before it.
    std::vector<size_t> firstSteps;
    unroll(unrolling, steps, firstSteps);

    Tenancies tenancies =
        findTenancies(unrolling, StorageAnalysis(function, symbols), meshes, isInScratch);
    for (const auto &[tenant, lifetime, loanEnd] : tenancies.lives) {
      if (auto storage = llvm::dyn_cast<mlir::Value>(tenancies.tenants[tenant])) {
        for (ClassBytes *total : {&steps[firstSteps[lifetime.first]].allocates,
                                  &steps[firstSteps[lifetime.last + 1] - 1].frees}) {
          addBytes(*total, getHolders(storage.getType()));
          addBytes(*total, untouched.lookup(storage));
        }
      }
    }
    // Each repeat of a micro-batch has an index of its own.
    for (const Unrolling::Source &source : unrolling.sources)
      if (llvm::isa<ConstantOp>(source.op))
        repeatedConstants.emplace_back(source.op->getResult(0).getType(), source.repeats - 1);
    workload.functions.push_back({function.getName().str(), std::move(steps)});
    return tenancies.isExact;
  }

  void unroll(const Unrolling &unrolling, std::vector<WorkStep> &steps,
              std::vector<size_t> &firstSteps) {
    // In these, a wait names the source of its start.
    std::vector<llvm::SmallVector<WorkStep, 0>> patterns;
    size_t total = 0;
    for (const Unrolling::Source &source : unrolling.sources) {
      patterns.push_back(makeSteps(source.op, patterns.size()));
      total += patterns.back().size() * source.repeats;
    }
    steps.reserve(total);
    // For each source, the step of each repeat that has started.
    std::vector<llvm::SmallVector<uint32_t, 1>> starts(patterns.size());
    for (auto [source, repeat] : unrolling.order) {
      firstSteps.push_back(steps.size());
      for (const WorkStep &pattern : patterns[source]) {
        if (std::holds_alternative<WorkStep::Start>(pattern.action)) {
          starts[source].resize(unrolling.sources[source].repeats);
          starts[source][repeat] = steps.size();
        }
        steps.push_back(pattern);
        if (auto *wait = std::get_if<WorkStep::Wait>(&steps.back().action))
          wait->start = starts[wait->start][repeat];
      }
    }
    firstSteps.push_back(steps.size());
  }

  /// Views, stored constants and the return make none.
  llvm::SmallVector<WorkStep, 0> makeSteps(mlir::Operation *op, uint32_t source) {
    llvm::SmallVector<WorkStep, 0> steps;
    auto add = [&](mlir::Operation *at, std::string name, auto action) {
      steps.push_back({std::move(name), describe(at->getLoc()), std::move(action)});
    };
    if (auto call = llvm::dyn_cast<CallOp>(op)) {
      add(op, "call " + call.getCallee().str(),
          WorkStep::Call{callees.at(call.getCalleeAttr().getAttr())});
    } else if (llvm::isa<WaitOp>(op)) {
      for (mlir::Value started : op->getOperands()) {
        auto start = started.getDefiningOp<CommunicationOpInterface>();
        if (auto found = inFlight.find(start); found != inFlight.end()) {
          add(start, concat("wait for ", nameOf(start.getExchangeKind())),
              WorkStep::Wait{found->second});
          inFlight.erase(found);
        }
      }
    } else if (auto kernel = llvm::dyn_cast<KernelOp>(op)) {
      add(op, codegen::describeKernel(kernel), measure(op));
    } else if (auto communication = llvm::dyn_cast<CommunicationOpInterface>(op)) {
      inFlight[op] = source;
      add(op, std::string(nameOf(communication.getExchangeKind())),
          WorkStep::Start{getExchanges(communication)});
    } else if (auto custom = llvm::dyn_cast<CustomCallOp>(op)) {
      add(op, custom.getKernel().str(), measure(op));
    } else if (isHostOp(op)) {
      add(op, op->getName().getStringRef().str(), measure(op));
    }
    return steps;
  }

  const std::string &describe(mlir::Location location) {
    auto [entry, isNew] = places.try_emplace(location);
    if (isNew)
      entry->second = describeLocation(location);
    return entry->second;
  }

  WorkStep::Compute measure(mlir::Operation *op) {
    WorkStep::Compute compute;
    if (op->getNumResults() == 0)
      return compute;
    auto kernel = llvm::dyn_cast<KernelOp>(op);
    for (uint32_t index : llvm::make_first_range(getHolders(op->getResult(0).getType()))) {
      std::optional<KernelWork> work =
          kernel ? measureKernel(kernel, classes[index]) : measureCustomCall(op, classes[index]);
      if (!work)
        continue;
      if (kernel && target == Target::CPU)
        if (mlir::Value skipped = findSkippedBuffer(kernel, meshes, classes[index]))
          leaveToCommunication(*work, classes[index].localBytes(skipped));
      auto [entry, isNew] = kernels.try_emplace(std::move(*work), workload.kernels.size());
      if (isNew)
        workload.kernels.push_back(entry->first);
      compute.work.emplace_back(index, entry->second);
    }
    return compute;
  }

  std::vector<uint32_t> getExchanges(CommunicationOpInterface op) {
    std::vector<uint32_t> indices;
    for (unsigned item = 0; item < op->getNumResults(); ++item) {
      auto [entry, isNew] = exchanges.try_emplace(getKey(op, item), workload.exchanges.size());
      if (isNew)
        workload.exchanges.push_back(meshes.getExchange(op, item));
      indices.push_back(entry->second);
    }
    return indices;
  }

  using ExchangeKey = std::tuple<mlir::Type, mlir::Type, llvm::ArrayRef<int64_t>>;

  static ExchangeKey getKey(CommunicationOpInterface op, unsigned item) {
    return {op->getOperand(item).getType(), op->getResult(item).getType(), op.getExchangeOffset()};
  }

  void addTensors(llvm::ArrayRef<FuncOp> functions) {
    Executable executable;
    codegen::TensorTable tensors(executable, meshes);
    tensors.addMain(symbols.lookup<FuncOp>(kMainName));
    for (FuncOp function : functions)
      for (ConstantOp constant : function.getOps<ConstantOp>())
        tensors.addConstant(constant);
    for (uint32_t tensor : executable.arguments)
      workload.arguments.push_back(executable.tensors[tensor]);
    for (uint32_t tensor : executable.results)
      workload.results.push_back(executable.tensors[tensor]);
    for (const std::vector<DeviceId> &devices : workload.classes)
      workload.memory.push_back(tensorMemory(executable.tensors, devices.front()));
    for (auto [type, count] : repeatedConstants)
      for (auto [index, bytes] : getHolders(type))
        workload.memory[index].constants += count * bytes;
  }

  void raiseScratch(FuncOp function) {
    std::vector<int64_t> scratch =
        function->getAttrOfType<mlir::DenseI64ArrayAttr>(attr::kScratchBytes).asArrayRef();
    if (function.getName() == kMainName)
      for (const ClassBytes &savings : llvm::make_second_range(untouched))
        for (auto [index, bytes] : savings)
          scratch[index] += bytes;
    for (auto [memory, bytes] : llvm::zip_equal(workload.memory, scratch))
      memory.scratch = std::max(memory.scratch, bytes);
  }

  /// A device's communications run one at a time, so they share their staging memory.
  void raiseStaging(FuncOp function) {
    for (auto op : function.getOps<CommunicationOpInterface>()) {
      ClassBytes total;
      for (unsigned item = 0; item < op->getNumResults(); ++item)
        addBytes(total, getStaging(op, item));
      for (auto [index, bytes] : total)
        workload.memory[index].staging = std::max(workload.memory[index].staging, bytes);
    }
  }

  const ClassBytes &getStaging(CommunicationOpInterface op, unsigned item) {
    auto [entry, isNew] = staging.try_emplace(getKey(op, item));
    if (isNew) {
      Exchange exchange = meshes.getExchange(op, item);
      addBytes(entry->second, getHolders(op->getOperand(item).getType()));
      addBytes(entry->second, getHolders(op->getResult(item).getType()));
      for (auto &[index, bytes] : entry->second)
        bytes = exchange.stagingBytes(workload.classes[index].front());
    }
    return entry->second;
  }

  Target target;
  MeshTable meshes;
  mlir::SymbolTable symbols;
  std::vector<codegen::DeviceClass> classes;
  Workload workload;

  // Indices into the lists of `workload`.
  llvm::DenseMap<mlir::StringAttr, uint32_t> callees;
  std::map<KernelWork, uint32_t> kernels;
  llvm::DenseMap<ExchangeKey, uint32_t> exchanges;

  /// Buffers of `@main` that take no memory, with their sizes negated.
  llvm::DenseMap<mlir::Value, ClassBytes> untouched;
  llvm::DenseMap<mlir::Type, ClassBytes> holders;
  llvm::DenseMap<ExchangeKey, ClassBytes> staging;
  llvm::DenseMap<mlir::Location, std::string> places;
  std::vector<std::pair<mlir::Type, int64_t>> repeatedConstants;
  /// The source of each communication that has not been waited for.
  llvm::DenseMap<mlir::Operation *, uint32_t> inFlight;
};

} // namespace

std::optional<Workload> readWorkload(mlir::ModuleOp module, Target target) {
  return WorkloadReader(module, target).run(getFunctionsBottomUp(module));
}

} // namespace meshfuse::planner
