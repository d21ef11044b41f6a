// The table, for people. Every line that isn't a row starts with '#'.
#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "report.hpp"

namespace rf::bench {
namespace {

constexpr double kMebibyte = 1 << 20;

/// A path or a variable may hold a line break, which would end the comment.
std::string comment(std::string line) {
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, '?');
  return "# " + line + "\n";
}

std::string counted(int64_t count, const char* one, const char* many) {
  return text("{} {}", count, count == 1 ? one : many);
}

std::string sites_as_text(const Header& header) {
  std::string lines;
  bool shared = false;
  for (const Site& site : header.sites) {
    lines += comment(text("  {}: {}{}{} on {}", rank_list(site.ranks), site.name,
                          header.on_gpu ? " at " : "", site.pci_address, site.host));
    shared = shared || (header.on_gpu && site.ranks.size() > 1);
  }
  if (shared) lines += comment("Ranks share a GPU: this measures kernels and protocol, not links.");
  return lines;
}

std::string method_as_text(const Options& options) {
  constexpr std::array kBuffers{"plain", "registered", "from the library's allocator"};
  std::string calls = counted(options.iterations, "call", "calls");
  if (options.replays > 0) {
    calls = text("{} of a graph of {}", counted(options.replays, "replay", "replays"), calls);
  }
  if (options.repeat_ms > 0) calls += text(" (fewer past {} ms)", options.repeat_ms);
  return comment(text("Buffers: {}", kBuffers[static_cast<size_t>(options.registration)])) +
         comment(text("Time: the slowest rank's; the median of {} of {}",
                      counted(options.repeats, "repeat", "repeats"), calls));
}

std::string creation_as_text(const Options& options, const Header& header) {
  if (header.creation.empty()) return "";
  std::string lines =
      comment(text("Creation: the median of {}, beside a communicator in use", options.creations));
  for (size_t who = 0; who < header.creation.size(); ++who) {
    const CreationCost& cost = header.creation[who];
    std::string line =
        text("  {}: {:.1f} ms ({:.1f} to {:.1f}), first call {:.2f} ms", header.libraries[who],
             cost.seconds.median * 1e3, cost.seconds.least * 1e3, cost.seconds.most * 1e3,
             cost.first_call_seconds.median * 1e3);
    if (cost.device_bytes) {
      line += text(", {:.1f} MiB of device memory a rank", *cost.device_bytes / kMebibyte);
    }
    lines += comment(line);
  }
  return lines;
}

std::string time_as_text(const Score& score) {
  return text(" {:>10.2f} {:>5.0f}%", score.seconds.median * 1e6, score.seconds.spread() * 100);
}

std::string wrong_as_text(const Score& score) {
  return text(" {:>6}", score.wrong ? std::to_string(*score.wrong) : "N/A");
}

}  // namespace

std::string header_as_text(const Options& options, const Header& header) {
  const rfCommInfo_t& info = header.info;
  const bool has_peer = header.libraries.size() > 1;
  std::string lines = comment(text("{}, {} backend: {} in {} on {}", header.libraries.front(),
                                   header.on_gpu ? text("GPU ({})", gpu::runtime_name()) : "host",
                                   counted(info.ranks, "rank", "ranks"),
                                   counted(header.processes, "process", "processes"),
                                   counted(info.nodes, "node", "nodes")));
  lines += sites_as_text(header);
  lines += comment(text("Links of rank 0: {} by peer mapping, {} by host memory, {} by network",
                        info.peerLinks, info.hostLinks, info.networkLinks));
  if (has_peer) {
    lines += comment(text("Peer: {}; ratio is its time over ours", header.libraries.back()));
  }
  if (header.on_gpu) {
    std::string line = text("Blocks: at most {}", info.blocks);
    if (header.peer_blocks) {
      line += text("; the peer at most {}", *header.peer_blocks);
      if (*header.peer_blocks < info.blocks) line += ", which is unfair: set RINGFENCE_MAX_BLOCKS";
    } else if (has_peer) {
      line += "; the peer as it chooses (NCCL_MAX_CTAS isn't set)";
    }
    lines += comment(line);
  }
  std::string environment;
  for (const auto& [key, value] : header.environment) environment += text(" {}={}", key, value);
  if (!environment.empty()) lines += comment("Environment:" + environment);
  if (options.suite) lines += comment(text("Suite: seed {}", *options.suite));
  lines += method_as_text(options);
  if (header.copy_rate) {
    lines +=
        comment(text("Floor: each input read and each output written once, at a copy's "
                     "{:.1f} GB/s",
                     *header.copy_rate * 1e-9));
  }
  return lines + creation_as_text(options, header);
}

std::string headings_as_text(const Row& row) {
  constexpr auto kOurs = "#{:>11} {:>11} {:>7} {:>10} {:>6} {:>8} {:>8} {:>6} {:>6}";
  constexpr auto kPeers = " {:>10} {:>6} {:>6} {:>6}";
  std::string names =
      text(kOurs, "size", "count", "algo", "time", "spread", "algbw", "busbw", "floor", "wrong");
  std::string units = text(kOurs, "(B)", "(elements)", "", "(us)", "", "(GB/s)", "(GB/s)", "", "");
  if (row.peer() != nullptr) {
    names += text(kPeers, "peer", "spread", "wrong", "ratio");
    units += text(kPeers, "(us)", "", "", "");
  }
  units.erase(units.find_last_not_of(' ') + 1);
  return "#\n" + comment(row.series()) + names + "\n" + units + "\n";
}

std::string row_as_text(const Row& row) {
  const Score& ours = row.ours();
  std::string line = text("{:>12} {:>11} {:>7}", row.shape.bytes(), row.shape.count,
                          row.picked ? name(*row.picked) : "-");
  line += time_as_text(ours);
  line += text(
      " {:>8.2f} {:>8.2f} {:>6}", row.algorithm_bandwidth(), row.bus_bandwidth(),
      row.floor_seconds ? text("{:.0f}%", *row.floor_seconds / ours.seconds.median * 100) : "-");
  line += wrong_as_text(ours);
  if (const Score* peer = row.peer()) {
    line += time_as_text(*peer) + wrong_as_text(*peer) + text(" {:>6.2f}", row.ratio());
  }
  if (row.shape.what.kind != nullptr) line += "  " + row.call();
  return line + "\n";
}

std::string totals_as_text(const Header& header, const Totals& totals) {
  std::string lines = "#\n";
  for (const Ratios& ratios : totals.ratios) {
    lines += comment(text("Ratio, {}: geometric mean {:.2f}, worst {:.2f} at {} B", ratios.series,
                          ratios.geometric_mean(), ratios.worst, ratios.worst_bytes));
  }
  if (totals.wrong.empty()) return lines + comment("Results were not checked (-c 0)");
  for (size_t who = 0; who < totals.wrong.size(); ++who) {
    lines += comment(text("Wrong elements from {}: {} ({})", header.libraries[who],
                          totals.wrong[who], totals.wrong[who] == 0 ? "OK" : "FAILED"));
  }
  return lines;
}

}  // namespace rf::bench
