#include "support/options.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string_view>

#include "base/text.hpp"

namespace rf::test {
namespace {

constexpr std::array kBackends{"host", "gpu", "mixed"};
constexpr std::array kLaunches{"processes", "threads", "group"};
constexpr std::array kEfforts{"small", "light", "normal", "full"};

const char* variable(const char* name, const char* otherwise = nullptr) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

[[noreturn]] void refuse(const char* name, const std::string& wanted) {
  std::cerr << name << " is \"" << variable(name, "") << "\"; use " << wanted << '\n';
  std::_Exit(2);
}

std::vector<std::string_view> items(std::string_view list) {
  std::vector<std::string_view> found;
  for (size_t comma = 0; comma != std::string_view::npos; list.remove_prefix(comma + 1)) {
    comma = list.find(',');
    found.push_back(list.substr(0, comma));
  }
  return found;
}

template <class T>
std::vector<T> words(const char* name, const char* otherwise, std::span<const char* const> known) {
  std::vector<T> chosen;
  for (const std::string_view item : items(variable(name, otherwise))) {
    const auto found = std::ranges::find(known, item);
    if (found == known.end()) {
      std::string wanted = "one of:";
      for (const char* word : known) wanted += text(" {}", word);
      refuse(name, wanted);
    }
    chosen.push_back(static_cast<T>(found - known.begin()));
  }
  return chosen;
}

std::vector<uint64_t> numbers(const char* name, const char* otherwise, uint64_t least,
                              uint64_t most) {
  std::vector<uint64_t> chosen;
  for (const std::string_view item : items(variable(name, otherwise))) {
    uint64_t& value = chosen.emplace_back();
    const auto [stop, error] = std::from_chars(item.begin(), item.end(), value);
    if (error != std::errc{} || stop != item.end() || value < least || value > most) {
      refuse(name, text("{} to {}", least, most));
    }
  }
  return chosen;
}

std::vector<Setup> chosen_setups() {
  std::vector<Setup> setups;
  const std::array names{"RF_TEST_BACKEND", "RF_TEST_RANKS", "RF_TEST_LAUNCH", "RF_TEST_NODES"};
  if (std::ranges::none_of(names, [](const char* name) { return variable(name); })) return setups;
  for (const auto backend : words<Backend>("RF_TEST_BACKEND", "host", kBackends)) {
    for (const auto launch : words<Launch>("RF_TEST_LAUNCH", "processes", kLaunches)) {
      for (const uint64_t ranks : numbers("RF_TEST_RANKS", "4", 1, 64)) {
        setups.push_back({backend, static_cast<int>(ranks), launch, variable("RF_TEST_NODES", "")});
      }
    }
  }
  return setups;
}

Options load() {
  Options loaded;
  loaded.setups = chosen_setups();
  loaded.effort =
      words<Effort>("RF_TEST_EFFORT", kSanitized ? "light" : "normal", kEfforts).front();
  loaded.seed = numbers("RF_TEST_SEED", "1", 0, UINT64_MAX).front();
  loaded.timeout_seconds = static_cast<int>(numbers("RF_TEST_TIMEOUT", "20", 1, 3600).front());
  // The clients of an MPS server share one context, which a killed client can take down.
  const bool mps = variable("CUDA_MPS_PIPE_DIRECTORY") != nullptr;
  loaded.signals = numbers("RF_TEST_SIGNALS", mps ? "0" : "1", 0, 1).front() == 1;
  loaded.fork = numbers("RF_TEST_FORK", "1", 0, 1).front() == 1;
  loaded.chaos_rounds = numbers("RF_TEST_CHAOS", "6", 1, 1'000'000).front();
  loaded.soak_calls = numbers("RF_TEST_SOAK", "3000", 1000, 1'000'000'000).front();
  return loaded;
}

}  // namespace

std::string Setup::name() const {
  std::string name = text("{}_{}_{}", kBackends.at(static_cast<size_t>(backend)), ranks,
                          kLaunches.at(static_cast<size_t>(launch)));
  if (!one_node()) name += text("_nodes_{}", nodes);
  std::ranges::replace(name, ',', '_');
  return name;
}

std::ostream& operator<<(std::ostream& out, const Setup& setup) { return out << setup.name(); }

const Options& options() {
  static const Options loaded = load();
  return loaded;
}

std::vector<Setup> choose(const std::vector<Setup>& defaults, bool (*fits)(const Setup&)) {
  std::vector<Setup> setups = options().setups.empty() ? defaults : options().setups;
  if (fits != nullptr) std::erase_if(setups, [&](const Setup& setup) { return !fits(setup); });
  return setups;
}

}  // namespace rf::test
