// Stream capture. Event nodes are added to the graph by hand, because ROCm 5 and 6 lack the flags
// that make a captured wait or record refer to the world outside the graph.
#include <algorithm>
#include <vector>

#include "base/error.hpp"
#include "platform/gpu.hpp"
#include "platform/owned.hpp"
#include "platform/vendor.hpp"

namespace rf::gpu {
namespace {

using Nodes = std::vector<hipGraphNode_t>;

// HIP replays a graph that forks on several streams, and joins them again at a cost. So there each
// call's event is a link in the chain. CUDA is quicker with one event, which hangs off the last
// call.
#if defined(RF_GPU_HIP)
constexpr bool kChainsEvents = true;
#else
constexpr bool kChainsEvents = false;
#endif

struct Capture {
  hipGraph_t graph = nullptr;
  Nodes last;  ///< what the next node on the stream would wait for
};

Capture capture_of(StreamRef stream) {
  Capture capture;
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  unsigned long long id = 0;
  const hipGraphNode_t* last = nullptr;
  size_t count = 0;
  check(hipStreamGetCaptureInfo_v2(static_cast<hipStream_t>(stream), &status, &id, &capture.graph,
                                   &last, &count),
        "reading a stream's capture");
  if (status != hipStreamCaptureStatusActive) {
    fail(rfInvalidUsage, "the stream's capture has ended or was invalidated; capture it again");
  }
  capture.last.assign(last, last + count);
  return capture;
}

Nodes dependencies_of(hipGraphNode_t node) {
  size_t count = 0;
  check(hipGraphNodeGetDependencies(node, nullptr, &count), "reading a graph");
  Nodes nodes(count);
  if (count > 0) check(hipGraphNodeGetDependencies(node, nodes.data(), &count), "reading a graph");
  return nodes;
}

void continue_after(StreamRef stream, Nodes nodes) {
  check(hipStreamUpdateCaptureDependencies(static_cast<hipStream_t>(stream), nodes.data(),
                                           nodes.size(), hipStreamSetCaptureDependencies),
        "making a capture wait");
}

/// A node cannot be removed during capture, but its edges can.
void move_to_end(const Capture& capture, hipGraphNode_t node) {
  const Nodes before = dependencies_of(node);
  for (hipGraphNode_t from : capture.last) {
    if (std::ranges::find(before, from) != before.end()) continue;
    check(hipGraphAddDependencies(capture.graph, &from, &node, 1), "adding an edge to a graph");
  }
  for (hipGraphNode_t from : before) {
    if (std::ranges::find(capture.last, from) != capture.last.end()) continue;
    check(hipGraphRemoveDependencies(capture.graph, &from, &node, 1),
          "removing an edge from a graph");
  }
}

}  // namespace

uint64_t capture_id(StreamRef stream) {
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  unsigned long long id = 0;
  check(hipStreamGetCaptureInfo(static_cast<hipStream_t>(stream), &status, &id),
        "asking whether the given stream is being captured");
  if (status == hipStreamCaptureStatusNone) return 0;
  if (status != hipStreamCaptureStatusActive) {
    fail(rfInvalidUsage, "an earlier error invalidated the stream's capture; capture it again");
  }
  return id + 1;  // neither runtime promises that an id isn't 0
}

void wait_in_replay(StreamRef stream, const Event& event) {
  const Capture capture = capture_of(stream);
  hipGraphNode_t node = nullptr;
  check(hipGraphAddEventWaitNode(&node, capture.graph, capture.last.data(), capture.last.size(),
                                 static_cast<hipEvent_t>(event.get())),
        "adding a wait to a graph");
  continue_after(stream, {node});
}

void* record_in_replay(StreamRef stream, const Event& event, void* node) {
  const Capture capture = capture_of(stream);
  auto* record = static_cast<hipGraphNode_t>(node);
  if (record != nullptr && !kChainsEvents) {
    move_to_end(capture, record);
  } else {
    check(hipGraphAddEventRecordNode(&record, capture.graph, capture.last.data(),
                                     capture.last.size(), static_cast<hipEvent_t>(event.get())),
          "adding an event to a graph");
  }
  if (kChainsEvents) continue_after(stream, {record});
  return record;
}

void wait_as_node(StreamRef stream, void* node) {
  Nodes last = capture_of(stream).last;
  auto* record = static_cast<hipGraphNode_t>(node);
  for (hipGraphNode_t from : kChainsEvents ? Nodes{record} : dependencies_of(record)) {
    if (std::ranges::find(last, from) == last.end()) last.push_back(from);
  }
  continue_after(stream, std::move(last));
}

void keep_with_graph([[maybe_unused]] StreamRef stream, std::shared_ptr<void> token) {
  using Token = std::shared_ptr<void>;
  auto held = std::make_unique<Token>(std::move(token));
#if defined(RF_GPU_CUDA) || HIP_VERSION >= 50300000
  hipGraph_t graph = capture_of(stream).graph;
  hipUserObject_t object = nullptr;
  const auto let_go = [](void* it) { delete static_cast<Token*>(it); };
  check(hipUserObjectCreate(&object, held.get(), let_go, 1, hipUserObjectNoDestructorSync),
        "making an object for a graph");
  std::ignore = held.release();
  check(hipGraphRetainUserObject(graph, object, 1, hipGraphUserObjectMove),
        "giving an object to a graph");
#else
  std::ignore = held.release();
#endif
}

void begin_capture(StreamRef stream) {
  check(hipStreamBeginCapture(static_cast<hipStream_t>(stream), hipStreamCaptureModeThreadLocal),
        "beginning a capture");
}

Graph end_capture(StreamRef stream) {
  hipGraph_t captured = nullptr;
  check(hipStreamEndCapture(static_cast<hipStream_t>(stream), &captured), "ending a capture");
  const auto graph = own(captured, [](hipGraph_t owned) { succeeded(hipGraphDestroy(owned)); });
  const CaptureRelaxed relaxed;  // this thread may be capturing other streams
  hipGraphExec_t runnable = nullptr;
  check(hipGraphInstantiateWithFlags(&runnable, captured, 0), "instantiating a graph");
  return own(runnable, [graph](hipGraphExec_t owned) { succeeded(hipGraphExecDestroy(owned)); });
}

void replay(const Graph& graph, StreamRef stream) {
  check(hipGraphLaunch(static_cast<hipGraphExec_t>(graph.get()), static_cast<hipStream_t>(stream)),
        "replaying a graph");
}

}  // namespace rf::gpu
