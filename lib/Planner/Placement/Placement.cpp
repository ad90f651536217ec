// A placement, its file, and the same for a search's result.

#include "meshfuse/Planner/Placement.h"

#include "Plans/PlanJson.h"
#include "meshfuse/Support/File.h"

#include "llvm/ADT/StringExtras.h"

namespace meshfuse::planner {
namespace {

using Kind = PlacedStep::Kind;

constexpr const char *kFormat = "meshfuse-placement";
/// Of a search's result, whose placements each have their own.
constexpr int64_t kReportVersion = 1;
constexpr std::array kKindNames = {"call", "weights", "data"};
/// A call, and two moves from each other call.
constexpr size_t kMaxSteps = 2 * CallGraph::kMaxCalls * CallGraph::kMaxCalls;

class PlacementReader {
public:
  Placement read(const JsonField &root) {
    for (const JsonField &call : listItems(root["calls"], CallGraph::kMaxCalls))
      readCall(call);
    runs.resize(placement.calls.size());
    for (const JsonField &step : listItems(root["timeline"], kMaxSteps))
      readStep(step);
    if (llvm::is_contained(runs, false))
      root["timeline"].fail("it leaves out a call");
    for (const JsonField &group : listItems(root["memory"], kMaxDevices))
      placement.memory.push_back({readDevices(group["devices"]), group["resident_bytes"].size(),
                                  group["peak_bytes"].size(), group["capacity_bytes"].size()});
    // These follow from the rest.
    root["seconds"].quantity(Quantity::Time, 0);
    root["peak_bytes"].size(0);
    root["fits"].flag(true);
    return std::move(placement);
  }

private:
  static std::vector<JsonField> listItems(const JsonField &field, size_t most) {
    std::vector<JsonField> items = field.items();
    if (!items.empty() && items.size() <= most)
      return items;
    field.fail(concat("expected a list of 1 to ", most, " items"));
    return {};
  }

  std::vector<DeviceId> readDevices(const JsonField &field) {
    std::vector<DeviceId> devices = readDeviceList(field, places);
    if (devices.empty() ||
        std::ranges::adjacent_find(devices, std::greater_equal()) != devices.end())
      field.fail("expected devices in ascending order");
    return devices;
  }

  void readCall(const JsonField &field) {
    PlacedCall call{field["name"].text(), readDevices(field["devices"])};
    if (llvm::is_contained(llvm::map_range(placement.calls, std::mem_fn(&PlacedCall::name)),
                           call.name))
      field["name"].fail("an earlier call has this name");
    if (JsonField plan = field["plan"])
      call.plan = readPlan(plan, places);
    placement.calls.push_back(std::move(call));
  }

  std::optional<size_t> findCall(const JsonField &field) const {
    auto call = std::ranges::find(placement.calls, field.text(), &PlacedCall::name);
    if (call != placement.calls.end())
      return call - placement.calls.begin();
    auto names = llvm::map_range(placement.calls, std::mem_fn(&PlacedCall::name));
    field.fail(concat("there is no such call as \"", field.text(), "\"; the calls are ",
                      llvm::join(names, ", ")));
    return std::nullopt;
  }

  void readStep(const JsonField &field) {
    PlacedStep step{
        static_cast<Kind>(field["kind"].choice({kKindNames.begin(), kKindNames.end()}))};
    std::optional<size_t> call = findCall(field["call"]);
    step.call = call.value_or(0);
    step.source = step.call;
    if (step.kind != Kind::Call) {
      step.source = findCall(field["from"]).value_or(0);
      step.bytes = field["bytes"].size();
    }
    if (call && runs[*call])
      field.fail("its call has run already");
    else if (call)
      runs[*call] = step.kind == Kind::Call;
    step.devices = readDevices(field["devices"]);
    for (const JsonField &earlier : field["after"].items()) {
      step.after.push_back(earlier.integer(0, kMaxSteps));
      if (step.after.back() >= placement.timeline.size())
        earlier.fail("expected the position of an earlier step");
    }
    step.start = field["start"].quantity(Quantity::Time);
    step.end = field["end"].quantity(Quantity::Time);
    if (step.end < step.start)
      field.fail("it ends before it starts");
    placement.timeline.push_back(std::move(step));
  }

