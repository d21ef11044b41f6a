#include "stages/experts.hpp"

#include <cstring>

#include "stages/cpu_floats.hpp"
#include "stages/experts_half.hpp"
#include "stages/make_stage.hpp"

namespace rf::stages {
namespace {

using cpu::Half;

/// For counting a kernel's threads, where a wave takes each item.
constexpr uint64_t kWave = 32;

/// Of each peer, which isn't known here. A rank with few may still get many.
uint64_t likely_tokens(const Exchange& x) { return std::max(x.tokens, x.layout.max_tokens / 4); }

void send_tokens(const Exchange& x) {
  const Half half(x, true);
  if (!half.allowed()) return;
  uint32_t* counts = half.own_counts();
  std::fill_n(counts, x.layout.experts, 0);
  counts[x.layout.experts] = x.tokens;
  std::vector<int> gateways;
  for (uint32_t token = 0, slot = 0; token < x.tokens; ++token) {
    std::byte* row = half.own_token(token);
    std::memcpy(row, x.input + size_t{token} * x.row_bytes(), x.row_bytes());
    if (x.scale_bytes() != 0) {
      std::memcpy(row + x.tail_at(), x.input_floats + size_t{token} * x.layout.scales(),
                  x.scale_bytes());
    }
    gateways.assign(1, -1);
    for (uint32_t k = 0; k < x.layout.top_k; ++k, ++slot) {
      const int gateway = half.fill_slot(slot);
      TokenSlot& choice = half.own_slots()[slot];
      if (choice.expert >= 0) choice.ordinal = counts[choice.expert]++;
      if (std::ranges::count(gateways, gateway) != 0) continue;
      gateways.push_back(gateway);
      half.put_token(token, gateway);
    }
  }
  if (protocol::has_failed(x.comm)) return;
  for (int peer = 0; peer < x.comm.ranks; ++peer) half.put_routing(peer);
  half.end();
}

void receive_tokens(const Exchange& x) {
  const Half half(x, false);
  if (!half.allowed()) return;
  std::vector<uint32_t> starts(half.runs() + 1);
  for (uint32_t run = 0; run < half.runs(); ++run)
    starts[run + 1] = starts[run] + half.rows_in_run(run);
  for (int sender = 0; sender < x.comm.ranks; ++sender) {
    const uint32_t slots = half.tokens_of(sender) * x.layout.top_k;
    for (uint32_t slot = 0; slot < slots; ++slot) {
      const int32_t row = half.take_slot(sender, slot, starts.data());
      if (row < 0) continue;
      const std::byte* token = half.token_of(sender, slot / x.layout.top_k);
      std::memcpy(x.output + static_cast<size_t>(row) * x.row_bytes(), token, x.row_bytes());
      if (x.scale_bytes() == 0) continue;
      std::memcpy(x.output_floats + static_cast<size_t>(row) * x.layout.scales(),
                  token + x.tail_at(), x.scale_bytes());
    }
  }
  for (uint32_t local = 0; local < half.local_experts(); ++local)
    half.write_count(local, starts.data());
  half.write_handle(starts.back());
  half.end();
}

void send_rows(const Exchange& x) {
  Half half(x, true);
  if (!half.open_handle()) return;
  for (uint32_t row = 0; row < half.rows(); ++row) {
    const Half::Return back = half.return_of(row);
    if (back.at == nullptr) continue;
    std::memcpy(back.at, x.input + size_t{row} * x.row_bytes(), x.row_bytes());
    half.stamp(back, row);
    if (half.is_remote(back.peer)) half.put_row(back, row);
  }
  if (protocol::has_failed(x.comm)) return;
  for (int peer = 0; peer < x.comm.ranks; ++peer) {
    if (half.is_remote(peer)) half.signal_end(peer);
  }
  half.end();
}

template <class Floats>
void add_rows(const Exchange& x) {
  Half half(x, false);
  if (!half.open_handle()) return;
  std::vector<float> total;
  for (uint32_t token = 0, slot = 0; token < x.tokens; ++token) {
    total.assign(x.layout.hidden, 0);
    for (uint32_t k = 0; k < x.layout.top_k; ++k, ++slot) {
      const auto [row, weight] = half.term_of(slot, true);
      if (row == nullptr) continue;
      for (size_t i = 0; i < total.size(); ++i) total[i] += weight * Floats::load(row, i);
    }
    for (size_t i = 0; i < total.size(); ++i)
      Floats::store(x.output, token * total.size() + i, total[i]);
  }
  half.end();
}

}  // namespace

Stage check_turn(const Exchange& x) {
  return make_stage(KernelName::CheckTurn, x.type, 1, x,
                    [](const Exchange& given) { (void)Half(given, false); });
}

Stage dispatch_send(const Exchange& x) {
  Stage stage = make_stage(KernelName::DispatchSend, x.type,
                           (uint64_t{x.tokens} + x.layout.experts) * kWave, x, send_tokens);
  stage.requests = true;
  return stage;
}

Stage dispatch_recv(const Exchange& x) {
  return make_stage(KernelName::DispatchRecv, x.type, likely_tokens(x) * x.comm.ranks * kWave, x,
                    receive_tokens);
}

Stage combine_send(const Exchange& x) {
  Stage stage = make_stage(KernelName::CombineSend, x.type,
                           likely_tokens(x) * x.layout.top_k * kWave, x, send_rows);
  stage.requests = true;
  return stage;
}

Stage combine_recv(const Exchange& x) {
  constexpr uint64_t kBytesPerThread = 64;
  return make_stage(KernelName::CombineRecv, x.type,
                    uint64_t{x.tokens} * std::max(x.row_bytes() / kBytesPerThread, kWave), x,
                    [](const Exchange& given) {
                      with_floats(given.type,
                                  [&](auto floats) { add_rows<decltype(floats)>(given); });
                    });
}

}  // namespace rf::stages
