// The driver's functions for capturing and launching graphs. A graph keeps only the order that its
// events gave it, so its branches run in as unkind an order as streams do.

#include "Driver/Machine.h"

using namespace meshfuse;
using namespace meshfuse::emulator;

struct CUgraph_st {
  std::vector<GraphNode> nodes;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
  /// Launches of one graph never overlap.
  Tasks lastLaunch;
};

namespace {

struct Graphs {
  Handles<CUgraph_st> recorded;
  Handles<CUgraphExec_st> executable;
  int64_t launches = 0;
};

Graphs &graphs() {
  static auto &all = *new Graphs;
  return all;
}

/// Whether every node comes before the end of the stream that began the capture.
bool isJoined(const std::vector<GraphNode> &nodes, std::set<size_t> followed) {
  for (const GraphNode &node : nodes)
    followed.insert(node.predecessors.begin(), node.predecessors.end());
  return followed.size() == nodes.size();
}

Verdict checkLaunch(const Machine &machine, CUgraphExec graph, CUstream stream) {
  MF_TRY(machine.checkCurrentStream(stream));
  MF_TRY(graphs().executable.check(graph, CUDA_ERROR_INVALID_VALUE));
  return require(!stream->frontier.capturing(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "the stream is capturing");
}

/// Destroys even after a sticky error, so that no communicator seems to be in use by the graph.
template <typename T>
CUresult destroy(const char *name, Handles<T> &handles, T *handle) {
  return libraryCall<CUresult>(name, [&](Machine &machine) -> Verdict {
    MF_TRY(handles.remove(handle, CUDA_ERROR_INVALID_VALUE));
    return machine.checkUsable();
  });
}

} // namespace

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkStream(stream));
    Frontier &frontier = stream->frontier;
    MF_TRY(require(!frontier.capturing(), CUDA_ERROR_ILLEGAL_STATE, "it is capturing already"));
    frontier = {frontier.tasks,
                std::make_shared<Capture>(Capture{mode, std::this_thread::get_id(), stream})};
    machine.captures.push_back(frontier.capture);
    return {};
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return libraryCall<CUresult>(__func__, [&](Machine &machine) -> Verdict {
    *graph = nullptr;
    MF_TRY(machine.checkStream(stream));
    MF_TRY(require(stream->frontier.capturing(), CUDA_ERROR_ILLEGAL_STATE, "it is not capturing"));
    Capture &capture = *stream->frontier.capture;
    MF_TRY(require(capture.origin == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                   "the capture began on another stream"));
    MF_TRY(require(capture.thread == std::this_thread::get_id() ||
                       capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED,
                   CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"));
    capture.ended = true;
    std::erase(machine.captures, stream->frontier.capture);
    std::vector<GraphNode> nodes = std::move(capture.nodes);
    MF_TRY(machine.checkUsable());
    MF_TRY(require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                   "an earlier error has spoiled the capture"));
    MF_TRY(require(isJoined(nodes, stream->frontier.nodes), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                   "a stream that was forked has not been joined again"));
    *graph = graphs().recorded.add({std::move(nodes)});
    return {};
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    MF_TRY(graphs().recorded.check(graph, CUDA_ERROR_INVALID_VALUE));
    MF_TRY(require(flags == 0 || flags == CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY,
                   CUDA_ERROR_NOT_SUPPORTED, "these flags are not emulated"));
    MF_TRY(require(flags == 0 || machine.settings.driverVersion >= 11070, CUDA_ERROR_INVALID_VALUE,
                   "the priorities of nodes need CUDA 11.7"));
    *executable = graphs().executable.add({graphs().recorded.share(graph)});
    return {};
  });
}

CUresult cuGraphUpload(CUgraphExec graph, CUstream stream) {
  return driverCall(__func__,
                    [&](Machine &machine) { return checkLaunch(machine, graph, stream); });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(checkLaunch(machine, graph, stream));
    Tasks &frontier = stream->frontier.tasks;
    frontier.insert(frontier.end(), graph->lastLaunch.begin(), graph->lastLaunch.end());
    Tasks launched;
    for (const GraphNode &node : graph->graph->nodes) {
      Tasks predecessors = node.predecessors.empty() ? frontier : Tasks();
      for (size_t index : node.predecessors)
        predecessors.push_back(launched[index]);
      launched.push_back(machine.scheduler.add(node.work, predecessors));
    }
    frontier.insert(frontier.end(), launched.begin(), launched.end());
    MF_TRY(
        machine.enqueue(stream, {.name = "a graph", .attempt = [](uint64_t) { return Step(); }}));
    graph->lastLaunch = frontier;
    ++graphs().launches;
    return {};
  });
}

/// Not part of CUDA. Results alone cannot tell a test whether a run was replayed.
extern "C" int64_t emulatedGraphLaunches() {
  std::scoped_lock guard(Machine::get().lock);
  return graphs().launches;
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(__func__, graphs().recorded, graph); }

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  return destroy(__func__, graphs().executable, graph);
}
