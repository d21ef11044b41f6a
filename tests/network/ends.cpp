#include "network/ends.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>

namespace rf::test {
namespace {

Flags& flags_in(std::byte* inbox, uint32_t queue) {
  return *reinterpret_cast<Flags*>(inbox + InboxLayout::flags_at(queue));
}

CallHeader& header_in(std::byte* inbox, HeaderKind kind, uint64_t number) {
  return *reinterpret_cast<CallHeader*>(inbox + InboxLayout::header_at(kind, number));
}

bool same_bytes(const Bytes& a, const Bytes& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

}  // namespace

Bytes sample_message(const InboxLayout& layout, uint32_t queue, uint32_t number) {
  const uint32_t most = layout.slot_bytes;
  const std::array lengths{most, 0U, 1U, most - 1, most / 2 + 3, 77U, most / 8};
  // Cut from one pool, since making each byte anew is slow under the sanitizers.
  static const std::vector<uint64_t> pool = [] {
    std::vector<uint64_t> words(size_t{1} << 17);
    std::ranges::generate(words, std::mt19937_64(1));
    return words;
  }();
  const std::byte* first = std::as_bytes(std::span(pool)).data() + (number * 977 + queue) % 65521;
  return {first, first + lengths.at((number + queue) % lengths.size())};
}

End::End(const InboxLayout& layout, bool pairs_only)
    : layout_(layout),
      in_((pairs_only ? layout.pair_bytes() : layout.slot_at(layout.queues(), 0)) /
          sizeof(CallHeader)),
      out_(in_.size()),
      sent_(pairs_only ? layout.pair_queues : layout.queues(), static_cast<uint32_t>(layout.start)),
      received_(sent_) {
  posted_.fill(layout.start);
  read_.fill(layout.start);
  for (std::byte* inbox : {in(), out()}) {
    for (uint32_t queue = 0; queue < sent_.size(); ++queue) {
      flags_in(inbox, queue).filled = flags_in(inbox, queue).drained = sent_[queue];
    }
    for (uint32_t i = 0; i < 2 * kHeaderKinds; ++i) {
      std::ranges::fill(header_in(inbox, static_cast<HeaderKind>(i / 2), i).word,
                        layout.start << CallHeader::kTagShift);
    }
  }
}

// Each atomic below pairs with the mirror's on the same word.

bool End::send(uint32_t queue, const Bytes& message) {
  uint32_t& number = sent_[queue];
  if (number - std::atomic_ref(flags_in(in(), queue).drained).load() >= kSlotsPerLink) return false;
  std::copy(message.begin(), message.end(), out() + layout_.slot_at(queue, number));
  flags_in(out(), queue).bytes[number % kSlotsPerLink] = static_cast<uint32_t>(message.size());
  std::atomic_ref(flags_in(out(), queue).filled).store(++number);
  return true;
}

std::optional<Bytes> End::receive(uint32_t queue) {
  uint32_t& number = received_[queue];
  if (std::atomic_ref(flags_in(in(), queue).filled).load() == number) return std::nullopt;
  const std::byte* slot = in() + layout_.slot_at(queue, number);
  Bytes message(slot, slot + flags_in(in(), queue).bytes[number % kSlotsPerLink]);
  std::atomic_ref(flags_in(out(), queue).drained).store(++number);
  return message;
}

void End::post(HeaderKind kind, uint64_t content) {
  const uint64_t number = ++posted_.at(static_cast<size_t>(kind));
  for (uint64_t& word : header_in(out(), kind, number).word) {
    std::atomic_ref(word).store(number << CallHeader::kTagShift | content++);
  }
}

std::optional<uint64_t> End::read(HeaderKind kind) {
  uint64_t& latest = read_.at(static_cast<size_t>(kind));
  std::vector<uint64_t> words;
  for (uint64_t& word : header_in(in(), kind, latest + 1).word) {
    words.push_back(std::atomic_ref(word).load() ^ (latest + 1) << CallHeader::kTagShift);
    if (words.back() >> CallHeader::kTagShift != 0) return std::nullopt;
  }
  ++latest;
  if (words.back() != words.front() + CallHeader::kWords - 1)
    fail(rfInternalError, "a header is torn");
  return words.front();
}

bool End::exchange(uint32_t count) {
  const auto start = static_cast<uint32_t>(layout_.start);
  bool done = true;
  for (uint32_t queue = 0; queue < sent_.size(); ++queue) {
    while (sent_[queue] - start < count &&
           sent_[queue] - std::atomic_ref(flags_in(in(), queue).drained).load() < kSlotsPerLink) {
      send(queue, sample_message(layout_, queue, sent_[queue]));
    }
    for (uint32_t slot = 0; slot < kSlotsPerLink; ++slot) {
      const std::optional<Bytes> message = receive(queue);
      if (!message) break;
      if (!same_bytes(*message, sample_message(layout_, queue, received_[queue] - 1))) {
        fail(rfInternalError, "message {} of queue {} is wrong", received_[queue] - 1, queue);
      }
    }
    done = done && sent_[queue] - start == count && received_[queue] - start == count;
  }
  return done;
}

}  // namespace rf::test
