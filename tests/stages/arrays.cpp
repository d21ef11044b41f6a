#include "stages/arrays.hpp"

#include <cmath>

#include "platform/gpu.hpp"

namespace rf::test {
namespace {

constexpr std::byte kGuardByte{0x5a};

}  // namespace

std::vector<Setup> stage_setups(bool (*fits)(const Setup&)) {
  return choose({{Backend::Host, 3, Launch::Processes},
                 {Backend::Host, 4, Launch::Threads},
                 {Backend::Host, 2, Launch::Group},
                 {Backend::Host, 5, Launch::Threads, "2,3"},
                 {Backend::Host, 3, Launch::Processes, "1"},
                 {Backend::Gpu, 2, Launch::Processes},
                 {Backend::Gpu, 3, Launch::Processes},
                 {Backend::Gpu, 2, Launch::Threads},
                 {Backend::Gpu, 3, Launch::Group},
                 {Backend::Gpu, 3, Launch::Processes, "2,1"},
                 {Backend::Mixed, 3, Launch::Processes}},
                fits);
}

Array::Array(const Rank& rank, std::byte* data, rfDataType_t type, size_t count)
    : rank_(&rank), data_(data), type_(type), count_(count) {
  const std::vector all(count * format_of(type).bytes + 2 * kGuard, kGuardByte);
  rank.copy(data - kGuard, all.data(), all.size());
}

void Array::write(const Doubles& values) const {
  const Format& format = format_of(type_);
  ASSERT_LE(values.size(), count_);
  std::vector<std::byte> all(values.size() * format.bytes);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t element = format.encode(values[i]);
    std::memcpy(&all[i * format.bytes], &element, format.bytes);
  }
  rank_->copy(data_, all.data(), all.size());
}

std::vector<std::byte> Array::bytes() const {
  std::vector<std::byte> all(count_ * format_of(type_).bytes + 2 * kGuard);
  rank_->copy(all.data(), data_ - kGuard, all.size());
  EXPECT_EQ(std::count(all.begin(), all.begin() + kGuard, kGuardByte) +
                std::count(all.end() - kGuard, all.end(), kGuardByte),
            2 * kGuard)
      << "a guard was overwritten";
  return {all.begin() + kGuard, all.end() - kGuard};
}

Doubles Array::read() const {
  const Format& format = format_of(type_);
  const std::vector<std::byte> all = bytes();
  Doubles values(count_);
  for (size_t i = 0; i < count_; ++i) {
    uint64_t element = 0;
    std::memcpy(&element, &all[i * format.bytes], format.bytes);
    values[i] = format.decode(element);
  }
  return values;
}

uint64_t Array::digest() const {
  const std::vector<std::byte> all = bytes();
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(all.data()), all.size()});
}

Shelf::Shelf(const Rank& rank, size_t bytes) : rank_(&rank), next_(rank.arena()) {
  if (bytes > kArenaBytes) {
    void* memory = nullptr;
    require(rfMemAllocOn(&memory, bytes, rank.device), "rfMemAllocOn");
    allocation_.reset(memory, rfMemFree);
    next_ = static_cast<std::byte*>(memory);
  }
  end_ = next_ + std::max(bytes, kArenaBytes);
}

Array Shelf::take(rfDataType_t type, size_t count, size_t skew) {
  std::byte* data = next_ + 256 + skew * format_of(type).bytes;
  next_ += round_up<size_t>(512 + (skew + count) * format_of(type).bytes, 256);
  if (next_ > end_) throw std::length_error("the test's arrays don't fit");
  return {*rank_, data, type, count};
}

Array Shelf::take(rfDataType_t type, const Doubles& values, size_t skew) {
  const Array array = take(type, values.size(), skew);
  array.write(values);
  return array;
}

double least_subnormal(rfDataType_t type) { return format_of(type).decode(1); }
double unit_roundoff(rfDataType_t type) {
  return std::ldexp(1, -format_of(type).fraction_bits() - 1);
}

Doubles awkward_values(rfDataType_t type, size_t count, uint64_t seed) {
  const Format& format = format_of(type);
  Random random(mix(options().seed, seed));
  Doubles values(count);
  for (size_t i = 0; i < count; ++i) {
    // The same runs for every seed, so that all ranks' values can be subnormal at once.
    const uint64_t run = mix(count, i / 50) % 10;
    const double unit = static_cast<double>(random.below(4001) - 2000) / 1000;
    const double size = run == 0             ? 0
                        : run == 1           ? 20 * least_subnormal(type)
                        : run == 2           ? 0x1p-10
                        : random.one_in(300) ? 500
                                             : 1;
    values[i] = format.decode(format.encode(unit * size));
  }
  return values;
}

void enqueue(Comm& comm, const EachRank& call) {
  const std::span members = comm.members();
  if (members.size() > 1) require(rfGroupStart(), "rfGroupStart");
  for (size_t slot = 0; slot < members.size(); ++slot)
    require(call(slot, members[slot]), "the call");
  if (members.size() > 1) require(rfGroupEnd(), "rfGroupEnd");
}

void complete(Comm& comm, const EachRank& call) {
  enqueue(comm, call);
  for (const Member& me : comm.members())
    require(outcome(*me.rank, me.handle, rfSuccess), "the call, as it ran", me.handle);
}

std::function<void()> capture(Comm& comm, const std::function<void()>& calls) {
  const Member& me = comm.members()[0];
  const gpu::DeviceScope scope(me.rank->device);
  gpu::begin_capture(me.rank->stream());
  calls();
  return [&me, graph = gpu::end_capture(me.rank->stream())] {
    const gpu::DeviceScope its_scope(me.rank->device);
    gpu::replay(graph, me.rank->stream());
    me.rank->synchronize();
  };
}

void expect_same_on_all_ranks(Comm& comm, const std::vector<uint64_t>& words) {
  const auto place = [](const Member& me) { return me.rank->arena(Memory::Registered); };
  complete(comm, [&](size_t slot, const Member& me) {
    std::byte* own = place(me) + me.id * sizeof(uint64_t);
    me.rank->copy(own, &words[slot], sizeof(uint64_t));
    return rfAllGather(own, place(me), 1, rfUint64, me.handle, me.rank->stream());
  });
  std::vector<uint64_t> all(comm.size());
  comm.members()[0].rank->copy(all.data(), place(comm.members()[0]), all.size() * sizeof(uint64_t));
  EXPECT_EQ(all, std::vector(all.size(), all[0])) << "the ranks' bits differ";
}

void expect_failure(const Rank& me, rfComm_t comm, rfResult_t result, int culprit, rfResult_t code,
                    const Facts& facts) {
  result = outcome(me, comm, result);
  for (const int64_t until = milliseconds_now() + 10'000;
       result == rfSuccess && milliseconds_now() < until;) {
    sleep_milliseconds(1);  // a rank that needed nothing of the culprit hears a moment later
    result = async_error(comm);
  }
  const bool shares_code =
      me.id == culprit || ((code == rfMismatch || code == rfTimeout) && result == code);
  expect_error(result, shares_code ? code : rfRemoteError, comm, facts);
  me.meet();
}

}  // namespace rf::test