  Placement placement;
  /// By call: whether the timeline has had it.
  std::vector<bool> runs;
  int64_t places = 0;
};

/// An array with an object for each of `items`.
template <typename Items, typename Write>
void writeObjects(llvm::json::OStream &out, llvm::StringRef key, const Items &items, Write write) {
  out.attributeArray(key, [&] {
    for (const auto &item : items)
      out.object([&] { write(item); });
  });
}

void writePlacement(llvm::json::OStream &out, const Placement &placement) {
  out.attribute("format", kFormat);
  out.attribute("version", kPlacementVersion);
  writeNumber(out, "seconds", placement.seconds());
  out.attribute("peak_bytes", placement.peakBytes());
  out.attribute("fits", placement.fits());
  writeObjects(out, "timeline", placement.timeline, [&](const PlacedStep &step) {
    out.attribute("kind", toJsonText(nameOf(step.kind)));
    out.attribute("call", toJsonText(placement.calls[step.call].name));
    if (step.kind != Kind::Call) {
      out.attribute("from", toJsonText(placement.calls[step.source].name));
      out.attribute("bytes", step.bytes);
    }
    writeDeviceList(out, "devices", step.devices);
    writeList(out, "after", step.after);
    writeNumber(out, "start", step.start);
    writeNumber(out, "end", step.end);
  });
  writeObjects(out, "memory", placement.memory, [&](const PlacedMemory &group) {
    writeDeviceList(out, "devices", group.devices);
    out.attribute("resident_bytes", group.residentBytes);
    out.attribute("peak_bytes", group.peakBytes);
    out.attribute("capacity_bytes", group.capacityBytes);
  });
  writeObjects(out, "calls", placement.calls, [&](const PlacedCall &call) {
    out.attribute("name", toJsonText(call.name));
    writeDeviceList(out, "devices", call.devices);
    if (call.plan)
      out.attributeObject("plan", [&] { writePlan(out, *call.plan); });
  });
}

} // namespace

std::string_view nameOf(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

Expected<Placement> Placement::parse(std::string_view json, const std::string &name) {
  MF_ASSIGN(JsonFile file, JsonFile::parse(json, name, kFormat, kPlacementVersion));
  Placement placement = PlacementReader().read(file.root());
  MF_TRY(file.finish());
  return placement;
}

Expected<Placement> Placement::load(const std::string &path) {
  MF_ASSIGN(std::string text, readFile(path));
  return parse(text, path);
}

std::string Placement::toJson() const {
  return writeJsonObject([&](llvm::json::OStream &out) { writePlacement(out, *this); });
}

double Placement::seconds() const {
  return timeline.empty() ? 0 : std::ranges::max(timeline, {}, &PlacedStep::end).end;
}

int64_t Placement::peakBytes() const {
  return memory.empty() ? 0 : std::ranges::max(memory, {}, &PlacedMemory::peakBytes).peakBytes;
}

bool Placement::fits() const {
  return llvm::all_of(
      memory, [](const PlacedMemory &group) { return group.peakBytes <= group.capacityBytes; });
}

std::string PlaceResult::toJson() const {
  constexpr std::array kEndNames = {"exhausted", "converged", "out-of-time", "cancelled"};
  return writeJsonObject([&](llvm::json::OStream &out) {
    out.attribute("format", "meshfuse-placement-search");
    out.attribute("version", kReportVersion);
    out.attribute("simulated", true);
    out.attribute("end", kEndNames[static_cast<size_t>(end)]);
    out.attribute("layouts", layouts);
    out.attribute("refused", refused);
    if (refused)
      out.attribute("first_refusal", toJsonText(firstRefusal));
    out.attribute("tried", tried);
    writeNumber(out, "elapsed_seconds", elapsedSeconds);
    writeObjects(out, "placements", placements,
                 [&](const Placement &placement) { writePlacement(out, placement); });
    if (smallest)
      out.attributeObject("smallest", [&] { writePlacement(out, *smallest); });
  });
}

} // namespace meshfuse::planner
